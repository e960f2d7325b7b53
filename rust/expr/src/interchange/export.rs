//! The Arrow types in which users see values.
//!
//! They are those that DuckDB gives, which every dataframe library reads. JSON and UUIDs are
//! therefore plain text, and a tuple a struct; a note in the field's metadata tells them apart.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, ListArray, MapArray, StringArray, StructArray};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_schema::{DataType, Field};

use crate::array::bytes;
use crate::cast::cast_array;
use crate::nested::Elements;
use crate::{Error, Result, Type};

/// The key of the metadata that names a type which the Arrow type does not show.
pub(super) const TYPE_NOTE: &str = "everview.type";

/// The Arrow field in which users see a column of `ty`.
pub fn exported_field(name: &str, ty: &Type) -> Field {
    let (arrow, note) = match ty {
        Type::Text => (DataType::Utf8, None),
        Type::Json => (DataType::Utf8, Some("json")),
        Type::Uuid => (DataType::Utf8, Some("uuid")),
        Type::Blob => (DataType::Binary, None),
        Type::List(element) => (DataType::List(exported_field("item", element).into()), None),
        // Arrow has no map whose keys are of the null type.
        Type::Map(pair) if pair.0 == Type::Null => {
            return exported_field(name, &Type::map(Type::Int32, pair.1.clone()));
        }
        Type::Map(pair) => {
            let key = exported_field("key", &pair.0).with_nullable(false);
            let entries =
                Field::new_struct("entries", vec![key, exported_field("value", &pair.1)], false);
            (DataType::Map(entries.into(), false), None)
        }
        Type::Struct(fields) => {
            let fields = fields.iter().zip(1..).map(|(field, position)| match ty.is_tuple() {
                true => exported_field(&format!("element{position}"), &field.ty),
                false => exported_field(&field.name, &field.ty),
            });
            (DataType::Struct(fields.collect()), ty.is_tuple().then_some("tuple"))
        }
        other => (other.arrow(), None),
    };
    let field = Field::new(name, arrow, true);
    match note {
        Some(note) => field.with_metadata(HashMap::from([(TYPE_NOTE.to_owned(), note.to_owned())])),
        None => field,
    }
}

/// An array of the engine's as one of its [`exported_field`]. It must hold less than 2 GB of text.
pub fn export(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let nulls = || array.nulls().cloned();
    let elements = |field: &Field| -> Result<(OffsetBuffer<i32>, ArrayRef)> {
        let Elements { values, lengths, .. } = Elements::of(array)?;
        Ok((OffsetBuffer::from_lengths(lengths), export(&values, field)?))
    };
    Ok(match (array.data_type(), field.data_type()) {
        (DataType::LargeUtf8 | DataType::LargeBinary, _) => with_short_offsets(array)?,
        (DataType::Decimal128(..), DataType::Utf8) => {
            with_short_offsets(&cast_array(array, &Type::Uuid, &Type::Text).0)?
        }
        (DataType::Null, exported) => arrow_array::new_null_array(exported, array.len()),
        (_, DataType::List(element)) => {
            let (offsets, values) = elements(element)?;
            Arc::new(ListArray::try_new(element.clone(), offsets, values, nulls())?)
        }
        (_, DataType::Map(entry, _)) => {
            let (offsets, entries) = elements(entry)?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                entries.as_struct().clone(),
                nulls(),
                false,
            )?)
        }
        (_, DataType::Struct(fields)) => {
            let columns = array.as_struct().columns().iter().zip(fields);
            let columns =
                columns.map(|(column, field)| export(column, field)).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), columns, nulls())?)
        }
        _ => array.clone(),
    })
}

fn with_short_offsets(array: &ArrayRef) -> Result<ArrayRef> {
    let offsets = bytes(array).0;
    let (start, length) = (offsets[0], offsets[array.len()] - offsets[0]);
    if length > i32::MAX.into() {
        return Err(Error::limit("a batch holds more than 2 GB of text in one column"));
    }
    let offsets = OffsetBuffer::new(offsets.iter().map(|end| (end - start) as i32).collect());
    let part = |data: &Buffer| data.slice_with_length(start as usize, length as usize);
    let nulls = array.nulls().cloned();
    Ok(match array.as_string_opt::<i64>() {
        Some(text) => Arc::new(StringArray::try_new(offsets, part(text.values()), nulls)?),
        None => {
            Arc::new(BinaryArray::try_new(offsets, part(array.as_binary::<i64>().values()), nulls)?)
        }
    })
}
