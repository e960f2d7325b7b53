//! Sorting, and the operations that choose rows by their place in the order.

use everview_expr::{Comparison, Error, Expr, Result, build};
use everview_plan::builder::{self, Aggregation, How};
use everview_plan::{Plan, Query, SortKey};

use crate::{Direction, Frame, Term};

/// Which of several rows with one key [`Frame::unique`] keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// The first in the frame's order, with ties broken on the remaining columns.
    First,
    /// The last in that order.
    Last,
    /// None of them.
    None,
}

impl Frame {
    /// Replaces the order. If `stable`, the old one breaks ties.
    pub fn sort(&self, keys: &[(Term, Direction)], stable: bool) -> Result<Self> {
        let scope = self.scope();
        let (mut resolver, mut order) = (self.resolver(&scope), Vec::new());
        for &(ref term, Direction { descending, nulls_last }) in keys {
            let key = SortKey { column: 0, descending, nulls_first: !nulls_last };
            let resolved = resolver.per_row(std::slice::from_ref(term))?;
            order.extend(resolved.into_iter().map(|named| (named.value.expr, key)));
        }
        if order.is_empty() {
            return Err(Error::plan("sort needs at least one key"));
        }
        for key in self.0.order.iter().filter(|_| stable) {
            let expr = self.0.plan.column(key.column);
            if order.iter().all(|(earlier, _)| *earlier != expr) {
                order.push((expr, *key));
            }
        }
        Self::ordered(resolver.derived.appended_to(self.0.plan.clone())?, scope.columns(), order)
    }

    /// The same rows from last to first.
    pub fn reverse(&self) -> Self {
        Self(Query { order: self.reversed_order(), ..self.0.clone() })
    }

    /// The last `length` rows.
    pub fn tail(&self, length: u64) -> Result<Self> {
        let (plan, order) = (self.0.plan.clone(), self.reversed_order());
        Ok(self.with_plan(builder::top_k(plan, Vec::new(), order, 0, Some(length))?))
    }

    /// `length` rows, or all, from `offset` on.
    pub fn slice(&self, offset: u64, length: Option<u64>) -> Result<Self> {
        let (plan, order) = (self.0.plan.clone(), self.0.order.clone());
        Ok(self.with_plan(builder::top_k(plan, Vec::new(), order, offset, length)?))
    }

    /// Keeps at most one of the rows that agree on `keys`.
    pub fn unique(&self, keys: &[Term], keep: Keep) -> Result<Self> {
        let (scope, plan) = (self.scope(), self.0.plan.clone());
        let keys = scope.scalars(keys, "a key of unique")?;
        let keys: Vec<Expr> = keys.into_iter().map(|key| key.value.expr).collect();
        if keep == Keep::None {
            return Ok(self.with_plan(rows_with_sole_key(plan, keys)?));
        }
        let width = plan.width();
        let bare = Expr::columns_of(keys.iter().filter(|key| key.as_column().is_some()));
        if bare.len() == width {
            return Ok(self.with_plan(builder::distinct(plan)?));
        }

        let order = if keep == Keep::Last { self.reversed_order() } else { self.0.order.clone() };
        let mut columns = plan.columns();
        columns.extend(keys.into_iter().filter(|key| key.as_column().is_none()));
        let partition = bare.into_iter().chain(width..columns.len()).collect();
        let kept = builder::top_k(builder::project(plan, columns)?, partition, order, 0, Some(1))?;
        Self::projected(kept, scope.columns(), &self.0.order)
    }

    /// The opposite of the order, and of the columns that break its ties.
    fn reversed_order(&self) -> Vec<SortKey> {
        let mut placed = vec![false; self.0.plan.width()];
        let keys = self.0.order.iter().copied().chain((0..placed.len()).map(SortKey::ascending));
        keys.filter(|key| !std::mem::replace(&mut placed[key.column], true))
            .map(|key| SortKey {
                descending: !key.descending,
                nulls_first: !key.nulls_first,
                ..key
            })
            .collect()
    }
}

/// The rows whose key no other row has.
fn rows_with_sole_key(plan: Plan, keys: Vec<Expr>) -> Result<Plan> {
    let (name, args, order) = ("count_star".into(), Vec::new(), Vec::new());
    let count = Aggregation { name, args, distinct: false, filter: None, order };
    let counts = builder::aggregate(plan.clone(), keys.clone(), vec![count])?;
    let wanted = keys.into_iter().chain([Expr::bigint(1)]);
    let on = wanted.zip(counts.columns()).map(|(wanted, found)| {
        let found = found.remap(|position| plan.width() + position);
        Ok(build::compare(Comparison::NotDistinct, wanted.into(), found.into())?.into())
    });
    let on = build::and(on.collect::<Result<_>>()?)?;
    builder::join(How::Semi, plan, counts, on)
}
