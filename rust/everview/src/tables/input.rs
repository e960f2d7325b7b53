//! Rows on their way into a table.
//!
//! A stream is read to its end before the write begins, so it holds up no other writer and may itself
//! read the database. Rows that do not fit in memory are *staged*: converted as they come, and spooled.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use everview_expr::{Error, Field, Result, Type, interchange, progress};
use everview_plan::{ColumnDefinition, Query, TableDefinition};
use everview_store::{BATCH_ROWS, Batch, Spool, Workers};

use crate::catalog::folded;
use crate::data::{WEIGHT, default_of, schema_of};
use crate::draft::Draft;
use crate::sharded::{self, Transform};
use crate::{Connection, Data};

/// Rows to write: made from a reference to some [`Data`].
pub struct Input(Origin);

enum Origin {
    Rows(Incoming),
    /// The write runs it itself, so that its rows stay with any workers.
    Query(Box<Query>),
    /// Why the write must fail.
    Malformed(Error),
}

/// The rows of an [`Input`].
pub(crate) struct Incoming {
    pub schema: SchemaRef,
    rows: Rows,
}

enum Rows {
    Given(Vec<RecordBatch>),
    /// With the type of each column.
    Staged(sharded::Spool, Vec<Type>),
}

impl Input {
    fn new(schema: SchemaRef, rows: Rows) -> Self {
        Self(Origin::Rows(Incoming { schema, rows }))
    }

    /// The rows that `query` gives when they are written.
    #[doc(hidden)]
    pub fn of_query(query: &Query) -> Self {
        Self(Origin::Query(Box::new(query.clone())))
    }

    /// Its rows, which are at hand, in the columns of `table`.
    pub(crate) fn as_rows_of(
        &self,
        table: &TableDefinition,
        workers: Workers,
    ) -> Result<sharded::Spool> {
        let rows = match &self.0 {
            Origin::Rows(rows) => rows,
            Origin::Query(_) => return Err(Error::internal("a query has no rows yet")),
            Origin::Malformed(error) => return Err(error.clone()),
        };
        let fields = Vec::from_iter(table.columns.iter().map(|column| column.field.clone()));
        rows.whole_rows(&table.columns, &rows.locate(&fields)?, workers)
    }
}

impl Connection {
    /// Like [`writing`](Self::writing), with the rows of `data`, which are for `table`.
    pub(crate) fn writing_from<T>(
        &mut self,
        table: &str,
        data: impl Into<Input>,
        write: impl Fn(&mut Draft, &Incoming) -> Result<T>,
    ) -> Result<T> {
        let Input(origin) = data.into();
        let written = self.writing(|draft| match &origin {
            Origin::Rows(rows) => write(draft, rows),
            Origin::Query(query) => draft.rows_to_write(query).and_then(|rows| write(draft, &rows)),
            Origin::Malformed(error) => Err(error.clone()),
        })?;
        let workers = self.database.workers();
        if matches!(&origin, Origin::Rows(Incoming { rows: Rows::Staged(rows, _), .. })
            if rows.bytes() > workers.working_bytes())
        {
            // They took room that the table's columns can now have. The write stands even if not.
            drop(origin);
            _ = self.reading(|draft| draft.table_rows(&folded(table))?.recall_columns());
        }
        Ok(written)
    }
}

impl Draft {
    /// The rows of `query` for a write, without the columns that only sort them.
    pub(crate) fn rows_in_order(&mut self, query: &Query) -> Result<sharded::Spool> {
        let rows = match query.order.is_empty() {
            true => self.rows_of(&query.plan)?,
            false => self.answer(query, None)?.1.expanded(self.workers)?.into(),
        };
        let shown = 0..query.names.len();
        match query.plan.width() == shown.len() {
            true => Ok(rows),
            false => rows.transformed(Transform::Projected(shown.collect()), self.workers),
        }
    }

