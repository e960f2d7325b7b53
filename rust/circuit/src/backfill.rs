//! Computes whole outputs, pulling from the root, and fills the state of new nodes on the way.
//!
//! A node that exists already replays its output from its state, so nothing beneath it runs.
//!
//! Every new node that can fail gives its first output exactly once, and only that reports
//! failures. They are therefore the very ones that steps from empty tables would have left.

use std::sync::Arc;

use everview_expr::{Error, Result};
use everview_store::peers::Peers;
use everview_store::{Relation, Spool, Workers};
use foldhash::{HashMap, HashSet};
use recursive::recursive;

use crate::failures::{FailureLog, OnFailure, Reporter};
use crate::graph::{Graph, Node, NodeId};
use crate::meter::Unclaimed;
use crate::operator::{Fill, State, States, no_rows};
use crate::shard::rounds::Rounds;
use crate::stream::Stream;

pub(crate) struct Backfill<'a> {
    graph: &'a Graph,
    states: &'a mut States,
    /// New nodes, inputs first.
    new_nodes: Vec<NodeId>,
    unfilled: HashSet<NodeId>,
    /// The outputs of nodes that are asked for more than once and cannot replay cheaply.
    remembered: HashMap<NodeId, Spool>,
    keeps_state: bool,
    workers: Workers,
    on_failure: OnFailure<'a>,
    /// The node whose operator is running, and whether for the first time.
    current: Option<(NodeId, bool)>,
    unclaimed: Option<Unclaimed>,
}

impl<'a> Backfill<'a> {
    pub fn new(
        graph: &'a Graph,
        states: &'a mut States,
        new_nodes: Vec<NodeId>,
        keeps_state: bool,
        workers: Workers,
    ) -> Self {
        let (unfilled, remembered) = (new_nodes.iter().copied().collect(), HashMap::default());
        let (on_failure, current) = (OnFailure::Stop, None);
        Self {
            graph,
            states,
            new_nodes,
            unfilled,
            remembered,
            keeps_state,
            workers,
            on_failure,
            current,
            unclaimed: None,
        }
    }

    /// Makes it go on past rows that fail, if there is a `log` for them.
    pub fn logging(self, log: Option<&'a FailureLog>) -> Self {
        Self { on_failure: log.map_or(OnFailure::Stop, OnFailure::Log), ..self }
    }

    /// Makes it report its progress, if it has work that is `unclaimed`.
    pub fn metering(self, unclaimed: Option<Unclaimed>) -> Self {
        Self { unclaimed, ..self }
    }

    /// Holds every exchange whose rows `root` may ask for. What operators then pull, and in what
    /// order, can differ from one worker to the next.
    pub fn exchange_beneath(&mut self, root: NodeId, peers: Arc<dyn Peers>) -> Result<()> {
        let pulled = |id, node: &Node| match self.states.get(&id).is_some_and(State::holds_output) {
            true => Vec::new(),
            false => node.inputs.clone(),
        };
        let rounds = Rounds::of(self.graph, self.graph.reach(&[root], pulled), peers);
        for exchanges in rounds.exchanges() {
            let mut sent = Vec::new();
            for &id in exchanges {
                sent.push((id, self.computed(id)?.spooled(self.workers)?));
                self.remembered.insert(id, Spool::default());
            }
            for (id, mut rows) in rounds.hold(sent, self.workers)? {
                rows.settle(self.workers)?;
                self.remembered.insert(id, rows);
            }
        }
        Ok(())
    }

    /// The whole output of `id`.
    #[recursive]
    pub fn contents(&mut self, id: NodeId) -> Result<Stream<'a>> {
        if let Some(rows) = self.remembered.get(&id) {
            return Stream::of_spool(rows.clone(), self.workers);
        }
        if self.graph.node(id).operator.as_exchange().is_some() {
            return Err(Error::internal("an exchange is read before its round"));
        }
        self.computed(id)
    }

    /// The output of the operator of `id`.
    fn computed(&mut self, id: NodeId) -> Result<Stream<'a>> {
        let graph = self.graph;
        let operator = &graph.node(id).operator;
        let is_new = self.unfilled.remove(&id);
        let caller = self.current.replace((id, is_new));
        let mut output = if is_new {
            let mut state = operator.initial_state();
            let output = operator.fill(self, state.as_mut().unwrap_or(&mut State::default()))?;
            state.map(|state| self.states.insert(id, state));
            output
        } else {
            let state = self.states.get(&id).cloned().unwrap_or_default();
            operator.replay(self, &state)?
        };
        self.current = caller;
        if let Some(unclaimed) = &mut self.unclaimed {
            output = unclaimed.metered(id, graph, output);
        }
        if is_new && graph.node(id).consumers.len() > 1 && !self.reads_stored_rows(id) {
            let mut rows = output.spooled(self.workers)?;
            rows.settle(self.workers)?;
            self.remembered.insert(id, rows.clone());
            output = Stream::of_spool(rows, self.workers)?;
        }
        Ok(output)
    }

    /// Whether `id` is stored rows, or at most a scan and a map above them.
    fn reads_stored_rows(&self, mut id: NodeId) -> bool {
        for _ in 0..3 {
            match (self.graph.node(id), self.states.get(&id)) {
                (node, Some(_)) => return node.operator.is_store(),
                (node, None) if node.inputs.len() == 1 => id = node.inputs[0],
                _ => break,
            }
        }
        false
    }

    /// Runs the new nodes that nobody asked for, if they keep state or could fail. A join reads
    /// most inputs through indexes, which say nothing of rows that fail.
    pub fn finish(mut self) -> Result<()> {
        while let Some(id) = self.new_nodes.pop() {
            let operator = &self.graph.node(id).operator;
            let needed =
                operator.can_fail() || self.keeps_state && operator.initial_state().is_some();
            if needed && self.unfilled.contains(&id) {
                self.contents(id)?.fold(self.workers, || (), |(), _| Ok(()))?;
            }
        }
        Ok(())
    }

    fn current(&self) -> (NodeId, bool) {
        self.current.expect("operators are only given the backfill while they run")
    }
}

impl<'a> Fill<'a> for Backfill<'a> {
    fn reporter(&self) -> Reporter<'a> {
        let (node, is_new) = self.current();
        let on_failure = if is_new { self.on_failure } else { OnFailure::Ignore };
        let rows_processed = self.keeps_state.then_some(&*self.graph.node(node).rows_processed);
        Reporter { node, on_failure, rows_processed }
    }

    fn workers(&self) -> Workers {
        self.workers
    }

    fn keeps_state(&self) -> bool {
        self.keeps_state
    }

    fn input(&mut self, port: usize) -> Result<Stream<'a>> {
        self.contents(self.graph.node(self.current().0).inputs[port])
    }

    fn relation(&mut self, store: NodeId) -> Result<Relation> {
        if self.unfilled.contains(&store) {
            self.contents(store)?;
        }
        self.states.get(&store).ok_or_else(no_rows)?.relation().cloned()
    }
}
