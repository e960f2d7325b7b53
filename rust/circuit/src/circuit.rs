//! The circuit as its owner sees it: tables and views come and go.

use std::sync::Arc;

use everview_expr::{Digest, Field, Result};
use everview_plan::Plan;
use everview_store::{Relation, Workers};

use crate::backfill::Backfill;
use crate::detach::Detached;
use crate::failures::{FailureLog, Failures};
use crate::functions::{Functions, Results};
use crate::graph::{Graph, Identity, NodeId};
use crate::instantiate::instantiate;
use crate::meter::{Meter, Unclaimed};
use crate::operator::{State, States, no_rows};
use crate::operators::{Recursion, Store, stored};
use crate::physical::Sharding;
use crate::query::SizeCheck;
use crate::shard::Survey;
use crate::shard::post::cluster;
use crate::stream::Stream;

/// Tables, views, and the operators and state between them. Names are lowercase.
///
/// Among [peers](everview_store::peers) it is one shard. All of them must then call `define_view`,
/// `step`, `query`, `recompute`, `recheck`, `explain` and `quarantined` together, and with the same
/// names. The answer is the union of theirs.
#[derive(Clone, Default)]
pub struct Circuit {
    pub(crate) graph: Arc<Graph>,
    pub(crate) states: States,
    pub(crate) failures: Failures,
    /// The views that leave out rows that fail.
    pub(crate) quarantining: imbl::OrdSet<Arc<str>>,
    /// On a worker of a cluster, what each view was sharded by.
    pub(crate) surveys: imbl::OrdMap<Arc<str>, Arc<Survey>>,
    pub(crate) meter: Option<Arc<Meter>>,
    pub(crate) size_check: Option<SizeCheck>,
}

/// What a backfill is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    View {
        quarantines: bool,
    },
    /// Comparing with a view.
    Check {
        quarantines: bool,
    },
    Query,
}

impl Circuit {
    /// An empty circuit of the same database, which shares the results of Python functions.
    pub fn sibling(&self) -> Self {
        Self { graph: Arc::new(self.graph.sibling()), ..Self::default() }
    }

    /// The Python functions of its database.
    pub fn functions(&self) -> &Functions {
        &self.graph.functions
    }

    /// The results of Python functions that each of its operators holds.
    pub fn results(&self) -> Vec<Arc<Results>> {
        let within = self.states.values().filter_map(|state| state.recursion.as_deref());
        let own = self.states.values().filter_map(|state| state.results.clone());
        own.chain(within.flat_map(Recursion::results)).collect()
    }

    /// Adds a table that holds `rows`.
    pub fn add_table(&mut self, name: &str, rows: Relation) {
        self.add_named(name, rows, Vec::new());
    }

    /// Adds the view `name` of the canonical `plan`, and computes its rows, whose columns are
    /// `fields`. Operators that exist already are shared, state and all.
    pub fn define_view(
        &mut self,
        name: &str,
        plan: &Plan,
        fields: Vec<Field>,
        workers: Workers,
    ) -> Result<Relation> {
        let quarantines = self.quarantining.contains(name);
        let (purpose, survey) = (Purpose::View { quarantines }, self.survey(plan)?);
        let (root, rows) = self.backfill(plan, survey.as_deref(), purpose, workers, |rows| {
            stored(fields, rows, true, workers)
        })?;
        self.add_named(name, rows.clone(), vec![root]);
        self.set_survey(name, survey);
        Ok(rows)
    }

    pub(crate) fn set_survey(&mut self, view: &str, survey: Option<Arc<Survey>>) {
        match survey {
            Some(survey) => self.surveys.insert(view.into(), survey),
            None => self.surveys.remove(view),
        };
    }

