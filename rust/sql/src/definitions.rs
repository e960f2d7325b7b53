//! `CREATE TABLE` and `CREATE [MATERIALIZED] VIEW`.

use everview_expr::{Error, Field, Result, build};
use everview_plan::{ColumnDefinition, Plan, TableDefinition};
use sqlparser::ast::{self, ColumnOption, CreateTableOptions, Ident, SqlOption, TableConstraint};

use crate::Statement;
use crate::binder::Binder;
use crate::literals::{data_type, string};
use crate::scope::unknown_column;
use crate::stage::keep_columns;
use crate::syntax::{Placed, key, object_name, refuse, unsupported};

impl Binder<'_> {
    pub fn create_table(&mut self, create: &ast::CreateTable) -> Result<Statement> {
        refuse_table_options(create)?;
        check_modes(create.or_replace, create.if_not_exists)?;
        let name = object_name(&create.name)?.value.clone();
        let (definition, rows) = match &create.query {
            None => (self.table_definition(&create.columns, &create.constraints)?, None),
            Some(query) => {
                refuse(&[(
                    !create.columns.is_empty() || !create.constraints.is_empty(),
                    "CREATE TABLE with both columns and AS",
                )])?;
                let (definition, rows) = self.table_as(query)?;
                (definition, Some(rows))
            }
        };
        Ok(Statement::CreateTable {
            name,
            definition,
            rows,
            replace: create.or_replace,
            if_not_exists: create.if_not_exists,
        })
    }

    fn table_as(&mut self, query: &ast::Query) -> Result<(TableDefinition, Plan)> {
        let query = self.query(query)?.into_query()?;
        let column = |field| ColumnDefinition { field, not_null: false, default: None };
        let columns = query.fields().into_iter().map(column).collect();
        let rows = keep_columns(query.plan, 0..query.names.len())?;
        Ok((TableDefinition { columns, primary_key: Vec::new(), retention: None }, rows))
    }

    fn table_definition(
        &mut self,
        columns: &[ast::ColumnDef],
        constraints: &[TableConstraint],
    ) -> Result<TableDefinition> {
        if columns.is_empty() {
            return Err(Error::plan("a table needs at least one column"));
        }
        let names = Vec::from_iter(columns.iter().map(|column| column.name.value.as_str()));
        column_positions(&names, columns.iter().map(|column| &column.name))?;
        let mut keys = Vec::new();
        let columns =
            columns.iter().map(|column| self.column_definition(column, &mut keys).at(column));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        for constraint in constraints {
            let refused = match constraint {
                TableConstraint::PrimaryKey(primary_key) => {
                    keys.push(key_columns(primary_key).at(constraint)?);
                    continue;
                }
                TableConstraint::Unique(_) => Error::unsupported("a UNIQUE constraint"),
                TableConstraint::Check(_) => Error::unsupported("a CHECK constraint"),
                TableConstraint::ForeignKey(_) => Error::unsupported("a FOREIGN KEY constraint"),
                _ => unsupported("constraint", constraint),
            };
            return Err(refused).at(constraint);
        }
        if let Some(second) = keys.get(1) {
            return Err(Error::plan("a table can have only one primary key")).at(second[0]);
        }
        let primary_key = column_positions(&names, keys.into_iter().flatten())?;
        primary_key.iter().for_each(|&position| columns[position].not_null = true);
        Ok(TableDefinition { columns, primary_key, retention: None })
    }

    /// Adds the column to `keys` if it says that it is the primary key.
    pub fn column_definition<'c>(
        &mut self,
        column: &'c ast::ColumnDef,
        keys: &mut Vec<Vec<&'c Ident>>,
    ) -> Result<ColumnDefinition> {
        let ty = data_type(&column.data_type)?;
        let (mut not_null, mut default) = (false, None);
        for ast::ColumnOptionDef { name: _, option } in &column.options {
            match option {
                ColumnOption::Null => {}
                ColumnOption::NotNull => not_null = true,
                ColumnOption::Default(value) => {
                    default = Some(build::cast(self.constant(value, "DEFAULT")?.expr, &ty)?)
                }
                ColumnOption::PrimaryKey(primary_key) => {
                    keys.push(key_columns(primary_key).map(|_| vec![&column.name])?)
                }
                ColumnOption::Unique(_) => return Err(Error::unsupported("a UNIQUE constraint")),
                ColumnOption::Check(_) => return Err(Error::unsupported("a CHECK constraint")),
                ColumnOption::ForeignKey(_) => {
                    return Err(Error::unsupported("a FOREIGN KEY constraint"));
                }
                _ => return Err(unsupported("column option", option)),
            }
        }
        Ok(ColumnDefinition { field: Field::new(&column.name.value, ty), not_null, default })
    }

    pub fn create_view(&mut self, create: &ast::CreateView) -> Result<Statement> {
        let ast::CreateView {
            or_alter,
            or_replace,
            materialized,
            secure,
            name,
            name_before_not_exists: _,
            columns,
            query,
            options,
            cluster_by,
            comment,
            with_no_schema_binding,
            if_not_exists,
            temporary,
            copy_grants,
            to,
            params,
        } = create;
        refuse(&[
            (!materialized && *options != CreateTableOptions::None, "an option for a plain view"),
            (*or_alter, "CREATE OR ALTER"),
            (*secure, "a SECURE view"),
            (*temporary, "a TEMPORARY view"),
            (!cluster_by.is_empty(), "CLUSTER BY"),
            (comment.is_some(), "COMMENT"),
            (*with_no_schema_binding, "WITH NO SCHEMA BINDING"),
            (*copy_grants, "COPY GRANTS"),
            (to.is_some(), "TO after a view's name"),
            (params.is_some(), "ALGORITHM, DEFINER or SQL SECURITY"),
            (
                columns.iter().any(|column| column.data_type.is_some() || column.options.is_some()),
                "a type or option for a view's column",
            ),
        ])?;
        check_modes(*or_replace, *if_not_exists)?;
        let name = object_name(name)?.value.clone();
        let mut result = self.query(query)?;
        if let Some(surplus) = columns.get(result.names.len()) {
            return Err(Error::plan(format!(
                "\"{name}\" has {} columns, but {} are named",
                result.names.len(),
                columns.len()
            )))
            .at(surplus);
        }
        result
            .names
            .iter_mut()
            .zip(columns)
            .for_each(|(name, column)| name.clone_from(&column.name.value));
        let options = match options {
            CreateTableOptions::None => Vec::new(),
            CreateTableOptions::With(options) => {
                options.iter().map(view_option).collect::<Result<_>>()?
            }
            _ => return Err(Error::unsupported("a view option outside WITH")),
        };
        let (query, replace, if_not_exists) = (result.into_query()?, *or_replace, *if_not_exists);
        Ok(if *materialized {
            Statement::CreateMaterializedView {
                text: String::new(),
                name,
                query,
                options,
                replace,
                if_not_exists,
            }
        } else {
            Statement::CreateView { name, query, replace, if_not_exists }
        })
    }
}

