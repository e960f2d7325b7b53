//! The canonical form of an expression, so that two spellings of one meaning get one digest.
//!
//! No rewrite changes a value, though one may remove a failure, as `false AND error('…')` does.
//! Arithmetic is never regrouped. Each distinct node is rewritten once, after its arguments.

mod calls;
mod choices;

use std::cmp::Ordering;
use std::collections::BTreeMap;

use foldhash::HashMap;
use recursive::recursive;

pub use self::calls::commutes;
use self::choices::{case, coalesce};
use crate::cast::widens;
use crate::{Comparison, Digest, Expr, Op, Type, Value, constant};

/// The canonical form of `expr`. It is its own canonical form.
pub fn simplify(expr: &Expr) -> Expr {
    rewrite(expr, &mut HashMap::default())
}

/// The expressions, none an `AND` or plain `true`, whose conjunction is `predicate`.
pub fn conjuncts(predicate: &Expr) -> Vec<Expr> {
    flatten(std::slice::from_ref(predicate), Connective::And)
}

/// `expr` as a literal, if its arguments are literals and it does not fail.
pub(crate) fn folded(expr: Expr) -> Expr {
    // A sequence can be far larger than the call that makes it.
    let is_sequence =
        matches!(expr.op(), Op::Call(it) if matches!(it.name(), "range" | "generate_series"));
    if !expr.args().is_empty()
        && !is_sequence
        && expr.args().iter().all(|arg| arg.as_literal().is_some())
        && let Ok(value) = constant(&expr)
    {
        return Expr::literal(value, expr.ty().clone());
    }
    expr
}

#[derive(Clone, Copy, PartialEq)]
enum Connective {
    And,
    Or,
}

impl Connective {
    fn of(expr: &Expr) -> Option<Self> {
        match expr.op() {
            Op::And => Some(Self::And),
            Op::Or => Some(Self::Or),
            _ => None,
        }
    }

    /// The value of an argument that decides the result.
    fn decisive(self) -> bool {
        self == Self::Or
    }
}

fn is(expr: &Expr, value: &Value) -> bool {
    expr.as_literal() == Some(value)
}

#[recursive]
fn rewrite(expr: &Expr, done: &mut HashMap<Digest, Expr>) -> Expr {
    if expr.args().is_empty() && Connective::of(expr).is_none() {
        return expr.clone();
    }
    if let Some(simple) = done.get(&expr.digest()) {
        return simple.clone();
    }
    let simple = match Connective::of(expr) {
        // Flattening first keeps a long chain of ORs linear.
        Some(kind) => {
            let args = flatten(expr.args(), kind);
            connective(kind, &args.iter().map(|arg| rewrite(arg, done)).collect::<Vec<_>>())
        }
        None => node(expr, expr.args().iter().map(|arg| rewrite(arg, done)).collect()),
    };
    done.insert(expr.digest(), simple.clone());
    simple
}

/// The canonical form of `expr`, given that of its arguments.
fn node(expr: &Expr, mut args: Vec<Expr>) -> Expr {
    let ty = expr.ty();
    match expr.op() {
        op if op.is_strict() && args.iter().any(|arg| is(arg, &Value::Null)) => {
            Expr::null(ty.clone())
        }
        Op::Compare(op) => comparison(*op, args[0].clone(), args[1].clone()),
        Op::Not => negation(&args[0]),
        Op::InList => membership(args.remove(0), args),
        Op::Case => case(&args, ty),
        Op::Coalesce => coalesce(&args, ty),
        Op::Cast if args[0].ty() == ty => args.remove(0),
        Op::Cast if is_widening(&args[0]) && widens(args[0].ty(), ty) => {
            Expr::new(Op::Cast, args[0].args().to_vec(), ty.clone())
        }
        Op::Try if !args[0].can_fail() => args.remove(0),
        Op::Normalize => folded(args[0].normalized()),
        Op::Call(function) if let Some(plain) = calls::respelled(expr, function.name(), &args) => {
            plain
        }
        _ if args == expr.args() => folded(expr.clone()),
        op => folded(Expr::new(op.clone(), args, ty.clone())),
    }
}

