//! The whole database at one version.

use std::collections::BTreeMap;
use std::sync::Arc;

use everview_expr::Result;
use everview_store::Workers;

use crate::catalog::Catalog;
use crate::deferred::Deferrals;
use crate::feed::delta::{Delta, Rows};
use crate::feed::history::History;
use crate::sharded::{Circuit, Relation, Spool};
use crate::staging::Trails;

/// Cloning it copies a few pointers.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    pub version: u64,
    /// The clock that views and retention have seen, in microseconds since 1970.
    pub time: i64,
    /// Whether only [`advance_clock`](crate::Connection::advance_clock) moves it.
    pub is_clock_manual: bool,
    pub catalog: Catalog,
    /// The tables, and the views that every commit steps.
    pub circuit: Circuit,
    pub deferrals: Deferrals,
    pub history: History,
    pub trails: Trails,
    /// The id of the latest table or view to have been created.
    pub last_id: u64,
    /// How far each outside source has been read.
    pub offsets: imbl::OrdMap<String, String>,
}

impl Snapshot {
    /// The rows of a table or materialized view as of the last step or, if deferred, refresh.
    pub fn stored_rows(&self, key: &str) -> Result<Relation> {
        self.deferrals
            .views
            .get(key)
            .map_or_else(|| self.circuit.rows(key), |view| Ok(view.stored.clone()))
    }

    /// How each table and view among `changes`, which led here, differs from `previous`.
    pub fn deltas(
        &self,
        previous: &Self,
        changes: &imbl::Vector<(Arc<str>, Spool)>,
        workers: Workers,
    ) -> Result<Vec<Delta>> {
        let mut by_key: BTreeMap<&str, Vec<&Spool>> = BTreeMap::new();
        changes.iter().for_each(|(key, change)| by_key.entry(key).or_default().push(change));
        let mut deltas = Vec::with_capacity(by_key.len());
        for (key, changes) in by_key {
            let Some(entry) = self.catalog.stored_as(key) else { continue };
            let (rows, version) = (self.stored_rows(key)?, self.version);
            let old = previous.catalog.same_as(entry);
            deltas.push(match old.map(|old| previous.stored_rows(&old.key)).transpose()? {
                None => Delta::adding(version, entry, rows),
                // Only then do the changes all have the same columns.
                Some(old) if old.has_layout_of(&rows) => {
                    let mut sum = Spool::default();
                    changes.into_iter().try_for_each(|it| sum.append(it.clone(), workers))?;
                    sum.settle(workers)?;
                    Delta::new(version, entry, Rows::Sum(sum))
                }
                Some(old) => Delta::new(version, entry, Rows::Between(old, rows)),
            });
        }
        if !self.catalog.is_same_as(&previous.catalog) {
            // So that neither a revert nor a resumed feed passes over them in silence.
            let dropped = previous.catalog.dropped_in(&self.catalog);
            deltas.extend(
                dropped.map(|it| Delta::new(self.version, it, Rows::Sum(Spool::default()))),
            );
        }
        Ok(deltas)
    }

    /// The stepped circuit, and those of the deferred views.
    pub fn circuits(&self) -> impl Iterator<Item = &Circuit> {
        let followers = self.deferrals.views.values().filter_map(|view| view.follower.as_ref());
        followers.map(|follower| &follower.circuit).chain([&self.circuit])
    }

    /// Frees the indexes of the table or view `key` that nothing searches any more.
    pub fn free_unused_indexes(&self, key: &str) -> Result<()> {
        let mut used = self.catalog.index_ids(key);
        used.extend(self.catalog.find(key).and_then(|table| Some(table.retention_index()?.id())));
        let rows = self.deferrals.circuit_of(key, &self.circuit).rows_despite_failures(key);
        // Asking every operator takes long where there are many views.
        if let Some(rows) = rows.ok().filter(|rows| rows.may_have_indexes_but(&used)) {
            for circuit in self.circuits().cloned().chain(self.trails.circuits()) {
                used.extend(circuit.indexes_used(key)?);
            }
            rows.retain_indexes(used);
        }
        Ok(())
    }
}
