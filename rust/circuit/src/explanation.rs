//! A query's operators, as text or one by one.

use everview_expr::Digest;
use everview_plan::{Plan, Query, lines, print};
use foldhash::HashMap;

use crate::Usage;

/// What [`Circuit::explain`](crate::Circuit::explain) finds.
pub struct Explanation {
    /// It is lowered.
    pub(crate) query: Query,
    /// The notes on each subplan, and its cost if that was asked for.
    pub(crate) remarks: HashMap<Digest, (Vec<String>, Option<Usage>)>,
}

/// One operator of an [`Explanation`].
pub struct Explained {
    /// What it computes.
    pub line: String,
    /// The positions of its inputs among the operators.
    pub inputs: Vec<usize>,
    /// The state that it holds, and what makes a change dear.
    pub notes: Vec<String>,
    /// Its cost, if that was asked for.
    pub usage: Option<Usage>,
}

impl Explanation {
    /// One operator to a line.
    pub fn text(&self) -> String {
        print(&self.query, &|plan| {
            let (notes, usage) = &self.remarks[&plan.digest()];
            let cost = usage.map(|Usage { state_bytes, rows_processed }| {
                format!("{rows_processed} rows processed, {state_bytes} bytes")
            });
            notes.iter().chain(&cost).map(|note| format!("  [{note}]")).collect()
        })
    }

    /// Each operator once, after its inputs.
    pub fn operators(&self) -> Vec<Explained> {
        let (plans, lines) = (self.query.plan.subplans(), lines(&self.query.plan));
        let position: HashMap<_, _> = plans.iter().map(|plan| plan.digest()).zip(0..).collect();
        let explained = |plan: &Plan| {
            let (notes, usage) = self.remarks[&plan.digest()].clone();
            let inputs = plan.node().inputs().iter().map(|it| position[&it.digest()]).collect();
            Explained { line: lines[&plan.digest()].clone(), inputs, notes, usage }
        };
        plans.into_iter().map(explained).collect()
    }
}
