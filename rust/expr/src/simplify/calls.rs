//! The functions that can be called in several ways with one meaning.

use std::cmp::Reverse;

use super::{comparison, folded, membership};
use crate::{Comparison, Expr, Op, Type, Value, build};

/// Regrouping copies a concatenation's tree, so a large one, which may share its nodes, stays whole.
const LARGEST_REGROUPED: usize = 200;

/// Whether the order of the root's arguments means nothing.
pub fn commutes(expr: &Expr) -> bool {
    let all = |test: fn(&Type) -> bool| expr.args().iter().all(|arg| test(arg.ty()));
    match expr.op() {
        Op::And | Op::Or => true,
        Op::Compare(comparison) => *comparison == comparison.swapped(),
        Op::Call(function) => match function.name() {
            "+" | "*" | "&" | "|" | "xor" => all(Type::is_numeric),
            // Between `0.0` and `-0.0`, the order decides.
            "greatest" | "least" => all(Type::equal_means_identical),
            _ => false,
        },
        _ => false,
    }
}

/// The canonical form of `call` on the canonical `args`, if the function has rules that apply.
pub(super) fn respelled(call: &Expr, name: &str, args: &[Expr]) -> Option<Expr> {
    match (name, args) {
        _ if commutes(call) => commuted(call, args),
        ("||", [left, right]) if pieces(call).is_some() => Some(joined(call, left, right)),
        ("like", [text, pattern]) if is_text(pattern, |c| !matches!(c, '%' | '_')) => {
            Some(comparison(Comparison::Eq, text.clone(), pattern.clone()))
        }
        ("regexp_matches", [text, word]) if is_text(word, |c| c.is_alphanumeric() || c == ' ') => {
            build::call("contains", vec![text.clone().into(), word.clone().into()]).ok().map(folded)
        }
        ("list_contains", [list, value]) => {
            let (Value::List(members), ty) = (list.as_literal()?, value.ty()) else { return None };
            let is_plain = !ty.is_nested() && list.ty().element().as_ref() == Some(ty);
            let literals = members.iter().map(|member| Expr::literal(member.clone(), ty.clone()));
            (is_plain && !members.is_empty() && !members.contains(&Value::Null))
                .then(|| membership(value.clone(), literals.collect()))
        }
        _ => None,
    }
}

fn with_args(call: &Expr, args: Vec<Expr>) -> Expr {
    folded(Expr::new(call.op().clone(), args, call.ty().clone()))
}

/// The order is the one in which `a + b + 1` stays as it is written.
fn commuted(call: &Expr, args: &[Expr]) -> Option<Expr> {
    let rank = |arg: &Expr| {
        (arg.as_literal().is_some(), Reverse(arg.size()), arg.as_column(), arg.digest())
    };
    (!args.is_sorted_by_key(rank)).then(|| {
        let mut args = args.to_vec();
        args.sort_by_key(rank);
        with_args(call, args)
    })
}

/// `left || right`, grouped from the left, with adjacent literals as one.
fn joined(call: &Expr, left: &Expr, right: &Expr) -> Expr {
    if let Some([first, last]) = pieces(right).filter(|_| right.size() <= LARGEST_REGROUPED) {
        return joined(call, &joined(call, left, first), last);
    }
    match pieces(left) {
        Some([first, last]) if last.as_literal().and(right.as_literal()).is_some() => {
            with_args(call, vec![first.clone(), with_args(call, vec![last.clone(), right.clone()])])
        }
        _ => with_args(call, vec![left.clone(), right.clone()]),
    }
}

fn pieces(text: &Expr) -> Option<&[Expr; 2]> {
    let is_joined = matches!(text.op(), Op::Call(function) if function.name() == "||")
        && text.args().iter().all(|arg| *arg.ty() == Type::Text);
    text.args().try_into().ok().filter(|_| is_joined)
}

fn is_text(expr: &Expr, allows: fn(char) -> bool) -> bool {
    matches!(expr.as_literal(), Some(Value::Text(text)) if text.chars().all(allows))
}
