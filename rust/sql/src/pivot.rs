//! `PIVOT`, as an aggregate with a filtered call for each listed value, and `UNPIVOT`, as a union.

use std::collections::HashSet;

use everview_expr::{Comparison, Error, Expr, Operand, Result, Type, build, constant};
use everview_plan::builder;
use sqlparser::ast::{self, Ident, InTarget};

use crate::binder::{Binder, Frame, Slot};
use crate::calls::inputs;
use crate::grouping::{Groups, aggregate};
use crate::literals::text;
use crate::names::default_name;
use crate::queries::Selection;
use crate::scope::Relation;
use crate::select::Item;
use crate::stage::Stage;
use crate::syntax::{Placed, named, row};

const MAX_COLUMNS: usize = 10_000;

/// An expression, and its alias if it has one.
pub(crate) type Aliased<'a> = (&'a ast::Expr, Option<&'a Ident>);

/// The rows that have one listed value, or one from each list.
struct Heading {
    labels: Vec<String>,
    tests: Vec<Operand>,
}

impl Binder<'_> {
    /// With no `GROUP BY`, rows are grouped by every column that `on` and `using` do not read.
    pub fn pivot(
        &mut self,
        source: Relation,
        on: &[ast::Expr],
        using: &[ast::Expr],
        group_by: &[ast::Expr],
    ) -> Result<Selection> {
        let Relation { plan, scope, .. } = source;
        let ((keys, cells), frame) = self.within(Frame::new(scope, plan.width()), |binder| {
            let headings = binder.headings(on, using.len())?;
            let cells = binder.cells(&headings, using)?;
            if !group_by.is_empty() {
                let keys = group_by.iter().map(|key| binder.named_item(key, None));
                return Ok((keys.collect::<Result<Vec<_>>>()?, cells));
            }
            let read = aggregated_columns(binder.frame());
            let mut keys = binder.all_columns();
            keys.retain(|key| key.value.expr.as_column().is_some_and(|it| !read.contains(&it)));
            Ok((keys, cells))
        })?;
        let groups = Groups::by(keys.iter().map(|key| key.value.expr.clone()));
        let mut stage =
            aggregate(Stage::input(plan, &frame, self.level() + 1), &frame, groups, &[])?;
        let items = || keys.iter().chain(&cells);
        let columns = stage.lower_all(items().map(|item| &item.value.expr), "PIVOT")?;
        let names = items().map(|item| item.name.clone()).collect();
        Ok(Selection::new(builder::project(stage.plan, columns)?, names))
    }

    fn headings(&mut self, on: &[ast::Expr], aggregates: usize) -> Result<Vec<Heading>> {
        let mut headings = vec![Heading { labels: Vec::new(), tests: Vec::new() }];
        for entry in on {
            let ast::Expr::In { expr, target: InTarget::List(values), .. } = entry else {
                return Err(Error::unsupported("PIVOT without a list of values").with_hint(
                    "A view's columns cannot depend on its rows. Write ON column IN (value, …).",
                ))
                .at(entry);
            };
            if headings.len() * values.len() * aggregates.max(1) > MAX_COLUMNS {
                return Err(Error::limit(format!("PIVOT makes more than {MAX_COLUMNS} columns")));
            }
            let columns = self.exprs(row(expr).unwrap_or_else(|| vec![expr]))?;
            let choices = values.iter().map(|value| self.heading(&columns, named(value)).at(value));
            let choices = choices.collect::<Result<Vec<_>>>()?;
            let extended = headings.iter().flat_map(|heading| {
                choices.iter().map(|choice| Heading {
                    labels: [&heading.labels[..], &choice.labels].concat(),
                    tests: [&heading.tests[..], &choice.tests].concat(),
                })
            });
            headings = extended.collect();
        }
        Ok(headings)
    }

    /// A bare word among the values is a string.
    fn heading(&mut self, columns: &[Operand], (value, alias): Aliased) -> Result<Heading> {
        let values = row(value).unwrap_or_else(|| vec![value]);
        if values.len() != columns.len() {
            return Err(Error::plan(format!("each entry of IN needs {} values", columns.len())));
        }
        let (mut labels, mut tests) = (Vec::new(), Vec::new());
        for (column, value) in columns.iter().zip(values) {
            let value = match value {
                ast::Expr::Identifier(word) => text(&word.value),
                value => self.constant(value, "the values of PIVOT")?,
            };
            labels.push(constant(&value.expr)?.display(value.expr.ty()));
            tests.push(build::compare(Comparison::NotDistinct, column.clone(), value)?.into());
        }
        Ok(Heading { labels: alias.map_or(labels, |alias| vec![alias.value.clone()]), tests })
    }

    fn cells(&mut self, headings: &[Heading], using: &[ast::Expr]) -> Result<Vec<Item<'static>>> {
        let mut cells = Vec::new();
        for Heading { labels, tests } in headings {
            self.frame().aggregate_filter.clone_from(tests);
            for (expr, alias) in using.iter().map(named) {
                let suffix = alias
                    .map(|alias| alias.value.clone())
                    .or_else(|| (using.len() > 1 || labels.is_empty()).then(|| default_name(expr)));
                let name = Vec::from_iter(labels.iter().cloned().chain(suffix)).join("_");
                cells.push(Item::new(self.expr(expr)?.expr, name));
            }
        }
        self.frame().aggregate_filter.clear();
        Ok(cells)
    }

    /// Each of `entries` gives a row, whose `label` column names it and whose `values` columns hold it.
    pub fn unpivot(
        &mut self,
        source: Relation,
        entries: Vec<Aliased>,
        label: &Ident,
        values: &ast::Expr,
        include_nulls: bool,
    ) -> Result<Selection> {
        let value_names =
            row(values).unwrap_or_else(|| vec![values]).into_iter().map(|name| match name {
                ast::Expr::Identifier(name) => Ok(name.value.clone()),
                _ => Err(Error::plan("the value columns of UNPIVOT must be plain names")).at(name),
            });
        let value_names = value_names.collect::<Result<Vec<_>>>()?;
        let Relation { plan, scope, .. } = source;
        let ((mut kept, entries), frame) =
            self.within(Frame::new(scope, plan.width()), |binder| {
                let entries =
                    entries.into_iter().map(|entry| binder.entries(entry, value_names.len()));
                let entries = entries.collect::<Result<Vec<_>>>()?.concat();
                Ok((binder.all_columns(), entries))
            })?;
        if !frame.slots.is_empty() {
            return Err(Error::plan("UNPIVOT takes no aggregate, window function or subquery"));
        }
        let read = Expr::columns_of(entries.iter().flat_map(|(_, cells)| cells).map(|it| &it.expr));
        kept.retain(|item| item.value.expr.as_column().is_some_and(|it| !read.contains(&it)));
        let types = (0..value_names.len()).map(|index| {
            build::common_type(&Vec::from_iter(
                entries.iter().map(|(_, cells)| cells[index].clone()),
            ))
        });
        let types = types.collect::<Result<Vec<Type>>>()?;
        let branch = |(label, cells): &(String, Vec<Operand>)| {
            let cells =
                cells.iter().zip(&types).map(|(cell, ty)| build::cast(cell.expr.clone(), ty));
            let cells = cells.collect::<Result<Vec<_>>>()?;
            let mut rows = plan.clone();
            for cell in cells.iter().filter(|_| !include_nulls) {
                rows = builder::filter(
                    rows,
                    build::not(build::is_null(cell.clone().into())?.into())?,
                )?;
            }
            let kept = kept.iter().map(|item| item.value.expr.clone());
            builder::project(rows, kept.chain([text(label).expr]).chain(cells).collect())
        };
        let branches = entries.iter().map(branch).collect::<Result<Vec<_>>>()?;
        let names = kept.into_iter().map(|item| item.name).chain([label.value.clone()]);
        Ok(Selection::new(builder::union_all(&branches)?, names.chain(value_names).collect()))
    }

    /// The label and values of each row that one entry of `UNPIVOT` gives.
    fn entries(
        &mut self,
        (entry, alias): Aliased,
        width: usize,
    ) -> Result<Vec<(String, Vec<Operand>)>> {
        let cells = row(entry).unwrap_or_else(|| vec![entry]);
        if cells.len() != width {
            return Err(Error::plan(format!("each entry of UNPIVOT needs {width} columns")))
                .at(entry);
        }
        let bound = self.for_each_column(|binder| binder.exprs(cells.iter().copied()))?;
        let scope = &self.frame().scope;
        let label = |(syntax, cell): (&&ast::Expr, &Operand)| {
            let read = Vec::from_iter(Expr::columns_of([&cell.expr]));
            let column = scope.0.iter().find(|column| read == [column.index]);
            let column =
                column.ok_or_else(|| Error::plan("an entry of UNPIVOT must read one column"));
            Ok(column.at(*syntax)?.name.clone())
        };
        let labelled = bound.into_iter().map(|(_, values)| {
            let labels = match alias {
                Some(alias) => vec![alias.value.clone()],
                None => cells.iter().zip(&values).map(label).collect::<Result<_>>()?,
            };
            Ok((labels.join("_"), values))
        });
        labelled.collect()
    }
}

/// The input columns that the frame's aggregates read.
fn aggregated_columns(frame: &mut Frame) -> HashSet<usize> {
    let mut slots = Vec::new();
    for slot in &mut frame.slots {
        if let Slot::Aggregate(call) = slot {
            slots.extend(Expr::columns_of(inputs(call).map(|expr| &*expr)));
        }
    }
    frame.leaves(slots).into_iter().collect()
}