    fn rows_to_write(&mut self, query: &Query) -> Result<Incoming> {
        let (fields, rows) = (query.fields(), self.rows_in_order(query)?);
        let types = fields.iter().map(|field| field.ty.clone()).collect();
        Ok(Incoming { schema: schema_of(&fields), rows: Rows::Staged(rows, types) })
    }
}

impl From<&Data> for Input {
    fn from(data: &Data) -> Self {
        match data.require_own_columns() {
            Ok(()) => Self::new(data.schema.clone(), Rows::Given(data.batches.clone())),
            Err(error) => Self(Origin::Malformed(error)),
        }
    }
}

/// Reads streams of any length within the memory limit of a database.
pub struct Intake(pub(crate) Workers);

impl Connection {
    /// A reader of streams, which does not borrow the connection.
    #[doc(hidden)]
    pub fn intake(&self) -> Intake {
        Intake(self.database.workers())
    }
}

impl Intake {
    /// All of `batches`, whose columns are `schema`. `table` gives the one that they are for, if it
    /// exists.
    pub fn read(
        &self,
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        table: impl FnOnce() -> Option<Arc<TableDefinition>>,
    ) -> Result<Input> {
        let mut rows = 0;
        let mut batches = batches.inspect(|batch| {
            rows += batch.as_ref().map_or(0, RecordBatch::num_rows);
            progress::announce_rows("Reading", rows, None);
        });
        let (mut given, mut bytes) = (Vec::new(), 0);
        while self.0.can_hold(bytes) {
            let Some(batch) = batches.next().transpose()? else {
                return Ok(Input::new(schema, Rows::Given(given)));
            };
            bytes += size_of_rows(&batch);
            given.push(batch);
        }
        let (fields, mut staged) = (staged_fields(&schema, table().as_deref())?, Spool::default());
        for batch in given.into_iter().map(Ok).chain(batches) {
            let batch = batch?;
            let count = (8 * size_of_rows(&batch)).div_ceil(self.0.working_bytes()).max(1);
            let step = batch.num_rows().div_ceil(count).clamp(1, BATCH_ROWS);
            for start in (0..batch.num_rows()).step_by(step) {
                let slice = [batch.slice(start, step.min(batch.num_rows() - start))];
                let part = Part::Given { batches: &slice, rows_before: staged.entries() };
                let columns = fields.iter().enumerate().map(|(at, field)| part.column(at, field));
                staged.push(Batch::ones(columns.collect::<Result<_>>()?, part.len()), self.0)?;
            }
        }
        let types = fields.into_iter().map(|field| field.ty).collect();
        Ok(Input::new(schema, Rows::Staged(staged.into(), types)))
    }

    /// `input` as whole rows of `table`, so that no value of it can be refused later.
    pub fn conform(&self, input: &Input, table: &TableDefinition) -> Result<Input> {
        let fields = Vec::from_iter(table.columns.iter().map(|column| column.field.clone()));
        let rows = input.as_rows_of(table, self.0)?;
        let types = fields.iter().map(|field| field.ty.clone()).collect();
        Ok(Input::new(schema_of(&fields), Rows::Staged(rows, types)))
    }
}

/// It may count more than its own part of the arrays that it is a slice of.
fn size_of_rows(batch: &RecordBatch) -> usize {
    let size = |column: &ArrayRef| match column.len() {
        // Not worth the copy of its description.
        ..=1 => 0,
        _ => column.to_data().get_slice_memory_size().unwrap_or(0),
    };
    size_of::<RecordBatch>() + batch.columns().iter().map(size).sum::<usize>()
}

/// Each column as `table` has it, or else with the type that holds its values.
fn staged_fields(schema: &SchemaRef, table: Option<&TableDefinition>) -> Result<Vec<Field>> {
    let weight = table.map(|_| Field::new(WEIGHT, Type::Int64));
    let known = table.iter().flat_map(|table| &table.columns).map(|column| &column.field);
    let known: foldhash::HashMap<_, _> =
        weight.iter().chain(known).map(|field| (folded(&field.name), field)).collect();
    let field = |given: &arrow_schema::FieldRef| match known.get(&folded(given.name())) {
        Some(&field) => Ok(field.clone()),
        None => field_of(given),
    };
    schema.fields().iter().map(field).collect()
}

