//! Window functions: retracts the old output of the rows that a change can move, and emits the new.
//!
//! State: all input rows in order, addressed by rank. Over them lie [trees](tree) of sums and
//! extremes, so that a frame of any length costs a logarithmic number of reads.
//!
//! A step turns the change into [edits](edits) of rank intervals, asks each call which of the rows
//! between them [can move](moved), and [evaluates](evaluate) those in the old state and the new.
//! A backfill evaluates every row in the same way.
//!
//! Cost: logarithmic for each changed row and for each row that can move. Where an offset differs
//! from row to row, any row of the partition can.

mod call;
mod edits;
mod evaluate;
mod frames;
mod layout;
mod moved;
mod rows;
mod summary;
mod tree;

use std::ops::Range;
use std::sync::Arc;

use everview_expr::{Field, Result};
use everview_plan::{SortKey, WindowCall};
use everview_store::{BATCH_ROWS, Batch, Run, Sorted, Trace, TraceReader, Workers};

use self::call::Call;
use self::edits::Edits;
use self::evaluate::Output;
use self::layout::Layout;
use self::rows::Rows;
use self::summary::Measure;
pub(crate) use self::tree::SummaryTree;
use crate::failures::{Reporter, without_failed};
use crate::operator::{Fill, Operator, State, Step};
use crate::stream::{Sink, Stream};

/// A step is large if it changes one row in so many.
const ROWS_PER_LARGE_CHANGE: i64 = 256;
/// Once the edits of so many partitions are at hand, they are evaluated, which frees their memory.
const MOST_PARTITIONS: usize = 256;

pub(crate) struct Window {
    fields: Vec<Field>,
    layout: Layout,
    /// What each of the state's trees sums up.
    measures: Vec<Measure>,
    calls: Vec<Call>,
}

/// The rows at one time.
struct Version {
    trace: Trace,
    trees: Vec<SummaryTree>,
}

/// Consecutive rows to evaluate, and the partition of the first, if it is known.
struct Span {
    ranks: Range<i64>,
    partition: Range<i64>,
}

impl Window {
    pub fn new(
        fields: Vec<Field>,
        partition: &[usize],
        order: &[SortKey],
        ties: &[usize],
        calls: &[WindowCall],
    ) -> Result<Self> {
        let (mut layout, mut measures) = (Layout::new(&fields, partition, order, ties), Vec::new());
        let calls = calls.iter().map(|call| Call::new(call, &mut layout, &mut measures));
        let calls = calls.collect::<Result<_>>()?;
        Ok(Self { fields, layout, measures, calls })
    }

    fn sorted(&self, rows: Stream, reporter: Reporter, workers: Workers) -> Result<Sorted> {
        rows.sorted(workers, |rows| {
            reporter.count(rows.len());
            self.layout.encode(rows)
        })
    }

    /// The rows of `state`, with empty trees if it has none.
    fn version(&self, state: &State) -> Version {
        let (trace, mut trees) = (state.traces[0].clone(), state.summaries.clone());
        trees.resize_with(self.measures.len(), || SummaryTree::new(trace.weight()));
        Version { trace, trees }
    }

