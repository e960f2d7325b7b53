//! The shared part of a database: the last commit, the right to write, and the open feeds.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use everview_expr::cancel::{self, CHECK_INTERVAL, Cancellation};
use everview_expr::{Error, ErrorKind, Result};
use everview_store::{Store, Workers};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::background::Background;
use crate::draft::Draft;
use crate::feed::Subscriptions;
use crate::fork::{self, Generation};
use crate::history::Reach;
use crate::memory::default_limit;
use crate::snapshot::Snapshot;
use crate::statement_cache::StatementCache;
use crate::ticker::TICKER;
use crate::{Clock, Connection, Feed, FeedOptions};

/// The most memory that the history keeps alive.
const HISTORY_BYTES: usize = 256 << 20;

/// Called now and then during a wait for another writer. An error ends the wait.
pub(crate) type WaitCheck = fn() -> Result<()>;

/// How a database is opened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The most threads that one statement uses; by default, one for each core.
    pub threads: Option<usize>,
    /// The bytes of memory past which data moves to files; by default, half of what the machine
    /// or the container has.
    pub memory_limit: Option<usize>,
    /// How many commits feeds and [`Connection::revert`] can reach back.
    pub history: usize,
    /// What moves the clock that `now()` and retention read.
    pub clock: Clock,
}

impl Default for Options {
    fn default() -> Self {
        Self { threads: None, memory_limit: None, history: 100, clock: Clock::default() }
    }
}

/// An in-memory database. Clones are handles to the same one.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

/// A handle that does not keep its database open.
pub(crate) struct WeakDatabase(Weak<Shared>);

impl WeakDatabase {
    pub fn upgrade(&self) -> Option<Database> {
        self.0.upgrade().map(Database)
    }
}

struct Shared {
    workers: Workers,
    store: Store,
    reach: Reach,
    clock: Clock,
    background: Arc<Background>,
    statements: StatementCache,
    closing: Cancellation,
    /// The [`Generation`] of the process that may use it.
    process: AtomicU32,
    /// Whether a fork copies all of it, there being no file to share.
    is_copied_by_fork: bool,
    /// `None` once closed. Feeds share the lock so that each sees a commit wholly or not at all.
    published: Mutex<Option<(Snapshot, Subscriptions)>>,
    writing: Mutex<bool>,
    writer_left: Condvar,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.background.end();
    }
}

