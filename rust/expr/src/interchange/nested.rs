//! Lists, structs and maps on their way in. Their items are converted as whole columns are.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::{Refusal, copy, import_chunk, refuse_first, type_of};
use crate::nested::cast::field_sources;
use crate::nested::{Elements, check_keys, field_of, structs_as_maps};
use crate::{Type, Value, list_array, struct_array};

/// `chunk` as an array of the nested type `ty`, which shares no memory with it.
pub(super) fn import(chunk: &ArrayRef, ty: &Type) -> Result<ArrayRef, Refusal> {
    let nulls = chunk.nulls().map(|nulls| nulls.iter().collect::<NullBuffer>());
    let from = type_of(chunk.data_type())?;
    match (&from, ty) {
        (Type::List(_), Type::List(_)) | (Type::List(_) | Type::Map(_), Type::Map(_)) => {
            let Elements { values, lengths, owners } = elements(chunk)?;
            let values = match values.as_struct_opt().filter(|_| matches!(from, Type::Map(_))) {
                Some(entries) => import_entries(entries.columns(), ty),
                None => import_whole(&values, &ty.element().unwrap_or(Type::Null)),
            };
            let values = values.map_err(|refusal| match refusal {
                Refusal::Value { row, value } => {
                    Refusal::Value { row: owners[row] as usize, value }
                }
                other => other,
            })?;
            let lists = list_array(ty, lengths, values, nulls);
            if matches!(ty, Type::Map(_)) {
                refuse_first(chunk, |row| check_keys(Value::at(&lists, row).items()).is_err())?;
            }
            Ok(lists)
        }
        (Type::Struct(fields), Type::Struct(wanted)) => {
            let Some(sources) = field_sources(&from, ty) else { return mismatch(chunk, ty) };
            let mut dropped = vec![true; fields.len()];
            sources.iter().flatten().for_each(|&source| dropped[source] = false);
            for index in (0..fields.len()).filter(|&index| dropped[index]) {
                let nulls = field_of(chunk, index).logical_nulls();
                refuse_first(chunk, |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))?;
            }
            let columns = wanted.iter().zip(sources).map(|(field, source)| match source {
                Some(source) => import_whole(&field_of(chunk, source), &field.ty),
                None => Ok(new_null_array(&field.ty.arrow(), chunk.len())),
            });
            Ok(struct_array(ty, columns.collect::<Result<_, _>>()?, nulls))
        }
        (Type::Struct(fields), Type::Map(pair)) if pair.0 == Type::Text => {
            let columns = (0..fields.len()).map(|at| import_whole(&field_of(chunk, at), &pair.1));
            let columns = columns.collect::<Result<Vec<_>, _>>()?;
            Ok(structs_as_maps(chunk, fields, &columns, ty))
        }
        _ => mismatch(chunk, ty),
    }
}

fn mismatch(chunk: &ArrayRef, ty: &Type) -> Result<ArrayRef, Refusal> {
    refuse_first(chunk, |_| true).map(|()| new_null_array(&ty.arrow(), chunk.len()))
}

fn import_whole(array: &ArrayRef, ty: &Type) -> Result<ArrayRef, Refusal> {
    if array.is_empty() {
        return Ok(arrow_array::new_empty_array(&ty.arrow()));
    }
    Ok(copy(&[import_chunk(array, ty)?], ty, array.len())?)
}

/// Arrow's maps may call their keys and values anything.
fn import_entries(columns: &[ArrayRef], map: &Type) -> Result<ArrayRef, Refusal> {
    let entry = map.element().unwrap_or(Type::Null);
    let columns =
        columns.iter().zip(entry.fields()).map(|(column, it)| import_whole(column, &it.ty));
    Ok(struct_array(&entry, columns.collect::<Result<_, _>>()?, None))
}

/// The elements of a list or map array in any of Arrow's layouts.
fn elements(chunk: &ArrayRef) -> Result<Elements, Refusal> {
    let gather = |values: &dyn Array, range: &dyn Fn(usize) -> Range<usize>| {
        let ranges = (0..chunk.len()).map(|row| if chunk.is_null(row) { 0..0 } else { range(row) });
        Elements::gather(values, ranges.collect())
    };
    let between = |ends: &[i32], row: usize| ends[row] as usize..ends[row + 1] as usize;
    Ok(match chunk.data_type() {
        DataType::LargeList(_) => Elements::of(chunk)?,
        DataType::List(_) => {
            let lists = chunk.as_list::<i32>();
            gather(lists.values(), &|row| between(lists.value_offsets(), row))?
        }
        DataType::Map(..) => {
            gather(chunk.as_map().entries(), &|row| between(chunk.as_map().value_offsets(), row))?
        }
        DataType::FixedSizeList(_, size) => {
            let size = *size as usize;
            gather(chunk.as_fixed_size_list().values(), &|row| row * size..(row + 1) * size)?
        }
        DataType::ListView(element) | DataType::LargeListView(element) => {
            Elements::of(&arrow_cast::cast(chunk, &DataType::LargeList(element.clone()))?)?
        }
        other => Err(crate::Error::unsupported(format_args!("the Arrow type {other}")))?,
    })
}
