//! A hash index over one segment: from the hash of a key to the rows that have it.

use arrow_array::ArrayRef;
use everview_expr::{Result, cancel};

use crate::directory::{Directory, WARM_HASHES};
use crate::{BATCH_ROWS, IndexKey, Workers, hash_rows};

/// A place in a chain of rows: zero at its end, else the row plus one and whether more follow.
/// The flag saves a unique key the cache miss of reading its link.
#[derive(Clone, Copy)]
pub(crate) struct Link(u32);

const MORE: u32 = 1 << 31;

impl Link {
    #[inline]
    pub fn row(self) -> Option<u32> {
        (self.0 & !MORE).checked_sub(1)
    }
}

/// Chains run from the newest row to the oldest, so expired rows gather where few walks reach.
pub(crate) struct HashIndex {
    directory: Directory,
    links: Vec<u32>,
}

impl HashIndex {
    pub fn build(
        key: &IndexKey,
        columns: &[ArrayRef],
        rows: usize,
        workers: Workers,
    ) -> Result<Self> {
        let chunks = workers.map(rows.div_ceil(BATCH_ROWS), |chunk| {
            let (start, len) = (chunk * BATCH_ROWS, BATCH_ROWS.min(rows - chunk * BATCH_ROWS));
            let (kept, keys) = if len == rows {
                key.entries(columns, len)?
            } else {
                let sliced: Vec<_> =
                    columns.iter().map(|column| column.slice(start, len)).collect();
                key.entries(&sliced, len)?
            };
            Ok((hash_rows(&keys, kept.as_ref().map_or(len, Vec::len))?, kept))
        })?;
        let distinct = estimate_distinct(chunks.iter().map(|(hashes, _)| &hashes[..]));
        let mut index =
            Self { directory: Directory::with_capacity(distinct), links: vec![0; rows] };
        for (start, (hashes, kept)) in (0..).step_by(BATCH_ROWS).zip(&chunks) {
            cancel::check_after(hashes.len())?;
            match kept {
                Some(kept) => index.insert(hashes, kept.iter().map(|row| start + row)),
                None => index.insert(hashes, start..),
            }
        }
        Ok(index)
    }

    fn insert(&mut self, hashes: &[u32], mut rows: impl Iterator<Item = u32>) {
        for hashes in hashes.chunks(WARM_HASHES) {
            self.directory.warm(hashes);
            for (&hash, row) in hashes.iter().zip(&mut rows) {
                self.directory.update(hash, |head| {
                    self.links[row as usize] = head;
                    (row + 1) | if head == 0 { 0 } else { MORE }
                });
            }
        }
    }

    /// The start of the chain for each of `hashes` that has one, with the hash's position.
    pub fn chains(&self, hashes: &[u32]) -> Vec<(u32, Link)> {
        let mut chains = vec![(0, Link(0)); hashes.len()];
        let (mut position, mut found) = (0, 0);
        for hashes in hashes.chunks(WARM_HASHES) {
            self.directory.warm(hashes);
            for &hash in hashes {
                let head = self.directory.get(hash);
                chains[found] = (position, Link(head));
                found += usize::from(head != 0);
                position += 1;
            }
        }
        chains.truncate(found);
        chains
    }

    #[inline]
    pub fn next(&self, link: Link) -> Link {
        Link(if link.0 & MORE == 0 { 0 } else { self.links[(link.0 & !MORE) as usize - 1] })
    }

    pub fn bytes(&self) -> usize {
        self.directory.bytes() + size_of_val(&self.links[..])
    }
}

/// Slightly more than the number of distinct hashes, from those in a small part of their range.
fn estimate_distinct<'a>(chunks: impl Iterator<Item = &'a [u32]> + Clone) -> usize {
    const PARTS: u32 = 256;
    let total: usize = chunks.clone().map(<[u32]>::len).sum();
    if total <= BATCH_ROWS {
        return total;
    }
    let mut sample: Vec<u32> = chunks.flatten().copied().filter(|hash| hash % PARTS == 0).collect();
    sample.sort_unstable();
    sample.dedup();
    total.min((sample.len() + sample.len() / 8 + 16) * PARTS as usize)
}
