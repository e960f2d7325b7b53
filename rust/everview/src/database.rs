//! The shared part of a database: the last commit, the right to write, and the open feeds.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use everview_expr::cancel::{self, CHECK_INTERVAL, Cancellation};
use everview_expr::{Error, ErrorKind, Result};
use everview_store::{Folder, Store, Workers};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::background::Background;
use crate::catalog::folded;
use crate::draft::Draft;
use crate::durable::{Files, Handle, record_of};
use crate::feed::Subscriptions;
use crate::fork::{self, Generation};
use crate::history::Reach;
use crate::memory::default_limit;
use crate::snapshot::Snapshot;
use crate::statement_cache::StatementCache;
use crate::ticker::TICKER;
use crate::transaction::misuse;
use crate::{Clock, Connection, Feed, FeedOptions};

/// The most memory that the history keeps alive.
const HISTORY_BYTES: usize = 256 << 20;

/// Called now and then during a wait for another writer. An error ends the wait.
pub(crate) type WaitCheck = fn() -> Result<()>;

/// How a database is opened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The folder that it is kept in, which is made if it is absent; by default, it is in memory.
    pub path: Option<PathBuf>,
    /// Refuse writes. Beside a writer in another process, it shows the last commit before opening.
    pub read_only: bool,
    /// Whether a commit waits for the disk, and so survives a power cut as well as a kill.
    pub sync: bool,
    /// The most threads that one statement uses; by default, one for each core.
    pub threads: Option<usize>,
    /// The bytes of memory past which data moves to files; by default, half of what the machine
    /// or the container has.
    pub memory_limit: Option<usize>,
    /// How many commits feeds and [`Connection::revert`] can reach back.
    pub history: usize,
    /// What moves the clock that `now()` and retention read. By default it is [`Clock::default`], but
    /// a database in files that had a manual clock keeps it.
    pub clock: Option<Clock>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            path: None,
            read_only: false,
            sync: true,
            threads: None,
            memory_limit: None,
            history: 100,
            clock: None,
        }
    }
}

/// A database, in memory or in files. Clones are handles to the same one.
#[derive(Clone)]
pub struct Database(Arc<Shared>, Option<Arc<Handle>>);

/// A handle that does not keep its database open.
pub(crate) struct WeakDatabase(Weak<Shared>);

impl WeakDatabase {
    pub fn upgrade(&self) -> Option<Database> {
        self.0.upgrade().map(|shared| Database(shared, None))
    }
}

struct Shared {
    /// Set if it is in files and may write them. First, so that a drop frees their lock first.
    files: OnceLock<Files>,
    workers: Workers,
    store: Store,
    reach: Reach,
    clock: Option<Clock>,
    background: Arc<Background>,
    statements: StatementCache,
    closing: Cancellation,
    /// The [`Generation`] of the process that may use it.
    process: AtomicU32,
    /// Whether a fork copies all of it, there being no file to share.
    is_copied_by_fork: bool,
    /// `None` once closed. Feeds share the lock so that each sees a commit wholly or not at all.
    published: Mutex<Option<(Snapshot, Subscriptions)>>,
    writing: Mutex<Option<Holder>>,
    writer_left: Condvar,
}

/// Who has the right to write.
struct Holder {
    thread: ThreadId,
    handle: Option<Arc<Handle>>,
    /// Until then, closing its handle takes the right away.
    is_committing: bool,
}

impl Holder {
    fn came_through(&self, database: &Database) -> bool {
        self.handle.as_ref().map(Arc::as_ptr) == database.1.as_ref().map(Arc::as_ptr)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.background.end();
    }
}

impl Database {
    /// Opens the database at `options.path`, or an empty one in memory.
    pub fn open(options: Options) -> Result<Self> {
        match &options.path {
            Some(path) => Self::open_path(path, &options),
            None if options.read_only => Err(Error::plan("read_only needs a path")),
            None => Self::empty(&options, None),
        }
    }

