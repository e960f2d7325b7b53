//! Taking dates, times and intervals apart, and counting and truncating by their parts.

use arrow_array::ArrayRef;

use super::{Function, partial, shorthand, temporal, text_of};
use crate::calendar::{Civil, DAY, HOUR, Length, MINUTE, Part, SECOND, join, split};
use crate::kernel::{Call, Outcome, Output};
use crate::{Error, Expr, Interval, Op, Operand, Result, Type, Value, build, simplify};

/// An entry for `date_part` with the function's own name as the part.
macro_rules! part {
    ($name:literal $($alias:literal)*, $description:literal) => {
        shorthand(
            concat!($name $(, " ", $alias)*),
            "temporal -> bigint",
            $description,
            concat!($name, "(TIMESTAMP '2024-12-30 13:45:30.25')"),
            bind_shorthand,
        )
    };
}

const BETWEEN: &str = "text, date, date -> bigint; text, timestamp, timestamp -> bigint; \
    text, timestamptz, timestamptz -> bigint; text, time, time -> bigint";

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    partial("date_part datepart",
        "text, timestamp -> bigint; text, date -> bigint; text, timestamptz -> bigint; \
         text, time -> bigint; text, interval -> bigint",
        "A part of a date, time or interval, like `extract`. `epoch` and `julian` are doubles.",
        "date_part('month', DATE '2024-03-15')", date_part).bound_by(bind_date_part)
        .failing_if(|args, _| args.len() != 2 || !constant_part(args).is_some_and(|part| has_part(args[1].ty(), part))),
    part!("year", "The year."),
    part!("quarter", "The quarter, from 1 to 4."),
    part!("month", "The month, from 1 to 12."),
    part!("week" "weekofyear", "The ISO week, from 1 to 53."),
    part!("day" "dayofmonth", "The day of the month."),
    part!("hour", "The hour, from 0 to 23."),
    part!("minute", "The minute."),
    part!("second", "The whole seconds of the minute."),
    part!("millisecond", "The milliseconds of the minute."),
    part!("microsecond", "The microseconds of the minute."),
    part!("dayofweek" "weekday", "The day of the week, from 0 for Sunday."),
    part!("isodow", "The day of the week, from 1 for Monday."),
    part!("dayofyear", "The day of the year, from 1."),
    part!("isoyear", "The year of the ISO week."),
    part!("yearweek", "The ISO year times 100, plus the ISO week."),
    part!("decade", "The year divided by 10."),
    part!("century", "The century. The 21st began in 2001."),
    part!("millennium", "The millennium. The third began in 2001."),
    part!("era", "1 from the year 1 on, and 0 before."),
    shorthand("epoch", "temporal -> double", "The seconds since 1970, or in a time or interval.",
        "epoch(TIMESTAMP '2024-01-01 00:00:00.5')", bind_shorthand),
    shorthand("julian", "temporal -> double", "The Julian day.", "julian(DATE '2024-01-01')", bind_shorthand),
    partial("date_trunc datetrunc",
        "text, timestamp -> timestamp; text, date -> timestamp; text, timestamptz -> timestamptz; \
         text, interval -> interval",
        "The start of the year, month, week, hour or other unit.",
        "date_trunc('week', TIMESTAMP '2024-03-15 10:30:00')", date_trunc).bound_by(bind_known_part),
    partial("date_diff datediff", BETWEEN, "How many starts of a unit lie between two moments.",
        "date_diff('month', DATE '2024-01-31', DATE '2024-02-01')",
        |call| count_between(call, boundaries)).bound_by(bind_known_part),
    partial("date_sub datesub", BETWEEN, "How many whole units lie between two moments.",
        "date_sub('month', DATE '2024-01-31', DATE '2024-02-29')",
        |call| count_between(call, whole_units)).bound_by(bind_known_part),
];

/// A day, and the microseconds since its midnight.
type Moment = (i64, i64);

/// Reads an argument of a date, time or timestamp type.
pub(super) fn moments<'a>(call: &Call<'a>, index: usize) -> impl Fn(usize) -> Moment + use<'a> {
    let (ty, values) = (call.arg_type(index), call.arg::<i64>(index));
    move |row| match ty {
        Type::Date => (values.at(row), 0),
        Type::Time => (0, values.at(row)),
        _ => split(values.at(row)),
    }
}

fn part_named(name: &str) -> Outcome<Part> {
    Part::named(name).ok_or_else(|| format!("'{name:.200}' is not a part of a date"))
}

fn constant_part(args: &[Expr]) -> Option<Part> {
    Part::named(text_of(&args[0])?)
}

