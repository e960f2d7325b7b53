//! Lists of evenly spaced numbers or timestamps.

use arrow_array::ArrayRef;

use super::temporal::moved;
use super::{Function, partial};
use crate::array::fixed_width;
use crate::calendar::split;
use crate::kernel::{Call, Outcome};
use crate::{Interval, Type, list_array};

/// The most elements that one row may ask for.
const LONGEST: usize = 100_000_000;

const FORMS: &str = "bigint -> bigint[]; bigint, bigint -> bigint[]; bigint, bigint, bigint -> bigint[]; \
    timestamp, timestamp, interval -> timestamp[]; timestamptz, timestamptz, interval -> timestamptz[]";

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    partial("range", FORMS, "The values from a start, or 0, up to but without a stop, in steps.",
        "range(2, 10, 4)", |call| sequences(call, false)),
    partial("generate_series", FORMS, "Like `range`, but with the stop.",
        "generate_series(DATE '2024-01-31', DATE '2024-03-31', INTERVAL 1 MONTH)", |call| sequences(call, true)),
];

fn sequences(call: &mut Call, inclusive: bool) -> ArrayRef {
    let element = call.arg_type(0);
    let (starts, stops) = match call.args.len() {
        1 => (call.arg_or(1, 0), call.arg(0)),
        _ => (call.arg(0), call.arg(1)),
    };
    let (mut values, mut lengths) = (Vec::new(), Vec::with_capacity(call.rows));
    let intervals = (*element != Type::Int64).then(|| call.arg::<Interval>(2));
    let steps = intervals.is_none().then(|| call.arg_or(2, 1_i64));
    call.foresee(|row| {
        let step = match (&steps, &intervals) {
            (Some(steps), _) => steps.at(row).into(),
            (_, Some(steps)) => steps.at(row).total_micros(),
            _ => 0,
        };
        size_of::<i64>() * count(starts.at(row), stops.at(row), step, inclusive).unwrap_or(0)
    });
    for row in 0..call.rows {
        let (before, start, stop) = (values.len(), starts.at(row), stops.at(row));
        let outcome = match (&steps, &intervals) {
            _ if call.allowance.is_spent() => Ok(()),
            _ if call.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Ok(()),
            (Some(steps), _) => numbers(&mut values, start, stop, steps.at(row).into(), inclusive),
            (_, Some(steps)) => moments(&mut values, start, stop, steps.at(row), inclusive),
            _ => Ok(()),
        };
        if let Err(message) = outcome {
            call.fail(row, message);
        }
        lengths.push(values.len() - before);
    }
    list_array(call.ty(), lengths, fixed_width(element, values.into(), None), call.nulls.clone())
}

fn count(start: i64, stop: i64, step: i128, inclusive: bool) -> Outcome<usize> {
    let distance = (i128::from(stop) - i128::from(start)) * step.signum() - i128::from(!inclusive);
    let count = if step == 0 || distance < 0 { 0 } else { distance / step.abs() + 1 };
    if count > LONGEST as i128 {
        return Err(format!("the sequence would have more than {LONGEST} values"));
    }
    Ok(count as usize)
}

fn numbers(out: &mut Vec<i64>, start: i64, stop: i64, step: i128, inclusive: bool) -> Outcome<()> {
    let count = count(start, stop, step, inclusive)? as i64;
    out.extend((0..count).map(|nth| start.wrapping_add(nth.wrapping_mul(step as i64))));
    Ok(())
}

/// Each moment is one step after the last, so a day that a short month cut stays cut.
fn moments(
    out: &mut Vec<i64>,
    start: i64,
    stop: i64,
    step: Interval,
    inclusive: bool,
) -> Outcome<()> {
    let parts = [step.months.into(), step.days.into(), step.micros];
    if parts.iter().any(|part| *part < 0) && parts.iter().any(|part| *part > 0) {
        return Err("a step cannot have both positive and negative parts".into());
    }
    if step.months == 0 {
        return numbers(out, start, stop, step.total_micros(), inclusive);
    }
    let mut at = i128::from(start);
    while (i128::from(stop) - at) * i128::from(step.months.signum()) >= i128::from(!inclusive) {
        out.push(at as i64);
        at = moved(split(at as i64), step, 1);
    }
    Ok(())
}
