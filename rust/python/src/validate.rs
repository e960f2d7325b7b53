//! Checks foreign Arrow data before any kernel trusts it.

use arrow_buffer::ArrowNativeType;
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};

/// Checks a table, or one column of it.
pub fn validate(data: &ArrayData) -> Result<(), ArrowError> {
    data.validate()?;
    match data.data_type() {
        DataType::Struct(_) => data.child_data().iter().try_for_each(validate_values),
        _ => validate_values(data),
    }
}

fn validate_values(column: &ArrayData) -> Result<(), ArrowError> {
    column.validate_nulls()?;
    match column.data_type() {
        DataType::Utf8 if !column.is_empty() => validate_text::<i32>(column),
        DataType::LargeUtf8 if !column.is_empty() => validate_text::<i64>(column),
        _ => {
            column.validate_values()?;
            column.child_data().iter().try_for_each(ArrayData::validate_full)
        }
    }
}

/// Reads only the column's own bytes. Arrow's check also reads all those before a slice, which
/// would make one row cut from a large table cost as much as the table.
fn validate_text<Offset: ArrowNativeType>(column: &ArrayData) -> Result<(), ArrowError> {
    let offsets = &column.buffer::<Offset>(0)[..=column.len()];
    if is_text(offsets, &column.buffers()[1]) {
        return Ok(());
    }
    Err(ArrowError::InvalidArgumentError("a text column has bad offsets or is not UTF-8".into()))
}

/// Whether `offsets`, of which there is at least one, cut UTF-8 values out of `bytes`.
pub fn is_text<Offset: ArrowNativeType>(offsets: &[Offset], bytes: &[u8]) -> bool {
    let (start, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    let text = bytes.get(start..end).and_then(|bytes| str::from_utf8(bytes).ok());
    let splits = |text: &str| {
        text.is_ascii() || offsets.iter().all(|at| text.is_char_boundary(at.as_usize() - start))
    };
    offsets.is_sorted() && text.is_some_and(splits)
}
