//! Moves rows between the workers of a cluster: the union of their outputs is that of their inputs,
//! or in a broadcast each output is. No state.
//!
//! The operator only readies this worker's rows. The step or backfill that runs it sends them, in a
//! [round](crate::shard::rounds) with others, and passes on what arrives.

use std::ops::Range;

use everview_expr::{Error, Expr, Result, Type, project};
use everview_store::{Batch, Workers, peers};

use super::Aggregate;
use crate::failures::Reporter;
use crate::operator::{Fill, Operator, State, Step};
use crate::shard::post::cluster;
use crate::stream::Stream;

pub(crate) struct Exchange {
    /// Of the rows that travel.
    types: Vec<Type>,
    /// What those are dealt by, or `None` if every worker gets them all.
    key: Option<Vec<Expr>>,
    /// The aggregate whose subtotals travel in the place of its input.
    summed: Option<Aggregate>,
}

impl Exchange {
    pub fn new(types: &[Type], key: Option<Vec<Expr>>) -> Self {
        Self { types: types.to_vec(), key, summed: None }
    }

    pub fn of_subtotals(aggregate: Aggregate) -> Self {
        let types = aggregate.subtotal_types();
        let key = types.iter().enumerate().map(|(at, ty)| Expr::column(at, ty.clone()));
        Self { key: Some(key.take(types.len() - 1).collect()), types, summed: Some(aggregate) }
    }

    pub fn types(&self) -> &[Type] {
        &self.types
    }

    /// `rows` in shares that are not empty, each with those of the `count` workers that get it.
    pub fn shares(&self, rows: Batch, count: usize) -> Result<Vec<(Range<usize>, Batch)>> {
        let mut shares = match self.key.as_deref() {
            None => vec![(0..count, rows)],
            Some([]) => vec![(0..1, rows)],
            Some(key) => {
                let (keys, _) = project(key, &rows.columns, rows.len())?;
                (0..count).map(|to| to..to + 1).zip(peers::deal(&rows, &keys, count)?).collect()
            }
        };
        shares.retain(|(_, rows)| !rows.is_empty());
        Ok(shares)
    }

    fn outgoing<'a>(
        &self,
        rows: Stream<'a>,
        reporter: Reporter<'a>,
        workers: Workers,
    ) -> Result<Stream<'a>> {
        if cluster().is_none() {
            return Err(Error::internal("a sharded view is run without the other workers"));
        }
        let rows = match &self.summed {
            Some(aggregate) => {
                aggregate.subtotals(rows, Reporter { rows_processed: None, ..reporter }, workers)?
            }
            None if self.types.is_empty() => rows.spooled(workers)?.consolidated(workers)?,
            None => rows.netted()?.spooled(workers)?,
        };
        reporter.count(rows.entries());
        Ok(Stream::Spooled(rows))
    }
}

impl Operator for Exchange {
    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        _: &mut State,
        mut changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        self.outgoing(changes.remove(0), step.reporter, step.workers)
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, _: &mut State) -> Result<Stream<'a>> {
        self.outgoing(fill.input(0)?, fill.reporter(), fill.workers())
    }

    fn as_exchange(&self) -> Option<&Exchange> {
        Some(self)
    }
}
