//! The rows at some ranks of each partition: `out = first(offset + limit) − first(offset)`.
//!
//! State: all input rows, in order. `first(n)` changes by the changed rows that lie before both its
//! old and its new boundary, and by the rows between the two, which are no more than changed. So
//! the cost follows the change, whatever the limit and the size of the partition.

use std::sync::Arc;

use arrow_array::ArrayRef;
use everview_expr::{Error, Result, Type};
use everview_plan::SortKey;
use everview_store::{BATCH_ROWS, Batch, Codec, Keys, Range, Run, Sorted, Spool, Trace, Workers};

use super::direction;
use crate::failures::Reporter;
use crate::operator::{Fill, Operator, State, Step};
use crate::stream::Stream;

pub(crate) struct TopK {
    partition: Vec<usize>,
    order: Vec<usize>,
    partition_codec: Codec,
    order_codec: Codec,
    /// For the first sort key alone, if its encoding is then a prefix of the row's.
    leading_codec: Option<Codec>,
    /// Where each output column is among the partition's and then the order's.
    layout: Vec<usize>,
    start: i64,
    end: i64,
}

/// Encoded rows with their weights.
#[derive(Default)]
struct Output<'k> {
    keys: Vec<&'k [u8]>,
    weights: Vec<i64>,
}

impl<'k> Output<'k> {
    fn push(&mut self, key: &'k [u8], weight: i64) {
        self.keys.push(key);
        self.weights.push(weight);
    }
}

impl TopK {
    pub fn new(
        types: &[Type],
        partition: &[usize],
        order: &[SortKey],
        offset: u64,
        limit: Option<u64>,
    ) -> Result<Self> {
        let mut layout = vec![None; types.len()];
        for (position, &column) in
            partition.iter().chain(order.iter().map(|key| &key.column)).enumerate()
        {
            layout[column].get_or_insert(position);
        }
        let rank = |rank: u64| i64::try_from(rank).unwrap_or(i64::MAX);
        Ok(Self {
            partition: partition.to_vec(),
            order: order.iter().map(|key| key.column).collect(),
            partition_codec: Codec::ascending(&Vec::from_iter(
                partition.iter().map(|&c| types[c].clone()),
            )),
            order_codec: Codec::new(
                order.iter().map(|key| (types[key.column].clone(), direction(key))),
            ),
            leading_codec: order
                .first()
                .filter(|key| {
                    types[key.column].equal_means_identical() && !types[key.column].is_nested()
                })
                .map(|key| Codec::new([(types[key.column].clone(), direction(key))])),
            layout: Option::from_iter(layout)
                .ok_or_else(|| Error::internal("a top-k has an unordered column"))?,
            start: rank(offset),
            end: rank(offset.saturating_add(limit.unwrap_or(u64::MAX))),
        })
    }

    fn encode(&self, rows: &Batch) -> Result<Keys> {
        let (partition, order) = (rows.project(&self.partition), rows.project(&self.order));
        let sections =
            [(&self.partition_codec, &partition.columns[..]), (&self.order_codec, &order.columns)];
        Codec::encode_all(&sections, rows.len())
    }

