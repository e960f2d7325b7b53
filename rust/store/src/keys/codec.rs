//! Encodes rows as byte strings that sort as the rows do, and decodes them exactly.
//!
//! A value is one byte that places NULLs, then its ordered form, inverted if descending. Values
//! that compare equal without being identical, such as `0.0` and `-0.0`, share an ordered form;
//! their exact bits follow the last column, where they break ties. A nested value is two blobs: its
//! ordered packing in its place, and its exact packing after the last column.

use std::borrow::Cow;

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{BooleanBuffer, MutableBuffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use everview_expr::{Error, Result, Type, cancel};

use crate::Keys;
use crate::batch::column::{Column, ColumnBuilder, Values, with_width};
use crate::batch::packing::{Packing, pack, unpack};

const NULL_FIRST: u8 = 0;
const VALID: u8 = 1;
pub(crate) const NULL_LAST: u8 = 2;
const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// How one column sorts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Direction {
    /// Whether greater values come first.
    pub descending: bool,
    /// Whether NULLs come first.
    pub nulls_first: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Signed,
    Unsigned,
    Float,
    Interval,
    /// Zeros are escaped as `00 FF`, and `00 00` ends the value.
    Escaped,
}

impl Form {
    pub fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null | DataType::Boolean => Self::Unsigned,
            DataType::Interval(_) => Self::Interval,
            _ if !data_type.is_primitive() => Self::Escaped,
            _ if data_type.is_floating() => Self::Float,
            _ if data_type.is_unsigned_integer() => Self::Unsigned,
            _ => Self::Signed,
        }
    }
}

struct Part {
    ty: Type,
    form: Form,
    /// The bytes of the ordered form, unless it is escaped.
    width: usize,
    /// All ones if descending.
    mask: u8,
    null: u8,
}

impl Part {
    fn has_exact_suffix(&self) -> bool {
        matches!(self.form, Form::Float | Form::Interval)
    }

    /// The bytes that it takes in every key. An escaped value takes more.
    fn least_bytes(&self) -> usize {
        1 + self.width * (1 + usize::from(self.has_exact_suffix()))
    }

    /// The `mask` for a whole number.
    fn wide_mask(&self) -> u128 {
        u128::from_ne_bytes([self.mask; 16])
    }
}

/// An encoding for rows of given types and directions.
pub struct Codec {
    parts: Vec<Part>,
    /// The position and type of each nested column.
    nested: Vec<(usize, Type)>,
    /// The length of every key, if none can differ.
    width: Option<usize>,
}

impl Codec {
    /// Orders by each column in turn.
    pub fn new(columns: impl IntoIterator<Item = (Type, Direction)>) -> Self {
        let part = |(ty, direction): (Type, Direction)| {
            let form = Form::of(&ty.arrow());
            let width = ty.arrow().primitive_width().unwrap_or(usize::from(ty == Type::Bool));
            let mask = if direction.descending { u8::MAX } else { 0 };
            let null = if direction.nulls_first { NULL_FIRST } else { NULL_LAST };
            Part { ty, form, width, mask, null }
        };
        let (mut parts, mut nested) = (Vec::new(), Vec::new());
        for (mut ty, direction) in columns {
            if ty.is_nested() {
                nested.push((parts.len(), std::mem::replace(&mut ty, Type::Blob)));
            }
            parts.push(part((ty, direction)));
        }
        parts.extend(nested.iter().map(|_| part((Type::Blob, Direction::default()))));
        let width = |part: &Part| (part.form != Form::Escaped).then(|| part.least_bytes());
        Self { width: parts.iter().map(width).sum(), parts, nested }
    }

