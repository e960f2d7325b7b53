//! When each exchange happens. All workers must agree on that, or they would wait for ever.
//!
//! Exchanges that do not depend on each other share a *round*. The rounds follow from the graph's
//! edges alone: not from the rows, nor from ranks, which depend on a circuit's history.

use std::sync::Arc;

use everview_expr::{Error, Result};
use everview_store::peers::Peers;
use everview_store::{Spool, Workers};
use foldhash::{HashMap, HashSet};

use super::post;
use crate::graph::{Graph, NodeId};

pub(crate) struct Rounds<'a> {
    graph: &'a Graph,
    peers: Arc<dyn Peers>,
    /// How many rounds must be over before each node can run.
    waits: HashMap<NodeId, usize>,
    exchanges: Vec<Vec<NodeId>>,
}

fn is_exchange(graph: &Graph, id: NodeId) -> bool {
    graph.node(id).operator.as_exchange().is_some()
}

impl<'a> Rounds<'a> {
    /// For a job in which just these `nodes` run.
    pub fn of(graph: &'a Graph, nodes: HashSet<NodeId>, peers: Arc<dyn Peers>) -> Self {
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by_cached_key(|&id| graph.node(id).rank);
        let (mut waits, mut exchanges) = (HashMap::default(), Vec::<Vec<NodeId>>::new());
        for id in nodes {
            let after = |&input| Some(waits.get(&input)? + usize::from(is_exchange(graph, input)));
            let round: usize = graph.node(id).inputs.iter().filter_map(after).max().unwrap_or(0);
            waits.insert(id, round);
            if is_exchange(graph, id) {
                exchanges.resize(exchanges.len().max(round + 1), Vec::new());
                exchanges[round].push(id);
            }
        }
        exchanges.iter_mut().for_each(|round| round.sort_unstable());
        Self { graph, peers, waits, exchanges }
    }

    /// The exchanges of each round.
    pub fn exchanges(&self) -> &[Vec<NodeId>] {
        &self.exchanges
    }

    /// Holds a round with the rows that this worker has `sent` to each exchange. Gives what arrived
    /// at those to which any worker sent a row.
    pub fn hold(
        &self,
        sent: Vec<(NodeId, Spool)>,
        workers: Workers,
    ) -> Result<Vec<(NodeId, Spool)>> {
        let ids: Vec<NodeId> = sent.iter().map(|&(id, _)| id).collect();
        let with_route = |(id, rows)| Some((self.graph.node(id).operator.as_exchange()?, rows));
        let sent = sent.into_iter().map(with_route).collect::<Option<_>>();
        let sent = sent.ok_or_else(|| Error::internal("only exchanges send rows"))?;
        let arrived = ids.into_iter().zip(post::deliver(&*self.peers, sent, workers)?);
        Ok(arrived.filter_map(|(id, rows)| Some((id, rows?))).collect())
    }
}

/// The rounds of a step. One is skipped if every worker knows that no change can reach it.
pub(crate) struct StepRounds<'a> {
    rounds: Rounds<'a>,
    held: usize,
    /// The nodes that may have a changed input on some worker.
    reached: HashSet<NodeId>,
    sent: HashMap<NodeId, Spool>,
}

impl<'a> StepRounds<'a> {
    pub fn new(graph: &'a Graph, changed: &[NodeId], peers: Arc<dyn Peers>) -> Self {
        let rounds = Rounds::of(graph, graph.readers(changed), peers);
        let mut step =
            Self { rounds, held: 0, reached: HashSet::default(), sent: HashMap::default() };
        changed.iter().for_each(|&id| step.reach_from(id));
        step
    }

    fn reach_from(&mut self, changed: NodeId) {
        let (graph, mut open) = (self.rounds.graph, vec![changed]);
        while let Some(id) = open.pop() {
            for &(consumer, _) in &graph.node(id).consumers {
                if self.reached.insert(consumer) && !is_exchange(graph, consumer) {
                    open.push(consumer);
                }
            }
        }
    }

    /// How many rounds must be over before `id` runs.
    pub fn wait_of(&self, id: NodeId) -> usize {
        self.rounds.waits[&id]
    }

    /// How many are over.
    pub fn held(&self) -> usize {
        self.held
    }

    /// Keeps the `rows` of the exchange `id` for its round.
    pub fn send(&mut self, id: NodeId, rows: Spool) {
        self.sent.insert(id, rows);
    }

    /// Holds the next round, if one is left, and gives what arrived at its exchanges.
    pub fn hold_next(&mut self, workers: Workers) -> Result<Option<Vec<(NodeId, Spool)>>> {
        let Some(exchanges) = self.rounds.exchanges.get(self.held) else { return Ok(None) };
        self.held += 1;
        let exchanges = exchanges.iter().filter(|id| self.reached.contains(id));
        let sent =
            Vec::from_iter(exchanges.map(|id| (*id, self.sent.remove(id).unwrap_or_default())));
        let arrived = if sent.is_empty() { Vec::new() } else { self.rounds.hold(sent, workers)? };
        arrived.iter().for_each(|&(id, _)| self.reach_from(id));
        Ok(Some(arrived))
    }
}
