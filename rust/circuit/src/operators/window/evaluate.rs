//! The values of a call for consecutive rows.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, LargeBinaryArray};
use everview_expr::{Failure, Result};
use everview_store::Keys;

use super::call::{Call, Counted, Function, Pick, Ranking, Total};
use super::layout::Layout;
use super::rows::Rows;
use super::summary::{Summary, accumulator};

/// The values so far, in the one list that suits the call.
#[derive(Default)]
pub(super) struct Output<'k> {
    integers: Vec<Option<i64>>,
    floats: Vec<f64>,
    picked: Vec<Option<Cow<'k, [u8]>>>,
    summaries: Vec<Summary<'k>>,
}

impl<'k> Output<'k> {
    /// Adds the values at `ranks`, which are loaded.
    pub fn extend(&mut self, call: &Call, rows: &mut Rows<'k>, ranks: Range<i64>) -> Result<()> {
        let mut frames = Vec::new();
        if let Function::Aggregate(..) = call.function {
            frames.reserve((ranks.end - ranks.start) as usize);
        }
        for rank in ranks {
            rows.enter(rank)?;
            let Range { start, end } = rows.partition;
            match &call.function {
                Function::Ranking(ranking) => {
                    let number = ranking.number(rows, rank)?;
                    match ranking {
                        Ranking::PercentRank => {
                            self.floats.push((number - 1) as f64 / (end - start - 1).max(1) as f64);
                        }
                        Ranking::CumeDist => self.floats.push(number as f64 / (end - start) as f64),
                        _ => self.integers.push(Some(number)),
                    }
                }
                Function::Ntile(buckets) => {
                    let buckets = buckets.at(rows, rank)?;
                    self.integers.push(buckets.map(|it| bucket(&(start..end), it, rank).0));
                }
                Function::Pick(pick) => {
                    let (parts, nth) = (call.frame.parts(rows, rank)?, pick.nth.at(rows, rank)?);
                    self.picked.push(
                        match (pick.of(rows, &parts, nth.unwrap_or(0))?, pick.default) {
                            (None, Some(default)) => Some(rows.value(rank, default)?.into()),
                            (value, _) => value,
                        },
                    );
                }
                Function::Aggregate(..) => frames.push(call.frame.parts(rows, rank)?),
            }
        }
        match call.function {
            Function::Aggregate(counted, _) => {
                summarize(rows, counted, &frames, &mut self.summaries)
            }
            _ => Ok(()),
        }
    }

    pub fn finish(
        self,
        call: &Call,
        layout: &Layout,
        failures: &mut Vec<Failure>,
    ) -> Result<ArrayRef> {
        let decode = |slot, values: &mut dyn Iterator<Item = Option<&[u8]>>| {
            let (null, mut keys) = (layout.null(slot)?, Keys::default());
            values.for_each(|value| keys.push(value.unwrap_or(&null)));
            layout.decode_slot(slot, &keys)
        };
        let Self { integers, floats, picked, summaries } = self;
        Ok(match &call.function {
            Function::Ranking(Ranking::PercentRank | Ranking::CumeDist) => {
                Arc::new(Float64Array::from(floats))
            }
            Function::Ranking(_) | Function::Ntile(_) => Arc::new(Int64Array::from(integers)),
            Function::Pick(Pick { locates: true, .. }) => {
                Arc::new(LargeBinaryArray::from_iter(picked))
            }
            Function::Pick(pick) => decode(pick.value, &mut picked.iter().map(Option::as_deref))?,
            Function::Aggregate(_, Total::Count) => {
                Arc::new(Int64Array::from_iter_values(summaries.iter().map(|it| it.count)))
            }
            Function::Aggregate(_, Total::Extreme(slot)) => {
                decode(*slot, &mut summaries.iter().map(Summary::extreme))?
            }
            Function::Aggregate(_, Total::Linear { call, terms, column, .. }) => {
                let terms: Vec<_> =
                    terms.iter().map(|&term| accumulator(term, *column, &summaries)).collect();
                call.finish(&terms, &Vec::from_iter(0..summaries.len() as u32), failures)
            }
        })
    }
}

impl Ranking {
    /// The value at `rank`; for a fraction, the rank or count that it is made from.
    pub fn number(self, rows: &mut Rows, rank: i64) -> Result<i64> {
        let start = rows.partition.start;
        Ok(match self {
            Self::RowNumber => rank - start + 1,
            Self::Rank | Self::PercentRank => rows.peers(rank)?.start - start + 1,
            Self::CumeDist => rows.peers(rank)?.end - start,
            Self::DenseRank(groups) => {
                rows.ordinal(groups, rank + 1)? - rows.ordinal(groups, start)?
            }
        })
    }
}

