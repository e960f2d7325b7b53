//! Chooses paths: always next the linked input that is expected to give the fewest rows.

use std::sync::Arc;

use everview_expr::Result;
use everview_store::{Relation, Workers};
use foldhash::HashMap;

use super::conditions::Conditions;
use super::path::{Path, PathBuilder};
use super::seek::Limits;
use super::statistics::Statistics;
use crate::probe::{Indexed, KeyColumn, OrderedBy, Probe};

/// Up to this many rows for a key, reading them all costs less than keeping them in order.
pub(super) const SMALL_GROUP: f64 = 64.0;

pub(super) struct Planner<'a> {
    inputs: &'a [Indexed],
    conditions: &'a Conditions,
    pub statistics: Vec<Statistics>,
    /// Whether groups that looked small have turned out not to be.
    pub always_seeks: bool,
    probes: HashMap<(usize, Vec<KeyColumn>, Option<OrderedBy>), Arc<Probe>>,
}

/// An input's turn in a path.
struct Turn {
    input: usize,
    /// Its columns that equal an earlier input's, each with its class.
    links: Vec<(usize, usize)>,
    limits: Option<Limits>,
    /// Whether it has limits that did not seem worth an index.
    could_seek: bool,
    fanout: f64,
}

impl<'a> Planner<'a> {
    pub fn new(
        inputs: &'a [Indexed],
        conditions: &'a Conditions,
        relations: &[Relation],
    ) -> Result<Self> {
        let statistics =
            inputs.iter().zip(relations).map(|(input, rows)| Statistics::gather(input, rows));
        Ok(Self::knowing(inputs, conditions, statistics.collect::<Result<_>>()?))
    }

    pub fn knowing(
        inputs: &'a [Indexed],
        conditions: &'a Conditions,
        statistics: Vec<Statistics>,
    ) -> Self {
        Self { inputs, conditions, statistics, always_seeks: false, probes: HashMap::default() }
    }

    /// The path of each input.
    pub fn paths(&mut self) -> Result<Vec<Path>> {
        (0..self.inputs.len()).map(|input| self.path_from(input)).collect()
    }

    pub fn path_from(&mut self, first: usize) -> Result<Path> {
        let mut path = PathBuilder::new(self.conditions, first);
        for turn in self.order_from(first)? {
            let (probe, links) = self.probe(&turn);
            path.then(turn.input, probe, &links, turn.limits, turn.could_seek, turn.fanout);
        }
        Ok(path.finish())
    }

    /// The input to read whole in a backfill. Unless `indexes_exist`, building them counts too.
    pub fn cheapest_start(
        &mut self,
        relations: &[Relation],
        indexes_exist: bool,
        workers: Workers,
    ) -> Result<usize> {
        /// The cost of a row found or indexed, against that of one scanned.
        const SCATTERED_ROW: f64 = 8.0;
        let mut best = (f64::INFINITY, 0);
        for first in 0..self.inputs.len() {
            let (mut cost, mut rows) = (self.statistics[first].stored, self.statistics[first].rows);
            for turn in self.order_from(first)? {
                let search = if turn.limits.is_some() { SCATTERED_ROW } else { 1.0 };
                let found = SCATTERED_ROW * distance(&relations[turn.input], workers);
                cost += rows * (search + found * turn.fanout);
                rows *= turn.fanout;
                if !indexes_exist && !relations[turn.input].has_index(&self.probe(&turn).0.index) {
                    let Statistics { stored, rows, .. } = self.statistics[turn.input];
                    cost += stored + search * SCATTERED_ROW * rows;
                }
            }
            if cost < best.0 {
                best = (cost, first);
            }
        }
        Ok(best.1)
    }

