//! Rows that are written once and then read in order: a change, a result or a load.
//!
//! The latest few batches are simply held. Earlier ones are cold pieces, which the store counts, and
//! moves to files before any state. Work on a spool that [fits](Spool::fits) is done in one go.

pub(crate) mod regroup;
pub(crate) mod sorter;

use std::sync::{Arc, LazyLock};

use everview_expr::{Field, Result, cancel};
use serde::{Deserialize, Serialize};

use crate::batch::require_addressable;
use crate::storage::checkpoint::{Loader, Role, Saver};
use crate::storage::rows::{Rows, SavedRows};
use crate::{BATCH_ROWS, Batch, Store, Workers, add_weights, take_all};

const MOST_HELD: usize = 32;
/// Small batches are merged up to this many rows, since the store counts only large pieces.
const MERGED_ROWS: usize = BATCH_ROWS / 2;

/// A persistent list of batches, none empty, with the same columns.
#[derive(Clone, Default)]
pub struct Spool(Option<Arc<Contents>>);

/// Behind a pointer, since each change is handed on and kept in several places.
#[derive(Clone, Default)]
struct Contents {
    pieces: imbl::Vector<Arc<Rows>>,
    /// These come after the pieces.
    held: Vec<Arc<Batch>>,
    held_bytes: usize,
    entries: usize,
    bytes: usize,
}

/// Where a spool's entries are in the files of a checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedSpool(Vec<SavedRows>);

impl FromIterator<Self> for SavedSpool {
    fn from_iter<I: IntoIterator<Item = Self>>(all: I) -> Self {
        Self(all.into_iter().flat_map(|saved| saved.0).collect())
    }
}

impl From<Vec<Batch>> for Spool {
    fn from(batches: Vec<Batch>) -> Self {
        let mut spool = Self::default();
        batches.into_iter().for_each(|batch| spool.hold(Arc::new(batch)));
        spool
    }
}

impl From<Batch> for Spool {
    fn from(batch: Batch) -> Self {
        let mut spool = Self::default();
        spool.hold(Arc::new(batch));
        spool
    }
}

impl Contents {
    fn hold(&mut self, batch: Arc<Batch>) {
        let bytes = batch.value_bytes();
        self.entries += batch.len();
        self.bytes += bytes;
        self.held_bytes += bytes;
        self.held.push(batch);
    }

    fn stow(&mut self, workers: Workers) -> Result<()> {
        let (store, most_bytes) = (workers.store(), workers.working_bytes() / 8);
        self.entries -= self.held.iter().map(|batch| batch.len()).sum::<usize>();
        self.bytes -= std::mem::take(&mut self.held_bytes);
        let held = std::mem::take(&mut self.held).into_iter().map(Arc::unwrap_or_clone);
        let mut slices = held.flat_map(|batch| batch.slices(most_bytes)).peekable();
        while let Some(first) = slices.next() {
            let (mut rows, mut bytes, mut merged) = (first.len(), first.value_bytes(), vec![first]);
            let is_small = |rows, bytes| rows <= MERGED_ROWS && bytes <= most_bytes;
            while let Some(next) =
                slices.next_if(|next| is_small(rows + next.len(), bytes + next.value_bytes()))
            {
                (rows, bytes) = (rows + next.len(), bytes + next.value_bytes());
                merged.push(next);
            }
            while let Some(last) = self.pieces.back().cloned()
                && last.len <= 2 * rows
                && is_small(rows + last.len, bytes + last.bytes)
            {
                merged.insert(0, last.read_whole(0..last.len)?);
                self.pieces.pop_back();
                (rows, bytes) = (rows + last.len, bytes + last.bytes);
                (self.entries, self.bytes) = (self.entries - last.len, self.bytes - last.bytes);
            }
            if merged.len() == 1 && store.is_short() {
                // Has it copied: a slice that stays in memory would keep the rest of its batch there.
                merged.push(merged[0].slice(0, 0));
            }
            if let Some(merged) = Batch::concat(merged)? {
                self.add_piece(Arc::new(Rows::new(merged, true, &store)?));
            }
        }
        Ok(())
    }

    fn add_piece(&mut self, piece: Arc<Rows>) {
        self.entries += piece.len;
        self.bytes += piece.bytes;
        self.pieces.push_back(piece);
    }
}

/// Writing.
impl Spool {
    fn own(&mut self) -> &mut Contents {
        Arc::make_mut(self.0.get_or_insert_default())
    }

