//! Puts everything whose order means nothing into one order, from the scans upwards: columns by
//! name or position, and inputs, conditions and computed columns by digest.
//!
//! ```text
//! join on u.k = t.k AND v.k = u.k        join on t.k = u.k AND t.k = v.k
//!   scan v (k)                      =>     scan t (id, k)
//!   scan t (k, id)                         scan u (k)
//!   scan u (k)                             scan v (k)
//! ```
//!
//! Each class of equal join columns is written as equalities with its first member, which is also
//! the one that later nodes read.

use std::collections::BTreeSet;

use everview_expr::{Comparison, Digest, DigestWriter, Expr, simplify};
use foldhash::{HashMap, HashMapExt};

use super::conjuncts::normalize;
use super::fuse::selected;
use super::join_conditions::Layout;
use super::self_joins;
use crate::condition::compare;
use crate::equal_columns::{Classes, equated_columns};
use crate::{AggregateCall, JoinKind, Node, Plan, SortKey, WindowCall};

pub(super) fn rewrite(root: &Plan) -> Plan {
    let mut done: HashMap<Digest, Ordered> = HashMap::new();
    let subplans = root.subplans();
    let mut readers: HashMap<Digest, Vec<&Plan>> = HashMap::new();
    for &plan in &subplans {
        plan.node()
            .inputs()
            .iter()
            .for_each(|it| readers.entry(it.digest()).or_default().push(plan));
    }
    for plan in subplans {
        let inputs = plan.node().inputs().into_iter().map(|input| done[&input.digest()].clone());
        let uses = || uses(plan, readers.get(&plan.digest()).map_or(&[], Vec::as_slice), root);
        let ordered = order(plan, inputs.collect(), &uses);
        done.insert(plan.digest(), ordered);
    }
    let Ordered { plan, positions } = &done[&root.digest()];
    selected(plan, positions.iter().copied())
}

/// The expressions by which `readers` use `plan`, each with a number for its purpose. Only at the
/// root does a column's position mean anything.
fn uses(plan: &Plan, readers: &[&Plan], root: &Plan) -> Vec<(usize, Expr)> {
    let mut uses = Vec::new();
    if readers.is_empty() {
        uses.extend((3..).zip(plan.columns()));
    }
    for reader in readers {
        if let Node::Map { filter, project, .. } = reader.node() {
            let is_root = reader.digest() == root.digest();
            uses.extend(filter.iter().map(|condition| (1, condition.clone())));
            uses.extend(
                (3..).zip(project).map(|(i, it)| (if is_root { i } else { 2 }, it.clone())),
            );
        }
    }
    uses
}

/// A plan in order, and where each column of the original now is.
#[derive(Clone)]
struct Ordered {
    plan: Plan,
    positions: Vec<usize>,
}

impl Ordered {
    /// Without the columns that others now stand for.
    fn narrowed(self) -> Self {
        let (columns, positions) = sorted(self.positions, |&column| column);
        if columns.len() == self.plan.width() {
            return Self { plan: self.plan, positions };
        }
        Self { plan: selected(&self.plan, columns), positions }
    }

    fn moved(&self, columns: &[usize]) -> Vec<usize> {
        columns.iter().map(|&column| self.positions[column]).collect()
    }
}

