//! Gives `now()` a value: a fixed time in a query, and in a view the one row of the clock's table.
//!
//! Both come after the hash, in which `now()` is a function like any other.

mod crossing;
mod joins;
mod maps;

use everview_expr::{Expr, Field, Type};

use crate::traverse::bottom_up;
use crate::{Node, Plan};

/// The hidden table whose one row holds the time. No name that users store has capitals.
pub const CLOCK: &str = "THE CLOCK";

/// The one column of [`CLOCK`].
pub fn clock_field() -> Field {
    Field::new("now", Type::TimestampTz)
}

/// One row of `readings`, which are made of `now()` and constants.
fn clock(readings: &[Expr]) -> Plan {
    let table = Plan::new(Node::Scan { name: CLOCK.to_owned(), columns: vec![clock_field()] });
    let read = |expr: &Expr| expr.replace(&mut |node| node.op().is_now().then(|| table.column(0)));
    table.project(readings.iter().map(read).collect())
}

impl Plan {
    /// Whether it calls `now()`.
    pub fn reads_clock(&self) -> bool {
        self.subplans().iter().any(|plan| plan.node().exprs().any(Expr::reads_clock))
    }

    /// The same plan when `now()` is so many microseconds after 1970.
    pub fn at_time(&self, micros: i64) -> Plan {
        self.map_exprs(|expr| expr.at_time(micros))
    }

    /// A canonical plan with joins on [`CLOCK`] in the place of `now()`, arranged so that a tick
    /// touches few rows. The result is for a circuit: canonicalizing it would undo that.
    pub fn joined_with_clock(&self) -> Plan {
        bottom_up(self, |plan| match plan.node() {
            node if !node.exprs().any(Expr::reads_clock) => plan,
            Node::Map { input, filter, project } => maps::map(input, filter, project),
            Node::Join { inputs, on } => joins::inner_join(inputs, on),
            Node::OuterJoin { kind, left, right, on } => joins::outer_join(*kind, left, right, on),
            _ => plan,
        })
    }

    /// Whether its root pairs every row of another input with the clock.
    pub fn is_product_with_clock(&self) -> bool {
        let is_clock =
            |plan: &Plan| matches!(plan.node(), Node::Scan { name, .. } if name == CLOCK);
        let reads_only_clock = |plan: &Plan| match plan.node() {
            Node::Map { input, .. } => is_clock(input),
            _ => is_clock(plan),
        };
        matches!(self.node(), Node::Join { inputs, on }
            if on.is_empty() && inputs.iter().any(reads_only_clock))
    }
}
