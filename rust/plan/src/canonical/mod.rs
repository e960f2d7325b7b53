//! The canonical form, which is also the only optimiser.
//!
//! Every rewrite keeps a plan's rows and columns, and reads nothing but the plan: no keys, no
//! nullability and no statistics. None makes an expression fail on a row that did not reach it,
//! except for a comparison that alone connects two inputs of a join (see [`crate::Node::Join`]).
//! A shared subplan is rewritten once for each way in which it is used.

mod bands;
mod budget;
mod conjuncts;
mod distincts;
mod empty_inputs;
mod extensions;
mod extremes;
mod flatten_joins;
mod fuse;
mod join_conditions;
mod order;
mod prune;
mod push_filters;
mod rank_filters;
mod self_joins;
mod semi_joins;
mod subquery_order;
mod thresholds;
mod tighten_joins;
mod validate;

use everview_expr::{Error, Result};

use self::budget::Budget;
pub(crate) use self::empty_inputs::is_empty_after_empty_round;
pub use self::fuse::is_small;
pub(crate) use self::rank_filters::only_looks_back;
pub(crate) use self::validate::fault;
use crate::Plan;
use crate::traverse::bottom_up;

type Rewrite = fn(&Plan, Budget) -> Result<Plan>;

/// These repeat until a round changes nothing, so a canonical plan is its own canonical form.
const REWRITES: &[Rewrite] = &[
    |plan, _| Ok(fuse::rewrite(plan)),
    |plan, _| Ok(tighten_joins::rewrite(plan)),
    |plan, _| Ok(bottom_up(plan, |plan| subquery_order::rewrite(distincts::rewrite(plan)))),
    |plan, _| Ok(bottom_up(plan, semi_joins::rewrite)),
    |plan, _| Ok(bottom_up(plan, flatten_joins::rewrite)),
    push_filters::rewrite,
    |plan, _| Ok(bottom_up(plan, rank_filters::rewrite)),
    |plan, _| Ok(bottom_up(plan, |plan| thresholds::rewrite(bands::rewrite(plan)))),
    |plan, _| Ok(bottom_up(plan, empty_inputs::rewrite)),
    |plan, _| Ok(bottom_up(plan, extremes::rewrite)),
    prune::rewrite,
    |plan, _| Ok(order::rewrite(plan)),
];
const MOST_ROUNDS: usize = 12;

/// The canonical plan with the same rows and the same output columns.
pub fn canonicalize(plan: &Plan) -> Result<Plan> {
    if plan.outer_level() > 0 {
        return Err(Error::internal("a plan still refers to an enclosing query"));
    }
    if !plan.open_recursions().is_empty() {
        return Err(Error::plan(
            "the rows of a round can be read only by the step of their recursion",
        ));
    }
    let plan = &plan.captured()?;
    let budget = Budget::new(plan);
    let mut current = validate::checked(plan, plan.clone())?;
    if plan.subplans().into_iter().any(|plan| extensions::extended(plan).is_some()) {
        current = validate::checked(plan, prune::rewrite(plan, budget.clone())?)?;
    }
    for _ in 0..MOST_ROUNDS {
        let before = current.digest();
        for rewrite in REWRITES {
            current = validate::checked(plan, rewrite(&current, budget.clone())?)?;
        }
        if current.digest() == before {
            break;
        }
    }
    Ok(current)
}
