//! One `SELECT`. All its clauses are bound first, select list foremost so that the others can use its
//! aliases. Then they are planned in SQL's order: `FROM`, `WHERE`, `GROUP BY`, `HAVING`, window
//! functions, `QUALIFY`, `unnest`, the select list, `DISTINCT`.

use std::collections::HashMap;

use everview_expr::{Error, Expr, Operand, Result};
use everview_plan::builder::{self, Ordering};
use everview_plan::{Plan, SortKey};
use sqlparser::ast::{self, Distinct, Ident, SelectFlavor, SelectItem};

use crate::binder::{Binder, Frame, Slot};
use crate::calls::Call;
use crate::grouping::{Groups, aggregate};
use crate::names::default_name;
use crate::predicates::Conjunct;
use crate::queries::Selection;
use crate::rewrites::numbered;
use crate::scope::Relation;
use crate::stage::Stage;
use crate::syntax::{Placed, column_path, key, named, refuse, unparenthesized, unsupported};
use crate::{unnest, windows};

/// One column of a select list.
pub(crate) struct Item<'a> {
    pub value: Operand,
    pub name: String,
    pub aliased: bool,
    pub syntax: Option<&'a ast::Expr>,
}

impl Item<'_> {
    pub fn new(value: Expr, name: String) -> Self {
        Self { value: value.into(), name, aliased: false, syntax: None }
    }
}

/// The clauses of a `SELECT`, over the slots of its frame.
struct Clauses<'a> {
    items: Vec<Item<'a>>,
    filter: Vec<Conjunct<'a>>,
    groups: Option<Groups>,
    having: Vec<Conjunct<'a>>,
    qualify: Vec<Conjunct<'a>>,
    /// The expressions on which output rows must differ.
    distinct: Option<Vec<Expr>>,
    order: Vec<Ordering>,
}

