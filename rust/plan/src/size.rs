//! How large a plan may grow. Front ends ask as they build, so a refusal comes before the work.

use everview_expr::{Error, Result};

use crate::{Node, Plan};

pub(crate) const MOST_COLUMNS: usize = 25_000;
const MOST_STEPS: usize = 50_000;
/// Each step lists its columns, so this bounds the time and memory that a chain takes.
const MOST_COLUMNS_OF_STEPS: usize = 20_000_000;

/// The most of each along any one way from a node down to a leaf.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Length {
    steps: usize,
    columns: usize,
}

impl Length {
    pub fn ending_in(node: &Node, width: usize) -> Self {
        let inputs = node.inputs();
        let most =
            |of: fn(Self) -> usize| inputs.iter().map(|it| of(it.length())).max().unwrap_or(0);
        Self { steps: most(|it| it.steps) + 1, columns: most(|it| it.columns) + width }
    }

    /// `width` is that of the node where it ends.
    fn require_within_limits(self, width: usize) -> Result<()> {
        let excess = if width > MOST_COLUMNS {
            format!("{MOST_COLUMNS} columns")
        } else if self.steps > MOST_STEPS {
            format!("{MOST_STEPS} steps in a chain")
        } else if self.columns > MOST_COLUMNS_OF_STEPS {
            format!("{MOST_COLUMNS_OF_STEPS} columns in all the steps of a chain")
        } else {
            return Ok(());
        };
        Err(Error::limit(format!("a query has more than {excess}"))
            .with_hint("Select fewer columns, do more in each step, or make a part of it a view."))
    }
}

impl Plan {
    /// Fails if it is too wide or too long.
    pub fn require_within_limits(&self) -> Result<()> {
        self.length().require_within_limits(self.width())
    }

    /// Fails if it would be, after one more step that gives `width` columns.
    pub fn require_room_for(&self, width: usize) -> Result<()> {
        let Length { steps, columns } = self.length();
        Length { steps: steps + 1, columns: columns + width }.require_within_limits(width)
    }
}
