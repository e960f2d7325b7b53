//! The changes by which a shadow catches up.
//!
//! A trail is part of each snapshot, and holds a shadow and all changes since, so any reader can
//! bring a copy of that shadow to its own version. The driver never takes the right to write: it
//! leaves a later shadow in the shared [`Work`], and the next commit takes that over.

use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};

use everview_expr::cancel::Cancellation;
use everview_expr::{Error, Result};
use parking_lot::Mutex;

use super::proposal::Proposal;
use super::recipe::Recipe;
use super::shadow::Shadow;
use super::sketch::Sketch;
use crate::catalog::Catalog;
use crate::deferred::pile::Pile;
use crate::draft::Draft;
use crate::sharded::Circuit;

/// How many commits have changed a root since the trail began.
pub(super) type Position = u64;

/// The hydration of one recipe.
pub(super) struct Work {
    /// Or why the proposal does not fit the catalog any more.
    pub recipe: Result<Recipe>,
    pub cancellation: Cancellation,
    /// Held by the one thread that drives it.
    pub driver: Mutex<()>,
    pub state: Mutex<WorkState>,
}

#[derive(Default)]
pub(super) struct WorkState {
    pub latest: Option<(Position, Arc<Shadow>)>,
    /// Where the driver's next shadow may be, so where the trail must stay divisible.
    pub aim: Option<RangeInclusive<Position>>,
    /// Whether the shadow has once come close to the last commit.
    pub has_caught_up: bool,
    /// What ended the work, as a limit or a missing function does.
    pub failure: Option<Error>,
    /// Why it could not be applied automatically after the commit of this version.
    pub refusal: Option<(u64, Error)>,
}

#[derive(Clone)]
pub(super) struct Trail {
    /// Gone once its caller has given up.
    pub proposal: Weak<Proposal>,
    pub work: Arc<Work>,
    shadow: Option<(Position, Arc<Shadow>)>,
    stretches: Vec<Stretch>,
    pub end: Position,
}

/// The changes of some commits in a row.
#[derive(Clone, Default)]
pub(super) struct Stretch {
    end: Position,
    /// The version of the first.
    pub since: Option<u64>,
    pub changes: imbl::OrdMap<Arc<str>, Pile>,
}

impl Stretch {
    /// What `draft` has so far done to the roots of `recipe`.
    fn of(draft: &Draft, recipe: &Recipe) -> Result<Self> {
        let mut stretch = Self::default();
        for (key, change) in draft.changes.iter().filter(|(key, _)| recipe.roots.contains_key(key))
        {
            let sum = stretch.changes.entry(key.clone()).or_default();
            sum.push(change, draft.workers)?;
            stretch.since = Some(draft.snapshot.version + 1);
        }
        Ok(stretch)
    }

    fn append(&mut self, later: &Self) {
        self.since = self.since.or(later.since);
        for (key, change) in &later.changes {
            self.changes.entry(key.clone()).or_default().append(change);
        }
    }

    pub fn entries(&self) -> usize {
        self.changes.values().map(|change| change.entries().entries()).sum()
    }
}

impl Trail {
    fn new(proposal: &Arc<Proposal>, recipe: Result<Recipe>) -> Self {
        let (cancellation, driver, state) = Default::default();
        let work = Arc::new(Work { recipe, cancellation, driver, state });
        let proposal = Arc::downgrade(proposal);
        Self { proposal, work, shadow: None, stretches: Vec::new(), end: 0 }
    }

    /// The latest shadow that is not ahead of `draft`, and the changes from there to `draft`.
    pub fn lag(&self, draft: &Draft) -> Result<Option<(Arc<Shadow>, Stretch)>> {
        let latest = self.work.state.lock().latest.clone().filter(|(at, _)| *at <= self.end);
        let (Some((position, shadow)), Ok(recipe)) =
            (latest.or_else(|| self.shadow.clone()), &self.work.recipe)
        else {
            return Ok(None);
        };
        let (mut sum, own) = (Stretch::default(), Stretch::of(draft, recipe)?);
        let later = self.stretches.iter().filter(|stretch| stretch.end > position);
        later.chain([&own]).for_each(|stretch| sum.append(stretch));
        Ok(Some((shadow, sum)))
    }

