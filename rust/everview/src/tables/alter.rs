//! `ALTER TABLE`.
//!
//! Operators find columns by name, so views that do not use a column never notice it come or go.
//! A change that a view would notice is refused, since a view's text and hash name what it reads.

use std::sync::Arc;

use arrow_array::ArrayRef;
use everview_expr::{Error, ErrorKind, Field, Result, Value, array_of, cancel};
use everview_plan::{ColumnDefinition, Source, TableDefinition};
use everview_sql::Alteration;
use everview_store::{Batch, take};

use crate::catalog::{Entry, folded};
use crate::data::default_of;
use crate::draft::Draft;
use crate::indexes::{IndexDefinition, Indexes};
use crate::sharded::{Change, Spool};
use crate::tables::table::Table;

/// A table's next definition, and where each of its columns comes from.
struct Altered {
    definition: TableDefinition,
    origins: Vec<Origin>,
    indexes: Vec<IndexDefinition>,
}

enum Origin {
    /// The former column at this position.
    Column(usize),
    /// This value in every row.
    Constant(Value),
}

impl Origin {
    fn values(&self, field: &Field, former: &Batch) -> Result<ArrayRef> {
        match self {
            Self::Column(at) => Ok(former.columns[*at].clone()),
            Self::Constant(value) => {
                take(&array_of(&field.ty, std::slice::from_ref(value)), &vec![0; former.len()])
            }
        }
    }
}

impl Draft {
    /// Makes the `changes` to the table `name`, one after another.
    pub fn alter_table(&mut self, name: &str, changes: &[Alteration]) -> Result<()> {
        let mut entry = self.snapshot.catalog.get(name)?.clone();
        entry.as_table()?;
        self.step()?;
        for change in changes {
            let context = format!("cannot alter table \"{}\"", entry.source.name);
            self.alter(&entry, change).map_err(|error| error.context(context))?;
            let name = if let Alteration::RenameTable { to } = change { to } else { &*entry.key };
            entry = self.snapshot.catalog.get(name)?.clone();
        }
        Ok(())
    }

    fn alter(&mut self, entry: &Entry, change: &Alteration) -> Result<()> {
        let mut altered = Altered {
            definition: TableDefinition::clone(entry.as_table()?),
            origins: (0..entry.stored.len()).map(Origin::Column).collect(),
            indexes: entry.indexes.declared().to_vec(),
        };
        match change {
            Alteration::RenameTable { to } => return self.rename_table(entry, to),
            Alteration::AddColumn { column, if_not_exists: true }
                if position(entry, &column.field.name).is_ok() =>
            {
                return Ok(());
            }
            Alteration::DropColumn { name, if_exists: true, .. }
                if position(entry, name).is_err() =>
            {
                return Ok(());
            }
            Alteration::AddColumn { column, .. } => {
                require_free(entry, &column.field.name)?;
                altered.add(column, self.now(), self.table_rows(&entry.key)?.rows() > 0)?;
                crate::tables::require_few_columns(&altered.definition)?;
            }
            Alteration::DropColumn { name, cascade, .. } => {
                altered.remove(position(entry, name)?, *cascade)?;
                if !cascade {
                    self.require_unread(entry, Some(name))?;
                }
            }
            Alteration::RenameColumn { from, to } => {
                let at = position(entry, from)?;
                if folded(from) != folded(to) {
                    require_free(entry, to)?;
                    self.require_unread(entry, Some(from))?;
                }
                altered.rename(at, to);
            }
        }
        self.reshape(entry, altered)
    }

    fn reshape(&mut self, entry: &Entry, altered: Altered) -> Result<()> {
        let Altered { definition, origins, indexes } = altered;
        let mut rows = Table::empty(&definition, self.workers).rows;
        let stored = rows.fields().to_vec();
        self.clear_readers(&entry.key, &stored, true)?;
        for chunk in self.table_rows(&entry.key)?.batches() {
            let chunk = cancel::check().and(chunk)?;
            let columns = origins.iter().zip(&stored).map(|(it, field)| it.values(field, &chunk));
            rows.append(Batch::new(columns.collect::<Result<_>>()?, chunk.weights), self.workers)?;
        }
        if !definition.primary_key.is_empty() {
            // Otherwise the next small write would pay for it.
            rows.by_identity(self.workers)?;
        }
        self.step_by(vec![Change {
            name: &entry.key,
            rows: rows.into(),
            difference: Spool::default(),
        }])?;
        let fields = definition.columns.iter().map(|column| column.field.clone()).collect();
        let source = Source { fields, table: Some(Arc::new(definition)), ..entry.source.clone() };
        let indexes = Indexes::new(indexes);
        self.replace_entry(entry, Entry { source, stored, indexes, ..entry.clone() });
        self.build_indexes(&entry.key)
    }

