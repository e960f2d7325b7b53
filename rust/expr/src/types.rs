//! SQL types. Each has exactly one Arrow representation inside the engine.

use std::fmt;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, IntervalUnit, TimeUnit};

use crate::nested::text::split_outside;
use crate::{Error, Result};

/// The most digits that a decimal holds.
pub(crate) const MAX_PRECISION: u8 = 38;

/// How deeply lists, structs and maps may nest. Code that follows a type may therefore recurse.
pub const MAX_NESTING: usize = 60;

/// The most types that one type may be made of.
const MAX_PARTS: usize = 100_000;

/// The type of a column or expression. Every type admits NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are SQL's")]
pub enum Type {
    /// The type of a bare `NULL`.
    Null,
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float32,
    Float64,
    /// Precision (1 to 38) and scale. `HUGEINT` is `DECIMAL(38,0)`.
    Decimal(u8, u8),
    Text,
    Blob,
    Date,
    /// Microseconds since midnight.
    Time,
    /// Microseconds, with no time zone.
    Timestamp,
    /// Microseconds, an instant. It is shown and taken apart in UTC.
    TimestampTz,
    Interval,
    List(Arc<Type>),
    /// At least one field. In a tuple, no field has a name.
    Struct(Arc<[Field]>),
    /// Key and value. It is held as a list of [entries](Self::element), with distinct keys.
    Map(Arc<(Type, Type)>),
    /// Text that is valid JSON, as it was written.
    Json,
    /// Held as a signed 128-bit integer, its top bit flipped to keep the order.
    Uuid,
}

impl Type {
    /// The type that DuckDB calls `name`, in any case, with optional `(precision, scale)`.
    pub fn parse(name: &str) -> Result<Self> {
        Self::parse_within(name.trim(), MAX_NESTING)?.within_limits()
    }
}

#[doc(hidden)]
impl Type {
    /// What stands for DuckDB's 128-bit integer.
    pub const HUGEINT: Self = Self::Decimal(MAX_PRECISION, 0);

    fn parse_within(name: &str, levels: usize) -> Result<Self> {
        let unknown = || Error::unsupported(format_args!("type {name}"));
        let inner = |name: &str| {
            Self::parse_within(name.trim(), levels.checked_sub(1).ok_or_else(too_deep)?)
        };
        if let Some(element) = name.strip_suffix("[]") {
            return Ok(Self::list(inner(element)?));
        }
        let Some((kind, inside)) = name.strip_suffix(')').and_then(|it| it.split_once('(')) else {
            return Self::parse_flat(name);
        };
        let parts = split_outside(inside, b',', usize::MAX).ok_or_else(unknown)?;
        match (kind.trim().to_ascii_lowercase().as_str(), parts.as_slice()) {
            ("map", [key, value]) => Ok(Self::map(inner(key)?, inner(value)?)),
            ("tuple", _) => {
                Ok(Self::tuple(parts.into_iter().map(inner).collect::<Result<Vec<_>>>()?))
            }
            ("struct" | "row", _) => {
                let field = |part: &str| match split_outside(part.trim(), b' ', 2).as_deref() {
                    Some([name, ty]) => {
                        let quoted = name.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
                        Ok(Field::new(quoted.unwrap_or(name).replace("\"\"", "\""), inner(ty)?))
                    }
                    _ => Err(unknown()),
                };
                Self::structure(parts.into_iter().map(field).collect::<Result<_>>()?)
            }
            _ => Self::parse_flat(name),
        }
    }

    fn parse_flat(name: &str) -> Result<Self> {
        let unknown = || Error::unsupported(format_args!("type {name}"));
        let lower = name.to_lowercase();
        let (words, modifiers) = match lower.split_once('(') {
            None => (lower.clone(), Vec::new()),
            Some((before, rest)) => {
                let (inside, after) = rest.split_once(')').ok_or_else(unknown)?;
                let numbers: Result<Vec<u64>, _> =
                    inside.split(',').map(|number| number.trim().parse()).collect();
                (format!("{before} {after}"), numbers.map_err(|_| unknown())?)
            }
        };
        let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(match (Self::named(&words).ok_or_else(unknown)?, modifiers.as_slice()) {
            (ty, []) | (ty @ Self::Text, [_]) | (ty @ Self::Timestamp, [4..=6]) => ty,
            (Self::Float32, [1..=24]) => Self::Float32,
            (Self::Float32, [25..=53]) => Self::Float64,
            (Self::Decimal(18, 3), &[precision]) => Self::decimal(precision, 0)?,
            (Self::Decimal(18, 3), &[precision, scale]) => Self::decimal(precision, scale)?,
            _ => return Err(unknown()),
        })
    }

