//! Columns as plain bits and bytes, for the kernels that care about identity and not meaning.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, LargeBinaryArray, LargeStringArray, NullArray,
    downcast_primitive_array,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use everview_expr::{Error, Result, interchange};

use crate::batch::packing::{Packer, Packing};

/// A borrowed bitmap.
#[derive(Clone, Copy)]
pub(crate) struct Bits<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Bits<'a> {
    fn of(buffer: &'a BooleanBuffer) -> Self {
        Self { bytes: buffer.values(), offset: buffer.offset() }
    }

    #[inline]
    pub fn get(self, row: usize) -> bool {
        let bit = self.offset + row;
        self.bytes[bit / 8] >> (bit % 8) & 1 == 1
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Values<'a> {
    /// Every value is NULL.
    None,
    Bits(Bits<'a>),
    Fixed {
        width: usize,
        bytes: &'a [u8],
    },
    Varying {
        offsets: &'a [i64],
        bytes: &'a [u8],
    },
}

/// Runs `$body` with `$values` as a slice of byte arrays, so that each width gets its own loop.
macro_rules! with_width {
    ($width:expr, $($values:ident = $bytes:expr),+ => $body:expr) => {
        match $width {
            1 => { $(let $values = $bytes.as_chunks::<1>().0;)+ $body }
            2 => { $(let $values = $bytes.as_chunks::<2>().0;)+ $body }
            4 => { $(let $values = $bytes.as_chunks::<4>().0;)+ $body }
            8 => { $(let $values = $bytes.as_chunks::<8>().0;)+ $body }
            _ => { $(let $values = $bytes.as_chunks::<16>().0;)+ $body }
        }
    };
}
pub(crate) use with_width;

/// A borrowed column of a type that is not nested. What lies under a NULL is arbitrary.
#[derive(Clone, Copy)]
pub(crate) struct Column<'a> {
    pub values: Values<'a>,
    pub validity: Option<Bits<'a>>,
}

impl<'a> Column<'a> {
    pub fn of(array: &'a dyn Array) -> Result<Self> {
        let values = downcast_primitive_array!(
            array => Values::Fixed {
                width: width_of(array.values()),
                bytes: array.values().inner(),
            },
            DataType::Null => Values::None,
            DataType::Boolean => Values::Bits(Bits::of(array.as_boolean().values())),
            DataType::LargeUtf8 => {
                let array = array.as_string::<i64>();
                Values::Varying { offsets: array.value_offsets(), bytes: array.value_data() }
            }
            DataType::LargeBinary => {
                let array = array.as_binary::<i64>();
                Values::Varying { offsets: array.value_offsets(), bytes: array.value_data() }
            }
            other => return Err(Error::internal(format!("no column layout for {other}")))
        );
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Self { values, validity: nulls.map(|nulls| Bits::of(nulls.inner())) })
    }

    pub fn all(arrays: &'a [ArrayRef]) -> Result<Vec<Self>> {
        arrays.iter().map(|array| Self::of(&**array)).collect()
    }

    #[inline]
    pub fn is_valid(&self, row: usize) -> bool {
        self.validity.is_none_or(|validity| validity.get(row))
    }

    /// The bytes of one value, in the machine's order, or `None` for NULL.
    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a [u8]> {
        match self.values {
            _ if !self.is_valid(row) => None,
            Values::None => None,
            Values::Bits(bits) => Some(if bits.get(row) { &[1] } else { &[0] }),
            Values::Fixed { width, bytes } => Some(&bytes[row * width..][..width]),
            Values::Varying { offsets, bytes } => Some(varying(offsets, bytes, row)),
        }
    }

    /// Clears `same[i]` unless the `i`th pair of rows, one here and one in `other`, is identical.
    pub fn compare(
        &self,
        other: &Column,
        pairs: impl Iterator<Item = (usize, usize)>,
        same: &mut [bool],
    ) {
        let pairs = pairs.zip(same);
        let no_nulls = self.validity.is_none() && other.validity.is_none();
        match (self.values, other.values) {
            (Values::Fixed { width, bytes }, Values::Fixed { bytes: others, .. }) if no_nulls => {
                with_width!(width, a = bytes, b = others => {
                    pairs.for_each(|((i, j), same)| *same &= a[i] == b[j]);
                });
            }
            (
                Values::Varying { offsets, bytes },
                Values::Varying { offsets: ends, bytes: others },
            ) if no_nulls => {
                for ((i, j), same) in pairs {
                    *same &= same_bytes(varying(offsets, bytes, i), varying(ends, others, j));
                }
            }
            _ => pairs.for_each(|((i, j), same)| *same &= self.get(i) == other.get(j)),
        }
    }
}

