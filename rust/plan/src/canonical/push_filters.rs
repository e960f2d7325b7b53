//! Moves each condition as near to the scans as it can go.
//!
//! ```text
//! map where k > 0 AND 10 // k = 2        map where 10 // k = 2
//!   aggregate count(*) by k         =>     aggregate count(*) by k
//!     scan t                                 map where k > 0 AND coalesce(try(10 // k = 2), true)
//!                                              scan t
//! ```
//!
//! A condition that can fail stays above whatever discards or merges rows. Only its lenient form,
//! which passes the rows on which it fails, goes further.

use everview_expr::{Digest, Expr, Result};
use foldhash::{HashMap, HashMapExt};
use recursive::recursive;

use super::budget::Budget;
use super::conjuncts::{lenient, merge, normalize};
use super::fuse::{can_inline, fused};
use super::join_conditions::{Layout, Placement, place};
use crate::compose::{shift, substitute};
use crate::{JoinKind, Node, Plan};

pub(super) fn rewrite(plan: &Plan, budget: Budget) -> Result<Plan> {
    Pusher { done: HashMap::new(), normal: HashMap::new(), budget }.filtered(plan, Vec::new())
}

struct Pusher {
    done: HashMap<(Digest, Vec<Expr>), Plan>,
    /// The normal form of each condition, since one may pass through thousands of nodes.
    normal: HashMap<Expr, Vec<Expr>>,
    budget: Budget,
}

impl Pusher {
    /// The rows of `plan` on which all of `conditions` are true.
    #[recursive]
    fn filtered(&mut self, plan: &Plan, conditions: Vec<Expr>) -> Result<Plan> {
        let mut normal = Vec::with_capacity(conditions.len());
        for condition in conditions {
            let known =
                self.normal.entry(condition).or_insert_with_key(|it| normalize([it.clone()]));
            normal.extend_from_slice(known);
        }
        let key = (plan.digest(), merge(normal, []));
        if let Some(done) = self.done.get(&key) {
            return Ok(done.clone());
        }
        self.budget.spend(plan)?;
        let (pushed, above) = self.push(plan, key.1.clone())?;
        let result =
            if above.is_empty() { pushed } else { fused(&pushed, &above, &pushed.columns()) };
        self.done.insert(key, result.clone());
        Ok(result)
    }

    /// Gives `plan` with conditions inside it, and the conditions that are still to be tested.
    fn push(&mut self, plan: &Plan, conditions: Vec<Expr>) -> Result<(Plan, Vec<Expr>)> {
        match plan.node() {
            Node::Scan { .. } | Node::Values { .. } | Node::Previous { .. } => {
                Ok((plan.clone(), conditions))
            }
            // A row that the conditions reject may still lead to one that they accept.
            Node::Fixpoint { id, seed, step, distinct } => {
                let (seed, step) =
                    (self.filtered(seed, Vec::new())?, self.filtered(step, Vec::new())?);
                Ok((
                    Plan::new(Node::Fixpoint { id: *id, seed, step, distinct: *distinct }),
                    conditions,
                ))
            }
            Node::Unnest { input, lists } => {
                let (beneath, above) =
                    divide(conditions, |read| read.iter().all(|i| i + lists < plan.width()));
                let input = self.filtered(input, beneath)?;
                Ok((Plan::new(Node::Unnest { input, lists: *lists }), above))
            }
            Node::Map { input, filter, project } => {
                let (mut beneath, mut above): (Vec<_>, Vec<_>) =
                    conditions.into_iter().partition(|condition| can_inline(condition, project));
                if !above.is_empty() {
                    // Those left behind may be all that keeps the others from failing.
                    above.extend(beneath.extract_if(.., |condition| condition.can_fail()));
                }
                let beneath = [substitute(&beneath, project), filter.clone()].concat();
                Ok((fused(&self.filtered(input, beneath)?, &[], project), above))
            }
            Node::Join { inputs, on } => {
                let conditions = merge(conditions, normalize(on.clone()));
                let Placement { beneath, on, above } = place(inputs, conditions);
                let inputs =
                    inputs.iter().zip(beneath).map(|(input, own)| self.filtered(input, own));
                Ok((Plan::new(Node::Join { inputs: inputs.collect::<Result<_>>()?, on }), above))
            }
            Node::OuterJoin { kind, left, right, on } => {
                self.push_into_join(*kind, left, right, normalize(on.clone()), conditions)
            }
            Node::Aggregate { input, keys, .. } => {
                let (beneath, above) = divide(conditions, |read| {
                    !keys.is_empty() && read.iter().all(|&i| i < keys.len())
                });
                let beneath = beneath.iter().map(|condition| condition.remap(|key| keys[key]));
                let input = self.filtered(input, beneath.collect())?;
                Ok((plan.map_inputs(|_| input.clone()), above))
            }
            Node::TopK { input, partition, .. } | Node::Window { input, partition, .. } => {
                let (beneath, above) =
                    divide(conditions, |read| read.iter().all(|i| partition.contains(i)));
                let input = self.filtered(input, beneath)?;
                Ok((plan.map_inputs(|_| input.clone()), above))
            }
            Node::Exchange { .. } => unreachable!("exchanges are added last"),
            Node::Repeat { input } => {
                let (beneath, above) = divide(conditions, |_| true);
                Ok((Plan::new(Node::Repeat { input: self.filtered(input, beneath)? }), above))
            }
            Node::Union { inputs } => {
                let inputs = inputs.iter().map(|input| self.filtered(input, conditions.clone()));
                Ok((Plan::union(inputs.collect::<Result<_>>()?), Vec::new()))
            }
        }
    }

