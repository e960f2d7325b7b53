//! Creating, redefining and writing to tables.

mod alter;
pub(crate) mod input;
pub(crate) mod large_writes;
pub(crate) mod retention;
mod revert;
pub(crate) mod table;

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use everview_expr::{Error, Field, Result, Type, build};
use everview_plan::{ColumnDefinition, Query, TableDefinition, builder};
use everview_store::{self as store, Batch};
use foldhash::{HashMap, HashSet};

use crate::catalog::{Entry, folded, stored_fields};
use crate::data::WEIGHT;
use crate::draft::Draft;
use crate::sharded::{Change, Relation, Spool, Written};
use crate::tables::input::{Incoming, Part, field_of};
use crate::tables::large_writes::Write;
use crate::tables::retention::retention_of;
use crate::tables::table::Table;

/// How [`Connection::create_table`](crate::Connection::create_table) treats its data and a table
/// that exists.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TableOptions {
    /// The columns of the primary key, if any.
    pub primary_key: Vec<String>,
    /// Redefine the table. Its views receive only the difference.
    pub replace: bool,
    /// Leave the table as it is.
    pub if_not_exists: bool,
    /// With `replace`: the data gives only the columns, and the table keeps its rows.
    pub keep_rows: bool,
    /// A column of dates or timestamps, and how long after that time a row is deleted.
    pub retention: Option<(String, Duration)>,
}

impl Draft {
    /// Does `write` to the table `name` with `rows`. Errors say that it could not `action` the table.
    pub fn write(&mut self, name: &str, action: &str, write: Write, rows: Spool) -> Result<u64> {
        self.write_with(name, action, write, |_| Ok(rows))
    }

    /// Like [`write`](Self::write), with the `rows` that are made for the table as it is defined now.
    fn write_with(
        &mut self,
        name: &str,
        action: &str,
        write: Write,
        rows: impl FnOnce(&TableDefinition) -> Result<Spool>,
    ) -> Result<u64> {
        let entry = self.snapshot.catalog.get(name)?.clone();
        let (definition, table) =
            (self.with_present_defaults(entry.as_table()?), self.table_rows(&entry.key)?);
        let Written { rows, difference, count } = rows(&definition)
            .and_then(|rows| {
                table.written(&definition, write, rows, self.snapshot.time, self.workers)
            })
            .map_err(|error| error.context(format!("cannot {action} table \"{name}\"")))?;
        self.change_table(&entry.key, rows, difference)?;
        Ok(count)
    }

    /// Like [`write`](Self::write), with `data` as whole rows of the table.
    pub fn write_rows(
        &mut self,
        name: &str,
        action: &str,
        data: &Incoming,
        write: Write,
    ) -> Result<u64> {
        let (entry, workers) = (self.snapshot.catalog.get(name)?.clone(), self.workers);
        self.write_with(name, action, write, |table| {
            data.whole_rows(&table.columns, &data.locate(&entry.source.fields)?, workers)
        })
    }

    /// Deletes the rows whose identities `data` holds.
    pub fn delete(&mut self, name: &str, data: &Incoming) -> Result<u64> {
        let (entry, workers) = (self.snapshot.catalog.get(name)?.clone(), self.workers);
        self.write_with(name, "delete from", Write::Delete, |table| {
            let (fields, identity) = (&entry.source.fields, identity_of(table));
            let positions = data.locate(fields)?;
            if data.is_empty() {
                return Ok(Spool::default());
            }
            let column = |part: &Part, column: usize| match positions[column] {
                Some(position) => part.column(position, &fields[column]),
                None => {
                    Err(Error::data(format!("the data has no column \"{}\"", fields[column].name))
                        .with_hint("Give the primary key or, for a table without one, whole rows."))
                }
            };
            let identities = data.converted(workers, |part| {
                let columns = identity.iter().map(|&at| column(part, at));
                Ok(Batch::ones(columns.collect::<Result<_>>()?, part.len()))
            });
            identities.map(Spool::from)
        })
    }

