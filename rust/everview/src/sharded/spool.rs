//! A change or a result, of which some rows may be here and others on the workers.
//!
//! Workers hand few rows to the driver, so that the log, the history and the feeds of a small
//! commit need no further call. Many stay where they were made.

use std::sync::Arc;

use everview_expr::{Expr, Result};
use everview_store::{self as store, Batch, Workers};
use serde::{Deserialize, Serialize};

use super::Transform;
use crate::cluster::{Cluster, Procedures, SentBatch, Site, Slot, next_load};

/// The most bytes that a worker hands to the driver unasked.
const FEW_BYTES: usize = 64 << 10;
/// More parts than this are made one.
const MOST_PARTS: usize = 32;

/// What rows are dealt to the workers by.
pub(super) type Key = Arc<[Expr]>;

/// Weighted rows with the same columns. Those on the workers are in order of rank.
#[derive(Clone, Default)]
pub(crate) struct Spool {
    pub(super) here: store::Spool,
    pub(super) there: Option<Arc<Parts>>,
}

#[derive(Clone)]
pub(super) struct Parts {
    pub cluster: Cluster,
    pub slots: Vec<Slot<store::Spool>>,
    /// Set if every row is on the worker that this key names.
    pub key: Option<Key>,
    size: Size,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Size {
    entries: usize,
    bytes: usize,
    is_weighted: bool,
}

impl Size {
    fn add(&mut self, other: Self) {
        self.entries += other.entries;
        self.bytes += other.bytes;
        self.is_weighted |= other.is_weighted;
    }
}

/// One worker's rows of a spool, as the argument of a procedure.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Share {
    given: Vec<SentBatch>,
    kept: Vec<Slot<store::Spool>>,
}

/// One worker's rows of a spool, as the answer of a procedure.
#[derive(Serialize, Deserialize)]
pub(super) struct Made {
    /// The same rows, if they are few.
    given: Option<Vec<SentBatch>>,
    kept: Size,
}

impl Site {
    pub(super) fn rows_of(&self, Share { given, kept }: Share) -> Result<store::Spool> {
        let mut rows = store::Spool::default();
        kept.iter().try_for_each(|slot| rows.append(self.get(slot)?, self.workers))?;
        given.into_iter().try_for_each(|SentBatch(batch)| rows.push(batch, self.workers))?;
        rows.coalesced(self.workers)
    }

    /// Keeps `rows` in `slot`, and hands them to the driver too if they are few.
    pub(super) fn hand_over(
        &self,
        slot: &Slot<store::Spool>,
        mut rows: store::Spool,
    ) -> Result<Made> {
        let given = match rows.bytes() <= FEW_BYTES {
            true => Some(Vec::from_iter(rows.clone().whole()?.map(SentBatch))),
            false => rows.settle(self.workers).map(|()| None)?,
        };
        let (entries, bytes, is_weighted) = (rows.entries(), rows.bytes(), rows.is_weighted());
        self.put(slot, rows);
        Ok(Made { given, kept: Size { entries, bytes, is_weighted } })
    }
}

impl From<store::Spool> for Spool {
    fn from(here: store::Spool) -> Self {
        Self { here, there: None }
    }
}

impl From<Batch> for Spool {
    fn from(rows: Batch) -> Self {
        store::Spool::from(rows).into()
    }
}

/// Writing.
impl Spool {
    /// What the workers have `made` in `slot`, where its rows are dealt by `key` if there is one.
    pub(super) fn made(
        cluster: &Cluster,
        slot: Slot<store::Spool>,
        key: Option<Key>,
        made: impl IntoIterator<Item = Made>,
    ) -> Result<Self> {
        let (mut shares, mut size) = (Vec::new(), Size::default());
        for made in made {
            shares.push(made.given);
            size.add(made.kept);
        }
        // Taking only some shares would put them out of order, which decides between equal keys.
        let Some(given) = shares.into_iter().collect::<Option<Vec<_>>>() else {
            let parts = Parts { cluster: cluster.clone(), slots: vec![slot], key, size };
            return Ok(Self { here: store::Spool::default(), there: Some(Arc::new(parts)) });
        };
        let given = Vec::from_iter(given.into_iter().flatten().map(|SentBatch(batch)| batch));
        Ok(Batch::concat(given)?.map(Self::from).unwrap_or_default())
    }

