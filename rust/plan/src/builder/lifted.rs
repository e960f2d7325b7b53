//! A correlated plan, split into what does not depend on the outer row and what does.

use everview_expr::{Expr, Op};

use crate::compose::{shift, substitute};
use crate::condition::only_if;
use crate::{JoinKind, Plan};

/// For one outer row, the rows are `columns` of the rows of `plan` on which `on` is true.
/// Both read the plan's columns and the outer row, which the plan itself does not read.
#[derive(Clone)]
pub(super) struct Lifted {
    pub plan: Plan,
    pub on: Vec<Expr>,
    pub columns: Vec<Expr>,
}

impl Lifted {
    /// `on` and `columns` as a join of `left` with the plan reads them. `outer` is the outer row.
    pub fn seen_from(&self, left: &Plan, level: usize, outer: &[Expr]) -> (Vec<Expr>, Vec<Expr>) {
        let moved = |exprs| {
            shift(exprs, left.width()).iter().map(|expr| resolve(expr, level, outer)).collect()
        };
        (moved(&self.on), moved(&self.columns))
    }

    /// Joins `left`, over which `outer` is the outer row, with these rows. `on` reads
    /// `left_columns` and then these columns. Also gives what the join adds to the left columns.
    pub fn join_to(
        &self,
        left: &Plan,
        kind: JoinKind,
        level: usize,
        outer: &[Expr],
        left_columns: &[Expr],
        on: &[Expr],
    ) -> (Plan, Vec<Expr>) {
        let (mut conditions, columns) = self.seen_from(left, level, outer);
        let on = substitute(on, &[left_columns, &columns].concat());
        conditions.extend(on.iter().map(|conjunct| resolve(conjunct, level, outer)));
        if kind != JoinKind::Left {
            let joined = left.outer_join(kind, &self.plan, conditions);
            let mark = (left.width()..joined.width()).map(|column| joined.column(column)).collect();
            return (joined, mark);
        }
        // A column computed above the join must still be NULL in a padded row.
        let joined = left.outer_join(kind, &self.plan.append([Expr::boolean(true)]), conditions);
        let matched = joined.column(joined.width() - 1);
        let pad = |column: Expr| match column.as_column() {
            Some(index) if index >= left.width() => column,
            _ => only_if(matched.clone(), column),
        };
        let columns = columns.into_iter().map(pad).collect();
        (joined, columns)
    }
}

/// The position of the outer column that `expr` is, if it is one of `level`.
pub(super) fn as_outer(expr: &Expr, level: usize) -> Option<usize> {
    match *expr.op() {
        Op::Outer { level: its_level, index } if its_level == level => Some(index),
        _ => None,
    }
}

/// Puts `outer[i]` in the place of each outer column `i` of `level`.
pub(super) fn resolve(expr: &Expr, level: usize, outer: &[Expr]) -> Expr {
    expr.replace(&mut |node| Some(outer[as_outer(node, level)?].clone()))
}
