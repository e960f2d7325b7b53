//! Arrow data on its way in and out.
//!
//! Data comes in any encoding, and is copied into the one that the engine has for its type. A
//! conversion that would lose something is an error. The cost is about one copy.

mod export;
mod nested;
mod types;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{
    BooleanBuffer, Buffer, MutableBuffer, NullBuffer, NullBufferBuilder, OffsetBuffer,
};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};

pub use self::export::{export, exported_field};
pub use self::types::{type_of, type_of_field};
use crate::array::{buffer, bytes, fixed_width, values};
use crate::calendar::DAY;
use crate::kernel::{Call, Input, Output};
use crate::types::power_of_ten;
use crate::{Error, Expr, Interval, Op, Result, Type, Value, cast, parse};

/// An array of a fixed-width `data_type`, whose `values` must be aligned.
pub fn primitive_array(
    data_type: DataType,
    values: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    macro_rules! array {
        ($arrow:ty) => {
            Arc::new(PrimitiveArray::<$arrow>::new(values.into(), nulls).with_data_type(data_type))
        };
    }
    Ok(downcast_primitive! {
        data_type => (array),
        _ => return Err(Error::internal(format!("{data_type} is not of fixed width"))),
    })
}

/// The chunks of `column` as one array of `ty`, which shares no memory with them.
pub fn import(chunks: &[ArrayRef], ty: &Type, column: &str) -> Result<ArrayRef> {
    import_after(Some(0), chunks, ty, column)
}

/// Like [`import`], for chunks that come after so many rows, from which errors count. If that is
/// not known, they name no row.
pub fn import_after(
    rows_before: Option<usize>,
    chunks: &[ArrayRef],
    ty: &Type,
    column: &str,
) -> Result<ArrayRef> {
    let (mut converted, mut first_row) = (Vec::with_capacity(chunks.len()), 0);
    for chunk in chunks.iter().filter(|chunk| !chunk.is_empty()) {
        let place = |refusal| match refusal {
            Refusal::Value { row, value } => {
                let place = rows_before.map(|it| format!(" (row {})", it + first_row + row + 1));
                let error = Error::data(format!(
                    "cannot store {value} in column \"{column}\" of type {ty}{}",
                    place.unwrap_or_default()
                ));
                explained(error, chunk.data_type(), ty)
            }
            Refusal::Other(error) => error.context(format_args!("column \"{column}\"")),
        };
        converted.push(import_chunk(chunk, ty).map_err(place)?);
        first_row += chunk.len();
    }
    copy(&converted, ty, first_row).map_err(|error| {
        Error::data(format!("column \"{column}\" is not valid Arrow data: {}", error.message()))
    })
}

fn explained(error: Error, from: &DataType, to: &Type) -> Error {
    use DataType::{Duration, Time64, Timestamp};
    use TimeUnit::Nanosecond;
    let error = error.with_detail("Values are only converted when nothing is lost.");
    match (from, to) {
        (_, Type::Null) => error.with_hint(
            "The column was made from no values. Create the table from a schema that gives its type.",
        ),
        (Timestamp(Nanosecond, _) | Time64(Nanosecond) | Duration(Nanosecond), _) => {
            error.with_hint("Times are kept to the microsecond. Round finer ones first.")
        }
        _ => error,
    }
}

/// An array of the engine's, of type `from`, as one of `to`, where that loses nothing.
pub fn reimport(array: &ArrayRef, from: &Type, to: &Type, column: &str) -> Result<ArrayRef> {
    match from {
        _ if from == to => Ok(array.clone()),
        Type::Text | Type::Blob => import_after(None, std::slice::from_ref(array), to, column),
        _ => import_after(None, &[export(array, &exported_field(column, from))?], to, column),
    }
}

