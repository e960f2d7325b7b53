//! As-of joins. Each right row is valid from its own key until the next one of its partition, so
//! the join is an ordinary one on that interval. Any other condition on both sides makes the
//! nearest row depend on the left one, so then all matches are paired, and the nearest kept.

use everview_expr::{Comparison, Error, Expr, Op, Result};

use super::{How, Ordering, Windowing, condition, join, windows};
use crate::condition::{Equality, all, attempt, coalesce, compare};
use crate::{Node, Plan, SortKey};

/// Joins each left row with the nearest right row that satisfies `on`: one inequality between the
/// sides, and any other conditions. Of equally near rows, the first by the remaining columns is
/// taken.
pub fn asof_join(how: How, left: Plan, right: Plan, on: Expr) -> Result<Plan> {
    use Comparison::{Gt, GtEq, Lt, LtEq};
    let (split, width) = (left.width(), left.width() + right.width());
    let is_left = |expr: &Expr| Expr::columns_of([expr]).iter().all(|&column| column < split);
    let is_right = |expr: &Expr| Expr::columns_of([expr]).iter().all(|&column| column >= split);
    let within_right = |expr: &Expr| expr.remap(|column| column - split);
    let mut on = condition(on)?;
    let (mut partition, mut inequalities) = (Vec::new(), Vec::new());
    let mut has_others = false;
    for conjunct in on.iter().filter(|conjunct| !is_left(conjunct)) {
        let equality = Equality::of(conjunct, |a, b| is_left(a) && is_right(b));
        match (equality, conjunct.op(), conjunct.args()) {
            _ if is_right(conjunct) => partition.push(within_right(conjunct)),
            (Some(equality), ..) => partition.push(within_right(&equality.right)),
            (_, &Op::Compare(it @ (Gt | GtEq | Lt | LtEq)), [a, b])
                if is_left(a) && is_right(b) =>
            {
                inequalities.push((it, a.clone(), within_right(b)));
            }
            (_, &Op::Compare(it @ (Gt | GtEq | Lt | LtEq)), [a, b])
                if is_right(a) && is_left(b) =>
            {
                inequalities.push((it.swapped(), b.clone(), within_right(a)));
            }
            _ => has_others = true,
        }
    }
    let [(comparison, probe, key)] = <[_; 1]>::try_from(inequalities).map_err(|found| {
        Error::plan(format!("an ASOF join needs exactly one inequality, not {}", found.len()))
    })?;
    let (descending, short_of_next) = match comparison {
        GtEq => (true, Lt),
        Gt => (true, LtEq),
        LtEq => (false, Gt),
        _ => (false, GtEq),
    };
    if has_others {
        return nearest_match(how, left, right, all(on), key, descending);
    }
    // Looking back from the far end gives all but the first of equal keys an empty interval.
    let order = vec![Ordering { expr: key.clone(), descending, nulls_first: false }];
    let next = Expr::column(width, key.ty().clone());
    let args = vec![key.into()];
    let lag = Windowing { name: "lag".into(), args, partition, order, ..Windowing::default() };
    on.push(coalesce(compare(short_of_next, attempt(&probe), next), Expr::boolean(true)));
    let joined = join(how, left, windows(right, vec![lag])?, all(on))?;
    Ok(joined.select(0..joined.width().min(width)))
}

/// `key` reads the right columns alone. The nearest match has the greatest if `descending`.
fn nearest_match(
    how: How,
    left: Plan,
    right: Plan,
    on: Expr,
    key: Expr,
    descending: bool,
) -> Result<Plan> {
    match how {
        How::Semi | How::Anti => return join(how, left, right, on),
        How::Inner | How::Left => {}
        How::Right | How::Full => {
            return Err(Error::unsupported("a RIGHT or FULL ASOF join with further conditions"));
        }
    }
    let (split, width) = (left.width(), left.width() + right.width());
    let input = join(How::Inner, left.clone(), right.append([key.normalized()]), on)?;
    let nearness = SortKey { column: width, descending, nulls_first: false };
    let order = [nearness].into_iter().chain((split..width).map(SortKey::ascending)).collect();
    let partition = (0..split).collect();
    let nearest = Plan::new(Node::TopK { input, partition, order, offset: 0, limit: Some(1) });
    let pairs = left.columns().into_iter().zip(nearest.columns_at(split));
    let same_row = pairs.map(|(a, b)| compare(Comparison::Identical, a, b)).collect();
    Ok(join(how, left, nearest, all(same_row))?.select((0..split).chain(2 * split..split + width)))
}
