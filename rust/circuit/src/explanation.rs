//! A query's operators, as text or one by one.

use everview_expr::Digest;
use everview_plan::{Plan, Query, lines, print};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Usage;

/// What [`Circuit::explain`](crate::Circuit::explain) finds.
#[derive(Serialize, Deserialize)]
pub struct Explanation {
    text: String,
    operators: Vec<Explained>,
}

/// One operator of an [`Explanation`].
#[derive(Clone, Serialize, Deserialize)]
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
    /// For a lowered `query`, given the notes and the cost of each of its subplans in turn.
    pub(crate) fn new(query: &Query, remarks: Vec<(Vec<String>, Option<Usage>)>) -> Self {
        let (plans, lines) = (query.plan.subplans(), lines(&query.plan));
        let position: HashMap<Digest, usize> =
            plans.iter().map(|it| it.digest()).zip(0..).collect();
        let explained = |(plan, (notes, usage)): (&Plan, _)| {
            let inputs = plan.node().inputs().iter().map(|it| position[&it.digest()]).collect();
            Explained { line: lines[&plan.digest()].clone(), inputs, notes, usage }
        };
        let operators: Vec<_> = plans.into_iter().zip(remarks).map(explained).collect();
        let text = print(query, &|plan| {
            let Explained { notes, usage, .. } = &operators[position[&plan.digest()]];
            let cost = usage.map(|Usage { state_bytes, rows_processed }| {
                format!("{rows_processed} rows processed, {state_bytes} bytes")
            });
            notes.iter().chain(&cost).map(|note| format!("  [{note}]")).collect()
        });
        Self { text, operators }
    }

    /// One operator to a line.
    pub fn text(&self) -> String {
        self.text.clone()
    }

    /// Each operator once, after its inputs.
    pub fn operators(&self) -> Vec<Explained> {
        self.operators.clone()
    }
}
