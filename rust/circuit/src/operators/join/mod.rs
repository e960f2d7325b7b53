//! The inner join of any number of inputs, as a delta join.
//!
//! With `Iₖ` an input before the step and `I′ₖ` after it,
//! `Δout = Σₖ I′₁ ⋈ … ⋈ I′ₖ₋₁ ⋈ ΔIₖ ⋈ Iₖ₊₁ ⋈ … ⋈ Iₙ`.
//!
//! Each input has a *path*: the order in which its changed rows probe the others. A backfill
//! follows the cheapest path with all the rows of its first input.
//!
//! State: indexes of the inputs, and no intermediate result. Cost: the rows met along a path.

mod basis;
mod conditions;
mod path;
mod planner;
mod seek;
mod statistics;

use std::sync::Arc;

use everview_expr::{Digest, Error, Expr, Result};
use everview_store::{Batch, Relation, Workers, multiply_weights, take_all};

pub(crate) use self::basis::JoinBasis;
use self::conditions::Conditions;
pub(crate) use self::conditions::{
    Conditions as JoinConditions, Inequality, column_equality, order_comparison,
};
use self::path::Path;
use self::planner::Planner;
use crate::graph::NodeId;
use crate::operator::{Fill, Operator, State, Step};
use crate::probe::Indexed;
use crate::saved::{Loading, SavedState, not_saved};
use crate::stream::Stream;

const MOST_INPUTS: usize = 256;

pub(crate) struct Join {
    inputs: Vec<Indexed>,
    conditions: Conditions,
}

/// The path of each input, and what they were chosen from.
pub(crate) struct JoinPaths {
    paths: Vec<Path>,
    pub basis: JoinBasis,
}

impl JoinPaths {
    /// Views are often defined on empty tables, so paths are chosen again after tenfold growth.
    fn suits(&self, relations: &[Relation]) -> bool {
        self.basis
            .sizes
            .iter()
            .zip(relations)
            .all(|(size, rows)| rows.entries() <= 10 * size.max(&10))
    }

    fn should_seek(&self, relations: &[Relation]) -> bool {
        self.paths.iter().any(|path| path.should_seek(relations))
    }

    fn build_indexes(&self, relations: &[Relation], workers: Workers) -> Result<()> {
        let mut probes: Vec<_> = self.paths.iter().flat_map(Path::probes).collect();
        probes.sort_by_key(|(_, probe)| (probe.store, probe.index.id()));
        probes.dedup_by_key(|(_, probe)| (probe.store, probe.index.id()));
        probes.iter().try_for_each(|(input, probe)| probe.build_index(&relations[*input], workers))
    }
}

impl Join {
    /// No condition can fail, and those that equate two inputs compare bare columns bitwise.
    /// `output` picks from the columns of all inputs.
    pub fn new(inputs: Vec<Indexed>, on: &[Expr], output: Vec<usize>) -> Result<Self> {
        if inputs.len() > MOST_INPUTS {
            return Err(Error::limit(format!(
                "cannot join more than {MOST_INPUTS} tables at once"
            )));
        }
        Ok(Self { conditions: Conditions::new(&inputs, on, output), inputs })
    }

    fn plan_all(
        &self,
        planner: &mut Planner,
        relations: &[Relation],
        workers: Workers,
    ) -> Result<Arc<JoinPaths>> {
        let (paths, sizes) = (planner.paths()?, relations.iter().map(Relation::entries).collect());
        let paths = JoinPaths { paths, basis: JoinBasis::new(sizes, planner) };
        paths.build_indexes(relations, workers)?;
        Ok(Arc::new(paths))
    }
}

impl Operator for Join {
    fn initial_state(&self) -> Option<State> {
        Some(State::default())
    }

    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        state: &mut State,
        changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        let current = self.inputs.iter().map(|input| step.current(input.store).cloned());
        let current = current.collect::<Result<Vec<_>>>()?;
        let plan = match &state.paths {
            Some(plan) if plan.suits(&current) && !plan.should_seek(&current) => plan,
            former => {
                let mut planner = Planner::new(&self.inputs, &self.conditions, &current)?;
                planner.always_seeks = former
                    .as_ref()
                    .is_some_and(|plan| plan.basis.always_seeks || plan.should_seek(&current));
                state.paths.insert(self.plan_all(&mut planner, &current, step.workers)?)
            }
        };
        let mut output = Vec::new();
        for (changed, change) in changes.into_iter().enumerate().filter(|(_, c)| !c.is_empty()) {
            let change = change.netted()?;
            if change.is_large() {
                // Otherwise the next small change to another input would pay for them.
                plan.build_indexes(&current, step.workers)?;
            }
            let version = |input: usize| match input < changed {
                true => Ok(&current[input]),
                false => step.old(self.inputs[input].store),
            };
            output.push(plan.paths[changed].follow(
                change,
                &version,
                true,
                step.reporter,
                step.workers,
            )?);
        }
        Ok(Stream::chain(output))
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &mut State) -> Result<Stream<'a>> {
        let relations = self.inputs.iter().map(|input| fill.relation(input.store));
        let relations = relations.collect::<Result<Vec<_>>>()?;
        let (keep, workers) = (fill.keeps_state(), fill.workers());
        let mut planner = Planner::new(&self.inputs, &self.conditions, &relations)?;
        if keep && state.paths.is_none() {
            state.paths = Some(self.plan_all(&mut planner, &relations, workers)?);
        }
        let first = planner.cheapest_start(&relations, keep, workers)?;
        let (path, rows) = (planner.path_from(first)?, fill.input(first)?);
        path.follow(rows, &|input| Ok(&relations[input]), keep, fill.reporter(), workers)
    }

    fn load(&self, state: &mut State, saved: &SavedState, _: &mut Loading) -> Result<()> {
        let basis = saved.join.clone().ok_or_else(not_saved)?;
        let mut planner = Planner::knowing(&self.inputs, &self.conditions, basis.statistics());
        planner.always_seeks = basis.always_seeks;
        let paths = planner.paths()?;
        state.paths = Some(Arc::new(JoinPaths { paths, basis }));
        Ok(())
    }

    fn indexes(&self, state: &State) -> Vec<(NodeId, Digest)> {
        let probes = state.paths.iter().flat_map(|plan| &plan.paths).flat_map(Path::probes);
        probes.map(|(_, probe)| (probe.store, probe.index.id())).collect()
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = vec!["state: indexes of its inputs".to_owned()];
        if self.conditions.is_a_product() {
            notes.push("no index links some inputs: a change to one reads all of another".into());
        } else if self.conditions.filters_pairs() {
            notes.push("a condition is checked on every pair that the indexes find".into());
        }
        if !self.conditions.inequalities.is_empty() {
            notes.push("a new row reads every row in its range".into());
        }
        notes
    }
}

/// The columns of `left` at `probes` beside those of `found`, with the product of their weights.
pub(super) fn paired(left: &Batch, probes: &[u32], found: Batch) -> Result<Batch> {
    let mut columns = take_all(&left.columns, probes)?;
    columns.extend(found.columns);
    if left.is_surely_ones() {
        return Ok(Batch::new(columns, found.weights));
    }
    let mut weights = Vec::with_capacity(probes.len());
    for (&probe, &weight) in probes.iter().zip(&found.weights) {
        weights.push(multiply_weights(left.weights[probe as usize], weight)?);
    }
    Ok(Batch::new(columns, weights))
}
