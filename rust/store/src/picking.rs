//! Copies values out of columns. Arrow's kernels take longer to set up than a few values take.

use arrow_array::{Array, ArrayRef, UInt32Array};
use everview_expr::{Result, cancel};

use crate::column::{Column, ColumnBuilder};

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

    pub fn from(&self, column: &ArrayRef) -> Result<ArrayRef> {
        let array = &**column;
        match *self {
            Self::Few(rows) if is_every_row(rows, array.len()) => Ok(column.clone()),
            Self::Few(&[row]) if array.len() <= LONGEST_SHARED => Ok(array.slice(row as usize, 1)),
            Self::Few(rows) if array.data_type().is_nested() => {
                Self::Many(rows.to_vec().into()).from(column)
            }
            Self::Few(rows) => {
                let column = Column::of(array)?;
                let mut picked =
                    ColumnBuilder::with_capacity(array.data_type().clone(), rows.len());
                rows.iter().for_each(|&row| picked.push(column.get(row as usize)));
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
    if is_every_row(rows, column.len()) { Ok(column.clone()) } else { Picks::of(rows).from(column) }
}

/// The values of each of `columns`, which are equally long, at `rows`.
pub fn take_all(columns: &[ArrayRef], rows: &[u32]) -> Result<Vec<ArrayRef>> {
    if columns.first().is_none_or(|first| is_every_row(rows, first.len())) {
        return Ok(columns.to_vec());
    }
    let (picks, mut taken) = (Picks::of(rows), Vec::with_capacity(columns.len()));
    for column in columns {
        taken.push(picks.from(column)?);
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
        let column = Column::of(part)?;
        (0..part.len()).for_each(|row| whole.push(column.get(row)));
    }
    whole.finish()
}

pub(crate) fn is_every_row(rows: &[u32], len: usize) -> bool {
    rows.len() == len && rows.iter().zip(0..).all(|(&row, position)| row == position)
}
