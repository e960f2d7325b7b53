//! Hydrates shadows and keeps them close to the last commit, while others write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use everview_expr::cancel::{self, CHECK_INTERVAL};
use everview_expr::{Error, ErrorKind, Result};
use foldhash::HashMap;

use super::Replacement;
use super::proposal::Proposal;
use super::shadow::{OnFailure, Shadow};
use super::trail::{Position, Work};
use crate::background::warn_of;
use crate::cluster::is_loss;
use crate::database::WaitCheck;
use crate::draft::Draft;
use crate::{Database, Defined, fork};

/// A lag that a cut-over takes in within about a millisecond.
const FEW_ENTRIES: usize = 256;

/// After so many hydrations that others' definitions have spoilt, one keeps them waiting instead.
const ATTEMPTS: usize = 3;

/// How long the background lets changes gather. No commit pays for waking it.
const PAUSE: Duration = Duration::from_millis(50);

const JOB: &str = "replacements";

impl Database {
    /// Makes `proposal` take effect in a commit of its own. Writers wait only for the cut-over.
    pub(super) fn deploy(
        &self,
        proposal: &Arc<Proposal>,
        check: WaitCheck,
    ) -> Result<Vec<Defined>> {
        let on_failure =
            if proposal.replacement.is_some() { OnFailure::Keep } else { OnFailure::Stop };
        self.require_writable()?;
        for _ in 0..ATTEMPTS {
            let draft = self.draft()?;
            if let Some(trail) = draft.snapshot.trails.of(proposal) {
                let work = trail.work.clone();
                drop(draft);
                self.drive(proposal, &work, on_failure, false)?;
                self.catch_up_copies(&work, check)?;
            }
            if let Some(defined) = self.write(check, |draft| draft.cut_over_or_begin(proposal))? {
                return Ok(defined);
            }
        }
        self.write(check, |draft| draft.put_in_place(proposal))
    }

