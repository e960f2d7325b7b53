//! Changes that wait to be taken in together.
//!
//! Adding one costs next to nothing. They are netted only when their number has grown severalfold,
//! so their size follows the net change, however often the same rows come and go.

use everview_expr::Result;
use everview_store::{BATCH_ROWS, Workers};

use crate::sharded::Spool;

/// A persistent sum of weighted batches with the same columns.
#[derive(Clone, Default)]
pub(crate) struct Pile {
    changes: Spool,
    /// The entries that were left by the last netting.
    netted: usize,
    /// Whether an entry that may have a negative weight has come since.
    has_retractions: bool,
}

impl From<Spool> for Pile {
    fn from(changes: Spool) -> Self {
        Self { netted: changes.entries(), has_retractions: false, changes }
    }
}

impl Pile {
    /// Adds a change.
    pub fn push(&mut self, change: &Spool, workers: Workers) -> Result<()> {
        self.has_retractions |= change.is_weighted();
        self.changes.append(change.clone(), workers)?;
        if self.has_retractions && self.changes.entries() > 4 * self.netted.max(BATCH_ROWS) {
            *self = self.net(workers)?.into();
        }
        self.changes.settle(workers)
    }

    /// Does what [`append`](Self::append) leaves undone, for a pile that is to be kept.
    pub fn tidy(&mut self, workers: Workers) -> Result<()> {
        self.push(&Spool::default(), workers)
    }

    /// Adds all of `other`, whose pieces it shares. Nothing is merged or netted.
    pub fn append(&mut self, other: &Self) {
        self.has_retractions |= other.has_retractions;
        self.changes.absorb(other.changes.clone());
    }

    /// The entries, of which some may cancel.
    pub fn entries(&self) -> &Spool {
        &self.changes
    }

    /// The sum, in which nothing cancels.
    pub fn net(&self, workers: Workers) -> Result<Spool> {
        let changes = self.changes.clone();
        if changes.is_weighted() {
            changes.consolidated(workers)
        } else {
            changes.coalesced(workers)
        }
    }
}
