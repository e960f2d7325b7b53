//! Reduces every outer, semi, anti and mark join to ones on equal keys alone.
//!
//! - A full join is a left join, and the right rows that an anti join leaves.
//! - A condition on the right side filters it. One on the left side is a key that must equal `true`.
//! - With any other condition, the left values that have a match are found by an inner join, and
//!   the outer join is then on those values. That counts the matches of each, so a change to the
//!   right side never searches it again.

use everview_expr::{Comparison, Expr, Type};
use everview_plan::{JoinKind, Node, Plan};

use super::join_keys::{Keyed, inner_join};
use super::rechecks::map_over_join;
use super::{identical, map, pick};

/// Which columns of a join's output anything reads. The others may come out as NULL.
pub(super) type IsRead<'a> = &'a dyn Fn(usize) -> bool;

pub(super) fn outer_join(
    kind: JoinKind,
    left: Plan,
    right: Plan,
    on: Vec<Expr>,
    is_read: IsRead,
) -> Plan {
    if kind == JoinKind::Full {
        return full_join(left, right, on, is_read);
    }
    let (width, sides) = (left.width(), Keyed::new(vec![left.clone(), right.clone()]));
    let is_right_only = |c: &Expr| !c.can_fail() && sides.sole_input(c) == Some(1);
    let (right_only, on): (Vec<Expr>, Vec<Expr>) = on.into_iter().partition(is_right_only);
    let right_only = right_only.iter().map(|condition| condition.remap(|column| column - width));
    let right = map(right.clone(), right_only.collect(), right.columns());

    // An equality that can fail is a key only if there is no other, since a key is computed for
    // every row and not just for the pairs that pass the other conditions.
    let has_safe_key = on.iter().any(|c| sides.is_equality(c) && !c.can_fail());
    let is_key = |c: &Expr| sides.is_equality(c) && !(has_safe_key && c.can_fail());
    let is_left_only = |c: &Expr| !c.can_fail() && Expr::columns_of([c]).iter().all(|&c| c < width);
    if on.iter().all(|condition| is_key(condition) || is_left_only(condition)) {
        return on_keys(kind, left, right, &on);
    }
    let (checked_last, mut on): (Vec<Expr>, Vec<Expr>) = on
        .into_iter()
        .partition(|c| c.can_fail() && !is_key(c) && (has_safe_key || !sides.is_inequality(c)));
    on.extend(checked_last.iter().flat_map(|condition| sides.stand_ins(condition)));
    on_matched_values(kind, left, right, on, checked_last, is_read)
}

fn on_keys(kind: JoinKind, left: Plan, right: Plan, on: &[Expr]) -> Plan {
    let width = left.width();
    let mut keyed = Keyed::new(vec![left, right]);
    for condition in on {
        if keyed.is_equality(condition) {
            keyed.add(condition);
        } else {
            keyed.link(Comparison::Eq, [(0, condition.clone()), (1, Expr::boolean(true))], false);
        }
    }
    let (mut inputs, on, mut positions) = keyed.finish();
    let (right, left) = (inputs.remove(1), inputs.remove(0));
    if kind != JoinKind::Left {
        positions.truncate(width);
        positions.extend((kind == JoinKind::Mark).then_some(left.width()));
    }
    pick(Plan::new(Node::OuterJoin { kind, left, right, on }), positions)
}

fn on_matched_values(
    kind: JoinKind,
    left: Plan,
    right: Plan,
    on: Vec<Expr>,
    checked_last: Vec<Expr>,
    is_read: IsRead,
) -> Plan {
    let width = left.width();
    // Pairs carry no more than is needed, so that a bound that moves changes few of them.
    let pairs_with = |left: Plan, position: &dyn Fn(usize) -> usize, project: Vec<Expr>| {
        let moved = |conditions: &[Expr]| conditions.iter().map(|c| c.remap(position)).collect();
        let (inputs, on, filter): (_, Vec<_>, Vec<_>) =
            (vec![left, right.clone()], moved(&on), moved(&checked_last));
        map_over_join(inputs.clone(), &on, &filter, &project)
            .unwrap_or_else(|| map(inner_join(inputs, on), filter, project))
    };
    let used = Expr::columns_of(on.iter().chain(&checked_last));
    let used: Vec<usize> = used.into_iter().filter(|&column| column < width).collect();
    let position = |column: usize| match column.checked_sub(width) {
        Some(right_column) => used.len() + right_column,
        None => used.partition_point(|&c| c < column),
    };
    let is_left_only =
        |c: &&Expr| !c.can_fail() && Expr::columns_of([*c]).iter().all(|&c| c < width);
    let candidates =
        map(left.clone(), on.iter().filter(is_left_only).cloned().collect(), left.columns());
    let values = distinct(&candidates, &used);
    let pairs = pairs_with(values.clone(), &position, values.columns());
    let matched = distinct(&pairs, &Vec::from_iter(0..used.len()));
    let same = used.iter().zip(width..).map(|(&l, r)| identical(l, r, &left.types()[l]));
    let same: Vec<Expr> = same.collect();
    if kind != JoinKind::Left {
        return on_keys(kind, left, matched, &same);
    }
    let unmatched = on_keys(JoinKind::Anti, left.clone(), matched, &same);
    let padded = padded(&[], unmatched, right.types());
    let columns = padded.columns().into_iter().enumerate();
    let project = columns
        .map(|(at, column)| if is_read(at) { column } else { Expr::null(column.ty().clone()) });
    Plan::new(Node::Union {
        inputs: vec![pairs_with(left, &|column| column, project.collect()), padded],
    })
}

fn full_join(left: Plan, right: Plan, on: Vec<Expr>, is_read: IsRead) -> Plan {
    let swap = |column: usize| column.checked_sub(left.width()).unwrap_or(column + right.width());
    let swapped = on.iter().map(|condition| condition.remap(swap)).collect();
    let unmatched = padded(
        left.types(),
        outer_join(JoinKind::Anti, right.clone(), left.clone(), swapped, &|_| true),
        &[],
    );
    Plan::new(Node::Union {
        inputs: vec![outer_join(JoinKind::Left, left, right, on, is_read), unmatched],
    })
}

/// The distinct values of some `columns`; none if `input` is empty, even with no columns.
fn distinct(input: &Plan, columns: &[usize]) -> Plan {
    let mut keys: Vec<Expr> = columns.iter().map(|&column| input.column(column)).collect();
    keys.extend(columns.is_empty().then(|| Expr::boolean(true)));
    let input = map(input.clone(), Vec::new(), keys);
    let keys = (0..input.width()).collect();
    pick(Plan::new(Node::Aggregate { input, keys, calls: Vec::new() }), 0..columns.len())
}

/// `rows` between NULLs of the types `before` and `after`.
fn padded(before: &[Type], rows: Plan, after: &[Type]) -> Plan {
    let nulls = |types: &[Type]| types.iter().cloned().map(Expr::null).collect::<Vec<_>>();
    let project = [nulls(before), rows.columns(), nulls(after)].concat();
    map(rows, Vec::new(), project)
}
