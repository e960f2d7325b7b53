//! Which [failures](crate::failures) are errors, and which are rows that a view leaves out.
//!
//! An operator always leaves out the rows that fail, and may be shared by views of both kinds. So
//! the choice is made by whoever reads it: a view that quarantines accepts the failed rows of its
//! own operators, and any other view or query is refused. To its readers, a view has no failures
//! that it has accepted.
//!
//! A check looks at one failure of each node, so it costs the same however many rows have failed.

use std::collections::BTreeMap;
use std::sync::Arc;

use everview_expr::{Error, Result};
use everview_store::add_weights;
use serde::{Deserialize, Serialize};

use crate::Circuit;
use crate::failures::Failed;
use crate::graph::{Identity, NodeId};
use crate::shard::post;

/// A row that a view leaves out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quarantined {
    /// The columns that reached the operator that failed, as a JSON object.
    pub row: String,
    /// Why it failed.
    pub message: Arc<str>,
    /// How many such rows there are.
    pub copies: i64,
}

impl Circuit {
    /// Says whether the view `name`, which need not exist yet, accepts rows that fail.
    pub fn set_quarantining(&mut self, name: &str, quarantines: bool) {
        match quarantines {
            true => self.quarantining.insert(name.into()),
            false => self.quarantining.remove(name),
        };
    }

    /// The rows that the view `name` leaves out, in an order that their values decide.
    pub fn quarantined(&self, name: &str) -> Result<Vec<Quarantined>> {
        let view = self.graph.named(name)?;
        self.require_no_failure_above(view)?;
        self.left_out(view)
    }

    /// The rows that fail at `root` and beneath it, down to tables and views. In a cluster the
    /// first worker gives them all.
    pub(crate) fn left_out(&self, root: NodeId) -> Result<Vec<Quarantined>> {
        let mut nodes = Vec::from_iter(self.graph.upstream(root, false));
        nodes.sort_unstable();
        let mut found = Vec::new();
        for node in nodes {
            for (failed, copies) in self.failures.at(node) {
                let Failed::Row(failed) = failed else { return Err(failed.error()) };
                let (row, message) = (failed.json.clone(), failed.message.clone());
                found.push((failed.digest, node.0, Quarantined { row, message, copies }));
            }
        }
        if let Some(peers) = post::cluster() {
            found = post::to_first(&*peers, &found)?.concat();
            found.sort_by_key(|&(_, node, _)| node);
        }
        // A plan may use an input twice, as a full join does, and then fails twice on one row.
        let (mut rows, mut at_node) = (BTreeMap::new(), BTreeMap::new());
        for (digest, node, failed) in found {
            let copies = at_node.entry((digest, failed.message.clone(), node)).or_insert(0);
            *copies = add_weights(*copies, failed.copies)?;
            let row = rows.entry((digest, failed.message.clone())).or_insert(failed);
            row.copies = row.copies.max(*copies);
        }
        Ok(rows.into_values().collect())
    }

    /// Fails if a view has a failure that it does not accept.
    pub fn require_no_failure(&self) -> Result<()> {
        self.require_accepted(|_| true)
    }

    /// Fails if the output of `id` lacks rows that no view has accepted the loss of.
    pub(crate) fn require_no_failure_above(&self, id: NodeId) -> Result<()> {
        if self.failures.is_empty() {
            return Ok(());
        }
        self.require_usable(id, matches!(self.graph.node(id).identity, Identity::Named(_)))
    }

    /// Fails if a view that `root` reads cannot be read, or if one of its own operators has a
    /// failure, other than on a row where it `accepts_failed_rows`.
    pub(crate) fn require_usable(&self, root: NodeId, accepts_failed_rows: bool) -> Result<()> {
        if self.failures.is_empty() {
            return Ok(());
        }
        let upstream = self.graph.upstream(root, true);
        self.require_accepted(|view| upstream.contains(&view))?;
        let own = self.graph.upstream(root, false);
        let is_refused = |(node, failed): &(NodeId, &Failed)| {
            own.contains(node) && !(accepts_failed_rows && matches!(failed, Failed::Row(_)))
        };
        self.failures.firsts().find(is_refused).map_or(Ok(()), |(_, failed)| Err(failed.error()))
    }

    /// Fails if one of the views that `matter` has a failure that it does not accept.
    fn require_accepted(&self, matter: impl Fn(NodeId) -> bool) -> Result<()> {
        for (node, failed) in self.failures.firsts() {
            let refusing = |id| match &self.graph.node(id).identity {
                Identity::Named(name) if matter(id) => {
                    let accepts =
                        matches!(failed, Failed::Row(_)) && self.quarantining.contains(name);
                    (!accepts).then_some(name)
                }
                _ => None,
            };
            if let Some(view) = self.graph.downstream(node).into_iter().filter_map(refusing).min() {
                return Err(failed.error().context(format!("cannot maintain view \"{view}\"")));
            }
        }
        Ok(())
    }

    /// Fails unless the view `name` leaves out as many rows, for each cause, as are `expected`.
    pub(crate) fn require_quarantined(&self, name: &str, expected: &[Quarantined]) -> Result<()> {
        // Two plans for one query may carry different columns to the operator that fails.
        let by_message = |rows: &[Quarantined]| {
            let mut copies = BTreeMap::<_, i128>::new();
            for row in rows {
                *copies.entry(row.message.clone()).or_default() += i128::from(row.copies);
            }
            copies
        };
        let kept = &self.quarantined(name)?[..];
        if by_message(kept) == by_message(expected) {
            return Ok(());
        }
        let [kept, expected] =
            [kept, expected].map(|rows| rows.iter().map(|r| r.copies).sum::<i64>());
        Err(Error::internal(format!(
            "view \"{name}\" leaves out other rows than its query fails on"
        ))
        .with_detail(format!("It leaves out {kept}, and its query fails on {expected}.")))
    }
}
