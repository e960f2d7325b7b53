//! The catalog's entries in an image. The names of these fields are part of the format.
//!
//! A view is kept as the builder gave it, and is put in canonical form and hashed again at opening.
//! So a release with other rewrites still finds an unedited definition unchanged.

use std::collections::BTreeMap;
use std::sync::Arc;

use everview_expr::Result;
use everview_expr::stored::{Json, from_json, to_json, unreadable};
use everview_plan::{Source, TableDefinition};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::catalog::{Entry, View};
use crate::indexes::{IndexDefinition, Indexes};
use crate::staging::Replacement;
use crate::{ReplacementOptions, ViewOptions};

#[derive(Serialize, Deserialize)]
pub(super) struct SavedEntry {
    id: u64,
    name: String,
    /// Null for a view.
    table: Json,
    view: Option<SavedView>,
    indexes: Vec<IndexDefinition>,
}

#[derive(Serialize, Deserialize)]
struct SavedView {
    materialized: bool,
    options: BTreeMap<String, String>,
    query: Json,
    sql: Option<String>,
}

/// Only its definition: it hydrates again after an opening.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedReplacement {
    name: String,
    view: String,
    auto_apply: bool,
    query: Json,
    sql: Option<String>,
}

impl SavedReplacement {
    pub fn of(replacement: &Replacement) -> Result<Self> {
        let (entry, view) = (replacement.entry(), replacement.entry().as_view()?);
        Ok(Self {
            name: replacement.name.clone(),
            view: entry.source.name.clone(),
            auto_apply: replacement.auto_apply,
            query: to_json(&view.written),
            sql: view.options.sql.clone(),
        })
    }

    pub fn replacement(&self) -> Result<Replacement> {
        let options = ReplacementOptions { auto_apply: self.auto_apply, sql: self.sql.clone() };
        Replacement::new(&self.name, &self.view, &from_json(&self.query)?, &options)
    }
}

/// The entries that an image refers to, each once.
#[derive(Default)]
pub(super) struct Definitions {
    pub saved: Vec<SavedEntry>,
    /// What is being saved outlives this.
    positions: HashMap<*const Entry, usize>,
}

impl Definitions {
    pub fn position_of(&mut self, entry: &Arc<Entry>) -> usize {
        *self.positions.entry(Arc::as_ptr(entry)).or_insert_with(|| {
            self.saved.push(SavedEntry::of(entry));
            self.saved.len() - 1
        })
    }
}

pub(super) fn entry_at(entries: &[Arc<Entry>], position: usize) -> Result<Arc<Entry>> {
    entries.get(position).cloned().ok_or_else(|| unreadable("definition", &position.into()))
}

impl SavedEntry {
    fn of(entry: &Entry) -> Self {
        // What is left out follows from the rest, or lasts only as long as the process.
        let Entry {
            id,
            key: _,
            source: Source { name, fields: _, table },
            stored: _,
            view,
            indexes,
        } = entry;
        let view = view.as_ref().map(|view| {
            let View {
                is_materialized,
                options,
                written,
                definition: _,
                stored_query: _,
                reads: _,
                change_schema: _,
                last_defined: _,
                refresh_error: _,
                clock_error: _,
            } = view;
            let sql = options.sql.clone();
            let options = options.settings().map(|(option, text)| (option.into(), text)).into();
            SavedView { materialized: *is_materialized, options, query: to_json(written), sql }
        });
        let table = table.as_ref().map_or(Json::Null, to_json);
        Self { id: *id, name: name.clone(), table, view, indexes: indexes.declared().to_vec() }
    }

    pub fn entry(&self) -> Result<Arc<Entry>> {
        let entry = match &self.view {
            None => {
                let table: TableDefinition = from_json(&self.table)?;
                table.require_well_formed().map(|()| Entry::of_table(&self.name, table))?
            }
            Some(SavedView { materialized, options, query, sql }) => {
                let given = ViewOptions { sql: sql.clone(), ..Default::default() };
                let options = given.with(&Vec::from_iter(options.clone()))?;
                Entry::of_view(&self.name, &from_json(query)?, *materialized, &options)?
            }
        };
        if let Some(index) = self.indexes.iter().find(|index| index.columns.is_empty()) {
            return Err(unreadable("index", &index.name.as_str().into()));
        }
        Ok(Arc::new(Entry { id: self.id, indexes: Indexes::new(self.indexes.clone()), ..entry }))
    }
}
