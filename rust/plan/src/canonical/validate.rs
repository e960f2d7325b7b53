//! Checks that a plan is well formed: one that is stored and, in debug builds, each rewrite's.

use std::collections::BTreeSet;

use everview_expr::{Error, Expr, Result, Type};

use super::join_conditions::Layout;
use crate::{Node, Plan, WindowCall};

/// Gives `rewritten` back if it is well formed and has the columns of `original`.
pub(super) fn checked(original: &Plan, rewritten: Plan) -> Result<Plan> {
    if !cfg!(debug_assertions) {
        return Ok(rewritten);
    }
    if rewritten.types() != original.types() {
        return Err(Error::internal("a rewrite changed the output types"));
    }
    match rewritten.subplans().into_iter().find_map(fault) {
        Some(fault) => Err(Error::internal(format!("malformed plan: {fault}"))),
        None => Ok(rewritten),
    }
}

/// What is wrong with the root of `plan`, if anything.
pub(crate) fn fault(plan: &Plan) -> Option<&'static str> {
    let inputs = plan.node().inputs();
    let types: Vec<&Type> = inputs.iter().flat_map(|input| input.types()).collect();
    let mut well_typed = true;
    for expr in plan.node().exprs() {
        expr.walk(&mut |node| {
            well_typed &= node.as_column().is_none_or(|i| types.get(i) == Some(&node.ty()));
        });
    }
    if !well_typed {
        return Some("a column is missing or has another type");
    }
    let are_boolean = |conditions: &[Expr]| conditions.iter().all(|it| *it.ty() == Type::Bool);
    let (holds, fault) = match plan.node() {
        Node::Scan { .. } | Node::Previous { .. } => return None,
        Node::Values { types, rows } => {
            (rows.iter().all(|row| row.len() == types.len()), "a constant row has the wrong length")
        }
        Node::Map { filter: conditions, .. } | Node::OuterJoin { on: conditions, .. } => {
            (are_boolean(conditions), "a condition is not boolean")
        }
        Node::Join { inputs, on } => {
            let layout = Layout::of(inputs);
            let is_allowed = |it: &Expr| !it.can_fail() || layout.indexable(it).is_some();
            let holds = inputs.len() > 1 && are_boolean(on) && on.iter().all(is_allowed);
            (holds, "a join has one input, or a condition that it cannot test")
        }
        Node::Aggregate { calls, .. } => {
            let holds = calls.iter().all(|call| call.is_well_typed(&types));
            (holds, "an aggregate's argument is missing or has another type")
        }
        Node::TopK { partition, order, .. } => {
            let mut named =
                [partition.clone(), order.iter().map(|key| key.column).collect()].concat();
            named.sort_unstable();
            (named.into_iter().eq(0..types.len()), "a top-k does not name each column once")
        }
        Node::Union { inputs } => {
            (inputs.iter().all(|input| input.types() == plan.types()), "a union's inputs differ")
        }
        Node::Exchange { .. } => (false, "an exchange comes before the hash"),
        Node::Repeat { .. } => (types.last() == Some(&&Type::Int64), "a count is not a BIGINT"),
        Node::Window { partition, order, ties, calls, .. } => {
            let keys = partition.iter().copied().chain(order.iter().map(|key| key.column));
            let keys = BTreeSet::from_iter(keys);
            let mut others = Vec::from_iter((0..types.len()).filter(|it| !keys.contains(it)));
            others.retain(|_| calls.iter().any(WindowCall::tells_peers_apart));
            let mut read = calls.iter().flat_map(WindowCall::columns).chain(keys);
            let holds = read.all(|column| column < types.len())
                && calls.iter().all(|call| call.is_well_typed(&types, order))
                && ties.len() == others.len()
                && BTreeSet::from_iter(ties).into_iter().eq(&others);
            (
                holds,
                "a window's column is missing or has another type, or it breaks ties on the wrong ones",
            )
        }
        Node::Fixpoint { seed, step, .. } => {
            (seed.types() == step.types(), "a recursion's seed and step differ")
        }
        Node::Unnest { lists, .. } => {
            let mut last = types.iter().rev().take(*lists);
            (*lists > 0 && last.all(|ty| matches!(ty, Type::List(_))), "unnest has no lists")
        }
    };
    (!holds).then_some(fault)
}
