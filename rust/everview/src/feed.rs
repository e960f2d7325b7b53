//! Feeds: what each commit did to a view, queued for a reader.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arrow_array::Int64Array;
use arrow_schema::SchemaRef;
use everview_expr::{Error, Result};
use everview_store::{Batch, Relation};
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use crate::Data;
use crate::catalog::View;
use crate::data::WEIGHT;
use crate::database::Snapshot;
use crate::difference::difference;
use crate::draft::Draft;

/// The changes of one view, one for each commit that changed it.
pub struct Feed(Arc<Channel>);

#[derive(Default)]
struct Channel {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    items: VecDeque<Item>,
    /// That of the last item taken.
    version: u64,
    has_ended: bool,
}

#[derive(Clone)]
struct Item {
    version: u64,
    schema: SchemaRef,
    rows: Rows,
}

/// Work that the reader can do is left to the reader, since writers wait while items are queued.
#[derive(Clone)]
enum Rows {
    Consolidated(Batch),
    /// The sum of some steps' changes, less the columns that only the view's order needs.
    Sum(Vec<Batch>),
    Between(Relation, Relation),
}

impl Feed {
    /// The next change, waiting up to `timeout` for one: the view's columns, then `_weight`, with
    /// each row once.
    pub fn poll(&self, timeout: Duration) -> Result<Option<Data>> {
        loop {
            let mut queue = self.0.queue.lock();
            let idle = |queue: &mut Queue| queue.items.is_empty() && !queue.has_ended;
            if !timeout.is_zero() {
                self.0.changed.wait_while_for(&mut queue, idle, timeout);
            }
            let Some(Item { version, schema, rows }) = queue.items.pop_front() else {
                return Ok(None);
            };
            drop(queue);
            let width = schema.fields().len() - 1;
            let change = match rows {
                Rows::Consolidated(change) => Some(change),
                Rows::Between(old, new) => Some(difference(&old, &new, width)?),
                Rows::Sum(mut changes) => {
                    changes.iter_mut().for_each(|change| change.columns.truncate(width));
                    Batch::concat(changes)?.map(Batch::consolidated).transpose()?
                }
            };
            if let Some(mut change) = change.filter(|change| !change.is_empty()) {
                self.0.queue.lock().version = version;
                change.columns.push(Arc::new(Int64Array::new(change.weights.clone(), None)));
                return Data::export(schema, [change]).map(Some);
            }
        }
    }

    /// The commit of the last change taken or, before any, the one that the feed began at.
    pub fn version(&self) -> u64 {
        self.0.queue.lock().version
    }

    /// Whether it will give no more changes: it was closed, or its view or database is gone and
    /// all earlier changes have been taken.
    pub fn is_closed(&self) -> bool {
        let queue = self.0.queue.lock();
        queue.has_ended && queue.items.is_empty()
    }

    /// Drops the changes not yet taken, and takes no more.
    pub fn close(&self) {
        self.0.end();
        self.0.queue.lock().items.clear();
    }
}

impl Channel {
    fn end(&self) {
        self.queue.lock().has_ended = true;
        self.changed.notify_all();
    }

    /// Queues `item`, and says whether the feed is still open.
    fn send(&self, item: Item) -> bool {
        let mut queue = self.queue.lock();
        if !queue.has_ended {
            queue.items.push_back(item);
            self.changed.notify_all();
        }
        !queue.has_ended
    }
}

/// The feeds of one view, which end when this is dropped.
#[derive(Default)]
struct Subscribers(Vec<Weak<Channel>>);

impl Drop for Subscribers {
    fn drop(&mut self) {
        self.0.iter().filter_map(Weak::upgrade).for_each(|channel| channel.end());
    }
}

/// The feeds of every view that has any, by the view's folded name.
#[derive(Default)]
pub(crate) struct Subscriptions(HashMap<Arc<str>, Subscribers>);

impl Subscriptions {
    /// A feed that begins at `snapshot`, with the view's rows first if `with_rows`.
    pub fn add(&mut self, snapshot: &Snapshot, name: &str, with_rows: bool) -> Result<Feed> {
        let entry = snapshot.catalog.get(name)?;
        let schema = entry.as_materialized()?.change_schema.clone();
        if entry.stored.iter().any(|field| field.name == WEIGHT) {
            return Err(Error::plan(format!(
                "cannot subscribe to a view with a column named \"{WEIGHT}\""
            )));
        }
        let channel = Arc::<Channel>::default();
        channel.queue.lock().version = snapshot.version;
        if with_rows {
            let rows = Rows::Between(
                Relation::new(Vec::new(), Vec::new()),
                snapshot.circuit.rows(&entry.key)?.clone(),
            );
            channel.send(Item { version: snapshot.version, schema, rows });
        }
        let subscribers = &mut self.0.entry(entry.key.clone()).or_default().0;
        subscribers.retain(|channel| channel.strong_count() > 0);
        subscribers.push(Arc::downgrade(&channel));
        Ok(Feed(channel))
    }

    /// Tells the feeds how `draft` differs from `old`.
    pub fn publish(&mut self, old: &Snapshot, draft: &Draft) -> Result<()> {
        let new = &draft.snapshot;
        let mut changes: HashMap<Arc<str>, Rows> = HashMap::default();
        for (key, change) in draft.view_changes.iter().filter(|(key, _)| self.0.contains_key(key)) {
            if let Rows::Sum(steps) = changes.entry(key.clone()).or_insert(Rows::Sum(Vec::new())) {
                steps.push(change.clone());
            }
        }
        if draft.has_altered_views {
            let id = |snapshot: &Snapshot, key: &str| {
                Some(snapshot.catalog.find(key)?.view.as_ref()?.id)
            };
            for key in self.0.keys().filter(|key| id(old, key) == id(new, key)) {
                let (before, after) = (old.circuit.rows(key)?, new.circuit.rows(key)?);
                if !before.has_layout_of(after) {
                    changes.insert(key.clone(), Rows::Between(before.clone(), after.clone()));
                }
            }
            self.0.retain(|key, _| id(old, key) == id(new, key));
        }
        for (key, rows) in changes {
            if let (Some(subscribers), Some(entry)) = (self.0.get_mut(&key), new.catalog.find(&key))
            {
                let item = item(entry.as_view()?, new.version, rows);
                subscribers
                    .0
                    .retain(|channel| channel.upgrade().is_some_and(|c| c.send(item.clone())));
            }
        }
        Ok(())
    }
}

fn item(view: &View, version: u64, rows: Rows) -> Item {
    let width = view.definition.names.len();
    let rows = match rows {
        Rows::Sum(mut steps) if steps.len() == 1 && view.definition.plan.width() == width => {
            steps[0].columns.truncate(width);
            Rows::Consolidated(steps.remove(0))
        }
        other => other,
    };
    Item { version, schema: view.change_schema.clone(), rows }
}
