//! Reads one version of a window's rows by rank. Ranks run through all partitions.
//!
//! The rows being evaluated are *loaded*, and questions about them are answered from that list.
//! Other rows are read from the trace in pages that grow while the reading goes on in order.

use std::ops::Range;

use everview_expr::{Error, Result};
use everview_store::TraceReader;
use foldhash::HashMap;

use super::call::{Counted, Reach};
use super::layout::{Layout, Slot};
use super::summary::{Measure, Summary};
use super::tree::{LEAF_ROWS, Source, SummaryTree};

const LARGEST_PAGE: i64 = 1024;

pub(super) struct Rows<'k> {
    pub layout: &'k Layout,
    measures: &'k [Measure],
    trees: &'k [SummaryTree],
    all: everview_store::Range<'k>,
    loaded: Page<'k>,
    page: Page<'k>,
    /// For each tree, what is known of the rows that it counts.
    marks: Vec<Option<Marks>>,
    peers: Range<i64>,
    /// The partition that frames are cut off at.
    pub partition: Range<i64>,
    /// How many rows were taken from the trace, except to fill a tree.
    pub read: usize,
}

#[derive(Default)]
struct Page<'k> {
    start: i64,
    keys: Vec<&'k [u8]>,
}

/// Counted rows, whose *ordinals* run from 0 at the first loaded one.
#[derive(Default)]
struct Marks {
    loaded: Vec<i64>,
    /// Answers of the tree, which many rows tend to ask for.
    counts: HashMap<i64, i64>,
    ranks: HashMap<i64, i64>,
}

impl<'k> Page<'k> {
    fn end(&self) -> i64 {
        self.start + self.keys.len() as i64
    }

    fn get(&self, rank: i64) -> Option<&'k [u8]> {
        self.keys.get(usize::try_from(rank - self.start).ok()?).copied()
    }

    fn read(&mut self, all: &everview_store::Range<'k>, ranks: Range<i64>) -> Result<usize> {
        self.start = ranks.start;
        self.keys.clear();
        all.each(ranks.start, ranks.end, &mut |key, copies| {
            self.keys.extend(std::iter::repeat_n(key, copies as usize));
        })?;
        Ok(self.keys.len())
    }
}

impl<'k> Rows<'k> {
    pub fn new(
        layout: &'k Layout,
        measures: &'k [Measure],
        trees: &'k [SummaryTree],
        reader: &'k TraceReader,
    ) -> Result<Self> {
        Ok(Self {
            layout,
            measures,
            trees,
            all: reader.with_prefix(&[])?,
            loaded: Page::default(),
            page: Page::default(),
            marks: measures.iter().map(|_| None).collect(),
            peers: 0..0,
            partition: 0..0,
            read: 0,
        })
    }

    pub fn load(&mut self, ranks: Range<i64>) -> Result<&[&'k [u8]]> {
        self.read += self.loaded.read(&self.all, ranks)?;
        self.marks.fill_with(|| None);
        Ok(&self.loaded.keys)
    }

