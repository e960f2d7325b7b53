//! Types, scalar expressions and their evaluation over Arrow arrays.
//!
//! This crate is private to everview: its interface may change in any release.

mod allowance;
mod array;
pub mod build;
mod calendar;
pub mod cancel;
mod cast;
mod coerce;
mod compare;
mod digest;
mod display;
mod error;
mod evaluate;
mod expr;
mod external;
mod format;
mod functions;
pub mod interchange;
mod json;
mod kernel;
mod nested;
mod nullness;
mod parse;
pub mod progress;
mod simplify;
pub mod stored;
#[cfg(test)]
mod tests;
mod types;
mod uuid;
mod value;
mod zone;

pub use array::array_of;
pub use coerce::Operand;
pub use digest::{Digest, DigestWriter};
pub use error::{Cause, Error, ErrorKind, Position, Result, nearest};
pub use evaluate::{Failure, constant, project, select};
pub use expr::{Comparison, Expr, Op};
pub use external::{Capture, Captured, Code, External, Signature, UserFunction, value_or_failure};
pub use functions::{Function, functions};
pub use nested::{list_array, struct_array};
pub use nullness::rejects_nulls;
pub use simplify::{commutes, conjuncts, simplify};
pub use types::{Field, MAX_NESTING, Type};
pub use value::{Interval, Value};
