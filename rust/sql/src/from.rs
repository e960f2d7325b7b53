//! The `FROM` clause: tables, table functions, subqueries and their aliases.

use everview_expr::{Error, Result};
use everview_plan::builder;
use everview_plan::{Query, Source};
use recursive::recursive;
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, TableAlias, TableFactor, TableWithJoins,
};

use crate::binder::Binder;
use crate::joins::{Condition, Kind, join_kind};
use crate::pivot_syntax::Clauses;
use crate::queries::Selection;
use crate::scope::{Relation, Scope};
use crate::stage::keep_columns;
use crate::syntax::{Placed, key, named, object_name, refuse, unsupported};

const MAX_TABLES: usize = 2_000;

impl Binder<'_> {
    pub fn from(&mut self, clause: &[TableWithJoins]) -> Result<Relation> {
        if clause.len() > MAX_TABLES {
            return Err(Error::limit(format!("a FROM clause has more than {MAX_TABLES} tables")));
        }
        let Some((first, others)) = clause.split_first() else { return Relation::unit() };
        let mut relation = self.joined_tables(first)?;
        for other in others {
            relation = self.join(
                Kind::INNER,
                relation,
                |binder| binder.joined_tables(other),
                Condition::Always,
            )?;
        }
        Ok(relation)
    }

    fn joined_tables(&mut self, tables: &TableWithJoins) -> Result<Relation> {
        let mut relation = self.table(&tables.relation)?;
        for join in &tables.joins {
            let (kind, condition) = join_kind(join).at(join)?;
            relation = self
                .join(kind, relation, |binder| binder.table(&join.relation), condition)
                .at(join)?;
        }
        Ok(relation)
    }

    #[recursive]
    fn table(&mut self, table: &TableFactor) -> Result<Relation> {
        match table {
            TableFactor::Table {
                name,
                alias,
                args: Some(ast::TableFunctionArgs { args, settings: None }),
                with_ordinality,
                with_hints,
                version: None,
                sample: None,
                ..
            } if with_hints.is_empty() => self
                .table_function(object_name(name)?, args, *with_ordinality, alias.as_ref())
                .at(name),
            TableFactor::Table { .. } => {
                let (name, alias) = named_table(table)?;
                let table = object_name(name)?;
                if let Some((rows, stem)) = self.named_file(table)? {
                    return aliased(rows, stem, alias);
                }
                let rows = match (name.0.len() == 1).then(|| self.cte(table)).flatten() {
                    Some(rows) => rows?,
                    None => self.found(self.catalog.query(&table.value), table)?.into(),
                };
                aliased(rows, &table.value, alias)
            }
            // Any subquery may read the tables to its left, whether or not it says LATERAL.
            TableFactor::Derived { lateral: _, subquery, alias, sample } => {
                refuse(&[(sample.is_some(), "TABLESAMPLE")])?;
                aliased(self.query(subquery)?, "unnamed_subquery", alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                self.joined_tables(table_with_joins)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let Relation { plan, scope, .. } = self.joined_tables(table_with_joins)?;
                let plan = keep_columns(
                    plan,
                    scope.0.iter().filter(|column| column.is_in(None)).map(|column| column.index),
                )?;
                let names = scope.names(None).map(str::to_owned).collect();
                aliased(Selection { plan, names, order: Vec::new() }, "", alias.as_ref())
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => self
                .table_function(object_name(name)?, args, *with_ordinality, alias.as_ref())
                .at(name),
            TableFactor::Pivot {
                table: source,
                value_source,
                alias,
                default_on_null: None,
                ..
            } if let Some(clauses) = Clauses::of(value_source) => {
                let source = self.table(source)?;
                let rows = match clauses {
                    Clauses::Pivot { on, using, group_by } => {
                        self.pivot(source, on, using, group_by)
                    }
                    Clauses::Unpivot { on, label, values } => {
                        self.unpivot(source, on.iter().map(named).collect(), label, values, false)
                    }
                };
                aliased(rows.at(table)?, "unnamed_pivot", alias.as_ref())
            }
            TableFactor::Unpivot { table: source, value, name, columns, null_inclusion, alias } => {
                let source = self.table(source)?;
                let entries =
                    columns.iter().map(|entry| (&entry.expr, entry.alias.as_ref())).collect();
                let include_nulls = *null_inclusion == Some(ast::NullInclusion::IncludeNulls);
                let rows = self.unpivot(source, entries, name, value, include_nulls);
                aliased(rows.at(table)?, "unnamed_pivot", alias.as_ref())
            }
            _ => Err(unsupported("table expression", table)),
        }
    }

    fn table_function(
        &mut self,
        name: &Ident,
        args: &[FunctionArg],
        with_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let function = key(&name.value);
        if let Some(rows) = self.file_function(&function, args)? {
            refuse(&[(with_ordinality, "WITH ORDINALITY")])?;
            return aliased(rows, &function, alias);
        }
        let args = args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            _ => Err(unsupported("argument", arg)),
        });
        let args = args.collect::<Result<Vec<_>>>();
        if let Ok(args) = &args
            && let Some(rows) = self.catalog_function(name, args)?
        {
            refuse(&[(with_ordinality, "WITH ORDINALITY")])?;
            return aliased(rows, &function, alias);
        }
        if !matches!(function.as_str(), "range" | "generate_series" | "unnest") {
            return Err(unsupported("table function", name));
        }
        let args = args?;
        let mut rows = self.elements(&function, &args, with_ordinality)?;
        let is_named_after_alias = alias.filter(|alias| alias.columns.is_empty());
        if let Some(alias) = is_named_after_alias {
            rows.names[0].clone_from(&alias.name.value);
        }
        let mut relation = aliased(rows, &function, alias)?;
        relation.scope.0[0].synonym = is_named_after_alias.map(|_| function);
        Ok(relation)
    }

    pub fn source(&self, name: &Ident) -> Result<Source> {
        self.found(self.catalog.source(&name.value), name)
    }

    /// Adds the names of `WITH` queries to what the catalog suggests.
    fn found<T>(&self, lookup: Result<T>, name: &Ident) -> Result<T> {
        let ctes = self.ctes.iter().map(|cte| cte.key.as_str());
        lookup.map_err(|error| error.suggesting(&name.value, ctes)).at(name)
    }
}

