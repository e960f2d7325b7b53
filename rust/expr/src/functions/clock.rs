//! The present time. Every function here is written in terms of `now()`, which has no kernel: a
//! query has a time put in its place, and a view reads it from the clock's table.

use super::{Function, node, shorthand, text_of, total};
use crate::build::cast;
use crate::calendar::{DAY, Part};
use crate::{Expr, Interval, Op, Operand, Result, Type, Value};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    total("now current_timestamp get_current_timestamp transaction_timestamp", "-> timestamptz",
        "The time on the database's clock. It stands still within a transaction.",
        "now() > TIMESTAMPTZ '2000-01-01'", |_| unreachable!("the evaluator refuses it")),
    shorthand("today current_date", "-> date", "The date of `now()` in UTC.",
        "today() > DATE '2000-01-01'", |_, args| now_as(args, &[Type::Date])),
    shorthand("current_localtimestamp localtimestamp", "-> timestamp", "`now()` in UTC, without a zone.",
        "current_localtimestamp() > TIMESTAMP '2000-01-01'", |_, args| now_as(args, &[Type::Timestamp])),
    shorthand("current_localtime localtime", "-> time", "The time of day of `now()` in UTC.",
        "current_localtime() >= TIME '00:00:00'", |_, args| now_as(args, &[Type::Timestamp, Type::Time])),
];

fn now_as(args: &[Operand], casts: &[Type]) -> Result<Option<Expr>> {
    args.is_empty().then(|| casts.iter().try_fold(Expr::now(), cast)).transpose()
}

/// Whether a node is a moment so near `now()` that it is sure to be in range, given that the clock
/// keeps to the years 1 to 9999. A condition that cannot fail is checked once, beneath any join.
pub(crate) fn is_near_now(op: &Op, args: &[Expr], ty: &Type) -> bool {
    const MOST_NODES: usize = 32;
    const MOST_DAYS: i128 = 1_000_000;
    let is_near =
        |arg: &Expr| arg.size() < MOST_NODES && is_near_now(arg.op(), arg.args(), arg.ty());
    let is_short = |arg: &Expr| match arg.as_literal() {
        Some(Value::Int(days)) => *arg.ty() == Type::Int32 && days.abs() < MOST_DAYS,
        Some(Value::Interval(Interval { months, days, micros })) => {
            let parts = [i128::from(*months) * 31, (*days).into(), (micros / DAY).into()];
            parts.iter().all(|days| days.abs() < MOST_DAYS)
        }
        _ => false,
    };
    let is_unit = |arg: &Expr| text_of(arg).and_then(Part::named).and_then(Part::length).is_some();
    matches!(ty, Type::Date | Type::Timestamp | Type::TimestampTz)
        && match (op, args) {
            (Op::Cast, [moment]) => is_near(moment),
            (Op::Call(function), [a, b]) => match function.name() {
                "+" | "-" => is_near(a) && is_short(b),
                "date_trunc" => is_unit(a) && is_near(b),
                _ => false,
            },
            _ => op.is_now(),
        }
}

impl Op {
    /// Whether this is a call of `now()`.
    pub fn is_now(&self) -> bool {
        matches!(self, Self::Call(function) if function.names.starts_with("now "))
    }
}

impl Expr {
    /// `now()`.
    pub fn now() -> Self {
        node("now", Vec::new(), Type::TimestampTz)
    }

    /// The same expression when `now()` is so many microseconds after 1970.
    pub fn at_time(&self, micros: i64) -> Self {
        self.replace(&mut |node| match node.reads_clock() {
            true if node.op().is_now() => {
                Some(Self::literal(Value::Int(micros.into()), Type::TimestampTz))
            }
            true => None,
            false => Some(node.clone()),
        })
    }
}