    fn rows<'k>(&'k self, version: &'k Version, reader: &'k TraceReader) -> Result<Rows<'k>> {
        Rows::new(&self.layout, &self.measures, &version.trees, reader)
    }

    /// Builds what the trees lack, which the next small change would otherwise pay for.
    fn grow_trees(&self, version: &Version, workers: Workers) -> Result<()> {
        for (tree, reach) in self.calls.iter().flat_map(Call::trees) {
            // A reader holds all that it takes from files, so each part has its own.
            let (root, mut parts) = (&version.trees[tree], Vec::new());
            root.unsummed(0, 4 * BATCH_ROWS as i64, &mut parts);
            let grow = |(start, part)| {
                self.rows(version, &version.trace.reader())?.grow(tree, start, part, reach)
            };
            workers.each(parts, grow)?;
            grow((0, root))?;
        }
        Ok(())
    }

    /// Adds the next `parts` of a change to `state`, and gives the change of the output.
    ///
    /// Each part retracts only rows that are there, so it is a change in its own right. But the parts
    /// of one partition go together, or each would move the same rows again.
    fn take_in(
        &self,
        step: &Step,
        state: &mut State,
        parts: impl Iterator<Item = Result<Arc<Run>>>,
    ) -> Result<Stream<'static>> {
        let Step { reporter, workers, .. } = *step;
        let old = self.version(state);
        let mut gathered =
            Edits::new(&old.trace, &self.layout, self.calls.iter().any(Call::locates));
        for part in parts {
            let part = part?;
            gathered.add(&part)?;
            state.traces[0].add(part, workers)?;
            if gathered.partitions.len() > MOST_PARTITIONS {
                break;
            }
        }
        let partitions = gathered.partitions;
        let edits: Vec<_> = partitions.iter().flat_map(|partition| &partition.edits).collect();
        state.summaries = old.trees.iter().map(|tree| tree.edited(&edits)).collect();
        let new = self.version(state);
        let changed = edits.iter().map(|it| it.removed.end - it.removed.start + it.inserted);
        if changed.sum::<i64>() >= new.trace.weight() / ROWS_PER_LARGE_CHANGE {
            self.grow_trees(&new, workers)?;
        }

        let readers = (old.trace.reader(), new.trace.reader());
        let mut versions = moved::Versions {
            old: self.rows(&old, &readers.0)?,
            new: self.rows(&new, &readers.1)?,
        };
        let (mut leaving, mut arriving) = (Vec::new(), Vec::new());
        for partition in &partitions {
            versions.spans(&self.calls, partition, &mut leaving, &mut arriving)?;
        }
        reporter.count(versions.old.read + versions.new.read);

        let is_update = !leaving.is_empty() && !arriving.is_empty();
        let leaving = batches(leaving).into_iter().map(|spans| (&old, spans, -1));
        let arriving = batches(arriving).into_iter().map(|spans| (&new, spans, 1));
        let tasks: Vec<_> = leaving.chain(arriving).collect();
        let workers = if tasks.len() > 2 { workers } else { workers.alone() };
        let produce = |task: usize, sink: Sink| {
            let (version, spans, weight) = &tasks[task];
            sink(self.output(version, spans, *weight, reporter)?)
        };
        let (parts, produce) = (tasks.len(), Box::new(produce));
        let output = Stream::Deferred { parts, expected_rows: 0, produce }.spooled(workers)?;
        Stream::of_spool(if is_update { output.consolidated(workers)? } else { output }, workers)
    }

    /// The output for the rows of `spans`, each with `weight`.
    fn output(
        &self,
        version: &Version,
        spans: &[Span],
        weight: i64,
        reporter: Reporter,
    ) -> Result<Batch> {
        let reader = version.trace.reader();
        let (mut rows, mut keys) = (self.rows(version, &reader)?, Vec::new());
        let mut outputs: Vec<Output> = self.calls.iter().map(|_| Output::default()).collect();
        for Span { ranks, partition } in spans {
            keys.extend_from_slice(rows.load(ranks.clone())?);
            for (call, output) in self.calls.iter().zip(&mut outputs) {
                rows.partition = partition.clone();
                output.extend(call, &mut rows, ranks.clone())?;
            }
        }
        reporter.count(rows.read);
        let (weights, mut failures) = (vec![weight; keys.len()], Vec::new());
        let mut columns = self.layout.decode(keys)?;
        for (call, output) in self.calls.iter().zip(outputs) {
            columns.push(output.finish(call, &self.layout, &mut failures)?);
        }
        let batch = Batch::new(columns, weights);
        failures.sort_by_key(|failure| failure.row);
        reporter.fail(&self.fields, &batch, &failures)?;
        without_failed(batch, &failures)
    }
}

/// Cuts `spans` into batches of at most [`BATCH_ROWS`] rows.
fn batches(spans: Vec<Span>) -> Vec<Vec<Span>> {
    let (mut batches, mut room) = (Vec::<Vec<Span>>::new(), 0);
    for Span { mut ranks, partition } in spans {
        while !ranks.is_empty() {
            if room == 0 {
                batches.push(Vec::new());
                room = BATCH_ROWS as i64;
            }
            let (start, len) = (ranks.start, room.min(ranks.end - ranks.start));
            let last = batches.len() - 1;
            batches[last].push(Span { ranks: start..start + len, partition: partition.clone() });
            (ranks.start, room) = (start + len, room - len);
        }
    }
    batches
}

impl Operator for Window {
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
        let mut parts = (0..change.parts()).map(|part| change.part(part));
        let take_in = || (parts.len() > 0).then(|| self.take_in(step, state, &mut parts));
        Stream::sum(std::iter::from_fn(take_in), step.workers)
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &mut State) -> Result<Stream<'a>> {
        let rows = self.sorted(fill.input(0)?, fill.reporter(), fill.workers())?;
        rows.add_to(&mut state.traces[0], fill.workers())?;
        let version = self.version(state);
        if fill.keeps_state() {
            self.grow_trees(&version, fill.workers())?;
        }
        state.summaries = version.trees;
        self.replay(fill, state)
    }

    fn replay<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &State) -> Result<Stream<'a>> {
        let (version, reporter) = (self.version(state), fill.reporter());
        let rows = version.trace.weight() as usize;
        let produce = move |part: usize, sink: Sink| {
            let ranks = (part * BATCH_ROWS) as i64..rows.min((part + 1) * BATCH_ROWS) as i64;
            sink(self.output(&version, &[Span { ranks, partition: 0..0 }], 1, reporter)?)
        };
        let parts = rows.div_ceil(BATCH_ROWS);
        Ok(Stream::Deferred { parts, expected_rows: rows, produce: Box::new(produce) })
    }

    fn can_fail(&self) -> bool {
        self.calls.iter().any(Call::can_fail)
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = vec!["state: its input, in order".into()];
        if self.calls.iter().any(|call| call.varies) {
            notes.push(
                "an offset differs from row to row, so a change rereads its partition".into(),
            );
        }
        if self.calls.iter().any(Call::locates) {
            notes.push(
                "each frame is joined with its rows: a change rereads every frame that it moves"
                    .into(),
            );
        } else if self.calls.iter().any(Call::rereads_long_frames) {
            notes.push("a change rereads every frame that holds it".into());
        }
        notes
    }
}