enum Refusal {
    Value { row: usize, value: String },
    Other(Error),
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

/// A chunk in a form that [`copy`] takes for `ty`. It may still share the caller's memory.
fn import_chunk(chunk: &ArrayRef, ty: &Type) -> Result<ArrayRef, Refusal> {
    let arrow = chunk.data_type();
    let copied_as_it_is = match ty {
        Type::Text => matches!(arrow, DataType::Utf8 | DataType::LargeUtf8),
        Type::Interval | Type::Decimal(..) | Type::Json | Type::Uuid => false,
        _ if ty.is_nested() => false,
        _ => *arrow == ty.arrow(),
    };
    if copied_as_it_is {
        return require_in_range(chunk, ty).map(|()| chunk.clone());
    }
    if chunk.logical_null_count() == chunk.len() {
        return Ok(new_null_array(&ty.arrow(), chunk.len()));
    }
    if ty.is_nested() {
        return nested::import(chunk, ty);
    }
    let from = type_of(arrow)?;
    let decoded =
        if from.is_nested() { nested::import(chunk, &from)? } else { decode(chunk, &from)? };
    require_in_range(&decoded, &from)?;
    if from == *ty { Ok(decoded) } else { convert(&decoded, &from, ty) }
}

/// Refuses the extremes of dates and timestamps, which are how DuckDB exports its infinities, and
/// times that are of no day.
fn require_in_range(array: &ArrayRef, ty: &Type) -> Result<(), Refusal> {
    fn first<T: Copy>(array: &ArrayRef, all: &[T], is_bad: impl Fn(T) -> bool) -> Option<usize> {
        // With no early exit, the usual pass that finds nothing is vectorised.
        all.iter().fold(false, |any, &value| any | is_bad(value)).then_some(())?;
        (0..all.len()).find(|&row| is_bad(all[row]) && array.is_valid(row))
    }
    let row = match ty {
        Type::Date => first(array, values(array), |day: i32| day == i32::MAX || day <= -i32::MAX),
        Type::Timestamp | Type::TimestampTz => {
            first(array, values(array), |micros: i64| micros == i64::MAX || micros <= -i64::MAX)
        }
        Type::Time => first(array, values(array), |micros: i64| !(0..=DAY).contains(&micros)),
        _ => None,
    };
    let value = || match ty {
        Type::Time => "a time outside 00:00 to 24:00".into(),
        _ => format!("an infinite {ty}"),
    };
    row.map_or(Ok(()), |row| Err(Refusal::Value { row, value: value() }))
}

/// Runs a kernel from `array` to `ty`, and refuses the first row on which it fails.
fn checked(
    array: &ArrayRef,
    (from, to): (&Type, &Type),
    kernel: &dyn Fn(&mut Call) -> ArrayRef,
) -> Result<ArrayRef, Refusal> {
    let expr = Expr::new(Op::Cast, vec![Expr::column(0, from.clone())], to.clone());
    let mut call = Call::new(&expr, std::slice::from_ref(array));
    let result = kernel(&mut call);
    match call.failures.iter().map(|failure| failure.row as usize).min() {
        None => Ok(result),
        Some(row) => Err(Refusal::Value { row, value: describe(array, from, row) }),
    }
}

fn describe(array: &ArrayRef, ty: &Type, row: usize) -> String {
    let value = if *array.data_type() == ty.arrow() {
        Value::at(array, row).display(ty)
    } else {
        let shown = arrow_cast::display::array_value_to_string(array, row);
        shown.unwrap_or_else(|_| "a value".into())
    };
    if *ty == Type::Text { format!("'{value:.200}'") } else { format!("{value} ({ty})") }
}

/// Maps each value, and fails where `f` gives none.
fn exactly<'a, A: Input<'a>, R: Output>(
    call: &mut Call<'a>,
    f: impl Fn(A) -> Option<R>,
) -> ArrayRef {
    call.map(|value| f(value).ok_or_else(String::new))
}

/// An array of any encoding as one of `ty.arrow()`, `ty` being its [`type_of`].
fn decode(array: &ArrayRef, ty: &Type) -> Result<ArrayRef, Refusal> {
    use DataType::*;
    let run = |kernel: &dyn Fn(&mut Call) -> ArrayRef| checked(array, (ty, ty), kernel);
    let interval = |months, days, micros| crate::Interval { months, days, micros };
    match array.data_type() {
        Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            decode(&arrow_select::take::take(dictionary.values(), dictionary.keys(), None)?, ty)
        }
        RunEndEncoded(_, values) => decode(&arrow_cast::cast(array, values.data_type())?, ty),
        Timestamp(TimeUnit::Microsecond, _) | Time64(TimeUnit::Microsecond) => {
            Ok(fixed_width(ty, buffer(array).clone(), array.nulls().cloned()))
        }
        Timestamp(unit, _) | Time64(unit) => run(&|call| exactly(call, |n| micros(n, *unit))),
        Time32(unit) => run(&|call| {
            let counts = values::<i32>(array);
            call.each(|row| micros(counts[row].into(), *unit).ok_or_else(String::new))
        }),
        Date64 => run(&|call| {
            exactly(call, |ms: i64| (ms % (DAY / 1000) == 0).then_some(ms / (DAY / 1000)))
        }),
        Duration(unit) => run(&|call| exactly(call, |count| duration(micros(count, *unit)?))),
        Interval(IntervalUnit::YearMonth) => run(&|call| {
            let months = values::<i32>(array);
            call.each(|row| Ok(interval(months[row], 0, 0)))
        }),
        Interval(IntervalUnit::DayTime) => run(&|call| {
            let all = values::<IntervalDayTime>(array);
            call.each(|row| Ok(interval(0, all[row].days, i64::from(all[row].milliseconds) * 1000)))
        }),
        Interval(IntervalUnit::MonthDayNano) => {
            let all = values::<IntervalMonthDayNano>(array);
            refuse_first(array, |row| all[row].nanoseconds % 1000 != 0)?;
            Ok(array.clone())
        }
        Decimal128(..) if *array.data_type() == ty.arrow() => {
            let (all, greatest) = (values::<i128>(array), ty.range().unwrap_or_default().1);
            refuse_first(array, |row| all[row].unsigned_abs() > greatest.unsigned_abs())?;
            Ok(array.clone())
        }
        _ => {
            // Arrow's cast gives NULL for a decimal that does not fit.
            let decoded = arrow_cast::cast(array, &ty.arrow())?;
            if decoded.null_count() != array.null_count() {
                refuse_first(array, |row| decoded.is_null(row))?;
            }
            Ok(decoded)
        }
    }
}

