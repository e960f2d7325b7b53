//! What a sample and a declared key say about one input of a join. They steer only its speed.

use everview_expr::Result;
use everview_store::{Batch, Relation, hash_rows};
use foldhash::HashMap;

use crate::probe::Indexed;

const SAMPLE_ROWS: usize = 4096;
/// What is assumed of an input that has no rows yet.
const UNKNOWN_ROWS: f64 = 1000.0;
const UNKNOWN_GROUP_SIZE: f64 = 10.0;
const UNKNOWN_SELECTIVITY: f64 = 0.5;

pub(super) struct Statistics {
    /// Stored rows, before the input's filter.
    pub stored: f64,
    /// Rows that pass the filter.
    pub rows: f64,
    /// Columns that no two rows agree on.
    pub unique: Option<Vec<usize>>,
    pub sample: Option<Batch>,
    pub distinct: HashMap<Vec<usize>, f64>,
}

impl Statistics {
    pub fn gather(input: &Indexed, relation: &Relation) -> Result<Self> {
        let sample = input.sample(relation, SAMPLE_ROWS)?.filter(|(sample, _)| !sample.is_empty());
        let (stored, selectivity) = match &sample {
            Some((sample, passed)) => {
                (relation.entries() as f64, (*passed as f64).max(0.5) / sample.len() as f64)
            }
            None => (UNKNOWN_ROWS, if input.is_filtered() { UNKNOWN_SELECTIVITY } else { 1.0 }),
        };
        Ok(Self {
            stored,
            rows: stored * selectivity,
            unique: input.unique_columns(relation)?,
            sample: sample.map(|(sample, _)| sample),
            distinct: HashMap::default(),
        })
    }

    /// The declared key, if `columns` cover it.
    pub fn key_within(&self, columns: &[usize]) -> Option<&[usize]> {
        self.unique.as_deref().filter(|key| key.iter().all(|column| columns.contains(column)))
    }

    /// The number of values of `columns` among the stored rows; fewer if a few values dominate.
    pub fn distinct(&mut self, columns: &[usize]) -> Result<f64> {
        if let Some(&distinct) = self.distinct.get(columns) {
            return Ok(distinct);
        }
        let group_size = match &self.sample {
            _ if self.key_within(columns).is_some() => 1.0,
            None => UNKNOWN_GROUP_SIZE,
            Some(sample) => {
                // A row meets as large a share of the others in the sample as in the whole.
                let mut hashes = hash_rows(&sample.project(columns).columns, sample.len())?;
                hashes.sort_unstable();
                let meetings = hashes.chunk_by(u32::eq).map(|same| same.len() * (same.len() - 1));
                let pairs = (sample.len() * (sample.len() - 1)).max(1);
                1.0 + (self.stored - 1.0) * meetings.sum::<usize>() as f64 / pairs as f64
            }
        };
        self.distinct.insert(columns.to_vec(), self.stored / group_size);
        Ok(self.stored / group_size)
    }
}
