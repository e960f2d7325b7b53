//! Turns an outer or mark join into a simpler kind when its extra rows are discarded anyway.
//!
//! ```text
//! map where u.c > 0                      map where u.c > 0 AND t.k = u.k
//!   left join on t.k = u.k          =>     join
//! ```
//!
//! Likewise a full join becomes a left join, a left join whose right key must be NULL an anti join,
//! and a mark join whose mark must be true or false a semi or anti join. A left join with no
//! condition to a global aggregate pads no row at all.

use std::collections::BTreeMap;
use std::ops::Range;

use everview_expr::{Digest, Expr, Op, rejects_nulls};
use foldhash::HashMap;
use recursive::recursive;

use super::conjuncts::merge;
use super::fuse::{can_inline, fused};
use crate::compose::substitute;
use crate::condition::{is_null, not};
use crate::traverse::bottom_up;
use crate::{JoinKind, Node, Plan};

/// The results of `tighten`, without which every join of a chain would walk all those beneath it.
type Known = HashMap<(Digest, Vec<Expr>), Plan>;

pub(super) fn rewrite(root: &Plan) -> Plan {
    let mut known = Known::default();
    bottom_up(root, |plan| tighten_inputs(plan, &mut known))
}

fn tighten_inputs(plan: Plan, known: &mut Known) -> Plan {
    let (conditions, protected) = match plan.node() {
        Node::Map { filter, .. } => (filter, 0),
        Node::Join { on, .. } | Node::OuterJoin { kind: JoinKind::Semi, on, .. } => (on, 0),
        Node::OuterJoin { kind: JoinKind::Left, left, right, on }
            if on.is_empty() && has_one_row(right) =>
        {
            return Plan::product(vec![left.clone(), right.clone()]);
        }
        Node::OuterJoin { kind, on, .. } if *kind != JoinKind::Full => (on, 1),
        _ => return plan,
    };
    let (mut index, mut offset) = (0, 0);
    plan.map_inputs(|input| {
        let columns = offset..offset + input.width();
        (index, offset) = (index + 1, columns.end);
        if index <= protected || !may_tighten(input) {
            return input.clone();
        }
        tighten(input, &required_of(conditions, &columns), known)
    })
}

pub(super) fn has_one_row(mut plan: &Plan) -> bool {
    loop {
        match plan.node() {
            Node::Map { input, filter, .. } if filter.is_empty() => plan = input,
            Node::Aggregate { keys, .. } => return keys.is_empty(),
            Node::Values { rows, .. } => return rows.len() == 1,
            _ => return false,
        }
    }
}

fn may_tighten(plan: &Plan) -> bool {
    match plan.node() {
        Node::Map { input, .. } => matches!(input.node(), Node::OuterJoin { .. }),
        node => matches!(node, Node::OuterJoin { .. }),
    }
}

/// What `conditions` require of the input that has `columns`, in that input's own positions.
fn required_of(conditions: &[Expr], columns: &Range<usize>) -> Vec<Expr> {
    let mut required = Vec::new();
    for condition in conditions {
        if Expr::columns_of([condition]).iter().all(|column| columns.contains(column)) {
            required.push(condition.clone());
            continue;
        }
        let mut read = BTreeMap::new();
        condition.walk(&mut |node| read.extend(node.as_column().map(|i| (i, node.clone()))));
        for (&index, column) in read.range(columns.clone()) {
            if rejects_nulls(condition, &|column| column == index) {
                required.push(not(is_null(column.clone())));
            }
        }
    }
    required.iter().map(|condition| condition.remap(|column| column - columns.start)).collect()
}

/// A plan with the same rows as `plan`, among those on which all of `required` is true.
#[recursive]
fn tighten(plan: &Plan, required: &[Expr], known: &mut Known) -> Plan {
    if required.is_empty() || !may_tighten(plan) {
        return plan.clone();
    }
    let key = (plan.digest(), merge(required.to_vec(), []));
    if let Some(tight) = known.get(&key) {
        return tight.clone();
    }
    let tight = tighten_root(plan, &key.1, known);
    known.insert(key, tight.clone());
    tight
}

fn tighten_root(plan: &Plan, required: &[Expr], known: &mut Known) -> Plan {
    let (kind, left, right, on) = match plan.node() {
        Node::OuterJoin { kind, left, right, on } => (*kind, left, right, on),
        Node::Map { project, .. } => {
            let inlined = required.iter().filter(|condition| can_inline(condition, project));
            let required: Vec<_> = inlined.map(|condition| condition.substitute(project)).collect();
            return plan.map_inputs(|input| tighten(input, &required, known));
        }
        _ => return plan.clone(),
    };
    let (of_left, of_right) = (0..left.width(), left.width()..plan.width());
    let needs = |columns: &Range<usize>| {
        required
            .iter()
            .any(|condition| rejects_nulls(condition, &|column| columns.contains(&column)))
    };
    let mut tight_left =
        |conditions: &[Expr]| tighten(left, &required_of(conditions, &of_left), known);
    match kind {
        JoinKind::Full if needs(&of_left) => {
            tighten(&left.outer_join(JoinKind::Left, right, on.clone()), required, known)
        }
        JoinKind::Full if needs(&of_right) => {
            let swapped = [left.columns_at(right.width()), right.columns()].concat();
            let join = right.outer_join(JoinKind::Left, left, substitute(on, &swapped));
            tighten(&join.project(swapped), required, known)
        }
        JoinKind::Full => plan.clone(),
        JoinKind::Left if needs(&of_right) => {
            let left = tight_left(&[required, on].concat());
            Plan::product(vec![left, right.clone()]).filter(on.clone())
        }
        JoinKind::Left if required.iter().any(|it| only_padding_passes(it, &of_right, on)) => {
            let nulls = right.types().iter().cloned().map(Expr::null);
            tight_left(required).outer_join(JoinKind::Anti, right, on.clone()).append(nulls)
        }
        JoinKind::Mark => {
            let (left, mark) = (tight_left(required), plan.column(left.width()));
            let (kind, value) = match (required.contains(&mark), required.contains(&not(mark))) {
                (true, _) => (JoinKind::Semi, true),
                (_, true) => (JoinKind::Anti, false),
                _ => return left.outer_join(kind, right, on.clone()),
            };
            let columns = [left.columns(), vec![Expr::boolean(value)]].concat();
            fused(&left.outer_join(kind, right, on.clone()), &[], &columns)
        }
        _ => tight_left(required).outer_join(kind, right, on.clone()),
    }
}

/// Whether `condition` asks for NULL in one of the `padded` columns in which no match has it.
fn only_padding_passes(condition: &Expr, padded: &Range<usize>, on: &[Expr]) -> bool {
    let (Op::IsNull, [value]) = (condition.op(), condition.args()) else { return false };
    value.as_column().is_some_and(|key| {
        padded.contains(&key) && on.iter().any(|it| rejects_nulls(it, &|column| column == key))
    })
}
