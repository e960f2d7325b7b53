//! The aggregates that take their rows in some order, and so must settle ties.
//!
//! One that picks rows breaks ties on the input's columns, so that calls with the same order pick
//! the same row. One that gives the whole group breaks them on the value.

use everview_expr::{Error, Expr, Operand, Result, Type, Value};
use foldhash::HashSet;

use super::Ordering;
use super::lowering::{Lowering, apply};
use crate::AggregateFunction::{self, First, List, Max, Min};
use crate::Directions;

/// What `arg_min` and `arg_max` do with NULLs.
#[derive(Clone, Copy)]
pub(super) enum Skip {
    EitherNull,
    NullKeys,
    Nothing,
}

/// `min` or `max`, or with a second argument the list of that many.
pub(super) fn extreme(call: &mut Lowering<'_>, function: AggregateFunction) -> Result<Expr> {
    if let [value, limit] = &call.aggregation.args[..] {
        let (value, limit) = (&value.expr, Some(limit_of(call, limit)?));
        return list_of(call, value, &[by(value, function == Max)], true, limit);
    }
    let value = call.value()?;
    let ty = value.ty().clone();
    Ok(call.primitive(function, value, ty))
}

/// `first` or `last`.
pub(super) fn end(
    call: &mut Lowering<'_>,
    function: fn(Directions) -> AggregateFunction,
    required: &[Expr],
) -> Result<Expr> {
    let value = call.value()?;
    let (directions, args) = sorted(&value, &call.aggregation.order, &call.grouping.ties)?;
    Ok(call.gated(function(directions), required, args, false, value.ty().clone()))
}

pub(super) fn any_value(call: &mut Lowering<'_>) -> Result<Expr> {
    let value = call.value()?;
    match &call.aggregation.order[..] {
        [] => extreme(call, Min),
        _ => end(call, First, &[value]),
    }
}

/// `arg_min` or, if `descending`, `arg_max`.
pub(super) fn argument(call: &mut Lowering<'_>, descending: bool, skip: Skip) -> Result<Expr> {
    let (value, key, limit) = match &call.aggregation.args[..] {
        [value, key, limit] if !call.aggregation.distinct => {
            (value.expr.clone(), key.expr.clone(), Some(limit_of(call, limit)?))
        }
        [_, _, _] => return Err(Error::unsupported("DISTINCT with a number of values")),
        _ => call.args().map(|[value, key]| (value.expr, key.expr, None))?,
    };
    let order = [&[by(&key, descending)], &call.aggregation.order[..]].concat();
    let (directions, args) = sorted(&value, &order, &call.grouping.ties)?;
    let (function, ty) = match limit {
        None => (First(directions), value.ty().clone()),
        Some(_) => (List(directions, limit), Type::list(value.ty().clone()).within_limits()?),
    };
    let required = match skip {
        Skip::EitherNull => vec![key, value],
        Skip::NullKeys => vec![key],
        Skip::Nothing => Vec::new(),
    };
    Ok(call.gated(function, &required, args, false, ty))
}

pub(super) fn list(call: &mut Lowering<'_>) -> Result<Expr> {
    list_of(call, &call.value()?, &call.aggregation.order, false, None)
}

pub(super) fn string_agg(call: &mut Lowering<'_>) -> Result<Expr> {
    let (value, separator) = match &call.aggregation.args[..] {
        [value] => (value.expr.clone(), Value::Text(",".into())),
        _ => {
            let [value, separator] = call.args()?;
            (value.expr, call.constant(&separator.expr, "separator", &Type::Text)?)
        }
    };
    if separator == Value::Null {
        return Ok(Expr::null(Type::Text));
    }
    let values = list_of(call, &value, &call.aggregation.order, true, None)?;
    apply("array_to_string", [&values, &Expr::literal(separator, Type::Text)])
}

fn list_of(
    call: &mut Lowering<'_>,
    value: &Expr,
    order: &[Ordering],
    skips_nulls: bool,
    limit: Option<u64>,
) -> Result<Expr> {
    let Lowering { aggregation, .. } = *call;
    if aggregation.distinct && order.iter().any(|key| key.expr != *value) {
        let message =
            format!("{} with DISTINCT can be ordered only by its argument", aggregation.name);
        return Err(Error::plan(message));
    }
    let own = std::slice::from_ref(value);
    let (directions, args) = sorted(value, order, own)?;
    let ty = Type::list(value.ty().clone()).within_limits()?;
    let required = if skips_nulls { own } else { &[] };
    Ok(call.gated(List(directions, limit), required, args, aggregation.distinct, ty))
}

fn by(expr: &Expr, descending: bool) -> Ordering {
    Ordering { expr: expr.clone(), descending, nulls_first: false }
}

/// The directions of `order` and then `ties`; and `value` followed by those keys, each once.
fn sorted(value: &Expr, order: &[Ordering], ties: &[Expr]) -> Result<(Directions, Vec<Expr>)> {
    if order.len() > Directions::MOST {
        let most = Directions::MOST;
        return Err(Error::limit(format!("an aggregate cannot have more than {most} sort keys")));
    }
    let (mut directions, mut args) = (Directions::default(), vec![value.clone()]);
    let mut seen = HashSet::default();
    for key in order.iter().filter(|key| seen.insert(&key.expr)) {
        directions = directions.with(args.len() - 1, key.descending, key.nulls_first);
        args.push(key.expr.clone());
    }
    args.extend(ties.iter().filter(|&tie| seen.insert(tie)).cloned());
    Ok((directions, args))
}

fn limit_of(call: &Lowering<'_>, limit: &Operand) -> Result<u64> {
    match call.constant(&limit.expr, "number of values", &Type::Int64)? {
        Value::Int(limit) if limit > 0 => Ok(limit as u64),
        _ => {
            Err(Error::plan(format!("{} needs a positive number of values", call.aggregation.name)))
        }
    }
}
