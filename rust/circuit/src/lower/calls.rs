//! Gives each call of a Python function an operator of its own.
//!
//! ```text
//! map (f(a) + 1) where b > 0     =>     map (value_or_failure + 1)
//!                                         call f(a), adding its value and its failure as columns
//!                                           map where b > 0
//! ```
//!
//! A failure is a value until the expression above reads it, so `CASE`, `AND` and `TRY` guard a call
//! as they do any function. They also become the call's guard, so that no other row pays for it.

use everview_expr::{Comparison, Digest, Expr, Op, Type, value_or_failure};
use everview_plan::{Node, Plan};
use foldhash::HashMap;
use recursive::recursive;

use super::{attempt, attempt_if_fallible, compare, is_null};
use crate::shard;

/// A lowered plan in which only a [`CallSite`] calls a function.
pub(crate) struct Isolated {
    pub root: Plan,
    /// For each subplan that changed, the nodes that stand for it, the one with its rows last.
    pieces: HashMap<Digest, Vec<Plan>>,
    /// For each of those nodes, the subplan that has the same leading columns.
    origins: HashMap<Digest, Digest>,
}

impl Isolated {
    /// If it `is_sharded`, rows travel to the worker that remembers the result for their arguments.
    pub fn new(lowered: &Plan, is_sharded: bool) -> Self {
        let (pieces, origins) = Default::default();
        let mut isolated = Self { root: lowered.clone(), pieces, origins };
        if !lowered.calls_external() {
            return isolated;
        }
        for plan in lowered.subplans() {
            let rebuilt = match plan.node() {
                // Its body is lowered as a whole, once it has its rounds.
                Node::Fixpoint { .. } => continue,
                _ => plan.map_inputs(|input| isolated.rows_of(input).clone()),
            };
            let mut pieces = Vec::new();
            let last = match rebuilt.node() {
                Node::Map { input, filter, project }
                    if rebuilt.node().exprs().any(Expr::calls_external) =>
                {
                    let done = HashMap::default();
                    Chain { rows: input.clone(), pieces: &mut pieces, done, is_sharded }
                        .map(filter, project)
                }
                _ => rebuilt,
            };
            for piece in &pieces {
                isolated.origins.insert(piece.digest(), plan.node().inputs()[0].digest());
            }
            isolated.origins.insert(last.digest(), plan.digest());
            pieces.push(last);
            isolated.pieces.insert(plan.digest(), pieces);
        }
        isolated.root = isolated.rows_of(lowered).clone();
        isolated
    }

    /// The nodes that stand for a subplan of the lowered plan.
    pub fn pieces<'a>(&'a self, plan: &'a Plan) -> &'a [Plan] {
        self.pieces.get(&plan.digest()).map_or(std::slice::from_ref(plan), Vec::as_slice)
    }

    /// The node that gives the rows of a subplan of the lowered plan.
    pub fn rows_of<'a>(&'a self, plan: &'a Plan) -> &'a Plan {
        self.pieces(plan).last().unwrap_or(plan)
    }

    /// The subplan of the lowered plan that names the columns of `node`, but for those of calls.
    pub fn origin(&self, node: &Plan) -> Digest {
        self.origins.get(&node.digest()).copied().unwrap_or(node.digest())
    }
}

/// A node that adds a call's value and failure to its input's columns. It is written as a map, so
/// that it has a digest like any other.
pub(crate) struct CallSite {
    pub call: Expr,
    /// True on the rows that reach the call.
    pub guard: Expr,
    /// Whether a row on which the call fails is sure to fail above.
    pub is_fatal: bool,
}

impl CallSite {
    fn above(&self, input: &Plan) -> Plan {
        let ty = self.call.ty();
        let args = vec![self.guard.clone(), self.call.clone(), Expr::null(ty.clone())];
        let guarded = Expr::new(Op::Case, args, ty.clone());
        let value = if self.is_fatal { guarded } else { attempt(&guarded) };
        let project = input.columns().into_iter().chain([value, Expr::null(Type::Text)]).collect();
        Plan::new(Node::Map { input: input.clone(), filter: Vec::new(), project })
    }

    /// The call that a node of an [`Isolated`] plan makes, if it makes one.
    pub fn of(node: &Node) -> Option<Self> {
        let value = node.exprs().find(|expr| expr.calls_external())?;
        let is_fatal = !matches!(value.op(), Op::Try);
        let [guard, call, _] = if is_fatal { value } else { &value.args()[0] }.args() else {
            return None;
        };
        Some(Self { call: call.clone(), guard: guard.clone(), is_fatal })
    }
}

/// The nodes that one map becomes.
struct Chain<'a> {
    rows: Plan,
    pieces: &'a mut Vec<Plan>,
    /// What stands for each expression under each guard.
    done: HashMap<(Expr, Expr), Expr>,
    is_sharded: bool,
}

