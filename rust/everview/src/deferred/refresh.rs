//! Refreshing deferred views, reading them fresh, and keeping their operators in the right circuit.

use std::sync::Arc;

use everview_expr::{Error, Result};
use foldhash::{HashMap, HashSet};
use recursive::recursive;

use crate::Refresh;
use crate::catalog::Entry;
use crate::deferred::Deferrals;
use crate::deferred::backlog::earlier;
use crate::draft::Draft;
use crate::sharded::Relation;

/// How far the stored rows of a view lag.
#[derive(Default)]
pub(crate) struct Pending {
    pub rows: u64,
    /// The first commit that they do not reflect.
    pub since: Option<u64>,
}

impl Entry {
    /// Shows in its status how its last refresh went.
    pub fn note_refresh(&self, error: Option<&Error>) {
        self.view.iter().for_each(|view| *view.refresh_error.lock() = error.map(Error::to_string));
    }
}

impl Draft {
    /// If `key` is deferred: it and the deferred views that it reads, each after those that it reads.
    pub fn deferred_through(&self, key: &str) -> Result<Vec<Arc<str>>> {
        let mut found = Vec::new();
        self.add_deferred(key, &mut HashSet::default(), &mut found)?;
        Ok(found)
    }

    #[recursive]
    fn add_deferred(
        &self,
        key: &str,
        seen: &mut HashSet<Arc<str>>,
        found: &mut Vec<Arc<str>>,
    ) -> Result<()> {
        if let Some((key, view)) = self.snapshot.deferrals.views.get_key_value(key)
            && seen.insert(key.clone())
        {
            let inputs = match &view.follower {
                Some(follower) => follower.inputs.clone(),
                None => self.snapshot.circuit.inputs(key)?.into(),
            };
            inputs.iter().try_for_each(|input| self.add_deferred(input, seen, found))?;
            found.push(key.clone());
        }
        Ok(())
    }

    /// The rows of the table or materialized view `key` as they are now. A deferred view is
    /// compensated for its pending changes, and stays as it was.
    pub fn current_rows(&mut self, key: &str) -> Result<Relation> {
        if self.snapshot.catalog.find(key).is_none_or(|entry| entry.view.is_none()) {
            return self.table_rows(key);
        }
        self.step()?;
        match self.snapshot.deferrals.follower(key) {
            None => self.snapshot.circuit.rows(key),
            Some(_) => self.compensated(key)?.circuit_of(key, &self.snapshot.circuit).rows(key),
        }
    }

    /// The deferred views as they would be if `key` had caught up. Fails if a view that it reads does.
    pub fn compensated(&self, key: &str) -> Result<Deferrals> {
        let (views, stepped) = (self.deferred_through(key)?, &self.snapshot.circuit);
        let ahead = self.snapshot.deferrals.caught_up(&views, stepped, self.workers)?;
        ahead.require_sound_inputs(&views, stepped)?;
        Ok(ahead)
    }

    /// Brings the operators of `key` and of all that it reads up to date, even if they fail on a
    /// row. Stored rows stay as they are.
    pub fn catch_up(&mut self, key: &str) -> Result<()> {
        self.step()?;
        let (views, snapshot) = (self.deferred_through(key)?, &mut self.snapshot);
        snapshot.deferrals.catch_up(&views, &snapshot.circuit, self.workers)
    }

    /// Has the deferred readers of `key` take in its pending changes, before its columns change.
    pub fn catch_up_readers(&mut self, key: &str) -> Result<()> {
        let deferrals = self.snapshot.deferrals.clone();
        let reads_it = |view: &&Arc<str>| {
            deferrals.follower(view).is_some_and(|f| f.inputs.iter().any(|input| **input == *key))
        };
        deferrals.views.keys().filter(reads_it).try_for_each(|view| self.catch_up(view))
    }

    /// Stores the present rows of the view `name`, and of the deferred views that it reads.
    pub fn refresh(&mut self, name: &str) -> Result<()> {
        let entry = self.snapshot.catalog.get(name)?.clone();
        entry.as_materialized()?;
        self.catch_up(&entry.key)?;
        let views = self.deferred_through(&entry.key)?;
        self.snapshot.deferrals.require_sound_inputs(&views, &self.snapshot.circuit)?;
        views.iter().try_for_each(|view| self.store(view))
    }

