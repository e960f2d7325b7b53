//! Feeds: what each commit did to a view, queued for a reader.

pub(crate) mod delta;
pub(crate) mod history;

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use everview_expr::{Error, ErrorKind, Result, cancel};
use everview_store::Workers;
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use crate::Data;
use crate::catalog::Catalog;
use crate::feed::delta::{Delta, require_room_for_weights};
use crate::snapshot::Snapshot;

/// Where a feed begins, and how far its reader may fall behind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FeedOptions {
    /// Begin with the view's rows, unless `since` is given.
    pub snapshot: bool,
    /// Begin with the commits after this one.
    pub since: Option<u64>,
    /// The bytes of unread changes past which they are merged. If they still do not fit, it fails.
    pub max_pending: usize,
}

impl Default for FeedOptions {
    fn default() -> Self {
        Self { snapshot: true, since: None, max_pending: 256_000_000 }
    }
}

/// The changes of one view, one for each commit that changed it.
pub struct Feed(Arc<Channel>);

pub(crate) struct Channel {
    max_pending: usize,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// What it began with. The view or the history holds that anyway, so it is not counted.
    opening: VecDeque<Delta>,
    deltas: VecDeque<Delta>,
    bytes: usize,
    /// What the last merge left, if none of that has been read.
    merged_bytes: usize,
    /// That of the last change taken.
    version: u64,
    has_ended: bool,
    failure: Option<Error>,
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.opening.is_empty() && self.deltas.is_empty()
    }

    fn pop(&mut self) -> Option<Delta> {
        self.opening.pop_front().or_else(|| {
            self.merged_bytes = 0;
            self.deltas.pop_front().inspect(|delta| self.bytes -= delta.bytes)
        })
    }
}

impl Feed {
    /// The next change, waiting up to `timeout` for one: the view's columns, then `_weight`, with
    /// each row once. It is empty only if all that changed is the view's columns.
    pub fn poll(&self, timeout: Duration) -> Result<Option<Data>> {
        Ok(self.offer(timeout)?.map(|(change, offer)| {
            offer.accept();
            change
        }))
    }

    /// Like [`poll`](Self::poll), for a caller who may yet fail to hand the change on.
    #[doc(hidden)]
    pub fn offer(&self, timeout: Duration) -> Result<Option<(Data, Offer<'_>)>> {
        loop {
            if !timeout.is_zero() {
                self.wait(timeout);
            }
            let mut queue = self.0.queue.lock();
            let Some(delta) = queue.pop() else {
                return queue.failure.clone().map_or(Ok(None), Err);
            };
            drop(queue);
            let (change, has_new_columns) = (delta.export(), delta.has_new_columns);
            let mut offer = Offer(&self.0, Some(delta));
            match change? {
                change if change.rows() > 0 || has_new_columns => return Ok(Some((change, offer))),
                _ => offer.1 = None,
            }
        }
    }

    /// Waits up to `timeout` until there may be a change or there will be none, and says whether
    /// that is so. It takes nothing.
    pub fn wait(&self, timeout: Duration) -> bool {
        let idle = |queue: &mut Queue| queue.is_empty() && !queue.has_ended;
        let mut queue = self.0.queue.lock();
        self.0.changed.wait_while_for(&mut queue, idle, timeout);
        !idle(&mut queue)
    }

    /// The commit of the last change taken or, before any, the one that the feed began at.
    pub fn version(&self) -> u64 {
        self.0.queue.lock().version
    }

    /// Whether it will give no more changes: it was closed, or its view or database is gone and
    /// all earlier changes have been taken.
    pub fn is_closed(&self) -> bool {
        let queue = self.0.queue.lock();
        queue.has_ended && queue.is_empty() && queue.failure.is_none()
    }

    /// [Gathers](Delta::gathered) what it begins with. Nobody has read it yet.
    pub(crate) fn gather(&self, workers: Workers) -> Result<()> {
        let opening = self.0.queue.lock().opening.clone();
        let gathered =
            opening.iter().map(|delta| delta.gathered(workers)).collect::<Result<_>>()?;
        self.0.queue.lock().opening = gathered;
        Ok(())
    }

    /// Drops the changes not yet taken, and takes no more.
    pub fn close(&self) {
        let mut queue = self.0.queue.lock();
        *queue = Queue { version: queue.version, has_ended: true, ..Queue::default() };
        self.0.changed.notify_all();
    }
}

/// A change that goes back to its feed unless it is accepted.
#[doc(hidden)]
pub struct Offer<'a>(&'a Channel, Option<Delta>);

impl Offer<'_> {
    /// Counts the change as taken.
    pub fn accept(mut self) {
        self.1.take().inspect(|delta| self.0.queue.lock().version = delta.version);
    }
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        self.1.take().into_iter().for_each(|delta| self.0.queue.lock().opening.push_front(delta));
    }
}

impl Channel {
    fn end(&self) {
        self.queue.lock().has_ended = true;
        self.changed.notify_all();
    }

