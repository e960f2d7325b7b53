//! Functions on values of any type, and the refusal of those that do not repeat their result.

use std::cmp::Ordering;

use arrow_array::ArrayRef;

use super::{Function, partial, shorthand};
use crate::build::{case, cast, common_type, compare};
use crate::compare::keys;
use crate::kernel::{Call, Values};
use crate::{Comparison, Error, Expr, Op, Operand, Result, Type, Value};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    shorthand("coalesce", "any, ... -> any", "The first argument that is not NULL.",
        "coalesce(NULL, 2, 3)", |_, args| (!args.is_empty()).then(|| coalesce(args)).transpose()),
    shorthand("ifnull", "any, any -> any", "The first argument, or the second if that is NULL.",
        "ifnull(NULL, 'none')", |_, args| (args.len() == 2).then(|| coalesce(args)).transpose()),
    shorthand("nullif", "any, any -> any", "The first argument, or NULL if it equals the second.",
        "nullif(1, 1)", nullif),
    shorthand("if", "boolean, any, any -> any", "The second argument if the first is true, else the third.",
        "if(2 > 1, 'yes', 'no')", |_, args| match args {
            [when, then, other] => case(vec![(when.clone(), then.clone())], Some(other.clone())).map(Some),
            _ => Ok(None),
        }),
    super::total("greatest", "any, ... -> any", "The largest argument that is not NULL.",
        "greatest(1, NULL, 3)", |call| extreme(call, true)).bound_by(bind_extreme).seeing_nulls(),
    super::total("least", "any, ... -> any", "The smallest argument that is not NULL.",
        "least('b', 'a')", |call| extreme(call, false)).bound_by(bind_extreme).seeing_nulls(),
    super::total("clip", "value, value, value -> value",
        "The first argument, or the nearer bound if it lies outside them. A NULL bound is none. DuckDB does not have it.",
        "clip(7, 0, 5)", clip).bound_by(bind_clip).seeing_nulls(),
    shorthand("typeof", "any -> text", "The name of the argument's type.", "typeof(1.5)", |_, args| {
        let [arg] = args else { return Ok(None) };
        let name = if *arg.ty() == Type::Null { "\"NULL\"".into() } else { arg.ty().to_string() };
        Ok(Some(Expr::literal(Value::Text(name.into()), Type::Text)))
    }),
    shorthand("try", "any -> any", "The argument, or NULL where it fails.", "try(1 // 0)", |_, args| {
        let [arg] = args else { return Ok(None) };
        Ok(Some(Expr::new(Op::Try, vec![arg.expr.clone()], arg.ty().clone())))
    }),
    super::total("try_cast", "any AS type -> type", "A cast that gives NULL where it fails, also for an item of a nested value.",
        "TRY_CAST(['1', 'one'] AS INT[])", |call| {
            let converted = crate::cast::cast(call);
            call.failures.clear();
            converted
        }),
    partial("error", "text -> null", "Fails with the given message.",
        "CASE WHEN 1 > 2 THEN error('impossible') ELSE 0 END", error),
];

/// Why a function that DuckDB has is not offered, if `name` is one of those.
pub(crate) fn refusal(name: &str) -> Option<Error> {
    let reason = match name {
        "random" | "setseed" | "uuid" | "uuidv4" | "uuidv7" | "gen_random_uuid" | "nextval"
        | "currval" => "gives another result at every call",
        "current_time" | "get_current_time" => {
            let error =
                Error::unsupported(format!("function \"{name}\", whose result has a zone,"));
            return Some(error.with_hint("Use localtime, which is the time of day in UTC."));
        }
        _ => return None,
    };
    let error = Error::plan(format!("function \"{name}\" is not supported: it {reason}"));
    Some(
        error
            .with_detail(
                "A result must be a function of the tables' contents, or it cannot be maintained.",
            )
            .with_hint(
                "Compute the value in your program, and store it or pass it as a parameter.",
            ),
    )
}

fn coalesce(args: &[Operand]) -> Result<Expr> {
    let ty = common_type(args)?;
    let args = args.iter().map(|arg| cast(arg.expr.clone(), &ty)).collect::<Result<_>>()?;
    Ok(Expr::new(Op::Coalesce, args, ty))
}