/// The bucket of the row at `rank`, from 1, and the rank at which the next one starts. The first
/// buckets take a row more than the others.
pub(super) fn bucket(partition: &Range<i64>, buckets: i64, rank: i64) -> (i64, i64) {
    let (rows, row) = (partition.end - partition.start, rank - partition.start);
    let (size, larger) = (rows / buckets, rows % buckets);
    let number =
        if row < larger * (size + 1) { row / (size + 1) } else { (row - larger) / size } + 1;
    (number, partition.start + number * size + number.min(larger))
}

impl Pick {
    /// The value of the `nth` counted row of `parts`, if they have so many.
    pub fn of<'k>(
        &self,
        rows: &mut Rows<'k>,
        parts: &[Range<i64>],
        mut nth: i64,
    ) -> Result<Option<Cow<'k, [u8]>>> {
        for index in 0..parts.len() {
            let part = &parts[if self.from_end { parts.len() - 1 - index } else { index }];
            if part.is_empty() || nth < 1 {
                continue;
            }
            let (first, end) =
                (rows.ordinal(self.among, part.start)?, rows.ordinal(self.among, part.end)?);
            if nth <= end - first {
                let ordinal = if self.from_end { end - nth } else { first + nth - 1 };
                let rank = rows.rank_of(self.among, ordinal)?;
                return self.value(rows, rank).map(Some);
            }
            nth -= end - first;
        }
        Ok(None)
    }

    fn value<'k>(&self, rows: &mut Rows<'k>, rank: i64) -> Result<Cow<'k, [u8]>> {
        let key = rows.key(rank)?;
        let value = rows.layout.read(key, self.value);
        if !self.locates {
            return Ok(value.into());
        }
        let order = &rows.layout.peers(key)[rows.layout.partition(key).len()..];
        let copy = rank - rows.seek(rank, |other| other < key)?;
        Ok([order, value, &copy.to_be_bytes()].concat().into())
    }
}

/// Adds the summary of each of `frames` to `output`.
///
/// The borders of all frames cut the rows into cells, each of which is summed up once, however
/// long it is. A frame is then a few runs of cells.
fn summarize<'k>(
    rows: &mut Rows<'k>,
    counted: Counted,
    frames: &[[Range<i64>; 3]],
    output: &mut Vec<Summary<'k>>,
) -> Result<()> {
    let parts = |part: usize| frames.iter().map(move |it| &it[part]).filter(|it| !it.is_empty());
    let mut cuts = Vec::new();
    for part in 0..3 {
        cuts.extend(parts(part).map(|ranks| ranks.start).chain(parts(part).map(|ranks| ranks.end)));
    }
    cuts.sort();
    cuts.dedup();
    let mut cells = Vec::with_capacity(cuts.len());
    for ends in cuts.windows(2) {
        cells.push(rows.summary(counted, ends[0]..ends[1])?);
    }
    // A border is most often where it was for the row before, or at the next cut.
    let cell = |rank, last: usize| match cuts[last..] {
        [cut, ..] if cut == rank => last,
        [_, cut, ..] if cut == rank => last + 1,
        _ => cuts.partition_point(|&cut| cut < rank),
    };
    let mut sliders: [Slider; 3] = Default::default();
    output.extend(frames.iter().map(|parts| {
        let mut total = Summary::default();
        for (ranks, slider) in parts.iter().zip(&mut sliders).filter(|(it, _)| !it.is_empty()) {
            let run = cell(ranks.start, slider.start)..cell(ranks.end, slider.end);
            slider.add(&cells, run, &mut total);
        }
        total
    }));
    Ok(())
}

/// Sums up runs of cells, at a constant cost each as long as both their ends move forwards.
#[derive(Default)]
struct Slider<'k> {
    /// Of the last run.
    start: usize,
    pivot: usize,
    /// The summaries of the last cell before the pivot, the last two, and so on.
    before: Vec<Summary<'k>>,
    /// The summary of the cells from the pivot to `end`.
    after: Summary<'k>,
    end: usize,
}

impl<'k> Slider<'k> {
    fn add(&mut self, cells: &[Summary<'k>], run: Range<usize>, total: &mut Summary<'k>) {
        if run.start > self.pivot || run.end < self.end {
            (self.pivot, self.end, self.after) = (run.end, run.end, Summary::default());
            self.before.clear();
        }
        while self.before.len() < self.pivot - run.start {
            let mut longer = self.before.last().cloned().unwrap_or_default();
            longer.merge(&cells[self.pivot - 1 - self.before.len()]);
            self.before.push(longer);
        }
        cells[self.end..run.end].iter().for_each(|cell| self.after.merge(cell));
        (self.start, self.end) = (run.start, run.end);
        total.merge(&self.after);
        if run.start < self.pivot {
            total.merge(&self.before[self.pivot - 1 - run.start]);
        }
    }
}
