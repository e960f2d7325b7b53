//! The results of a Python function, which unlike other state cannot be rebuilt from the tables.

use std::sync::Arc;

use arrow_array::ArrayRef;
use everview_expr::{Expr, External, Field, Result, Type, stored_struct};
use everview_store::{Batch, Relation, Workers};
use parking_lot::Mutex;

use crate::operators::numbered_fields;

/// A function on arguments of given types. Stored results go by it, since a digest need not
/// outlast a release.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Callee {
    pub(crate) fingerprint: String,
    arguments: Vec<Type>,
    returns: Type,
}

stored_struct!(Callee {
    "fingerprint" => fingerprint,
    "arguments" => arguments,
    "returns" => returns,
});

impl Callee {
    /// What `call`, which is a call of `function`, calls.
    pub(crate) fn of(call: &Expr, function: &External) -> Self {
        let arguments = call.args().iter().map(|arg| arg.ty().clone()).collect();
        Self { fingerprint: function.fingerprint.clone(), arguments, returns: call.ty().clone() }
    }

    /// No results. The columns are the arguments, which are the key, then the value and the text of
    /// the failure. A call with no arguments has `true` in their place.
    pub fn no_results(&self) -> Relation {
        let types = if self.arguments.is_empty() { &[Type::Bool] } else { &self.arguments[..] };
        let key = types.iter().enumerate().map(|(index, ty)| Expr::column(index, ty.clone()));
        let outcome =
            [Field::new("value", self.returns.clone()), Field::new("failure", Type::Text)];
        Relation::new(numbered_fields(types).into_iter().chain(outcome).collect(), key.collect())
    }
}

/// The results that one operator holds in one version.
pub struct Results {
    pub(crate) callee: Arc<Callee>,
    pub(crate) rows: Arc<Relation>,
    pub(crate) unlogged: Mutex<Option<Arc<Relation>>>,
}

impl Results {
    /// Whose they are.
    pub fn callee(&self) -> &Callee {
        &self.callee
    }

    /// The results, each weighted by the rows that need it.
    pub fn rows(&self) -> &Relation {
        &self.rows
    }

    /// Those that the operator has taken on since it was last [logged](Self::mark_logged), even if
    /// it has let them go again. They stay in use, so an argument has one result in one commit.
    pub fn unlogged(&self) -> Option<Arc<Relation>> {
        self.unlogged.lock().clone()
    }

    /// Notes that all of them are on disk.
    pub fn mark_logged(&self) {
        self.unlogged.lock().take();
    }
}

/// The values and failures that `results` has for `arguments`, their weights, and whose each is.
pub(crate) fn look_up(
    results: &Relation,
    arguments: &Batch,
    workers: Workers,
) -> Result<([ArrayRef; 2], Vec<i64>, Vec<u32>)> {
    let found = results.find(&arguments.columns, arguments.len(), workers)?;
    let value = arguments.columns.len();
    let (probes, rows) = results.gather(&found, &[value, value + 1])?;
    Ok(([rows.columns[0].clone(), rows.columns[1].clone()], rows.weights.to_vec(), probes))
}

/// Takes out of `results` those for the arguments of `rows`.
pub(crate) fn forget(results: &mut Relation, rows: &Batch, workers: Workers) -> Result<()> {
    if rows.is_empty() || results.rows() == 0 {
        return Ok(());
    }
    let arguments = &rows.columns[..results.unique_key().len()];
    results.remove(&results.find(arguments, rows.len(), workers)?, workers)
}

/// `results` with `rows` in place of any that it had for the same arguments.
pub(crate) fn updated(results: &Relation, rows: Batch, workers: Workers) -> Result<Arc<Relation>> {
    let mut results = results.clone();
    forget(&mut results, &rows, workers)?;
    results.append(rows, workers).map(|()| Arc::new(results))
}
