//! Sorts byte strings that are in memory.
//!
//! Most bits of encoded rows are the same in every row. The first that are not, the *digits*, are
//! packed into an integer above the key's place, and the integers are sorted by radix. Keys that
//! tie on their digits are sorted again by the next bits in which they differ.
//!
//! Many keys are first dealt into buckets by their leading digits. One thread sorts a bucket within
//! its cache, and makes of it whatever the caller wants.

use std::ops::Range;

use everview_expr::{Result, cancel};

use crate::batch::require_addressable;
use crate::{BATCH_ROWS, Keys, Workers};

/// Up to this many are simply compared.
const FEW: usize = 48;
/// How many 64-bit words of the keys are looked at together.
const WORDS: usize = 8;
const BUCKET_BITS: u32 = 8;
const MOST_RADIX_BITS: u32 = 11;
/// Marks a sorted entry whose key equals the one before.
const REPEATS: u64 = 1 << 63;

/// Where a key is among those that were sorted.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub part: usize,
    pub row: usize,
    /// Whether the key equals the one before it.
    pub repeats: bool,
}

/// Some consecutive keys in ascending order. Equal ones are together, in their original order.
#[derive(Clone, Copy)]
pub(crate) struct Order<'a> {
    sort: &'a Sort<'a>,
    entries: &'a [u64],
}

impl<'a> Order<'a> {
    pub fn len(self) -> usize {
        self.entries.len()
    }

    pub fn places(self) -> impl Iterator<Item = Place> {
        self.entries.iter().map(|&entry| self.sort.place(entry))
    }

    /// Passes `visit` each key with its place.
    #[inline]
    pub fn each(self, mut visit: impl FnMut(&'a [u8], Place) -> Result<()>) -> Result<()> {
        for entries in self.entries.chunks(256) {
            cancel::check_after(entries.len())?;
            // The keys lie anywhere. Reading them with nothing else to do overlaps the cache misses.
            let mut ends = 0;
            for &entry in entries {
                let key = self.sort.key(entry);
                ends ^= key.first().unwrap_or(&0) ^ key.last().unwrap_or(&0);
            }
            std::hint::black_box(ends);
            for &entry in entries {
                visit(self.sort.key(entry), self.sort.place(entry))?;
            }
        }
        Ok(())
    }
}

/// Sorts the keys of all `parts`. Threads `arrange` stretches of the order, and `append` gets what
/// they make from the first to the last.
pub(crate) fn sort<T: Send>(
    parts: &[&Keys],
    workers: Workers,
    arrange: impl Fn(Order) -> Result<T> + Sync,
    mut append: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let total = parts.iter().map(|part| part.len()).sum();
    require_addressable(total)?;
    let sort = &Sort::new(parts);
    if total <= BATCH_ROWS {
        let mut entries = Vec::with_capacity(total);
        (0..parts.len()).for_each(|part| entries.extend(sort.ids(part, 0..parts[part].len())));
        sort.settle(&mut entries, None)?;
        return append(arrange(Order { sort, entries: &entries })?);
    }
    let stretches_of = |(part, keys): (usize, &&Keys)| {
        let len = keys.len();
        (0..len).step_by(BATCH_ROWS).map(move |at| sort.ids(part, at..len.min(at + BATCH_ROWS)))
    };
    let stretches = Vec::from_iter(parts.iter().enumerate().flat_map(stretches_of));
    let spreads = workers.map(stretches.len(), |at| Ok(sort.spread(stretches[at].clone(), 0)))?;
    let digits = Digits::new(&spreads.iter().fold(Spread::NONE, Spread::union), 0, sort.id_bits);
    let radix = Radix::below(u64::BITS, BUCKET_BITS.min(digits.bits));
    let dealt = workers.map(stretches.len(), |at| {
        let mut entries = Vec::from_iter(stretches[at].clone());
        sort.pack(&mut entries, &digits);
        let mut dealt = vec![0; entries.len()];
        let ends = radix.deal(&entries, &mut dealt)?;
        Ok((dealt, ends))
    })?;
    let sorted = |bucket: usize| {
        let share = |(entries, ends): &(Vec<u64>, Vec<u32>)| {
            let start = bucket.checked_sub(1).map_or(0, |before| ends[before]);
            entries.len().min(start as usize)..ends[bucket] as usize
        };
        let mut entries = Vec::with_capacity(dealt.iter().map(|it| share(it).len()).sum());
        dealt.iter().for_each(|it| entries.extend_from_slice(&it.0[share(it)]));
        sort_by_bits(&mut entries, u64::BITS - digits.bits..radix.shift, &mut Vec::new())?;
        sort.settle(&mut entries, Some(&digits))?;
        arrange(Order { sort, entries: &entries })
    };
    workers.in_order(1 << radix.bits, sorted, append)
}

/// An *entry* is digits above an *id*, which is a part above a row.
struct Sort<'a> {
    parts: &'a [&'a Keys],
    row_bits: u32,
    id_bits: u32,
}

