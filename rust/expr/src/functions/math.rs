//! Rounding and the functions of real numbers. Outside its domain a function gives NaN.

use std::f64::consts::LN_2;

use arrow_array::ArrayRef;

use super::{Function, fixed, partial, shorthand, total};
use crate::build::cast;
use crate::cast::divide_rounding;
use crate::kernel::Call;
use crate::types::{MAX_PRECISION, power_of_ten};
use crate::{Expr, Op, Operand, Result, Type, Value};

/// An entry for a function from doubles to doubles.
macro_rules! real {
    ($names:literal, $description:literal, $example:literal, $f:expr) => {
        total($names, "double -> double", $description, $example, |call| real(call, $f))
    };
}

const WITH_PLACES: &str = "number -> number; number, int -> number";

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    total("round", WITH_PLACES, "Rounds to a number of decimal places, halves away from zero.",
        "round(2.345, 2)", |call| round(call, f64::round, divide_rounding))
        .bound_by(bind_rounding).failing_if(rounding_can_fail),
    total("round_even roundbankers", WITH_PLACES, "Rounds to a number of decimal places, halves to even.",
        "round_even(2.345, 2)", |call| round(call, f64::round_ties_even, divide_to_even))
        .bound_by(bind_rounding).failing_if(rounding_can_fail),
    total("round_scaled", "double, int, boolean -> double; float, int, boolean -> float",
        "Rounds as Polars does: multiplies by a power of ten, rounds halves to even if the third argument is true and else away from zero, and divides. DuckDB does not have it.",
        "round_scaled(2.675, 2, true)", |call| call.map3(|value: f64, places: i64, to_even: i128| {
            let (unit, whole) = (10_f64.powf(places as f64), if to_even == 0 { f64::round } else { f64::round_ties_even });
            Ok(Some(whole(value * unit) / unit).filter(|rounded| rounded.is_finite()).unwrap_or(value))
        })),
    total("trunc", WITH_PLACES, "Rounds toward zero.", "trunc(-2.7)",
        |call| round(call, f64::trunc, |value, unit| value / unit)).bound_by(bind_rounding),
    total("floor", "number -> number", "Rounds down.", "floor(-2.5)",
        |call| round(call, f64::floor, i128::div_euclid)).bound_by(bind_whole),
    total("ceil ceiling", "number -> number", "Rounds up.", "ceil(2.1)",
        |call| round(call, f64::ceil, |value, unit| -(-value).div_euclid(unit))).bound_by(bind_whole),
    total("abs @", "number -> number", "The absolute value.", "abs(-4.5)", |call| match call.ty().is_float() {
        true => real(call, f64::abs),
        false => call.map(|value: i128| Ok(value.abs())),
    }).bound_by(|function, args| match (args, number(args)) {
        ([_], Some(ty)) => function.applied(args, std::slice::from_ref(&ty), ty.clone()).map(Some),
        _ => Ok(None),
    }).failing_if(|_, ty| ty.is_integer()),
    total("sign", "number -> tinyint", "-1, 0 or 1.", "sign(-4.5)", |call| match call.arg_type(0).is_float() {
        true => call.map(|value: f64| Ok(i64::from(value > 0.0) - i64::from(value < 0.0))),
        false => call.map(|value: i128| Ok(value.signum())),
    }).bound_by(|function, args| match (args, number(args)) {
        ([_], Some(ty)) => function.applied(args, &[ty], Type::Int8).map(Some),
        _ => Ok(None),
    }),
    real!("even", "Rounds away from zero to an even number.", "even(2.1)",
        |x| ((x.abs().ceil() / 2.0).ceil() * 2.0).copysign(x)),
    real!("sqrt", "The square root.", "sqrt(2)", f64::sqrt),
    real!("cbrt", "The cube root.", "cbrt(8)", f64::cbrt),
    real!("exp", "e to a power.", "exp(1)", f64::exp),
    real!("ln", "The natural logarithm.", "ln(2)", f64::ln),
    real!("log2", "The logarithm to base 2.", "log2(8)", f64::log2),
    total("log log10", "double -> double; double, double -> double",
        "The logarithm to base 10, or to the base that is given first.", "log(2, 8)", |call| match call.args.len() {
            1 => real(call, f64::log10),
            _ => call.map2(|base: f64, x: f64| Ok(x.log10() / base.log10())),
        }),
    real!("sin", "The sine of an angle in radians.", "sin(1)", f64::sin),
    real!("cos", "The cosine.", "cos(1)", f64::cos),
    real!("tan", "The tangent.", "tan(1)", f64::tan),
    real!("cot", "The cotangent.", "cot(1)", |x| 1.0 / x.tan()),
    real!("asin", "The inverse sine.", "asin(1)", f64::asin),
    real!("acos", "The inverse cosine.", "acos(0)", f64::acos),
    real!("atan", "The inverse tangent.", "atan(1)", f64::atan),
    total("atan2", "double, double -> double", "The angle of the point (x, y), given y and then x.",
        "atan2(1, -1)", |call| call.map2(|y: f64, x: f64| Ok(y.atan2(x)))),
    real!("sinh", "The hyperbolic sine.", "sinh(1)", f64::sinh),
    real!("cosh", "The hyperbolic cosine.", "cosh(1)", f64::cosh),
    real!("tanh", "The hyperbolic tangent.", "tanh(1)", f64::tanh),
    real!("asinh", "The inverse hyperbolic sine.", "asinh(1)",
        |x| if x.abs() > 1e300 { (x.abs().ln() + LN_2).copysign(x) } else { x.asinh() }),
    real!("acosh", "The inverse hyperbolic cosine.", "acosh(1)",
        |x| if x > 1e300 { x.ln() + LN_2 } else { x.acosh() }),
    real!("atanh", "The inverse hyperbolic tangent.", "atanh(0.5)", f64::atanh),
    real!("degrees", "Radians as degrees.", "degrees(pi())", f64::to_degrees),
    real!("radians", "Degrees as radians.", "radians(180)", f64::to_radians),
    shorthand("pi", "-> double", "The number π.", "pi()", |function, args| match args {
        [] => Ok(Some(Expr::literal(Value::Float(std::f64::consts::PI), Type::Float64))),
        _ => Err(function.mismatch(args)),
    }),
    total("isnan", "double -> boolean", "Whether a float is NaN.", "isnan('nan'::DOUBLE)",
        |call| call.map(|x: f64| Ok(x.is_nan()))),
    total("isinf", "double -> boolean", "Whether a float is infinite.", "isinf(1 / 0)",
        |call| call.map(|x: f64| Ok(x.is_infinite()))),
    total("isfinite", "double -> boolean", "Whether a float is neither infinite nor NaN.", "isfinite(1.5)",
        |call| call.map(|x: f64| Ok(x.is_finite()))),
    total("signbit", "double -> boolean", "Whether a float's sign bit is set.", "signbit(-2.5)",
        |call| call.map(|x: f64| Ok(x.is_sign_negative()))),
    partial("gcd greatest_common_divisor", "bigint, bigint -> bigint", "The greatest common divisor.",
        "gcd(12, 18)", |call| call.map2(|a, b| Ok(gcd(a, b)))),
    partial("lcm least_common_multiple", "bigint, bigint -> bigint", "The least common multiple.",
        "lcm(4, 6)", |call| call.map2(|a, b| Ok((a / gcd(a, b).max(1) * b).abs()))),
    partial("factorial", "int -> hugeint", "The product of the numbers from 1 to the argument.",
        "factorial(5)", |call| call.map(|n: i128| match n {
            0.. => Ok((1..=n.min(40)).fold(1, i128::saturating_mul)),
            _ => Err(format!("the factorial of {n} is not defined")),
        })),
    total("bit_count", "tinyint -> tinyint; smallint -> tinyint; int -> tinyint; bigint -> tinyint",
        "The number of bits that are set.", "bit_count(7)", |call| {
            let bits = 8 * call.arg_type(0).arrow().primitive_width().unwrap_or(8);
            call.map(|n: i64| Ok(i64::from((n << (64 - bits)).count_ones())))
        }),
];

