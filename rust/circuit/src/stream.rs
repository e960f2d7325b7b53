//! The rows that pass from one operator to the next.
//!
//! A small change is computed at once. A large one is a recipe in independent parts, which the
//! operator that finally needs the rows runs on several threads, a batch at a time. A chain of
//! filters and joins into an aggregate therefore never holds its intermediate rows.

use everview_expr::{Result, Type, cancel};
use everview_store::{BATCH_ROWS, Batch, Relation, Workers};

/// Receives batches.
pub(crate) type Sink<'s> = &'s mut dyn FnMut(Batch) -> Result<()>;

type Produce<'a> = Box<dyn Fn(usize, Sink) -> Result<()> + Send + Sync + 'a>;

/// Weighted rows, in batches that are not empty.
pub(crate) enum Stream<'a> {
    Ready(Vec<Batch>),
    Deferred { parts: usize, expected_rows: usize, produce: Produce<'a> },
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
        Self::Ready(batches.into_iter().flat_map(Batch::chunks).collect())
    }

    /// Some `columns` of all the rows of `relation`.
    pub fn scan(relation: &Relation, columns: Vec<usize>) -> Result<Self> {
        if relation.entries() <= BATCH_ROWS {
            return Ok(Self::of(relation.read(&columns)?));
        }
        let (parts, expected_rows, relation) =
            (relation.chunks(), relation.entries(), relation.clone());
        let produce = move |part, sink: Sink| sink(relation.read_chunk(part, &columns)?);
        Ok(Self::Deferred { parts, expected_rows, produce: Box::new(produce) })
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
            Self::Deferred { parts, .. } => *parts,
        }
    }

    fn expected_rows(&self) -> usize {
        match self {
            Self::Ready(batches) => batches.iter().map(Batch::len).sum(),
            Self::Deferred { expected_rows, .. } => *expected_rows,
        }
    }

    fn produce(&self, part: usize, sink: Sink) -> Result<()> {
        match self {
            Self::Ready(batches) => sink(batches[part].clone()),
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
        self.transform(1.0, Box::new(move |batch, sink| sink(transform(batch)?)))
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
            self = Self::Ready(self.collect(workers)?.into_iter().flat_map(cut).collect());
        }
        self.transform(fanout, Box::new(transform))
    }

    fn transform(self, fanout: f64, transform: Transform<'a>) -> Result<Self> {
        let expected_rows = (self.expected_rows() as f64 * fanout.max(1.0)) as usize;
        match self {
            Self::Ready(batches) if expected_rows <= BATCH_ROWS => {
                let mut output = Vec::new();
                for batch in batches {
                    transform(batch, &mut |batch| {
                        cancel::check_after(batch.len())?;
                        output.extend((!batch.is_empty()).then_some(batch));
                        Ok(())
                    })?;
                }
                Ok(Self::Ready(output))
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
        transform: impl Fn(Batch, Sink) -> Result<()> + Send + Sync + 'a,
    ) -> Result<Self> {
        if !self.is_large() {
            self = Self::of(Batch::concat(self.collect(Workers::ONE)?)?.into_iter().collect());
        }
        self.transform(fanout, Box::new(transform))
    }

    /// The same change, without the rows that cancel if it is at hand. An update of a column that
    /// an operator does not read arrives as such a pair.
    pub fn netted(self) -> Result<Self> {
        let Self::Ready(batches) = self else { return Ok(self) };
        let weights = || batches.iter().flat_map(|batch| &batch.weights);
        if !(weights().any(|&weight| weight < 0) && weights().any(|&weight| weight > 0)) {
            return Ok(Self::Ready(batches));
        }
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

    /// All the batches, in order.
    pub fn collect(self, workers: Workers) -> Result<Vec<Batch>> {
        if let Self::Ready(batches) = self {
            return Ok(batches);
        }
        let parts = workers.map(self.parts(), |part| {
            let mut batches = Vec::new();
            self.produce(part, &mut |batch| {
                batches.push(batch);
                Ok(())
            })?;
            Ok(batches)
        })?;
        Ok(parts.into_iter().flatten().collect())
    }

    /// All the rows, which have these `types`, as one batch.
    pub fn into_batch<'t>(
        self,
        types: impl IntoIterator<Item = &'t Type>,
        workers: Workers,
    ) -> Result<Batch> {
        Ok(Batch::concat(self.collect(workers)?)?.unwrap_or_else(|| Batch::empty(types)))
    }
}

type Transform<'a> = Box<dyn Fn(Batch, Sink) -> Result<()> + Send + Sync + 'a>;
