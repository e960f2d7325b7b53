//! A list of the operators that maintain a view.

use std::sync::atomic::Ordering;

use everview_expr::{Digest, Result};

use crate::Circuit;
use crate::graph::NodeId;
use crate::operator::State;

/// One operator, its work and its state.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct OperatorSummary {
    /// The same in every view that has an operator for the same subplan.
    pub id: Digest,
    /// What it does, such as `outer join`.
    pub kind: String,
    /// The rows that it has taken from its inputs and its state.
    pub rows_processed: u64,
    /// The size of its own state.
    pub state_bytes: usize,
    /// What `explain` says of it.
    pub notes: Vec<String>,
}

impl Circuit {
    /// The operators of the view `name`, each after its inputs.
    pub fn operators(&self, name: &str) -> Result<Vec<OperatorSummary>> {
        let view = self.graph.named(name)?;
        let mut ids = Vec::from_iter(self.graph.own_nodes(view));
        ids.sort_by_key(|&id| (self.graph.node(id).rank, id));
        let summary = |id: NodeId| {
            let node = self.graph.node(id);
            OperatorSummary {
                id: id.0,
                kind: if id == view { "output".into() } else { words(node.operator.type_name()) },
                rows_processed: node.rows_processed.load(Ordering::Relaxed),
                state_bytes: self.states.get(&id).map_or(0, State::bytes),
                notes: if id == view { Vec::new() } else { node.operator.notes() },
            }
        };
        Ok(ids.into_iter().map(summary).collect())
    }
}

/// `outer join` for `operators::OuterJoin`.
fn words(type_name: &str) -> String {
    let mut words = String::new();
    for letter in type_name.rsplit("::").next().unwrap_or(type_name).chars() {
        words.extend((letter.is_uppercase() && !words.is_empty()).then_some(' '));
        words.push(letter.to_ascii_lowercase());
    }
    words
}