impl Chain<'_> {
    fn map(mut self, filter: &[Expr], project: &[Expr]) -> Plan {
        let always = Expr::boolean(true);
        let (calling, mut unchecked): (Vec<Expr>, Vec<Expr>) =
            filter.iter().cloned().partition(Expr::calls_external);
        for (nth, condition) in calling.iter().enumerate() {
            // A row that fails so far goes on, since a later condition may yet be false.
            let newest = if nth == 0 { 0 } else { unchecked.len() - 1 };
            self.keep(unchecked[newest..].iter().map(true_or_failing).collect());
            unchecked.retain(Expr::can_fail);
            unchecked.push(self.hoisted(condition, &always, nth + 1 == calling.len()));
        }
        if project.iter().any(Expr::calls_external) {
            self.keep(std::mem::take(&mut unchecked));
        }
        let project = project.iter().map(|expr| self.hoisted(expr, &always, true)).collect();
        Plan::new(Node::Map { input: self.rows, filter: unchecked, project })
    }

    fn push(&mut self, plan: Plan) {
        self.pieces.push(plan.clone());
        self.rows = plan;
    }

    fn keep(&mut self, filter: Vec<Expr>) {
        if !filter.is_empty() {
            let (input, project) = (self.rows.clone(), self.rows.columns());
            self.push(Plan::new(Node::Map { input, filter, project }));
        }
    }

    /// `expr` over the columns of its calls, which are made on the rows that pass `guard`.
    #[recursive]
    fn hoisted(&mut self, expr: &Expr, guard: &Expr, is_fatal: bool) -> Expr {
        if !expr.calls_external() {
            return expr.clone();
        }
        let known = |guard: &Expr| self.done.get(&(expr.clone(), guard.clone()));
        if let Some(known) = known(&Expr::boolean(true)).or_else(|| known(guard)) {
            return known.clone();
        }
        let args = self.hoisted_arguments(expr, guard.clone(), is_fatal);
        let mut hoisted = Expr::new(expr.op().clone(), args, expr.ty().clone());
        if let Op::External(_) = expr.op() {
            if self.is_sharded {
                let key = hoisted.args().iter().map(attempt_if_fallible).collect();
                let route = shard::by(key, "a function has no arguments");
                self.push(Plan::new(Node::Exchange { input: self.rows.clone(), route }));
            }
            let value = self.rows.width();
            self.push(CallSite { call: hoisted, guard: guard.clone(), is_fatal }.above(&self.rows));
            hoisted = value_or_failure(self.rows.column(value), self.rows.column(value + 1));
        }
        self.done.insert((expr.clone(), guard.clone()), hoisted.clone());
        hoisted
    }

    fn hoisted_arguments(&mut self, expr: &Expr, mut guard: Expr, is_fatal: bool) -> Vec<Expr> {
        let is_not =
            |value: Expr, truth| compare(Comparison::Distinct, value, Expr::boolean(truth));
        let mut args = Vec::with_capacity(expr.args().len());
        match expr.op() {
            Op::Case => {
                for branch in expr.args().chunks(2) {
                    let first = self.hoisted(&branch[0], &guard, is_fatal);
                    args.push(first.clone());
                    if let Some(then) = branch.get(1) {
                        args.push(self.hoisted(then, &both(&guard, first.clone()), is_fatal));
                        guard = both(&guard, is_not(first, true));
                    }
                }
            }
            Op::Coalesce => {
                for arg in expr.args() {
                    let arg = self.hoisted(arg, &guard, is_fatal);
                    guard = both(&guard, is_null(arg.clone()));
                    args.push(arg);
                }
            }
            op @ (Op::And | Op::Or) => {
                let mut calls_last = expr.args().to_vec();
                calls_last.sort_by_key(Expr::calls_external);
                for arg in calls_last {
                    let arg = self.hoisted(&arg, &guard, false);
                    guard = both(&guard, is_not(attempt(&arg), matches!(op, Op::Or)));
                    args.push(arg);
                }
            }
            op => {
                let is_fatal = is_fatal && !matches!(op, Op::Try | Op::Transform(_));
                args.extend(expr.args().iter().map(|arg| self.hoisted(arg, &guard, is_fatal)));
            }
        }
        args
    }
}

fn both(guard: &Expr, condition: Expr) -> Expr {
    match *guard == Expr::boolean(true) {
        true => condition,
        false => Expr::new(Op::And, vec![guard.clone(), condition], Type::Bool),
    }
}

fn true_or_failing(condition: &Expr) -> Expr {
    if !condition.can_fail() {
        return condition.clone();
    }
    let is_true = compare(Comparison::NotDistinct, condition.clone(), Expr::boolean(true));
    compare(Comparison::Distinct, attempt(&is_true), Expr::boolean(false))
}
