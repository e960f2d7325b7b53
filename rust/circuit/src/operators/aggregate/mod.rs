//! Grouping: for each group that the change touches, retracts its old row and emits its new one.
//!
//! State: one row for each group, holding its key and its counts and sums; and, for each order
//! that calls need, every group's values in that order. The old row is computed again from
//! the old state, so it is retracted exactly as it was emitted.
//!
//! Cost: constant for each changed row, or logarithmic where values are kept in order. A list costs
//! its length.

mod accumulator;
mod derived;
mod exact;
mod linear;
mod logarithm;
mod ranked;
mod short;
mod subtotals;
mod summaries;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, LargeBinaryArray, NullArray};
use arrow_buffer::OffsetBuffer;
use everview_expr::{Expr, Failure, Field, Result, Type};
use everview_plan::AggregateCall;
use everview_store::{
    BATCH_ROWS, Batch, Codec, Relation, Sorted, Spool, Trace, Workers, rows_identical, take_all,
};

pub(super) use self::accumulator::{Accumulator, Term};
pub(super) use self::exact::ExactSum;
pub(super) use self::linear::Linear;
use self::ranked::{Order, Ranked};
pub(crate) use self::subtotals::is_linear;
use self::summaries::{Summaries, Summary};
use super::numbered_fields;
use crate::failures::{Reporter, without_failed};
use crate::operator::{Fill, Operator, State, Step};
use crate::stream::{Sink, Stream};

pub(crate) struct Aggregate {
    keys: Vec<usize>,
    key_fields: Vec<Field>,
    key_types: Vec<Type>,
    key_codec: Codec,
    terms: Vec<Term>,
    /// One for each trace.
    ordered: Vec<Order>,
    calls: Vec<Call>,
    /// Whether its input is [`subtotals`] and not rows.
    reads_subtotals: bool,
}

enum Call {
    Linear(Linear),
    Ranked(Ranked),
}

impl Aggregate {
    /// No call is `DISTINCT`.
    pub fn new(input: &[Field], keys: &[usize], calls: &[AggregateCall]) -> Self {
        let (mut terms, mut ordered) = (vec![Term::Rows], Vec::new());
        let call = |call: &AggregateCall| {
            let argument_type = call.args.first().map(|&column| &input[column].ty);
            match Ranked::new(call, input, &mut ordered) {
                Some(ranked) => Call::Ranked(ranked),
                None => Call::Linear(Linear::new(call, argument_type, &mut terms)),
            }
        };
        let calls = calls.iter().map(call).collect();
        let key_fields: Vec<Field> = keys.iter().map(|&key| input[key].clone()).collect();
        let key_types: Vec<Type> = key_fields.iter().map(|field| field.ty.clone()).collect();
        let key_codec = Codec::ascending(&key_types);
        Self {
            keys: keys.to_vec(),
            key_fields,
            key_types,
            key_codec,
            terms,
            ordered,
            calls,
            reads_subtotals: false,
        }
    }

    /// The groups of `summary` that have rows. With no keys, the one group always counts.
    fn occupied(&self, summary: &Summary) -> Vec<u32> {
        let counts = (0..).zip(summary.terms[0].counts());
        counts
            .filter(|(_, count)| **count != 0 || self.keys.is_empty())
            .map(|(group, _)| group)
            .collect()
    }

    /// The output rows for `groups`, each once.
    fn output(
        &self,
        summary: &Summary,
        groups: &[u32],
        traces: &[Trace],
        reporter: Reporter,
    ) -> Result<Batch> {
        let keys = Batch::ones(take_all(&summary.keys, groups)?, groups.len());
        let (rows, failures) =
            self.finish(keys, &summary.terms, groups, [traces, &[]], reporter)?;
        without_failed(rows, &failures)
    }

    /// `keys` and then the results of their `groups`, and the failures, which it has reported. Rows
    /// that arrive read the first of `traces`, and rows that leave the second.
    fn finish(
        &self,
        keys: Batch,
        terms: &[Accumulator],
        groups: &[u32],
        traces: [&[Trace]; 2],
        reporter: Reporter,
    ) -> Result<(Batch, Vec<Failure>)> {
        let Batch { mut columns, weights } = keys;
        let readers = traces.map(|traces| Vec::from_iter(traces.iter().map(Trace::reader)));
        // Found once for all the calls that read a trace.
        let mut ranges = Vec::with_capacity(self.ordered.len());
        if !self.ordered.is_empty() {
            let keys = self.key_codec.encode(&columns, groups.len())?;
            // In order of key, a group may begin where the last one ended, which saves a search.
            let rows = keys.sorted_positions(Workers::ONE)?;
            for (trace, current) in readers[0].iter().enumerate() {
                let mut found = vec![(current.nothing(), 0); rows.len()];
                for row in rows.iter().map(|&row| row as usize) {
                    let reader = if weights[row] < 0 { &readers[1][trace] } else { current };
                    found[row] = (reader.with_prefix(keys.get(row))?, keys.get(row).len());
                }
                ranges.push(found);
            }
        }
        columns.reserve(self.calls.len());
        let mut failures = Vec::new();
        for call in &self.calls {
            columns.push(match call {
                Call::Linear(call) => call.finish(terms, groups, &mut failures),
                Call::Ranked(call) => {
                    call.finish(&self.ordered[call.trace], &ranges[call.trace], reporter)?
                }
            });
        }
        let rows = Batch::new(columns, weights);
        failures.sort_by_key(|failure| failure.row);
        reporter.fail(&self.key_fields, &rows, &failures)?;
        Ok((rows, failures))
    }

