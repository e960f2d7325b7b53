//! The shared part of a database: the last commit, the right to write, and the open feeds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use everview_circuit::Circuit;
use everview_expr::{Error, ErrorKind, Result};
use everview_store::Workers;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::catalog::Catalog;
use crate::draft::Draft;
use crate::feed::Subscriptions;
use crate::{Connection, Feed};

/// Called now and then during a wait for another writer. An error ends the wait.
pub(crate) type WaitCheck = fn() -> Result<()>;

/// How a database is opened.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The most threads that one statement uses; by default, one for each core.
    pub threads: Option<usize>,
}

/// The whole database at one version. Cloning it copies a few pointers.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    pub version: u64,
    pub catalog: Catalog,
    pub circuit: Circuit,
    /// How many views have ever been created.
    pub views_created: u64,
}

/// An in-memory database. Clones are handles to the same one.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    workers: Workers,
    /// `None` once closed. Feeds share the lock so that each sees a commit wholly or not at all.
    published: Mutex<Option<(Snapshot, Subscriptions)>>,
    writing: Mutex<bool>,
    writer_left: Condvar,
}

impl Database {
    /// Opens an empty database.
    pub fn open(options: Options) -> Result<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = options.threads.unwrap_or_else(cores);
        if threads == 0 {
            return Err(Error::plan("threads must be at least 1"));
        }
        Ok(Self(Arc::new(Shared {
            workers: Workers::new(threads),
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
        self.0.published.lock().as_ref().map_or(0, |(snapshot, _)| snapshot.version)
    }

    /// Frees the data and ends the feeds. Open transactions can no longer commit.
    pub fn close(&self) {
        let published = self.0.published.lock().take();
        drop(published);
        let _writing = self.0.writing.lock();
        self.0.writer_left.notify_all();
    }

    /// A draft that starts from the last commit.
    pub(crate) fn draft(&self) -> Result<Draft> {
        let published = self.0.published.lock();
        let (snapshot, _) = published.as_ref().ok_or_else(closed)?;
        Ok(Draft::new(snapshot.clone(), self.0.workers))
    }

    /// Waits until nobody else is writing.
    pub(crate) fn lock_for_writing(
        &self,
        timeout: Option<Duration>,
        check: WaitCheck,
    ) -> Result<Writer> {
        const CHECK_INTERVAL: Duration = Duration::from_millis(50);
        let mut writing = self.0.writing.lock();
        let started = Instant::now();
        while *writing {
            self.0.published.lock().as_ref().ok_or_else(closed)?;
            let left = timeout.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
            if left.is_zero() {
                let message = "timed out waiting for another transaction to end";
                return Err(Error::new(ErrorKind::Transaction, message));
            }
            MutexGuard::unlocked(&mut writing, check)?;
            if *writing {
                self.0.writer_left.wait_for(&mut writing, left.min(CHECK_INTERVAL));
            }
        }
        *writing = true;
        Ok(Writer(self.clone()))
    }

    /// A feed of the committed view `name`.
    pub(crate) fn subscribe(&self, name: &str, with_rows: bool) -> Result<Feed> {
        let mut published = self.0.published.lock();
        let (snapshot, subscriptions) = published.as_mut().ok_or_else(closed)?;
        subscriptions.add(snapshot, name, with_rows)
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Transaction, "the database is closed")
}

/// The right to write, until it is dropped.
pub(crate) struct Writer(Database);

impl Writer {
    /// Brings the views of `draft` up to date and makes it the last commit, unless it changed
    /// nothing or a view fails.
    pub fn commit(self, mut draft: Draft) -> Result<()> {
        if !draft.is_changed {
            return Ok(());
        }
        draft.step()?;
        draft.snapshot.circuit.require_no_failure()?;
        draft.snapshot.version += 1;
        let mut published = self.0.0.published.lock();
        let (current, subscriptions) = published.as_mut().ok_or_else(closed)?;
        subscriptions.publish(current, &draft)?;
        let superseded = std::mem::replace(current, draft.snapshot);
        // Freeing what only the old version held can take a while, and readers need not wait.
        drop(published);
        drop(superseded);
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        *self.0.0.writing.lock() = false;
        self.0.0.writer_left.notify_one();
    }
}
