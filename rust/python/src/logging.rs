//! Hands the engine's log records to Python's `logging`.
//!
//! A thread that logs may hold locks that a handler's own use of the database would wait for, so it
//! only queues the record. A short-lived thread delivers it.

use std::sync::Mutex;

use everview::fork::apart_from_forks;
use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

use crate::python_call::unless_exiting;

/// The logger's name, Python's level, and the message.
type Queued = (String, u8, String);

static QUEUE: Mutex<Vec<Queued>> = Mutex::new(Vec::new());

struct Courier;

impl Log for Courier {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("everview::")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let level = if record.level() <= Level::Warn { 30 } else { 20 };
            let queued = (record.target().replace("::", "."), level, record.args().to_string());
            with_queue(|queue| queue.push(queued));
            // Without a thread, the record waits for the next one, or for the exit.
            _ = std::thread::Builder::new().spawn(|| unless_exiting(deliver));
        }
    }

    fn flush(&self) {}
}

fn with_queue<T>(work: impl FnOnce(&mut Vec<Queued>) -> T) -> T {
    apart_from_forks(|| work(&mut QUEUE.lock().unwrap_or_else(|poisoned| poisoned.into_inner())))
}

#[pyfunction]
fn deliver(py: Python<'_>) -> PyResult<()> {
    // The GIL is let go, since a fork that is under way needs it to finish.
    for (name, level, message) in py.detach(|| with_queue(std::mem::take)) {
        let logger = py.import("logging")?.call_method1("getLogger", (name,))?;
        logger.call_method1("log", (level, "%s", message))?;
    }
    Ok(())
}

/// Begins to forward records. Those still queued at Python's exit are delivered then.
pub fn forward_logs(py: Python<'_>) -> PyResult<()> {
    if log::set_logger(&Courier).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
    // Exit hooks run in reverse, and that of `logging` closes the handlers.
    py.import("logging")?;
    py.import("atexit")?.call_method1("register", (wrap_pyfunction!(deliver, py)?,)).map(drop)
}