    pub fn key(&mut self, rank: i64) -> Result<&'k [u8]> {
        self.key_of(rank..rank + 1)
    }

    /// The first row of `ranks`. The others are wanted next.
    fn key_of(&mut self, ranks: Range<i64>) -> Result<&'k [u8]> {
        let rank = ranks.start;
        if let Some(key) = self.loaded.get(rank).or_else(|| self.page.get(rank)) {
            return Ok(key);
        }
        let streak = if rank == self.page.end() { 2 * self.page.keys.len() as i64 } else { 0 };
        let end = ranks.end.max(rank + streak.min(LARGEST_PAGE));
        self.read += self.page.read(&self.all, rank..end)?;
        self.page.get(rank).ok_or_else(|| Error::internal("a window looked past its last row"))
    }

    pub fn value(&mut self, rank: i64, slot: Slot) -> Result<&'k [u8]> {
        Ok(self.layout.read(self.key(rank)?, slot))
    }

    /// Makes the partition that of the row at `rank`.
    pub fn enter(&mut self, rank: i64) -> Result<()> {
        if !self.partition.contains(&rank) {
            self.partition = 0..self.all.weight();
            let prefix = self.layout.partition(self.key(rank)?);
            self.partition = self.sharing(prefix, rank)?;
        }
        Ok(())
    }

    pub fn peers(&mut self, rank: i64) -> Result<Range<i64>> {
        if !self.peers.contains(&rank) {
            let prefix = self.layout.peers(self.key(rank)?);
            self.peers = self.sharing(prefix, rank)?;
        }
        Ok(self.peers.clone())
    }

    /// The rows that start with `prefix`, as the one at `rank` does.
    fn sharing(&self, prefix: &[u8], rank: i64) -> Result<Range<i64>> {
        Ok(self.seek(rank, |key| key < prefix)?..self.seek(rank, |key| is_up_to(key, prefix))?)
    }

    /// The first rank whose row is not `before`. It is in the partition, and likely `near` a rank.
    pub fn seek(&self, near: i64, before: impl Fn(&[u8]) -> bool) -> Result<i64> {
        let Some(here) = self.loaded.get(near) else { return self.all.rank(before) };
        let (forwards, Range { start, end }) = (before(here), self.partition.clone());
        let (start, end) = (start.max(self.loaded.start), end.min(self.loaded.end()));
        let is_past = |rank| self.loaded.get(rank).is_some_and(&before) != forwards;
        let (found, is_sure) = if forwards {
            let found = near + 1 + gallop(end - near - 1, |step| is_past(near + 1 + step));
            (found, found < end || end == self.partition.end)
        } else {
            let found = near - gallop(near - start, |step| is_past(near - 1 - step));
            (found, found > start || start == self.partition.start)
        };
        if is_sure { Ok(found) } else { self.all.rank(before) }
    }

    pub fn summary(&mut self, counted: Counted, ranks: Range<i64>) -> Result<Summary<'k>> {
        let Counted::Tree(tree) = counted else {
            return Ok(Summary::counting(ranks.end - ranks.start));
        };
        let (tree, measure) = (&self.trees[tree], self.measures[tree]);
        let is_loaded = self.loaded.start <= ranks.start && ranks.end <= self.loaded.end();
        let (mut source, mut total) = (Measured::new(self, measure), Summary::default());
        if is_loaded || ranks.end - ranks.start <= LEAF_ROWS {
            return source.read(ranks, false);
        }
        tree.fold(0, &ranks, &mut source, &mut total)?;
        Ok(total)
    }

    /// Grows the `part` of a tree that begins at the rank `start`, where `reach` needs it.
    pub fn grow(
        &mut self,
        tree: usize,
        start: i64,
        part: &SummaryTree,
        reach: Reach,
    ) -> Result<()> {
        let measure = self.measures[tree];
        part.grow(start, &mut Measured { rows: self, measure, reach })
    }

    fn marks(&mut self, tree: usize) -> Result<&mut Marks> {
        let mut loaded = Vec::new();
        if self.marks[tree].is_none() {
            for rank in self.loaded.start..self.loaded.end() {
                let is_counted = self.summary(Counted::Tree(tree), rank..rank + 1)?.count > 0;
                loaded.extend(is_counted.then_some(rank));
            }
        }
        Ok(self.marks[tree].get_or_insert_with(|| Marks { loaded, ..Marks::default() }))
    }

    /// The number of counted rows before `rank`, in all partitions.
    fn count_before(&mut self, tree: usize, rank: i64) -> Result<i64> {
        if let Some(&count) = self.marks(tree)?.counts.get(&rank) {
            return Ok(count);
        }
        let count = self.summary(Counted::Tree(tree), 0..rank)?.count;
        self.marks(tree)?.counts.insert(rank, count);
        Ok(count)
    }

    /// The ordinal of the first counted row at or after `rank`.
    pub fn ordinal(&mut self, counted: Counted, rank: i64) -> Result<i64> {
        let Counted::Tree(tree) = counted else { return Ok(rank) };
        if (self.loaded.start..=self.loaded.end()).contains(&rank) {
            return Ok(self.marks(tree)?.loaded.partition_point(|&mark| mark < rank) as i64);
        }
        Ok(self.count_before(tree, rank)? - self.count_before(tree, self.loaded.start)?)
    }

    /// The rank of the counted row with this `ordinal`.
    pub fn rank_of(&mut self, counted: Counted, ordinal: i64) -> Result<i64> {
        let Counted::Tree(tree) = counted else { return Ok(ordinal) };
        let marks = self.marks(tree)?;
        let loaded = usize::try_from(ordinal).ok().and_then(|index| marks.loaded.get(index));
        if let Some(&rank) = loaded.or_else(|| marks.ranks.get(&ordinal)) {
            return Ok(rank);
        }
        let before = ordinal + self.count_before(tree, self.loaded.start)?;
        let (root, measure) = (&self.trees[tree], self.measures[tree]);
        let rank = root.find(before, &mut Measured::new(self, measure))?;
        self.marks(tree)?.ranks.insert(ordinal, rank);
        Ok(rank)
    }
}

struct Measured<'r, 'k> {
    rows: &'r mut Rows<'k>,
    measure: Measure,
    reach: Reach,
}

impl<'r, 'k> Measured<'r, 'k> {
    fn new(rows: &'r mut Rows<'k>, measure: Measure) -> Self {
        Self { rows, measure, reach: Reach::AllRows }
    }
}

impl<'k> Source<'k> for Measured<'_, 'k> {
    fn read(&mut self, ranks: Range<i64>, is_kept: bool) -> Result<Summary<'k>> {
        let (rows, mut total) = (&mut *self.rows, Summary::default());
        let (layout, read) = (rows.layout, rows.read);
        for rank in ranks.clone() {
            let previous = match self.measure {
                Measure::Groups if rank > 0 => {
                    Some(layout.peers(rows.key_of(rank - 1..ranks.end)?))
                }
                _ => None,
            };
            let key = rows.key_of(rank..ranks.end)?;
            if previous.is_none_or(|peers| !key.starts_with(peers)) {
                total.merge(&Summary::of_row(self.measure, key, layout));
            }
        }
        if is_kept {
            rows.read = read;
        }
        Ok(total)
    }

    fn is_needed(&mut self, ranks: Range<i64>) -> Result<bool> {
        if self.reach == Reach::AllRows {
            return Ok(true);
        }
        let (first, last) = (self.rows.key(ranks.start)?, self.rows.key(ranks.end - 1)?);
        Ok(last.starts_with(self.rows.layout.partition(first)))
    }
}

/// Whether `key` comes before `prefix` or starts with it.
pub(super) fn is_up_to(key: &[u8], prefix: &[u8]) -> bool {
    key[..key.len().min(prefix.len())] <= *prefix
}

/// The first of `0..len` at which `holds` starts to hold, or `len`. Its cost is the logarithm of
/// the answer, and an answer below `len` has been tested.
pub(super) fn gallop(len: i64, mut holds: impl FnMut(i64) -> bool) -> i64 {
    let (mut low, mut high) = (0, 0);
    while high < len && !holds(high) {
        (low, high) = (high + 1, high.saturating_mul(2).saturating_add(1).min(len));
    }
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    high
}
