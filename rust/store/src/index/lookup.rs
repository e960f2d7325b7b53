//! Finds the rows of a relation that have given keys, many keys at a time.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::ArrayRef;
use everview_expr::{Result, project};

use crate::batch::coding::Sought;
use crate::batch::column::{compare_arrays, pairs};
use crate::index::hash_index::{Chains, HashIndex, WARM_CHAINS};
use crate::index::paged_hash_index::PagedHashIndex;
use crate::index::unindexed::{MOST_KEYS, Unindexed};
use crate::storage::piece::{Form, Piece};
use crate::{BATCH_ROWS, Batch, Groups, IndexKey, Relation, Workers, rows_identical};

/// Rows of one segment, each with the position of the key that found it.
pub struct Matches {
    /// For each row found, the position of its key among those asked for, ascending.
    pub probes: Vec<u32>,
    pub(crate) segment: usize,
    pub(crate) rows: Vec<u32>,
}

/// One version of a relation, opened on one index. Keys match when they are bitwise identical.
pub struct Lookup {
    relation: Relation,
    key: Arc<IndexKey>,
    /// Where the key's columns are in the relation.
    columns: Vec<usize>,
    /// `None` for a segment that gets one only if many keys are sought.
    indexes: Vec<Option<Arc<Piece<HashIndex>>>>,
    keep: bool,
    workers: Workers,
}

/// Evaluates `$body` with `$index` as the [`Chains`] of `$segment`, in whichever form they are.
macro_rules! with_chains {
    ($index:ident = $lookup:ident[$segment:ident] for $sought:ident => $body:expr) => {
        match $lookup.index($segment, $sought.count)?.as_ref().map(|piece| piece.form()) {
            None => {
                let segment = &$lookup.relation.segments()[$segment];
                let $index = &Unindexed { segment, key: &$lookup.key, columns: &$lookup.columns };
                $body
            }
            Some(Form::Memory(held)) => {
                let $index = &*held;
                $body
            }
            Some(Form::Pages(extent)) => {
                let $index = &PagedHashIndex::open(&extent)?;
                $body
            }
        }
    };
}

impl Lookup {
    pub(crate) fn open(
        relation: &Relation,
        key: &Arc<IndexKey>,
        keep: bool,
        workers: Workers,
    ) -> Result<Self> {
        let columns = relation.positions(&key.columns)?;
        let mut indexes = Vec::with_capacity(relation.segments().len());
        for segment in relation.segments() {
            indexes.push(match Unindexed::serves(segment, key) {
                true => None,
                false => Some(segment.index(key, &columns, keep, workers)?.hash()?),
            });
        }
        Ok(Self { relation: relation.clone(), key: key.clone(), columns, indexes, keep, workers })
    }

