//! Immutable rows, with the indexes built on them so far and the rows since deleted.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, Int64Array};
use arrow_schema::DataType;
use everview_expr::{Digest, Field, Result, cancel};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::batch::column::{Column, ColumnBuilder, value_bytes};
use crate::index::shortcuts::Shortcuts;
use crate::index::{Index, SavedIndex};
use crate::merging::Size;
use crate::relation::deletions::Deletions;
use crate::storage::checkpoint::{Loader, Role, SavedPiece, Saver};
use crate::storage::extent::{Extent, Promise};
use crate::storage::paged_column::{ColumnPiece, write_parts};
use crate::storage::piece::{Paged, Piece};
use crate::storage::rows::{Rows, SavedRows};
use crate::{Batch, IndexKey, Store, Workers, take};

/// What every version of a segment shares.
struct Shared {
    rows: Arc<Rows>,
    indexes: Mutex<Vec<(Digest, Index)>>,
    /// The deletions of the version that was last saved, and where they are.
    saved: Mutex<(Deletions, Option<Arc<Extent>>)>,
}

#[derive(Clone)]
pub(crate) struct Segment {
    shared: Arc<Shared>,
    pub deleted: Deletions,
    pub shortcuts: Shortcuts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedSegment {
    rows: SavedRows,
    /// A column of booleans.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deleted: Option<SavedPiece>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    indexes: Vec<(Digest, SavedIndex)>,
}

impl Segment {
    pub fn new(batch: Batch, store: &Store) -> Result<Self> {
        debug_assert!(batch.weights.iter().all(|&weight| weight > 0));
        Ok(Self::of(Rows::new(batch, false, store)?))
    }

    pub fn of(rows: impl Into<Arc<Rows>>) -> Self {
        let rows = rows.into();
        let shared = Arc::new(Shared { rows, indexes: Mutex::default(), saved: Mutex::default() });
        Self { shared, deleted: Deletions::default(), shortcuts: Shortcuts::default() }
    }

    /// The live entries of `old` and then those of `new`, which together take about `bytes`.
    pub fn merged(
        old: &[Self],
        new: Option<Batch>,
        bytes: usize,
        workers: Workers,
    ) -> Result<Self> {
        let store = &workers.store();
        if store.fits(bytes) {
            if let Some(rows) = Self::few_merged(old, new.as_ref())? {
                return Self::new(rows, store);
            }
            let whole = |old: &Self| old.live_of(0, old.rows().read_whole(0..old.len())?);
            let batches = old.iter().map(whole).chain(new.map(Ok)).collect::<Result<_>>()?;
            let rows = Batch::concat_by(batches, workers)?;
            return Self::new(rows.unwrap_or_else(|| Batch::empty([])), store);
        }
        let new = new.map(|new| Self::new(new, &Store::default())).transpose()?;
        let all: Vec<&Self> = old.iter().chain(&new).collect();
        let column = |column| Self::merged_column(&all, |rows| Some(&rows.columns[column]), store);
        let columns = (0..all[0].rows().columns.len()).map(column).collect::<Result<_>>()?;
        let is_weighted = all.iter().any(|segment| segment.rows().weights.is_some());
        let weights =
            is_weighted.then(|| Self::merged_column(&all, |it| it.weights.as_ref(), store));
        let len = all.iter().map(|segment| segment.live()).sum();
        Ok(Self::of(Rows::of(columns, weights.transpose()?, len, store)))
    }

