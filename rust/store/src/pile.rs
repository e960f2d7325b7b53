//! Changes that wait to be taken in together.
//!
//! Adding one costs next to nothing. They are netted only when their number has grown severalfold,
//! so memory follows the net change, however often the same rows come and go.

use std::sync::Arc;

use everview_expr::Result;
use serde::{Deserialize, Serialize};

use crate::checkpoint::{Loader, Role, Saver};
use crate::rows::{Rows, SavedRows};
use crate::{BATCH_ROWS, Batch, Store, Workers};

/// How many small changes are made into one piece.
const RECENT: usize = 32;

/// A persistent sum of weighted batches with the same columns.
#[derive(Clone, Default)]
pub struct Pile {
    pieces: imbl::Vector<Arc<Rows>>,
    recent: Vec<Arc<Batch>>,
    entries: usize,
    /// The entries that were left by the last netting.
    netted: usize,
    /// Whether an entry with a negative weight has come since.
    has_retractions: bool,
}

/// Where a pile's entries are in the files of a checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedPile(Vec<SavedRows>);

impl Pile {
    /// Adds a change.
    pub fn push(&mut self, change: Batch, workers: Workers) -> Result<()> {
        if change.is_empty() {
            return Ok(());
        }
        self.entries += change.len();
        self.has_retractions |= change.weights.iter().any(|&weight| weight < 0);
        if change.len() > RECENT {
            self.add_piece(vec![change], workers)?;
        } else {
            self.recent.push(Arc::new(change));
        }
        if self.recent.len() >= RECENT {
            let recent = self.recent.drain(..).map(Arc::unwrap_or_clone).collect();
            self.add_piece(recent, workers)?;
        }
        if self.has_retractions && self.entries > 4 * self.netted.max(BATCH_ROWS) {
            let net = std::mem::take(self).net()?;
            self.entries = net.as_ref().map_or(0, Batch::len);
            self.netted = self.entries;
            self.add_piece(net.into_iter().collect(), workers)?;
        }
        Ok(())
    }

    /// Small pieces are merged, since only large ones can leave memory.
    fn add_piece(&mut self, mut batches: Vec<Batch>, workers: Workers) -> Result<()> {
        let mut len: usize = batches.iter().map(Batch::len).sum();
        while let Some(last) = self.pieces.back().map(|last| last.size())
            && last.entries <= BATCH_ROWS.min(2 * len)
            && len <= BATCH_ROWS
            && last.bytes <= workers.working_bytes() / 8
            && let Some(last) = self.pieces.pop_back()
        {
            len += last.len;
            batches.insert(0, last.read_whole(0..last.len)?);
        }
        let piece = Batch::concat(batches)?.map(|rows| Rows::new(rows, true, &workers.store()));
        self.pieces.extend(piece.transpose()?.map(Arc::new));
        Ok(())
    }

    /// Adds all of `other`, whose pieces it shares.
    pub fn append(&mut self, other: &Self) {
        self.pieces.append(other.pieces.clone());
        self.recent.extend_from_slice(&other.recent);
        self.entries += other.entries;
        self.netted += other.netted;
        self.has_retractions |= other.has_retractions;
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
        let pieces = self.pieces.iter().map(|piece| piece.read_whole(0..piece.len));
        pieces.chain(self.recent.iter().map(|change| Ok(Batch::clone(change)))).collect()
    }

    /// Like [`batches`](Self::batches), but each is of bounded size and read when it is asked for.
    pub fn chunks(&self) -> impl Iterator<Item = Result<Batch>> {
        let pieces = self.pieces.iter().flat_map(|piece| {
            (0..piece.stretches()).map(|stretch| piece.read_whole(piece.stretch(stretch)))
        });
        pieces.chain(self.recent.iter().map(|change| Ok(Batch::clone(change))))
    }

    /// The sum as one batch in which nothing cancels, unless that is empty.
    pub fn net(&self) -> Result<Option<Batch>> {
        let sum = Batch::concat(self.batches()?)?.map(Batch::netted).transpose()?;
        Ok(sum.filter(|sum| !sum.is_empty()))
    }

    /// Saves its entries, of which it writes only those that are not yet in files.
    pub fn save(&self, saver: &mut Saver, role: Role) -> Result<SavedPile> {
        let recent =
            Batch::concat(self.recent.iter().map(|change| Batch::clone(change)).collect())?;
        let recent = recent.map(|rows| Rows::new(rows, true, &Store::default())).transpose()?;
        let pieces = self.pieces.iter().map(AsRef::as_ref).chain(&recent);
        pieces.map(|piece| piece.save(saver, role)).collect::<Result<_>>().map(SavedPile)
    }

    /// The `saved` entries, which are read when they are needed.
    pub fn load(saved: &SavedPile, loader: &mut Loader) -> Result<Self> {
        let pieces = saved.0.iter().map(|piece| Rows::load(piece, true, loader).map(Arc::new));
        let pieces: imbl::Vector<_> = pieces.collect::<Result<_>>()?;
        let entries = pieces.iter().map(|piece| piece.len).sum();
        let has_retractions = pieces.iter().any(|piece| piece.weights.is_some());
        Ok(Self { pieces, recent: Vec::new(), entries, netted: entries, has_retractions })
    }
}
