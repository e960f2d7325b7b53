//! Moves an automatic clock, for as long as something uses it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use everview_expr::{Error, ErrorKind, Result, cancel};

use crate::Database;
use crate::background::warn_of;
use crate::catalog::{Catalog, Entry};
use crate::clock::spelled;
use crate::draft::Draft;

/// The name of the job.
pub(crate) const TICKER: &str = "clock";

struct Ticker {
    interval: Duration,
    last_tick: Instant,
    /// The views whose status says that the clock is stopped.
    told: Vec<Arc<str>>,
    is_stopped: bool,
}

impl Database {
    /// Sees to it that the clock ticks.
    pub(crate) fn tick_every(&self, interval: Duration) -> Result<()> {
        let mut ticker =
            Ticker { interval, last_tick: Instant::now(), told: Vec::new(), is_stopped: false };
        self.in_background(TICKER, move |database| ticker.run(database))
    }

    /// Brings an automatic clock to the present.
    pub(crate) fn tick(&self) -> Result<()> {
        let tick = |draft: &mut Draft| {
            let now = draft.now();
            draft.advance_clock(now)
        };
        self.mending(|| self.write(cancel::check, tick))
    }
}

impl Ticker {
    /// Gives the time until the next tick. It runs from the end of the last, so that slow ticks
    /// leave other writers their turn.
    fn run(&mut self, database: &Database) -> Option<Duration> {
        let uses_clock = database.draft().ok()?.snapshot.uses_clock();
        if !uses_clock || self.last_tick.elapsed() >= self.interval {
            let failure = uses_clock.then(|| database.tick().err()).flatten();
            self.last_tick = Instant::now();
            self.tell(&database.draft().ok()?, failure);
        }
        uses_clock.then(|| self.interval.saturating_sub(self.last_tick.elapsed()))
    }

    /// A tick that fails is rejected like any write. Nobody waits for it, so every view that it
    /// holds back shows the cause until one succeeds.
    fn tell(&mut self, draft: &Draft, failure: Option<Error>) {
        let note = |key: &str, error: Option<&Error>| {
            let view = draft.snapshot.catalog.find(key).and_then(|entry| entry.view.as_ref());
            view.inspect(|view| *view.clock_error.lock() = error.map(Error::to_string));
        };
        let mut held_back = Vec::new();
        let was_stopped = std::mem::replace(&mut self.is_stopped, failure.is_some());
        if let Some(cause) = failure.filter(|error| error.kind() != ErrorKind::Cancelled) {
            let time = spelled(draft.snapshot.time);
            let what = format!("the clock is stopped at {time}");
            if !was_stopped {
                warn_of("everview::views", &what, &cause);
            }
            let error = cause.context(what);
            held_back = views_in_time(&draft.snapshot.catalog);
            held_back.iter().for_each(|view| note(view, Some(&error)));
        }
        let told = std::mem::replace(&mut self.told, held_back);
        let freed = told.iter().filter(|view| !self.told.contains(view));
        freed.for_each(|view| note(view, None));
    }
}

/// The views that call `now()` or read a table with retention, however indirectly.
fn views_in_time(catalog: &Catalog) -> Vec<Arc<str>> {
    let is_timed = |entry: &&Arc<Entry>| match &entry.view {
        Some(view) => view.definition.plan.reads_clock(),
        None => entry.retention().is_some(),
    };
    let timed = Vec::from_iter(catalog.entries().filter(is_timed).cloned());
    let mut views = catalog.with_readers(&timed);
    views.retain(|key| catalog.find(key).is_some_and(|entry| entry.view.is_some()));
    views
}
