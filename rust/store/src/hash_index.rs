//! A hash index over one segment: from the hash of a key to the rows that have it.

use arrow_array::ArrayRef;
use everview_expr::{Result, cancel};

use crate::directory::{Directory, WARM_HASHES};
use crate::paged_hash_index::{EntrySorter, KeyRange};
use crate::piece::Piece;
use crate::rows::Rows;
use crate::{BATCH_ROWS, IndexKey, Workers, hash_rows};

/// An index in either form: for each hash, a chain of rows from the newest to the oldest.
pub(crate) trait Chains {
    /// Where a walk has got to.
    type Place: Copy + Into<u64> + From<u64>;
    /// The places of one form mean nothing to the other.
    const IS_PAGED: bool;

    /// The start of the chain for each of the `hashes` of `keys` that has one, with its position.
    fn starts(&self, keys: &[ArrayRef], hashes: &[u32]) -> Result<Vec<(u32, Self::Place)>>;

    /// The row at `place`, unless the chain has ended.
    fn row(place: Self::Place) -> Option<u32>;

    fn next(&self, place: Self::Place) -> Result<Self::Place>;
}

/// A place in a chain of rows: zero at its end, else the row plus one and whether more follow.
/// The flag saves a unique key the cache miss of reading its link.
#[derive(Clone, Copy)]
pub(crate) struct Link(u32);

const MORE: u32 = 1 << 31;

impl Link {
    pub const END: Self = Self(0);

    #[inline]
    pub fn to(row: u32, has_more: bool) -> Self {
        Self((row + 1) | if has_more { MORE } else { 0 })
    }

    #[inline]
    pub fn row(self) -> Option<u32> {
        (self.0 & !MORE).checked_sub(1)
    }

    #[inline]
    pub fn has_more(self) -> bool {
        self.0 & MORE != 0
    }
}

impl From<Link> for u64 {
    fn from(link: Link) -> Self {
        link.0.into()
    }
}

impl From<u64> for Link {
    fn from(bits: u64) -> Self {
        Self(bits as u32)
    }
}

/// Chains run from the newest row to the oldest, so expired rows gather where few walks reach.
pub(crate) struct HashIndex {
    directory: Directory,
    links: Vec<u32>,
    pub range: KeyRange,
}

/// The entries for one stretch of a segment.
struct Hashed {
    start: u32,
    /// Counted from `start`. `None` means every row.
    kept: Option<Vec<u32>>,
    hashes: Vec<u32>,
    range: KeyRange,
}

impl HashIndex {
    /// The index of `rows` for `key`, whose columns are at `columns`.
    pub fn build(
        key: &IndexKey,
        rows: &Rows,
        columns: &[usize],
        workers: Workers,
    ) -> Result<Piece<Self>> {
        let hashed = |stretch: usize| {
            let stretch = rows.stretch(stretch);
            let (start, len) = (stretch.start as u32, stretch.len());
            let (kept, keys) = key.entries(&rows.values(stretch, columns)?, len)?;
            let hashes = hash_rows(&keys, kept.as_ref().map_or(len, Vec::len))?;
            Ok(Hashed { start, kept, hashes, range: KeyRange::of(&keys) })
        };
        let store = workers.store();
        if !store.fits(Self::bytes_for(rows.len, rows.len)) {
            let mut sorter = EntrySorter::new(&store);
            for stretch in 0..rows.stretches() {
                cancel::check()?;
                let Hashed { start, kept, hashes, range } = hashed(stretch)?;
                sorter.range = sorter.range.union(range);
                match kept {
                    Some(kept) => sorter.extend(&hashes, kept.iter().map(|row| start + row))?,
                    None => sorter.extend(&hashes, start..)?,
                }
            }
            return sorter.finish(rows.len);
        }
        let parts = workers.map(rows.stretches(), hashed)?;
        let distinct = estimate_distinct(parts.iter().map(|part| &part.hashes[..]));
        let mut index = Self::empty(rows.len, distinct);
        for Hashed { start, kept, hashes, range } in parts {
            cancel::check_after(hashes.len())?;
            index.range = index.range.union(range);
            match kept {
                Some(kept) => index.insert(&hashes, kept.iter().map(|row| start + row)),
                None => index.insert(&hashes, start..),
            }
        }
        let bytes = index.directory.bytes() + size_of_val(&index.links[..]);
        Piece::new(index, bytes, false, &store)
    }

    /// No entries, and room for so many `rows` with so many `hashes`.
    pub fn empty(rows: usize, hashes: usize) -> Self {
        let directory = Directory::with_capacity(hashes);
        Self { directory, links: vec![0; rows], range: KeyRange::NONE }
    }

    /// The size of [`empty`](Self::empty).
    pub fn bytes_for(rows: usize, hashes: usize) -> usize {
        rows * size_of::<u32>() + 2 * hashes * size_of::<u64>()
    }

    /// The number of rows in its segment.
    pub fn rows(&self) -> usize {
        self.links.len()
    }

    fn insert(&mut self, hashes: &[u32], mut rows: impl Iterator<Item = u32>) {
        for hashes in hashes.chunks(WARM_HASHES) {
            self.directory.warm(hashes);
            for (&hash, row) in hashes.iter().zip(&mut rows) {
                self.directory.update(hash, |head| {
                    self.links[row as usize] = head;
                    Link::to(row, head != 0).0
                });
            }
        }
    }

    /// Adds `link` after `previous` or, if that ends its chain, as the start of the one for `hash`.
    pub fn link(&mut self, hash: u32, previous: Link, link: Link) {
        match previous.row().filter(|_| previous.has_more()) {
            Some(row) => self.links[row as usize] = link.0,
            None => drop(self.directory.update(hash, |_| link.0)),
        }
    }

    /// Each hash and row, in order of hash and then of its chain.
    pub fn sorted(&self) -> impl Iterator<Item = (u32, u32)> {
        self.directory.sorted().flat_map(|(hash, head)| {
            let chain = std::iter::successors(Some(Link(head)), |&link| Some(self.after(link)));
            chain.map_while(Link::row).map(move |row| (hash, row))
        })
    }

    #[inline]
    fn after(&self, link: Link) -> Link {
        Link(if link.has_more() { self.links[(link.0 & !MORE) as usize - 1] } else { 0 })
    }
}

impl Chains for HashIndex {
    type Place = Link;
    const IS_PAGED: bool = false;

    fn starts(&self, _: &[ArrayRef], hashes: &[u32]) -> Result<Vec<(u32, Link)>> {
        let mut chains = vec![(0, Link::END); hashes.len()];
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
        Ok(chains)
    }

    #[inline]
    fn row(link: Link) -> Option<u32> {
        link.row()
    }

    #[inline]
    fn next(&self, link: Link) -> Result<Link> {
        Ok(self.after(link))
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
