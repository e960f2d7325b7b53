//! A write to a table. Rows with one key are on one worker, so each keeps its shard's constraints.

use std::sync::Arc;

use everview_expr::{Error, Expr, Result};
use everview_plan::TableDefinition;
use everview_store::{self as store, Workers};

use super::relation::Size;
use super::spool::{Key, Made, Share};
use super::{Relation, Spool, Transform};
use crate::cluster::{Procedures, Sent, Site, Slot};
use crate::tables::large_writes::Write;
use crate::tables::table::Table;

/// A table after a write.
pub(crate) struct Written {
    pub rows: Relation,
    pub difference: Spool,
    /// The number of rows affected.
    pub count: u64,
}

impl Relation {
    /// This table of `definition` after a `write` of `rows`, without those that expire by `time`.
    pub fn written(
        &self,
        definition: &Arc<TableDefinition>,
        write: Write,
        rows: Spool,
        time: i64,
        workers: Workers,
    ) -> Result<Written> {
        let Some(shards) = &self.there else {
            let mut table = Table::new(definition, self.here.clone(), workers);
            let count = table.write_at(time, write, rows.gathered()?)?;
            let (rows, difference) = (table.rows.into(), table.difference.into());
            return Ok(Written { rows, difference, count });
        };
        let placement = self.placement();
        let key = match &write {
            // The new key may belong to another worker.
            Write::Update => return self.updated(definition, rows, time, workers),
            Write::Delete => of_identities(&placement),
            Write::InsertOrMerge(Some(merge)) => {
                require_same_key(definition, &merge.0).map(|()| placement.clone())?
            }
            _ => placement.clone(),
        };
        let (cluster, slots) = (&shards.cluster, (shards.cluster.slot(), shards.cluster.slot()));
        let order = Sent((definition.clone(), (write, time)));
        let arguments = |share| (slots.clone(), shards.slot.clone(), order.clone(), share);
        let answers =
            cluster.each(write_share, rows.shares(cluster, &key)?.into_iter().map(arguments))?;
        let (counts, (sizes, made)): (Vec<u64>, (Vec<_>, Vec<_>)) = answers.into_iter().unzip();
        Ok(Written {
            rows: self.kept(cluster, slots.0, sizes),
            difference: Spool::made(cluster, slots.1, Some(placement), made)?,
            count: counts.into_iter().sum(),
        })
    }

    fn updated(
        &self,
        definition: &Arc<TableDefinition>,
        rows: Spool,
        time: i64,
        workers: Workers,
    ) -> Result<Written> {
        let (identity, width) = (self.placement().len(), self.fields().len());
        let [old, new] = [0..identity, identity..identity + width].map(|columns| {
            rows.clone().transformed(Transform::Projected(columns.collect()), workers)
        });
        let deleted = self.written(definition, Write::Delete, old?, time, workers)?;
        let inserted = deleted.rows.written(definition, Write::Insert, new?, time, workers)?;
        let mut difference = deleted.difference;
        difference.append(inserted.difference, workers)?;
        Ok(Written { difference, ..inserted })
    }
}

/// The same `placement`, for rows that have just the columns of their identity.
fn of_identities(placement: &Key) -> Key {
    let part = |(at, part): (usize, &Expr)| Expr::column(at, part.ty().clone()).normalized();
    placement.iter().enumerate().map(part).collect()
}

/// Fails unless `row`, over a stored row and a new one with its key, has that key too.
fn require_same_key(table: &TableDefinition, row: &[Expr]) -> Result<()> {
    let is_kept = |&key: &usize| row[key].as_column().is_some_and(|at| at % row.len() == key);
    match table.primary_key.iter().all(is_kept) {
        true => Ok(()),
        false => Err(Error::unsupported("on a cluster, an ON CONFLICT that sets the primary key")
            .with_hint("Change the key with UPDATE.")),
    }
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(write_share);
}

type Outcome = (Slot<store::Relation>, Slot<store::Spool>);
type Order = Sent<(Arc<TableDefinition>, (Write, i64))>;

fn write_share(
    site: &Site,
    (slots, rows, order, share): (Outcome, Slot<store::Relation>, Order, Share),
) -> Result<(u64, (Size, Made))> {
    let Sent((definition, (write, time))) = order;
    let mut table = Table::new(&definition, site.get(&rows)?, site.workers);
    table.is_shard = true;
    let count = table.write_at(time, write, site.rows_of(share)?)?;
    Ok((count, (site.keep(&slots.0, table.rows), site.hand_over(&slots.1, table.difference)?)))
}
