//! Recognises the joins that only add columns: those of a total, or of a window over whole partitions.
//!
//! Where nothing reads their columns they can go. Otherwise each of a chain of windows would
//! aggregate the joins of all those before it. They are known by the shape that the builder gives
//! them, so this comes before the rewrites that change it.

use everview_expr::{Comparison, Expr};
use recursive::recursive;

use super::tighten_joins::has_one_row;
use crate::condition::compare;
use crate::{Node, Plan};

/// The plan that has the rows and the first columns of `plan`, if that is such a join.
pub(super) fn extended(plan: &Plan) -> Option<&Plan> {
    match plan.node() {
        Node::Join { inputs, on } if on.is_empty() => match inputs.as_slice() {
            [rows, totals] if has_one_row(totals) => Some(rows),
            _ => None,
        },
        _ => joined_with_groups(plan).map(|(rows, _)| rows),
    }
}

/// If `plan` joins each row with its own group: those rows, and the plan that was grouped.
#[recursive]
fn joined_with_groups(plan: &Plan) -> Option<(&Plan, &Plan)> {
    let Node::Map { input: join, filter, project } = plan.node() else { return None };
    let Node::Join { inputs, on } = join.node() else { return None };
    let ([rows, groups], []) = (inputs.as_slice(), on.as_slice()) else { return None };
    let (aggregate, outputs) = groups.unprojected();
    let Node::Aggregate { input, keys, .. } = aggregate.node() else { return None };
    let (source, arguments) = input.unprojected();

    let own_group = keys.iter().enumerate().map(|(at, &key)| {
        let group = join.column(rows.width() + at).normalized();
        compare(Comparison::Identical, arguments[key].clone(), group)
    });
    let is_own_group =
        starts_in_place(&outputs, keys.len()) && own_group.eq(filter.iter().cloned());
    (is_own_group && starts_in_place(project, rows.width()) && extends(rows, source))
        .then_some((rows, source))
}

/// Whether `plan` has the rows of `source`, and begins with its columns.
fn extends(mut plan: &Plan, source: &Plan) -> bool {
    while plan.digest() != source.digest() {
        plan = match plan.node() {
            Node::Window { input, .. } if input.width() >= source.width() => input,
            Node::Map { input, filter, project }
                if filter.is_empty() && starts_in_place(project, source.width()) =>
            {
                input
            }
            _ => {
                return joined_with_groups(plan).is_some_and(|it| it.1.digest() == source.digest());
            }
        }
    }
    true
}

fn starts_in_place(project: &[Expr], width: usize) -> bool {
    project.iter().take(width).map(Expr::as_column).eq((0..width).map(Some))
}
