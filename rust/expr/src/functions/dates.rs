//! Making dates, timestamps and intervals, and converting them to and from numbers.

use arrow_array::ArrayRef;

use super::date_parts::moments;
use super::temporal::interval;
use super::{Function, partial};
use crate::calendar::{Civil, DAY, HOUR, Length, MINUTE, Part, SECOND, join, split};
use crate::kernel::{Call, Outcome};
use crate::{Interval, Type};

/// An entry for a function from a count of units to an interval.
macro_rules! count_of {
    ($units:literal, $part:ident, $count:literal) => {
        partial(
            concat!("to_", $units),
            concat!($count, " -> interval"),
            concat!("An interval of so many ", $units, "."),
            concat!("to_", $units, "(3)"),
            |call| count_of(call, Part::$part),
        )
    };
}

const SINCE_EPOCH: &str =
    "timestamp -> bigint; timestamptz -> bigint; time -> bigint; interval -> bigint";

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    partial("make_date", "bigint, bigint, bigint -> date; int -> date",
        "The date with a year, month and day, or so many days after 1970.", "make_date(2024, 2, 29)",
        |call| match call.args.len() {
            1 => call.map(|days: i64| Ok(days)),
            _ => call.map3(date),
        }),
    partial("make_time", "bigint, bigint, double -> time", "The time with an hour, minute and seconds.",
        "make_time(13, 45, 30.5)", |call| call.map3(time)),
    partial("make_timestamp", "bigint, bigint, bigint, bigint, bigint, double -> timestamp; bigint -> timestamp",
        "The timestamp with a year, month, day, hour, minute and seconds, or so many microseconds after 1970.",
        "make_timestamp(2024, 2, 29, 13, 45, 30.5)", make_timestamp),
    partial("make_timestamp_ms", "bigint -> timestamp", "The timestamp so many milliseconds after 1970.",
        "make_timestamp_ms(1700000000000)", |call| call.map(|ms: i128| Ok(ms * 1000))),
    partial("to_timestamp", "double -> timestamptz", "The instant so many seconds after 1970.",
        "epoch(to_timestamp(1700000000.5))", |call| call.map(|seconds| Ok(micros(seconds, SECOND)))),
    partial("epoch_ms",
        "timestamp -> bigint; timestamptz -> bigint; time -> bigint; interval -> bigint; bigint -> timestamp",
        "The milliseconds since 1970, to the nearest, or the timestamp for such a number.", "epoch_ms(TIMESTAMP '2024-01-01')",
        |call| match call.ty() {
            Type::Timestamp => call.map(|ms: i128| Ok(ms * 1000)),
            _ if matches!(call.arg_type(0), Type::Time | Type::Interval) => since_epoch(call, |micros| micros / 1000),
            _ => since_epoch(call, |micros| (micros + 500 * micros.signum()) / 1000),
        }),
    partial("epoch_us", SINCE_EPOCH, "The microseconds since 1970.", "epoch_us(TIMESTAMP '2024-01-01')",
        |call| since_epoch(call, |micros| micros)),
    partial("epoch_ns", SINCE_EPOCH, "The nanoseconds since 1970.", "epoch_ns(TIMESTAMP '2024-01-01')",
        |call| since_epoch(call, |micros| micros * 1000)),
    partial("last_day", "date -> date; timestamp -> date; timestamptz -> date", "The last day of the month.",
        "last_day(DATE '2024-02-10')", |call| {
            let moment = moments(call, 0);
            call.each(|row| Ok(Civil::in_month(Civil::of(moment(row).0).months(), 31).days()))
        }),
    partial("age", "timestamp, timestamp -> interval; timestamptz, timestamptz -> interval",
        "The first moment minus the second, in months, days and time.",
        "age(TIMESTAMP '2024-03-01', TIMESTAMP '2023-01-31 12:00:00')", |call| call.map2(age)),
    partial("time_bucket",
        "interval, timestamp -> timestamp; interval, date -> date; interval, timestamptz -> timestamptz; \
         interval, timestamp, timestamp -> timestamp; interval, date, date -> date; \
         interval, timestamptz, timestamptz -> timestamptz; interval, timestamp, interval -> timestamp; \
         interval, date, interval -> date; interval, timestamptz, interval -> timestamptz",
        "The start of the bucket of a given width. Buckets count from an origin, or from the first Monday or \
         month of 2000 plus an offset.",
        "time_bucket(INTERVAL 15 MINUTE, TIMESTAMP '2024-03-15 10:38:00')", time_bucket),
    count_of!("millennia", Millennium, "bigint"),
    count_of!("centuries", Century, "bigint"),
    count_of!("decades", Decade, "bigint"),
    count_of!("years", Year, "bigint"),
    count_of!("quarters", Quarter, "bigint"),
    count_of!("months", Month, "bigint"),
    count_of!("weeks", Week, "bigint"),
    count_of!("days", Day, "bigint"),
    count_of!("hours", Hour, "bigint"),
    count_of!("minutes", Minute, "bigint"),
    count_of!("seconds", Second, "double"),
    count_of!("milliseconds", Millisecond, "double"),
    count_of!("microseconds", Microsecond, "bigint"),
];

