//! The one way into the engine: without the GIL, and with errors and panics turned into exceptions.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use everview_expr::{Error, ErrorKind, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The longest that a wait goes without looking for Ctrl-C.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// What a signal handler raised during a wait, on its way through the engine to [`run`].
    static INTERRUPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Does `work` while other Python threads run.
pub fn run<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let outcome = py.detach(|| catch_unwind(AssertUnwindSafe(work)));
    let result = outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown cause");
        Err(Error::internal(format!("everview panicked: {message}"))
            .with_hint("This is a bug in everview; please report it."))
    });
    result.map_err(|error| INTERRUPTION.take().unwrap_or_else(|| raise(error)))
}

/// Lets Ctrl-C end a wait inside the engine.
pub fn wait_or_be_interrupted() -> Result<()> {
    match Python::try_attach(|py| py.check_signals()) {
        Some(Err(raised)) => {
            INTERRUPTION.set(Some(raised));
            Err(Error::new(ErrorKind::Transaction, "the wait for another writer was interrupted"))
        }
        _ => Ok(()),
    }
}

/// The exception for `error`.
pub fn raise(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Parse => "ParseError",
        ErrorKind::Plan => "PlanError",
        ErrorKind::Data => "DataError",
        ErrorKind::Constraint => "ConstraintError",
        ErrorKind::Transaction => "TransactionError",
        ErrorKind::Limit => "LimitError",
        ErrorKind::Storage => "StorageError",
        _ => "InternalError",
    };
    Python::attach(|py| {
        let errors = py.import("everview._errors");
        let exception = errors.and_then(|errors| errors.call_method1(class, (error.to_string(),)));
        exception.map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// Restates what another library raised as a `DataError`, with that as its cause.
pub fn bad_data(py: Python<'_>, context: &str, cause: PyErr) -> PyErr {
    if !cause.is_instance_of::<pyo3::exceptions::PyException>(py) {
        return cause;
    }
    let class = cause.get_type(py);
    let ours = class.module().is_ok_and(|module| module == "everview");
    if ours && class.name().is_ok_and(|name| name != "DataError") {
        return cause;
    }
    let error = raise(Error::data(format!("{context}: {}", cause.value(py))));
    error.set_cause(py, (!ours).then_some(cause));
    error
}

/// A timeout in seconds; `None` and infinity are no limit.
pub fn patience(seconds: Option<f64>) -> PyResult<Option<Duration>> {
    match seconds {
        None => Ok(None),
        Some(seconds @ 0.0..) => Ok(Duration::try_from_secs_f64(seconds).ok()),
        Some(seconds) => Err(PyValueError::new_err(format!("a timeout cannot be {seconds}"))),
    }
}