    /// The same entries if they are few and flat, copied once and with no array made on the way.
    fn few_merged(old: &[Self], new: Option<&Batch>) -> Result<Option<Batch>> {
        const FEW: usize = 128;
        let Some(new) = new else { return Ok(None) };
        if new.len() + old.iter().map(Self::len).sum::<usize>() > FEW
            || new.columns.iter().any(|column| column.data_type().is_nested())
            || new.weights.iter().any(|&weight| weight != 1)
            || old.iter().any(|old| old.rows().weights.is_some())
        {
            return Ok(None);
        }
        let len = new.len() + old.iter().map(Self::live).sum::<usize>();
        let mut columns = Vec::with_capacity(new.columns.len());
        for (at, newest) in new.columns.iter().enumerate() {
            let mut merged = ColumnBuilder::with_capacity(newest.data_type().clone(), len);
            for old in old {
                let live = (0..old.len()).filter(|&row| !old.deleted.contains(row as u32));
                old.column(at).form_as_is().with_whole(old.len(), |values| {
                    Column::of(values).map(|values| merged.extend(&values, live))
                })?;
            }
            merged.extend(&Column::of(&**newest)?, 0..new.len());
            columns.push(merged.finish()?);
        }
        Ok(Some(Batch::ones(columns, len)))
    }

    /// Streams the live values of one column to a file. A segment that lacks it has weights of one.
    fn merged_column(
        segments: &[&Self],
        pick: impl Fn(&Rows) -> Option<&ColumnPiece>,
        store: &Store,
    ) -> Result<ColumnPiece> {
        let mut bytes = 0;
        let stretches = segments.iter().flat_map(|&segment| {
            (0..segment.rows().stretches()).map(move |at| (segment, segment.rows().stretch(at)))
        });
        let parts = stretches.map(|(segment, rows)| {
            cancel::check()?;
            let mut values: ArrayRef = match pick(segment.rows()) {
                Some(column) => column.form_as_is().slice(rows.clone())?,
                None => Arc::new(Int64Array::from_value(1, rows.len())),
            };
            if let Some(live) = segment.live_among(rows) {
                values = take(&values, &live)?;
            }
            bytes += value_bytes(&values);
            Ok(values)
        });
        let extent = store.spill(|output| write_parts(parts, output))?;
        Ok(Piece::paged(extent, bytes, store))
    }

    pub fn rows(&self) -> &Rows {
        &self.shared.rows
    }

    /// The number of entries, deleted ones included.
    pub fn len(&self) -> usize {
        self.rows().len
    }

    pub fn live(&self) -> usize {
        self.len() - self.deleted.len()
    }

    /// That of its live entries.
    pub fn size(&self) -> Size {
        let (entries, bytes) = (self.live(), self.rows().bytes);
        Size { entries, bytes: (bytes as f64 * entries as f64 / self.len() as f64) as usize }
    }

    pub fn column(&self, column: usize) -> &ColumnPiece {
        &self.rows().columns[column]
    }

    /// Deletes `rows`, and gives the number of copies that went.
    pub fn delete(&mut self, rows: &[u32]) -> Result<i64> {
        let mut copies = 0;
        for (&row, weight) in rows.iter().zip(&self.gather(rows, &[])?.weights) {
            if !self.deleted.contains(row) {
                copies += weight;
                self.deleted.insert(row);
            }
        }
        self.shortcuts = self.shortcuts.forked(&self.deleted);
        Ok(copies)
    }

    pub fn gather(&self, rows: &[u32], columns: &[usize]) -> Result<Batch> {
        self.rows().gather(rows, columns)
    }

    /// The live entries among `rows`.
    pub fn read(&self, rows: Range<usize>, columns: &[usize]) -> Result<Batch> {
        self.live_of(rows.start, self.rows().read(rows, columns.iter().copied())?)
    }

    /// The live entries of `batch`, which has those from `start` on.
    fn live_of(&self, start: usize, batch: Batch) -> Result<Batch> {
        match self.live_among(start..start + batch.len()) {
            Some(live) => batch.take(&live),
            None => Ok(batch),
        }
    }

    /// Which of `rows` are live, counting from their start, unless all surely are.
    fn live_among(&self, rows: Range<usize>) -> Option<Vec<u32>> {
        let is_live = |&row: &u32| !self.deleted.contains(rows.start as u32 + row);
        let live = || (0..rows.len() as u32).filter(is_live).collect();
        self.deleted.any_near(rows.clone()).then(live)
    }

