//! Makes a proposal take effect in a draft.

use std::sync::Arc;

use everview_expr::Result;
use everview_store::BATCH_ROWS;

use super::proposal::{Progress, Proposal};
use super::recipe::{Member, Recipe};
use super::shadow::{OnFailure, Shadow};
use super::sketch::{Sketch, Sketched};
use crate::Defined;
use crate::catalog::Entry;
use crate::draft::Draft;
use crate::sharded::{Change, Relation, Spool};

impl Draft {
    /// Checks `proposal` against the catalog, and works out what it needs.
    pub(super) fn prepare(&mut self, proposal: &Arc<Proposal>) -> Result<(Sketch, Recipe)> {
        if let Some(name) = &proposal.replacement {
            self.snapshot.catalog.require_staged(name, proposal)?;
        }
        let sketch = Sketch::of(proposal, &self.snapshot)?.without_conflict()?;
        for view in &sketch.views {
            self.snapshot.circuit.renew(&view.entry.as_view()?.definition.plan)?;
        }
        self.step()?;
        let recipe = Recipe::of(&sketch, self)?;
        if recipe.inputs.iter().any(|input| &**input == everview_plan::CLOCK) {
            self.wake_clock()?;
            self.step()?;
        }
        Ok((sketch, recipe))
    }

    /// The shadow of `proposal` at the version of this draft, if one has been hydrated by `recipe`.
    pub(super) fn caught_up_shadow(
        &self,
        proposal: &Arc<Proposal>,
        recipe: &Recipe,
    ) -> Result<Option<Shadow>> {
        let trail = self.snapshot.trails.following(proposal, recipe);
        let Some((shadow, lag)) = trail.map(|trail| trail.lag(self)).transpose()?.flatten() else {
            return Ok(None);
        };
        let mut shadow = Shadow::clone(&shadow);
        shadow.catch_up(recipe, &lag.changes, &self.snapshot.circuit, self.workers)?;
        Ok(Some(shadow))
    }

    /// The same, hydrated here if need be. Fails if an expression fails in it.
    pub(super) fn sound_shadow(
        &self,
        proposal: &Arc<Proposal>,
        recipe: &Recipe,
        progress: &Progress,
    ) -> Result<Shadow> {
        let shadow = match self.caught_up_shadow(proposal, recipe)? {
            Some(shadow) => shadow,
            None => Shadow::hydrate(recipe, self.clone(), OnFailure::Stop, progress)?,
        };
        shadow.require_sound(recipe).map(|()| shadow)
    }

    /// Defines the views of `proposal`, and hydrates them now unless that has been done.
    pub(super) fn put_in_place(&mut self, proposal: &Arc<Proposal>) -> Result<Vec<Defined>> {
        let (sketch, recipe) = self.prepare(proposal)?;
        self.cut_over(proposal, &sketch, &recipe)
    }

    pub(super) fn cut_over(
        &mut self,
        proposal: &Arc<Proposal>,
        sketch: &Sketch,
        recipe: &Recipe,
    ) -> Result<Vec<Defined>> {
        self.step_with_commits(&recipe.copied())?;
        let shadow = self.sound_shadow(proposal, recipe, &proposal.progress)?;
        self.swap(sketch, recipe, &shadow)?;
        for Sketched { entry, defined, has_new_plan, .. } in &sketch.views {
            if !has_new_plan {
                self.alter_view(&entry.key, &entry.as_view()?.options)?;
                *self.snapshot.catalog.get(&entry.key)?.as_view()?.last_defined.lock() =
                    defined.clone();
            }
        }
        if let Some(name) = &proposal.replacement {
            self.drop_replacement(name, false)?;
        }
        self.is_advanced |= self.snapshot.trails.of(proposal).is_some();
        self.snapshot.trails.end(proposal);
        Ok(sketch.views.iter().map(|view| view.defined.clone()).collect())
    }

    /// The new operators have taken in each other's differences, and the old ones may not be able
    /// to. So the members have none while those go downstream.
    fn swap(&mut self, sketch: &Sketch, recipe: &Recipe, shadow: &Shadow) -> Result<()> {
        let (mut former_inputs, mut detached, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
        for Member { entry, .. } in recipe.members.iter().filter(|member| member.existed) {
            let key = &entry.key;
            if let Some(deferred) = self.snapshot.deferrals.views.get(key) {
                self.changes.push_back((key.clone(), deferred.unstored.changes.entries().clone()));
                self.snapshot.deferrals.remove(key)?;
                self.refreshed.insert(key.clone());
            }
            former_inputs.extend(self.snapshot.circuit.inputs(key)?);
            detached.push(self.snapshot.circuit.detach(key)?);
            let difference =
                shadow.differences[key].entries().clone().consolidated(self.workers)?;
            outcomes.push((key, self.rows_after(key, shadow, &difference)?, difference));
        }
        for view in sketch.views.iter().filter(|view| view.has_new_plan) {
            self.define(Entry::clone(&view.entry));
        }
        self.snapshot.last_id = sketch.last_id;
        sketch
            .dropped
            .iter()
            .try_for_each(|key| self.remove_with_readers(key, &mut former_inputs))?;
        let changes =
            outcomes.into_iter().map(|(name, rows, difference)| Change { name, rows, difference });
        self.step_by(changes.collect())?;
        for Member { entry, existed, .. } in &recipe.members {
            self.snapshot.circuit.adopt(&entry.key, &shadow.new)?;
            self.changes.extend((!existed).then(|| (entry.key.clone(), Spool::default())));
        }
        detached.into_iter().for_each(|operators| self.snapshot.circuit.free_indexes(operators));
        for Member { entry, .. } in &recipe.members {
            let refresh = self.snapshot.catalog.get(&entry.key)?.as_view()?.options.refresh;
            self.set_mode(&entry.key, refresh)?;
            self.build_indexes(&entry.key)?;
        }
        former_inputs.extend(recipe.copied());
        self.release_inputs(&former_inputs)
    }

    /// The new rows of the member `key`. If few differ they are made from the old ones, which have
    /// the indexes that its readers search.
    fn rows_after(&self, key: &str, shadow: &Shadow, difference: &Spool) -> Result<Relation> {
        let old = self.snapshot.circuit.rows_despite_failures(key)?;
        let new = shadow.new.rows_despite_failures(key)?;
        let is_small = difference.entries() <= BATCH_ROWS.max(old.entries() / 4);
        if old.fields() == new.fields() && is_small {
            old.changed_by(difference, self.workers)
        } else {
            Ok(new)
        }
    }
}
