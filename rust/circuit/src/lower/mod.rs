//! Rewrites a canonical plan into the few shapes that operators implement.
//!
//! This comes after the hash, so it may change between releases without making a view count as
//! edited. A rewrite may use an input several times; equal subplans become one node.

mod calls;
mod distinct_calls;
mod join_keys;
mod outer_joins;
mod rechecks;
mod recursion;
mod tallies;

use everview_expr::{Comparison, Digest, Expr, Op, Type};
use everview_plan::{Node, Plan};
use foldhash::HashMap;

pub(crate) use self::calls::{CallSite, Isolated};
pub(crate) use self::recursion::{Body, recursion_body};
use crate::operators::Inequality;

pub(crate) fn lower(plan: &Plan) -> Plan {
    let mut done: HashMap<Digest, Plan> = HashMap::default();
    for subplan in plan.subplans() {
        let rebuilt = subplan.map_inputs(|input| done[&input.digest()].clone());
        let lowered = match rebuilt.node().clone() {
            Node::Map { input, filter, project } => {
                let lowered = |plan: &Plan| done[&plan.digest()].clone();
                match subplan.node().inputs()[0].node() {
                    Node::Join { inputs, on } if filter.iter().any(Expr::can_fail) => {
                        rechecks::map_over_join(
                            inputs.iter().map(lowered).collect(),
                            on,
                            &filter,
                            &project,
                        )
                        .unwrap_or_else(|| map(input, filter, project))
                    }
                    Node::OuterJoin { kind, left, right, on } => {
                        let read = Expr::columns_of(filter.iter().chain(&project));
                        let is_read = |column| read.contains(&column);
                        let joined = outer_joins::outer_join(
                            *kind,
                            lowered(left),
                            lowered(right),
                            on.clone(),
                            &is_read,
                        );
                        map(joined, filter, project)
                    }
                    _ => map(input, filter, project),
                }
            }
            Node::Join { inputs, on } => join_keys::inner_join(inputs, on),
            Node::OuterJoin { kind, left, right, on } => {
                outer_joins::outer_join(kind, left, right, on, &|_| true)
            }
            Node::Aggregate { input, keys, calls } => distinct_calls::aggregate(input, keys, calls),
            // Its body is lowered as a whole, once it has its rounds.
            Node::Fixpoint { .. } => subplan.clone(),
            _ => rebuilt,
        };
        done.insert(subplan.digest(), lowered);
    }
    done[&plan.digest()].clone()
}

/// A map over `input`, merged with the map beneath it if that only picks columns.
fn map(input: Plan, filter: Vec<Expr>, project: Vec<Expr>) -> Plan {
    if filter.is_empty() && project == input.columns() {
        return input;
    }
    match input.node() {
        Node::Map { input, filter: below, project: picks }
            if picks.iter().all(|pick| pick.as_column().is_some())
                && !below.iter().any(Expr::can_fail) =>
        {
            let filter =
                below.iter().cloned().chain(filter.iter().map(|expr| expr.substitute(picks)));
            let project = project.iter().map(|expr| expr.substitute(picks)).collect();
            map_over_picks(input.clone(), filter.collect(), project)
        }
        _ => map_over_picks(input, filter, project),
    }
}

/// A map over `input`. Above a join on an inequality the columns used are picked first, which
/// becomes part of the join and tells it whether the bounds are needed afterwards.
fn map_over_picks(input: Plan, filter: Vec<Expr>, project: Vec<Expr>) -> Plan {
    let seeks = matches!(input.node(), Node::Join { on, .. } if on.iter().any(|c| Inequality::of(c).is_some()));
    if !seeks || filter.is_empty() && project.iter().all(|expr| expr.as_column().is_some()) {
        return Plan::new(Node::Map { input, filter, project });
    }
    let used: Vec<usize> = Expr::columns_of(filter.iter().chain(&project)).into_iter().collect();
    let picks = used.iter().map(|&column| input.column(column)).collect();
    let input = Plan::new(Node::Map { input, filter: Vec::new(), project: picks });
    let moved = |exprs: Vec<Expr>| {
        exprs.iter().map(|e| e.remap(|c| used.partition_point(|&u| u < c))).collect()
    };
    Plan::new(Node::Map { input, filter: moved(filter), project: moved(project) })
}

/// Just these `columns` of `input`.
fn pick(input: Plan, columns: impl IntoIterator<Item = usize>) -> Plan {
    let project = columns.into_iter().map(|column| input.column(column)).collect();
    map(input, Vec::new(), project)
}

pub(crate) fn compare(comparison: Comparison, left: Expr, right: Expr) -> Expr {
    Expr::new(Op::Compare(comparison), vec![left, right], Type::Bool)
}

/// That column `left` is identical to column `right`, both of type `ty`.
fn identical(left: usize, right: usize, ty: &Type) -> Expr {
    compare(Comparison::Identical, Expr::column(left, ty.clone()), Expr::column(right, ty.clone()))
}

fn is_null(value: Expr) -> Expr {
    Expr::new(Op::IsNull, vec![value], Type::Bool)
}

/// `expr`, or NULL where it fails.
fn attempt(expr: &Expr) -> Expr {
    Expr::new(Op::Try, vec![expr.clone()], expr.ty().clone())
}

fn attempt_if_fallible(expr: &Expr) -> Expr {
    if expr.can_fail() { attempt(expr) } else { expr.clone() }
}
