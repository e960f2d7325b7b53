//! Lists and structs as byte strings, so that the kernels for flat columns serve them too.
//!
//! Every item starts with a byte that says whether it is NULL, and a list ends with a third byte,
//! which sorts first. The *exact* packing holds each leaf's bits: two values have the same one if
//! and only if they are identical, and it can be unpacked. The *ordered* packing sorts as the
//! values do, and is the same for values that compare equal.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeBinaryArray, LargeListArray, StructArray};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, FieldRef, Fields};
use everview_expr::{Error, Result};

use crate::batch::column::{Column, ColumnBuilder, Values};
use crate::keys::codec::{Form, escaped, ordered_number};

const END: u8 = 0;
const VALID: u8 = 1;
const NULL: u8 = 2;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Packing {
    Exact,
    Ordered,
}

/// `columns`, with the exact packing in place of each nested one.
pub(crate) fn flattened(columns: &[ArrayRef]) -> Result<Cow<'_, [ArrayRef]>> {
    if !columns.iter().any(|column| column.data_type().is_nested()) {
        return Ok(columns.into());
    }
    let flat = |column: &ArrayRef| match column.data_type().is_nested() {
        true => pack(column, Packing::Exact),
        false => Ok(column.clone()),
    };
    columns.iter().map(flat).collect()
}

/// A blob for each value, and NULL for NULL.
pub(crate) fn pack(array: &dyn Array, packing: Packing) -> Result<ArrayRef> {
    let (packer, mut bytes, mut ends) = (Packer::of(array)?, Vec::new(), vec![0]);
    for row in 0..array.len() {
        packer.write(row, packing, &mut bytes);
        ends.push(bytes.len() as i64);
    }
    let ends = OffsetBuffer::new(ends.into());
    Ok(Arc::new(LargeBinaryArray::try_new(ends, bytes.into(), array.nulls().cloned())?))
}

/// The values of the nested type `data_type` whose exact packings are `blobs`.
pub(crate) fn unpack(blobs: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    let mut unpacker = Unpacker::new(data_type);
    for blob in blobs.as_binary::<i64>() {
        let read = unpacker.read(&mut blob.unwrap_or_default());
        read.ok_or_else(|| Error::internal("a packed value is cut short"))?;
    }
    unpacker.finish()
}

