//! What an operator is, and what it is given to work with.

use std::sync::Arc;

use everview_expr::{Digest, Error, Result};
use everview_store::{Relation, Trace, Workers};

use crate::failures::Reporter;
use crate::functions::Results;
use crate::graph::{Map, NodeId};
use crate::operators::{Exchange, JoinPaths, Recursion, SummaryTree};
use crate::saved::{Loading, SavedState};
use crate::stream::Stream;

/// All that an operator keeps from one step to the next.
#[derive(Clone, Default)]
pub(crate) struct State {
    pub rows: Option<Relation>,
    pub traces: Vec<Trace>,
    /// A window's cache of sums over its trace. If it is dropped, it grows back.
    pub summaries: Vec<SummaryTree>,
    /// A join's plan. It follows the data, so it belongs to a version as the data does.
    pub paths: Option<Arc<JoinPaths>>,
    pub recursion: Option<Arc<Recursion>>,
    /// Of a Python function. Unlike the rest, they cannot be rebuilt from the tables.
    pub results: Option<Arc<Results>>,
}

impl State {
    pub fn holding(rows: Relation) -> Self {
        Self { rows: Some(rows), ..Self::default() }
    }

    pub fn relation(&self) -> Result<&Relation> {
        self.rows.as_ref().ok_or_else(no_rows)
    }

    pub fn relation_mut(&mut self) -> Result<&mut Relation> {
        self.rows.as_mut().ok_or_else(no_rows)
    }

    /// Whether its operator can give its whole output without its inputs.
    pub fn holds_output(&self) -> bool {
        self.rows.is_some() || !self.traces.is_empty() || self.recursion.is_some()
    }

    pub fn bytes(&self) -> usize {
        self.rows.as_ref().map_or(0, Relation::bytes)
            + self.traces.iter().map(Trace::bytes).sum::<usize>()
            + self.summaries.iter().map(SummaryTree::bytes).sum::<usize>()
            + self.results.as_ref().map_or(0, |results| results.rows().bytes())
            + self.recursion.as_deref().map_or(0, Recursion::bytes)
    }
}

pub(crate) fn no_rows() -> Error {
    Error::internal("an operator's state is missing")
}

/// Each behind a pointer, since changing one entry copies its neighbours in the map.
#[derive(Clone, Default)]
pub(crate) struct States(Map<NodeId, Arc<State>>);

impl States {
    pub fn get(&self, id: &NodeId) -> Option<&State> {
        self.0.get(id).map(Arc::as_ref)
    }

    pub fn insert(&mut self, id: NodeId, state: State) -> Option<Arc<State>> {
        self.0.insert(id, Arc::new(state))
    }

    pub fn remove(&mut self, id: &NodeId) {
        self.0.remove(id);
    }

    pub fn values(&self) -> impl Iterator<Item = &State> {
        self.0.values().map(Arc::as_ref)
    }
}

/// One operator's view of a step.
pub(crate) struct Step<'a, 's> {
    pub reporter: Reporter<'a>,
    pub workers: Workers,
    pub before: &'s States,
    /// Up to date for every node upstream of the operator.
    pub after: &'s States,
    /// Whether a source's columns changed, so that rows may differ only in columns nobody reads.
    pub reshaped: bool,
}

impl Step<'_, '_> {
    /// The rows of `store` before this step.
    pub fn old(&self, store: NodeId) -> Result<&Relation> {
        self.before.get(&store).ok_or_else(no_rows)?.relation()
    }

    /// The rows of `store` after this step.
    pub fn current(&self, store: NodeId) -> Result<&Relation> {
        self.after.get(&store).ok_or_else(no_rows)?.relation()
    }
}

/// One operator's view of a backfill. Inputs are computed only when it asks for them.
pub(crate) trait Fill<'a> {
    fn reporter(&self) -> Reporter<'a>;
    fn workers(&self) -> Workers;
    /// Whether steps will follow. A one-off query keeps no state and no index.
    fn keeps_state(&self) -> bool;
    /// All the rows of the input at `port`.
    fn input(&mut self, port: usize) -> Result<Stream<'a>>;
    /// The rows of `store`, which is upstream.
    fn relation(&mut self, store: NodeId) -> Result<Relation>;
}

/// A function from changes of its inputs to the change of its output.
///
/// A deferred stream reports failures as it runs, so a step uses each of its inputs exactly once.
pub(crate) trait Operator: Send + Sync {
    /// The state before any row, or `None` if it keeps none.
    fn initial_state(&self) -> Option<State> {
        None
    }

    /// The change of the output, given one change for each input.
    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        state: &mut State,
        changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>>;

    /// The whole output, computed from the whole inputs, which also fill the initial `state`.
    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &mut State) -> Result<Stream<'a>>;

    /// The whole output of an operator that is already filled.
    fn replay<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &State) -> Result<Stream<'a>> {
        self.fill(fill, &mut state.clone())
    }

    /// Completes a `state` whose rows and traces have been loaded with the rest of what was `saved`.
    fn load(&self, _state: &mut State, _saved: &SavedState, _: &mut Loading) -> Result<()> {
        Ok(())
    }

    /// Whether it can report a failure, so that it must be run even if nobody wants its rows.
    fn can_fail(&self) -> bool {
        false
    }

    /// Whether its state is simply its output.
    fn is_store(&self) -> bool {
        false
    }

    /// Itself, if its output is to be sent to other workers.
    fn as_exchange(&self) -> Option<&Exchange> {
        None
    }

    /// The indexes of other nodes' rows that it probes.
    fn indexes(&self, _state: &State) -> Vec<(NodeId, Digest)> {
        Vec::new()
    }

    /// The name of its type, from which users are told its kind.
    fn type_name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }

    /// What `explain` says about its state and any cost that does not follow the change.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}
