//! A run in pages: a B-tree that is written once, leaves first.
//!
//! The `len` keys fill the leaves. The items after them are *fences*: item `len + page` is the first
//! key of that page, whether a leaf or itself a page of fences. The last page is the root.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use everview_expr::Result;

use crate::storage::extent::{Extent, Footer, PageWriter};
use crate::storage::piece::{Paged, Piece};
use crate::trace::StoredRun;
use crate::trace::run::first_failing;
use crate::{Keys, Run, Store};

/// However long the keys are, so that the fences are far fewer.
const FEWEST_KEYS: usize = 8;
/// A key's cumulative weight and its end, in a page and at most in memory.
pub(crate) const ENTRY_BYTES: usize = 16;

pub(crate) type RunPiece = Piece<Arc<Run>>;

/// Takes distinct keys in ascending order.
pub(crate) struct RunWriter<'a, 'o> {
    output: &'a mut PageWriter<'o>,
    page: Run,
    fences: Keys,
    pub len: usize,
    /// The size that the run would have in memory.
    pub bytes: usize,
}

impl<'a, 'o> RunWriter<'a, 'o> {
    pub fn new(output: &'a mut PageWriter<'o>) -> Self {
        let (page, fences) = (Run::with_capacity(0, 0), Keys::default());
        Self { output, page, fences, len: 0, bytes: 0 }
    }

    pub fn push(&mut self, key: &[u8], weight: i64) -> Result<()> {
        if weight != 0 {
            self.len += 1;
            self.bytes += key.len() + ENTRY_BYTES;
        }
        self.add(key, weight)
    }

    pub fn extend(&mut self, run: &Run) -> Result<()> {
        (0..run.len()).try_for_each(|at| self.push(run.key(at), run.weight(at)))
    }

    fn add(&mut self, key: &[u8], weight: i64) -> Result<()> {
        self.page.push(key, weight)?;
        let is_full = encoded_bytes(&self.page) >= self.output.page_bytes / 2;
        if is_full && self.page.len() >= FEWEST_KEYS { self.end_page() } else { Ok(()) }
    }

    fn end_page(&mut self) -> Result<()> {
        if self.page.is_empty() {
            return Ok(());
        }
        self.output.page(&encode(&self.page), self.page.len())?;
        self.fences.push(self.page.key(0));
        self.page.cumulative.drain(..self.page.len());
        self.page.keys.clear();
        Ok(())
    }

    /// `extra` is given back by [`summary`].
    pub fn finish(mut self, extra: &[u8]) -> Result<()> {
        self.end_page()?;
        self.output.summary = [&(self.len as u64).to_le_bytes(), extra].concat();
        self.page.cumulative[0] = 0;
        while self.fences.len() > 1 {
            std::mem::take(&mut self.fences).iter().try_for_each(|fence| self.add(fence, 1))?;
            self.end_page()?;
        }
        Ok(())
    }
}

fn encoded_bytes(run: &Run) -> usize {
    run.keys.bytes.len() + (run.len() + 1) * ENTRY_BYTES
}

/// The number of keys, then their cumulative weights, their offsets and their bytes.
pub(crate) fn encode(run: &Run) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(8 + encoded_bytes(run));
    bytes.extend((run.len() as u64).to_le_bytes());
    run.cumulative.iter().for_each(|weight| bytes.extend_from_slice(&weight.to_le_bytes()));
    run.keys.offsets().for_each(|end| bytes.extend_from_slice(&(end as u64).to_le_bytes()));
    bytes.extend_from_slice(&run.keys.bytes);
    bytes
}

/// The run that `bytes`, of `extent`, [`encode`].
pub(crate) fn decode(extent: &Extent, bytes: &[u8]) -> Result<Run> {
    let decoded = || {
        let (len, rest) = bytes.split_first_chunk()?;
        let list_bytes = usize::from_le_bytes(*len).checked_add(1)?.checked_mul(8)?;
        let (weights, rest) = rest.split_at_checked(list_bytes)?;
        let (offsets, keys) = rest.split_at_checked(list_bytes)?;
        let offsets =
            Vec::from_iter(offsets.as_chunks().0.iter().map(|n| usize::from_le_bytes(*n)));
        let cumulative = weights.as_chunks().0.iter().map(|n| i64::from_le_bytes(*n)).collect();
        (offsets[0] == 0 && offsets.is_sorted() && offsets.last() == Some(&keys.len()))
            .then(|| Run { keys: Keys::between(offsets, keys.to_vec()), cumulative })
    };
    decoded().ok_or_else(|| extent.damage("a page is not a run of keys"))
}

/// The number of keys in `extent`, and what else its writer put in the summary.
pub(crate) fn summary(extent: &Extent) -> Result<(usize, &[u8])> {
    let footer = extent.footer()?;
    let most = footer.items().min(extent.shape.len as usize / ENTRY_BYTES);
    let parts = footer.summary().split_first_chunk();
    let parts = parts.map(|(len, extra)| (usize::from_le_bytes(*len), extra));
    parts.filter(|(len, _)| *len <= most).ok_or_else(|| extent.damage("a run has too many keys"))
}

/// The leaves of `extent`, in order and past the cache.
pub(crate) fn leaves(extent: &Extent) -> Result<impl Iterator<Item = Result<Run>>> {
    let pages = extent.footer()?.pages_of(&(0..summary(extent)?.0));
    Ok(extent.scan(pages).map(|page| decode(extent, &page?)))
}

