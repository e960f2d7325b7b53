//! An open-addressing table from a 32-bit hash to a nonzero 32-bit value.
//!
//! It never sees keys: callers check what it returns a column at a time, which keeps this loop
//! free of types. A slot's position follows the hash's top bits, so growing copies in order.

use everview_expr::Result;

use crate::Workers;

const FEWEST_SLOTS: usize = 8;
/// More than so many do not stay in the nearest caches.
const CACHED_SLOTS: usize = 1 << 16;

pub(crate) struct Directory {
    /// The hash above the value, or zero.
    slots: Vec<u64>,
    len: usize,
}

impl Directory {
    pub fn with_capacity(hashes: usize) -> Self {
        Self { slots: vec![0; (hashes * 2).max(FEWEST_SLOTS)], len: 0 }
    }

    pub fn bytes_for(hashes: usize) -> usize {
        2 * hashes * size_of::<u64>()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The slot that holds `hash`, or else the free one where it belongs.
    #[inline]
    fn position(&self, hash: u32) -> usize {
        let mut position = home(hash, self.slots.len());
        loop {
            let slot = self.slots[position];
            if slot == 0 || (slot >> 32) as u32 == hash {
                return position;
            }
            position += 1;
            if position == self.slots.len() {
                position = 0;
            }
        }
    }

    /// The value for `hash`, or zero.
    #[inline]
    pub fn get(&self, hash: u32) -> u32 {
        self.slots[self.position(hash)] as u32
    }

    /// Replaces the value for `hash`, zero if it has none, with what `update` makes of it.
    #[inline]
    pub fn update(&mut self, hash: u32, update: impl FnOnce(u32) -> u32) -> u32 {
        let position = self.position(hash);
        let old = self.slots[position] as u32;
        let new = update(old);
        self.slots[position] = u64::from(hash) << 32 | u64::from(new);
        if old == 0 {
            self.len += 1;
            if self.len * 2 > self.slots.len() {
                self.grow();
            }
        }
        new
    }

    /// Reads the slots of `hashes` without depending on them, so that their cache misses overlap.
    #[inline]
    pub fn warm(&self, hashes: &[u32]) {
        if self.slots.len() > CACHED_SLOTS {
            let slot = |&hash: &u32| self.slots[home(hash, self.slots.len())];
            std::hint::black_box(hashes.iter().map(slot).fold(0, |all, slot| all ^ slot));
        }
    }

    /// Cuts it, while it is empty, into `count` regions, for threads to `fill` side by side.
    pub fn in_regions<T: Send>(
        &mut self,
        count: usize,
        workers: Workers,
        fill: impl Fn(&mut Region) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (total, step) = (self.slots.len(), self.slots.len().div_ceil(count));
        let regions = (0..).step_by(step).zip(self.slots.chunks_mut(step));
        let regions = regions.map(|(first, slots)| Region { slots, first, total, len: 0 });
        let filled =
            workers.each(regions.collect(), |mut region| Ok((fill(&mut region)?, region.len)))?;
        self.len = filled.iter().map(|(_, len)| len).sum();
        Ok(filled.into_iter().map(|(result, _)| result).collect())
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![0; self.slots.len() * 2];
        for slot in std::mem::replace(&mut self.slots, larger) {
            if slot != 0 {
                let position = self.position((slot >> 32) as u32);
                self.slots[position] = slot;
            }
        }
    }

    /// Each hash with its value, in order of hash.
    pub fn sorted(&self) -> impl Iterator<Item = (u32, u32)> + use<> {
        let mut slots = Vec::with_capacity(self.len);
        slots.extend(self.slots.iter().copied().filter(|&slot| slot != 0));
        slots.sort_unstable();
        slots.into_iter().map(|slot| ((slot >> 32) as u32, slot as u32))
    }
}

#[inline]
fn home(hash: u32, slots: usize) -> usize {
    ((u64::from(hash) * slots as u64) >> 32) as usize
}

/// Consecutive slots of a directory, which cannot grow.
pub(crate) struct Region<'a> {
    slots: &'a mut [u64],
    first: usize,
    total: usize,
    len: usize,
}

impl Region<'_> {
    #[inline]
    fn home(&self, hash: u32) -> usize {
        home(hash, self.total).wrapping_sub(self.first)
    }

    #[inline]
    pub fn owns(&self, hash: u32) -> bool {
        self.home(hash) < self.slots.len()
    }

    /// As [`Directory::warm`], for hashes that it owns.
    #[inline]
    pub fn warm(&self, hashes: impl Iterator<Item = u32>) {
        if self.total > CACHED_SLOTS {
            std::hint::black_box(hashes.fold(0, |all, hash| all ^ self.slots[self.home(hash)]));
        }
    }

    /// As [`Directory::update`], unless it has no room for `hash`. Then it never will have.
    #[inline]
    pub fn update(&mut self, hash: u32, update: impl FnOnce(u32) -> u32) -> bool {
        let (home, is_full) = (self.home(hash), 4 * (self.len + 1) > 3 * self.slots.len());
        let is_its_place = |slot: &&mut u64| **slot == 0 || (**slot >> 32) as u32 == hash;
        match self.slots[home..].iter_mut().find(is_its_place) {
            Some(slot) if *slot != 0 || !is_full => {
                self.len += usize::from(*slot == 0);
                *slot = u64::from(hash) << 32 | u64::from(update(*slot as u32));
                true
            }
            _ => false,
        }
    }
}

/// How many hashes to [`Directory::warm`] at a time.
pub(crate) const WARM_HASHES: usize = 256;

/// One in so many hashes is sampled.
const SAMPLED: u32 = 256;

pub(crate) fn sample(hashes: &[u32]) -> Vec<u32> {
    let mut sample = Vec::from_iter(hashes.iter().copied().filter(|hash| hash % SAMPLED == 0));
    sample.sort_unstable();
    sample.dedup();
    sample
}

/// Slightly more than the number of distinct hashes that `sample` is of.
pub(crate) fn estimate_distinct(mut sample: Vec<u32>) -> usize {
    sample.sort_unstable();
    sample.dedup();
    (sample.len() + sample.len() / 8 + 16) * SAMPLED as usize
}
