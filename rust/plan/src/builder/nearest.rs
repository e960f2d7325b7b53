//! The rows nearest to a value of the outer row, as in `WHERE at <= outer.at ORDER BY at DESC
//! LIMIT 2`, without ranking every earlier row for every outer row.
//!
//! The rows that pass such a bound are the end of the order. So a row is among their first `n`
//! if it passes and the row `n` places before it does not, which is a join on an interval.

use everview_expr::{Comparison, Expr, Op};

use super::lifted::Lifted;
use super::{Ordering, Windowing, windows};
use crate::SortKey;
use crate::condition::{Equality, attempt, coalesce, compare, is_null, not, ordered_sides};

/// `probe comparison key`, where `probe` reads no inner column and `key` no outer one.
struct Bound {
    probe: Expr,
    comparison: Comparison,
    key: Expr,
}

/// The rows at `offset..offset + limit` of each partition, if their conditions are equalities and
/// bounds on the first key of `order`, just one of which cuts off its start.
pub(super) fn nearest(
    rows: &Lifted,
    level: usize,
    partition: &[usize],
    order: &[SortKey],
    (offset, limit): (u64, Option<u64>),
) -> Option<Lifted> {
    let rows = narrowed(rows);
    let is_inner = |expr: &Expr| expr.outer_level() < level.max(1) && !expr.can_fail();
    let fits = |outer: &Expr, inner: &Expr| Expr::columns_of([outer]).is_empty() && is_inner(inner);
    let first = order.first().filter(|_| rows.columns.iter().all(is_inner))?;
    let mut partition: Vec<Expr> = partition.iter().map(|&i| rows.columns[i].clone()).collect();
    let (mut on, mut starts) = (Vec::new(), Vec::new());
    for condition in &rows.on {
        if let Some(equality) = Equality::of(condition, fits) {
            partition.push(equality.right);
        } else if !Expr::columns_of([condition]).is_empty() {
            let bound = Bound::of(condition, fits)?;
            if !rises_with(&bound.key, &rows.columns[first.column]) {
                return None;
            }
            if first.descending == matches!(bound.comparison, Comparison::Gt | Comparison::GtEq) {
                starts.push(bound);
                continue;
            }
        }
        on.push(condition.clone());
    }
    let [Bound { probe, comparison, key }] = <[_; 1]>::try_from(starts).ok()?;

    let ordering = |&SortKey { column, descending, nulls_first }: &SortKey| Ordering {
        expr: rows.columns[column].clone(),
        descending,
        nulls_first,
    };
    let mut plan = rows.plan.filter(vec![not(is_null(key.clone()))]);
    let offset = u32::try_from(offset).ok()?;
    let end = match limit {
        Some(limit) => Some(offset.checked_add(u32::try_from(limit).ok()?)?),
        None => None,
    };
    let lag = |places: u32| Windowing {
        name: "lag".into(),
        args: vec![key.clone().into(), Expr::bigint(places.into()).into()],
        partition: partition.clone(),
        order: order.iter().map(ordering).collect(),
        ..Windowing::default()
    };
    let lags = Some(offset).filter(|&offset| offset > 0).into_iter().chain(end).map(lag);
    let width = plan.width();
    plan = windows(plan, lags.collect()).ok()?;
    let skipped = if offset > 0 { plan.column(width) } else { key };
    on.push(compare(comparison, probe.clone(), skipped));
    if end.is_some() {
        let falls_short =
            compare(comparison.negated()?, attempt(&probe), plan.column(plan.width() - 1));
        on.push(coalesce(falls_short, Expr::boolean(true)));
    }
    Some(Lifted { plan, on, columns: rows.columns })
}

impl Bound {
    fn of(condition: &Expr, fits: impl Fn(&Expr, &Expr) -> bool) -> Option<Self> {
        let (a, b) = ordered_sides(condition)?;
        let &Op::Compare(comparison) = condition.op() else { return None };
        let turns = [(a, comparison, b), (b, comparison.swapped(), a)];
        let (probe, comparison, key) = turns.into_iter().find(|(a, _, b)| fits(a, b))?;
        Some(Self { probe: probe.clone(), comparison, key: key.clone() })
    }
}

/// Whether `key` never falls as `sorted` rises.
fn rises_with(key: &Expr, sorted: &Expr) -> bool {
    let widens = matches!((key.op(), key.args()), (Op::Cast, [inner]) if inner == sorted)
        && sorted.ty().is_integer()
        && key.ty().is_numeric();
    widens || key.normalized() == sorted.normalized()
}

/// The same rows from only the columns that they read, since a window keeps all that it is given.
fn narrowed(rows: &Lifted) -> Lifted {
    let read = Vec::from_iter(Expr::columns_of(rows.on.iter().chain(&rows.columns)));
    let position = |column| read.partition_point(|&other| other < column);
    let moved = |exprs: &[Expr]| exprs.iter().map(|expr| expr.remap(position)).collect();
    let plan = rows.plan.select(read.iter().copied());
    Lifted { plan, on: moved(&rows.on), columns: moved(&rows.columns) }
}
