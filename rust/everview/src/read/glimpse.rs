//! What can be shown of a query without reading its table through.

use everview_expr::Result;
use everview_plan::{Node, Query};
use everview_store::{self as store, BATCH_ROWS, Batch, Workers};

use crate::data::schema_of;
use crate::draft::Draft;
use crate::sharded::Relation;
use crate::{Connection, Data};

/// As much as is known of a result after a look at the start of its one table or view.
#[derive(Default)]
pub struct Glimpse {
    /// Its first rows as they are stored. A result that has an order has none.
    pub first: Option<Data>,
    /// The number of all its rows.
    pub total: Option<u64>,
}

impl Connection {
    /// A look at `count` rows of `query`, which finds something only if that treats each row alone.
    #[doc(hidden)]
    pub fn glimpse(&mut self, query: &Query, count: usize) -> Result<Glimpse> {
        self.require_rows(|| query.plan.sources())?;
        self.reading(|draft| draft.glimpse(query, count))
    }
}

impl Draft {
    fn glimpse(&mut self, query: &Query, count: usize) -> Result<Glimpse> {
        let query = query.canonical()?;
        self.snapshot.catalog.require(&query.plan.sources())?;
        let plan = self.at_present(self.snapshot.catalog.inlined(&query.plan)?)?;
        let (mut beneath, mut is_filtered) = (&plan, false);
        while let Node::Map { input, filter, .. } = beneath.node() {
            (beneath, is_filtered) = (input, is_filtered || !filter.is_empty());
        }
        let Node::Scan { name, .. } = beneath.node() else { return Ok(Glimpse::default()) };
        let stored = match self.sources_outside_circuit(&plan)?.pop() {
            Some((_, rows)) => rows,
            None => self.current_rows(name)?,
        };
        let total = (!is_filtered).then(|| stored.rows());
        if !query.order.is_empty() {
            return Ok(Glimpse { first: None, total });
        }

        let wanted = if is_filtered { BATCH_ROWS } else { count };
        let start = start_of(&stored, wanted, self.workers)?;
        let tables = [(name.clone(), start.clone())];
        let found = self
            .snapshot
            .circuit
            .query(&plan, Vec::new(), &tables, None, self.workers)?
            .gathered()?;
        let copies = found.copies()?;
        let total = total.or((start.rows() == stored.rows()).then_some(copies));
        if total.is_none() && copies <= count as u64 {
            return Ok(Glimpse::default());
        }
        let first = leading(found.into_copies(), count)?;
        Ok(Glimpse { first: Some(Data::export(schema_of(&query.fields()), first)?), total })
    }
}

/// The first `entries` of `stored`.
fn start_of(stored: &Relation, entries: usize, workers: Workers) -> Result<Relation> {
    let start = store::Spool::from(leading(stored.batches(), entries)?);
    Relation::new(stored.fields().to_vec()).holding(start.into(), workers)
}

fn leading(
    mut batches: impl Iterator<Item = Result<Batch>>,
    mut entries: usize,
) -> Result<Vec<Batch>> {
    let mut taken = Vec::new();
    while entries > 0
        && let Some(batch) = batches.next().transpose()?
    {
        let len = batch.len().min(entries);
        taken.push(batch.slice(0, len));
        entries -= len;
    }
    Ok(taken)
}
