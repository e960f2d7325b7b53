//! Arrays of lists, structs and maps.
//!
//! What lies under a NULL list or struct is arbitrary, and a sliced list array still holds the
//! elements of the rows that were cut off. Neither may be evaluated.

pub(crate) mod cast;
pub(crate) mod text;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, LargeListArray, StructArray, UInt64Array};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_select::nullif::nullif;
use arrow_select::take::take;

use crate::kernel::{IN_RANGE, Outcome};
use crate::{Error, Field, Result, Type, Value, array_of};

/// An array of the list or map type `ty`, whose rows take so many of `elements` each, in turn.
pub fn list_array(
    ty: &Type,
    lengths: impl IntoIterator<Item = usize>,
    elements: ArrayRef,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let offsets = OffsetBuffer::from_lengths(lengths);
    Arc::new(LargeListArray::new(ty.arrow_element(), offsets, elements, nulls))
}

/// An array of the struct type `ty`, with one of `columns` for each field.
pub fn struct_array(ty: &Type, columns: Vec<ArrayRef>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(StructArray::new(ty.arrow_fields(), columns, nulls))
}

/// Where a row's elements are. A NULL has none.
pub(crate) fn range(lists: &LargeListArray, row: usize) -> Range<usize> {
    let offsets = lists.value_offsets();
    if lists.is_null(row) { 0..0 } else { offsets[row] as usize..offsets[row + 1] as usize }
}

/// One field of each struct, NULL where the struct is.
pub(crate) fn field_of(structs: &dyn Array, index: usize) -> ArrayRef {
    let column = structs.as_struct().column(index);
    match structs.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => nullif(column, &BooleanArray::new(!nulls.inner(), None)).expect(IN_RANGE),
        None => column.clone(),
    }
}

/// Each of `structs` as a value of `map`, from the name of each of its `fields` to what that has
/// in `columns`.
pub(crate) fn structs_as_maps(
    structs: &dyn Array,
    fields: &[Field],
    columns: &[ArrayRef],
    map: &Type,
) -> ArrayRef {
    let entry = |row, (field, column): (&Field, &ArrayRef)| {
        Value::Struct([Value::Text(field.name.as_str().into()), Value::at(column, row)].into())
    };
    let maps = (0..structs.len()).map(|row| match structs.is_null(row) {
        true => Value::Null,
        false => Value::List(fields.iter().zip(columns).map(|it| entry(row, it)).collect()),
    });
    array_of(map, &maps.collect::<Vec<_>>())
}

/// The elements of some lists, one list after another.
pub(crate) struct Elements {
    pub values: ArrayRef,
    /// For each list, the number of its elements.
    pub lengths: Vec<usize>,
    /// For each element, the row of its list.
    pub owners: Vec<u32>,
}

impl Elements {
    pub fn of(lists: &dyn Array) -> Result<Self> {
        let lists = lists.as_list::<i64>();
        Self::gather(lists.values(), (0..lists.len()).map(|row| range(lists, row)).collect())
    }

    /// The lists that are these `ranges` of `values`.
    pub fn gather(values: &dyn Array, ranges: Vec<Range<usize>>) -> Result<Self> {
        let lengths: Vec<usize> = ranges.iter().map(Range::len).collect();
        if lengths.iter().sum::<usize>() > i32::MAX as usize {
            return Err(Error::limit(format!("a batch has more than {} list elements", i32::MAX)));
        }
        let owners =
            (0..).zip(&lengths).flat_map(|(row, &n)| std::iter::repeat_n(row, n)).collect();
        let positions = ranges.into_iter().flatten().map(|position| position as u64);
        let values = take(values, &UInt64Array::from_iter_values(positions), None)?;
        Ok(Self { values, lengths, owners })
    }
}

/// Checks that `entries` make a map.
pub(crate) fn check_keys(entries: &[Value]) -> Outcome<()> {
    let keys = entries.iter().map(|entry| entry.items().first().filter(|key| !key.is_null()));
    let mut keys: Vec<&Value> = keys.collect::<Option<_>>().ok_or("a map's key cannot be NULL")?;
    keys.sort_by(|a, b| a.order(b));
    match keys.windows(2).any(|pair| pair[0].order(pair[1]).is_eq()) {
        true => Err("a map's keys must be distinct".into()),
        false => Ok(()),
    }
}
