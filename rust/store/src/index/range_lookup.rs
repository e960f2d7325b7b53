//! Finds the rows of a relation whose value lies between bounds, many ranges at a time.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use everview_expr::{Error, Result};

use crate::index::ordered_index::{OrderedIndex, Ordering};
use crate::index::paged_ordered_index::PagedOrderedIndex;
use crate::keys::codec::NULL_LAST;
use crate::storage::piece::{Form, Piece};
use crate::{
    BATCH_ROWS, Batch, Codec, Groups, IndexKey, Keys, Matches, Relation, Workers, add_weights,
};

/// Follows a key to make a cut that sorts after everything with that key.
const AFTER: u8 = u8::MAX;

/// One limit for each of some searches.
#[derive(Clone, Copy)]
pub struct Bound<'a> {
    /// The limits. A NULL is no limit.
    pub values: &'a ArrayRef,
    /// Whether a value equal to the limit is outside.
    pub strict: bool,
}

/// Weighted searches of an ordered index, each from one cut in its order to another.
#[derive(Default)]
pub struct Ranges {
    /// The row that each search stands for.
    pub rows: Vec<u32>,
    /// The weight of each search.
    pub weights: Vec<i64>,
    starts: Keys,
    ends: Keys,
    reaches: Keys,
}

impl Ranges {
    /// Adds up the ranges of rows that are alike in `columns`, which include the key, so that no
    /// two of theirs overlap. What a retracted range shares with an added one is then not searched.
    pub fn net(self, columns: &[ArrayRef], rows: usize) -> Result<Self> {
        let groups = Groups::of(columns, rows)?;
        let mut events = Vec::with_capacity(2 * self.rows.len());
        for (search, (&row, &weight)) in self.rows.iter().zip(&self.weights).enumerate() {
            let group = groups.of_row[row as usize];
            events.extend([
                (group, self.starts.get(search), weight),
                (group, self.ends.get(search), -weight),
            ]);
        }
        events.sort_unstable();
        let (mut net, mut weight) = (Self::default(), 0);
        for pair in events.windows(2) {
            let ((group, start, change), (_, end, _)) = (pair[0], pair[1]);
            weight = add_weights(weight, change)?;
            // A group's weights add up to zero, so no range runs from one group into the next.
            if weight != 0 && start < end {
                net.push(groups.first_rows[group as usize], weight, [start, end, &[]]);
            }
        }
        Ok(net)
    }

    fn push(&mut self, row: u32, weight: i64, [start, end, reach]: [&[u8]; 3]) {
        self.rows.push(row);
        self.weights.push(weight);
        self.starts.push(start);
        self.ends.push(end);
        self.reaches.push(reach);
    }
}

/// One version of a relation, opened on one ordered index.
pub struct RangeLookup {
    relation: Relation,
    key: Arc<IndexKey>,
    indexes: Vec<Arc<Piece<OrderedIndex>>>,
}

impl RangeLookup {
    /// Opens an index, building what is missing of it. What is built stays only if `keep`.
    pub fn open(
        relation: &Relation,
        key: &Arc<IndexKey>,
        keep: bool,
        workers: Workers,
    ) -> Result<Self> {
        let columns = relation.positions(&key.columns)?;
        let indexes =
            relation.segments().iter().map(|s| s.index(key, &columns, keep, workers)?.ordered());
        Ok(Self {
            relation: relation.clone(),
            key: key.clone(),
            indexes: indexes.collect::<Result<_>>()?,
        })
    }

    fn ordering(&self) -> Result<&Ordering> {
        self.key.ordering.as_ref().ok_or_else(|| Error::internal("a range search of a hash index"))
    }

    /// A search for each row of `keys`: the value from `lower` to `upper`, and the reach at least
    /// as far as `reach`. `null_values_pass` if the index holds any.
    pub fn ranges(
        &self,
        keys: &Batch,
        [lower, upper, reach]: [Option<Bound>; 3],
        null_values_pass: bool,
    ) -> Result<Ranges> {
        let (ordering, count) = (self.ordering()?, keys.len());
        let prefixes = ordering.key.encode(&keys.columns, count)?;
        let encode = |bound: Option<Bound<'_>>, codec: Option<&Codec>| match bound.zip(codec) {
            Some((bound, codec)) => {
                let encoded = codec.encode(std::slice::from_ref(bound.values), count)?;
                Ok(Some((encoded, bound.values.logical_nulls(), bound.strict)))
            }
            None => Ok::<_, Error>(None),
        };
        let value = Some(&ordering.value);
        let bounds =
            [encode(lower, value)?, encode(upper, value)?, encode(reach, ordering.reach.as_ref())?];
        let (mut ranges, mut cuts) = (Ranges::default(), [const { Vec::new() }; 3]);
        for row in 0..count {
            for (which, (cut, bound)) in cuts.iter_mut().zip(&bounds).enumerate() {
                let (is_upper, is_reach) = (which == 1, which == 2);
                cut.clear();
                cut.extend_from_slice(if is_reach { &[] } else { prefixes.get(row) });
                match bound {
                    Some((values, nulls, strict))
                        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) =>
                    {
                        cut.extend_from_slice(values.get(row));
                        cut.extend((*strict != is_upper).then_some(AFTER));
                    }
                    _ => cut.extend(is_upper.then_some(AFTER)),
                }
            }
            if cuts[0] < cuts[1] {
                ranges.push(row as u32, keys.weights[row], cuts.each_ref().map(Vec::as_slice));
            }
            // NULLs sort last, so an upper limit leaves them out of the range above.
            let prefix = prefixes.get(row);
            if null_values_pass && cuts[1].len() > prefix.len() + 1 {
                let (start, end) = ([prefix, &[NULL_LAST]].concat(), [prefix, &[AFTER]].concat());
                ranges.push(row as u32, keys.weights[row], [&start, &end, &cuts[2]]);
            }
        }
        Ok(ranges)
    }

    /// Passes `found` the rows in `ranges`, in batches of bounded size. A probe is a search's position.
    pub fn each(
        &self,
        ranges: &Ranges,
        found: &mut dyn FnMut(Matches) -> Result<()>,
    ) -> Result<()> {
        for (segment, index) in self.indexes.iter().enumerate() {
            let deleted = &self.relation.segments()[segment].deleted;
            let none = || Matches { probes: Vec::new(), segment, rows: Vec::new() };
            let mut matches = none();
            let mut visit = |search: usize, row: u32| {
                if !deleted.contains(row) {
                    matches.probes.push(search as u32);
                    matches.rows.push(row);
                }
                if matches.rows.len() < BATCH_ROWS {
                    Ok(())
                } else {
                    found(std::mem::replace(&mut matches, none()))
                }
            };
            let mut searches = (0..ranges.rows.len()).map(|search| {
                (
                    search,
                    [&ranges.starts, &ranges.ends, &ranges.reaches].map(|cuts| cuts.get(search)),
                )
            });
            match index.form() {
                Form::Memory(index) => searches.try_for_each(|(search, cuts)| {
                    index.each(cuts, &mut |row| visit(search, row))
                })?,
                Form::Pages(extent) => {
                    let index = PagedOrderedIndex::open(&extent)?;
                    searches.try_for_each(|(search, cuts)| {
                        index.each(cuts, &mut |row| visit(search, row))
                    })?;
                }
            }
            if !matches.rows.is_empty() {
                found(matches)?;
            }
        }
        Ok(())
    }

    /// The `columns` of the rows found, with their weights.
    pub fn gather(&self, matches: &Matches, columns: &[usize]) -> Result<Batch> {
        self.relation.segments()[matches.segment].gather(&matches.rows, columns)
    }
}
