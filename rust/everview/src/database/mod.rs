//! The shared part of a database: the last commit and the open feeds.

mod options;
mod writer;

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use everview_expr::cancel::Cancellation;
use everview_expr::{Error, ErrorKind, Result};
use everview_store::{Folder, Store, Workers};
use parking_lot::{Condvar, Mutex};

pub use self::options::Options;
use self::writer::Holder;
pub(crate) use self::writer::{WaitCheck, Writer};
use crate::background::{Background, warn_of};
use crate::catalog::folded;
use crate::clock::ticker::TICKER;
use crate::cluster::{Cluster, Link};
use crate::draft::Draft;
use crate::durable::{Files, Handle};
use crate::feed::Subscriptions;
use crate::feed::history::Reach;
use crate::fork::{self, Generation};
use crate::memory::default_limit;
use crate::sharded::Circuit;
use crate::snapshot::Snapshot;
use crate::statement::cache::StatementCache;
use crate::transaction::misuse;
use crate::{Clock, Connection, Feed, FeedOptions};

/// The most memory that the history keeps alive.
const HISTORY_BYTES: usize = 256 << 20;

/// The most memory that the driver of a cluster takes for the rows that pass through it.
const DRIVER_BYTES: usize = 256 << 20;

/// A database, in memory or in files. Clones are handles to the same one.
#[derive(Clone)]
pub struct Database {
    shared: Arc<Shared>,
    /// Its share in a database in files, which others in this process may have opened too.
    handle: Option<Arc<Handle>>,
}

/// A handle that does not keep its database open.
pub(crate) struct WeakDatabase(Weak<Shared>);

impl WeakDatabase {
    pub fn upgrade(&self) -> Option<Database> {
        self.0.upgrade().map(|shared| Database { shared, handle: None })
    }
}

struct Shared {
    /// Set if it is in files and may write them. First, so that a drop frees their lock first.
    files: OnceLock<Files>,
    workers: Workers,
    store: Store,
    /// The way to its workers, if it is on a cluster.
    link: Option<Arc<dyn Link>>,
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
    /// The last commit's version, still readable after closing. It is set while `published` is held.
    version: AtomicU64,
    writing: Mutex<Option<Holder>>,
    writer_left: Condvar,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.background.end();
        self.link.iter().for_each(|link| link.close());
    }
}

impl Database {
    /// Opens the database at `options.path`, or an empty one in memory.
    pub fn open(options: Options) -> Result<Self> {
        let opened = match &options.path {
            _ if options.clock == Some(Clock::Every(Duration::ZERO)) => {
                Err(Error::plan("the interval of the clock cannot be zero"))
            }
            Some(path) => Self::open_path(path, &options),
            None if options.read_only => Err(Error::plan("read_only needs a path")),
            None => Self::empty(&options, None),
        };
        opened.inspect_err(|_| options.cluster.iter().for_each(|link| link.close()))
    }

    /// A database of no commits, which spills to `folder` or else to a temp folder.
    pub(crate) fn empty(options: &Options, folder: Option<Arc<dyn Folder>>) -> Result<Self> {
        let threads = threads_or_all(options.threads)?;
        let (limit, link) =
            (options.memory_limit.unwrap_or_else(default_limit), options.cluster.clone());
        let store =
            Store::new(if link.is_some() { limit.min(DRIVER_BYTES) } else { limit }, folder);
        let workers = Workers::new(threads).in_store(&store);
        let cluster =
            link.clone().map(|link| Cluster::start(link, options, workers)).transpose()?;
        let circuit = Circuit::default().sibling_on(cluster.as_ref());
        let first = Snapshot { circuit, ..Snapshot::default() };
        let shared = Arc::new(Shared {
            files: OnceLock::new(),
            workers,
            store,
            reach: Reach { commits: options.history, bytes: HISTORY_BYTES },
            clock: options.clock,
            background: Arc::default(),
            statements: StatementCache::default(),
            closing: Cancellation::default(),
            process: Generation::current().0.into(),
            is_copied_by_fork: options.path.is_none() && link.is_none(),
            link,
            published: Mutex::new(Some((first, Subscriptions::default()))),
            version: AtomicU64::new(0),
            writing: Mutex::new(None),
            writer_left: Condvar::new(),
        });
        Ok(Self { shared, handle: None })
    }

