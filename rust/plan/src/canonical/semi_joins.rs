//! Makes an equality semi join over an inner join one more input of that join, so that the
//! engine can start from it.
//!
//! ```text
//! semi join on a.k = c.k                 join on a.k = c.k
//!   join (a, b)                     =>     join (a, b)
//!   c                                      distinct c.k
//! ```

use everview_expr::Expr;

use super::distincts::has_no_copies;
use super::flatten_joins::holds_join;
use super::fuse::fused;
use crate::condition::Equality;
use crate::{JoinKind, Node, Plan};

pub(super) fn rewrite(plan: Plan) -> Plan {
    let Node::OuterJoin { kind: JoinKind::Semi, left, right, on } = plan.node() else {
        return plan;
    };
    if on.is_empty() || on.iter().any(Expr::can_fail) || !holds_join(left) {
        return plan;
    }
    let width = left.width();
    let fits = |a: &Expr, b: &Expr| {
        Expr::columns_of([a]).last().is_some_and(|&last| last < width)
            && Expr::columns_of([b]).first().is_some_and(|&first| first >= width)
    };
    let equalities = on.iter().map(|condition| Equality::of(condition, fits));
    let Some(equalities) = equalities.collect::<Option<Vec<_>>>() else {
        return plan;
    };
    let keys = equalities.iter().map(|equality| equality.right_key().remap(|i| i - width));
    let keys = fused(right, &[], &keys.collect::<Vec<_>>());
    let keys = if has_no_copies(&keys) { keys } else { keys.distinct() };
    let on = equalities.iter().zip(keys.columns_at(width));
    let on = on.map(|(equality, key)| equality.against(key)).collect();
    Plan::product(vec![left.clone(), keys]).map(on, left.columns())
}
