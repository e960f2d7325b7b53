//! The aggregates that follow from how often each value occurs.

use everview_expr::{Error, Expr, Result, Type, build};

use super::lowering::{Lowering, apply, float};
use crate::AggregateFunction::{self, Count, Frequencies, Information, List, Mode};
use crate::Directions;
use crate::condition::{coalesce, is_null, not, only_if};

fn tallied(
    call: &mut Lowering<'_>,
    function: AggregateFunction,
    value: &Expr,
    ty: Type,
) -> Result<Expr> {
    if call.aggregation.distinct {
        return Err(Error::unsupported(format_args!("{}(DISTINCT)", call.aggregation.name)));
    }
    Ok(call.gated(function, std::slice::from_ref(value), vec![value.clone()], false, ty))
}

pub(super) fn mode(call: &mut Lowering<'_>) -> Result<Expr> {
    let value = match (&call.aggregation.args[..], &call.aggregation.order[..]) {
        ([], [within_group]) => within_group.expr.clone(),
        _ => call.value()?,
    };
    let descending = call.is_descending(&value)?;
    tallied(call, Mode { descending }, &value, value.ty().clone())
}

pub(super) fn histogram(call: &mut Lowering<'_>) -> Result<Expr> {
    if call.aggregation.args.len() == 2 {
        return Err(Error::unsupported("a histogram with bins"));
    }
    let value = call.value()?;
    let counts = tallied(call, Frequencies, &value, Type::list(Type::Int64))?;
    let (function, ty) = (List(Directions::default(), None), Type::list(value.ty().clone()));
    let values =
        call.gated(function, std::slice::from_ref(&value), vec![value.clone(); 2], true, ty);
    apply("map", [&values, &build::cast(counts, &Type::list(Type::UInt64))?])
}

/// `(n log₂ n − Σ nᵢ log₂ nᵢ) / n`.
pub(super) fn entropy(call: &mut Lowering<'_>) -> Result<Expr> {
    let value = call.value()?;
    let parts = tallied(call, Information, &value, Type::Float64)?;
    let count = build::cast(call.primitive(Count, value, Type::Int64), &Type::Float64)?;
    let count = only_if(not(is_null(parts.clone())), count);
    let whole = apply("*", [&count, &apply("log2", [&count])?])?;
    Ok(coalesce(apply("/", [&apply("-", [&whole, &parts])?, &count])?, float(0.0)))
}
