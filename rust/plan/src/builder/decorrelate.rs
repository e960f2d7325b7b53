//! Removes a subquery's references to the enclosing query, after Neumann and Kemper, "Unnesting
//! Arbitrary Queries" (2015).
//!
//! Correlated conditions and columns are lifted towards the root, to become part of the join with
//! the outer rows. Equalities with the outer row pass through grouping as extra keys. Where
//! anything else is in the way, the rows are first joined with the *domain*, the distinct values
//! of the outer columns in use, which leaves only such equalities.

use std::collections::BTreeMap;

use everview_expr::{Comparison, Digest, Expr, Type, conjuncts, simplify};
use foldhash::{HashMap, HashMapExt};
use recursive::recursive;

use super::lifted::{Lifted, as_outer, resolve};
use super::nearest::nearest;
use crate::canonical::is_empty_after_empty_round;
use crate::compose::{shift, substitute};
use crate::condition::{Equality, coalesce, compare};
use crate::{AggregateCall, AggregateFunction, JoinKind, Node, Plan, SortKey};

/// The size past which an expression is computed in place, lest substitution multiply it.
pub(super) const LARGEST_DEFERRED: usize = 1_000;

pub(super) struct Decorrelator {
    input: Plan,
    level: usize,
    /// The references to the outer row, by position in `input`.
    references: BTreeMap<usize, Expr>,
    /// The recursions being lifted. Their rounds carry the domain, so reading one is correlated.
    recursions: Vec<usize>,
    lifted: HashMap<Digest, Lifted>,
}

/// A plan's own columns, then one key for each equality, whose left side reads the outer row.
struct Keyed {
    plan: Plan,
    equalities: Vec<Equality>,
    /// Conditions on the outer row alone, without which it has no rows.
    guards: Vec<Expr>,
}

impl Keyed {
    fn width(&self) -> usize {
        self.plan.width() - self.equalities.len()
    }

    fn keys(&self) -> std::ops::Range<usize> {
        self.width()..self.plan.width()
    }

    /// `plan`, whose keys start at `first_key` and stand for the same outer values as these.
    fn lifted(&self, plan: Plan, first_key: usize) -> Lifted {
        let mut columns = plan.columns();
        let keys = columns.drain(first_key..first_key + self.equalities.len());
        let on = self.equalities.iter().zip(keys).map(|(equality, key)| equality.against(key));
        Lifted { on: on.chain(self.guards.iter().cloned()).collect(), plan, columns }
    }
}

impl Decorrelator {
    pub fn new(input: &Plan, level: usize, subquery: &Plan) -> Self {
        let mut references = BTreeMap::new();
        let exprs = subquery.subplans().into_iter().flat_map(|plan| plan.node().exprs());
        for expr in exprs.filter(|expr| expr.outer_level() >= level) {
            expr.walk(&mut |node| {
                references.extend(as_outer(node, level).map(|i| (i, node.clone())))
            });
        }
        Self {
            input: input.clone(),
            level,
            references,
            recursions: Vec::new(),
            lifted: HashMap::new(),
        }
    }

    #[recursive]
    pub fn lift(&mut self, plan: &Plan) -> Lifted {
        let reads_round = self.recursions.iter().any(|id| plan.open_recursions().contains(id));
        if (plan.outer_level() < self.level && !reads_round) || self.references.is_empty() {
            return Lifted { plan: plan.clone(), on: Vec::new(), columns: plan.columns() };
        }
        if let Some(lifted) = self.lifted.get(&plan.digest()) {
            return lifted.clone();
        }
        let mut lifted = self.lift_node(plan);
        if lifted.columns.iter().any(|column| column.size() > LARGEST_DEFERRED) {
            let keyed = self.keyed(lifted);
            lifted = keyed.lifted(keyed.plan.clone(), keyed.width());
        }
        self.lifted.insert(plan.digest(), lifted.clone());
        lifted
    }

