//! An immutable column, index or run, which is in memory, in a file, or both.
//!
//! All versions that have a piece share it, so all gain when it spills. It comes back once reading
//! it by pages has cost about as much as loading it would, if there is room. If there is none, and it
//! goes on being read, it takes that of pieces which have been idle all the while.

use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use everview_expr::Result;
use parking_lot::Mutex;

use crate::Store;
use crate::storage::checkpoint::{Loader, Role, SavedPiece, Saver, malformed};
use crate::storage::extent::{Extent, PageWriter, Promise};
use crate::storage::store::{Rank, Resident, fresh_id};

/// A piece is loaded once it has had a read for every so many of its pages.
const PAGES_PER_READ: usize = 8;
/// It displaces others after this many reads for each page, which a single scan never makes.
const READS_TO_DISPLACE: usize = 2;
/// Looking for idle pieces takes time, however small the one that needs room.
const FEWEST_READS_TO_DISPLACE: usize = 1024;

/// What has a form in pages.
pub(crate) trait Paged: Sized + Send + Sync + 'static {
    fn write(&self, output: &mut PageWriter) -> Result<()>;
    fn read(extent: &Extent) -> Result<Self>;

    /// Whether it should spill before others of its size.
    fn is_seldom_read(&self) -> bool {
        false
    }
}

pub(crate) enum Piece<T: Paged> {
    /// Stays in memory, where the budget does not count it.
    Small {
        value: T,
        bytes: usize,
        saved: Mutex<Option<Arc<Extent>>>,
    },
    Counted(Arc<Slot<T>>),
}

/// In memory and in a file, of which it has at least one.
type Forms<T> = (Option<Arc<T>>, Option<Arc<Extent>>);

pub(crate) struct Slot<T: Paged> {
    store: Store,
    rank: Rank,
    forms: Mutex<Forms<T>>,
    is_loading: AtomicBool,
    /// The store's time when it was last used in memory.
    used_at: AtomicU64,
    /// The time from which it has been read for want of room, or else 0.
    wanted_since: AtomicU64,
}

/// A piece as it is now. Holding this keeps it so, and hides it from the budget if it spills.
pub(crate) enum Form<'a, T> {
    Memory(Held<'a, T>),
    Pages(Arc<Extent>),
}

pub(crate) enum Held<'a, T> {
    Borrowed(&'a T),
    Shared(Arc<T>),
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Self::Borrowed(value) => value,
            Self::Shared(value) => value,
        }
    }
}

impl<T: Paged> Piece<T> {
    /// `value`, which takes `bytes`. Something may spill to make room for it.
    #[inline]
    pub fn new(value: T, bytes: usize, is_cold: bool, store: &Store) -> Result<Self> {
        if !store.counts(bytes) {
            return Ok(Self::Small { value, bytes, saved: Mutex::default() });
        }
        Self::counted(value, bytes, is_cold, store)
    }

    /// One that comes under the memory limit, however small it is.
    pub fn counted(value: T, bytes: usize, is_cold: bool, store: &Store) -> Result<Self> {
        let slot = Slot::new(store, bytes, is_cold, (Some(Arc::new(value)), None));
        slot.admit();
        store.make_room()?;
        Ok(Self::Counted(slot))
    }

    /// What `extent` holds, which would take `bytes` in memory.
    pub fn paged(extent: Arc<Extent>, bytes: usize, store: &Store) -> Self {
        Self::Counted(Slot::new(store, bytes, false, (None, Some(extent))))
    }

    /// Its size in memory, whether or not it is there.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Small { bytes, .. } => *bytes,
            Self::Counted(slot) => slot.rank.bytes,
        }
    }

    /// Its form for a query or a step, which may bring it back to memory.
    #[inline]
    pub fn form(&self) -> Form<'_, T> {
        match (self, self.form_as_is()) {
            (Self::Counted(slot), Form::Pages(extent)) => match slot.load_if_worthwhile(&extent) {
                Some(value) => Form::Memory(Held::Shared(value)),
                None => Form::Pages(extent),
            },
            (Self::Counted(slot), form) => {
                slot.used_at.store(slot.store.now(), Relaxed);
                form
            }
            (_, form) => form,
        }
    }

    /// Brings it back to memory, if there is room.
    pub fn recall(&self) {
        if let (Self::Counted(slot), Form::Pages(extent)) = (self, self.form_as_is()) {
            slot.load_if_room(&extent);
        }
    }

    /// Its form for a merge, after which it is not needed.
    #[inline]
    pub fn form_as_is(&self) -> Form<'_, T> {
        match self {
            Self::Small { value, .. } => Form::Memory(Held::Borrowed(value)),
            Self::Counted(slot) => match &*slot.forms.lock() {
                (Some(value), _) => Form::Memory(Held::Shared(value.clone())),
                (None, extent) => Form::Pages(extent.clone().expect("a piece has some form")),
            },
        }
    }

    /// Whether it is only in a file, and a read of that has failed.
    pub fn is_damaged(&self) -> bool {
        let Self::Counted(slot) = self else { return false };
        slot.store.has_met_damage()
            && matches!(&*slot.forms.lock(), (None, Some(extent)) if extent.is_damaged())
    }

    pub fn save(&self, saver: &mut Saver, role: Role) -> Result<SavedPiece> {
        match self {
            Self::Small { value, bytes, saved } => {
                saver.small(&mut saved.lock(), *bytes, role, |output| value.write(output))
            }
            Self::Counted(slot) => slot.save(saver, role),
        }
    }

    pub fn load(saved: &SavedPiece, is_cold: bool, loader: &mut Loader) -> Result<Self> {
        let slot = loader.shared(saved.place(), |loader| {
            let forms = (None, Some(loader.extent(saved)?));
            Ok(Slot::<T>::new(loader.store(), saved.bytes, is_cold, forms))
        })?;
        Ok(Self::Counted(slot))
    }

    /// One that is just [loaded](Self::load), and is damaged unless it keeps `promise`.
    pub fn promising(self, promise: Promise) -> Result<Self> {
        if let Form::Pages(extent) = self.form_as_is() {
            let rows = promise.rows;
            if extent.promised.get_or_init(|| promise).rows != rows {
                return Err(malformed("a piece has two lengths"));
            }
        }
        Ok(self)
    }
}