/// Packs single rows of one array.
pub(crate) enum Packer<'a> {
    Leaf(Column<'a>, Form),
    List(&'a LargeListArray, Box<Self>),
    Struct(&'a StructArray, Vec<Self>),
}

impl<'a> Packer<'a> {
    pub fn of(array: &'a dyn Array) -> Result<Self> {
        Ok(if let Some(lists) = array.as_list_opt() {
            Self::List(lists, Box::new(Self::of(lists.values())?))
        } else if let Some(structs) = array.as_struct_opt() {
            let fields = structs.columns().iter().map(|column| Self::of(column));
            Self::Struct(structs, fields.collect::<Result<_>>()?)
        } else {
            Self::Leaf(Column::of(array)?, Form::of(array.data_type()))
        })
    }

    pub fn write(&self, row: usize, packing: Packing, out: &mut Vec<u8>) {
        match self {
            Self::Leaf(column, form) if let Some(value) = column.get(row) => {
                out.push(VALID);
                match (packing, column.values) {
                    (Packing::Exact, Values::Varying { .. }) => {
                        out.extend((value.len() as u64).to_le_bytes());
                        out.extend(value);
                    }
                    (Packing::Exact, _) => out.extend(value),
                    (Packing::Ordered, Values::Varying { .. }) => {
                        out.extend(escaped(value).chain([0, 0]))
                    }
                    (Packing::Ordered, _) => {
                        out.extend(&ordered_number(*form, value).to_be_bytes()[16 - value.len()..]);
                    }
                }
            }
            Self::List(lists, elements) if lists.is_valid(row) => {
                out.push(VALID);
                let offsets = lists.value_offsets();
                (offsets[row]..offsets[row + 1])
                    .for_each(|at| elements.write(at as usize, packing, out));
                out.push(END);
            }
            Self::Struct(structs, fields) if structs.is_valid(row) => {
                out.push(VALID);
                fields.iter().for_each(|field| field.write(row, packing, out));
            }
            _ => out.push(NULL),
        }
    }
}

enum Unpacker {
    /// With the width of a value, unless that varies.
    Leaf(ColumnBuilder, Option<usize>),
    List {
        field: FieldRef,
        lengths: Vec<usize>,
        elements: Box<Self>,
        nulls: NullBufferBuilder,
    },
    Struct {
        fields: Fields,
        columns: Vec<Self>,
        nulls: NullBufferBuilder,
    },
}

impl Unpacker {
    fn new(data_type: &DataType) -> Self {
        let nulls = NullBufferBuilder::new(0);
        match data_type {
            DataType::LargeList(field) => {
                let elements = Box::new(Self::new(field.data_type()));
                Self::List { field: field.clone(), lengths: Vec::new(), elements, nulls }
            }
            DataType::Struct(fields) => {
                let columns = fields.iter().map(|field| Self::new(field.data_type())).collect();
                Self::Struct { fields: fields.clone(), columns, nulls }
            }
            DataType::Boolean => Self::Leaf(ColumnBuilder::new(DataType::Boolean), Some(1)),
            flat => Self::Leaf(ColumnBuilder::new(flat.clone()), flat.primitive_width()),
        }
    }

    /// Takes one value from the start of `bytes`. No bytes at all are NULL.
    fn read(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let valid = bytes.split_off_first() == Some(&VALID);
        match self {
            Self::Leaf(builder, _) if !valid => builder.push(None),
            Self::Leaf(builder, width) => {
                let mut length =
                    || Some(u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?) as usize);
                let length = width.or_else(&mut length)?;
                builder.push(Some(bytes.split_off(..length)?));
            }
            Self::List { lengths, elements, nulls, .. } => {
                let mut length = 0;
                while valid && *bytes.first()? != END {
                    elements.read(bytes)?;
                    length += 1;
                }
                bytes.split_off(..usize::from(valid))?;
                lengths.push(length);
                nulls.append(valid);
            }
            Self::Struct { columns, nulls, .. } => {
                for column in columns {
                    if valid { column.read(bytes)? } else { column.read(&mut &[][..])? }
                }
                nulls.append(valid);
            }
        }
        Some(())
    }

    fn finish(self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Leaf(builder, _) => builder.finish()?,
            Self::List { field, lengths, elements, mut nulls } => {
                let offsets = OffsetBuffer::from_lengths(lengths);
                Arc::new(LargeListArray::try_new(
                    field,
                    offsets,
                    elements.finish()?,
                    nulls.finish(),
                )?)
            }
            Self::Struct { fields, columns, mut nulls } => {
                let columns = columns.into_iter().map(Self::finish).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new(fields, columns, nulls.finish())?)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use everview_expr::{Type, Value, array_of};

    use crate::{Codec, Groups, Workers, rows_identical};

    fn list<const N: usize>(items: [Value; N]) -> Value {
        Value::List(items.into())
    }

    #[test]
    fn nested_keys_sort_as_values_do_and_decode_exactly() {
        let ty = Type::parse("STRUCT(x DOUBLE, s TEXT)[]").unwrap();
        let pair = |x: f64, s: &str| Value::Struct([Value::Float(x), Value::Text(s.into())].into());
        let ascending = [
            list([]),
            list([pair(-1.0, "z")]),
            list([pair(0.0, "")]),
            list([pair(-0.0, "a")]),
            list([pair(0.0, "a"), pair(1.0, "")]),
            list([pair(-0.0, "a"), Value::Null]),
            list([pair(0.0, "a\0")]),
            list([pair(f64::NAN, "")]),
            list([Value::Null]),
            Value::Null,
        ];
        let (columns, codec) = ([array_of(&ty, &ascending)], Codec::ascending(&[ty]));
        let keys = codec.encode(&columns, ascending.len()).unwrap();
        assert!(keys.sorted_positions(Workers::ONE).unwrap().into_iter().eq(0..10));
        assert!(keys.iter().all(|key| codec.prefix(key) == key));
        let decoded = codec.decode(&mut keys.iter().collect::<Vec<_>>()).unwrap();
        for (row, value) in ascending.iter().enumerate() {
            assert!(Value::at(&decoded[0], row).is_identical(value), "{value:?}");
        }
    }

    #[test]
    fn identity_is_bitwise() {
        let values = [0.0, -0.0, 0.0].map(|zero| list([Value::Float(zero)]));
        let columns = [array_of(&Type::list(Type::Float64), &values)];
        assert_eq!(Groups::of(&columns, 3).unwrap().of_row, [0, 1, 0]);
        assert_eq!(rows_identical(&columns, &[0, 0], &columns, &[1, 2]).unwrap(), [false, true]);
    }
}