    fn lift_node(&mut self, plan: &Plan) -> Lifted {
        match plan.node() {
            Node::Scan { .. } | Node::Values { .. } => unreachable!("a leaf is never correlated"),
            Node::Map { input, filter, project } => {
                let mut rows = self.lift(input);
                rows.on.extend(substitute(filter, &rows.columns));
                rows.columns = substitute(project, &rows.columns);
                self.settle(rows)
            }
            Node::Join { inputs, on: conditions } => {
                let (mut plans, mut on, mut columns) = (Vec::new(), Vec::new(), Vec::new());
                let mut offset = 0;
                for input in inputs {
                    let rows = self.lift(input);
                    on.extend(shift(&rows.on, offset));
                    columns.extend(shift(&rows.columns, offset));
                    offset += rows.plan.width();
                    plans.push(rows.plan);
                }
                on.extend(substitute(conditions, &columns));
                self.settle(Lifted { plan: Plan::product(plans), on, columns })
            }
            Node::OuterJoin { kind: JoinKind::Full, left, right, on } => {
                self.lift_full_join(left, right, on)
            }
            Node::OuterJoin { kind, left, right, on } => self.lift_join(*kind, left, right, on),
            Node::Aggregate { input, keys, calls } => {
                let groups = self.lift_groups(input, keys, calls);
                if !keys.is_empty() {
                    return groups;
                }
                // Every outer row has a result, even one that has no group.
                let domain = self.domain();
                let (on, columns) = groups.seen_from(&domain.plan, self.level, &self.outer_row(0));
                let plan = domain.plan.outer_join(JoinKind::Left, &groups.plan, on);
                Lifted { columns: of_no_rows(calls, columns), ..domain.lifted(plan, 0) }
            }
            Node::TopK { input, partition, order, offset, limit } => {
                let rows = self.lift(input);
                if let Some(top) = nearest(&rows, self.level, partition, order, (*offset, *limit)) {
                    return top;
                }
                let rows = self.keyed(rows);
                let partition = partition.iter().copied().chain(rows.keys()).collect();
                let (input, order) = (rows.plan.clone(), order.clone());
                let top = Node::TopK { input, partition, order, offset: *offset, limit: *limit };
                rows.lifted(Plan::new(top), rows.width())
            }
            Node::Union { inputs } => {
                let inputs = inputs.iter().map(|input| self.lift_bound(input).plan).collect();
                self.domain().lifted(Plan::union(inputs), plan.width())
            }
            Node::Exchange { .. } => unreachable!("exchanges are added last"),
            Node::Repeat { input } => {
                let rows = self.lift(input);
                let rows = self.keyed(rows);
                let copies = plan.width();
                let input = rows.plan.select((0..copies).chain(rows.keys()).chain([copies]));
                rows.lifted(Plan::new(Node::Repeat { input }), copies)
            }
            Node::Window { input, partition, order, ties, calls } => {
                let rows = self.lift(input);
                let rows = self.keyed(rows);
                let window = Node::Window {
                    input: rows.plan.clone(),
                    partition: partition.iter().copied().chain(rows.keys()).collect(),
                    order: order.clone(),
                    ties: ties.clone(),
                    calls: calls.clone(),
                };
                rows.lifted(Plan::new(window), rows.width())
            }
            Node::Unnest { input, lists } => {
                let rows = self.lift(input);
                let rows = self.keyed(rows);
                let first = rows.width() - lists;
                let input =
                    rows.plan.select((0..first).chain(rows.keys()).chain(first..rows.width()));
                rows.lifted(Plan::new(Node::Unnest { input, lists: *lists }), first)
            }
            Node::Fixpoint { id, seed, step, distinct } => {
                self.lift_recursion(*id, seed, step, *distinct)
            }
            Node::Previous { id, types } => {
                let round = self.round(*id, types);
                round.lifted(round.plan.clone(), types.len())
            }
        }
    }

