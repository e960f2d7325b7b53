//! An open-addressing table from a 32-bit hash to a nonzero 32-bit value.
//!
//! It never sees keys: callers check what it returns a column at a time, which keeps this loop
//! free of types. A slot's position follows the hash's top bits, so growing copies in order.

const FEWEST_SLOTS: usize = 8;

pub(crate) struct Directory {
    /// The hash above the value, or zero.
    slots: Vec<u64>,
    len: usize,
}

impl Directory {
    pub fn with_capacity(hashes: usize) -> Self {
        Self { slots: vec![0; (hashes * 2).max(FEWEST_SLOTS)], len: 0 }
    }

    /// The slot that holds `hash`, or else the free one where it belongs.
    #[inline]
    fn position(&self, hash: u32) -> usize {
        let mut position = ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize;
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
        const CACHED_SLOTS: usize = 1 << 16;
        if self.slots.len() > CACHED_SLOTS {
            let slots = self.slots.len() as u64;
            let home = |&hash: &u32| self.slots[((u64::from(hash) * slots) >> 32) as usize];
            std::hint::black_box(hashes.iter().map(home).fold(0, |all, slot| all ^ slot));
        }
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

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }
}

/// How many hashes to [`Directory::warm`] at a time.
pub(crate) const WARM_HASHES: usize = 256;
