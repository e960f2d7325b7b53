//! Recursion: feeds the output of its [`Body`] back to it until nothing changes.
//!
//! Changes wait in a queue and are fed back lowest round first. A round depends only on earlier
//! ones, so what is fed back is final: a row that only a cycle supports is retracted before its
//! turn comes, and no state between the old and the new is ever followed.
//!
//! State: a circuit of its own for the body. Its tables are the rows of every round, and the very
//! relations, indexes included, of the tables and views that the recursion reads.
//! Cost: that of the body for each row that arrives, leaves or moves to another round.
//!
//! A recursion that passes its [`Limits`] fails as an expression does: it keeps its old rows and
//! reports a failure, which is withdrawn when a later step finds that it converges.

mod limits;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use everview_expr::{Digest, Error, ErrorKind, Field, Result, cancel};
use everview_plan::ColumnNames;
use everview_store::{Batch, Relation, Workers};

use self::limits::Limits;
pub(crate) use self::limits::exceeded;
use super::{Union, numbered_fields};
use crate::backfill::Backfill;
use crate::failures::{FailureLog, Failures, OnFailure, Reporter};
use crate::graph::{Graph, Identity, NodeId};
use crate::instantiate::instantiate_within;
use crate::lower::Body;
use crate::operator::{Fill, Operator, State, Step, no_rows};
use crate::saved::{Loading, SavedError, SavedOperators, SavedState, Saving, not_saved};
use crate::stream::Stream;
use crate::{Change, Circuit, Results};

pub(crate) struct Fixpoint {
    /// The body's operators.
    graph: Arc<Graph>,
    nodes: Vec<NodeId>,
    root: NodeId,
    /// The name, node and columns of the table of rounds.
    table: String,
    table_node: NodeId,
    fields: Vec<Field>,
    /// One for each input.
    sources: Vec<Source>,
    copies_rows: bool,
}

/// A table or view that the body reads.
struct Source {
    name: String,
    outer: NodeId,
    inner: NodeId,
}

/// A recursion's state.
#[derive(Clone)]
pub(crate) struct Recursion {
    /// As of the last step at which it converged.
    circuit: Circuit,
    table_node: NodeId,
    /// Why it has not converged since.
    stalled: Option<Error>,
}

impl Recursion {
    pub fn bytes(&self) -> usize {
        self.circuit.bytes_with(self.table_node)
    }

    pub fn results(&self) -> Vec<Arc<Results>> {
        self.circuit.results()
    }

    pub fn save(&self, saving: &mut Saving) -> Result<(SavedOperators, Option<SavedError>)> {
        Ok((self.circuit.save_operators(saving)?, self.stalled.as_ref().map(SavedError::of)))
    }

    fn failures(&self) -> Failures {
        self.stalled.as_ref().map_or_else(|| self.circuit.failures.clone(), Failures::only)
    }
}

/// Why feeding back stopped early.
enum Stop {
    /// What was fed back, which is final, passed a limit.
    Diverged(Error),
    /// The body failed, perhaps just on old rounds seen beside new tables.
    Failed(Error),
}

