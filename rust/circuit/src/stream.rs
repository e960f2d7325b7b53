//! The rows that pass from one operator to the next.
//!
//! A small change is computed at once. A large one is a recipe in independent parts, which the
//! operator that finally needs the rows runs on several threads, a batch at a time. A chain of
//! filters and joins into an aggregate therefore never holds its intermediate rows. Rows that
//! must be gathered go to a [`Spool`], which moves to files if memory is short.

use std::collections::BTreeMap;

use everview_expr::{Result, cancel};
use everview_store::{BATCH_ROWS, Batch, Keys, Relation, Sorted, Sorter, Spool, Wave, Workers};
use parking_lot::Mutex;

/// Receives batches.
pub(crate) type Sink<'s> = &'s mut dyn FnMut(Batch) -> Result<()>;

type Produce<'a> = Box<dyn Fn(usize, Sink) -> Result<()> + Send + Sync + 'a>;

/// Weighted rows, in batches that are not empty.
pub(crate) enum Stream<'a> {
    Ready(Vec<Batch>),
    /// In memory as far as they fit, and otherwise in files.
    Spooled(Spool),
    Deferred {
        parts: usize,
        expected_rows: usize,
        produce: Produce<'a>,
    },
}

impl Default for Stream<'_> {
    fn default() -> Self {
        Self::Ready(Vec::new())
    }
}

impl From<Batch> for Stream<'_> {
    fn from(batch: Batch) -> Self {
        Self::Ready(batch.chunks())
    }
}

impl<'a> Stream<'a> {
    pub fn of(batches: Vec<Batch>) -> Self {
        if batches.iter().all(|batch| (1..=BATCH_ROWS).contains(&batch.len())) {
            return Self::Ready(batches);
        }
        Self::Ready(batches.into_iter().flat_map(Batch::chunks).collect())
    }

    pub fn of_spool(rows: Spool, workers: Workers) -> Result<Self> {
        match rows.fits(workers) {
            true => rows.batches().collect::<Result<_>>().map(Self::of),
            false => Ok(Self::Spooled(rows)),
        }
    }

    /// Some `columns` of all the rows of `relation`.
    pub fn scan(relation: &Relation, columns: Vec<usize>) -> Result<Self> {
        if relation.entries() <= BATCH_ROWS && relation.is_read_at_once() {
            return Ok(Self::of(relation.read(&columns)?));
        }
        let (parts, expected_rows, relation) =
            (relation.chunks(), relation.entries(), relation.clone());
        let produce = move |part, sink: Sink| sink(relation.read_chunk(part, &columns)?);
        Ok(Self::Deferred { parts, expected_rows, produce: Box::new(produce) })
    }

    /// Its rows, if they are one batch that is at hand, or else itself.
    pub fn into_only_batch(self) -> Result<Batch, Self> {
        match self {
            Self::Ready(mut batches) if batches.len() == 1 => Ok(batches.swap_remove(0)),
            other => Err(other),
        }
    }

    /// Whether it is known to have no rows.
    pub fn is_empty(&self) -> bool {
        self.parts() == 0
    }

    /// Whether it is worth more than one thread.
    pub fn is_large(&self) -> bool {
        self.expected_rows() > BATCH_ROWS
    }

    fn parts(&self) -> usize {
        match self {
            Self::Ready(batches) => batches.len(),
            Self::Spooled(rows) => rows.parts(),
            Self::Deferred { parts, .. } => *parts,
        }
    }

    fn expected_rows(&self) -> usize {
        match self {
            Self::Ready(batches) => batches.iter().map(Batch::len).sum(),
            Self::Spooled(rows) => rows.entries(),
            Self::Deferred { expected_rows, .. } => *expected_rows,
        }
    }

    fn produce(&self, part: usize, sink: Sink) -> Result<()> {
        match self {
            Self::Ready(batches) => sink(batches[part].clone()),
            Self::Spooled(rows) => rows.part(part)?.chunks().into_iter().try_for_each(sink),
            Self::Deferred { produce, .. } => produce(part, &mut |batch| {
                cancel::check()?;
                if batch.is_empty() { Ok(()) } else { sink(batch) }
            }),
        }
    }

