//! The shapes in `dbsp`. Its inputs are maps, so it keeps each table and deletes by key.
//!
//! The worker drives its own circuit, so a step pays for no message between threads. The crate
//! merges its state on a second thread, whose time is not counted.

use dbsp::{
    DBData, IndexedZSetReader, OrdIndexedZSet, RootCircuit, Runtime, Stream,
    algebra::F64,
    operator::{Max, Min, Update},
    utils::{Tup2, Tup3, Tup5},
};

use crate::workload::{Answer, Delivery, Workload, feed, report};

type Indexed<K, V> = Stream<RootCircuit, OrdIndexedZSet<K, V>>;
/// Courier, depot, route, fee and km.
type Columns = Tup5<i64, i64, i64, i64, F64>;

pub fn run(workload: Workload, shape: String) {
    let worker = Runtime::run(1, move |_| {
        let (circuit, (mut deliveries, answer)) = RootCircuit::build(|circuit| {
            let (deliveries, handle) = circuit.add_input_map::<i64, Columns, i64, _>(|_, _| {});
            let answer = match shape.as_str() {
                "filter" => filter(&deliveries),
                "sum_avg" => sum_avg(&deliveries),
                "inner_join" => inner_join(&deliveries, &couriers(circuit, &workload)),
                "min_max" => min_max(&deliveries),
                "top_k_per_group" => top_k_per_group(&deliveries),
                _ => panic!("no shape is named {shape}"),
            };
            Ok((handle, answer))
        })
        .expect("a circuit");
        let seconds = workload.time(|rows, weight| {
            let update = |d: &Delivery| match weight {
                1 => Update::Insert(Tup5(d.courier, d.depot, d.route, d.fee, F64::new(d.km))),
                _ => Update::Delete,
            };
            deliveries.append(&mut rows.iter().map(|d| Tup2(d.id, update(d))).collect());
            circuit.transaction().expect("a step");
        });
        report(&seconds, answer);
    });
    worker.expect("a runtime").join().expect("the worker failed");
}

/// Only the join has this input, as an idle operator costs time in every step.
fn couriers(circuit: &RootCircuit, workload: &Workload) -> Indexed<i64, String> {
    let (couriers, handle) = circuit.add_input_map::<i64, String, i64, _>(|_, _| {});
    for (id, city) in &workload.couriers {
        handle.push(*id, Update::Insert(city.clone()));
    }
    couriers
}

fn filter(deliveries: &Indexed<i64, Columns>) -> Answer {
    let view = deliveries
        .flat_map_index(|(&id, &Tup5(_, _, route, fee, _))| (route < 100).then_some((id, fee * 2)));
    output(&view, |(id, fee)| format!("[{id},{fee}]"))
}

fn sum_avg(deliveries: &Indexed<i64, Columns>) -> Answer {
    let view = deliveries
        .map_index(|(_, &Tup5(_, _, route, fee, km))| (route, Tup2(fee, km)))
        .aggregate_linear_postprocess(
            |&Tup2(fee, km): &Tup2<i64, F64>| Tup3(1_i64, fee, km),
            |Tup3(trips, fees, km): Tup3<i64, i64, F64>| {
                Tup3(trips, fees, F64::new(km.into_inner() / trips as f64))
            },
        );
    output(&view, |(route, Tup3(trips, fees, km))| {
        format!("[{route},{trips},{fees},{:?}]", km.into_inner())
    })
}

fn inner_join(deliveries: &Indexed<i64, Columns>, couriers: &Indexed<i64, String>) -> Answer {
    let view = deliveries
        .map_index(|(_, &Tup5(courier, _, _, fee, _))| (courier, fee))
        .join_index(couriers, |_, &fee, city| Some((city.clone(), fee)))
        // The count keeps a city whose fees add up to zero.
        .aggregate_linear_postprocess(|&fee: &i64| Tup2(1_i64, fee), |sums: Tup2<i64, i64>| sums.1);
    output(&view, |(city, fees)| format!("[{city:?},{fees}]"))
}

fn min_max(deliveries: &Indexed<i64, Columns>) -> Answer {
    // Both aggregates read the ends of one shared, sorted trace.
    let fees = deliveries.map_index(|(_, &Tup5(_, depot, _, fee, _))| (depot, fee));
    let view = fees.aggregate(Min).join_index(&fees.aggregate(Max), |&depot, &lowest, &highest| {
        Some((depot, Tup2(lowest, highest)))
    });
    output(&view, |(depot, Tup2(lowest, highest))| format!("[{depot},{lowest},{highest}]"))
}

fn top_k_per_group(deliveries: &Indexed<i64, Columns>) -> Answer {
    let view = deliveries
        .map_index(|(&id, &Tup5(_, depot, _, fee, _))| (depot, Tup2(-fee, id)))
        .topk_asc(3);
    output(&view, |(depot, Tup2(negated, id))| format!("[{depot},{id},{}]", -negated))
}

fn output<K: DBData, V: DBData>(view: &Indexed<K, V>, json: fn(&(K, V)) -> String) -> Answer {
    let (receive, answer) = feed(json);
    view.inspect(move |change| {
        change.iter().for_each(|(key, value, weight)| receive((key, value), weight));
    });
    answer
}
