//! A resolved term, with the rows that it has values for.
//!
//! In Polars, `filter`, `sort_by` and `unique` make a column shorter or reorder it. Here they only
//! note what they asked for, and the aggregate that follows takes that as its `FILTER`, `ORDER BY`
//! and `DISTINCT`. Values combine only if they are for the same rows in the same order.

use everview_expr::{Error, Expr, Result, build};
use everview_plan::builder::Ordering;

use crate::scope::Named;

/// How many values a term has in a group.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    Constant,
    Aggregated,
    PerRow,
}

/// Which of a group's rows, and in what order. The default is all, in the group's own order.
#[derive(Clone, Default)]
pub(super) struct Rows {
    pub filters: Vec<Expr>,
    /// Keys that come before the group's own.
    pub order: Vec<Ordering>,
    pub distinct: bool,
}

#[derive(Clone)]
pub(super) struct Series {
    pub named: Named,
    pub shape: Shape,
    pub rows: Rows,
}

impl Rows {
    fn is_all(&self) -> bool {
        self.same_as(&Self::default())
    }

    fn same_as(&self, other: &Self) -> bool {
        let parts = |key: &Ordering| (key.expr.digest(), key.descending, key.nulls_first);
        self.filters == other.filters
            && self.distinct == other.distinct
            && self.order.iter().map(parts).eq(other.order.iter().map(parts))
    }

    /// The rows that all of `series` are for.
    pub fn common<'a>(series: impl IntoIterator<Item = &'a Series>) -> Result<Self> {
        let mut varying = series.into_iter().filter(|series| series.shape == Shape::PerRow);
        let rows = varying.next().map(|first| first.rows.clone()).unwrap_or_default();
        if varying.any(|other| !other.rows.same_as(&rows)) {
            return Err(Error::unsupported("combining columns that are filtered or sorted apart")
                .with_hint("Combine them first, and then filter or sort the result."));
        }
        Ok(rows)
    }

    pub fn filter(&self) -> Result<Option<Expr>> {
        let conditions = self.filters.iter().map(|condition| condition.clone().into());
        (!self.filters.is_empty()).then(|| build::and(conditions.collect())).transpose()
    }

    pub fn require_copies(&self) -> Result<()> {
        match self.distinct {
            true => Err(Error::unsupported("anything but a sort or an aggregate after unique")),
            false => Ok(()),
        }
    }
}

impl Series {
    pub fn new(named: Named, shape: Shape) -> Self {
        Self { named, shape, rows: Rows::default() }
    }

    /// A function of `args`, row by row, with the name of the one at `naming`.
    pub fn combined(
        args: Vec<Self>,
        naming: usize,
        function: impl FnOnce(Vec<Named>) -> Result<Expr>,
    ) -> Result<Self> {
        let rows = Rows::common(&args)?;
        rows.require_copies()?;
        let shape = args.iter().map(|arg| arg.shape).max().unwrap_or(Shape::Constant);
        let name = args.get(naming).map_or("literal", |arg| &arg.named.name).to_owned();
        let value = function(args.into_iter().map(|arg| arg.named).collect())?.into();
        Ok(Self { named: Named { name, value }, shape, rows })
    }

    pub fn called(mut self, name: &str) -> Self {
        name.clone_into(&mut self.named.name);
        self
    }

    pub fn filtered(mut self, condition: Self) -> Result<Self> {
        self.rows.require_copies()?;
        self.accept(&condition)?;
        self.rows.filters.push(build::predicate(condition.named.value)?);
        Ok(self)
    }

    /// A stable sort: earlier keys break its ties.
    pub fn sorted(mut self, keys: Vec<(Self, Ordering)>) -> Result<Self> {
        keys.iter().try_for_each(|(key, _)| self.accept(key))?;
        self.rows.order.splice(..0, keys.into_iter().map(|(_, ordering)| ordering));
        Ok(self)
    }

    pub fn distinct(mut self) -> Self {
        self.rows.distinct = true;
        self
    }

    /// The value, where each row needs its own.
    pub fn aligned(self) -> Result<Named> {
        if !self.rows.is_all() {
            return Err(Error::plan(format!(
                "\"{}\" is filtered, sorted or made unique, so it must be aggregated",
                self.named.name
            ))
            .with_hint(
                "Apply an aggregate, such as sum, first or implode, or use the frame's method.",
            ));
        }
        Ok(self.named)
    }

    /// Checks a condition or key by which this is about to be filtered or sorted.
    fn accept(&mut self, key: &Self) -> Result<()> {
        if self.shape == Shape::Aggregated {
            return Err(Error::unsupported("filtering or sorting the result of an aggregate"));
        }
        self.shape = Shape::PerRow;
        if !key.rows.is_all() {
            Rows::common([&*self, key])?;
        }
        Ok(())
    }
}
