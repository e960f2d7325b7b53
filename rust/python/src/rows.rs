//! Rows on their way out.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::types::IntervalMonthDayNanoType;
use arrow_array::{Array, ArrayRef, DurationMicrosecondArray, RecordBatch, make_array};
use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use everview::{Data, Reader};
use everview_expr::{Error, Interval, Result, Type, Value, interchange};
use pyo3::prelude::*;
use pyo3::types::{
    PyBytes, PyDate, PyDateTime, PyDelta, PyDict, PyList, PyTime, PyTuple, PyTzInfo,
};
use pyo3::{IntoPyObjectExt, intern};

use crate::capsule;
use crate::engine_call::{bad_data, raise, run};
use crate::scalar::{EPOCH_ORDINAL, MICROS_PER_DAY, decimal_class, uuid_class};

/// As SQL counts when it compares intervals.
const DAYS_PER_MONTH: i64 = 30;

/// The result of a read.
#[pyclass(frozen, module = "everview._everview")]
pub struct Rows(pub Data);

#[pymethods]
impl Rows {
    fn to_arrow<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        capsule::pyarrow_table(
            &capsule::pyarrow_schema(py, &self.0.schema)?,
            self.0.batches.clone(),
        )
    }

    fn tuples<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let fields = self.0.schema.fields();
        let types = fields.iter().map(|field| interchange::type_of_field(field));
        let types = types.collect::<Result<Vec<_>>>().map_err(raise)?;
        let (tuples, mut cells) = (PyList::empty(py), Vec::new());
        for batch in &self.0.batches {
            for row in 0..batch.num_rows() {
                py.check_signals()?;
                for ((array, ty), field) in batch.columns().iter().zip(&types).zip(fields) {
                    cells.push(object_at(py, array, row, ty).map_err(|error| {
                        let context = format!(
                            "column \"{}\" has a value that Python cannot hold",
                            field.name()
                        );
                        bad_data(py, &context, error)
                    })?);
                }
                tuples.append(PyTuple::new(py, cells.drain(..))?)?;
            }
        }
        Ok(tuples)
    }

    /// The same rows for libraries that have no calendar intervals.
    fn with_durations(&self, py: Python<'_>) -> PyResult<Self> {
        run(py, || {
            let fields = self.0.schema.fields().iter().map(field_with_durations);
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            let batches = self.0.batches.iter().map(|batch| {
                let columns = batch.columns().iter().map(durations).collect::<Result<_>>()?;
                Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
            });
            Ok(Self(Data { batches: batches.collect::<Result<_>>()?, schema }))
        })
    }
}

impl Rows {
    pub fn dicts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let rows = self.tuples(py)?;
        for (at, row) in rows.iter().enumerate() {
            py.check_signals()?;
            let dict = PyDict::new(py);
            for (field, value) in self.0.schema.fields().iter().zip(row.cast::<PyTuple>()?) {
                dict.set_item(field.name(), value)?;
            }
            rows.set_item(at, dict)?;
        }
        Ok(rows)
    }
}

/// A result as consecutive [`Rows`], of which there is at least one.
#[pyclass(module = "everview._everview")]
pub struct Parts {
    /// The lock only makes it `Sync`.
    rows: Mutex<Reader>,
    is_begun: bool,
}

impl Parts {
    pub fn new(rows: Reader) -> Self {
        Self { rows: Mutex::new(rows), is_begun: false }
    }
}

#[pymethods]
impl Parts {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Rows>> {
        /// About as many rows as a Parquet file should have in a group.
        const BATCHES: usize = 8;
        let rows = self.rows.get_mut().unwrap_or_else(PoisonError::into_inner);
        let batches: Vec<_> = run(py, || rows.by_ref().take(BATCHES).collect())?;
        let is_past_end = std::mem::replace(&mut self.is_begun, true) && batches.is_empty();
        Ok((!is_past_end).then(|| Rows(Data { schema: rows.schema().clone(), batches })))
    }
}

fn field_with_durations(field: &FieldRef) -> FieldRef {
    Arc::new(Field::clone(field).with_data_type(type_with_durations(field.data_type())))
}

fn type_with_durations(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Interval(_) => DataType::Duration(TimeUnit::Microsecond),
        DataType::List(element) => DataType::List(field_with_durations(element)),
        DataType::Map(entry, sorted) => DataType::Map(field_with_durations(entry), *sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(field_with_durations).collect())
        }
        other => other.clone(),
    }
}

