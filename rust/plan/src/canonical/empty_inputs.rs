//! Removes the parts of a plan that cannot give a row.
//!
//! ```text
//! union all                              scan u
//!   map where false                 =>
//!     scan t
//!   scan u
//! ```

use everview_expr::{Expr, Type};

use crate::traverse::bottom_up;
use crate::{JoinKind, Node, Plan};

pub(super) fn rewrite(plan: Plan) -> Plan {
    let gives_nothing = match plan.node() {
        Node::Scan { .. } | Node::Values { .. } | Node::Previous { .. } => false,
        Node::Map { input, filter, .. } => is_empty(input) || *filter == [Expr::boolean(false)],
        Node::Join { inputs, .. } => inputs.iter().any(is_empty),
        Node::OuterJoin { kind, left, right, .. } => match kind {
            JoinKind::Full => is_empty(left) && is_empty(right),
            JoinKind::Semi => is_empty(left) || is_empty(right),
            _ if is_empty(left) => true,
            _ if !is_empty(right) => false,
            JoinKind::Left => return left.append(right.types().iter().cloned().map(Expr::null)),
            JoinKind::Anti => return left.clone(),
            JoinKind::Mark => return left.append([Expr::boolean(false)]),
        },
        Node::Aggregate { input, keys, .. } => is_empty(input) && !keys.is_empty(),
        Node::TopK { input, limit, .. } => is_empty(input) || *limit == Some(0),
        Node::Exchange { input, .. }
        | Node::Repeat { input }
        | Node::Window { input, .. }
        | Node::Unnest { input, .. } => is_empty(input),
        Node::Fixpoint { seed, step, distinct, .. } => match (is_empty(step), distinct) {
            (true, false) => return seed.clone(),
            (true, true) if seed.width() > 0 && is_compared_by_bits(seed) => {
                return seed.distinct();
            }
            _ => false,
        },
        Node::Union { inputs } => {
            let others: Vec<Plan> = inputs.iter().filter(|it| !is_empty(it)).cloned().collect();
            if !others.is_empty() && others.len() < inputs.len() {
                return Plan::union(others);
            }
            others.is_empty()
        }
    };
    if gives_nothing { nothing_like(&plan) } else { plan }
}

/// Whether `step` is sure to give no row when the previous round of recursion `id` has none.
pub(crate) fn is_empty_after_empty_round(step: &Plan, id: usize) -> bool {
    is_empty(&bottom_up(step, |plan| match plan.node() {
        Node::Previous { id: read, .. } if *read == id => nothing_like(&plan),
        // An inner recursion with the same id reads its own rounds, so none is looked into.
        Node::Fixpoint { .. } => plan,
        _ => rewrite(plan),
    }))
}

/// A recursion merges rows that are equal, and `distinct` only those that are identical.
fn is_compared_by_bits(plan: &Plan) -> bool {
    plan.types().iter().all(Type::equal_means_identical)
}

fn nothing_like(plan: &Plan) -> Plan {
    Plan::new(Node::Values { types: plan.types().to_vec(), rows: Vec::new() })
}

fn is_empty(plan: &Plan) -> bool {
    matches!(plan.node(), Node::Values { rows, .. } if rows.is_empty())
}
