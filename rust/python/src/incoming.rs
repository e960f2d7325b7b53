//! Rows on their way in. What needs the GIL happens first; the rest waits until it is released.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use everview::{Data, Input, Intake};
use everview_expr::{Error, Result, Type, Value, cancel, constant, interchange};
use everview_plan::{ColumnDefinition, TableDefinition};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyMapping, PyString};

use crate::capsule::{Exported, field_of};
use crate::cells::{array_from_cells, inferred_type, needs_export};
use crate::engine_call::{bad_data, raise};
use crate::exit::Delay;
use crate::query::Query;
use crate::scalar::{items, value_of};

pub enum Incoming {
    Arrow(Exported),
    Columns(Vec<(String, Column)>),
    Schema(Field),
    Query(Box<everview::Query>),
}

pub enum Column {
    Arrow(Exported),
    /// `None` where a row omits the column.
    Values(Vec<Option<(Value, Type)>>),
}

impl Incoming {
    pub fn take(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = data.py();
        let _delay = Delay::begin(py);
        if let Ok(columns) = data.cast_exact::<PyDict>() {
            return Self::from_columns(columns.as_mapping());
        } else if data.is_exact_instance_of::<PyList>() {
            return Self::from_rows(data);
        } else if let Ok(query) = data.cast_exact::<Query>() {
            return Ok(Self::Query(Box::new(query.get().inner().clone())));
        }
        let exported =
            Exported::take(data).map_err(|error| bad_data(py, "cannot read the data", error));
        if let Some(exported) = exported? {
            Ok(Self::Arrow(exported))
        } else if let Some(schema) = field_of(data)? {
            Ok(Self::Schema(schema))
        } else if let Ok(columns) = data.cast::<PyMapping>() {
            Self::from_columns(columns)
        } else {
            Self::from_rows(data)
        }
    }

    fn from_columns(columns: &Bound<'_, PyMapping>) -> PyResult<Self> {
        let columns = columns.items()?.into_iter().map(|pair| {
            let name = column_name(&pair.get_item(0)?)?.to_owned();
            let column = Column::take(&name, pair.get_item(1)?)?;
            Ok((name, column))
        });
        columns.collect::<PyResult<_>>().map(Self::Columns)
    }

    fn from_rows(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        let Some(rows) = items(data) else {
            let class = data.get_type().name()?;
            return Err(raise(Error::data(format!("cannot read rows from a value of type {class}")).with_hint(
                "Give a dict of columns, a list of dicts, or a PyArrow, Polars or pandas table.",
            )));
        };
        let mut columns: Vec<(String, Vec<_>)> = Vec::new();
        let mut positions: HashMap<String, usize> = HashMap::new();
        for (index, row) in rows.enumerate() {
            let row = row?;
            let Ok(row) = row.cast::<PyDict>() else {
                let class = row.get_type().name()?;
                return Err(raise(Error::data(format!(
                    "row {} is of type {class}, not a dict",
                    index + 1
                ))));
            };
            if row.is_empty() {
                return Err(raise(Error::data(format!("row {} names no column", index + 1))));
            }
            columns.iter_mut().for_each(|(_, cells)| cells.push(None));
            for (guess, (key, value)) in row.iter().enumerate() {
                let name = column_name(&key)?;
                // Rows nearly always list their keys alike, which saves the lookup.
                let position = match columns.get(guess) {
                    Some((expected, _)) if expected == name => guess,
                    _ if index == 0 => columns.len(),
                    _ => {
                        let unlisted = columns.iter().enumerate().skip(positions.len());
                        positions.extend(unlisted.map(|(at, (name, _))| (name.clone(), at)));
                        positions.get(name).copied().unwrap_or(columns.len())
                    }
                };
                if position == columns.len() {
                    columns.push((name.to_owned(), vec![None; index + 1]));
                }
                columns[position].1[index] = Some(cell(&value, name, index)?);
            }
        }
        Ok(Self::Columns(
            columns.into_iter().map(|(name, cells)| (name, Column::Values(cells))).collect(),
        ))
    }

    /// Builds the batches. `table` gives the types and defaults of Python values, if it is known.
    pub fn read(
        self,
        intake: &Intake,
        table: impl Fn() -> Option<Arc<TableDefinition>>,
    ) -> Result<Input> {
        match self {
            Self::Query(query) => Ok(Input::of_query(&query)),
            Self::Schema(field) => intake.read(schema_of(&field)?, std::iter::empty(), table),
            Self::Arrow(exported) => {
                let (field, chunks) = exported.read()?;
                let schema = schema_of(&field)?;
                let batches = chunks.map(|chunk| {
                    let (rows, columns) = cancel::check().and(chunk)?.rows(schema.fields())?;
                    batch(&schema, rows, columns)
                });
                intake.read(schema.clone(), batches, table)
            }
            Self::Columns(columns) => {
                let Data { schema, batches } = read_columns(columns, table().as_deref())?;
                intake.read(schema, batches.into_iter().map(Ok), table)
            }
        }
    }
}