    /// Turns each batch into one other.
    pub fn map(
        self,
        transform: impl Fn(Batch) -> Result<Batch> + Send + Sync + 'a,
    ) -> Result<Self> {
        match self {
            Self::Ready(mut batches) if batches.len() == 1 => {
                cancel::check_after(batches[0].len())?;
                let output = transform(batches.swap_remove(0))?;
                batches.extend((!output.is_empty()).then_some(output));
                Ok(Self::Ready(batches))
            }
            many => many.transform(
                1.0,
                Workers::ONE,
                Box::new(move |batch, sink| sink(transform(batch)?)),
            ),
        }
    }

    /// Turns each batch into any number of others, with about `fanout` times as many rows.
    pub fn flat_map(
        mut self,
        fanout: f64,
        workers: Workers,
        transform: impl Fn(Batch, Sink) -> Result<()> + Send + Sync + 'a,
    ) -> Result<Self> {
        const ENOUGH_PARTS: usize = 8;
        let expected = self.expected_rows() as f64 * fanout;
        if fanout > 1.0 && self.parts() < ENOUGH_PARTS && expected > BATCH_ROWS as f64 {
            // Few rows that become many: cut them finer, or one thread would do all the work.
            let len = ((BATCH_ROWS as f64 / fanout) as usize).max(1);
            let cut = |batch: Batch| {
                let starts = (0..batch.len()).step_by(len);
                starts.map(move |start| batch.slice(start, len.min(batch.len() - start)))
            };
            self = match self.gathered(workers)? {
                Self::Ready(batches) => Self::Ready(batches.into_iter().flat_map(cut).collect()),
                many => many,
            };
        }
        self.transform(fanout, workers, Box::new(transform))
    }

    fn transform(self, fanout: f64, workers: Workers, transform: Transform<'a>) -> Result<Self> {
        let expected_rows = (self.expected_rows() as f64 * fanout.max(1.0)) as usize;
        match self {
            Self::Ready(batches) if expected_rows <= BATCH_ROWS => {
                // Most changes give a single batch, which is in memory anyway.
                let (mut latest, mut earlier) = (None, Spool::default());
                for batch in batches {
                    transform(batch, &mut |batch| {
                        cancel::check_after(batch.len())?;
                        let former = (!batch.is_empty()).then(|| latest.replace(batch)).flatten();
                        former.map_or(Ok(()), |former| earlier.push(former, workers))
                    })?;
                }
                match latest {
                    None => Ok(Self::default()),
                    Some(only) if earlier.is_empty() => Ok(only.into()),
                    Some(last) => {
                        earlier.push(last, workers).and_then(|()| Self::of_spool(earlier, workers))
                    }
                }
            }
            input => {
                let parts = input.parts();
                let produce = move |part, sink: Sink| {
                    input.produce(part, &mut |batch| transform(batch, sink))
                };
                Ok(Self::Deferred { parts, expected_rows, produce: Box::new(produce) })
            }
        }
    }

    /// Like [`flat_map`](Self::flat_map), but few rows are brought into one batch, and not cut.
    pub fn flat_map_together(
        mut self,
        fanout: f64,
        workers: Workers,
        transform: impl Fn(Batch, Sink) -> Result<()> + Send + Sync + 'a,
    ) -> Result<Self> {
        if !self.is_large() {
            self = Self::of_spool(self.spooled(workers.alone())?.coalesced(workers)?, workers)?;
        }
        self.transform(fanout, workers, Box::new(transform))
    }

    /// Whether it is at hand, and has both rows that arrive and rows that leave.
    pub fn may_cancel(&self) -> bool {
        let Self::Ready(batches) = self else { return false };
        let weights = || batches.iter().flat_map(|batch| &batch.weights);
        weights().any(|&weight| weight < 0) && weights().any(|&weight| weight > 0)
    }

    /// The same change, without the rows that cancel if it is at hand. An update of a column that
    /// an operator does not read arrives as such a pair.
    pub fn netted(self) -> Result<Self> {
        let may_cancel = self.may_cancel();
        let batches = match self {
            Self::Ready(batches) if may_cancel => batches,
            other => return Ok(other),
        };
        Ok(Batch::concat(batches)?
            .map(Batch::consolidated)
            .transpose()?
            .map(Self::from)
            .unwrap_or_default())
    }

