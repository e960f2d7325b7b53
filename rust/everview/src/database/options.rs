//! How a database is opened.

use std::path::PathBuf;
use std::sync::Arc;

use crate::Clock;
use crate::cluster::Link;

/// How a database is opened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The folder that it is kept in, which is made if it is absent; by default, it is in memory.
    pub path: Option<PathBuf>,
    /// Refuse writes. Beside a writer in another process, it shows the last commit before opening.
    pub read_only: bool,
    /// Whether a commit waits for the disk, and so survives a power cut as well as a kill.
    pub sync: bool,
    /// The most threads that one statement uses; by default, one for each core.
    pub threads: Option<usize>,
    /// The bytes of memory past which data moves to files; by default, half of what the machine
    /// or the container has.
    pub memory_limit: Option<usize>,
    /// How many commits feeds and [`revert`](crate::Connection::revert) can reach back.
    pub history: usize,
    /// What moves the clock that `now()` and retention read. By default it is [`Clock::default`], but
    /// a database in files that had a manual clock keeps it.
    pub clock: Option<Clock>,
    /// The workers that hold its rows. `threads` and `memory_limit` are then those of each.
    #[doc(hidden)]
    pub cluster: Option<Arc<dyn Link>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            path: None,
            read_only: false,
            sync: true,
            threads: None,
            memory_limit: None,
            history: 100,
            clock: None,
            cluster: None,
        }
    }
}
