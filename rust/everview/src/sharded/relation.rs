//! The rows of a table or view, here or in shards.

use std::sync::Arc;

use everview_expr::{Expr, Field, Result};
use everview_store::{self as store, Batch, Workers};
use serde::{Deserialize, Serialize};

use super::Spool;
use super::spool::{Key, Made, Share, fetched};
use crate::cluster::{Cluster, Procedures, Sent, SentBatch, Site, Slot, next_load};
use crate::difference::difference;
use crate::files;

/// A persistent bag of rows.
#[derive(Clone)]
pub(crate) struct Relation {
    /// It has no rows if there are shards.
    pub(super) here: store::Relation,
    pub(super) there: Option<Arc<Shards>>,
}

pub(super) struct Shards {
    pub cluster: Cluster,
    pub slot: Slot<store::Relation>,
    size: Size,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Size {
    rows: u64,
    entries: usize,
    bytes: usize,
}

/// The columns and the unique key.
pub(super) type Layout = Sent<(Vec<Field>, Vec<Expr>)>;

impl Site {
    pub(super) fn keep(&self, slot: &Slot<store::Relation>, rows: store::Relation) -> Size {
        let size = Size { rows: rows.rows(), entries: rows.entries(), bytes: rows.bytes() };
        self.put(slot, rows);
        size
    }
}

impl From<store::Relation> for Relation {
    fn from(here: store::Relation) -> Self {
        Self { here, there: None }
    }
}

/// Making.
impl Relation {
    /// No rows, and no key.
    pub fn new(fields: Vec<Field>) -> Self {
        store::Relation::new(fields, Vec::new()).into()
    }

    /// A version of it whose shards, of these `sizes`, are in `slot`.
    pub(super) fn kept(
        &self,
        cluster: &Cluster,
        slot: Slot<store::Relation>,
        sizes: impl IntoIterator<Item = Size>,
    ) -> Self {
        let size = sizes.into_iter().fold(Size::default(), |sum, shard| Size {
            rows: sum.rows.saturating_add(shard.rows),
            entries: sum.entries + shard.entries,
            bytes: sum.bytes + shard.bytes,
        });
        let there = Some(Arc::new(Shards { cluster: cluster.clone(), slot, size }));
        Self { here: self.here.emptied(), there }
    }

    /// Reads into memory those columns of the rows here that there is room for.
    pub fn recall_columns(&self) -> Result<()> {
        self.here.recall_columns()
    }

    /// A version of it with no rows, which is here.
    pub fn emptied(&self) -> Self {
        self.here.emptied().into()
    }

    /// A version of it with just `rows`, whose weights are positive. It is sharded if they are.
    pub fn holding(&self, rows: Spool, workers: Workers) -> Result<Self> {
        if let Some(parts) = &rows.there {
            return self.dealt_to(&parts.cluster, &rows);
        }
        let mut here = self.here.emptied();
        here.extend(rows.here, workers).map(|()| here.into())
    }

    fn dealt_to(&self, cluster: &Cluster, rows: &Spool) -> Result<Self> {
        let (slot, shares) = (cluster.slot(), rows.shares(cluster, &self.placement())?);
        let arguments = shares.into_iter().map(|share| (slot.clone(), self.layout(), share));
        let sizes = cluster.each(fill, arguments)?;
        Ok(self.kept(cluster, slot, sizes))
    }

    /// The same rows in shards, and where those are.
    pub(super) fn on(&self, cluster: &Cluster) -> Result<(Self, Slot<store::Relation>)> {
        match &self.there {
            Some(shards) => Ok((self.clone(), shards.slot.clone())),
            None => self.dealt_to(cluster, &self.spooled(cluster.own_workers())?)?.on(cluster),
        }
    }

    /// The same rows in this process.
    pub fn gathered(&self, workers: Workers) -> Result<Self> {
        self.holding(store::Spool::of(self.batches(), workers)?.into(), workers)
    }

    /// The same rows, sharded if there is a `cluster`.
    pub fn placed(self, cluster: Option<&Cluster>) -> Result<Self> {
        cluster.map_or(Ok(self.clone()), |cluster| Ok(self.on(cluster)?.0))
    }

    /// The columns `used` of the files `source`, which the workers of any `cluster` read if they
    /// can. The rows are then where they were read, so they are only for a query to scan.
    pub fn of_files(
        source: &str,
        used: Vec<Field>,
        cluster: Option<&Cluster>,
        workers: Workers,
    ) -> Result<Self> {
        if let Some(cluster) = cluster
            && let Some(source) = files::host()?.shareable(source)?
        {
            let slot = cluster.slot();
            let sizes = cluster.all(read_files, (slot.clone(), source, Sent(used.clone())))?;
            return Ok(Self::new(used).kept(cluster, slot, sizes));
        }
        files::rows(source, None, used, workers).map(Self::from)
    }

    /// The version after a consolidated `change`, which retracts only rows that are there.
    pub fn changed_by(&self, change: &Spool, workers: Workers) -> Result<Self> {
        let Some(shards) = &self.there else {
            return changed(self.here.clone(), &change.clone().gathered()?, workers)
                .map(Self::from);
        };
        let (cluster, slot) = (&shards.cluster, shards.cluster.slot());
        let shares = change.shares(cluster, &self.placement())?.into_iter();
        let sizes =
            cluster.each(apply, shares.map(|it| (slot.clone(), shards.slot.clone(), it)))?;
        Ok(self.kept(cluster, slot, sizes))
    }
}

/// Reading.
impl Relation {
    pub fn fields(&self) -> &[Field] {
        self.here.fields()
    }