/// The column that holds the values of `given`.
pub(crate) fn field_of(given: &arrow_schema::Field) -> Result<Field> {
    let ty = interchange::type_of_field(given);
    Ok(Field::new(given.name(), ty.map_err(|e| e.context(format!("column \"{}\"", given.name())))?))
}

impl Incoming {
    pub fn is_empty(&self) -> bool {
        match &self.rows {
            Rows::Given(batches) => batches.iter().all(|batch| batch.num_rows() == 0),
            Rows::Staged(rows, _) => rows.is_empty(),
        }
    }

    /// What `convert` makes of each part.
    pub fn converted(
        &self,
        workers: Workers,
        mut convert: impl FnMut(&Part) -> Result<Batch>,
    ) -> Result<Spool> {
        match &self.rows {
            Rows::Given(batches) => Ok(convert(&Part::Given { batches, rows_before: 0 })?.into()),
            Rows::Staged(rows, types) => {
                let convert = |rows| convert(&Part::Staged { rows: &rows, types });
                rows.clone().gathered()?.map(convert, workers)
            }
        }
    }

    /// Whole rows of a table with these `columns`, which are here at `positions`.
    pub fn whole_rows(
        &self,
        columns: &[ColumnDefinition],
        positions: &[Option<usize>],
        workers: Workers,
    ) -> Result<sharded::Spool> {
        let Rows::Staged(rows, types) = &self.rows else {
            let convert = |part: &Part| part.whole_rows(columns, positions, workers);
            return self.converted(workers, convert).map(Into::into);
        };
        if types.iter().eq(columns.iter().map(|column| &column.field.ty))
            && positions.iter().copied().eq((0..types.len()).map(Some))
        {
            return Ok(rows.clone());
        }
        let conformed = Transform::Conformed(types.clone(), columns.to_vec(), positions.to_vec());
        rows.clone().transformed(conformed, workers)
    }

    /// Where each of `fields` is here, if anywhere. Any other column is an error.
    pub fn locate(&self, fields: &[Field]) -> Result<Vec<Option<usize>>> {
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
}

/// Consecutive rows of an input.
pub(crate) enum Part<'a> {
    Given { batches: &'a [RecordBatch], rows_before: usize },
    Staged { rows: &'a Batch, types: &'a [Type] },
}

impl Part<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Given { batches, .. } => batches.iter().map(RecordBatch::num_rows).sum(),
            Self::Staged { rows, .. } => rows.len(),
        }
    }

    /// The column at `position`, as the type of `field`.
    pub fn column(&self, position: usize, field: &Field) -> Result<ArrayRef> {
        match self {
            Self::Given { batches, rows_before } => {
                let chunks = Vec::from_iter(batches.iter().map(|it| it.column(position).clone()));
                interchange::import_after(Some(*rows_before), &chunks, &field.ty, &field.name)
            }
            Self::Staged { rows, types } => {
                let (values, from) = (&rows.columns[position], &types[position]);
                interchange::reimport(values, from, &field.ty, &field.name)
            }
        }
    }

    /// Whole rows of a table with these `columns`, which are here at `positions`.
    pub fn whole_rows(
        &self,
        columns: &[ColumnDefinition],
        positions: &[Option<usize>],
        workers: Workers,
    ) -> Result<Batch> {
        let rows = self.len();
        let column = |at: usize| match positions[at] {
            Some(position) => self.column(position, &columns[at].field),
            None => default_of(&columns[at], rows),
        };
        // So that the error is that of the first bad column, whichever thread meets one first.
        let all = workers.copy_columns(rows, columns.len(), |at| Ok(column(at)))?;
        let all = all.into_iter().collect::<Result<_>>()?;
        Ok(match self {
            Self::Given { .. } => Batch::ones(all, rows),
            Self::Staged { rows, .. } => Batch::new(all, rows.weights.clone()),
        })
    }
}
