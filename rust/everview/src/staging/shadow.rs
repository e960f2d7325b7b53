//! The operators of proposed views, beside those that they are to replace.

use std::collections::BTreeMap;
use std::sync::Arc;

use everview_expr::Result;
use everview_store::Workers;

use super::proposal::Progress;
use super::recipe::{Member, Recipe};
use crate::deferred::pile::Pile;
use crate::draft::Draft;
use crate::sharded::{Change, Circuit, Spool};

/// All of it is at one version of the database.
#[derive(Clone)]
pub(super) struct Shadow {
    /// The recipe's roots and copies: the database as it is, as far as that matters.
    pub old: Circuit,
    /// The members, and their inputs as tables.
    pub new: Circuit,
    /// For each member that existed, its new rows less its old ones, in the new columns.
    pub differences: BTreeMap<Arc<str>, Pile>,
}

/// What hydration does on a row for which an expression fails.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnFailure {
    /// It ends there, since somebody is waiting for the answer.
    Stop,
    /// The shadow has the failure for as long as the row is there.
    Keep,
}

impl Shadow {
    /// Computes the members from `draft`. They start with all the state that they share with views.
    pub fn hydrate(
        recipe: &Recipe,
        mut draft: Draft,
        on_failure: OnFailure,
        progress: &Progress,
    ) -> Result<Self> {
        progress.announce();
        draft.step_with_commits(&recipe.copied())?;
        let (live, workers) = (&draft.snapshot.circuit, draft.workers);
        let (mut old, mut new) = (live.sibling(), live.sibling());
        for key in recipe.roots.keys() {
            old.add_table(key, live.rows_despite_failures(key)?)?;
        }
        recipe.copies.iter().try_for_each(|(key, _)| old.adopt(key, live))?;
        let mut scratch = live.without(recipe.members.iter().map(|member| &*member.entry.key))?;
        let mut differences = BTreeMap::new();
        for (done, Member { entry, plan, quarantines, existed }) in
            recipe.members.iter().enumerate()
        {
            let (key, name) = (&entry.key, &entry.source.name);
            scratch.measure_by(progress.begin(name, done, recipe.members.len()));
            scratch.set_quarantining(key, *quarantines || on_failure == OnFailure::Keep)?;
            let rows = scratch.define_view(key, plan, entry.stored.clone(), workers);
            let rows = rows.map_err(|e| e.context(format!("cannot define view \"{name}\"")))?;
            new.adopt(key, &scratch)?;
            new.set_quarantining(key, *quarantines)?;
            if *existed {
                let former = old.rows_despite_failures(key)?;
                let mut change = rows.less(&former, &entry.stored, workers)?;
                change.settle(workers)?;
                differences.insert(key.clone(), change.into());
            }
        }
        progress.finish();
        Ok(Self { old, new, differences })
    }

    /// Steps it by the `changes` of its roots, after which they have the rows that `live` has.
    pub fn catch_up(
        &mut self,
        recipe: &Recipe,
        changes: &imbl::OrdMap<Arc<str>, Pile>,
        live: &Circuit,
        workers: Workers,
    ) -> Result<()> {
        let mut changed: BTreeMap<Arc<str>, Spool> = BTreeMap::new();
        for (key, change) in changes {
            changed.insert(key.clone(), change.net(workers)?);
        }
        let copies = self.old.step(changes_in(live, changed.iter())?, workers)?;
        changed.extend(copies);
        let read = recipe.inputs.iter().filter_map(|key| changed.get_key_value(key));
        for (view, change) in self.new.step(changes_in(&self.old, read)?, workers)? {
            if let Some(difference) = self.differences.get_mut(&view) {
                difference.push(&change, workers)?;
            }
        }
        for (key, difference) in &mut self.differences {
            let Some(change) = changed.remove(key) else { continue };
            let [from, to] = [&self.old, &self.new].map(|it| it.rows_despite_failures(key));
            let change = change.converted(from?.fields(), to?.fields(), workers)?;
            difference.push(&change.negated(workers)?, workers)?;
        }
        Ok(())
    }

    /// Fails if an expression fails in a member, or in a view that one reads.
    pub fn require_sound(&self, recipe: &Recipe) -> Result<()> {
        recipe.inputs.iter().try_for_each(|key| self.old.rows(key).map(drop))?;
        self.new.require_no_failure()
    }
}

/// Each of `differences`, with the rows that it leads to in `circuit`.
fn changes_in<'a>(
    circuit: &'a Circuit,
    differences: impl Iterator<Item = (&'a Arc<str>, &'a Spool)>,
) -> Result<Vec<Change<'a>>> {
    let change = |(name, difference): (&'a Arc<str>, &Spool)| {
        let rows = circuit.rows_despite_failures(name)?;
        Ok(Change { name, rows, difference: difference.clone() })
    };
    differences.map(change).collect()
}
