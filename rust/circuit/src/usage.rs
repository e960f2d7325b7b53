//! What a view costs: the work that its operators have done and the state that they hold.

use std::sync::atomic::Ordering;

use everview_expr::{Digest, Result};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::Circuit;
use crate::graph::{Identity, NodeId};
use crate::operator::State;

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
        Ok(self.usage_of(self.graph.own_nodes(self.graph.named(name)?)))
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

    pub(crate) fn usage_of(&self, nodes: HashSet<NodeId>) -> Usage {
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
}
