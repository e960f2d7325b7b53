//! One database's memory budget, and what it does to stay within it.
//!
//! Three quarters of the limit are for pieces held in memory and the page cache, which may take an
//! eighth, and the rest for the work in progress. When the pieces outgrow their share the largest go
//! to files: a lookup visits a small piece as often as a large one, so its bytes are the better used.
//! Long text counts as larger than it is, and of pieces that are about as large, the idle go first.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Weak};

use everview_expr::Result;
use parking_lot::Mutex;

use crate::Folder;
use crate::storage::cache::PageCache;
use crate::storage::extent::{Extent, Pack, PageWriter};
use crate::storage::spill::SpillFiles;

/// A smaller limit counts as this.
const LEAST_LIMIT: usize = 16 << 10;
const LARGEST_PAGE: usize = 8 << 10;
/// Counting a piece costs a lock, which the pieces of a small write must not pay.
const LARGEST_UNCOUNTED: usize = 16 << 10;
/// How many of the largest pieces are compared, to spill the one that has been idle longest.
const MOST_RIVALS: usize = 16;

/// The way to a store from [`Workers`](crate::Workers), which are copied freely and so cannot count
/// references. Each store leaves these few bytes behind.
#[derive(Debug)]
pub(crate) struct Anchor {
    pub working_bytes: usize,
    shared: Mutex<Weak<Shared>>,
}

impl Anchor {
    pub fn store(&self) -> Option<Store> {
        self.shared.lock().upgrade().map(Store)
    }
}

/// A number that nothing else in this process has.
pub(crate) fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Something in memory that can move to a file.
pub(crate) trait Resident: Send + Sync {
    /// The store's [time](Store::now) when it was last used.
    fn used_at(&self) -> u64;

    fn spill(&self) -> Result<()>;
}

/// Of two residents, the greater is spilled first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    /// It is only ever read from end to end, which costs little from a file.
    pub is_cold: bool,
    /// Its size, or several times that if it is seldom read.
    pub burden: usize,
    pub bytes: usize,
    pub id: u64,
}

#[derive(Default)]
struct Residents {
    ranked: BTreeMap<Rank, Weak<dyn Resident>>,
    bytes: usize,
    cold_bytes: usize,
}

impl Residents {
    fn remove(&mut self, rank: Rank) -> Option<Weak<dyn Resident>> {
        let resident = self.ranked.remove(&rank)?;
        self.bytes -= rank.bytes;
        self.cold_bytes -= if rank.is_cold { rank.bytes } else { 0 };
        Some(resident)
    }
}

struct Shared {
    anchor: &'static Anchor,
    limit: usize,
    residents: Mutex<Residents>,
    cache: PageCache,
    spill_files: SpillFiles,
    /// The files of the last checkpoint.
    packs: Mutex<Vec<Arc<Pack>>>,
    has_met_damage: AtomicBool,
    time: AtomicU64,
}

/// The budget, page cache and files of one database. Clones are handles to the same one, and the
/// default has no limit.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

impl Default for Store {
    fn default() -> Self {
        static UNLIMITED: LazyLock<Store> = LazyLock::new(|| Store::new(usize::MAX, None));
        UNLIMITED.clone()
    }
}

impl Store {
    /// A store that keeps within `limit` bytes by spilling to `folder`, or else to a temp folder.
    pub fn new(limit: usize, folder: Option<Arc<dyn Folder>>) -> Self {
        let limit = limit.max(LEAST_LIMIT);
        Self(Arc::new_cyclic(|shared| Shared {
            anchor: Box::leak(Box::new(Anchor {
                working_bytes: limit / 8,
                shared: Mutex::new(shared.clone()),
            })),
            limit,
            residents: Mutex::default(),
            cache: PageCache::new(limit / 8),
            spill_files: SpillFiles::new(folder, limit as u64 / 4),
            packs: Mutex::default(),
            has_met_damage: false.into(),
            time: 0.into(),
        }))
    }

