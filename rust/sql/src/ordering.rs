//! `ORDER BY`, `LIMIT`, `OFFSET` and `FETCH`.

use everview_expr::{Error, Expr, Result, Type, Value, build, constant};
use everview_plan::SortKey;
use everview_plan::builder::{self, Ordering};
use sqlparser::ast::{self, LimitClause, OrderByKind, OrderBySort};

use crate::binder::{Binder, Frame};
use crate::literals::{signed_number, string};
use crate::names::default_name;
use crate::queries::Selection;
use crate::rewrites::numbered;
use crate::scope::Scope;
use crate::select::Item;
use crate::stage::{Stage, keep_columns};
use crate::syntax::{Placed, key, refuse, unparenthesized};

/// Whether a key is descending, and whether its NULLs come first.
pub(crate) fn direction(options: &ast::OrderByOptions) -> Result<(bool, bool)> {
    refuse(&[(matches!(options.sort, Some(OrderBySort::Using(_))), "ORDER BY with USING")])?;
    Ok((options.sort == Some(OrderBySort::Desc), options.nulls_first.unwrap_or(false)))
}

/// The position in a select list of `width` columns, if `expr` is an integer.
pub(crate) fn ordinal(expr: &ast::Expr, width: usize, clause: &str) -> Result<Option<usize>> {
    let Some((digits, negative)) =
        signed_number(expr).filter(|(digits, _)| !digits.contains(['.', 'e', 'E']))
    else {
        return Ok(None);
    };
    match digits.parse() {
        Ok(number) if !negative && (1..=width).contains(&number) => Ok(Some(number - 1)),
        _ => Err(Error::plan(format!("{clause} position {expr} is not between 1 and {width}")))
            .at(expr),
    }
}

