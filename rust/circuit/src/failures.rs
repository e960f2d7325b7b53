//! Errors as rows.
//!
//! An expression that fails adds a weighted entry, keyed by node, cause and input row, instead of
//! stopping the step. Deleting the row cancels the entry, so a failure on a row that no readable
//! state holds never happened. A backfill has no negative weights, so unless its view
//! [quarantines](crate::quarantine) it stops at the first failure.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{self, AtomicU64};

use arrow_array::cast::AsArray;
use everview_expr::{
    Digest, DigestWriter, Error, ErrorKind, Expr, Failure, Field, Result, Type, Value, build,
    project,
};
use everview_store::{Batch, add_weights};
use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use parking_lot::Mutex;

use crate::graph::NodeId;

/// What failed, and why.
#[derive(Clone)]
pub(crate) enum Failed {
    /// An operator that has no result at all. No view can leave that out.
    Whole(Error),
    Row(Arc<FailedRow>),
}

/// An expression's failure on one row.
pub(crate) struct FailedRow {
    pub message: Arc<str>,
    /// Of the row's values. Its columns' names depend on the view that first needed the operator.
    pub digest: Digest,
    /// The row as messages show it.
    pub text: String,
    /// The row as a JSON object.
    pub json: String,
}

impl Failed {
    /// What tells it from others. Failures of a whole operator come first.
    fn key(&self) -> (Option<Digest>, &str) {
        match self {
            Self::Whole(error) => (None, error.message()),
            Self::Row(row) => (Some(row.digest), &row.message),
        }
    }

    pub fn error(&self) -> Error {
        const MOST_CHARS: usize = 1000;
        let FailedRow { message, text, .. } = match self {
            Self::Whole(error) => return error.clone(),
            Self::Row(row) => &**row,
        };
        let error = Error::data(&**message);
        match text.char_indices().nth(MOST_CHARS) {
            _ if text.is_empty() => error,
            Some((cut, _)) => error.with_detail(format!("The row has {}…", &text[..cut])),
            None => error.with_detail(format!("The row has {text}.")),
        }
    }
}

impl PartialEq for Failed {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Failed {}

impl Ord for Failed {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Failed {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The failures of one step or backfill, with their weights.
pub(crate) type FailureLog = Mutex<Vec<(NodeId, Failed, i64)>>;

/// The failures that have not cancelled, for each node that has any.
#[derive(Clone, Default)]
pub(crate) struct Failures(OrdMap<NodeId, OrdMap<Failed, i64>>);

impl Failures {
    /// The one failure of an operator that has no result at all, for [`Reporter::relay`].
    pub fn only(error: &Error) -> Self {
        Self(OrdMap::unit(NodeId::default(), OrdMap::unit(Failed::Whole(error.clone()), 1)))
    }

    /// The error of an operator that is past a limit, if one is.
    pub fn limit_passed(&self) -> Option<Error> {
        self.firsts().find_map(|(_, failed)| match failed {
            Failed::Whole(error) if error.kind() == ErrorKind::Limit => Some(error.clone()),
            _ => None,
        })
    }

