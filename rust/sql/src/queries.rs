//! Whole queries: set operations and `VALUES`.

use std::collections::{HashMap, HashSet};

use everview_expr::{Error, Expr, Operand, Result, Type, build};
use everview_plan::builder::{self, SetOperation};
use everview_plan::{Plan, Query, SortKey};
use recursive::recursive;
use sqlparser::ast::{self, SelectItem, SetExpr, SetOperator, SetQuantifier};

use crate::binder::{Binder, Frame};
use crate::names::default_name;
use crate::stage::{Stage, keep_columns};
use crate::syntax::{Placed, key, refuse, unsupported};

/// Runs of one kind of `UNION` are balanced, and count once however long they are.
const MAX_SET_OPERATIONS: usize = 2_000;

/// A bound query. Unlike those of a [`Query`], its names may repeat.
#[derive(Clone)]
pub(crate) struct Selection {
    /// The named columns, then any that only `order` or `DISTINCT ON` needed.
    pub plan: Plan,
    pub names: Vec<String>,
    pub order: Vec<SortKey>,
}

impl Selection {
    pub fn new(plan: Plan, names: Vec<String>) -> Self {
        Self { plan, names, order: Vec::new() }
    }

    /// Just the named columns.
    pub fn unordered(self) -> Result<Plan> {
        keep_columns(self.plan, 0..self.names.len())
    }

    pub fn into_query(self) -> Result<Query> {
        let Self { plan, names, mut order } = self;
        let mut kept = Vec::from_iter(0..names.len());
        let mut seen = HashSet::new();
        order.retain(|key| seen.insert(key.column));
        for key in order.iter_mut().filter(|key| key.column >= names.len()) {
            kept.push(key.column);
            key.column = kept.len() - 1;
        }
        Ok(Query::new(keep_columns(plan, kept.into_iter())?, names, order))
    }
}

impl From<Query> for Selection {
    fn from(Query { plan, names, order }: Query) -> Self {
        Self { plan, names, order }
    }
}

/// A link in a chain of set operations.
#[derive(Clone, Copy, PartialEq)]
struct Link {
    operator: SetOperator,
    all: bool,
    by_name: bool,
}

impl Binder<'_> {
    #[recursive]
    pub fn query(&mut self, query: &ast::Query) -> Result<Selection> {
        refuse_query_extensions(query)?;
        let ast::Query { with, body, order_by, limit_clause, fetch, .. } = query;
        self.with(with.as_ref(), |binder| {
            let result = match (&**body, order_by) {
                (SetExpr::Select(select), order) => binder.select(select, order.as_ref())?,
                (SetExpr::Query(inner), Some(order)) if let Some(select) = bare_select(inner) => {
                    binder.select(select, Some(order))?
                }
                (body, None) => binder.body(body, &mut Vec::new())?,
                (body, Some(order)) => {
                    let mut branches = Vec::new();
                    let result = binder.body(body, &mut branches)?;
                    binder.order_result(result, &branches, order)?
                }
            };
            result.plan.require_within_limits()?;
            binder.limit(result, limit_clause.as_ref(), fetch.as_ref())
        })
    }

    /// Binds the body of a query, and notes in `branches` what its `ORDER BY` may call each column.
    #[recursive]
    pub fn body(
        &mut self,
        body: &SetExpr,
        branches: &mut Vec<(String, usize)>,
    ) -> Result<Selection> {
        let result = match body {
            SetExpr::SetOperation { .. } => return self.set_operations(body, branches),
            SetExpr::Select(select) => self.select(select, None)?,
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::Values(values) => {
                let plan = self.values(values, |binder, _, cell| binder.expr(cell))?.unordered()?;
                Selection {
                    names: (0..plan.width()).map(|index| format!("col{index}")).collect(),
                    plan,
                    order: Vec::new(),
                }
            }
            _ => return Err(unsupported("query", body)),
        };
        branches.extend(result.names.iter().map(|name| key(name)).zip(0..));
        if let SetExpr::Select(select) = body {
            let expressions = select.projection.iter().map_while(|item| match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    Some(key(&default_name(expr)))
                }
                _ => None,
            });
            branches.extend(expressions.zip(0..));
        }
        Ok(result)
    }

    fn set_operations(
        &mut self,
        mut body: &SetExpr,
        branches: &mut Vec<(String, usize)>,
    ) -> Result<Selection> {
        use SetQuantifier::*;
        let mut links = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier: quantifier, right } = body {
            let (all, by_name) = (
                matches!(quantifier, All | AllByName),
                matches!(quantifier, ByName | AllByName | DistinctByName),
            );
            links.push((Link { operator: *op, all, by_name }, &**right));
            body = left;
        }
        links.reverse();
        let runs = Vec::from_iter(
            links.chunk_by(|(a, _), (b, _)| a == b && a.operator == SetOperator::Union),
        );
        if runs.len() > MAX_SET_OPERATIONS {
            return Err(Error::limit(format!(
                "a query has more than {MAX_SET_OPERATIONS} set operations"
            )));
        }
        let mut result = self.body(body, branches)?;
        for run in runs {
            let link = run[0].0;
            let mut operands = vec![result];
            for (_, right) in run {
                let mut by_position = Vec::new();
                let operand = self.body(right, &mut by_position)?;
                if !link.by_name {
                    check_widths(link.operator, operands[0].names.len(), operand.names.len())
                        .at(*right)?;
                    branches.extend(by_position);
                }
                operands.push(operand);
            }
            result = combine(link, operands).at(run[0].1)?;
        }
        Ok(result)
    }

    /// Plans `VALUES`, with `bind_cell` given each cell and its column's position. The columns have no
    /// names yet. If the plan alone does not keep the order of the rows, a key does.
    pub fn values(
        &mut self,
        values: &ast::Values,
        bind_cell: impl Fn(&mut Self, usize, &ast::Expr) -> Result<Operand>,
    ) -> Result<Selection> {
        refuse(&[(values.explicit_row, "VALUES ROW")])?;
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let bind_row = |binder: &mut Self, row: &Vec<ast::Expr>| {
            if row.len() != width {
                return Err(Error::plan(format!(
                    "VALUES has rows of {width} and of {} values",
                    row.len()
                )))
                .at(row);
            }
            row.iter().enumerate().map(|(column, cell)| bind_cell(binder, column, cell)).collect()
        };
        let (rows, frame): (Vec<Vec<Operand>>, _) = self.within(Frame::default(), |binder| {
            values.rows.iter().map(|row| bind_row(binder, &row.content)).collect()
        })?;
        let names = vec![String::new(); width];
        if frame.slots.is_empty() {
            return Ok(Selection::new(builder::values(rows).at(values)?, names));
        }
        // Subqueries need a row to be joined to, so each row becomes a query of its own.
        let types = (0..width)
            .map(|at| build::column_type(rows.iter().map(|row| row[at].clone())))
            .collect::<Result<Vec<_>>>()?;
        let plan_row = |(row, number): (&Vec<Operand>, i128)| {
            let mut stage = Stage::input(builder::unit()?, &frame, self.level() + 1);
            let cells = row
                .iter()
                .zip(&types)
                .map(|(cell, ty)| build::cast(stage.lower(&cell.expr, "VALUES")?, ty));
            let cells = cells.chain([Ok(Expr::bigint(number))]).collect::<Result<_>>()?;
            builder::project(stage.plan, cells)
        };
        let plans = rows.iter().zip(0..).map(plan_row).collect::<Result<Vec<_>>>().at(values)?;
        let order = vec![SortKey::ascending(width)];
        Ok(Selection { plan: builder::union_all(&plans)?, names, order })
    }
}

