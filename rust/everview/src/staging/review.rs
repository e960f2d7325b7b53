//! What a user needs in order to decide on a replacement.

use std::fmt;
use std::time::{Duration, Instant};

use everview_expr::{Error, ErrorKind, Result, cancel};
use everview_store::Workers;

use super::Replacement;
use super::recipe::Recipe;
use super::shadow::{OnFailure, Shadow};
use super::sketch::Sketch;
use crate::catalog::stored_fields;
use crate::cluster::is_loss;
use crate::draft::Draft;
use crate::sharded::{Relation, Spool, Transform};
use crate::transaction::misuse;
use crate::{Connection, Progress, Status, fork};

/// How often a wait looks at the hydration.
const POLL: Duration = Duration::from_millis(5);

/// How far a replacement has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplacementState {
    /// Its rows are being computed, or are yet to catch up with the writes made meanwhile.
    Hydrating,
    /// It follows the commits, so applying it takes little time.
    Ready,
    /// It cannot be applied as things are. One that fails on a row is ready again once that is mended.
    Failed,
}

impl fmt::Display for ReplacementState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hydrating => "hydrating",
            Self::Ready => "ready",
            Self::Failed => "failed",
        })
    }
}

/// The state of a replacement.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplacementStatus {
    /// How far it has come.
    pub state: ReplacementState,
    /// From 0 to 1, which it is only once it has caught up.
    pub progress: f64,
    /// That of its own rows and operators. Its counts are 0 until it has hydrated.
    pub own: Status,
    /// That of the view which it would replace.
    pub old: Status,
    /// What applying it would change, once it has hydrated.
    pub impact: Option<Impact>,
}

/// The size of a replacement's difference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Impact {
    /// The rows that would arrive.
    pub rows_added: u64,
    /// The rows that would leave.
    pub rows_removed: u64,
    /// The size of the change that a feed would receive.
    pub bytes: u64,
}

impl Draft {
    fn recipe_of(&mut self, replacement: &Replacement) -> Result<(Recipe, Option<Error>)> {
        self.step()?;
        let sketch = Sketch::of(&replacement.proposal, &self.snapshot)?;
        Ok((Recipe::of(&sketch, self)?, sketch.conflict))
    }

    /// The rows that the replacement `name` would change now. It is hydrated here if need be.
    pub fn replacement_diff(&mut self, name: &str) -> Result<Relation> {
        let replacement = self.snapshot.catalog.replacement(name)?.clone();
        let (recipe, _) = self.recipe_of(&replacement)?;
        let shadow = self.sound_shadow(&replacement.proposal, &recipe, &Progress::default())?;
        let rows = visible_difference(&replacement, &shadow, self.workers)?;
        let diff = Relation::new(stored_fields(&replacement.diff_fields()));
        diff.holding(rows.transformed(Transform::Weighed, self.workers)?, self.workers)
    }

    pub fn replacement_status(&mut self, name: &str) -> Result<ReplacementStatus> {
        let replacement = self.snapshot.catalog.replacement(name)?.clone();
        let old = self.status(&replacement.entry().key)?;
        let (state, own) = (ReplacementState::Hydrating, Status::default());
        let mut status = ReplacementStatus { state, progress: 0.0, own, old, impact: None };
        match self.review(&replacement, &mut status) {
            Err(error) if error.kind() == ErrorKind::Cancelled || is_loss(&error) => {
                return Err(error);
            }
            Err(error) => {
                (status.state, status.own.error) =
                    (ReplacementState::Failed, Some(error.to_string()));
            }
            Ok(()) => {}
        }
        Ok(status)
    }

