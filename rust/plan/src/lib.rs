//! The relational plan, its builder, canonical form and hash.
//!
//! This crate is private to everview: its interface may change in any release.

mod aggregate;
pub mod builder;
mod canonical;
mod clock;
mod compose;
mod condition;
mod difference;
mod equal_columns;
mod external;
mod node;
mod print;
mod query;
mod route;
mod size;
pub mod slots;
mod stored;
#[cfg(test)]
mod tests;
mod traverse;
mod window;

pub use aggregate::{AggregateCall, AggregateFunction, Between, Directions, Quantile};
pub use canonical::canonicalize;
pub use clock::{CLOCK, clock_field};
pub use difference::difference;
pub use node::{JoinKind, Node, Plan, SortKey};
pub use print::{ColumnNames, column_names, lines, print};
pub use query::{Catalog, ColumnDefinition, FILES, Query, Retention, Source, TableDefinition};
pub use route::Route;
pub use window::{Amount, Edge, Exclude, WindowCall, WindowFrame, WindowFunction};