/// The name and alias of a table that is written with nothing else.
pub(crate) fn named_table(table: &TableFactor) -> Result<(&ast::ObjectName, Option<&TableAlias>)> {
    let TableFactor::Table {
        name,
        alias,
        args,
        with_hints,
        version,
        with_ordinality,
        partitions,
        json_path,
        sample,
        index_directives,
        inheritance,
    } = table
    else {
        return Err(unsupported("target", table));
    };
    if args.is_some() {
        return Err(unsupported("table function", name));
    }
    refuse(&[
        (!with_hints.is_empty() || !index_directives.is_empty(), "a table hint"),
        (version.is_some(), "reading a table's earlier version"),
        (*with_ordinality, "WITH ORDINALITY"),
        (!partitions.is_empty(), "PARTITION"),
        (json_path.is_some(), "a path after a table's name"),
        (sample.is_some(), "TABLESAMPLE"),
        (inheritance.is_some(), "table inheritance"),
    ])
    .at(name)?;
    Ok((name, alias.as_ref()))
}

pub(crate) fn scan(source: &Source, alias: Option<&TableAlias>) -> Result<Relation> {
    let names = source.fields.iter().map(|field| field.name.clone()).collect();
    aliased(
        Selection { plan: builder::scan(source)?, names, order: Vec::new() },
        &source.name,
        alias,
    )
}

/// Makes a result a table called `alias`, or else `name`. Repeated column names get suffixes.
pub(crate) fn aliased(
    mut result: Selection,
    name: &str,
    alias: Option<&TableAlias>,
) -> Result<Relation> {
    if let Some(alias) = alias {
        let (has, named) = (result.names.len(), alias.columns.len());
        if named > has {
            return Err(Error::plan(format!(
                "\"{}\" has {has} columns, but {named} are named",
                alias.name.value
            )))
            .at(alias);
        }
        result.names = renamed(result.names, alias)?;
    }
    let Query { plan, names, order } = result.into_query()?;
    let scope =
        Scope::new(Some(alias.map_or(name, |alias| &alias.name.value)), names, plan.types());
    Ok(Relation { plan, scope, order })
}

/// Gives the first columns the names that `alias` lists.
pub(crate) fn renamed(mut names: Vec<String>, alias: &TableAlias) -> Result<Vec<String>> {
    refuse(&[
        (alias.at.is_some(), "AT after an alias"),
        (
            alias.columns.iter().any(|column| column.data_type.is_some()),
            "a type in a list of column aliases",
        ),
    ])
    .at(alias)?;
    names
        .iter_mut()
        .zip(&alias.columns)
        .for_each(|(name, column)| name.clone_from(&column.name.value));
    Ok(names)
}