    /// Queues `delta`, and says whether the feed is still open.
    fn send(self: Arc<Self>, delta: &Delta, overfull: &mut Vec<Arc<Self>>) -> bool {
        let mut queue = self.queue.lock();
        if queue.has_ended {
            return false;
        }
        queue.bytes += delta.bytes;
        queue.deltas.push_back(delta.clone());
        self.changed.notify_all();
        // Some slack, or a queue that just fits would be merged again at every commit.
        if queue.bytes
            > self.max_pending.max(queue.merged_bytes.saturating_add(self.max_pending / 8))
        {
            overfull.push(self.clone());
        }
        true
    }

    /// Merges the unread changes into one for each set of columns that the view has had, and fails the
    /// feed if those are still too large.
    pub fn shrink(&self, workers: Workers) {
        let mut queue = self.queue.lock();
        let deltas = Vec::from(std::mem::take(&mut queue.deltas));
        let Some(first) = deltas.first() else { return };
        let too_large = || {
            let (view, most) = (&first.entry.source.name, self.max_pending);
            Error::limit(format!(
                "the unread changes of view \"{view}\" exceed max_pending, {most} bytes"
            ))
            .with_hint("Subscribe again, and read sooner or allow more.")
        };
        let runs = deltas.chunk_by(|_, next| !next.has_new_columns);
        let merge = || runs.map(|run| run[0].merged(&run[1..], workers)).collect();
        // A signal's handler must not run here: it might poll this feed, and wait for itself.
        let merged: Result<VecDeque<_>> = cancel::polling(|| false, merge);
        let fitting = |merged: VecDeque<Delta>| {
            let bytes = merged.iter().map(|delta| delta.bytes).sum();
            (bytes <= self.max_pending).then_some((merged, bytes)).ok_or_else(too_large)
        };
        match merged.and_then(fitting) {
            Err(error) if error.kind() == ErrorKind::Cancelled => queue.deltas = deltas.into(),
            Ok((merged, bytes)) => {
                (queue.deltas, queue.bytes, queue.merged_bytes) = (merged, bytes, bytes);
            }
            Err(error) => (queue.failure, queue.has_ended) = (Some(error), true),
        }
    }
}

/// Feeds that end when this is dropped.
#[derive(Default)]
pub(crate) struct Subscribers(Vec<Weak<Channel>>);

impl Subscribers {
    pub fn add(&mut self, feed: &Feed) {
        self.0.retain(|channel| channel.strong_count() > 0);
        self.0.push(Arc::downgrade(&feed.0));
    }
}

impl Drop for Subscribers {
    fn drop(&mut self) {
        self.0.iter().filter_map(Weak::upgrade).for_each(|channel| channel.end());
    }
}

/// The feeds of every view that has any, by the view's folded name and id.
#[derive(Default)]
pub(crate) struct Subscriptions(HashMap<u64, (Arc<str>, Subscribers)>);

impl Subscriptions {
    /// A feed of the view `name` that goes on from `snapshot`, the last commit.
    pub fn add(&mut self, snapshot: &Snapshot, name: &str, options: &FeedOptions) -> Result<Feed> {
        let entry = snapshot.catalog.get(name)?;
        require_room_for_weights(entry)?;
        let opening = match options.since {
            Some(since) => snapshot.deltas_after(entry, since)?,
            None if options.snapshot => {
                vec![Delta::adding(snapshot.version, entry, snapshot.stored_rows(&entry.key)?)]
            }
            None => Vec::new(),
        };
        let version = options.since.unwrap_or(snapshot.version);
        let queue = Mutex::new(Queue { opening: opening.into(), version, ..Queue::default() });
        let channel =
            Arc::new(Channel { max_pending: options.max_pending, queue, changed: Condvar::new() });
        let none_yet = || (entry.key.clone(), Subscribers::default());
        let feed = Feed(channel);
        self.0.entry(entry.id).or_insert_with(none_yet).1.add(&feed);
        Ok(feed)
    }

    /// The ids of the views that have feeds.
    pub fn views(&self) -> Vec<u64> {
        self.0.iter().filter(|(_, (_, feeds))| !feeds.0.is_empty()).map(|(id, _)| *id).collect()
    }

    /// Queues a commit's `deltas`, and gives the feeds that must now [shrink](Channel::shrink).
    pub fn publish(&mut self, deltas: &[Delta]) -> Vec<Arc<Channel>> {
        let mut overfull = Vec::new();
        for delta in deltas {
            if let Some((_, feeds)) = self.0.get_mut(&delta.entry.id) {
                feeds.0.retain(|feed| feed.upgrade().is_some_and(|f| f.send(delta, &mut overfull)));
            }
        }
        overfull
    }

    /// Ends the feeds of the views that `catalog` no longer has.
    pub fn retain(&mut self, catalog: &Catalog) {
        let id_of = |key: &str| Some(catalog.find(key)?.id);
        self.0.retain(|id, (key, _)| id_of(key) == Some(*id));
    }
}
