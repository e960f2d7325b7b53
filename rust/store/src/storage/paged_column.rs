//! A column in pages, which together are an Arrow IPC stream: the schema, a record batch for each
//! few kilobytes of values, and the end marker.

use std::collections::HashMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, RecordBatch, new_empty_array};
use arrow_buffer::Buffer;
use arrow_ipc::MetadataVersion;
use arrow_ipc::convert::try_schema_from_ipc_buffer;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use everview_expr::Result;

use crate::batch::column::value_bytes;
use crate::storage::extent::{Extent, PageWriter};
use crate::storage::piece::{Form, Paged, Piece};
use crate::take;

/// Enough for the widest value, so that a page is used where it was read.
const ALIGNMENT: usize = 16;
/// The marker and the length that come before a message's metadata.
const PREFIX_BYTES: usize = 8;

pub(crate) type ColumnPiece = Piece<ArrayRef>;

/// Whether so many `rows` that take `bytes` are longer than any number. Such text is mostly read
/// for the few rows of a result, and seldom scanned.
pub(crate) fn is_wide(bytes: usize, rows: usize) -> bool {
    bytes > rows * size_of::<i128>()
}

/// Writes a column that comes in `parts`, of which there is at least one.
pub(crate) fn write_parts(
    parts: impl Iterator<Item = Result<ArrayRef>>,
    output: &mut PageWriter,
) -> Result<()> {
    let mut open: Option<(SchemaRef, StreamWriter<Vec<u8>>)> = None;
    let end_page = |stream: &mut StreamWriter<Vec<u8>>, output: &mut PageWriter, rows| {
        output.page(stream.get_ref(), rows).map(|()| stream.get_mut().clear())
    };
    for part in parts {
        let part = part?;
        let (schema, stream) = match &mut open {
            Some(open) => open,
            none => {
                let schema = schema_of(part.data_type());
                let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
                let mut stream = StreamWriter::try_new_with_options(Vec::new(), &schema, options)?;
                end_page(&mut stream, output, 0)?;
                none.insert((Arc::new(schema), stream))
            }
        };
        let usual_rows = part.len().div_ceil(value_bytes(&part).div_ceil(output.page_bytes).max(1));
        let mut start = 0;
        while start < part.len() {
            let mut page = part.slice(start, usual_rows.min(part.len() - start));
            while page.len() > 1 && value_bytes(&page) > 2 * output.page_bytes {
                page = page.slice(0, page.len() / 2);
            }
            let rows = page.len();
            stream.write(&RecordBatch::try_new(schema.clone(), vec![page])?)?;
            end_page(stream, output, rows)?;
            start += rows;
        }
    }
    let Some((_, stream)) = &mut open else { return Ok(()) };
    stream.finish()?;
    end_page(stream, output, 0)
}

/// Arrow's readers check values, but panic on lengths and offsets that are out of range.
fn unless_it_panics<T>(read: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(read)).ok()?
}

fn schema(extent: &Extent) -> Result<SchemaRef> {
    let (promise, rows) = (extent.promised.get(), extent.footer()?.items());
    if promise.is_some_and(|promise| promise.rows != rows) {
        return Err(extent.damage("a column has another length than its segment"));
    }
    let promised = promise.and_then(|promise| promise.data_type.as_ref());
    let is_as_promised = |schema: &Schema| match &schema.fields()[..] {
        [only] => promised.is_none_or(|promised| promised.equals_datatype(only.data_type())),
        _ => false,
    };
    extent.page(0, |page| {
        let schema = unless_it_panics(|| try_schema_from_ipc_buffer(&page).ok())
            .filter(is_as_promised)
            .ok_or_else(|| extent.damage("a column does not have the Arrow schema of its type"))?;
        // Nested fields get the names that the engine's own arrays have.
        Ok(promised.map_or(schema, schema_of))
    })
}

fn schema_of(data_type: &DataType) -> Schema {
    Schema::new(vec![Field::new("values", data_type.clone(), true)])
}

