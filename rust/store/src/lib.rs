//! Weighted batches and the persistent state that holds them.
//!
//! There are two kinds of state, both cheap to clone and unaffected by changes to a clone:
//! a [`Relation`] holds rows as Arrow columns and finds them by hash, and a [`Trace`] holds
//! encoded rows in order and finds them by rank.
//!
//! Both are made of immutable pieces, which a [`Store`] moves to files when memory is short.
//!
//! This crate is private to everview: its interface may change in any release.

mod batch;
mod cache;
mod chaining;
mod checkpoint;
mod codec;
mod coding;
mod column;
mod compact;
mod deletions;
mod directory;
mod extent;
mod folder;
mod group;
mod hash;
mod hash_index;
mod index;
mod keys;
mod lookup;
mod merging;
mod ordered_index;
mod packing;
mod paged_column;
mod paged_hash_index;
mod paged_ordered_index;
mod paged_run;
pub mod peers;
mod picking;
mod piece;
mod platform;
mod range_lookup;
mod ranks;
mod regroup;
mod relation;
mod rows;
mod run;
mod segment;
mod shortcuts;
mod sort;
mod sorter;
mod spill;
mod spool;
mod store;
#[cfg(test)]
mod tests;
mod trace;
mod trace_reader;
mod unindexed;
mod workers;

pub use batch::{BATCH_ROWS, Batch, add_weights, multiply_weights};
pub use checkpoint::{CACHE_VERSION, Loader, Role, Saved, SavedFile, Saver};
pub use codec::{Codec, Direction};
pub use column::rows_identical;
pub use compact::{CompactReader, CompactWriter};
pub use folder::{DiskFolder, File, Folder, damaged, file_error};
pub use group::{Grouper, Groups};
pub use hash::hash_rows;
pub use index::IndexKey;
pub use keys::Keys;
pub use lookup::{Lookup, Matches};
pub use picking::{take, take_all};
pub use platform::{FolderId, FolderLock, folder_id};
pub use range_lookup::{Bound, RangeLookup, Ranges};
pub use relation::{Relation, SavedRelation};
pub use run::Run;
pub use sorter::{Sorted, Sorter, Wave};
pub use spool::{SavedSpool, Spool};
pub use store::Store;
pub use trace::{SavedTrace, Trace};
pub use trace_reader::{Range, TraceReader};
pub use workers::Workers;
