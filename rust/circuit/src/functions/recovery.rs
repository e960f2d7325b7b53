//! Gives operators the results in a database's files while it opens, when no function has code.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, new_null_array};
use everview_expr::{Code, Error, ErrorKind, Expr, Failure, Result};
use everview_store::{Batch, Relation, Workers};
use foldhash::HashMap;

use super::{Callee, Functions, Results, updated};

/// No function's own failure reads so.
const LACKING: &str = "a result of a Python function is not stored";

#[derive(Default)]
pub(super) struct Recovery {
    /// Those of the log, and then those of each operator of the image.
    results: HashMap<Callee, Vec<Arc<Relation>>>,
    /// The name of the last function that lacked a result.
    lacking: Option<String>,
}

impl Recovery {
    pub fn results_of(&self, callee: &Callee) -> Vec<Arc<Relation>> {
        self.results.get(callee).cloned().unwrap_or_default()
    }

    /// Code that fails on every argument. Replay makes one step of a transaction's several, so a
    /// recursion can pass through arguments that it never had. Their rows leave again.
    pub fn stand_in(&mut self, name: &str) -> Arc<dyn Code> {
        self.lacking = Some(name.into());
        Arc::new(StandIn)
    }
}

struct StandIn;

impl Code for StandIn {
    fn call(
        &self,
        call: &Expr,
        _: &[ArrayRef],
        rows: usize,
        _: bool,
    ) -> Result<(ArrayRef, Vec<Failure>)> {
        let failures = (0..rows as u32).map(|row| Failure { row, message: LACKING.into() });
        Ok((new_null_array(&call.ty().arrow(), rows), failures.collect()))
    }
}

impl Functions {
    /// From now on, operators take results from the database's files.
    pub fn begin_recovery(&self) {
        *self.0.recovery.lock() = Some(Recovery::default());
    }

    /// Adds results that the image has.
    pub fn recover_saved(&self, callee: &Callee, rows: Relation) -> Result<()> {
        self.with_recovered(callee, |all| {
            all.push(Arc::new(rows));
            Ok(())
        })
    }

    /// Adds results from a record of the log, which outdate all before them.
    pub fn recover_logged(&self, callee: &Callee, rows: Batch, workers: Workers) -> Result<()> {
        self.with_recovered(callee, |all| updated(&all[0], rows, workers).map(|it| all[0] = it))
    }

    fn with_recovered(
        &self,
        callee: &Callee,
        change: impl FnOnce(&mut Vec<Arc<Relation>>) -> Result<()>,
    ) -> Result<()> {
        let mut recovery = self.0.recovery.lock();
        let recovery = recovery.as_mut().ok_or_else(|| Error::internal("nothing is recovering"))?;
        let none = || vec![Arc::new(callee.no_results())];
        change(recovery.results.entry(callee.clone()).or_insert_with(none))
    }

    /// Frees the results that no operator took. Fails if those that are `held` lack any.
    pub fn end_recovery(&self, held: &[Arc<Results>]) -> Result<()> {
        let Some(name) = self.0.recovery.lock().take().and_then(|it| it.lacking) else {
            return Ok(());
        };
        for rows in held.iter().map(|results| results.rows()) {
            for chunk in 0..rows.chunks() {
                let failures = rows.read_chunk(chunk, &[rows.fields().len() - 1])?;
                if failures.columns[0].as_string::<i64>().iter().any(|it| it == Some(LACKING)) {
                    let message =
                        format!("the stored results of function \"{name}\" are incomplete");
                    return Err(Error::new(ErrorKind::Storage, message));
                }
            }
        }
        Ok(())
    }
}
