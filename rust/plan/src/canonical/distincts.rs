//! Drops a `DISTINCT` whose input has no copies, or whose reader does not count them.
//!
//! ```text
//! distinct k                             distinct k
//!   union all                              union all
//!     distinct k                    =>       scan t (k)
//!       scan t (k)                           scan u (k)
//!     scan u (k)
//! ```

use super::fuse::selected;
use crate::condition::Equality;
use crate::{JoinKind, Node, Plan};

/// How far beneath its reader a `DISTINCT` is looked for, since a union's inputs may be shared.
const DEEPEST: usize = 4;

pub(super) fn rewrite(plan: Plan) -> Plan {
    match plan.node() {
        Node::Aggregate { input, keys, calls } if calls.is_empty() && !keys.is_empty() => {
            let rows = selected(input, keys.iter().copied());
            if has_no_copies(&rows) {
                return rows;
            }
            plan.map_inputs(|input| with_copies(input, DEEPEST, |_| true))
        }
        // Such a join keeps its right side, and stops at the first row of a key. So copies cost it
        // nothing only if they are in a table already.
        Node::OuterJoin {
            kind: kind @ (JoinKind::Semi | JoinKind::Anti | JoinKind::Mark),
            left,
            right,
            on,
        } if on.iter().all(|condition| Equality::of(condition, |_, _| true).is_some()) => {
            let right = with_copies(right, DEEPEST, is_stored);
            left.outer_join(*kind, &right, on.clone())
        }
        _ => plan,
    }
}

/// Whether `plan` has all the keys of an aggregate beneath it among its columns.
pub(super) fn has_no_copies(plan: &Plan) -> bool {
    let (source, columns) = match plan.node() {
        Node::Map { input, project, .. } => (input, project.clone()),
        _ => (plan, plan.columns()),
    };
    matches!(source.node(), Node::Aggregate { keys, .. }
        if (0..keys.len()).all(|key| columns.contains(&source.column(key))))
}

/// The same set of rows, without the `DISTINCT`s of inputs that `is_cheap` accepts.
fn with_copies(plan: &Plan, depth: usize, is_cheap: fn(&Plan) -> bool) -> Plan {
    match plan.node() {
        Node::Aggregate { input, keys, calls }
            if calls.is_empty() && !keys.is_empty() && is_cheap(input) =>
        {
            selected(input, keys.iter().copied())
        }
        Node::Map { .. } | Node::Union { .. } if depth > 0 => {
            plan.map_inputs(|input| with_copies(input, depth - 1, is_cheap))
        }
        _ => plan.clone(),
    }
}

fn is_stored(plan: &Plan) -> bool {
    let source = if let Node::Map { input, .. } = plan.node() { input } else { plan };
    matches!(source.node(), Node::Scan { .. })
}
