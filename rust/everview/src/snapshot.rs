//! The whole database at one version.

use std::collections::BTreeMap;
use std::sync::Arc;

use everview_circuit::Circuit;
use everview_expr::Result;
use everview_store::{Relation, Spool, Workers};

use crate::catalog::{Catalog, Entry};
use crate::deferred::Deferrals;
use crate::delta::{Delta, Rows};
use crate::history::History;
use crate::staging::Trails;

/// Cloning it copies a few pointers.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    pub version: u64,
    /// The clock that views and retention have seen, in microseconds since 1970.
    pub time: i64,
    pub catalog: Catalog,
    /// The tables, and the views that every commit steps.
    pub circuit: Circuit,
    pub deferrals: Deferrals,
    pub history: History,
    pub trails: Trails,
    /// How many views have ever been created.
    pub views_created: u64,
    /// How far each outside source has been read.
    pub offsets: imbl::OrdMap<String, String>,
}

impl Snapshot {
    /// The rows of a table or materialized view as of the last step or, if deferred, refresh.
    pub fn stored_rows(&self, key: &str) -> Result<&Relation> {
        self.deferrals
            .views
            .get(key)
            .map_or_else(|| self.circuit.rows(key), |view| Ok(&view.stored))
    }

    /// How each table and view among `changes`, which led here, differs from `previous`.
    pub fn deltas(
        &self,
        previous: &Self,
        changes: &imbl::Vector<(Arc<str>, Spool)>,
        former_keys: &imbl::OrdMap<Arc<str>, Option<Arc<str>>>,
        workers: Workers,
    ) -> Result<Vec<Delta>> {
        let mut sums: BTreeMap<&str, Spool> = BTreeMap::new();
        for (key, change) in changes {
            sums.entry(key).or_default().append(change.clone(), workers)?;
        }
        let mut deltas = Vec::with_capacity(sums.len());
        for (key, mut sum) in sums {
            sum.settle(workers)?;
            let Some(entry) = self.catalog.stored_as(key) else { continue };
            let id = |entry: &Entry| entry.view.as_ref().map(|view| view.id);
            let (rows, version) = (self.stored_rows(key)?, self.version);
            let former = former_keys.get(key).map_or(Some(key), Option::as_deref);
            let old = former.and_then(|key| previous.catalog.stored_as(key));
            let old = old.filter(|old| id(old) == id(entry));
            deltas.push(match old.map(|old| previous.stored_rows(&old.key)).transpose()? {
                None => Delta::adding(version, entry, rows),
                Some(old) if old.has_layout_of(rows) => Delta::new(version, entry, Rows::Sum(sum)),
                Some(old) => Delta::new(version, entry, Rows::Between(old.clone(), rows.clone())),
            });
        }
        Ok(deltas)
    }

    /// Frees the indexes of the table or view `key` that nothing searches any more.
    pub fn free_unused_indexes(&self, key: &str) {
        let followers = self.deferrals.views.values().filter_map(|view| view.follower.as_ref());
        let circuits = followers.map(|follower| &follower.circuit).chain([&self.circuit]);
        let mut used: Vec<_> = circuits.flat_map(|circuit| circuit.indexes_used(key)).collect();
        used.extend(self.catalog.find(key).and_then(|table| Some(table.retention_index()?.id())));
        used.extend(self.catalog.index_ids(key));
        used.extend(self.trails.circuits().flat_map(|circuit| circuit.indexes_used(key)));
        if let Ok(rows) = self.deferrals.circuit_of(key, &self.circuit).rows_despite_failures(key) {
            rows.retain_indexes(|index| used.contains(&index));
        }
    }
}