    /// The rows of `batches`.
    pub fn of(batches: impl IntoIterator<Item = Result<Batch>>, workers: Workers) -> Result<Self> {
        let mut spool = Self::default();
        batches.into_iter().try_for_each(|batch| spool.push(batch?, workers))?;
        Ok(spool)
    }

    /// Adds rows at the end.
    pub fn push(&mut self, batch: Batch, workers: Workers) -> Result<()> {
        self.hold(Arc::new(batch));
        self.stow_if_full(workers)
    }

    /// Adds all of `other` at the end, sharing its pieces.
    pub fn append(&mut self, other: Self, workers: Workers) -> Result<()> {
        if self.is_empty() {
            *self = other;
            return Ok(());
        }
        if !other.contents().pieces.is_empty() {
            self.stow(workers)?;
        }
        self.absorb(other);
        self.stow_if_full(workers)
    }

    /// Adds all of `other`, whose pieces come before the batches that this one holds.
    pub fn absorb(&mut self, other: Self) {
        if let Some(other) = other.0 {
            let own = self.own();
            other.pieces.iter().for_each(|piece| own.add_piece(piece.clone()));
            other.held.iter().for_each(|batch| own.hold(batch.clone()));
        }
    }

    /// Makes it ready to be kept for long: all but a trifle of it comes under the memory limit.
    pub fn settle(&mut self, workers: Workers) -> Result<()> {
        if self.contents().held_bytes > workers.working_bytes() / 512 {
            self.stow(workers)
        } else {
            Ok(())
        }
    }

    fn hold(&mut self, batch: Arc<Batch>) {
        if !batch.is_empty() {
            self.own().hold(batch);
        }
    }

    /// One batch is in memory anyway, however large.
    fn stow_if_full(&mut self, workers: Workers) -> Result<()> {
        let is_large = self.contents().held.len() > 1
            && self.contents().held_bytes > workers.working_bytes() / 4;
        if is_large || self.contents().held.len() >= MOST_HELD {
            self.stow(workers)
        } else {
            Ok(())
        }
    }

    /// Turns the held batches into pieces.
    pub fn stow(&mut self, workers: Workers) -> Result<()> {
        if self.contents().held.is_empty() { Ok(()) } else { self.own().stow(workers) }
    }

    /// Saves its entries, of which it writes only those that are not yet in files.
    pub fn save(&self, saver: &mut Saver, role: Role) -> Result<SavedSpool> {
        let held =
            Batch::concat(self.contents().held.iter().map(|batch| Batch::clone(batch)).collect())?;
        let held = held.map(|rows| Rows::new(rows, true, &Store::default())).transpose()?;
        let pieces = self.contents().pieces.iter().map(AsRef::as_ref).chain(&held);
        pieces.map(|piece| piece.save(saver, role)).collect::<Result<_>>().map(SavedSpool)
    }

    /// The `saved` entries, which have these `fields` and are read when they are needed.
    pub fn load(saved: &SavedSpool, fields: &[Field], loader: &mut Loader) -> Result<Self> {
        let mut spool = Self::default();
        for piece in &saved.0 {
            spool.own().add_piece(Arc::new(Rows::load(piece, fields, false, loader)?));
        }
        Ok(spool)
    }
}

/// Reading.
impl Spool {
    fn contents(&self) -> &Contents {
        static NONE: LazyLock<Contents> = LazyLock::new(Contents::default);
        self.0.as_deref().unwrap_or_else(|| &NONE)
    }

    /// The batches that have been [stowed](Self::stow).
    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Arc<Rows>> {
        self.contents().pieces.iter()
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.contents().entries == 0
    }

    /// The number of entries, whatever their weights.
    pub fn entries(&self) -> usize {
        self.contents().entries
    }

    /// The size of its rows, wherever they are.
    pub fn bytes(&self) -> usize {
        self.contents().bytes
    }

    /// Whether there is room just now to work on it whole.
    pub fn fits(&self, workers: Workers) -> bool {
        self.contents().entries <= 1 || workers.can_hold(self.contents().bytes)
    }

    /// The sum of the weights.
    pub fn total_weight(&self) -> Result<i64> {
        let pieces = self.contents().pieces.iter().map(|it| it.read(0..it.len, 0..0));
        let mut weights =
            pieces.chain(self.contents().held.iter().map(|batch| Ok(batch.project(&[]))));
        weights.try_fold(0, |sum, weights| add_weights(sum, weights?.total_weight()?))
    }