fn real(call: &mut Call, f: fn(f64) -> f64) -> ArrayRef {
    call.map(|x| Ok(f(x)))
}

fn gcd(mut a: i128, mut b: i128) -> i128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a.abs()
}

/// The type of the first argument, if that is a number.
fn number(args: &[Operand]) -> Option<Type> {
    match args.first()?.ty() {
        Type::Null => Some(Type::Int64),
        ty => ty.is_numeric().then(|| ty.clone()),
    }
}

fn bind_whole(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    match (args, number(args)) {
        ([arg], Some(ty)) if ty.is_integer() => cast(arg.expr.clone(), &Type::Float64).map(Some),
        ([_], _) => bind_rounding(function, args),
        _ => Ok(None),
    }
}

fn bind_rounding(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let places = match args {
        [_] => Expr::literal(Value::Int(0), Type::Int32),
        [_, places] if places.ty().is_integer() || places.is_untyped() => {
            cast(places.expr.clone(), &Type::Int32)?
        }
        _ => return Ok(None),
    };
    let Some(from) = number(args) else { return Ok(None) };
    let from = match from {
        _ if function.name() == "trunc" => from,
        Type::UInt8 | Type::UInt16 | Type::UInt32 => Type::Int64,
        Type::UInt64 => Type::HUGEINT,
        _ => from,
    };
    let (places, ty) = match from {
        Type::Decimal(precision, scale) => {
            let places = fixed(function, "number of places", &places)?;
            let kept =
                if let Value::Int(n) = places { n.clamp(0, scale.into()) as u8 } else { scale };
            // A fraction that is dropped leaves room for a carry. Without one, a digit is added.
            let carries =
                scale == 0 && matches!(places, Value::Int(..0)) && function.name() != "trunc";
            let precision = (precision + u8::from(carries)).min(38);
            (Expr::literal(places, Type::Int32), Type::Decimal(precision, kept))
        }
        _ => (places, from.clone()),
    };
    Ok(Some(Expr::new(Op::Call(function), vec![cast(args[0].expr.clone(), &from)?, places], ty)))
}