/// The values in `bytes`, which are those of `page`.
fn decode(extent: &Extent, schema: &SchemaRef, page: usize, bytes: &Buffer) -> Result<ArrayRef> {
    let decoded = || {
        let (prefix, rest) = bytes.split_first_chunk::<PREFIX_BYTES>()?;
        let metadata = u32::from_le_bytes(*prefix.last_chunk()?) as usize;
        let message = arrow_ipc::root_as_message(rest.get(..metadata)?).ok()?;
        let (header, body) =
            (message.header_as_record_batch()?, bytes.slice(PREFIX_BYTES + metadata));
        let (schema, version) = (schema.clone(), message.version());
        arrow_ipc::reader::read_record_batch(&body, header, schema, &HashMap::new(), None, &version)
            .ok()?
            .into_parts()
            .1
            .pop()
    };
    let (footer, promise) = (extent.footer()?, extent.promised.get());
    let is_as_promised = |values: &ArrayRef| {
        let weights = values.as_primitive_opt::<Int64Type>();
        let weights = weights.filter(|_| promise.is_some_and(|promise| promise.is_positive));
        values.len() == footer.first_item(page + 1) - footer.first_item(page)
            && weights.is_none_or(|weights| weights.values().iter().all(|&weight| weight > 0))
    };
    let values = unless_it_panics(decoded).filter(is_as_promised);
    values.ok_or_else(|| extent.damage("a page is not the Arrow record batch that it should be"))
}

fn cached_page(extent: &Extent, page: usize) -> Result<Arc<ArrayRef>> {
    extent.page(page, |bytes| decode(extent, &schema(extent)?, page, &bytes))
}

fn joined(extent: &Extent, mut parts: Vec<ArrayRef>) -> Result<ArrayRef> {
    Ok(match parts.len() {
        0 => new_empty_array(schema(extent)?.field(0).data_type()),
        1 => parts.remove(0),
        _ => arrow_select::concat::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
    })
}

fn read_rows(extent: &Extent, rows: Range<usize>) -> Result<ArrayRef> {
    let (footer, schema) = (extent.footer()?, schema(extent)?);
    let pages = footer.pages_of(&rows);
    let part = |(page, bytes): (usize, Result<Buffer>)| {
        let (values, first) = (decode(extent, &schema, page, &bytes?)?, footer.first_item(page));
        let (start, end) = (rows.start.max(first), rows.end.min(first + values.len()));
        Ok(values.slice(start - first, end - start))
    };
    joined(extent, pages.clone().zip(extent.scan(pages)).map(part).collect::<Result<_>>()?)
}

/// Visits each page once, and holds one at a time.
fn gather_rows(extent: &Extent, rows: &[u32]) -> Result<ArrayRef> {
    if !rows.is_sorted() {
        let mut order: Vec<(u32, u32)> = rows.iter().copied().zip(0..).collect();
        order.sort_unstable();
        let mut positions = vec![0; rows.len()];
        (0..).zip(&order).for_each(|(sorted, &(_, asked))| positions[asked as usize] = sorted);
        let sorted: Vec<u32> = order.iter().map(|&(row, _)| row).collect();
        return take(&gather_rows(extent, &sorted)?, &positions);
    }
    let (footer, mut parts, mut rest) = (extent.footer()?, Vec::new(), rows);
    if rows.last().is_some_and(|&last| last as usize >= footer.items()) {
        return Err(extent.damage("a row is missing"));
    }
    while let Some(&row) = rest.first() {
        let page = footer.page_of(row as usize);
        let (values, first) = (cached_page(extent, page)?, footer.first_item(page) as u32);
        let here = rest.partition_point(|&row| ((row - first) as usize) < values.len());
        parts.push(take(&values, &Vec::from_iter(rest[..here].iter().map(|row| row - first)))?);
        rest = &rest[here..];
    }
    joined(extent, parts)
}

impl Paged for ArrayRef {
    fn is_seldom_read(&self) -> bool {
        is_wide(value_bytes(&**self), self.len())
    }

    fn write(&self, output: &mut PageWriter) -> Result<()> {
        write_parts([Ok(self.clone())].into_iter(), output)
    }

    fn read(extent: &Extent) -> Result<Self> {
        read_rows(extent, 0..extent.footer()?.items())
    }
}

impl Form<'_, ArrayRef> {
    #[inline]
    pub fn slice(&self, rows: Range<usize>) -> Result<ArrayRef> {
        match self {
            Self::Memory(whole) if rows.len() == whole.len() => Ok(ArrayRef::clone(whole)),
            Self::Memory(whole) => Ok(whole.slice(rows.start, rows.len())),
            Self::Pages(extent) => read_rows(extent, rows),
        }
    }

    /// What `read` makes of all its `len` values.
    #[inline]
    pub fn with_whole<T>(
        &self,
        len: usize,
        read: impl FnOnce(&dyn Array) -> Result<T>,
    ) -> Result<T> {
        let paged;
        read(match self {
            Self::Memory(whole) => &***whole,
            Self::Pages(extent) => {
                paged = read_rows(extent, 0..len)?;
                &*paged
            }
        })
    }

    pub fn gather(&self, rows: &[u32]) -> Result<ArrayRef> {
        match self {
            Self::Memory(whole) => take(whole, rows),
            Self::Pages(extent) => gather_rows(extent, rows),
        }
    }
}
