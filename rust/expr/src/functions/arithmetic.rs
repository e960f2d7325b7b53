//! Arithmetic and bitwise operators.
//!
//! Integers and decimals are first computed without branches, gathering one flag. Only if that
//! says some slot may have overflowed, which a slot under a NULL can, are rows checked one by one.

use arrow_array::ArrayRef;
use arrow_buffer::{ArrowNativeType, Buffer};

use super::{Function, partial, temporal, total};
use crate::array::{fixed_width, values};
use crate::cast::widens;
use crate::coerce::{decimal_digits, pair_type};
use crate::kernel::{Call, Outcome, zip};
use crate::types::MAX_PRECISION;
use crate::{Comparison, Error, Expr, Operand, Result, Type, Value, build};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    total("+ add date_add",
        "number, number -> number; timestamp, interval -> timestamp; interval, timestamp -> timestamp; \
         date, interval -> timestamp; interval, date -> timestamp; date, int -> date; int, date -> date; \
         timestamptz, interval -> timestamptz; interval, timestamptz -> timestamptz; \
         interval, interval -> interval; time, interval -> time; interval, time -> time; \
         date, time -> timestamp; time, date -> timestamp",
        "Adds.", "DATE '2024-01-31' + INTERVAL 1 MONTH", add).bound_by(bind_sum).failing_if(sum_can_fail),
    total("- subtract",
        "number, number -> number; number -> number; date, date -> bigint; date, int -> date; \
         timestamp, timestamp -> interval; timestamptz, timestamptz -> interval; \
         timestamp, interval -> timestamp; date, interval -> timestamp; \
         timestamptz, interval -> timestamptz; interval, interval -> interval; time, interval -> time; \
         interval -> interval",
        "Subtracts, or negates.", "10.5 - 3", subtract).bound_by(bind_sum).failing_if(sum_can_fail),
    total("* multiply", "number, number -> number; interval, double -> interval; double, interval -> interval",
        "Multiplies.", "1.5 * 2.25", multiply).bound_by(bind_product).failing_if(product_can_fail),
    total("/", "double, double -> double; float, float -> float; interval, double -> interval",
        "Divides, giving a float even for integers.", "7 / 2", |call| match call.ty() {
            Type::Interval => temporal::divide(call),
            _ => floats(call, |a, b| a / b),
        }).failing_if(|_, ty| !ty.is_float()),
    total("// divide", "number, number -> number",
        "Divides, and truncates the quotient of integers toward zero.", "-7 // 2", |call| match call.ty().is_float() {
            true => call.map2(|a: f64, b: f64| if b == 0.0 { Err(BY_ZERO.into()) } else { Ok(a / b) }),
            false => call.map2(|a, b| Ok(divide(a, b)?.0)),
        }).bound_by(bind_quotient).failing_if(divisor_can_fail),
    total("% mod", "number, number -> number", "The remainder, which has the sign of the dividend.",
        "-7 % 2", |call| match call.ty().is_float() {
            true => floats(call, |a, b| a % b),
            false => call.map2(|a, b| Ok(divide(a, b)?.1)),
        }).bound_by(bind_remainder).failing_if(|args, ty| !ty.is_float() && divisor_can_fail(args, ty)),
    total("floor_div", "number, number -> number",
        "Divides and rounds down, like `//` in Python and Polars. DuckDB does not have it.",
        "floor_div(-7, 2)", |call| match call.ty().is_float() {
            true => floats(call, |a, b| (a / b).floor()),
            false => {
                let unit = crate::types::power_of_ten(call.ty().scale());
                call.map2(|a, b| Ok(divide_down(a, b)?.0.saturating_mul(unit)))
            }
        }).bound_by(bind_remainder).failing_if(|args, ty| !ty.is_float() && (ty.scale() > 0 || divisor_can_fail(args, ty))),
    total("floor_mod", "number, number -> number",
        "The remainder with the sign of the divisor, like `%` in Python and Polars. DuckDB does not have it.",
        "floor_mod(-7, 2)", |call| match call.ty().is_float() {
            true => floats(call, |a, b| a - b * (a / b).floor()),
            false => call.map2(|a, b| Ok(divide_down(a, b)?.1)),
        }).bound_by(bind_remainder).failing_if(|args, ty| !ty.is_float() && divisor_can_fail(args, ty)),
    total("** ^ pow power", "double, double -> double", "Raises to a power.", "2 ** 10",
        |call| floats(call, f64::powf)),
    total("&", "whole, whole -> whole", "Bitwise and.", "12 & 10",
        |call| call.map2(|a: i128, b: i128| Ok(a & b))).bound_by(bind_bitwise).failing_if(is_huge),
    total("|", "whole, whole -> whole", "Bitwise or.", "12 | 10",
        |call| call.map2(|a: i128, b: i128| Ok(a | b))).bound_by(bind_bitwise).failing_if(is_huge),
    total("xor", "whole, whole -> whole", "Bitwise exclusive or.", "xor(12, 10)",
        |call| call.map2(|a: i128, b: i128| Ok(a ^ b))).bound_by(bind_bitwise).failing_if(is_huge),
    total("~", "whole -> whole", "Bitwise not.", "~12", |call| {
        let all_ones = match call.ty().range() { Some((0, greatest)) => greatest, _ => -1 };
        call.map(|a: i128| Ok(a ^ all_ones))
    }).bound_by(bind_bitwise).failing_if(is_huge),
    partial("<<", "whole, whole -> whole", "Shifts bits to the left.", "1 << 4", |call| {
        call.map2(|a: i128, by: i128| match by {
            _ if a < 0 || by < 0 => Err(format!("cannot shift a negative number, or by one: {a} << {by}")),
            0..127 => Ok(a.saturating_mul(1 << by)),
            _ => Ok(a.saturating_mul(i128::MAX)),
        })
    }).bound_by(bind_bitwise),
    total(">>", "whole, whole -> whole", "Shifts bits to the right.", "256 >> 4", |call| {
        let bits = 8 * call.ty().arrow().primitive_width().unwrap_or(0) as i128;
        call.map2(|a: i128, by: i128| Ok(if (0..bits).contains(&by) { a >> by } else { 0 }))
    }).bound_by(bind_bitwise),
];

