//! An immutable, sorted, consolidated list of weighted keys.

use std::cmp::Ordering;
use std::ops::Range;

use everview_expr::{Result, cancel};

use crate::keys::sort::{Order, sort};
use crate::{Keys, Workers, add_weights};

/// Distinct keys in ascending order, each with a nonzero weight.
#[derive(Debug)]
pub struct Run {
    pub(crate) keys: Keys,
    /// The total weight before each position, and of all.
    pub(crate) cumulative: Vec<i64>,
}

impl Run {
    pub(crate) fn with_capacity(keys: usize, bytes: usize) -> Self {
        let mut cumulative = Vec::with_capacity(keys + 1);
        cumulative.push(0);
        Self { keys: Keys::with_capacity(bytes), cumulative }
    }

    /// Sorts `keys`, adding up the weights of equal ones.
    pub fn sorted(keys: &Keys, weights: &[i64], workers: Workers) -> Result<Self> {
        Self::of_parts(&[keys], &[weights], workers)
    }

    /// Like [`sorted`](Self::sorted), for the keys of several parts, each with its `weights`.
    pub fn of_parts(parts: &[&Keys], weights: &[&[i64]], workers: Workers) -> Result<Self> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let bytes: usize = parts.iter().map(|part| part.bytes.len()).sum();
        let arrange = |order: Order| {
            let mut run =
                Self::with_capacity(order.len(), order.len() * bytes.div_ceil(len.max(1)));
            let mut current: (&[u8], i64) = (&[], 0);
            order.each(|key, place| {
                let weight = weights[place.part][place.row];
                if place.repeats {
                    current.1 = add_weights(current.1, weight)?;
                    return Ok(());
                }
                let (key, sum) = std::mem::replace(&mut current, (key, weight));
                run.push(key, sum)
            })?;
            run.push(current.0, current.1).map(|()| run)
        };
        let mut all: Option<Self> = None;
        sort(parts, workers, arrange, |more| {
            let Some(all) = &mut all else {
                all = Some(more);
                return Ok(());
            };
            all.keys.expect(bytes);
            all.cumulative.reserve_exact(len - all.len());
            let before = all.cumulative[all.len()];
            for &weight in &more.cumulative[1..] {
                all.cumulative.push(add_weights(before, weight)?);
            }
            all.keys.append(more.keys);
            Ok(())
        })?;
        let mut all = all.unwrap_or_else(|| Self::with_capacity(0, 0));
        if 2 * all.len() < len {
            all.keys.bytes.shrink_to_fit();
            all.cumulative.shrink_to_fit();
        }
        Ok(all)
    }

    /// The sum of two runs.
    pub(crate) fn merge(&self, other: &Self) -> Result<Self> {
        let bytes = self.keys.bytes.len() + other.keys.bytes.len();
        let mut merged = Self::with_capacity(self.len() + other.len(), bytes);
        let (mut i, mut j) = (0, 0);
        while i < self.len() && j < other.len() {
            cancel::check_at(i + j)?;
            let order = self.key(i).cmp(other.key(j));
            match order {
                Ordering::Less => merged.push(self.key(i), self.weight(i))?,
                Ordering::Greater => merged.push(other.key(j), other.weight(j))?,
                Ordering::Equal => {
                    merged.push(self.key(i), add_weights(self.weight(i), other.weight(j))?)?
                }
            }
            i += usize::from(order.is_le());
            j += usize::from(order.is_ge());
        }
        (i..self.len()).try_for_each(|i| merged.push(self.key(i), self.weight(i)))?;
        (j..other.len()).try_for_each(|j| merged.push(other.key(j), other.weight(j)))?;
        Ok(merged)
    }

    #[inline]
    pub(crate) fn push(&mut self, key: &[u8], weight: i64) -> Result<()> {
        if weight != 0 {
            self.cumulative.push(add_weights(self.cumulative[self.len()], weight)?);
            self.keys.push(key);
        }
        Ok(())
    }

    /// The number of keys.
    #[inline]
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The key at `position`.
    #[inline]
    pub fn key(&self, position: usize) -> &[u8] {
        self.keys.get(position)
    }

    /// The keys in order, with their weights.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], i64)> {
        (0..self.len()).map(|position| (self.key(position), self.weight(position)))
    }

    /// The weight at `position`.
    #[inline]
    pub fn weight(&self, position: usize) -> i64 {
        self.weight_between(position, position + 1)
    }

    #[inline]
    pub(crate) fn weight_between(&self, start: usize, end: usize) -> i64 {
        self.cumulative[end].wrapping_sub(self.cumulative[start])
    }

    /// The first position in `start..end` whose key is not `before`, or `end`.
    #[inline]
    pub fn seek(&self, start: usize, end: usize, before: impl Fn(&[u8]) -> bool) -> usize {
        first_failing(start..end, |position| before(self.key(position)))
    }

    /// The positions of the keys that start with `prefix`, which may well begin at `guess`.
    pub fn with_prefix(&self, prefix: &[u8], guess: usize) -> (usize, usize) {
        if prefix.is_empty() {
            return (0, self.len());
        }
        let is_right = (1..self.len()).contains(&guess)
            && self.key(guess).starts_with(prefix)
            && self.key(guess - 1) < prefix;
        let start = if is_right { guess } else { self.seek(0, self.len(), |key| key < prefix) };
        (start, self.end_of_prefix(start, prefix))
    }

    /// The first position from `start` on whose key does not start with `prefix`.
    pub fn end_of_prefix(&self, start: usize, prefix: &[u8]) -> usize {
        // Most groups are small, so look close by first.
        let mut reach = 1;
        while start + reach < self.len() && self.key(start + reach).starts_with(prefix) {
            reach *= 8;
        }
        self.seek(start, self.len().min(start + reach), |key| key.starts_with(prefix))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.keys.bytes() + size_of_val(&self.cumulative[..])
    }
}

/// The first of `positions` for which `holds` does not, or their end. It holds for none after that.
#[inline]
pub(crate) fn first_failing(positions: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    let Range { mut start, mut end } = positions;
    while start < end {
        let middle = start + (end - start) / 2;
        if holds(middle) { start = middle + 1 } else { end = middle }
    }
    start
}
