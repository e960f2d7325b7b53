//! A bound on the rewrites that copy a shared subplan for each way in which it is used.
//!
//! Sharing that is nested `n` deep can be used in `2^n` ways. That shows first in the copies of the
//! deepest subplan, so those have a bound of their own, which is reached long before the total.

use everview_expr::{Digest, Error, Result};
use foldhash::{HashMap, HashMapExt};

use crate::Plan;

/// How many more subplans one rewrite may make.
#[derive(Clone)]
pub(super) struct Budget {
    most_in_all: usize,
    most_of_one: usize,
    made: usize,
    copies: HashMap<Digest, usize>,
}

impl Budget {
    pub fn new(plan: &Plan) -> Self {
        let size = plan.subplans().len();
        let (most_in_all, most_of_one) = (8 * size + 20_000, 2 * size + 500);
        Self { most_in_all, most_of_one, made: 0, copies: HashMap::new() }
    }

    /// Accounts for one more copy of `plan`.
    pub fn spend(&mut self, plan: &Plan) -> Result<()> {
        let copies = self.copies.entry(plan.digest()).or_default();
        *copies += 1;
        self.made += 1;
        let message = if *copies > self.most_of_one {
            format!("a part of the query is used in more than {} ways", self.most_of_one)
        } else if self.made > self.most_in_all {
            format!("the query expands to more than {} operations", self.most_in_all)
        } else {
            return Ok(());
        };
        Err(Error::limit(message)
            .with_detail("A part that is used several times is planned once for each use.")
            .with_hint("Make the parts that are reused into views of their own."))
    }
}