    /// The stored key of `count` groups. A relation needs a key column even for a global aggregate.
    fn stored_keys(&self, keys: Vec<ArrayRef>, count: usize) -> Vec<ArrayRef> {
        if self.keys.is_empty() { vec![Arc::new(NullArray::new(count))] } else { keys }
    }

    fn save(
        &self,
        summary: &Summary,
        groups: &[u32],
        stored: &mut Relation,
        workers: Workers,
    ) -> Result<()> {
        /// About what a term takes.
        const TERM_BYTES: usize = 8;
        let sums = |groups: &[u32]| {
            let mut bytes =
                Vec::with_capacity((groups.len() * summary.terms.len() + 2) * TERM_BYTES);
            let mut offsets = Vec::with_capacity(groups.len() + 1);
            offsets.push(0);
            for &group in groups {
                summary.terms.iter().for_each(|term| term.write(group as usize, &mut bytes));
                offsets.push(bytes.len() as i64);
            }
            let sums =
                LargeBinaryArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), None);
            Ok(Arc::new(sums?) as ArrayRef)
        };
        let mut columns = self.stored_keys(take_all(&summary.keys, groups)?, groups.len());
        columns.push(match groups.len() {
            ..=BATCH_ROWS => sums(groups)?,
            _ => {
                let parts = workers.each(groups.chunks(BATCH_ROWS).collect(), sums)?;
                arrow_select::concat::concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?
            }
        });
        stored.append(Batch::ones(columns, groups.len()), workers)
    }

    /// Adds the sums of a change, `new`, to the stored ones, and gives the change of the output.
    /// The traces of `state` have that change already.
    fn take_in(
        &self,
        step: &Step,
        state: &mut State,
        old_traces: &[Trace],
        mut new: Summary,
    ) -> Result<Stream<'static>> {
        let Step { reporter, workers, .. } = *step;
        let touched = new.groups();
        if touched == 0 {
            return Ok(Stream::default());
        }
        reporter.count(touched);
        let stored = state.relation_mut()?;
        let found = stored.find(&self.stored_keys(new.keys.clone(), touched), touched, workers)?;
        // The groups as they were follow the `touched` ones, so that both are finished at once.
        let mut known = Vec::new();
        if !found.is_empty() {
            let (groups, sums) =
                stored.gather(&found, &stored.every_column()[stored.fields().len() - 1..])?;
            stored.remove(&found, workers)?;
            self.read_more_terms(
                sums.columns[0].as_binary::<i64>().iter().flatten(),
                &mut new.terms,
            )?;
            new.terms.iter_mut().try_for_each(|term| term.add_last_to(&groups))?;
            known = groups;
        }
        let mut groups = self.occupied(&new);
        let arriving = groups.partition_point(|&group| (group as usize) < touched);
        if arriving > 0 {
            self.save(&new, &groups[..arriving], stored, workers)?;
        }
        groups.rotate_left(arriving);
        let leaving = groups.len() - arriving;
        if groups.is_empty() {
            return Ok(Stream::default());
        }
        let owners = Vec::from_iter(known.iter().chain(&groups[leaving..]).copied());
        let weights =
            Vec::from_iter((0..groups.len()).map(|row| if row < leaving { -1 } else { 1 }));
        let keys = Batch::new(take_all(&new.keys, &owners)?, weights);
        let traces = [&state.traces, old_traces];
        let (rows, failures) = self.finish(keys, &new.terms, &groups, traces, reporter)?;
        if !failures.is_empty() {
            return Ok(without_failed(rows, &failures)?.consolidated()?.into());
        }
        // A group whose results are the same gives no change.
        let successor = |(old, group)| {
            Some((old, (leaving + owners[leaving..].binary_search(group).ok()?) as u32))
        };
        let (before, after): (Vec<u32>, Vec<u32>) = (0..).zip(&known).filter_map(successor).unzip();
        let results = &rows.columns[self.keys.len()..];
        let same = rows_identical(results, &before, results, &after)?;
        if !same.contains(&true) {
            return Ok(rows.into());
        }
        let mut is_kept = vec![true; rows.len()];
        for ((old, new), same) in before.into_iter().zip(after).zip(same) {
            (is_kept[old as usize], is_kept[new as usize]) = (!same, !same);
        }
        Ok(if is_kept.contains(&true) {
            rows.filter(|row| is_kept[row])?.into()
        } else {
            Stream::default()
        })
    }

    /// The whole output for the `parked` groups, which are also saved if steps will follow.
    fn fill_from_parked<'a>(
        &'a self,
        fill: &mut dyn Fill<'a>,
        state: &mut State,
        parked: Sorted,
    ) -> Result<Stream<'a>> {
        let (reporter, workers, parts) = (fill.reporter(), fill.workers(), parked.parts());
        if fill.keeps_state() {
            for part in 0..parts {
                let summary = self.summary_of(&parked, part)?;
                self.save(&summary, &self.occupied(&summary), state.relation_mut()?, workers)?;
            }
            state.relation()?.by_identity(workers)?;
        }
        let traces = state.traces.clone();
        let produce = move |part, sink: Sink| {
            let summary = self.summary_of(&parked, part)?;
            (self.occupied(&summary).chunks(BATCH_ROWS))
                .try_for_each(|groups| sink(self.output(&summary, groups, &traces, reporter)?))
        };
        Ok(Stream::Deferred {
            parts,
            expected_rows: parts * BATCH_ROWS,
            produce: Box::new(produce),
        })
    }

    /// The groups in `stored`, whose last column has their terms as bytes.
    fn summary_of_stored(&self, stored: Batch) -> Result<Summary> {
        let mut keys = stored.columns;
        let terms = self.read_terms(keys[keys.len() - 1].as_binary::<i64>().iter().flatten())?;
        keys.truncate(self.keys.len());
        Ok(Summary { keys, terms })
    }
}