    pub fn unique_key(&self) -> &[Expr] {
        self.here.unique_key()
    }

    /// Whether the two are versions of one relation, and so have the same columns.
    pub fn has_layout_of(&self, other: &Self) -> bool {
        self.here.has_layout_of(&other.here)
    }

    pub(super) fn layout(&self) -> Layout {
        Sent((self.fields().to_vec(), self.here.unique_key().to_vec()))
    }

    pub(super) fn placement(&self) -> Key {
        self.here.placement().into()
    }

    /// Its rows, unless they are sharded.
    pub fn local(&self) -> Option<&store::Relation> {
        self.there.is_none().then_some(&self.here)
    }

    /// The number of rows, counting copies.
    pub fn rows(&self) -> u64 {
        self.there.as_ref().map_or_else(|| self.here.rows(), |shards| shards.size.rows)
    }

    /// The number of stored entries, of which one may stand for many copies.
    pub fn entries(&self) -> usize {
        self.there.as_ref().map_or_else(|| self.here.entries(), |shards| shards.size.entries)
    }

    /// The size of the rows and the identity index, wherever they are.
    pub fn bytes(&self) -> usize {
        self.there.as_ref().map_or_else(|| self.here.bytes(), |shards| shards.size.bytes)
    }

    /// All the rows, each batch fetched when it is asked for.
    pub fn batches(&self) -> impl Iterator<Item = Result<Batch>> {
        let there = self.there.iter().flat_map(|shards| {
            let Shards { cluster, slot, .. } = &**shards;
            fetched(cluster, |rank, from| cluster.one(rank, fetch, (slot.clone(), from)))
        });
        self.here.batches(self.here.every_column()).chain(there)
    }

    /// All the rows, which stay where they are.
    pub fn spooled(&self, workers: Workers) -> Result<Spool> {
        let Some(shards) = &self.there else {
            return spooled(&self.here, workers).map(Spool::from);
        };
        let (cluster, slot) = (&shards.cluster, shards.cluster.slot());
        let made = cluster.all(spool, (slot.clone(), shards.slot.clone()))?;
        Spool::made(cluster, slot, Some(self.placement()), made)
    }

    /// It less `old`, consolidated, in the columns `fields`. One that either lacks is NULL there.
    pub fn less(&self, old: &Self, fields: &[Field], workers: Workers) -> Result<Spool> {
        if let (Some(old), Some(new)) = (old.local(), self.local()) {
            return difference(old, new, fields, workers).map(Spool::from);
        }
        let converted = |rows: &Self| match rows.spooled(workers)? {
            spool if rows.fields() == fields => Ok(spool),
            spool => spool.converted(rows.fields(), fields, workers),
        };
        let mut sum = converted(self)?;
        sum.append(converted(old)?.negated(workers)?, workers)?;
        sum.consolidated(workers)
    }

    /// Reads all its rows, so as to fail if a file of theirs is damaged.
    pub fn require_readable(&self) -> Result<()> {
        match &self.there {
            Some(shards) => shards.cluster.all(require_readable, shards.slot.clone()).map(drop),
            None => self.here.require_readable(),
        }
    }
}

fn spooled(rows: &store::Relation, workers: Workers) -> Result<store::Spool> {
    store::Spool::of(rows.batches(rows.every_column()), workers)
}

fn changed(
    mut rows: store::Relation,
    change: &store::Spool,
    workers: Workers,
) -> Result<store::Relation> {
    change.waves(workers).try_for_each(|wave| rows.apply(&wave?, workers)).map(|()| rows)
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(fill).add(read_files).add(apply).add(fetch).add(spool).add(require_readable);
}

type Rows = Slot<store::Relation>;

fn fill(site: &Site, (slot, Sent((fields, key)), share): (Rows, Layout, Share)) -> Result<Size> {
    let mut rows = store::Relation::new(fields, key);
    rows.extend(site.rows_of(share)?, site.workers)?;
    if !rows.unique_key().is_empty() {
        // Otherwise the next small write would pay for it.
        rows.by_identity(site.workers)?;
    }
    Ok(site.keep(&slot, rows))
}

fn read_files(
    site: &Site,
    (slot, source, Sent(used)): (Rows, String, Sent<Vec<Field>>),
) -> Result<Size> {
    Ok(site.keep(&slot, files::rows(&source, Some((site.rank, site.count)), used, site.workers)?))
}

fn apply(site: &Site, (slot, rows, change): (Rows, Rows, Share)) -> Result<Size> {
    Ok(site.keep(&slot, changed(site.get(&rows)?, &site.rows_of(change)?, site.workers)?))
}

fn fetch(site: &Site, (rows, from): (Rows, usize)) -> Result<Vec<SentBatch>> {
    let rows = site.get(&rows)?;
    next_load(&mut (from..rows.chunks()).map(|chunk| rows.read_chunk(chunk, rows.every_column())))
}

fn spool(site: &Site, (slot, rows): (Slot<store::Spool>, Rows)) -> Result<Made> {
    site.hand_over(&slot, spooled(&site.get(&rows)?, site.workers)?)
}

fn require_readable(site: &Site, rows: Rows) -> Result<()> {
    site.get(&rows)?.require_readable()
}
