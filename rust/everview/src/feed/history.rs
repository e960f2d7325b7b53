//! The changes of the latest commits, from which a feed can resume and a commit can be reverted.

use std::sync::{Arc, OnceLock};

use everview_expr::{Error, Result};
use everview_store::Workers;

use crate::Data;
use crate::catalog::Entry;
use crate::feed::delta::{Delta, Rows, require_room_for_weights};
use crate::sharded::Spool;
use crate::snapshot::Snapshot;

/// How much is remembered.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub commits: usize,
    pub bytes: usize,
}

pub(crate) struct Commit {
    pub version: u64,
    pub deltas: Vec<Delta>,
    /// The tables and views whose change was too large to keep.
    pub forgotten: Vec<Arc<Entry>>,
    /// The `deltas` as the first checkpoint wrote them, so that later ones need not.
    pub stowed: OnceLock<Vec<Spool>>,
}

impl Commit {
    pub fn new(version: u64, deltas: Vec<Delta>, forgotten: Vec<Arc<Entry>>) -> Self {
        Self { version, deltas, forgotten, stowed: OnceLock::new() }
    }

    fn bytes(&self) -> usize {
        self.deltas.iter().map(|delta| delta.bytes).sum()
    }
}

/// Consecutive commits, up to the last.
#[derive(Clone, Default)]
pub(crate) struct History {
    pub commits: imbl::Vector<Arc<Commit>>,
    bytes: usize,
}

impl History {
    /// Adds a commit. One large change is left out rather than let it push out all others.
    pub fn add(&mut self, version: u64, mut deltas: Vec<Delta>, reach: Reach) {
        let large = deltas.extract_if(.., |delta| delta.bytes > reach.bytes / 2);
        let forgotten = large.map(|delta| delta.entry).collect();
        self.push(Commit::new(version, deltas, forgotten), reach);
    }

    /// Replaces each commit by one that takes no more memory.
    pub fn rewrite(&mut self, rewrite: impl Fn(&Commit) -> Commit) {
        self.commits = self.commits.iter().map(|commit| Arc::new(rewrite(commit))).collect();
        self.bytes = self.commits.iter().map(|commit| commit.bytes()).sum();
    }

    pub fn push(&mut self, commit: Commit, reach: Reach) {
        self.bytes += commit.bytes();
        self.commits.push_back(Arc::new(commit));
        while self.commits.len() > reach.commits || self.bytes > reach.bytes {
            self.bytes -= self.commits.pop_front().map_or(self.bytes, |oldest| oldest.bytes());
        }
    }
}

pub(crate) fn forgotten(version: u64) -> Error {
    Error::limit(format!("the history no longer has the changes of commit {version}")).with_hint(
        "It keeps as many commits as connect(history=…) says, unless they are very large.",
    )
}

impl Snapshot {
    /// The commits after `version`.
    pub fn commits_after(&self, version: u64) -> Result<impl Iterator<Item = &Arc<Commit>>> {
        let commits = &self.history.commits;
        let Some(count) = self.version.checked_sub(version) else {
            return Err(no_commit(version, self.version));
        };
        let older =
            (commits.len() as u64).checked_sub(count).ok_or_else(|| forgotten(version + 1))?;
        Ok(commits.iter().skip(older as usize))
    }

    /// What each commit after `version` did to the stored rows of the table or view `entry`.
    pub fn deltas_after(&self, entry: &Arc<Entry>, version: u64) -> Result<Vec<Delta>> {
        let is_it = |other: &Entry| other.id == entry.id;
        let mut deltas = Vec::new();
        for commit in self.commits_after(version)? {
            if commit.forgotten.iter().any(|other| is_it(other)) {
                return Err(forgotten(commit.version));
            }
            let mut changed = commit.deltas.iter().map(|it| &it.entry).chain(&commit.forgotten);
            if entry.view.is_some()
                && changed.any(|it| it.key == entry.key && it.view.is_some() && !is_it(it))
            {
                return Err(Error::limit(format!(
                    "view \"{}\" has been dropped and defined again since commit {version}",
                    entry.source.name
                ))
                .with_hint("Subscribe with a snapshot."));
            }
            deltas.extend(commit.deltas.iter().filter(|delta| is_it(&delta.entry)).cloned());
        }
        Ok(deltas)
    }

    /// The net change of the stored rows of the view `name` since the commit `version`.
    pub fn changes(&self, name: &str, version: u64) -> Result<Data> {
        let entry = self.catalog.get(name)?;
        require_room_for_weights(entry)?;
        let deltas = self.deltas_after(entry, version)?;
        match deltas.split_first() {
            Some((first, later)) => first.merged(later, Workers::ONE)?.export(),
            None => Delta::new(self.version, entry, Rows::Sum(Spool::default())).export(),
        }
    }
}

pub(crate) fn no_commit(version: u64, last: u64) -> Error {
    Error::plan(format!("there is no commit {version}; the last is {last}"))
}