    /// The type with this lowercase name.
    pub(crate) fn named(name: &str) -> Option<Self> {
        if let Some(element) = name.strip_suffix("[]").filter(|it| !it.ends_with(']')) {
            return Self::named(element).map(Self::list);
        }
        Some(match name {
            "json" => Self::Json,
            "uuid" | "guid" => Self::Uuid,
            "null" | "\"null\"" => Self::Null,
            "boolean" | "bool" | "logical" => Self::Bool,
            "tinyint" | "int1" => Self::Int8,
            "smallint" | "int2" | "int16" | "short" => Self::Int16,
            "integer" | "int" | "int4" | "int32" | "signed" | "integral" => Self::Int32,
            "bigint" | "int8" | "int64" | "long" | "oid" => Self::Int64,
            "hugeint" | "int128" => Self::HUGEINT,
            "utinyint" | "uint8" => Self::UInt8,
            "usmallint" | "uint16" => Self::UInt16,
            "uinteger" | "uint32" => Self::UInt32,
            "ubigint" | "uint64" => Self::UInt64,
            "float" | "real" | "float4" => Self::Float32,
            "double" | "double precision" | "float8" => Self::Float64,
            "decimal" | "numeric" | "dec" => Self::Decimal(18, 3),
            "varchar" | "text" | "string" | "char" | "bpchar" | "nvarchar" | "character"
            | "character varying" | "char varying" => Self::Text,
            "blob" | "bytea" | "binary" | "varbinary" => Self::Blob,
            "date" => Self::Date,
            "time" | "time without time zone" => Self::Time,
            "timestamp" | "datetime" | "timestamp_us" | "timestamp without time zone" => {
                Self::Timestamp
            }
            "timestamptz" | "timestamp with time zone" => Self::TimestampTz,
            "interval" => Self::Interval,
            _ => return None,
        })
    }

    /// A list of `element`.
    pub fn list(element: Self) -> Self {
        Self::List(Arc::new(element))
    }

