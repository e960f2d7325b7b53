//! The canonical form of `CASE` and `coalesce`, given that of their arguments.

use std::collections::BTreeMap;

use foldhash::HashSet;
use recursive::recursive;

use super::{Connective, connective, is, order_of_literals};
use crate::{Comparison, Expr, Op, Type, Value};

/// A longer one is not merged into the one around it, so that deep nesting stays linear.
const LONGEST_MERGED: usize = 64;

/// A condition, and the result where it is the first to be true.
type Branch = (Expr, Expr);

#[recursive]
pub(super) fn case(args: &[Expr], ty: &Type) -> Expr {
    let live = live_branches(args);
    let (branches, [otherwise]) = live.as_chunks() else { unreachable!("a CASE has an ELSE") };
    let branches: Vec<Branch> = branches.iter().cloned().map(Branch::from).collect();
    let mut branches = merged(&in_order(&branches));
    while branches.pop_if(|(_, then)| then == otherwise).is_some() {}

    let last = branches.last().and_then(|branch| null_test(branch, otherwise, ty));
    branches.truncate(branches.len() - usize::from(last.is_some()));
    let mut args: Vec<Expr> = branches.into_iter().flat_map(<[Expr; 2]>::from).collect();
    args.push(last.as_ref().unwrap_or(otherwise).clone());
    match last {
        _ if args.len() == 1 => args.remove(0),
        Some(_) => case(&args, ty),
        None => Expr::new(Op::Case, args, ty.clone()),
    }
}

/// The arguments without the branches that no row takes, and with those of a `CASE` under `ELSE`.
fn live_branches(args: &[Expr]) -> Vec<Expr> {
    let mut live = Vec::with_capacity(args.len());
    for branch in args.chunks(2) {
        match branch {
            [when, _] if when.as_literal().is_none() => live.extend_from_slice(branch),
            [when, _] if !is(when, &Value::Bool(true)) => {}
            [.., last] if matches!(last.op(), Op::Case) && last.args().len() < LONGEST_MERGED => {
                live.extend_from_slice(last.args());
                break;
            }
            _ => {
                live.extend(branch.last().cloned());
                break;
            }
        }
    }
    live
}

/// The value and the literals of `value = literal` or `value IN (…)`.
fn lookup(condition: &Expr) -> Option<(&Expr, &[Expr])> {
    let (value, keys) = condition.args().split_first()?;
    let is_lookup = matches!(condition.op(), Op::InList | Op::Compare(Comparison::Eq))
        && keys.iter().all(|key| key.as_literal().is_some_and(|key| *key != Value::Null))
        && value.ty().equal_means_identical()
        && *value.ty() != Type::Bool
        && !value.ty().is_nested();
    is_lookup.then_some((value, keys))
}

/// Neighbours that look one value up among different literals exclude each other, so their order
/// means nothing.
fn in_order(branches: &[Branch]) -> Vec<Branch> {
    let value = |(when, _): &Branch| lookup(when).map(|(value, _)| value.digest());
    let mut ordered = Vec::with_capacity(branches.len());
    for run in branches.chunk_by(|a, b| value(a).is_some() && value(a) == value(b)) {
        let mut keys = run.iter().filter_map(|(when, _)| lookup(when)).flat_map(|(_, keys)| keys);
        let mut seen = HashSet::default();
        if run.len() == 1 || !keys.all(|key| seen.insert(key.digest())) {
            ordered.extend_from_slice(run);
            continue;
        }
        let mut by_result = BTreeMap::<&Expr, Vec<Expr>>::new();
        run.iter().for_each(|(when, then)| by_result.entry(then).or_default().push(when.clone()));
        let start = ordered.len();
        for (then, whens) in by_result {
            ordered.push((connective(Connective::Or, &whens), then.clone()));
        }
        ordered[start..].sort_by(|(a, _), (b, _)| order_of_literals(&a.args()[1], &b.args()[1]));
    }
    ordered
}

/// Neighbours with one result become one branch.
fn merged(branches: &[Branch]) -> Vec<Branch> {
    let runs = branches.chunk_by(|a, b| a.1 == b.1 && !a.0.can_fail() && !b.0.can_fail());
    let one = |run: &[Branch]| match run {
        [only] => only.clone(),
        _ => {
            let whens: Vec<Expr> = run.iter().map(|(when, _)| when.clone()).collect();
            (connective(Connective::Or, &whens), run[0].1.clone())
        }
    };
    runs.map(one).collect()
}

/// A last branch that tests for NULL, and the `ELSE` after it, if they have a plainer form.
fn null_test((when, then): &Branch, otherwise: &Expr, ty: &Type) -> Option<Expr> {
    match (when.op(), when.args()) {
        (Op::Not, [test]) if matches!(test.op(), Op::IsNull) => {
            Some(case(&[test.clone(), otherwise.clone(), then.clone()], ty))
        }
        (Op::IsNull, [value]) if value == otherwise => {
            Some(coalesce(&[value.clone(), then.clone()], ty))
        }
        _ => None,
    }
}

pub(super) fn coalesce(args: &[Expr], ty: &Type) -> Expr {
    let flat = args.iter().flat_map(|arg| match arg.op() {
        Op::Coalesce if arg.args().len() < LONGEST_MERGED => arg.args(),
        _ => std::slice::from_ref(arg),
    });
    let mut seen = HashSet::default();
    let mut live: Vec<Expr> =
        flat.filter(|arg| !is(arg, &Value::Null) && seen.insert(arg.digest())).cloned().collect();
    if let Some(last) = live.iter().position(|arg| arg.as_literal().is_some()) {
        live.truncate(last + 1);
    }
    match live.len() {
        0 => Expr::null(ty.clone()),
        1 => live.remove(0),
        _ => Expr::new(Op::Coalesce, live, ty.clone()),
    }
}
