//! The dataframe front end.
//!
//! A [`Term`] is an expression over column names. A [`Frame`] method resolves terms against its
//! columns and calls the constructors that SQL calls, so that a chain and its SQL twin coerce,
//! refuse and hash alike. Names, arguments and arithmetic are Polars'; NULLs and types are SQL's.
//!
//! This crate is private to everview: its interface may change in any release.

mod asof;
mod chain;
mod combine;
mod derived;
mod explode;
mod frame;
mod group;
mod join;
mod operators;
mod order;
mod resolve;
mod scope;
mod term;

pub use asof::{AsofOptions, Strategy};
pub use chain::Chain;
pub use everview_plan::builder::How;
pub use frame::Frame;
pub use join::JoinOptions;
pub use order::Keep;
pub use term::{Direction, Reach, Term, Window};
