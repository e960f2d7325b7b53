//! Removes the columns, calls and marks that nothing reads.
//!
//! ```text
//! map (k)                                distinct k
//!   aggregate sum(a) by k           =>     scan t (k)
//!     scan t (id, k, a)
//! ```

use std::collections::BTreeSet;

use everview_expr::{Digest, Expr, Result};
use foldhash::{HashMap, HashMapExt};
use recursive::recursive;

use super::budget::Budget;
use super::extensions::extended;
use super::fuse::{fused, selected};
use crate::{AggregateCall, JoinKind, Node, Plan, SortKey, WindowCall};

pub(super) fn rewrite(plan: &Plan, budget: Budget) -> Result<Plan> {
    Pruner { done: HashMap::new(), budget }.only(plan, &Kept::new(0..plan.width()))
}

/// Some of a plan's columns, in ascending order.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Kept(Vec<usize>);

impl Kept {
    fn new(columns: impl IntoIterator<Item = usize>) -> Self {
        Self(Vec::from_iter(BTreeSet::from_iter(columns)))
    }

    fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().copied()
    }

    /// Where a column is once the others are gone.
    fn position(&self, column: usize) -> usize {
        self.0.partition_point(|&kept| kept < column)
    }

    fn positions(&self, columns: &[usize]) -> Vec<usize> {
        columns.iter().map(|&column| self.position(column)).collect()
    }

    fn remap(&self, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| expr.remap(|column| self.position(column))).collect()
    }

    fn pick<T: Clone>(&self, items: &[T]) -> Vec<T> {
        self.iter().map(|column| items[column].clone()).collect()
    }

    /// Those of the `width` columns from `start` on, counted from there.
    fn within(&self, start: usize, width: usize) -> Self {
        let inside = &self.0[self.position(start)..self.position(start + width)];
        Self(inside.iter().map(|column| column - start).collect())
    }
}

struct Pruner {
    done: HashMap<(Digest, Kept), Plan>,
    budget: Budget,
}

impl Pruner {
    /// Exactly the `wanted` columns of `plan`.
    #[recursive]
    fn only(&mut self, plan: &Plan, wanted: &Kept) -> Result<Plan> {
        let key = (plan.digest(), wanted.clone());
        if let Some(done) = self.done.get(&key) {
            return Ok(done.clone());
        }
        self.budget.spend(plan)?;
        let (mut pruned, kept) = self.at_least(plan, wanted)?;
        if pruned.width() > wanted.0.len() {
            pruned = selected(&pruned, kept.positions(&wanted.0));
        }
        self.done.insert(key, pruned.clone());
        Ok(pruned)
    }

    /// `plan` with the `wanted` columns and any that its root cannot do without, and which those are.
    fn at_least(&mut self, plan: &Plan, wanted: &Kept) -> Result<(Plan, Kept)> {
        if let Some(rows) = extended(plan).filter(|rows| wanted.iter().all(|i| i < rows.width())) {
            return Ok((self.only(rows, wanted)?, wanted.clone()));
        }
        let node = match plan.node() {
            Node::Scan { name, columns } => {
                Node::Scan { name: name.clone(), columns: wanted.pick(columns) }
            }
            Node::Values { types, .. } if wanted.0.len() == types.len() => {
                return Ok((plan.clone(), wanted.clone()));
            }
            Node::Values { types, rows } => {
                let rows = rows.iter().map(|row| wanted.pick(row)).collect();
                Node::Values { types: wanted.pick(types), rows }
            }
            Node::Map { input, filter, project } => {
                let project = wanted.pick(project);
                let read = Kept::new(Expr::columns_of(filter.iter().chain(&project)));
                let input = self.only(input, &read)?;
                return Ok((
                    fused(&input, &read.remap(filter), &read.remap(&project)),
                    wanted.clone(),
                ));
            }
            Node::Join { inputs, on } => {
                let read = Kept::new(wanted.iter().chain(Expr::columns_of(on)));
                let inputs = self.side_by_side(inputs.iter().collect(), &read)?;
                return Ok((Plan::new(Node::Join { inputs, on: read.remap(on) }), read));
            }
            Node::OuterJoin { kind, left, right, on } => {
                return self.outer_join(*kind, left, right, on, wanted);
            }
            Node::Aggregate { input, keys, calls } => {
                return self.aggregate(input, keys, calls, wanted);
            }
            Node::TopK { input, partition, order, offset, limit } => {
                let order = deciding(order, plan, wanted);
                let read = Kept::new(order.iter().map(|key| key.column).chain(partition.clone()));
                let moved = |key: &SortKey| SortKey { column: read.position(key.column), ..*key };
                let (partition, order) =
                    (read.positions(partition), order.iter().map(moved).collect());
                let input = self.only(input, &read)?;
                let top = Node::TopK { input, partition, order, offset: *offset, limit: *limit };
                return Ok((Plan::new(top), read));
            }
            Node::Union { inputs } => {
                let inputs = inputs.iter().map(|input| self.only(input, wanted));
                Node::Union { inputs: inputs.collect::<Result<_>>()? }
            }
            Node::Exchange { .. } => unreachable!("exchanges are added last"),
            Node::Repeat { input } => Node::Repeat {
                input: self.only(input, &Kept::new(wanted.iter().chain([plan.width()])))?,
            },
            Node::Window { input, partition, order, ties, calls } => {
                return self.window(input, partition, order, ties, calls, wanted);
            }
            // Every list stays, since the longest decides how many rows there are.
            Node::Unnest { input, lists } => {
                let read = Kept::new(wanted.iter().chain(plan.width() - lists..plan.width()));
                let input = self.only(input, &read)?;
                return Ok((Plan::new(Node::Unnest { input, lists: *lists }), read));
            }
            // Every column stays, since later rounds may read it.
            Node::Fixpoint { id, seed, step, distinct } => {
                let all = Kept::new(0..plan.width());
                let (seed, step) = (self.only(seed, &all)?, self.only(step, &all)?);
                return Ok((
                    Plan::new(Node::Fixpoint { id: *id, seed, step, distinct: *distinct }),
                    all,
                ));
            }
            Node::Previous { .. } => return Ok((plan.clone(), Kept::new(0..plan.width()))),
        };
        Ok((Plan::new(node), wanted.clone()))
    }

