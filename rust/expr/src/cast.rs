//! The kernel of `CAST`, with DuckDB's results.
//!
//! A cast that DuckDB does not have, such as from `DATE` to `INTEGER`, fails on every value
//! but NULL. Widening casts run without checks, and share their input's buffer where they can.

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;

use crate::array::{buffer, fixed_width, integers};
use crate::calendar::{join, split};
use crate::kernel::{Call, IN_RANGE, Output};
use crate::types::power_of_ten;
use crate::{Expr, Failure, Op, Type, Value, parse};

/// Whether some value of `from` has no value of `to`.
pub(crate) fn can_fail(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        _ if from == to => false,
        (List(from), List(to)) => can_fail(from, to),
        (Null, _) | (_, Text) | (Float32, Float64) => false,
        (Timestamp | TimestampTz, Timestamp | TimestampTz | Date | Time) => false,
        (Bool, Decimal(precision, scale)) => precision == scale,
        (Bool, other) | (other, Bool) => !other.is_numeric(),
        (_, Float32 | Float64) => from.range().is_none(),
        _ => !widens(from, to),
    }
}

/// Whether both types are integers or decimals, and `to` holds every value of `from` exactly.
pub(crate) fn widens(from: &Type, to: &Type) -> bool {
    let (Some(narrow), Some(wide)) = (from.range(), to.range()) else { return false };
    let Some(factor) = to.scale().checked_sub(from.scale()).map(power_of_ten) else { return false };
    narrow.0.saturating_mul(factor) >= wide.0 && narrow.1.saturating_mul(factor) <= wide.1
}

/// `value / divisor`, rounded half away from zero.
pub(crate) fn divide_rounding(value: i128, divisor: i128) -> i128 {
    let rest = (value % divisor).abs();
    value / divisor + if rest >= divisor - rest { value.signum() } else { 0 }
}

pub(crate) fn cast(call: &mut Call) -> ArrayRef {
    use Type::*;
    let (from, to, input) = (call.arg_type(0), call.ty(), &call.args[0]);
    let exact = |ty: &Type| ty.range().is_some() || *ty == Bool;
    match (from, to) {
        _ if from == to => input.clone(),
        (Json, Text) => input.clone(),
        (_, Text) => call.each(|row| Ok(Value::at(input, row).display(from))),
        (Text, Json) => call.map(|text| crate::json::Json::parse(text).map(|_| text)),
        (_, Json) => crate::json::cast::encode(call),
        (Json, _) => crate::json::cast::decode(call),
        (_, List(_) | Struct(_) | Map(_)) => crate::nested::cast::cast(call),
        (Text, Uuid) => convert(call, |text| crate::uuid::parse(text).map(Value::Int)),
        (Blob, Uuid) => convert(call, |bytes| crate::uuid::from_bytes(bytes).map(Value::Int)),
        (Uuid, Blob) => call.map(|bits| Ok(crate::uuid::to_bytes(bits).to_vec())),
        (Text, Bool) => convert(call, parse::boolean),
        (Text, Float32 | Float64) => convert(call, |text| parse::float(text, to)),
        (Text, Decimal(_, scale)) => bounded(call, |text| Some(parse::decimal(text, *scale)?.0)),
        (Text, UInt8 | UInt16 | UInt32 | UInt64) => bounded(call, parse::unsigned),
        (Text, _) if to.is_integer() => bounded(call, parse::integer),
        (Text, Blob) => convert(call, parse::blob),
        (Text, Interval) => convert(call, parse::interval),
        (Text, Date | Time | Timestamp | TimestampTz) => {
            convert(call, |text| Some(parse::moment(text, to)?.value(to)))
        }
        (Float32 | Float64, Bool) => call.map(|value: f64| Ok(value != 0.0)),
        (Float32 | Float64, Float32 | Float64) => convert(call, |value: f64| {
            ((value as f32).is_finite() || !value.is_finite()).then_some(value)
        }),
        (Float32 | Float64, Decimal(_, scale)) => {
            let factor = power_of_ten(*scale) as f64;
            bounded(call, |value: f64| value.is_finite().then(|| (value * factor).round() as i128))
        }
        (Float32 | Float64, _) if to.is_integer() => {
            bounded(call, |value: f64| value.is_finite().then(|| value.round_ties_even() as i128))
        }
        (_, Bool) if exact(from) => call.map(|value: i128| Ok(value != 0)),
        (_, Float32 | Float64) if exact(from) => to_float(call),
        _ if widens(from, to) => widen(call),
        _ if exact(from) && exact(to) => {
            let factor = power_of_ten(from.scale().abs_diff(to.scale()));
            match to.scale() >= from.scale() {
                true => bounded(call, |value: i128| value.checked_mul(factor)),
                false => bounded(call, |value: i128| Some(divide_rounding(value, factor))),
            }
        }
        (Date, Timestamp | TimestampTz) => call.map(|days: i64| Ok(join(days, 0))),
        (Timestamp | TimestampTz, Timestamp | TimestampTz) => retype(call),
        (Timestamp | TimestampTz, Date) => call.map(|micros: i64| Ok(split(micros).0)),
        (Timestamp | TimestampTz, Time) => call.map(|micros: i64| Ok(split(micros).1)),
        _ => impossible(call),
    }
}

