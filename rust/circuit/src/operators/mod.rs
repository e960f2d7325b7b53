//! The operators, one to a file. Each file opens with its equation, state and cost.

mod aggregate;
mod call;
mod exchange;
mod first_worker;
mod fixpoint;
mod join;
mod map;
mod outer_join;
mod point_read;
mod projection;
mod repeat;
mod scan;
mod store;
mod top_k;
mod union;
mod unnest;
mod values;
mod window;

use everview_plan::SortKey;
use everview_store::Direction;

pub(crate) use aggregate::{Aggregate, is_linear};
pub(crate) use call::Call;
pub(crate) use exchange::Exchange;
pub(crate) use first_worker::FirstWorker;
pub(crate) use fixpoint::{Fixpoint, Recursion, exceeded};
pub(crate) use join::{
    Inequality, Join, JoinBasis, JoinConditions, JoinPaths, column_equality, order_comparison,
};
pub(crate) use map::Map;
pub(crate) use outer_join::OuterJoin;
pub(crate) use point_read::PointRead;
pub(crate) use projection::Projection;
pub(crate) use repeat::Repeat;
pub(crate) use scan::Scan;
pub(crate) use store::{Store, numbered_fields, stored};
pub(crate) use top_k::TopK;
pub(crate) use union::Union;
pub(crate) use unnest::Unnest;
pub(crate) use values::Values;
pub(crate) use window::{SummaryTree, Window};

/// How the store sorts by `key`.
pub fn direction(key: &SortKey) -> Direction {
    Direction { descending: key.descending, nulls_first: key.nulls_first }
}
