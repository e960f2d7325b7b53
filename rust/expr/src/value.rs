//! Single values, for literals, parameters and messages. Data in bulk is always Arrow.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::calendar::DAY;
use crate::{DigestWriter, Error, Result, Type};

/// One value. Its [`Type`] is kept beside it and says how to read it, so
/// the two must agree.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// NULL, of any type.
    #[default]
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer, an unscaled decimal, days of a date, or microseconds of a time or timestamp.
    Int(i128),
    /// A float of either width.
    Float(f64),
    /// Text.
    Text(Arc<str>),
    /// Bytes.
    Blob(Arc<[u8]>),
    /// An interval.
    Interval(Interval),
    /// A list's elements, or a map's entries, each a struct of key and value.
    List(Arc<[Value]>),
    /// A struct's fields.
    Struct(Arc<[Value]>),
}

/// A span of calendar time. The parts are independent: a month is not a number of days.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    /// Whole months.
    pub months: i32,
    /// Whole days.
    pub days: i32,
    /// Microseconds.
    pub micros: i64,
}

#[doc(hidden)]
impl Interval {
    /// The length by which intervals are compared: a month is 30 days and a day 24 hours.
    pub fn total_micros(self) -> i128 {
        let days = i128::from(self.months) * 30 + i128::from(self.days);
        days * i128::from(DAY) + i128::from(self.micros)
    }
}

#[doc(hidden)]
impl Value {
    /// A list's elements, a map's entries or a struct's fields. Any other value has none.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) | Self::Struct(items) = self { items } else { &[] }
    }

    /// Whether this is NULL.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Fails unless it is a value of `ty`, as one from outside the engine may not be.
    #[doc(hidden)]
    pub fn require_of(&self, ty: &Type) -> Result<()> {
        if !ty.is_possible() {
            return Err(Error::plan("its type is nested too deeply, or has impossible digits"));
        }
        let misfit = || Error::plan(format!("it is not a value of its type, {ty}"));
        self.is_of(ty).then_some(()).ok_or_else(misfit)
    }

    /// Whether it has the form of values of `ty`, and lies in their range.
    #[doc(hidden)]
    pub fn is_of(&self, ty: &Type) -> bool {
        use Type as T;
        match (self, ty) {
            (Self::Null, _) | (Self::Bool(_), T::Bool) | (Self::Blob(_), T::Blob) => true,
            (Self::Text(_), T::Text | T::Json) | (Self::Interval(_), T::Interval) => true,
            (Self::Float(_), _) => ty.is_float(),
            (Self::Int(_), T::Uuid) => true,
            (Self::Int(days), T::Date) => i32::try_from(*days).is_ok(),
            (Self::Int(micros), T::Time) => (0..=DAY.into()).contains(micros),
            (Self::Int(micros), T::Timestamp | T::TimestampTz) => i64::try_from(*micros).is_ok(),
            (Self::Int(number), _) => ty.range().is_some_and(|it| (it.0..=it.1).contains(number)),
            (Self::List(items), _) => {
                ty.element().is_some_and(|element| items.iter().all(|item| item.is_of(&element)))
            }
            (Self::Struct(items), T::Struct(fields)) => {
                items.len() == fields.len()
                    && items.iter().zip(fields.iter()).all(|(item, field)| item.is_of(&field.ty))
            }
            _ => false,
        }
    }

    /// SQL's order among values of one type. NULL is greatest, and NaN is next.
    pub fn order(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => {
                a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            }
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Blob(a), Self::Blob(b)) => a.cmp(b),
            (Self::Interval(a), Self::Interval(b)) => a.total_micros().cmp(&b.total_micros()),
            (Self::List(a), Self::List(b)) | (Self::Struct(a), Self::Struct(b)) => {
                let mut orders = a.iter().zip(b.iter()).map(|(a, b)| a.order(b));
                orders.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
            }
            _ => self.is_null().cmp(&other.is_null()),
        }
    }

    /// Whether two values of one type have the same bits.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::List(a), Self::List(b)) | (Self::Struct(a), Self::Struct(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.is_identical(b))
            }
            _ => self == other,
        }
    }

    pub(crate) fn int(&self) -> Option<i128> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Adds the value's exact bits to a digest.
    pub fn write_digest(&self, writer: &mut DigestWriter) {
        match self {
            Self::Null => writer.number(0),
            Self::Bool(value) => writer.number(1).number(u64::from(*value)),
            Self::Int(value) => writer.number(2).bytes(&value.to_le_bytes()),
            Self::Float(value) => writer.number(3).number(value.to_bits()),
            Self::Text(value) => writer.number(4).text(value),
            Self::Blob(value) => writer.number(5).bytes(value),
            Self::List(items) | Self::Struct(items) => {
                writer.number(7).number(items.len() as u64);
                items.iter().for_each(|item| item.write_digest(writer));
                writer
            }
            Self::Interval(Interval { months, days, micros }) => {
                writer.number(6).number(*months as u64).number(*days as u64).number(*micros as u64)
            }
        };
    }
}
