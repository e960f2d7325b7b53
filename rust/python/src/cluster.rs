//! The engine's way to the package's links between a driver and its workers.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use everview::cluster::{self, Host, Link, MOST_REQUESTS, Replies};
use everview_expr::cancel::{self, CHECK_INTERVAL};
use everview_expr::{Code, Error, ErrorKind, Result};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::engine_call::run;
use crate::exit::is_left_behind;
use crate::function::revived;
use crate::python_call::in_transport;

/// A `Link` of the package. It is called on threads of its own: on Python's main thread Ctrl-C could
/// raise between two messages, and the workers would have to be given up.
pub struct PackageLink {
    link: Arc<Py<PyAny>>,
    workers: usize,
}

impl PackageLink {
    pub fn new(link: Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { workers: link.getattr("workers")?.extract()?, link: Arc::new(link.unbind()) })
    }

    /// Starts `work`, which sends its results or else fails.
    fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Py<PyAny>, &Sender<Result<T>>) -> Result<()> + Send + 'static,
    ) -> Result<Coming<T>> {
        let (link, (sender, receiver)) = (self.link.clone(), mpsc::channel());
        let thread = std::thread::Builder::new().name("everview link".into());
        let started = thread.spawn(move || work(&link, &sender).or_else(|it| sender.send(Err(it))));
        started.map_err(|cause| Error::limit(format!("cannot start a thread: {cause}")))?;
        Ok(Coming(receiver))
    }
}

impl fmt::Debug for PackageLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a link to {} workers", self.workers)
    }
}

type Reply = (usize, Option<Vec<u8>>);

impl Link for PackageLink {
    fn workers(&self) -> usize {
        self.workers
    }

    fn send(&self, messages: Vec<(usize, Vec<u8>)>) -> Result<Box<dyn Replies>> {
        let coming = self.aside(|link, sender| {
            in_transport(|py| {
                let mut awaited = messages.len();
                let replies = link.bind(py).call_method1("send", (messages,))?;
                while awaited > 0 && !is_left_behind() {
                    if let Some(reply) = next_of(&replies)? {
                        awaited = if sender.send(Ok(reply)).is_ok() { awaited - 1 } else { 0 };
                    }
                }
                Ok(())
            })
        });
        Ok(Box::new(coming?))
    }

    fn restart(&self) -> Result<()> {
        let coming = self.aside(|link, sender| {
            _ = sender.send(in_transport(|py| link.call_method0(py, "restart").map(drop)));
            Ok(())
        })?;
        while coming.within(CHECK_INTERVAL)?.is_none() {
            cancel::check()?;
        }
        Ok(())
    }

    fn close(&self) {
        // Workers that cannot be told end with this process.
        _ = in_transport(|py| self.link.call_method0(py, "close").map(drop));
    }
}

fn next_of(replies: &Bound<'_, PyAny>) -> PyResult<Option<Reply>> {
    let next = replies.call_method1("next", (CHECK_INTERVAL.as_secs_f64(),))?;
    let next: Option<(usize, Option<Bound<'_, PyBytes>>)> = next.extract()?;
    Ok(next.map(|(rank, reply)| (rank, reply.map(|reply| reply.as_bytes().to_vec()))))
}

struct Coming<T>(Receiver<Result<T>>);

impl<T> Coming<T> {
    fn within(&self, timeout: Duration) -> Result<Option<T>> {
        match self.0.recv_timeout(timeout) {
            Ok(result) => result.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                Err(Error::new(ErrorKind::Cancelled, "Python is shutting down"))
            }
        }
    }
}

impl Replies for Coming<Reply> {
    fn next(&mut self, timeout: Duration) -> Result<Option<Reply>> {
        self.within(timeout)
    }
}

struct PackageHost {
    post: Py<PyAny>,
    workers_here: AtomicUsize,
}

impl Host for PackageHost {
    fn post(&self, messages: Vec<(usize, Vec<u8>)>) -> Result<bool> {
        in_transport(|py| self.post.bind(py).call1((messages,))?.extract())
    }

    fn workers_here(&self) -> usize {
        self.workers_here.load(Ordering::Relaxed)
    }

    fn revive(&self, code: &[u8]) -> Result<Arc<dyn Code>> {
        revived(code)
    }
}

#[pyclass(frozen, module = "everview._everview")]
pub struct Worker(cluster::Worker, Arc<PackageHost>);

#[pymethods]
impl Worker {
    #[classattr]
    const MOST_REQUESTS: usize = MOST_REQUESTS;

    /// `post` has messages handled by the peers of their ranks, and tells whether all arrived.
    #[new]
    fn new(post: Py<PyAny>) -> Self {
        let host = Arc::new(PackageHost { post, workers_here: 1.into() });
        Self(cluster::Worker::new(host.clone()), host)
    }

    /// From its next start on, it takes by default only its share of the cores and the memory.
    fn share_machine(&self, workers: usize) {
        self.1.workers_here.store(workers, Ordering::Relaxed);
    }

    fn handle(&self, py: Python<'_>, message: &[u8]) -> PyResult<Vec<u8>> {
        let mut reply = None;
        let outcome = run(py, || {
            reply = Some(self.0.handle(message));
            Ok(())
        });
        // What a function raised on the way is in the reply, for the driver to report.
        reply.map_or_else(|| outcome.map(|()| Vec::new()), Ok)
    }
}
