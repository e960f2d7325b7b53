//! Computes output columns for maps, probes and calls.

use everview_expr::{Expr, Failure, Result, project};
use everview_store::Batch;

use crate::failures::without_failed;

/// Expressions rewritten over just the columns that they read, so that no others are gathered.
pub(crate) struct Projection {
    columns: Vec<usize>,
    exprs: Vec<Expr>,
    /// Set if every expression is a bare column.
    picks: Option<Vec<usize>>,
}

impl Projection {
    pub fn new(exprs: &[Expr]) -> Self {
        let columns: Vec<usize> = Expr::columns_of(exprs).into_iter().collect();
        let compact = |expr: &Expr| expr.remap(|column| columns.partition_point(|&c| c < column));
        let exprs: Vec<Expr> = exprs.iter().map(compact).collect();
        Self { picks: exprs.iter().map(Expr::as_column).collect(), columns, exprs }
    }

    /// The input columns that it reads, ascending.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    pub fn can_fail(&self) -> bool {
        self.exprs.iter().any(Expr::can_fail)
    }

    /// The output for `rows`, which have just [`columns`](Self::columns), less those that fail.
    pub fn apply_to_gathered(&self, rows: Batch) -> Result<(Batch, Vec<Failure>)> {
        if let Some(picks) = &self.picks {
            return Ok((rows.project(picks), Vec::new()));
        }
        let (columns, failures) = project(&self.exprs, &rows.columns, rows.len())?;
        Ok((without_failed(Batch::new(columns, rows.weights), &failures)?, failures))
    }
}