    fn push_into_join(
        &mut self,
        kind: JoinKind,
        left: &Plan,
        right: &Plan,
        mut on: Vec<Expr>,
        mut above: Vec<Expr>,
    ) -> Result<(Plan, Vec<Expr>)> {
        let (mut to_left, mut to_right) = (Vec::new(), Vec::new());
        let layout = Layout::of([left, right]);
        let on_left = |read: &[usize]| read.iter().all(|&column| column < left.width());
        let on_right = |read: &[usize]| read.iter().all(|&column| column >= left.width());
        if kind != JoinKind::Full {
            let own = above.iter().filter(|it| on_left(&Vec::from_iter(Expr::columns_of([*it]))));
            let keys = fallible_join_keys(left, own.cloned().collect());
            above.retain(|condition| !keys.contains(condition));
            (to_left, above) = divide(above, on_left);
            to_left.extend(keys);
            let own = on.iter().filter(|it| on_right(&Vec::from_iter(Expr::columns_of([*it]))));
            let keys = fallible_join_keys(right, own.map(|it| layout.localize(it, 1)).collect());
            let keys = shift(&keys, left.width());
            on.retain(|condition| !keys.contains(condition));
            (to_right, on) = divide(on, on_right);
            to_right.extend(keys);
            to_right = to_right.iter().map(|condition| layout.localize(condition, 1)).collect();
        }
        if kind == JoinKind::Semi {
            let (more, rest) = divide(on, on_left);
            to_left.extend(more);
            on = rest;
        }
        let (left, right) = (self.filtered(left, to_left)?, self.filtered(right, to_right)?);
        Ok((left.outer_join(kind, &right, on), above))
    }
}

/// What can go beneath a node, and what must stay. `passes` is given the columns that one reads.
fn divide(conditions: Vec<Expr>, passes: impl Fn(&[usize]) -> bool) -> (Vec<Expr>, Vec<Expr>) {
    let (mut beneath, mut staying) = (Vec::new(), Vec::new());
    for condition in conditions {
        let passes = passes(&Vec::from_iter(Expr::columns_of([&condition])));
        if passes {
            beneath.push(lenient(&condition));
        }
        if !passes || condition.can_fail() {
            staying.push(condition);
        }
    }
    (beneath, staying)
}

/// Those `conditions` that can fail, yet alone connect two inputs of an inner join in `plan`.
/// Left above it, they would leave a cross product.
fn fallible_join_keys(mut plan: &Plan, conditions: Vec<Expr>) -> Vec<Expr> {
    if !conditions.iter().any(Expr::can_fail) {
        return Vec::new();
    }
    let mut traced: Vec<(Expr, Expr)> = conditions.into_iter().map(|it| (it.clone(), it)).collect();
    loop {
        match plan.node() {
            Node::Map { input, project, .. } => {
                traced.retain(|(_, here)| can_inline(here, project));
                traced.iter_mut().for_each(|(_, here)| *here = here.substitute(project));
                plan = input;
            }
            Node::OuterJoin { kind, left, .. } if *kind != JoinKind::Full => {
                traced
                    .retain(|(_, here)| Expr::columns_of([here]).iter().all(|&i| i < left.width()));
                plan = left;
            }
            Node::Join { inputs, on } => {
                let all = traced.iter().map(|(_, here)| here).chain(on).cloned().collect();
                let on = place(inputs, all).on;
                traced.retain(|(original, here)| original.can_fail() && on.contains(here));
                return traced.into_iter().map(|(original, _)| original).collect();
            }
            _ => return Vec::new(),
        }
    }
}
