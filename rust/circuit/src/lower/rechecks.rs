//! Keeps the recheck of an inequality that can fail from holding on to its bounds.
//!
//! Such an `a < b` is `coalesce(try(a) < try(b), true)` in its join, and is checked again above it.
//! That would make `b` part of every pair, so that all pairs change when it moves. But the recheck
//! only has to tell whether `a` and `b` have values. So each input says that in a column of its
//! own, and passes on what its side is computed from only if it has none, to fail with above.

use everview_expr::{Expr, Op, Type};
use everview_plan::Plan;

use super::join_keys::{Keyed, inner_join};
use super::{attempt, is_null, map};
use crate::operators::order_comparison;

/// A map over the join of `inputs`, or `None` if its `filter` rechecks no inequality of `on`.
pub(super) fn map_over_join(
    inputs: Vec<Plan>,
    on: &[Expr],
    filter: &[Expr],
    project: &[Expr],
) -> Option<Plan> {
    let mut keyed = Keyed::new(inputs);
    let is_sought = |condition: &Expr| {
        let is_in_join =
            |stand_in: &Expr| on.iter().any(|sought| is_same_inequality(sought, stand_in));
        matches!(order_comparison(condition), Some((.., false)))
            && keyed.stand_ins(condition).iter().any(is_in_join)
    };
    let (rechecks, others): (Vec<&Expr>, Vec<&Expr>) = filter.iter().partition(|c| is_sought(c));
    if rechecks.is_empty() {
        return None;
    }
    let mut sides = Vec::new();
    for side in rechecks.iter().flat_map(|recheck| recheck.args()) {
        let input = keyed.sole_input(side)?;
        let is_missing = is_null(attempt(side));
        let mut masked = Vec::new();
        side.walk(&mut |node| masked.extend(node.as_column().map(|_| node.clone())));
        let mask = |column: Expr| {
            let args = vec![is_missing.clone(), column.clone(), Expr::null(column.ty().clone())];
            (
                column.clone(),
                keyed.column_for(input, &Expr::new(Op::Case, args, column.ty().clone())),
            )
        };
        let masked: Vec<(Expr, usize)> = masked.into_iter().map(mask).collect();
        sides.push((side, input, keyed.column_for(input, &is_missing), masked));
    }

    let (inputs, _, positions) = keyed.finish();
    let moved = |expr: &Expr| expr.remap(|column| positions[column]);
    let mut filter: Vec<Expr> = others.into_iter().map(moved).collect();
    for (side, input, is_missing, masked) in sides {
        let start: usize = inputs[..input].iter().map(Plan::width).sum();
        let again = side.replace(&mut |node| {
            let (_, column) = masked.iter().find(|(original, _)| original == node)?;
            Some(Expr::column(start + column, node.ty().clone()))
        });
        let has_value = Expr::new(Op::Not, vec![is_null(again)], Type::Bool);
        let args =
            vec![Expr::column(start + is_missing, Type::Bool), has_value, Expr::boolean(true)];
        filter.push(Expr::new(Op::Case, args, Type::Bool));
    }
    let joined = inner_join(inputs, on.iter().map(moved).collect());
    Some(map(joined, filter, project.iter().map(moved).collect()))
}

fn is_same_inequality(a: &Expr, b: &Expr) -> bool {
    let mirrored =
        order_comparison(b).map(|(order, x, y, nulls_pass)| (order.swapped(), y, x, nulls_pass));
    a == b || mirrored.is_some() && order_comparison(a) == mirrored
}