fn nullif(_: &Function, args: &[Operand]) -> Result<Option<Expr>> {
    let [value, other] = args else { return Ok(None) };
    let equal = compare(Comparison::Eq, value.clone(), other.clone())?;
    case(vec![(equal.into(), Expr::null(Type::Null).into())], Some(value.clone())).map(Some)
}

fn bind_extreme(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    match common_type(args)? {
        _ if args.is_empty() => Ok(None),
        Type::Null => coalesce(args).map(Some),
        ty => function.applied(args, std::slice::from_ref(&ty), ty.clone()).map(Some),
    }
}

fn bind_clip(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    match common_type(args)? {
        ty if args.len() != 3 || ty.is_nested() => Ok(None),
        Type::Text | Type::Blob | Type::Json => Ok(None),
        _ => bind_extreme(function, args),
    }
}

/// NaN is neither below nor above a bound, as in Polars.
fn clip(call: &mut Call) -> ArrayRef {
    let arrays: Vec<_> = call.args.iter().map(AsRef::as_ref).collect();
    let keys: Vec<_> = arrays.iter().map(|it| Values(keys(call.ty(), *it))).collect();
    let floats = call.ty().is_float().then(|| call.arg::<f64>(0));
    let pick = |row| {
        let stays = call.is_null(0, row) || floats.as_ref().is_some_and(|it| it.at(row).is_nan());
        let beyond = |bound: usize, side: Ordering| {
            !stays && !call.is_null(bound, row) && keys[0].at(row).cmp(&keys[bound].at(row)) == side
        };
        let sides = [(1, Ordering::Less), (2, Ordering::Greater)];
        let arg = sides.into_iter().find(|&(bound, side)| beyond(bound, side)).map_or(0, |it| it.0);
        (arg, row.min(arrays[arg].len() - 1))
    };
    let picks: Vec<_> = (0..call.rows).map(pick).collect();
    arrow_select::interleave::interleave(&arrays, &picks).expect("the arguments have one type")
}

fn extreme(call: &mut Call, greatest: bool) -> ArrayRef {
    fn picks<T: Copy + Ord>(
        call: &Call,
        keys: &[Values<T>],
        greatest: bool,
    ) -> Vec<(usize, usize)> {
        let pick = |row| {
            let better = |best: usize, arg: usize| {
                let (old, new) = (keys[best].at(row), keys[arg].at(row));
                if (greatest && new > old) || (!greatest && new < old) { arg } else { best }
            };
            let valid = (0..keys.len()).filter(|&arg| !call.is_null(arg, row));
            let arg = valid.reduce(better).unwrap_or(0);
            (arg, row.min(call.args[arg].len() - 1))
        };
        (0..call.rows).map(pick).collect()
    }
    let arrays: Vec<_> = call.args.iter().map(AsRef::as_ref).collect();
    let picks = match call.ty() {
        ty if ty.is_nested() => {
            return call.map_values(|args| {
                let valid = args.iter().filter(|arg| !arg.is_null());
                let wanted = if greatest { Ordering::Greater } else { Ordering::Less };
                let best =
                    valid.reduce(|old, new| if new.order(old) == wanted { new } else { old });
                Ok(best.cloned().unwrap_or_default())
            });
        }
        Type::Text | Type::Blob | Type::Json => {
            let keys: Vec<Values<&[u8]>> = (0..arrays.len()).map(|arg| call.arg(arg)).collect();
            picks(call, &keys, greatest)
        }
        ty => picks(
            call,
            &arrays.iter().map(|it| Values(keys(ty, *it))).collect::<Vec<_>>(),
            greatest,
        ),
    };
    arrow_select::interleave::interleave(&arrays, &picks).expect("the arguments have one type")
}

fn error(call: &mut Call) -> ArrayRef {
    let messages = call.arg::<&str>(0);
    (0..call.rows).for_each(|row| call.fail(row, messages.at(row).into()));
    arrow_array::new_null_array(&call.ty().arrow(), call.rows)
}
