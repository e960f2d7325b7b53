//! Immutable weighted rows, of which each column is a piece: a scan reads only those that it needs.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use everview_expr::{Field, Result, Type};
use serde::{Deserialize, Serialize};

use crate::batch::column::value_bytes;
use crate::batch::picking::{Picks, is_every_row};
use crate::batch::require_addressable;
use crate::storage::checkpoint::{Loader, Role, SavedPiece, Saver, malformed};
use crate::storage::extent::Promise;
use crate::storage::paged_column::ColumnPiece;
use crate::storage::piece::{Form, Piece};
use crate::{BATCH_ROWS, Batch, Store, Workers};

pub(crate) struct Rows {
    pub columns: Vec<ColumnPiece>,
    /// Absent if all are one.
    pub weights: Option<ColumnPiece>,
    pub len: usize,
    pub bytes: usize,
    /// The length of a *stretch*: as many rows as can be read at once.
    step: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedRows {
    len: usize,
    columns: Vec<SavedPiece>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    weights: Option<SavedPiece>,
}

/// A piece that is in a file still takes about this much memory.
const LARGEST_NOT_WORTH_SPILLING: usize = 256;

impl Rows {
    pub fn new(batch: Batch, is_cold: bool, store: &Store) -> Result<Self> {
        // A long spool of wide rows has any number of small columns.
        let is_bulk = is_cold && batch.value_bytes() >= store.working_bytes() / 64;
        let piece = |values: ArrayRef| {
            let bytes = value_bytes(&*values);
            if is_bulk && bytes > LARGEST_NOT_WORTH_SPILLING {
                return Piece::counted(values, bytes, is_cold, store);
            }
            Piece::new(values, bytes, is_cold, store)
        };
        let (len, is_weighted) = (batch.len(), batch.weights.iter().any(|&weight| weight != 1));
        let weights = is_weighted.then(|| piece(Arc::new(Int64Array::new(batch.weights, None))));
        let mut columns = Vec::with_capacity(batch.columns.len());
        for values in batch.columns {
            columns.push(piece(values)?);
        }
        Ok(Self::of(columns, weights.transpose()?, len, store))
    }

    pub fn of(
        columns: Vec<ColumnPiece>,
        weights: Option<ColumnPiece>,
        len: usize,
        store: &Store,
    ) -> Self {
        let bytes: usize = columns.iter().chain(&weights).map(Piece::bytes).sum();
        let parts = bytes.div_ceil(store.working_bytes() / 4).max(1);
        Self { columns, weights, len, bytes, step: len.div_ceil(parts).clamp(1, BATCH_ROWS) }
    }

    pub fn stretches(&self) -> usize {
        self.len.div_ceil(self.step)
    }

    pub fn stretch(&self, stretch: usize) -> Range<usize> {
        stretch * self.step..self.len.min((stretch + 1) * self.step)
    }

    /// Some `columns` of consecutive `rows`, without their weights.
    pub fn values(&self, rows: Range<usize>, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        columns.iter().map(|&column| self.columns[column].form().slice(rows.clone())).collect()
    }

    /// Some `columns` of consecutive `rows`.
    pub fn read(
        &self,
        rows: Range<usize>,
        columns: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Batch> {
        self.batch(columns, rows.len(), |column| column.form().slice(rows.clone()))
    }

    /// Every column of consecutive `rows`.
    pub fn read_whole(&self, rows: Range<usize>) -> Result<Batch> {
        self.read(rows, 0..self.columns.len())
    }

    pub fn gather(&self, rows: &[u32], columns: &[usize]) -> Result<Batch> {
        let columns = columns.iter().copied();
        if is_every_row(rows, self.len) {
            return self.read(0..self.len, columns);
        }
        if columns.len() == 0 && self.weights.is_none() {
            return Ok(Batch::ones(Vec::new(), rows.len()));
        }
        let picks = Picks::of(rows);
        self.batch(columns, rows.len(), |column| match column.form() {
            Form::Memory(values) => picks.values_in(&values),
            pages => pages.gather(rows),
        })
    }

    /// Every column of scattered `rows`. That is mostly waiting for memory, which threads can share.
    pub fn gather_whole(&self, rows: &[u32], workers: Workers) -> Result<Batch> {
        let (picks, width) = (Picks::of(rows), self.columns.len());
        // Text, which takes longest, tends to come last.
        let column = |turn: usize| match self.columns[width - 1 - turn].form() {
            Form::Memory(values) => picks.scattered_in(&values),
            pages => pages.gather(rows),
        };
        let mut columns = workers.copy_columns(rows.len(), width, column)?;
        columns.reverse();
        Ok(Batch { columns, ..self.gather(rows, &[])? })
    }

    /// The batch of `len` rows that `pick` takes from each of `columns`, and from the weights.
    #[inline]
    fn batch(
        &self,
        columns: impl ExactSizeIterator<Item = usize>,
        len: usize,
        pick: impl Fn(&ColumnPiece) -> Result<ArrayRef>,
    ) -> Result<Batch> {
        let mut picked = Vec::with_capacity(columns.len());
        for column in columns {
            picked.push(pick(&self.columns[column])?);
        }
        Ok(match &self.weights {
            Some(weights) => {
                Batch::new(picked, pick(weights)?.as_primitive::<Int64Type>().values().clone())
            }
            None => Batch::ones(picked, len),
        })
    }

    pub fn save(&self, saver: &mut Saver, role: Role) -> Result<SavedRows> {
        let mut save = |piece: &ColumnPiece| piece.save(saver, role);
        let columns = self.columns.iter().map(&mut save).collect::<Result<_>>()?;
        Ok(SavedRows {
            len: self.len,
            columns,
            weights: self.weights.as_ref().map(save).transpose()?,
        })
    }

    /// Rows with these `fields`: those of a bag, or else those of a change, which are cold.
    pub fn load(
        saved: &SavedRows,
        fields: &[Field],
        is_bag: bool,
        loader: &mut Loader,
    ) -> Result<Self> {
        let rows = saved.len;
        if require_addressable(rows).is_err() || fields.len() != saved.columns.len() {
            return Err(malformed("a segment has the wrong size"));
        }
        let mut load = |piece: &SavedPiece, ty: &Type, is_positive| {
            // Before anything of that length is allocated. NULLs alone take no room.
            let takes_room = !matches!(ty, Type::Null | Type::Struct(_));
            if takes_room && !piece.has_room_for(rows) {
                return Err(malformed("a segment has more rows than its pieces"));
            }
            let promise = Promise { rows, data_type: Some(ty.arrow()), is_positive };
            Piece::load(piece, !is_bag, loader)?.promising(promise)
        };
        let column = |(at, piece): (usize, _)| load(piece, &fields[at].ty, false);
        let columns = saved.columns.iter().enumerate().map(column).collect::<Result<_>>()?;
        let weights = saved.weights.as_ref().map(|piece| load(piece, &Type::Int64, is_bag));
        Ok(Self::of(columns, weights.transpose()?, rows, loader.store()))
    }
}
