//! Merges nested inner joins into one, lifting what lies between them above it.
//!
//! ```text
//! join on x = c.k                        map where a.k = b.k AND upper(a.s) = c.k
//!   map (upper(a.s) as x)                  anti join
//!     anti join                     =>       join (a, b, c)
//!       join (a, b) on a.k = b.k
//!   c
//! ```
//!
//! The conditions are left in a map, for `push_filters` to place. A projection that can fail stays
//! where it is: lifted, it could become a join key, which is computed on rows that it never saw.

use everview_expr::Expr;
use recursive::recursive;

use super::fuse::{fused, is_small};
use crate::compose::{shift, substitute};
use crate::{JoinKind, Node, Plan};

/// Past this many inputs a join stays nested, so that repeated self-joins cannot blow up.
const WIDEST_JOIN: usize = 128;

pub(super) fn rewrite(plan: Plan) -> Plan {
    match plan.node() {
        Node::Join { inputs, on } => {
            let mut flat = Flat::default();
            let columns: Vec<Expr> = inputs.iter().flat_map(|input| flat.add(input)).collect();
            if flat.inputs.iter().map(Plan::digest).eq(inputs.iter().map(Plan::digest)) {
                return plan;
            }
            flat.conditions.extend(substitute(on, &columns));
            flat.finish(&columns)
        }
        Node::Map { input, filter, project } if matches!(input.node(), Node::Map { .. }) => {
            fused(input, filter, project)
        }
        _ => plan,
    }
}

/// Whether `plan` is an inner join beneath nothing that cannot be lifted.
pub(super) fn holds_join(mut plan: &Plan) -> bool {
    let mut computing_maps = 0;
    loop {
        plan = match plan.node() {
            Node::Join { inputs, .. } => return inputs.len() < WIDEST_JOIN,
            Node::Map { input, project, .. } if can_lift(project) => {
                // Lifting maps one through another would multiply their sizes.
                computing_maps += usize::from(computes(project));
                if computing_maps > 2 {
                    return false;
                }
                input
            }
            Node::OuterJoin { kind: JoinKind::Semi | JoinKind::Anti, left, on, .. }
                if !on.iter().any(Expr::can_fail) =>
            {
                left
            }
            _ => return false,
        }
    }
}

fn can_lift(project: &[Expr]) -> bool {
    project.iter().all(|expr| is_small(expr) && !expr.can_fail())
}

fn computes(project: &[Expr]) -> bool {
    project.iter().any(|expr| expr.as_column().is_none())
}

#[derive(Default)]
struct Flat {
    inputs: Vec<Plan>,
    width: usize,
    conditions: Vec<Expr>,
    lifted_joins: Vec<LiftedJoin>,
}

/// A semi or anti join whose condition reads `left_columns`, then the columns of `right`.
struct LiftedJoin {
    kind: JoinKind,
    left_columns: Vec<Expr>,
    right: Plan,
    on: Vec<Expr>,
}

impl Flat {
    /// Adds the inputs of `plan`, and gives its columns in terms of the flat join's.
    #[recursive]
    fn add(&mut self, plan: &Plan) -> Vec<Expr> {
        let opens = self.inputs.len() < WIDEST_JOIN && holds_join(plan);
        match plan.node() {
            Node::Join { inputs, on } if opens => {
                let columns: Vec<Expr> = inputs.iter().flat_map(|input| self.leaf(input)).collect();
                self.conditions.extend(substitute(on, &columns));
                columns
            }
            Node::Map { input, filter, project } if opens => {
                let columns = self.add(input);
                self.conditions.extend(substitute(filter, &columns));
                substitute(project, &columns)
            }
            Node::OuterJoin { kind, left, right, on } if opens => {
                let columns = self.add(left);
                let (left_columns, right, on) = (columns.clone(), right.clone(), on.clone());
                self.lifted_joins.push(LiftedJoin { kind: *kind, left_columns, right, on });
                columns
            }
            Node::Map { input, filter, project } if can_lift(project) && computes(project) => {
                let columns = shift(project, self.width);
                self.leaf(&input.filter(filter.clone()));
                columns
            }
            _ => self.leaf(plan),
        }
    }

    fn leaf(&mut self, plan: &Plan) -> Vec<Expr> {
        let columns = plan.columns_at(self.width);
        self.width += plan.width();
        self.inputs.push(plan.clone());
        columns
    }

    fn finish(self, columns: &[Expr]) -> Plan {
        let mut plan = Plan::product(self.inputs);
        for LiftedJoin { kind, left_columns, right, on } in self.lifted_joins {
            let columns = [left_columns, right.columns_at(self.width)].concat();
            plan = plan.outer_join(kind, &right, substitute(&on, &columns));
        }
        fused(&plan, &self.conditions, columns)
    }
}
