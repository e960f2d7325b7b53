//! Copies a view from one circuit to another, state and all, in time that follows its operators
//! and not its rows.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use everview_expr::Result;
use foldhash::HashSet;

use crate::Circuit;
use crate::graph::{Identity, NodeId};

impl Circuit {
    /// A circuit of just the view `name`, in which the tables and views that it reads are tables.
    pub fn extract(&self, name: &str) -> Result<Self> {
        let mut part = self.sibling();
        part.adopt(name, self)?;
        Ok(part)
    }

    /// Gives the view `name` the operators that it has in `donor`. Whatever it reads there has the
    /// same rows here, or else is added as a table.
    ///
    /// A view that is here already is [detached](Self::detach), and has those rows too.
    pub fn adopt(&mut self, name: &str, donor: &Self) -> Result<()> {
        let view = donor.graph.named(name)?;
        let existed = self.graph.contains(view);
        let mut missing = Vec::from_iter(donor.graph.upstream(view, false));
        missing.retain(|&id| !self.graph.contains(id));
        missing.sort_by_key(|&id| (donor.graph.node(id).rank, id));
        let mut operators: HashSet<NodeId> = HashSet::default();
        for id in missing {
            let node = donor.graph.node(id);
            let is_input = id != view && matches!(node.identity, Identity::Named(_));
            let inputs = if is_input { Vec::new() } else { node.inputs.clone() };
            let graph = Arc::make_mut(&mut self.graph);
            graph.add(node.identity.clone(), node.operator.clone(), inputs);
            let work = node.rows_processed.load(Ordering::Relaxed);
            graph.node(id).rows_processed.store(work, Ordering::Relaxed);
            if let Some(state) = donor.states.get(&id) {
                self.states.insert(id, state.clone());
            }
            operators.extend((!is_input).then_some(id));
        }
        self.failures.copy_from(&donor.failures, |node| operators.contains(&node));
        self.set_quarantining(name, donor.quarantining.contains(name));
        self.set_survey(name, donor.surveys.get(name).cloned());
        if existed {
            Arc::make_mut(&mut self.graph).connect(view, donor.graph.node(view).inputs.clone());
        }
        Ok(())
    }
}
