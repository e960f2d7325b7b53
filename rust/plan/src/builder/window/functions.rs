//! The functions that exist only over a window.

use everview_expr::{Comparison, Error, Expr, Operand, Result, Type, build};

use super::frame;
use super::node::Draft;
use super::{Windowing, wrong_arguments};
use crate::builder::{aggregate_names, is_aggregate};
use crate::condition::{choose, compare, is_null, only_if};
use crate::{Amount, Edge, WindowFrame, WindowFunction};

/// A function that needs `OVER`, as the reference shows it.
pub struct WindowEntry {
    /// The name and then the aliases.
    pub names: &'static [&'static str],
    /// What it computes, in one line.
    pub description: &'static str,
    /// A SQL expression that uses it on an integer column `x`.
    pub example: &'static str,
}

const fn entry(
    names: &'static [&'static str],
    description: &'static str,
    example: &'static str,
) -> WindowEntry {
    WindowEntry { names, description, example }
}

/// The functions that need `OVER`.
#[rustfmt::skip]
pub static WINDOW_FUNCTIONS: &[WindowEntry] = &[
    entry(&["row_number"], "The row's position in its partition, from 1.",
        "row_number() OVER (ORDER BY x)"),
    entry(&["rank"], "The position of the first row that ties with this one.",
        "rank() OVER (ORDER BY x)"),
    entry(&["dense_rank", "rank_dense"], "Like `rank`, but with no gaps after ties.",
        "dense_rank() OVER (ORDER BY x)"),
    entry(&["percent_rank"], "The share of the other rows that come before this one and its ties.",
        "percent_rank() OVER (ORDER BY x)"),
    entry(&["cume_dist"], "The share of the rows that come before this one or tie with it.",
        "cume_dist() OVER (ORDER BY x)"),
    entry(&["ntile"], "The row's bucket, from 1, among n of nearly equal size.",
        "ntile(2) OVER (ORDER BY x)"),
    entry(&["lag"], "The value some rows earlier, by default 1. With no such row, the third argument or NULL.",
        "lag(x) OVER (ORDER BY x)"),
    entry(&["lead"], "Like `lag`, for a later row.",
        "lead(x, 2, 0) OVER (ORDER BY x)"),
    entry(&["first_value"], "The value on the frame's first row.",
        "first_value(x) OVER (ORDER BY x ROWS 1 PRECEDING)"),
    entry(&["last_value"], "The value on the frame's last row.",
        "last_value(x IGNORE NULLS) OVER (ORDER BY x)"),
    entry(&["nth_value"], "The value on the frame's nth row, from 1, or NULL.",
        "nth_value(x, 2) OVER (ORDER BY x)"),
];