/// The bytes that the values of `array` take, however much more of its buffers it keeps alive.
pub(crate) fn value_bytes(array: &dyn Array) -> usize {
    let varying = |ends: &[i64]| size_of_val(ends) + (ends[ends.len() - 1] - ends[0]) as usize;
    match array.data_type() {
        DataType::LargeUtf8 => varying(array.as_string::<i64>().value_offsets()),
        DataType::LargeBinary => varying(array.as_binary::<i64>().value_offsets()),
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            let ends = lists.value_offsets();
            let (start, end) = (ends[0] as usize, ends[ends.len() - 1] as usize);
            size_of_val(ends) + value_bytes(&lists.values().slice(start, end - start))
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(|it| value_bytes(it)).sum(),
        flat => flat.primitive_width().map_or(array.len() / 8, |width| width * array.len()),
    }
}

fn width_of<T>(_: &[T]) -> usize {
    size_of::<T>()
}

#[inline]
pub(crate) fn varying<'a>(offsets: &[i64], bytes: &'a [u8], row: usize) -> &'a [u8] {
    &bytes[offsets[row] as usize..offsets[row + 1] as usize]
}

/// Keys are often flags and codes, for which calling `memcmp` costs more than comparing.
#[inline]
fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        len if len != b.len() => false,
        len @ 1..=3 => a[0] == b[0] && a[len / 2] == b[len / 2] && a[len - 1] == b[len - 1],
        _ => a == b,
    }
}

/// For each pair of positions, whether that row of `left` is identical to that row of `right`.
pub fn rows_identical(
    left: &[ArrayRef],
    left_rows: &[u32],
    right: &[ArrayRef],
    right_rows: &[u32],
) -> Result<Vec<bool>> {
    let mut same = vec![true; left_rows.len()];
    for (left, right) in left.iter().zip(right) {
        compare_arrays(&**left, &**right, pairs(left_rows, right_rows), &mut same)?;
    }
    Ok(same)
}

/// [`Column::compare`] for arrays of any type. Of nested ones, only the rows compared are packed.
pub(crate) fn compare_arrays(
    left: &dyn Array,
    right: &dyn Array,
    pairs: impl Iterator<Item = (usize, usize)>,
    same: &mut [bool],
) -> Result<()> {
    if !left.data_type().is_nested() {
        Column::of(left)?.compare(&Column::of(right)?, pairs, same);
        return Ok(());
    }
    let (left, right) = (Packer::of(left)?, Packer::of(right)?);
    let (mut a, mut b) = (Vec::new(), Vec::new());
    for ((i, j), same) in pairs.zip(same).filter(|(_, same)| **same) {
        left.write(i, Packing::Exact, &mut a);
        right.write(j, Packing::Exact, &mut b);
        *same = a == b;
        a.clear();
        b.clear();
    }
    Ok(())
}

pub(crate) fn pairs(left: &[u32], right: &[u32]) -> impl Iterator<Item = (usize, usize)> {
    left.iter().zip(right).map(|(&i, &j)| (i as usize, j as usize))
}

#[derive(Clone, Copy)]
enum Layout {
    None,
    Bits,
    Fixed(usize),
    Varying,
}

/// A growing column that can be read while it grows.
pub(crate) struct ColumnBuilder {
    data_type: DataType,
    layout: Layout,
    bytes: MutableBuffer,
    bits: Option<BooleanBufferBuilder>,
    offsets: Vec<i64>,
    /// Absent until the first NULL.
    validity: Option<BooleanBufferBuilder>,
    len: usize,
}

