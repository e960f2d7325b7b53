//! Access to the engine's arrays by physical layout, so that kernels need not name Arrow's types.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer};
use arrow_schema::DataType;

use crate::{Interval, Type, Value, list_array, struct_array};

/// Evaluates `$body` with `$values` as the slice of an integer, decimal, date or time array.
macro_rules! with_integers {
    ($array:expr, $values:ident => $body:expr) => {
        $crate::array::with_integers!(@ $array, $values, $body,
            Int8 => i8, Int16 => i16, Int32 | Date32 => i32, Decimal128(..) => i128,
            UInt8 => u8, UInt16 => u16, UInt32 => u32, UInt64 => u64, _ => i64)
    };
    (@ $array:expr, $values:ident, $body:expr, $($layout:pat => $native:ty),*) => {{
        use arrow_schema::DataType::*;
        match $array.data_type() {
            $($layout => {
                let $values = $crate::array::values::<$native>($array);
                $body
            })*
        }
    }};
}
pub(crate) use with_integers;

/// The values of a fixed-width array.
pub(crate) fn buffer(array: &dyn Array) -> &Buffer {
    downcast_primitive_array!(
        array => array.values().inner(),
        other => unreachable!("{other} is not of fixed width")
    )
}

/// The values of a fixed-width array, those under NULLs included.
pub(crate) fn values<T: ArrowNativeType>(array: &dyn Array) -> &[T] {
    buffer(array).typed_data()
}

/// The offsets and bytes of a text or blob array.
pub(crate) fn bytes(array: &dyn Array) -> (&[i64], &[u8]) {
    match array.as_string_opt::<i64>() {
        Some(text) => (text.value_offsets(), text.value_data()),
        None => (array.as_binary::<i64>().value_offsets(), array.as_binary::<i64>().value_data()),
    }
}

/// An array of the fixed-width type `ty`.
pub(crate) fn fixed_width(ty: &Type, values: Buffer, nulls: Option<NullBuffer>) -> ArrayRef {
    macro_rules! array {
        ($arrow:ty) => {
            Arc::new(PrimitiveArray::<$arrow>::new(values.into(), nulls).with_data_type(ty.arrow()))
        };
    }
    match ty {
        Type::Int8 => array!(Int8Type),
        Type::Int16 => array!(Int16Type),
        Type::Int32 => array!(Int32Type),
        Type::Int64 => array!(Int64Type),
        Type::UInt8 => array!(UInt8Type),
        Type::UInt16 => array!(UInt16Type),
        Type::UInt32 => array!(UInt32Type),
        Type::UInt64 => array!(UInt64Type),
        Type::Float32 => array!(Float32Type),
        Type::Float64 => array!(Float64Type),
        Type::Decimal(..) | Type::Uuid => array!(Decimal128Type),
        Type::Date => array!(Date32Type),
        Type::Time => array!(Time64MicrosecondType),
        Type::Timestamp | Type::TimestampTz => array!(TimestampMicrosecondType),
        Type::Interval => array!(IntervalMonthDayNanoType),
        _ => unreachable!("{ty} is not of fixed width"),
    }
}

/// An array of an integer, decimal, date or time type. Values that do not fit are truncated.
pub(crate) fn integers(ty: &Type, values: Vec<i128>, nulls: Option<NullBuffer>) -> ArrayRef {
    macro_rules! narrow {
        ($native:ty) => {
            Buffer::from_vec(values.iter().map(|&value| value as $native).collect())
        };
    }
    let values = match ty {
        Type::Int8 | Type::UInt8 => narrow!(i8),
        Type::Int16 | Type::UInt16 => narrow!(i16),
        Type::Int32 | Type::UInt32 | Type::Date => narrow!(i32),
        Type::Decimal(..) | Type::Uuid => Buffer::from_vec(values),
        _ => narrow!(i64),
    };
    fixed_width(ty, values, nulls)
}

/// An array of either float type.
pub(crate) fn floats(ty: &Type, values: Vec<f64>, nulls: Option<NullBuffer>) -> ArrayRef {
    let values = match ty {
        Type::Float32 => Buffer::from_vec(values.iter().map(|&value| value as f32).collect()),
        _ => Buffer::from_vec(values),
    };
    fixed_width(ty, values, nulls)
}

