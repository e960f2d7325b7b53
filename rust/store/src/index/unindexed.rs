//! Finds a few keys in a short segment by comparing them with every row.
//!
//! Most such segments are merged after a few searches, which together cost less than an index.

use everview_expr::Result;

use crate::IndexKey;
use crate::batch::coding::Sought;
use crate::batch::column::compare_arrays;
use crate::index::hash_index::Chains;
use crate::relation::segment::Segment;

/// Its rows are bits of one word, and too few to have [shortcuts](crate::index::shortcuts).
const MOST_ROWS: usize = 32;
pub(crate) const MOST_KEYS: usize = 4;

/// The chains that an index on `key`, whose columns are at `columns`, would have.
pub(crate) struct Unindexed<'a> {
    pub segment: &'a Segment,
    pub key: &'a IndexKey,
    pub columns: &'a [usize],
}

impl Unindexed<'_> {
    pub fn serves(segment: &Segment, key: &IndexKey) -> bool {
        segment.len() <= MOST_ROWS && key.bare_columns.is_some()
    }
}

impl Chains for Unindexed<'_> {
    /// The set of the rows that are yet to come.
    type Place = u64;
    const IS_PAGED: bool = false;

    fn starts(&self, sought: &Sought) -> Result<Vec<(u32, u64)>> {
        let (len, mut starts) = (self.segment.len(), Vec::new());
        'keys: for probe in 0..sought.count {
            let same = &mut [true; MOST_ROWS][..len];
            for (keys, &column) in sought.keys.iter().zip(self.key.bare_columns.iter().flatten()) {
                let pairs = (0..len).map(|row| (probe, row));
                (self.segment.column(self.columns[column]).form())
                    .with_whole(len, |stored| compare_arrays(&**keys, stored, pairs, same))?;
                if !same.contains(&true) {
                    continue 'keys;
                }
            }
            let rows = same.iter().rfold(0, |rows, &same| rows << 1 | u64::from(same));
            starts.push((probe as u32, rows));
        }
        Ok(starts)
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn row(rows: u64) -> Option<u32> {
        rows.checked_ilog2()
    }

    fn next(&self, rows: u64) -> Result<u64> {
        Ok(Self::row(rows).map_or(0, |row| rows ^ 1 << row))
    }
}
