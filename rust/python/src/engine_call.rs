//! The one way into the engine: without the GIL, and with errors and panics turned into exceptions.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use everview::fork;
use everview_expr::{Cause, Error, ErrorKind, Result, cancel};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::exit::{Delay, forget_other_delays};
use crate::function::cause_of;
use crate::progress_bar;
use crate::python_call::{forget_other_calls, require_outside_function};

thread_local! {
    /// What a signal handler raised, on its way through the engine to [`run`].
    static INTERRUPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
    /// The process in which this thread proved not to be the main one, which alone gets signals.
    /// A fork can make it that.
    static DEAF_IN: Cell<Option<u32>> = const { Cell::new(None) };
    static IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

/// Does `work` while other Python threads run, unless a signal handler raises meanwhile.
pub fn run<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    require_outside_function()?;
    crate::allocator::recycle_on_this_thread();
    let outcome = py.detach(|| {
        fork::apart_from_forks(|| {
            cancel::polling(is_interrupted, || catch_unwind(AssertUnwindSafe(work)))
        })
    });
    let result = outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown cause");
        Err(Error::internal(format!("everview panicked: {message}"))
            .with_hint("This is a bug in everview; please report it."))
    });
    let erased = progress_bar::erase(py);
    INTERRUPTION.take().map_or_else(|| erased.and(result.map_err(raise)), Err)
}

/// The error that carries `raised`, which ends the statement, through the engine to [`run`].
pub fn interrupted_by(raised: PyErr) -> Error {
    let error = Error::new(ErrorKind::Cancelled, format!("the work was stopped by {raised}"));
    INTERRUPTION.set(Some(raised));
    error
}

/// Runs Python's signal handlers and draws any progress, and tells whether either raised.
fn is_interrupted() -> bool {
    let process = Some(std::process::id());
    if DEAF_IN.get() == process {
        return false;
    }
    let Some(_delay) = Delay::try_begin() else { return false };
    let handle_signals = |py: Python<'_>| {
        let outer = IN_HANDLER.replace(true);
        // Any Python code can run a handler, so what the question raises counts too.
        let handled = py.check_signals().and_then(|()| is_main_thread(py)).and_then(|is_main| {
            DEAF_IN.set(process.filter(|_| !is_main));
            if is_main { progress_bar::draw(py) } else { Ok(()) }
        });
        IN_HANDLER.set(outer);
        handled
    };
    let Some(Err(raised)) = Python::try_attach(handle_signals) else { return false };
    INTERRUPTION.set(Some(raised));
    true
}

fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    let threading = py.import("threading")?;
    threading
        .call_method0("main_thread")?
        .getattr("ident")?
        .eq(threading.call_method0("get_ident")?)
}

/// Lets Ctrl-C end a wait for another writer.
pub fn wait_or_be_interrupted() -> Result<()> {
    if IN_HANDLER.get() {
        let error = Error::new(ErrorKind::Transaction, "a signal handler cannot wait for a writer");
        return Err(error.with_detail("The writer may be the statement that it interrupted."));
    }
    cancel::check()
}

/// Has `os.fork` tell the engine what it does.
pub fn watch_forks(py: Python<'_>) -> PyResult<()> {
    #[pyfunction]
    fn before(py: Python<'_>) {
        py.detach(fork::before);
    }
    #[pyfunction]
    fn after() {
        fork::after();
    }
    #[pyfunction]
    fn after_in_child() {
        fork::after();
        forget_other_calls();
        forget_other_delays();
    }
    let Some(register) = py.import("os")?.getattr_opt("register_at_fork")? else { return Ok(()) };
    let hooks = [
        ("before", wrap_pyfunction!(before, py)?),
        ("after_in_parent", wrap_pyfunction!(after, py)?),
        ("after_in_child", wrap_pyfunction!(after_in_child, py)?),
    ];
    register.call((), Some(&hooks.into_py_dict(py)?)).map(drop)
}

/// The exception for `error`.
pub fn raise(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Parse => "ParseError",
        ErrorKind::Plan => "PlanError",
        ErrorKind::Data => "DataError",
        ErrorKind::Constraint => "ConstraintError",
        ErrorKind::Transaction | ErrorKind::Cancelled => "TransactionError",
        ErrorKind::Limit => "LimitError",
        ErrorKind::Storage => "StorageError",
        _ => "InternalError",
    };
    Python::attach(|py| {
        let _delay = Delay::begin(py);
        let errors = py.import("everview._errors");
        let exception = errors.and_then(|errors| errors.call_method1(class, (error.to_string(),)));
        let exception = exception.map_or_else(|failure| failure, PyErr::from_value);
        if error.recoverable_cause() == Some(Cause::LostWorker) {
            _ = exception.value(py).setattr("_is_lost_worker", true);
        }
        if let Some(cause) = cause_of(py, &error) {
            exception.set_cause(py, Some(cause));
        }
        exception
    })
}

/// Restates what another library raised as a `DataError`, with that as its cause.
pub fn bad_data(py: Python<'_>, context: &str, cause: PyErr) -> PyErr {
    let _delay = Delay::begin(py);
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
