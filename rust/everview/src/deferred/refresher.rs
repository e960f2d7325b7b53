//! Refreshes that keep writers waiting only for the changes that came while they ran.

use std::time::{Duration, Instant};

use everview_expr::{Error, ErrorKind, Result, cancel};
use foldhash::HashMap;

use crate::background::warn_of;
use crate::database::WaitCheck;
use crate::draft::Draft;
use crate::{Database, Refresh};

impl Database {
    /// Refreshes the view `name` in a commit of its own.
    pub(crate) fn refresh(&self, name: &str, check: WaitCheck) -> Result<()> {
        self.require_writable()?;
        self.mending(|| self.try_refresh(name, check))
    }

    fn try_refresh(&self, name: &str, check: WaitCheck) -> Result<()> {
        let draft = self.draft()?;
        let entry = draft.snapshot.catalog.get(name)?;
        let note = |key: &str, error: &Error| {
            let views = [Some(entry), draft.snapshot.catalog.find(key)].into_iter().flatten();
            let is_its_own = !matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Transaction);
            views.filter(|_| is_its_own).for_each(|view| view.note_refresh(Some(error)));
        };
        for view in draft.deferred_through(&entry.key)? {
            self.catch_up_aside(&view, check).inspect_err(|error| note(&view, error))?;
        }
        self.write(check, |draft| draft.refresh(name)).inspect_err(|error| note(name, error))
    }

    /// Steps the operators of `key` by what is pending now, without the right to write.
    pub(crate) fn catch_up_aside(&self, key: &str, check: WaitCheck) -> Result<()> {
        if self.draft()?.snapshot.deferrals.behind_since(key).is_none() {
            return Ok(());
        }
        let aim = |draft: &mut Draft| {
            draft.is_advanced = true;
            let lag = draft.snapshot.deferrals.aim(key, &draft.snapshot.circuit)?;
            Ok(lag.map(|lag| (lag, draft.workers)))
        };
        let Some((lag, workers)) = self.write(check, aim)? else { return Ok(()) };
        let caught_up = lag.catch_up(workers)?;
        // A view that fails keeps its position.
        caught_up.follower.circuit.rows(&caught_up.follower.view)?;
        self.write(check, |draft| {
            draft.is_advanced = true;
            draft.snapshot.deferrals.reach(key, caught_up, draft.workers)
        })
    }

    /// Sees to it that the views which have an interval are refreshed.
    pub(crate) fn refresh_at_intervals(&self) -> Result<()> {
        let mut last_refreshed = HashMap::default();
        self.in_background("refresh", move |database| database.refresh_due(&mut last_refreshed))
    }

    /// Gives the time until the next view is due. An interval runs from the end of a refresh, so
    /// one that is slow never runs back to back.
    fn refresh_due(&self, last_refreshed: &mut HashMap<u64, Instant>) -> Option<Duration> {
        let catalog = self.draft().ok()?.snapshot.catalog;
        let (known, mut waits) = (std::mem::take(last_refreshed), Vec::new());
        for entry in catalog.entries() {
            let Some(view) = &entry.view else { continue };
            let Refresh::Every(interval) = view.options.refresh else { continue };
            let mut last = known.get(&entry.id).copied().unwrap_or_else(Instant::now);
            if last.elapsed() >= interval {
                // The next refresh tries again, so only the first of a run of failures is logged.
                let was_sound = view.refresh_error.lock().is_none();
                if let Err(error) = self.refresh(&entry.key, cancel::check)
                    && was_sound
                {
                    let what = format!("the refresh of \"{}\" failed", entry.key);
                    warn_of("everview::views", &what, &error);
                }
                last = Instant::now();
            }
            last_refreshed.insert(entry.id, last);
            waits.push((last, interval));
        }
        waits.into_iter().map(|(last, interval)| interval.saturating_sub(last.elapsed())).min()
    }
}
