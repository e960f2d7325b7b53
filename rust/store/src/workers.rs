//! Runs large jobs on several threads.
//!
//! Threads are started for one job and end with it. That costs tens of microseconds, which a large
//! job does not notice, and leaves nothing behind for `fork` or interpreter exit to trip over.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};

use everview_expr::Result;
use everview_expr::cancel::{self, CHECK_INTERVAL, Cancellation};

/// Room for dropping deeply nested plans and expressions.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    /// Set while this thread shares a job, so that a job within it starts no more threads.
    static SHARING: Cell<bool> = const { Cell::new(false) };
}

/// How many threads a job may use, the calling one included.
#[derive(Clone, Copy, Debug)]
pub struct Workers(usize);

impl Workers {
    /// Only the calling thread.
    pub const ONE: Self = Self(1);

    /// Up to `threads` threads.
    pub fn new(threads: usize) -> Self {
        Self(threads.max(1))
    }

    /// The number of threads.
    pub fn threads(self) -> usize {
        self.0
    }

    /// Hands out the tasks `0..tasks`. Each thread folds those it gets into a value of its own.
    pub fn fold<T: Send>(
        self,
        tasks: usize,
        start: impl Fn() -> T + Sync,
        run: impl Fn(&mut T, usize) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut value = start();
            loop {
                let task = next.fetch_add(1, Ordering::Relaxed);
                if task >= tasks {
                    return Ok(value);
                }
                let done = check_before(task).and_then(|()| run(&mut value, task));
                done.inspect_err(|_| next.store(tasks, Ordering::Relaxed))?;
            }
        };
        let threads = self.0.min(tasks);
        if threads <= 1 || SHARING.get() {
            return Ok(vec![work()?]);
        }
        let share = || {
            let _sharing = Sharing::begin();
            work()
        };
        let abandoned = Cancellation::default();
        let flags = &[cancel::flags(), vec![abandoned.clone()]].concat();
        std::thread::scope(|scope| {
            let (working, finished) = mpsc::channel::<()>();
            let help = |working: mpsc::Sender<()>| {
                move || {
                    let _working = working;
                    cancel::under(flags, share)
                }
            };
            let builder = || std::thread::Builder::new().stack_size(STACK_BYTES);
            // A thread that cannot start leaves its share to the others.
            let start = |_| builder().spawn_scoped(scope, help(working.clone())).ok();
            let others: Vec<_> = (1..threads).filter_map(start).collect();
            drop(working);
            let own = share();
            // Only this thread hears of an interrupt, so it listens until the others are done.
            while cancel::check().inspect_err(|_| abandoned.cancel()).is_ok()
                && finished.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout)
            {
            }
            let joined = others.into_iter().map(|other| other.join());
            joined
                .map(|done| done.unwrap_or_else(|p| std::panic::resume_unwind(p)))
                .chain([own])
                .collect()
        })
    }

    /// The results of the tasks `0..tasks`, in order.
    pub fn map<T: Send>(
        self,
        tasks: usize,
        run: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if self.0.min(tasks) <= 1 {
            return (0..tasks).map(|task| check_before(task).and_then(|()| run(task))).collect();
        }
        let done = self.fold(tasks, Vec::new, |done, task| {
            done.push((task, run(task)?));
            Ok(())
        })?;
        let mut done: Vec<_> = done.into_iter().flatten().collect();
        done.sort_unstable_by_key(|(task, _)| *task);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }
}

/// A small change is a single task, and pays for no check.
fn check_before(task: usize) -> Result<()> {
    if task > 0 { cancel::check() } else { Ok(()) }
}

struct Sharing;

impl Sharing {
    fn begin() -> Self {
        SHARING.set(true);
        Self
    }
}

impl Drop for Sharing {
    fn drop(&mut self) {
        SHARING.set(false);
    }
}
