//! Sums up a change by group, in bounded memory.
//!
//! Each thread sums in a hash table. One that outgrows its share of the working memory is written
//! out in order of key, and begun again. Those partial sums are then added up a range of keys at a
//! time, so that the groups' ordered values are visited in order too.

use std::mem::{replace, take};

use arrow_array::ArrayRef;
use everview_expr::{Error, Result};
use everview_store::{
    BATCH_ROWS, Batch, Grouper, Groups, Keys, Run, Sorted, Sorter, Trace, Wave, Workers, take_all,
};

use super::{Accumulator, Aggregate};
use crate::failures::Reporter;
use crate::stream::Stream;

/// About what a group's place in the table takes, and each of its terms.
const CELL_BYTES: usize = 48;

/// Some groups, with their terms.
pub(super) struct Summary {
    pub keys: Vec<ArrayRef>,
    pub terms: Vec<Accumulator>,
}

/// All the groups of a change.
pub(super) enum Summaries {
    Whole(Summary),
    /// Each entry is a group's key and then terms. [`Aggregate::summary_of`] reads a part.
    Parked(Sorted),
}

/// What one thread has summed since it last wrote out its groups.
struct Sums {
    grouper: Grouper,
    terms: Vec<Accumulator>,
    bytes: usize,
}

impl Summary {
    pub fn groups(&self) -> usize {
        self.terms[0].counts().len()
    }
}

impl Sums {
    /// Adds groups whose keys may repeat.
    fn merge(&mut self, other: &Summary, workers: Workers) -> Result<()> {
        let groups = self.grouper.assign(&other.keys, other.groups())?;
        let workers = if groups.len() > BATCH_ROWS { workers } else { workers.alone() };
        let merge = |(term, more): (&mut Accumulator, &Accumulator)| {
            term.resize(self.grouper.groups());
            term.merge(more, &groups)
        };
        workers.each(self.terms.iter_mut().zip(&other.terms).rev().collect(), merge).map(drop)
    }

    fn into_summary(self) -> Result<Summary> {
        Ok(Summary { keys: self.grouper.into_keys()?, terms: self.terms })
    }
}

impl Aggregate {
    /// Sums up `change` by group, and adds its ordered arguments to `traces`.
    pub(super) fn summarize(
        &self,
        change: Stream,
        traces: &mut [Trace],
        reporter: Reporter,
        workers: Workers,
    ) -> Result<Summaries> {
        let change = match change.into_only_batch() {
            Ok(subtotals) if self.reads_subtotals => subtotals.into(),
            Ok(rows) => {
                return self
                    .summary_of_batch(&rows, traces, reporter, workers)
                    .map(Summaries::Whole);
            }
            Err(many) => many,
        };
        let parked = Sorter::new(workers);
        let sorters: Vec<Sorter> = self.ordered.iter().map(|_| Sorter::new(workers)).collect();
        let start = || (self.no_sums(), Vec::from_iter(sorters.iter().map(|_| Wave::default())));
        let mut partials = change.fold(workers, start, |(sums, waves), rows| {
            reporter.count(rows.len());
            self.add(sums, &rows)?;
            if !workers.can_each_hold(sums.bytes) && sums.grouper.groups() > 1 {
                parked.park(self.encoded(&replace(sums, self.no_sums()).into_summary()?)?)?;
            }
            for ((order, sorter), wave) in self.ordered.iter().zip(&sorters).zip(waves) {
                let (keys, rows) = order.encode(&rows, &self.keys, &self.key_codec)?;
                sorter.add(wave, keys, &rows.weights)?;
            }
            Ok(())
        })?;
        for (index, (sorter, trace)) in sorters.into_iter().zip(traces).enumerate() {
            let waves = partials.iter_mut().map(|(_, waves)| take(&mut waves[index]));
            sorter.finish(waves.collect())?.add_to(trace, workers)?;
        }
        partials.sort_by_key(|(sums, _)| sums.grouper.groups());
        let mut all = partials.pop().map_or_else(|| self.no_sums(), |(sums, _)| sums);
        if self.keys.is_empty() {
            all.grouper.assign(&[], 1)?;
            all.terms.iter_mut().for_each(|term| term.resize(1));
        }
        partials.into_iter().try_for_each(|(sums, _)| all.merge(&sums.into_summary()?, workers))?;
        if !parked.has_parked() {
            return all.into_summary().map(Summaries::Whole);
        }
        parked.park(self.encoded(&all.into_summary()?)?)?;
        Ok(Summaries::Parked(parked.grouped(|entry| self.key_codec.prefix(entry))))
    }