    /// A database of no commits, which spills to `folder` or else to a temp folder.
    pub(crate) fn empty(options: &Options, folder: Option<Arc<dyn Folder>>) -> Result<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = options.threads.unwrap_or_else(cores);
        if threads == 0 {
            return Err(Error::plan("threads must be at least 1"));
        }
        let store = Store::new(options.memory_limit.unwrap_or_else(default_limit), folder);
        Ok(Self(
            Arc::new(Shared {
                files: OnceLock::new(),
                workers: Workers::new(threads).in_store(&store),
                store,
                reach: Reach { commits: options.history, bytes: HISTORY_BYTES },
                clock: options.clock,
                background: Arc::default(),
                statements: StatementCache::default(),
                closing: Cancellation::default(),
                process: Generation::current().0.into(),
                is_copied_by_fork: options.path.is_none(),
                published: Mutex::new(Some(Default::default())),
                writing: Mutex::new(None),
                writer_left: Condvar::new(),
            }),
            None,
        ))
    }

    /// Makes `snapshot`, which was read from `files` if they are to be written, the last commit.
    pub(crate) fn start_from(&self, snapshot: Snapshot, files: Option<Files>) {
        *self.0.published.lock() = Some((snapshot, Subscriptions::default()));
        files.into_iter().for_each(|files| _ = self.0.files.set(files));
    }

    /// The same database, for one of those who share it.
    pub(crate) fn through(self, handle: Arc<Handle>) -> Self {
        Self(self.0, Some(handle))
    }

    pub(crate) fn files(&self) -> Option<&Files> {
        self.0.files.get()
    }

    pub(crate) fn reach(&self) -> Reach {
        self.0.reach
    }

    fn require_open(&self) -> Result<()> {
        self.require_own_process()?;
        if self.1.as_ref().is_some_and(|handle| handle.is_closed()) {
            Err(closed())
        } else {
            Ok(())
        }
    }

    pub(crate) fn require_writable(&self) -> Result<()> {
        self.require_open()?;
        match self.1.as_ref().is_some_and(|handle| handle.is_read_only) {
            true => Err(misuse("cannot write to a database that was opened read-only")),
            false => Ok(()),
        }
    }

    /// A connection with no open transaction.
    pub fn connect(&self) -> Connection {
        Connection::new(self.clone())
    }

    /// The number of the last commit, or 0 if there is none or the database is closed.
    pub fn version(&self) -> u64 {
        if self.require_open().is_err() {
            return 0;
        }
        self.0.published.lock().as_ref().map_or(0, |(snapshot, _)| snapshot.version)
    }

    /// Frees the data and ends the feeds. Open transactions can no longer commit. A database in
    /// files writes a checkpoint, and stays open for any other that has opened it in this process.
    pub fn close(&self) {
        if self.require_own_process().is_err() {
            return;
        }
        let close = || Self(self.0.clone(), None).close_for_all();
        self.1.as_ref().map_or_else(close, |handle| handle.close(close));
        self.release_writing(|holder| holder.handle.is_some() && !holder.is_committing);
    }

    /// Frees the right to write if it was taken through this handle, and its holder `is_done`.
    fn release_writing(&self, is_done: impl FnOnce(&Holder) -> bool) {
        self.0.writing.lock().take_if(|holder| holder.came_through(self) && is_done(holder));
        self.0.writer_left.notify_one();
    }

    fn close_for_all(&self) {
        self.0.closing.cancel();
        if let Some(files) = self.files() {
            // The log has every commit, so a failure only makes the next opening slower.
            _ = files.checkpoint(|| Ok(self.draft()?.snapshot));
            files.close();
        }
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
        let own = self.1.as_ref().map_or(&self.0.closing, |handle| &handle.closing);
        own.run(work).map_err(|error| match error.kind() {
            ErrorKind::Cancelled if own.is_cancelled() => closed(),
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
        *self.0.writing.lock() = None;
        self.0.background.forget_jobs();
        let snapshot = published.as_mut().map(|(snapshot, subscriptions)| {
            std::mem::forget(std::mem::take(subscriptions));
            snapshot.clone()
        });
        self.0.process.store(Generation::current().0, Ordering::Release);
        drop(published);
        snapshot.map_or(Ok(()), |snapshot| self.start_jobs(&snapshot))
    }

    pub(crate) fn workers(&self) -> Workers {
        self.0.workers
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

    /// Following the system's time would, for good, expire all that a manual clock has kept.
    fn clock(&self, snapshot: &Snapshot) -> Clock {
        self.0.clock.or(snapshot.is_clock_manual.then_some(Clock::Manual)).unwrap_or_default()
    }

    /// Starts the background jobs that the definitions in `snapshot` need.
    pub(crate) fn start_jobs(&self, snapshot: &Snapshot) -> Result<()> {
        match self.clock(snapshot) {
            Clock::Every(interval) if snapshot.uses_clock() => self.tick_every(interval)?,
            _ => self.0.background.wake(TICKER),
        }
        if !snapshot.catalog.replacements.is_empty() {
            self.tend_replacements()?;
        }
        if snapshot.deferrals.views.is_empty() { Ok(()) } else { self.refresh_at_intervals() }
    }

    /// A draft that starts from the last commit.
    pub(crate) fn draft(&self) -> Result<Draft> {
        self.require_open()?;
        let published = self.0.published.lock();
        let (snapshot, _) = published.as_ref().ok_or_else(closed)?;
        let mut draft = Draft::new(snapshot.clone(), self.0.workers);
        let clock = self.clock(snapshot);
        (draft.present, draft.snapshot.is_clock_manual) = (clock.into(), clock == Clock::Manual);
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
        while let Some(Holder { thread, handle, .. }) = &*writing {
            if let (Some(own), Some(other)) = (&self.1, handle)
                && *thread == thread::current().id()
                && !Arc::ptr_eq(own, other)
            {
                return Err(misuse("this thread is in a transaction through another connect")
                    .with_hint("Write through that one, or end its transaction first."));
            }
            self.0.published.lock().as_ref().ok_or_else(closed)?;
            let left = timeout.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
            if left.is_zero() {
                let message = "timed out waiting for another transaction to end";
                return Err(Error::new(ErrorKind::Transaction, message));
            }
            MutexGuard::unlocked(&mut writing, || check().inspect(|()| fork::make_way()))?;
            if writing.is_some() {
                self.0.writer_left.wait_for(&mut writing, left.min(CHECK_INTERVAL));
            }
        }
        self.require_open()?;
        let (thread, handle) = (thread::current().id(), self.1.clone());
        *writing = Some(Holder { thread, handle, is_committing: false });
        Ok(Writer(self.clone(), Generation::current()))
    }

    /// A feed of the committed view `name`.
    pub(crate) fn subscribe(&self, name: &str, options: &FeedOptions) -> Result<Feed> {
        if self.1.is_some() && options.snapshot && options.since.is_none() {
            // A feed cannot mend a damaged file, so this is the time to meet one.
            self.read(|draft| draft.snapshot.stored_rows(&folded(name))?.require_readable())?;
        }
        let mut published = self.0.published.lock();
        let (snapshot, subscriptions) = published.as_mut().ok_or_else(closed)?;
        let feed = subscriptions.add(snapshot, name, options)?;
        self.1.iter().for_each(|handle| handle.feeds.lock().add(&feed));
        self.require_open().map(|()| feed)
    }
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Transaction, "the database is closed")
}

/// The right to write, until it is dropped.
pub(crate) struct Writer(Database, Generation);

impl Writer {
    /// Brings the views of `draft` up to date and makes it the last commit, unless it changed
    /// nothing or a view fails.
    pub fn commit(self, draft: Draft) -> Result<()> {
        let refreshed = draft.refreshed.iter().filter_map(|key| draft.snapshot.catalog.find(key));
        let refreshed = Vec::from_iter(refreshed.cloned());
        if draft.is_changed || draft.is_advanced {
            self.publish(draft)?;
        }
        refreshed.iter().for_each(|entry| entry.note_refresh(None));
        Ok(())
    }

    fn publish(&self, mut draft: Draft) -> Result<()> {
        if self.0.1.is_some() {
            let mut writing = self.0.0.writing.lock();
            writing
                .as_mut()
                .filter(|it| it.came_through(&self.0))
                .ok_or_else(closed)?
                .is_committing = true;
        }
        let (database, previous) = (&self.0, self.0.draft()?.snapshot);
        let finish = |draft: Draft| {
            let finished = draft.finish(&previous, database.0.reach)?;
            cancel::check().map(|()| finished)
        };
        let ((next, deltas), logged) = match database.files() {
            None => (finish(draft)?, None),
            Some(files) => draft.attempt(|mut draft| {
                draft.step()?;
                let mut record = record_of(&draft, &previous);
                let (next, deltas) = finish(draft)?;
                let logged = files.commit(record.as_deref_mut(), &next)?;
                Ok(((next, deltas), Some(logged)))
            })?,
        };
        let (tail, is_checkpoint_sooner) = logged.unzip();
        let trails = next.trails.clone();
        let redefined = (!next.catalog.is_same_as(&previous.catalog)).then(|| next.clone());
        let mut published = database.0.published.lock();
        let (current, subscriptions) = published.as_mut().ok_or_else(closed)?;
        redefined.iter().for_each(|next| subscriptions.retain(&next.catalog));
        let overfull = subscriptions.publish(&deltas);
        // `previous` keeps what only the old version held, so readers need not wait for its freeing.
        *current = next;
        drop((published, tail));
        if is_checkpoint_sooner == Some(true) {
            // The commit stands even if no thread can be started.
            _ = database.checkpoint_when_due();
        }
        previous.trails.cancel_unless_in(&trails);
        overfull.iter().for_each(|feed| feed.shrink(database.0.workers));
        redefined.map_or(Ok(()), |next| database.start_jobs(&next))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.1.is_current() {
            self.0.release_writing(|_| true);
        }
    }
}