    /// The rows of all `streams`.
    pub fn chain(mut streams: Vec<Self>) -> Self {
        streams.retain(|stream| !stream.is_empty());
        if streams.len() <= 1 {
            return streams.pop().unwrap_or_default();
        }
        let (mut ready, mut deferred) = (Vec::new(), Vec::new());
        for stream in streams {
            match stream {
                Self::Ready(batches) => ready.extend(batches),
                other => deferred.push(other),
            }
        }
        if deferred.is_empty() {
            return Self::Ready(ready);
        }
        deferred.push(Self::Ready(ready));
        let parts_of =
            |(index, stream): (usize, &Self)| (0..stream.parts()).map(move |p| (index, p));
        let parts: Vec<(usize, usize)> = deferred.iter().enumerate().flat_map(parts_of).collect();
        Self::Deferred {
            parts: parts.len(),
            expected_rows: deferred.iter().map(Self::expected_rows).fold(0, usize::saturating_add),
            produce: Box::new(move |part, sink| {
                deferred[parts[part].0].produce(parts[part].1, sink)
            }),
        }
    }

    /// The sum of the outputs of consecutive `steps`, each computed before the next begins.
    pub fn sum(mut steps: impl Iterator<Item = Result<Self>>, workers: Workers) -> Result<Self> {
        let first = steps.next().unwrap_or_else(|| Ok(Self::default()))?;
        let Some(second) = steps.next() else { return Ok(first) };
        let mut sum = first.spooled(workers)?;
        [second]
            .into_iter()
            .chain(steps)
            .try_for_each(|output| sum.append(output?.spooled(workers)?, workers))?;
        Self::of_spool(sum.consolidated(workers)?, workers)
    }

    /// Folds the batches into one value for each thread that takes part.
    pub fn fold<T: Send>(
        self,
        workers: Workers,
        start: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, Batch) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let workers = if self.is_large() { workers } else { workers.alone() };
        workers.fold(self.parts(), start, |value, part| self.produce(part, &mut |b| add(value, b)))
    }

    /// All the rows, in order.
    pub fn spooled(self, workers: Workers) -> Result<Spool> {
        match self {
            Self::Ready(batches) => return Ok(batches.into()),
            Self::Spooled(rows) => return Ok(rows),
            Self::Deferred { .. } => {}
        }
        // The rows so far, the part that comes next, and those that were ready before their turn.
        let progress = Mutex::new((Spool::default(), 0, BTreeMap::new()));
        let add = |_: &mut (), part| {
            let mut rows = Spool::default();
            self.produce(part, &mut |batch| rows.push(batch, workers))?;
            let (all, next, early) = &mut *progress.lock();
            if part != *next {
                rows.settle(workers)?;
            }
            early.insert(part, rows);
            while let Some(rows) = early.remove(next) {
                all.append(rows, workers)?;
                *next += 1;
            }
            Ok(())
        };
        workers.fold(self.parts(), || (), add)?;
        Ok(progress.into_inner().0)
    }

    /// The same rows, computed.
    fn gathered(self, workers: Workers) -> Result<Self> {
        match self {
            Self::Deferred { .. } => Self::of_spool(self.spooled(workers)?, workers),
            computed => Ok(computed),
        }
    }

    /// The keys that `encode` gives the rows, in order, with their weights added up.
    pub fn sorted(
        self,
        workers: Workers,
        encode: impl Fn(&Batch) -> Result<Keys> + Sync,
    ) -> Result<Sorted> {
        let sorter = Sorter::new(workers);
        let add = |wave: &mut Wave, rows: Batch| sorter.add(wave, encode(&rows)?, &rows.weights);
        let waves = self.fold(workers, Wave::default, add)?;
        sorter.finish(waves)
    }

    /// The output of an operator whose `step` holds its change in memory. One that does not fit is
    /// taken in as several. Rows arrive before any leave, so what stays is never let go of.
    pub fn in_waves(
        self,
        workers: Workers,
        mut step: impl FnMut(Vec<Batch>) -> Result<Self>,
    ) -> Result<Self> {
        let change = match self.gathered(workers)? {
            Self::Ready(batches) => return step(batches),
            many => many.spooled(workers)?.consolidated(workers)?,
        };
        let mut output = Spool::default();
        for sign in [1, -1] {
            for wave in change.waves(workers) {
                let wave = wave?;
                let wave = wave.filter(|row| wave.weights[row].signum() == sign)?;
                if !wave.is_empty() {
                    output.append(step(wave.chunks())?.spooled(workers)?, workers)?;
                }
            }
        }
        Self::of_spool(output.consolidated(workers)?, workers)
    }
}

type Transform<'a> = Box<dyn Fn(Batch, Sink) -> Result<()> + Send + Sync + 'a>;