impl Operator for Aggregate {
    fn initial_state(&self) -> Option<State> {
        let keys = if self.keys.is_empty() { &[Type::Null] } else { &self.key_types[..] };
        let unique_key =
            keys.iter().enumerate().map(|(i, ty)| Expr::column(i, ty.clone())).collect();
        let groups = Relation::new(numbered_fields(&[keys, &[Type::Blob]].concat()), unique_key);
        let traces = vec![Trace::default(); self.ordered.len()];
        Some(State { rows: Some(groups), traces, ..State::default() })
    }

    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        state: &mut State,
        mut changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        let Step { reporter, workers, .. } = *step;
        let old_traces = state.traces.clone();
        let parked =
            match self.summarize(changes.remove(0), &mut state.traces, reporter, workers)? {
                Summaries::Whole(change) => return self.take_in(step, state, &old_traces, change),
                Summaries::Parked(parked) => parked,
            };
        let mut output = Spool::default();
        for part in 0..parked.parts() {
            let change = self.take_in(step, state, &old_traces, self.summary_of(&parked, part)?)?;
            output.append(change.spooled(workers)?, workers)?;
        }
        Stream::of_spool(output, workers)
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &mut State) -> Result<Stream<'a>> {
        let (reporter, workers) = (fill.reporter(), fill.workers());
        let summary = match self.summarize(fill.input(0)?, &mut state.traces, reporter, workers)? {
            Summaries::Whole(summary) => summary,
            Summaries::Parked(parked) => return self.fill_from_parked(fill, state, parked),
        };
        let groups = self.occupied(&summary);
        if fill.keeps_state() {
            self.save(&summary, &groups, state.relation_mut()?, workers)?;
            state.relation()?.by_identity(workers)?;
        }
        let (traces, expected_rows) = (state.traces.clone(), groups.len());
        let produce = move |part: usize, sink: Sink| {
            let groups = &groups[part * BATCH_ROWS..expected_rows.min((part + 1) * BATCH_ROWS)];
            sink(self.output(&summary, groups, &traces, reporter)?)
        };
        Ok(Stream::Deferred {
            parts: expected_rows.div_ceil(BATCH_ROWS),
            expected_rows,
            produce: Box::new(produce),
        })
    }

    fn replay<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &State) -> Result<Stream<'a>> {
        let (stored, traces, reporter) = (state.relation()?, state.traces.clone(), fill.reporter());
        Stream::scan(stored, stored.every_column().to_vec())?.map(move |rows| {
            reporter.count(rows.len());
            let summary = self.summary_of_stored(rows)?;
            self.output(&summary, &self.occupied(&summary), &traces, reporter)
        })
    }

    fn notes(&self) -> Vec<String> {
        let ordered = if self.ordered.is_empty() { "" } else { ", and its values in order" };
        let mut notes = vec![format!("state: a row for each group{ordered}")];
        if self
            .calls
            .iter()
            .any(|call| matches!(call, Call::Ranked(call) if call.reads_whole_group()))
        {
            notes.push("its output holds whole groups: a change reads all of its group".into());
        }
        notes
    }
}
