//! The SQL front end: [`parse`] reads text as DuckDB does, and [`bind`] resolves one statement's
//! names and types by calling the expression and plan builders.
//!
//! Every part of the syntax tree is either honoured or refused by name.
//!
//! This crate is private to everview: its interface may change in any release.

mod alterations;
mod binder;
mod calls;
mod catalog_functions;
mod columns;
mod commands;
mod copy_syntax;
mod ctes;
mod declarations;
mod definitions;
mod dialect;
mod dispatch;
mod expressions;
mod files;
mod from;
mod grouping;
mod joins;
mod keywords;
mod literals;
mod named_windows;
mod names;
mod nested;
mod ordering;
mod outline;
mod parser;
mod pivot;
mod pivot_syntax;
mod predicates;
mod queries;
mod query_text;
mod rewrites;
mod scope;
mod select;
mod show_syntax;
mod stage;
mod statement;
mod syntax;
mod template;
#[cfg(test)]
mod tests;
mod tokens;
mod unnest;
mod wildcards;
mod windows;
mod writes;

pub use declarations::{declared_views, defined_view};
pub use dispatch::{bind, bind_expression};
pub use names::quoted;
pub use outline::{Outlined, outline};
pub use parser::{Parsed, parse};
pub use statement::{Alteration, Conflict, ObjectKind, Parameters, Statement};
pub use template::{Reusable, Shape, Template};