fn order(plan: &Plan, mut inputs: Vec<Ordered>, uses: &dyn Fn() -> Vec<(usize, Expr)>) -> Ordered {
    if !matches!(plan.node(), Node::Map { .. }) {
        inputs = inputs.into_iter().map(Ordered::narrowed).collect();
    }
    match plan.node() {
        Node::Scan { name, columns } => {
            let (columns, positions) = sorted(columns.clone(), |field| field.name.clone());
            Ordered { plan: Plan::new(Node::Scan { name: name.clone(), columns }), positions }
        }
        Node::Values { .. } | Node::Previous { .. } => {
            Ordered { plan: plan.clone(), positions: (0..plan.width()).collect() }
        }
        Node::Map { filter, project, .. } => {
            let Ordered { plan: input, positions } = &inputs[0];
            let project = project.iter().map(|expr| simplify(&expr.remap(|i| positions[i])));
            let key = |expr: &Expr| (expr.as_column().unwrap_or(usize::MAX), expr.digest());
            let filter = conditions(filter, positions);
            let (project, positions) = sorted(project.collect(), key);
            Ordered { plan: input.map(filter, project), positions }
        }
        Node::Join { on, .. } => join(&inputs, on, uses),
        Node::OuterJoin { kind, on, .. } => {
            let (sides, mut positions) = match kind {
                JoinKind::Full => side_by_side(&inputs, |side| inputs[side].plan.digest()),
                _ => side_by_side(&inputs, |side| side),
            };
            let joined = sides[0].outer_join(*kind, &sides[1], conditions(on, &positions));
            if *kind == JoinKind::Mark {
                positions.insert(plan.width() - 1, joined.width() - 1);
            }
            positions.truncate(plan.width());
            Ordered { plan: joined, positions }
        }
        Node::Aggregate { keys, calls, .. } => aggregate(&inputs[0], keys, calls),
        Node::TopK { partition, order, offset, limit, .. } => {
            let (partition, _) = sorted(inputs[0].moved(partition), |&column| column);
            let Ordered { plan: input, positions } = inputs.remove(0);
            let mut placed = vec![false; input.width()];
            partition.iter().for_each(|&column| placed[column] = true);
            let order = order.iter().map(|key| SortKey { column: positions[key.column], ..*key });
            let order =
                order.filter(|key| !std::mem::replace(&mut placed[key.column], true)).collect();
            let top = Node::TopK { input, partition, order, offset: *offset, limit: *limit };
            Ordered { plan: Plan::new(top), positions }
        }
        Node::Union { .. } => union(&inputs),
        Node::Window { partition, order, ties, calls, .. } => {
            window(&inputs[0], partition, order, ties, calls)
        }
        Node::Unnest { lists, .. } => {
            let Ordered { plan: input, mut positions } = inputs.remove(0);
            let (lists, of_lists) = sorted(positions.split_off(plan.width() - lists), |&list| list);
            let (others, mut positions) = sorted(positions, |&column| column);
            positions.extend(of_lists.into_iter().map(|list| others.len() + list));
            let input = selected(&input, others.into_iter().chain(lists.iter().copied()));
            Ordered { plan: Plan::new(Node::Unnest { input, lists: lists.len() }), positions }
        }
        // The step reads the previous round by position, so a recursion's columns do not move.
        Node::Fixpoint { id, distinct, .. } => {
            let [seed, step] =
                [0, 1].map(|i| selected(&inputs[i].plan, inputs[i].positions.clone()));
            let fixpoint = Node::Fixpoint { id: *id, seed, step, distinct: *distinct };
            Ordered { plan: Plan::new(fixpoint), positions: (0..plan.width()).collect() }
        }
        Node::Exchange { .. } => unreachable!("exchanges are added last"),
        Node::Repeat { .. } => {
            let Ordered { plan: input, mut positions } = inputs.remove(0);
            let copies = positions.pop();
            let (columns, positions) = sorted(positions, |&column| column);
            let input = selected(&input, columns.into_iter().chain(copies));
            Ordered { plan: Plan::new(Node::Repeat { input }), positions }
        }
    }
}

/// The items in order of `key` without repeats, and where each went.
fn sorted<T, K: Ord>(items: Vec<T>, key: impl Fn(&T) -> K) -> (Vec<T>, Vec<usize>) {
    let mut positions = vec![0; items.len()];
    let mut keyed: Vec<_> =
        items.into_iter().enumerate().map(|(i, it)| (key(&it), i, it)).collect();
    keyed.sort_by(|a, b| a.0.cmp(&b.0));
    let (mut distinct, mut previous) = (Vec::new(), None);
    for (key, index, item) in keyed {
        if previous.as_ref() != Some(&key) {
            distinct.push(item);
            previous = Some(key);
        }
        positions[index] = distinct.len() - 1;
    }
    (distinct, positions)
}

fn conditions(conditions: &[Expr], positions: &[usize]) -> Vec<Expr> {
    normalize(conditions.iter().map(|condition| condition.remap(|column| positions[column])))
}

/// The inputs of a join in order of `rank`, and where each of its columns went.
fn side_by_side<K: Ord>(inputs: &[Ordered], rank: impl Fn(usize) -> K) -> (Vec<Plan>, Vec<usize>) {
    let (order, places) = sorted((0..inputs.len()).collect(), |&index| (rank(index), index));
    let plans: Vec<Plan> = order.into_iter().map(|index| inputs[index].plan.clone()).collect();
    let layout = Layout::of(&plans);
    let mut positions = Vec::new();
    for (input, place) in inputs.iter().zip(places) {
        positions.extend(input.positions.iter().map(|column| layout.start(place) + column));
    }
    (plans, positions)
}