fn window_names<'a>() -> impl Iterator<Item = &'a str> {
    WINDOW_FUNCTIONS.iter().flat_map(|entry| entry.names).map(|name| -> &'a str { name })
}

/// Whether `name` is a function that needs `OVER`. Case is ignored.
pub fn is_window_function(name: &str) -> bool {
    window_names().any(|known| known.eq_ignore_ascii_case(name))
}

/// `windowing` under the name by which it is computed, if it has no clause that it cannot take.
pub(super) fn resolved(mut windowing: Windowing) -> Result<Windowing> {
    let written = windowing.name.to_lowercase();
    let is_ordered = !windowing.argument_order.is_empty();
    let is_plain = !is_ordered && !windowing.distinct && windowing.filter.is_none();
    let name = match (written.as_str(), &windowing.args[..]) {
        ("first" | "arbitrary", _) if is_plain => "first_value",
        ("last", _) if is_plain => "last_value",
        ("any_value", _) if is_plain => {
            windowing.ignore_nulls = true;
            "first_value"
        }
        ("first_value" | "last_value" | "first" | "last", [value]) if is_ordered => {
            if std::mem::take(&mut windowing.ignore_nulls) {
                let present = build::not(is_null(value.expr.clone()).into())?;
                let conditions = windowing.filter.take().into_iter().chain([present]);
                windowing.filter = Some(build::and(conditions.map(Operand::from).collect())?);
            }
            written.trim_end_matches("_value")
        }
        (name, _) => name,
    };
    let refuse = |clause| Err(Error::plan(format!("{written} does not take {clause}")));
    let picks = name.ends_with("_value") && name != "any_value" || matches!(name, "lag" | "lead");
    match is_window_function(name) {
        false if !is_aggregate(name) => {
            let known = window_names().chain(aggregate_names());
            Err(Error::plan(format!("\"{name}\" is not a window function or an aggregate"))
                .suggesting(name, known))
        }
        _ if windowing.ignore_nulls && !picks => refuse("IGNORE NULLS"),
        true if windowing.distinct => refuse("DISTINCT"),
        true if windowing.filter.is_some() => refuse("FILTER"),
        true if is_ordered => {
            Err(Error::unsupported(format_args!("ORDER BY among the arguments of {name}")))
        }
        _ => Ok(Windowing { name: name.into(), ..windowing }),
    }
}

/// Adds the calls that a window function needs, and gives its value in terms of them.
pub(super) fn lower(windowing: &Windowing, draft: &mut Draft) -> Result<Expr> {
    let frame = frame::lower(windowing, draft)?;
    let Windowing { name, args, ignore_nulls, .. } = windowing;
    let ranking = |draft: &mut Draft, function, ty| {
        Ok(draft.call(function, Vec::new(), WindowFrame::default(), ty))
    };
    let pick = |draft: &mut Draft, value: &Operand, nth, from_end| {
        let function = WindowFunction::Pick { nth, from_end, ignore_nulls: *ignore_nulls };
        Ok(draft.call(function, vec![value.expr.clone()], frame, value.ty().clone()))
    };
    let bigint = |operand: &Operand| build::cast(operand.expr.clone(), &Type::Int64);
    let wrong = |wanted| Err(wrong_arguments(name, wanted, args.len()));
    match (name.as_str(), &args[..]) {
        ("row_number", []) => ranking(draft, WindowFunction::RowNumber, Type::Int64),
        ("rank", []) => ranking(draft, WindowFunction::Rank, Type::Int64),
        ("dense_rank" | "rank_dense", []) => ranking(draft, WindowFunction::DenseRank, Type::Int64),
        ("percent_rank", []) => ranking(draft, WindowFunction::PercentRank, Type::Float64),
        ("cume_dist", []) => ranking(draft, WindowFunction::CumeDist, Type::Float64),
        ("ntile", [buckets]) => {
            let buckets = bigint(buckets)?;
            let failure = build::fail("the argument of ntile must be positive", Type::Int64);
            let invalid = compare(Comparison::LtEq, buckets.clone(), Expr::bigint(0));
            let buckets = draft.amount(choose(invalid, failure, buckets))?;
            ranking(draft, WindowFunction::Ntile(buckets), Type::Int64)
        }
        ("first_value", [value]) => pick(draft, value, Amount::Constant(1), false),
        ("last_value", [value]) => pick(draft, value, Amount::Constant(1), true),
        ("nth_value", [value, nth]) => {
            let nth = draft.amount(bigint(nth)?)?;
            pick(draft, value, nth, false)
        }
        ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
            let offset = rest.first().map_or(Ok(Expr::bigint(1)), bigint)?;
            let mut args = vec![value.expr.clone()];
            if let Some(default) = rest.get(1).filter(|it| *it.ty() != Type::Null) {
                args.push(build::cast(default.expr.clone(), value.ty())?);
            }
            neighbour(args, offset, name == "lag", *ignore_nulls, draft)
        }
        ("lag" | "lead", _) => wrong("1 to 3 arguments"),
        ("nth_value", _) => wrong("2 arguments"),
        ("ntile" | "first_value" | "last_value", _) => wrong("1 argument"),
        _ => wrong("no arguments"),
    }
}

/// `lag` is a pick from the end of the rows before, and `lead` from the start of those after.
fn neighbour(
    args: Vec<Expr>,
    offset: Expr,
    backwards: bool,
    ignore_nulls: bool,
    draft: &mut Draft,
) -> Result<Expr> {
    let (value, ty) = (args[0].clone(), args[0].ty().clone());
    let side = |draft: &mut Draft, nth, from_end| {
        let frame = match from_end {
            true => WindowFrame::between(Edge::Unbounded, Edge::Rows(Amount::Constant(-1))),
            false => WindowFrame::between(Edge::Rows(Amount::Constant(1)), Edge::Unbounded),
        };
        let function = WindowFunction::Pick { nth, from_end, ignore_nulls };
        draft.call(function, args.clone(), frame, ty.clone())
    };
    match draft.amount(offset.clone())? {
        Amount::Constant(0) => Ok(own(value, draft)),
        Amount::Constant(rows) => {
            Ok(side(draft, Amount::Constant(rows.saturating_abs()), backwards == (rows > 0)))
        }
        Amount::Column(_) => {
            let rows = draft.amount(build::call("abs", vec![offset.clone().into()])?)?;
            let (along, against) = (side(draft, rows, backwards), side(draft, rows, !backwards));
            let offset = own(offset, draft);
            let is = |comparison| compare(comparison, offset.clone(), Expr::bigint(0));
            let otherwise = only_if(is(Comparison::Eq), own(value, draft));
            Ok(choose(is(Comparison::Gt), along, choose(is(Comparison::Lt), against, otherwise)))
        }
    }
}

/// The current row's `value`, as a call.
fn own(value: Expr, draft: &mut Draft) -> Expr {
    let function =
        WindowFunction::Pick { nth: Amount::Constant(1), from_end: false, ignore_nulls: false };
    let ty = value.ty().clone();
    draft.call(function, vec![value], WindowFrame::between(Edge::ROW, Edge::ROW), ty)
}