fn durations(column: &ArrayRef) -> Result<ArrayRef> {
    let data_type = type_with_durations(column.data_type());
    if data_type.is_nested() && data_type != *column.data_type() {
        let data = column.to_data();
        let children =
            data.child_data().iter().map(|it| Ok(durations(&make_array(it.clone()))?.to_data()));
        let children = children.collect::<Result<_>>()?;
        return Ok(make_array(
            data.into_builder().data_type(data_type).child_data(children).build()?,
        ));
    }
    let Some(intervals) = column.as_primitive_opt::<IntervalMonthDayNanoType>() else {
        return Ok(Arc::clone(column));
    };
    let durations: DurationMicrosecondArray = intervals.try_unary(|interval| {
        let days = i64::from(interval.months) * DAYS_PER_MONTH + i64::from(interval.days);
        let micros = days.checked_mul(MICROS_PER_DAY);
        let micros = micros.and_then(|micros| micros.checked_add(interval.nanoseconds / 1000));
        micros.ok_or_else(|| Error::data("an interval is too long for a duration"))
    })?;
    Ok(Arc::new(durations))
}

fn object_at<'py>(
    py: Python<'py>,
    array: &ArrayRef,
    row: usize,
    ty: &Type,
) -> PyResult<Bound<'py, PyAny>> {
    match ty {
        _ if *ty == Type::Null || array.is_null(row) => return Ok(py.None().into_bound(py)),
        Type::List(_) | Type::Struct(_) | Type::Map(_) => return collection_at(py, array, row, ty),
        Type::Uuid => return uuid_class(py)?.call1((array.as_string::<i32>().value(row),)),
        Type::Text | Type::Json => {
            return array.as_string::<i32>().value(row).into_bound_py_any(py);
        }
        Type::Blob => return Ok(PyBytes::new(py, array.as_binary::<i32>().value(row)).into_any()),
        _ => {}
    }
    match (Value::at(array.as_ref(), row), ty) {
        (Value::Bool(flag), _) => flag.into_bound_py_any(py),
        (Value::Float(number), _) => number.into_bound_py_any(py),
        (Value::Int(digits), Type::Decimal(_, scale)) => {
            decimal_class(py)?.call1((format!("{digits}E-{scale}"),))
        }
        (Value::Int(days), Type::Date) => py
            .get_type::<PyDate>()
            .call_method1(intern!(py, "fromordinal"), (days as i64 + EPOCH_ORDINAL,)),
        (Value::Int(micros), Type::Time) => {
            let (seconds, fraction) = (micros / 1_000_000, (micros % 1_000_000) as u32);
            let [hour, minute, second] = [seconds / 3600, seconds / 60 % 60, seconds % 60];
            Ok(PyTime::new(py, hour as u8, minute as u8, second as u8, fraction, None)?.into_any())
        }
        (Value::Int(micros), Type::Timestamp | Type::TimestampTz) => {
            let utc = PyTzInfo::utc(py)?;
            let zone = (*ty == Type::TimestampTz).then_some(&*utc);
            PyDateTime::new(py, 1970, 1, 1, 0, 0, 0, 0, zone)?.add(timedelta(py, 0, micros as i64)?)
        }
        (Value::Int(number), _) => match i64::try_from(number) {
            Ok(number) => number.into_bound_py_any(py),
            Err(_) => number.into_bound_py_any(py),
        },
        (Value::Interval(Interval { months, days, micros }), _) => {
            timedelta(py, i64::from(months) * DAYS_PER_MONTH + i64::from(days), micros)
        }
        _ => Err(raise(Error::unsupported(format!("reading {ty} as a Python value")))),
    }
}

/// A list, a tuple, or a dict for a struct or map. A map whose keys a dict cannot have gives pairs.
fn collection_at<'py>(
    py: Python<'py>,
    array: &ArrayRef,
    row: usize,
    ty: &Type,
) -> PyResult<Bound<'py, PyAny>> {
    let objects = |array: &ArrayRef, ty| {
        (0..array.len()).map(|row| object_at(py, array, row, ty)).collect::<PyResult<Vec<_>>>()
    };
    match ty {
        Type::List(element) => {
            objects(&array.as_list::<i32>().value(row), element)?.into_bound_py_any(py)
        }
        Type::Map(pair) => {
            let entries = array.as_map().value(row);
            let (keys, values) =
                (objects(entries.column(0), &pair.0)?, objects(entries.column(1), &pair.1)?);
            let pairs = PyList::new(py, keys.into_iter().zip(values))?.into_any();
            Ok(if pair.0.is_nested() { pairs } else { PyDict::from_sequence(&pairs)?.into_any() })
        }
        _ => {
            let columns = array.as_struct().columns().iter().zip(ty.fields());
            let values = columns.map(|(column, field)| object_at(py, column, row, &field.ty));
            let values = values.collect::<PyResult<Vec<_>>>()?;
            if ty.is_tuple() {
                return Ok(PyTuple::new(py, values)?.into_any());
            }
            let pairs = PyList::new(py, ty.fields().iter().map(|field| &field.name).zip(values))?;
            Ok(PyDict::from_sequence(&pairs)?.into_any())
        }
    }
}

fn timedelta(py: Python<'_>, days: i64, micros: i64) -> PyResult<Bound<'_, PyAny>> {
    py.get_type::<PyDelta>().call1((days, 0, micros))
}
