//! The nodes of a circuit and how they connect.
//!
//! Equal subplans are one node, found by digest. A node lives while something consumes it; tables
//! and views live until they are dropped. A node's rank is greater than those of its inputs.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use everview_expr::{Digest, DigestWriter, Error, Result};
use foldhash::HashSet;

use crate::functions::Functions;
use crate::index::Index;
use crate::operator::Operator;

/// A persistent map. A step searches several for each operator, so the hash is a quick one.
pub(crate) type Map<K, V> =
    imbl::GenericHashMap<K, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;

/// Follows from a node's identity, so an operator and its state mean the same in every circuit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct NodeId(pub Digest);

impl NodeId {
    pub fn named(name: &str) -> Self {
        Self(DigestWriter::new("named").text(name).finish())
    }
}

impl Default for NodeId {
    fn default() -> Self {
        Self(DigestWriter::new("no node").finish())
    }
}

#[derive(Clone)]
pub(crate) enum Identity {
    /// A table, or the stored rows of a view.
    Named(Arc<str>),
    Subplan(Digest),
}

#[derive(Clone)]
pub(crate) struct Node {
    pub identity: Identity,
    pub operator: Arc<dyn Operator>,
    pub inputs: Vec<NodeId>,
    /// Each with the port at which it reads this node.
    pub consumers: Vec<(NodeId, usize)>,
    pub rank: usize,
    /// Shared by all versions: work stays done when its transaction rolls back.
    pub rows_processed: Arc<AtomicU64>,
}

#[derive(Clone, Default)]
pub(crate) struct Graph {
    nodes: Map<NodeId, Arc<Node>>,
    names: Map<Arc<str>, NodeId>,
    pub functions: Functions,
    /// For a one-off query, the indexes of the tables and views that it reads.
    pub indexes: Vec<(String, Arc<[Arc<Index>]>)>,
}

