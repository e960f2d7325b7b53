//! A result that is read a batch at a time.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use everview_expr::Result;
use everview_store::{Batch, Spool};

use crate::Data;

/// The rows of a query, as of one moment. They have been computed, and wait in memory or, past the
/// memory limit, in files. It outlives its transaction and its database.
pub struct Reader {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
}

impl Reader {
    /// The first columns of `rows`, which are those of `schema`.
    pub(crate) fn new(schema: SchemaRef, rows: Spool) -> Self {
        let exported_as = schema.clone();
        let batches = rows.into_copies().flat_map(move |rows: Result<Batch>| {
            match rows.and_then(|rows| Data::export(exported_as.clone(), [rows])) {
                Ok(data) => data.batches.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        });
        Self { schema, batches: Box::new(batches) }
    }

    /// The columns of every batch.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next()
    }
}
