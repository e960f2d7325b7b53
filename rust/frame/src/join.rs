//! Joins, with Polars' choice and naming of the output columns.

use std::collections::HashSet;

use everview_expr::{Comparison, Error, Expr, Field, Result, build};
use everview_plan::builder::{self, How};
use everview_plan::{Query, SortKey};

use crate::frame::all_of;
use crate::scope::{Named, Scope};
use crate::{Frame, Term};

/// How [`Frame::join`] matches keys and names columns.
#[derive(Clone, Copy, Debug)]
pub struct JoinOptions<'a> {
    /// Added to the name of a right column that the left side has too.
    pub suffix: &'a str,
    /// Whether a NULL key matches a NULL key.
    pub nulls_equal: bool,
    /// Whether each pair of keys becomes one column. That needs every key to be a plain column.
    pub coalesce: bool,
    /// Whether the rows keep the left side's order.
    pub keep_order: bool,
}

impl Frame {
    /// Joins on equal keys. A semi or anti join keeps the order, as a filter does.
    pub fn join(
        &self,
        other: &Self,
        how: How,
        (left_on, right_on): (&[Term], &[Term]),
        options: JoinOptions<'_>,
    ) -> Result<Self> {
        let (left_scope, right_scope) = (self.scope(), other.scope());
        let left_keys = left_scope.scalars(left_on, "a join key")?;
        let right_keys = right_scope.scalars(right_on, "a join key")?;
        if left_keys.len() != right_keys.len() {
            let (left, right) = (left_keys.len(), right_keys.len());
            return Err(Error::plan(format!("left_on has {left} keys, but right_on has {right}")));
        }
        let pairs: Option<Vec<(usize, usize)>> = (left_keys.iter().zip(&right_keys))
            .map(|(left, right)| left.value.expr.as_column().zip(right.value.expr.as_column()))
            .collect();

        let comparison = if options.nulls_equal { Comparison::NotDistinct } else { Comparison::Eq };
        let on = left_keys.into_iter().zip(right_keys).map(|(left, right)| {
            let equal = build::compare(comparison, left.value, self.beside(right).value);
            Ok(equal.map_err(|error| error.context(format!("join key \"{}\"", left.name)))?.into())
        });
        let on = build::and(on.collect::<Result<_>>()?)?;

        let mut left: Vec<_> = left_scope.columns().into_iter().map(Some).collect();
        let mut right: Vec<_> =
            right_scope.columns().into_iter().map(|column| Some(self.beside(column))).collect();
        for (left_key, right_key) in pairs.filter(|_| options.coalesce).unwrap_or_default() {
            match (how, &mut left[left_key]) {
                (How::Right, merged) => *merged = None,
                (How::Full, Some(merged)) => {
                    let fallback = self.beside(right_scope.column(right_key)).value;
                    let both = vec![merged.value.clone(), fallback];
                    merged.value = build::call("coalesce", both)?.into();
                    right[right_key] = None;
                }
                _ => right[right_key] = None,
            }
        }
        let [left, right] = [left, right].map(|side| side.into_iter().flatten().collect());
        let order = if options.keep_order { &self.0.order[..] } else { &[] };
        self.joined(other, how, on, side_by_side(left, right, options.suffix), order)
    }

    /// Joins on any condition, which knows the columns by the names that an inner join gives them.
    pub fn join_where(&self, other: &Self, how: How, on: &Term, suffix: &str) -> Result<Self> {
        let right = other.scope().columns().into_iter().map(|column| self.beside(column));
        let columns = side_by_side(self.scope().columns(), right.collect(), suffix);
        let exprs: Vec<Expr> = columns.iter().map(|column| column.value.expr.clone()).collect();
        let names = columns.iter().map(|column| column.name.clone()).collect();
        let names = Query::new(self.0.plan.clone(), names, Vec::new()).names;
        let fields = names.into_iter().zip(&exprs);
        let scope = Scope::of_fields(
            fields.map(|(name, expr)| Field::new(name, expr.ty().clone())).collect(),
        );
        let on = all_of(scope.scalars(std::slice::from_ref(on), "a join condition")?)?;
        self.joined(other, how, on.substitute(&exprs), columns, &[])
    }

    /// Moves an expression over another frame's columns to where a join puts them.
    fn beside(&self, mut column: Named) -> Named {
        column.value.expr = column.value.expr.remap(|position| self.0.plan.width() + position);
        column
    }

    fn joined(
        &self,
        other: &Self,
        how: How,
        on: Expr,
        columns: Vec<Named>,
        order: &[SortKey],
    ) -> Result<Self> {
        let plan = builder::join(how, self.0.plan.clone(), other.visible()?, on)?;
        match how {
            How::Semi | How::Anti => Ok(self.with_plan(plan)),
            _ => Self::projected(plan, columns, order),
        }
    }
}

pub(crate) fn side_by_side(
    mut left: Vec<Named>,
    mut right: Vec<Named>,
    suffix: &str,
) -> Vec<Named> {
    let taken: HashSet<String> = left.iter().map(|column| column.name.to_lowercase()).collect();
    for column in right.iter_mut().filter(|column| taken.contains(&column.name.to_lowercase())) {
        column.name.push_str(suffix);
    }
    left.append(&mut right);
    left
}
