//! A query's operators, as text or one by one.

use std::sync::Arc;

use everview_expr::{Digest, Expr, Result};
use everview_plan::{Node, Plan, Query, lines, print};
use everview_store::Workers;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::instantiate::{
    gathered_digest, instantiate, join_beneath_picks, recursion_of, stored_digest,
};
use crate::operators::{Inequality, numbered_fields};
use crate::physical::{Physical, Sharding};
use crate::shard::{gathered_sources, post};
use crate::{Circuit, Usage};

/// What [`Circuit::explain`] finds.
#[derive(Serialize, Deserialize)]
pub struct Explanation {
    text: String,
    operators: Vec<Explained>,
}

/// One operator of an [`Explanation`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Explained {
    /// What it computes.
    pub line: String,
    /// The positions of its inputs among the operators.
    pub inputs: Vec<usize>,
    /// The state that it holds, and what makes a change dear.
    pub notes: Vec<String>,
    /// Its cost, if that was asked for.
    pub usage: Option<Usage>,
}

impl Explanation {
    /// For a lowered `query`, given the notes and the cost of each of its subplans in turn.
    fn new(query: &Query, remarks: Vec<(Vec<String>, Option<Usage>)>) -> Self {
        let (plans, lines) = (query.plan.subplans(), lines(&query.plan));
        let position: HashMap<Digest, usize> =
            plans.iter().map(|it| it.digest()).zip(0..).collect();
        let explained = |(plan, (notes, usage)): (&Plan, _)| {
            let inputs = plan.node().inputs().iter().map(|it| position[&it.digest()]).collect();
            Explained { line: lines[&plan.digest()].clone(), inputs, notes, usage }
        };
        let operators: Vec<_> = plans.into_iter().zip(remarks).map(explained).collect();
        let text = print(query, &|plan| {
            let Explained { notes, usage, .. } = &operators[position[&plan.digest()]];
            let cost = usage.map(|Usage { state_bytes, rows_processed }| {
                format!("{rows_processed} rows processed, {state_bytes} bytes")
            });
            notes.iter().chain(&cost).map(|note| format!("  [{note}]")).collect()
        });
        Self { text, operators }
    }

    /// One operator to a line.
    pub fn text(&self) -> String {
        self.text.clone()
    }

    /// Each operator once, after its inputs.
    pub fn operators(&self) -> Vec<Explained> {
        self.operators.clone()
    }
}

impl Circuit {
    /// The operators that maintain a canonical `query`, with the state they hold.
    /// With `analyze`, each also has its work and memory, for which the query is run if no view
    /// maintains it. In a cluster those are the sums over all workers.
    pub fn explain(&self, query: &Query, analyze: bool, workers: Workers) -> Result<Explanation> {
        let mut scratch = self.clone();
        let survey = self.survey(&query.plan)?;
        let sharding = survey.as_deref().map(Sharding::of_view);
        let Physical { plan, isolated, .. } = Physical::new(&query.plan, sharding);
        if analyze && scratch.graph.subplan(isolated.root.digest()).is_none() {
            let fields = numbered_fields(plan.types());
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
