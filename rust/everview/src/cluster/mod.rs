//! A database whose rows are on several workers: how the *driver* calls them, and they each other.
//!
//! The driver has the one [`Database`](crate::Database), and each worker has a shard of every value
//! that is too large for it. A call runs the same procedure on all workers, which leave what they
//! make in a slot that the driver names. Values are persistent, so a worker knows nothing of
//! transactions: it keeps a version for as long as the driver holds its slot.

mod driver;
mod exchange;
mod link;
mod site;
mod slot;
mod wire;
mod worker;

use serde::{Deserialize, Serialize};

pub(crate) use self::driver::{Cluster, is_loss, lost};
pub use self::link::{Host, Link, MOST_REQUESTS, Replies};
pub(crate) use self::site::{Procedures, Site};
pub(crate) use self::slot::Slot;
pub(crate) use self::wire::{Sent, SentBatch, next_load};
pub use self::worker::Worker;

/// What one worker holds, and what it has done since it started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Its share of the tables, and of each view's `state_bytes`.
    pub state_bytes: u64,
    /// How many threads it gives a large change.
    pub threads: usize,
    /// The size of its messages to other workers.
    pub sent_bytes: u64,
    /// The exchanges that it has taken part in.
    pub exchanges: u64,
    /// The driver's calls that it has served.
    pub requests: u64,
}
