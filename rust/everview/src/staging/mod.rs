//! The one way in which views are defined, whether by `CREATE`, a replacement or a project.
//!
//! 1. A [proposal] is [sketched](sketch) on a copy of the catalog, which finds what conflicts.
//! 2. Its [recipe] lists the views that need new operators, and what those read.
//! 3. A [shadow] is those operators, hydrated from one snapshot and apart from the database.
//! 4. Meanwhile each commit leaves its changes on a [trail], by which the shadow catches up.
//! 5. The [cut-over](cut_over) moves the operators in, and sends the difference downstream.
//!
//! A transaction does all this at once, and needs no trail. Otherwise the [driver] does steps 3 and
//! 4 without the right to write: on the caller's thread, or in the background for a [replacement].

mod cut_over;
mod driver;
mod planning;
mod proposal;
mod recipe;
mod replacement;
mod review;
mod shadow;
mod sketch;
mod trail;

pub use planning::Definitions;
pub(crate) use planning::Planning;
pub use proposal::Progress;
pub(crate) use proposal::Proposed;
pub use replacement::ReplacementOptions;
pub(crate) use replacement::{Replacement, Replacements, diffed_replacement};
pub use review::{Impact, ReplacementState, ReplacementStatus};
pub(crate) use trail::Trails;
