//! Encodes rows as byte strings that sort as the rows do, and decodes them exactly.
//!
//! A value is one byte that places NULLs, then its ordered form, inverted if descending. Values
//! that compare equal without being identical, such as `0.0` and `-0.0`, share an ordered form;
//! their exact bits follow the last column, where they break ties. A nested value is two blobs: its
//! ordered packing in its place, and its exact packing after the last column.

use std::borrow::Cow;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use everview_expr::{Result, Type, cancel};

use crate::Keys;
use crate::column::{Column, ColumnBuilder, Values, with_width};
use crate::packing::{Packing, pack, unpack};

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
}

/// An encoding for rows of given types and directions.
pub struct Codec {
    parts: Vec<Part>,
    /// The position and type of each nested column.
    nested: Vec<(usize, Type)>,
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
        Self { parts, nested }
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
            fixed += 1 + part.width * (1 + usize::from(part.has_exact_suffix()));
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
                for (row, at) in offsets[1..].iter_mut().enumerate() {
                    let exact = column.get(row).unwrap_or_default();
                    bytes[*at..][..exact.len()].copy_from_slice(exact);
                    *at += part.width;
                }
            }
        }
        Ok(Keys { bytes, offsets })
    }

    /// The start of `key` that this codec wrote.
    pub fn prefix<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        let (mut rest, mut value, mut suffix) = (key, Vec::new(), 0);
        for part in &self.parts {
            match part.form {
                Form::Escaped => _ = read_ordered(part, &mut rest, &mut value),
                _ => rest = &rest[1 + part.width..],
            }
            suffix += part.width * usize::from(part.has_exact_suffix());
        }
        &key[..key.len() - rest.len() + suffix]
    }

    /// Decodes the start of each of `keys`, and leaves in its place what follows.
    pub fn decode(&self, keys: &mut [&[u8]]) -> Result<Vec<ArrayRef>> {
        let mut builders: Vec<_> =
            self.parts.iter().map(|p| ColumnBuilder::new(p.ty.arrow())).collect();
        let (mut value, mut valid) = (Vec::new(), vec![false; self.parts.len()]);
        for (turn, key) in keys.iter_mut().enumerate() {
            cancel::check_at(turn)?;
            for ((part, builder), valid) in self.parts.iter().zip(&mut builders).zip(&mut valid) {
                *valid = read_ordered(part, key, &mut value);
                if !part.has_exact_suffix() {
                    builder.push(valid.then_some(&value));
                }
            }
            for ((part, builder), valid) in self.parts.iter().zip(&mut builders).zip(&valid) {
                if part.has_exact_suffix() {
                    builder.push(key.split_off(..part.width).filter(|_| *valid));
                }
            }
        }
        let mut columns =
            builders.into_iter().map(ColumnBuilder::finish).collect::<Result<Vec<_>>>()?;
        let packed = columns.split_off(columns.len() - self.nested.len());
        for ((position, ty), packed) in self.nested.iter().zip(packed) {
            columns[*position] = unpack(&packed, &ty.arrow())?;
        }
        Ok(columns)
    }
}

pub(crate) fn escaped(value: &[u8]) -> impl Iterator<Item = u8> {
    value.iter().flat_map(|&byte| [byte, u8::MAX].into_iter().take(1 + usize::from(byte == 0)))
}

fn escaped_len(value: &[u8]) -> usize {
    value.len() + value.iter().filter(|&&byte| byte == 0).count() + 2
}

fn write_ordered(part: &Part, column: &Column, bytes: &mut [u8], cursors: &mut [usize]) {
    if let (Form::Signed, Values::Fixed { width, bytes: values }, None) =
        (part.form, column.values, column.validity)
    {
        return with_width!(width, values = values => {
            for (value, at) in values.iter().zip(cursors) {
                let mut ordered = value.map(|byte| byte ^ part.mask);
                ordered.reverse();
                ordered[0] ^= 0x80;
                bytes[*at] = VALID;
                bytes[*at + 1..][..ordered.len()].copy_from_slice(&ordered);
                *at += 1 + ordered.len();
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

/// An unsigned number, as wide as `value`, that sorts as `value` does.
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

/// Moves one value from the start of `key` into `value`, and says whether it is not NULL.
fn read_ordered(part: &Part, key: &mut &[u8], value: &mut Vec<u8>) -> bool {
    let valid = key.split_off_first() == Some(&VALID);
    value.clear();
    if part.form != Form::Escaped {
        let ordered = key.split_off(..part.width).unwrap_or_default();
        value.extend(ordered.iter().rev().map(|byte| byte ^ part.mask));
        if let (Form::Signed, Some(highest)) = (part.form, value.last_mut()) {
            *highest ^= 0x80;
        }
    } else if valid {
        let mut next = || key.split_off_first().map_or(0, |byte| byte ^ part.mask);
        loop {
            match next() {
                0 if next() == 0 => break,
                byte => value.push(byte),
            }
        }
    }
    valid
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
