//! Where binding starts: a lone expression, or the choice among the kinds of statement.

use std::collections::HashMap;

use everview_expr::{Error, Field, Operand, Result, Type, Value};
use everview_plan::{Catalog, Query, Source};
use sqlparser::ast::{self, ObjectType, SetExpr, TransactionAccessMode, TransactionMode};

use crate::binder::{Binder, Frame};
use crate::literals::parameter_values;
use crate::parser::{Parsed, Tree, with_select_item};
use crate::scope::Scope;
use crate::syntax::{key, object_name, refuse, unsupported};
use crate::{ObjectKind, Parameters, Statement};

/// Resolves the names in a statement and plans its queries. Errors carry a position.
pub fn bind(parsed: &Parsed, catalog: &dyn Catalog, parameters: &Parameters) -> Result<Statement> {
    let parameters = parameter_values(&parsed.placeholders, parameters)?;
    let (tree, replaced) = match parsed.tree() {
        Tree::Standard(tree, replaced) => (tree, replaced.clone()),
        Tree::Command(command) => return Ok(command.clone()),
        Tree::Copy(copy) => {
            return Binder::new(catalog, parameters).copy(copy).map_err(|it| it.at(parsed.start));
        }
    };
    let mut binder = Binder::new(catalog, parameters);
    Ok(match (binder.statement(tree).map_err(|error| error.at(parsed.start))?, replaced) {
        (Statement::CreateMaterializedView { name, query, options, .. }, Some(view)) => {
            let text = defining_text(parsed, &binder.parameters);
            Statement::CreateReplacement { name, view, query, text, options }
        }
        (mut statement, _) => {
            if let Statement::CreateMaterializedView { text, .. } = &mut statement {
                *text = defining_text(parsed, &binder.parameters);
            }
            statement
        }
    })
}

/// The text of the query in a `CREATE MATERIALIZED VIEW`, with literals for its parameters, and
/// with any names that it gives the columns.
fn defining_text(parsed: &Parsed, parameters: &HashMap<String, (Value, Type)>) -> String {
    let text = parsed.query_text.with_values(parameters);
    match parsed.tree() {
        Tree::Standard(ast::Statement::CreateView(view), _) if !view.columns.is_empty() => {
            let names = view.columns.iter().map(|column| crate::quoted(&column.name.value));
            format!("SELECT * FROM ({text}) AS named({})", Vec::from_iter(names).join(", "))
        }
        _ => text,
    }
}

/// Binds a scalar expression over `fields`, and gives its alias or default name with it.
pub fn bind_expression(text: &str, fields: &[Field]) -> Result<(Operand, String)> {
    struct NoTables;
    impl Catalog for NoTables {
        fn source(&self, _: &str) -> Result<Source> {
            Err(Error::unsupported("a subquery in a scalar expression"))
        }
    }
    let (names, types): (_, Vec<_>) =
        fields.iter().map(|field| (field.name.clone(), field.ty.clone())).unzip();
    let frame = Frame::new(Scope::new(None, names, &types), fields.len());
    with_select_item(text, |item| {
        let mut binder = Binder::new(&NoTables, HashMap::new());
        let (item, frame) = binder.within(frame, |binder| binder.scalar_item(item))?;
        if !frame.slots.is_empty() {
            return Err(Error::unsupported(
                "an aggregate, window function, unnest or subquery in a scalar expression",
            ));
        }
        Ok((item.value, item.name))
    })
}

impl Binder<'_> {
    pub fn statement(&mut self, statement: &ast::Statement) -> Result<Statement> {
        use ast::Statement as S;
        match statement {
            S::Query(query) => match &*query.body {
                SetExpr::Insert(write) | SetExpr::Update(write) | SetExpr::Delete(write) => {
                    self.with(query.with.as_ref(), |binder| binder.statement(write))
                }
                _ => Ok(Statement::Query(self.query(query)?.into_query()?)),
            },
            S::Explain {
                describe_alias,
                analyze,
                verbose,
                query_plan,
                estimate,
                statement,
                format,
                options,
            } => {
                refuse(&[
                    (*describe_alias != ast::DescribeAlias::Explain, "DESCRIBE"),
                    (
                        *verbose
                            || *query_plan
                            || *estimate
                            || format.is_some()
                            || options.is_some(),
                        "an option of EXPLAIN other than ANALYZE",
                    ),
                ])?;
                let query = match self.statement(statement)? {
                    Statement::Query(query) => query,
                    Statement::Update { rows, .. } | Statement::Delete { rows, .. } if !analyze => {
                        let names = everview_plan::column_names(&rows, Default::default())
                            .remove(&rows.digest());
                        Query::new(rows, names.unwrap_or_default(), Vec::new())
                    }
                    Statement::Update { .. } | Statement::Delete { .. } => {
                        return Err(Error::unsupported("EXPLAIN ANALYZE of a write"));
                    }
                    _ => {
                        return Err(Error::unsupported(
                            "EXPLAIN of anything but a query, UPDATE or DELETE",
                        ));
                    }
                };
                Ok(Statement::Explain { query, analyze: *analyze })
            }
            S::Insert(insert) => self.insert(insert),
            S::Update(update) => self.update(update),
            S::Delete(delete) => self.delete(delete),
            S::Truncate(truncate) => self.truncate(truncate),
            S::CreateTable(create) => self.create_table(create),
            S::CreateView(create) => self.create_view(create),
            S::CreateIndex(create) => self.create_index(create),
            S::AlterTable(alter) => self.alter_table(alter),
            S::Drop {
                object_type,
                if_exists,
                names,
                cascade,
                restrict: _,
                purge: false,
                temporary: false,
                table: None,
            } => {
                let names = names
                    .iter()
                    .map(|name| Ok(object_name(name)?.value.clone()))
                    .collect::<Result<_>>()?;
                let kind = match object_type {
                    ObjectType::Index => {
                        return Ok(Statement::DropIndex { names, if_exists: *if_exists });
                    }
                    ObjectType::Table => ObjectKind::Table,
                    ObjectType::View => ObjectKind::View,
                    ObjectType::MaterializedView => ObjectKind::MaterializedView,
                    other => return Err(Error::unsupported(format!("DROP {other}"))),
                };
                Ok(Statement::Drop { kind, names, if_exists: *if_exists, cascade: *cascade })
            }
            // Every transaction is serializable, which satisfies any isolation level.
            S::StartTransaction {
                modes,
                begin: _,
                transaction: _,
                modifier: None,
                statements,
                exception: None,
                has_end_keyword: false,
            } if statements.is_empty() => Ok(Statement::Begin {
                read_only: modes
                    .contains(&TransactionMode::AccessMode(TransactionAccessMode::ReadOnly)),
            }),
            S::Commit { chain: false, end: _, modifier: None } => Ok(Statement::Commit),
            S::Rollback { chain: false, savepoint: None } => Ok(Statement::Rollback),
            S::Rollback { chain: false, savepoint: Some(name) } => {
                Ok(Statement::RollbackTo(key(&name.value)))
            }
            S::Savepoint { name } => Ok(Statement::Savepoint(key(&name.value))),
            S::ReleaseSavepoint { name } => Ok(Statement::Release(key(&name.value))),
            _ => Err(unsupported("statement", statement)),
        }
    }
}
