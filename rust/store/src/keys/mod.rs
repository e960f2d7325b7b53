//! Byte strings laid end to end.

pub(crate) mod codec;
pub(crate) mod sort;

use everview_expr::Result;

use crate::Workers;
use crate::keys::sort::{Order, sort};

/// A list of byte strings.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    pub(crate) bytes: Vec<u8>,
    len: usize,
    /// The length of every key, for as long as they are all alike.
    width: usize,
    /// From then on: where each key starts, and where the last one ends.
    offsets: Vec<usize>,
}

impl Keys {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// The keys that lie between consecutive `offsets`, of which the first is zero.
    pub(crate) fn between(offsets: Vec<usize>, bytes: Vec<u8>) -> Self {
        let (len, width) = (offsets.len() - 1, offsets.get(1).copied().unwrap_or(0));
        let are_alike = offsets.windows(2).all(|ends| ends[1] - ends[0] == width);
        Self { bytes, len, width, offsets: if are_alike { Vec::new() } else { offsets } }
    }

    /// The number of keys.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The key at `position`.
    #[inline]
    pub fn get(&self, position: usize) -> &[u8] {
        match self.offsets.is_empty() {
            true => &self.bytes[position * self.width..][..self.width],
            false => &self.bytes[self.offsets[position]..self.offsets[position + 1]],
        }
    }

    /// The keys in the order they were added.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.len).map(|position| self.get(position))
    }

    /// Where each key starts, then where the last one ends.
    pub(crate) fn offsets(&self) -> impl Iterator<Item = usize> {
        (0..self.len + 1).map(|at| self.offsets.get(at).copied().unwrap_or(at * self.width))
    }

    /// Adds a key at the end.
    #[inline]
    pub fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        if self.len == 0 {
            self.width = key.len();
        } else if key.len() != self.width || !self.offsets.is_empty() {
            self.spell_out_offsets();
            self.offsets.push(self.bytes.len());
        }
        self.len += 1;
    }

    #[inline]
    fn spell_out_offsets(&mut self) {
        if self.offsets.is_empty() {
            self.offsets = self.offsets().collect();
        }
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.offsets[..])
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.offsets.clear();
        self.len = 0;
    }

    /// Adds all of `other` at the end.
    pub fn append(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
        } else if !other.is_empty() {
            if other.width != self.width || !self.offsets.is_empty() || !other.offsets.is_empty() {
                let base = self.bytes.len();
                self.spell_out_offsets();
                self.offsets.extend(other.offsets().skip(1).map(|offset| base + offset));
            }
            self.bytes.extend_from_slice(&other.bytes);
            self.len += other.len;
        }
    }

    /// Makes room for so many `bytes` in all, unless it is empty and so will adopt what is appended.
    pub(crate) fn expect(&mut self, bytes: usize) {
        if !self.is_empty() {
            self.bytes.reserve_exact(bytes.saturating_sub(self.bytes.len()));
        }
    }

    /// The positions of the keys in ascending order; equal keys keep their order.
    pub fn sorted_positions(&self, workers: Workers) -> Result<Vec<u32>> {
        let mut positions = Vec::with_capacity(self.len());
        let arrange = |order: Order| Ok(Vec::from_iter(order.places().map(|it| it.row as u32)));
        sort(&[self], workers, arrange, |more| {
            positions.extend(more);
            Ok(())
        })?;
        Ok(positions)
    }
}
