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
mod index;
mod keys;
mod merging;
pub mod peers;
mod relation;
mod spool;
mod storage;
#[cfg(test)]
mod tests;
mod trace;
mod workers;

pub use batch::column::rows_identical;
pub use batch::compact::{CompactReader, CompactWriter};
pub use batch::group::{Grouper, Groups};
pub use batch::hash::hash_rows;
pub use batch::picking::{take, take_all};
pub use batch::{BATCH_ROWS, Batch, add_weights, multiply_weights};
pub use index::IndexKey;
pub use index::lookup::{Lookup, Matches};
pub use index::range_lookup::{Bound, RangeLookup, Ranges};
pub use keys::Keys;
pub use keys::codec::{Codec, Direction};
pub use relation::Relation;
pub use relation::saved::SavedRelation;
pub use spool::sorter::{Sorted, Sorter, Wave};
pub use spool::{SavedSpool, Spool};
pub use storage::checkpoint::{CACHE_VERSION, Loader, Role, Saved, SavedFile, Saver, malformed};
pub use storage::folder::{DiskFolder, File, Folder, damaged, file_error};
pub use storage::platform::{FolderId, FolderLock, folder_id};
pub use storage::store::Store;
pub use trace::reader::{Range, TraceReader};
pub use trace::run::Run;
pub use trace::{SavedTrace, Trace};
pub use workers::Workers;