fn read_columns(columns: Vec<(String, Column)>, table: Option<&TableDefinition>) -> Result<Data> {
    let defined = table.map_or(&[][..], |table| &table.columns);
    let by_name = LazyCell::new(|| {
        HashMap::<_, _>::from_iter(defined.iter().map(|it| (it.field.name.to_lowercase(), it)))
    });
    let mut fields: Vec<Field> = Vec::with_capacity(columns.len());
    let mut arrays: Vec<ArrayRef> = Vec::with_capacity(columns.len());
    for (position, (name, column)) in columns.into_iter().enumerate() {
        let in_place = defined.get(position).filter(|it| it.field.name == name);
        let defined = in_place.or_else(|| by_name.get(&name.to_lowercase()).copied());
        let (field, array) = column.read(&name, defined)?;
        if let Some(first) = arrays.first().filter(|first| first.len() != array.len()) {
            let (other, expected, found) = (fields[0].name(), first.len(), array.len());
            let message =
                format!("column \"{name}\" has {found} values, but \"{other}\" has {expected}");
            return Err(Error::data(message));
        }
        fields.push(field);
        arrays.push(array);
    }
    let schema = Arc::new(Schema::new(fields));
    let rows = arrays.first().map_or(0, |first| first.len());
    Ok(Data { batches: vec![batch(&schema, rows, arrays)?], schema })
}

impl Column {
    pub fn take(name: &str, mut values: Bound<'_, PyAny>) -> PyResult<Self> {
        let py = values.py();
        if !values.is_exact_instance_of::<PyList>() {
            let unreadable = |error| bad_data(py, &format!("cannot read column \"{name}\""), error);
            if values.hasattr(intern!(py, "__array_interface__"))?
                && values.get_type().name()? != "Series"
                && values.getattr("dtype")?.getattr("kind")?.ne("O")?
                && values.getattr("ndim")?.gt(0)?
            {
                values =
                    py.import("pyarrow")?.call_method1("array", (values,)).map_err(unreadable)?;
            }
            if let Some(exported) = Exported::take(&values).map_err(unreadable)? {
                return Ok(Self::Arrow(exported));
            }
        }
        let Some(values) = items(&values) else {
            return Err(raise(
                Error::data(format!("column \"{name}\" is not a list of values"))
                    .with_hint("To give one row, put its dict in a list."),
            ));
        };
        let cells = values.enumerate().map(|(row, value)| cell(&value?, name, row).map(Some));
        cells.collect::<PyResult<_>>().map(Self::Values)
    }

    pub fn read(self, name: &str, defined: Option<&ColumnDefinition>) -> Result<(Field, ArrayRef)> {
        let (ty, array) = match self {
            Self::Arrow(exported) => {
                let (field, chunks) = exported.read()?;
                let chunks =
                    chunks.map(|it| it?.column(field.data_type())).collect::<Result<Vec<_>>>()?;
                if let [only] = chunks.as_slice() {
                    return Ok((
                        Field::clone(&field).with_name(name).with_nullable(true),
                        only.clone(),
                    ));
                }
                let ty = interchange::type_of_field(&field)?;
                let array = interchange::import(&chunks, &ty, name)?;
                (ty, array)
            }
            Self::Values(cells) => {
                let default = defined.and_then(|column| column.default.as_ref());
                let omitted = match default.filter(|_| cells.iter().any(Option::is_none)) {
                    Some(default) => (constant(default)?, default.ty().clone()),
                    None => (Value::Null, Type::Null),
                };
                let cells = cells.into_iter().map(|cell| cell.unwrap_or_else(|| omitted.clone()));
                let cells: Vec<_> = cells.collect();
                let ty = match defined {
                    Some(column) => column.field.ty.clone(),
                    None => inferred_type(&cells, name)?,
                };
                let array = array_from_cells(cells, &ty, name)?;
                (ty, array)
            }
        };
        if !needs_export(&ty) {
            return Ok((Field::new(name, array.data_type().clone(), true), array));
        }
        let field = interchange::exported_field(name, &ty);
        interchange::export(&array, &field).map(|array| (field, array))
    }
}

fn cell(value: &Bound<'_, PyAny>, column: &str, row: usize) -> PyResult<(Value, Type)> {
    value.py().check_signals()?;
    value_of(value).map_err(|error| {
        bad_data(value.py(), &format!("column \"{column}\", row {}", row + 1), error)
    })
}

fn column_name<'a>(key: &'a Bound<'_, PyAny>) -> PyResult<&'a str> {
    let name = key.cast::<PyString>().ok().and_then(|name| name.to_str().ok());
    name.ok_or_else(|| raise(Error::data(format!("a column's name must be text, not {key:?}"))))
}

pub fn schema_of(field: &Field) -> Result<SchemaRef> {
    match field.data_type() {
        DataType::Struct(fields) => Ok(Arc::new(Schema::new(fields.clone()))),
        _ => Err(Error::data("the Arrow data is a single column, not a table")
            .with_hint("Give it a name: {\"name\": column}.")),
    }
}

fn batch(schema: &SchemaRef, rows: usize, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)
        .map_err(|error| Error::data(format!("the data does not match its schema: {error}")))
}
