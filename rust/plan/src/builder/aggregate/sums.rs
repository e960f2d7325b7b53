//! Counts, sums and means, and their kin for booleans and bits.

use everview_expr::{Expr, Op, Result, Type, Value, build};

use super::lowering::{Lowering, apply};
use crate::AggregateFunction::{self, Avg, AvgInstant, Count, Sum};

use crate::condition::only_if;

const SECOND: i128 = 1_000_000;

pub(super) fn count(call: &mut Lowering<'_>) -> Result<Expr> {
    if call.aggregation.args.is_empty() && !call.aggregation.distinct {
        return Ok(call.count_rows());
    }
    let value = call.value()?;
    let never_null = |expr: &Expr| expr.as_literal().is_some_and(|it| *it != Value::Null);
    let value = match (value.op(), value.args()) {
        _ if call.aggregation.distinct => value,
        _ if never_null(&value) => return Ok(call.count_rows()),
        // The older spelling of `count(*) FILTER (WHERE …)`.
        (Op::Case, [when, then, otherwise])
            if never_null(then) && otherwise.as_literal() == Some(&Value::Null) =>
        {
            only_if(when.clone(), Expr::boolean(true))
        }
        _ => value,
    };
    Ok(call.primitive(Count, value, Type::Int64))
}

pub(super) fn count_distinct(call: &mut Lowering<'_>) -> Result<Expr> {
    let aggregation = &super::Aggregation { distinct: true, ..call.aggregation.clone() };
    count(&mut Lowering { grouping: call.grouping, aggregation, filter: call.filter.clone() })
}

pub(super) fn sum(call: &mut Lowering<'_>) -> Result<Expr> {
    let value = call.value()?;
    let ty = match value.ty() {
        &Type::Decimal(_, scale) => {
            return Ok(call.primitive(Sum, value, Type::Decimal(38, scale)));
        }
        ty if ty.is_float() => Type::Float64,
        ty if ty.is_integer() || matches!(ty, Type::Bool | Type::Null) => Type::Int64,
        ty => return Err(call.refuse(ty)),
    };
    Ok(call.primitive(Sum, build::cast(value, &ty)?, ty))
}

pub(super) fn avg(call: &mut Lowering<'_>) -> Result<Expr> {
    let value = call.value()?;
    let ty = match value.ty() {
        Type::Interval => return avg_interval(call, &value),
        ty @ (Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz) => {
            let ty = if *ty == Type::Date { Type::Timestamp } else { ty.clone() };
            return Ok(call.primitive(AvgInstant, build::cast(value, &ty)?, ty));
        }
        Type::UInt64 => Type::Decimal(20, 0),
        ty @ Type::Decimal(..) => ty.clone(),
        ty if ty.is_float() => Type::Float64,
        ty if ty.is_integer() || *ty == Type::Null => Type::Int64,
        ty => return Err(call.refuse(ty)),
    };
    Ok(call.primitive(Avg, build::cast(value, &ty)?, Type::Float64))
}

/// Divides months, days and microseconds apart, and hands remainders down just as DuckDB does.
fn avg_interval(call: &mut Lowering<'_>, value: &Expr) -> Result<Expr> {
    if call.aggregation.distinct {
        return Err(everview_expr::Error::unsupported("avg(DISTINCT) of intervals"));
    }
    let plus = |a: &Expr, b: &Expr| apply("+", [a, b]);
    let times = |a: &Expr, factor: i128| apply("*", [a, &Expr::bigint(factor)]);
    let count = call.primitive(Count, value.clone(), Type::Int64);
    let mut total = |parts: &[(&str, i128)]| {
        let add =
            |sum, &(part, size): &(&str, i128)| plus(&sum, &times(&apply(part, [value])?, size)?);
        parts.iter().try_fold(Expr::bigint(0), add).map(|sum| call.primitive(Sum, sum, Type::Int64))
    };
    let months = total(&[("year", 12), ("month", 1)])?;
    let days = total(&[("day", 1)])?;
    let micros = total(&[("hour", 3600 * SECOND), ("minute", 60 * SECOND), ("microsecond", 1)])?;

    let (share, rest) = (|n: &Expr| apply("//", [n, &count]), |n: &Expr| apply("%", [n, &count]));
    let days_of_months = times(&rest(&months)?, 30)?;
    let micros_of_days = times(&plus(&rest(&days)?, &rest(&days_of_months)?)?, 86_400 * SECOND)?;
    let micros = plus(&plus(&share(&micros)?, &rest(&micros)?)?, &share(&micros_of_days)?)?;
    let days = plus(&share(&days)?, &share(&days_of_months)?)?;
    let span = |unit: &str, amount: Expr| apply(unit, [&build::cast(amount, &Type::Int32)?]);
    let whole_days = plus(&span("to_months", share(&months)?)?, &span("to_days", days)?)?;
    plus(&whole_days, &apply("to_microseconds", [&micros])?)
}

pub(super) fn boolean(call: &Lowering<'_>) -> Result<Expr> {
    let [value] = call.args()?;
    call.coerced(value, &Type::Bool, |ty| *ty == Type::Bool)
}

pub(super) fn bits(call: &mut Lowering<'_>, function: AggregateFunction) -> Result<Expr> {
    let [value] = call.args()?;
    let ty = if value.ty().is_integer() { value.ty().clone() } else { Type::Int64 };
    let value = call.coerced(value, &ty, Type::is_integer)?;
    Ok(call.primitive(function, value, ty))
}
