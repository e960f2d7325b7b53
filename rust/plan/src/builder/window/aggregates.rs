//! Aggregates over windows, written in terms of whatever the registry makes of them.

use everview_expr::{Comparison, Expr, Operand, Result, Type, build};

use super::node::Draft;
use super::{Windowing, frame, no_rows, windows};
use crate::builder::{Aggregation, Ordering, aggregate, is_sequential};
use crate::condition::{any, choose, compare, is_null};
use crate::{Edge, Exclude, JoinKind, Node, Plan, WindowCall, WindowFrame, WindowFunction};

/// How an aggregate is computed.
pub(super) enum Route {
    WholePartition,
    /// By the `Window` node, with this value in terms of its calls.
    Maintained(Expr),
    /// By joining this frame with its rows.
    Joined(WindowFrame),
}

pub(super) fn aggregation(windowing: &Windowing) -> Aggregation {
    let Windowing { name, args, distinct, filter, argument_order, .. } = windowing.clone();
    Aggregation { name, args, distinct, filter, order: argument_order }
}

pub(super) fn route(windowing: &Windowing, types: &[Type], draft: &mut Draft) -> Result<Route> {
    let frame = frame::lower(windowing, draft)?;
    let is_outermost =
        |edge| edge == Edge::Unbounded || (edge == Edge::PEERS && windowing.order.is_empty());
    if is_outermost(frame.start) && is_outermost(frame.end) && frame.exclude == Exclude::NoOthers {
        return Ok(Route::WholePartition);
    }
    let rows = no_rows(types);
    let plan = aggregate(rows.clone(), Vec::new(), vec![aggregation(windowing)])?;
    let follows_window = is_sequential(&windowing.name) && windowing.argument_order.is_empty();
    let value = (!follows_window).then(|| maintained(&plan, &rows, frame, draft));
    Ok(value.flatten().map_or(Route::Joined(frame), Route::Maintained))
}

/// The value of `plan`, an aggregate of `rows`, if a `Window` node can compute all its calls.
fn maintained(plan: &Plan, rows: &Plan, frame: WindowFrame, draft: &mut Draft) -> Option<Expr> {
    let (grouped, value) = plan.unprojected();
    let Node::Aggregate { input, keys, calls } = grouped.node() else { return None };
    let (source, args) = input.unprojected();
    let calls = calls.iter().map(|call| WindowCall::of_aggregate(call, frame));
    let calls = calls.collect::<Option<Vec<_>>>()?;
    if !keys.is_empty() || source.digest() != rows.digest() {
        return None;
    }
    let add = |call: WindowCall| {
        let args = call.args.iter().map(|&arg| args[arg].clone()).collect();
        draft.call(call.function, args, frame, call.ty)
    };
    Some(value[0].substitute(&calls.into_iter().map(add).collect::<Vec<_>>()))
}

/// The columns of `plan`, which start with those of `input`, then each aggregate of the partition.
pub(super) fn over_partitions(
    plan: &Plan,
    input: &Plan,
    partition: Vec<Expr>,
    windowings: &[&Windowing],
) -> Result<Plan> {
    let ordered = |windowing: &&Windowing| {
        let mut aggregation = aggregation(windowing);
        if is_sequential(&windowing.name) && !windowing.distinct {
            aggregation.order.extend(windowing.order.iter().cloned());
        }
        aggregation
    };
    let groups =
        aggregate(input.clone(), partition.clone(), windowings.iter().map(ordered).collect())?;
    let columns = groups.columns_at(plan.width());
    let (keys, values) = columns.split_at(partition.len());
    let on = identical(&partition, keys);
    Ok(Plan::product(vec![plan.clone(), groups]).map(on, [&plan.columns(), values].concat()))
}

/// The columns of `input`, then `values` of the calls of `draft`, then the aggregates of `frames`.
///
/// One node makes all the calls, so that all take the copies of a row in the same order.
pub(super) fn over_frames(
    input: &Plan,
    mut draft: Draft,
    values: &[Expr],
    frames: &[(WindowFrame, Vec<&Windowing>)],
) -> Result<Plan> {
    let partition = draft.partition.clone();
    let located: Vec<_> =
        frames.iter().map(|(frame, _)| locators(input, &mut draft, *frame)).collect();
    let (rows, calls) = draft.over(input);
    let of_calls = |exprs: &[Expr]| Vec::from_iter(exprs.iter().map(|it| it.substitute(&calls)));
    let mut plan = rows.clone();
    for ((frame, windowings), locators) in frames.iter().zip(located) {
        plan = over_frame(&plan, &rows, &partition, &of_calls(&locators), *frame, windowings)?;
    }
    let aggregates = plan.columns().split_off(rows.width());
    Ok(plan.project([input.columns(), of_calls(values), aggregates].concat()))
}

