//! Incremental operators and the step that runs them.
//!
//! A [`Circuit`] is a persistent value: the tables, the operators that views are made of, and all
//! their state. Changing a clone leaves the original as it was. An operation that returns an error
//! may leave the circuit half changed, so callers work on a clone and drop it.
//!
//! This crate is private to everview: its interface may change in any release.

mod adopt;
mod backfill;
mod census;
mod circuit;
mod detach;
mod explanation;
mod failures;
mod functions;
mod graph;
mod index;
mod instantiate;
mod lower;
mod meter;
mod operator;
mod operators;
mod physical;
mod probe;
mod quarantine;
mod query;
mod saved;
mod shard;
mod step;
mod stream;
mod usage;

pub use census::OperatorSummary;
pub use circuit::Circuit;
pub use detach::Detached;
pub use explanation::{Explained, Explanation};
pub use failures::describe;
pub use functions::{Callee, Functions, Results};
pub use index::{Index, IndexKind};
pub use meter::Meter;
pub use operators::direction;
pub use quarantine::Quarantined;
pub use query::SizeCheck;
pub use saved::{Loading, SavedOperators, SavedRows, Saving, state_version};
pub use step::{Change, ViewChange};
pub use usage::Usage;