    /// Spares the cut-over most of what the deferred views that it needs have pending.
    fn catch_up_copies(&self, work: &Work, check: WaitCheck) -> Result<()> {
        for (key, _) in work.recipe.iter().flat_map(|recipe| &recipe.copies) {
            match self.catch_up_aside(key, check) {
                // The view that fails may be the very one that is being replaced.
                Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::Limit) => {}
                other => other?,
            }
        }
        Ok(())
    }

    /// Brings the shadow of `work` close to the last commit, unless a commit ends that work first.
    pub(super) fn drive(
        &self,
        proposal: &Arc<Proposal>,
        work: &Arc<Work>,
        on_failure: OnFailure,
        spares_a_thread: bool,
    ) -> Result<()> {
        proposal.progress.announce();
        let _driver = loop {
            match work.driver.try_lock_for(CHECK_INTERVAL) {
                Some(driver) => break driver,
                None => cancel::check().inspect(|()| fork::make_way())?,
            }
        };
        let mut earlier_lag = usize::MAX;
        let round = || self.advance(proposal, work, on_failure, spares_a_thread);
        let result: Result<()> = work.cancellation.run(|| {
            loop {
                match round()? {
                    None => {}
                    Some(lag) if lag <= FEW_ENTRIES || lag >= earlier_lag => return Ok(()),
                    Some(lag) => earlier_lag = lag,
                }
            }
        });
        let mut state = work.state.lock();
        state.aim = None;
        match result {
            Ok(()) => (state.has_caught_up, state.failure) = (true, None),
            Err(_) if work.cancellation.is_cancelled() => {}
            Err(error) => {
                if error.kind() != ErrorKind::Cancelled && !is_loss(&error) {
                    (state.latest, state.has_caught_up) = (None, false);
                    state.failure = Some(error.clone());
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// Brings the shadow to the last commit. Gives the entries that it lagged by, if it existed.
    fn advance(
        &self,
        proposal: &Arc<Proposal>,
        work: &Arc<Work>,
        on_failure: OnFailure,
        spares_a_thread: bool,
    ) -> Result<Option<usize>> {
        work.state.lock().aim = Some(0..=Position::MAX);
        let mut draft = self.draft()?;
        let trail = draft.snapshot.trails.of(proposal).filter(|it| Arc::ptr_eq(&it.work, work));
        let (Some(trail), Ok(recipe)) = (trail.cloned(), &work.recipe) else { return Ok(Some(0)) };
        let is_hydrated = {
            let mut state = work.state.lock();
            state.aim = Some(trail.end..=trail.end);
            state.latest.is_some()
        };
        if spares_a_thread {
            draft.workers = draft.workers.less_one();
        }
        let (shadow, lag) = match trail.lag(&draft)?.filter(|_| is_hydrated) {
            None => (Shadow::hydrate(recipe, draft, on_failure, &proposal.progress)?, None),
            Some((_, lag)) if lag.changes.is_empty() => return Ok(Some(0)),
            Some((shadow, lag)) => {
                let mut shadow = Shadow::clone(&shadow);
                shadow.catch_up(recipe, &lag.changes, &draft.snapshot.circuit, draft.workers)?;
                (shadow, Some(lag.entries()))
            }
        };
        let _outdone = work.state.lock().latest.replace((trail.end, Arc::new(shadow)));
        Ok(lag)
    }

    /// Sees to it that replacements are hydrated, kept up, and applied if they ask for that.
    pub(crate) fn tend_replacements(&self) -> Result<()> {
        let mut next_tries = HashMap::default();
        self.in_background(JOB, move |database| {
            database.restart_if_lost().ok()?;
            let replacements = database.draft().ok()?.snapshot.catalog.replacements;
            next_tries.retain(|key, _| replacements.contains_key(key));
            for (key, replacement) in &replacements {
                let next_try = next_tries.entry(key.clone()).or_insert_with(Instant::now);
                // A failure shows in its status.
                _ = database.tend(replacement, next_try);
            }
            (!replacements.is_empty()).then_some(PAUSE)
        })
    }

    fn tend(&self, replacement: &Replacement, next_try: &mut Instant) -> Result<()> {
        let proposal = &replacement.proposal;
        let work = self.draft()?.snapshot.trails.of(proposal).map(|trail| trail.work.clone());
        let Some(work) = work.filter(|work| work.state.lock().failure.is_none()) else {
            return Ok(());
        };
        let warn = |what: &str, error: &Error| {
            warn_of(
                "everview::views",
                &format!("replacement \"{}\" {what}", replacement.name),
                error,
            );
        };
        self.drive(proposal, &work, OnFailure::Keep, true).inspect_err(|it| warn("failed", it))?;
        if replacement.auto_apply && work.recipe.is_ok() && *next_try <= Instant::now() {
            // Waiting for a writer could be for ever: that may be waiting for another replacement.
            let writer = self.lock_for_writing(Some(PAUSE), cancel::check)?;
            let (started, mut draft) = (Instant::now(), self.draft()?);
            let version = draft.snapshot.version;
            let applied = draft.cut_over_or_begin(proposal).and_then(|_| writer.commit(draft));
            if applied.as_ref().is_err_and(is_loss) {
                return applied;
            }
            if let Err(error) = &applied
                && work.state.lock().refusal.is_none()
            {
                warn("cannot be applied yet", error);
            }
            work.state.lock().refusal = applied.err().map(|error| (version, error));
            // Tries that fail must leave the database to its writers.
            *next_try = Instant::now() + 20 * started.elapsed();
        }
        Ok(())
    }
}

impl Draft {
    /// Cuts over if there is no hydrating left to do, and otherwise sees that there is a trail.
    fn cut_over_or_begin(&mut self, proposal: &Arc<Proposal>) -> Result<Option<Vec<Defined>>> {
        let (sketch, recipe) = self.prepare(proposal)?;
        let trail = self.snapshot.trails.following(proposal, &recipe);
        if recipe.members.is_empty()
            || trail.is_some_and(|it| it.work.state.lock().latest.is_some())
        {
            return self.cut_over(proposal, &sketch, &recipe).map(Some);
        }
        if trail.is_none() {
            self.snapshot.trails.begin(proposal, recipe);
            self.is_advanced = true;
        }
        Ok(None)
    }
}