/// Calls that locate a row, and then those that name its `frame`.
///
/// Frames are named by the locators of their first and last rows. Unlike row numbers, these do not
/// shift when a row arrives, so a change only touches the frames that it falls in.
fn locators(input: &Plan, draft: &mut Draft, frame: WindowFrame) -> Vec<Expr> {
    let mut locate = |start, end, from_end| {
        let function = WindowFunction::Locate { from_end };
        draft.call(function, input.columns(), WindowFrame::between(start, end), Type::Blob)
    };
    let own = locate(Edge::ROW, Edge::ROW, false);
    let mut ends = [false, true].map(|from_end| locate(frame.start, frame.end, from_end)).to_vec();
    let excluded = if frame.exclude == Exclude::CurrentRow { Edge::ROW } else { Edge::PEERS };
    if frame.exclude != Exclude::NoOthers {
        ends.extend([false, true].map(|from_end| locate(excluded, excluded, from_end)));
    }
    if frame.exclude == Exclude::Ties {
        ends.push(own.clone());
    }
    [vec![own], ends].concat()
}

/// The columns of `plan`, which start with those of `rows`, then each aggregate of the `frame`.
fn over_frame(
    plan: &Plan,
    rows: &Plan,
    partition: &[Expr],
    locators: &[Expr],
    frame: WindowFrame,
    windowings: &[&Windowing],
) -> Result<Plan> {
    let (own, name) = (locators[0].clone(), [partition, &locators[1..]].concat());
    let frames = rows.project(name.clone()).distinct();
    let keys = frames.columns_at(rows.width());
    let ends = &keys[partition.len()..];
    let is = |comparison, end: usize| compare(comparison, own.clone(), ends[end].clone());
    let mut on = identical(partition, &keys);
    on.extend([is(Comparison::GtEq, 0), is(Comparison::LtEq, 1)]);
    if frame.exclude != Exclude::NoOthers {
        let tests = [Comparison::Lt, Comparison::Gt, Comparison::Eq].into_iter().zip(2..ends.len());
        on.push(any(tests.map(|(comparison, end)| is(comparison, end)).collect()));
    }
    let mut members = Plan::product(vec![rows.clone(), frames]).filter(on);
    let order = vec![Ordering { expr: own, descending: false, nulls_first: false }];
    let mut aggregations = Vec::new();
    for windowing in windowings {
        let mut aggregation = aggregation(windowing);
        if is_sequential(&windowing.name)
            && windowing.distinct
            && windowing.argument_order.is_empty()
        {
            members = first_occurrences(members, &keys, &order, &mut aggregation)?;
        }
        if is_sequential(&windowing.name) && !aggregation.distinct {
            aggregation.order.extend(order.iter().cloned());
        }
        aggregations.push(aggregation);
    }
    let filled = aggregate(members, keys, aggregations)?;

    // A frame with no rows has no group, and takes the aggregate of nothing.
    let unordered = windowings.iter().map(|windowing| aggregation(windowing)).collect();
    let empty = aggregate(no_rows(rows.types()), Vec::new(), unordered)?;
    let columns = filled.columns_at(plan.width());
    let (keys, values) = columns.split_at(name.len());
    let found = plan.outer_join(JoinKind::Left, &filled, identical(&name, keys));
    let is_empty = is_null(keys[partition.len()].clone());
    let values = values.iter().zip(empty.columns_at(found.width()));
    let values = values.map(|(value, nothing)| choose(is_empty.clone(), nothing, value.clone()));
    let output = plan.columns().into_iter().chain(values).collect();
    Ok(Plan::product(vec![found, empty]).project(output))
}

/// Replaces the `DISTINCT` of `aggregation` with a filter that passes the first row of each value
/// in its group, and adds the column that this filter reads.
fn first_occurrences(
    rows: Plan,
    keys: &[Expr],
    order: &[Ordering],
    aggregation: &mut Aggregation,
) -> Result<Plan> {
    let values = aggregation.args.iter().map(|arg| &arg.expr).chain(&aggregation.filter);
    let (partition, order) = (keys.iter().chain(values).cloned().collect(), order.to_vec());
    let numbering =
        Windowing { name: "row_number".into(), partition, order, ..Windowing::default() };
    let rows = windows(rows, vec![numbering])?;
    let is_first = compare(Comparison::Eq, rows.column(rows.width() - 1), Expr::bigint(1));
    let conditions = aggregation.filter.take().into_iter().chain([is_first]);
    aggregation.filter = Some(build::and(conditions.map(Operand::from).collect())?);
    aggregation.distinct = false;
    Ok(rows)
}

/// That each of `keys`, which are in normal form, is the group key beside it.
fn identical(keys: &[Expr], groups: &[Expr]) -> Vec<Expr> {
    let pair = |(key, group): (&Expr, &Expr)| {
        compare(Comparison::Identical, key.clone(), group.normalized())
    };
    keys.iter().zip(groups).map(pair).collect()
}
