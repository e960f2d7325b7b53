//! Computes a threshold beneath the join that compares with it, as a dataframe chain would.
//!
//! ```text
//! join on a.x > total * 0.1        join on a.x > least
//!   a                         =>     a
//!   aggregate sum(y) as total        map (total * 0.1 as least)
//!                                      aggregate sum(y) as total
//! ```
//!
//! This is for what can fail, which is never lifted out of an input. A join computes the sides of
//! such a comparison for every row of their inputs anyway.

use everview_expr::{Expr, Type};

use super::fuse::fused;
use super::join_conditions::Layout;
use crate::compose::substitute;
use crate::condition::ordered_sides;
use crate::{Node, Plan};

pub(super) fn rewrite(plan: Plan) -> Plan {
    lowered(&plan).unwrap_or(plan)
}

fn lowered(plan: &Plan) -> Option<Plan> {
    let Node::Join { inputs, on } = plan.node() else { return None };
    let layout = Layout::of(inputs);
    let compared = on.iter().enumerate().filter(|(_, it)| layout.indexable(it).is_some());
    let (index, side, input) = compared
        .filter(|(_, condition)| ordered_sides(condition).is_some())
        .flat_map(|(index, condition)| [0, 1].map(|side| (index, side, &condition.args()[side])))
        .filter(|(.., value)| value.can_fail())
        .filter_map(|(index, side, value)| Some((index, side, layout.only_input(value)?)))
        .find(|&(.., input)| is_total(&inputs[input]))?;

    let (mut inputs, value) = (inputs.clone(), layout.localize(&on[index].args()[side], input));
    inputs[input] = fused(&inputs[input], &[], &[inputs[input].columns(), vec![value]].concat());
    let mut columns = Plan::product(inputs.clone()).columns();
    let threshold = columns.remove(layout.start(input + 1));
    let mut on = substitute(on, &columns);
    let mut sides = on[index].args().to_vec();
    sides[side] = threshold;
    on[index] = Expr::new(on[index].op().clone(), sides, Type::Bool);
    Some(Plan::new(Node::Join { inputs, on }).project(columns))
}

fn is_total(mut plan: &Plan) -> bool {
    while let Node::Map { input, .. } = plan.node() {
        plan = input;
    }
    matches!(plan.node(), Node::Aggregate { keys, .. } if keys.is_empty())
}
