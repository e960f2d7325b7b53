//! What can be made of a spool. It is said as data, so that the workers can do it to their parts.

use std::sync::Arc;

use arrow_array::Int64Array;
use everview_expr::{Error, Field, Result, Type, stored_enum};
use everview_plan::ColumnDefinition;
use everview_store::{self as store, Batch, Workers, peers};

use super::Spool;
use super::spool::{Key, Made, Share};
use crate::cluster::{Procedures, Sent, Site, Slot};
use crate::difference::conversion;
use crate::tables::input::Part;

#[derive(Clone)]
pub(crate) enum Transform {
    Same,
    Negated,
    /// Each row as many times as its weight, which must not be negative, says.
    Expanded,
    /// Only these columns.
    Projected(Vec<usize>),
    /// From some columns into others. One that the rows lack is NULL.
    Converted(Vec<Field>, Vec<Field>),
    /// From these types into whole rows of a table, whose columns are at these positions.
    Conformed(Vec<Type>, Vec<ColumnDefinition>, Vec<Option<usize>>),
    /// Each entry once, with its weight as a last column.
    Weighed,
    /// The same Z-set with each row once and no weight zero.
    Consolidated,
    /// Like `Consolidated`, for rows of which equal ones may be on different workers.
    Regrouped,
    /// Each row on the worker that the key names.
    Dealt(Key),
}

stored_enum!(Transform {
    "same" => Same,
    "negated" => Negated,
    "expanded" => Expanded,
    "projected" => Projected(columns),
    "converted" => Converted(from, to),
    "conformed" => Conformed(types, columns, positions),
    "weighed" => Weighed,
    "consolidated" => Consolidated,
    "regrouped" => Regrouped,
    "dealt" => Dealt(key),
});

impl Transform {
    fn apply(&self, rows: store::Spool, workers: Workers) -> Result<store::Spool> {
        match self {
            Self::Same => Ok(rows),
            Self::Negated => rows.map(Batch::negated, workers),
            Self::Expanded => rows.expanded(workers),
            Self::Projected(columns) => rows.map(|rows| Ok(rows.project(columns)), workers),
            Self::Converted(from, to) => rows.map(conversion(from, to), workers),
            Self::Conformed(types, columns, positions) => rows.map(
                |rows| Part::Staged { rows: &rows, types }.whole_rows(columns, positions, workers),
                workers,
            ),
            Self::Weighed => rows.map(|rows| Ok(weighed(rows)), workers),
            Self::Consolidated => rows.consolidated(workers),
            Self::Regrouped => {
                let dealt = |count| dealt_whole(&rows, count, workers);
                exchanged(dealt, workers)?.consolidated(workers)
            }
            Self::Dealt(key) => exchanged(|count| rows.dealt(key, count, workers), workers),
        }
    }
}

fn weighed(Batch { mut columns, weights }: Batch) -> Batch {
    let rows = weights.len();
    columns.push(Arc::new(Int64Array::new(weights, None)));
    Batch::ones(columns, rows)
}

/// Like [`dealt`](store::Spool::dealt), by all the columns.
fn dealt_whole(rows: &store::Spool, count: usize, workers: Workers) -> Result<Vec<store::Spool>> {
    let mut shares = vec![store::Spool::default(); count];
    for rows in rows.batches() {
        let rows = rows?;
        let mut dealt = shares.iter_mut().zip(peers::deal(&rows, &rows.columns, count)?);
        dealt.try_for_each(|(share, rows)| share.push(rows, workers))?;
    }
    Ok(shares)
}

/// What all workers `deal` to this one.
fn exchanged(
    deal: impl FnOnce(usize) -> Result<Vec<store::Spool>>,
    workers: Workers,
) -> Result<store::Spool> {
    let peers = peers::current().ok_or_else(|| Error::internal("only a worker can exchange"))?;
    let mut all = store::Spool::default();
    for received in peers.exchange(deal(peers.count())?)? {
        all.append(received, workers)?;
    }
    Ok(all)
}

impl Spool {
    pub fn transformed(self, transform: Transform, workers: Workers) -> Result<Self> {
        use Transform::{Consolidated, Dealt, Expanded, Negated, Regrouped, Same};
        let Some(parts) = &self.there else {
            return transform.apply(self.here, workers).map(Self::from);
        };
        let cluster = &parts.cluster;
        let (shares, key, transform) = match (&parts.key, transform) {
            (Some(key), kept @ (Same | Negated | Expanded | Consolidated)) => {
                (self.shares(cluster, key)?, Some(key.clone()), kept)
            }
            (None, Consolidated) => (self.shares_anywhere(cluster)?, None, Regrouped),
            (_, Dealt(key)) => (self.shares_anywhere(cluster)?, Some(key.clone()), Dealt(key)),
            (_, other) => (self.shares_anywhere(cluster)?, None, other),
        };
        let slot = cluster.slot();
        let arguments = shares.into_iter().map(|it| (slot.clone(), it, Sent(transform.clone())));
        let made = cluster.each(transform_share, arguments)?;
        Self::made(cluster, slot, key, made)
    }

    /// The same Z-set with each row once and no weight zero.
    pub fn consolidated(self, workers: Workers) -> Result<Self> {
        self.transformed(Transform::Consolidated, workers)
    }

    /// The same rows with opposite weights.
    pub fn negated(self, workers: Workers) -> Result<Self> {
        self.transformed(Transform::Negated, workers)
    }

    /// The rows, whose columns are `from`, in the columns `to`. One that they lack is NULL.
    pub fn converted(self, from: &[Field], to: &[Field], workers: Workers) -> Result<Self> {
        self.transformed(Transform::Converted(from.to_vec(), to.to_vec()), workers)
    }
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(transform_share);
}

fn transform_share(
    site: &Site,
    (slot, share, Sent(transform)): (Slot<store::Spool>, Share, Sent<Transform>),
) -> Result<Made> {
    site.hand_over(&slot, transform.apply(site.rows_of(share)?, site.workers)?)
}
