//! `UNION`, `INTERSECT` and `EXCEPT`. The last two count each row's copies on either side.

use everview_expr::{Comparison, Error, Expr, Result, Type, build};

use super::{Aggregation, aggregate, distinct};
use crate::condition::{choose, compare};
use crate::{Node, Plan};

/// How plans' rows are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperation {
    /// The rows of either.
    Union,
    /// The rows of both.
    Intersect,
    /// The left rows that are not on the right.
    Except,
}

/// Combines plans by position, in the types that are common to all. With `all`, copies count.
/// Only a union takes other than two.
pub fn set_operation(operation: SetOperation, all: bool, plans: &[Plan]) -> Result<Plan> {
    let plans = coerced(plans)?;
    let (left, right) = match (operation, &plans[..]) {
        (SetOperation::Union, _) if all => return Ok(balanced_union(&plans)),
        (SetOperation::Union, _) => return distinct(balanced_union(&plans)),
        (_, [left, right]) => (left, right),
        _ => return Err(Error::internal("an intersection or a difference needs two inputs")),
    };
    let width = left.width();
    let counted = count_copies(left, right)?;
    let (on_left, on_right) = (counted.column(width), counted.column(width + 1));
    let zero = Expr::bigint(0);
    let exceeds = |a: &Expr, b: &Expr| compare(Comparison::Gt, a.clone(), b.clone());
    let filter = match (operation, all) {
        (SetOperation::Intersect, _) => vec![exceeds(&on_left, &zero), exceeds(&on_right, &zero)],
        (_, true) => vec![exceeds(&on_left, &on_right)],
        (_, false) => vec![compare(Comparison::Eq, on_right.clone(), zero)],
    };
    let mut output = left.columns();
    if !all {
        return Ok(counted.map(filter, output));
    }
    output.push(match operation {
        SetOperation::Intersect => choose(exceeds(&on_left, &on_right), on_right, on_left),
        _ => build::call("-", vec![on_left.into(), on_right.into()])?,
    });
    Ok(Plan::new(Node::Repeat { input: counted.map(filter, output) }))
}

/// The `UNION ALL` of at least one plan.
pub fn union_all(plans: &[Plan]) -> Result<Plan> {
    set_operation(SetOperation::Union, true, plans)
}

/// A tree, so that thousands of inputs make no deep plan.
fn balanced_union(plans: &[Plan]) -> Plan {
    match plans.split_at(plans.len().div_ceil(2)) {
        ([only], []) => only.clone(),
        (left, right) => Plan::union(vec![balanced_union(left), balanced_union(right)]),
    }
}

/// Each column is cast just once, since a type on the way to the last could round it.
fn coerced(plans: &[Plan]) -> Result<Vec<Plan>> {
    let width = plans.first().ok_or_else(|| Error::internal("a union has no input"))?.width();
    if let Some(other) = plans.iter().find(|plan| plan.width() != width) {
        let detail = format!("The left has {width}, and the right {}.", other.width());
        let message = "both sides of a set operation must have the same number of columns";
        return Err(Error::plan(message).with_detail(detail));
    }
    let shared_type = |at: usize| {
        let has = |ty: &Type| plans.iter().any(|plan| plan.types()[at] == *ty);
        if has(&Type::Text) {
            // Unlike CASE, a set operation turns anything into text, or a kind of it, to match text.
            return Ok([Type::Json, Type::Blob].into_iter().find(has).unwrap_or(Type::Text));
        }
        build::common_type(&Vec::from_iter(plans.iter().map(|plan| plan.column(at).into())))
    };
    let types = (0..width).map(shared_type).collect::<Result<Vec<_>>>()?;
    let cast = |plan: &Plan| {
        let columns = plan.columns().into_iter().zip(&types).map(|(it, ty)| build::cast(it, ty));
        Ok(plan.project(columns.collect::<Result<_>>()?))
    };
    plans.iter().map(cast).collect()
}

/// Each distinct row, then how often it is on the left, and how often on the right.
fn count_copies(left: &Plan, right: &Plan) -> Result<Plan> {
    let (here, elsewhere) = (Expr::boolean(true), Expr::null(Type::Bool));
    let tagged = Plan::union(vec![
        left.append([here.clone(), elsewhere.clone()]),
        right.append([elsewhere, here]),
    ]);
    let counts = (left.width()..tagged.width()).map(|tag| Aggregation {
        name: "count".into(),
        args: vec![tagged.column(tag).into()],
        distinct: false,
        filter: None,
        order: Vec::new(),
    });
    let counts = counts.collect();
    aggregate(tagged, left.columns(), counts)
}