/// sqlparser knows some fifty options from other systems. Without them a statement prints as just
/// its name, columns and query.
fn refuse_table_options(create: &ast::CreateTable) -> Result<()> {
    refuse(&[(create.temporary, "CREATE TEMPORARY TABLE")])?;
    let replace = if create.or_replace { "OR REPLACE " } else { "" };
    let if_not_exists = if create.if_not_exists { "IF NOT EXISTS " } else { "" };
    let mut plain = format!("CREATE {replace}TABLE {if_not_exists}{}", create.name);
    let elements = create
        .columns
        .iter()
        .map(ToString::to_string)
        .chain(create.constraints.iter().map(ToString::to_string));
    if create.query.is_none() || !create.columns.is_empty() {
        plain += &format!(" ({})", Vec::from_iter(elements).join(", "));
    }
    plain.extend(create.query.iter().map(|query| format!(" AS {query}")));
    let written = create.to_string();
    let same = written.chars().zip(plain.chars()).take_while(|(a, b)| a == b).count();
    match written.chars().skip(same).collect::<String>().split_whitespace().next() {
        Some(option) => Err(Error::unsupported(format!("{option} in CREATE TABLE"))),
        None => Ok(()),
    }
}

fn check_modes(replace: bool, if_not_exists: bool) -> Result<()> {
    if replace && if_not_exists {
        return Err(Error::plan("OR REPLACE and IF NOT EXISTS cannot be used together"));
    }
    Ok(())
}

pub(crate) fn view_option(option: &SqlOption) -> Result<(String, String)> {
    let (name, value) = match option {
        SqlOption::KeyValue { key, value: ast::Expr::Identifier(word) } => {
            (key, word.value.clone())
        }
        SqlOption::KeyValue { key, value: ast::Expr::Value(value) }
            if !matches!(value.value, ast::Value::Placeholder(_)) =>
        {
            (key, string(&value.value).map_or_else(|| value.to_string(), str::to_owned))
        }
        _ => return Err(unsupported("view option", option)),
    };
    Ok((key(&name.to_string()), value))
}

fn key_columns(constraint: &ast::PrimaryKeyConstraint) -> Result<Vec<&Ident>> {
    let ast::PrimaryKeyConstraint {
        name: _,
        index_name,
        index_type,
        columns,
        include,
        index_options,
        characteristics,
    } = constraint;
    refuse(&[
        (
            index_name.is_some()
                || index_type.is_some()
                || !include.is_empty()
                || !index_options.is_empty(),
            "an index option on PRIMARY KEY",
        ),
        (characteristics.is_some(), "a deferrable or unenforced PRIMARY KEY"),
    ])?;
    columns.iter().map(key_column).collect()
}

pub(crate) fn key_column(column: &ast::IndexColumn) -> Result<&Ident> {
    match &column.column {
        ast::OrderByExpr {
            expr: ast::Expr::Identifier(name),
            options: ast::OrderByOptions { sort: None, nulls_first: None },
            with_fill: None,
        } if column.operator_class.is_none() => Ok(name),
        _ => Err(unsupported("key column", column)),
    }
}

/// Where each of `wanted` is among `columns`. None may be missing, or wanted twice.
pub(crate) fn column_positions<'a>(
    columns: &[&str],
    wanted: impl IntoIterator<Item = &'a Ident>,
) -> Result<Vec<usize>> {
    let positions: std::collections::HashMap<String, usize> =
        columns.iter().map(|name| key(name)).zip(0..).collect();
    let mut taken = vec![false; columns.len()];
    let find = |name: &Ident| {
        let position = *positions
            .get(&key(&name.value))
            .ok_or_else(|| unknown_column(name, columns.iter().copied()))?;
        if std::mem::replace(&mut taken[position], true) {
            return Err(Error::plan(format!("column \"{}\" is named twice", name.value))).at(name);
        }
        Ok(position)
    };
    wanted.into_iter().map(find).collect()
}
