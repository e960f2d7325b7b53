//! What a join's paths were chosen from. Saving it lets a reopened join choose the same ones, whose
//! indexes exist, without reading a row.

use serde::{Deserialize, Serialize};

use super::planner::Planner;
use super::statistics::Statistics;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JoinBasis {
    /// The entries of each input.
    pub(super) sizes: Vec<usize>,
    estimates: Vec<Estimates>,
    pub(super) always_seeks: bool,
}

/// Floats are kept as their bits, since a last digit could tip a tie.
#[derive(Clone, Serialize, Deserialize)]
struct Estimates {
    stored: u64,
    rows: u64,
    unique: Option<Vec<usize>>,
    distinct: Vec<(Vec<usize>, u64)>,
}

impl JoinBasis {
    pub(super) fn new(sizes: Vec<usize>, planner: &Planner) -> Self {
        let estimates = planner.statistics.iter().map(|input| Estimates {
            stored: input.stored.to_bits(),
            rows: input.rows.to_bits(),
            unique: input.unique.clone(),
            distinct: input.distinct.iter().map(|(of, n)| (of.clone(), n.to_bits())).collect(),
        });
        Self { sizes, estimates: estimates.collect(), always_seeks: planner.always_seeks }
    }

    pub(super) fn statistics(&self) -> Vec<Statistics> {
        let statistics = self.estimates.iter().map(|input| Statistics {
            stored: f64::from_bits(input.stored),
            rows: f64::from_bits(input.rows),
            unique: input.unique.clone(),
            sample: None,
            distinct: input
                .distinct
                .iter()
                .map(|(of, n)| (of.clone(), f64::from_bits(*n)))
                .collect(),
        });
        statistics.collect()
    }
}
