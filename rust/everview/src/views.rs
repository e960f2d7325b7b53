//! Defining, dropping and inspecting views.

use std::fmt;
use std::sync::Arc;

use everview_circuit::{Change, describe};
use everview_expr::{Error, Field, Result, Type, Value};
use everview_plan::{Query, Source};
use everview_store::Batch;
use parking_lot::Mutex;
use recursive::recursive;

use crate::catalog::{Entry, View, first_missing, folded, is_sort_column, stored_fields};
use crate::data::{WEIGHT, schema_of};
use crate::difference::difference;
use crate::draft::Draft;

/// How a view is defined.
#[derive(Clone, Debug, Default)]
pub struct ViewOptions {
    /// Drop the views that use a column which the new definition lacks, instead of failing.
    pub cascade: bool,
}

/// What defining a view did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// There was no such view.
    Created,
    /// The view had the same plan already, so nothing was done.
    Unchanged,
    /// The view had another plan. Its feeds and dependents received the difference.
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

/// The state of a view.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The last commit that it reflects.
    pub version: u64,
    /// The changed rows that it has yet to take in.
    pub pending_rows: u64,
    /// Its number of rows.
    pub rows: u64,
    /// The memory held by its rows, its operators and their indexes, shared ones included.
    pub state_bytes: u64,
    /// The rows that its operators have handled, in this process.
    pub rows_processed: u64,
    /// Why it cannot be read, inside a transaction whose writes make it fail.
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
        let (key, definition): (Arc<str>, _) = (folded(name).into(), query.as_definition()?);
        let reads = definition.plan.sources();
        self.snapshot.catalog.require(&reads)?;
        let existing = self.snapshot.catalog.find(&key).cloned();
        let old = existing.as_ref().map(|entry| entry.as_view()).transpose()?;
        let (outcome, reason) = match old {
            None => (Outcome::Created, "there was no view of this name".to_owned()),
            Some(old) if old.is_materialized != is_materialized => {
                let kind = if old.is_materialized { "materialized" } else { "plain" };
                return Err(
                    Error::plan(format!("\"{name}\" is a {kind} view")).with_hint("Drop it first.")
                );
            }
            Some(old) if old.definition.digest() == definition.digest() => {
                let defined =
                    Defined { outcome: Outcome::Unchanged, reason: "the plan is the same".into() };
                *old.last_defined.lock() = defined.clone();
                return Ok(defined);
            }
            Some(_) if self.snapshot.catalog.reaches(&reads, &key) => {
                return Err(Error::plan(format!("view \"{name}\" would depend on itself")));
            }
            Some(old) => {
                (Outcome::Replaced, everview_plan::difference(&old.definition, &definition))
            }
        };

        let fields = definition.fields();
        let mut stored = stored_fields(&fields);
        let (stored_query, sort_columns) = definition.with_sort_columns();
        for (name, key) in sort_columns.iter().zip(&stored_query.order) {
            // The name tells how it sorts, so a query that rests on the order notices a change.
            let direction = if key.descending { " DESC" } else { "" };
            let nulls = if key.nulls_first { " NULLS FIRST" } else { "" };
            let name = format!("{name} OF {}{direction}{nulls}", sort_columns.len());
            stored.push(Field::new(name, stored_query.plan.types()[key.column].clone()));
        }
        self.step()?;
        if old.is_some() {
            self.clear_readers(&key, &stored, options.cascade)?;
        }
        self.snapshot.views_created += u64::from(old.is_none());
        let defined = Defined { outcome, reason };
        let view = View {
            id: old.map_or(self.snapshot.views_created, |old| old.id),
            is_materialized,
            change_schema: schema_of(&[&fields[..], &[Field::new(WEIGHT, Type::Int64)]].concat()),
            last_defined: Mutex::new(defined.clone()),
            definition,
            stored_query,
            reads,
        };
        let source = Source { name: name.to_owned(), fields: fields.into(), table: None };
        self.snapshot.catalog.insert(Entry { key: key.clone(), source, stored, view: Some(view) });
        self.is_changed = true;
        self.has_altered_views |= old.is_some();
        let catalog = self.snapshot.catalog.clone();
        for entry in catalog.built_from(&key)? {
            self.rebuild(entry, old.is_some())?;
        }
        Ok(defined)
    }

    /// Gives a materialized view the operators and rows of its definition. If it `existed`, its
    /// readers receive the difference.
    fn rebuild(&mut self, entry: &Entry, existed: bool) -> Result<()> {
        let plan = self.snapshot.catalog.inlined(&entry.as_view()?.stored_query.plan)?;
        let (key, circuit) = (&*entry.key, &mut self.snapshot.circuit);
        let rows = circuit.define_view(key, &plan, entry.stored.clone(), self.workers);
        let rows =
            rows.map_err(|e| e.context(format!("cannot define view \"{}\"", entry.source.name)))?;
        if existed {
            let change =
                difference(circuit.rows_despite_failures(key)?, &rows, entry.stored.len())?;
            self.step_by(vec![Change { name: key, rows: &rows, difference: vec![change] }])?;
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
        (self.is_changed, self.has_altered_views) = (true, true);
        let is_plain = entry.view.as_ref().is_some_and(|view| !view.is_materialized);
        if is_plain { Ok(()) } else { self.snapshot.circuit.remove(key) }
    }

    pub fn status(&mut self, name: &str) -> Result<Status> {
        self.step()?;
        let (entry, circuit) = (self.snapshot.catalog.get(name)?, &self.snapshot.circuit);
        entry.as_materialized()?;
        let usage = circuit.usage(&entry.key)?;
        Ok(Status {
            version: self.snapshot.version,
            pending_rows: 0,
            rows: circuit.rows_despite_failures(&entry.key)?.rows(),
            state_bytes: usage.state_bytes as u64,
            rows_processed: usage.rows_processed,
            error: circuit.rows(&entry.key).err().map(|error| error.to_string()),
        })
    }

    /// Recomputes each view from what it reads. If all agree, all follow from the tables.
    pub fn verify(&mut self) -> Result<()> {
        self.step()?;
        let circuit = &self.snapshot.circuit;
        for entry in self.snapshot.catalog.entries() {
            let Ok(view) = entry.as_materialized() else { continue };
            let plan = self.snapshot.catalog.inlined(&view.stored_query.plan)?;
            let stored = circuit.rows(&entry.key)?;
            let mut surplus = stored.read(stored.every_column())?;
            for rows in circuit.recompute(&plan, std::iter::empty(), self.workers)? {
                surplus.push(rows.negated()?);
            }
            let surplus = Batch::concat(surplus)?.map(Batch::consolidated).transpose()?;
            if let Some(wrong) = surplus.filter(|wrong| !wrong.is_empty()) {
                let values = entry
                    .stored
                    .iter()
                    .zip(&wrong.columns)
                    .map(|(f, c)| describe(f, &Value::at(c, 0)));
                let (row, name) = (values.collect::<Vec<_>>().join(", "), &entry.source.name);
                return Err(Error::internal(format!(
                    "view \"{name}\" differs from its query in {} rows",
                    wrong.len()
                ))
                .with_detail(format!(
                    "It has {:+} copies of the row with {row}.",
                    wrong.weights[0]
                )));
            }
        }
        Ok(())
    }
}
