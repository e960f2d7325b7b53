//! Immutable rows, with the indexes built on them so far and the rows since deleted.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::ScalarBuffer;
use everview_expr::{Digest, Result};
use parking_lot::Mutex;

use crate::deletions::Deletions;
use crate::index::Index;
use crate::shortcuts::Shortcuts;
use crate::{Batch, IndexKey, Workers, take_all};

struct Rows {
    columns: Vec<ArrayRef>,
    /// Positive, and absent if all are one.
    weights: Option<ScalarBuffer<i64>>,
    len: usize,
    /// A function of the rows alone, so every version of the segment shares it.
    indexes: Mutex<Vec<(Digest, Index)>>,
}

#[derive(Clone)]
pub(crate) struct Segment {
    rows: Arc<Rows>,
    pub deleted: Deletions,
    pub shortcuts: Shortcuts,
}

impl Segment {
    pub fn new(batch: Batch) -> Self {
        debug_assert!(batch.weights.iter().all(|&weight| weight > 0));
        let len = batch.len();
        let weights = batch.weights.iter().any(|&weight| weight != 1).then_some(batch.weights);
        let rows = Rows { columns: batch.columns, weights, len, indexes: Mutex::default() };
        Self {
            rows: Arc::new(rows),
            deleted: Deletions::default(),
            shortcuts: Shortcuts::default(),
        }
    }

    /// The number of entries, deleted ones included.
    pub fn len(&self) -> usize {
        self.rows.len
    }

    pub fn live(&self) -> usize {
        self.rows.len - self.deleted.len()
    }

    pub fn column(&self, column: usize) -> &ArrayRef {
        &self.rows.columns[column]
    }

    pub fn weight(&self, row: u32) -> i64 {
        self.rows.weights.as_ref().map_or(1, |weights| weights[row as usize])
    }

    /// Deletes `rows`, and gives the number of copies that went.
    pub fn delete(&mut self, rows: &[u32]) -> i64 {
        self.shortcuts = self.shortcuts.forked();
        let mut copies = 0;
        for &row in rows {
            if !self.deleted.contains(row) {
                copies += self.weight(row);
                self.deleted.insert(row);
            }
        }
        copies
    }

    pub fn gather(&self, rows: &[u32], columns: &[usize]) -> Result<Batch> {
        let columns = take_all(columns.iter().map(|&column| self.column(column)), rows)?;
        Ok(match &self.rows.weights {
            Some(_) => {
                Batch::new(columns, Vec::from_iter(rows.iter().map(|&row| self.weight(row))))
            }
            None => Batch::ones(columns, rows.len()),
        })
    }

    /// The live entries among `rows`.
    pub fn read(&self, rows: Range<usize>, columns: &[usize]) -> Result<Batch> {
        if self.deleted.any_near(rows.clone()) {
            let live =
                (rows.start as u32..rows.end as u32).filter(|&row| !self.deleted.contains(row));
            return self.gather(&live.collect::<Vec<u32>>(), columns);
        }
        let slice = |&column: &usize| match self.column(column) {
            whole if rows.len() == self.len() => whole.clone(),
            column => column.slice(rows.start, rows.len()),
        };
        let columns = columns.iter().map(slice).collect();
        Ok(match &self.rows.weights {
            Some(weights) => Batch::new(columns, weights.slice(rows.start, rows.len())),
            None => Batch::ones(columns, rows.len()),
        })
    }

    /// The index for `key`, whose columns are at `columns`. A new one is remembered if `keep`.
    pub fn index(
        &self,
        key: &IndexKey,
        columns: &[usize],
        keep: bool,
        workers: Workers,
    ) -> Result<Index> {
        let known = |indexes: &[(Digest, Index)]| {
            indexes.iter().find(|(id, _)| *id == key.id()).map(|(_, index)| index.clone())
        };
        if let Some(index) = known(&self.rows.indexes.lock()) {
            return Ok(index);
        }
        // Built outside the lock, so that readers of other indexes never wait.
        let columns: Vec<ArrayRef> = columns.iter().map(|&c| self.column(c).clone()).collect();
        let index = Index::build(key, &columns, self.len(), workers)?;
        let mut indexes = self.rows.indexes.lock();
        if keep && known(&indexes).is_none() {
            indexes.push((key.id(), index.clone()));
        }
        Ok(index)
    }

    pub fn index_ids(&self) -> Vec<Digest> {
        self.rows.indexes.lock().iter().map(|(id, _)| *id).collect()
    }

    pub fn retain_indexes(&self, keep: impl Fn(Digest) -> bool) {
        self.rows.indexes.lock().retain(|(id, _)| keep(*id));
    }

    pub fn index_bytes(&self, count: impl Fn(Digest) -> bool) -> usize {
        let indexes = self.rows.indexes.lock();
        indexes.iter().filter(|(id, _)| count(*id)).map(|(_, index)| index.bytes()).sum()
    }

    pub fn row_bytes(&self) -> usize {
        let columns = self.rows.columns.iter();
        let columns = columns.map(|column| column.to_data().get_slice_memory_size().unwrap_or(0));
        columns.sum::<usize>() + self.rows.weights.as_ref().map_or(0, |w| size_of_val(&w[..]))
    }
}
