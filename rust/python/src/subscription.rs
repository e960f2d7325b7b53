//! A view's feed.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use arrow_schema::SchemaRef;
use everview::Feed;
use everview::fork::Owned;
use everview_expr::cancel::CHECK_INTERVAL;
use pyo3::prelude::*;

use crate::capsule::{pyarrow_schema, pyarrow_table};
use crate::engine_call::{patience, run};

#[pyclass(frozen, module = "everview._everview")]
pub struct Subscription {
    feed: Owned<Feed>,
    /// The last change's schema on both sides: converting it costs as much as a small change does.
    schema: Mutex<Option<(SchemaRef, Py<PyAny>)>>,
}

impl Subscription {
    pub fn new(feed: Feed) -> Self {
        Self { feed: Owned::new(feed), schema: Mutex::new(None) }
    }

    fn converted<'py>(&self, py: Python<'py>, schema: SchemaRef) -> PyResult<Bound<'py, PyAny>> {
        if let Ok(Some((known, converted))) = self.schema.try_lock().as_deref()
            && *known == schema
        {
            return Ok(converted.bind(py).clone());
        }
        let converted = pyarrow_schema(py, &schema)?;
        if let Ok(mut cached) = self.schema.try_lock() {
            *cached = Some((schema, converted.clone().unbind()));
        }
        Ok(converted)
    }
}

#[pymethods]
impl Subscription {
    fn poll<'py>(
        &self,
        py: Python<'py>,
        timeout: Option<f64>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (timeout, started) = (patience(timeout)?.unwrap_or(Duration::MAX), Instant::now());
        loop {
            let left = timeout.saturating_sub(started.elapsed());
            if let Some((change, offer)) =
                run(py, || self.feed.own("the feed")?.offer(left.min(CHECK_INTERVAL)))?
            {
                let table = pyarrow_table(&self.converted(py, change.schema)?, change.batches)?;
                // Otherwise a handler would raise just after the return, and the change be lost.
                py.check_signals()?;
                offer.accept();
                return Ok(Some(table));
            }
            if left <= CHECK_INTERVAL || self.feed.is_closed() {
                return Ok(None);
            }
            py.check_signals()?;
        }
    }

    /// Waits a moment for something to poll, takes nothing, and says whether the wait is over.
    fn wait(&self, py: Python<'_>) -> PyResult<bool> {
        run(py, || Ok(self.feed.own("the feed")?.wait(CHECK_INTERVAL)))
    }

    fn is_closed(&self) -> bool {
        self.feed.own("the feed").map_or(true, Feed::is_closed)
    }

    fn version(&self) -> u64 {
        self.feed.own("the feed").map_or(0, Feed::version)
    }

    fn close(&self) {
        self.feed.own("the feed").into_iter().for_each(Feed::close);
    }
}
