//! Byte strings laid end to end, and their order.

use std::cmp::Ordering;

use everview_expr::{Result, cancel};
use parking_lot::Mutex;

use crate::{BATCH_ROWS, Workers};

/// A list of byte strings.
#[derive(Clone, Debug)]
pub struct Keys {
    pub(crate) bytes: Vec<u8>,
    /// Where each key starts, then where the last one ends.
    pub(crate) offsets: Vec<usize>,
}

impl Default for Keys {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

/// How many bytes of a key are sorted as an integer, beside its 32-bit position.
const DIGITS: usize = 12;
/// How far into the keys those bytes are looked for.
const REACH: usize = 64;

impl Keys {
    pub(crate) fn with_capacity(keys: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(keys + 1);
        offsets.push(0);
        Self { bytes: Vec::with_capacity(bytes), offsets }
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The key at `position`.
    #[inline]
    pub fn get(&self, position: usize) -> &[u8] {
        &self.bytes[self.offsets[position]..self.offsets[position + 1]]
    }

    /// The keys in the order they were added.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.offsets.windows(2).map(|ends| &self.bytes[ends[0]..ends[1]])
    }

    /// Adds a key at the end.
    #[inline]
    pub fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.offsets.push(self.bytes.len());
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.offsets[..])
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.offsets.truncate(1);
    }

    /// Adds all of `other` at the end.
    pub fn append(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
            return;
        }
        let base = self.bytes.len();
        self.bytes.extend_from_slice(&other.bytes);
        self.offsets.extend(other.offsets[1..].iter().map(|offset| base + offset));
    }

    /// The positions of the keys in ascending order; equal keys keep their order.
    ///
    /// Most bytes of encoded rows are the same in every row. The first few that are not are packed
    /// into an integer, and only keys that tie on it are compared whole.
    pub fn sorted_positions(&self, workers: Workers) -> Result<Vec<u32>> {
        const FEW: usize = 64;
        crate::batch::require_addressable(self.len())?;
        let by_key = |a: &u32, b: &u32| self.get(*a as usize).cmp(self.get(*b as usize));
        if self.len() <= FEW {
            let mut positions: Vec<u32> = (0..self.len() as u32).collect();
            positions.sort_by(by_key);
            return Ok(positions);
        }
        let places = self.varying_places();
        let pack = |(key, position): (&[u8], u32)| {
            let digit =
                |packed: u128, &at: &usize| packed << 8 | u128::from(*key.get(at).unwrap_or(&0));
            places.iter().fold(0, digit) << 32 | u128::from(position)
        };
        let (mut packed, mut unpacked) = (Vec::with_capacity(self.len()), self.iter().zip(0..));
        while packed.len() < self.len() {
            cancel::check_after(self.len())?;
            packed.extend(unpacked.by_ref().take(BATCH_ROWS).map(pack));
        }
        sort_in_parallel(&mut packed, workers)?;
        let mut positions: Vec<u32> = packed.iter().map(|&packed| packed as u32).collect();
        let mut start = 0;
        for ties in packed.chunk_by(|a, b| a >> 32 == b >> 32) {
            if ties.len() > 1 {
                let ties = &mut positions[start..start + ties.len()];
                sort_in_pieces(ties, 1 << 18, &|a, b| by_key(a, b).then(a.cmp(b)))?;
            }
            start += ties.len();
        }
        Ok(positions)
    }

    /// The first places at which the keys, padded with zeros, do not all agree.
    fn varying_places(&self) -> Vec<usize> {
        let (mut any, mut all, mut shortest) = ([0_u8; REACH], [u8::MAX; REACH], REACH);
        for key in self.iter() {
            shortest = shortest.min(key.len());
            for ((any, all), byte) in any.iter_mut().zip(&mut all).zip(key) {
                *any |= byte;
                *all &= byte;
            }
        }
        all[shortest..].fill(0);
        (0..REACH).filter(|&place| any[place] != all[place]).take(DIGITS).collect()
    }
}

fn sort_in_parallel(values: &mut [u128], workers: Workers) -> Result<()> {
    if values.is_sorted() {
        return Ok(());
    }
    let mut pieces = vec![values];
    while pieces.len() < workers.threads() && pieces[0].len() > BATCH_ROWS {
        cancel::check()?;
        let halves = pieces.into_iter().flat_map(|piece| {
            piece.select_nth_unstable(piece.len() / 2);
            <[&mut [u128]; 2]>::from(piece.split_at_mut(piece.len() / 2))
        });
        pieces = halves.collect();
    }
    let pieces: Vec<Mutex<&mut [u128]>> = pieces.into_iter().map(Mutex::new).collect();
    workers
        .map(pieces.len(), |piece| sort_in_pieces(&mut pieces[piece].lock(), 1 << 22, &Ord::cmp))?;
    Ok(())
}

/// A sort that can be cancelled between pieces of at most `most` values.
fn sort_in_pieces<T>(
    values: &mut [T],
    most: usize,
    order: &impl Fn(&T, &T) -> Ordering,
) -> Result<()> {
    cancel::check_after(values.len())?;
    if values.len() <= most {
        values.sort_unstable_by(order);
    } else if !values.is_sorted_by(|a, b| order(a, b).is_le()) {
        let (lower, _, upper) = values.select_nth_unstable_by(values.len() / 2, order);
        sort_in_pieces(lower, most, order)?;
        sort_in_pieces(upper, most, order)?;
    }
    Ok(())
}
