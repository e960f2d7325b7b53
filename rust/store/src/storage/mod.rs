//! Where state lies: in memory within a budget, in spill files, and in checkpoints.
//!
//! A [piece] is in memory, in an [extent] of a file, or both. The [store] decides which.

pub(crate) mod cache;
pub(crate) mod checkpoint;
pub(crate) mod extent;
pub(crate) mod folder;
pub(crate) mod paged_column;
pub(crate) mod piece;
pub(crate) mod platform;
pub(crate) mod rows;
pub(crate) mod spill;
pub(crate) mod store;