/// Fails on every value.
pub(crate) fn impossible(call: &mut Call) -> ArrayRef {
    let (from, to) = (call.arg_type(0), call.ty());
    (0..call.rows).for_each(|row| call.fail(row, format!("cannot cast {from} to {to}")));
    arrow_array::new_null_array(&to.arrow(), call.rows)
}

/// The values of `array` cast to `to`, with NULL for those that fail. Of a nested value, that is
/// just the items that fail.
pub(crate) fn cast_array(array: &ArrayRef, from: &Type, to: &Type) -> (ArrayRef, Vec<Failure>) {
    if from == to {
        return (array.clone(), Vec::new());
    }
    let cast = Expr::new(Op::Cast, vec![Expr::column(0, from.clone())], to.clone());
    if to.is_nested() && array.logical_null_count() < array.len() {
        let mut call = Call::new(&cast, std::slice::from_ref(array));
        return (self::cast(&mut call), call.failures);
    }
    let (mut arrays, failures) =
        crate::project(&[cast], std::slice::from_ref(array), array.len()).expect(IN_RANGE);
    (arrays.remove(0), failures)
}

/// Converts each value, and fails where `f` gives none.
fn convert<'a, A: crate::kernel::Input<'a>, R: Output>(
    call: &mut Call<'a>,
    f: impl Fn(A) -> Option<R>,
) -> ArrayRef {
    let (from, to, input, values) = (call.arg_type(0), call.ty(), &call.args[0], call.arg(0));
    call.each(|row| f(values.at(row)).ok_or_else(|| refusal(&Value::at(input, row), from, to)))
}

pub(crate) fn refusal(value: &Value, from: &Type, to: &Type) -> String {
    match value {
        Value::Text(text) => format!("cannot convert '{text:.200}' to {to}"),
        _ => format!("cannot convert {} to {to}: out of range", value.display(from)),
    }
}

/// Converts to an integer or decimal type, and fails outside its range.
fn bounded<'a, A: crate::kernel::Input<'a>>(
    call: &mut Call<'a>,
    f: impl Fn(A) -> Option<i128>,
) -> ArrayRef {
    let (least, greatest) = call.ty().range().unwrap_or_default();
    convert(call, |value| f(value).filter(|value| (least..=greatest).contains(value)))
}

fn retype(call: &Call) -> ArrayRef {
    fixed_width(call.ty(), buffer(&call.args[0]).clone(), call.nulls.clone())
}

fn widen(call: &Call) -> ArrayRef {
    let (from, to, nulls) = (call.arg_type(0), call.ty(), call.nulls.clone());
    let factor = power_of_ten(to.scale() - from.scale());
    match (from, to) {
        (Type::Decimal(..), Type::Decimal(..)) if factor == 1 => retype(call),
        (_, Type::Int64) => {
            fixed_width(to, Buffer::from_vec(call.arg::<i64>(0).0.into_owned()), nulls)
        }
        _ => {
            let scaled = call.arg::<i128>(0).0.iter().map(|it| it.wrapping_mul(factor)).collect();
            integers(to, scaled, nulls)
        }
    }
}

/// Divides once where the unscaled value is exact as a float, and else adds the whole and
/// fractional parts, as DuckDB does.
fn to_float(call: &mut Call) -> ArrayRef {
    let (values, unit) = (call.arg::<i128>(0), power_of_ten(call.arg_type(0).scale()));
    let single = *call.ty() == Type::Float32;
    let (divisor, exact_below) = (unit as f64, if single { 1 << 24 } else { 1 << 53 });
    let convert = |&value: &i128| match (value.unsigned_abs() <= exact_below, single) {
        (true, false) => value as i64 as f64 / divisor,
        (true, true) => f64::from(value as i64 as f32 / divisor as f32),
        (false, false) => (value / unit) as f64 + (value % unit) as f64 / divisor,
        (false, true) => f64::from((value / unit) as f32 + (value % unit) as f32 / divisor as f32),
    };
    call.finish(values.0.iter().map(convert).collect())
}