    pub fn add(&mut self, log: FailureLog) -> Result<()> {
        for (node, failed, weight) in log.into_inner() {
            let failures = self.0.entry(node).or_default();
            match add_weights(failures.get(&failed).copied().unwrap_or(0), weight)? {
                0 => failures.remove(&failed),
                total => failures.insert(failed, total),
            };
            if failures.is_empty() {
                self.0.remove(&node);
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One failure of each node: that of the whole operator, if there is one.
    pub fn firsts(&self) -> impl Iterator<Item = (NodeId, &Failed)> {
        self.0.iter().filter_map(|(&node, failures)| Some((node, &failures.get_min()?.0)))
    }

    /// The failures of `node`, with their weights.
    pub fn at(&self, node: NodeId) -> impl Iterator<Item = (&Failed, i64)> {
        self.0.get(&node).into_iter().flatten().map(|(failed, &weight)| (failed, weight))
    }

    /// Takes over the failures that `other` has at the `nodes`.
    pub fn copy_from(&mut self, other: &Self, nodes: impl Fn(NodeId) -> bool) {
        self.0.extend(other.0.clone().into_iter().filter(|(node, _)| nodes(*node)));
    }

    pub fn retain(&mut self, keep: impl Fn(NodeId) -> bool) {
        self.0 = self.0.clone().into_iter().filter(|(node, _)| keep(*node)).collect();
    }
}

/// What becomes of an operator's failures.
#[derive(Clone, Copy)]
pub(crate) enum OnFailure<'a> {
    /// The first is the error of the whole job.
    Stop,
    Log(&'a FailureLog),
    /// They are known, because the operator is repeating output that it has given before.
    Ignore,
}

/// Where one operator tells of its work and its failures.
#[derive(Clone, Copy)]
pub(crate) struct Reporter<'a> {
    pub node: NodeId,
    pub on_failure: OnFailure<'a>,
    /// Absent in a one-off query.
    pub rows_processed: Option<&'a AtomicU64>,
}

impl Reporter<'_> {
    /// Counts rows taken from an input or from state.
    pub fn count(self, rows: usize) {
        if let Some(counter) = self.rows_processed {
            counter.fetch_add(rows as u64, atomic::Ordering::Relaxed);
        }
    }

    /// Whether a failure ends the work.
    pub fn stops_at_failure(self) -> bool {
        matches!(self.on_failure, OnFailure::Stop)
    }

    /// Records `failures` on `rows`, whose leading columns are `fields`. They are in row order,
    /// and of those on one row the first counts.
    pub fn fail(self, fields: &[Field], rows: &Batch, failures: &[Failure]) -> Result<()> {
        let wanted = match self.on_failure {
            _ if failures.is_empty() => return Ok(()),
            OnFailure::Ignore => return Ok(()),
            OnFailure::Stop => 1,
            OnFailure::Log(_) => failures.len(),
        };
        let firsts = failures.chunk_by(|a, b| a.row == b.row).map(|same| &same[0]).take(wanted);
        let (positions, messages): (Vec<u32>, Vec<_>) =
            firsts.map(|failure| (failure.row, failure.message.clone())).unzip();
        let rows = rows.take(&positions)?;
        let objects = json_objects(fields, &rows)?;
        for (at, (message, json)) in messages.into_iter().zip(objects).enumerate() {
            let (mut digest, mut cells) = (DigestWriter::new("failed row"), Vec::new());
            for (field, column) in fields.iter().zip(&rows.columns) {
                let value = Value::at(column, at);
                value.write_digest(&mut digest);
                cells.push(describe(field, &value));
            }
            let row = FailedRow { message, digest: digest.finish(), text: cells.join(", "), json };
            self.record(Failed::Row(Arc::new(row)), rows.weights[at])?;
        }
        Ok(())
    }

    /// Records, as its own, how the failures of a circuit within the operator have changed.
    pub fn relay(self, old: &Failures, new: &Failures) -> Result<()> {
        let none = OrdMap::new();
        for node in old.0.keys().chain(new.0.keys().filter(|&node| !old.0.contains_key(node))) {
            let [old, new] = [old, new].map(|failures| failures.0.get(node).unwrap_or(&none));
            for difference in old.diff(new) {
                let (failed, weight) = match difference {
                    DiffItem::Add(failed, weight) => (failed, *weight),
                    DiffItem::Remove(failed, weight) => (failed, -weight),
                    DiffItem::Update { old, new } => (new.0, new.1 - old.1),
                };
                self.record(failed.clone(), weight)?;
            }
        }
        Ok(())
    }

    fn record(self, failed: Failed, weight: i64) -> Result<()> {
        match self.on_failure {
            OnFailure::Stop => return Err(failed.error()),
            OnFailure::Log(log) => log.lock().push((self.node, failed, weight)),
            OnFailure::Ignore => {}
        }
        Ok(())
    }
}

/// Each of `rows`, whose leading columns are `fields`, as a JSON object.
fn json_objects(fields: &[Field], rows: &Batch) -> Result<Vec<String>> {
    let member = |(position, field): (usize, &Field)| {
        let name = Expr::literal(Value::Text(field.name.as_str().into()), Type::Text);
        [name.into(), Expr::column(position, field.ty.clone()).into()]
    };
    let object = build::call("json_object", fields.iter().enumerate().flat_map(member).collect())?;
    let (columns, _) = project(&[object], &rows.columns, rows.len())?;
    Ok(columns[0].as_string::<i64>().iter().map(|json| json.unwrap_or("{}").to_owned()).collect())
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