    /// Runs the recursions of all outer rows side by side.
    fn lift_recursion(&mut self, id: usize, seed: &Plan, step: &Plan, distinct: bool) -> Lifted {
        let round = self.round(id, seed.types());
        let seed = self.lift_bound(seed).plan;
        self.recursions.push(id);
        let mut next = self.lift_bound(step).plan;
        self.recursions.pop();
        if !is_empty_after_empty_round(step, id) {
            // Each outer row must stop at its own first empty round, though others go on.
            let (own, theirs) = (next.columns(), round.plan.columns_at(next.width()));
            let same =
                |key: usize| compare(Comparison::Identical, own[key].clone(), theirs[key].clone());
            next = next.outer_join(JoinKind::Semi, &round.plan, round.keys().map(same).collect());
        }
        round.lifted(Plan::new(Node::Fixpoint { id, seed, step: next, distinct }), round.width())
    }

    /// The previous round of a recursion that is being lifted.
    fn round(&self, id: usize, types: &[Type]) -> Keyed {
        let domain = self.domain();
        Keyed { plan: super::previous(id, &[types, domain.plan.types()].concat()), ..domain }
    }

    /// An aggregate's groups. An outer row with no input rows has none, even if `keys` is empty.
    pub fn lift_groups(&mut self, input: &Plan, keys: &[usize], calls: &[AggregateCall]) -> Lifted {
        let mut rows = self.lift(input);
        if let [AggregateCall { function, args, .. }] = calls
            && matches!(function, AggregateFunction::Min | AggregateFunction::Max)
        {
            // Only the first row in this order matters.
            let descending = *function == AggregateFunction::Max;
            let order = [SortKey { column: args[0], descending, nulls_first: false }];
            rows = nearest(&rows, self.level, keys, &order, (0, Some(1))).unwrap_or(rows);
        }
        let rows = self.keyed(rows);
        let all_keys = keys.iter().copied().chain(rows.keys()).collect();
        rows.lifted(rows.plan.aggregate(all_keys, calls.to_vec()), keys.len())
    }

    fn lift_join(&mut self, kind: JoinKind, left: &Plan, right: &Plan, on: &[Expr]) -> Lifted {
        let (mut left, right) = (self.lift(left), self.lift(right));
        let of_right = right.columns.iter().chain(&right.on);
        let needs_outer_row = of_right.chain(on).any(|expr| self.is_correlated(expr))
            || substitute(on, &[&left.columns[..], &right.columns].concat())
                .iter()
                .any(|conjunct| self.is_correlated(conjunct) || conjunct.can_fail());
        let mut outer = Vec::new();
        if needs_outer_row {
            let bound = self.bound(left);
            outer = self.outer_row(bound.width());
            left = bound.lifted(bound.plan.clone(), bound.width());
        }
        let (plan, added) = right.join_to(&left.plan, kind, self.level, &outer, &left.columns, on);
        Lifted { plan, on: left.on, columns: [left.columns, added].concat() }
    }

    fn lift_full_join(&mut self, left: &Plan, right: &Plan, on: &[Expr]) -> Lifted {
        let (left, right) = (self.lift_bound(left), self.lift_bound(right));
        let mut columns = left.plan.columns();
        let left_keys = columns.split_off(left.width());
        columns.extend(right.plan.columns_at(left.plan.width()));
        let right_keys = columns.split_off(left.width() + right.width());

        let outer = self.outer_row(left.width());
        let on = on.iter().map(|on| resolve(&on.substitute(&columns), self.level, &outer));
        let (mut on, width) = (on.collect::<Vec<_>>(), columns.len());
        for (left_key, right_key) in left_keys.into_iter().zip(right_keys) {
            on.push(compare(Comparison::Identical, left_key.clone(), right_key.clone()));
            columns.push(coalesce(left_key, right_key));
        }
        left.lifted(left.plan.outer_join(JoinKind::Full, &right.plan, on).project(columns), width)
    }

