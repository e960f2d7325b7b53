//! Operators' state in files, so that a database opens without recomputing.
//!
//! It is only a cache. The graph is not saved: a view's plan is instantiated again, and each node
//! finds its state by its id, which follows from its subplan.

use std::collections::BTreeMap;
use std::sync::Arc;

use everview_expr::stored::{Json, from_json, to_json, unreadable};
use everview_expr::{Digest, Error, ErrorKind, Expr, Field, Result};
use everview_plan::Plan;
use everview_store::{
    CACHE_VERSION, Loader, Relation, Role, SavedRelation, SavedTrace, Saver, Trace,
};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Circuit;
use crate::failures::{Failed, FailedRow};
use crate::graph::{Identity, NodeId};
use crate::instantiate::instantiate;
use crate::operator::State;
use crate::operators::JoinBasis;
use crate::physical::Sharding;
use crate::shard::Survey;
use crate::shard::post::cluster;

/// Raise it whenever some operator's state, or the rows that some plan gives, mean something else.
const ENCODING: u32 = 5;

/// Saved operators are of use only to an engine that gives the same text.
pub fn state_version() -> String {
    format!("{} {ENCODING} {CACHE_VERSION}", env!("CARGO_PKG_VERSION"))
}

/// A relation.
#[derive(Serialize, Deserialize)]
pub struct SavedRows {
    /// The position of its layout.
    pub layout: usize,
    /// Where its rows are.
    pub rows: SavedRelation,
}

/// Saves relations together with their columns and keys.
pub struct Saving<'a> {
    /// Writes the rows.
    pub saver: &'a mut Saver,
    /// Each layout once, however many versions of a relation have it.
    pub layouts: Vec<Json>,
    /// By the address of their fields, each with a relation that keeps that in use.
    positions: HashMap<*const Field, (usize, Relation)>,
}

impl<'a> Saving<'a> {
    /// Nothing saved yet.
    pub fn new(saver: &'a mut Saver) -> Self {
        Self { saver, layouts: Vec::new(), positions: HashMap::default() }
    }

    /// Saves `rows`.
    pub fn relation(&mut self, rows: &Relation, role: Role) -> Result<SavedRows> {
        Ok(SavedRows { layout: self.layout(rows), rows: rows.save(self.saver, role)? })
    }

    /// The position of the layout of `rows`.
    pub fn layout(&mut self, rows: &Relation) -> usize {
        let (position, _) = self.positions.entry(rows.fields().as_ptr()).or_insert_with(|| {
            self.layouts.push(to_json(&(rows.fields().to_vec(), rows.unique_key().to_vec())));
            (self.layouts.len() - 1, rows.emptied())
        });
        *position
    }
}

/// Loads what a [`Saving`] saved.
pub struct Loading<'a> {
    /// Finds the rows.
    pub loader: &'a mut Loader,
    layouts: Vec<Relation>,
}

impl<'a> Loading<'a> {
    /// For relations with these `layouts`.
    pub fn new(loader: &'a mut Loader, layouts: &[Json]) -> Result<Self> {
        let empty = |layout| {
            let (fields, key): (Vec<Field>, Vec<Expr>) = from_json(layout)?;
            let mut is_sound = fields.iter().all(|field| field.ty.is_possible());
            for part in &key {
                part.walk(&mut |node| {
                    let is_there =
                        |at| fields.get(at).is_some_and(|it: &Field| it.ty == *node.ty());
                    is_sound &= node.as_column().is_none_or(is_there);
                });
            }
            is_sound.then(|| Relation::new(fields, key)).ok_or_else(|| unreadable("layout", layout))
        };
        Ok(Self { loader, layouts: layouts.iter().map(empty).collect::<Result<_>>()? })
    }

    /// A relation whose rows are read when they are needed.
    pub fn relation(&mut self, saved: &SavedRows) -> Result<Relation> {
        self.layout(saved.layout)?.load(&saved.rows, self.loader)
    }

    /// No rows, in the layout at `position`.
    pub fn layout(&self, position: usize) -> Result<Relation> {
        self.layouts.get(position).cloned().ok_or_else(not_saved)
    }
}

pub(crate) fn not_saved() -> Error {
    Error::new(ErrorKind::Storage, "some state was not saved")
}

/// Whether a state with these `rows` and so many `traces` can have come from `initial`.
fn is_like(initial: &State, rows: Option<&Relation>, traces: usize) -> bool {
    let is_laid_out = |empty: &Relation| {
        rows.is_some_and(|it| {
            it.fields() == empty.fields() && it.unique_key() == empty.unique_key()
        })
    };
    initial.traces.len() == traces && initial.rows.as_ref().is_none_or(is_laid_out)
}

/// The state of each node of a circuit that has any, by its id.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedOperators(BTreeMap<String, SavedState>);

/// A window's summaries are left out, and grow back.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedState {
    rows: Option<SavedRows>,
    traces: Vec<SavedTrace>,
    failures: Vec<(SavedFailure, i64)>,
    pub results: Option<SavedRows>,
    pub join: Option<JoinBasis>,
    /// A recursion's circuit, and why it is stalled.
    pub body: Option<(SavedOperators, Option<SavedError>)>,
    /// The node that gave a view its rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    root: Option<Digest>,
    /// A view's, on a worker of a cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    survey: Option<Arc<Survey>>,
}

#[derive(Serialize, Deserialize)]
enum SavedFailure {
    Whole(SavedError),
    Row { message: Arc<str>, digest: Digest, text: String, json: String },
}

/// Whether it is a limit that was passed, and the message.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedError(bool, String);

