//! Estimates of how many rows a subplan has in the whole cluster. They steer only speed and memory.

use everview_expr::Expr;

/// What is assumed of a table that has no rows yet.
const UNKNOWN_ROWS: f64 = 1000.0;
/// The share of rows that is assumed to pass conditions that were not sampled.
pub(super) const PASSING: f64 = 0.5;

#[derive(Clone)]
pub(super) struct Size {
    pub rows: f64,
    /// The rows that there would be without filters.
    pub unfiltered: f64,
    /// How many values each column has among those.
    pub distinct: Vec<f64>,
    /// False if it rests on a guess, which is no ground for copying rows to every worker.
    pub is_known: bool,
}

impl Size {
    pub fn exactly(rows: usize, width: usize) -> Self {
        let rows = rows.max(1) as f64;
        Self { rows, unfiltered: rows, distinct: vec![rows; width], is_known: true }
    }

    pub fn unknown(width: usize) -> Self {
        Self { is_known: false, ..Self::exactly(UNKNOWN_ROWS as usize, width) }
    }

    pub fn sum<'a>(all: impl Iterator<Item = &'a Self> + Clone, width: usize) -> Self {
        let most = |column: usize| all.clone().map(|it| it.distinct[column]).fold(1.0, f64::max);
        Self {
            rows: all.clone().map(|it| it.rows).sum(),
            unfiltered: all.clone().map(|it| it.unfiltered).sum(),
            distinct: (0..width).map(most).collect(),
            is_known: all.clone().all(|it| it.is_known),
        }
    }

    pub fn mapped(&self, filter: &[Expr], project: &[Expr]) -> Self {
        let distinct = |expr| {
            Expr::columns_of([expr]).into_iter().map(|it| self.distinct[it]).fold(1.0, f64::max)
        };
        Self {
            rows: if filter.is_empty() { self.rows } else { self.rows * PASSING },
            distinct: project.iter().map(distinct).collect(),
            ..*self
        }
    }

    /// With its first `kept` columns, and then others up to `width`.
    pub fn widened(mut self, kept: usize, width: usize) -> Self {
        self.distinct.truncate(kept);
        self.distinct.resize(width, self.unfiltered);
        self
    }

    /// With at most `each` rows for each value of `keys`.
    pub fn limited(self, keys: &[usize], each: f64) -> Self {
        let most = keys.iter().map(|&key| self.distinct[key]).product::<f64>() * each.max(1.0);
        Self {
            rows: self.rows.min(most),
            unfiltered: self.unfiltered.min(most),
            is_known: self.is_known || keys.is_empty() && most <= self.rows,
            ..self
        }
    }

    /// Of a join with `other`, on keys that each have so many `values`. It has no columns.
    pub fn joined(&self, other: &Self, values: &[f64]) -> Self {
        // The parts of a key are seldom independent: together they often just name a row.
        let together = values.iter().product::<f64>().min(self.unfiltered.min(other.unfiltered));
        let values = values.iter().copied().fold(together.max(1.0), f64::max);
        let pairs = |a: f64, b: f64| (a * b / values).clamp(1.0, 1e30);
        Self {
            rows: pairs(self.rows, other.rows),
            unfiltered: pairs(self.unfiltered, other.unfiltered),
            distinct: Vec::new(),
            is_known: self.is_known && other.is_known,
        }
    }
}