    /// One batch needs no table of its own for the groups' keys, and cannot outgrow memory.
    fn summary_of_batch(
        &self,
        rows: &Batch,
        traces: &mut [Trace],
        reporter: Reporter,
        workers: Workers,
    ) -> Result<Summary> {
        reporter.count(rows.len());
        let keys = rows.project(&self.keys).columns;
        let (groups, mut terms) = (Groups::of(&keys, rows.len())?, self.no_terms());
        for (accumulator, &term) in terms.iter_mut().zip(&self.terms) {
            accumulator.resize(groups.first_rows.len());
            accumulator.add(term, rows, &groups.of_row)?;
        }
        for (order, trace) in self.ordered.iter().zip(traces) {
            let (keys, rows) = order.encode(rows, &self.keys, &self.key_codec)?;
            trace.add(Run::sorted(&keys, &rows.weights, workers)?, workers)?;
        }
        Ok(Summary { keys: take_all(&keys, &groups.first_rows)?, terms })
    }

    /// The groups in one `part` of those that were parked.
    pub(super) fn summary_of(&self, parked: &Sorted, part: usize) -> Result<Summary> {
        let run = parked.part(part)?;
        let copies = |(entry, copies)| std::iter::repeat_n(entry, copies as usize);
        let mut entries: Vec<&[u8]> = run.entries().flat_map(copies).collect();
        let keys = self.key_codec.decode(&mut entries)?;
        let mut sums = self.no_sums();
        sums.merge(&Summary { keys, terms: self.read_terms(entries)? }, Workers::ONE)?;
        sums.into_summary()
    }

    /// The terms of some groups, from the bytes that were written for each.
    pub(super) fn read_terms<'b>(
        &self,
        groups: impl IntoIterator<Item = &'b [u8]>,
    ) -> Result<Vec<Accumulator>> {
        let mut terms = self.no_terms();
        self.read_more_terms(groups, &mut terms).map(|()| terms)
    }

    /// Like [`read_terms`](Self::read_terms), after the groups that `terms` have.
    pub(super) fn read_more_terms<'b>(
        &self,
        groups: impl IntoIterator<Item = &'b [u8]>,
        terms: &mut [Accumulator],
    ) -> Result<()> {
        for mut bytes in groups {
            let read = terms.iter_mut().try_for_each(|term| term.read(&mut bytes));
            read.ok_or_else(|| Error::internal("a group's stored sums are cut short"))?;
        }
        Ok(())
    }

    pub(super) fn no_terms(&self) -> Vec<Accumulator> {
        self.terms.iter().map(|&term| Accumulator::new(term)).collect()
    }

    fn no_sums(&self) -> Sums {
        Sums { grouper: Grouper::new(&self.key_types), terms: self.no_terms(), bytes: 0 }
    }

    fn add(&self, sums: &mut Sums, rows: &Batch) -> Result<()> {
        if self.reads_subtotals {
            return self.add_subtotals(sums, rows);
        }
        let (keys, known) = (rows.project(&self.keys), sums.grouper.groups());
        let groups = sums.grouper.assign(&keys.columns, rows.len())?;
        let group_bytes = keys.value_bytes() / rows.len() + CELL_BYTES * (1 + self.terms.len());
        sums.bytes += (sums.grouper.groups() - known) * group_bytes;
        for (accumulator, &term) in sums.terms.iter_mut().zip(&self.terms) {
            accumulator.resize(sums.grouper.groups());
            accumulator.add(term, rows, &groups)?;
        }
        Ok(())
    }

    fn add_subtotals(&self, sums: &mut Sums, subtotals: &Batch) -> Result<()> {
        let known = sums.grouper.groups();
        sums.merge(&self.summary_of_stored(subtotals.clone())?, Workers::ONE)?;
        let group_bytes = subtotals.value_bytes() / subtotals.len() + CELL_BYTES;
        sums.bytes += (sums.grouper.groups() - known) * group_bytes;
        Ok(())
    }

    fn encoded(&self, summary: &Summary) -> Result<Run> {
        let (mut entries, mut entry) = (Keys::default(), Vec::new());
        for (group, key) in
            self.key_codec.encode(&summary.keys, summary.groups())?.iter().enumerate()
        {
            key.clone_into(&mut entry);
            summary.terms.iter().for_each(|term| term.write(group, &mut entry));
            entries.push(&entry);
        }
        Run::sorted(&entries, &vec![1; entries.len()], Workers::ONE)
    }
}
