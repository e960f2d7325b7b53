//! Joins on `<`, `<=`, `>` and `>=` by seeking in an ordered index of the input that is probed.
//!
//! One column of it may be bounded on both sides, and a second on one. If the bounds are not needed
//! afterwards, the ranges of rows that are otherwise alike are added up first, so a threshold that
//! moves finds only the rows that it crosses.

use arrow_array::Array;
use everview_expr::Result;
use everview_store::{Batch, Bound, take_all};

use super::conditions::Conditions;
use crate::probe::{OrderedBy, RangeSearch};
use crate::stream::Sink;

/// An inequality, seen from the input that is probed.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    /// Its position among the join's residual conditions.
    pub residual: usize,
    probed: usize,
    /// The column that gives the bound.
    source: usize,
    is_lower: bool,
    strict: bool,
    nulls_pass: bool,
}

/// The lower and upper limit of the ordered column, and the limit of a second column.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    value: usize,
    limits: [Option<Limit>; 3],
}

impl Limits {
    /// The most that an index of `input` can enforce, given the inputs that are `joined`. Limits
    /// that the path's `first` input sets come before others: those are the ones that move.
    pub fn choose(
        conditions: &Conditions,
        input: usize,
        joined: &[bool],
        first: usize,
    ) -> Option<Self> {
        let mut all = Vec::new();
        for (residual, inequality) in &conditions.inequalities {
            let (residual, strict, nulls_pass) =
                (*residual, inequality.strict, inequality.nulls_pass);
            let (lesser, greater) = (inequality.lesser, inequality.greater);
            for (probed, source, is_lower) in [(greater, lesser, true), (lesser, greater, false)] {
                if conditions.input_of(probed) == input && joined[conditions.input_of(source)] {
                    all.push(Limit { residual, probed, source, is_lower, strict, nulls_pass });
                }
            }
        }
        let moves = |limit: &Limit| conditions.input_of(limit.source) == first;
        all.sort_by_key(|limit| !moves(limit));
        let on = |value: usize| {
            let side =
                |lower| all.iter().find(|l| l.probed == value && l.is_lower == lower).copied();
            let limits = match (side(true), side(false)) {
                (Some(lower), Some(upper)) => [Some(lower), Some(upper), None],
                (lower, upper) => {
                    let setter = lower.or(upper).map(|limit| conditions.input_of(limit.source));
                    let is_other_end = |l: &&Limit| {
                        l.probed != value && Some(conditions.input_of(l.source)) == setter
                    };
                    [lower, upper, all.iter().find(is_other_end).copied()]
                }
            };
            Self { value, limits }
        };
        let choices = all.iter().map(|limit| on(limit.probed));
        choices.max_by_key(|c| {
            (c.all().any(moves), c.all().count(), c.limits[2].is_none(), !c.null_values_pass())
        })
    }

    fn null_values_pass(&self) -> bool {
        self.limits[..2].iter().flatten().all(|limit| limit.nulls_pass)
    }

    pub fn all(&self) -> impl Iterator<Item = &Limit> {
        self.limits.iter().flatten()
    }

    /// A guess at how many of `rows` pass.
    pub fn passing(&self, rows: f64) -> f64 {
        if self.all().count() > 1 { rows.sqrt() } else { rows / 3.0 }
    }

    /// The index that is needed, of an input whose first column is `start`.
    pub fn index(&self, start: usize) -> OrderedBy {
        let reach =
            self.limits[2].map(|limit| (limit.probed - start, !limit.is_lower, limit.nulls_pass));
        OrderedBy { value: (self.value - start, self.null_values_pass()), reach }
    }
}

/// Limits, placed among the columns of the rows that probe.
pub(super) struct Seek {
    bounds: [Option<(usize, bool)>; 3],
    null_values_pass: bool,
    /// Columns in which a NULL matches nothing.
    required: Vec<usize>,
    /// The columns that are needed afterwards, if a bound is not among them.
    net_by: Option<Vec<usize>>,
}

impl Seek {
    pub fn new(
        limits: &Limits,
        positions: &[usize],
        mut required: Vec<usize>,
        needed: Vec<usize>,
    ) -> Self {
        required
            .extend(limits.all().filter(|limit| !limit.nulls_pass).map(|l| positions[l.source]));
        let bounds =
            limits.limits.map(|limit| limit.map(|limit| (positions[limit.source], limit.strict)));
        let drops_a_bound = bounds.iter().flatten().any(|(column, _)| !needed.contains(column));
        Self {
            null_values_pass: limits.null_values_pass(),
            bounds,
            required,
            net_by: (drops_a_bound && bounds[2].is_none()).then_some(needed),
        }
    }

    /// Whether ranges are added up before they are searched.
    pub fn nets(&self) -> bool {
        self.net_by.is_some()
    }

    /// Passes `sink` the `carried` columns of each of `rows` beside each row that it finds.
    pub fn join(
        &self,
        mut rows: Batch,
        key: &[usize],
        carried: &[usize],
        search: &RangeSearch,
        sink: Sink,
    ) -> Result<()> {
        for &column in &self.required {
            if let Some(nulls) = rows.columns[column].logical_nulls() {
                rows = rows.filter(|row| nulls.is_valid(row))?;
            }
        }
        let bound =
            |(column, strict): (usize, bool)| Bound { values: &rows.columns[column], strict };
        let mut ranges = search.lookup.ranges(
            &rows.project(key),
            self.bounds.map(|b| b.map(bound)),
            self.null_values_pass,
        )?;
        if let Some(columns) = &self.net_by {
            ranges = ranges.net(&rows.project(columns).columns, rows.len())?;
        }
        let carried = take_all(&rows.project(carried).columns, &ranges.rows)?;
        let searches = Batch::new(carried, ranges.weights.clone());
        search.each(&ranges, &mut |probes, found| sink(super::paired(&searches, &probes, found)?))
    }
}
