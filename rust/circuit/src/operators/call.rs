//! Calls a Python function: each row gains the value, or the failure, for its arguments.
//!
//! State: a result for each distinct argument, weighted by the rows that need it.
//! Cost: the function runs only on arguments that a change brings, net, and for which no operator
//! of the database has a result. So it never runs for a retraction or a replay.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, LargeStringArray, UInt32Array, new_null_array};
use arrow_select::concat::concat;
use arrow_select::interleave::interleave;
use arrow_select::take::take;
use everview_expr::{Error, Expr, External, Failure, Field, Op, Result, cancel, select};
use everview_store::{BATCH_ROWS, Batch, Groups, Relation, Workers, add_weights, take_all};
use parking_lot::Mutex;

use super::Projection;
use crate::failures::Reporter;
use crate::functions::{Callee, Function, Functions, Source, forget, look_up, updated};
use crate::lower::CallSite;
use crate::operator::{Fill, Operator, State, Step, no_rows};
use crate::saved::{Loading, SavedState, not_saved};
use crate::stream::Stream;

pub(crate) struct Call {
    /// The input's columns, for describing a row that fails.
    fields: Vec<Field>,
    site: CallSite,
    external: Arc<External>,
    arguments: Projection,
    function: Arc<Function>,
    /// Its results in the version that it made last, which may be one that was dropped. So a refresh
    /// adopts what a fresh read computed, and a transaction that is tried again does not pay twice.
    latest: Mutex<Option<Arc<Relation>>>,
}

/// Some input rows, and the arguments of those that reach the function.
struct Reached {
    rows: Batch,
    /// For each of `arguments`, its position in `rows`.
    positions: Vec<u32>,
    arguments: Batch,
    /// Of the arguments themselves.
    failures: Vec<Failure>,
}

/// A value and a failure for each of some arguments, found in several places.
struct Outcomes {
    /// The first is NULL, which stands for those that are not found.
    found: Vec<[ArrayRef; 2]>,
    picks: Vec<(usize, usize)>,
}

impl Outcomes {
    fn unknown(call: &Expr, count: usize) -> Self {
        let nulls =
            [new_null_array(&call.ty().arrow(), 1), Arc::new(LargeStringArray::new_null(1))];
        Self { found: vec![nulls], picks: vec![(0, 0); count] }
    }

    /// Takes the row of `columns` that is paired with each argument.
    fn add(&mut self, columns: [ArrayRef; 2], pairs: impl Iterator<Item = (u32, usize)>) {
        pairs.for_each(|(argument, row)| self.picks[argument as usize] = (self.found.len(), row));
        self.found.push(columns);
    }

    fn is_known(&self, argument: u32) -> bool {
        self.picks[argument as usize].0 > 0
    }

    /// Whether the latest [`add`](Self::add) had `argument`.
    fn is_from_last(&self, argument: u32) -> bool {
        self.picks[argument as usize].0 + 1 == self.found.len()
    }

    fn columns(&self) -> Result<Vec<ArrayRef>> {
        let column = |index: usize| {
            let parts: Vec<&dyn Array> = self.found.iter().map(|part| &*part[index]).collect();
            Ok(interleave(&parts, &self.picks)?)
        };
        (0..2).map(column).collect()
    }
}

impl Call {
    pub fn new(fields: Vec<Field>, site: CallSite, functions: &Functions) -> Result<Self> {
        let Op::External(external) = site.call.op().clone() else {
            return Err(Error::internal("a call operator has no function"));
        };
        let arguments = match site.call.args() {
            [] => Projection::new(&[Expr::boolean(true)]),
            args => Projection::new(args),
        };
        let function = functions.find(Callee::of(&site.call, &external), &external);
        Ok(Self { fields, site, external, arguments, function, latest: Mutex::default() })
    }

    fn reach(&self, rows: Batch) -> Result<Reached> {
        // A row on which the guard fails, fails above without the call's value.
        let guard = std::slice::from_ref(&self.site.guard);
        let (mut positions, _) = select(guard, &rows.columns, rows.len())?;
        let gathered = rows.project(self.arguments.columns()).take(&positions)?;
        let (mut arguments, mut failures) = self.arguments.apply_to_gathered(gathered)?;
        if !failures.is_empty() {
            failures.iter_mut().for_each(|failure| failure.row = positions[failure.row as usize]);
            positions.retain(|row| failures.binary_search_by_key(row, |it| it.row).is_err());
        }
        let nulls = arguments.columns.iter().filter_map(|column| column.logical_nulls());
        let valid = nulls.map(|nulls| nulls.into_inner()).reduce(|all, valid| &all & &valid);
        if let Some(valid) = valid.filter(|_| !self.external.sees_nulls) {
            let kept: Vec<u32> = valid.set_indices_u32().collect();
            positions = kept.iter().map(|&row| positions[row as usize]).collect();
            arguments = arguments.take(&kept)?;
        }
        Ok(Reached { rows, positions, arguments, failures })
    }

