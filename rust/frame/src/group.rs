//! Grouping and aggregation.

use everview_expr::{Expr, Result};
use everview_plan::SortKey;
use everview_plan::builder::{self, Aggregation};

use crate::scope::Named;
use crate::{Frame, Term};

impl Frame {
    /// One row for each group, or just one if there are no keys: the keys, then `terms`. With
    /// `keep_order`, groups come in the order of their first rows.
    pub fn aggregate(&self, keys: &[Term], terms: &[Term], keep_order: bool) -> Result<Self> {
        let scope = self.scope();
        let mut resolver = self.resolver(&scope);
        let keys = resolver.keys(keys)?;
        let key_exprs: Vec<Expr> = keys.iter().map(|key| key.value.expr.clone()).collect();
        let aggregates = resolver.per_group(key_exprs.clone(), terms)?;

        let (mut aggregations, mut order) = (resolver.aggregations, Vec::new());
        for key in self.0.order.iter().filter(|_| keep_order) {
            let value = self.0.plan.column(key.column);
            let column = key_exprs.iter().position(|key| *key == value).unwrap_or_else(|| {
                let (name, args, order) = ("first".into(), vec![value.into()], self.ordering());
                aggregations.push(Aggregation { name, args, distinct: false, filter: None, order });
                keys.len() + aggregations.len() - 1
            });
            order.push(SortKey { column, ..*key });
        }

        let input = resolver.derived.appended_to(self.0.plan.clone())?;
        let plan = match keys.is_empty() && aggregations.is_empty() {
            true => builder::unit()?,
            false => builder::aggregate(input, key_exprs, aggregations)?,
        };
        let keys = keys.into_iter().zip(plan.columns());
        let keys = keys.map(|(key, column)| Named { name: key.name, value: column.into() });
        Self::projected(plan, keys.chain(aggregates).collect(), &order)
    }

    /// For each row: the keys, then `terms`, in which "every column" leaves the keys out.
    pub fn select_beside(&self, keys: &[Term], terms: &[Term]) -> Result<Self> {
        let scope = self.scope();
        let mut resolver = self.resolver(&scope);
        let columns = [resolver.keys(keys)?, resolver.per_row(terms)?].concat();
        Self::projected(resolver.derived.appended_to(self.0.plan.clone())?, columns, &self.0.order)
    }
}