const BY_ZERO: &str = "division by zero";

fn is_text(arg: &Operand) -> bool {
    *arg.ty() == Type::Text
}

/// The type in which numbers are combined, before the rules for decimals' digits.
fn number_type(args: &[Operand]) -> Option<Type> {
    if !args.iter().all(|arg| arg.ty().is_numeric() || arg.is_untyped()) {
        return None;
    }
    let ty = match args {
        [only] => only.ty().clone(),
        [a, b] => pair_type(a, b)?,
        _ => return None,
    };
    Some(match ty {
        Type::Null => Type::Int64,
        Type::Float32 | Type::Float64 => ty,
        Type::Decimal(..) if args.iter().any(is_text) => Type::Float64,
        Type::Text => return None,
        // Signed with unsigned, where neither holds the other.
        Type::Int16 | Type::Int32 if args.iter().all(|arg| *arg.ty() != ty) => Type::Int64,
        _ => ty,
    })
}

/// The operands' types, with `ty` for that of a NULL.
fn operand_types<'a>(args: &'a [Operand], ty: &'a Type) -> [&'a Type; 2] {
    [&args[0], &args[args.len() - 1]].map(|arg| if arg.is_untyped() { ty } else { arg.ty() })
}

fn uniform(function: &'static Function, args: &[Operand], ty: Type) -> Result<Option<Expr>> {
    function.applied(args, std::slice::from_ref(&ty), ty.clone()).map(Some)
}

fn bind_sum(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let has_date = args.iter().any(|arg| *arg.ty() == Type::Date);
    if function.name() == "+" && has_date && args.iter().any(is_text) {
        // `'5'` could be days, or an interval of seconds.
        return Err(function.mismatch(args));
    }
    let Some(ty) = number_type(args) else { return Ok(None) };
    match (args, &ty) {
        ([only], _) if function.name() == "+" => build::cast(only.expr.clone(), &ty).map(Some),
        ([_, _], Type::Decimal(..)) if args.iter().any(|arg| !arg.ty().is_integer()) => {
            let [a, b] = operand_types(args, &ty);
            let (whole, scale) = decimal_digits(a, b).unwrap_or_default();
            uniform(function, args, Type::Decimal((whole + scale + 1).min(MAX_PRECISION), scale))
        }
        _ => uniform(function, args, ty),
    }
}

fn bind_product(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    const DIGITS_OF_I64: u8 = 18;
    if args.iter().all(is_text) {
        // Either could be the interval.
        return Err(function.mismatch(args));
    }
    let Some(ty) = number_type(args).filter(|_| args.len() == 2) else { return Ok(None) };
    if !matches!(ty, Type::Decimal(..)) || args.iter().all(|arg| arg.ty().is_integer()) {
        return uniform(function, args, ty);
    }
    let [a, b] = operand_types(args, &ty).map(|ty| ty.digits().unwrap_or_default());
    let scale = a.1 + b.1;
    if scale > MAX_PRECISION {
        return Err(Error::plan(format!(
            "the product needs {scale} decimal places, and 38 is the most"
        ))
        .with_hint("Cast an operand to DOUBLE, or to a decimal with fewer places."));
    }
    let stays_narrow = a.0.max(b.0) <= DIGITS_OF_I64 && scale < DIGITS_OF_I64;
    let precision = (a.0 + b.0).min(if stays_narrow { DIGITS_OF_I64 } else { MAX_PRECISION });
    let types = [a, b].map(|(precision, scale)| Type::Decimal(precision, scale));
    function.applied(args, &types, Type::Decimal(precision, scale)).map(Some)
}

