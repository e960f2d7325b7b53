//! Changes that wait to be taken in together.
//!
//! Adding one costs next to nothing. They are netted only when their number has grown severalfold,
//! so memory follows the net change, however often the same rows come and go.

use std::sync::Arc;

use everview_expr::Result;

use crate::{BATCH_ROWS, Batch};

/// How many small changes are made into one piece.
const RECENT: usize = 32;

/// A persistent sum of weighted batches with the same columns.
#[derive(Clone, Default)]
pub struct Pile {
    pieces: imbl::Vector<Arc<Batch>>,
    recent: Vec<Arc<Batch>>,
    entries: usize,
    /// The entries that were left by the last netting.
    netted: usize,
    /// Whether an entry with a negative weight has come since.
    has_retractions: bool,
}

impl Pile {
    /// Adds a change.
    pub fn push(&mut self, change: Batch) -> Result<()> {
        if change.is_empty() {
            return Ok(());
        }
        self.entries += change.len();
        self.has_retractions |= change.weights.iter().any(|&weight| weight < 0);
        if change.len() > RECENT {
            self.pieces.push_back(Arc::new(change));
        } else {
            self.recent.push(Arc::new(change));
        }
        if self.recent.len() == RECENT {
            let recent = self.recent.drain(..).map(Arc::unwrap_or_clone).collect();
            self.pieces.extend(Batch::concat(recent)?.map(Arc::new));
        }
        if self.has_retractions && self.entries > 4 * self.netted.max(BATCH_ROWS) {
            let net = self.net()?;
            let entries = net.as_ref().map_or(0, Batch::len);
            let pieces = net.into_iter().map(Arc::new).collect();
            *self = Self { pieces, entries, netted: entries, ..Self::default() };
        }
        Ok(())
    }

    /// Adds all of `other`.
    pub fn append(&mut self, other: &Self) -> Result<()> {
        if self.is_empty() {
            self.clone_from(other);
            return Ok(());
        }
        other.batches()?.into_iter().try_for_each(|change| self.push(change))
    }

    /// The number of entries, of which some may cancel.
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.entries == 0
    }

    /// The entries, of which some may cancel.
    pub fn batches(&self) -> Result<Vec<Batch>> {
        Ok(self.pieces.iter().chain(&self.recent).map(|piece| Batch::clone(piece)).collect())
    }

    /// The sum as one batch in which nothing cancels, unless that is empty.
    pub fn net(&self) -> Result<Option<Batch>> {
        let sum = Batch::concat(self.batches()?)?.map(Batch::netted).transpose()?;
        Ok(sum.filter(|sum| !sum.is_empty()))
    }
}
