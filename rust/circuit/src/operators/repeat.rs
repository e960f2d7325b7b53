//! Multiplies each row's weight by its last column, and drops that column. No state.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use everview_expr::Result;
use everview_store::{Batch, multiply_weights};

use crate::operator::{Fill, Operator, State, Step};
use crate::stream::Stream;

pub(crate) struct Repeat;

fn repeat(mut rows: Batch) -> Result<Batch> {
    let Some(copies) = rows.columns.pop() else { return Ok(rows) };
    let copies = copies.as_primitive::<Int64Type>().iter().map(|copies| copies.unwrap_or(0).max(0));
    let weights =
        copies.zip(&rows.weights).map(|(copies, &weight)| multiply_weights(copies, weight));
    let rows = Batch::new(rows.columns, weights.collect::<Result<Vec<i64>>>()?);
    rows.filter(|row| rows.weights[row] != 0)
}

impl Operator for Repeat {
    fn step<'a>(
        &'a self,
        _: &Step<'a, '_>,
        _: &mut State,
        mut changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        changes.remove(0).map(repeat)
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, _: &mut State) -> Result<Stream<'a>> {
        fill.input(0)?.map(repeat)
    }
}
