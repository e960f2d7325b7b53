//! The decoded pages that were read lately, up to a number of bytes.

use std::any::Any;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, DefaultLifecycle};

/// What a page costs beyond its bytes: its entry, and the arrays that describe it.
const OVERHEAD_BYTES: usize = 512;
const USUAL_PAGE_BYTES: usize = 4 << 10;

/// An extent's number, and the page's within it.
type Key = (u64, usize);
/// A page, and its size.
type Entry = (Arc<dyn Any + Send + Sync>, usize);

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Entry> for BySize {
    fn weight(&self, _: &Key, (_, bytes): &Entry) -> u64 {
        (bytes + OVERHEAD_BYTES) as u64
    }
}

pub(crate) struct PageCache {
    capacity: usize,
    /// The weight of all that it was ever given. Asking `pages` would take a lock for each core.
    given: AtomicUsize,
    /// Made when first needed, as most databases never read a page.
    pages: OnceLock<Cache<Key, Entry, BySize, RandomState>>,
}

impl PageCache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, given: 0.into(), pages: OnceLock::new() }
    }

    pub fn get<P: Any + Send + Sync>(&self, key: Key) -> Option<Arc<P>> {
        self.pages.get()?.get(&key)?.0.downcast().ok()
    }

    pub fn insert<P: Any + Send + Sync>(&self, key: Key, page: Arc<P>, bytes: usize) {
        let pages = (self.capacity / USUAL_PAGE_BYTES).clamp(16, 1 << 20);
        let (capacity, lifecycle) = (self.capacity as u64, DefaultLifecycle::default());
        let new = || Cache::with(pages, capacity, BySize, RandomState::default(), lifecycle);
        self.pages.get_or_init(new).insert(key, (page, bytes));
        self.given.fetch_add(bytes + OVERHEAD_BYTES, Relaxed);
    }

    /// A page leaves only to make room for another.
    pub fn bytes(&self) -> usize {
        self.given.load(Relaxed).min(self.capacity)
    }

    pub fn clear(&self) {
        self.pages.get().map(Cache::clear);
        self.given.store(0, Relaxed);
    }
}
