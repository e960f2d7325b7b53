//! The normal form of a list of conditions: simplified, split at `AND`, sorted and without repeats.
//!
//! ```text
//! (a AND b) OR (a AND c) OR NULL   =>   a, b OR c
//! ```

use everview_expr::{Expr, Op, Type, Value, conjuncts, simplify};
use recursive::recursive;

use crate::condition::{all, any, attempt, coalesce, ordered_sides};

/// Conditions that are all true on exactly the rows on which all of `conditions` are.
pub(super) fn normalize(conditions: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    let mut normal = Vec::new();
    conditions.into_iter().for_each(|condition| split(&condition, &mut normal));
    merge(normal, [])
}

/// The conjunction of two lists whose members are already normal.
pub(super) fn merge(mut conditions: Vec<Expr>, more: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    conditions.extend(more);
    conditions.sort();
    conditions.dedup();
    let never = Expr::boolean(false);
    if conditions.binary_search(&never).is_ok() { vec![never] } else { conditions }
}

/// What can be tested on rows that `condition` itself may not see: it passes those that fail.
pub(super) fn lenient(condition: &Expr) -> Expr {
    if !condition.can_fail() {
        return condition.clone();
    }
    // A Python function costs more than the rows that it would spare.
    if condition.calls_external() {
        return Expr::boolean(true);
    }
    // A comparison stays outermost, where a join can still seek by it.
    let attempted = match ordered_sides(condition) {
        Some((left, right)) => {
            Expr::new(condition.op().clone(), vec![attempt(left), attempt(right)], Type::Bool)
        }
        None => attempt(condition),
    };
    coalesce(attempted, Expr::boolean(true))
}

#[recursive]
fn split(condition: &Expr, normal: &mut Vec<Expr>) {
    for conjunct in conjuncts(&simplify(condition)) {
        let two_valued = null_as_false(&conjunct);
        if two_valued != conjunct {
            split(&two_valued, normal);
        } else {
            normal.push(conjunct);
        }
    }
}

#[recursive]
fn null_as_false(condition: &Expr) -> Expr {
    match condition.op() {
        Op::Literal(Value::Null) => Expr::boolean(false),
        Op::And => all(condition.args().iter().map(null_as_false).collect()),
        Op::Or => any(condition.args().iter().map(null_as_false).collect()),
        _ => condition.clone(),
    }
}