    /// The index for `key`, whose columns are at `columns`. A new one is remembered if `keep`.
    pub fn index(
        &self,
        key: &IndexKey,
        columns: &[usize],
        keep: bool,
        workers: Workers,
    ) -> Result<Index> {
        let known = |indexes: &mut Vec<(Digest, Index)>| {
            let position = indexes.iter().position(|(id, _)| *id == key.id())?;
            if indexes[position].1.is_damaged() {
                indexes.remove(position);
                return None;
            }
            Some(indexes[position].1.clone())
        };
        if let Some(index) = known(&mut self.shared.indexes.lock()) {
            return Ok(index);
        }
        // Built outside the lock, so that readers of other indexes never wait.
        let index = Index::build(key, self.rows(), columns, workers)?;
        let mut indexes = self.shared.indexes.lock();
        if keep && known(&mut indexes).is_none() {
            indexes.push((key.id(), index.clone()));
        }
        Ok(index)
    }

    pub fn index_ids(&self) -> Vec<Digest> {
        self.shared.indexes.lock().iter().map(|(id, _)| *id).collect()
    }

    pub fn retain_indexes(&self, keep: impl Fn(Digest) -> bool) {
        self.shared.indexes.lock().retain(|(id, _)| keep(*id));
    }

    pub fn index_bytes(&self, count: impl Fn(Digest) -> bool) -> usize {
        let indexes = self.shared.indexes.lock();
        indexes.iter().filter(|(id, _)| count(*id)).map(|(_, index)| index.bytes()).sum()
    }

    pub fn save(&self, saver: &mut Saver, role: Role) -> Result<SavedSegment> {
        let mut indexes = self.shared.indexes.lock().clone();
        indexes.retain(|(_, index)| !index.is_damaged());
        let indexes = indexes.iter().map(|(id, index)| Ok((*id, index.save(saver)?)));
        Ok(SavedSegment {
            indexes: indexes.collect::<Result<_>>()?,
            rows: self.rows().save(saver, role)?,
            deleted: (self.deleted.len() > 0)
                .then(|| self.save_deleted(saver, role))
                .transpose()?,
        })
    }

    fn save_deleted(&self, saver: &mut Saver, role: Role) -> Result<SavedPiece> {
        let mut saved = self.shared.saved.lock();
        if !saved.0.is_clone_of(&self.deleted) {
            *saved = (self.deleted.clone(), None);
        }
        saver.small(&mut saved.1, self.len().div_ceil(8), role, |output| {
            let bits: ArrayRef = Arc::new(BooleanArray::from(self.deleted.bits(self.len())));
            bits.write(output)
        })
    }

    /// Reads only its deletions. It has those indexes whose files are there, if `with_indexes`.
    pub fn load(
        saved: &SavedSegment,
        fields: &[Field],
        with_indexes: bool,
        loader: &mut Loader,
    ) -> Result<Self> {
        let mut segment = Self::of(Rows::load(&saved.rows, fields, true, loader)?);
        if let Some(deleted) = &saved.deleted {
            let extent = loader.extent(deleted)?;
            let (rows, data_type) = (segment.len(), Some(DataType::Boolean));
            extent.promised.get_or_init(|| Promise { rows, data_type, is_positive: false });
            let bits = ArrayRef::read(&extent)?;
            bits.as_boolean()
                .values()
                .set_indices_u32()
                .for_each(|row| segment.deleted.insert(row));
            segment.shortcuts = segment.shortcuts.forked(&segment.deleted);
            *segment.shared.saved.lock() = (segment.deleted.clone(), Some(extent));
        }
        let indexes = saved.indexes.iter().filter(|_| with_indexes);
        *segment.shared.indexes.lock() = indexes
            .filter_map(|(id, index)| Some((*id, Index::load(index, segment.len(), loader).ok()?)))
            .collect();
        Ok(segment)
    }
}