impl Binder<'_> {
    pub fn select(
        &mut self,
        select: &ast::Select,
        order: Option<&ast::OrderBy>,
    ) -> Result<Selection> {
        refuse_extensions(select).at(select)?;
        let Relation { plan, scope, order: inherited } = self.from(&select.from)?;
        let mut inherited = builder::orderings(&plan, &inherited);
        let (mut clauses, frame) =
            self.within(Frame::new(scope, plan.width()), |binder| binder.clauses(select, order))?;

        let mut stage = Stage::input(plan, &frame, self.level() + 1);
        stage.filter(&clauses.filter, "WHERE")?;
        let keys = clauses.groups.iter().flat_map(|groups| &groups.keys);
        let mut grouped = frame.leaves(Expr::columns_of(keys));
        grouped.sort_unstable();
        unnest::compute(&mut stage, &frame, grouped.iter().copied())?;
        let has_aggregates =
            frame.slots.iter().any(|slot| matches!(slot, Slot::Aggregate(_) | Slot::Grouping(_)));
        if clauses.groups.is_some() || has_aggregates || select.having.is_some() {
            stage = aggregate(stage, &frame, clauses.groups.take().unwrap_or_default(), &inherited)
                .at(select)?;
            stage.filter(&clauses.having, "HAVING")?;
            inherited.clear();
        }
        windows::compute(&mut stage, &frame, &inherited).at(select)?;
        stage.filter(&clauses.qualify, "QUALIFY")?;
        let slots = frame.width..frame.width + frame.slots.len();
        unnest::compute(
            &mut stage,
            &frame,
            slots.filter(|slot| grouped.binary_search(slot).is_err()),
        )
        .at(select)?;
        if order.is_none() && !matches!(select.distinct, Some(Distinct::Distinct)) {
            clauses.order = inherited;
        }
        output(stage, clauses, order)
    }

    fn clauses<'s>(
        &mut self,
        select: &'s ast::Select,
        order: Option<&ast::OrderBy>,
    ) -> Result<Clauses<'s>> {
        let items = match select.flavor {
            SelectFlavor::FromFirstNoSelect => self.all_columns(),
            SelectFlavor::Standard | SelectFlavor::FromFirst => self.items(&select.projection)?,
        };
        if items.is_empty() {
            return Err(Error::plan("the select list has no columns")).at(select);
        }
        let filter = self.conjuncts(select.selection.as_ref())?;
        let groups = self.groups(&select.group_by, &items)?;
        self.frame().having_keys =
            Some(groups.iter().flat_map(|groups| groups.keys.clone()).collect());
        let having = self.conjuncts(select.having.as_ref())?;
        self.frame().having_keys = None;
        let qualify = self.conjuncts(select.qualify.as_ref())?;
        let has_windows = self.frame().slots.iter().any(|slot| matches!(slot, Slot::Window(..)));
        if !qualify.is_empty() && !has_windows {
            return Err(Error::plan(
                "QUALIFY needs a window function, in it or in the select list",
            ))
            .at(&select.qualify);
        }
        let distinct = match &select.distinct {
            None | Some(Distinct::All) => None,
            Some(Distinct::Distinct) => {
                Some(items.iter().map(|item| item.value.expr.clone()).collect())
            }
            Some(Distinct::On(keys)) => Some(
                keys.iter()
                    .map(|key| self.output_key(key, &items, "DISTINCT ON"))
                    .collect::<Result<_>>()?,
            ),
        };
        let order = self.order_by(order, &items)?;
        Ok(Clauses { items, filter, groups, having, qualify, distinct, order })
    }

    fn items<'s>(&mut self, list: &'s [SelectItem]) -> Result<Vec<Item<'s>>> {
        let mut items = Vec::new();
        for syntax in list {
            match syntax {
                SelectItem::Wildcard(options) => items.extend(self.wildcard(None, options)?),
                SelectItem::QualifiedWildcard(
                    ast::SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => {
                    items.extend(self.wildcard(Some(table), options)?);
                }
                _ => {
                    let (expr, alias) = expression(syntax)?;
                    for item in self.expression_items(expr, alias)? {
                        if item.aliased {
                            self.frame().aliases.insert(key(&item.name), item.value.clone());
                        }
                        items.push(item);
                    }
                }
            }
        }
        Ok(items)
    }

    /// One column, unless the expression unnests a struct or has `COLUMNS`.
    fn expression_items<'s>(
        &mut self,
        expr: &'s ast::Expr,
        alias: Option<&Ident>,
    ) -> Result<Vec<Item<'s>>> {
        let repeated = self.for_each_column(|binder| match unparenthesized(expr) {
            ast::Expr::Function(call)
                if call.over.is_none() && key(&call.name.to_string()) == "unnest" =>
            {
                let name = alias.map_or_else(|| default_name(expr), |alias| alias.value.clone());
                let mut items = binder.unnest_item(Call::new(None, call)?, name).at(expr)?;
                if let [item] = &mut items[..] {
                    item.aliased = alias.is_some();
                }
                Ok(items)
            }
            _ => Ok(vec![binder.named_item(expr, alias)?]),
        })?;
        let mut items = Vec::new();
        for (selected, mut bound) in repeated {
            if let (Some(selected), [item]) = (selected, &mut bound[..]) {
                item.name = selected.fill(alias.map_or("\\0", |alias| &alias.value))?;
            }
            items.extend(bound);
        }
        Ok(items)
    }

    pub fn scalar_item<'s>(&mut self, item: &'s SelectItem) -> Result<Item<'s>> {
        let (expr, alias) = expression(item)?;
        self.named_item(expr, alias)
    }

    pub fn named_item<'s>(
        &mut self,
        expr: &'s ast::Expr,
        alias: Option<&Ident>,
    ) -> Result<Item<'s>> {
        let value = self.expr(expr)?;
        let name = match (alias, column_path(expr).and_then(<[Ident]>::last)) {
            (Some(alias), _) => alias.value.clone(),
            (None, Some(written)) => match numbered(written) {
                Some(number) => self.frame().scope.numbered(number)?.name.clone(),
                None => self.spelling(&written.value, &value.expr),
            },
            (None, None) => default_name(expr),
        };
        Ok(Item { value, name, aliased: alias.is_some(), syntax: Some(expr) })
    }

    /// A column keeps the spelling that its table gives it, however the query wrote it.
    fn spelling(&mut self, written: &str, value: &Expr) -> String {
        let (wanted, index) = (key(written), value.as_column());
        let column = self
            .frame()
            .scope
            .0
            .iter()
            .find(|column| Some(column.index) == index && column.key == wanted);
        column.map_or(written, |column| &column.name).to_owned()
    }
}

