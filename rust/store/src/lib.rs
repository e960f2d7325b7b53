//! Weighted batches and the persistent state that holds them.
//!
//! There are two kinds of state, both cheap to clone and unaffected by changes to a clone:
//! a [`Relation`] holds rows as Arrow columns and finds them by hash, and a [`Trace`] holds
//! encoded rows in order and finds them by rank.
//!
//! This crate is private to everview: its interface may change in any release.

mod batch;
mod codec;
mod column;
mod deletions;
mod directory;
mod folder;
mod group;
mod hash;
mod hash_index;
mod index;
mod keys;
mod lookup;
mod ordered_index;
mod packing;
mod pile;
mod range_lookup;
mod relation;
mod run;
mod segment;
mod shortcuts;
mod trace;
mod workers;

pub use batch::{BATCH_ROWS, Batch, add_weights, multiply_weights, take, take_all};
pub use codec::{Codec, Direction};
pub use column::rows_identical;
pub use folder::{DiskFolder, File, Folder, damaged, file_error};
pub use group::{Grouper, Groups};
pub use hash::hash_rows;
pub use index::IndexKey;
pub use keys::Keys;
pub use lookup::{Lookup, Matches};
pub use pile::Pile;
pub use range_lookup::{Bound, RangeLookup, Ranges};
pub use relation::Relation;
pub use run::Run;
pub use trace::{Range, Trace};
pub use workers::Workers;
