//! Copies values out of columns. Arrow's kernels take longer to set up than a few values take.

use arrow_array::{Array, ArrayRef, UInt32Array};
use everview_expr::{Result, cancel};

use crate::batch::column::{Column, ColumnBuilder, Values};

const FEW: usize = 24;
/// A slice keeps all of its array alive, so only one of the shortest is shared.
const LONGEST_SHARED: usize = 4;

/// Some rows, to be picked from any number of equally long columns.
pub(crate) enum Picks<'a> {
    Few(&'a [u32]),
    Many(UInt32Array),
}

impl<'a> Picks<'a> {
    pub fn of(rows: &'a [u32]) -> Self {
        if rows.len() <= FEW { Self::Few(rows) } else { Self::Many(rows.to_vec().into()) }
    }

    /// Like [`values_in`](Self::values_in), for values that are far apart. Copying text waits for each in turn,
    /// so a first pass that depends on none of them has the processor fetch many at once.
    pub fn scattered_in(&self, column: &ArrayRef) -> Result<ArrayRef> {
        if let Self::Many(rows) = self
            && !column.data_type().is_nested()
            && let Values::Varying { offsets, bytes } = Column::of(&**column)?.values
        {
            let starts = Vec::from_iter(rows.values().iter().map(|&row| offsets[row as usize]));
            let first_bytes = starts.into_iter().filter_map(|start| bytes.get(start as usize));
            std::hint::black_box(first_bytes.fold(0, |all, byte| all ^ byte));
        }
        self.values_in(column)
    }

    pub fn values_in(&self, column: &ArrayRef) -> Result<ArrayRef> {
        let array = &**column;
        match *self {
            Self::Few(rows) if is_every_row(rows, array.len()) => Ok(column.clone()),
            Self::Few(&[row]) if array.len() <= LONGEST_SHARED => Ok(array.slice(row as usize, 1)),
            Self::Few(rows) if array.data_type().is_nested() => {
                Self::Many(rows.to_vec().into()).values_in(column)
            }
            Self::Few(rows) => {
                let column = Column::of(array)?;
                let mut picked =
                    ColumnBuilder::with_capacity(array.data_type().clone(), rows.len());
                picked.extend(&column, rows.iter().map(|&row| row as usize));
                picked.finish()
            }
            Self::Many(ref rows) => {
                cancel::check_after(rows.len())?;
                Ok(arrow_select::take::take(array, rows, None)?)
            }
        }
    }
}

/// The values of `column` at `rows`.
pub fn take(column: &ArrayRef, rows: &[u32]) -> Result<ArrayRef> {
    if is_every_row(rows, column.len()) {
        Ok(column.clone())
    } else {
        Picks::of(rows).values_in(column)
    }
}

/// The values of each of `columns`, which are equally long, at `rows`.
pub fn take_all(columns: &[ArrayRef], rows: &[u32]) -> Result<Vec<ArrayRef>> {
    if columns.first().is_none_or(|first| is_every_row(rows, first.len())) {
        return Ok(columns.to_vec());
    }
    let (picks, mut taken) = (Picks::of(rows), Vec::with_capacity(columns.len()));
    for column in columns {
        taken.push(picks.values_in(column)?);
    }
    Ok(taken)
}

/// The `rows` values of all `parts`, of which there is at least one, in new memory.
pub(crate) fn joined(parts: &[&dyn Array], rows: usize) -> Result<ArrayRef> {
    let data_type = parts[0].data_type();
    if rows > FEW || data_type.is_nested() {
        return Ok(arrow_select::concat::concat(parts)?);
    }
    let mut whole = ColumnBuilder::with_capacity(data_type.clone(), rows);
    for &part in parts {
        whole.extend(&Column::of(part)?, 0..part.len());
    }
    whole.finish()
}

pub(crate) fn is_every_row(rows: &[u32], len: usize) -> bool {
    rows.len() == len && rows.iter().zip(0..).all(|(&row, position)| row == position)
}
