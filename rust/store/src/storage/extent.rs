//! The pages of one piece, laid end to end in a file that it shares with others.
//!
//! A *footer* follows the pages. It says where each ends, how many items it holds and what its
//! checksum is, and is itself checked against the extent's [`Shape`], which is kept elsewhere. So a
//! page is never taken for another, and an extent can be moved by copying its bytes.

use std::any::Any;
use std::fmt::Display;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use arrow_buffer::{Buffer, MutableBuffer};
use arrow_schema::DataType;
use everview_expr::{Error, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::storage::store::fresh_id;
use crate::{File, Store, damaged};

/// How much is written or copied with one call.
const TRANSFER_BYTES: usize = 256 << 10;
/// How many pages a reader of all takes with one call.
const PAGES_AHEAD: usize = 16;
/// A page's entry in the footer: where it ends, the items up to its end, and its checksum.
const ENTRY_BYTES: usize = 20;

/// A file of extents.
pub(crate) struct Pack {
    pub name: Arc<str>,
    pub file: Arc<dyn File>,
    pub len: AtomicU64,
    /// The bytes of the extents that some version still has here.
    pub live: AtomicU64,
}

impl Pack {
    pub fn new(name: &str, file: Arc<dyn File>, len: u64) -> Arc<Self> {
        Arc::new(Self { name: name.into(), file, len: len.into(), live: 0.into() })
    }
}

/// Adds to the end of a pack, which nobody else does meanwhile.
pub(crate) struct Appender {
    pub pack: Arc<Pack>,
    buffer: Vec<u8>,
}

impl Appender {
    pub fn new(pack: Arc<Pack>) -> Self {
        Self { pack, buffer: Vec::new() }
    }

    pub fn position(&self) -> u64 {
        self.pack.len.load(Relaxed) + self.buffer.len() as u64
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= TRANSFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        if !self.buffer.is_empty() {
            self.pack.file.append(&self.buffer)?;
            self.pack.len.fetch_add(self.buffer.len() as u64, Relaxed);
            self.buffer.clear();
        }
        Ok(())
    }

    /// The pages that `write` makes. They can be read once they are flushed.
    pub fn extent(
        &mut self,
        store: &Store,
        write: impl FnOnce(&mut PageWriter) -> Result<()>,
    ) -> Result<Arc<Extent>> {
        let (start, page_bytes) = (self.position(), store.page_bytes());
        let (entries, summary) = (Vec::new(), Vec::new());
        let mut writer = PageWriter { output: self, page_bytes, summary, start, items: 0, entries };
        write(&mut writer)?;
        let pages = (writer.entries.len() / ENTRY_BYTES) as u64;
        let footer = [&pages.to_le_bytes()[..], &writer.entries, &writer.summary].concat();
        self.append(&footer)?;
        let (len, checksum) = (self.position() - start, crc32fast::hash(&footer));
        let shape = Shape { len, footer: footer.len() as u64, checksum };
        Ok(Extent::new(store, self.pack.clone(), start, shape))
    }
}

pub(crate) struct PageWriter<'a> {
    output: &'a mut Appender,
    /// The size to aim at.
    pub page_bytes: usize,
    /// What a reader needs at hand to find its page. It ends the footer.
    pub summary: Vec<u8>,
    start: u64,
    items: u64,
    entries: Vec<u8>,
}

impl PageWriter<'_> {
    /// Adds a page that holds the next `items` items.
    pub fn page(&mut self, bytes: &[u8], items: usize) -> Result<()> {
        self.output.append(bytes)?;
        self.items += items as u64;
        self.entries.extend((self.output.position() - self.start).to_le_bytes());
        self.entries.extend(self.items.to_le_bytes());
        self.entries.extend(crc32fast::hash(bytes).to_le_bytes());
        Ok(())
    }
}

/// An extent's size, its footer's size, and the footer's checksum.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub len: u64,
    pub footer: u64,
    checksum: u32,
}

