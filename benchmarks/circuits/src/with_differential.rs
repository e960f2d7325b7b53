//! The shapes in differential-dataflow. It keeps no table, so a delete gives it the whole row.

use differential_dataflow::{
    ExchangeData, VecCollection,
    input::{Input, InputSession},
    operators::CountTotal,
};
use timely::dataflow::ProbeHandle;

use crate::workload::{Answer, Workload, feed, report};

type Rows<'scope, D> = VecCollection<'scope, u64, D, i64>;
type Probe = ProbeHandle<u64>;
/// Id, courier, depot, route, fee and km.
type Delivery = (i64, i64, i64, i64, i64, i64);

/// Sums travel as weights, which must cancel exactly, so distances are in fixed point.
const KM: f64 = (1_u64 << 36) as f64;

pub fn run(workload: Workload, shape: String) {
    timely::execute_directly(move |worker| {
        let (mut input, probe) = (InputSession::<u64, Delivery, i64>::new(), Probe::new());
        let answer = worker.dataflow::<u64, _, _>(|scope| {
            let deliveries = input.to_collection(scope);
            match shape.as_str() {
                "filter" => filter(deliveries, &probe),
                "sum_avg" => sum_avg(deliveries, &probe),
                "inner_join" => {
                    let rows = workload.couriers.clone().into_iter().map(|row| (row, 0, 1_i64));
                    inner_join(deliveries, scope.new_collection_from_raw(rows).1, &probe)
                }
                "min_max" => min_max(deliveries, &probe),
                "top_k_per_group" => top_k_per_group(deliveries, &probe),
                _ => panic!("no shape is named {shape}"),
            }
        });
        let seconds = workload.time(|rows, weight| {
            for d in rows {
                input
                    .update((d.id, d.courier, d.depot, d.route, d.fee, (d.km * KM) as i64), weight);
            }
            input.advance_to(input.time() + 1);
            input.flush();
            worker.step_while(|| probe.less_than(input.time()));
        });
        report(&seconds, answer);
    });
}

fn filter(deliveries: Rows<Delivery>, probe: &Probe) -> Answer {
    let view =
        deliveries.flat_map(|(id, _, _, route, fee, _)| (route < 100).then_some((id, fee * 2)));
    output(view, probe, |(id, fee)| format!("[{id},{fee}]"))
}

fn sum_avg(deliveries: Rows<Delivery>, probe: &Probe) -> Answer {
    let view = deliveries
        .explode(|(_, _, _, route, fee, km)| Some((route, (1_i64, fee, km))))
        .count_total_core::<i64>()
        .map(|(route, (trips, fees, km))| (route, trips, fees, km as f64 / KM / trips as f64));
    output(view, probe, |(route, trips, fees, km)| format!("[{route},{trips},{fees},{km:?}]"))
}

/// With fees as weights, the join holds one row for each courier and none for each delivery.
fn inner_join<'scope>(
    deliveries: Rows<'scope, Delivery>,
    couriers: Rows<'scope, (i64, String)>,
    probe: &Probe,
) -> Answer {
    let view = deliveries
        .explode(|(_, courier, _, _, fee, _)| Some(((courier, ()), (1_i64, fee))))
        .join_map(couriers, |_, _, city| city.clone())
        .count_total_core::<i64>();
    output(view, probe, |(city, (_, fees))| format!("[{city:?},{fees}]"))
}

fn min_max(deliveries: Rows<Delivery>, probe: &Probe) -> Answer {
    let fees = deliveries.map(|(id, _, depot, _, fee, _)| ((depot, id), (fee, fee)));
    let view = tree_of_reduces(fees, |ranges, output| {
        let highest = ranges.iter().map(|(range, _)| range.1).fold(i64::MIN, i64::max);
        output.push(((ranges[0].0.0, highest), 1));
    });
    output(view, probe, |((depot, _), (lowest, highest))| format!("[{depot},{lowest},{highest}]"))
}

fn top_k_per_group(deliveries: Rows<Delivery>, probe: &Probe) -> Answer {
    let ranked = deliveries.map(|(id, _, depot, _, fee, _)| ((depot, id), (-fee, id)));
    let view = tree_of_reduces(ranked, |rows, output| {
        output.extend(rows.iter().take(3).map(|(row, _)| (**row, 1)));
    });
    output(view, probe, |((depot, _), (negated, id))| format!("[{depot},{id},{}]", -negated))
}

/// Reduces each depot's values, which are keyed by depot and id, in ever wider ranges of ids.
///
/// A `reduce` rereads the whole of a group that changes. Here each has 16 to 48 values.
fn tree_of_reduces<V: ExchangeData>(
    values: Rows<((i64, i64), V)>,
    reduce: fn(&[(&V, i64)], &mut Vec<(V, i64)>),
) -> Rows<((i64, i64), V)> {
    [256, 16, 16, i64::MAX].into_iter().fold(values, |values, width| {
        values
            .map(move |((depot, range), value)| ((depot, range / width), value))
            .reduce(move |_, group, output| reduce(group, output))
    })
}

fn output<D: Clone + 'static>(view: Rows<D>, probe: &Probe, json: fn(&D) -> String) -> Answer {
    let (receive, answer) = feed(json);
    view.inspect(move |(row, _, weight)| receive(row.clone(), *weight)).probe_with(probe);
    answer
}
