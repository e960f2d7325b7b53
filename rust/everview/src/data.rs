//! Arrow data as users give and get it, and its conversion to and from the engine's batches.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Schema, SchemaRef};
use everview_expr::{Error, Field, Result, interchange, project};
use everview_plan::ColumnDefinition;
use everview_store::Batch;

/// The column that says how many copies of a row arrive or, if negative, leave.
pub(crate) const WEIGHT: &str = "_weight";

/// A table of Arrow data. Going in, any encoding of a supported type will do.
#[derive(Clone, Debug)]
pub struct Data {
    /// The columns of every batch.
    pub schema: SchemaRef,
    /// The rows.
    pub batches: Vec<RecordBatch>,
}

impl Data {
    pub(crate) fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// Fails unless each batch has the columns of `schema`, in its order.
    pub(crate) fn require_own_columns(&self) -> Result<()> {
        fn names(schema: &Schema) -> impl Iterator<Item = &String> {
            schema.fields().iter().map(|field| field.name())
        }
        let is_other = |batch: &RecordBatch| !names(batch.schema_ref()).eq(names(&self.schema));
        let Some(at) = self.batches.iter().position(is_other) else { return Ok(()) };
        Err(Error::data(format!("batch {at} has other columns than the data's schema")))
    }

    /// Each batch as record batches of `schema`, without any columns past those.
    pub(crate) fn export(
        schema: SchemaRef,
        batches: impl IntoIterator<Item = Batch>,
    ) -> Result<Self> {
        let mut data = Self { schema, batches: Vec::new() };
        batches.into_iter().try_for_each(|batch| data.push(batch))?;
        Ok(data)
    }

    fn push(&mut self, rows: Batch) -> Result<()> {
        let fits = |column: &ArrayRef| {
            let text = column.as_string_opt::<i64>().map(|text| text.offsets());
            let offsets = text.or(column.as_binary_opt::<i64>().map(|blobs| blobs.offsets()));
            offsets.is_none_or(|offsets| offsets[offsets.len() - 1] - offsets[0] <= i32::MAX.into())
        };
        if rows.len() > 1 && !rows.columns.iter().all(fits) {
            let half = rows.len() / 2;
            self.push(rows.slice(0, half))?;
            return self.push(rows.slice(half, rows.len() - half));
        }
        let columns = rows.columns.iter().zip(self.schema.fields());
        let columns = columns.map(|(column, field)| interchange::export(column, field));
        let columns = columns.collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        self.batches.push(RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns,
            &options,
        )?);
        Ok(())
    }
}

/// The value of an omitted `column`, `rows` times.
pub(crate) fn default_of(column: &ColumnDefinition, rows: usize) -> Result<ArrayRef> {
    let Some(default) = &column.default else {
        return Ok(arrow_array::new_null_array(&column.field.ty.arrow(), rows));
    };
    let (mut values, failures) = project(std::slice::from_ref(default), &[], rows)?;
    match failures.first() {
        Some(failure) => Err(Error::data(&*failure.message)),
        None => Ok(values.remove(0)),
    }
}

/// The Arrow schema that users see for `fields`.
pub(crate) fn schema_of(fields: &[Field]) -> SchemaRef {
    let field = |field: &Field| interchange::exported_field(&field.name, &field.ty);
    Arc::new(Schema::new(fields.iter().map(field).collect::<Vec<_>>()))
}
