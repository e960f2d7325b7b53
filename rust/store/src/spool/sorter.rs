//! Sorts and consolidates weighted keys, however many, in bounded memory.
//!
//! Each thread gathers a [`Wave`]. One that outgrows its share of the working memory is sorted and
//! parked as a *sequence* of small pieces, of which only the first keys stay in memory. Those keys
//! cut the whole into ranges, each of which can be read and merged apart from the others. If no
//! wave is parked, this is one sort in memory.

use std::sync::Arc;

use arrow_array::LargeBinaryArray;
use arrow_array::cast::AsArray;
use arrow_buffer::ScalarBuffer;
use everview_expr::{Result, cancel};
use parking_lot::Mutex;

use crate::storage::rows::Rows;
use crate::{BATCH_ROWS, Batch, Codec, Keys, Run, Spool, Trace, Workers};

/// How many sequences are merged at once, and how many pieces begin in one range.
const FAN_IN: usize = 32;
/// How many pieces the working memory holds.
const PIECES: usize = 8 * FAN_IN;

/// Weighted keys that one thread has gathered, in no order.
#[derive(Default)]
pub struct Wave {
    /// Large batches stay as they came.
    batches: Vec<(Keys, ScalarBuffer<i64>)>,
    keys: Keys,
    weights: Vec<i64>,
    /// Of all that was added.
    bytes: usize,
}

impl Wave {
    /// The keys of all `waves`, in order.
    fn sorted(waves: Vec<Self>, workers: Workers) -> Result<Run> {
        let (mut parts, mut weights) = (Vec::new(), Vec::<&[i64]>::new());
        for wave in &waves {
            parts.extend(wave.batches.iter().map(|(keys, _)| keys).chain([&wave.keys]));
            weights.extend(wave.batches.iter().map(|(_, weights)| &weights[..]));
            weights.push(&wave.weights);
        }
        Run::of_parts(&parts, &weights, workers)
    }
}

/// Distinct keys in ascending order, in parked pieces, each with its first key.
#[derive(Default)]
struct Sequence(Vec<(Vec<u8>, Rows)>);

impl Sequence {
    /// Adds `run`, whose keys come after all others.
    fn extend(&mut self, run: &Run, workers: Workers) -> Result<()> {
        let (store, most_bytes) = (workers.store(), workers.working_bytes() / PIECES);
        let mut entries = run.entries().peekable();
        while let Some(&(first, _)) = entries.peek() {
            let (mut keys, mut weights, mut bytes) = (Vec::new(), Vec::new(), 0);
            while let Some((key, weight)) = entries.next_if(|_| bytes <= most_bytes) {
                bytes += key.len() + 2 * size_of::<i64>();
                keys.push(key);
                weights.push(weight);
            }
            let piece = Batch::new(vec![Arc::new(LargeBinaryArray::from_vec(keys))], weights);
            self.0.push((first.to_vec(), Rows::new(piece, true, &store)?));
        }
        Ok(())
    }

    /// Adds to `wave` the keys from `start` on and before `end`, if there is one.
    fn read(&self, start: &[u8], end: Option<&[u8]>, wave: &mut Wave) -> Result<()> {
        let is_before_end = |key: &[u8]| end.is_none_or(|end| key < end);
        let first = self.0.partition_point(|(first, _)| **first <= *start).saturating_sub(1);
        for (_, piece) in self.0[first..].iter().take_while(|(first, _)| is_before_end(first)) {
            let piece = piece.read_whole(0..piece.len)?;
            let keys = piece.columns[0].as_binary::<i64>().iter().flatten();
            for (key, &weight) in keys.zip(&piece.weights) {
                if start <= key && is_before_end(key) {
                    wave.keys.push(key);
                    wave.weights.push(weight);
                }
            }
        }
        Ok(())
    }
}

/// A sort in progress, which threads share.
pub struct Sorter {
    workers: Workers,
    /// Each level's sequences are merged from [`FAN_IN`] of the level before.
    levels: Mutex<Vec<Vec<Sequence>>>,
}

impl Sorter {
    /// No keys yet.
    pub fn new(workers: Workers) -> Self {
        Self { workers, levels: Mutex::default() }
    }

    /// Adds keys to the calling thread's `wave`, and parks that if it is full.
    pub fn add(&self, wave: &mut Wave, keys: Keys, weights: &ScalarBuffer<i64>) -> Result<()> {
        // Sorting a key takes about as much again as its weight.
        wave.bytes += keys.bytes() + 2 * size_of_val(&weights[..]);
        if keys.len() >= BATCH_ROWS / 8 {
            wave.batches.push((keys, weights.clone()));
        } else {
            wave.keys.append(keys);
            wave.weights.extend_from_slice(weights);
        }
        if self.workers.can_each_hold(wave.bytes) {
            return Ok(());
        }
        self.park(Wave::sorted(vec![std::mem::take(wave)], Workers::ONE)?)
    }

