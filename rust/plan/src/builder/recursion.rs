//! Recursive queries.

use everview_expr::{Error, Expr, Result, Type, build};

use crate::{Node, Plan};

/// The previous round's rows, for the step of the recursion at nesting depth `id`.
pub fn previous(id: usize, types: &[Type]) -> Plan {
    Plan::new(Node::Previous { id, types: types.to_vec() })
}

/// `seed`, then `step` of each round's rows, cast to the seed's types, until a round is empty.
/// With `distinct`, rows seen before are dropped. A step that does not read them runs once.
pub fn fixpoint(id: usize, seed: Plan, step: Plan, distinct: bool) -> Result<Plan> {
    if seed.width() != step.width() {
        let detail = format!("The first has {}, and the second {}.", seed.width(), step.width());
        let message = "both parts of a recursive query must have the same number of columns";
        return Err(Error::plan(message).with_detail(detail));
    }
    let cast = step.columns().into_iter().zip(seed.types()).map(|(it, ty)| build::cast(it, ty));
    let step = step.project(cast.collect::<Result<_>>()?);
    if !step.open_recursions().contains(&id) {
        let union = Plan::union(vec![seed, step]);
        return if distinct { super::distinct(union) } else { Ok(union) };
    }
    // The normal form of 45 days is 1 month 15 days, which would change what the step computes.
    let key = |column: Expr| {
        if distinct && *column.ty() != Type::Interval { column.normalized() } else { column }
    };
    let [seed, step] =
        [seed, step].map(|it| it.project(it.columns().into_iter().map(key).collect()));
    Ok(Plan::new(Node::Fixpoint { id, seed, step, distinct }))
}