    /// A map from `key` to `value`.
    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(Arc::new((key, value)))
    }

    /// A struct whose fields have no names.
    pub fn tuple(types: impl IntoIterator<Item = Self>) -> Self {
        Self::Struct(types.into_iter().map(|ty| Field::new("", ty)).collect())
    }

    /// A struct of `fields`, whose names must differ in more than case.
    pub fn structure(fields: Vec<Field>) -> Result<Self> {
        let mut seen = foldhash::HashSet::default();
        if fields.is_empty() || fields.iter().any(|field| field.name.is_empty()) {
            return Err(Error::plan("a struct needs at least one field, and a name for each"));
        }
        if let Some(field) = fields.iter().find(|field| !seen.insert(field.name.to_lowercase())) {
            return Err(Error::plan(format!("a struct has two fields named \"{}\"", field.name)));
        }
        Self::Struct(fields.into()).within_limits()
    }

    /// The type itself, unless it nests too deeply or has too many parts.
    pub fn within_limits(self) -> Result<Self> {
        fn visit(ty: &Type, levels: usize, parts: &mut usize) -> Result<()> {
            *parts += 1;
            if *parts > MAX_PARTS {
                return Err(Error::limit(format!("a type has more than {MAX_PARTS} parts")));
            }
            ty.children().try_for_each(|child| {
                visit(child, levels.checked_sub(1).ok_or_else(too_deep)?, parts)
            })
        }
        visit(&self, MAX_NESTING, &mut 0).map(|()| self)
    }

    /// Whether SQL could make it, which matters for a type that was read from a file.
    pub fn is_possible(&self) -> bool {
        fn has_possible_parts(ty: &Type) -> bool {
            match ty {
                Type::Decimal(digits, scale) => {
                    (1..=MAX_PRECISION).contains(digits) && scale <= digits
                }
                _ => ty.children().all(has_possible_parts),
            }
        }
        // The engine's own structs go a few levels past what a user may write.
        fn is_within(ty: &Type, levels: usize, parts: &mut usize) -> bool {
            *parts += 1;
            *parts <= 10 * MAX_PARTS
                && ty.children().all(|child| levels > 0 && is_within(child, levels - 1, parts))
        }
        is_within(self, 2 * MAX_NESTING, &mut 0) && has_possible_parts(self)
    }

    /// The types directly inside this one.
    fn children(&self) -> impl Iterator<Item = &Self> {
        let own = match self {
            Self::List(element) => [Some(&**element), None],
            Self::Map(pair) => [Some(&pair.0), Some(&pair.1)],
            _ => [None, None],
        };
        own.into_iter().flatten().chain(self.fields().iter().map(|field| &field.ty))
    }

    /// The type of a list's elements, or of a map's entries: `STRUCT(key, value)`.
    pub fn element(&self) -> Option<Self> {
        match self {
            Self::List(element) => Some(Self::clone(element)),
            Self::Map(pair) => Some(Self::Struct(Arc::new([
                Field::new("key", pair.0.clone()),
                Field::new("value", pair.1.clone()),
            ]))),
            _ => None,
        }
    }

    /// A struct's fields. Any other type has none.
    pub fn fields(&self) -> &[Field] {
        if let Self::Struct(fields) = self { fields } else { &[] }
    }

    /// The position of the field called `name`, in any case.
    pub fn field_position(&self, name: &str) -> Option<usize> {
        let same = |own: &str| match own.is_ascii() && name.is_ascii() {
            true => own.eq_ignore_ascii_case(name),
            false => own.to_lowercase() == name.to_lowercase(),
        };
        self.fields().iter().position(|field| !name.is_empty() && same(&field.name))
    }

    /// Whether this is a list, struct or map type.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Struct(_) | Self::Map(_))
    }

    /// Whether this is a struct whose fields have no names.
    pub fn is_tuple(&self) -> bool {
        self.fields().first().is_some_and(|field| field.name.is_empty())
    }

    pub(crate) fn arrow_element(&self) -> FieldRef {
        let element = self.element().unwrap_or(Self::Null);
        Arc::new(arrow_schema::Field::new_list_field(element.arrow(), true))
    }

    pub(crate) fn arrow_fields(&self) -> Fields {
        let fields = self.fields().iter();
        fields.map(|field| arrow_schema::Field::new(&field.name, field.ty.arrow(), true)).collect()
    }

    fn decimal(precision: u64, scale: u64) -> Result<Self> {
        if !(1..=u64::from(MAX_PRECISION)).contains(&precision) || scale > precision {
            return Err(Error::plan(format!("DECIMAL({precision},{scale}) is not a valid type"))
                .with_hint(
                    "The precision is from 1 to 38, and the scale is at most the precision.",
                ));
        }
        Ok(Self::Decimal(precision as u8, scale as u8))
    }

    /// The least and greatest value of an integer type, or unscaled value of a decimal one.
    pub fn range(&self) -> Option<(i128, i128)> {
        Some(match self {
            Self::Int8 => (i8::MIN.into(), i8::MAX.into()),
            Self::Int16 => (i16::MIN.into(), i16::MAX.into()),
            Self::Int32 => (i32::MIN.into(), i32::MAX.into()),
            Self::Int64 => (i64::MIN.into(), i64::MAX.into()),
            Self::UInt8 => (0, u8::MAX.into()),
            Self::UInt16 => (0, u16::MAX.into()),
            Self::UInt32 => (0, u32::MAX.into()),
            Self::UInt64 => (0, u64::MAX.into()),
            Self::Decimal(digits, _) => (1 - power_of_ten(*digits), power_of_ten(*digits) - 1),
            _ => return None,
        })
    }

    /// The precision and scale of the decimal that holds an integer or decimal type.
    pub fn digits(&self) -> Option<(u8, u8)> {
        match self {
            Self::Decimal(precision, scale) => Some((*precision, *scale)),
            _ => self.range().map(|(_, greatest)| (greatest.ilog10() as u8 + 1, 0)),
        }
    }

    /// The number of digits after a decimal's point; 0 for any other type.
    pub(crate) fn scale(&self) -> u8 {
        if let Self::Decimal(_, scale) = self { *scale } else { 0 }
    }

    /// How values of this type are held. Text has 64-bit offsets, so no batch can overflow them.
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::Int8 => DataType::Int8,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::UInt8 => DataType::UInt8,
            Self::UInt16 => DataType::UInt16,
            Self::UInt32 => DataType::UInt32,
            Self::UInt64 => DataType::UInt64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Self::Text | Self::Json => DataType::LargeUtf8,
            Self::Uuid => DataType::Decimal128(MAX_PRECISION, 0),
            Self::List(_) | Self::Map(_) => DataType::LargeList(self.arrow_element()),
            Self::Struct(_) => DataType::Struct(self.arrow_fields()),
            Self::Blob => DataType::LargeBinary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        }
    }

    /// Whether this is a signed or unsigned integer type.
    pub fn is_integer(&self) -> bool {
        use Type::*;
        matches!(self, Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64)
    }

    /// Whether this is `FLOAT` or `DOUBLE`.
    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float32 | Self::Float64)
    }

    /// Whether this is an integer, float or decimal type.
    pub fn is_numeric(&self) -> bool {
        self.is_integer() || self.is_float() || matches!(self, Self::Decimal(..))
    }

    /// Whether values that compare equal are also bitwise identical. It is not so for
    /// `0.0` and `-0.0`, for NaNs, or for `1 month` and `30 days`.
    pub fn equal_means_identical(&self) -> bool {
        !self.is_float()
            && *self != Self::Interval
            && self.children().all(Self::equal_means_identical)
    }
}

