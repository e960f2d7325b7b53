//! Keeps Python's exit from killing a thread within the extension.
//!
//! Before 3.14, Python ends a daemon thread that wants the GIL by unwinding its stack, and that
//! aborts the process if it meets one of our frames. PyO3 guards its own waits for the GIL, but not
//! the Python code that we call, such as a generator, an import or a constructor. So such a call
//! holds a [`Delay`], which the exit waits for.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use everview_expr::{Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// A generator may never give another row.
const LONGEST_DELAY: Duration = Duration::from_secs(5);

thread_local! {
    static IS_DELAYING: Cell<bool> = const { Cell::new(false) };
}

static DELAYING_THREADS: AtomicUsize = AtomicUsize::new(0);
/// The thread that is shutting Python down.
static EXITING: OnceLock<ThreadId> = OnceLock::new();
/// Until the last exit hook has run, one of them may wait for a thread that uses a database.
static HAVE_HOOKS_RUN: AtomicBool = AtomicBool::new(false);

pub struct Delay {
    is_outermost: bool,
}

impl Delay {
    /// `None` if it is too late for this thread to run Python.
    pub fn try_begin() -> Option<Self> {
        let delay = Self { is_outermost: !IS_DELAYING.replace(true) };
        if delay.is_outermost {
            DELAYING_THREADS.fetch_add(1, SeqCst);
        }
        (!(HAVE_HOOKS_RUN.load(SeqCst) && is_left_behind())).then_some(delay)
    }

    /// If it is too late, the thread sleeps until the process ends, as it would from 3.14 on.
    pub fn begin(py: Python<'_>) -> Self {
        Self::try_begin().unwrap_or_else(|| {
            DELAYING_THREADS.fetch_sub(IS_DELAYING.get().into(), SeqCst);
            py.detach(|| {
                loop {
                    thread::park();
                }
            })
        })
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        if self.is_outermost {
            IS_DELAYING.set(false);
            DELAYING_THREADS.fetch_sub(1, SeqCst);
        }
    }
}

/// Whether another thread has begun to shut Python down.
pub fn is_left_behind() -> bool {
    EXITING.get().is_some_and(|exiting| *exiting != thread::current().id())
}

pub fn shutting_down() -> Error {
    Error::new(ErrorKind::Cancelled, "Python is shutting down")
}

/// For a forked child, which has no thread but this one.
pub fn forget_other_delays() {
    DELAYING_THREADS.store(IS_DELAYING.get().into(), SeqCst);
}

/// `atexit` frees the arguments of its hooks once all of them have run.
struct AfterHooks;

impl Drop for AfterHooks {
    fn drop(&mut self) {
        // `multiprocessing` clears the hooks of a child without running them.
        if EXITING.get().is_none() {
            return;
        }
        HAVE_HOOKS_RUN.store(true, SeqCst);
        let started = Instant::now();
        while DELAYING_THREADS.load(SeqCst) > 0 && started.elapsed() < LONGEST_DELAY {
            Python::try_attach(|py| py.detach(|| thread::sleep(Duration::from_millis(1))));
        }
    }
}

/// Has Python's exit wait for calls of functions, and after its last hook for every [`Delay`].
pub fn watch_exit(py: Python<'_>) -> PyResult<()> {
    #[pyfunction]
    fn begin_exit(after_hooks: &Bound<'_, PyCapsule>) -> PyResult<()> {
        EXITING.get_or_init(|| thread::current().id());
        crate::python_call::wait_for_calls(after_hooks.py())
    }
    let after_hooks = PyCapsule::new_with_value(py, AfterHooks, c"everview.exit")?;
    let hook = (wrap_pyfunction!(begin_exit, py)?, after_hooks);
    py.import("atexit")?.call_method1("register", hook).map(drop)
}
