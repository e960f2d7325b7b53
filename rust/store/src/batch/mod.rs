//! A Z-set as Arrow columns: each row has a weight, its number of copies, negative if it leaves.

pub(crate) mod coding;
pub(crate) mod column;
pub(crate) mod compact;
pub(crate) mod directory;
pub(crate) mod group;
pub(crate) mod hash;
pub(crate) mod packing;
pub(crate) mod picking;

use std::sync::LazyLock;

use arrow_array::{Array, ArrayRef, new_empty_array};
use arrow_buffer::ScalarBuffer;
use everview_expr::{Error, Result, Type};

use crate::batch::column::value_bytes;
use crate::batch::picking::{is_every_row, joined};
use crate::{Groups, Workers, take_all};

/// Rows handled at once: enough to hide the cost of a call, few enough to stay in cache.
///
/// A build for tests can make batches tiny, so that small tables take the paths of large ones.
pub const BATCH_ROWS: usize =
    if option_env!("EVERVIEW_TINY_BATCHES").is_some() { 8 } else { 16_384 };

/// Rows are addressed with 31 bits.
pub(crate) const MOST_ROWS: usize = i32::MAX as usize;

/// The weights of most batches, which share them.
static ONES: LazyLock<ScalarBuffer<i64>> = LazyLock::new(|| vec![1; BATCH_ROWS].into());

/// Weighted rows. The same row may occur more than once.
#[derive(Clone, Debug)]
pub struct Batch {
    /// One array for each column, each as long as `weights`.
    pub columns: Vec<ArrayRef>,
    /// One weight for each row.
    pub weights: ScalarBuffer<i64>,
}

impl Batch {
    /// Rows with the given weights.
    pub fn new(columns: Vec<ArrayRef>, weights: impl Into<ScalarBuffer<i64>>) -> Self {
        let weights = weights.into();
        debug_assert!(columns.iter().all(|column| column.len() == weights.len()));
        Self { columns, weights }
    }

    /// One copy each of `rows` rows.
    pub fn ones(columns: Vec<ArrayRef>, rows: usize) -> Self {
        Self::new(
            columns,
            if rows <= BATCH_ROWS { ONES.slice(0, rows) } else { vec![1; rows].into() },
        )
    }

