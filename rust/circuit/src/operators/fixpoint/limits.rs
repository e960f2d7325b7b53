//! When a recursion is taken not to converge. The allowances grow with the tables that it reads.

use everview_expr::{Error, Result};
use everview_store::{Batch, Relation};

const MOST_ROUNDS: i64 = 250_000;
const BASE_ROWS: u64 = 10_000_000;
const BASE_BYTES: usize = 512 << 20;
/// How many times its tables' rows and bytes a recursion may have, beyond the base.
const GROWTH: u64 = 10;
/// How many rows its operators may process in one step for each row that it may have.
const WORK_PER_ROW: u64 = 50;

/// What one step of a recursion has used up.
pub(super) struct Limits<'a> {
    tables: &'a [Relation],
    most_rows: u64,
    rows: u64,
    bytes: usize,
}

impl<'a> Limits<'a> {
    pub fn new(tables: &'a [Relation]) -> Self {
        let rows = tables.iter().map(Relation::rows).fold(0, u64::saturating_add);
        let most_rows = rows.saturating_mul(GROWTH).saturating_add(BASE_ROWS);
        Self { tables, most_rows, rows: 0, bytes: 0 }
    }

    /// The most entries that may pass from one operator to the next in a round.
    pub fn most_entries(&self) -> usize {
        usize::try_from(self.most_rows.saturating_mul(2)).unwrap_or(usize::MAX)
    }

    /// Counts the rows that `change` adds to `round`. Those that leave never exceed a limit.
    pub fn admit(&mut self, round: i64, change: &Batch) -> Result<()> {
        let arriving = change.weights.iter().filter(|&&weight| weight > 0);
        let entries = arriving.clone().count();
        if entries > 0 && round > MOST_ROUNDS {
            return Err(exceeded(format!("{MOST_ROUNDS} rounds")));
        }
        self.rows = arriving.fold(self.rows, |rows, &weight| rows.saturating_add(weight as u64));
        let sizes = change.columns.iter().map(|column| column.to_data().get_slice_memory_size());
        self.bytes += sizes.flatten().sum::<usize>() / change.len() * entries;
        if self.bytes > BASE_BYTES {
            let tables: usize = self.tables.iter().map(Relation::bytes).sum();
            let most_bytes = BASE_BYTES + tables * GROWTH as usize;
            if self.bytes > most_bytes {
                return Err(exceeded(format!("{} MB of rows", most_bytes >> 20)));
            }
        }
        self.require_rows(self.rows)
    }

    pub fn require_rows(&self, rows: u64) -> Result<()> {
        match rows > self.most_rows {
            true => Err(exceeded(format!("{} rows", self.most_rows))),
            false => Ok(()),
        }
    }

    pub fn require_work(&self, rows_processed: u64) -> Result<()> {
        match self.most_rows.saturating_mul(WORK_PER_ROW) {
            most if rows_processed > most => Err(exceeded(format!("{most} rows processed"))),
            _ => Ok(()),
        }
    }
}

/// The error for a recursion that went past `limit`.
pub(crate) fn exceeded(limit: String) -> Error {
    Error::limit(format!("a recursive query does not converge within {limit}")).with_hint(
        "Add a condition that ends it. If the data has cycles, use UNION instead of UNION ALL, \
         and leave out columns that grow, such as a depth or a path.",
    )
}
