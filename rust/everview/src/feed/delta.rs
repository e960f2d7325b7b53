//! What one commit did to one table or view, as feeds and the history keep it.

use std::sync::Arc;

use arrow_array::Int64Array;
use everview_expr::{Error, Field, Result};
use everview_store::{Batch, Workers};

use crate::Data;
use crate::catalog::{Entry, is_sort_column};
use crate::data::WEIGHT;
use crate::sharded::{Relation, Spool};

/// About what an array takes beyond its values.
const ARRAY_BYTES: usize = 128;

#[derive(Clone)]
pub(crate) struct Delta {
    pub version: u64,
    /// The table or view as that commit left it.
    pub entry: Arc<Entry>,
    pub rows: Rows,
    /// The size of what it keeps alive.
    pub bytes: usize,
    /// Whether it had other columns before. A reader must hear of that even if no row differs.
    pub has_new_columns: bool,
}

/// Work that a reader can do is left to the reader, since a commit holds up other writers.
#[derive(Clone)]
pub(crate) enum Rows {
    /// Changes in the stored columns.
    Sum(Spool),
    Between(Relation, Relation),
}

impl Delta {
    pub fn new(version: u64, entry: &Arc<Entry>, rows: Rows) -> Self {
        let bytes = match &rows {
            Rows::Sum(changes) => {
                changes.bytes() + changes.parts() * entry.stored.len() * ARRAY_BYTES
            }
            Rows::Between(old, new) => old.bytes() + new.bytes(),
        };
        let has_new_columns = matches!(&rows, Rows::Between(old, _) if !old.fields().is_empty() && {
            let shown = old.fields().iter().filter(|field| !is_sort_column(field));
            !shown.eq(&entry.stored[..entry.source.fields.len()])
        });
        Self { version, entry: entry.clone(), rows, bytes, has_new_columns }
    }

    /// The arrival of all of `rows`.
    pub fn adding(version: u64, entry: &Arc<Entry>, rows: Relation) -> Self {
        Self::new(version, entry, Rows::Between(Relation::new(Vec::new()), rows))
    }

    /// The same change, which needs no worker of a cluster any more.
    pub fn gathered(&self, workers: Workers) -> Result<Self> {
        let rows = match &self.rows {
            Rows::Sum(changes) => {
                let mut changes = changes.clone().gathered()?;
                changes.settle(workers).map(|()| Rows::Sum(changes.into()))?
            }
            Rows::Between(old, new) => {
                Rows::Between(old.gathered(workers)?, new.gathered(workers)?)
            }
        };
        Ok(Self { rows, ..self.clone() })
    }

    fn fields(&self) -> &[Field] {
        &self.entry.stored[..self.entry.source.fields.len()]
    }

    /// The change in the visible columns, with entries that may cancel.
    pub fn entries(&self, workers: Workers) -> Result<Spool> {
        self.entries_in(self.fields(), workers)
    }

    /// The same, [converted](crate::difference::conversion) to other columns.
    pub fn entries_in(&self, fields: &[Field], workers: Workers) -> Result<Spool> {
        match &self.rows {
            Rows::Sum(changes) if self.entry.stored == fields => Ok(changes.clone()),
            Rows::Sum(changes) => changes.clone().converted(self.fields(), fields, workers),
            Rows::Between(old, new) => new.less(old, fields, workers),
        }
    }

    /// This change and the `later` ones as one, in the columns of the last, with each row once.
    pub fn merged<'a>(
        &'a self,
        later: impl IntoIterator<Item = &'a Self>,
        workers: Workers,
    ) -> Result<Self> {
        let all = Vec::from_iter([self].into_iter().chain(later));
        let (last, mut sum) = (all[all.len() - 1], Spool::default());
        for delta in &all {
            sum.append(delta.entries_in(last.fields(), workers)?, workers)?;
        }
        let mut net = sum.consolidated(workers)?;
        net.settle(workers)?;
        let has_new_columns = all.iter().any(|delta| delta.has_new_columns);
        Ok(Self { has_new_columns, ..Self::new(last.version, &last.entry, Rows::Sum(net)) })
    }

    /// The change of a view with each row once, then `_weight`. Its reader is given it whole.
    pub fn export(&self) -> Result<Data> {
        let change = self.entries(Workers::ONE)?.gathered()?.whole()?;
        let no_rows = || Batch::empty(self.fields().iter().map(|field| &field.ty));
        let mut change = change.unwrap_or_else(no_rows).consolidated()?;
        change.columns.push(Arc::new(Int64Array::new(change.weights.clone(), None)));
        Data::export(self.entry.as_view()?.change_schema.clone(), [change])
    }
}

/// Fails if the changes of the view `entry` cannot be told from its columns.
pub(crate) fn require_room_for_weights(entry: &Entry) -> Result<()> {
    entry.as_materialized()?;
    match entry.stored.iter().any(|field| field.name == WEIGHT) {
        true => Err(Error::plan(format!(
            "cannot follow the changes of a view with a column named \"{WEIGHT}\""
        ))),
        false => Ok(()),
    }
}
