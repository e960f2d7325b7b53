//! `LIMIT` and `OFFSET`, over all rows or for each partition.

use std::collections::BTreeSet;

use everview_expr::{Comparison, Expr, Result, Type};

use super::decorrelate::LARGEST_DEFERRED;
use crate::canonical::only_looks_back;
use crate::compose::position_or_push;
use crate::condition::{attempt, compare};
use crate::{Node, Plan, SortKey, WindowCall, WindowFrame, WindowFunction};

/// The rows at `offset..offset + limit` of each partition. Ties break on the other columns.
pub fn top_k(
    input: Plan,
    partition: Vec<usize>,
    order: Vec<SortKey>,
    offset: u64,
    limit: Option<u64>,
) -> Result<Plan> {
    if offset == 0 && limit.is_none() {
        return Ok(input);
    }
    let rows = limit.and_then(|limit| limit.checked_add(offset)).filter(|_| partition.is_empty());
    let input = rows.and_then(|rows| with_rank_bound(&input, &order, rows)).unwrap_or(input);
    let keys: Vec<usize> = order.iter().map(|key| key.column).chain(partition.clone()).collect();
    let (input, output) = defer_columns(input, &keys);
    let width = input.width();
    let mut columns = input.columns();
    let keys = partition.iter().map(|&column| input.column(column).normalized());
    let mut partition: Vec<usize> = keys.map(|key| position_or_push(&mut columns, key)).collect();
    partition.sort_unstable();
    partition.dedup();

    let mut placed = vec![false; columns.len()];
    partition.iter().for_each(|&column| placed[column] = true);
    let order = order.into_iter().chain((0..width).map(SortKey::ascending));
    let order = order.filter(|key| !std::mem::replace(&mut placed[key.column], true)).collect();
    let input = input.project(columns);
    Ok(Plan::new(Node::TopK { input, partition, order, offset, limit }).project(output))
}

/// If `plan` is a window whose ranks follow `order`, its first `rows` rows have no greater rank.
/// A filter that says so spares the window all other rows.
fn with_rank_bound(plan: &Plan, order: &[SortKey], rows: u64) -> Option<Plan> {
    use WindowFunction::Rank;
    let (mut maps, mut window, mut wanted) = (Vec::new(), plan, Vec::new());
    wanted.extend(order.iter().map(|key| (plan.column(key.column), *key)));
    while let Node::Map { input, filter, project } = window.node()
        && filter.is_empty()
    {
        wanted.iter_mut().for_each(|(expr, _)| *expr = expr.substitute(project));
        if wanted.iter().any(|(expr, _)| expr.size() > LARGEST_DEFERRED) {
            return None;
        }
        maps.push(project);
        window = input;
    }
    let mut node = window.node().clone();
    let Node::Window { input, partition, order, calls, .. } = &mut node else { return None };
    let definitions = match input.node() {
        Node::Map { project, .. } => project.clone(),
        _ => input.columns(),
    };
    let sorts_alike = |(own, (expr, key)): (&SortKey, &(Expr, SortKey))| {
        *own == SortKey { column: own.column, ..*key }
            && Expr::columns_of([expr]).range(input.width()..).next().is_none()
            && expr.substitute(&definitions).normalized() == definitions[own.column].normalized()
    };
    let (first, direction) =
        wanted.first().filter(|_| calls.iter().all(|call| only_looks_back(call, true)))?;
    let rank = match first.as_column().and_then(|column| column.checked_sub(input.width())) {
        Some(call) => (calls[call].function.is_rank() && !direction.descending).then_some(call)?,
        None if partition.is_empty()
            && (1..=wanted.len()).contains(&order.len())
            && order.iter().zip(&wanted).all(sorts_alike) =>
        {
            let (frame, ty) = (WindowFrame::default(), Type::Int64);
            position_or_push(calls, WindowCall { function: Rank, args: Vec::new(), frame, ty })
        }
        None => return None,
    };
    let rank = Expr::column(input.width() + rank, Type::Int64);
    let rows = Expr::bigint(i64::try_from(rows).ok()?.into());
    let bounded =
        Plan::new(node).map(vec![compare(Comparison::LtEq, rank, rows)], window.columns());
    Some(maps.into_iter().rev().fold(bounded, |plan, project| plan.project(project.clone())))
}

/// Splits a correlated `plan` into rows to rank and the expressions that give its columns from
/// them. A column that can fail or reads the outer row would make the rows be ranked once for each
/// outer row, so it is computed afterwards if the order, which starts with `keys`, allows.
fn defer_columns(plan: Plan, keys: &[usize]) -> (Plan, Vec<Expr>) {
    let mut output = plan.columns();
    let Node::Map { input, filter, project } = plan.node() else { return (plan, output) };
    if plan.outer_level() == 0 {
        return (plan, output);
    }
    // Without the outer row, a column can only break ties that earlier ones have already decided.
    let is_decided = |column: usize| {
        let earlier = keys.iter().copied().chain(0..column);
        let earlier = BTreeSet::from_iter(earlier.filter_map(|other| project[other].as_column()));
        Expr::columns_of([&project[column]]).is_subset(&earlier)
    };
    let is_deferred = |&column: &usize| match project[column].outer_level() {
        _ if keys.contains(&column) => false,
        0 => project[column].can_fail(),
        _ => is_decided(column),
    };
    let deferred: Vec<usize> = (0..project.len()).filter(is_deferred).collect();
    let read = Vec::from_iter(Expr::columns_of(deferred.iter().map(|&column| &project[column])));
    let mut ranked = project.clone();
    ranked.extend(read.iter().map(|&column| input.column(column)));
    for column in deferred {
        let expr = &project[column];
        output[column] = expr.remap(|i| project.len() + read.partition_point(|&other| other < i));
        ranked[column] = if expr.outer_level() > 0 { Expr::boolean(true) } else { attempt(expr) };
    }
    (input.map(filter.clone(), ranked), output)
}