    /// Makes `snapshot`, which was read from `files` if they are to be written, the last commit.
    pub(crate) fn start_from(&self, snapshot: Snapshot, files: Option<Files>) {
        let mut published = self.shared.published.lock();
        self.shared.version.store(snapshot.version, Ordering::Release);
        *published = Some((snapshot, Subscriptions::default()));
        files.into_iter().for_each(|files| _ = self.shared.files.set(files));
    }

    /// Puts `snapshot`, which has the same rows, in the place of the last commit.
    pub(crate) fn replace_last_commit(&self, snapshot: Snapshot) -> Result<()> {
        let mut published = self.shared.published.lock();
        let (last, _) = published.as_mut().ok_or_else(closed)?;
        if last.version != snapshot.version {
            return Err(Error::internal("the files do not end at the last commit"));
        }
        let former = std::mem::replace(last, snapshot);
        drop((published, former));
        Ok(())
    }

    #[doc(hidden)]
    pub fn is_on_cluster(&self) -> bool {
        self.shared.link.is_some()
    }

    /// The same database, for one of those who share it.
    pub(crate) fn through(self, handle: Arc<Handle>) -> Self {
        Self { handle: Some(handle), ..self }
    }

    pub(crate) fn files(&self) -> Option<&Files> {
        self.shared.files.get()
    }

    pub(crate) fn reach(&self) -> Reach {
        self.shared.reach
    }

    fn require_open(&self) -> Result<()> {
        self.require_own_process()?;
        if self.handle.as_ref().is_some_and(|handle| handle.is_closed()) {
            Err(closed())
        } else {
            Ok(())
        }
    }

    pub(crate) fn require_writable(&self) -> Result<()> {
        self.require_open()?;
        match self.handle.as_ref().is_some_and(|handle| handle.is_read_only) {
            true => Err(misuse("cannot write to a database that was opened read-only")),
            false => Ok(()),
        }
    }

    /// A connection with no open transaction.
    pub fn connect(&self) -> Connection {
        Connection::new(self.clone())
    }

    /// The number of the last commit, or 0 if there is none. It can be read after closing.
    pub fn version(&self) -> u64 {
        self.shared.version.load(Ordering::Acquire)
    }

    /// Frees the data and ends the feeds. Open transactions can no longer commit. A database in
    /// files writes a checkpoint, and stays open for any other that has opened it in this process.
    pub fn close(&self) {
        if self.require_own_process().is_err() {
            return;
        }
        let close = || Self { shared: self.shared.clone(), handle: None }.close_for_all();
        self.handle.as_ref().map_or_else(close, |handle| handle.close(close));
        self.revoke_writing();
    }

    fn close_for_all(&self) {
        self.shared.closing.cancel();
        if let Some(files) = self.files() {
            // The log has every commit, so a failure only makes the next opening slower.
            if let Err(error) = files.checkpoint(|| Ok(self.draft()?.snapshot)) {
                warn_of("everview::storage", "the checkpoint at closing failed", &error);
            }
            files.close();
        }
        let published = self.shared.published.lock().take();
        drop(published);
        let writing = self.shared.writing.lock();
        self.shared.writer_left.notify_all();
        drop(writing);
        self.shared.background.end_and_join();
        self.shared.store.close();
        self.shared.link.iter().for_each(|link| link.close());
    }

