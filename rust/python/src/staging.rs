//! What planning and replacing views hand to Python.

use everview::{ReplacementStatus, Status};
use pyo3::prelude::*;
use pyo3::types::PyDict;

#[pyclass(frozen, module = "everview._everview")]
pub struct Definitions(pub everview::Definitions);

#[pyclass(frozen, module = "everview._everview")]
pub struct Progress(pub everview::Progress);

#[pymethods]
impl Progress {
    #[new]
    fn new() -> Self {
        Self(everview::Progress::default())
    }

    fn fraction(&self) -> f64 {
        self.0.fraction()
    }

    fn view(&self) -> Option<String> {
        self.0.view()
    }
}

pub fn status_fields(py: Python<'_>, status: Status) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item("version", status.version)?;
    fields.set_item("pending_rows", status.pending_rows)?;
    fields.set_item("rows", status.rows)?;
    fields.set_item("state_bytes", status.state_bytes)?;
    fields.set_item("rows_processed", status.rows_processed)?;
    fields.set_item("error", status.error)?;
    Ok(fields)
}

pub fn replacement_fields(
    py: Python<'_>,
    status: ReplacementStatus,
) -> PyResult<Bound<'_, PyDict>> {
    let fields = status_fields(py, status.own)?;
    fields.set_item("state", status.state.to_string())?;
    fields.set_item("progress", status.progress)?;
    fields.set_item("old_rows", status.old.rows)?;
    fields.set_item("old_state_bytes", status.old.state_bytes)?;
    fields.set_item("rows_added", status.impact.map(|it| it.rows_added))?;
    fields.set_item("rows_removed", status.impact.map(|it| it.rows_removed))?;
    fields.set_item("diff_bytes", status.impact.map(|it| it.bytes))?;
    Ok(fields)
}