fn join(inputs: &[Ordered], on: &[Expr], uses: &dyn Fn() -> Vec<(usize, Expr)>) -> Ordered {
    let digests: Vec<Digest> = inputs.iter().map(|input| input.plan.digest()).collect();
    let mut roles = digests.clone();
    if BTreeSet::from_iter(&digests).len() < digests.len() {
        let (plans, positions) = side_by_side(inputs, |input| input);
        let moved = |(purpose, expr): (usize, Expr)| (purpose, expr.remap(|i| positions[i]));
        let uses: Vec<_> = uses().into_iter().map(moved).collect();
        roles = self_joins::roles(&plans, &conditions(on, &positions), &uses);
    }
    let (inputs, positions) = side_by_side(inputs, |input| (digests[input], roles[input]));
    let (layout, product) = (Layout::of(&inputs), Plan::product(inputs.clone()));
    let (mut on, mut equal) = (conditions(on, &positions), Classes::default());
    on.retain(|condition| equated_columns(condition).map(|pair| equal.unite(pair)).is_none());
    for (first, members) in equal.members() {
        // Every equality reads two inputs, so the first input's other members pair with a later one.
        let is_beside_first = |column: usize| layout.input_of(column) == layout.input_of(first);
        let later = members.iter().copied().find(|&member| !is_beside_first(member));
        for &member in &members[1..] {
            let partner = later.filter(|_| is_beside_first(member)).unwrap_or(first);
            on.push(compare(Comparison::Eq, product.column(partner), product.column(member)));
        }
    }
    let positions = positions.into_iter().map(|column| equal.least(column)).collect();
    Ordered { plan: Plan::new(Node::Join { inputs, on: normalize(on) }), positions }
}

fn aggregate(input: &Ordered, keys: &[usize], calls: &[AggregateCall]) -> Ordered {
    let (keys, mut positions) = sorted(input.moved(keys), |&column| column);
    let calls =
        calls.iter().map(|call| AggregateCall { args: input.moved(&call.args), ..call.clone() });
    let (calls, call_positions) = sorted(calls.collect(), |call| {
        let mut writer = DigestWriter::new("call");
        call.write_digest(&mut writer);
        writer.finish()
    });
    positions.extend(call_positions.into_iter().map(|position| keys.len() + position));
    Ordered { plan: input.plan.aggregate(keys, calls), positions }
}

fn window(
    input: &Ordered,
    partition: &[usize],
    order: &[SortKey],
    ties: &[usize],
    calls: &[WindowCall],
) -> Ordered {
    let (partition, _) = sorted(input.moved(partition), |&column| column);
    let mut placed = vec![false; input.plan.width()];
    // A key that is also in the partition stays, since a range frame measures along it.
    let order = order.iter().map(|key| SortKey { column: input.positions[key.column], ..*key });
    let order = order.filter(|key| !std::mem::replace(&mut placed[key.column], true)).collect();
    partition.iter().for_each(|&column| placed[column] = true);
    let mut ties = input.moved(ties);
    ties.retain(|&tie| !std::mem::replace(&mut placed[tie], true));

    let calls = calls.iter().map(|call| call.remap(&|column| input.positions[column]));
    let (calls, of_calls) = sorted(calls.collect(), |call| {
        let mut writer = DigestWriter::new("call");
        call.write_digest(&mut writer);
        writer.finish()
    });
    let of_calls = of_calls.into_iter().map(|call| input.plan.width() + call);
    let window = Node::Window { input: input.plan.clone(), partition, order, ties, calls };
    let positions = input.positions.iter().copied().chain(of_calls).collect();
    Ordered { plan: Plan::new(window), positions }
}

fn union(inputs: &[Ordered]) -> Ordered {
    // A column is known by where it is in each input; the second list keeps unlike ones apart.
    let sources = |&column: &usize| {
        let sources = inputs.iter().map(|input| (input.plan.digest(), input.positions[column]));
        let by_input: Vec<_> = sources.collect();
        let mut unordered = by_input.clone();
        unordered.sort_unstable();
        (unordered, by_input)
    };
    let (columns, positions) = sorted((0..inputs[0].positions.len()).collect(), sources);
    let arranged = inputs.iter().map(|input| selected(&input.plan, input.moved(&columns)));
    let mut arranged: Vec<Plan> = arranged.collect();
    arranged.sort_by_key(Plan::digest);
    Ordered { plan: Plan::union(arranged), positions }
}
