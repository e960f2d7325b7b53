//! Calls from the engine back into Python, which Python's exit waits for.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use everview_expr::{Error, ErrorKind, Result};
use pyo3::prelude::*;

use crate::engine_call::{interrupted_by, raise};
use crate::exit::{is_left_behind, shutting_down};

thread_local! {
    /// Set while the engine waits, on this thread, for a function that it called.
    static IS_CALLED: Cell<bool> = const { Cell::new(false) };
}

/// The calls under way, on all threads.
static CALLS: AtomicUsize = AtomicUsize::new(0);

/// For the thread that shuts Python down, after which no other may begin a call.
pub fn wait_for_calls(py: Python<'_>) -> PyResult<()> {
    while CALLS.load(SeqCst) > 0 {
        py.check_signals()?;
        py.detach(|| std::thread::sleep(Duration::from_millis(1)));
    }
    Ok(())
}

/// For a forked child, which has no thread but this one.
pub fn forget_other_calls() {
    CALLS.store(IS_CALLED.get().into(), SeqCst);
}

/// Fails inside a function that the engine called, whose statement holds locks that others need.
pub fn require_outside_function() -> PyResult<()> {
    if IS_CALLED.get() {
        let error = Error::new(ErrorKind::Transaction, "a Python function cannot use a database")
            .with_hint("Pass it what it needs as arguments, through a join if need be.");
        return Err(raise(error));
    }
    Ok(())
}

/// Runs Python on a thread of ours that holds no lock. What `work` raises is printed.
pub fn unless_exiting(work: fn(Python<'_>) -> PyResult<()>) {
    CALLS.fetch_add(1, SeqCst);
    if !is_left_behind() {
        Python::try_attach(|py| work(py).unwrap_or_else(|it| it.write_unraisable(py, None)));
    }
    CALLS.fetch_sub(1, SeqCst);
}

/// Runs Python on behalf of the engine. What `work` raises ends the statement.
pub fn in_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    struct Called;
    impl Drop for Called {
        fn drop(&mut self) {
            IS_CALLED.set(false);
            CALLS.fetch_sub(1, SeqCst);
        }
    }
    let _called = (!IS_CALLED.replace(true)).then(|| {
        CALLS.fetch_add(1, SeqCst);
        Called
    });
    let attached = |py: Python<'_>| {
        work(py).map_err(|raised| own_error(py, &raised).unwrap_or_else(|| interrupted_by(raised)))
    };
    let outcome = if is_left_behind() { None } else { Python::try_attach(attached) };
    outcome.unwrap_or_else(|| Err(shutting_down()))
}

/// Like [`in_python`], for the package's own code, which may call the engine again.
pub fn in_package<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    in_python(|py| {
        IS_CALLED.set(false);
        work(py)
    })
}

/// Like [`in_package`], for messages between a driver and its workers. A function may be waiting
/// further up this thread, since one that frees a value can cause a message.
pub fn in_transport<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    let was_called = IS_CALLED.get();
    let outcome = in_package(work);
    IS_CALLED.set(was_called);
    outcome
}

/// The error that one of the package's exceptions stands for, if it is about a function or a worker.
fn own_error(py: Python<'_>, raised: &PyErr) -> Option<Error> {
    let class = raised.get_type(py);
    class.module().ok().filter(|module| module == "everview")?;
    let kind = match class.name().ok()?.to_str().ok()? {
        "PlanError" => ErrorKind::Plan,
        "DataError" => ErrorKind::Data,
        "StorageError" => ErrorKind::Storage,
        _ => return None,
    };
    Some(Error::new(kind, raised.value(py).to_string()))
}
