//! Runs SQL text, one statement after another.

pub(crate) mod cache;

use everview_expr::{Error, Result, Type, Value};
use everview_plan::{Node, Plan, Query};
use everview_sql::{Conflict, ObjectKind, Parameters, Statement, bind};

use crate::draft::Draft;
use crate::read::listings::show_create_replacement;
use crate::sharded::Spool;
use crate::staging::Proposed;
use crate::statement::cache::Unbound;
use crate::tables::large_writes::Write;
use crate::transaction::misuse;
use crate::{Connection, ReplacementOptions, ViewOptions, files};

impl Connection {
    /// Runs the statements in `text`, and gives the result of the last. If that is a query, it is
    /// not run until it is [`read`](Self::read); a write gives one row, `count`.
    ///
    /// Outside a transaction each statement commits by itself, so a failure leaves earlier ones.
    pub fn sql(&mut self, text: &str, parameters: &Parameters) -> Result<Query> {
        let mut run = || {
            let mut result = counted(None);
            let statements = self.database.statements()?.parse(text)?;
            for (number, statement) in (1..).zip(&statements) {
                result = self.run(statement, parameters, number == statements.len())?;
            }
            Ok(result)
        };
        run().map_err(|error: Error| error.in_source(text))
    }

    fn run(
        &mut self,
        statement: &Unbound,
        parameters: &Parameters,
        is_last: bool,
    ) -> Result<Query> {
        let (catalog, parsed) = (self.catalog()?, statement.parsed());
        match self.database.statements()?.bind(statement, &catalog, parameters)? {
            Statement::Query(query) if is_last => return Ok(query),
            // Nobody can read it, but it may be there to fail.
            Statement::Query(query) => _ = self.stream(&query)?,
            Statement::Explain { query, analyze } => {
                let text = self.explain(&query, analyze)?;
                return Ok(one_column("plan", Type::Text, Some(Value::Text(text.into()))));
            }
            Statement::CreateMaterializedView {
                name,
                query,
                text,
                options,
                replace,
                if_not_exists,
            } => {
                let options =
                    ViewOptions { sql: Some(text), ..Default::default() }.with(&options)?;
                let view = Proposed::new(&name, &query, true, &options)?;
                self.define(Proposed { replace, if_not_exists, ..view })?;
            }
            Statement::CreateView { name, query, replace, if_not_exists } => {
                let view = Proposed::new(&name, &query, false, &ViewOptions::default())?;
                self.define(Proposed { replace, if_not_exists, ..view })?;
            }
            Statement::ApplyReplacement { view, replacement } => {
                catalog.replacement(&replacement)?.require_for(catalog.get(&view)?)?;
                self.apply_replacement(&replacement)?;
            }
            Statement::ShowCreateReplacement { name } => {
                return show_create_replacement(catalog.replacement(&name)?);
            }
            Statement::CopyTo { query, arguments } => {
                return files::host()?.write(&arguments, query, self).map(Some).map(counted);
            }
            Statement::Begin { read_only } => self.begin(read_only, None)?,
            Statement::Refresh { name } => self.refresh(&name)?,
            Statement::Commit | Statement::Rollback if self.is_in_block() => {
                return Err(misuse("cannot end the transaction of a with block in SQL")
                    .with_hint("The block commits at its end, and rolls back on an exception."));
            }
            Statement::Commit => self.commit()?,
            Statement::Rollback => self.rollback()?,
            Statement::Savepoint(name) => self.savepoint(&name)?,
            Statement::RollbackTo(name) => self.rollback_to(&name)?,
            Statement::Release(name) => self.release(&name)?,
            write => {
                let mut write = Some(write);
                return self
                    .writing(|draft| match write.take() {
                        Some(write) if draft.snapshot.catalog.is_same_as(&catalog) => {
                            draft.execute(write)
                        }
                        // Another writer changed a definition while this one waited, or it is a retry.
                        _ => draft.execute(bind(parsed, &draft.snapshot.catalog, parameters)?),
                    })
                    .map(counted);
            }
        }
        Ok(counted(None))
    }
}