    /// One array for each part.
    fn flattened<'a>(&self, columns: &'a [ArrayRef]) -> Result<Cow<'a, [ArrayRef]>> {
        let mut flat = Cow::from(columns);
        for &(position, _) in &self.nested {
            flat.to_mut()[position] = pack(&columns[position], Packing::Ordered)?;
        }
        for (nth, &(position, _)) in self.nested.iter().enumerate() {
            let at = self.parts.len() - self.nested.len() + nth;
            flat.to_mut().insert(at, pack(&columns[position], Packing::Exact)?);
        }
        Ok(flat)
    }

    /// Orders by each column in turn, ascending with NULLs last.
    pub fn ascending(types: &[Type]) -> Self {
        Self::new(types.iter().map(|ty| (ty.clone(), Direction::default())))
    }

    /// Encodes the `rows` rows of `columns`. No key is a prefix of another.
    pub fn encode(&self, columns: &[ArrayRef], rows: usize) -> Result<Keys> {
        Self::encode_all(&[(self, columns)], rows)
    }

    /// Gives each row the keys of several codecs, one after another.
    pub fn encode_all(sections: &[(&Self, &[ArrayRef])], rows: usize) -> Result<Keys> {
        if sections.iter().all(|(codec, _)| codec.nested.is_empty()) {
            return Self::encode_flat(sections, rows);
        }
        let flat = sections.iter().map(|(codec, columns)| codec.flattened(columns));
        let flat = flat.collect::<Result<Vec<_>>>()?;
        let sections: Vec<_> =
            sections.iter().zip(&flat).map(|(it, flat)| (it.0, &**flat)).collect();
        Self::encode_flat(&sections, rows)
    }

    fn encode_flat(sections: &[(&Self, &[ArrayRef])], rows: usize) -> Result<Keys> {
        let mut offsets = vec![0; rows + 1];
        let mut fixed = 0;
        for (part, column) in
            sections.iter().flat_map(|(codec, columns)| codec.parts.iter().zip(*columns))
        {
            fixed += part.least_bytes();
            if part.form == Form::Escaped {
                let column = Column::of(column)?;
                let lengths = offsets[1..].iter_mut().enumerate();
                lengths.for_each(|(row, len)| *len += column.get(row).map_or(0, escaped_len));
            }
        }
        // Each row's entry holds its start, and is pushed to its end as the row is written.
        let mut total = 0;
        for offset in &mut offsets[1..] {
            let len = std::mem::replace(offset, total);
            total += len + fixed;
        }
        let mut bytes = vec![0; total];
        for (codec, columns) in sections {
            let columns = Column::all(columns)?;
            for (part, column) in codec.parts.iter().zip(&columns) {
                cancel::check_after(rows)?;
                write_ordered(part, column, &mut bytes, &mut offsets[1..]);
            }
            for (part, column) in
                codec.parts.iter().zip(&columns).filter(|(p, _)| p.has_exact_suffix())
            {
                write_exact(part, column, &mut bytes, &mut offsets[1..]);
            }
        }
        Ok(Keys::between(offsets, bytes))
    }

    /// The start of `key` that this codec wrote.
    #[inline]
    pub fn prefix<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        let len = self.width.or_else(|| self.prefix_len(key));
        len.and_then(|len| key.get(..len)).unwrap_or(key)
    }

    fn prefix_len(&self, key: &[u8]) -> Option<usize> {
        let (mut rest, mut suffix) = (key, 0);
        for part in &self.parts {
            let is_valid = rest.split_off(..1 + part.width)?[0] == VALID;
            if part.form == Form::Escaped && is_valid {
                while next_piece(part, &mut rest)?.1 {}
            }
            suffix += part.width * usize::from(part.has_exact_suffix());
        }
        Some(key.len() - rest.len() + suffix)
    }

    /// Decodes the start of each of `keys`, and leaves in its place what follows.
    pub fn decode(&self, keys: &mut [&[u8]]) -> Result<Vec<ArrayRef>> {
        let (mut columns, mut suffixed) = (Vec::with_capacity(self.parts.len()), Vec::new());
        for (position, part) in self.parts.iter().enumerate() {
            cancel::check_after(keys.len())?;
            require_bytes(keys, 1 + part.width)?;
            if part.form == Form::Escaped || matches!(part.ty, Type::Null | Type::Bool) {
                columns.push(read_one_by_one(part, keys)?);
                continue;
            }
            let has_nulls = keys.iter().any(|key| key[0] != VALID);
            let valid = || BooleanBuffer::collect_bool(keys.len(), |row| keys[row][0] == VALID);
            let nulls = has_nulls.then(|| NullBuffer::new(valid()));
            if part.has_exact_suffix() {
                keys.iter_mut().for_each(|key| *key = &key[1 + part.width..]);
                suffixed.push((position, part, nulls));
            } else {
                columns.push(read_numbers(part, keys, nulls)?);
            }
        }
        for (position, part, nulls) in suffixed {
            require_bytes(keys, part.width)?;
            columns.insert(position, read_numbers(part, keys, nulls)?);
        }
        let packed = columns.split_off(columns.len() - self.nested.len());
        for ((position, ty), packed) in self.nested.iter().zip(packed) {
            columns[*position] = unpack(&packed, &ty.arrow())?;
        }
        Ok(columns)
    }
}