    fn rename_table(&mut self, entry: &Entry, name: &str) -> Result<()> {
        let key: Arc<str> = folded(name).into();
        if key != entry.key {
            self.snapshot.catalog.should_define(name, false, false)?;
            self.require_unread(entry, None)?;
            let rows = self.table_rows(&entry.key)?;
            self.snapshot.circuit.remove(&entry.key)?;
            self.snapshot.circuit.add_table(&key, rows)?;
            let changes = self.changes.iter_mut().filter(|(of, _)| *of == entry.key);
            changes.for_each(|(of, _)| *of = key.clone());
        }
        let source = Source { name: name.to_owned(), ..entry.source.clone() };
        self.replace_entry(entry, Entry { key, source, ..entry.clone() });
        Ok(())
    }

    /// Fails if a view reads the table `entry` or, if one is given, its `column`.
    fn require_unread(&self, entry: &Entry, column: Option<&str>) -> Result<()> {
        let readers = self.snapshot.catalog.readers(&entry.key).filter(|(_, used)| {
            column.is_none_or(|column| used.iter().any(|field| field.name == folded(column)))
        });
        let readers = Vec::from_iter(readers.map(|(view, _)| format!("\"{}\"", view.source.name)));
        if readers.is_empty() {
            return Ok(());
        }
        let subject = column.map_or("it".to_owned(), |column| format!("column \"{column}\""));
        Err(Error::plan(format!("{subject} is read by {}", readers.join(", ")))
            .with_hint("In one transaction, drop those views, alter it, and define them again."))
    }
}

impl Altered {
    fn add(&mut self, column: &ColumnDefinition, now: i64, has_rows: bool) -> Result<()> {
        let default = column.default.as_ref().map(|default| default.at_time(now));
        let value = Value::at(&default_of(&ColumnDefinition { default, ..column.clone() }, 1)?, 0);
        if column.not_null && value.is_null() && has_rows {
            let message = format!("column \"{}\" cannot be NULL", column.field.name);
            return Err(Error::new(ErrorKind::Constraint, message)
                .with_hint("Give it a DEFAULT for the rows that exist."));
        }
        self.definition.columns.push(column.clone());
        self.origins.push(Origin::Constant(value));
        Ok(())
    }

    fn remove(&mut self, at: usize, cascade: bool) -> Result<()> {
        let name = self.definition.columns.remove(at).field.name;
        let refuse = |cause: &str| Err(Error::plan(format!("column \"{name}\" {cause}")));
        let is_on_it = |index: &IndexDefinition| index.columns.contains(&folded(&name));
        if self.definition.primary_key.contains(&at) {
            return refuse("is in the primary key");
        } else if self.definition.retention.as_ref().is_some_and(|it| it.column == folded(&name)) {
            return refuse("decides its retention");
        } else if self.definition.columns.is_empty() {
            return refuse("is its only column");
        } else if let Some(index) = self.indexes.iter().find(|it| is_on_it(it) && !cascade) {
            return refuse(&format!("is in index \"{}\"", index.name));
        }
        self.indexes.retain(|index| !is_on_it(index));
        self.definition.primary_key.iter_mut().for_each(|key| *key -= usize::from(*key > at));
        self.origins.remove(at);
        Ok(())
    }

    fn rename(&mut self, at: usize, name: &str) {
        let former = std::mem::replace(&mut self.definition.columns[at].field.name, name.into());
        let mentions = self.indexes.iter_mut().flat_map(|index| &mut index.columns);
        let mentions = mentions.chain(self.definition.retention.as_mut().map(|it| &mut it.column));
        mentions.filter(|it| **it == folded(&former)).for_each(|it| *it = folded(name));
    }
}

fn position(entry: &Entry, name: &str) -> Result<usize> {
    entry.stored.iter().position(|field| field.name == folded(name)).ok_or_else(|| {
        let names = entry.source.fields.iter().map(|field| &*field.name);
        Error::plan(format!("it has no column \"{name}\"")).suggesting(name, names)
    })
}

fn require_free(entry: &Entry, name: &str) -> Result<()> {
    match position(entry, name) {
        Ok(_) => Err(Error::plan(format!("it has a column \"{name}\" already"))),
        Err(_) if name.is_empty() => Err(Error::plan("a name cannot be empty")),
        Err(_) => Ok(()),
    }
}