    /// Adds and fills the nodes of `plan`. Gives its root, and what `consume` makes of its rows.
    pub(crate) fn backfill<T>(
        &mut self,
        plan: &Plan,
        survey: Option<&Survey>,
        purpose: Purpose,
        workers: Workers,
        consume: impl FnOnce(Stream) -> Result<T>,
    ) -> Result<(NodeId, T)> {
        let (keeps_state, quarantines) = match purpose {
            Purpose::View { quarantines } => (true, quarantines),
            Purpose::Check { quarantines } => (false, quarantines),
            Purpose::Query => (false, false),
        };
        let is_stored = !matches!(purpose, Purpose::Query);
        let sharding = survey.map(|survey| Sharding { survey, is_stored });
        let (root, new_nodes) = instantiate(Arc::make_mut(&mut self.graph), plan, sharding)?;
        self.require_usable(root, quarantines)?;
        let log = FailureLog::default();
        let unclaimed = |meter| Unclaimed::beneath(root, &self.graph, &self.states, meter);
        let unclaimed = self.meter.take().map(unclaimed);
        let mut backfill =
            Backfill::new(&self.graph, &mut self.states, new_nodes, keeps_state, workers)
                .logging(quarantines.then_some(&log))
                .metering(unclaimed);
        if let Some(peers) = cluster() {
            backfill.exchange_beneath(root, peers)?;
        }
        let rows = consume(backfill.contents(root)?)?;
        backfill.finish()?;
        self.failures.add(log)?;
        Ok((root, rows))
    }

    pub(crate) fn add_named(&mut self, name: &str, rows: Relation, inputs: Vec<NodeId>) {
        let store = Arc::new(Store::new(rows.fields().to_vec()));
        let id = Arc::make_mut(&mut self.graph).add(Identity::Named(name.into()), store, inputs);
        self.states.insert(id, State::holding(rows));
    }

    /// Removes a table or view that no view reads.
    pub fn remove(&mut self, name: &str) -> Result<()> {
        let former = self.detach(name)?;
        let removed = Arc::make_mut(&mut self.graph).remove(name)?;
        self.quarantining.remove(name);
        self.surveys.remove(name);
        self.forget(&removed);
        self.free_indexes(former);
        Ok(())
    }

    /// Frees the state of the `removed` nodes.
    pub(crate) fn forget(&mut self, removed: &[NodeId]) {
        removed.iter().for_each(|id| self.states.remove(id));
        self.failures.retain(|node| self.graph.contains(node));
    }

    /// Frees the indexes that nothing searches any more on the operators among `former`. Other
    /// circuits may search a table or view, so its indexes stay.
    pub fn free_indexes(&self, Detached(former): Detached) {
        for id in former {
            if let Some(rows) = self.states.get(&id).and_then(|state| state.rows.as_ref())
                && matches!(self.graph.node(id).identity, Identity::Subplan(_))
            {
                let used = self.indexes_on(id);
                rows.retain_indexes(|index| used.contains(&index));
            }
        }
    }

    /// The indexes that operators search on the table or view `name`.
    pub fn indexes_used(&self, name: &str) -> Vec<Digest> {
        self.graph.find(name).map(|id| self.indexes_on(id)).unwrap_or_default()
    }

    fn indexes_on(&self, store: NodeId) -> Vec<Digest> {
        let indexes = self.indexes_of(self.graph.downstream(store)).into_iter();
        indexes.filter(|(id, _)| *id == store).map(|(_, index)| index).collect()
    }

    /// Whether it has a table or view of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.graph.find(name).is_some()
    }

    /// Whether a view reads the table or view `name`.
    pub fn is_read(&self, name: &str) -> bool {
        self.graph.find(name).is_some_and(|id| !self.graph.node(id).consumers.is_empty())
    }

    /// The tables and views that the view `name` reads directly, in alphabetical order.
    pub fn inputs(&self, name: &str) -> Result<Vec<Arc<str>>> {
        let view = self.graph.named(name)?;
        let named = |id| match &self.graph.node(id).identity {
            Identity::Named(name) if id != view => Some(name.clone()),
            _ => None,
        };
        let mut names: Vec<_> =
            self.graph.upstream(view, false).into_iter().filter_map(named).collect();
        names.sort();
        Ok(names)
    }

    /// The rows of a table or view as of the last step.
    pub fn rows(&self, name: &str) -> Result<&Relation> {
        self.require_no_failure_above(self.graph.named(name)?)?;
        self.rows_despite_failures(name)
    }

    /// Like [`rows`](Self::rows), but a view gives the rows that did not fail.
    pub fn rows_despite_failures(&self, name: &str) -> Result<&Relation> {
        self.states.get(&self.graph.named(name)?).ok_or_else(no_rows)?.relation()
    }
}