    /// Adds the changes of `draft`, which is being committed, and forgets those that are taken in.
    fn extend(&mut self, draft: &Draft) -> Result<()> {
        let Ok(recipe) = &self.work.recipe else { return Ok(()) };
        let state = self.work.state.lock();
        let aim = state.aim.clone();
        self.shadow.clone_from(&state.latest);
        drop(state);
        let position = self.shadow.as_ref().map(|(position, _)| *position);
        let start = position.or(aim.as_ref().map(|aim| *aim.start())).unwrap_or(self.end);
        self.stretches.retain(|stretch| stretch.end > start);
        let own = Stretch::of(draft, recipe)?;
        if own.changes.is_empty() {
            return Ok(());
        }
        // The last end stays, since the driver may be about to aim at it.
        if let [.., before, last] = &mut self.stretches[..]
            && aim.is_none_or(|aim| !aim.contains(&before.end))
        {
            (before.end, before.since) = (last.end, before.since.or(last.since));
            for (key, change) in &last.changes {
                // Pushing, unlike appending, makes few pieces of many and nets them.
                let sum = before.changes.entry(key.clone()).or_default();
                sum.push(change.entries(), draft.workers)?;
            }
            self.stretches.pop();
        }
        self.end += 1;
        self.stretches.push(Stretch { end: self.end, ..own });
        Ok(())
    }
}

/// One trail for each replacement, and for each proposal that a caller is hydrating.
#[derive(Clone, Default)]
pub(crate) struct Trails {
    all: Vec<Trail>,
    /// The catalog for which their recipes were made.
    catalog: Option<Catalog>,
}

impl Trails {
    pub(super) fn of(&self, proposal: &Arc<Proposal>) -> Option<&Trail> {
        self.all.iter().find(|trail| trail.proposal.as_ptr() == Arc::as_ptr(proposal))
    }

    /// The trail of `proposal`, if it is being hydrated by `recipe`.
    pub(super) fn following(&self, proposal: &Arc<Proposal>, recipe: &Recipe) -> Option<&Trail> {
        self.of(proposal).filter(|trail| trail.work.recipe.as_ref() == Ok(recipe))
    }

    pub(super) fn begin(&mut self, proposal: &Arc<Proposal>, recipe: Recipe) {
        self.end(proposal);
        self.all.push(Trail::new(proposal, Ok(recipe)));
    }

    pub(super) fn end(&mut self, proposal: &Arc<Proposal>) {
        self.all.retain(|trail| trail.proposal.as_ptr() != Arc::as_ptr(proposal));
    }

    /// Whether one of them follows the table or view `key`.
    pub fn follow(&self, key: &str) -> bool {
        let mut recipes = self.all.iter().flat_map(|trail| &trail.work.recipe);
        recipes.any(|recipe| recipe.roots.contains_key(key))
    }

    /// The circuits whose indexes will be needed once they are moved in.
    pub fn circuits(&self) -> impl Iterator<Item = Circuit> {
        let latest = self.all.iter().filter_map(|trail| trail.work.state.lock().latest.clone());
        latest.map(|(_, shadow)| shadow.new.clone())
    }

    /// Has the work that failed tried again, as a function that it lacked may have come.
    pub fn retry(&self) {
        self.all.iter().for_each(|trail| trail.work.state.lock().failure = None);
    }

    /// Stops the work that the `next` commit has no more use for.
    pub fn cancel_unless_in(&self, next: &Self) {
        for Trail { work, .. } in &self.all {
            if !next.all.iter().any(|kept| Arc::ptr_eq(&kept.work, work)) {
                work.cancellation.cancel();
            }
        }
    }
}

impl Draft {
    /// Leaves its changes on every trail. One whose recipe no longer holds starts again, and so does
    /// one that cannot take them: nobody's commit fails for a view that is only proposed.
    pub fn extend_trails(&mut self) {
        if self.snapshot.trails.all.is_empty() && self.snapshot.catalog.replacements.is_empty() {
            self.snapshot.trails.catalog = None;
            return;
        }
        let (old, catalog) =
            (std::mem::take(&mut self.snapshot.trails), self.snapshot.catalog.clone());
        let is_known = old.catalog.as_ref().is_some_and(|known| known.is_same_as(&catalog));
        let callers = old.all.iter().filter_map(|trail| trail.proposal.upgrade());
        let callers = callers.filter(|proposal| proposal.replacement.is_none());
        let mut all = Vec::new();
        for proposal in callers.chain(catalog.replacements.values().map(|it| it.proposal.clone())) {
            let mut trail = old.of(&proposal).cloned();
            if !is_known || trail.is_none() {
                let sketch = Sketch::of(&proposal, &self.snapshot);
                let recipe = sketch.and_then(|sketch| Recipe::of(&sketch, self));
                if trail.as_ref().is_none_or(|trail| trail.work.recipe != recipe) {
                    all.push(Trail::new(&proposal, recipe));
                    continue;
                }
            }
            all.extend(trail.take().map(|mut trail| match trail.extend(self) {
                Ok(()) => trail,
                Err(_) => Trail::new(&proposal, trail.work.recipe.clone()),
            }));
        }
        self.snapshot.trails = Trails { all, catalog: Some(catalog) };
    }
}
