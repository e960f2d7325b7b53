//! Puts semi and anti joins that follow each other in one order, as conditions are.
//!
//! ```text
//! semi join on t.k = u.k                 anti join on t.a = v.a
//!   anti join on t.a = v.a          =>     semi join on t.k = u.k
//! ```

use std::collections::BTreeSet;

use everview_expr::{Digest, Expr};

use super::fuse::selected;
use crate::{JoinKind, Node, Plan};

/// How many joins one can pass in a round, so that a long chain is not sorted in quadratic time.
const MOST_PASSED: usize = 16;

/// A join that only discards rows of its left side.
struct Test {
    kind: JoinKind,
    right: Plan,
    on: Vec<Expr>,
}

impl Test {
    fn of(plan: &Plan) -> Option<(&Plan, Self)> {
        match plan.node() {
            Node::OuterJoin { kind: kind @ (JoinKind::Semi | JoinKind::Anti), left, right, on }
                if !on.iter().any(Expr::can_fail) =>
            {
                Some((left, Self { kind: *kind, right: right.clone(), on: on.clone() }))
            }
            _ => None,
        }
    }

    /// Semi joins come first, since they tend to discard more.
    fn rank(&self, width: usize) -> (bool, Digest, BTreeSet<usize>) {
        let mut read = Expr::columns_of(&self.on);
        read.retain(|&column| column < width);
        (self.kind == JoinKind::Anti, self.right.digest(), read)
    }

    fn over(self, left: &Plan) -> Plan {
        left.outer_join(self.kind, &self.right, self.on)
    }
}

pub(super) fn rewrite(plan: Plan) -> Plan {
    sunk(plan, MOST_PASSED)
}

fn sunk(plan: Plan, passes: usize) -> Plan {
    swapped(&plan, passes).unwrap_or(plan)
}

fn swapped(plan: &Plan, passes: usize) -> Option<Plan> {
    let (left, mut upper) = Test::of(plan).filter(|_| passes > 0)?;
    let (beneath, columns): (_, Vec<usize>) = match left.node() {
        Node::Map { input, filter, project } if filter.is_empty() => {
            (input, project.iter().map(Expr::as_column).collect::<Option<_>>()?)
        }
        _ => (left, (0..left.width()).collect()),
    };
    let (rows, lower) = Test::of(beneath)?;
    let moved =
        |i: usize| columns.get(i).copied().unwrap_or_else(|| i - columns.len() + rows.width());
    upper.on = upper.on.iter().map(|condition| condition.remap(moved)).collect();
    (upper.rank(rows.width()) < lower.rank(rows.width()))
        .then(|| selected(&lower.over(&sunk(upper.over(rows), passes - 1)), columns))
}
