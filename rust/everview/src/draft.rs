//! A version of the database in the making.
//!
//! Tables change at once, and views catch up only when one is read or at commit. A draft is a
//! persistent value: a savepoint is a clone, and a failed statement is a clone that was dropped.

use std::sync::Arc;

use everview_expr::Result;
use everview_store::Workers;

use crate::clock::Present;
use crate::feed::delta::Delta;
use crate::feed::history::Reach;
use crate::sharded::{Change, Relation, Spool};
use crate::snapshot::Snapshot;

/// How many of its changes a draft keeps outside the memory limit.
const MOST_UNSETTLED: usize = 8;

/// A table's rows, and how they differ from those that the views have seen.
#[derive(Clone)]
struct Pending {
    rows: Relation,
    difference: Spool,
}

#[derive(Clone)]
pub(crate) struct Draft {
    pub snapshot: Snapshot,
    pub workers: Workers,
    pub present: Present,
    /// Whether committing it makes a new version.
    pub is_changed: bool,
    /// Whether there is progress to keep even if not, such as a refresh that changed no row.
    pub is_advanced: bool,
    pending: imbl::OrdMap<Arc<str>, Pending>,
    /// In order, what each step did to each table and immediate view, and each refresh to its view.
    pub changes: imbl::Vector<(Arc<str>, Spool)>,
    /// The views that it has refreshed, whose last failure no longer holds once it is committed.
    pub refreshed: imbl::OrdSet<Arc<str>>,
}

impl Draft {
    pub fn new(snapshot: Snapshot, workers: Workers) -> Self {
        let (pending, changes, refreshed) = Default::default();
        Self {
            snapshot,
            workers,
            present: Present::Table,
            is_changed: false,
            is_advanced: false,
            pending,
            changes,
            refreshed,
        }
    }

    /// The rows of the table `key` as they are now.
    pub fn table_rows(&self, key: &str) -> Result<Relation> {
        self.pending
            .get(key)
            .map_or_else(|| self.snapshot.circuit.rows(key), |pending| Ok(pending.rows.clone()))
    }

    /// The tables that have changed since the last step.
    pub fn pending_tables(&self) -> impl Iterator<Item = (&str, &Relation)> {
        self.pending.iter().map(|(key, pending)| (&**key, &pending.rows))
    }

    /// Records that the table `key` now has `rows`, having changed by `difference`.
    pub fn change_table(
        &mut self,
        key: &Arc<str>,
        rows: Relation,
        difference: Spool,
    ) -> Result<()> {
        if difference.is_empty() {
            return Ok(());
        }
        self.is_changed = true;
        let mut all =
            self.pending.remove(key).map(|pending| pending.difference).unwrap_or_default();
        all.append(difference, self.workers)?;
        self.pending.insert(key.clone(), Pending { rows, difference: all });
        Ok(())
    }

    /// Brings every immediate view up to date with the tables.
    pub fn step(&mut self) -> Result<()> {
        let (pending, mut changes) = (std::mem::take(&mut self.pending), Vec::new());
        for (name, Pending { rows, difference }) in &pending {
            let difference = difference.clone().coalesced(self.workers)?;
            changes.push(Change { name, rows: rows.clone(), difference });
        }
        self.step_by(changes)
    }

    /// Passes `changes` through the immediate views, and leaves them for the deferred ones.
    pub fn step_by(&mut self, changes: Vec<Change>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        for Change { name, rows, .. } in &changes {
            if self.snapshot.deferrals.backlogs.contains_key(*name)
                && !self.snapshot.circuit.rows_despite_failures(name)?.has_layout_of(rows)
            {
                self.catch_up_readers(name)?;
            }
        }
        for Change { name, difference, .. } in &changes {
            self.record((*name).into(), difference.clone())?;
        }
        let changed = self.snapshot.circuit.step(changes, self.workers)?;
        changed.into_iter().try_for_each(|(view, difference)| self.record(view, difference))
    }

    fn record(&mut self, key: Arc<str>, mut difference: Spool) -> Result<()> {
        // A transaction may step many times.
        if self.changes.len() > MOST_UNSETTLED {
            difference.settle(self.workers)?;
        }
        if !self.snapshot.deferrals.record(
            &key,
            &difference,
            self.snapshot.version + 1,
            self.workers,
        )? {
            self.changes.push_back((key, difference));
        }
        Ok(())
    }

    /// The snapshot that follows `previous`, and how its tables and views differ, unless a view fails.
    pub fn finish(mut self, previous: &Snapshot, reach: Reach) -> Result<(Snapshot, Vec<Delta>)> {
        self.step()?;
        self.snapshot.circuit.require_no_failure()?;
        self.extend_trails();
        if !self.is_changed {
            return Ok((self.snapshot, Vec::new()));
        }
        self.index_large_changes(previous)?;
        self.snapshot.version += 1;
        let deltas = self.snapshot.deltas(previous, &self.changes, self.workers)?;
        self.snapshot.history.add(self.snapshot.version, deltas.clone(), reach);
        Ok((self.snapshot, deltas))
    }
}
