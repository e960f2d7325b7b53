//! Rebuilds operators from the tables when their files turn out to be damaged.
//!
//! Files are read on demand, so any call may be the one to find that out. It fails with nothing
//! changed, as any call can, and is then made once more on a mended snapshot.

use std::sync::Arc;
use std::time::Duration;

use everview_expr::{Cause, Error, Result};
use everview_plan::Plan;
use everview_store::Workers;

use crate::catalog::Catalog;
use crate::draft::Draft;
use crate::feed::delta::Rows;
use crate::feed::history::Commit;
use crate::sharded::Circuit;
use crate::{Database, OnError};

pub(super) fn is_damage(error: &Error) -> bool {
    matches!(error.recoverable_cause(), Some(Cause::DamagedData | Cause::DamagedCache))
}

fn is_cache_damage(error: &Error) -> bool {
    error.recoverable_cause() == Some(Cause::DamagedCache)
}

impl Catalog {
    /// The plan that the operators of the view `key` run, and whether it leaves out rows that fail.
    pub(super) fn maintained(&self, key: &str) -> Result<(Plan, bool)> {
        let view = self.get(key)?.as_materialized()?;
        let plan = self.inlined(&view.stored_query.plan)?;
        let plan = if plan.reads_clock() { plan.joined_with_clock() } else { plan };
        Ok((plan, view.options.on_error == OnError::Quarantine))
    }

    /// The tables of `old`, with `views` computed from them in that order.
    pub(super) fn build_views(
        &self,
        old: &Circuit,
        views: &[Arc<str>],
        workers: Workers,
    ) -> Result<Circuit> {
        let mut circuit = old.sibling();
        for name in &old.names().0 {
            let rows = old.rows_despite_failures(name)?;
            // They may be in the same damaged file.
            rows.forget_indexes();
            circuit.add_table(name, rows)?;
        }
        for key in views {
            let ((plan, quarantines), fields) = (self.maintained(key)?, &self.get(key)?.stored);
            // A deferred view, or one in an open transaction, may have failures that it refuses.
            circuit.set_quarantining(key, true)?;
            circuit.define_view(key, &plan, fields.clone(), workers)?;
            circuit.set_quarantining(key, quarantines)?;
        }
        Ok(circuit)
    }

    fn rebuilt(&self, old: &Circuit, workers: Workers) -> Result<Circuit> {
        self.build_views(old, &old.names().1, workers)
    }
}

impl Draft {
    /// Runs `work` on a copy of this draft and, if need be, mends this one and does so again.
    pub fn attempt<T>(&mut self, mut work: impl FnMut(Self) -> Result<T>) -> Result<T> {
        match work(self.clone()) {
            Err(error) if is_cache_damage(&error) => {
                *self = self.clone().mended()?;
                work(self.clone())
            }
            result => result,
        }
    }

    /// Makes anew all that is cache, indexes too. No view changes its rows or its position.
    fn mended(mut self) -> Result<Self> {
        log::warn!(target: "everview::storage", "rebuilding the views: a .cache file is damaged");
        let (snapshot, workers) = (&mut self.snapshot, self.workers);
        snapshot.circuit = snapshot.catalog.rebuilt(&snapshot.circuit, workers)?;
        for key in snapshot.deferrals.views.clone().keys() {
            let view = snapshot.deferrals.view_mut(key)?;
            view.stored.forget_indexes();
            if let Some(follower) = &mut view.follower {
                follower.circuit = snapshot.catalog.rebuilt(&follower.circuit, workers)?;
            }
        }
        snapshot.history.rewrite(|Commit { version, deltas, forgotten, .. }| {
            let (lost, kept): (Vec<_>, _) = deltas.iter().cloned().partition(|delta| {
                delta.entry.view.is_some() && matches!(delta.rows, Rows::Between(..))
            });
            let lost = lost.into_iter().map(|delta| delta.entry);
            Commit::new(*version, kept, lost.chain(forgotten.clone()).collect())
        });
        self.is_advanced = true;
        Ok(self)
    }
}

impl Database {
    /// A mended draft of the last commit. Unless another is writing, the mending is kept.
    fn mended_draft(&self) -> Result<Draft> {
        let writer = self.lock_for_writing(Some(Duration::ZERO), || Ok(())).ok();
        let draft = self.draft()?.mended()?;
        writer.map_or(Ok(()), |writer| writer.commit(draft.clone())).map(|()| draft)
    }

    /// Runs `read` on a draft of the last commit, and again on a mended one if need be.
    pub(crate) fn read<T>(&self, mut read: impl FnMut(&mut Draft) -> Result<T>) -> Result<T> {
        match self.outliving_workers(|| read(&mut self.draft()?)) {
            Err(error) if is_cache_damage(&error) => read(&mut self.mended_draft()?),
            result => result,
        }
    }

    /// Runs `work`, which makes its own drafts, and again after mending if need be.
    pub(crate) fn mending<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        match self.outliving_workers(&mut work) {
            Err(error) if is_cache_damage(&error) => self.mended_draft().and_then(|_| work()),
            result => result,
        }
    }
}