pub(crate) fn refuse_query_extensions(query: &ast::Query) -> Result<()> {
    let ast::Query {
        with: _,
        body: _,
        order_by: _,
        limit_clause: _,
        fetch: _,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    refuse(&[
        (!locks.is_empty(), "FOR UPDATE or FOR SHARE"),
        (for_clause.is_some(), "FOR XML, JSON or BROWSE"),
        (settings.is_some(), "SETTINGS"),
        (format_clause.is_some(), "FORMAT"),
        (!pipe_operators.is_empty(), "a pipe operator"),
    ])
}

/// The `SELECT` that is all of `query`. An `ORDER BY` after its parentheses can read its inputs.
fn bare_select(mut query: &ast::Query) -> Option<&ast::Select> {
    loop {
        let ast::Query {
            with: None, order_by: None, limit_clause: None, fetch: None, body, ..
        } = query
        else {
            return None;
        };
        refuse_query_extensions(query).ok()?;
        match &**body {
            SetExpr::Select(select) => return Some(select),
            SetExpr::Query(inner) => query = inner,
            _ => return None,
        }
    }
}

pub(crate) fn check_widths(operator: SetOperator, left: usize, right: usize) -> Result<()> {
    if left != right {
        return Err(Error::plan(format!(
            "the sides of {operator} have {left} and {right} columns"
        )));
    }
    Ok(())
}

fn combine(link: Link, operands: Vec<Selection>) -> Result<Selection> {
    let operation = match link.operator {
        SetOperator::Union => SetOperation::Union,
        _ if link.by_name => return Err(Error::unsupported(format!("{} BY NAME", link.operator))),
        SetOperator::Intersect => SetOperation::Intersect,
        SetOperator::Except => SetOperation::Except,
        SetOperator::Minus => return Err(Error::unsupported("MINUS").with_hint("Write EXCEPT.")),
    };
    let (names, plans) = if link.by_name {
        align_by_name(operands)?
    } else {
        (
            operands[0].names.clone(),
            operands.into_iter().map(Selection::unordered).collect::<Result<_>>()?,
        )
    };
    Ok(Selection::new(builder::set_operation(operation, link.all, &plans)?, names))
}

/// Gives every operand the columns of all, in order of first appearance, with NULL for those it lacks.
fn align_by_name(operands: Vec<Selection>) -> Result<(Vec<String>, Vec<Plan>)> {
    let mut seen = HashSet::new();
    let names = Vec::from_iter(
        operands
            .iter()
            .flat_map(|operand| &operand.names)
            .filter(|name| seen.insert(key(name)))
            .cloned(),
    );
    let align = |Selection { plan, names: own, .. }| {
        let columns: HashMap<String, Expr> =
            own.iter().map(|name| key(name)).zip(plan.columns()).collect();
        if columns.len() < own.len() {
            return Err(Error::plan("a side of UNION BY NAME has two columns with one name"));
        }
        let column = |name: &String| {
            columns.get(&key(name)).cloned().unwrap_or_else(|| Expr::null(Type::Null))
        };
        builder::project(plan, names.iter().map(column).collect())
    };
    let plans = operands.into_iter().map(align).collect::<Result<_>>()?;
    Ok((names, plans))
}
