//! Runs large jobs on several threads.
//!
//! Threads are started for one job and end with it. That costs tens of microseconds, which a large
//! job does not notice, and leaves nothing behind for `fork` or interpreter exit to trip over.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};

use everview_expr::Result;
use everview_expr::cancel::{self, CHECK_INTERVAL, Cancellation};
use parking_lot::Mutex;

use crate::storage::store::{Anchor, Store};

/// Room for dropping deeply nested plans and expressions.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    /// Set while this thread shares a job, so that a job within it starts no more threads.
    static SHARING: Cell<bool> = const { Cell::new(false) };
}

/// What a job may use: some threads, the calling one included, and a store for what it keeps.
#[derive(Clone, Copy, Debug)]
pub struct Workers {
    threads: usize,
    store: Option<&'static Anchor>,
}

impl Workers {
    /// Only the calling thread, and no limit on memory.
    pub const ONE: Self = Self { threads: 1, store: None };

    /// Up to `threads` threads, and no limit on memory.
    pub fn new(threads: usize) -> Self {
        Self { threads: threads.max(1), store: None }
    }

    /// The same threads, within the limit of `store` for as long as something else keeps that.
    pub fn in_store(self, store: &Store) -> Self {
        Self { store: Some(store.anchor()), ..self }
    }

    /// Only the calling thread, and the same store.
    pub fn alone(self) -> Self {
        Self { threads: 1, ..self }
    }

    /// What `copy` makes of each of so many `columns` of `rows` rows. Few values are worth neither
    /// a thread nor a look at the clock.
    pub fn copy_columns<T: Send>(
        self,
        rows: usize,
        columns: usize,
        copy: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if rows * columns > 1 << 15 {
            return self.map(columns, copy);
        }
        let mut copies = Vec::with_capacity(columns);
        for column in 0..columns {
            cancel::check_after(rows)?;
            copies.push(copy(column)?);
        }
        Ok(copies)
    }

    /// The same with a thread to spare, unless there is just one.
    pub fn less_one(mut self) -> Self {
        self.threads = (self.threads - 1).max(1);
        self
    }

    /// The number of threads.
    pub fn threads(self) -> usize {
        self.threads
    }

    /// The number of threads that a job would get if it began here and now.
    pub fn at_hand(self) -> usize {
        if SHARING.get() { 1 } else { self.threads }
    }

    /// Where state goes.
    pub fn store(self) -> Store {
        self.store.and_then(Anchor::store).unwrap_or_default()
    }

    /// How much one operator, merge or index build may hold at a time.
    pub fn working_bytes(self) -> usize {
        self.store.map_or(usize::MAX / 8, |anchor| anchor.working_bytes)
    }

    /// Whether work that holds `bytes`, and makes a copy of them, can be done in memory just now.
    pub fn can_hold(self, bytes: usize) -> bool {
        bytes <= self.working_bytes() || self.store().fits(bytes)
    }

    /// Like [`can_hold`](Self::can_hold), for what each thread gathers to be sorted or merged.
    pub fn can_each_hold(self, bytes: usize) -> bool {
        self.can_hold(bytes.saturating_mul(2 * self.threads))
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
        let threads = self.at_hand().min(tasks);
        if threads <= 1 {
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
        if self.threads.min(tasks) <= 1 {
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

    /// Like [`map`](Self::map), for tasks that each take one of `inputs`.
    pub fn each<I: Send, T: Send>(
        self,
        inputs: Vec<I>,
        run: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if self.threads.min(inputs.len()) <= 1 {
            let tasks = inputs.into_iter().enumerate();
            return tasks.map(|(task, it)| check_before(task).and_then(|()| run(it))).collect();
        }
        let inputs = Vec::from_iter(inputs.into_iter().map(|input| Mutex::new(Some(input))));
        self.map(inputs.len(), |task| {
            let input = inputs[task].lock().take();
            run(input.expect("a task is handed out once"))
        })
    }

    /// Passes `append` the results of the tasks `0..tasks` in order, while later ones still run.
    pub fn in_order<T: Send>(
        self,
        tasks: usize,
        run: impl Fn(usize) -> Result<T> + Sync,
        append: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        // The task whose turn it is, and the results that wait.
        let (queue, append) = (Mutex::new((0, BTreeMap::new())), Mutex::new(append));
        let run = |(): &mut (), task| {
            let result = run(task)?;
            let mut waiting = queue.lock();
            waiting.1.insert(task, result);
            // The turn passes on only afterwards, so meanwhile other threads just leave their results.
            while let (turn, results) = &mut *waiting
                && let Some(result) = results.remove(turn)
            {
                drop(waiting);
                append.lock()(result)?;
                waiting = queue.lock();
                waiting.0 += 1;
            }
            Ok(())
        };
        self.fold(tasks, || (), run).map(drop)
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
