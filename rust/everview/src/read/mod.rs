//! Answers queries from a draft.

mod get;
pub(crate) mod glimpse;
pub(crate) mod listings;
pub(crate) mod reader;

use std::sync::Arc;

use arrow_schema::SchemaRef;
use everview_circuit::{Explanation, SizeCheck, direction};
use everview_expr::{Result, Type};
use everview_plan::{Plan, Query, SortKey, canonicalize};
use everview_store::{self as store, Batch, Codec, Workers};

use crate::catalog::stored_view;
use crate::data::schema_of;
use crate::draft::Draft;
use crate::files::scanned_files;
use crate::memory::require_room_for_result;
use crate::read::listings::Listing;
use crate::sharded::{Relation, Spool, Transform};
use crate::staging::diffed_replacement;
use crate::{Data, Reader};

impl Draft {
    /// The weighted rows of a `plan` that is canonical or [runnable](Plan::runnable).
    fn evaluate(&mut self, plan: &Plan, check: Option<SizeCheck>) -> Result<Spool> {
        self.snapshot.catalog.require(&plan.sources())?;
        let plan = &self.at_present(self.snapshot.catalog.inlined(plan)?)?;
        let outside = self.sources_outside_circuit(plan)?;
        let pending = self.pending_tables().map(|(name, rows)| (name.to_owned(), rows.clone()));
        let others = Vec::from_iter(pending.chain(outside));
        self.snapshot.circuit.query(
            plan,
            self.snapshot.catalog.indexes_for(plan),
            &others,
            check,
            self.workers,
        )
    }

    /// Brings the views that `plan` reads up to date, and gives the rows of what it reads that the
    /// stepped circuit does not have.
    pub fn sources_outside_circuit(&mut self, plan: &Plan) -> Result<Vec<(String, Relation)>> {
        let mut outside = Vec::new();
        for (name, used) in plan.sources() {
            let key = stored_view(&name).unwrap_or(&name);
            if self.snapshot.catalog.stored_as(key).is_some_and(|entry| entry.view.is_some()) {
                self.step()?;
            }
            let rows = match stored_view(&name) {
                Some(view) => {
                    self.snapshot.catalog.get(view)?.as_materialized()?;
                    self.snapshot.stored_rows(view)?
                }
                None if let Some(replacement) = diffed_replacement(&name) => {
                    self.replacement_diff(replacement)?
                }
                None if let Some(listing) = Listing::scanned_as(&name) => listing.rows(self)?,
                None if let Some(source) = scanned_files(&name) => {
                    Relation::of_files(source, used, self.snapshot.circuit.cluster(), self.workers)?
                }
                None if self.snapshot.circuit.contains(&name) => continue,
                None => self.current_rows(&name)?,
            };
            outside.push((name, rows));
        }
        Ok(outside)
    }

    /// The rows of `plan`, one entry for each copy.
    pub fn rows_of(&mut self, plan: &Plan) -> Result<Spool> {
        let runnable = plan.runnable().cloned().map_or_else(|| canonicalize(plan), Ok)?;
        self.evaluate(&runnable, None)?.transformed(Transform::Expanded, self.workers)
    }

    /// The rows of `query`, in its order.
    pub fn read(&mut self, query: &Query) -> Result<Data> {
        let (schema, rows) = self.answer(query, Some(require_room_for_result))?;
        require_room_for_result(rows.bytes())?;
        let batches = rows.batches().collect::<Result<Vec<_>>>()?;
        if rows.is_weighted() {
            let bytes = batches.iter().map(Batch::expanded_bytes);
            require_room_for_result(bytes.fold(0, usize::saturating_add))?;
        }
        Data::export(schema, batches.into_iter().map(Batch::expanded).collect::<Result<Vec<_>>>()?)
    }

    /// Like [`read`](Self::read), within the memory limit.
    pub fn stream(&mut self, query: &Query) -> Result<Reader> {
        let (schema, mut rows) = self.answer(query, None)?;
        rows.settle(self.workers)?;
        Ok(Reader::new(schema, rows))
    }

    /// The columns of `query`, and its weighted rows in order, which may have more.
    pub fn answer(
        &mut self,
        query: &Query,
        check: Option<SizeCheck>,
    ) -> Result<(SchemaRef, store::Spool)> {
        let query = match query.plan.runnable() {
            Some(plan) => Query { plan: plan.clone(), ..query.clone() },
            None => query.canonical()?,
        };
        let mut rows = self.evaluate(&query.plan, check)?.gathered()?;
        if !query.order.is_empty() {
            rows = sorted(rows, query.plan.types(), &query.order, self.workers)?;
        }
        Ok((schema_of(&query.fields()), rows))
    }

    /// The operators that maintain `query`.
    pub fn explain(&mut self, query: &Query, analyze: bool) -> Result<Explanation> {
        let mut query = query.canonical()?;
        self.snapshot.catalog.require(&query.plan.sources())?;
        let (catalog, digest) = (self.snapshot.catalog.clone(), query.digest());
        query.plan = self.following_clock(catalog.inlined(&query.plan)?)?;
        self.step()?;
        let is_its_view = |key: &&Arc<str>| {
            let view = catalog.stored_as(key).and_then(|entry| entry.view.as_ref());
            view.is_some_and(|view| view.definition.digest() == digest)
        };
        let deferrals = &self.snapshot.deferrals;
        if let Some(own) =
            deferrals.views.keys().filter(is_its_view).find_map(|key| deferrals.follower(key))
        {
            return own.circuit.explain(&query, analyze, Default::default(), self.workers);
        }
        let (indexes, outside) =
            (catalog.indexes_for(&query.plan), self.sources_outside_circuit(&query.plan)?);
        self.snapshot.circuit.explain(&query, analyze, (indexes, &outside), self.workers)
    }
}

/// `rows` by `order`, and then by every other column, so that history cannot show.
fn sorted(
    rows: store::Spool,
    types: &[Type],
    order: &[SortKey],
    workers: Workers,
) -> Result<store::Spool> {
    let others = (0..types.len()).filter(|&column| order.iter().all(|key| key.column != column));
    let order: Vec<SortKey> = order.iter().copied().chain(others.map(SortKey::ascending)).collect();
    let codec = Codec::new(order.iter().map(|key| (types[key.column].clone(), direction(key))));
    rows.sorted(&Vec::from_iter(order.iter().map(|key| key.column)), &codec, workers)
}
