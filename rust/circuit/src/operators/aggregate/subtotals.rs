//! Lets a linear aggregate sum rows on one worker, and add up those sums on another.
//!
//! A subtotal is a group's key and then its terms, written as they are stored. Terms are exact, so
//! the result does not depend on how the rows were shared out.

use std::sync::Arc;

use arrow_array::LargeBinaryArray;
use arrow_buffer::OffsetBuffer;
use everview_expr::{Result, Type};
use everview_plan::{AggregateCall, AggregateFunction};
use everview_store::{Batch, Spool, Workers};

use super::Aggregate;
use super::summaries::{Summaries, Summary};
use crate::failures::Reporter;
use crate::stream::Stream;

/// Whether `call` follows from counts and sums.
pub(crate) fn is_linear(call: &AggregateCall) -> bool {
    use AggregateFunction::{Max, Min, Quantile};
    !matches!(call.function, Min | Max | Quantile(_)) && call.order().is_none()
}

impl Aggregate {
    /// The same, for an input of [`subtotals`](Self::subtotals). All its calls are linear.
    pub fn reading_subtotals(self) -> Self {
        Self { reads_subtotals: true, ..self }
    }

    pub fn subtotal_types(&self) -> Vec<Type> {
        [&self.key_types[..], &[Type::Blob]].concat()
    }

    /// A row of weight one for each group of `rows` whose terms do not all cancel.
    pub fn subtotals(&self, rows: Stream, reporter: Reporter, workers: Workers) -> Result<Spool> {
        match self.summarize(rows, &mut [], reporter, workers)? {
            Summaries::Whole(summary) => Ok(self.written(summary)?.chunks().into()),
            Summaries::Parked(parked) => {
                let part = |part| self.written(self.summary_of(&parked, part)?);
                Spool::of((0..parked.parts()).map(part), workers)
            }
        }
    }

    fn written(&self, summary: Summary) -> Result<Batch> {
        let mut zero = Vec::new();
        for mut term in self.no_terms() {
            term.resize(1);
            term.write(0, &mut zero);
        }
        let (groups, mut bytes, mut offsets) = (summary.groups(), Vec::new(), vec![0]);
        for group in 0..groups {
            summary.terms.iter().for_each(|term| term.write(group, &mut bytes));
            offsets.push(bytes.len() as i64);
        }
        let sums =
            LargeBinaryArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), None)?;
        let mut columns = summary.keys;
        columns.push(Arc::new(sums.clone()));
        Batch::ones(columns, groups).filter(|group| sums.value(group) != zero)
    }
}
