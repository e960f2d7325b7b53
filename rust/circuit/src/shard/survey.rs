//! What the workers agree on before they shard a plan, so that all give it the same exchanges.
//!
//! A view keeps its survey, and saves it with its state: the same survey gives the same operators.

use std::collections::BTreeMap;
use std::sync::Arc;

use everview_expr::{Digest, Expr, Field, Result};
use everview_plan::{CLOCK, Node, Plan};
use everview_store::peers::Peers;
use everview_store::{Relation, hash_rows};
use serde::{Deserialize, Serialize};

use super::{Size, Spread, post};
use crate::Circuit;
use crate::graph::NodeId;
use crate::lower::lower;
use crate::probe::Indexed;

const SAMPLE_ROWS: usize = 2048;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Survey {
    pub rank: usize,
    pub workers: usize,
    /// Of the canonical plan.
    plan: Digest,
    /// The columns that each table with a primary key is dealt by.
    keys: BTreeMap<String, Vec<String>>,
    /// For the scans of a plan that has a join, and the maps just above those.
    samples: BTreeMap<Digest, Sample>,
}

/// Counts that add up over the workers.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Sample {
    stored: u64,
    /// An estimate of those that pass the filter.
    passing: u64,
    /// The pairs of rows that were compared, and for each column those that were identical.
    pairs: u64,
    meetings: Vec<u64>,
}

impl Sample {
    fn of(source: &Indexed, rows: &Relation) -> Result<Self> {
        let stored = rows.entries() as u64;
        let sample = source.sample(rows, SAMPLE_ROWS)?.filter(|(sample, _)| !sample.is_empty());
        let Some((sample, passed)) = sample else {
            return Ok(Self {
                stored,
                passing: stored,
                pairs: 0,
                meetings: vec![0; source.width()],
            });
        };
        let pairs = |rows: usize| (rows * (rows - 1)) as u64;
        let meetings = |column| {
            let mut hashes = hash_rows(std::slice::from_ref(column), sample.len())?;
            hashes.sort_unstable();
            Ok(hashes.chunk_by(u32::eq).map(|same| pairs(same.len())).sum())
        };
        Ok(Self {
            stored,
            passing: (stored as f64 * (passed as f64).max(0.5) / sample.len() as f64).ceil() as u64,
            pairs: pairs(sample.len()),
            meetings: sample.columns.iter().map(meetings).collect::<Result<_>>()?,
        })
    }

    fn add(&mut self, other: Self) {
        self.stored += other.stored;
        self.passing += other.passing;
        self.pairs += other.pairs;
        self.meetings.resize(other.meetings.len(), 0);
        self.meetings.iter_mut().zip(other.meetings).for_each(|(sum, more)| *sum += more);
    }

    fn is_like(&self, other: &Self) -> bool {
        self.stored <= 2 * other.stored && other.stored <= 2 * self.stored
    }
}

impl Survey {
    /// Whether it was made by this one of these workers.
    pub fn suits(&self, peers: &dyn Peers) -> bool {
        (self.rank, self.workers) == (peers.rank(), peers.count())
    }

    pub(super) fn spread_of(&self, table: &str, scanned: &[Field]) -> Spread {
        let position = |name: &String| scanned.iter().position(|field| field.name == *name);
        let key: Option<Vec<usize>> =
            self.keys.get(table).and_then(|key| key.iter().map(position).collect());
        key.map_or(Spread::UNKNOWN, |key| Spread::by(&key))
    }

    /// `None` unless `plan` was sampled, and its table had rows.
    pub(super) fn size_of(&self, plan: &Plan) -> Option<Size> {
        if matches!(plan.node(), Node::Scan { name, .. } if name == CLOCK) {
            return Some(Size::exactly(1, plan.width()));
        }
        let sample = self.samples.get(&plan.digest()).filter(|sample| sample.stored > 0)?;
        let (stored, pairs) = (sample.stored as f64, sample.pairs.max(1) as f64);
        // A row meets as large a share of the others in the sample as in the whole.
        let distinct = |&meetings: &u64| stored / (1.0 + (stored - 1.0) * meetings as f64 / pairs);
        Some(Size {
            rows: sample.passing as f64,
            unfiltered: stored,
            distinct: sample.meetings.iter().map(distinct).collect(),
            is_known: true,
        })
    }
}

impl Circuit {
    /// The survey for a canonical `plan`, unless this is no worker among several. It takes an
    /// exchange if the plan has a join, and no view has that plan.
    pub(crate) fn survey(&self, plan: &Plan) -> Result<Option<Arc<Survey>>> {
        let Some(peers) = post::cluster() else { return Ok(None) };
        let mut keys = BTreeMap::new();
        for (name, _) in plan.sources() {
            let rows = self.rows_despite_failures(&name)?;
            let column = |part: &Expr| Some(rows.fields()[part.as_column()?].name.clone());
            let key: Option<Vec<String>> = rows.unique_key().iter().map(column).collect();
            keys.extend(key.filter(|key| !key.is_empty()).map(|key| (name, key)));
        }
        let samples = match self.surveys.values().find(|survey| survey.plan == plan.digest()) {
            Some(survey) => survey.samples.clone(),
            None => self.samples(&lower(plan), &*peers)?,
        };
        let (rank, workers, plan) = (peers.rank(), peers.count(), plan.digest());
        Ok(Some(Arc::new(Survey { rank, workers, plan, keys, samples })))
    }

    fn samples(&self, lowered: &Plan, peers: &dyn Peers) -> Result<BTreeMap<Digest, Sample>> {
        let (plans, mut all) = (lowered.subplans(), BTreeMap::<Digest, Sample>::new());
        if !plans.iter().any(|it| matches!(it.node(), Node::Join { .. } | Node::OuterJoin { .. })) {
            return Ok(all);
        }
        let mut own = Vec::new();
        for plan in plans.into_iter().filter(|it| !it.node().exprs().any(Expr::calls_external)) {
            let (scan, filter, project) = match plan.node() {
                Node::Map { input, filter, project } => (input, filter.clone(), project.clone()),
                _ => (plan, Vec::new(), plan.columns()),
            };
            if let Node::Scan { name, columns } = scan.node() {
                let source = Indexed::new(NodeId::named(name), columns, filter, project);
                own.push((plan.digest(), Sample::of(&source, self.rows_despite_failures(name)?)?));
            }
        }
        for (plan, sample) in post::to_all(peers, &own)?.into_iter().flatten() {
            all.entry(plan).or_default().add(sample);
        }
        // Views then make the same choices for the same parts, and so can share them.
        for (plan, sample) in &mut all {
            let mut earlier = self.surveys.values().filter_map(|survey| survey.samples.get(plan));
            if let Some(earlier) = earlier.find(|earlier| earlier.is_like(sample)) {
                sample.clone_from(earlier);
            }
        }
        Ok(all)
    }
}
