//! The changes of a table or view that its deferred readers have yet to take in.
//!
//! A reader holds a [`Mark`], and the changes are kept in stretches from one held mark to the next.
//! A write adds to the last stretch alone, so it costs the same under any number of readers.

use std::sync::Arc;

use everview_expr::{Error, Result};
use everview_store::Workers;

use crate::deferred::pile::Pile;
use crate::sharded::Spool;

/// A moment between two changes. Later ones are greater.
pub(crate) type Mark = u64;

/// Some changes, and the commit that made the first of them.
#[derive(Clone, Default)]
pub(crate) struct Waiting {
    pub changes: Pile,
    pub since: Option<u64>,
}

impl Waiting {
    pub fn push(&mut self, changes: &Spool, since: u64, workers: Workers) -> Result<()> {
        self.since = earlier(self.since, Some(since));
        self.changes.push(changes, workers)
    }

    fn append(&mut self, later: &Self) {
        self.since = earlier(self.since, later.since);
        self.changes.append(&later.changes);
    }

    /// The rows that arrive or leave, once those that cancel are gone.
    pub fn rows(&self, workers: Workers) -> Result<u64> {
        self.changes.net(workers)?.copies()
    }
}

pub(crate) fn earlier(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).min()
}

#[derive(Clone, Default)]
pub(crate) struct Stretch {
    /// How many hold the mark at which it begins.
    pub readers: usize,
    pub waiting: Waiting,
}

/// By the mark at which each stretch begins.
#[derive(Clone, Default)]
pub(crate) struct Backlog(pub imbl::OrdMap<Mark, Arc<Stretch>>);

impl Backlog {
    pub fn push(&mut self, changes: &Spool, since: u64, workers: Workers) -> Result<()> {
        let last = self.0.get_max().map(|(mark, _)| *mark);
        if self.stretch(last)?.waiting.since.is_none() {
            // A reader has just moved on, and left its stretch to any that lags behind it.
            for mark in Vec::from_iter(self.0.keys().copied()) {
                self.stretch(Some(mark))?.waiting.changes.tidy(workers)?;
            }
        }
        self.stretch(last)?.waiting.push(changes, since, workers)
    }

    /// Keeps all changes from `mark` on, which is held already or is the present.
    pub fn hold(&mut self, mark: Mark) {
        Arc::make_mut(self.0.entry(mark).or_default()).readers += 1;
    }

    pub fn release(&mut self, mark: Mark) -> Result<()> {
        let stretch = self.stretch(Some(mark))?;
        stretch.readers -= 1;
        if stretch.readers == 0
            && let Some(unheld) = self.0.remove(&mark)
            && let Some((&before, _)) = self.0.get_prev(&mark)
        {
            self.stretch(Some(before))?.waiting.append(&unheld.waiting);
        }
        Ok(())
    }

    pub fn has_readers(&self) -> bool {
        !self.0.is_empty()
    }

    /// The commit that made the first change after `mark`, if there is one.
    pub fn changed_since(&self, mark: Mark) -> Option<u64> {
        self.0.range(mark..).filter_map(|(_, stretch)| stretch.waiting.since).min()
    }

    /// The changes after `mark`.
    pub fn after(&self, mark: Mark) -> Waiting {
        let mut all = Waiting::default();
        self.0.range(mark..).for_each(|(_, stretch)| all.append(&stretch.waiting));
        all
    }

    fn stretch(&mut self, mark: Option<Mark>) -> Result<&mut Stretch> {
        let stretch = mark.and_then(|mark| self.0.get_mut(&mark));
        stretch.map(Arc::make_mut).ok_or_else(|| Error::internal("a backlog has lost a mark"))
    }
}