    /// The index of `segment`, unless so many `keys` are found sooner without.
    #[inline]
    fn index(&self, segment: usize, keys: usize) -> Result<Option<Cow<'_, Arc<Piece<HashIndex>>>>> {
        Ok(match &self.indexes[segment] {
            Some(index) => Some(Cow::Borrowed(index)),
            None if keys <= MOST_KEYS => None,
            None => {
                let segment = &self.relation.segments()[segment];
                let index = segment.index(&self.key, &self.columns, self.keep, self.workers)?;
                Some(Cow::Owned(index.hash()?))
            }
        })
    }

    /// Passes `found` every row that has one of the `count` `keys`, in batches of bounded size.
    pub fn each(
        &self,
        keys: &[ArrayRef],
        count: usize,
        found: &mut dyn FnMut(Matches) -> Result<()>,
    ) -> Result<()> {
        let sought = Sought::new(keys, count);
        for segment in 0..self.indexes.len() {
            with_chains!(index = self[segment] for sought => {
                self.each_in(segment, index, keys, index.starts(&sought)?, found)?;
            });
        }
        Ok(())
    }

    /// Every row that has one of the `count` `keys`.
    pub fn all(&self, keys: &[ArrayRef], count: usize) -> Result<Vec<Matches>> {
        let mut found = Vec::new();
        self.each(keys, count, &mut |matches| {
            found.push(matches);
            Ok(())
        })?;
        Ok(found)
    }

    /// Like [`all`](Self::all), where no key has two rows. A search mostly waits for memory, so
    /// threads share even one batch of keys.
    pub(crate) fn all_unique(&self, keys: &[ArrayRef], count: usize) -> Result<Vec<Matches>> {
        const LEAST_SHARE: usize = 2048;
        let shares = (count / LEAST_SHARE).min(self.workers.at_hand());
        if shares <= 1 {
            return self.all(keys, count);
        }
        let step = count.div_ceil(shares);
        let found = self.workers.each((0..count).step_by(step).collect(), |start| {
            let len = step.min(count - start);
            let keys = Vec::from_iter(keys.iter().map(|key| key.slice(start, len)));
            let mut found = self.all(&keys, len)?;
            found.iter_mut().flat_map(|it| &mut it.probes).for_each(|it| *it += start as u32);
            Ok(found)
        })?;
        let mut found = Vec::from_iter(found.into_iter().flatten());
        found.sort_by_key(|matches| matches.segment);
        found.dedup_by(|later, earlier| {
            let joins = later.segment == earlier.segment
                && earlier.rows.len() + later.rows.len() <= BATCH_ROWS;
            if joins {
                earlier.probes.append(&mut later.probes);
                earlier.rows.append(&mut later.rows);
            }
            joins
        });
        Ok(found)
    }

    /// Like [`each`](Self::each), but from the newest segment to the oldest, and only for the keys
    /// whose entry in `wanted` is still positive; `found` lowers those.
    pub(crate) fn each_while_wanted(
        &self,
        keys: &[ArrayRef],
        wanted: &mut [i64],
        found: &mut dyn FnMut(Matches, &mut [i64]) -> Result<()>,
    ) -> Result<()> {
        let sought = Sought::new(keys, wanted.len());
        for segment in (0..self.indexes.len()).rev() {
            if wanted.iter().all(|&wanted| wanted <= 0) {
                break;
            }
            with_chains!(index = self[segment] for sought => {
                let mut chains = index.starts(&sought)?;
                chains.retain(|(probe, _)| wanted[*probe as usize] > 0);
                self.each_in(segment, index, keys, chains, &mut |matches| found(matches, wanted))?;
            });
        }
        Ok(())
    }

    fn each_in<C: Chains>(
        &self,
        segment: usize,
        index: &C,
        keys: &[ArrayRef],
        chains: Vec<(u32, C::Place)>,
        found: &mut dyn FnMut(Matches) -> Result<()>,
    ) -> Result<()> {
        if chains.is_empty() {
            return Ok(());
        }
        let room = chains.len().min(BATCH_ROWS);
        let (mut probes, mut rows) = (Vec::with_capacity(room), Vec::with_capacity(room));
        let mut flush =
            |probes, rows| match self.verified(index, keys, Matches { probes, segment, rows })? {
                matches if matches.rows.is_empty() => Ok(()),
                matches => found(matches),
            };
        for (at, &(probe, mut place)) in chains.iter().enumerate() {
            if at.is_multiple_of(WARM_CHAINS) && at + 1 < chains.len() {
                index.warm(&chains[at..chains.len().min(at + WARM_CHAINS)]);
            }
            while let Some(row) = self.next_live_row(segment, index, &mut place)? {
                probes.push(probe);
                rows.push(row);
                if rows.len() == BATCH_ROWS {
                    flush(std::mem::take(&mut probes), std::mem::take(&mut rows))?;
                }
            }
        }
        if rows.is_empty() { Ok(()) } else { flush(probes, rows) }
    }

    /// Moves `place` past the next row that is not deleted, if its chain has one.
    #[inline(always)]
    fn next_live_row<C: Chains>(
        &self,
        segment: usize,
        index: &C,
        place: &mut C::Place,
    ) -> Result<Option<u32>> {
        let stored = &self.relation.segments()[segment];
        let Some(mut row) = C::row(*place) else { return Ok(None) };
        if stored.deleted.contains(row) {
            *place = stored.shortcuts.pass(self.key.id(), index, &stored.deleted, *place)?;
            let Some(live) = C::row(*place) else { return Ok(None) };
            row = live;
        }
        *place = index.next(*place)?;
        Ok(Some(row))
    }

    /// Whether each key has a row that `accept` takes. It stops at a key's first such row, so its
    /// cost does not follow the number of rows that a key has.
    pub fn exists(
        &self,
        keys: &[ArrayRef],
        count: usize,
        accept: &dyn Fn(Matches) -> Result<Vec<u32>>,
    ) -> Result<Vec<bool>> {
        let sought = Sought::new(keys, count);
        let mut exists = vec![false; count];
        for segment in (0..self.indexes.len()).rev() {
            with_chains!(index = self[segment] for sought => {
                let mut chains = index.starts(&sought)?;
                loop {
                    let mut matches = Matches { probes: Vec::new(), segment, rows: Vec::new() };
                    for at in 0..chains.len() {
                        let (probe, mut place) = chains[at];
                        if !exists[probe as usize]
                            && let Some(row) = self.next_live_row(segment, index, &mut place)?
                        {
                            chains[matches.rows.len()] = (probe, place);
                            matches.probes.push(probe);
                            matches.rows.push(row);
                        }
                    }
                    chains.truncate(matches.rows.len());
                    if chains.is_empty() {
                        break;
                    }
                    let accepted = accept(self.verified(index, keys, matches)?)?;
                    accepted.into_iter().for_each(|probe| exists[probe as usize] = true);
                }
            });
        }
        Ok(exists)
    }

    /// Whether no two rows agree in the key's columns. It says no if that is not cheap to tell.
    pub fn is_surely_unique(&self) -> Result<bool> {
        let ([Some(piece)], [segment]) = (&self.indexes[..], self.relation.segments()) else {
            return Ok(self.indexes.is_empty());
        };
        let Form::Memory(index) = piece.form() else { return Ok(false) };
        let Some(rivals) = index.few_rivals() else { return Ok(false) };
        let keys = segment.gather(&rivals, &self.columns)?;
        Ok(Groups::of(&keys.columns, keys.len())?.first_rows.len() == keys.len())
    }

    /// The `columns` of the rows found, with their weights.
    pub fn gather(&self, matches: &Matches, columns: &[usize]) -> Result<Batch> {
        self.relation.segments()[matches.segment].gather(&matches.rows, columns)
    }

    /// Drops the rows that only share a hash with their key.
    fn verified(
        &self,
        index: &impl Chains,
        keys: &[ArrayRef],
        mut matches: Matches,
    ) -> Result<Matches> {
        if index.is_exact() {
            return Ok(matches);
        }
        let segment = &self.relation.segments()[matches.segment];
        let count = matches.rows.len();
        let same = if self.key.key.iter().all(|expr| expr.as_column().is_some()) {
            let mut same = vec![true; count];
            for (key, column) in keys.iter().zip(self.key.key.iter().filter_map(|e| e.as_column()))
            {
                match segment.column(self.columns[column]).form() {
                    Form::Memory(stored) => {
                        let pairs = pairs(&matches.probes, &matches.rows);
                        compare_arrays(&**key, &**stored, pairs, &mut same)?;
                    }
                    pages => {
                        let pairs = matches.probes.iter().map(|&probe| probe as usize).zip(0..);
                        compare_arrays(key, &pages.gather(&matches.rows)?, pairs, &mut same)?;
                    }
                }
            }
            same
        } else {
            let gathered = segment.gather(&matches.rows, &self.columns)?;
            let (stored, _) = project(&self.key.key, &gathered.columns, count)?;
            rows_identical(keys, &matches.probes, &stored, &Vec::from_iter(0..count as u32))?
        };
        if same.contains(&false) {
            for list in [&mut matches.probes, &mut matches.rows] {
                let mut same = same.iter();
                list.retain(|_| same.next() == Some(&true));
            }
        }
        Ok(matches)
    }
}