    /// Adds all of `other`.
    pub fn append(&mut self, other: Self, workers: Workers) -> Result<()> {
        self.here.append(other.here, workers)?;
        self.add_parts(other.there);
        if self.there.as_ref().is_some_and(|parts| parts.slots.len() > MOST_PARTS) {
            let parts = Self { here: store::Spool::default(), there: self.there.take() };
            self.append(parts.transformed(Transform::Same, workers)?, workers)?;
        }
        Ok(())
    }

    /// Adds all of `other`, and merges nothing.
    pub fn absorb(&mut self, other: Self) {
        self.here.absorb(other.here);
        self.add_parts(other.there);
    }

    fn add_parts(&mut self, added: Option<Arc<Parts>>) {
        match (&mut self.there, added) {
            (Some(own), Some(added)) => {
                let own = Arc::make_mut(own);
                own.slots.extend_from_slice(&added.slots);
                own.key.take_if(|key| added.key.as_ref() != Some(key));
                own.size.add(added.size);
            }
            (own, added) => *own = own.take().or(added),
        }
    }

    /// Makes it ready to be kept for long, as its parts on the workers are already.
    pub fn settle(&mut self, workers: Workers) -> Result<()> {
        self.here.settle(workers)
    }

    /// Makes it ready to be saved many times and written once.
    pub fn stow(&mut self, workers: Workers) -> Result<()> {
        self.here.stow(workers)
    }

    /// The same entries, with those here as one batch if they are few.
    pub fn coalesced(self, workers: Workers) -> Result<Self> {
        Ok(Self { here: self.here.coalesced(workers)?, there: self.there })
    }
}

/// Reading.
impl Spool {
    fn size_there(&self) -> Size {
        self.there.as_ref().map(|parts| parts.size).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.here.is_empty() && self.there.is_none()
    }

    /// The number of entries, whatever their weights.
    pub fn entries(&self) -> usize {
        self.here.entries() + self.size_there().entries
    }

    /// The size of its rows, wherever they are.
    pub fn bytes(&self) -> usize {
        self.here.bytes() + self.size_there().bytes
    }

    /// The number of batches here.
    pub fn parts(&self) -> usize {
        self.here.parts()
    }

    /// Whether some weight is not one.
    pub fn is_weighted(&self) -> bool {
        self.here.is_weighted() || self.size_there().is_weighted
    }

    /// The rows that arrive and those that leave, together.
    pub fn copies(&self) -> Result<u64> {
        let Some(parts) = &self.there else { return self.here.copies() };
        let there = parts.cluster.all(copies, parts.slots.clone())?;
        Ok(there.into_iter().fold(self.here.copies()?, u64::saturating_add))
    }

    /// The batches, each fetched when it is asked for.
    pub fn batches(&self) -> impl Iterator<Item = Result<Batch>> {
        let there = self.there.iter().flat_map(|parts| {
            let Parts { cluster, slots, .. } = &**parts;
            fetched(cluster, |rank, from| cluster.one(rank, fetch, (slots.clone(), from)))
        });
        self.here.batches().chain(there)
    }

    /// All of it in this process.
    pub fn gathered(self) -> Result<store::Spool> {
        match &self.there {
            Some(parts) => store::Spool::of(self.batches(), parts.cluster.own_workers()),
            None => Ok(self.here),
        }
    }