impl Draft {
    /// Runs a statement that writes, and gives the number of rows if it affects any.
    fn execute(&mut self, statement: Statement) -> Result<Option<u64>> {
        match statement {
            Statement::Insert { table, rows, order, mut conflict } => {
                if let Conflict::Update { row, filter } = &mut conflict {
                    let timed = row.iter_mut().chain(filter).filter(|it| it.reads_clock());
                    timed.for_each(|it| *it = it.at_time(self.now()));
                }
                let names = vec![String::new(); rows.width() - order.len()];
                let rows = self.rows_in_order(&Query { plan: rows, names, order })?;
                let write = match conflict {
                    Conflict::Fail => Write::Insert,
                    Conflict::Ignore => Write::InsertOrMerge(None),
                    Conflict::Update { row, filter } => {
                        Write::InsertOrMerge(Some((row, filter).into()))
                    }
                };
                return self.write(&table, "insert into", write, rows).map(Some);
            }
            Statement::Update { table, rows } => {
                let rows = self.rows_of(&rows)?;
                return self.write(&table, "update", Write::Update, rows).map(Some);
            }
            Statement::Delete { table, rows } => {
                let rows = self.rows_of(&rows)?;
                return self.write(&table, "delete from", Write::Delete, rows).map(Some);
            }
            Statement::CreateTable { name, definition, rows, replace, if_not_exists } => {
                if self.snapshot.catalog.should_define(&name, replace, if_not_exists)? {
                    let rows = rows.map_or(Ok(Spool::default()), |rows| self.rows_of(&rows))?;
                    self.define_table(&name, definition, rows)?;
                }
            }
            Statement::CreateReplacement { name, view, query, text, options } => {
                let options =
                    ReplacementOptions { sql: Some(text), ..Default::default() }.with(&options)?;
                self.create_replacement(&name, &view, &query, &options)?;
            }
            Statement::DropReplacement { name, if_exists } => {
                self.drop_replacement(&name, if_exists)?
            }
            Statement::AlterView { name, options } => {
                let view = self.snapshot.catalog.get(&name)?.as_materialized()?;
                self.alter_view(&name, &view.options.clone().with(&options)?)?;
            }
            Statement::CreateIndex { name, on, columns, if_not_exists } => {
                self.create_index(name.as_deref(), &on, &columns, if_not_exists)?;
            }
            Statement::DropIndex { names, if_exists } => self.drop_indexes(&names, if_exists)?,
            Statement::AlterTable { name, if_exists, changes } => {
                if !if_exists || self.snapshot.catalog.find(&name).is_some() {
                    self.alter_table(&name, &changes)?;
                }
            }
            Statement::Drop { kind, names, if_exists, cascade } => {
                let catalog = &self.snapshot.catalog;
                let names = names.iter().filter(|name| !if_exists || catalog.find(name).is_some());
                let names: Vec<&str> = names.map(String::as_str).collect();
                for name in &names {
                    match kind {
                        ObjectKind::Table => catalog.get(name)?.as_table().map(drop)?,
                        ObjectKind::MaterializedView => {
                            catalog.get(name)?.as_materialized().map(drop)?
                        }
                        ObjectKind::View => catalog.get(name)?.as_view().map(drop)?,
                    }
                }
                self.drop_objects(&names, cascade)?;
            }
            _ => return Err(Error::internal("a statement that does not write was run as one")),
        }
        Ok(None)
    }
}

fn counted(count: Option<u64>) -> Query {
    one_column("count", Type::Int64, count.map(|count| Value::Int(count.into())))
}

fn one_column(name: &str, ty: Type, value: Option<Value>) -> Query {
    let rows = value.into_iter().map(|value| vec![value]).collect();
    let plan = Plan::new(Node::Values { types: vec![ty], rows });
    Query { plan, names: vec![name.to_owned()], order: Vec::new() }
}