    pub(crate) fn anchor(&self) -> &'static Anchor {
        self.0.anchor
    }

    /// Frees the cache and the temp folder. Versions that are still held stay readable.
    pub fn close(&self) {
        self.0.packs.lock().clear();
        self.0.cache.clear();
        self.0.spill_files.close();
    }

    /// How much one operator, merge or index build may hold at a time.
    pub fn working_bytes(&self) -> usize {
        self.0.anchor.working_bytes
    }

    /// About the memory held by counted pieces and cached pages.
    pub fn resident_bytes(&self) -> usize {
        self.0.residents.lock().bytes + self.0.cache.bytes()
    }

    /// The size of the spill files.
    pub fn spilled_bytes(&self) -> u64 {
        self.0.spill_files.bytes()
    }

    /// Whether a read of any of its files has ever failed.
    pub(crate) fn has_met_damage(&self) -> bool {
        self.0.has_met_damage.load(Ordering::Relaxed)
    }

    pub(crate) fn note_damage(&self) {
        self.0.has_met_damage.store(true, Ordering::Relaxed);
    }

    pub(crate) fn cache(&self) -> &PageCache {
        &self.0.cache
    }

    pub(crate) fn packs(&self) -> Vec<Arc<Pack>> {
        self.0.packs.lock().clone()
    }

    pub(crate) fn set_packs(&self, packs: Vec<Arc<Pack>>) {
        *self.0.packs.lock() = packs;
    }

    /// The size to aim at for a page of a column.
    pub(crate) fn page_bytes(&self) -> usize {
        (self.0.limit / 128).min(LARGEST_PAGE)
    }

    /// Whether a piece of this size is worth counting.
    pub(crate) fn counts(&self, bytes: usize) -> bool {
        bytes > (self.0.limit / 1024).min(LARGEST_UNCOUNTED) && self.0.limit < usize::MAX
    }

    /// Whether something of this size can be made in memory, rather than straight into a file.
    pub(crate) fn fits(&self, bytes: usize) -> bool {
        bytes <= self.working_bytes() || self.has_room(bytes.saturating_mul(2))
    }

    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        self.0.residents.lock().bytes.saturating_add(bytes) <= self.share_of_pieces()
    }

    /// Whether pieces are spilling, or may soon.
    pub(crate) fn is_short(&self) -> bool {
        let Residents { bytes, cold_bytes, .. } = *self.0.residents.lock();
        bytes > self.share_of_pieces() / 2 || cold_bytes > self.0.limit / 8
    }

    fn share_of_pieces(&self) -> usize {
        self.0.limit / 4 * 3 - self.0.cache.bytes()
    }

    pub(crate) fn admit(&self, rank: Rank, resident: Weak<dyn Resident>) {
        let mut residents = self.0.residents.lock();
        residents.ranked.insert(rank, resident);
        residents.bytes += rank.bytes;
        residents.cold_bytes += if rank.is_cold { rank.bytes } else { 0 };
    }

    pub(crate) fn forget(&self, rank: Rank) {
        self.0.residents.lock().remove(rank);
    }

    /// Spills pieces until the rest are within their share.
    pub(crate) fn make_room(&self) -> Result<()> {
        while let Some(rank) = self.next_to_spill() {
            self.evict(rank)?;
        }
        Ok(())
    }

    /// Spills the piece of this `rank`, unless it has gone.
    fn evict(&self, rank: Rank) -> Result<()> {
        let Some(resident) = self.0.residents.lock().remove(rank) else { return Ok(()) };
        let spilled = resident.upgrade().map_or(Ok(()), |piece| piece.spill());
        spilled.inspect_err(|_| self.admit(rank, resident))
    }

    /// A count that moves only by [`tick`](Self::tick), so that noting a use costs little.
    #[inline]
    pub(crate) fn now(&self) -> u64 {
        self.0.time.load(Ordering::Relaxed)
    }

    /// A time that is later than every use so far.
    pub(crate) fn tick(&self) -> u64 {
        self.0.time.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Makes room for `bytes`, if spilling pieces that have been idle `since` then is enough.
    pub(crate) fn displace(&self, bytes: usize, since: u64) -> bool {
        let (held, ranked) = {
            let residents = self.0.residents.lock();
            (residents.bytes, residents.ranked.clone())
        };
        let (mut excess, mut idle) =
            ((held + bytes).saturating_sub(self.share_of_pieces()), vec![]);
        for (rank, resident) in ranked.into_iter().rev() {
            if excess > 0 && resident.upgrade().is_some_and(|piece| piece.used_at() < since) {
                excess = excess.saturating_sub(rank.bytes);
                idle.push(rank);
            }
        }
        // The reader can go on by pages, so a full disk is left for a write to meet.
        excess == 0 && idle.into_iter().all(|rank| self.evict(rank).is_ok())
    }

    fn next_to_spill(&self) -> Option<Rank> {
        let residents = self.0.residents.lock();
        // Cold pieces lose least by going, and the work that makes them needs room.
        if residents.bytes <= self.share_of_pieces() && residents.cold_bytes <= self.0.limit / 4 {
            return None;
        }
        let largest = *residents.ranked.last_key_value()?.0;
        if largest.is_cold {
            return Some(largest);
        }
        let rivals = residents.ranked.iter().rev().take(MOST_RIVALS);
        let rivals = rivals.take_while(|(rank, _)| rank.burden >= largest.burden / 2);
        let rivals = Vec::from_iter(rivals.map(|(rank, resident)| (*rank, resident.clone())));
        // A piece that is dropped here takes the lock.
        drop(residents);
        let used_at = |resident: &Weak<dyn Resident>| resident.upgrade().map(|it| it.used_at());
        rivals.iter().min_by_key(|(_, resident)| used_at(resident)).map(|(rank, _)| *rank)
    }

    /// The pages that `write` makes, in a spill file.
    pub(crate) fn spill(
        &self,
        write: impl FnOnce(&mut PageWriter) -> Result<()>,
    ) -> Result<Arc<Extent>> {
        self.0.spill_files.write(self, write)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        *self.anchor.shared.lock() = Weak::new();
    }
}
