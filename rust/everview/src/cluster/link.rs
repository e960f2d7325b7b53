//! What a cluster needs from the system that runs its workers. Messages are opaque to that system.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use everview_expr::{Code, Result};

/// The most requests that a worker is given at once. They may wait for its peers' messages, so it
/// must have threads to spare for those.
pub const MOST_REQUESTS: usize = 12;

/// The driver's way to the workers. Any number of threads may use it at once.
pub trait Link: Debug + Send + Sync {
    /// The number of workers.
    fn workers(&self) -> usize;

    /// Has each message [handled](super::Worker::handle) by the worker of its rank, without waiting.
    fn send(&self, messages: Vec<(usize, Vec<u8>)>) -> Result<Box<dyn Replies>>;

    /// Waits until a new worker has taken the place of each that was lost.
    fn restart(&self) -> Result<()>;

    /// Ends the workers. It may be called again.
    fn close(&self);
}

/// The replies to one [`send`](Link::send), which come in any order, one for each message.
pub trait Replies {
    /// A worker's rank and its reply, if one comes in time. A worker that was lost gives none.
    fn next(&mut self, timeout: Duration) -> Result<Option<(usize, Option<Vec<u8>>)>>;
}

/// The process that a worker runs in.
pub trait Host: Send + Sync {
    /// Has each message handled by the other worker of its rank. Says whether all arrived.
    fn post(&self, messages: Vec<(usize, Vec<u8>)>) -> Result<bool>;

    /// How many workers are on this machine, this one included.
    fn workers_here(&self) -> usize;

    /// The code that was [shipped](Code::shipped) as these bytes.
    fn revive(&self, code: &[u8]) -> Result<Arc<dyn Code>>;
}