impl Graph {
    /// No nodes, in the same database.
    pub fn sibling(&self) -> Self {
        Self { functions: self.functions.clone(), ..Self::default() }
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[&id]
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node {
        Arc::make_mut(&mut self.nodes[&id])
    }

    /// Every node, in no order.
    pub fn ids(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.keys().copied()
    }

    pub fn contains(&self, id: NodeId) -> bool {
        self.nodes.contains_key(&id)
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.names.get(name).copied()
    }

    pub fn named(&self, name: &str) -> Result<NodeId> {
        self.find(name).ok_or_else(|| Error::internal(format!("\"{name}\" is not in the circuit")))
    }

    pub fn indexes_on(&self, name: &str) -> &[Arc<Index>] {
        self.indexes.iter().find(|(on, _)| on == name).map_or(&[], |(_, indexes)| indexes)
    }

    pub fn subplan(&self, digest: Digest) -> Option<NodeId> {
        Some(NodeId(digest)).filter(|&id| self.contains(id))
    }

    pub fn add(
        &mut self,
        identity: Identity,
        operator: Arc<dyn Operator>,
        inputs: Vec<NodeId>,
    ) -> NodeId {
        let id = match &identity {
            Identity::Named(name) => {
                let id = NodeId::named(name);
                self.names.insert(name.clone(), id);
                id
            }
            Identity::Subplan(digest) => NodeId(*digest),
        };
        let (consumers, rows_processed) = (Vec::new(), Arc::default());
        let node =
            Node { identity, operator, inputs: Vec::new(), consumers, rank: 0, rows_processed };
        self.nodes.insert(id, Arc::new(node));
        self.connect(id, inputs);
        id
    }

    /// Gives `id` other inputs, and returns the nodes that nothing needs any more.
    pub fn connect(&mut self, id: NodeId, inputs: Vec<NodeId>) -> Vec<NodeId> {
        let former = self.disconnect(id);
        for (port, &input) in inputs.iter().enumerate() {
            self.node_mut(input).consumers.push((id, port));
        }
        let mut raised: Vec<_> =
            inputs.iter().map(|&input| (id, self.node(input).rank + 1)).collect();
        self.node_mut(id).inputs = inputs;
        while let Some((id, rank)) = raised.pop() {
            if self.node(id).rank < rank {
                self.node_mut(id).rank = rank;
                raised.extend(self.node(id).consumers.iter().map(|&(next, _)| (next, rank + 1)));
            }
        }
        self.sweep(former)
    }

    /// Removes a table or view that nothing reads, and returns it and all that only it needed.
    pub fn remove(&mut self, name: &str) -> Result<Vec<NodeId>> {
        let id = self.named(name)?;
        let mut removed = self.connect(id, Vec::new());
        self.names.remove(name);
        self.nodes.remove(&id);
        removed.push(id);
        Ok(removed)
    }

    /// Removes `open` and all that reads them however indirectly, and returns those. What only they
    /// needed stays.
    pub fn cut(&mut self, mut open: Vec<NodeId>) -> Vec<NodeId> {
        let (mut removed, mut seen) = (Vec::new(), HashSet::default());
        while let Some(id) = open.pop() {
            if seen.insert(id) {
                open.extend(self.node(id).consumers.iter().map(|&(consumer, _)| consumer));
                removed.push(id);
            }
        }
        removed.iter().for_each(|&id| _ = self.disconnect(id));
        for node in removed.iter().filter_map(|id| self.nodes.remove(id)) {
            if let Identity::Named(name) = &node.identity {
                self.names.remove(name);
            }
        }
        removed
    }

    fn disconnect(&mut self, id: NodeId) -> Vec<NodeId> {
        let inputs = std::mem::take(&mut self.node_mut(id).inputs);
        for &input in &inputs {
            self.node_mut(input).consumers.retain(|&(consumer, _)| consumer != id);
        }
        inputs
    }

    fn sweep(&mut self, mut candidates: Vec<NodeId>) -> Vec<NodeId> {
        let mut removed = Vec::new();
        while let Some(id) = candidates.pop() {
            let unused = self.nodes.get(&id).filter(|node| node.consumers.is_empty());
            if unused.is_some_and(|node| matches!(node.identity, Identity::Subplan(_))) {
                candidates.extend(self.disconnect(id));
                self.nodes.remove(&id);
                removed.push(id);
            }
        }
        removed
    }

    /// `start` and the nodes that it reads, going past tables and views only if `through_views`.
    pub fn upstream(&self, start: NodeId, through_views: bool) -> HashSet<NodeId> {
        self.reach(&[start], |id, node| match node.identity {
            Identity::Named(_) if id != start && !through_views => Vec::new(),
            _ => node.inputs.clone(),
        })
    }

    /// `view` and the operators beneath it, without the tables and views that it reads.
    pub fn own_nodes(&self, view: NodeId) -> HashSet<NodeId> {
        let mut nodes = self.upstream(view, false);
        nodes.retain(|&id| id == view || matches!(self.node(id).identity, Identity::Subplan(_)));
        nodes
    }

    /// `start` and the nodes that read it, up to the first views.
    pub fn downstream(&self, start: NodeId) -> HashSet<NodeId> {
        self.reach(&[start], |id, node| match node.identity {
            Identity::Named(_) if id != start => Vec::new(),
            _ => node.consumers.iter().map(|&(consumer, _)| consumer).collect(),
        })
    }

    /// `starts` and all that reads them, however indirectly.
    pub fn readers(&self, starts: &[NodeId]) -> HashSet<NodeId> {
        self.reach(starts, |_, node| node.consumers.iter().map(|&(consumer, _)| consumer).collect())
    }

    /// `starts`, and the nodes that `next` leads to from those.
    pub fn reach(
        &self,
        starts: &[NodeId],
        next: impl Fn(NodeId, &Node) -> Vec<NodeId>,
    ) -> HashSet<NodeId> {
        let (mut reached, mut open) = (HashSet::default(), starts.to_vec());
        while let Some(id) = open.pop() {
            if reached.insert(id) {
                open.extend(next(id, self.node(id)));
            }
        }
        reached
    }
}
