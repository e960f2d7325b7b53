//! An embedded database of incrementally maintained views.
//!
//! A [`Database`] is opened with [`Options`], in memory or in a folder, and threads may share it.
//! Each takes a [`Connection`], which runs SQL, writes Arrow [`Data`] and holds a transaction. SQL
//! gives a lazy [`Query`], to be [read](Connection::read) whole or [streamed](Connection::stream).
//! A [`Feed`] gives what each commit did to a view. A call that returns an [`Error`] has changed
//! nothing. What happens in the background is reported through the `log` crate.
//!
//! What these pages show is kept from release to release. Hidden items serve the Python package, and
//! may change at any time. Take Arrow's types from [`arrow_array`] and [`arrow_schema`] as they are
//! exported here, since their version may rise. `examples/totals.rs` shows Arrow input, a transaction
//! and a feed.
//!
//! ```
//! use everview::arrow_array::{cast::AsArray, types::Int64Type};
//! use everview::{Database, Options, Parameters};
//!
//! let mut connection = Database::open(Options::default())?.connect();
//! let total = connection.sql(
//!     "CREATE TABLE sale (amount INTEGER);
//!      CREATE MATERIALIZED VIEW total AS SELECT sum(amount) FROM sale;
//!      INSERT INTO sale VALUES (2), (3);
//!      FROM total",
//!     &Parameters::None,
//! )?;
//! let rows = connection.read(&total)?;
//! assert_eq!(rows.batches[0].column(0).as_primitive::<Int64Type>().value(0), 5);
//! # Ok::<(), everview::Error>(())
//! ```

mod background;
mod catalog;
mod clock;
#[doc(hidden)]
pub mod cluster;
mod connection;
mod data;
mod database;
mod deferred;
mod difference;
mod draft;
mod durable;
mod feed;
mod files;
#[doc(hidden)]
pub mod fork;
mod functions;
mod indexes;
mod memory;
mod offsets;
mod quantities;
mod read;
mod sharded;
mod snapshot;
mod staging;
mod statement;
mod tables;
mod transaction;
mod views;

pub use {arrow_array, arrow_schema};

pub use clock::Clock;
pub use connection::Connection;
pub use data::Data;
pub use database::{Database, Options};
#[doc(hidden)]
pub use everview_circuit::{Explained, Explanation};
pub use everview_expr::{Error, ErrorKind, Field, Interval, Position, Result, Type, Value};
#[doc(hidden)]
pub use everview_expr::{array_of, interchange};
#[doc(hidden)]
pub use everview_frame as frame;
pub use everview_plan::Query;
pub use everview_sql::Parameters;
pub use feed::{Feed, FeedOptions};
#[doc(hidden)]
pub use files::{FileHost, scan_files, supply_files};
#[doc(hidden)]
pub use quantities::{parse_bytes, parse_duration};
#[doc(hidden)]
pub use read::glimpse::Glimpse;
pub use read::reader::Reader;
#[doc(hidden)]
pub use staging::{Definitions, Progress};
pub use staging::{Impact, ReplacementOptions, ReplacementState, ReplacementStatus};
pub use tables::TableOptions;
pub use tables::input::Input;
#[doc(hidden)]
pub use tables::input::Intake;
pub use views::options::{OnError, Refresh, ViewOptions};
pub use views::{Defined, Outcome, Status};
