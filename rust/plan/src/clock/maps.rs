//! Takes `now()` out of a map, by the cheapest of three joins with the clock that will serve.
//!
//! 1. A condition that is a [`Crossing`] becomes an inequality join.
//! 2. Any other crossing, as under `OR` or `CASE`, becomes a column: the rows on one side of the
//!    threshold have `true`, and those on the other `false`.
//! 3. What is left reads columns that a product with the clock gives every row.
//!
//! In the first two a tick touches only the rows that cross. In the third it touches all, if it
//! changes one of those columns.

use everview_expr::{Comparison, Expr, Op, Type};

use super::clock;
use super::crossing::{Crossing, reads_row};
use crate::compose::position_or_push;
use crate::condition::{all, any, attempt, coalesce, compare, is_null, not};
use crate::{Node, Plan};

/// A crossing that rows must pass.
struct Bound {
    crossing: Crossing,
    /// Whether a row passes if its side is NULL.
    nulls_pass: bool,
}

pub(super) fn map(input: &Plan, filter: &[Expr], project: &[Expr]) -> Plan {
    let (mut beneath, mut bounds, mut above) = (Vec::new(), Vec::new(), Vec::new());
    for condition in filter {
        if !condition.reads_clock() && !condition.can_fail() {
            beneath.push(condition.clone());
        } else if let Some((found, recheck)) = as_bounds(condition) {
            bounds.extend(found);
            above.extend(recheck);
        } else {
            above.push(condition.clone());
        }
    }
    let mut rows = input.filter(beneath);
    // A later join stores its input, and lower bounds leave the fewest rows.
    bounds.sort_by_key(|bound| bound.crossing.is_lower_bound());
    while let Some(bound) = bounds.pop() {
        // A join finds just the rows that cross only if it has one column, bounded once a side.
        let is_other_end = |other: &Bound| {
            let (a, b) = (&bound.crossing, &other.crossing);
            a.row == b.row
                && a.is_lower_bound()
                && matches!(b.comparison, Comparison::Lt | Comparison::LtEq)
        };
        let other_end = bounds.iter().position(is_other_end).map(|at| bounds.remove(at));
        rows = within(&rows, &Vec::from_iter([bound].into_iter().chain(other_end)));
    }

    let (mut flags, mut readings) = (Vec::new(), Vec::new());
    let mut exprs: Vec<Expr> = above.iter().chain(project).cloned().collect();
    for expr in &mut exprs {
        *expr = expr.replace(&mut |node| match node.reads_clock() {
            true => Crossing::of(node).map(|crossing| flagged(&crossing, &mut rows, &mut flags)),
            false => Some(node.clone()),
        });
    }
    for expr in &mut exprs {
        *expr = expr.replace(&mut |node| match node.reads_clock() {
            true if reads_row(node) => None,
            true => {
                let reading = position_or_push(&mut readings, node.clone());
                Some(Expr::column(rows.width() + reading, node.ty().clone()))
            }
            false => Some(node.clone()),
        });
    }
    if !readings.is_empty() {
        rows = Plan::product(vec![rows, clock(&readings)]);
    }
    let project = exprs.split_off(above.len());
    rows.map(exprs, project)
}

/// The bounds that `condition` sets, and what must still be checked of the rows within them.
fn as_bounds(condition: &Expr) -> Option<(Vec<Bound>, Option<Expr>)> {
    let lenient = behind_lenient(condition);
    let crossing = Crossing::of(lenient.as_ref().unwrap_or(condition))?;
    let (row, nulls_pass) = (&crossing.row, lenient.is_some() || crossing.row.can_fail());
    // Rows on which their side fails pass as NULLs, so that another condition can still drop them.
    let recheck = (lenient.is_none() && nulls_pass).then(|| not(is_null(row.clone())));
    let crossings = match crossing.comparison {
        Comparison::NotEq => return None,
        Comparison::Eq => crossing.halves()?.into(),
        _ => vec![crossing],
    };
    Some((crossings.into_iter().map(|crossing| Bound { crossing, nulls_pass }).collect(), recheck))
}

/// `c`, if `condition` is the form of it that is pushed beneath a join: `coalesce(try(c), true)`,
/// or for an inequality `coalesce(try(a) < try(b), true)`.
fn behind_lenient(condition: &Expr) -> Option<Expr> {
    let untried = |expr: &Expr| match (expr.op(), expr.args()) {
        (Op::Try, [tried]) => Some(tried.clone()),
        _ => (!expr.can_fail()).then(|| expr.clone()),
    };
    let (Op::Coalesce, [tried, otherwise]) = (condition.op(), condition.args()) else {
        return None;
    };
    match (tried.op(), tried.args()) {
        _ if *otherwise != Expr::boolean(true) => None,
        (&Op::Compare(comparison), [a, b]) => Some(compare(comparison, untried(a)?, untried(b)?)),
        _ => untried(tried),
    }
}

/// The `rows` that are within all `bounds` now.
fn within(rows: &Plan, bounds: &[Bound]) -> Plan {
    let thresholds = clock(&Vec::from_iter(bounds.iter().map(|it| it.crossing.threshold.clone())));
    let condition = |(bound, threshold): (&Bound, Expr)| {
        let passes = compare(bound.crossing.comparison, attempt(&bound.crossing.row), threshold);
        if bound.nulls_pass { coalesce(passes, Expr::boolean(true)) } else { passes }
    };
    let on = bounds.iter().zip(thresholds.columns_at(rows.width())).map(condition).collect();
    Plan::new(Node::Join { inputs: vec![rows.clone(), thresholds], on }).select(0..rows.width())
}

/// The value of `crossing`, read from columns that `rows` gain. `flags` are those gained so far.
fn flagged(crossing: &Crossing, rows: &mut Plan, flags: &mut Vec<(Expr, Expr)>) -> Expr {
    if let Some(halves) = crossing.halves() {
        let halves = halves.map(|half| flagged(&half, rows, flags)).into();
        return if crossing.comparison == Comparison::Eq { all(halves) } else { any(halves) };
    }
    let attempted = crossing.attempted();
    if let Some((_, flag)) = flags.iter().find(|(known, _)| *known == attempted) {
        return crossing.restored(flag.clone());
    }
    let side = |comparison: Comparison| {
        let crossing = Crossing { comparison, ..crossing.clone() };
        within(rows, &[Bound { crossing, nulls_pass: false }])
    };
    let opposite = crossing.comparison.negated().expect("an inequality has an opposite");
    let unknown = [rows.columns(), vec![Expr::null(Type::Bool)]].concat();
    *rows = Plan::union(vec![
        side(crossing.comparison).append([Expr::boolean(true)]),
        side(opposite).append([Expr::boolean(false)]),
        rows.map(vec![is_null(attempt(&crossing.row))], unknown),
    ]);
    let flag = rows.column(rows.width() - 1);
    flags.push((attempted, flag.clone()));
    crossing.restored(flag)
}