impl Stop {
    fn into_error(self) -> Error {
        let (Self::Diverged(error) | Self::Failed(error)) = self;
        error
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Changes to the rows of each round.
#[derive(Default)]
struct Queue(BTreeMap<i64, Vec<Batch>>);

impl Queue {
    fn push(&mut self, rows: Batch) -> Result<()> {
        let rounds = rows.columns[rows.columns.len() - 1].as_primitive::<Int64Type>().values();
        let mut positions: Vec<u32> = (0..rows.len() as u32).collect();
        positions.sort_by_key(|&row| rounds[row as usize]);
        for same in positions.chunk_by(|&a, &b| rounds[a as usize] == rounds[b as usize]) {
            self.0.entry(rounds[same[0] as usize]).or_default().push(rows.take(same)?);
        }
        Ok(())
    }

    /// The lowest round whose changes do not cancel.
    fn pop(&mut self) -> Result<Option<(i64, Batch)>> {
        while let Some((round, batches)) = self.0.pop_first() {
            let change = Batch::concat(batches)?.map(Batch::consolidated).transpose()?;
            if let Some(change) = change.filter(|change| !change.is_empty()) {
                return Ok(Some((round, change)));
            }
        }
        Ok(None)
    }
}

impl Fixpoint {
    /// `rounds` has the names that messages give the columns of this recursion and of those around
    /// it. `sources` are the tables and views that it reads.
    pub fn new(
        body: Body,
        rounds: &ColumnNames,
        sources: Vec<(String, NodeId)>,
        outer: &Graph,
    ) -> Result<Self> {
        let Body { plan, table, previous, copies_rows } = body;
        let fields = numbered_fields(previous.types());
        let mut graph = outer.sibling();
        let named = |graph: &mut Graph, name: &str, inputs: Vec<NodeId>| {
            graph.add(Identity::Named(name.into()), Arc::new(Union::new(inputs.len())), inputs)
        };
        let table_node = named(&mut graph, &table, Vec::new());
        let source = |(name, outer): (String, NodeId)| Source {
            inner: named(&mut graph, &name, Vec::new()),
            name,
            outer,
        };
        let sources = sources.into_iter().map(source).collect();
        let (root, nodes) = instantiate_within(rounds, &mut graph, &plan, None)?;
        // A step gives the changes of named nodes.
        named(&mut graph, "Output", vec![root]);
        let graph = Arc::new(graph);
        Ok(Self { graph, nodes, root, table, table_node, fields, sources, copies_rows })
    }

    /// The circuit at the fixed point for `tables`, one for each source. Unless it
    /// `keeps_failures`, one in the first round is an error.
    fn start(
        &self,
        tables: &[Relation],
        keeps_failures: bool,
        workers: Workers,
    ) -> Result<Circuit> {
        let mut circuit = Circuit { graph: self.graph.clone(), ..Circuit::default() };
        let no_rounds = Relation::new(self.fields.clone(), Vec::new());
        circuit.states.insert(self.table_node, State::holding(no_rounds));
        for (source, rows) in self.sources.iter().zip(tables) {
            circuit.states.insert(source.inner, State::holding(rows.clone()));
        }
        let log = FailureLog::default();
        let mut backfill =
            Backfill::new(&self.graph, &mut circuit.states, self.nodes.clone(), true, workers)
                .logging(keeps_failures.then_some(&log));
        let mut queue = Queue::default();
        let first_rows = backfill.contents(self.root)?.spooled(workers)?;
        first_rows.batches().try_for_each(|rows| queue.push(rows?))?;
        backfill.finish()?;
        circuit.failures.add(log)?;
        let mut limits = Limits::new(tables);
        self.converge(&mut circuit, queue, &mut limits, &mut drop, workers)
            .map_err(Stop::into_error)?;
        Ok(circuit)
    }

    /// Takes `circuit` to the fixed point after `changes`, and gives the change of its rounds.
    fn advance(
        &self,
        circuit: &mut Circuit,
        changes: Vec<Change>,
        tables: &[Relation],
        workers: Workers,
    ) -> Result<Vec<Batch>, Stop> {
        let (mut queue, mut limits, mut fed) = (Queue::default(), Limits::new(tables), Vec::new());
        run_body(circuit, changes, &mut queue, &limits, workers)?;
        self.converge(circuit, queue, &mut limits, &mut |change| fed.push(change), workers)?;
        Ok(fed)
    }

    /// Feeds back `queue` and all that follows from it, passing each change to `fed`.
    fn converge(
        &self,
        circuit: &mut Circuit,
        mut queue: Queue,
        limits: &mut Limits,
        fed: &mut dyn FnMut(Batch),
        workers: Workers,
    ) -> Result<(), Stop> {
        let (mut rows, work_before) = (self.rounds(circuit)?.clone(), self.work());
        while let Some((round, change)) = queue.pop()? {
            cancel::check()?;
            limits.admit(round, &change).map_err(Stop::Diverged)?;
            limits.require_work(self.work() - work_before).map_err(Stop::Diverged)?;
            rows.apply(&change, workers)?;
            let difference = change.clone().into();
            let changes = vec![Change { name: &self.table, rows: &rows, difference }];
            run_body(circuit, changes, &mut queue, limits, workers)?;
            fed(change);
        }
        limits.require_rows(rows.rows()).map_err(Stop::Diverged)
    }

    /// The recursion after `changes`, and the change of its rounds.
    fn follow(
        &self,
        old: &Recursion,
        changes: Vec<Change>,
        tables: &[Relation],
        workers: Workers,
    ) -> Result<(Circuit, Vec<Batch>)> {
        if old.stalled.is_none() {
            let mut circuit = old.circuit.clone();
            match self.advance(&mut circuit, changes, tables, workers) {
                Ok(change) => return Ok((circuit, change)),
                Err(Stop::Failed(error)) if error.kind() == ErrorKind::Limit => {}
                Err(stop) => return Err(stop.into_error()),
            }
        }
        let circuit = self.start(tables, true, workers)?;
        let [old, new] = [&old.circuit, &circuit]
            .map(|circuit| self.rounds(circuit).and_then(|rows| rows.read(rows.every_column())));
        let change = old?.into_iter().map(Batch::negated).chain(new?.into_iter().map(Ok));
        Ok((circuit, change.collect::<Result<_>>()?))
    }

    fn rounds<'c>(&self, circuit: &'c Circuit) -> Result<&'c Relation> {
        circuit.states.get(&self.table_node).ok_or_else(no_rows)?.relation()
    }

    fn output_columns(&self) -> Vec<usize> {
        (0..self.fields.len() - 1).collect()
    }

    /// The rows that the body has processed so far.
    fn work(&self) -> u64 {
        let counters = self.nodes.iter().map(|&id| &self.graph.node(id).rows_processed);
        counters.map(|counter| counter.load(Ordering::Relaxed)).sum()
    }

