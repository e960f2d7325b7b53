//! The right to write, which one transaction has at a time, and the commit that ends it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use everview_expr::cancel::{self, CHECK_INTERVAL};
use everview_expr::{Error, ErrorKind, Result};
use parking_lot::MutexGuard;

use super::{Database, closed};
use crate::draft::Draft;
use crate::durable::{Handle, record_of};
use crate::feed::delta::Delta;
use crate::fork::{self, Generation};
use crate::transaction::misuse;

/// Called now and then during a wait for another writer. An error ends the wait.
pub(crate) type WaitCheck = fn() -> Result<()>;

/// Who has the right to write.
pub(super) struct Holder {
    thread: ThreadId,
    handle: Option<Arc<Handle>>,
    /// Until then, closing its handle takes the right away.
    is_committing: bool,
}

impl Holder {
    fn came_through(&self, database: &Database) -> bool {
        self.handle.as_ref().map(Arc::as_ptr) == database.handle.as_ref().map(Arc::as_ptr)
    }
}

impl Database {
    /// Waits until nobody else is writing.
    pub(crate) fn lock_for_writing(
        &self,
        timeout: Option<Duration>,
        check: WaitCheck,
    ) -> Result<Writer> {
        self.require_own_process()?;
        let mut writing = self.shared.writing.lock();
        let started = Instant::now();
        while let Some(Holder { thread, handle, .. }) = &*writing {
            if let (Some(own), Some(other)) = (&self.handle, handle)
                && *thread == thread::current().id()
                && !Arc::ptr_eq(own, other)
            {
                return Err(misuse("this thread is in a transaction through another connect")
                    .with_hint("Write through that one, or end its transaction first."));
            }
            self.shared.published.lock().as_ref().ok_or_else(closed)?;
            let left = timeout.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
            if left.is_zero() {
                let message = "timed out waiting for another transaction to end";
                return Err(Error::new(ErrorKind::Transaction, message));
            }
            MutexGuard::unlocked(&mut writing, || check().inspect(|()| fork::make_way()))?;
            if writing.is_some() {
                self.shared.writer_left.wait_for(&mut writing, left.min(CHECK_INTERVAL));
            }
        }
        self.require_open()?;
        let (thread, handle) = (thread::current().id(), self.handle.clone());
        *writing = Some(Holder { thread, handle, is_committing: false });
        Ok(Writer { database: self.clone(), generation: Generation::current() })
    }

    /// Takes the right to write from a transaction whose handle has been closed.
    pub(super) fn revoke_writing(&self) {
        self.release_writing(|holder| holder.handle.is_some() && !holder.is_committing);
    }

    /// Frees the right to write if it was taken through this handle, and its holder `is_done`.
    fn release_writing(&self, is_done: impl FnOnce(&Holder) -> bool) {
        self.shared.writing.lock().take_if(|holder| holder.came_through(self) && is_done(holder));
        self.shared.writer_left.notify_one();
    }
}

/// The right to write, until it is dropped.
pub(crate) struct Writer {
    database: Database,
    generation: Generation,
}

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
        if self.database.handle.is_some() {
            let mut writing = self.database.shared.writing.lock();
            writing
                .as_mut()
                .filter(|it| it.came_through(&self.database))
                .ok_or_else(closed)?
                .is_committing = true;
        }
        let (database, previous) = (&self.database, self.database.draft()?.snapshot);
        let finish = |draft: Draft| {
            draft.snapshot.circuit.require_whole()?;
            let (next, mut deltas) = draft.finish(&previous, database.shared.reach)?;
            if database.is_on_cluster() {
                self.gather_for_feeds(&mut deltas)?;
            }
            cancel::check().map(|()| (next, deltas))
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
        let mut published = database.shared.published.lock();
        let (current, subscriptions) = published.as_mut().ok_or_else(closed)?;
        redefined.iter().for_each(|next| subscriptions.retain(&next.catalog));
        database.shared.version.store(next.version, Ordering::Release);
        let overfull = subscriptions.publish(&deltas);
        // `previous` keeps what only the old version held, so readers need not wait for its freeing.
        *current = next;
        drop((published, tail));
        if is_checkpoint_sooner == Some(true) {
            // The commit stands even if no thread can be started.
            _ = database.checkpoint_when_due();
        }
        previous.trails.cancel_unless_in(&trails);
        overfull.iter().for_each(|feed| feed.shrink(database.shared.workers));
        redefined.map_or(Ok(()), |next| database.start_jobs(&next))
    }

    /// A feed outlives any worker, so its changes come to the driver before they are committed.
    fn gather_for_feeds(&self, deltas: &mut [Delta]) -> Result<()> {
        let followed = self.database.shared.published.lock().as_ref().ok_or_else(closed)?.1.views();
        for delta in deltas.iter_mut().filter(|delta| followed.contains(&delta.entry.id)) {
            *delta = delta.gathered(self.database.shared.workers)?;
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.generation.is_current() {
            self.database.release_writing(|_| true);
        }
    }
}
