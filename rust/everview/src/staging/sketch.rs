//! The catalog as a proposal would leave it. No row is read.

use std::sync::Arc;

use everview_expr::{Error, Result};

use super::proposal::{Proposal, Proposed};
use crate::catalog::{Catalog, Entry};
use crate::snapshot::Snapshot;
use crate::{Defined, Outcome, ViewOptions};

#[derive(Clone)]
pub(crate) struct Sketch {
    pub catalog: Catalog,
    pub last_id: u64,
    /// One for each proposed view.
    pub views: Vec<Sketched>,
    /// The views that go: those asked for, and those that have lost a column.
    pub dropped: Vec<Arc<str>>,
    /// Why some of them may not. That can pass, so it does not keep a replacement from hydrating.
    pub conflict: Option<Error>,
}

#[derive(Clone)]
pub(crate) struct Sketched {
    pub entry: Arc<Entry>,
    pub defined: Defined,
    /// If not, only its options can differ.
    pub has_new_plan: bool,
    existed: bool,
    cascade: bool,
}

impl Sketch {
    pub fn new(snapshot: &Snapshot) -> Self {
        Self {
            catalog: snapshot.catalog.clone(),
            last_id: snapshot.last_id,
            views: Vec::new(),
            dropped: Vec::new(),
            conflict: None,
        }
    }

    pub fn of(proposal: &Proposal, snapshot: &Snapshot) -> Result<Self> {
        let mut sketch = Self::new(snapshot);
        for view in &proposal.views {
            sketch.add(view, proposal.replacement.is_some())?;
        }
        sketch.settle(&proposal.dropping)?;
        Ok(sketch)
    }

    /// Defines one more view, and for now ignores those that read it.
    pub fn add(&mut self, proposed: &Proposed, keeps_options: bool) -> Result<Defined> {
        let (mut entry, name) = (proposed.entry.clone(), &proposed.entry.source.name);
        let mut new = proposed.entry.as_view()?.clone();
        if !self.catalog.should_define(name, proposed.replace, proposed.if_not_exists)? {
            return Ok(Defined::unchanged("it exists already"));
        }
        let existing = self.catalog.find(name).cloned();
        let old = existing.as_ref().map(|entry| entry.as_view()).transpose()?;
        self.catalog.require(&new.reads)?;
        let (mut defined, mut has_new_plan) = (Defined::created(), true);
        if let (Some(existing), Some(old)) = (&existing, old) {
            if old.is_materialized != new.is_materialized {
                let kind = if old.is_materialized { "materialized" } else { "plain" };
                let error = Error::plan(format!("\"{name}\" is a {kind} view"));
                return Err(error.with_hint("Drop it first."));
            }
            if keeps_options {
                new.options = ViewOptions { sql: new.options.sql, ..old.options.clone() };
            }
            let mut reasons = new.options.differences(&old.options);
            has_new_plan = old.definition.digest() != new.definition.digest();
            if has_new_plan {
                reasons.insert(0, everview_plan::difference(&old.definition, &new.definition));
            } else {
                entry = Entry::clone(existing);
            }
            entry.id = existing.id;
            defined = match reasons.is_empty() {
                true => Defined::unchanged("the plan is the same"),
                false => Defined { outcome: Outcome::Replaced, reason: reasons.join("; ") },
            };
        } else {
            self.last_id += 1;
            entry.id = self.last_id;
        }
        new.last_defined = Arc::new(defined.clone().into());
        entry.view = Some(new);
        self.catalog.insert(entry);
        self.views.push(Sketched {
            entry: self.catalog.get(name)?.clone(),
            defined: defined.clone(),
            has_new_plan,
            existed: old.is_some(),
            cascade: proposed.cascade,
        });
        Ok(defined)
    }

    /// With all views defined, looks for cycles, and takes out those that are dropped or broken.
    fn settle(&mut self, dropping: &[String]) -> Result<()> {
        let names = Vec::from_iter(dropping.iter().map(String::as_str));
        self.catalog.require_unread(&names)?;
        for name in names {
            let entry = self.catalog.get(name)?.clone();
            entry.as_view()?;
            self.catalog.remove(&entry.key);
            self.dropped.push(entry.key.clone());
        }
        let redefined = self.views.iter().filter(|view| view.has_new_plan && view.existed);
        for Sketched { entry, cascade, .. } in redefined {
            if self.catalog.reaches(&entry.as_view()?.reads, &entry.key) {
                let name = &entry.source.name;
                let reads = entry.as_view()?.reads.iter();
                let back =
                    |read: &&_| self.catalog.reaches(std::slice::from_ref(*read), &entry.key);
                let others = reads.filter(back).filter(|(read, _)| **read != *entry.key);
                let through = others.map(|(read, _)| format!(", through \"{read}\"")).next();
                let through = through.unwrap_or_default();
                return Err(Error::plan(format!(
                    "view \"{name}\" would depend on itself{through}"
                )));
            }
            let Some((broken, error)) = self.catalog.broken_by(entry, &entry.stored) else {
                continue;
            };
            let doomed = self.catalog.with_readers(&broken);
            if self.views.iter().any(|view| doomed.contains(&view.entry.key)) {
                return Err(error);
            }
            doomed.iter().for_each(|key| self.catalog.remove(key));
            self.dropped.extend(doomed);
            self.conflict = self.conflict.take().or((!cascade).then_some(error));
        }
        Ok(())
    }

    pub fn without_conflict(self) -> Result<Self> {
        self.conflict.clone().map_or(Ok(self), Err)
    }
}