    /// Makes the operators' rows the stored ones, which feeds and the history then learn of.
    pub fn store(&mut self, key: &Arc<str>) -> Result<()> {
        let deferrals = &mut self.snapshot.deferrals;
        let rows = deferrals.circuit_of(key, &self.snapshot.circuit).rows(key)?;
        self.refreshed.insert(key.clone());
        if deferrals.views[key].unstored.since.is_some() {
            let view = deferrals.view_mut(key)?;
            view.stored = rows;
            let change = std::mem::take(&mut view.unstored).changes.net(self.workers)?;
            self.is_advanced = true;
            self.is_changed |= !change.is_empty();
            self.changes.push_back((key.clone(), change));
        }
        Ok(())
    }

    /// What the stored rows of `key` have yet to take in. An input's changed rows count once,
    /// however many paths lead from it.
    pub fn pending(&self, key: &str) -> Result<Pending> {
        let deferrals = &self.snapshot.deferrals;
        let Some(view) = deferrals.views.get(key) else { return Ok(Pending::default()) };
        let mut pending =
            Pending { rows: view.unstored.rows(self.workers)?, since: view.unstored.since };
        let mut oldest_marks = HashMap::default();
        for view in self.deferred_through(key)? {
            let Some(follower) = deferrals.follower(&view) else { continue };
            for input in follower.inputs.iter() {
                let oldest = oldest_marks.entry(input).or_insert(follower.mark);
                *oldest = follower.mark.min(*oldest);
            }
        }
        for (input, mark) in oldest_marks {
            let waiting = deferrals.backlogs[input].after(mark);
            if &**input != everview_plan::CLOCK {
                pending.rows = pending.rows.saturating_add(waiting.rows(self.workers)?);
            }
            pending.since = earlier(pending.since, waiting.since);
        }
        Ok(pending)
    }

    /// Moves the operators of `views` to the circuit that commits step. They include all the
    /// deferred views that they read, each before its readers.
    pub fn step_with_commits(&mut self, views: &[Arc<str>]) -> Result<()> {
        self.step()?;
        self.snapshot.deferrals.catch_up(views, &self.snapshot.circuit, self.workers)?;
        for view in views {
            if let Some(follower) = self.snapshot.deferrals.follower(view) {
                self.snapshot.circuit.adopt(view, &follower.circuit)?;
                self.snapshot.deferrals.set_circuit(view, None)?;
            }
        }
        Ok(())
    }

    /// Puts the view `key`, which commits step at present, in the mode `refresh`.
    pub fn set_mode(&mut self, key: &Arc<str>, refresh: Refresh) -> Result<()> {
        match (self.snapshot.deferrals.views.contains_key(key), refresh.is_immediate()) {
            (false, true) => Ok(()),
            (true, true) => {
                self.store(key)?;
                self.snapshot.deferrals.remove(key)
            }
            (true, false) => self.stop_stepping(key),
            (false, false) => {
                let rows = self.snapshot.circuit.rows(key)?;
                // Cache becomes data here, which could no longer be rebuilt if it proved damaged.
                rows.require_readable()?;
                self.snapshot.deferrals.add(key, rows);
                self.stop_stepping(key)
            }
        }
    }

    /// Moves the operators of `key` out of that circuit if it is deferred and no view there reads it,
    /// and so on for its inputs.
    #[recursive]
    pub fn stop_stepping(&mut self, key: &str) -> Result<()> {
        let (stepped, deferrals) = (&mut self.snapshot.circuit, &mut self.snapshot.deferrals);
        if !deferrals.views.contains_key(key) || !stepped.contains(key) || stepped.is_read(key) {
            return Ok(());
        }
        deferrals.set_circuit(key, Some((stepped.extract(key)?, key)))?;
        let inputs = stepped.inputs(key)?;
        stepped.remove(key)?;
        inputs.iter().try_for_each(|input| self.stop_stepping(input))
    }
}