impl<'a> Sort<'a> {
    fn new(parts: &'a [&'a Keys]) -> Self {
        let bits = |count: usize| count.next_power_of_two().ilog2();
        let row_bits = bits(parts.iter().map(|part| part.len()).max().unwrap_or(0));
        Self { parts, row_bits, id_bits: row_bits + bits(parts.len()) }
    }

    fn ids(&self, part: usize, rows: Range<usize>) -> Range<u64> {
        let first = (part as u64) << self.row_bits;
        first + rows.start as u64..first + rows.end as u64
    }

    #[inline]
    fn id(&self, entry: u64) -> u64 {
        entry & ((1 << self.id_bits) - 1)
    }

    #[inline]
    fn place(&self, entry: u64) -> Place {
        let (part, row) = (self.id(entry) >> self.row_bits, entry & ((1 << self.row_bits) - 1));
        Place { part: part as usize, row: row as usize, repeats: entry & REPEATS != 0 }
    }

    #[inline]
    fn key(&self, entry: u64) -> &'a [u8] {
        let Place { part, row, .. } = self.place(entry);
        self.parts[part].get(row)
    }

    fn spread(&self, entries: impl Iterator<Item = u64>, first_word: usize) -> Spread {
        let mut spread = Spread::NONE;
        for entry in entries {
            let key = self.key(entry);
            spread.shortest = spread.shortest.min(key.len());
            spread.longest = spread.longest.max(key.len());
            for at in 0..WORDS.min(key.len().div_ceil(8).saturating_sub(first_word)) {
                let word = word(key, first_word + at);
                spread.any[at] |= word;
                spread.all[at] &= word;
            }
        }
        spread
    }

    /// Gives each of `entries` its `digits`.
    fn pack(&self, entries: &mut [u64], digits: &Digits) {
        for entry in entries {
            let (key, mut packed) = (self.key(*entry), self.id(*entry));
            for field in &digits.fields {
                packed |= word(key, field.word).rotate_left(field.turn) & field.mask;
            }
            *entry = packed;
        }
    }

    /// Finishes the sort of `entries`, which are in order of any `digits` that they have and then
    /// of id. It leaves just their ids and marks.
    fn settle(&self, entries: &mut [u64], digits: Option<&Digits>) -> Result<()> {
        // Stretches of equal digits, with the word from which they may differ.
        let (mut open, mut spare) = (Vec::new(), Vec::new());
        match digits {
            Some(digits) => self.find_ties(entries, 0, digits, &mut open)?,
            None if entries.len() <= FEW => self.compare(entries),
            None => open.push((0..entries.len(), 0)),
        }
        while let Some((range, first_word)) = open.pop() {
            let (start, ties, mut spread) = (range.start, &mut entries[range], Spread::NONE);
            for some in ties.chunks(BATCH_ROWS) {
                cancel::check_after(some.len())?;
                spread = spread.union(&self.spread(some.iter().copied(), first_word));
            }
            if spread.longest <= 8 * first_word && spread.shortest < spread.longest {
                // They differ only in how many zeros they end with.
                self.compare(ties);
                continue;
            }
            let digits = Digits::new(&spread, first_word, self.id_bits);
            for some in ties.chunks_mut(BATCH_ROWS) {
                cancel::check_after(some.len())?;
                self.pack(some, &digits);
            }
            sort_by_bits(ties, u64::BITS - digits.bits..u64::BITS, &mut spare)?;
            self.find_ties(ties, start, &digits, &mut open)?;
        }
        Ok(())
    }

    /// Settles what it can of `entries`, which begin at `start`, and leaves the rest `open`.
    fn find_ties(
        &self,
        entries: &mut [u64],
        mut start: usize,
        digits: &Digits,
        open: &mut Vec<(Range<usize>, usize)>,
    ) -> Result<()> {
        let Some(next_word) = digits.next_word else {
            let mut previous = None;
            for entry in entries {
                let own = Some(*entry >> self.id_bits);
                *entry = self.id(*entry) | (u64::from(own == previous) * REPEATS);
                previous = own;
            }
            return Ok(());
        };
        for ties in entries.chunk_by_mut(|a, b| (a ^ b) >> self.id_bits == 0) {
            match ties.len() {
                1 => ties[0] = self.id(ties[0]),
                len @ ..=FEW => cancel::check_after(len).map(|()| self.compare(ties))?,
                len => open.push((start..start + len, next_word)),
            }
            start += ties.len();
        }
        Ok(())
    }

    fn compare(&self, entries: &mut [u64]) {
        entries.iter_mut().for_each(|entry| *entry = self.id(*entry));
        entries.sort_by_key(|&entry| self.key(entry));
        for at in 1..entries.len() {
            entries[at] |= u64::from(self.key(entries[at]) == self.key(entries[at - 1])) * REPEATS;
        }
    }
}