    /// Reads outer columns from the inner columns known to hold their values, and applies the
    /// conditions that then need no outer row.
    fn settle(&self, rows: Lifted) -> Lifted {
        let (mut known, mut on, mut others) = (HashMap::new(), Vec::new(), Vec::new());
        for conjunct in rows.on.iter().flat_map(|condition| conjuncts(&simplify(condition))) {
            let fits = |outer: &Expr, inner: &Expr| {
                as_outer(outer, self.level).is_some()
                    && inner.as_column().is_some()
                    && !known.contains_key(outer)
            };
            match Equality::of(&conjunct, fits).filter(Equality::is_exact) {
                Some(equality) => {
                    known.insert(equality.left, equality.right);
                    on.push(conjunct);
                }
                None => others.push(conjunct),
            }
        }
        let inward = |expr: &Expr| expr.replace(&mut |node| known.get(node).cloned());
        let stays = |conjunct: &Expr| self.is_correlated(conjunct) || conjunct.can_fail();
        let (lifted, applied): (Vec<_>, Vec<_>) = others.iter().map(inward).partition(stays);
        on.extend(lifted);
        let columns = rows.columns.iter().map(inward).collect();
        Lifted { plan: rows.plan.filter(applied), on, columns }
    }

    /// Computes the columns, and leaves only equalities between the outer row and keys.
    fn keyed(&self, rows: Lifted) -> Keyed {
        // What can fail must not be computed on rows that no outer row asks for.
        let is_inner = |expr: &Expr| !self.is_correlated(expr) && !expr.can_fail();
        let fits =
            |outer: &Expr, inner: &Expr| Expr::columns_of([outer]).is_empty() && is_inner(inner);
        let (guards, on): (Vec<_>, Vec<_>) = (rows.on.iter().cloned())
            .partition(|on| !on.can_fail() && Expr::columns_of([on]).is_empty());
        let equalities: Option<Vec<_>> = on.iter().map(|on| Equality::of(on, fits)).collect();
        match equalities {
            Some(equalities) if rows.columns.iter().all(is_inner) => {
                let keys = equalities.iter().map(Equality::right_key);
                let plan = rows.plan.project(rows.columns.into_iter().chain(keys).collect());
                Keyed { plan, equalities, guards }
            }
            _ => self.bound(rows),
        }
    }

    fn lift_bound(&mut self, plan: &Plan) -> Keyed {
        let rows = self.lift(plan);
        self.bound(rows)
    }

    /// Computes the columns for each row of the domain, whose columns become the keys.
    fn bound(&self, rows: Lifted) -> Keyed {
        let domain = self.domain();
        let (on, columns) = rows.seen_from(&domain.plan, self.level, &self.outer_row(0));
        let project = [columns, domain.plan.columns()].concat();
        Keyed { plan: Plan::product(vec![domain.plan, rows.plan]).map(on, project), ..domain }
    }

    fn domain(&self) -> Keyed {
        // Earlier subqueries only appended columns, and the domain need not depend on them.
        let last = self.references.keys().next_back().copied().unwrap_or(0);
        let mut source = &self.input;
        while let Node::OuterJoin { kind: JoinKind::Left | JoinKind::Mark, left, .. } =
            source.node()
            && last < left.width()
        {
            source = left;
        }
        let plan = source.select(self.references.keys().copied()).distinct();
        let identical = |(outer, key): (&Expr, Expr)| Equality {
            comparison: Comparison::Identical,
            left: outer.clone(),
            right: key,
        };
        let equalities = self.references.values().zip(plan.columns()).map(identical).collect();
        Keyed { plan, equalities, guards: Vec::new() }
    }

    /// The outer row, in a plan that has the domain's columns from `offset` on.
    fn outer_row(&self, offset: usize) -> Vec<Expr> {
        let mut row = vec![Expr::null(Type::Null); self.input.width()];
        for (column, (&index, reference)) in (offset..).zip(&self.references) {
            row[index] = Expr::column(column, reference.ty().clone());
        }
        row
    }

    fn is_correlated(&self, expr: &Expr) -> bool {
        expr.outer_level() >= self.level && expr.outer_level() > 0
    }
}

/// Turns the NULLs that pad a missing group into the results of `calls` on no rows.
pub(super) fn of_no_rows(calls: &[AggregateCall], padded: Vec<Expr>) -> Vec<Expr> {
    let result = |(call, column): (&AggregateCall, Expr)| match call.function {
        AggregateFunction::Count | AggregateFunction::CountRows => {
            coalesce(column, Expr::bigint(0))
        }
        _ => column,
    };
    calls.iter().zip(padded).map(result).collect()
}
