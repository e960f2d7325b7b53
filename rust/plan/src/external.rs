//! The functions of the host language that a plan calls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use everview_expr::{Digest, Expr, External, Op, Result};
use foldhash::{HashMap, HashSet};
use recursive::recursive;

use crate::{Plan, Query};

impl Plan {
    /// Whether it calls a function of the host language.
    pub fn calls_external(&self) -> bool {
        self.subplans().iter().any(|plan| plan.node().exprs().any(Expr::calls_external))
    }

    /// The functions of the host language that it calls, each once.
    pub fn externals(&self) -> Vec<Arc<External>> {
        let (mut found, mut seen) = (BTreeMap::new(), HashSet::default());
        let subplans = self.subplans();
        let mut pending: Vec<&Expr> =
            subplans.iter().flat_map(|plan| plan.node().exprs()).collect();
        while let Some(expr) = pending.pop() {
            if expr.calls_external() && seen.insert(expr.digest()) {
                if let Op::External(function) = expr.op() {
                    found.insert(&function.fingerprint, function.clone());
                }
                pending.extend(expr.args());
            }
        }
        found.into_values().collect()
    }

    /// The same plan, with its functions frozen on the values that they read now.
    pub fn captured(&self) -> Result<Self> {
        let mut frozen = HashMap::default();
        for function in self.externals() {
            if let Some(captured) = function.captured()? {
                frozen.insert(function.fingerprint.clone(), Arc::new(captured));
            }
        }
        Ok(self.with_functions(&frozen))
    }

    /// The same plan, calling those of `functions` that have the fingerprints of its own.
    pub fn with_functions(&self, functions: &HashMap<String, Arc<External>>) -> Self {
        if functions.is_empty() {
            return self.clone();
        }
        let mut done = HashMap::default();
        self.map_exprs(|expr| with_functions(expr, functions, &mut done))
    }
}

#[doc(hidden)]
impl Query {
    /// See [`Plan::captured`].
    pub fn captured(&self) -> Result<Self> {
        Ok(Self { plan: self.plan.captured()?, ..self.clone() })
    }

    /// Fails if it calls a function that only a one-off query may call.
    pub(crate) fn require_maintainable_functions(&self) -> Result<()> {
        let functions = self.plan.externals();
        functions.iter().find_map(|function| function.refusal().cloned()).map_or(Ok(()), Err)
    }
}

/// `expr` with each function replaced by the one that `functions` has for its fingerprint.
#[recursive]
fn with_functions(
    expr: &Expr,
    functions: &HashMap<String, Arc<External>>,
    done: &mut HashMap<Digest, Expr>,
) -> Expr {
    if !expr.calls_external() {
        return expr.clone();
    }
    if let Some(known) = done.get(&expr.digest()) {
        return known.clone();
    }
    let op = match expr.op() {
        Op::External(old) if let Some(new) = functions.get(&old.fingerprint) => {
            Op::External(new.clone())
        }
        op => op.clone(),
    };
    let args = expr.args().iter().map(|arg| with_functions(arg, functions, done)).collect();
    let replaced = Expr::new(op, args, expr.ty().clone());
    done.insert(expr.digest(), replaced.clone());
    replaced
}

/// What differs in the functions that both plans call by one name, such as "helper `fee` changed",
/// and `old` with those functions as `new` has them, for comparing the rest.
pub(crate) fn edited_functions(old: &Plan, new: &Plan) -> (Vec<String>, Plan) {
    let (before, after) = (old.externals(), new.externals());
    let is_in = |functions: &[Arc<External>], function: &External| {
        functions.iter().any(|other| other.fingerprint == function.fingerprint)
    };
    let (mut edits, mut successors) = (Vec::new(), HashMap::default());
    for was in before.iter().filter(|was| !is_in(&after, was)) {
        let succeeds = |is: &&Arc<External>| is.name == was.name && !is_in(&before, is);
        let Some(is) = after.iter().find(succeeds) else { continue };
        let names: BTreeSet<&String> = was.parts.keys().chain(is.parts.keys()).collect();
        let (mut changed, mut added_or_removed) = (Vec::new(), Vec::new());
        for name in names {
            match (was.parts.get(name), is.parts.get(name)) {
                (Some(was), Some(is)) if was == is => {}
                (Some(_), Some(_)) => changed.push(format!("{name} changed")),
                (None, _) => added_or_removed.push(format!("{name} is new")),
                (_, None) => added_or_removed.push(format!("{name} is no longer used")),
            }
        }
        changed.extend(added_or_removed);
        if changed.is_empty() {
            changed.push(format!("function `{}` changed", is.name));
        }
        changed.retain(|edit| !edits.contains(edit));
        edits.extend(changed);
        successors.insert(was.fingerprint.clone(), is.clone());
    }
    (edits, old.with_functions(&successors))
}