/// Computes each row from the part that the first argument names.
fn by_part<R: Output>(call: &mut Call, f: impl Fn(Part, usize) -> Outcome<R>) -> ArrayRef {
    let (constant, names) = (*call.expr.prepared(|| constant_part(call.expr.args())), call.arg(0));
    call.each(|row| f(constant.map_or_else(|| part_named(names.at(row)), Ok)?, row))
}

/// Refuses a constant name that is no part, and gives the part one spelling.
fn bind_known_part(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let expr = function.bind_by_signature(args)?;
    let mut args = expr.args().to_vec();
    if let Some(name) = text_of(&simplify(&args[0])) {
        let part = part_named(name).map_err(Error::plan)?;
        args[0] = Expr::literal(Value::Text(part.name().into()), Type::Text);
    }
    Ok(Some(Expr::new(Op::Call(function), args, expr.ty().clone())))
}

fn bind_date_part(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    Ok(bind_known_part(function, args)?.map(|expr| match constant_part(expr.args()) {
        Some(Part::Epoch | Part::Julian) | None => {
            Expr::new(Op::Call(function), expr.args().to_vec(), Type::Float64)
        }
        _ => expr,
    }))
}

fn bind_shorthand(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let [arg] = args else { return Ok(None) };
    let name = Expr::literal(Value::Text(function.name().into()), Type::Text);
    Ok(build::call("date_part", vec![name.into(), arg.clone()]).ok())
}

fn has_part(ty: &Type, part: Part) -> bool {
    match (ty, part) {
        (_, Part::Epoch) => true,
        (Type::Time, _) => matches!(part.length(), Some(Length::Micros(_))),
        (Type::Interval, _) => part.length().is_some() && part != Part::Week,
        _ => true,
    }
}

fn date_part(call: &mut Call) -> ArrayRef {
    let ty = call.arg_type(1);
    let checked = |part: Part| match has_part(ty, part) {
        true => Ok(part),
        false => Err(format!("{ty} has no part '{}'", part.name())),
    };
    let is_float = call.ty().is_float();
    if *ty == Type::Interval {
        let intervals = call.arg::<Interval>(1);
        let whole = |part, row| Ok(part_of_interval(checked(part)?, intervals.at(row)));
        let real = |part, row| match part {
            Part::Epoch => Ok(seconds_in(intervals.at(row))),
            _ => whole(part, row).map(|value| value as f64),
        };
        return if is_float { by_part(call, real) } else { by_part(call, whole) };
    }
    let moment = moments(call, 1);
    let real = |part, row| {
        let (days, micros) = moment(row);
        Ok(match checked(part)? {
            Part::Epoch => join(days, micros) as f64 / SECOND as f64,
            Part::Julian => (days + 2_440_588) as f64 + micros as f64 / DAY as f64,
            _ => part_of(part, (days, micros)) as f64,
        })
    };
    let whole = |part, row| Ok(part_of(checked(part)?, moment(row)));
    if is_float { by_part(call, real) } else { by_part(call, whole) }
}

/// Whole years count as 365.25 days here, and other months as 30.
fn seconds_in(Interval { months, days, micros }: Interval) -> f64 {
    let days = f64::from(months / 12) * 365.25 + f64::from(months % 12 * 30) + f64::from(days);
    days * 86_400.0 + micros as f64 / SECOND as f64
}

fn part_of_interval(part: Part, interval: Interval) -> i64 {
    let months = i64::from(interval.months);
    match (part, part.length()) {
        (Part::Month, _) => months % 12,
        (Part::Quarter, _) => months % 12 / 3 + 1,
        (Part::Day, _) => interval.days.into(),
        (_, Some(Length::Months(unit))) => months / unit,
        _ => part_of(part, (0, interval.micros)),
    }
}

/// The days since Monday.
fn weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7)
}