    /// Does `work`, which fails early if the database is closed meanwhile.
    pub(crate) fn until_closed<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let own = self.handle.as_ref().map_or(&self.shared.closing, |handle| &handle.closing);
        own.run(work).map_err(|error| match error.kind() {
            ErrorKind::Cancelled if own.is_cancelled() => closed(),
            _ => error,
        })
    }

    /// In a forked child, takes over the copy of the database or, if that is not safe, fails.
    pub(crate) fn require_own_process(&self) -> Result<()> {
        let owner = || Generation(self.shared.process.load(Ordering::Acquire));
        if owner().is_current() {
            return Ok(());
        }
        if !(self.shared.is_copied_by_fork && owner().was_left_in_order()) {
            return Err(fork::inherited("the database")
                .with_detail("It has files, or a thread was at work in it during the fork.")
                .with_hint("Connect anew in the child, or pass it the rows that it needs."));
        }
        let mut published = self.shared.published.lock();
        if owner().is_current() {
            return Ok(());
        }
        // The parent's writer, jobs and feeds have no threads here.
        *self.shared.writing.lock() = None;
        self.shared.background.forget_jobs();
        let snapshot = published.as_mut().map(|(snapshot, subscriptions)| {
            std::mem::forget(std::mem::take(subscriptions));
            snapshot.clone()
        });
        self.shared.process.store(Generation::current().0, Ordering::Release);
        drop(published);
        snapshot.map_or(Ok(()), |snapshot| self.start_jobs(&snapshot))
    }

    pub(crate) fn workers(&self) -> Workers {
        self.shared.workers
    }

    pub(crate) fn downgrade(&self) -> WeakDatabase {
        WeakDatabase(Arc::downgrade(&self.shared))
    }

    pub(crate) fn statements(&self) -> Result<&StatementCache> {
        self.require_own_process().map(|()| &self.shared.statements)
    }

    pub(crate) fn background(&self) -> &Arc<Background> {
        &self.shared.background
    }

    /// Following the system's time would, for good, expire all that a manual clock has kept.
    fn clock(&self, snapshot: &Snapshot) -> Clock {
        self.shared.clock.or(snapshot.is_clock_manual.then_some(Clock::Manual)).unwrap_or_default()
    }

    /// Starts the background jobs that the definitions in `snapshot` need.
    pub(crate) fn start_jobs(&self, snapshot: &Snapshot) -> Result<()> {
        match self.clock(snapshot) {
            Clock::Every(interval) if snapshot.uses_clock() => self.tick_every(interval)?,
            _ => self.shared.background.wake(TICKER),
        }
        if !snapshot.catalog.replacements.is_empty() {
            self.tend_replacements()?;
        }
        if snapshot.deferrals.views.is_empty() { Ok(()) } else { self.refresh_at_intervals() }
    }

    /// A draft that starts from the last commit.
    pub(crate) fn draft(&self) -> Result<Draft> {
        self.require_open()?;
        let published = self.shared.published.lock();
        let (snapshot, _) = published.as_ref().ok_or_else(closed)?;
        let mut draft = Draft::new(snapshot.clone(), self.shared.workers);
        let clock = self.clock(snapshot);
        (draft.present, draft.snapshot.is_clock_manual) = (clock.into(), clock == Clock::Manual);
        Ok(draft)
    }

    /// A feed of the committed view `name`.
    pub(crate) fn subscribe(&self, name: &str, options: &FeedOptions) -> Result<Feed> {
        if self.handle.is_some() && options.snapshot && options.since.is_none() {
            // A feed cannot mend a damaged file, so this is the time to meet one.
            self.read(|draft| draft.snapshot.stored_rows(&folded(name))?.require_readable())?;
        }
        let feed = self.outliving_workers(|| {
            let mut published = self.shared.published.lock();
            let (snapshot, subscriptions) = published.as_mut().ok_or_else(closed)?;
            let feed = subscriptions.add(snapshot, name, options)?;
            drop(published);
            if self.is_on_cluster() {
                feed.gather(self.shared.workers).map(|()| feed)
            } else {
                Ok(feed)
            }
        })?;
        self.handle.iter().for_each(|handle| handle.feeds.lock().add(&feed));
        self.require_open().map(|()| feed)
    }
}

/// So many `threads`, or else one for each core.
pub(crate) fn threads_or_all(threads: Option<usize>) -> Result<usize> {
    match threads {
        Some(0) => Err(Error::plan("threads must be at least 1")),
        Some(threads) => Ok(threads),
        None => Ok(std::thread::available_parallelism().map_or(1, usize::from)),
    }
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Transaction, "the database is closed")
}
