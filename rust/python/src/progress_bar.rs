//! Has Python draw the progress of a call that takes long.

use std::time::Duration;

use everview_expr::progress::{self, Task};
use pyo3::prelude::*;

const MODULE: &str = "everview._display.progress";
const UNNOTICED: Duration = Duration::from_secs(1);

pub fn draw(py: Python<'_>) -> PyResult<()> {
    match progress::current() {
        Some((Task { what, rows, fraction }, elapsed)) if elapsed >= UNNOTICED => {
            let task = (what, rows, fraction, elapsed.as_secs_f64());
            py.import(MODULE)?.call_method1("draw", task).map(drop)
        }
        _ => Ok(()),
    }
}

/// Call at the end of every call.
#[inline]
pub fn erase(py: Python<'_>) -> PyResult<()> {
    match progress::end() {
        Some(elapsed) if elapsed >= UNNOTICED => py.import(MODULE)?.call_method0("erase").map(drop),
        _ => Ok(()),
    }
}