pub(crate) fn too_deep() -> Error {
    Error::limit(format!("a type nests more than {MAX_NESTING} levels deep"))
}

/// DuckDB's spelling. Digests cover it, so it must not change.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Null => "NULL",
            Self::Bool => "BOOLEAN",
            Self::Int8 => "TINYINT",
            Self::Int16 => "SMALLINT",
            Self::Int32 => "INTEGER",
            Self::Int64 => "BIGINT",
            Self::UInt8 => "UTINYINT",
            Self::UInt16 => "USMALLINT",
            Self::UInt32 => "UINTEGER",
            Self::UInt64 => "UBIGINT",
            Self::Float32 => "FLOAT",
            Self::Float64 => "DOUBLE",
            Self::Decimal(precision, scale) => return write!(f, "DECIMAL({precision},{scale})"),
            Self::Text => "VARCHAR",
            Self::Blob => "BLOB",
            Self::Date => "DATE",
            Self::Time => "TIME",
            Self::Timestamp => "TIMESTAMP",
            Self::TimestampTz => "TIMESTAMP WITH TIME ZONE",
            Self::Interval => "INTERVAL",
            Self::Json => "JSON",
            Self::Uuid => "UUID",
            Self::List(element) => return write!(f, "{element}[]"),
            Self::Map(pair) => return write!(f, "MAP({}, {})", pair.0, pair.1),
            Self::Struct(fields) => {
                f.write_str(if self.is_tuple() { "TUPLE(" } else { "STRUCT(" })?;
                for (nth, Field { name, ty }) in fields.iter().enumerate() {
                    f.write_str(if nth > 0 { ", " } else { "" })?;
                    let plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
                    match name.bytes().next() {
                        None => write!(f, "{ty}"),
                        Some(b'A'..) if plain => write!(f, "{name} {ty}"),
                        _ => write!(f, "\"{}\" {ty}", name.replace('"', "\"\"")),
                    }?;
                }
                ")"
            }
        };
        f.write_str(name)
    }
}

/// Ten to the power of `exponent`, which is at most 38.
pub(crate) fn power_of_ten(exponent: u8) -> i128 {
    10_i128.pow(exponent.into())
}

/// A named column, or a field of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Field {
    /// The name as the user spelled it. Lookups ignore case.
    pub name: String,
    /// The type of its values.
    pub ty: Type,
}

impl Field {
    /// A column called `name` of type `ty`.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}
