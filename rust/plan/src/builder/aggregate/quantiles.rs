//! Medians and other quantiles.

use everview_expr::{Error, Expr, Result, Type, Value, build};

use super::lowering::{Lowering, if_present};
use crate::{AggregateFunction, Between, Quantile};

pub(super) fn median(call: &mut Lowering<'_>) -> Result<Expr> {
    let value = call.value()?;
    let between = if interpolates(value.ty()) { Between::Interpolated } else { Between::Covering };
    one(call, value, Quantile { fraction: 0.5, descending: false, between })
}

/// The quantile at a fraction, or the list of those at a list of fractions.
pub(super) fn quantile(call: &mut Lowering<'_>, between: Between) -> Result<Expr> {
    let (value, fractions) = match (&call.aggregation.args[..], &call.aggregation.order[..]) {
        ([fractions], [within_group]) => (within_group.expr.clone(), fractions.expr.clone()),
        _ => call.args().map(|[value, fractions]| (value.expr, fractions.expr))?,
    };
    let is_list = matches!(fractions.ty(), Type::List(_));
    let ty = if is_list { Type::list(Type::Float64) } else { Type::Float64 };
    let fractions = call.constant(&fractions, "fraction", &ty)?;
    let fractions = if is_list { fractions.items() } else { std::slice::from_ref(&fractions) };
    let name = &call.aggregation.name;
    let fraction = |fraction: &Value| match *fraction {
        Value::Float(fraction) if fraction.abs() <= 1.0 => Ok(fraction),
        _ => Err(Error::plan(format!("the fraction of {name} must be a constant from -1 to 1"))),
    };
    let fractions = fractions.iter().map(fraction).collect::<Result<Vec<f64>>>()?;
    let is_negative = fractions.iter().any(|&fraction| fraction < 0.0);
    let is_ordered_down = call.is_descending(&value)?;
    if is_negative && (is_ordered_down || fractions.iter().any(|&fraction| fraction > 0.0)) {
        let message =
            format!("a negative fraction of {name} cannot go with a positive one or DESC");
        return Err(Error::plan(message));
    }
    let descending = is_negative || is_ordered_down;
    let mut at = |fraction: f64| {
        one(call, value.clone(), Quantile { fraction: fraction.abs(), descending, between })
    };
    let first = at(fractions.first().copied().unwrap_or(0.0))?;
    if !is_list {
        return Ok(first);
    }
    let values = fractions.into_iter().map(|fraction| at(fraction).map(Into::into));
    let list = build::call("list_value", values.collect::<Result<_>>()?)?;
    let list = build::cast(list, &Type::list(first.ty().clone()))?;
    Ok(if_present(&[first], list))
}

/// An interpolated quantile in the type of the values.
pub(super) fn approximate(call: &mut Lowering<'_>) -> Result<Expr> {
    let [value, _] = call.args()?;
    let (exact, ty) = (quantile(call, Between::Interpolated)?, value.ty().clone());
    let ty = if matches!(exact.ty(), Type::List(_)) { Type::list(ty) } else { ty };
    if *value.ty() == Type::Null { Ok(exact) } else { build::cast(exact, &ty) }
}

fn interpolates(ty: &Type) -> bool {
    use Type::{Date, Interval, Null, Time, Timestamp, TimestampTz};
    ty.is_numeric() || matches!(ty, Null | Date | Time | Timestamp | TimestampTz | Interval)
}

fn one(call: &mut Lowering<'_>, mut value: Expr, quantile: Quantile) -> Result<Expr> {
    let mut ty = value.ty().clone();
    if quantile.between == Between::Interpolated {
        value = match ty {
            Type::Null => build::cast(value, &Type::Float64)?,
            Type::Date => build::cast(value, &Type::Timestamp)?,
            _ if interpolates(&ty) => value,
            _ => return Err(call.refuse(&ty)),
        };
        ty = if ty.is_integer() { Type::Float64 } else { value.ty().clone() };
    }
    Ok(call.primitive(AggregateFunction::Quantile(quantile), value, ty))
}
