//! Simplifies expressions, merges adjacent maps and nested unions, and drops maps that do nothing.
//!
//! ```text
//! map (y * 2) where y > 0                map ((a + b) * 2) where a + b > 0 AND c
//!   map (a + b as y) where c        =>     scan t
//!     scan t
//! ```

use everview_expr::{Expr, simplify};

use super::conjuncts::{merge, normalize};
use crate::compose::substitute;
use crate::{Node, Plan};

/// A larger expression is never put inside another, so chains of maps cannot blow up.
const LARGEST_INLINED: usize = 200;
const WIDEST_UNION: usize = 1_000;

pub(super) fn rewrite(plan: Plan) -> Plan {
    match plan.node() {
        Node::Map { input, filter, project } => fused(input, filter, project),
        Node::Union { inputs } => {
            let mut flat = Vec::new();
            for input in inputs {
                match input.node() {
                    Node::Union { inputs } if flat.len() + inputs.len() < WIDEST_UNION => {
                        flat.extend_from_slice(inputs);
                    }
                    _ => flat.push(input.clone()),
                }
            }
            Plan::union(flat)
        }
        _ => plan,
    }
}

/// Whether a step may be merged with one that reads the column `expr`.
pub fn is_small(expr: &Expr) -> bool {
    expr.size() <= LARGEST_INLINED
}

/// Whether the columns that `expr` reads can be replaced by their `definitions`.
pub(super) fn can_inline(expr: &Expr, definitions: &[Expr]) -> bool {
    Expr::columns_of([expr]).into_iter().all(|column| is_small(&definitions[column]))
}

/// A map over `input`, simplified, and merged with it if that is a map too.
pub(super) fn fused(input: &Plan, filter: &[Expr], project: &[Expr]) -> Plan {
    if let Node::Map { input: source, filter: first, project: definitions } = input.node()
        && (filter.iter().chain(project.iter().filter(|expr| expr.as_column().is_none())))
            .all(|expr| can_inline(expr, definitions))
    {
        let filter = merge(first.clone(), normalize(substitute(filter, definitions)));
        let inline = |expr: &Expr| match expr.as_column() {
            Some(column) => definitions[column].clone(),
            None => simplify(&expr.substitute(definitions)),
        };
        return source.map(filter, project.iter().map(inline).collect());
    }
    input.map(normalize(filter.to_vec()), project.iter().map(simplify).collect())
}

/// The given columns of `plan`, with no second map if it is one already.
pub(super) fn selected(plan: &Plan, columns: impl IntoIterator<Item = usize>) -> Plan {
    match plan.node() {
        Node::Map { input, filter, project } => {
            input.map(filter.clone(), columns.into_iter().map(|i| project[i].clone()).collect())
        }
        _ => plan.select(columns),
    }
}