    /// Adds keys that are in order, and moves them out of memory.
    pub fn park(&self, run: Run) -> Result<()> {
        let mut sequence = Sequence::default();
        sequence.extend(&run, self.workers)?;
        drop(run);
        for level in 0.. {
            let mut levels = self.levels.lock();
            if levels.len() == level {
                levels.push(Vec::new());
            }
            levels[level].push(std::mem::take(&mut sequence));
            if levels[level].len() < FAN_IN {
                break;
            }
            let full = std::mem::take(&mut levels[level]);
            drop(levels);
            Sorted::merging(full, |key| key)
                .runs()
                .try_for_each(|run| sequence.extend(&*run?, self.workers))?;
        }
        Ok(())
    }

    /// Whether any keys have left memory.
    pub fn has_parked(&self) -> bool {
        !self.levels.lock().is_empty()
    }

    /// All the keys, with those still in `waves`.
    pub fn finish(self, waves: Vec<Wave>) -> Result<Sorted> {
        let last = Wave::sorted(waves, self.workers)?;
        if !self.has_parked() {
            return Ok(Sorted(Place::Memory(Arc::new(last))));
        }
        self.park(last)?;
        Ok(self.grouped(|key| key))
    }

    /// The parked keys, cut so that those with the same `prefix` are in the same part.
    pub fn grouped(self, prefix: impl Fn(&[u8]) -> &[u8]) -> Sorted {
        Sorted::merging(self.levels.into_inner().into_iter().flatten().collect(), prefix)
    }
}

/// Distinct keys with nonzero weights, in consecutive parts that each fit in memory.
pub struct Sorted(Place);

enum Place {
    Memory(Arc<Run>),
    /// With the least key that each part may have.
    Parked(Vec<Sequence>, Vec<Vec<u8>>),
}

impl Sorted {
    fn merging(sequences: Vec<Sequence>, prefix: impl Fn(&[u8]) -> &[u8]) -> Self {
        let pieces = sequences.iter().flat_map(|sequence| &sequence.0);
        let mut firsts: Vec<&[u8]> = pieces.map(|(first, _)| prefix(first)).collect();
        firsts.sort_unstable();
        let mut starts: Vec<Vec<u8>> = firsts.into_iter().step_by(FAN_IN).map(Vec::from).collect();
        starts.dedup();
        Self(Place::Parked(sequences, starts))
    }

    /// The number of parts.
    pub fn parts(&self) -> usize {
        match &self.0 {
            Place::Memory(_) => 1,
            Place::Parked(_, starts) => starts.len(),
        }
    }

    /// One part, which may be empty.
    pub fn part(&self, index: usize) -> Result<Arc<Run>> {
        let (sequences, starts) = match &self.0 {
            Place::Memory(run) => return Ok(run.clone()),
            Place::Parked(sequences, starts) => (sequences, starts),
        };
        cancel::check()?;
        let (mut wave, end) = (Wave::default(), starts.get(index + 1).map(Vec::as_slice));
        sequences.iter().try_for_each(|sequence| sequence.read(&starts[index], end, &mut wave))?;
        Wave::sorted(vec![wave], Workers::ONE).map(Arc::new)
    }

    /// Adds the keys to `trace`, of which they retract only some that it has.
    pub fn add_to(self, trace: &mut Trace, workers: Workers) -> Result<()> {
        match self.0 {
            Place::Memory(run) => trace.add(run, workers),
            Place::Parked(..) => trace.add_parts(self.runs(), workers),
        }
    }

    /// The parts in order, each read when it is asked for.
    fn runs(&self) -> impl Iterator<Item = Result<Arc<Run>>> {
        (0..self.parts()).map(|index| self.part(index))
    }
}

impl Spool {
    /// The same Z-set in the order of `codec`, which is for the columns in `order`. That names each.
    pub fn sorted(self, order: &[usize], codec: &Codec, workers: Workers) -> Result<Self> {
        let keys = |rows: &Batch| codec.encode(&rows.project(order).columns, rows.len());
        if workers.can_hold(self.bytes().saturating_mul(2)) {
            let Some(rows) = self.whole()? else { return Ok(self) };
            return Ok(rows.take(&keys(&rows)?.sorted_positions(workers)?)?.into());
        }
        let sorter = Sorter::new(workers);
        let waves = workers.fold(self.parts(), Wave::default, |wave, part| {
            let rows = self.part(part)?;
            sorter.add(wave, keys(&rows)?, &rows.weights)
        })?;
        drop(self);
        let place = |column| order.iter().position(|&other| other == column);
        let (places, sorted) = (Vec::from_iter((0..).map_while(place)), sorter.finish(waves)?);
        let decoded = sorted.runs().map(|run| {
            let run = run?;
            let (mut keys, weights): (Vec<_>, Vec<_>) = run.entries().unzip();
            Ok(Batch::new(codec.decode(&mut keys)?, weights).project(&places))
        });
        Self::of(decoded, workers)
    }
}