/// The `index`th 64 bits of `key`, padded with zeros.
#[inline(always)]
fn word(key: &[u8], index: usize) -> u64 {
    let start = (8 * index).min(key.len().saturating_sub(8));
    let bits = match key[start..].first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => (0..8).fold(0, |bits, at| bits << 8 | u64::from(*key.get(at).unwrap_or(&0))),
    };
    bits.unbounded_shl(8 * (8 * index - start).min(8) as u32)
}

/// In which bits of some words keys differ.
struct Spread {
    any: [u64; WORDS],
    /// Among the keys that reach the word.
    all: [u64; WORDS],
    shortest: usize,
    longest: usize,
}

impl Spread {
    const NONE: Self =
        Self { any: [0; WORDS], all: [u64::MAX; WORDS], shortest: usize::MAX, longest: 0 };

    fn union(self, other: &Self) -> Self {
        Self {
            any: std::array::from_fn(|at| self.any[at] | other.any[at]),
            all: std::array::from_fn(|at| self.all[at] & other.all[at]),
            shortest: self.shortest.min(other.shortest),
            longest: self.longest.max(other.longest),
        }
    }
}

/// Which bits of a key go where in its entry.
struct Digits {
    fields: Vec<Field>,
    /// How many of an entry's top bits they fill.
    bits: u32,
    /// Where keys with equal digits may still differ, unless they are equal.
    next_word: Option<usize>,
}

/// Adjacent bits of a word, which a rotation by `turn` brings under `mask`.
struct Field {
    word: usize,
    turn: u32,
    mask: u64,
}

impl Digits {
    fn new(spread: &Spread, first_word: usize, id_bits: u32) -> Self {
        let (mut fields, mut bits) = (Vec::new(), 0);
        for (word, (any, all)) in (first_word..).zip(spread.any.iter().zip(spread.all)) {
            let mut varying = if spread.shortest > 8 * word { any & !all } else { *any };
            while varying != 0 {
                let (skipped, room) = (varying.leading_zeros(), u64::BITS - id_bits - bits);
                if room == 0 {
                    return Self { fields, bits, next_word: Some(word) };
                }
                let width = (varying << skipped).leading_ones().min(room);
                let ones = u64::MAX << (u64::BITS - width);
                fields.push(Field { word, turn: skipped.wrapping_sub(bits), mask: ones >> bits });
                varying &= !(ones >> skipped);
                bits += width;
            }
        }
        let end = first_word + WORDS;
        let are_whole = spread.longest <= 8 * end && spread.shortest == spread.longest;
        Self { fields, bits, next_word: (!are_whole).then_some(end) }
    }
}

/// Some adjacent bits of entries.
#[derive(Clone, Copy)]
struct Radix {
    shift: u32,
    bits: u32,
}

