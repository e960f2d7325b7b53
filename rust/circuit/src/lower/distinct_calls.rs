//! Turns `DISTINCT` aggregate calls into plain ones over distinct rows.
//!
//! `k, sum(a), count(DISTINCT b)` becomes the join, on `k`, of `k, sum(a)` with `k, count(b)` over
//! `DISTINCT k, b`. Every part has every group, so the join loses none. Calls that read
//! [tallies](super::tallies) get parts of their own in the same way.

use std::collections::BTreeMap;

use everview_plan::{AggregateCall, Node, Plan};

use super::join_keys::inner_join;
use super::tallies::{self, tallied_arguments};
use super::{identical, pick};

/// The rows that a call is computed from, with the arguments that they are made of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rows<'a> {
    All,
    Distinct(&'a [usize]),
    Tallied(&'a [usize]),
}

fn rows_of(call: &AggregateCall) -> Rows<'_> {
    match tallied_arguments(call) {
        Some(arguments) => Rows::Tallied(arguments),
        None if call.distinct => Rows::Distinct(&call.args),
        None => Rows::All,
    }
}

pub(super) fn aggregate(input: Plan, keys: Vec<usize>, calls: Vec<AggregateCall>) -> Plan {
    if calls.iter().all(|call| rows_of(call) == Rows::All) {
        return Plan::new(Node::Aggregate { input, keys, calls });
    }
    let mut by_arguments: BTreeMap<Rows, Vec<usize>> = BTreeMap::new();
    for (index, call) in calls.iter().enumerate() {
        by_arguments.entry(rows_of(call)).or_default().push(index);
    }
    let (mut parts, mut on, mut width) = (Vec::new(), Vec::new(), 0);
    let mut positions: Vec<usize> = (0..keys.len() + calls.len()).collect();
    for (arguments, indexes) in by_arguments {
        let calls = indexes.iter().map(|&index| calls[index].clone());
        let part = match arguments {
            Rows::All => {
                let (input, keys) = (input.clone(), keys.clone());
                Plan::new(Node::Aggregate { input, keys, calls: calls.collect() })
            }
            Rows::Tallied(_) => tallies::aggregate(&input, &keys, calls.collect()),
            Rows::Distinct(arguments) => {
                let (input, columns) = (input.clone(), [&keys, arguments].concat());
                let args: Vec<usize> = (keys.len()..columns.len()).collect();
                let plain = |call| AggregateCall { args: args.clone(), distinct: false, ..call };
                Plan::new(Node::Aggregate {
                    input: Plan::new(Node::Aggregate { input, keys: columns, calls: Vec::new() }),
                    keys: (0..keys.len()).collect(),
                    calls: calls.map(plain).collect(),
                })
            }
        };
        if !parts.is_empty() {
            on.extend((0..keys.len()).map(|key| identical(key, width + key, &part.types()[key])));
        }
        for (position, index) in (width + keys.len()..).zip(indexes) {
            positions[keys.len() + index] = position;
        }
        width += part.width();
        parts.push(part);
    }
    pick(if parts.len() == 1 { parts.remove(0) } else { inner_join(parts, on) }, positions)
}