impl SavedError {
    pub fn of(error: &Error) -> Self {
        Self(error.kind() == ErrorKind::Limit, error.message().into())
    }

    pub fn error(&self) -> Error {
        if self.0 { Error::limit(&self.1) } else { Error::data(&self.1) }
    }
}

impl SavedFailure {
    fn of(failed: &Failed) -> Self {
        match failed {
            Failed::Whole(error) => Self::Whole(SavedError::of(error)),
            Failed::Row(row) => {
                let FailedRow { message, digest, text, json } = &**row;
                let (message, text, json) = (message.clone(), text.clone(), json.clone());
                Self::Row { message, digest: *digest, text, json }
            }
        }
    }

    fn failed(&self) -> Failed {
        match self {
            Self::Whole(error) => Failed::Whole(error.error()),
            Self::Row { message, digest, text, json } => {
                let (message, text, json) = (message.clone(), text.clone(), json.clone());
                Failed::Row(Arc::new(FailedRow { message, digest: *digest, text, json }))
            }
        }
    }
}

impl Circuit {
    /// The names of its tables, and then of its views, each after those that it reads.
    pub fn names(&self) -> (Vec<Arc<str>>, Vec<Arc<str>>) {
        let mut named = Vec::new();
        for node in self.graph.ids().map(|id| self.graph.node(id)) {
            if let Identity::Named(name) = &node.identity {
                named.push((!node.inputs.is_empty(), node.rank, name.clone()));
            }
        }
        named.sort();
        let views = named.split_off(named.partition_point(|(is_view, ..)| !is_view));
        [named, views].map(|all| all.into_iter().map(|(.., name)| name).collect()).into()
    }

    /// Saves the state of all nodes. Rows that are saved already are not written again.
    pub fn save_operators(&self, saving: &mut Saving) -> Result<SavedOperators> {
        let (mut saved, none) = (BTreeMap::new(), State::default());
        for id in self.graph.ids() {
            let failures = self.failures.at(id).map(|(it, weight)| (SavedFailure::of(it), weight));
            let failures: Vec<_> = failures.collect();
            let Some(state) = self.states.get(&id).or((!failures.is_empty()).then_some(&none))
            else {
                continue;
            };
            let State { rows, traces, summaries: _, paths, recursion, results } = state;
            let results = results.as_ref().map(|it| saving.relation(it.rows(), Role::Data));
            let node = self.graph.node(id);
            let (root, survey) = match &node.identity {
                Identity::Named(name) => (node.inputs.first(), self.surveys.get(name)),
                Identity::Subplan(_) => (None, None),
            };
            let state = SavedState {
                rows: rows.as_ref().map(|rows| saving.relation(rows, Role::Cache)).transpose()?,
                traces: traces.iter().map(|it| it.save(saving.saver)).collect::<Result<_>>()?,
                failures,
                results: results.transpose()?,
                join: paths.as_ref().map(|paths| paths.basis.clone()),
                body: recursion.as_ref().map(|recursion| recursion.save(saving)).transpose()?,
                root: root.map(|root| root.0),
                survey: survey.cloned(),
            };
            saved.insert(id.0.to_string(), state);
        }
        Ok(SavedOperators(saved))
    }

    /// Adds the view `name` as [`define_view`](Self::define_view) would, but with the state that
    /// was `saved` when all that it reads had the rows that it has now. Fails if some is missing.
    pub fn load_view(
        &mut self,
        name: &str,
        plan: &Plan,
        saved: &SavedOperators,
        loading: &mut Loading,
    ) -> Result<()> {
        let view = saved.0.get(&NodeId::named(name).0.to_string()).ok_or_else(not_saved)?;
        let survey = view.survey.as_deref();
        if cluster().is_some_and(|peers| !survey.is_some_and(|survey| survey.suits(&*peers))) {
            return Err(not_saved());
        }
        let sharding = survey.map(Sharding::of_view);
        let (root, new_nodes) = instantiate(Arc::make_mut(&mut self.graph), plan, sharding)?;
        self.load_nodes(new_nodes, saved, loading)?;
        self.set_survey(name, view.survey.clone());
        let rows =
            view.rows.as_ref().filter(|_| view.root == Some(root.0)).ok_or_else(not_saved)?;
        self.add_named(name, loading.relation(rows)?, vec![root]);
        Ok(())
    }

    pub(crate) fn load_nodes(
        &mut self,
        nodes: impl IntoIterator<Item = NodeId>,
        saved: &SavedOperators,
        loading: &mut Loading,
    ) -> Result<()> {
        for id in nodes {
            let operator = &self.graph.node(id).operator;
            let initial = operator.initial_state();
            let keeps_state = initial.is_some();
            let Some(saved) = saved.0.get(&id.0.to_string()) else {
                if keeps_state {
                    return Err(not_saved());
                }
                continue;
            };
            let failures = saved.failures.iter().map(|(it, weight)| (id, it.failed(), *weight));
            self.failures.add(Mutex::new(failures.collect()))?;
            let rows = saved.rows.as_ref().map(|rows| loading.relation(rows)).transpose()?;
            if initial.is_some_and(|it| !is_like(&it, rows.as_ref(), saved.traces.len())) {
                return Err(not_saved());
            }
            if keeps_state || rows.is_some() {
                let traces = saved.traces.iter().map(|trace| Trace::load(trace, loading.loader));
                let mut state =
                    State { rows, traces: traces.collect::<Result<_>>()?, ..State::default() };
                operator.load(&mut state, saved, loading)?;
                self.states.insert(id, state);
            }
        }
        Ok(())
    }
}
