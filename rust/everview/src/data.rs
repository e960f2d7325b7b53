//! Arrow data as users give and get it, and its conversion to and from the engine's batches.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Schema, SchemaRef};
use everview_expr::{Error, Field, Result, interchange, project};
use everview_plan::ColumnDefinition;
use everview_store::Batch;

use crate::catalog::folded;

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

    /// The column at `position`, as the type of `field`.
    pub(crate) fn import(&self, position: usize, field: &Field) -> Result<ArrayRef> {
        let chunks: Vec<ArrayRef> =
            self.batches.iter().map(|batch| batch.column(position).clone()).collect();
        interchange::import(&chunks, &field.ty, &field.name)
    }

    /// Where each of `fields` is here, if anywhere. Any other column is an error.
    pub(crate) fn locate(&self, fields: &[Field]) -> Result<Vec<Option<usize>>> {
        let given = self.schema.fields();
        let mut positions = vec![None; fields.len()];
        let mut by_name = None;
        for (position, column) in given.iter().enumerate() {
            let name = column.name();
            let index = match fields.get(position) {
                Some(field) if field.name == *name => Some(position),
                _ => {
                    let index =
                        || fields.iter().map(|field| folded(&field.name)).zip(0..).collect();
                    let by_name: &mut foldhash::HashMap<String, usize> =
                        by_name.get_or_insert_with(index);
                    by_name.get(&folded(name)).copied()
                }
            };
            let Some(index) = index else {
                let error = Error::data(format!("the table has no column \"{name}\""));
                return Err(error.suggesting(name, fields.iter().map(|field| &*field.name)));
            };
            if positions[index].replace(position).is_some() {
                return Err(Error::data(format!("the data has two columns named \"{name}\"")));
            }
        }
        Ok(positions)
    }

    /// Whole rows of a table with these `columns`, which are here at `positions`.
    pub(crate) fn whole_rows(
        &self,
        columns: &[ColumnDefinition],
        positions: &[Option<usize>],
    ) -> Result<Batch> {
        let rows = self.rows();
        let column = |(column, position): (&ColumnDefinition, &Option<usize>)| match position {
            Some(position) => self.import(*position, &column.field),
            None => default_of(column, rows),
        };
        Ok(Batch::ones(columns.iter().zip(positions).map(column).collect::<Result<_>>()?, rows))
    }

    /// Each batch of `columns` as record batches of `schema`.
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