fn refuse_first(array: &ArrayRef, is_bad: impl Fn(usize) -> bool) -> Result<(), Refusal> {
    match (0..array.len()).find(|&row| is_bad(row) && array.is_valid(row)) {
        Some(row) => Err(Refusal::Value {
            row,
            value: arrow_cast::display::array_value_to_string(array, row)?,
        }),
        None => Ok(()),
    }
}

fn micros(count: i64, unit: TimeUnit) -> Option<i64> {
    match unit {
        TimeUnit::Second => count.checked_mul(1_000_000),
        TimeUnit::Millisecond => count.checked_mul(1000),
        TimeUnit::Microsecond => Some(count),
        TimeUnit::Nanosecond => (count % 1000 == 0).then_some(count / 1000),
    }
}

/// Whole days and the rest: the interval that Python's `timedelta` of the same length gives.
fn duration(micros: i64) -> Option<Interval> {
    let days = micros / DAY;
    Some(Interval { months: 0, days: days.try_into().ok()?, micros: micros - days * DAY })
}

/// A float as an unscaled decimal: its exact value if it is whole, or else its shortest spelling.
fn unscaled(value: f64, from: &Type, scale: u8) -> Option<i128> {
    if value.fract() == 0.0 && value.abs() < 1e38 {
        return (value as i128).checked_mul(power_of_ten(scale));
    }
    if *from == Type::Float64 && scale <= 22 {
        // Up to 15 digits, no two decimals read as the same double.
        let factor = power_of_ten(scale) as f64;
        let scaled = (value * factor).round();
        if scaled.abs() < 1e15 && scaled / factor == value {
            return Some((scaled as i64).into());
        }
    }
    let (value, exact) = parse::decimal(&Value::Float(value).display(from), scale)?;
    exact.then_some(value)
}