    /// The output for `change`, after which `state` has a result for every row of the input.
    fn take_in<'a>(
        &self,
        change: Stream<'a>,
        state: &mut State,
        reporter: Reporter,
        workers: Workers,
    ) -> Result<Stream<'a>> {
        change.in_waves(workers, |wave| self.take_in_wave(wave, state, reporter, workers))
    }

    fn take_in_wave<'a>(
        &self,
        change: Vec<Batch>,
        state: &mut State,
        reporter: Reporter,
        workers: Workers,
    ) -> Result<Stream<'a>> {
        let reached = change.into_iter().map(|rows| self.reach(rows));
        let reached = reached.collect::<Result<Vec<_>>>()?;
        reporter.count(reached.iter().map(|part| part.rows.len()).sum());
        let arguments = reached.iter().map(|part| part.arguments.clone());
        let Some(arguments) = Batch::concat(arguments.collect())? else {
            return Ok(Stream::default());
        };
        let groups = Groups::of(&arguments.columns, arguments.len())?;
        let mut net = vec![0; groups.first_rows.len()];
        for (&group, &weight) in groups.of_row.iter().zip(&arguments.weights) {
            net[group as usize] = add_weights(net[group as usize], weight)?;
        }
        let distinct = Batch::new(take_all(&arguments.columns, &groups.first_rows)?, net);

        let give_up = |Failure { row: group, message }| {
            let mut at = groups.first_rows[group as usize] as usize;
            for part in &reached {
                match part.positions.get(at) {
                    Some(&row) => {
                        return reporter.fail(
                            &self.fields,
                            &part.rows,
                            &[Failure { row, message }],
                        );
                    }
                    None => at -= part.positions.len(),
                }
            }
            Ok(())
        };
        let give_up = (self.site.is_fatal && reporter.stops_at_failure()).then_some(give_up);
        let outcomes = self.update(state, &distinct, give_up, workers)?;
        if reporter.rows_processed.is_some() {
            *self.latest.lock() = state.results.as_ref().map(|results| results.rows.clone());
        }

        let mut group_of_row = groups.of_row.iter().copied();
        let output = reached.into_iter().map(|part| part.with(&outcomes, &mut group_of_row));
        Ok(Stream::of(output.collect::<Result<_>>()?))
    }

    /// Changes the references to each of the `distinct` arguments by its weight, and gives their
    /// values and failures. Those of arguments that come and go in one change are NULL.
    fn update(
        &self,
        state: &mut State,
        distinct: &Batch,
        give_up: Option<impl Fn(Failure) -> Result<()>>,
        workers: Workers,
    ) -> Result<Vec<ArrayRef>> {
        let former = state.results.clone().ok_or_else(no_rows)?;
        let mut outcomes = Outcomes::unknown(&self.site.call, distinct.len());
        let mut references = distinct.weights.to_vec();
        let (columns, weights, held) = look_up(&former.rows, distinct, workers)?;
        for (&argument, weight) in held.iter().zip(weights) {
            references[argument as usize] = add_weights(references[argument as usize], weight)?;
        }
        if references.iter().any(|&count| count < 0) {
            return Err(Error::internal("a call was retracted that had not been made"));
        }
        outcomes.add(columns, held.iter().copied().zip(0..));

        let is_new = |&at: &u32| references[at as usize] > 0 && !outcomes.is_known(at);
        let new: Vec<u32> = (0..distinct.len() as u32).filter(is_new).collect();
        let mut seen = vec![former.rows.clone()];
        let missing = self.adopt(distinct, new.clone(), &mut seen, &mut outcomes, workers)?;
        self.compute(distinct, &missing, &mut outcomes, give_up)?;
        // Of two threads that have both computed a result, the second takes that of the first.
        let _turn = (!missing.is_empty()).then(|| self.function.turn.lock());
        self.adopt(distinct, missing, &mut seen, &mut outcomes, workers)?;
        let columns = outcomes.columns()?;

        let has_changed = |at: usize| distinct.weights[at] != 0;
        if (0..distinct.len()).any(has_changed) {
            let mut rows = Relation::clone(&former.rows);
            let stale = Vec::from_iter(held.into_iter().filter(|&at| has_changed(at as usize)));
            forget(&mut rows, &distinct.take(&stale)?, workers)?;
            let results = Batch::new([&distinct.columns[..], &columns].concat(), references);
            rows.append(results.filter(|at| has_changed(at) && results.weights[at] > 0)?, workers)?;
            let (rows, mut unlogged) = (Arc::new(rows), former.unlogged());
            if self.function.is_logged() && !new.is_empty() {
                let none = || self.function.callee.no_results().into();
                unlogged = Some(match unlogged {
                    None if former.rows.rows() == 0 => rows.clone(),
                    some => updated(&some.unwrap_or_else(none), results.take(&new)?, workers)?,
                });
            }
            state.results = Some(self.function.holding(rows, unlogged));
        }
        Ok(columns)
    }

    /// Takes what the sources that it has not `seen` have for the `missing` arguments, and gives
    /// those that none has.
    fn adopt(
        &self,
        distinct: &Batch,
        mut missing: Vec<u32>,
        seen: &mut Vec<Arc<Relation>>,
        outcomes: &mut Outcomes,
        workers: Workers,
    ) -> Result<Vec<u32>> {
        let sources = if missing.is_empty() { Vec::new() } else { self.function.sources() };
        for Source { rows, has_lasting_failures } in sources {
            if missing.is_empty()
                || rows.rows() == 0
                || seen.iter().any(|it| Arc::ptr_eq(it, &rows))
            {
                continue;
            }
            let (columns, _, found) = look_up(&rows, &distinct.take(&missing)?, workers)?;
            seen.push(rows);
            let failures = columns[1].clone();
            let found = found.into_iter().map(|probe| missing[probe as usize]).zip(0..);
            let is_usable = |row| has_lasting_failures || failures.is_null(row);
            outcomes.add(columns, found.filter(|&(_, row)| is_usable(row)));
            missing.retain(|&argument| !outcomes.is_from_last(argument));
        }
        Ok(missing)
    }

    /// Runs the function on the `missing` arguments. Its first failure goes to `give_up`, if any.
    fn compute(
        &self,
        distinct: &Batch,
        missing: &[u32],
        outcomes: &mut Outcomes,
        give_up: Option<impl Fn(Failure) -> Result<()>>,
    ) -> Result<()> {
        for chunk in missing.chunks(BATCH_ROWS) {
            cancel::check_after(chunk.len())?;
            let (call, code) = (&self.site.call, self.function.code(&self.external)?);
            let arguments = take_all(&distinct.columns[..call.args().len()], chunk)?;
            let (values, failures) = code.call(call, &arguments, chunk.len(), give_up.is_some())?;
            if let (Some(give_up), Some(Failure { row, message })) = (&give_up, failures.first()) {
                give_up(Failure { row: chunk[*row as usize], message: message.clone() })?;
            }
            if values.len() != chunk.len() {
                return Err(Error::internal("a function's results do not match its arguments"));
            }
            outcomes
                .add([values, messages(&failures, chunk.len())], chunk.iter().copied().zip(0..));
        }
        Ok(())
    }
}

