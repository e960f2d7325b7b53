//! The validating constructors that both front ends call, so that they coerce and refuse alike.
//!
//! Each call adds a few nodes and optimises nothing. Subqueries are decorrelated as they are
//! added, so a finished plan has no references to enclosing queries.

mod aggregate;
mod asof;
mod decorrelate;
mod lifted;
mod nearest;
mod recursion;
mod set_operation;
mod subquery;
mod top_k;
mod values;
mod window;

use everview_expr::{Error, Expr, Field, Result, Type, build, conjuncts};

pub use self::aggregate::{
    AGGREGATES, Aggregate, Aggregation, Ordering, aggregate, aggregate_names, aggregate_type,
    distinct, grouping_sets, is_aggregate, is_sequential, orderings,
};
pub use self::asof::asof_join;
pub use self::recursion::{fixpoint, previous};
pub use self::set_operation::{SetOperation, set_operation, union_all};
pub use self::subquery::{Subquery, filter_by_subquery, lateral, subquery};
pub use self::top_k::top_k;
pub use self::values::values;
pub use self::window::{
    Bound, FrameSpec, Units, WINDOW_FUNCTIONS, WindowEntry, Windowing, is_window_function,
    window_type, windows,
};
pub use crate::Exclude;
pub use crate::canonical::is_small;
use crate::{JoinKind, Node, Plan, Source};

/// Which rows a join gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    /// Matching pairs.
    Inner,
    /// Matching pairs and unmatched left rows.
    Left,
    /// Matching pairs and unmatched right rows.
    Right,
    /// Matching pairs and unmatched rows of either side.
    Full,
    /// The left rows that have a match, without the right columns.
    Semi,
    /// The left rows that have no match, without the right columns.
    Anti,
}

/// All the columns of a table or view, in order, under the lowercase names that they are stored by.
pub fn scan(source: &Source) -> Result<Plan> {
    let stored = |field: &Field| Field::new(field.name.to_lowercase(), field.ty.clone());
    let columns = source.fields.iter().map(stored).collect();
    Ok(Plan::new(Node::Scan { name: source.name.to_lowercase(), columns }))
}

/// One row with no columns.
pub fn unit() -> Result<Plan> {
    Ok(Plan::new(Node::Values { types: Vec::new(), rows: vec![Vec::new()] }))
}

/// The rows on which `predicate` is true.
pub fn filter(input: Plan, predicate: Expr) -> Result<Plan> {
    input.require_room_for(input.width())?;
    Ok(input.filter(condition(predicate)?))
}

/// One column for each expression.
pub fn project(input: Plan, exprs: Vec<Expr>) -> Result<Plan> {
    input.require_room_for(exprs.len())?;
    Ok(input.project(exprs))
}

/// Joins two plans. Both `on` and the output have the left columns, then the right.
pub fn join(how: How, left: Plan, right: Plan, on: Expr) -> Result<Plan> {
    left.require_within_limits().and(right.require_within_limits())?;
    let on = condition(on)?;
    let kind = match how {
        How::Inner => return Ok(Plan::product(vec![left, right]).filter(on)),
        How::Right => {
            let swapped = [left.columns_at(right.width()), right.columns()].concat();
            let on = on.iter().map(|conjunct| conjunct.substitute(&swapped)).collect();
            return Ok(right.outer_join(JoinKind::Left, &left, on).project(swapped));
        }
        How::Left => JoinKind::Left,
        How::Full => JoinKind::Full,
        How::Semi => JoinKind::Semi,
        How::Anti => JoinKind::Anti,
    };
    Ok(left.outer_join(kind, &right, on))
}

/// The input's columns, then an element of each list, for each position in the longest.
pub fn unnest(input: Plan, lists: Vec<Expr>) -> Result<Plan> {
    let checked = |list: Expr| match list.ty() {
        Type::List(_) => Ok(list),
        Type::Null => Ok(Expr::null(Type::list(Type::Null))),
        other => Err(Error::plan(format!("unnest takes a list, not {other}"))),
    };
    let lists = lists.into_iter().map(checked).collect::<Result<Vec<_>>>()?;
    if lists.is_empty() {
        return Ok(input);
    }
    Ok(Plan::new(Node::Unnest { lists: lists.len(), input: input.append(lists) }))
}

fn condition(predicate: Expr) -> Result<Vec<Expr>> {
    Ok(conjuncts(&build::predicate(predicate.into())?))
}