    /// The rows that arrive and those that leave, together.
    pub fn copies(&self) -> Result<u64> {
        let add = |rows: u64, weight: &i64| rows.saturating_add(weight.unsigned_abs());
        self.batches().try_fold(0, |rows, change| Ok(change?.weights.iter().fold(rows, add)))
    }

    /// Whether some weight is not one.
    pub fn is_weighted(&self) -> bool {
        self.contents().pieces.iter().any(|piece| piece.weights.is_some())
            || self
                .contents()
                .held
                .iter()
                .any(|batch| batch.weights.iter().any(|&weight| weight != 1))
    }

    /// The number of batches.
    pub fn parts(&self) -> usize {
        self.contents().pieces.len() + self.contents().held.len()
    }

    /// One of the batches.
    pub fn part(&self, index: usize) -> Result<Batch> {
        match self.contents().pieces.get(index) {
            Some(piece) => cancel::check().and_then(|()| piece.read_whole(0..piece.len)),
            None => Ok(Batch::clone(&self.contents().held[index - self.contents().pieces.len()])),
        }
    }

    /// The batches, each read when it is asked for.
    pub fn batches(&self) -> impl Iterator<Item = Result<Batch>> {
        (0..self.parts()).map(|index| self.part(index))
    }

    /// All the entries as one batch in memory, unless there are none.
    pub fn whole(&self) -> Result<Option<Batch>> {
        self.whole_by(Workers::ONE)
    }

    /// Like [`whole`](Self::whole), with the columns of many entries shared among `workers`.
    pub(crate) fn whole_by(&self, workers: Workers) -> Result<Option<Batch>> {
        match self.parts() {
            1 => self.part(0).map(Some),
            _ => Batch::concat_by(self.batches().collect::<Result<_>>()?, workers),
        }
    }

    /// The entries in as few batches as memory allows: one, if it fits.
    pub fn waves(&self, workers: Workers) -> impl Iterator<Item = Result<Batch>> {
        let (fits, most_bytes) = (self.fits(workers), workers.working_bytes() / 2);
        let (mut is_first, mut batches) = (true, self.batches().peekable());
        std::iter::from_fn(move || {
            if fits {
                return std::mem::take(&mut is_first).then(|| self.whole().transpose())?;
            }
            let (mut wave, mut bytes) = (Vec::new(), 0);
            while let Some(batch) = batches.next_if(|_| bytes <= most_bytes) {
                bytes += batch.as_ref().map_or(0, Batch::value_bytes);
                wave.push(batch);
            }
            wave.into_iter().collect::<Result<_>>().and_then(Batch::concat).transpose()
        })
    }

    /// Each batch turned into another.
    pub fn map(
        &self,
        mut transform: impl FnMut(Batch) -> Result<Batch>,
        workers: Workers,
    ) -> Result<Self> {
        Self::of(self.batches().map(|batch| transform(batch?)), workers)
    }

    /// The same entries, as one batch if they are few.
    pub fn coalesced(self, workers: Workers) -> Result<Self> {
        if self.parts() <= 1 || self.contents().entries > BATCH_ROWS || !self.fits(workers) {
            return Ok(self);
        }
        Ok(self.whole()?.map(Self::from).unwrap_or_default())
    }

    /// Each row as many times as its weight, which must not be negative, says.
    pub fn expanded(self, workers: Workers) -> Result<Self> {
        if !self.is_weighted() {
            return Ok(self);
        }
        require_addressable(self.total_weight()? as usize)?;
        Self::of(self.into_copies(), workers)
    }

    /// Like [`expanded`](Self::expanded), but each batch is made when it is asked for.
    pub fn into_copies(self) -> impl Iterator<Item = Result<Batch>> + Send {
        type Batches = Box<dyn Iterator<Item = Result<Batch>> + Send>;
        (0..self.parts()).flat_map(move |index| match self.part(index) {
            Err(error) => Box::new(std::iter::once(Err(error))) as Batches,
            Ok(batch) if batch.weights.iter().all(|&weight| weight == 1) => {
                Box::new(batch.chunks().into_iter().map(Ok))
            }
            Ok(batch) => {
                let copies = |(row, weight)| std::iter::repeat_n(row, weight as usize);
                let mut rows = (0..).zip(batch.weights.to_vec()).flat_map(copies);
                Box::new(std::iter::from_fn(move || {
                    let rows: Vec<u32> = rows.by_ref().take(BATCH_ROWS).collect();
                    let taken = || Ok(Batch::ones(take_all(&batch.columns, &rows)?, rows.len()));
                    (!rows.is_empty()).then(taken)
                }))
            }
        })
    }
}
