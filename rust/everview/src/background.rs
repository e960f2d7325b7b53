//! Jobs that run now and then, each on a thread of its own.
//!
//! A thread exists only while its job has something to wait for. It does not keep the database
//! open, and ends when that is closed or dropped.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use everview_expr::{Error, ErrorKind, Result};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::Database;
use crate::fork::apart_from_forks;

/// Room for dropping deeply nested plans and expressions.
const STACK_BYTES: usize = 8 << 20;

/// Logs a failure that no caller is there to receive, unless the work was just told to stop.
pub(crate) fn warn_of(target: &str, what: &str, error: &Error) {
    if !matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Transaction) {
        log::warn!(target: target, "{what}: {error}");
    }
}

#[derive(Default)]
pub(crate) struct Background {
    jobs: Mutex<Jobs>,
}

#[derive(Default)]
struct Jobs {
    running: HashMap<&'static str, Job>,
    have_ended: bool,
}

struct Job {
    thread: JoinHandle<()>,
    is_woken: bool,
}

impl Job {
    fn wake(&mut self) {
        self.is_woken = true;
        self.thread.thread().unpark();
    }
}

impl Database {
    /// Runs `job` at once, and again after the time that it gives, until it gives `None`. If a job
    /// called `name` is running already, that one is run again at once instead.
    pub(crate) fn in_background(
        &self,
        name: &'static str,
        mut job: impl FnMut(&Database) -> Option<Duration> + Send + 'static,
    ) -> Result<()> {
        let background = self.background();
        let mut jobs = background.jobs.lock();
        if let Some(running) = jobs.running.get_mut(name) {
            running.wake();
        } else if !jobs.have_ended {
            let (database, background) = (self.downgrade(), Arc::clone(background));
            let run = move || {
                let mut turn = || {
                    let open = database.upgrade()?;
                    open.until_closed(|| Ok(job(&open))).ok()?
                };
                while background.wait(name, apart_from_forks(&mut turn)) {}
            };
            let thread = std::thread::Builder::new().name(format!("everview {name}"));
            let thread = (thread.stack_size(STACK_BYTES).spawn(run))
                .map_err(|error| Error::limit(format!("cannot start a thread: {error}")))?;
            jobs.running.insert(name, Job { thread, is_woken: false });
        }
        Ok(())
    }
}

impl Background {
    /// Waits until the job `name` is woken or its `pause` is over, and says whether it goes on.
    fn wait(&self, name: &'static str, pause: Option<Duration>) -> bool {
        let started = Instant::now();
        loop {
            let left = pause.unwrap_or_default().saturating_sub(started.elapsed());
            match apart_from_forks(|| self.verdict(name, pause.is_some(), left)) {
                Some(goes_on) => return goes_on,
                // A condition variable would leave a record of this thread in a forked child.
                None => std::thread::park_timeout(left),
            }
        }
    }

    /// Whether the job `name` runs again or ends, unless it sleeps on for the time that is `left`.
    fn verdict(&self, name: &str, wants_to: bool, left: Duration) -> Option<bool> {
        let mut jobs = self.jobs.lock();
        let Some(job) = jobs.running.get_mut(name) else { return Some(false) };
        let is_woken = std::mem::take(&mut job.is_woken);
        if !is_woken && !wants_to {
            jobs.running.remove(name);
            return Some(false);
        }
        (is_woken || left.is_zero()).then_some(true)
    }

    /// Has the job `name` run again at once, if it is running.
    pub fn wake(&self, name: &str) {
        if let Some(job) = self.jobs.lock().running.get_mut(name) {
            job.wake();
        }
    }

    /// For a forked child, which has none of the threads.
    pub fn forget_jobs(&self) {
        std::mem::forget(std::mem::take(&mut self.jobs.lock().running));
    }

    /// Tells every job to end, and gives their threads.
    pub fn end(&self) -> Vec<JoinHandle<()>> {
        let mut jobs = self.jobs.lock();
        jobs.have_ended = true;
        jobs.running.values().for_each(|job| job.thread.thread().unpark());
        jobs.running.drain().map(|(_, job)| job.thread).collect()
    }

    /// Ends every job, and waits until none but the caller runs.
    pub fn end_and_join(&self) {
        let own = std::thread::current().id();
        for thread in self.end().into_iter().filter(|thread| thread.thread().id() != own) {
            // A panic has been printed, and there is nothing left to undo.
            _ = thread.join();
        }
    }
}
