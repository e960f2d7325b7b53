//! A batch as bytes with no schema and no padding, for the log: `docs/format.md` specifies them.
//!
//! An Arrow IPC message would take longer to build than a one-row commit takes in all.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, downcast_primitive_array, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use everview_expr::{Error, ErrorKind, Result, Type};

use crate::Batch;

const _: () = assert!(cfg!(target_endian = "little"), "values are written as they lie in memory");

/// Bytes in the making. Once they would pass a limit, nothing more is added.
pub struct CompactWriter {
    bytes: Vec<u8>,
    /// `None` once the limit was passed.
    room: Option<usize>,
}

impl CompactWriter {
    /// Adds at most `limit` bytes to `bytes`.
    pub fn new(bytes: Vec<u8>, limit: u32) -> Self {
        Self { bytes, room: Some(limit as usize) }
    }

    /// Whether the limit was passed.
    pub fn is_full(&self) -> bool {
        self.room.is_none()
    }

    /// The bytes, unless the limit was passed.
    pub fn finish(self) -> Option<Vec<u8>> {
        self.room.map(|_| self.bytes)
    }

    /// Adds bytes as they are.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.room = self.room.and_then(|room| room.checked_sub(bytes.len()));
        if self.room.is_some() {
            self.bytes.extend_from_slice(bytes);
        }
    }

    /// Adds a count.
    pub fn count(&mut self, count: usize) {
        match u32::try_from(count) {
            Ok(count) => self.bytes(&count.to_le_bytes()),
            Err(_) => self.room = None,
        }
    }

    /// Adds text, after its length.
    pub fn text(&mut self, text: &str) {
        self.count(text.len());
        self.bytes(text.as_bytes());
    }

    /// Adds the rows and weights of `batch`.
    pub fn batch(&mut self, batch: &Batch) {
        self.count(batch.len());
        self.bytes(batch.weights.inner());
        batch.columns.iter().for_each(|column| self.column(column));
    }

    fn column(&mut self, array: &dyn Array) {
        if self.is_full() || array.data_type().is_null() {
            return;
        }
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        self.bytes(&[nulls.is_some().into()]);
        if let Some(nulls) = nulls {
            self.bits(nulls.inner());
        }
        downcast_primitive_array!(
            array => self.bytes(array.values().inner()),
            DataType::Boolean => self.bits(array.as_boolean().values()),
            DataType::LargeUtf8 => {
                let text = array.as_string::<i64>();
                let range = self.lengths(text.offsets());
                self.bytes(&text.value_data()[range]);
            }
            DataType::LargeBinary => {
                let blobs = array.as_binary::<i64>();
                let range = self.lengths(blobs.offsets());
                self.bytes(&blobs.value_data()[range]);
            }
            DataType::LargeList(_) => {
                let lists = array.as_list::<i64>();
                let range = self.lengths(lists.offsets());
                self.column(&lists.values().slice(range.start, range.len()));
            }
            _ => array.as_struct().columns().iter().for_each(|field| self.column(field)),
        );
    }

    fn bits(&mut self, bits: &BooleanBuffer) {
        self.bytes(&bits.sliced()[..bits.len().div_ceil(8)]);
    }

    /// Adds the length of each value, and gives the range that they cover.
    fn lengths(&mut self, offsets: &OffsetBuffer<i64>) -> std::ops::Range<usize> {
        offsets.lengths().for_each(|length| self.count(length));
        offsets[0] as usize..offsets[offsets.len() - 1] as usize
    }
}

/// What is left to read of the bytes from a [`CompactWriter`].
pub struct CompactReader<'a>(pub &'a [u8]);

fn malformed(fault: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, format!("a record is malformed: {fault}"))
}

impl<'a> CompactReader<'a> {
    /// The next `len` bytes.
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| malformed("it ends early"))
    }

    /// The next `N` bytes.
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N)?.try_into().map_err(malformed)
    }

    /// The next count.
    pub fn count(&mut self) -> Result<usize> {
        Ok(u32::from_le_bytes(self.array()?) as usize)
    }

    /// The next text.
    pub fn text(&mut self) -> Result<&'a str> {
        let len = self.count()?;
        str::from_utf8(self.bytes(len)?).map_err(malformed)
    }

    /// The next batch, whose columns have `types`.
    pub fn batch<'t>(&mut self, types: impl IntoIterator<Item = &'t Type>) -> Result<Batch> {
        let rows = self.count()?;
        let weights = self.buffer(rows * size_of::<i64>())?;
        let columns = types.into_iter().map(|ty| self.column(&ty.arrow(), rows).map(make_array));
        Ok(Batch::new(columns.collect::<Result<Vec<ArrayRef>>>()?, weights))
    }

    fn column(&mut self, ty: &DataType, rows: usize) -> Result<ArrayData> {
        let mut data = ArrayData::builder(ty.clone()).len(rows);
        if !ty.is_null() && self.array()? == [1] {
            let valid = BooleanBuffer::new(self.buffer(rows.div_ceil(8))?, 0, rows);
            data = data.nulls(Some(NullBuffer::new(valid)));
        }
        let data = match ty {
            DataType::Null => data,
            DataType::Boolean => data.add_buffer(self.buffer(rows.div_ceil(8))?),
            DataType::LargeUtf8 | DataType::LargeBinary => {
                let (offsets, total) = self.offsets(rows)?;
                data.add_buffer(offsets).add_buffer(self.buffer(total)?)
            }
            DataType::LargeList(element) => {
                let (offsets, total) = self.offsets(rows)?;
                data.add_buffer(offsets).add_child_data(self.column(element.data_type(), total)?)
            }
            DataType::Struct(fields) => {
                let fields = fields.iter().map(|field| self.column(field.data_type(), rows));
                data.child_data(fields.collect::<Result<_>>()?)
            }
            _ => data.add_buffer(self.buffer(rows * ty.primitive_width().unwrap_or(0))?),
        };
        data.build().map_err(malformed)
    }

    fn buffer(&mut self, len: usize) -> Result<Buffer> {
        self.bytes(len).map(Buffer::from_slice_ref)
    }

    /// The offsets of `rows` values, and their total length.
    fn offsets(&mut self, rows: usize) -> Result<(Buffer, usize)> {
        let lengths = (0..rows).map(|_| self.count()).collect::<Result<Vec<_>>>()?;
        let total = lengths.iter().sum();
        Ok((OffsetBuffer::<i64>::from_lengths(lengths).into_inner().into_inner(), total))
    }
}
