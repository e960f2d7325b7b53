//! Turns calls that depend on how often each value occurs into plain ones over a row for each value.
//!
//! `k, mode(x)` becomes `k, first(x ORDER BY n DESC)` over `k, x, count(*) AS n`, so a change
//! moves one value's row and never reads the others.

use everview_expr::{Expr, Result, Type, build};
use everview_plan::AggregateFunction::{
    CountRows, First, Frequencies, Information, List, Min, Mode, Sum,
};
use everview_plan::{AggregateCall, Directions, Node, Plan};

use super::map;

/// The gate and value of `call`, if it reads tallies.
pub(super) fn tallied_arguments(call: &AggregateCall) -> Option<&[usize]> {
    let is_tallied = match call.function {
        Mode { .. } | Frequencies | Information => true,
        List(..) => call.distinct,
        _ => false,
    };
    is_tallied.then(|| &call.args[..2])
}

/// Groups `input` by `keys`. All `calls` have the same [`tallied_arguments`].
pub(super) fn aggregate(input: &Plan, keys: &[usize], calls: Vec<AggregateCall>) -> Plan {
    let tallies = tallies(input, keys, calls[0].args[0], calls[0].args[1]);
    let (gate, value, count, information) =
        (keys.len(), keys.len() + 1, keys.len() + 2, keys.len() + 3);
    let mut columns = tallies.columns();
    if calls.iter().any(|call| call.function == Information) {
        let term = information_of(&columns[gate], &columns[count]);
        columns.push(term.expect("the arguments have the types that the functions take"));
    }
    let plain = |call: AggregateCall| {
        let ascending = Directions::default();
        let (function, args) = match call.function {
            Mode { descending } => {
                let most_frequent = ascending.with(0, true, false).with(1, descending, false);
                (First(most_frequent), vec![gate, value, count, value])
            }
            Frequencies => (List(ascending, None), vec![gate, count, value]),
            Information => (Sum, vec![information]),
            list => (list, vec![gate, value, value]),
        };
        AggregateCall { function, args, distinct: false, ty: call.ty }
    };
    let (input, calls) =
        (map(tallies, Vec::new(), columns), calls.into_iter().map(plain).collect());
    Plan::new(Node::Aggregate { input, keys: (0..keys.len()).collect(), calls })
}

/// The keys, the gate, one of each set of equal values, and the size of that set.
fn tallies(input: &Plan, keys: &[usize], gate: usize, value: usize) -> Plan {
    let (gate, value, width) = (input.column(gate), input.column(value), keys.len() + 2);
    let call = |function, args, ty| AggregateCall { function, args, distinct: false, ty };
    let mut columns: Vec<Expr> = keys.iter().map(|&key| input.column(key)).collect();
    columns.extend([gate, value.normalized()]);
    let mut calls = vec![call(CountRows, Vec::new(), Type::Int64)];
    // The normal form may be in none of the rows.
    if !value.ty().equal_means_identical() {
        calls.insert(0, call(Min, vec![width], value.ty().clone()));
        columns.push(value);
    }
    let value_column = width + calls.len() - 2;
    let input = map(input.clone(), Vec::new(), columns);
    let tallies = Plan::new(Node::Aggregate { input, keys: (0..width).collect(), calls });
    super::pick(tallies, (0..width - 1).chain([value_column, value_column + 1]))
}

/// `count * log2(count)`, where `gate` is open.
fn information_of(gate: &Expr, count: &Expr) -> Result<Expr> {
    let count = build::cast(count.clone(), &Type::Float64)?;
    let bits = build::call("log2", vec![count.clone().into()])?;
    let term = build::call("*", vec![count.into(), bits.into()])?;
    build::case(vec![(gate.clone().into(), term.into())], None)
}