    fn order_from(&mut self, first: usize) -> Result<Vec<Turn>> {
        let conditions = self.conditions;
        // For each class that has a value so far, the most distinct values that it could take.
        let mut domains: Vec<Option<f64>> = vec![None; conditions.classes.len()];
        let mut joined = vec![false; self.inputs.len()];
        let (mut order, mut last) = (Vec::new(), first);
        loop {
            joined[last] = true;
            for &(class, column) in &conditions.memberships[last] {
                let distinct =
                    self.statistics[last].distinct(&[column - conditions.starts[last]])?;
                domains[class] = Some(domains[class].unwrap_or(0.0).max(distinct));
            }
            let waiting = (0..self.inputs.len()).filter(|&input| !joined[input]);
            let turns = waiting
                .map(|input| self.turn(input, &domains, &joined, first))
                .collect::<Result<Vec<_>>>()?;
            let is_product =
                |turn: &Turn| turn.links.is_empty() && turn.limits.is_none() && turn.fanout > 1.0;
            let cheaper = |a: &Turn, b: &Turn| {
                is_product(a).cmp(&is_product(b)).then(a.fanout.total_cmp(&b.fanout))
            };
            let Some(turn) = turns.into_iter().min_by(cheaper) else { return Ok(order) };
            last = turn.input;
            order.push(turn);
        }
    }

    fn turn(
        &mut self,
        input: usize,
        domains: &[Option<f64>],
        joined: &[bool],
        first: usize,
    ) -> Result<Turn> {
        let start = self.conditions.starts[input];
        let memberships = self.conditions.memberships[input].iter();
        let linked = memberships.filter(|(class, _)| domains[*class].is_some());
        let mut links: Vec<_> = linked.map(|&(class, column)| (column - start, class)).collect();
        links.sort_unstable();
        let statistics = &mut self.statistics[input];
        let columns: Vec<usize> = links.iter().map(|&(column, _)| column).collect();
        let own = if links.is_empty() { 1.0 } else { statistics.distinct(&columns)? };
        let values = links.iter().filter_map(|&(_, class)| domains[class]).fold(own, f64::max);
        let is_worth_seeking = (self.always_seeks && statistics.key_within(&columns).is_none())
            || statistics.rows / own > if links.is_empty() { 1.0 } else { SMALL_GROUP };
        let possible = Limits::choose(self.conditions, input, joined, first);
        let limits = possible.filter(|_| is_worth_seeking);
        let fanout = statistics.rows / values;
        Ok(Turn {
            input,
            links,
            limits,
            could_seek: possible.is_some() && !is_worth_seeking,
            fanout: limits.map_or(fanout, |limits| limits.passing(fanout)),
        })
    }

    /// The probe for `turn`, and the links that its key is made of. A declared key is enough, and
    /// its index is there already.
    fn probe(&mut self, turn: &Turn) -> (Arc<Probe>, Vec<(usize, usize)>) {
        let columns: Vec<usize> = turn.links.iter().map(|&(column, _)| column).collect();
        let key = self.statistics[turn.input].key_within(&columns).unwrap_or(&columns);
        let link = |column: &usize| turn.links.iter().find(|link| link.0 == *column).copied();
        let links: Vec<_> = key.iter().filter_map(link).collect();
        let key_column = |&(column, class): &(usize, usize)| KeyColumn {
            column,
            nulls_match: self.conditions.classes[class].nulls_match,
        };
        let ordered = turn.limits.map(|limits| limits.index(self.conditions.starts[turn.input]));
        let entry =
            self.probes.entry((turn.input, links.iter().map(key_column).collect(), ordered));
        let probe = entry.or_insert_with_key(|(input, key, _)| {
            let is_outside_key = |column| key.iter().all(|key| key.column != column);
            Arc::new(self.inputs[*input].probe(key, ordered, is_outside_key))
        });
        (probe.clone(), links)
    }
}

/// How many times as much it costs to fetch a row of `relation` as if that were small. The larger
/// it is, the likelier each row is to miss the processor's caches, and then to need a page of its
/// own from a file.
fn distance(relation: &Relation, workers: Workers) -> f64 {
    const CACHED_ROWS: f64 = 250_000.0;
    let halves_of_limit = relation.bytes() / workers.working_bytes() / 4;
    (relation.entries() as f64 / CACHED_ROWS).clamp(1.0, 4.0) + 8.0 * halves_of_limit.min(8) as f64
}