fn date(year: i64, month: i64, day: i64) -> Outcome<i64> {
    Civil { year, month, day }
        .checked_days()
        .ok_or_else(|| format!("there is no date {year}-{month}-{day}"))
}

fn time(hour: i64, minute: i64, seconds: f64) -> Outcome<i64> {
    let exists =
        (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..61.0).contains(&seconds);
    let time = exists.then(|| hour * HOUR + minute * MINUTE + micros(seconds, SECOND) as i64);
    time.filter(|time| *time <= DAY)
        .ok_or_else(|| format!("there is no time {hour}:{minute}:{seconds}"))
}

/// A count of units in microseconds. One that is not finite is out of every range.
fn micros(count: f64, unit: i64) -> i128 {
    if count.is_nan() { i128::MAX } else { (count * unit as f64).round_ties_even() as i128 }
}

fn make_timestamp(call: &mut Call) -> ArrayRef {
    if call.args.len() == 1 {
        return call.map(|micros: i64| Ok(micros));
    }
    let [year, month, day, hour, minute] = [0, 1, 2, 3, 4].map(|index| call.arg(index));
    let seconds = call.arg(5);
    call.each(|row| {
        let days = date(year.at(row), month.at(row), day.at(row))?;
        Ok(join(days, time(hour.at(row), minute.at(row), seconds.at(row))?))
    })
}

fn since_epoch(call: &mut Call, scale: fn(i128) -> i128) -> ArrayRef {
    match call.arg_type(0) {
        Type::Interval => call.map(|value: Interval| Ok(scale(value.total_micros()))),
        _ => call.map(|micros| Ok(scale(micros))),
    }
}

fn count_of(call: &mut Call, part: Part) -> ArrayRef {
    match part.length().expect("the part is a unit") {
        Length::Months(unit) => call.map(|n: i128| interval(n * i128::from(unit), 0, 0)),
        Length::Days(unit) => call.map(|n: i128| interval(0, n * i128::from(unit), 0)),
        Length::Micros(unit) if call.arg_type(0).is_float() => {
            call.map(|n| interval(0, 0, micros(n, unit)))
        }
        Length::Micros(unit) => call.map(|n: i128| interval(0, 0, n * i128::from(unit))),
    }
}

/// Subtracts field by field. A month that is borrowed is as long as the earlier moment's.
fn age(a: i64, b: i64) -> Outcome<Interval> {
    let (later, earlier, sign) = (split(a.max(b)), split(a.min(b)), if a < b { -1 } else { 1 });
    let (to, from) = (Civil::of(later.0), Civil::of(earlier.0));
    let days = to.day - from.day - i64::from(later.1 < earlier.1);
    let months = to.months() - from.months() - i64::from(days < 0);
    let days = if days < 0 { days + from.month_length() } else { days };
    let micros = (later.1 - earlier.1).rem_euclid(DAY);
    interval((sign * months).into(), (sign * days).into(), (sign * micros).into())
}

fn time_bucket(call: &mut Call) -> ArrayRef {
    use super::temporal::moved;
    const YEAR_2000: i64 = 10_957;
    const ITS_FIRST_MONDAY: i64 = YEAR_2000 + 2;
    let third = call.expr.args().get(2).map(|arg| *arg.ty() == Type::Interval);
    let offsets = (third == Some(true)).then(|| call.arg::<Interval>(2));
    let origins = (third == Some(false)).then(|| moments(call, 2));
    let (widths, moment, is_date) =
        (call.arg::<Interval>(0), moments(call, 1), *call.ty() == Type::Date);
    let day = i128::from(DAY);
    let apart = |micros: i128| (micros.div_euclid(day) as i64, micros.rem_euclid(day) as i64);
    call.each(|row| {
        let (width, origin) = (widths.at(row), origins.as_ref().map(|origin| origin(row)));
        let offset = offsets.as_ref().map(|offsets| offsets.at(row)).unwrap_or_default();
        let at = moved(moment(row), offset, -1);
        let start = match width {
            Interval { months: 0, .. } if width.total_micros() > 0 => {
                let (days, micros) = origin.unwrap_or((ITS_FIRST_MONDAY, 0));
                apart(at - (at - join(days, micros)).rem_euclid(width.total_micros()))
            }
            Interval { months: 1.., days: 0, micros: 0 } => {
                let origin = Civil::of(origin.map_or(YEAR_2000, |(days, _)| days)).months();
                let month = Civil::of(apart(at).0).months();
                (
                    Civil::in_month(month - (month - origin).rem_euclid(width.months.into()), 1)
                        .days(),
                    0,
                )
            }
            _ => {
                return Err(
                    "a bucket's width must be positive, and not mix months with days or time"
                        .into(),
                );
            }
        };
        let start = moved(start, offset, 1);
        Ok(if is_date { start.div_euclid(day) } else { start })
    })
}