/// A whole-numbered part of a moment.
pub(super) fn part_of(part: Part, (days, micros): Moment) -> i64 {
    let year = || Civil::of(days).year;
    let ordinal =
        |years: i64| if year() > 0 { (year() - 1) / years + 1 } else { year() / years - 1 };
    // An ISO week belongs to the year of its Thursday.
    let of_thursday = |part| part_of(part, (days - weekday(days) + 3, 0));
    let week = || (of_thursday(Part::DayOfYear) - 1) / 7 + 1;
    match part {
        Part::Millennium => ordinal(1000),
        Part::Century => ordinal(100),
        Part::Decade => year() / 10,
        Part::Year => year(),
        Part::Quarter => (Civil::of(days).month + 2) / 3,
        Part::Month => Civil::of(days).month,
        Part::Week => week(),
        Part::Day => Civil::of(days).day,
        Part::Hour => micros / HOUR,
        Part::Minute => micros % HOUR / MINUTE,
        Part::Second => micros % MINUTE / SECOND,
        Part::Millisecond => micros % MINUTE / 1000,
        Part::Microsecond => micros % MINUTE,
        Part::DayOfWeek => (weekday(days) + 1) % 7,
        Part::IsoDayOfWeek => weekday(days) + 1,
        Part::DayOfYear => days - Civil { year: year(), month: 1, day: 1 }.days() + 1,
        Part::IsoYear => of_thursday(Part::Year),
        Part::YearWeek => match of_thursday(Part::Year) {
            year @ 1.. => year * 100 + week(),
            year => year * 100 - week(),
        },
        Part::Era => (year() > 0).into(),
        Part::Epoch | Part::Julian => unreachable!("those parts are doubles"),
    }
}

/// The unit that a part stands for in truncating and counting.
fn unit_of(part: Part) -> Outcome<Length> {
    match part {
        Part::DayOfWeek | Part::IsoDayOfWeek | Part::DayOfYear | Part::Julian => {
            Ok(Length::Days(1))
        }
        Part::YearWeek => Ok(Length::Days(7)),
        Part::IsoYear => Ok(Length::Months(12)),
        Part::Epoch => Ok(Length::Micros(SECOND)),
        _ => part.length().ok_or_else(|| format!("'{}' is not a unit of time", part.name())),
    }
}

/// How many units of `months` there are from the year 0 to a day.
fn month_units(days: i64, months: i64) -> i64 {
    let civil = Civil::of(days);
    if months > 12 { civil.year / (months / 12) } else { civil.months().div_euclid(months) }
}

fn date_trunc(call: &mut Call) -> ArrayRef {
    if *call.ty() == Type::Interval {
        let intervals = call.arg(1);
        return by_part(call, |part, row| {
            let Interval { months, days, micros } = intervals.at(row);
            let down = |value: i64, unit: i64| i128::from(value - value % unit);
            match unit_of(part)? {
                Length::Months(unit) => temporal::interval(down(months.into(), unit), 0, 0),
                Length::Days(unit) => temporal::interval(months.into(), down(days.into(), unit), 0),
                Length::Micros(unit) => {
                    temporal::interval(months.into(), days.into(), down(micros, unit))
                }
            }
        });
    }
    let moment = moments(call, 1);
    by_part(call, |part, row| {
        let (days, micros) = moment(row);
        Ok(match unit_of(part)? {
            _ if part == Part::IsoYear => {
                join(days - weekday(days) - 7 * (part_of(Part::Week, (days, 0)) - 1), 0)
            }
            Length::Months(unit) => {
                join(Civil::in_month(month_units(days, unit) * unit, 1).days(), 0)
            }
            Length::Days(unit) => join(days - weekday(days) % unit, 0),
            Length::Micros(unit) => join(days, micros - micros % unit),
        })
    })
}

fn count_between(call: &mut Call, count: fn(Part, Moment, Moment) -> Outcome<i128>) -> ArrayRef {
    let (ty, start, end) = (call.arg_type(1), moments(call, 1), moments(call, 2));
    by_part(call, |part, row| match has_part(ty, part) {
        true => count(part, start(row), end(row)),
        false => Err(format!("{ty} has no part '{}'", part.name())),
    })
}

fn boundaries(part: Part, start: Moment, end: Moment) -> Outcome<i128> {
    Ok(match unit_of(part)? {
        _ if part == Part::IsoYear => (part_of(part, end) - part_of(part, start)).into(),
        Length::Months(unit) => (month_units(end.0, unit) - month_units(start.0, unit)).into(),
        Length::Days(unit) => ((end.0 - start.0) / unit).into(),
        Length::Micros(unit) => {
            let units = |(days, micros)| join(days, micros).div_euclid(unit.into());
            units(end) - units(start)
        }
    })
}

fn whole_units(part: Part, start: Moment, end: Moment) -> Outcome<i128> {
    if start > end {
        return Ok(-whole_units(part, end, start)?);
    }
    let elapsed = join(end.0 - start.0, end.1 - start.1);
    Ok(match unit_of(part)? {
        Length::Months(unit) => {
            let (from, to) = (Civil::of(start.0), Civil::of(end.0));
            let unfinished = (from.day.min(to.month_length()), start.1) > (to.day, end.1);
            ((to.months() - from.months() - i64::from(unfinished)) / unit).into()
        }
        Length::Days(unit) => elapsed / i128::from(unit * DAY),
        Length::Micros(unit) => elapsed / i128::from(unit),
    })
}
