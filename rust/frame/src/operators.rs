//! What a call means once its operands' types are known, where that is not simply SQL's function.

use everview_expr::{Comparison, Error, Expr, Op, Operand, Result, Type, Value, build};

const COMPARISONS: [Comparison; 8] = {
    use Comparison::*;
    [Eq, NotEq, Lt, LtEq, Gt, GtEq, Distinct, NotDistinct]
};

/// The functions, beside comparisons, that bring their numbers to one type.
const OF_ONE_TYPE: &[&str] = &[
    "+",
    "-",
    "*",
    "/",
    "floor_div",
    "floor_mod",
    "in",
    "case",
    "coalesce",
    "greatest",
    "least",
    "clip",
];

pub(crate) fn call(function: &str, mut args: Vec<Operand>) -> Result<Expr> {
    let comparison = COMPARISONS.iter().find(|each| each.symbol().eq_ignore_ascii_case(function));
    if comparison.is_some() || OF_ONE_TYPE.contains(&function) {
        narrow_floats(&mut args);
    }
    let all_are = |ty: Type| args.iter().all(|arg| [&ty, &Type::Null].contains(&arg.expr.ty()));
    let logical = all_are(Type::Bool);
    let textual = all_are(Type::Text) && !all_are(Type::Null);
    match (function, args.as_slice()) {
        (_, [left, right]) if let Some(&comparison) = comparison => {
            build::compare(comparison, left.clone(), right.clone())
        }
        ("and", _) => build::and(args),
        ("&", _) if logical => build::and(args),
        ("|", _) if logical => build::or(args),
        ("~", [arg]) if logical => build::not(arg.clone()),
        ("xor", [left, right]) if logical => {
            build::compare(Comparison::NotEq, left.clone(), right.clone())
        }
        ("&" | "|" | "xor", _) if args.iter().any(|arg| *arg.expr.ty() == Type::Bool) => {
            Err(Error::plan(format!("{function} cannot join a boolean to a value of another type"))
                .with_hint("Put each comparison in parentheses: (a > 0) & (b > 0)."))
        }
        ("+", [_, _]) if textual => build::call("||", args),
        ("or", _) => build::or(args),
        ("sum of", [_, ..]) => {
            let first = args.remove(0).expr;
            args.into_iter().try_fold(first, |sum, arg| build::call("+", vec![sum.into(), arg]))
        }
        ("list of", _) if args.iter().any(is_list) => {
            let listed = |arg| match is_list(&arg) {
                true => Ok(arg),
                false => build::call("list_value", vec![arg]).map(Operand::from),
            };
            build::call("list_concat", args.into_iter().map(listed).collect::<Result<_>>()?)
        }
        ("list of", _) => build::call("list_value", args),
        ("round" | "round_even", [value, places])
            if value.ty().is_float()
                && matches!(places.expr.as_literal(), Some(Value::Int(1..))) =>
        {
            args.push(Expr::boolean(function == "round_even").into());
            build::call("round_scaled", args)
        }
        ("microseconds of", [span]) => microseconds(span),
        ("is null", [arg]) => build::is_null(arg.clone()),
        ("in", [_]) => Ok(Expr::boolean(false)),
        ("in", [_, ..]) => build::in_list(args.remove(0), args),
        ("case", [_, _, ..]) => {
            let (branches, otherwise) = args.as_chunks::<2>();
            let branches = branches.iter().map(|[when, then]| (when.clone(), then.clone()));
            build::case(branches.collect(), otherwise.first().cloned())
        }
        _ => build::call(function, args),
    }
}

/// Beside a `FLOAT`, a Python float is one too, as SQL's `0.1` is. Else no row would equal it.
fn narrow_floats(args: &mut [Operand]) {
    let has = |ty: Type| args.iter().any(|arg| !arg.literal && *arg.ty() == ty);
    if !has(Type::Float32) || has(Type::Float64) {
        return;
    }
    for arg in args.iter_mut().filter(|arg| arg.literal) {
        if let Some(&Value::Float(value)) = arg.expr.as_literal()
            && (value as f32).is_finite() == value.is_finite()
        {
            arg.expr = Expr::literal(Value::Float((value as f32).into()), Type::Float32);
        }
    }
}

/// The length of an interval, or of a difference of dates, which SQL gives as a count of days.
fn microseconds(span: &Operand) -> Result<Expr> {
    let span = match (span.expr.op(), span.expr.args()) {
        (Op::Call(function), [left, right])
            if function.name() == "-" && [left.ty(), right.ty()] == [&Type::Date; 2] =>
        {
            let days = build::cast(span.expr.clone(), &Type::Int32)?;
            build::call("to_days", vec![days.into()])?.into()
        }
        _ if span.ty().is_numeric() => {
            return Err(Error::plan(format!("a total needs an INTERVAL, not {}", span.ty()))
                .with_hint("A difference of dates is already a number of days."));
        }
        _ => span.clone(),
    };
    build::call("epoch_us", vec![span])
}

fn is_list(arg: &Operand) -> bool {
    matches!(arg.ty(), Type::List(_))
}

/// SQL's cast, except for how digits are dropped: an integer truncates a number and refuses text
/// with a fraction, and a decimal rounds another's halves to even.
pub(crate) fn cast(mut expr: Expr, ty: &Type, strict: bool) -> Result<Expr> {
    let fractional = expr.ty().is_float() || matches!(expr.ty(), Type::Decimal(_, 1..));
    if fractional && ty.is_integer() {
        expr = build::call("trunc", vec![expr.into()])?;
    } else if *expr.ty() == Type::Text && ty.is_integer() {
        expr = build::call("parse_integer", vec![expr.into(), Expr::boolean(strict).into()])?;
    } else if let (Type::Decimal(_, from), Type::Decimal(_, to)) = (expr.ty(), ty)
        && from > to
    {
        let places = Expr::literal(Value::Int((*to).into()), Type::Int32);
        expr = build::call("round_even", vec![expr.into(), places.into()])?;
    }
    if strict { build::cast(expr, ty) } else { build::try_cast(expr, ty) }
}
