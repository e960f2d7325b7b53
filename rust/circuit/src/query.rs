//! One-off queries, which run on a scratch circuit and leave no state behind.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use everview_expr::Result;
use everview_plan::Plan;
use everview_store::{Relation, Spool, Workers};

use crate::circuit::{Circuit, Purpose};
use crate::index::Index;
use crate::stream::Stream;

/// Is told now and then how many bytes an answer has reached, and may refuse it.
pub type SizeCheck = fn(usize) -> Result<()>;

impl Circuit {
    /// A copy for one-off queries, which may search these `indexes` of tables and views.
    pub fn searching(&self, indexes: Vec<(String, Arc<[Arc<Index>]>)>) -> Self {
        let mut scratch = self.clone();
        Arc::make_mut(&mut scratch.graph).indexes = indexes;
        scratch
    }

    /// The same, with one-off queries ending as soon as `size_check` fails.
    pub fn checking(self, size_check: Option<SizeCheck>) -> Self {
        Self { size_check, ..self }
    }

    /// The rows of a canonical `plan`, with positive weights. It reads whatever state views
    /// already keep for parts of the plan, and leaves none behind.
    pub fn query(&self, plan: &Plan, workers: Workers) -> Result<Spool> {
        self.clone().answer(plan, workers)
    }

    /// Like [`query`](Self::query), but reads no operator's state, only the tables and views that
    /// `plan` names. `tables` gives the rows of those that it lacks, or has an older version of.
    pub fn recompute<'a>(
        &self,
        plan: &Plan,
        tables: impl Iterator<Item = (&'a str, &'a Relation)>,
        workers: Workers,
    ) -> Result<Spool> {
        self.bare(plan, tables)?.answer(plan, workers)
    }

    /// Like [`recompute`](Self::recompute), for the `plan` of the view `name`. Fails if the view
    /// leaves out other rows than those on which the plan fails.
    pub fn recheck<'a>(
        &self,
        name: &str,
        plan: &Plan,
        tables: impl Iterator<Item = (&'a str, &'a Relation)>,
        workers: Workers,
    ) -> Result<Spool> {
        let mut scratch = self.bare(plan, tables)?;
        let purpose = Purpose::Check { quarantines: self.quarantining.contains(name) };
        let survey = scratch.survey(plan)?;
        let (root, rows) = scratch
            .backfill(plan, survey.as_deref(), purpose, workers, |rows| rows.spooled(workers))?;
        self.require_quarantined(name, &scratch.left_out(root)?)?;
        Ok(rows)
    }

    /// A circuit of just the tables and views that `plan` reads, with `tables` in place of some.
    fn bare<'a>(
        &self,
        plan: &Plan,
        tables: impl Iterator<Item = (&'a str, &'a Relation)>,
    ) -> Result<Self> {
        let mut scratch = self.sibling().checking(self.size_check);
        Arc::make_mut(&mut scratch.graph).indexes.clone_from(&self.graph.indexes);
        tables.for_each(|(name, rows)| scratch.add_table(name, rows.clone()));
        for (name, _) in plan.sources() {
            if !scratch.contains(&name) {
                scratch.add_table(&name, self.rows(&name)?.clone());
            }
        }
        Ok(scratch)
    }

    fn answer(mut self, plan: &Plan, workers: Workers) -> Result<Spool> {
        let (survey, check) = (self.survey(plan)?, self.size_check);
        let filled = self.backfill(plan, survey.as_deref(), Purpose::Query, workers, |rows| {
            match check.filter(|_| matches!(rows, Stream::Deferred { .. })) {
                Some(check) => checked(rows, check)?.spooled(workers),
                None => rows.spooled(workers),
            }
        });
        Ok(filled?.1)
    }
}

fn checked(rows: Stream, check: SizeCheck) -> Result<Stream> {
    const BYTES_BETWEEN: usize = 64 << 20;
    let total = AtomicUsize::new(0);
    rows.map(move |batch| {
        let bytes = batch.value_bytes();
        let before = total.fetch_add(bytes, Ordering::Relaxed);
        if before % BYTES_BETWEEN + bytes >= BYTES_BETWEEN {
            check(before + bytes)?;
        }
        Ok(batch)
    })
}