fn is_whole(ty: &Type) -> bool {
    ty.is_integer() || *ty == Type::HUGEINT || *ty == Type::Null
}

fn bind_quotient(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let Some(ty) = number_type(args).filter(|_| args.len() == 2) else { return Ok(None) };
    let keeps_type = ty.is_float() || operand_types(args, &ty).into_iter().all(is_whole);
    uniform(function, args, if keeps_type { ty } else { Type::Float64 })
}

fn bind_remainder(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let Some(ty) = number_type(args).filter(|_| args.len() == 2) else { return Ok(None) };
    let holds_both = operand_types(args, &ty).iter().all(|operand| widens(operand, &ty));
    if holds_both || !matches!(ty, Type::Decimal(..)) {
        return uniform(function, args, ty);
    }
    // No decimal is wide enough, but zero is no more a divisor than it is for others.
    let is_zero = build::compare(Comparison::Eq, args[1].clone(), Expr::bigint(0).into())?;
    let has_dividend = build::not(build::is_null(args[0].clone())?.into())?;
    let fails = build::and(vec![is_zero.into(), has_dividend.into()])?;
    let failure = build::fail(BY_ZERO, Type::Float64);
    let rounded = uniform(function, args, Type::Float64)?.map(Operand::from);
    build::case(vec![(fails.into(), failure.into())], rounded).map(Some)
}

fn bind_bitwise(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let arity = if function.name() == "~" { 1 } else { 2 };
    match number_type(args) {
        Some(ty) if args.len() == arity && args.iter().all(|arg| is_whole(arg.ty())) => {
            uniform(function, args, ty)
        }
        _ => Ok(None),
    }
}

fn is_huge(_: &[Expr], ty: &Type) -> bool {
    !ty.is_integer()
}

/// A decimal sum is given one more digit than its operands, unless there is none to give. Its
/// operands are widened to that type, so the sum is known to fit only while the casts show it.
fn sum_can_fail(args: &[Expr], ty: &Type) -> bool {
    let Type::Decimal(..) = ty else { return !ty.is_float() };
    let greatest = ty.range().unwrap_or_default().1;
    let magnitude = |arg: &Expr| match (arg.op(), arg.args()) {
        (crate::Op::Literal(Value::Int(value)), _) => value.saturating_abs(),
        (crate::Op::Cast, [narrow]) if widens(narrow.ty(), ty) => {
            let (least, greatest) = narrow.ty().range().unwrap_or_default();
            greatest.max(-least) * crate::types::power_of_ten(ty.scale() - narrow.ty().scale())
        }
        _ => greatest,
    };
    args.iter().map(magnitude).fold(0, i128::saturating_add) > greatest
}

fn product_can_fail(args: &[Expr], ty: &Type) -> bool {
    let [a, b] = args else { return true };
    match (a.ty(), b.ty(), ty) {
        (Type::Decimal(a, _), Type::Decimal(b, _), Type::Decimal(digits, _)) => a + b > *digits,
        _ => !ty.is_float(),
    }
}

fn divisor_can_fail(args: &[Expr], _: &Type) -> bool {
    match args.get(1).and_then(Expr::as_literal) {
        Some(Value::Int(divisor)) => matches!(divisor, 0 | -1),
        Some(Value::Float(divisor)) => *divisor == 0.0,
        _ => true,
    }
}

/// Single floats are computed as doubles, whose rounding to a single is the same.
fn floats(call: &mut Call, f: impl Fn(f64, f64) -> f64) -> ArrayRef {
    call.finish(zip(&call.arg(0).0, &call.arg(1).0, f))
}

/// The results of `f`, unless it flags some pair.
fn unchecked<T: ArrowNativeType>(call: &Call, f: impl Fn(T, T) -> (T, bool)) -> Option<ArrayRef> {
    // Plain loops keep the flag in a register, which a closure that captured it would not.
    let (mut results, mut flagged) = (vec![T::default(); call.rows], false);
    macro_rules! fill {
        ($pairs:expr) => {
            for (slot, (a, b)) in results.iter_mut().zip($pairs) {
                let (result, flag) = f(a, b);
                *slot = result;
                flagged |= flag;
            }
        };
    }
    match (values::<T>(&call.args[0]), values::<T>(&call.args[1])) {
        (left, &[b]) => fill!(left.iter().map(|&a| (a, b))),
        (&[a], right) => fill!(right.iter().map(|&b| (a, b))),
        (left, right) => fill!(left.iter().copied().zip(right.iter().copied())),
    }
    (!flagged).then(|| fixed_width(call.ty(), Buffer::from_vec(results), call.nulls.clone()))
}

