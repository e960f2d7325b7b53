//! How a row is encoded: its partition, its order keys, its other columns, and then the *slots*.
//!
//! A slot repeats what a call reads in an encoding of its own, so calls compare and copy values
//! without decoding rows. Slots follow from the columns before them, and never decide the order.

use arrow_array::ArrayRef;
use everview_expr::{Field, Result, Type, Value, array_of};
use everview_plan::SortKey;
use everview_store::{Batch, Codec, Keys};

use crate::operators::direction;

const PARTITION: usize = 0;
const ORDER: usize = 1;
const FIRST_SLOT: usize = 3;

pub(super) struct Layout {
    types: Vec<Type>,
    sections: Vec<Section>,
    /// Where each input column is among those of the sections.
    places: Vec<usize>,
}

struct Section {
    keys: Vec<SortKey>,
    columns: Vec<usize>,
    codec: Codec,
}

/// Some columns that a call reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Slot {
    section: usize,
    /// The first byte of a NULL.
    null: u8,
}

impl Slot {
    /// `value`, which is from this slot, unless it is NULL.
    pub fn present(self, value: &[u8]) -> Option<&[u8]> {
        (value.first() != Some(&self.null)).then_some(value)
    }
}

impl Layout {
    pub fn new(fields: &[Field], partition: &[usize], order: &[SortKey], ties: &[usize]) -> Self {
        let keys = partition.iter().copied().chain(order.iter().map(|key| key.column));
        let mut places = vec![None; fields.len()];
        keys.zip(0..).for_each(|(column, place)| _ = places[column].get_or_insert(place));
        let mut rest = Vec::new();
        for column in ties.iter().copied().chain(0..fields.len()) {
            if places[column].is_none() {
                places[column] = Some(partition.len() + order.len() + rest.len());
                rest.push(column);
            }
        }
        let types = fields.iter().map(|field| field.ty.clone()).collect();
        let places = places.into_iter().flatten().collect();
        let mut layout = Self { types, sections: Vec::new(), places };
        for keys in [ascending(partition), order.to_vec(), ascending(&rest)] {
            layout.push(keys);
        }
        layout
    }

    fn push(&mut self, keys: Vec<SortKey>) {
        let part = |key: &SortKey| (self.types[key.column].clone(), direction(key));
        let codec = Codec::new(keys.iter().map(part));
        let columns = keys.iter().map(|key| key.column).collect();
        self.sections.push(Section { keys, columns, codec });
    }

    pub fn ty(&self, column: usize) -> &Type {
        &self.types[column]
    }

    /// The slot that holds `columns`, in ascending order.
    pub fn slot(&mut self, columns: &[usize]) -> Result<Slot> {
        self.slot_of(ascending(columns))
    }

    /// The slot that holds `column` encoded as the only order key is.
    pub fn order_slot(&mut self, column: usize) -> Result<Slot> {
        let keys = self.sections[ORDER].keys.iter().map(|&key| SortKey { column, ..key });
        self.slot_of(keys.collect())
    }

    /// The slot that sorts by `keys`.
    pub fn slot_of(&mut self, keys: Vec<SortKey>) -> Result<Slot> {
        let mut slots = FIRST_SLOT..self.sections.len();
        let section = slots.find(|&slot| self.sections[slot].keys == keys).unwrap_or_else(|| {
            self.push(keys);
            self.sections.len() - 1
        });
        let null = self.null(Slot { section, null: 0 })?.first().copied().unwrap_or_default();
        Ok(Slot { section, null })
    }

    /// What `slot` holds for NULL.
    pub fn null(&self, slot: Slot) -> Result<Vec<u8>> {
        let Section { columns, codec, .. } = &self.sections[slot.section];
        let nulls = columns.iter().map(|&column| array_of(&self.types[column], &[Value::Null]));
        Ok(codec.encode(&nulls.collect::<Vec<_>>(), 1)?.get(0).to_vec())
    }

    pub fn encode(&self, rows: &Batch) -> Result<Keys> {
        let columns = self.sections.iter().map(|section| rows.project(&section.columns).columns);
        let columns: Vec<_> = columns.collect();
        let sections = self.sections.iter().zip(&columns);
        let sections = sections.map(|(section, columns)| (&section.codec, &columns[..]));
        Codec::encode_all(&sections.collect::<Vec<_>>(), rows.len())
    }

    /// The input columns of `keys`.
    pub fn decode(&self, mut keys: Vec<&[u8]>) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::new();
        for section in &self.sections[..FIRST_SLOT] {
            columns.extend(section.codec.decode(&mut keys)?);
        }
        Ok(self.places.iter().map(|&place| columns[place].clone()).collect())
    }

    /// The last column that `values` of `slot` encode.
    pub fn decode_slot(&self, slot: Slot, values: &Keys) -> Result<ArrayRef> {
        let codec = &self.sections[slot.section].codec;
        let mut columns = codec.decode(&mut values.iter().collect::<Vec<_>>())?;
        Ok(columns.swap_remove(columns.len() - 1))
    }

    /// What follows the first `sections` sections of `key`.
    fn after<'k>(&self, key: &'k [u8], sections: usize) -> &'k [u8] {
        let skip = |rest: &'k [u8], section: &Section| &rest[section.codec.prefix(rest).len()..];
        self.sections[..sections].iter().fold(key, skip)
    }

    /// The start of `key` that its partition shares.
    pub fn partition<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        self.sections[PARTITION].codec.prefix(key)
    }

    /// The start of `key` that its peers share.
    pub fn peers<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        &key[..key.len() - self.after(key, ORDER + 1).len()]
    }

    pub fn read<'k>(&self, key: &'k [u8], slot: Slot) -> &'k [u8] {
        self.sections[slot.section].codec.prefix(self.after(key, slot.section))
    }

    /// Whether no call can tell two rows apart.
    pub fn look_alike(&self, a: &[u8], b: &[u8]) -> bool {
        self.peers(a) == self.peers(b) && self.after(a, FIRST_SLOT) == self.after(b, FIRST_SLOT)
    }
}

fn ascending(columns: &[usize]) -> Vec<SortKey> {
    columns.iter().copied().map(SortKey::ascending).collect()
}

/// The integer or unscaled decimal in a slot: after the byte that places NULLs, it is big-endian
/// with its sign flipped.
pub(super) fn integer(value: &[u8]) -> i128 {
    match value[1..].try_into() {
        Ok(narrow) => (i64::from_be_bytes(narrow) ^ i64::MIN).into(),
        Err(_) => {
            let highest = i128::from((value[1] ^ 0x80) as i8);
            value[2..].iter().fold(highest, |number, &byte| number << 8 | i128::from(byte))
        }
    }
}

/// The `DOUBLE` in a slot, whose exact bits come last.
pub(super) fn float(value: &[u8]) -> f64 {
    value.last_chunk().map_or(f64::NAN, |bits| f64::from_le_bytes(*bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(ty: Type, value: Value) -> Vec<u8> {
        let column = array_of(&ty, &[value]);
        Codec::ascending(&[ty]).encode(&[column], 1).unwrap().get(0).to_vec()
    }

    #[test]
    fn numbers_are_read_as_the_codec_writes_them() {
        for number in [i64::MIN.into(), -1, 0, 300, i64::MAX.into()] {
            assert_eq!(integer(&encoded(Type::Int64, Value::Int(number))), number);
            assert_eq!(integer(&encoded(Type::HUGEINT, Value::Int(number * 7))), number * 7);
        }
        assert_eq!(float(&encoded(Type::Float64, Value::Float(-2.5))), -2.5);
    }
}