impl From<IntervalMonthDayNano> for Interval {
    fn from(value: IntervalMonthDayNano) -> Self {
        Self { months: value.months, days: value.days, micros: value.nanoseconds / 1000 }
    }
}

#[doc(hidden)]
impl Interval {
    /// The most microseconds, about 292 years, that Arrow's nanoseconds can count.
    pub const MAX_MICROS: i64 = i64::MAX / 1000;

    pub(crate) fn to_arrow(self) -> IntervalMonthDayNano {
        let micros = self.micros.clamp(-Self::MAX_MICROS, Self::MAX_MICROS);
        IntervalMonthDayNano::new(self.months, self.days, micros * 1000)
    }
}

/// An array of `values`, which must be NULL or belong to `ty`.
pub fn array_of(ty: &Type, values: &[Value]) -> ArrayRef {
    macro_rules! each {
        ($variant:ident($value:ident) => $native:expr) => {
            values.iter().map(|value| match value {
                Value::$variant($value) => Some($native),
                other => {
                    debug_assert_eq!(*other, Value::Null, "not a value of type {ty}");
                    None
                }
            })
        };
    }
    let nulls = || {
        let valid = values.iter().map(|value| *value != Value::Null);
        values.contains(&Value::Null).then(|| valid.collect())
    };
    match ty {
        Type::Null => Arc::new(NullArray::new(values.len())),
        Type::Bool => Arc::new(BooleanArray::from_iter(each!(Bool(value) => *value))),
        Type::List(_) | Type::Map(_) => {
            let elements: Vec<Value> = values.iter().flat_map(Value::items).cloned().collect();
            let elements = array_of(&ty.element().unwrap_or(Type::Null), &elements);
            list_array(ty, values.iter().map(|list| list.items().len()), elements, nulls())
        }
        Type::Struct(fields) => {
            let column = |(index, field): (usize, &crate::Field)| {
                let cell = |value: &Value| value.items().get(index).cloned().unwrap_or_default();
                array_of(&field.ty, &values.iter().map(cell).collect::<Vec<_>>())
            };
            struct_array(ty, fields.iter().enumerate().map(column).collect(), nulls())
        }
        Type::Text | Type::Json => {
            let bytes = each!(Text(value) => value.len()).flatten().sum();
            let mut builder = builder::LargeStringBuilder::with_capacity(values.len(), bytes);
            builder.extend(each!(Text(value) => value));
            Arc::new(builder.finish())
        }
        Type::Blob => Arc::new(LargeBinaryArray::from_iter(each!(Blob(value) => value))),
        Type::Float32 | Type::Float64 => {
            let values = each!(Float(value) => *value).map(Option::unwrap_or_default);
            floats(ty, values.collect(), nulls())
        }
        Type::Interval => {
            let values = each!(Interval(value) => value.to_arrow()).map(Option::unwrap_or_default);
            fixed_width(ty, Buffer::from_vec(values.collect()), nulls())
        }
        _ => {
            let values = each!(Int(value) => *value).map(Option::unwrap_or_default);
            integers(ty, values.collect(), nulls())
        }
    }
}

#[doc(hidden)]
impl Value {
    /// The value at `row` of an array whose type is some [`Type::arrow`].
    #[allow(clippy::useless_conversion, reason = "one of the widths is already i128")]
    pub fn at(array: &dyn Array, row: usize) -> Self {
        match array.data_type() {
            DataType::Null => Self::Null,
            _ if array.is_null(row) => Self::Null,
            DataType::Boolean => Self::Bool(array.as_boolean().value(row)),
            DataType::Float32 => Self::Float(values::<f32>(array)[row].into()),
            DataType::Float64 => Self::Float(values::<f64>(array)[row]),
            DataType::LargeUtf8 => Self::Text(array.as_string::<i64>().value(row).into()),
            DataType::LargeBinary => Self::Blob(array.as_binary::<i64>().value(row).into()),
            DataType::LargeList(_) => {
                let list = array.as_list::<i64>();
                let range = crate::nested::range(list, row);
                Self::List(range.map(|at| Self::at(list.values(), at)).collect())
            }
            DataType::Struct(_) => Self::Struct(
                array.as_struct().columns().iter().map(|it| Self::at(it, row)).collect(),
            ),
            DataType::Interval(_) => {
                Self::Interval(values::<IntervalMonthDayNano>(array)[row].into())
            }
            _ => Self::Int(with_integers!(array, values => values[row].into())),
        }
    }
}