    /// Applies the weighted rows of `data`.
    pub fn apply(&mut self, name: &str, data: &Incoming) -> Result<u64> {
        let weight = Field::new(WEIGHT, Type::Int64);
        let fields =
            [&self.snapshot.catalog.get(name)?.source.fields[..], std::slice::from_ref(&weight)]
                .concat();
        let workers = self.workers;
        self.write_with(name, "apply changes to", Write::Apply, |table| {
            let mut positions = data.locate(&fields)?;
            let position = match positions.pop().flatten() {
                Some(position) => position,
                None if data.is_empty() => return Ok(Spool::default()),
                None => return Err(Error::data(format!("the data has no \"{WEIGHT}\" column"))),
            };
            let mut rows_before = 0;
            let change = data.converted(workers, |part| {
                let weights = part.column(position, &weight)?;
                let weights = weights.as_primitive::<Int64Type>();
                if let Some(row) = weights.iter().position(|weight| weight.is_none()) {
                    let row = rows_before + row + 1;
                    return Err(Error::data(format!("\"{WEIGHT}\" is NULL in row {row}")));
                }
                rows_before += part.len();
                let rows = part.whole_rows(&table.columns, &positions, workers)?;
                Ok(Batch::new(rows.columns, weights.values().clone()))
            });
            change.map(Spool::from)
        })
    }

    /// Deletes the whole `rows` that a query gives or, if `is_update`, replaces them with the
    /// columns that follow.
    pub fn rewrite(&mut self, name: &str, rows: &Query, is_update: bool) -> Result<u64> {
        let entry = self.snapshot.catalog.get(name)?.clone();
        let (identity, width) = (identity_of(entry.as_table()?), entry.stored.len());
        let expected = entry
            .stored
            .iter()
            .map(|field| &field.ty)
            .cycle()
            .take(width * (1 + usize::from(is_update)));
        if !rows.plan.types()[..rows.names.len()].iter().eq(expected) {
            return Err(Error::plan(format!(
                "the rows to change do not have the columns of table \"{name}\""
            )));
        }
        let columns =
            identity.into_iter().chain(width..rows.names.len()).map(|c| rows.plan.column(c));
        let rows = self.rows_of(&builder::project(rows.plan.clone(), columns.collect())?)?;
        match is_update {
            true => self.write(name, "update", Write::Update, rows),
            false => self.write(name, "delete from", Write::Delete, rows),
        }
    }

    /// Creates or redefines a table with the columns of `data`.
    pub fn create_table_from(
        &mut self,
        name: &str,
        data: &Incoming,
        options: &TableOptions,
    ) -> Result<()> {
        if !self.snapshot.catalog.should_define(name, options.replace, options.if_not_exists)? {
            return Ok(());
        }
        let context = |error: Error| error.context(format!("cannot create table \"{name}\""));
        let mut definition = definition_of(data, &options.primary_key).map_err(context)?;
        if let Some((column, length)) = &options.retention {
            definition.retention =
                Some(retention_of(&definition, column, *length).map_err(context)?);
            self.wake_clock()?;
        }
        if let Some(old) =
            self.snapshot.catalog.find(name).and_then(|entry| entry.source.table.as_ref())
        {
            keep_constraints(old, &mut definition);
        }
        let rows = match self.snapshot.catalog.find(name).filter(|_| options.keep_rows) {
            Some(entry) => self.converted_rows(entry, &definition).map(Spool::from),
            None => data.whole_rows(
                &definition.columns,
                &Vec::from_iter((0..definition.columns.len()).map(Some)),
                self.workers,
            ),
        };
        self.define_table(name, definition, rows.map_err(context)?)
    }

    /// The rows of the table `entry` in the columns of `definition`, matched by name.
    fn converted_rows(&self, entry: &Entry, definition: &TableDefinition) -> Result<store::Spool> {
        entry.as_table()?;
        let stored = self.table_rows(&entry.key)?;
        let known: HashMap<_, _> =
            stored.fields().iter().map(|field| &field.name).zip(0..).collect();
        let position = |column: &ColumnDefinition| known.get(&folded(&column.field.name)).copied();
        let positions = Vec::from_iter(definition.columns.iter().map(position));
        let types = &Vec::from_iter(stored.fields().iter().map(|field| field.ty.clone()));
        let convert = |rows: Batch| {
            Part::Staged { rows: &rows, types }.whole_rows(
                &definition.columns,
                &positions,
                self.workers,
            )
        };
        store::Spool::of(stored.batches().map(|rows| convert(rows?)), self.workers)
    }

