//! Queries that are run once, where their rows are.

use std::sync::Arc;

use everview_circuit::{self as local, Explanation, Index, SizeCheck};
use everview_expr::Result;
use everview_plan::{Plan, Query};
use everview_store::{self as store, Workers};
use serde::{Deserialize, Serialize};

use super::circuit::{Operators, Shards};
use super::functions::ShippedPlan;
use super::indexes::SentIndexes;
use super::spool::Made;
use super::{Circuit, Relation, Spool};
use crate::cluster::{Procedures, Sent, Site, Slot};

/// The indexes that a query may search, by the name that it reads their rows by.
pub(crate) type Indexes = Vec<(String, Arc<[Arc<Index>]>)>;

/// Rows that a circuit lacks, or has an older version of.
type Tables = [(String, Relation)];

impl Circuit {
    /// The rows of a canonical `plan`, with positive weights. If there are no `tables`, it reads
    /// whatever state views keep for parts of the plan. Workers do not `check`.
    pub fn query(
        &self,
        plan: &Plan,
        indexes: Indexes,
        tables: &Tables,
        check: Option<SizeCheck>,
        workers: Workers,
    ) -> Result<Spool> {
        let is_here = |(source, _): &(String, _)| {
            tables.iter().any(|(name, rows)| name == source && rows.local().is_some())
        };
        match self.there.as_ref().filter(|_| !plan.sources().iter().all(is_here)) {
            Some(shards) => {
                shards.answer(self.asking(shards, plan, &indexes, tables)?, None, &indexes)
            }
            None => {
                let circuit = self.here.searching(indexes).checking(check);
                answer(&circuit, plan, held_here(tables), workers).map(Spool::from)
            }
        }
    }

    /// The rows of the `plan` of the view `name`, from nothing but `tables`. Fails if the view leaves
    /// out other rows than those on which the plan fails.
    pub fn recheck(
        &self,
        name: &str,
        plan: &Plan,
        tables: &Tables,
        workers: Workers,
    ) -> Result<Spool> {
        let none = &Indexes::new();
        match &self.there {
            Some(shards) => {
                shards.answer(self.asking(shards, plan, none, tables)?, Some(name), none)
            }
            None => self.here.recheck(name, plan, held_here(tables), workers).map(Spool::from),
        }
    }

    /// The operators that maintain a canonical `query`, which also reads `tables` that it lacks.
    pub fn explain(
        &self,
        query: &Query,
        analyze: bool,
        (indexes, tables): (Indexes, &Tables),
        workers: Workers,
    ) -> Result<Explanation> {
        let Some(shards) = &self.there else {
            return explained(
                self.here.searching(indexes),
                query,
                analyze,
                held_here(tables),
                workers,
            );
        };
        let question = self.asking(shards, &query.plan, &indexes, tables)?;
        Ok(shards.cluster.all(explain, (question, Sent(query.clone()), analyze))?.swap_remove(0))
    }

    fn asking(
        &self,
        shards: &Shards,
        plan: &Plan,
        indexes: &Indexes,
        tables: &Tables,
    ) -> Result<Question> {
        let table =
            |(name, rows): &(String, Relation)| Ok((name.clone(), rows.on(&shards.cluster)?.1));
        Ok(Question {
            circuit: shards.slot.clone(),
            plan: ShippedPlan::of(plan, self.here.functions())?,
            indexes: indexes
                .iter()
                .map(|(name, all)| (name.clone(), SentIndexes::of(all)))
                .collect(),
            tables: tables.iter().map(table).collect::<Result<_>>()?,
        })
    }
}

impl Shards {
    fn answer(&self, question: Question, view: Option<&str>, indexes: &Indexes) -> Result<Spool> {
        let slot = self.cluster.slot();
        let answers =
            self.cluster.all(answer_shard, (slot.clone(), question, view.map(String::from)))?;
        for (at, index) in indexes.iter().flat_map(|(_, all)| all.iter()).enumerate() {
            let work = answers.iter().map(|(_, work)| work[at]);
            let (searches, found) = work.fold((0, 0), |sum, own| (own.0.max(sum.0), sum.1 + own.1));
            index.count_work(searches, found);
        }
        Spool::made(&self.cluster, slot, None, answers.into_iter().map(|(made, _)| made))
    }
}

fn held_here(tables: &Tables) -> impl Iterator<Item = (&str, &store::Relation)> {
    tables.iter().filter_map(|(name, rows)| Some((&**name, rows.local()?)))
}

fn answer<'a>(
    circuit: &local::Circuit,
    plan: &Plan,
    tables: impl Iterator<Item = (&'a str, &'a store::Relation)>,
    workers: Workers,
) -> Result<store::Spool> {
    let mut tables = tables.peekable();
    match tables.peek() {
        None => circuit.query(plan, workers),
        Some(_) => circuit.recompute(plan, tables, workers),
    }
}

fn explained<'a>(
    mut circuit: local::Circuit,
    query: &Query,
    analyze: bool,
    tables: impl Iterator<Item = (&'a str, &'a store::Relation)>,
    workers: Workers,
) -> Result<Explanation> {
    tables.for_each(|(name, rows)| circuit.add_table(name, rows.clone()));
    circuit.explain(query, analyze, workers)
}

#[derive(Serialize, Deserialize)]
struct Question {
    circuit: Operators,
    plan: ShippedPlan,
    indexes: Vec<(String, SentIndexes)>,
    tables: Vec<(String, Slot<store::Relation>)>,
}

/// A [`Question`] as a worker has it.
struct Asked {
    circuit: local::Circuit,
    plan: Plan,
    indexes: Indexes,
    tables: Vec<(String, Relation)>,
}

impl Question {
    fn asked_of(self, site: &Site) -> Result<Asked> {
        let indexes =
            Vec::from_iter(self.indexes.into_iter().map(|(name, all)| (name, all.indexes())));
        let tables =
            self.tables.into_iter().map(|(name, rows)| Ok((name, site.get(&rows)?.into())));
        Ok(Asked {
            circuit: site.get(&self.circuit)?.searching(indexes.clone()),
            plan: self.plan.revived(site)?,
            indexes,
            tables: tables.collect::<Result<_>>()?,
        })
    }
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(answer_shard).add(explain);
}

/// Gives the rows, and the [work](Index::work) of each index.
fn answer_shard(
    site: &Site,
    (slot, question, view): (Slot<store::Spool>, Question, Option<String>),
) -> Result<(Made, Vec<(u64, u64)>)> {
    let Asked { circuit, plan, indexes, tables } = question.asked_of(site)?;
    let rows = match view {
        Some(view) => circuit.recheck(&view, &plan, held_here(&tables), site.workers)?,
        None => answer(&circuit, &plan, held_here(&tables), site.workers)?,
    };
    let work = indexes.iter().flat_map(|(_, all)| all.iter()).map(|index| index.work());
    Ok((site.hand_over(&slot, rows)?, work.collect()))
}

fn explain(
    site: &Site,
    (question, Sent(query), analyze): (Question, Sent<Query>, bool),
) -> Result<Explanation> {
    let Asked { circuit, plan, tables, .. } = question.asked_of(site)?;
    explained(circuit, &Query { plan, ..query }, analyze, held_here(&tables), site.workers)
}
