//! The type that everview gives to data of each Arrow type.

use arrow_schema::DataType;

use super::export::TYPE_NOTE;
use crate::types::{MAX_NESTING, MAX_PRECISION, too_deep};
use crate::{Error, Field, Result, Type};

/// The type that holds the values of an Arrow type.
pub fn type_of(arrow: &DataType) -> Result<Type> {
    type_within(arrow, MAX_NESTING)?.within_limits()
}

/// The type that holds the values of an Arrow field, whose metadata may tell more than its type.
pub fn type_of_field(field: &arrow_schema::Field) -> Result<Type> {
    type_of(field.data_type()).map(|ty| as_noted(ty, field))
}

fn as_noted(ty: Type, field: &arrow_schema::Field) -> Type {
    let note = field.metadata().get(TYPE_NOTE).map(String::as_str);
    match (note.or(field.extension_type_name()), &ty) {
        (Some("json" | "arrow.json"), Type::Text) => Type::Json,
        (Some("uuid" | "arrow.uuid"), Type::Text | Type::Blob) => Type::Uuid,
        (Some("tuple"), Type::Struct(fields)) => Type::tuple(fields.iter().map(|it| it.ty.clone())),
        _ => ty,
    }
}

fn type_within(arrow: &DataType, levels: usize) -> Result<Type> {
    use DataType::*;
    let inner = |arrow: &DataType| type_within(arrow, levels.checked_sub(1).ok_or_else(too_deep)?);
    let item = |field: &arrow_schema::Field| inner(field.data_type()).map(|ty| as_noted(ty, field));
    Ok(match arrow {
        Null => Type::Null,
        Boolean => Type::Bool,
        Int8 => Type::Int8,
        Int16 => Type::Int16,
        Int32 => Type::Int32,
        Int64 => Type::Int64,
        UInt8 => Type::UInt8,
        UInt16 => Type::UInt16,
        UInt32 => Type::UInt32,
        UInt64 => Type::UInt64,
        Float16 | Float32 => Type::Float32,
        Float64 => Type::Float64,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale)
            if scale.unsigned_abs() <= MAX_PRECISION =>
        {
            let digits = precision.saturating_add(scale.min(&0).unsigned_abs());
            let scale = scale.max(&0).unsigned_abs();
            Type::Decimal(digits.clamp(scale.max(1), MAX_PRECISION), scale)
        }
        Utf8 | LargeUtf8 | Utf8View => Type::Text,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::Blob,
        Date32 | Date64 => Type::Date,
        Time32(_) | Time64(_) => Type::Time,
        Timestamp(_, None) => Type::Timestamp,
        Timestamp(_, Some(_)) => Type::TimestampTz,
        Duration(_) | Interval(_) => Type::Interval,
        Dictionary(_, values) if !values.is_nested() => inner(values)?,
        RunEndEncoded(_, values) if !values.data_type().is_nested() => item(values)?,
        List(element)
        | LargeList(element)
        | ListView(element)
        | LargeListView(element)
        | FixedSizeList(element, _) => Type::list(item(element)?),
        Map(entry, _)
            if let Struct(pair) = entry.data_type()
                && pair.len() == 2 =>
        {
            Type::map(item(&pair[0])?, item(&pair[1])?)
        }
        Struct(fields) => {
            let fields = fields.iter().map(|it| Ok(Field::new(it.name(), item(it)?)));
            match fields.collect::<Result<Vec<_>>>()? {
                unnamed if !unnamed.is_empty() && unnamed.iter().all(|it| it.name.is_empty()) => {
                    Type::Struct(unnamed.into())
                }
                fields => Type::structure(fields)?,
            }
        }
        other => return Err(Error::unsupported(format_args!("the Arrow type {other}"))),
    })
}