    /// Makes `name` a table of `definition` that holds `rows`.
    pub fn define_table(
        &mut self,
        name: &str,
        definition: TableDefinition,
        rows: Spool,
    ) -> Result<()> {
        require_few_columns(&definition)?;
        let existing = self.snapshot.catalog.find(name).cloned();
        if existing
            .as_ref()
            .map(|entry| entry.as_table())
            .transpose()?
            .is_some_and(|old| **old == definition)
        {
            return self.write(name, "replace", Write::Sync, rows).map(drop);
        }
        let (key, definition): (Arc<str>, _) = (folded(name).into(), Arc::new(definition));
        let context = |error: Error| error.context(format!("cannot create table \"{name}\""));
        existing
            .iter()
            .try_for_each(|old| self.require_same_placement(old, &definition))
            .map_err(context)?;
        let empty = Relation::from(Table::empty(&definition, self.workers).rows)
            .placed(self.snapshot.circuit.cluster())?;
        let written =
            empty.written(&definition, Write::Insert, rows, self.snapshot.time, self.workers);
        let rows = written.map_err(context)?.rows;
        rows.recall_columns()?;
        if existing.is_some() {
            self.step()?;
            self.clear_readers(&key, rows.fields(), false)?;
            let difference =
                rows.less(&self.snapshot.circuit.rows(&key)?, rows.fields(), self.workers)?;
            self.step_by(vec![Change { name: &key, rows, difference }])?;
        } else {
            self.snapshot.circuit.add_table(&key, rows)?;
            self.changes.push_back((key.clone(), Spool::default()));
        }
        let id = existing.map_or(self.snapshot.last_id + 1, |existing| existing.id);
        self.snapshot.last_id = self.snapshot.last_id.max(id);
        self.define(Entry { id, ..Entry::of_table(name, Arc::unwrap_or_clone(definition)) });
        self.build_indexes(&key)
    }

    /// The operators of a view on a cluster count on the worker that a table's key names.
    fn require_same_placement(&self, old: &Entry, new: &TableDefinition) -> Result<()> {
        let key = |table: &TableDefinition| {
            stored_fields(table.primary_key.iter().map(|&at| &table.columns[at].field))
        };
        let is_read = || self.snapshot.catalog.readers(&old.key).next().is_some();
        match self.snapshot.circuit.cluster().is_some()
            && key(old.as_table()?) != key(new)
            && is_read()
        {
            true => Err(Error::unsupported(
                "on a cluster, another primary key for a table that views read",
            )
            .with_hint("In one transaction, drop those views, replace it, and define them again.")),
            false => Ok(()),
        }
    }
}

/// An update has each column twice, and must stay within what a query may have.
pub(crate) fn require_few_columns(table: &TableDefinition) -> Result<()> {
    const MOST_COLUMNS: usize = 10_000;
    if table.columns.len() > MOST_COLUMNS {
        return Err(Error::limit(format!("a table cannot have more than {MOST_COLUMNS} columns")));
    }
    Ok(())
}

/// The positions of the columns that tell one row of `table` from another.
fn identity_of(table: &TableDefinition) -> Vec<usize> {
    if table.primary_key.is_empty() {
        (0..table.columns.len()).collect()
    } else {
        table.primary_key.clone()
    }
}

/// Data cannot state defaults or `NOT NULL`, so a column that stays keeps those that it had.
fn keep_constraints(old: &TableDefinition, new: &mut TableDefinition) {
    let known: HashMap<_, _> = old.columns.iter().map(|c| folded(&c.field.name)).zip(0..).collect();
    for column in &mut new.columns {
        if let Some(&position) = known.get(&folded(&column.field.name)) {
            let default = old.columns[position].default.clone();
            column.default = default.and_then(|it| build::cast(it, &column.field.ty).ok());
            column.not_null |=
                old.columns[position].not_null && !old.primary_key.contains(&position);
        }
    }
}

fn definition_of(data: &Incoming, primary_key: &[String]) -> Result<TableDefinition> {
    let mut names = HashSet::default();
    let mut columns = Vec::new();
    for given in data.schema.fields() {
        let name = given.name();
        if !names.insert(folded(name)) {
            return Err(Error::data(format!(
                "the data has two columns named \"{name}\", ignoring case"
            )));
        }
        columns.push(ColumnDefinition { field: field_of(given)?, not_null: false, default: None });
    }
    if columns.is_empty() {
        return Err(Error::data("the data has no columns"));
    }
    let mut key = Vec::new();
    for name in primary_key {
        let Some(position) =
            columns.iter().position(|column| folded(&column.field.name) == folded(name))
        else {
            let error = Error::plan(format!("the primary key names no column \"{name}\""));
            return Err(error.suggesting(name, columns.iter().map(|column| &*column.field.name)));
        };
        if std::mem::replace(&mut columns[position].not_null, true) {
            return Err(Error::plan(format!("the primary key names \"{name}\" twice")));
        }
        key.push(position);
    }
    Ok(TableDefinition { columns, primary_key: key, retention: None })
}