fn is_widening(expr: &Expr) -> bool {
    matches!(expr.op(), Op::Cast) && widens(expr.args()[0].ty(), expr.ty())
}

/// The arguments of nested connectives of one kind, without repeats or identities.
fn flatten(args: &[Expr], kind: Connective) -> Vec<Expr> {
    let (mut flat, mut seen) = (Vec::new(), foldhash::HashSet::default());
    let mut pending: Vec<&Expr> = args.iter().rev().collect();
    while let Some(arg) = pending.pop() {
        if !seen.insert(arg.digest()) || is(arg, &Value::Bool(!kind.decisive())) {
            continue;
        }
        if Connective::of(arg) == Some(kind) {
            pending.extend(arg.args().iter().rev());
        } else {
            flat.push(arg.clone());
        }
    }
    flat
}

#[recursive]
fn connective(kind: Connective, args: &[Expr]) -> Expr {
    let args = flatten(args, kind);
    if args.iter().any(|arg| is(arg, &Value::Bool(kind.decisive()))) {
        return Expr::boolean(kind.decisive());
    }
    let mut args = merge_lists(kind, args);
    args.sort();
    if kind == Connective::And {
        args = unabsorbed(&args);
    }
    match (args.len(), kind) {
        (0, _) => Expr::boolean(!kind.decisive()),
        (1, _) => args.remove(0),
        (_, Connective::And) => Expr::new(Op::And, args, Type::Bool),
        (_, Connective::Or) => {
            factored(&args).unwrap_or_else(|| Expr::new(Op::Or, args, Type::Bool))
        }
    }
}

/// `a AND (a OR b)` becomes `a`. The conjuncts are sorted.
fn unabsorbed(conjuncts: &[Expr]) -> Vec<Expr> {
    let is_implied = |conjunct: &Expr| {
        Connective::of(conjunct) == Some(Connective::Or)
            && !conjunct.can_fail()
            && conjunct.args().iter().any(|branch| conjuncts.binary_search(branch).is_ok())
    };
    conjuncts.iter().filter(|conjunct| !is_implied(conjunct)).cloned().collect()
}

/// `a = 0 OR a = 2` becomes `a IN (0, 2)`, and `a <> 0 AND a <> 2` its negation.
fn merge_lists(kind: Connective, args: Vec<Expr>) -> Vec<Expr> {
    let (mut merged, mut lists) = (Vec::new(), BTreeMap::<Expr, Vec<(Expr, Expr)>>::new());
    for arg in args {
        let test = match (kind, arg.op()) {
            (Connective::Or, Op::InList | Op::Compare(Comparison::Eq))
            | (Connective::And, Op::Compare(Comparison::NotEq)) => Some(&arg),
            (Connective::And, Op::Not) => {
                arg.args().iter().find(|it| matches!(it.op(), Op::InList))
            }
            _ => None,
        };
        match test.filter(|test| test.args()[1].as_literal().is_some()).cloned() {
            Some(test) => lists.entry(test.args()[0].clone()).or_default().push((arg, test)),
            None => merged.push(arg),
        }
    }
    for (needle, tests) in lists {
        merged.push(if let [(only, _)] = tests.as_slice() {
            only.clone()
        } else {
            let members = tests.iter().flat_map(|(_, test)| &test.args()[1..]).cloned().collect();
            let test = membership(needle, members);
            if kind == Connective::Or { test } else { negation(&test) }
        });
    }
    merged
}

/// `(a AND b) OR (a AND c)` becomes `a AND (b OR c)`, which can show a join its key.
fn factored(branches: &[Expr]) -> Option<Expr> {
    // A canonical conjunction is sorted.
    let parts = |branch| match Connective::of(branch) {
        Some(Connective::And) => branch.args(),
        _ => std::slice::from_ref(branch),
    };
    let mut common = parts(&branches[0]).to_vec();
    for branch in &branches[1..] {
        common.retain(|part| parts(branch).binary_search(part).is_ok());
    }
    if common.is_empty() {
        return None;
    }
    let rest = branches.iter().map(|branch| {
        let own = parts(branch).iter().filter(|part| common.binary_search(part).is_err());
        connective(Connective::And, &own.cloned().collect::<Vec<_>>())
    });
    let rest = connective(Connective::Or, &rest.collect::<Vec<_>>());
    common.push(rest);
    Some(connective(Connective::And, &common))
}

