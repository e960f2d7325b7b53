//! An ordered bag of keys that answers "which key is at this rank?" in logarithmic time.
//!
//! It is the sum of a few runs of geometrically growing size. A newer run may cancel keys of an
//! older one, but no key's total is negative. Ranks come from cumulative weights, so cancelled keys
//! cost nothing to pass, however many there are.

pub(crate) mod paged_run;
pub(crate) mod reader;
pub(crate) mod run;
mod scan;

use std::sync::Arc;

use everview_expr::Result;
use serde::{Deserialize, Serialize};

use crate::merging::{Size, merged_with};
use crate::storage::checkpoint::{Loader, Role, SavedPiece, Saver};
use crate::storage::piece::{Form, Paged, Piece};
use crate::trace::paged_run::{RunPiece, write_run};
use crate::trace::scan::each_merged;
use crate::{Run, Store, TraceReader, Workers};

/// A run, wherever it is.
pub(crate) struct StoredRun {
    pub piece: RunPiece,
    pub len: usize,
    pub weight: i64,
}

impl StoredRun {
    fn new(run: Arc<Run>, store: &Store) -> Result<Self> {
        let (len, weight, bytes) = (run.len(), run.weight_between(0, run.len()), run.bytes());
        Ok(Self { piece: Piece::new(run, bytes, false, store)?, len, weight })
    }

    fn size(&self) -> Size {
        Size { entries: self.len, bytes: self.piece.bytes() }
    }

    /// The sum of this and `run`, in memory.
    fn merge(&self, run: &Run) -> Result<Arc<Run>> {
        let merged = match self.piece.form_as_is() {
            Form::Memory(own) => own.merge(run),
            Form::Pages(extent) => Arc::<Run>::read(&extent)?.merge(run),
        };
        merged.map(Arc::new)
    }
}

/// A persistent, ordered bag of byte strings.
#[derive(Clone, Default)]
pub struct Trace {
    runs: Vec<Arc<StoredRun>>,
}

/// Where each run of a trace is in the files of a checkpoint, with its length and weight.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedTrace(Vec<(SavedPiece, usize, i64)>);

impl Trace {
    /// Adds a change, which retracts only keys that are here.
    pub fn add(&mut self, change: impl Into<Arc<Run>>, workers: Workers) -> Result<()> {
        let (run, store) = (change.into(), workers.store());
        let (kept, bytes) =
            self.kept_after(Size { entries: run.len(), bytes: run.bytes() }, &store);
        if kept < self.runs.len() && !store.fits(bytes) {
            self.runs.push(Arc::new(StoredRun::new(run, &Store::default())?));
            return self.merge_in_file(kept, &store);
        }
        let run = self.runs.drain(kept..).rev().try_fold(run, |run, old| old.merge(&run))?;
        if !run.is_empty() {
            self.runs.push(Arc::new(StoredRun::new(run, &store)?));
        }
        Ok(())
    }

    /// Like [`add`](Self::add), for a change too large for memory. Its `parts` are in order.
    pub fn add_parts(
        &mut self,
        mut parts: impl Iterator<Item = Result<Arc<Run>>>,
        workers: Workers,
    ) -> Result<()> {
        let store = workers.store();
        let run = write_run(&store, |writer| parts.try_for_each(|part| writer.extend(&*part?)))?;
        if run.len == 0 {
            return Ok(());
        }
        let (kept, _) = self.kept_after(run.size(), &store);
        self.runs.push(Arc::new(run));
        if kept + 1 < self.runs.len() { self.merge_in_file(kept, &store) } else { Ok(()) }
    }

    /// How many runs are not merged with a `new` one, and the bytes of it and the others.
    fn kept_after(&self, new: Size, store: &Store) -> (usize, usize) {
        let (count, bytes) = merged_with(new, self.runs.iter().rev().map(|run| run.size()), store);
        (self.runs.len() - count, bytes)
    }

    fn merge_in_file(&mut self, kept: usize, store: &Store) -> Result<()> {
        let merged = Self { runs: self.runs.split_off(kept) };
        let run = write_run(store, |writer| merged.each(|key, weight| writer.push(key, weight)))?;
        self.runs.extend((run.len > 0).then(|| Arc::new(run)));
        Ok(())
    }

    /// Passes `visit` each key in order, with its weight, which may be zero.
    pub(crate) fn each(&self, visit: impl FnMut(&[u8], i64) -> Result<()>) -> Result<()> {
        each_merged(&Vec::from_iter(self.runs.iter().map(|run| run.piece.form_as_is())), visit)
    }

    /// Opens it to be read by rank.
    pub fn reader(&self) -> TraceReader<'_> {
        TraceReader::new(&self.runs)
    }

    /// The number of keys, counting copies.
    pub fn weight(&self) -> i64 {
        self.runs.iter().map(|run| run.weight).fold(0, i64::wrapping_add)
    }

    /// Its size, in memory or not.
    pub fn bytes(&self) -> usize {
        self.runs.iter().map(|run| run.piece.bytes()).sum()
    }

    /// Saves its runs, of which it writes only those that are not yet in files.
    pub fn save(&self, saver: &mut Saver) -> Result<SavedTrace> {
        let save =
            |run: &Arc<StoredRun>| Ok((run.piece.save(saver, Role::Cache)?, run.len, run.weight));
        self.runs.iter().map(save).collect::<Result<_>>().map(SavedTrace)
    }

    /// The `saved` runs, which are read when they are needed.
    pub fn load(saved: &SavedTrace, loader: &mut Loader) -> Result<Self> {
        let load = |&(ref piece, len, weight): &(SavedPiece, _, _)| {
            Ok(Arc::new(StoredRun { piece: Piece::load(piece, false, loader)?, len, weight }))
        };
        Ok(Self { runs: saved.0.iter().map(load).collect::<Result<_>>()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Keys;

    #[test]
    fn ranks_follow_a_sorted_list_through_cancellations() {
        let (mut trace, mut model) = (Trace::default(), Vec::<[u8; 2]>::new());
        for step in 0..600_usize {
            let (mut keys, mut weights) = (Keys::default(), Vec::new());
            for i in 0..if step == 0 { 500 } else { 1 + step % 3 } {
                let leaves = step % 4 != 0 && !model.is_empty();
                let key = match leaves {
                    true => model.remove(step / 300 * (step * 7 % model.len())),
                    false => [(i % 2) as u8, (step * 31 + i * 17) as u8],
                };
                model.extend((!leaves).then_some(key));
                model.sort();
                keys.push(&key);
                weights.push(if leaves { -1 } else { 1 });
            }
            trace.add(Run::sorted(&keys, &weights, Workers::ONE).unwrap(), Workers::ONE).unwrap();

            let expected: Vec<_> = model.iter().filter(|key| key[0] == 0).collect();
            let reader = trace.reader();
            let range = reader.with_prefix(&[0]).unwrap();
            assert_eq!(range.weight(), expected.len() as i64);
            for (rank, key) in expected.iter().enumerate().step_by(7) {
                assert_eq!(range.select(rank as i64).unwrap(), &key[..]);
            }
            let mut seen = Vec::new();
            range.each(3, 90, &mut |key, n| seen.extend(vec![key; n as usize])).unwrap();
            assert!(seen.into_iter().eq(expected.iter().take(90).skip(3).map(|key| &key[..])));
        }
    }
}