    fn side_by_side(&mut self, inputs: Vec<&Plan>, read: &Kept) -> Result<Vec<Plan>> {
        let mut start = 0;
        let prune = |input: &Plan| {
            start += input.width();
            self.only(input, &read.within(start - input.width(), input.width()))
        };
        inputs.into_iter().map(prune).collect()
    }

    fn outer_join(
        &mut self,
        kind: JoinKind,
        left: &Plan,
        right: &Plan,
        on: &[Expr],
        wanted: &Kept,
    ) -> Result<(Plan, Kept)> {
        let mark = (kind == JoinKind::Mark).then_some(left.width());
        if mark.is_some_and(|mark| !wanted.0.contains(&mark)) {
            return Ok((self.only(left, wanted)?, wanted.clone()));
        }
        let columns = wanted.iter().filter(|&column| Some(column) != mark);
        let read = Kept::new(columns.chain(Expr::columns_of(on)));
        let sides = self.side_by_side(vec![left, right], &read)?;
        // A mark follows the left columns that are read, so `read` gives its position too.
        Ok((sides[0].outer_join(kind, &sides[1], read.remap(on)), read))
    }

    fn aggregate(
        &mut self,
        input: &Plan,
        keys: &[usize],
        calls: &[AggregateCall],
        wanted: &Kept,
    ) -> Result<(Plan, Kept)> {
        let kept = Kept::new(wanted.iter().chain(0..keys.len()));
        if kept.0.is_empty() {
            return Ok((crate::builder::unit()?, kept));
        }
        let mut calls = kept.within(keys.len(), calls.len()).pick(calls);
        let read = Kept::new(keys.iter().chain(calls.iter().flat_map(|call| &call.args)).copied());
        calls.iter_mut().for_each(|call| call.args = read.positions(&call.args));
        Ok((self.only(input, &read)?.aggregate(read.positions(keys), calls), kept))
    }

    fn window(
        &mut self,
        input: &Plan,
        partition: &[usize],
        order: &[SortKey],
        ties: &[usize],
        calls: &[WindowCall],
        wanted: &Kept,
    ) -> Result<(Plan, Kept)> {
        let (width, passed) = (input.width(), wanted.within(0, input.width()));
        let calls = wanted.within(width, calls.len()).pick(calls);
        if calls.is_empty() {
            return Ok((self.only(input, &passed)?, passed));
        }
        let seen = Kept::new(passed.iter().chain(calls.iter().flat_map(WindowCall::columns)));
        let mut ties = if calls.iter().any(WindowCall::tells_peers_apart) { ties } else { &[] };
        // Rows that tie on all that is seen of them look alike, as in `deciding`.
        if seen.iter().all(|column| input.types()[column].equal_means_identical()) {
            let last = ties.iter().rposition(|tie| seen.0.binary_search(tie).is_ok());
            ties = &ties[..last.map_or(0, |last| last + 1)];
        }
        let keys = partition.iter().chain(ties).copied().chain(order.iter().map(|key| key.column));
        let read = Kept::new(seen.iter().chain(keys));
        let moved = |key: &SortKey| SortKey { column: read.position(key.column), ..*key };
        let window = Node::Window {
            input: self.only(input, &read)?,
            partition: read.positions(partition),
            order: order.iter().map(moved).collect(),
            ties: read.positions(ties),
            calls: calls.iter().map(|call| call.remap(&|column| read.position(column))).collect(),
        };
        Ok((Plan::new(window), Kept::new(read.iter().chain(wanted.iter()))))
    }
}

/// The start of `order` that decides the `wanted` columns of the top rows. Rows that tie on all of
/// those look alike, unless a tie can hide a difference such as that of `0.0` and `-0.0`.
fn deciding<'a>(order: &'a [SortKey], plan: &Plan, wanted: &Kept) -> &'a [SortKey] {
    if wanted.iter().any(|column| !plan.types()[column].equal_means_identical()) {
        return order;
    }
    let last = order.iter().rposition(|key| wanted.0.binary_search(&key.column).is_ok());
    // One key stays in any case, so that the rows still have a column.
    &order[..last.map_or(order.len().min(1), |last| last + 1)]
}
