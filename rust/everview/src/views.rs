//! Defining, dropping and inspecting views.

use std::fmt;
use std::sync::Arc;

use everview_circuit::Change;
use everview_expr::{Error, Field, Result};
use everview_plan::Query;
use recursive::recursive;

use crate::catalog::{Entry, first_missing, is_sort_column, stored_view};
use crate::difference::difference;
use crate::draft::Draft;
use crate::listings::Listing;
use crate::snapshot::Snapshot;
use crate::{OnError, ViewOptions};

/// What defining a view did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}

/// The state of a view.
#[derive(Clone, Debug)]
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
    /// Creates or redefines the view `name`.
    pub fn define_view(
        &mut self,
        name: &str,
        query: &Query,
        is_materialized: bool,
        options: &ViewOptions,
    ) -> Result<Defined> {
        self.should_define(name, true, false)?;
        let existing = self.snapshot.catalog.find(name).cloned();
        let old = existing.as_ref().map(|entry| entry.as_view()).transpose()?;
        let id = old.map_or(self.snapshot.views_created + 1, |old| old.id);
        let entry = Entry::of_view(name, id, query, is_materialized, options)?;
        let (key, new) = (entry.key.clone(), entry.as_view()?);
        self.snapshot.catalog.require(&new.reads)?;
        self.snapshot.circuit.functions().renew(&new.definition.plan);
        if let Some(listing) = new.reads.iter().find_map(|(name, _)| Listing::scanned_as(name)) {
            return Err(Error::plan(format!("view \"{name}\" cannot read {}", listing.function()))
                .with_hint("A view is a function of its tables. Run the query itself."));
        }
        if new.reads.iter().any(|(name, _)| stored_view(name).is_some()) {
            return Err(Error::plan(format!("view \"{name}\" cannot read stored()"))
                .with_hint("A view is a function of its tables. Read the other view itself."));
        }
        let mut reasons = old.map(|old| options.differences(&old.options)).unwrap_or_default();
        let replaced =
            |reasons: &[String]| Defined { outcome: Outcome::Replaced, reason: reasons.join("; ") };
        let defined = match old {
            None => Defined::created(),
            Some(old) if old.is_materialized != is_materialized => {
                let kind = if old.is_materialized { "materialized" } else { "plain" };
                return Err(
                    Error::plan(format!("\"{name}\" is a {kind} view")).with_hint("Drop it first.")
                );
            }
            Some(old) if old.definition.digest() == new.definition.digest() => {
                let mut defined = replaced(&reasons);
                if reasons.is_empty() {
                    defined = Defined {
                        outcome: Outcome::Unchanged,
                        reason: "the plan is the same".into(),
                    };
                }
                self.alter_view(name, options)?;
                *old.last_defined.lock() = defined.clone();
                return Ok(defined);
            }
            Some(_) if self.snapshot.catalog.reaches(&new.reads, &key) => {
                return Err(Error::plan(format!("view \"{name}\" would depend on itself")));
            }
            Some(old) => {
                reasons.insert(0, everview_plan::difference(&old.definition, &new.definition));
                replaced(&reasons)
            }
        };
        *new.last_defined.lock() = defined.clone();
        self.step()?;
        if old.is_some() {
            self.clear_readers(&key, &entry.stored, options.cascade)?;
        }
        self.snapshot.views_created = self.snapshot.views_created.max(id);
        self.define(entry);
        let catalog = self.snapshot.catalog.clone();
        for entry in catalog.built_from(&key)? {
            self.rebuild(entry, old.is_some())?;
            self.build_indexes(&entry.key, &[])?;
        }
        Ok(defined)
    }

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
            self.step_with_commits(&key)?;
            self.set_mode(&key, options.refresh)?;
        }
        Ok(())
    }

    /// Gives a materialized view the operators and rows of its definition. If it `existed`, its
    /// readers receive the difference. A deferred view is built like any other, and then moved out.
    fn rebuild(&mut self, entry: &Entry, existed: bool) -> Result<()> {
        let (key, view) = (&entry.key, entry.as_view()?);
        let plan = self.snapshot.catalog.inlined(&view.stored_query.plan)?;
        if plan.reads_clock() {
            self.wake_clock()?;
        }
        let plan = self.following_clock(plan)?;
        plan.sources().iter().try_for_each(|(input, _)| self.step_with_commits(input))?;
        let mut former_inputs = Vec::new();
        if existed {
            self.step_with_commits(key)?;
            self.snapshot.deferrals.remove(key)?;
            former_inputs = self.snapshot.circuit.inputs(key)?;
        }
        let circuit = &mut self.snapshot.circuit;
        circuit.set_quarantining(key, view.options.on_error == OnError::Quarantine);
        let rows = circuit.define_view(key, &plan, entry.stored.clone(), self.workers);
        let rows =
            rows.map_err(|e| e.context(format!("cannot define view \"{}\"", entry.source.name)))?;
        if existed {
            let change =
                difference(circuit.rows_despite_failures(key)?, &rows, entry.stored.len())?;
            self.step_by(vec![Change { name: key, rows: &rows, difference: vec![change] }])?;
        } else {
            self.changes.push_back((key.clone(), Vec::new()));
        }
        self.set_mode(key, view.options.refresh)?;
        self.release_inputs(&former_inputs)
    }

    /// Frees what `inputs` kept for a view that may no longer read them.
    fn release_inputs(&mut self, inputs: &[Arc<str>]) -> Result<()> {
        for input in inputs {
            self.stop_stepping(input)?;
            self.snapshot.free_unused_indexes(input);
        }
        Ok(())
    }

    /// Deals with the views that use a column of `key` that is not among its new columns, `stored`:
    /// drops them if `cascade`, and otherwise fails.
    pub fn clear_readers(&mut self, key: &str, stored: &[Field], cascade: bool) -> Result<()> {
        let catalog = self.snapshot.catalog.clone();
        let broken = catalog
            .readers(key)
            .filter_map(|(view, used)| Some((view, first_missing(used, stored)?)));
        let broken: Vec<_> = broken.collect();
        if cascade || broken.is_empty() {
            return broken.iter().try_for_each(|(view, _)| self.drop_with_readers(&view.key));
        }
        let need = |(view, column): &(&Arc<Entry>, &Field)| {
            let (view, Field { name, ty }) = (&view.source.name, column);
            match is_sort_column(column) {
                true => format!("view \"{view}\" depends on its order"),
                false => format!("view \"{view}\" uses its {ty} column \"{name}\""),
            }
        };
        let needs = broken.iter().map(need).collect::<Vec<_>>().join(", and ");
        Err(Error::plan(format!("cannot redefine \"{}\": {needs}", catalog.get(key)?.source.name))
            .with_hint(
                "Keep what they use or drop those views; for a view, cascade=True drops them.",
            ))
    }

    /// Drops the tables or views `names`, and if `cascade` the other views that read them.
    pub fn drop_objects(&mut self, names: &[&str], cascade: bool) -> Result<()> {
        let catalog = self.snapshot.catalog.clone();
        let entries = names.iter().map(|name| catalog.get(name)).collect::<Result<Vec<_>>>()?;
        for entry in entries.iter().filter(|_| !cascade) {
            let readers = catalog.readers(&entry.key).map(|(view, _)| view);
            let others = readers.filter(|view| entries.iter().all(|entry| entry.key != view.key));
            let others: Vec<_> = others.map(|view| format!("\"{}\"", view.source.name)).collect();
            if !others.is_empty() {
                let (kind, name, others) = (entry.kind(), &entry.source.name, others.join(", "));
                return Err(Error::plan(format!(
                    "cannot drop {kind} \"{name}\": it is read by {others}"
                ))
                .with_hint("Drop those views first, or drop with cascade."));
            }
        }
        self.step()?;
        entries.iter().try_for_each(|entry| self.drop_with_readers(&entry.key))
    }

    #[recursive]
    fn drop_with_readers(&mut self, key: &str) -> Result<()> {
        let catalog = self.snapshot.catalog.clone();
        let Some(entry) = catalog.find(key) else { return Ok(()) };
        catalog.readers(key).try_for_each(|(reader, _)| self.drop_with_readers(&reader.key))?;
        self.snapshot.catalog.remove(key);
        self.is_changed = true;
        if entry.view.as_ref().is_some_and(|view| !view.is_materialized) {
            return Ok(());
        }
        let Snapshot { circuit, deferrals, .. } = &mut self.snapshot;
        let inputs = deferrals.circuit_of(key, circuit).inputs(key)?;
        deferrals.remove(key)?;
        if circuit.contains(key) {
            circuit.remove(key)?;
        }
        self.release_inputs(&inputs)
    }

    pub fn status(&mut self, name: &str) -> Result<Status> {
        self.step()?;
        let Snapshot { version, catalog, circuit, deferrals, .. } = &self.snapshot;
        let entry = catalog.get(name)?;
        let (key, view) = (&entry.key, entry.as_materialized()?);
        let (circuit, pending) = (deferrals.circuit_of(key, circuit), self.pending(key)?);
        let usage = circuit.usage(key)?;
        let stored = deferrals.views.get(key).map(|view| &view.stored);
        let failure = || circuit.rows(key).err().map(|error| error.to_string());
        Ok(Status {
            version: pending.since.map_or(*version, |since| since - 1),
            pending_rows: pending.rows,
            rows: stored.map_or_else(|| circuit.rows_despite_failures(key), Ok)?.rows(),
            state_bytes: usage.state_bytes as u64,
            rows_processed: usage.rows_processed,
            error: view.refresh_error.lock().clone().or_else(failure),
        })
    }
}
