//! Errors as rows.
//!
//! An expression that fails adds a weighted entry, keyed by node, cause and input row, instead of
//! stopping the step. Deleting the row cancels the entry, so a failure on a row that no readable
//! state holds never happened. A backfill has no negative weights, and stops at the first failure.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use everview_expr::{Error, ErrorKind, Failure, Field, Result, Type, Value};
use everview_store::{Batch, add_weights};
use imbl::ordmap::DiffItem;
use parking_lot::Mutex;

use crate::graph::NodeId;

/// An expression's failure on one row.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FailedRow {
    pub node: NodeId,
    message: Arc<str>,
    row: String,
    whole: Option<Whole>,
}

/// The error of an operator that failed as a whole. Its message tells it from others.
#[derive(Clone, Eq)]
struct Whole(Error);

impl PartialEq for Whole {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Ord for Whole {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.message().cmp(other.0.message())
    }
}

impl PartialOrd for Whole {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl FailedRow {
    pub fn error(&self) -> Error {
        const MOST_CHARS: usize = 1000;
        if let Some(Whole(error)) = &self.whole {
            return error.clone();
        }
        let error = Error::data(&*self.message);
        match self.row.char_indices().nth(MOST_CHARS) {
            _ if self.row.is_empty() => error,
            Some((cut, _)) => error.with_detail(format!("The row has {}…", &self.row[..cut])),
            None => error.with_detail(format!("The row has {}.", self.row)),
        }
    }
}

/// The failures of one step, with their weights.
pub(crate) type FailureLog = Mutex<Vec<(FailedRow, i64)>>;

/// The failures that have not cancelled.
#[derive(Clone, Default)]
pub(crate) struct Failures(imbl::OrdMap<FailedRow, i64>);

impl Failures {
    /// The one failure of an operator that has no result at all, for [`Reporter::relay`].
    pub fn only(error: &Error) -> Self {
        let (message, whole) = (error.message().into(), Some(Whole(error.clone())));
        let failed = FailedRow { node: NodeId::default(), message, row: String::new(), whole };
        Self(imbl::OrdMap::unit(failed, 1))
    }

    /// The error of an operator that is past a limit, if one is.
    pub fn limit_passed(&self) -> Option<Error> {
        let mut errors = self.iter().filter_map(|failed| failed.whole.as_ref());
        errors.find(|whole| whole.0.kind() == ErrorKind::Limit).map(|whole| whole.0.clone())
    }

    pub fn add(&mut self, log: FailureLog) -> Result<()> {
        for (failed, weight) in log.into_inner() {
            match add_weights(self.0.get(&failed).copied().unwrap_or(0), weight)? {
                0 => self.0.remove(&failed),
                total => self.0.insert(failed, total),
            };
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &FailedRow> {
        self.0.keys()
    }

    /// Takes over the failures that `other` has at the `nodes`.
    pub fn copy_from(&mut self, other: &Self, nodes: impl Fn(NodeId) -> bool) {
        self.0.extend(other.0.clone().into_iter().filter(|(failed, _)| nodes(failed.node)));
    }

    pub fn retain(&mut self, keep: impl Fn(NodeId) -> bool) {
        self.0 = self.0.clone().into_iter().filter(|(failed, _)| keep(failed.node)).collect();
    }
}

/// Where one operator tells of its work and its failures.
#[derive(Clone, Copy)]
pub(crate) struct Reporter<'a> {
    pub node: NodeId,
    /// Absent in a backfill.
    pub log: Option<&'a FailureLog>,
    /// Absent in a one-off query.
    pub rows_processed: Option<&'a AtomicU64>,
}

impl Reporter<'_> {
    /// Counts rows taken from an input or from state.
    pub fn count(self, rows: usize) {
        if let Some(counter) = self.rows_processed {
            counter.fetch_add(rows as u64, Ordering::Relaxed);
        }
    }

    /// Records `failures` on `rows`, whose leading columns are `fields`.
    pub fn fail(self, fields: &[Field], rows: &Batch, failures: &[Failure]) -> Result<()> {
        for failure in failures {
            let at = failure.row as usize;
            let values = fields.iter().zip(&rows.columns);
            let row: Vec<_> =
                values.map(|(f, column)| describe(f, &Value::at(column, at))).collect();
            let failed = FailedRow {
                node: self.node,
                message: failure.message.clone(),
                row: row.join(", "),
                whole: None,
            };
            self.record(failed, rows.weights[at])?;
        }
        Ok(())
    }

    /// Records, as its own, how the failures of a circuit within the operator have changed.
    pub fn relay(self, old: &Failures, new: &Failures) -> Result<()> {
        for difference in old.0.diff(&new.0) {
            let (failed, weight) = match difference {
                DiffItem::Add(failed, weight) => (failed, *weight),
                DiffItem::Remove(failed, weight) => (failed, -weight),
                DiffItem::Update { old, new } => (new.0, new.1 - old.1),
            };
            self.record(FailedRow { node: self.node, ..failed.clone() }, weight)?;
        }
        Ok(())
    }

    fn record(self, failed: FailedRow, weight: i64) -> Result<()> {
        self.log.ok_or_else(|| failed.error())?.lock().push((failed, weight));
        Ok(())
    }
}

/// A column's value, as messages show it.
pub fn describe(field: &Field, value: &Value) -> String {
    match (&field.ty, value) {
        (Type::Text, Value::Text(text)) => {
            format!("{} = '{}'", field.name, text.replace('\'', "''"))
        }
        (ty, value) => format!("{} = {}", field.name, value.display(ty)),
    }
}

/// The entries of `rows` that did not fail. `failures` are in row order.
pub(crate) fn without_failed(rows: Batch, failures: &[Failure]) -> Result<Batch> {
    if failures.is_empty() {
        return Ok(rows);
    }
    rows.filter(|row| failures.binary_search_by_key(&row, |failure| failure.row as usize).is_err())
}
