//! Brings a cluster back after it has lost a worker.
//!
//! The other workers have shards of values that are whole no longer, so all start afresh and the
//! database is opened again in place. A commit cannot fail once it is logged, so one that fails
//! by a loss was not made, and can be tried again.

use everview_expr::{Error, ErrorKind, Result};
use everview_store::Folder;

use super::recovery::Recovered;
use crate::Database;
use crate::cluster::is_loss;
use crate::draft::Draft;
use crate::snapshot::Snapshot;

/// Work that loses a worker more often than this may be what kills it.
const MOST_LOSSES: usize = 3;

impl Database {
    /// Runs `work`, which makes its own drafts, and again if a worker is lost meanwhile.
    pub(crate) fn outliving_workers<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        if !self.is_on_cluster() {
            return work();
        }
        let mut attempt = || self.restart_if_lost().and_then(|()| work());
        for _ in 0..MOST_LOSSES {
            match attempt() {
                Err(error) if is_loss(&error) => {}
                result => return result,
            }
        }
        attempt()
    }

    pub(crate) fn restart_if_lost(&self) -> Result<()> {
        if self.draft()?.snapshot.circuit.require_whole().is_ok() {
            return Ok(());
        }
        let Some(files) = self.files() else {
            return Err(Error::new(
                ErrorKind::Storage,
                "the rows of a lost worker cannot be recovered",
            )
            .with_detail("The database is in memory, or was opened read-only.")
            .with_hint("Connect again. Give it a path to have it outlive its workers."));
        };
        files.at_rest(|folder| self.reload(folder))?;
        self.start_jobs(&self.draft()?.snapshot)
    }

    fn reload(&self, folder: &dyn Folder) -> Result<()> {
        let Draft { snapshot: last, workers, .. } = self.draft()?;
        // Another thread may have been first.
        let Some(cluster) = last.circuit.cluster().filter(|it| it.require_whole().is_err()) else {
            return Ok(());
        };
        log::warn!(target: "everview::cluster", "a worker was lost: loading the last commit again");
        let mut empty = Snapshot {
            circuit: last.circuit.sibling_on(Some(&cluster.restarted()?)),
            ..Snapshot::default()
        };
        empty.catalog.registered = last.catalog.registered.clone();
        empty.catalog.replacements = last.catalog.replacements.clone();
        // Files have no code, so it is kept aside for the plans that are about to be read.
        for view in last.catalog.entries_and_staged().filter_map(|entry| entry.view.as_ref()) {
            last.circuit.functions().expect(&view.definition.plan);
            last.circuit.functions().renew(&view.definition.plan);
        }
        let Recovered { snapshot, .. } =
            Recovered::from(folder, &Draft::new(empty, workers), self.reach())?;
        snapshot.circuit.start_logging()?;
        last.trails.cancel_unless_in(&snapshot.trails);
        self.replace_last_commit(snapshot)
    }
}
