//! Answers queries from a draft.

use everview_expr::{Result, Type};
use everview_plan::{Plan, Query, SortKey, canonicalize};
use everview_store::{Batch, Codec, Direction, Workers};

use crate::Data;
use crate::data::schema_of;
use crate::draft::Draft;

impl Draft {
    /// The weighted rows of a canonical `plan`.
    fn evaluate(&mut self, plan: &Plan) -> Result<Vec<Batch>> {
        let catalog = &self.snapshot.catalog;
        catalog.require(&plan.sources())?;
        let plan = &catalog.inlined(plan)?;
        let is_view =
            |(name, _): &(String, _)| catalog.find(name).is_some_and(|entry| entry.view.is_some());
        if plan.sources().iter().any(is_view) {
            self.step()?;
        }
        match self.pending_tables().next() {
            None => self.snapshot.circuit.query(plan, self.workers),
            Some(_) => self.snapshot.circuit.recompute(plan, self.pending_tables(), self.workers),
        }
    }

    /// The rows of `plan`, one entry for each copy.
    pub fn rows_of(&mut self, plan: &Plan) -> Result<Batch> {
        let rows = Batch::concat(self.evaluate(&canonicalize(plan)?)?)?;
        rows.unwrap_or_else(|| Batch::empty(plan.types())).expanded()
    }

    /// The rows of `query`, in its order.
    pub fn read(&mut self, query: &Query) -> Result<Data> {
        let query = query.canonical()?;
        let mut batches = self.evaluate(&query.plan)?;
        if !query.order.is_empty() {
            let rows = Batch::concat(batches)?;
            let sorted =
                rows.map(|rows| sorted(&rows, query.plan.types(), &query.order, self.workers));
            batches = sorted.transpose()?.into_iter().collect();
        }
        let visible = |mut rows: Batch| {
            rows.columns.truncate(query.names.len());
            rows.expanded()
        };
        Data::export(
            schema_of(&query.fields()),
            batches.into_iter().map(visible).collect::<Result<Vec<_>>>()?,
        )
    }

    /// The operators that maintain `query`.
    pub fn explain(&mut self, query: &Query, analyze: bool) -> Result<String> {
        let mut query = query.canonical()?;
        self.snapshot.catalog.require(&query.plan.sources())?;
        query.plan = self.snapshot.catalog.inlined(&query.plan)?;
        self.step()?;
        self.snapshot.circuit.explain(&query, analyze, self.workers)
    }
}

/// `rows` by `order`, and then by every other column, so that history cannot show.
fn sorted(rows: &Batch, types: &[Type], order: &[SortKey], workers: Workers) -> Result<Batch> {
    let others = (0..types.len()).filter(|&column| order.iter().all(|key| key.column != column));
    let order: Vec<SortKey> = order.iter().copied().chain(others.map(SortKey::ascending)).collect();
    let codec = Codec::new(order.iter().map(|&SortKey { column, descending, nulls_first }| {
        (types[column].clone(), Direction { descending, nulls_first })
    }));
    let columns = rows.project(&order.iter().map(|key| key.column).collect::<Vec<_>>()).columns;
    rows.take(&codec.encode(&columns, rows.len())?.sorted_positions(workers)?)
}
