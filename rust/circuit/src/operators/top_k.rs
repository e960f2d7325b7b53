//! The rows at some ranks of each partition: `out = first(offset + limit) − first(offset)`.
//!
//! State: all input rows, in order. `first(n)` changes by the changed rows that lie before both its
//! old and its new boundary, and by the rows between the two, which are no more than changed. So
//! the cost follows the change, whatever the limit and the size of the partition.

use std::sync::Arc;

use arrow_array::ArrayRef;
use everview_expr::{Error, Result, Type};
use everview_plan::SortKey;
use everview_store::{Batch, Codec, Direction, Keys, Range, Run, Trace, Workers};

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
        let direction =
            |key: &SortKey| Direction { descending: key.descending, nulls_first: key.nulls_first };
        let rank = |rank: u64| i64::try_from(rank).unwrap_or(i64::MAX);
        Ok(Self {
            partition: partition.to_vec(),
            order: order.iter().map(|key| key.column).collect(),
            partition_codec: Codec::new(
                partition.iter().map(|&c| (types[c].clone(), Direction::default())),
            ),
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
        Run::of_parts(parts.into_iter().map(|part| (part.keys, part.weights)).collect(), workers)
    }

    fn sorted(&self, rows: Stream, reporter: Reporter, workers: Workers) -> Result<Run> {
        let add = |(keys, weights): &mut (Keys, Vec<i64>), rows: Batch| {
            reporter.count(rows.len());
            keys.append(self.encode(&rows)?);
            weights.extend_from_slice(&rows.weights);
            Ok(())
        };
        Run::of_parts(rows.fold(workers, Default::default, add)?, workers)
    }

    fn decode(&self, Output { mut keys, weights }: Output) -> Result<Stream<'static>> {
        if keys.is_empty() {
            return Ok(Stream::default());
        }
        let mut columns: Vec<ArrayRef> = self.partition_codec.decode(&mut keys)?;
        columns.extend(self.order_codec.decode(&mut keys)?);
        Ok(Batch::new(columns, weights).project(&self.layout).into())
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
        let change = Arc::new(self.sorted(changes.remove(0), step.reporter, step.workers)?);
        let old = state.traces[0].clone();
        state.traces[0].add(change.clone(), step.workers)?;
        let (old, new) = (old.reader(), state.traces[0].reader());
        let (mut output, mut position) = (Output::default(), 0);
        while position < change.len() {
            let prefix = self.partition_codec.prefix(change.key(position));
            let changed = position..change.end_of_prefix(position, prefix);
            position = changed.end;
            let (old, new) = (old.with_prefix(prefix)?, new.with_prefix(prefix)?);
            let partition = Partition { old, new, change: &change, changed };
            partition.change_of_first(self.end, 1, &mut output)?;
            partition.change_of_first(self.start, -1, &mut output)?;
        }
        step.reporter.count(output.keys.len());
        self.decode(output)
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &mut State) -> Result<Stream<'a>> {
        let (rows, workers) = (fill.input(0)?, fill.workers());
        let run = match fill.keeps_state() || !self.partition.is_empty() {
            true => self.sorted(rows, fill.reporter(), workers)?,
            false => self.sorted_leaders(rows, workers)?,
        };
        state.traces[0].add(run, workers)?;
        self.replay(fill, state)
    }

    fn replay<'a>(&'a self, _: &mut dyn Fill<'a>, state: &State) -> Result<Stream<'a>> {
        let (trace, mut output, mut rank) = (state.traces[0].reader(), Output::default(), 0);
        let all = trace.with_prefix(&[])?;
        while rank < all.weight() {
            let partition = trace.with_prefix(self.partition_codec.prefix(all.select(rank)?))?;
            partition.each(self.start, self.end, &mut |key, copies| output.push(key, copies))?;
            rank += partition.weight();
        }
        self.decode(output)
    }

    fn notes(&self) -> Vec<String> {
        vec!["state: its input, in order".into()]
    }
}