/// Converts between two of the engine's types, where that loses nothing.
fn convert(array: &ArrayRef, from: &Type, to: &Type) -> Result<ArrayRef, Refusal> {
    use Type::*;
    let exact = |ty: &Type| ty.range().is_some();
    checked(array, (from, to), &|call| match (from, to) {
        (Text, Date | Time | Timestamp | TimestampTz) => exactly(call, |text| {
            let moment = parse::moment(text, to).filter(|moment| moment.exact)?;
            let loses = match to {
                Date => moment.micros != 0 || moment.offset != 0,
                Time => moment.days != 0 || moment.offset != 0,
                Timestamp => moment.offset != 0,
                _ => false,
            };
            (!loses).then(|| moment.value(to))
        }),
        (Text, Blob) => call.map(|bytes: &[u8]| Ok(bytes.to_vec())),
        (Blob, Text) => exactly(call, |bytes| str::from_utf8(bytes).ok()),
        (Timestamp | TimestampTz, Date) => {
            exactly(call, |us: i64| (us % DAY == 0).then_some(us / DAY))
        }
        (Float64, Float32) => exactly(call, |value: f64| {
            let single = value as f32;
            let same = f64::from(single) == value || single.to_string().parse() == Ok(value);
            (same || value.is_nan()).then_some(value)
        }),
        (Float32 | Float64, _) if exact(to) => exactly(call, |it| unscaled(it, from, to.scale())),
        (_, Float32 | Float64) if exact(from) => {
            let floats = cast::cast(call);
            let (before, after) = (call.arg::<i128>(0), f64::read(&floats));
            for (row, &float) in after.iter().enumerate() {
                if unscaled(float, to, from.scale()) != Some(before.at(row)) {
                    call.fail(row, String::new());
                }
            }
            floats.clone()
        }
        _ if exact(from) && exact(to) && from.scale() > to.scale() => {
            let unit = power_of_ten(from.scale() - to.scale());
            exactly(call, |value: i128| (value % unit == 0).then(|| value / unit))
        }
        (_, Bool) if from.is_integer() => {
            exactly(call, |n: i128| matches!(n, 0 | 1).then_some(n == 1))
        }
        (Float32, Float64) | (Text, Interval | Uuid) | (Blob, Uuid) => cast::cast(call),
        (Text | List(_) | Struct(_) | Map(_) | Bool, Json) => cast::cast(call),
        (_, Json) if from.is_numeric() => cast::cast(call),
        (Date | Timestamp | TimestampTz, Timestamp | TimestampTz) => cast::cast(call),
        _ if (exact(from) || *from == Bool) && to.is_numeric() => cast::cast(call),
        _ => {
            call.fail((0..call.rows).find(|&row| array.is_valid(row)).unwrap_or(0), String::new());
            array.clone()
        }
    })
}

/// Concatenates `chunks` in new memory.
fn copy(chunks: &[ArrayRef], ty: &Type, rows: usize) -> Result<ArrayRef> {
    let mut nulls = NullBufferBuilder::new(rows);
    for chunk in chunks {
        match chunk.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(some) => nulls.append_buffer(some),
            None => nulls.append_n_non_nulls(chunk.len()),
        }
    }
    let nulls = nulls.finish();
    Ok(match ty {
        Type::Null => Arc::new(NullArray::new(rows)),
        Type::Bool => {
            let mut bits = arrow_buffer::BooleanBufferBuilder::new(rows);
            chunks.iter().for_each(|chunk| bits.append_buffer(chunk.as_boolean().values()));
            Arc::new(BooleanArray::new(BooleanBuffer::from(bits), nulls))
        }
        _ if chunks.is_empty() => new_empty_array(&ty.arrow()),
        // These were copied when their items were converted.
        _ if ty.is_nested() => {
            arrow_select::concat::concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?
        }
        Type::Text | Type::Json | Type::Blob => {
            let mut ends = Vec::with_capacity(rows + 1);
            ends.push(0);
            let parts = chunks.iter().map(|chunk| match chunk.as_string_opt::<i32>() {
                Some(text) => append_ends(&mut ends, (text.value_offsets(), text.value_data())),
                None => append_ends(&mut ends, bytes(chunk)),
            });
            let data = Buffer::from_vec(parts.collect::<Result<Vec<_>>>()?.concat());
            let ends = OffsetBuffer::new(ends.into());
            match ty {
                Type::Text | Type::Json => Arc::new(LargeStringArray::try_new(ends, data, nulls)?),
                _ => Arc::new(LargeBinaryArray::try_new(ends, data, nulls)?),
            }
        }
        _ => {
            let bytes: usize = chunks.iter().map(|it| buffer(it).len()).sum();
            // Arrow's own alignment would make the least buffer several cache lines long.
            let mut data = MutableBuffer::from(Vec::<i128>::with_capacity(bytes.div_ceil(16)));
            chunks.iter().for_each(|chunk| data.extend_from_slice(buffer(chunk).as_slice()));
            fixed_width(ty, data.into(), nulls)
        }
    })
}

/// Appends where each of a chunk's values will end, and gives their bytes.
fn append_ends<'a, O: Copy + Into<i64> + PartialOrd>(
    ends: &mut Vec<i64>,
    (offsets, data): (&[O], &'a [u8]),
) -> Result<&'a [u8]> {
    let (start, end) = (offsets[0].into(), offsets[offsets.len() - 1].into());
    let used = data.get(start as usize..end as usize).filter(|_| offsets.is_sorted());
    let used = used.ok_or_else(|| Error::data("its offsets are out of order or range"))?;
    let shift = ends[ends.len() - 1] - start;
    ends.extend(offsets[1..].iter().map(|&offset| offset.into() + shift));
    Ok(used)
}
