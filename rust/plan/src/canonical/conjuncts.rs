//! The normal form of a list of conditions: simplified, split at `AND`, sorted and without repeats.
//!
//! ```text
//! (a AND b) OR (a AND c) OR NULL   =>   a, b OR c
//! ```

use std::collections::BTreeSet;

use everview_expr::{Comparison, Expr, Op, Type, Value, conjuncts, rejects_nulls, simplify};
use recursive::recursive;

use crate::condition::{all, any, attempt, coalesce, compare, ordered_sides};

/// Conditions that are all true on exactly the rows on which all of `conditions` are.
pub(super) fn normalize(conditions: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    let mut normal = Vec::new();
    split(&all(conditions.into_iter().collect()), &mut normal);
    if normal.iter().any(|condition| known_column(condition).is_some()) {
        let implied = BTreeSet::from_iter(normal.iter().filter_map(implied_known_column));
        normal.retain(|it| !known_column(it).is_some_and(|column| implied.contains(&column)));
    }
    merge(normal, [])
}

/// The column of `column IS NOT NULL`.
fn known_column(condition: &Expr) -> Option<usize> {
    match (condition.op(), condition.args()) {
        (Op::Not, [test]) if matches!(test.op(), Op::IsNull) => test.args()[0].as_column(),
        _ => None,
    }
}

/// The column of another condition that rejects its NULLs, and can be tested just as early.
fn implied_known_column(condition: &Expr) -> Option<usize> {
    if known_column(condition).is_some() || condition.can_fail() || condition.reads_clock() {
        return None;
    }
    let read = Expr::columns_of([condition]);
    read.first().copied().filter(|_| read.len() == 1 && rejects_nulls(condition, &|_| true))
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

/// A condition that is true on the same rows, whether it is NULL or false on the others.
#[recursive]
fn null_as_false(condition: &Expr) -> Expr {
    let is_untrue = |it: &Expr| matches!(it.as_literal(), Some(Value::Null | Value::Bool(false)));
    // Within a connective, false hides the failure of a neighbour and NULL does not.
    let each = |args: &[Expr]| {
        let one = |arg: &Expr| match arg.op() {
            Op::And | Op::Or | Op::Literal(_) => null_as_false(arg),
            _ if condition.can_fail() => arg.clone(),
            _ => null_as_false(arg),
        };
        args.iter().map(one).collect()
    };
    match (condition.op(), condition.args()) {
        (Op::Literal(Value::Null), _) => Expr::boolean(false),
        (Op::And, args) => all(each(args)),
        (Op::Or, args) => any(each(args)),
        (Op::Coalesce, [test, otherwise]) if is_untrue(otherwise) => test.clone(),
        (Op::Case, [test, then, otherwise])
            if *then == Expr::boolean(true) && is_untrue(otherwise) =>
        {
            test.clone()
        }
        (Op::Compare(Comparison::NotDistinct), [value, literal])
            if literal.as_literal().is_some() && !value.ty().is_nested() =>
        {
            compare(Comparison::Eq, value.clone(), literal.clone())
        }
        _ => condition.clone(),
    }
}
