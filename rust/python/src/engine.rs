//! An open database.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use everview::fork::Owned;
use everview::{Database, Options, parse_bytes};
use everview_expr::{Error, ErrorKind, Result};
use pyo3::prelude::*;

use crate::cluster::PackageLink;
use crate::connection::Connection;
use crate::engine_call::{raise, run, wait_or_be_interrupted};

#[pyclass(frozen, module = "everview._everview")]
pub struct Engine(Owned<Database>);

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (files, threads, memory_limit, history, clock, link=None))]
    fn new(
        py: Python<'_>,
        files: (Option<PathBuf>, bool, bool),
        threads: Option<usize>,
        memory_limit: Option<&str>,
        history: usize,
        clock: Option<&str>,
        link: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let mut options = Options::default();
        (options.threads, options.history) = (threads, history);
        let memory_limit = memory_limit.map(|limit| parse_bytes("memory_limit", limit));
        options.memory_limit = memory_limit.transpose().map_err(raise)?;
        (options.path, options.read_only, options.sync) = files;
        options.clock = clock.map(str::parse).transpose().map_err(raise)?;
        if let Some(link) = link {
            options.cluster = Some(Arc::new(PackageLink::new(link)?));
        }
        run(py, || Database::open(options)).map(Owned::new).map(Self)
    }

    /// Unless it `may_wait`, the connection fails where it would wait for another writer.
    fn connect(&self, may_wait: bool) -> Connection {
        let mut connection = self.0.connect();
        connection.while_waiting(if may_wait { wait_or_be_interrupted } else { refuse_to_wait });
        Connection::new(connection)
    }

    fn version(&self) -> u64 {
        self.0.version()
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<()> {
        run(py, || self.0.checkpoint())
    }

    fn backup(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        run(py, || self.0.backup(path))
    }

    fn is_on_cluster(&self) -> bool {
        self.0.is_on_cluster()
    }

    /// What each worker holds and has done.
    fn cluster_usage(&self, py: Python<'_>) -> PyResult<Vec<BTreeMap<&'static str, u64>>> {
        let named = |usage: everview::cluster::Usage| {
            BTreeMap::from([
                ("state_bytes", usage.state_bytes),
                ("threads", usage.threads as u64),
                ("sent_bytes", usage.sent_bytes),
                ("exchanges", usage.exchanges),
                ("requests", usage.requests),
            ])
        };
        Ok(run(py, || self.0.cluster_usage())?.into_iter().map(named).collect())
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        run(py, || {
            self.0.close();
            Ok(())
        })
    }
}

fn refuse_to_wait() -> Result<()> {
    Err(Error::new(ErrorKind::Transaction, "another task on this thread is in a transaction")
        .with_detail("Waiting for it would block the thread that it needs in order to finish.")
        .with_hint("Guard transactions with an asyncio.Lock, or do not await inside one."))
}
