//! Jobs that run now and then, each on a thread of its own.
//!
//! A thread exists only while its job has something to wait for. It does not keep the database
//! open, and ends when that is closed or dropped.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use everview_expr::{Error, Result};
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use crate::Database;

/// Room for dropping deeply nested plans and expressions.
const STACK_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Background {
    jobs: Mutex<Jobs>,
    changed: Condvar,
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
            running.is_woken = true;
            background.changed.notify_all();
        } else if !jobs.have_ended {
            let (database, background) = (self.downgrade(), Arc::clone(background));
            let run = move || {
                while background.wait(name, database.upgrade().and_then(|open| job(&open))) {}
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
        let mut jobs = self.jobs.lock();
        let sleeps = |jobs: &mut Jobs| jobs.running.get(name).is_some_and(|job| !job.is_woken);
        if let Some(pause) = pause {
            self.changed.wait_while_for(&mut jobs, sleeps, pause);
        }
        let Some(job) = jobs.running.get_mut(name) else { return false };
        let goes_on = std::mem::take(&mut job.is_woken) || pause.is_some();
        if !goes_on {
            jobs.running.remove(name);
        }
        goes_on
    }

    /// Tells every job to end, and gives their threads.
    pub fn end(&self) -> Vec<JoinHandle<()>> {
        let mut jobs = self.jobs.lock();
        jobs.have_ended = true;
        self.changed.notify_all();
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
