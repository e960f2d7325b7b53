//! What a view costs: the work that its operators have done and the state that they hold.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use everview_expr::{Digest, Expr, Result};
use everview_plan::{Node, Plan, Query};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::Circuit;
use crate::explanation::Explanation;
use crate::graph::{Identity, NodeId};
use crate::instantiate::{
    gathered_digest, instantiate, join_beneath_picks, recursion_of, stored_digest,
};
use crate::operator::State;
use crate::operators::Inequality;
use crate::physical::{Physical, Sharding};
use crate::shard::{gathered_sources, post};

/// The cost of a view. What it shares with other views is counted in full for each.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// The memory held by its rows, its operators and the indexes that they probe.
    pub state_bytes: usize,
    /// The rows that its operators have taken from their inputs and their state.
    pub rows_processed: u64,
}

impl Usage {
    /// The cost of both.
    pub fn plus(self, other: Self) -> Self {
        Self {
            state_bytes: self.state_bytes + other.state_bytes,
            rows_processed: self.rows_processed + other.rows_processed,
        }
    }
}

impl Circuit {
    /// The cost of the view `name`.
    pub fn usage(&self, name: &str) -> Result<Usage> {
        let view = self.graph.named(name)?;
        let mut nodes = self.graph.upstream(view, false);
        nodes.retain(|&id| {
            id == view || matches!(self.graph.node(id).identity, Identity::Subplan(_))
        });
        Ok(self.usage_of(nodes))
    }

    /// The memory held by the operators, and by `table` with its indexes. Other tables are borrowed.
    pub(crate) fn bytes_with(&self, table: NodeId) -> usize {
        let is_own = |id: &NodeId| {
            *id == table || matches!(self.graph.node(*id).identity, Identity::Subplan(_))
        };
        let states = self.graph.ids().filter(is_own).filter_map(|id| self.states.get(&id));
        let indexes =
            |state: &State| state.rows.as_ref().map_or(0, |rows| rows.index_bytes(|_| true));
        states.map(|state| state.bytes() + indexes(state)).sum()
    }

    fn usage_of(&self, nodes: HashSet<NodeId>) -> Usage {
        let mut usage = Usage::default();
        for id in &nodes {
            usage.rows_processed += self.graph.node(*id).rows_processed.load(Ordering::Relaxed);
            usage.state_bytes += self.states.get(id).map_or(0, State::bytes);
        }
        for (store, index) in self.indexes_of(nodes) {
            let rows = self.states.get(&store).and_then(|state| state.rows.as_ref());
            usage.state_bytes += rows.map_or(0, |rows| rows.index_bytes(|id| id == index));
        }
        usage
    }

    pub(crate) fn indexes_of(&self, nodes: HashSet<NodeId>) -> HashSet<(NodeId, Digest)> {
        let stateless = State::default();
        let indexes =
            |id| self.graph.node(id).operator.indexes(self.states.get(&id).unwrap_or(&stateless));
        nodes.into_iter().flat_map(indexes).collect()
    }

    /// The operators that maintain a canonical `query`, with the state they hold.
    /// With `analyze`, each also has its work and memory, for which the query is run if no view
    /// maintains it. In a cluster those are the sums over all workers.
    pub fn explain(
        &self,
        query: &Query,
        analyze: bool,
        workers: everview_store::Workers,
    ) -> Result<Explanation> {
        let mut scratch = self.clone();
        let survey = self.survey(&query.plan)?;
        let sharding = survey.as_deref().map(Sharding::of_view);
        let Physical { plan, isolated, .. } = Physical::new(&query.plan, sharding);
        if analyze && scratch.graph.subplan(isolated.root.digest()).is_none() {
            let fields = crate::operators::numbered_fields(plan.types());
            scratch.set_survey("", survey.clone());
            scratch.define_view("", &query.plan, fields, workers)?;
        } else {
            instantiate(Arc::make_mut(&mut scratch.graph), &query.plan, sharding)?;
        }
        // A join and the picking of its columns are one operator, which is noted at the join.
        let mut operator_of: HashMap<Digest, Option<Digest>> = HashMap::default();
        for picks in
            isolated.root.subplans().into_iter().filter(|plan| join_beneath_picks(plan).is_some())
        {
            operator_of.insert(picks.node().inputs()[0].digest(), Some(picks.digest()));
            operator_of.insert(picks.digest(), None);
        }
        let annotate = |plan: &Plan| {
            let digests = isolated.pieces(plan).iter().flat_map(|piece| {
                let operator =
                    operator_of.get(&piece.digest()).copied().unwrap_or(Some(piece.digest()));
                operator.into_iter().chain([stored_digest(piece)])
            });
            let gathered = recursion_of(plan).filter(|it| it.digest() != plan.digest());
            let gathered = gathered.into_iter().flat_map(gathered_sources);
            let digests =
                digests.chain(gathered.flat_map(|it| [it.digest(), gathered_digest(&it)]));
            let nodes: Vec<_> = digests.filter_map(|d| scratch.graph.subplan(d)).collect();
            let mut notes: Vec<_> =
                nodes.iter().flat_map(|&id| scratch.graph.node(id).operator.notes()).collect();
            if survey.is_some() && plan.node().exprs().any(Expr::calls_external) {
                notes.push("each call has an exchange by its arguments".into());
            }
            if plan.is_product_with_clock() {
                notes.push("a tick that changes the clock's side touches every row".into());
            }
            if ranks_unequal_pairs(plan) {
                notes.push("it ranks every match: a change costs all the rows that it matches, not just the first".into());
            }
            let usage = analyze.then(|| scratch.usage_of(nodes.into_iter().collect()));
            (notes, usage)
        };
        let (notes, mut usages): (Vec<_>, Vec<_>) =
            plan.subplans().into_iter().map(annotate).unzip();
        if let Some(peers) = post::cluster().filter(|_| analyze) {
            let all = post::to_all(&*peers, &usages)?;
            for (at, usage) in usages.iter_mut().enumerate() {
                *usage = all.iter().filter_map(|of_worker| *of_worker.get(at)?).reduce(Usage::plus);
            }
        }
        let remarks = notes.into_iter().zip(usages).collect();
        Ok(Explanation::new(&Query { plan, ..query.clone() }, remarks))
    }
}

/// Whether `plan` keeps a few of the many matches that a join on an inequality finds for each row.
fn ranks_unequal_pairs(plan: &Plan) -> bool {
    let Node::TopK { input, partition, .. } = plan.node() else { return false };
    let mut pairs = input;
    while let Node::Map { input, .. } | Node::Exchange { input, .. } = pairs.node() {
        pairs = input;
    }
    let Node::Join { on, .. } = pairs.node() else { return false };
    !partition.is_empty() && on.iter().any(|condition| Inequality::of(condition).is_some())
}