    /// No rows.
    pub fn empty<'a>(types: impl IntoIterator<Item = &'a Type>) -> Self {
        Self::ones(types.into_iter().map(|ty| new_empty_array(&ty.arrow())).collect(), 0)
    }

    /// The number of entries, whatever their weights.
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    /// Whether every weight is one. It says no if it would have to read them to tell.
    pub fn is_surely_ones(&self) -> bool {
        self.weights.as_ptr() == ONES.as_ptr()
    }

    /// The sum of the weights.
    pub fn total_weight(&self) -> Result<i64> {
        self.weights.iter().try_fold(0, |total, &weight| add_weights(total, weight))
    }

    /// Only these columns.
    pub fn project(&self, columns: &[usize]) -> Self {
        let columns = columns.iter().map(|&column| self.columns[column].clone()).collect();
        Self { columns, weights: self.weights.clone() }
    }

    /// `len` entries from `offset`, sharing memory.
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        let columns = self.columns.iter().map(|column| column.slice(offset, len)).collect();
        Self { columns, weights: self.weights.slice(offset, len) }
    }

    /// Slices of at most [`BATCH_ROWS`] entries, none empty.
    pub fn chunks(self) -> Vec<Self> {
        match self.len() {
            0 => Vec::new(),
            1..=BATCH_ROWS => vec![self],
            len => (0..len)
                .step_by(BATCH_ROWS)
                .map(|offset| self.slice(offset, BATCH_ROWS.min(len - offset)))
                .collect(),
        }
    }

    /// The entries at `rows`, in that order.
    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        if is_every_row(rows, self.len()) {
            return Ok(self.clone());
        }
        if self.is_surely_ones() {
            return Ok(Self::ones(take_all(&self.columns, rows)?, rows.len()));
        }
        let weights: Vec<i64> = rows.iter().map(|&row| self.weights[row as usize]).collect();
        Ok(Self::new(take_all(&self.columns, rows)?, weights))
    }

    /// The entries for which `keep(position)` holds.
    pub fn filter(&self, keep: impl Fn(usize) -> bool) -> Result<Self> {
        let rows: Vec<u32> = (0..self.len() as u32).filter(|&row| keep(row as usize)).collect();
        self.take(&rows)
    }

    /// The same rows with opposite weights.
    pub fn negated(self) -> Result<Self> {
        let weights = self.weights.iter().map(|&weight| multiply_weights(weight, -1));
        Ok(Self::new(self.columns, weights.collect::<Result<Vec<i64>>>()?))
    }

    /// The entries of all `batches`, which have the same types, or `None` if there is no batch.
    pub fn concat(batches: Vec<Self>) -> Result<Option<Self>> {
        Self::concat_by(batches, Workers::ONE)
    }

    /// Like [`concat`](Self::concat), with the columns of many entries shared among `workers`.
    pub(crate) fn concat_by(mut batches: Vec<Self>, workers: Workers) -> Result<Option<Self>> {
        if batches.len() <= 1 {
            return Ok(batches.pop());
        }
        let rows = batches.iter().map(Self::len).sum();
        require_addressable(rows)?;
        let columns = workers.copy_columns(rows, batches[0].columns.len(), |index| {
            joined(&Vec::from_iter(batches.iter().map(|batch| &*batch.columns[index])), rows)
        })?;
        if batches.iter().all(Self::is_surely_ones) {
            return Ok(Some(Self::ones(columns, rows)));
        }
        let weights: Vec<&[i64]> = batches.iter().map(|batch| &batch.weights[..]).collect();
        Ok(Some(Self::new(columns, weights.concat())))
    }

    /// The same Z-set with each row once and no weight zero, in order of first occurrence.
    pub fn consolidated(self) -> Result<Self> {
        if self.len() <= 1 && !self.weights.contains(&0) {
            return Ok(self);
        }
        let groups = Groups::of(&self.columns, self.len())?;
        if groups.first_rows.len() == self.len() && !self.weights.contains(&0) {
            return Ok(self);
        }
        let mut sums = vec![0; groups.first_rows.len()];
        for (&group, &weight) in groups.of_row.iter().zip(&self.weights) {
            sums[group as usize] = add_weights(sums[group as usize], weight)?;
        }
        let (rows, weights): (Vec<u32>, Vec<i64>) =
            groups.first_rows.into_iter().zip(sums).filter(|(_, sum)| *sum != 0).unzip();
        Ok(Self::new(take_all(&self.columns, &rows)?, weights))
    }

    /// About the memory that a copy would take.
    pub fn value_bytes(&self) -> usize {
        let columns = self.columns.iter().map(|column| value_bytes(&**column));
        columns.sum::<usize>() + size_of_val(&self.weights[..])
    }

    /// About the memory that it takes once [expanded](Self::expanded).
    pub fn expanded_bytes(&self) -> usize {
        /// A row with more copies is measured by itself, since it may be unlike the others.
        const FEW_COPIES: i64 = 64;
        let usual = self.value_bytes().div_ceil(self.len().max(1));
        let copies = |(row, &weight): (usize, &i64)| {
            let bytes = if weight > FEW_COPIES { self.slice(row, 1).value_bytes() } else { usual };
            bytes.saturating_mul(weight.max(0) as usize)
        };
        self.weights.iter().enumerate().map(copies).fold(0, usize::saturating_add)
    }

    /// Like [`chunks`](Self::chunks), and on average of at most `most_bytes` or one entry.
    pub(crate) fn slices(self, most_bytes: usize) -> impl Iterator<Item = Self> {
        let count = self.value_bytes().div_ceil(most_bytes).max(1);
        let (len, step) = (self.len(), self.len().div_ceil(count).clamp(1, BATCH_ROWS));
        (0..len).step_by(step).map(move |start| self.slice(start, step.min(len - start)))
    }

    /// Each row as many times as its weight, which must not be negative, says.
    pub fn expanded(self) -> Result<Self> {
        if self.weights.iter().all(|&weight| weight == 1) {
            return Ok(self);
        }
        require_addressable(self.total_weight()? as usize)?;
        let copies = |(row, &weight)| std::iter::repeat_n(row as u32, weight as usize);
        let rows: Vec<u32> = self.weights.iter().enumerate().flat_map(copies).collect();
        Ok(Self::ones(take_all(&self.columns, &rows)?, rows.len()))
    }
}

pub(crate) fn require_addressable(rows: usize) -> Result<()> {
    if rows > MOST_ROWS {
        return Err(Error::limit(format!("cannot handle more than {MOST_ROWS} rows at once")));
    }
    Ok(())
}

/// The sum of two weights, or an error if it overflows.
#[inline]
pub fn add_weights(a: i64, b: i64) -> Result<i64> {
    a.checked_add(b).ok_or_else(too_many_copies)
}

/// The product of two weights, or an error if it overflows.
#[inline]
pub fn multiply_weights(a: i64, b: i64) -> Result<i64> {
    a.checked_mul(b).ok_or_else(too_many_copies)
}

#[cold]
fn too_many_copies() -> Error {
    Error::limit(format!("a query would have more than {} rows", i64::MAX))
}