impl<T: Paged> Slot<T> {
    fn new(store: &Store, bytes: usize, is_cold: bool, forms: Forms<T>) -> Arc<Self> {
        let is_seldom_read = forms.0.as_deref().is_some_and(T::is_seldom_read);
        let burden = bytes.saturating_mul(if is_seldom_read { 4 } else { 1 });
        let (rank, forms) = (Rank { is_cold, burden, bytes, id: fresh_id() }, Mutex::new(forms));
        let (is_loading, used_at, wanted_since) = Default::default();
        Arc::new(Self { store: store.clone(), rank, forms, is_loading, used_at, wanted_since })
    }

    fn admit(self: &Arc<Self>) {
        self.used_at.store(self.store.tick(), Relaxed);
        self.wanted_since.store(0, Relaxed);
        self.store.admit(self.rank, Arc::downgrade(self) as Weak<Self>);
    }

    fn load_if_worthwhile(self: &Arc<Self>, extent: &Extent) -> Option<Arc<T>> {
        let pages = extent.shape.len as usize / self.store.page_bytes();
        let (reads, worthwhile) = (extent.reads.load(Relaxed), pages / PAGES_PER_READ);
        if reads < worthwhile || self.rank.is_cold {
            return None;
        }
        self.load_if_room(extent).or_else(|| {
            let since = self.wanted_since.load(Relaxed);
            let is_due = reads > FEWEST_READS_TO_DISPLACE.max(READS_TO_DISPLACE * pages);
            if since == 0 || is_due {
                extent.reads.store(worthwhile, Relaxed);
                self.wanted_since.store(self.store.tick(), Relaxed);
            }
            let has_room = since > 0 && is_due && self.store.displace(self.bytes_to_load(), since);
            has_room.then(|| self.load_if_room(extent))?
        })
    }

    /// Its pages are held beside the whole for a moment, as far as they fit in the working memory.
    fn bytes_to_load(&self) -> usize {
        self.rank.bytes.saturating_add(self.rank.bytes.saturating_sub(self.store.working_bytes()))
    }

    /// A failure is left for the reader to meet, if it needs the page that is at fault.
    fn load_if_room(self: &Arc<Self>, extent: &Extent) -> Option<Arc<T>> {
        let has_room = self.store.has_room(self.bytes_to_load());
        if !has_room || extent.is_damaged() || self.is_loading.swap(true, Acquire) {
            return None;
        }
        let loaded = self.forms.lock().0.clone();
        let loaded = loaded.or_else(|| {
            let value = Arc::new(T::read(extent).ok()?);
            self.forms.lock().0 = Some(value.clone());
            self.admit();
            Some(value)
        });
        self.is_loading.store(false, Release);
        loaded
    }

    fn save(self: &Arc<Self>, saver: &mut Saver, role: Role) -> Result<SavedPiece> {
        let Rank { id, bytes, .. } = self.rank;
        let (value, extent) = self.forms.lock().clone();
        match (value, extent) {
            (Some(value), extent) if extent.as_ref().is_none_or(|extent| extent.is_damaged()) => {
                let slot = Arc::downgrade(self);
                let adopt = move |extent| {
                    slot.upgrade().inspect(|slot| slot.forms.lock().1 = Some(extent));
                };
                saver.write(id, bytes, role, |output| value.write(output), adopt)
            }
            (_, extent) => saver.keep(id, bytes, role, &extent.expect("a piece has some form")),
        }
    }
}

impl<T: Paged> Resident for Slot<T> {
    fn used_at(&self) -> u64 {
        self.used_at.load(Relaxed)
    }

    fn spill(&self) -> Result<()> {
        let (Some(value), extent) = self.forms.lock().clone() else { return Ok(()) };
        let extent = match extent.filter(|extent| !extent.is_damaged()) {
            Some(extent) => extent,
            None => self.store.spill(|output| value.write(output))?,
        };
        let mut forms = self.forms.lock();
        // A checkpoint may have given it a lasting place meanwhile.
        let extent = forms.1.take().filter(|saved| !saved.is_damaged()).unwrap_or(extent);
        extent.reads.store(0, Relaxed);
        *forms = (None, Some(extent));
        Ok(())
    }
}

impl<T: Paged> Drop for Slot<T> {
    fn drop(&mut self) {
        self.store.forget(self.rank);
    }
}