impl ColumnBuilder {
    pub fn new(data_type: DataType) -> Self {
        Self::with_capacity(data_type, 0)
    }

    pub fn with_capacity(data_type: DataType, rows: usize) -> Self {
        let layout = match &data_type {
            DataType::Null => Layout::None,
            DataType::Boolean => Layout::Bits,
            other => other.primitive_width().map_or(Layout::Varying, Layout::Fixed),
        };
        let mut offsets = Vec::new();
        if matches!(layout, Layout::Varying) {
            offsets.reserve(rows + 1);
            offsets.push(0);
        }
        let bytes = if let Layout::Fixed(width) = layout { width * rows } else { 0 };
        // Arrow's own alignment would make the least buffer several cache lines long.
        let (bytes, bits) = (Vec::<i128>::with_capacity(bytes.div_ceil(16)).into(), None);
        Self { data_type, layout, bytes, bits, offsets, validity: None, len: 0 }
    }

    /// Appends a value in the form that [`Column::get`] gives.
    #[inline]
    pub fn push(&mut self, value: Option<&[u8]>) {
        if value.is_none() && self.validity.is_none() {
            self.validity.insert(BooleanBufferBuilder::new(self.len)).append_n(self.len, true);
        }
        if let Some(validity) = &mut self.validity {
            validity.append(value.is_some());
        }
        self.len += 1;
        match (self.layout, value) {
            (Layout::None, _) => {}
            (Layout::Bits, _) => {
                let bits = self.bits.get_or_insert_with(|| BooleanBufferBuilder::new(1));
                bits.append(value == Some(&[1]));
            }
            (Layout::Fixed(width), None) => self.bytes.extend_zeros(width),
            (Layout::Fixed(_), Some(value)) => self.bytes.extend_from_slice(value),
            (Layout::Varying, _) => {
                self.bytes.extend_from_slice(value.unwrap_or_default());
                self.offsets.push(self.bytes.len() as i64);
            }
        }
    }

    /// Appends the values of `column` at `rows`.
    pub fn extend(&mut self, column: &Column, rows: impl Iterator<Item = usize>) {
        match (column.values, column.validity, &self.validity) {
            (Values::Fixed { width, bytes }, None, None) => with_width!(width, values = bytes => {
                for row in rows {
                    self.bytes.extend_from_slice(&values[row]);
                    self.len += 1;
                }
            }),
            _ => rows.for_each(|row| self.push(column.get(row))),
        }
    }

    pub fn view(&self) -> Column<'_> {
        fn bits(builder: &BooleanBufferBuilder) -> Bits<'_> {
            Bits { bytes: builder.as_slice(), offset: 0 }
        }
        let values = match self.layout {
            Layout::None => Values::None,
            Layout::Bits => self.bits.as_ref().map_or(Values::None, |it| Values::Bits(bits(it))),
            Layout::Fixed(width) => Values::Fixed { width, bytes: &self.bytes },
            Layout::Varying => Values::Varying { offsets: &self.offsets, bytes: &self.bytes },
        };
        Column { values, validity: self.validity.as_ref().map(bits) }
    }

    pub fn finish(self) -> Result<ArrayRef> {
        let Self { data_type, bytes, bits, offsets, validity, len, .. } = self;
        let nulls = validity.map(|validity| NullBuffer::new(validity.build()));
        let ends = || OffsetBuffer::new(offsets.into());
        Ok(match data_type {
            DataType::Null => Arc::new(NullArray::new(len)),
            DataType::Boolean => {
                let bits = bits.map_or_else(|| BooleanBuffer::new_unset(0), |bits| bits.build());
                Arc::new(BooleanArray::new(bits, nulls))
            }
            DataType::LargeUtf8 => {
                Arc::new(LargeStringArray::try_new(ends(), bytes.into(), nulls)?)
            }
            DataType::LargeBinary => {
                Arc::new(LargeBinaryArray::try_new(ends(), bytes.into(), nulls)?)
            }
            fixed => interchange::primitive_array(fixed, bytes.into(), nulls)?,
        })
    }
}
