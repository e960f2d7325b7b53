//! Simplifies expressions, merges adjacent maps and nested unions, and drops maps that do nothing.
//!
//! ```text
//! map (y * 2) where y > 0                map ((a + b) * 2) where a + b > 0 AND c
//!   map (a + b as y) where c        =>     scan t
//!     scan t
//! ```

use everview_expr::{Digest, Expr, simplify};
use foldhash::{HashMap, HashMapExt};

use super::conjuncts::{merge, normalize};
use crate::compose::substitute;
use crate::{Node, Plan};

/// A larger expression is never put inside another, so chains of maps cannot blow up.
const LARGEST_INLINED: usize = 200;
const WIDEST_UNION: usize = 1_000;

pub(super) fn rewrite(root: &Plan) -> Plan {
    let subplans = root.subplans();
    let is_map = |plan: &Plan| matches!(plan.node(), Node::Map { .. });
    // A map that just one other map reads is fused together with that one.
    let mut is_inside_run: HashMap<Digest, bool> = HashMap::new();
    for &reader in &subplans {
        for input in reader.node().inputs() {
            let known = is_inside_run.entry(input.digest()).and_modify(|inside| *inside = false);
            known.or_insert(is_map(reader) && is_map(input));
        }
    }
    let is_inside_run = |plan: &Plan| is_inside_run.get(&plan.digest()) == Some(&true);

    let mut done: HashMap<Digest, Plan> = HashMap::new();
    for plan in subplans.into_iter().filter(|plan| !is_inside_run(plan)) {
        let (mut run, mut beneath) = (Vec::new(), plan);
        while let Node::Map { input, filter, project } = beneath.node()
            && (run.is_empty() || is_inside_run(beneath))
        {
            run.push((filter.as_slice(), project.as_slice()));
            beneath = input;
        }
        let rewritten = match run.is_empty() {
            true => flattened(plan.map_inputs(|input| done[&input.digest()].clone())),
            false => fused_in_turn(done[&beneath.digest()].clone(), run.into_iter().rev()),
        };
        done.insert(plan.digest(), rewritten);
    }
    done[&root.digest()].clone()
}

/// `plan` with the inputs of its inputs, if it is a union of unions.
fn flattened(plan: Plan) -> Plan {
    let Node::Union { inputs } = plan.node() else { return plan };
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

/// `plan` [`fused`] with each of `maps`, a filter and a projection. Their conditions are gathered
/// first, because a node for each step would list all the earlier ones again.
fn fused_in_turn<'a>(mut plan: Plan, maps: impl Iterator<Item = (&'a [Expr], &'a [Expr])>) -> Plan {
    let mut maps = maps.peekable();
    while let Some((filter, project)) = maps.next() {
        plan = fused(&plan, filter, project);
        // A map with no condition may vanish, and leave the next to merge with another.
        if let Node::Map { input, filter, project } = plan.node()
            && !filter.is_empty()
            && maps.peek().is_some()
        {
            let (mut gathered, mut columns) = (Vec::new(), project.clone());
            while let Some((conditions, next)) =
                maps.peek().and_then(|(filter, project)| inlined(filter, project, &columns))
            {
                gathered.extend(conditions);
                columns = next;
                maps.next();
            }
            plan = input.map(merge(filter.clone(), gathered), columns);
        }
    }
    plan
}

/// Whether a step may be merged with one that reads the column `expr`.
pub fn is_small(expr: &Expr) -> bool {
    expr.size() <= LARGEST_INLINED
}

/// Whether the columns that `expr` reads can be replaced by their `definitions`.
pub(super) fn can_inline(expr: &Expr, definitions: &[Expr]) -> bool {
    Expr::columns_of([expr]).into_iter().all(|column| is_small(&definitions[column]))
}

/// A map's filter and projection, simplified, with `definitions` in the place of the columns that
/// they read, unless one of those is too large.
fn inlined(
    filter: &[Expr],
    project: &[Expr],
    definitions: &[Expr],
) -> Option<(Vec<Expr>, Vec<Expr>)> {
    let computed = project.iter().filter(|expr| expr.as_column().is_none());
    if !filter.iter().chain(computed).all(|expr| can_inline(expr, definitions)) {
        return None;
    }
    let inline = |expr: &Expr| match expr.as_column() {
        Some(column) => definitions[column].clone(),
        None => simplify(&expr.substitute(definitions)),
    };
    Some((normalize(substitute(filter, definitions)), project.iter().map(inline).collect()))
}

/// A map over `input`, simplified, and merged with it if that is a map too.
pub(super) fn fused(input: &Plan, filter: &[Expr], project: &[Expr]) -> Plan {
    if let Node::Map { input: source, filter: first, project: definitions } = input.node()
        && let Some((filter, project)) = inlined(filter, project, definitions)
    {
        return source.map(merge(first.clone(), filter), project);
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