    fn counting<T>(&self, reporter: Reporter, run: impl FnOnce() -> T) -> T {
        let before = self.work();
        let result = run();
        reporter.count((self.work() - before) as usize);
        result
    }
}

/// Steps the body, and queues its output.
fn run_body(
    circuit: &mut Circuit,
    changes: Vec<Change>,
    queue: &mut Queue,
    limits: &Limits,
    workers: Workers,
) -> Result<()> {
    for output in circuit.step_within(changes, limits.most_entries(), workers)? {
        output.difference.batches().try_for_each(|rows| queue.push(rows?))?;
    }
    // A recursion within this one would try again, and as long, in every round.
    circuit.failures.limit_passed().map_or(Ok(()), Err)
}

impl Operator for Fixpoint {
    fn initial_state(&self) -> Option<State> {
        Some(State::default())
    }

    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        state: &mut State,
        changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        let Step { reporter, workers, .. } = *step;
        let tables = self.sources.iter().map(|source| step.current(source.outer).cloned());
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let mut changed = Vec::new();
        for ((source, rows), change) in self.sources.iter().zip(&tables).zip(changes) {
            if !change.is_empty() {
                let difference = change.spooled(workers)?;
                changed.push(Change { name: &source.name, rows, difference });
            }
        }
        let old = state.recursion.take().ok_or_else(no_rows)?;
        let (new, change) =
            match self.counting(reporter, || self.follow(&old, changed, &tables, workers)) {
                Ok((circuit, change)) => (Recursion { circuit, stalled: None, ..*old }, change),
                Err(error) if matches!(error.kind(), ErrorKind::Limit | ErrorKind::Data) => (
                    Recursion { circuit: old.circuit.clone(), stalled: Some(error), ..*old },
                    Vec::new(),
                ),
                Err(error) => return Err(error),
            };
        reporter.relay(&old.failures(), &new.failures())?;
        state.recursion = Some(Arc::new(new));
        let columns = self.output_columns();
        let change = Batch::concat(change.iter().map(|rows| rows.project(&columns)).collect())?;
        Ok(change.map(Batch::consolidated).transpose()?.map(Stream::from).unwrap_or_default())
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &mut State) -> Result<Stream<'a>> {
        let tables = self.sources.iter().map(|source| fill.relation(source.outer));
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let (reporter, workers) = (fill.reporter(), fill.workers());
        let indexes: Vec<_> = tables.iter().map(Relation::index_ids).collect();
        let keeps_failures = !matches!(reporter.on_failure, OnFailure::Stop);
        let circuit = self.counting(reporter, || self.start(&tables, keeps_failures, workers));
        if fill.keeps_state() {
            self.rounds(circuit.as_ref().map_err(Error::clone)?)?.by_identity(workers)?;
        } else {
            for (rows, known) in tables.iter().zip(indexes) {
                rows.retain_indexes(|index| known.contains(&index));
            }
        }
        let recursion = Recursion { circuit: circuit?, table_node: self.table_node, stalled: None };
        reporter.relay(&Failures::default(), &recursion.failures())?;
        state.recursion = Some(Arc::new(recursion));
        self.replay(fill, state)
    }

    fn replay<'a>(&'a self, _: &mut dyn Fill<'a>, state: &State) -> Result<Stream<'a>> {
        let recursion = state.recursion.as_ref().ok_or_else(no_rows)?;
        Stream::scan(self.rounds(&recursion.circuit)?, self.output_columns())
    }

    fn load(&self, state: &mut State, saved: &SavedState, loading: &mut Loading) -> Result<()> {
        let (operators, stalled) = saved.body.as_ref().ok_or_else(not_saved)?;
        let mut circuit = Circuit { graph: self.graph.clone(), ..Circuit::default() };
        circuit.load_nodes(self.graph.ids(), operators, loading)?;
        let (table_node, stalled) = (self.table_node, stalled.as_ref().map(SavedError::error));
        state.recursion = Some(Arc::new(Recursion { circuit, table_node, stalled }));
        Ok(())
    }

    fn can_fail(&self) -> bool {
        true
    }

    fn indexes(&self, state: &State) -> Vec<(NodeId, Digest)> {
        let Some(recursion) = &state.recursion else { return Vec::new() };
        let indexes = recursion.circuit.indexes_of(self.nodes.iter().copied().collect());
        let outer = |(store, index)| {
            Some((self.sources.iter().find(|source| source.inner == store)?.outer, index))
        };
        indexes.into_iter().filter_map(outer).collect()
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = vec!["state: the rows of every round".to_owned()];
        if self.copies_rows {
            notes.push("some rows are copied for every round: a new round reads them all".into());
        }
        let inner = self.nodes.iter().flat_map(|&id| self.graph.node(id).operator.notes());
        for note in inner.map(|note| format!("within it, {note}")) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        notes
    }
}