/// Only rounding to tens or more can carry into a digit that the type lacks.
fn rounding_can_fail(args: &[Expr], ty: &Type) -> bool {
    !ty.is_float() && !matches!(args.get(1).and_then(Expr::as_literal), Some(Value::Int(0..)))
}

fn divide_to_even(value: i128, unit: i128) -> i128 {
    let (rounded, rest) = (divide_rounding(value, unit), (value % unit).abs());
    if rest == unit - rest && rounded % 2 != 0 { rounded - value.signum() } else { rounded }
}

/// `value * unit`. If only the product's rounding made it a half, it is moved to its true side.
fn off_tie(value: f64, unit: f64) -> f64 {
    let product = value * unit;
    if product.fract().abs() != 0.5 {
        return product;
    }
    match value.mul_add(unit, -product) {
        0.0 => product,
        error => product + 0.25_f64.copysign(error),
    }
}

fn round(call: &mut Call, float: fn(f64) -> f64, divide: fn(i128, i128) -> i128) -> ArrayRef {
    if call.ty().is_float() {
        let greatest = if *call.ty() == Type::Float32 { f32::MAX.into() } else { f64::MAX };
        return call.map2(|value: f64, places: i64| {
            let unit = 10_f64.powf(places.abs() as f64);
            let rounded = if places < 0 {
                float(value / unit) * unit
            } else {
                float(off_tie(value, unit)) / unit
            };
            Ok(match rounded.abs() <= greatest {
                true => rounded,
                false if places < 0 && value.is_finite() => 0.0,
                false => value,
            })
        });
    }
    let scale = i64::from(call.arg_type(0).scale());
    call.map2(|value: i128, places: i64| {
        Ok(match scale - places {
            ..=0 => value,
            dropped if dropped > MAX_PRECISION.into() => 0,
            dropped => divide(value, power_of_ten(dropped as u8))
                .saturating_mul(power_of_ten(places.min(0).unsigned_abs() as u8)),
        })
    })
}
