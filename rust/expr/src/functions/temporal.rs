//! The kernels of arithmetic on dates, times, timestamps and intervals.

use arrow_array::ArrayRef;

use crate::calendar::{Civil, DAY, SECOND, join, split};
use crate::kernel::{Call, Outcome};
use crate::{Interval, Type};

/// The interval with these parts, if they fit.
pub(super) fn interval(months: i128, days: i128, micros: i128) -> Outcome<Interval> {
    match (months.try_into(), days.try_into(), micros.try_into()) {
        (Ok(months), Ok(days), Ok(micros)) => Ok(Interval { months, days, micros }),
        _ => Err("overflow: the result is out of range for INTERVAL".into()),
    }
}

fn parts(interval: Interval) -> [i128; 3] {
    [interval.months.into(), interval.days.into(), interval.micros.into()]
}

/// A moment moved by `sign` times an interval. A month that is too short gives its last day.
pub(super) fn moved((mut days, micros): (i64, i64), by: Interval, sign: i64) -> i128 {
    if by.months != 0 {
        let civil = Civil::of(days);
        days = Civil::in_month(civil.months() + sign * i64::from(by.months), civil.day).days();
    }
    join(days + sign * i64::from(by.days), micros + sign * by.micros)
}

/// Adds `sign` times the amount, which for a sum may be either argument, to the other.
pub(super) fn add(call: &mut Call, sign: i64) -> ArrayRef {
    let swapped = matches!(
        (call.arg_type(0), call.arg_type(1)),
        (Type::Interval | Type::Int32, _) | (Type::Time, Type::Date)
    );
    let (base, amount) = if swapped { (1, 0) } else { (0, 1) };
    match (call.arg_type(base), call.arg_type(amount)) {
        (Type::Interval, _) => call.map2(|a, b| {
            let (a, b, sign) = (parts(a), parts(b), i128::from(sign));
            interval(a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2])
        }),
        (ty, Type::Interval) => {
            let (base, by) = (call.arg::<i64>(base), call.arg::<Interval>(amount));
            call.each(|row| {
                let (base, by) = (base.at(row), by.at(row));
                Ok(match ty {
                    Type::Date => moved((base, 0), by, sign),
                    Type::Time => (base % DAY + sign * by.micros).rem_euclid(DAY).into(),
                    // DuckDB moves an instant by the time first, if any part moves it back.
                    Type::TimestampTz
                        if parts(by).iter().any(|part| part * i128::from(sign) < 0) =>
                    {
                        let (days, micros) = split(base);
                        let (carry, micros) = split(micros + sign * by.micros);
                        moved((days + carry, micros), Interval { micros: 0, ..by }, sign)
                    }
                    _ => moved(split(base), by, sign),
                })
            })
        }
        (_, Type::Time) => {
            let (days, micros) = (call.arg(base), call.arg(amount));
            call.each(|row| Ok(join(days.at(row), micros.at(row))))
        }
        _ => call.map2(|a: i64, b: i64| Ok(a + sign * b)),
    }
}

pub(super) fn subtract(call: &mut Call) -> ArrayRef {
    if call.args.len() == 1 {
        return call.map(|value| {
            let [months, days, micros] = parts(value);
            interval(-months, -days, -micros)
        });
    }
    match call.arg_type(1) {
        Type::Timestamp | Type::TimestampTz => call.map2(|a: i128, b: i128| {
            interval(0, (a - b) / i128::from(DAY), (a - b) % i128::from(DAY))
        }),
        _ => add(call, -1),
    }
}

pub(super) fn multiply(call: &mut Call) -> ArrayRef {
    let first = usize::from(*call.arg_type(0) != Type::Interval);
    let (intervals, factors) = (call.arg(first), call.arg::<f64>(1 - first));
    call.each(|row| match (intervals.at(row), factors.at(row)) {
        (value, factor) if factor.fract() == 0.0 => {
            let [months, days, micros] = parts(value).map(|it| it.saturating_mul(factor as i128));
            interval(months, days, micros)
        }
        (value, factor) => scaled(value, |part| part * factor),
    })
}

pub(super) fn divide(call: &mut Call) -> ArrayRef {
    call.map2(|value, divisor: f64| match divisor {
        0.0 => Err("division by zero".into()),
        _ => scaled(value, |part| part / divisor),
    })
}

/// Scales each part, and carries fractions of months into days and of days into time. Carries
/// are rounded to six places, as in DuckDB and PostgreSQL.
fn scaled(value: Interval, scale: impl Fn(f64) -> f64) -> Outcome<Interval> {
    let [months, days, micros] = parts(value).map(|part| scale(part as f64));
    if !(months + days + micros).is_finite() || days.abs() > 1e10 {
        return interval(i128::MAX, 0, 0);
    }
    let rounded = |value: f64| (value * 1e6).round_ties_even() / 1e6;
    let carried_days = rounded(months.fract() * 30.0);
    let seconds = rounded((days.fract() + carried_days.fract()) * 86_400.0);
    let whole_days = days.trunc() + carried_days.trunc() + (seconds / 86_400.0).trunc();
    let micros = micros + seconds % 86_400.0 * SECOND as f64;
    interval(months as i128, whole_days as i128, micros.round_ties_even() as i128)
}
