//! Reads a table's columns from Arrow's C data interface, where they are of the usual flat types.
//!
//! Arrow's own reader serves every layout, and first builds a description of each column.

#![expect(unsafe_code, reason = "it reads raw pointers; see docs/architecture.md")]

use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::ffi::FFI_ArrowArray;
use arrow_array::{ArrayRef, GenericStringArray, OffsetSizeTrait};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{DataType, Fields};
use everview_expr::interchange::primitive_array;

use crate::validate::is_text;

/// The checked columns of `table`, which share its memory, unless one needs Arrow's reader.
pub fn flat_columns(table: &Arc<FFI_ArrowArray>, fields: &Fields) -> Option<Vec<ArrayRef>> {
    let is_plain = table.offset() == 0
        && table.null_count_opt() == Some(0)
        && table.num_children() == fields.len()
        && !table.is_empty();
    let mut columns = Vec::with_capacity(is_plain.then_some(fields.len())?);
    for (at, field) in fields.iter().enumerate() {
        let column = Foreign { array: table.child(at), owner: table };
        let is_whole = column.array.len() == table.len();
        columns.push(is_whole.then(|| column.read(field.data_type()))??);
    }
    Some(columns)
}

struct Foreign<'a> {
    array: &'a FFI_ArrowArray,
    owner: &'a Arc<FFI_ArrowArray>,
}

impl Foreign<'_> {
    fn read(&self, data_type: &DataType) -> Option<ArrayRef> {
        match (data_type, self.array.num_buffers()) {
            (DataType::Utf8, 3) => self.text::<i32>(),
            (DataType::LargeUtf8, 3) => self.text::<i64>(),
            (_, 2) => {
                let values = self.items(data_type.primitive_width()?, self.array.len())?;
                primitive_array(data_type.clone(), values, self.nulls()?).ok()
            }
            _ => None,
        }
    }

    fn text<O: OffsetSizeTrait>(&self) -> Option<ArrayRef> {
        let offsets = ScalarBuffer::<O>::from(self.items(size_of::<O>(), self.array.len() + 1)?);
        let bytes = self.bytes(2, 0, offsets.last()?.to_usize()?)?;
        let nulls = is_text(&offsets, &bytes).then(|| self.nulls())??;
        // SAFETY: `is_text` has checked both, and there is a validity bit for each value.
        Some(Arc::new(unsafe {
            GenericStringArray::new_unchecked(OffsetBuffer::new_unchecked(offsets), bytes, nulls)
        }))
    }

    fn nulls(&self) -> Option<Option<NullBuffer>> {
        let (offset, len) = (self.array.offset(), self.array.len());
        if self.array.null_count_opt() == Some(0) {
            return Some(None);
        }
        let bits = self.bytes(0, 0, offset.checked_add(len)?.div_ceil(8))?;
        let nulls = NullBuffer::new(BooleanBuffer::new(bits, offset, len));
        let is_as_stated = self.array.null_count_opt().is_none_or(|it| it == nulls.null_count());
        is_as_stated.then_some(Some(nulls))
    }

    /// Its `count` values or offsets, if they are aligned.
    fn items(&self, width: usize, count: usize) -> Option<Buffer> {
        let (start, len) = (self.array.offset().checked_mul(width)?, count.checked_mul(width)?);
        self.bytes(1, start, len).filter(|items| items.as_ptr().addr().is_multiple_of(width))
    }

    fn bytes(&self, buffer: usize, start: usize, len: usize) -> Option<Buffer> {
        isize::try_from(start.checked_add(len)?).ok()?;
        let buffer = NonNull::new(self.array.buffer(buffer).cast_mut())?;
        // SAFETY: the producer vouches for its buffers' sizes, and frees none before `owner` goes.
        Some(unsafe { Buffer::from_custom_allocation(buffer.add(start), len, self.owner.clone()) })
    }
}