    /// Like [`sorted`](Self::sorted), but leaves out most of the rows that come after the first
    /// `end`. That is all that a one-off query needs.
    fn sorted_leaders(&self, rows: Stream, workers: Workers) -> Result<Run> {
        #[derive(Default)]
        struct Leaders {
            keys: Keys,
            weights: Vec<i64>,
            /// No row past this key is needed.
            cut: Option<Vec<u8>>,
        }
        let add = |leaders: &mut Leaders, mut rows: Batch| {
            if let (Some(cut), Some(leading)) = (&leaders.cut, &self.leading_codec) {
                // One column is enough to turn most rows away.
                let firsts = leading.encode(&rows.project(&self.order[..1]).columns, rows.len())?;
                rows = rows.filter(|row| firsts.get(row) <= &cut[..])?;
            }
            for (key, &weight) in self.encode(&rows)?.iter().zip(&rows.weights) {
                if leaders.cut.as_ref().is_none_or(|cut| key < &cut[..]) {
                    leaders.keys.push(key);
                    leaders.weights.push(weight);
                }
            }
            if leaders.keys.len() as i64 / 2 > self.end {
                let run = Run::sorted(&leaders.keys, &leaders.weights, Workers::ONE)?;
                *leaders = Leaders::default();
                let mut copies = 0;
                for position in 0..run.len() {
                    leaders.keys.push(run.key(position));
                    leaders.weights.push(run.weight(position));
                    copies += run.weight(position);
                    if copies >= self.end {
                        leaders.cut = Some(run.key(position).to_vec());
                        break;
                    }
                }
            }
            Ok(())
        };
        let parts = rows.fold(workers, Leaders::default, add)?;
        let (keys, weights): (Vec<_>, Vec<_>) =
            parts.iter().map(|part| (&part.keys, &part.weights[..])).unzip();
        Run::of_parts(&keys, &weights, workers)
    }

    fn sorted(&self, rows: Stream, reporter: Reporter, workers: Workers) -> Result<Sorted> {
        rows.sorted(workers, |rows| {
            reporter.count(rows.len());
            self.encode(rows)
        })
    }

    fn decode(&self, Output { mut keys, weights }: Output) -> Result<Batch> {
        let mut columns: Vec<ArrayRef> = self.partition_codec.decode(&mut keys)?;
        columns.extend(self.order_codec.decode(&mut keys)?);
        Ok(Batch::new(columns, weights).project(&self.layout))
    }

    /// Adds `change` to `trace`, and gives the change of the output.
    fn take_in(&self, step: &Step, trace: &mut Trace, change: Arc<Run>) -> Result<Stream<'static>> {
        let old = trace.clone();
        trace.add(change.clone(), step.workers)?;
        if change.len() <= BATCH_ROWS {
            let output = self.follow([&old, trace], &change, 0..change.len(), step.reporter)?;
            return Ok(output.map(Stream::from).unwrap_or_default());
        }
        let end_of_partition = |position: usize| match position.min(change.len()).checked_sub(1) {
            Some(last) => change.end_of_prefix(last, self.partition_codec.prefix(change.key(last))),
            None => 0,
        };
        let (traces, reporter) = ([&old, &*trace], step.reporter);
        let outputs = step.workers.map(change.len().div_ceil(BATCH_ROWS), |part| {
            let [start, end] = [part, part + 1].map(|part| end_of_partition(part * BATCH_ROWS));
            self.follow(traces, &change, start..end, reporter)
        })?;
        Ok(Stream::of(outputs.into_iter().flatten().collect()))
    }

    /// The change of the output, if any, for the whole partitions at some `positions` of `change`.
    fn follow(
        &self,
        old_and_new: [&Trace; 2],
        change: &Run,
        positions: std::ops::Range<usize>,
        reporter: Reporter,
    ) -> Result<Option<Batch>> {
        let [old, new] = old_and_new.map(Trace::reader);
        let (mut output, mut position) = (Output::default(), positions.start);
        while position < positions.end {
            let prefix = self.partition_codec.prefix(change.key(position));
            let changed = position..change.end_of_prefix(position, prefix);
            position = changed.end;
            let (old, new) = (old.with_prefix(prefix)?, new.with_prefix(prefix)?);
            let partition = Partition { old, new, change, changed };
            partition.change_of_first(self.end, 1, &mut output)?;
            partition.change_of_first(self.start, -1, &mut output)?;
        }
        reporter.count(output.keys.len());
        (!output.keys.is_empty()).then(|| self.decode(output)).transpose()
    }

    /// The next batch of the whole output. `first` is the rank at which a partition begins, and
    /// `next` the rank within it to go on from.
    fn next_batch(&self, trace: &Trace, first: &mut i64, next: &mut i64) -> Result<Batch> {
        let (reader, mut output, mut visited) = (trace.reader(), Output::default(), 0);
        let all = reader.with_prefix(&[])?;
        while *first < all.weight() && output.keys.len().max(visited) < BATCH_ROWS {
            let partition = reader.with_prefix(self.partition_codec.prefix(all.select(*first)?))?;
            let end = self.end.min(partition.weight());
            let mut stop = end.min(next.saturating_add(BATCH_ROWS as i64));
            if stop < end {
                // However many copies a row has, they are one entry.
                let last = partition.select(stop - 1)?;
                stop = end.min(partition.rank(|key| key <= last)?);
            }
            partition.each(*next, stop, &mut |key, copies| output.push(key, copies))?;
            (*first, *next) =
                if stop < end { (*first, stop) } else { (*first + partition.weight(), self.start) };
            visited += 1;
        }
        self.decode(output)
    }
}