fn checked(call: &mut Call, symbol: &str, f: fn(i128, i128) -> Option<i128>) -> ArrayRef {
    let (ty, types) = (call.ty(), [call.arg_type(0), call.arg_type(1)]);
    let (least, greatest) = ty.range().unwrap_or_default();
    call.map2(|a, b| {
        f(a, b).filter(|result| (least..=greatest).contains(result)).ok_or_else(|| {
            let (a, b) = (Value::Int(a).display(types[0]), Value::Int(b).display(types[1]));
            format!("overflow: {a} {symbol} {b} is out of range for {ty}")
        })
    })
}

/// Flags a result outside a decimal's digits. A sum of two decimals that wraps lands outside too.
fn outside(ty: &Type) -> impl Fn(i128) -> (i128, bool) {
    let greatest = ty.range().unwrap_or_default().1;
    let span = 2 * greatest as u128;
    move |result| (result, result.wrapping_add(greatest) as u128 > span)
}

fn add(call: &mut Call) -> ArrayRef {
    macro_rules! signed {
        ($native:ty) => {
            unchecked(call, |a: $native, b| {
                let sum = a.wrapping_add(b);
                (sum, (a ^ sum) & (b ^ sum) < 0)
            })
        };
    }
    let quick = match call.ty() {
        Type::Float32 | Type::Float64 => return floats(call, |a, b| a + b),
        Type::Int32 => signed!(i32),
        Type::Int64 => signed!(i64),
        ty @ Type::Decimal(..) => {
            let outside = outside(ty);
            unchecked(call, |a: i128, b| outside(a.wrapping_add(b)))
        }
        ty if ty.is_integer() => None,
        _ => return temporal::add(call, 1),
    };
    quick.unwrap_or_else(|| checked(call, "+", i128::checked_add))
}

fn subtract(call: &mut Call) -> ArrayRef {
    macro_rules! signed {
        ($native:ty) => {
            unchecked(call, |a: $native, b| {
                let difference = a.wrapping_sub(b);
                (difference, (a ^ b) & (a ^ difference) < 0)
            })
        };
    }
    let quick = match (call.arg_type(0), call.args.len()) {
        (Type::Float32 | Type::Float64, 1) => return call.map(|a: f64| Ok(-a)),
        (Type::Float32 | Type::Float64, _) => return floats(call, |a, b| a - b),
        (ty, _) if !ty.is_numeric() => return temporal::subtract(call),
        (_, 1) => return call.map(|a: i128| Ok(-a)),
        (Type::Int32, _) => signed!(i32),
        (Type::Int64, _) => signed!(i64),
        (ty @ Type::Decimal(..), _) => {
            let outside = outside(ty);
            unchecked(call, |a: i128, b| outside(a.wrapping_sub(b)))
        }
        _ => None,
    };
    quick.unwrap_or_else(|| checked(call, "-", i128::checked_sub))
}

fn multiply(call: &mut Call) -> ArrayRef {
    let quick = match call.ty() {
        Type::Float32 | Type::Float64 => return floats(call, |a, b| a * b),
        Type::Interval => return temporal::multiply(call),
        Type::Int32 => unchecked(call, i32::overflowing_mul),
        Type::Int64 => unchecked(call, i64::overflowing_mul),
        ty @ Type::Decimal(..) => {
            let outside = outside(ty);
            unchecked(call, |a: i128, b| {
                let (low_a, low_b) = (i128::from(a as i64), i128::from(b as i64));
                let (product, flag) = outside(low_a * low_b);
                (product, flag | (low_a != a) | (low_b != b))
            })
        }
        _ => None,
    };
    quick.unwrap_or_else(|| checked(call, "*", i128::checked_mul))
}

/// The quotient toward zero, and the remainder.
#[inline]
fn divide(a: i128, b: i128) -> Outcome<(i128, i128)> {
    match (i64::try_from(a), i64::try_from(b)) {
        _ if b == 0 => Err(BY_ZERO.into()),
        (Ok(a), Ok(b @ 1..)) => Ok(((a / b).into(), (a % b).into())),
        _ => Ok((a / b, a % b)),
    }
}

fn divide_down(a: i128, b: i128) -> Outcome<(i128, i128)> {
    let (quotient, rest) = divide(a, b)?;
    Ok(if rest != 0 && (rest < 0) != (b < 0) { (quotient - 1, rest + b) } else { (quotient, rest) })
}
