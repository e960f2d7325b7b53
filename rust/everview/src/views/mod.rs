//! Altering, dropping and inspecting views.

mod dependents;
pub(crate) mod options;
mod quarantine;
mod verify;

use std::fmt;
use std::sync::Arc;

use everview_expr::{Field, Result};
use recursive::recursive;

use crate::ViewOptions;
use crate::catalog::Entry;
use crate::draft::Draft;
use crate::snapshot::Snapshot;

/// What defining a view did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// There was no such view.
    Created,
    /// The view had the same plan already, so nothing was done.
    Unchanged,
    /// The view had another plan or other options. Its feeds and dependents received any difference.
    Replaced,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Unchanged => "unchanged",
            Self::Replaced => "replaced",
        })
    }
}

/// What defining a view did, and why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Defined {
    /// What it did.
    pub outcome: Outcome,
    /// In words, what differed.
    pub reason: String,
}

impl Defined {
    pub(crate) fn created() -> Self {
        Self { outcome: Outcome::Created, reason: "there was no view of this name".into() }
    }

    pub(crate) fn unchanged(reason: &str) -> Self {
        Self { outcome: Outcome::Unchanged, reason: reason.into() }
    }
}

/// The state of a view.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// The last commit that its stored rows reflect.
    pub version: u64,
    /// The changed rows that they have yet to take in, less those that cancel.
    pub pending_rows: u64,
    /// Its number of stored rows.
    pub rows: u64,
    /// The memory held by its rows, its operators and their indexes, shared ones included.
    pub state_bytes: u64,
    /// The rows that its operators have handled, in this process.
    pub rows_processed: u64,
    /// Why its last refresh failed, or why the writes of the open transaction make it fail.
    pub error: Option<String>,
}

impl Draft {
    /// Gives the view `name` other `options`. Its operators keep their state.
    pub fn alter_view(&mut self, name: &str, options: &ViewOptions) -> Result<()> {
        let mut entry = Entry::clone(self.snapshot.catalog.get(name)?);
        let (key, old) = (entry.key.clone(), entry.as_view()?.options.clone());
        if options.differences(&old).is_empty() {
            return Ok(());
        }
        let lasting = ViewOptions { cascade: false, ..options.clone() };
        entry.view.iter_mut().for_each(|view| view.options = lasting.clone());
        self.snapshot.catalog.insert(entry);
        self.is_changed = true;
        if options.on_error != old.on_error {
            self.set_on_error(&key, options.on_error)?;
        }
        if options.refresh.is_immediate() != old.refresh.is_immediate() {
            self.step_with_commits(&self.deferred_through(&key)?)?;
            self.set_mode(&key, options.refresh)?;
        }
        Ok(())
    }

    /// Frees what `inputs` kept for a view that may no longer read them.
    pub fn release_inputs(&mut self, inputs: &[Arc<str>]) -> Result<()> {
        for input in inputs {
            self.stop_stepping(input)?;
            self.snapshot.free_unused_indexes(input)?;
        }
        Ok(())
    }

    /// Deals with the views that use a column of `key` that is not among its new columns, `stored`:
    /// drops them if `cascade`, and otherwise fails.
    pub fn clear_readers(&mut self, key: &str, stored: &[Field], cascade: bool) -> Result<()> {
        let catalog = &self.snapshot.catalog;
        match catalog.broken_by(catalog.get(key)?, stored) {
            Some((broken, _)) if cascade => {
                broken.iter().try_for_each(|view| self.drop_with_readers(&view.key))
            }
            Some((_, error)) => Err(error),
            None => Ok(()),
        }
    }

    /// Drops the tables or views `names`, and if `cascade` the other views that read them.
    pub fn drop_objects(&mut self, names: &[&str], cascade: bool) -> Result<()> {
        let catalog = self.snapshot.catalog.clone();
        let entries = names.iter().map(|name| catalog.get(name)).collect::<Result<Vec<_>>>()?;
        if !cascade {
            catalog.require_unread(names)?;
        }
        self.step()?;
        entries.iter().try_for_each(|entry| self.drop_with_readers(&entry.key))
    }

    fn drop_with_readers(&mut self, key: &str) -> Result<()> {
        let mut inputs = Vec::new();
        self.remove_with_readers(key, &mut inputs)?;
        self.release_inputs(&inputs)
    }

    /// Adds what they read to `inputs`, which are yet to be [released](Self::release_inputs).
    #[recursive]
    pub fn remove_with_readers(&mut self, key: &str, inputs: &mut Vec<Arc<str>>) -> Result<()> {
        let catalog = self.snapshot.catalog.clone();
        let Some(entry) = catalog.find(key) else { return Ok(()) };
        catalog
            .readers(key)
            .try_for_each(|(reader, _)| self.remove_with_readers(&reader.key, inputs))?;
        self.snapshot.catalog.remove(key);
        self.snapshot.catalog.drop_replacements(|it| *it.entry().key == *key);
        self.changes.retain(|(of, _)| **of != *key);
        self.is_changed = true;
        if entry.view.as_ref().is_some_and(|view| !view.is_materialized) {
            return Ok(());
        }
        let Snapshot { circuit, deferrals, .. } = &mut self.snapshot;
        inputs.extend(deferrals.circuit_of(key, circuit).inputs(key)?);
        deferrals.remove(key)?;
        if circuit.contains(key) {
            circuit.remove(key)?;
        }
        Ok(())
    }

    pub fn status(&mut self, name: &str) -> Result<Status> {
        self.step()?;
        let Snapshot { version, catalog, circuit, deferrals, .. } = &self.snapshot;
        let entry = catalog.get(name)?;
        let (key, view) = (&entry.key, entry.as_materialized()?);
        let (circuit, pending) = (deferrals.circuit_of(key, circuit), self.pending(key)?);
        let usage = circuit.usage(key)?;
        let stored = deferrals.views.get(key).map(|view| view.stored.clone());
        let failure = || circuit.rows(key).err().map(|error| error.to_string());
        let refresh_error =
            view.refresh_error.lock().clone().filter(|_| !self.refreshed.contains(key));
        Ok(Status {
            version: pending.since.map_or(*version, |since| since - 1),
            pending_rows: pending.rows,
            rows: stored.map_or_else(|| circuit.rows_despite_failures(key), Ok)?.rows(),
            state_bytes: usage.state_bytes as u64,
            rows_processed: usage.rows_processed,
            error: refresh_error.or_else(|| view.clock_error.lock().clone()).or_else(failure),
        })
    }
}
