//! `UNION`, `INTERSECT` and `EXCEPT`. The last two count each row's copies on either side.

use everview_expr::{Comparison, Error, Expr, Result, Type, build};

use super::{Aggregation, aggregate, distinct};
use crate::condition::{choose, compare};
use crate::{Node, Plan};

/// How two plans' rows are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperation {
    /// The rows of either.
    Union,
    /// The rows of both.
    Intersect,
    /// The left rows that are not on the right.
    Except,
}

/// Combines two plans by position, in their common types. With `all`, copies count.
pub fn set_operation(operation: SetOperation, all: bool, left: Plan, right: Plan) -> Result<Plan> {
    let (left, right) = coerce(&left, &right)?;
    if operation == SetOperation::Union {
        let union = Plan::union(vec![left, right]);
        return if all { Ok(union) } else { distinct(union) };
    }
    let width = left.width();
    let counted = count_copies(&left, &right)?;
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

/// The `UNION ALL` of at least one plan, as a balanced tree, so that thousands make no deep plan.
pub fn union_all(plans: &[Plan]) -> Result<Plan> {
    match plans {
        [] => Err(Error::internal("a union has no input")),
        [only] => Ok(only.clone()),
        _ => {
            let (left, right) = plans.split_at(plans.len().div_ceil(2));
            set_operation(SetOperation::Union, true, union_all(left)?, union_all(right)?)
        }
    }
}

fn coerce(left: &Plan, right: &Plan) -> Result<(Plan, Plan)> {
    if left.width() != right.width() {
        let detail = format!("The left has {}, and the right {}.", left.width(), right.width());
        let message = "both sides of a set operation must have the same number of columns";
        return Err(Error::plan(message).with_detail(detail));
    }
    let (mut left_columns, mut right_columns) = (Vec::new(), Vec::new());
    for (a, b) in left.columns().into_iter().zip(right.columns()) {
        let ty = match (a.ty(), b.ty()) {
            // Unlike CASE, a set operation turns anything into text to match text.
            (Type::Text, _) | (_, Type::Text) => Type::Text,
            _ => build::common_type(&[a.clone().into(), b.clone().into()])?,
        };
        left_columns.push(build::cast(a, &ty)?);
        right_columns.push(build::cast(b, &ty)?);
    }
    Ok((left.project(left_columns), right.project(right_columns)))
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