fn cut_short() -> Error {
    Error::internal("a stored key is cut short")
}

fn require_bytes(keys: &[&[u8]], bytes: usize) -> Result<()> {
    if keys.iter().all(|key| key.len() >= bytes) { Ok(()) } else { Err(cut_short()) }
}

pub(crate) fn escaped(value: &[u8]) -> impl Iterator<Item = u8> {
    value.iter().flat_map(|&byte| [byte, u8::MAX].into_iter().take(1 + usize::from(byte == 0)))
}

fn escaped_len(value: &[u8]) -> usize {
    value.len() + value.iter().filter(|&&byte| byte == 0).count() + 2
}

fn write_ordered(part: &Part, column: &Column, bytes: &mut [u8], cursors: &mut [usize]) {
    if let Values::Fixed { width, bytes: values } = column.values {
        return with_width!(width, values = values => {
            for (row, (value, at)) in values.iter().zip(cursors).enumerate() {
                let target = &mut bytes[*at..][..1 + value.len()];
                *at += target.len();
                if column.is_valid(row) {
                    let ordered = ordered_number(part.form, value) ^ part.wide_mask();
                    target[0] = VALID;
                    target[1..].copy_from_slice(&ordered.to_be_bytes()[16 - value.len()..]);
                } else {
                    target[0] = part.null;
                }
            }
        });
    }
    for (row, at) in cursors.iter_mut().enumerate() {
        let Some(value) = column.get(row) else {
            bytes[*at] = part.null;
            *at += 1 + part.width;
            continue;
        };
        let len = if part.form == Form::Escaped { escaped_len(value) } else { part.width };
        bytes[*at] = VALID;
        let target = &mut bytes[*at + 1..][..len];
        match part.form {
            Form::Escaped if len == value.len() + 2 => target[..value.len()].copy_from_slice(value),
            Form::Escaped => {
                target.iter_mut().zip(escaped(value)).for_each(|(to, from)| *to = from);
            }
            form => target.copy_from_slice(&ordered_number(form, value).to_be_bytes()[16 - len..]),
        }
        target.iter_mut().for_each(|byte| *byte ^= part.mask);
        *at += 1 + len;
    }
}

fn write_exact(part: &Part, column: &Column, bytes: &mut [u8], cursors: &mut [usize]) {
    if let Values::Fixed { width, bytes: values } = column.values {
        with_width!(width, values = values => {
            for (row, (value, &at)) in values.iter().zip(&*cursors).enumerate() {
                if column.is_valid(row) {
                    bytes[at..][..value.len()].copy_from_slice(value);
                }
            }
        });
    }
    cursors.iter_mut().for_each(|at| *at += part.width);
}

/// An unsigned number, as wide as `value`, that sorts as `value` does.
#[inline(always)]
pub(crate) fn ordered_number(form: Form, value: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    bytes[..value.len()].copy_from_slice(value);
    let (bits, sign) = (u128::from_le_bytes(bytes), 1 << (8 * value.len() - 1));
    match form {
        Form::Unsigned | Form::Escaped => bits,
        Form::Signed => bits ^ sign,
        Form::Float => {
            let infinity = match value.len() {
                4 => f32::INFINITY.to_bits().into(),
                _ => f64::INFINITY.to_bits().into(),
            };
            match bits & !sign {
                0 => sign,
                magnitude if magnitude > infinity => u128::MAX,
                _ if bits & sign == 0 => bits | sign,
                _ => !bits,
            }
        }
        Form::Interval => {
            let (months, days, nanos) = (bits as i32, (bits >> 32) as i32, (bits >> 64) as i64);
            let days = i128::from(months) * 30 + i128::from(days);
            (days * NANOS_PER_DAY + i128::from(nanos)) as u128 ^ sign
        }
    }
}

