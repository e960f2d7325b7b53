//! Building and freeing indexes, which each worker has of its own shard.
//!
//! Freeing cannot fail: an index that stays only takes memory.

use std::sync::Arc;

use everview_circuit::{self as local, Index, IndexKind};
use everview_expr::{Digest, Field, Result};
use everview_store::{self as store, Workers};
use serde::{Deserialize, Serialize};

use super::circuit::{Detached, Operators};
use super::{Circuit, Relation};
use crate::cluster::{Procedures, Sent, Site, Slot};

#[derive(Serialize, Deserialize)]
pub(super) struct SentIndexes(Vec<(IndexKind, Sent<Vec<Field>>)>);

impl SentIndexes {
    pub fn of(indexes: &[Arc<Index>]) -> Self {
        Self(indexes.iter().map(|it| (it.kind().clone(), Sent(it.columns().to_vec()))).collect())
    }

    pub fn indexes(self) -> Arc<[Arc<Index>]> {
        self.0
            .into_iter()
            .map(|(kind, Sent(columns))| Arc::new(Index::new(kind, columns)))
            .collect()
    }
}

/// Some `rows` that are to have the declared `indexes`, and those that their `former` version had.
pub(crate) struct Indexing<'a> {
    pub rows: Relation,
    pub indexes: &'a [Arc<Index>],
    pub former: Option<Relation>,
}

/// Builds what each lacks, with at most one call of the workers.
pub(crate) fn build_indexes(all: Vec<Indexing>, workers: Workers) -> Result<()> {
    let (mut cluster, mut orders) = (None, Vec::new());
    for Indexing { rows, indexes, former } in all.iter().filter(|it| !it.indexes.is_empty()) {
        let former = former.as_ref();
        match &rows.there {
            None => built(&rows.here, indexes, former.map(|former| &former.here), workers)?,
            Some(shards) => {
                let former = former.and_then(|former| Some(former.there.as_ref()?.slot.clone()));
                orders.push((shards.slot.clone(), SentIndexes::of(indexes), former));
                cluster = Some(&shards.cluster);
            }
        }
    }
    cluster.map_or(Ok(()), |cluster| cluster.all(build, orders).map(drop))
}

impl Relation {
    /// Whether [`retain_indexes`](Self::retain_indexes) could free any.
    pub fn may_have_indexes_but(&self, used: &[Digest]) -> bool {
        self.there.is_some() || self.here.has_index_but(used)
    }

    /// Frees every index but the identity and those that are `used`.
    pub fn retain_indexes(&self, used: Vec<Digest>) {
        match &self.there {
            Some(shards) => _ = shards.cluster.all(retain, (shards.slot.clone(), used)),
            None => self.here.retain_indexes(|index| used.contains(&index)),
        }
    }

    /// Frees the identity too.
    pub fn forget_indexes(&self) {
        match &self.there {
            Some(shards) => _ = shards.cluster.all(forget, shards.slot.clone()),
            None => self.here.forget_indexes(),
        }
    }
}

impl Circuit {
    /// The indexes that operators search on the table or view `name`.
    pub fn indexes_used(&self, name: &str) -> Result<Vec<Digest>> {
        match self.there.as_ref().filter(|_| self.is_read(name)) {
            Some(shards) => {
                Ok(shards.cluster.all(used, (shards.slot.clone(), name.into()))?.concat())
            }
            None => Ok(self.here.indexes_used(name)),
        }
    }

    /// Frees the indexes that nothing searches any more on the operators among `former`.
    pub fn free_indexes(&self, former: Detached) {
        match (former, &self.there) {
            (Detached::Here(former), _) => self.here.free_indexes(former),
            (Detached::There(former), shards) => {
                _ = shards.as_ref().map(|it| it.cluster.all(free, (it.slot.clone(), former)));
            }
        }
    }
}

fn built(
    rows: &store::Relation,
    indexes: &[Arc<Index>],
    former: Option<&store::Relation>,
    workers: Workers,
) -> Result<()> {
    let in_use = former.map(store::Relation::index_ids).unwrap_or_default();
    indexes.iter().try_for_each(|index| index.build(rows, &in_use, workers))
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(build).add(retain).add(forget).add(used).add(free);
}

type Rows = Slot<store::Relation>;

fn build(site: &Site, orders: Vec<(Rows, SentIndexes, Option<Rows>)>) -> Result<()> {
    orders.into_iter().try_for_each(|(rows, indexes, former)| {
        let former = former.map(|former| site.get(&former)).transpose()?;
        built(&site.get(&rows)?, &indexes.indexes(), former.as_ref(), site.workers)
    })
}

fn retain(site: &Site, (rows, used): (Rows, Vec<Digest>)) -> Result<()> {
    site.get(&rows).map(|rows| rows.retain_indexes(|index| used.contains(&index)))
}

fn forget(site: &Site, rows: Rows) -> Result<()> {
    site.get(&rows).map(|rows| rows.forget_indexes())
}

fn used(site: &Site, (circuit, name): (Operators, String)) -> Result<Vec<Digest>> {
    Ok(site.get(&circuit)?.indexes_used(&name))
}

fn free(site: &Site, (circuit, former): (Operators, Slot<local::Detached>)) -> Result<()> {
    let circuit = site.get(&circuit)?;
    site.get(&former).map(|former| circuit.free_indexes(former))
}