impl Database {
    /// Opens an empty database.
    pub fn open(options: Options) -> Result<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = options.threads.unwrap_or_else(cores);
        if threads == 0 {
            return Err(Error::plan("threads must be at least 1"));
        }
        let store = Store::new(options.memory_limit.unwrap_or_else(default_limit), None);
        Ok(Self(Arc::new(Shared {
            workers: Workers::new(threads).in_store(&store),
            store,
            reach: Reach { commits: options.history, bytes: HISTORY_BYTES },
            clock: options.clock,
            background: Arc::default(),
            statements: StatementCache::default(),
            closing: Cancellation::default(),
            process: Generation::current().0.into(),
            is_copied_by_fork: true,
            published: Mutex::new(Some(Default::default())),
            writing: Mutex::new(false),
            writer_left: Condvar::new(),
        })))
    }

    /// A connection with no open transaction.
    pub fn connect(&self) -> Connection {
        Connection::new(self.clone())
    }

    /// The number of the last commit, or 0 if there is none or the database is closed.
    pub fn version(&self) -> u64 {
        if self.require_own_process().is_err() {
            return 0;
        }
        self.0.published.lock().as_ref().map_or(0, |(snapshot, _)| snapshot.version)
    }

    /// Frees the data and ends the feeds. Open transactions can no longer commit.
    pub fn close(&self) {
        if self.require_own_process().is_err() {
            return;
        }
        self.0.closing.cancel();
        let published = self.0.published.lock().take();
        drop(published);
        let writing = self.0.writing.lock();
        self.0.writer_left.notify_all();
        drop(writing);
        self.0.background.end_and_join();
        self.0.store.close();
    }

    /// Does `work`, which fails early if the database is closed meanwhile.
    pub(crate) fn until_closed<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.closing.run(work).map_err(|error| match error.kind() {
            ErrorKind::Cancelled if self.0.closing.is_cancelled() => closed(),
            _ => error,
        })
    }

    /// In a forked child, takes over the copy of the database or, if that is not safe, fails.
    pub(crate) fn require_own_process(&self) -> Result<()> {
        let owner = || Generation(self.0.process.load(Ordering::Acquire));
        if owner().is_current() {
            return Ok(());
        }
        if !(self.0.is_copied_by_fork && owner().was_left_in_order()) {
            return Err(fork::inherited("the database")
                .with_detail("It has files, or a thread was at work in it during the fork.")
                .with_hint("Connect anew in the child, or pass it the rows that it needs."));
        }
        let mut published = self.0.published.lock();
        if owner().is_current() {
            return Ok(());
        }
        // The parent's writer, jobs and feeds have no threads here.
        *self.0.writing.lock() = false;
        self.0.background.forget_jobs();
        let snapshot = published.as_mut().map(|(snapshot, subscriptions)| {
            std::mem::forget(std::mem::take(subscriptions));
            snapshot.clone()
        });
        self.0.process.store(Generation::current().0, Ordering::Release);
        drop(published);
        snapshot.map_or(Ok(()), |snapshot| self.start_jobs(&snapshot))
    }

    pub(crate) fn downgrade(&self) -> WeakDatabase {
        WeakDatabase(Arc::downgrade(&self.0))
    }

    pub(crate) fn statements(&self) -> Result<&StatementCache> {
        self.require_own_process().map(|()| &self.0.statements)
    }

    pub(crate) fn background(&self) -> &Arc<Background> {
        &self.0.background
    }

    /// Starts the background jobs that the definitions in `snapshot` need.
    fn start_jobs(&self, snapshot: &Snapshot) -> Result<()> {
        match self.0.clock {
            Clock::Every(interval) if snapshot.uses_clock() => self.tick_every(interval)?,
            _ => self.0.background.wake(TICKER),
        }
        if snapshot.deferrals.views.is_empty() { Ok(()) } else { self.refresh_at_intervals() }
    }

    /// A draft that starts from the last commit.
    pub(crate) fn draft(&self) -> Result<Draft> {
        self.require_own_process()?;
        let published = self.0.published.lock();
        let (snapshot, _) = published.as_ref().ok_or_else(closed)?;
        let mut draft = Draft::new(snapshot.clone(), self.0.workers);
        draft.present = self.0.clock.into();
        Ok(draft)
    }

    /// Waits until nobody else is writing.
    pub(crate) fn lock_for_writing(
        &self,
        timeout: Option<Duration>,
        check: WaitCheck,
    ) -> Result<Writer> {
        self.require_own_process()?;
        let mut writing = self.0.writing.lock();
        let started = Instant::now();
        while *writing {
            self.0.published.lock().as_ref().ok_or_else(closed)?;
            let left = timeout.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
            if left.is_zero() {
                let message = "timed out waiting for another transaction to end";
                return Err(Error::new(ErrorKind::Transaction, message));
            }
            MutexGuard::unlocked(&mut writing, || check().inspect(|()| fork::make_way()))?;
            if *writing {
                self.0.writer_left.wait_for(&mut writing, left.min(CHECK_INTERVAL));
            }
        }
        *writing = true;
        Ok(Writer(self.clone(), Generation::current()))
    }

    /// A feed of the committed view `name`.
    pub(crate) fn subscribe(&self, name: &str, options: &FeedOptions) -> Result<Feed> {
        let mut published = self.0.published.lock();
        let (snapshot, subscriptions) = published.as_mut().ok_or_else(closed)?;
        subscriptions.add(snapshot, name, options)
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Transaction, "the database is closed")
}

/// The right to write, until it is dropped.
pub(crate) struct Writer(Database, Generation);

impl Writer {
    /// Brings the views of `draft` up to date and makes it the last commit, unless it changed
    /// nothing or a view fails.
    pub fn commit(self, draft: Draft) -> Result<()> {
        if !draft.is_changed && !draft.is_advanced {
            return Ok(());
        }
        let (database, previous) = (&self.0, self.0.draft()?.snapshot);
        let (next, deltas) = draft.finish(&previous, database.0.reach)?;
        cancel::check()?;
        let redefined = (!next.catalog.is_same_as(&previous.catalog)).then(|| next.clone());
        let mut published = database.0.published.lock();
        let (current, subscriptions) = published.as_mut().ok_or_else(closed)?;
        redefined.iter().for_each(|next| subscriptions.retain(&next.catalog));
        let overfull = subscriptions.publish(&deltas);
        // `previous` keeps what only the old version held, so readers need not wait for its freeing.
        *current = next;
        drop(published);
        overfull.iter().for_each(|feed| feed.shrink());
        redefined.map_or(Ok(()), |next| database.start_jobs(&next))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.1.is_current() {
            *self.0.0.writing.lock() = false;
            self.0.0.writer_left.notify_one();
        }
    }
}
