//! Takes a canonical plan to the one whose nodes get operators.

use everview_expr::Digest;
use everview_plan::{ColumnNames, Plan, column_names};
use foldhash::HashMap;

use crate::lower::{Isolated, lower};
use crate::shard::{Sharded, Survey, shard};

/// How a worker of a cluster runs a plan.
#[derive(Clone, Copy)]
pub(crate) struct Sharding<'a> {
    pub survey: &'a Survey,
    /// Whether its output is placed as a view's rows are.
    pub is_stored: bool,
}

impl<'a> Sharding<'a> {
    pub fn of_view(survey: &'a Survey) -> Self {
        Self { survey, is_stored: true }
    }
}

pub(crate) struct Physical {
    /// Lowered and, in a cluster, sharded. It is what `explain` shows.
    pub plan: Plan,
    /// The same, with a node for each call of a Python function.
    pub isolated: Isolated,
    /// In a cluster, the plan before it was sharded, and the origins of its subplans there.
    unsharded: Option<(Plan, HashMap<Digest, Digest>)>,
}

impl Physical {
    pub fn new(canonical: &Plan, sharding: Option<Sharding>) -> Self {
        let lowered = lower(canonical);
        let Some(Sharding { survey, is_stored }) = sharding else {
            return Self {
                isolated: Isolated::new(&lowered, false),
                plan: lowered,
                unsharded: None,
            };
        };
        let Sharded { root: plan, origins } = shard(&lowered, survey, is_stored);
        Self { isolated: Isolated::new(&plan, true), plan, unsharded: Some((lowered, origins)) }
    }

    /// The names that messages give the columns of each subplan. Sharding does not change them.
    pub fn column_names(&self, given: &ColumnNames) -> ColumnNames {
        let mut names = column_names(&self.plan, given.clone());
        if let Some((lowered, origins)) = &self.unsharded {
            let original = column_names(lowered, given.clone());
            names.extend(origins.iter().map(|(plan, origin)| (*plan, original[origin].clone())));
        }
        names
    }
}