    /// Fills in as much of `status` as is known, and fails if the replacement does.
    fn review(&mut self, replacement: &Replacement, status: &mut ReplacementStatus) -> Result<()> {
        /// The part of the progress that is left for catching up.
        const CATCHING_UP: f64 = 0.05;
        let (proposal, key) = (&replacement.proposal, &replacement.entry().key);
        let (recipe, conflict) = self.recipe_of(replacement)?;
        let Some(trail) = self.snapshot.trails.following(proposal, &recipe) else {
            return conflict.map_or(Ok(()), Err);
        };
        let (has_caught_up, failure) = {
            let state = trail.work.state.lock();
            (state.has_caught_up, state.failure.clone().or_else(|| Some(state.refusal.clone()?.1)))
        };
        status.progress = proposal.progress.fraction() * (1.0 - CATCHING_UP);
        if has_caught_up && let Some((_, lag)) = trail.lag(self)? {
            let shadow = self.caught_up_shadow(proposal, &recipe)?;
            let shadow = shadow.ok_or_else(|| Error::internal("a trail has lost its shadow"))?;
            (status.state, status.progress) = (ReplacementState::Ready, 1.0);
            let own = &mut status.own;
            own.version = lag.since.map_or(self.snapshot.version, |since| since - 1);
            own.pending_rows = lag.entries() as u64;
            if recipe.members.is_empty() {
                (own.rows, own.state_bytes) = (status.old.rows, status.old.state_bytes);
            } else {
                let usage = shadow.new.usage(key)?;
                own.rows = shadow.new.rows_despite_failures(key)?.rows();
                (own.state_bytes, own.rows_processed) =
                    (usage.state_bytes as u64, usage.rows_processed);
            }
            shadow.require_sound(&recipe)?;
            status.impact = Some(impact(&visible_difference(replacement, &shadow, self.workers)?)?);
        }
        conflict.or(failure).map_or(Ok(()), Err)
    }
}

/// What `replacement` would change, without the columns that only sort.
fn visible_difference(
    replacement: &Replacement,
    shadow: &Shadow,
    workers: Workers,
) -> Result<Spool> {
    let entry = replacement.entry();
    let Some(difference) = shadow.differences.get(&entry.key) else { return Ok(Spool::default()) };
    let visible = Vec::from_iter(0..entry.source.fields.len());
    difference
        .entries()
        .clone()
        .transformed(Transform::Projected(visible), workers)?
        .consolidated(workers)
}

fn impact(difference: &Spool) -> Result<Impact> {
    let mut impact = Impact { bytes: difference.bytes() as u64, ..Impact::default() };
    for rows in difference.batches() {
        for weight in &rows?.weights {
            let sum = if *weight > 0 { &mut impact.rows_added } else { &mut impact.rows_removed };
            *sum = sum.saturating_add(weight.unsigned_abs());
        }
    }
    Ok(impact)
}

/// Reviewing replacements.
impl Connection {
    /// The state and size of the replacement `name`, and of the change that it would make.
    pub fn replacement_status(&mut self, name: &str) -> Result<ReplacementStatus> {
        self.reading(|draft| draft.replacement_status(name))
    }

    /// Waits until the replacement `name` has caught up with the last commit or has failed or, if it
    /// applies itself, is gone. Says whether that came about within `timeout`.
    pub fn wait_for_replacement(&mut self, name: &str, timeout: Option<Duration>) -> Result<bool> {
        let replacement = self.catalog()?.replacement(name)?.clone();
        let (database, proposal, started) = (&self.database, &replacement.proposal, Instant::now());
        if database.draft()?.snapshot.catalog.require_staged(name, proposal).is_err() {
            return Err(misuse(format!("replacement \"{name}\" is not committed"))
                .with_detail("It hydrates only once it is, and for as long as it is."));
        }
        // A database that is only read may have no background to hydrate it.
        let is_read_only = database.require_writable().is_err();
        // Nor can it apply itself while this thread keeps the right to write.
        let awaits_applying = replacement.auto_apply && !is_read_only && !self.is_writer();
        let version = database.version();
        proposal.progress.announce();
        database.until_closed(|| {
            loop {
                let draft = database.outliving_workers(|| database.draft());
                let work = draft?.snapshot.trails.of(proposal).map(|it| it.work.clone());
                let Some(work) = work.filter(|work| work.recipe.is_ok()) else { return Ok(true) };
                let state = work.state.lock();
                // An earlier refusal may have been mended since.
                let is_refused = state.refusal.as_ref().is_some_and(|(at, _)| *at >= version);
                let has_failed = state.failure.is_some() || awaits_applying && is_refused;
                let is_ready = (state.has_caught_up || is_read_only) && !awaits_applying;
                drop(state);
                if is_ready {
                    // A failure shows in its status.
                    let driven = database.drive(proposal, &work, OnFailure::Keep, false);
                    cancel::check()?;
                    if driven.as_ref().is_err_and(is_loss) {
                        continue;
                    }
                }
                if has_failed || is_ready && !work.cancellation.is_cancelled() {
                    return Ok(true);
                }
                let left = timeout.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
                if left.is_zero() {
                    return Ok(false);
                }
                std::thread::sleep(left.min(POLL));
                cancel::check().inspect(|()| fork::make_way())?;
            }
        })
    }
}