impl Radix {
    fn below(top: u32, bits: u32) -> Self {
        Self { shift: top - bits, bits }
    }

    /// Copies `entries` to `dealt` in order of those bits, and gives where each value's end.
    fn deal(self, entries: &[u64], dealt: &mut [u64]) -> Result<Vec<u32>> {
        let mut next = vec![0_u32; 1 << self.bits];
        let value = |entry: u64| (entry.wrapping_shr(self.shift) & ((1 << self.bits) - 1)) as usize;
        for &entry in entries {
            next[value(entry)] += 1;
        }
        let mut total = 0;
        for count in &mut next {
            total += std::mem::replace(count, total);
        }
        for entries in entries.chunks(BATCH_ROWS) {
            cancel::check_after(entries.len())?;
            for &entry in entries {
                let next = &mut next[value(entry)];
                dealt[*next as usize] = entry;
                *next += 1;
            }
        }
        Ok(next)
    }
}

/// Sorts `entries`, which agree above `bits` and ascend below them.
fn sort_by_bits(entries: &mut [u64], bits: Range<u32>, spare: &mut Vec<u64>) -> Result<()> {
    if bits.is_empty() || entries.is_sorted() {
        return Ok(());
    }
    if entries.len() <= 2 * FEW {
        entries.sort_unstable();
        return Ok(());
    }
    // Two passes, over enough bits that few entries agree in them all.
    let enough = (entries.len().ilog2() / 2 + 4).min(MOST_RADIX_BITS);
    let high = Radix::below(bits.end, enough.min((bits.end - bits.start).div_ceil(2)));
    let low = Radix::below(high.shift, enough.min(high.shift - bits.start));
    spare.resize(entries.len(), 0);
    low.deal(entries, spare)?;
    high.deal(spare, entries)?;
    if low.shift > bits.start {
        for ties in entries.chunk_by_mut(|a, b| (a ^ b) >> low.shift == 0) {
            if ties.len() > 1 {
                sort_by_bits(ties, bits.start..low.shift, spare)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_comparing_keys_of_any_shape() {
        type Shape = fn(u64) -> Vec<u8>;
        let shapes: [Shape; 9] = [
            |n| n.to_be_bytes().into(),
            |n| (n % 1000).to_be_bytes().into(),
            |n| [(n % 3).wrapping_sub(1), n >> 20, n % 7].map(u64::to_be_bytes).concat(),
            |n| [(n % 300).wrapping_mul(0x9e37_79b9_7f4a_7c15), n].map(u64::to_be_bytes).concat(),
            |n| vec![0; n as usize % 90],
            |n| n.to_le_bytes()[..(n >> 60) as usize % 5].into(),
            |n| format!("{}{}", "long".repeat(n as usize % 3 * 20), n % 5000).into(),
            |n| [&[7; 150][..], &[n as u8]].concat(),
            |_| vec![1, 2, 3],
        ];
        let mut random = 1_u64;
        for (shape, lens) in shapes.iter().flat_map(|shape| {
            [[0, 1, 0], [30, 0, 5], [900, 4000, 3], [20_000, 1, 9000]].map(|lens| (shape, lens))
        }) {
            let parts = lens.map(|len| {
                let mut keys = Keys::default();
                for _ in 0..len {
                    random = (random ^ random >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) ^ 1;
                    keys.push(&shape(random ^ random >> 32));
                }
                keys
            });
            let mut expected = Vec::new();
            for (part, keys) in parts.iter().enumerate() {
                expected.extend(keys.iter().enumerate().map(|(row, key)| (key, part, row)));
            }
            expected.sort();
            let mut found = Vec::new();
            let arrange = |order: Order| Ok(Vec::from_iter(order.places()));
            sort(&parts.each_ref(), Workers::new(3), arrange, |more| {
                found.extend(more);
                Ok(())
            })
            .unwrap();
            assert_eq!(found.len(), expected.len());
            for (at, (place, &(key, part, row))) in found.iter().zip(&expected).enumerate() {
                let repeats = at > 0 && expected[at - 1].0 == key;
                assert_eq!((place.part, place.row, place.repeats), (part, row, repeats));
            }
        }
    }
}
