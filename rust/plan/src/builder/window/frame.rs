//! Frames as users write them, and their edges.

use everview_expr::{
    Comparison, Error, Expr, Interval, Operand, Result, Type, Value, build, constant,
};

use super::Windowing;
use super::node::Draft;
use crate::builder::Ordering;
use crate::condition::{choose, coalesce, compare};
use crate::{Edge, Exclude, WindowFrame};

/// The frame clause of a window.
#[derive(Clone, Debug)]
pub struct FrameSpec {
    /// What its offsets count.
    pub units: Units,
    /// Where it starts.
    pub start: Bound,
    /// Where it ends.
    pub end: Bound,
    /// What it leaves out.
    pub exclude: Exclude,
}

/// What the offsets of a frame count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Units {
    /// Rows.
    Rows,
    /// The difference in the only order key.
    Range,
    /// Groups of peers.
    Groups,
}

/// One end of a frame.
#[derive(Clone, Debug)]
pub enum Bound {
    /// The start of the partition.
    UnboundedPreceding,
    /// So far before the current row.
    Preceding(Operand),
    /// The current row, with its peers unless the units are rows.
    CurrentRow,
    /// So far after the current row.
    Following(Operand),
    /// The end of the partition.
    UnboundedFollowing,
}

impl Bound {
    /// The offset, and whether it lies after the current row.
    fn offset(&self) -> Option<(&Operand, bool)> {
        match self {
            Self::Preceding(offset) => Some((offset, false)),
            Self::Following(offset) => Some((offset, true)),
            _ => None,
        }
    }
}

pub(super) fn lower(windowing: &Windowing, draft: &mut Draft) -> Result<WindowFrame> {
    let Some(FrameSpec { units, start, end, exclude }) = &windowing.frame else {
        return Ok(WindowFrame::default());
    };
    if let (Bound::UnboundedFollowing, _)
    | (_, Bound::UnboundedPreceding)
    | (Bound::CurrentRow, Bound::Preceding(_))
    | (Bound::Following(_), Bound::Preceding(_) | Bound::CurrentRow) = (start, end)
    {
        return Err(Error::plan("a window frame cannot end before it starts"));
    }
    let range_type = range_type(windowing)?;
    let mut edge = |bound: &Bound| match (bound.offset(), &range_type) {
        (Some((offset, following)), Some(ty)) => {
            value_edge(&windowing.order[0], offset, following, ty, draft)
        }
        (Some((offset, following)), None) => {
            let amount = draft.amount(steps(offset, following)?)?;
            Ok(if *units == Units::Rows { Edge::Rows(amount) } else { Edge::Groups(amount) })
        }
        _ if !matches!(bound, Bound::CurrentRow) => Ok(Edge::Unbounded),
        _ => Ok(if *units == Units::Rows { Edge::ROW } else { Edge::PEERS }),
    };
    Ok(WindowFrame { start: edge(start)?, end: edge(end)?, exclude: *exclude })
}

/// The type in which the order key is compared with the bounds of a `RANGE` that has offsets.
pub(super) fn range_type(windowing: &Windowing) -> Result<Option<Type>> {
    let Some(FrameSpec { units: Units::Range, start, end, .. }) = &windowing.frame else {
        return Ok(None);
    };
    let offsets: Vec<_> = [start, end].into_iter().filter_map(Bound::offset).collect();
    match &windowing.order[..] {
        _ if offsets.is_empty() => Ok(None),
        [key] => {
            let mut values = vec![Operand::from(key.expr.clone())];
            for (offset, following) in offsets {
                values.push(moved(key, key.expr.clone(), offset, following)?.into());
            }
            build::common_type(&values).map(Some)
        }
        _ => Err(Error::plan("a RANGE frame with an offset needs exactly one ORDER BY expression")),
    }
}

/// `value`, moved by `offset` along the order of `key`.
fn moved(key: &Ordering, value: Expr, offset: &Operand, following: bool) -> Result<Expr> {
    if offset.expr.as_literal() == Some(&Value::Null) {
        return Err(Error::plan("the offset of a window frame cannot be NULL"));
    }
    let operator = if following == key.descending { "-" } else { "+" };
    build::call(operator, vec![value.into(), offset.clone()])
}

fn value_edge(
    key: &Ordering,
    offset: &Operand,
    following: bool,
    ty: &Type,
    draft: &mut Draft,
) -> Result<Edge> {
    let current = build::cast(key.expr.clone(), ty)?;
    let bound = build::cast(moved(key, key.expr.clone(), offset, following)?, ty)?;
    let inwards = if following == key.descending { Comparison::Gt } else { Comparison::Lt };
    let checked = choose(
        compare(inwards, bound.clone(), current.clone()),
        build::fail(NEGATIVE, ty.clone()),
        coalesce(bound.clone(), current),
    );
    let fixed = (!offset.expr.reads_columns()).then(|| constant(&offset.expr)).transpose()?;
    let (bound, reach) = match fixed {
        Some(Value::Int(..0)) => return Err(Error::plan(NEGATIVE)),
        Some(Value::Int(_)) => (bound.clone(), Some(bound)),
        Some(Value::Float(offset)) if (0.0..f64::INFINITY).contains(&offset) => {
            (bound.clone(), Some(bound))
        }
        Some(Value::Interval(Interval { months, days, micros }))
            if *ty != Type::Time && months >= 0 && days >= 0 && micros >= 0 =>
        {
            if months == 0 && (days == 0 || *ty != Type::TimestampTz) {
                (bound.clone(), Some(bound))
            } else {
                // At the end of a month, or as clocks change, a later row can get an earlier bound.
                let slack = Value::Interval(Interval { days: 2, ..Interval::default() });
                let slack = Expr::literal(slack, Type::Interval).into();
                (checked, Some(build::cast(moved(key, bound, &slack, following)?, ty)?))
            }
        }
        _ => (checked, None),
    };
    let reach = reach.map(|reach| draft.read(reach.normalized()));
    Ok(Edge::Value { column: draft.read(bound.normalized()), reach })
}

const NEGATIVE: &str = "the offset of a window frame cannot be negative or NULL";

/// A number of rows or groups, which is negative before the current row.
fn steps(offset: &Operand, following: bool) -> Result<Expr> {
    let offset = build::cast(offset.expr.clone(), &Type::Int64)?;
    let valid = compare(Comparison::GtEq, offset.clone(), Expr::bigint(0));
    let signed = if following { offset } else { build::call("-", vec![offset.into()])? };
    Ok(choose(valid, signed, build::fail(NEGATIVE, Type::Int64)))
}