impl Binder<'_> {
    pub fn order_by(
        &mut self,
        clause: Option<&ast::OrderBy>,
        items: &[Item],
    ) -> Result<Vec<Ordering>> {
        self.order_by_keys(clause, items, |binder, expr| binder.output_key(expr, items, "ORDER BY"))
    }

    fn order_by_keys(
        &mut self,
        clause: Option<&ast::OrderBy>,
        items: &[Item],
        bind_key: impl Fn(&mut Self, &ast::Expr) -> Result<Expr>,
    ) -> Result<Vec<Ordering>> {
        let Some(ast::OrderBy { kind, interpolate }) = clause else { return Ok(Vec::new()) };
        refuse(&[(interpolate.is_some(), "INTERPOLATE")])?;
        let ordering = |expr, options| {
            direction(options).map(|(descending, nulls_first)| Ordering {
                expr,
                descending,
                nulls_first,
            })
        };
        match kind {
            OrderByKind::All(options) => {
                items.iter().map(|item| ordering(item.value.expr.clone(), options)).collect()
            }
            OrderByKind::Expressions(keys) => {
                refuse(&[(keys.iter().any(|key| key.with_fill.is_some()), "WITH FILL")])?;
                let mut order = Vec::new();
                for key in keys {
                    for (_, expr) in self.for_each_column(|binder| bind_key(binder, &key.expr))? {
                        order.push(ordering(expr, &key.options)?);
                    }
                }
                Ok(order)
            }
        }
    }

    /// A key of `ORDER BY` or `DISTINCT ON`. A bare name is an output column before it is an input.
    pub fn output_key(&mut self, expr: &ast::Expr, items: &[Item], clause: &str) -> Result<Expr> {
        if let Some(position) = ordinal(expr, items.len(), clause)? {
            return Ok(items[position].value.expr.clone());
        }
        if let ast::Expr::Identifier(name) = unparenthesized(expr)
            && let Some(number) = numbered(name)
        {
            let item = number.parse().ok().and_then(|it: usize| items.get(it.checked_sub(1)?));
            let missing = || Error::plan(format!("the select list has no column #{number}"));
            return Ok(item.ok_or_else(missing).at(expr)?.value.expr.clone());
        }
        let is_string = matches!(unparenthesized(expr), ast::Expr::Value(value) if string(&value.value).is_some());
        if clause == "ORDER BY" && (is_string || signed_number(expr).is_some()) {
            return Err(Error::plan(format!("ORDER BY the constant {expr} has no effect")))
                .at(expr);
        }
        if let ast::Expr::Identifier(name) = unparenthesized(expr) {
            let wanted = key(&name.value);
            if let Some(alias) = self.frame().aliases.get(&wanted) {
                return Ok(alias.expr.clone());
            }
            let mut named =
                items.iter().filter(|item| key(&item.name) == wanted).map(|item| &item.value.expr);
            if let Some(first) = named.next()
                && named.all(|other| other == first)
            {
                return Ok(first.clone());
            }
        }
        Ok(self.expr(expr)?.expr)
    }

    /// Orders a result that is not a plain `SELECT`. A key may also name or repeat a column of any
    /// branch of a set operation: `branches` are their names and expressions, with output positions.
    pub fn order_result(
        &mut self,
        result: Selection,
        branches: &[(String, usize)],
        clause: &ast::OrderBy,
    ) -> Result<Selection> {
        let names = result.names.clone();
        let plan = result.unordered()?;
        let frame = Frame::new(Scope::new(None, names.clone(), plan.types()), plan.width());
        let (keys, frame) = self.within(frame, |binder| {
            let items = binder.all_columns();
            binder.order_by_keys(Some(clause), &items, |binder, expr| {
                let find = |text: String| branches.iter().find(|(name, _)| *name == key(&text));
                let by_name = match unparenthesized(expr) {
                    _ if signed_number(expr).is_some() => None,
                    ast::Expr::Identifier(name) => find(name.value.clone()),
                    ast::Expr::CompoundIdentifier(parts) => {
                        find(default_name(expr)).or_else(|| find(parts.last()?.value.clone()))
                    }
                    _ => find(default_name(expr)),
                };
                by_name.map_or_else(
                    || binder.output_key(expr, &items, "ORDER BY"),
                    |(_, position)| Ok(plan.column(*position)),
                )
            })
        })?;
        let (mut columns, mut order) = (plan.columns(), Vec::new());
        let mut stage = Stage::input(plan, &frame, self.level() + 1);
        for Ordering { expr, descending, nulls_first } in keys {
            let expr = stage.lower(&expr, "the ORDER BY of a set operation").at(clause)?;
            let column =
                expr.as_column().filter(|&column| column < names.len()).unwrap_or_else(|| {
                    columns.push(expr);
                    columns.len() - 1
                });
            order.push(SortKey { column, descending, nulls_first });
        }
        let plan = if columns.len() == names.len() {
            keep_columns(stage.plan, 0..names.len())
        } else {
            builder::project(stage.plan, columns)
        };
        Ok(Selection { plan: plan?, names, order })
    }

    pub fn limit(
        &mut self,
        result: Selection,
        clause: Option<&LimitClause>,
        fetch: Option<&ast::Fetch>,
    ) -> Result<Selection> {
        let (mut limit, mut offset) = (None, None);
        match clause {
            None => {}
            Some(LimitClause::OffsetCommaLimit { .. }) => {
                return Err(Error::unsupported("LIMIT with a comma"));
            }
            Some(LimitClause::LimitOffset { limit: count, offset: skipped, limit_by }) => {
                refuse(&[
                    (!limit_by.is_empty(), "LIMIT BY"),
                    (count.is_some() && fetch.is_some(), "LIMIT with FETCH"),
                ])?;
                limit = self.row_count(count.as_ref(), "LIMIT")?;
                offset = self.row_count(skipped.as_ref().map(|offset| &offset.value), "OFFSET")?;
            }
        }
        if let Some(ast::Fetch { with_ties, percent, quantity }) = fetch {
            refuse(&[(*with_ties, "FETCH WITH TIES"), (*percent, "FETCH PERCENT")])?;
            limit = if quantity.is_some() {
                self.row_count(quantity.as_ref(), "FETCH")?
            } else {
                Some(1)
            };
        }
        let offset = offset.unwrap_or(0);
        if limit.is_none() && offset == 0 {
            return Ok(result);
        }
        Ok(Selection {
            plan: builder::top_k(result.plan, Vec::new(), result.order.clone(), offset, limit)?,
            ..result
        })
    }

    /// A count of NULL is like none at all.
    fn row_count(&mut self, count: Option<&ast::Expr>, clause: &str) -> Result<Option<u64>> {
        let Some(count) = count else { return Ok(None) };
        let value = self
            .constant(count, clause)
            .and_then(|value| constant(&build::cast(value.expr, &Type::Int64)?));
        let Value::Int(value) = value.at(count)? else { return Ok(None) };
        u64::try_from(value)
            .map(Some)
            .map_err(|_| Error::plan(format!("{clause} cannot be negative")))
            .at(count)
    }
}