/// Takes a number from the start of each of `keys`: its exact suffix, or else its ordered form.
fn read_numbers(part: &Part, keys: &mut [&[u8]], nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    #[inline(always)]
    fn read<const WIDTH: usize>(part: &Part, keys: &mut [&[u8]], values: &mut [u8]) {
        let sign = u128::from(part.form == Form::Signed) << (8 * WIDTH - 1);
        let pairs = values.as_chunks_mut::<WIDTH>().0.iter_mut().zip(keys);
        if part.has_exact_suffix() {
            for (value, key) in pairs {
                value.copy_from_slice(&key[..WIDTH]);
                *key = &key[WIDTH..];
            }
            return;
        }
        for (value, key) in pairs {
            let mut ordered = [0; 16];
            ordered[16 - WIDTH..].copy_from_slice(&key[1..][..WIDTH]);
            let number = u128::from_be_bytes(ordered) ^ part.wide_mask() ^ sign;
            let number = if key[0] == VALID { number } else { 0 };
            value.copy_from_slice(&number.to_le_bytes()[..WIDTH]);
            *key = &key[1 + WIDTH..];
        }
    }
    let mut values = MutableBuffer::from_len_zeroed(keys.len() * part.width);
    match part.width {
        1 => read::<1>(part, keys, &mut values),
        2 => read::<2>(part, keys, &mut values),
        4 => read::<4>(part, keys, &mut values),
        8 => read::<8>(part, keys, &mut values),
        _ => read::<16>(part, keys, &mut values),
    }
    let data = ArrayData::builder(part.ty.arrow()).len(keys.len()).nulls(nulls);
    Ok(make_array(data.add_buffer(values.into()).build()?))
}

/// Takes a value that is not a number from the start of each of `keys`.
fn read_one_by_one(part: &Part, keys: &mut [&[u8]]) -> Result<ArrayRef> {
    let (mut builder, mut value) = (ColumnBuilder::new(part.ty.arrow()), Vec::new());
    for (turn, key) in keys.iter_mut().enumerate() {
        cancel::check_at(turn)?;
        let is_valid = key[0] == VALID;
        value.clear();
        value.extend(key[1..][..part.width].iter().map(|byte| byte ^ part.mask));
        *key = &key[1 + part.width..];
        let mut goes_on = is_valid && part.form == Form::Escaped;
        while goes_on {
            let piece;
            (piece, goes_on) = next_piece(part, key).ok_or_else(cut_short)?;
            value.extend(piece.iter().map(|byte| byte ^ part.mask));
        }
        builder.push(is_valid.then_some(&value));
    }
    builder.finish()
}

/// Takes an escaped value's bytes up to its end or through its next zero, and says if more follow.
#[inline]
fn next_piece<'k>(part: &Part, key: &mut &'k [u8]) -> Option<(&'k [u8], bool)> {
    let zero = memchr::memchr(part.mask, key)?;
    let goes_on = *key.get(zero + 1)? != part.mask;
    let piece = &key[..zero + usize::from(goes_on)];
    *key = &key[zero + 2..];
    Some((piece, goes_on))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{BooleanArray, Float64Array, Int16Array, LargeStringArray};

    use super::*;
    use crate::Workers;

    #[test]
    fn keys_sort_as_values_do_and_decode_exactly() {
        let floats = [f64::NEG_INFINITY, -1.5, 0.0, -0.0, 2.0, f64::INFINITY, -f64::NAN];
        let ascending: [(Type, ArrayRef); 4] = [
            (Type::Int16, Arc::new(Int16Array::from(vec![Some(-300), Some(-1), Some(7), None]))),
            (Type::Bool, Arc::new(BooleanArray::from(vec![Some(false), Some(true), None]))),
            (Type::Float64, Arc::new(Float64Array::from(floats.to_vec()))),
            (Type::Text, Arc::new(LargeStringArray::from(vec!["", "a", "a\0", "a\0b", "aa", "é"]))),
        ];
        for (ty, column) in ascending {
            let (rows, columns) = (column.len(), [column]);
            for descending in [false, true] {
                let codec =
                    Codec::new([(ty.clone(), Direction { descending, nulls_first: descending })]);
                let keys = codec.encode(&columns, rows).unwrap();
                let mut expected: Vec<u32> = (0..rows as u32).collect();
                if descending {
                    expected.reverse();
                    if ty == Type::Float64 {
                        expected.swap(3, 4); // the zeros tie
                    }
                }
                assert_eq!(keys.sorted_positions(Workers::ONE).unwrap(), expected, "{ty}");
                let decoded = codec.decode(&mut keys.iter().collect::<Vec<_>>()).unwrap();
                assert_eq!(decoded[0].to_data(), columns[0].to_data());
            }
        }
    }
}