/// One partition before and after a step, and its part of the step's change.
struct Partition<'k> {
    old: Range<'k>,
    new: Range<'k>,
    change: &'k Run,
    changed: std::ops::Range<usize>,
}

impl<'k> Partition<'k> {
    /// Adds `sign` times the change of the partition's first `count` rows.
    fn change_of_first(&self, count: i64, sign: i64, output: &mut Output<'k>) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let first_outside =
            |rows: &Range<'k>| (rows.weight() > count).then(|| rows.select(count)).transpose();
        let boundary =
            [first_outside(&self.old)?, first_outside(&self.new)?].into_iter().flatten().min();
        let inside = |key: &[u8]| boundary.is_none_or(|boundary| key < boundary);
        for position in
            self.changed.clone().take_while(|&position| inside(self.change.key(position)))
        {
            output.push(self.change.key(position), sign * self.change.weight(position));
        }
        if boundary.is_some() {
            for (rows, sign) in [(&self.old, -sign), (&self.new, sign)] {
                rows.each(rows.rank(inside)?, count, &mut |key, copies| {
                    output.push(key, sign * copies)
                })?;
            }
        }
        Ok(())
    }
}

impl Operator for TopK {
    fn initial_state(&self) -> Option<State> {
        Some(State { traces: vec![Trace::default()], ..State::default() })
    }

    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        state: &mut State,
        mut changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        let change = self.sorted(changes.remove(0), step.reporter, step.workers)?;
        // Each part retracts only rows that are there, so it is a change in its own right.
        let take_in = |part| self.take_in(step, &mut state.traces[0], change.part(part)?);
        Stream::sum((0..change.parts()).map(take_in), step.workers)
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &mut State) -> Result<Stream<'a>> {
        /// A guess at the size of a row, by which to tell whether the leaders fit in memory.
        const ROW_BYTES: usize = 256;
        let (rows, workers, trace) = (fill.input(0)?, fill.workers(), &mut state.traces[0]);
        let leaders_fit = workers.can_each_hold((self.end as usize).saturating_mul(ROW_BYTES));
        match !fill.keeps_state() && self.partition.is_empty() && leaders_fit {
            true => trace.add(self.sorted_leaders(rows, workers)?, workers)?,
            false => self.sorted(rows, fill.reporter(), workers)?.add_to(trace, workers)?,
        }
        self.replay(fill, state)
    }

    fn replay<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &State) -> Result<Stream<'a>> {
        let (trace, workers) = (&state.traces[0], fill.workers());
        let (mut output, mut first, mut next) = (Spool::default(), 0, self.start);
        while first < trace.weight() {
            output.push(self.next_batch(trace, &mut first, &mut next)?, workers)?;
        }
        Stream::of_spool(output, workers)
    }

    fn notes(&self) -> Vec<String> {
        vec!["state: its input, in order".into()]
    }
}