/// The little-endian number in the eight bytes at `offset`.
#[inline]
pub(crate) fn number_at(bytes: &[u8], offset: usize) -> u64 {
    bytes[offset..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

pub(crate) struct Footer {
    bytes: Vec<u8>,
    pub pages: usize,
}

impl Footer {
    /// `None` unless its pages follow one another and fill the `body` bytes before it.
    fn parse(bytes: Vec<u8>, body: u64) -> Option<Self> {
        let pages = usize::try_from(number_at(&bytes, 0)).ok()?;
        let entries = bytes.get(8..)?.as_chunks::<ENTRY_BYTES>().0.get(..pages)?;
        let numbers = |at| entries.iter().map(move |entry| number_at(entry, at));
        let is_sound = numbers(0).is_sorted()
            && numbers(8).is_sorted()
            && numbers(0).next_back().unwrap_or(0) == body;
        is_sound.then_some(Self { bytes, pages })
    }

    #[inline]
    fn entries(&self) -> &[[u8; ENTRY_BYTES]] {
        self.bytes[8..][..self.pages * ENTRY_BYTES].as_chunks().0
    }

    pub fn summary(&self) -> &[u8] {
        &self.bytes[8 + self.pages * ENTRY_BYTES..]
    }

    /// Where `page` starts, which may be the one after the last.
    fn start(&self, page: usize) -> usize {
        page.checked_sub(1).map_or(0, |before| number_at(&self.entries()[before], 0) as usize)
    }

    /// The number of items before `page`, which may be the one after the last.
    #[inline]
    pub fn first_item(&self, page: usize) -> usize {
        page.checked_sub(1).map_or(0, |before| number_at(&self.entries()[before], 8) as usize)
    }

    pub fn items(&self) -> usize {
        self.first_item(self.pages)
    }

    pub fn page_of(&self, item: usize) -> usize {
        self.entries().partition_point(|entry| number_at(entry, 8) <= item as u64)
    }

    /// The pages that hold `items`.
    pub fn pages_of(&self, items: &Range<usize>) -> Range<usize> {
        if items.is_empty() {
            0..0
        } else {
            self.page_of(items.start)..self.page_of(items.end - 1) + 1
        }
    }
}

/// What a manifest says that an extent holds. Its pages are held to that as they are read.
pub(crate) struct Promise {
    /// Those of its segment.
    pub rows: usize,
    /// That of its values, if it is a column and that is known.
    pub data_type: Option<DataType>,
    /// Whether they are the weights of a bag.
    pub is_positive: bool,
}

pub(crate) struct Extent {
    id: u64,
    store: Store,
    place: Mutex<(Arc<Pack>, u64)>,
    pub shape: Shape,
    footer: OnceLock<Footer>,
    pub promised: OnceLock<Promise>,
    /// What the owner makes of the footer's summary, if that takes work.
    pub digested: OnceLock<Box<dyn Any + Send + Sync>>,
    /// How often a page was asked for since the piece was last in memory.
    pub reads: AtomicUsize,
    is_damaged: AtomicBool,
}

impl Extent {
    pub fn new(store: &Store, pack: Arc<Pack>, offset: u64, shape: Shape) -> Arc<Self> {
        pack.live.fetch_add(shape.len, Relaxed);
        Arc::new(Self {
            id: fresh_id(),
            store: store.clone(),
            place: Mutex::new((pack, offset)),
            shape,
            footer: OnceLock::new(),
            promised: OnceLock::new(),
            digested: OnceLock::new(),
            reads: 0.into(),
            is_damaged: false.into(),
        })
    }

    pub fn place(&self) -> (Arc<Pack>, u64) {
        self.place.lock().clone()
    }

    /// Makes a copy of its bytes its place, unless `from` is given and it has left that.
    pub fn relocate(&self, from: Option<&Arc<Pack>>, pack: Arc<Pack>, offset: u64) {
        let mut place = self.place.lock();
        if from.is_none_or(|from| Arc::ptr_eq(from, &place.0)) {
            place.0.live.fetch_sub(self.shape.len, Relaxed);
            pack.live.fetch_add(self.shape.len, Relaxed);
            *place = (pack, offset);
        }
    }

    /// Copies its bytes, and gives where they start. Any damage stays evident in the copy.
    pub fn copy_to(&self, output: &mut Appender) -> Result<u64> {
        let (start, len) = (output.position(), self.shape.len as usize);
        let mut buffer = vec![0; len.min(TRANSFER_BYTES)];
        for offset in (0..len).step_by(TRANSFER_BYTES) {
            let buffer = &mut buffer[..TRANSFER_BYTES.min(len - offset)];
            self.read_at(offset as u64, buffer)?;
            output.append(buffer)?;
        }
        Ok(start)
    }

    /// Whether a read of it has failed.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    /// Notes that it is damaged, and words the error.
    pub fn damage(&self, fault: impl Display) -> Error {
        self.note_damage();
        damaged(self.place().0.file.path(), fault)
    }

    fn note_damage(&self) {
        self.is_damaged.store(true, Relaxed);
        self.store.note_damage();
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let (pack, start) = self.place();
        pack.file.read_at(start + offset, buffer).inspect_err(|_| self.note_damage())
    }

    pub fn footer(&self) -> Result<&Footer> {
        if let Some(footer) = self.footer.get() {
            return Ok(footer);
        }
        let mut bytes = vec![0; self.shape.footer as usize];
        self.read_at(self.shape.len - self.shape.footer, &mut bytes)?;
        if crc32fast::hash(&bytes) != self.shape.checksum {
            return Err(self.damage("a list of pages fails its checksum"));
        }
        let footer = Footer::parse(bytes, self.shape.len - self.shape.footer)
            .ok_or_else(|| self.damage("a list of pages is malformed"))?;
        Ok(self.footer.get_or_init(|| footer))
    }

    /// Consecutive pages, read with one call and past the cache.
    pub fn read(&self, pages: Range<usize>) -> Result<Vec<Buffer>> {
        let footer = self.footer()?;
        if pages.end > footer.pages {
            return Err(self.damage("a page is missing"));
        }
        self.reads.fetch_add(pages.len(), Relaxed);
        let start = footer.start(pages.start);
        let mut bytes = MutableBuffer::from_len_zeroed(footer.start(pages.end) - start);
        self.read_at(start as u64, &mut bytes)?;
        let bytes = Buffer::from(bytes);
        let checked = |page: usize| {
            let (from, to) = (footer.start(page), footer.start(page + 1));
            let bytes = bytes.slice_with_length(from - start, to - from);
            match crc32fast::hash(&bytes).to_le_bytes() == footer.entries()[page][16..] {
                true => Ok(bytes),
                false => Err(self.damage("a page fails its checksum")),
            }
        };
        pages.map(checked).collect()
    }

    /// Like [`read`](Self::read), but holds only a few pages at a time.
    pub fn scan(&self, pages: Range<usize>) -> impl Iterator<Item = Result<Buffer>> {
        let end = pages.end;
        pages.step_by(PAGES_AHEAD).flat_map(move |start| {
            match self.read(start..end.min(start + PAGES_AHEAD)) {
                Ok(pages) => pages.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }

    /// One page, through the cache.
    pub fn page<P: Any + Send + Sync>(
        &self,
        page: usize,
        decode: impl FnOnce(Buffer) -> Result<P>,
    ) -> Result<Arc<P>> {
        if let Some(cached) = self.store.cache().get((self.id, page)) {
            self.reads.fetch_add(1, Relaxed);
            return Ok(cached);
        }
        let bytes = self.read(page..page + 1)?.remove(0);
        let (len, decoded) = (bytes.len(), Arc::new(decode(bytes)?));
        self.store.cache().insert((self.id, page), decoded.clone(), len);
        Ok(decoded)
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.place.get_mut().0.live.fetch_sub(self.shape.len, Relaxed);
    }
}
