//! Gives a row for each position of some lists, with the elements in place of the lists.
//!
//! It is linear, `Δout = unnest(Δin)`, and keeps no state. Lists are padded with NULL to the
//! longest. Output leaves in batches, so one long list never repeats its row all at once.

use arrow_array::cast::AsArray;
use arrow_array::{Array, LargeListArray, UInt64Array, new_null_array};
use everview_expr::Result;
use everview_store::{BATCH_ROWS, Batch, Workers};

use crate::failures::Reporter;
use crate::operator::{Fill, Operator, State, Step};
use crate::stream::{Sink, Stream};

pub(crate) struct Unnest {
    /// The number of columns, the input's last, that are lists.
    pub lists: usize,
}

fn length(lists: &LargeListArray, row: usize) -> usize {
    if lists.is_null(row) { 0 } else { lists.value_length(row) as usize }
}

impl Unnest {
    fn apply<'a>(
        &'a self,
        input: Stream<'a>,
        reporter: Reporter<'a>,
        workers: Workers,
    ) -> Result<Stream<'a>> {
        input.flat_map(1.0, workers, move |rows, sink| self.expand(rows, reporter, sink))
    }

    fn expand(&self, mut rows: Batch, reporter: Reporter, sink: Sink) -> Result<()> {
        let columns = rows.columns.split_off(rows.columns.len() - self.lists);
        let lists: Vec<&LargeListArray> = columns.iter().map(|column| column.as_list()).collect();
        let mut places = (0..rows.len()).flat_map(|row| {
            let longest = lists.iter().map(|lists| length(lists, row)).max().unwrap_or(0);
            (0..longest).map(move |position| (row as u32, position))
        });
        loop {
            let (owners, positions): (Vec<u32>, Vec<usize>) =
                places.by_ref().take(BATCH_ROWS).unzip();
            if owners.is_empty() {
                return Ok(());
            }
            let mut output = rows.take(&owners)?;
            for lists in &lists {
                let picks = owners.iter().zip(&positions).map(|(&row, &position)| {
                    let start = lists.value_offsets()[row as usize] as usize;
                    (position < length(lists, row as usize)).then_some((start + position) as u64)
                });
                output.columns.push(match lists.values() {
                    none if none.is_empty() => new_null_array(none.data_type(), owners.len()),
                    values => {
                        arrow_select::take::take(values, &UInt64Array::from_iter(picks), None)?
                    }
                });
            }
            reporter.count(output.len());
            sink(output)?;
        }
    }
}

impl Operator for Unnest {
    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        _: &mut State,
        mut changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        self.apply(changes.remove(0), step.reporter, step.workers)
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, _: &mut State) -> Result<Stream<'a>> {
        self.apply(fill.input(0)?, fill.reporter(), fill.workers())
    }
}