/// A column of `rows` rows that has the messages of `failures`, and is otherwise NULL.
fn messages(failures: &[Failure], rows: usize) -> ArrayRef {
    if failures.is_empty() {
        return Arc::new(LargeStringArray::new_null(rows));
    }
    let mut failures = failures.iter().peekable();
    let message = |row| failures.next_if(|it| it.row as usize == row).map(|it| &*it.message);
    Arc::new(LargeStringArray::from_iter((0..rows).map(message)))
}

impl Reached {
    /// The rows with their values and failures, which for each argument are at the next of `places`.
    fn with(self, outcomes: &[ArrayRef], places: &mut dyn Iterator<Item = u32>) -> Result<Batch> {
        let Self { mut rows, positions, failures, .. } = self;
        let mut picks = vec![None; rows.len()];
        positions.iter().for_each(|&row| picks[row as usize] = places.next());
        let picks = UInt32Array::from(picks);
        let mut failed = take(&outcomes[1], &picks, None)?;
        if !failures.is_empty() {
            let len = rows.len() as u32;
            let both = concat(&[&failed, &messages(&failures, rows.len())])?;
            let pick = |row: u32| if picks.is_valid(row as usize) { row } else { len + row };
            failed = take(&both, &UInt32Array::from_iter_values((0..len).map(pick)), None)?;
        }
        rows.columns.extend([take(&outcomes[0], &picks, None)?, failed]);
        Ok(rows)
    }
}

impl Operator for Call {
    fn initial_state(&self) -> Option<State> {
        Some(State::default())
    }

    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        state: &mut State,
        mut changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        self.take_in(changes.remove(0), state, step.reporter, step.workers)
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &mut State) -> Result<Stream<'a>> {
        state.results = Some(self.function.holding(self.function.callee.no_results().into(), None));
        let output = self.take_in(fill.input(0)?, state, fill.reporter(), fill.workers())?;
        if let Some(results) = state.results.as_ref().filter(|_| fill.keeps_state()) {
            results.rows.by_identity(fill.workers())?;
        }
        Ok(output)
    }

    fn replay<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &State) -> Result<Stream<'a>> {
        let (results, reporter) = (state.results.clone().ok_or_else(no_rows)?, fill.reporter());
        let workers = fill.workers();
        fill.input(0)?.map(move |rows| {
            reporter.count(rows.len());
            let reached = self.reach(rows)?;
            let (columns, _, found) = look_up(&results.rows, &reached.arguments, workers)?;
            if found.len() != reached.arguments.len() {
                return Err(Error::internal("a function's stored results are incomplete"));
            }
            let mut places = vec![0; found.len()];
            found.into_iter().zip(0..).for_each(|(argument, row)| places[argument as usize] = row);
            reached.with(&columns, &mut places.into_iter())
        })
    }

    fn load(&self, state: &mut State, saved: &SavedState, loading: &mut Loading) -> Result<()> {
        let rows = loading.relation(saved.results.as_ref().ok_or_else(not_saved)?)?;
        state.results = Some(self.function.holding(Arc::new(rows), None));
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        vec![format!("state: a result of {} for each distinct argument", self.external.name)]
    }
}
