//! Walks over a plan that visit each shared subplan once.

use std::collections::BTreeMap;

use everview_expr::{Digest, Expr, Field};
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use crate::{Node, Plan};

impl Plan {
    /// Every distinct subplan, this one included, each after its inputs.
    pub fn subplans(&self) -> Vec<&Plan> {
        let (mut seen, mut finished) = (HashSet::new(), Vec::new());
        let mut pending = vec![(self, false)];
        while let Some((plan, inputs_done)) = pending.pop() {
            if inputs_done {
                finished.push(plan);
            } else if seen.insert(plan.digest()) {
                pending.push((plan, true));
                pending.extend(plan.node().inputs().into_iter().rev().map(|input| (input, false)));
            }
        }
        finished
    }

    /// The tables and views that it scans, with the columns that it uses, both sorted by name.
    pub fn sources(&self) -> Vec<(String, Vec<Field>)> {
        let mut sources: BTreeMap<&str, BTreeMap<&str, &Field>> = BTreeMap::new();
        for plan in self.subplans() {
            if let Node::Scan { name, columns } = plan.node() {
                let fields = columns.iter().map(|field| (field.name.as_str(), field));
                sources.entry(name).or_default().extend(fields);
            }
        }
        let owned = |fields: BTreeMap<_, &Field>| fields.into_values().cloned().collect();
        sources.into_iter().map(|(name, fields)| (name.to_owned(), owned(fields))).collect()
    }

    /// The same plan with every expression of every subplan rewritten to one of the same type.
    pub(crate) fn map_exprs(&self, mut rewrite: impl FnMut(&Expr) -> Expr) -> Plan {
        self.folded(|plan, inputs| {
            if inputs.is_empty() {
                return plan.clone();
            }
            // Code is no part of a digest, so an input that has gained some may look unchanged.
            let mut node = plan.node_over(inputs);
            let (conditions, project): (&mut [Expr], &mut [Expr]) = match &mut node {
                Node::Map { filter, project, .. } => (filter, project),
                Node::Join { on, .. } | Node::OuterJoin { on, .. } => (on, &mut []),
                _ => (&mut [], &mut []),
            };
            conditions.iter_mut().chain(project).for_each(|expr| *expr = rewrite(expr));
            Plan::new(node)
        })
    }

    /// What `rule` makes of each distinct subplan in turn, given what it has made of the inputs.
    fn folded(&self, mut rule: impl FnMut(&Plan, Vec<Plan>) -> Plan) -> Plan {
        let mut done: HashMap<Digest, Plan> = HashMap::new();
        for plan in self.subplans() {
            let inputs = plan.node().inputs().into_iter().map(|it| done[&it.digest()].clone());
            done.insert(plan.digest(), rule(plan, inputs.collect()));
        }
        done[&self.digest()].clone()
    }

    /// The same operation on other inputs of the same types.
    pub fn map_inputs(&self, rewrite: impl FnMut(&Plan) -> Plan) -> Plan {
        self.over(self.node().inputs().into_iter().map(rewrite).collect())
    }

    fn over(&self, new: Vec<Plan>) -> Plan {
        if self.node().inputs().iter().zip(&new).all(|(old, new)| old.digest() == new.digest()) {
            return self.clone();
        }
        Plan::new(self.node_over(new))
    }

    fn node_over(&self, new: Vec<Plan>) -> Node {
        let mut node = self.node().clone();
        match &mut node {
            Node::Scan { .. } | Node::Values { .. } | Node::Previous { .. } => {}
            Node::Map { input, .. }
            | Node::Aggregate { input, .. }
            | Node::TopK { input, .. }
            | Node::Window { input, .. }
            | Node::Unnest { input, .. }
            | Node::Exchange { input, .. }
            | Node::Repeat { input } => *input = new[0].clone(),
            Node::Join { inputs, .. } | Node::Union { inputs } => *inputs = new,
            Node::OuterJoin { left, right, .. }
            | Node::Fixpoint { seed: left, step: right, .. } => {
                (*left, *right) = (new[0].clone(), new[1].clone())
            }
        }
        node
    }
}

/// Applies `rule` once to each distinct subplan, after its inputs.
pub(crate) fn bottom_up(root: &Plan, mut rule: impl FnMut(Plan) -> Plan) -> Plan {
    root.folded(|plan, inputs| rule(plan.over(inputs)))
}