fn expression(item: &SelectItem) -> Result<(&ast::Expr, Option<&Ident>)> {
    match item {
        SelectItem::UnnamedExpr(expr) => Ok(named(expr)),
        SelectItem::ExprWithAlias { expr, alias } => Ok((expr, Some(alias))),
        _ => Err(unsupported("select item", item)),
    }
}

/// Computes the select list, then the keys that only `DISTINCT ON` and `ORDER BY` need, and applies `DISTINCT`.
fn output(
    mut stage: Stage,
    clauses: Clauses,
    order_syntax: Option<&ast::OrderBy>,
) -> Result<Selection> {
    let (mut columns, mut positions) = (Vec::new(), HashMap::new());
    for item in &clauses.items {
        positions.entry(item.value.expr.clone()).or_insert(columns.len());
        columns
            .push(stage.lower(&item.value.expr, "the select list").at(&item.syntax.map(Borrowed))?);
    }
    let mut position = |expr: &Expr| -> Result<usize> {
        if !positions.contains_key(expr) {
            positions.insert(expr.clone(), columns.len());
            columns.push(stage.lower(expr, "ORDER BY")?);
        }
        Ok(positions[expr])
    };
    let partition = clauses
        .distinct
        .map(|keys| keys.iter().map(&mut position).collect::<Result<Vec<_>>>())
        .transpose()?;
    let order = clauses.order.iter().map(|Ordering { expr, descending, nulls_first }| {
        Ok(SortKey { column: position(expr)?, descending: *descending, nulls_first: *nulls_first })
    });
    let order = order.collect::<Result<Vec<_>>>().at(&order_syntax.map(Borrowed))?;
    let mut plan: Plan = builder::project(stage.plan, columns)?;
    if let Some(mut partition) = partition {
        partition.sort_unstable();
        partition.dedup();
        plan = if partition.len() == positions.len() {
            builder::distinct(plan)?
        } else {
            builder::top_k(plan, partition, order.clone(), 0, Some(1))?
        };
    }
    Ok(Selection { plan, names: clauses.items.into_iter().map(|item| item.name).collect(), order })
}

/// Lets an optional reference into the tree place an error.
struct Borrowed<'a, T>(&'a T);

impl<T: ast::Visit> ast::Visit for Borrowed<'_, T> {
    fn visit<V: ast::Visitor>(&self, visitor: &mut V) -> std::ops::ControlFlow<V::Break> {
        self.0.visit(visitor)
    }
}

fn refuse_extensions(select: &ast::Select) -> Result<()> {
    let ast::Select {
        select_token: _,
        distinct: _,
        projection: _,
        from: _,
        selection: _,
        group_by: _,
        having: _,
        named_window: _,
        qualify: _,
        flavor: _,
        top_before_distinct: _,
        window_before_qualify: _,
        optimizer_hints,
        select_modifiers,
        top,
        exclude,
        into,
        lateral_views,
        prewhere,
        connect_by,
        cluster_by,
        distribute_by,
        sort_by,
        value_table_mode,
    } = select;
    refuse(&[
        (!optimizer_hints.is_empty() || select_modifiers.is_some(), "an optimizer hint"),
        (top.is_some(), "SELECT TOP"),
        (exclude.is_some(), "EXCLUDE after a select list"),
        (into.is_some(), "SELECT INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY"),
        (value_table_mode.is_some(), "SELECT AS STRUCT or VALUE"),
    ])
}
