//! What one commit did to one table or view, as feeds and the history keep it.

use std::sync::Arc;

use arrow_array::Int64Array;
use everview_expr::{Error, Field, Result};
use everview_store::{Batch, Pile, Relation};

use crate::Data;
use crate::catalog::Entry;
use crate::data::WEIGHT;
use crate::difference::{converted, difference};

#[derive(Clone)]
pub(crate) struct Delta {
    pub version: u64,
    /// The table or view as that commit left it.
    pub entry: Arc<Entry>,
    pub rows: Rows,
    /// The memory that it keeps alive.
    pub bytes: usize,
}

/// Work that a reader can do is left to the reader, since a commit holds up other writers.
#[derive(Clone)]
pub(crate) enum Rows {
    /// Changes in the stored columns.
    Sum(Vec<Batch>),
    /// The same, as they were loaded from files.
    Piled(Pile),
    Between(Relation, Relation),
}

impl Delta {
    pub fn new(version: u64, entry: &Arc<Entry>, rows: Rows) -> Self {
        let bytes = match &rows {
            Rows::Sum(changes) => changes.iter().map(Batch::bytes).sum(),
            Rows::Piled(_) => 0,
            Rows::Between(old, new) => old.bytes() + new.bytes(),
        };
        Self { version, entry: entry.clone(), rows, bytes }
    }

    /// The arrival of all of `rows`.
    pub fn adding(version: u64, entry: &Arc<Entry>, rows: &Relation) -> Self {
        Self::new(
            version,
            entry,
            Rows::Between(Relation::new(Vec::new(), Vec::new()), rows.clone()),
        )
    }

    fn fields(&self) -> &[Field] {
        &self.entry.stored[..self.entry.source.fields.len()]
    }

    /// The change in the visible columns, with entries that may cancel.
    fn batches(&self) -> Result<Vec<Batch>> {
        let width = self.fields().len();
        let visible =
            |change: &Batch| Batch::new(change.columns[..width].into(), change.weights.clone());
        match &self.rows {
            Rows::Sum(changes) => Ok(changes.iter().map(visible).collect()),
            Rows::Piled(changes) => Ok(changes.batches()?.iter().map(visible).collect()),
            Rows::Between(old, new) => Ok(vec![difference(old, new, width)?]),
        }
    }

    /// The change in the visible columns, with each row once.
    pub fn net(&self) -> Result<Batch> {
        let empty = || Batch::empty(self.fields().iter().map(|field| &field.ty));
        Batch::concat(self.batches()?)?.unwrap_or_else(empty).consolidated()
    }

    /// This change and the `later` ones as one, in the columns of the last.
    pub fn merged<'a>(&'a self, later: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let (mut last, mut sum) = (self, self.batches()?);
        for next in later {
            if next.fields() != last.fields() {
                sum = converted(sum, last.fields(), next.fields());
            }
            sum.extend(next.batches()?);
            last = next;
        }
        let net = Self { rows: Rows::Sum(sum), ..last.clone() }.net()?;
        Ok(Self::new(last.version, &last.entry, Rows::Sum(vec![net])))
    }

    /// The [`net`](Self::net) change of a view, then `_weight`.
    pub fn export(&self) -> Result<Data> {
        let mut change = self.net()?;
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