impl Paged for Arc<Run> {
    fn write(&self, output: &mut PageWriter) -> Result<()> {
        let mut writer = RunWriter::new(output);
        writer.extend(self)?;
        writer.finish(&[])
    }

    fn read(extent: &Extent) -> Result<Self> {
        let (len, _) = summary(extent)?;
        let bytes = (extent.shape.len as usize).saturating_sub(len * ENTRY_BYTES);
        let mut run = Run::with_capacity(len, bytes);
        for leaf in leaves(extent)? {
            let leaf = leaf?;
            run.cumulative.extend_from_slice(&leaf.cumulative[1..]);
            leaf.keys.iter().for_each(|key| run.keys.push(key));
        }
        Ok(Arc::new(run))
    }
}

/// A reader of a run's pages, for one thread.
pub(crate) struct PagedRun {
    extent: Arc<Extent>,
    pub len: usize,
    weight: i64,
    /// The leaf last read, and the positions of its keys.
    recent: RefCell<Option<(Range<usize>, Arc<Run>)>>,
}

impl PagedRun {
    /// The run in `extent`, which has `len` keys of this total `weight`.
    pub fn new(extent: Arc<Extent>, len: usize, weight: i64) -> Self {
        Self { extent, len, weight, recent: RefCell::default() }
    }

    fn page(&self, page: usize) -> Result<Arc<Run>> {
        self.extent.page(page, |bytes| {
            let (run, footer) = (decode(&self.extent, &bytes)?, self.extent.footer()?);
            let len = footer.first_item(page + 1) - footer.first_item(page);
            let run = Some(run).filter(|run| len > 0 && run.len() == len);
            run.ok_or_else(|| self.extent.damage("a page has the wrong number of keys"))
        })
    }

    /// The leaf that has the key at `position`, and where it is in that.
    pub fn leaf(&self, position: usize) -> Result<(Arc<Run>, usize)> {
        let mut recent = self.recent.borrow_mut();
        let (positions, leaf) = match &mut *recent {
            Some(recent) if recent.0.contains(&position) => recent,
            other => {
                let footer = self.extent.footer()?;
                let page = footer.page_of(position);
                let leaf = self.page(page)?;
                other.insert((footer.first_item(page)..footer.first_item(page + 1), leaf))
            }
        };
        Ok((leaf.clone(), position - positions.start))
    }

    /// The total weight of the keys before `position`.
    pub fn weight_before(&self, position: usize) -> Result<i64> {
        match position {
            0 => Ok(0),
            _ if position == self.len => Ok(self.weight),
            _ => self.leaf(position).map(|(leaf, at)| leaf.cumulative[at]),
        }
    }

    /// As [`Run::with_prefix`].
    pub fn with_prefix(&self, prefix: &[u8]) -> Result<(usize, usize)> {
        if prefix.is_empty() {
            return Ok((0, self.len));
        }
        let start = self.seek(0, self.len, &|key| key < prefix)?;
        Ok((start, self.seek(start, self.len, &|key| key.starts_with(prefix))?))
    }

    /// As [`Run::seek`].
    pub fn seek(&self, start: usize, end: usize, before: &dyn Fn(&[u8]) -> bool) -> Result<usize> {
        // A search most often ends in the leaf where the last one did.
        if let Some((held, leaf)) = &*self.recent.borrow()
            && held.contains(&start)
            && start < end
        {
            let found =
                held.start + leaf.seek(start - held.start, end.min(held.end) - held.start, before);
            if found < held.end || end <= held.end {
                return Ok(found);
            }
        }
        let (footer, is_whole) = (self.extent.footer()?, start == 0 && end == self.len);
        let mut page = match footer.pages_of(&(start..end)) {
            pages if pages.is_empty() => return Ok(start),
            pages if pages.len() == 1 => pages.start,
            _ => footer.pages - 1,
        };
        while let Some(first_child) = footer.first_item(page).checked_sub(self.len) {
            let fences = self.page(page)?;
            // `before` need only make sense for the keys that are searched.
            let is_passed = |fence: usize| {
                if is_whole {
                    return before(fences.key(fence));
                }
                let position = self.first_position(footer, first_child + fence);
                position <= start || position < end && before(fences.key(fence))
            };
            page = first_child + first_failing(1..fences.len(), is_passed) - 1;
        }
        let first = footer.first_item(page);
        let (leaf, _) = self.leaf(first)?;
        Ok(first + leaf.seek(start.max(first) - first, leaf.len().min(end - first), before))
    }

    /// The position of the first key beneath `page`.
    fn first_position(&self, footer: &Footer, mut page: usize) -> usize {
        while let Some(child) = footer.first_item(page).checked_sub(self.len) {
            page = child;
        }
        footer.first_item(page)
    }
}

/// The run that `write` makes, in a spill file.
pub(crate) fn write_run(
    store: &Store,
    write: impl FnOnce(&mut RunWriter) -> Result<()>,
) -> Result<StoredRun> {
    let (mut len, mut bytes, mut weight) = (0, 0, 0);
    let extent = store.spill(|output| {
        let mut writer = RunWriter::new(output);
        write(&mut writer)?;
        (len, bytes, weight) =
            (writer.len, writer.bytes, writer.page.cumulative[writer.page.len()]);
        writer.finish(&[])
    })?;
    Ok(StoredRun { piece: Piece::paged(extent, bytes, store), len, weight })
}