#[recursive]
fn negation(expr: &Expr) -> Expr {
    // Negating copies a connective's tree, so a large one, which may share its nodes, stays whole.
    const LARGEST_NEGATED: usize = 1000;
    let args = expr.args();
    let negated = || args.iter().map(negation).collect::<Vec<_>>();
    match expr.op() {
        Op::Not => args[0].clone(),
        Op::And if expr.size() <= LARGEST_NEGATED => connective(Connective::Or, &negated()),
        Op::Or if expr.size() <= LARGEST_NEGATED => connective(Connective::And, &negated()),
        Op::Compare(op) if let Some(op) = op.negated() => {
            comparison(op, args[0].clone(), args[1].clone())
        }
        _ => folded(Expr::new(Op::Not, vec![expr.clone()], Type::Bool)),
    }
}

/// A literal goes on the right. Otherwise `>` becomes `<`, and equality is ordered by digest.
#[recursive]
fn comparison(op: Comparison, left: Expr, right: Expr) -> Expr {
    let swap = match (left.as_literal(), right.as_literal(), op) {
        (Some(_), None, _) | (None, None, Comparison::Gt | Comparison::GtEq) => true,
        (None, None, _) => op == op.swapped() && left > right,
        _ => false,
    };
    let (op, left, right) = if swap { (op.swapped(), right, left) } else { (op, left, right) };
    if is(&right, &Value::Null) && !op.is_strict() {
        let is_null = folded(Expr::new(Op::IsNull, vec![left], Type::Bool));
        return if op == Comparison::Distinct { negation(&is_null) } else { is_null };
    }
    if let (Comparison::Eq | Comparison::NotEq, Some(&Value::Bool(wanted))) =
        (op, right.as_literal())
    {
        return if wanted == (op == Comparison::Eq) { left } else { negation(&left) };
    }
    if let Some(narrow) = narrowed(&left, &right) {
        return comparison(op, left.args()[0].clone(), narrow);
    }
    folded(Expr::new(Op::Compare(op), vec![left, right], Type::Bool))
}

/// If `wide` is a cast that keeps values apart and in order, `literal` in the type before the cast.
fn narrowed(wide: &Expr, literal: &Expr) -> Option<Expr> {
    let (Op::Cast, [narrow], Some(_)) = (wide.op(), wide.args(), literal.as_literal()) else {
        return None;
    };
    let keeps_order = match (narrow.ty(), wide.ty()) {
        (Type::Date | Type::Timestamp, Type::Timestamp | Type::TimestampTz) => true,
        (from, to) => widens(from, to),
    };
    let cast = |expr: &Expr, ty: &Type| folded(Expr::new(Op::Cast, vec![expr.clone()], ty.clone()));
    let candidate = keeps_order.then(|| cast(literal, narrow.ty()))?;
    (cast(&candidate, wide.ty()) == *literal).then_some(candidate)
}

#[recursive]
fn membership(needle: Expr, mut members: Vec<Expr>) -> Expr {
    if let Some(narrow) = members.iter().map(|member| narrowed(&needle, member)).collect() {
        return membership(needle.args()[0].clone(), narrow);
    }
    members.sort_by(|a, b| order_of_literals(a, b).then_with(|| a.cmp(b)));
    members.dedup();
    match members.as_slice() {
        [only] if is(only, &Value::Null) => Expr::null(Type::Bool),
        [only] => comparison(Comparison::Eq, needle, only.clone()),
        _ => {
            members.insert(0, needle);
            folded(Expr::new(Op::InList, members, Type::Bool))
        }
    }
}

/// The order in which people expect to read a list of numbers or text.
fn order_of_literals(a: &Expr, b: &Expr) -> Ordering {
    match (a.as_literal(), b.as_literal()) {
        (Some(Value::Int(a)), Some(Value::Int(b))) => a.cmp(b),
        (Some(Value::Float(a)), Some(Value::Float(b))) => a.total_cmp(b),
        (Some(Value::Text(a)), Some(Value::Text(b))) => a.cmp(b),
        _ => is(a, &Value::Null).cmp(&is(b, &Value::Null)),
    }
}
