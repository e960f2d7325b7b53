//! Rows on their way out.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use everview::{Data, Reader};
use everview_expr::{Result, interchange};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::capsule;
use crate::durations::{durations, field_with_durations};
use crate::engine_call::{bad_data, raise, run};
use crate::exit::Delay;
use crate::objects::object_at;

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
                let _delay = Delay::begin(py);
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
            let _delay = Delay::begin(py);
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