    /// The share of each worker when the rows are dealt by `key`.
    pub(super) fn shares(&self, cluster: &Cluster, key: &Key) -> Result<Vec<Share>> {
        let (count, workers) = (cluster.count(), cluster.own_workers());
        let mut placed = self.clone();
        if placed.there.as_ref().is_some_and(|parts| parts.key.as_ref() != Some(key)) {
            let parts = Self { here: store::Spool::default(), there: placed.there.take() };
            placed.append(parts.transformed(Transform::Dealt(key.clone()), workers)?, workers)?;
        }
        let mut kept = placed.there.map(|parts| parts.slots.clone()).unwrap_or_default();
        let batches = placed.here.batches().flat_map(|rows| match rows {
            Ok(rows) => rows.chunks().into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        let mut batches = batches.peekable();
        loop {
            let load = next_load(&mut batches)?.into_iter().map(|SentBatch(batch)| batch);
            let dealt = store::Spool::from(Vec::from_iter(load)).dealt(key, count, Workers::ONE)?;
            // Many rows are left for each worker to join, which all do at once.
            let given = dealt.into_iter().map(|rows| {
                rows.coalesced(workers)?.batches().map(|it| it.map(SentBatch)).collect()
            });
            let given = given.collect::<Result<Vec<Vec<_>>>>()?.into_iter();
            if batches.peek().is_none() {
                return Ok(given.map(|given| Share { given, kept: kept.clone() }).collect());
            }
            let slot = cluster.slot();
            cluster.each(keep, given.map(|given| (slot.clone(), given)))?;
            kept.push(slot);
        }
    }

    /// The share of each worker if it does not matter where a row goes.
    pub(super) fn shares_anywhere(&self, cluster: &Cluster) -> Result<Vec<Share>> {
        let here = Self::from(self.here.clone()).shares(cluster, &Key::default())?;
        let kept = self.there.iter().flat_map(|parts| parts.slots.iter().cloned());
        let with_parts = |mut share: Share| {
            share.kept.extend(kept.clone());
            share
        };
        Ok(here.into_iter().map(with_parts).collect())
    }
}

/// The batches of every worker in turn. `fetch` gives some of one worker's from a position on, or
/// none at their end.
pub(super) fn fetched(
    cluster: &Cluster,
    fetch: impl Fn(usize, usize) -> Result<Vec<SentBatch>>,
) -> impl Iterator<Item = Result<Batch>> {
    let (mut ranks, mut position, mut load) = (0..cluster.count(), 0, Vec::new().into_iter());
    std::iter::from_fn(move || {
        loop {
            if let Some(SentBatch(batch)) = load.next() {
                return Some(Ok(batch));
            }
            match fetch(ranks.clone().next()?, position) {
                Ok(next) if next.is_empty() => (ranks.start, position) = (ranks.start + 1, 0),
                Ok(next) => (position, load) = (position + next.len(), next.into_iter()),
                Err(error) => {
                    ranks = 0..0;
                    return Some(Err(error));
                }
            }
        }
    })
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(keep).add(copies).add(fetch);
}

fn keep(site: &Site, (slot, given): (Slot<store::Spool>, Vec<SentBatch>)) -> Result<()> {
    let mut rows = site.rows_of(Share { given, kept: Vec::new() })?;
    rows.stow(site.workers).map(|()| site.put(&slot, rows))
}

fn copies(site: &Site, slots: Vec<Slot<store::Spool>>) -> Result<u64> {
    slots.iter().try_fold(0, |sum: u64, slot| Ok(sum.saturating_add(site.get(slot)?.copies()?)))
}

fn fetch(site: &Site, (slots, from): (Vec<Slot<store::Spool>>, usize)) -> Result<Vec<SentBatch>> {
    let mut rows = store::Spool::default();
    slots.iter().try_for_each(|slot| site.get(slot).map(|part| rows.absorb(part)))?;
    next_load(&mut (from..rows.parts()).map(|part| rows.part(part)))
}
