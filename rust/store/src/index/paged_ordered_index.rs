//! An ordered index in pages: a run of *records*, each an entry's key and value, its row, its reach
//! and the reach's length.
//!
//! The footer has the farthest reach of each block of records, so a search reads only the blocks
//! that have something for it.

use std::sync::Arc;

use everview_expr::{Error, Result, cancel};

use crate::index::ordered_index::{Entries, Farthest, OrderedIndex};
use crate::storage::extent::{Extent, PageWriter};
use crate::storage::piece::{Paged, Piece};
use crate::trace::paged_run::{self, PagedRun, RunWriter};
use crate::{Keys, Run, Trace, Workers};

const BLOCK_RECORDS: usize = 256;

/// No key is the start of another, so records sort by key and then by row.
fn record(entries: &Entries, at: usize) -> Vec<u8> {
    let reach = if entries.reaches.is_empty() { &[] } else { entries.reaches.get(at) };
    let (row, len) = (entries.rows[at].to_be_bytes(), (reach.len() as u32).to_be_bytes());
    [entries.keys.get(at), &row, reach, &len].concat()
}

/// The key, row and reach of a record.
fn fields(record: &[u8]) -> Option<(&[u8], u32, &[u8])> {
    let (rest, reach_len) = record.split_last_chunk()?;
    let (rest, reach) = rest.split_at(rest.len().checked_sub(u32::from_be_bytes(*reach_len) as _)?);
    let (key, row) = rest.split_last_chunk()?;
    Some((key, u32::from_be_bytes(*row), reach))
}

/// Those of a record that was read from `extent`.
fn sound_fields<'r>(record: &'r [u8], extent: &Extent) -> Result<(&'r [u8], u32, &'r [u8])> {
    let is_there = |row| extent.promised.get().is_none_or(|promise| (row as usize) < promise.rows);
    let fields = fields(record).filter(|&(_, row, _)| is_there(row));
    fields.ok_or_else(|| extent.damage("an index has a malformed entry"))
}

/// Writes the records that `each` passes on in order, and gives about the index's size in memory.
fn write(
    output: &mut PageWriter,
    each: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
) -> Result<usize> {
    let (mut writer, mut farthest) = (RunWriter::new(output), Vec::<Vec<u8>>::new());
    each(&mut |record| {
        if let Some((.., reach @ [_, ..])) = fields(record) {
            let block = writer.len / BLOCK_RECORDS;
            farthest.resize(block + 1, Vec::new());
            if *farthest[block] < *reach {
                reach.clone_into(&mut farthest[block]);
            }
        }
        writer.push(record, 1)
    })?;
    let (mut blocks, bytes) = (Run::with_capacity(farthest.len(), 0), writer.bytes);
    farthest.iter().try_for_each(|reach| blocks.push(reach, 1))?;
    writer.finish(&paged_run::encode(&blocks)).map(|()| bytes)
}

/// The index of entries that come in `parts` and do not fit in memory. A trace sorts them.
pub(crate) fn build(
    parts: impl Iterator<Item = Result<Entries>>,
    workers: Workers,
) -> Result<Piece<OrderedIndex>> {
    let (mut sorted, mut records, mut parts) =
        (Trace::default(), Keys::default(), parts.peekable());
    while let Some(part) = parts.next().transpose()? {
        cancel::check()?;
        (0..part.rows.len()).for_each(|at| records.push(&record(&part, at)));
        if records.bytes() >= workers.working_bytes() / 4 || parts.peek().is_none() {
            sorted.add(Run::sorted(&records, &vec![1; records.len()], workers)?, workers)?;
            records.clear();
        }
    }
    let (store, mut bytes) = (workers.store(), 0);
    let extent = store.spill(|output| {
        write(output, |push| sorted.each(|record, _| push(record))).map(|size| bytes = size)
    })?;
    Ok(Piece::paged(extent, bytes, &store))
}

impl Paged for OrderedIndex {
    fn write(&self, output: &mut PageWriter) -> Result<()> {
        let mut positions = 0..self.entries.rows.len();
        write(output, |push| positions.try_for_each(|at| push(&record(&self.entries, at))))
            .map(drop)
    }

    fn read(extent: &Extent) -> Result<Self> {
        let mut entries = Entries::default();
        for leaf in paged_run::leaves(extent)? {
            for record in leaf?.keys.iter() {
                let (key, row, reach) = sound_fields(record, extent)?;
                entries.keys.push(key);
                entries.rows.push(row);
                if !reach.is_empty() {
                    entries.reaches.push(reach);
                }
            }
        }
        if !entries.reaches.is_empty() && entries.reaches.len() != entries.rows.len() {
            return Err(extent.damage("an index has entries of two kinds"));
        }
        Ok(Self::new(entries))
    }
}

/// The farthest reach of each block, and the tree over those.
struct Blocks(Keys, Farthest);

pub(crate) struct PagedOrderedIndex<'a> {
    extent: &'a Extent,
    records: PagedRun,
    blocks: &'a Blocks,
}

impl<'a> PagedOrderedIndex<'a> {
    pub fn open(extent: &'a Arc<Extent>) -> Result<Self> {
        let (len, reaches) = paged_run::summary(extent)?;
        let blocks = match extent.digested.get() {
            Some(blocks) => blocks,
            None => {
                let reaches = paged_run::decode(extent, reaches)?.keys;
                let farthest = Farthest::new(&reaches);
                extent.digested.get_or_init(|| Box::new(Blocks(reaches, farthest)))
            }
        };
        let blocks =
            blocks.downcast_ref().ok_or_else(|| Error::internal("a piece of two kinds"))?;
        Ok(Self { extent, records: PagedRun::new(extent.clone(), len, len as i64), blocks })
    }

    /// As [`OrderedIndex::each`].
    pub fn each(
        &self,
        [start, end, reach]: [&[u8]; 3],
        visit: &mut dyn FnMut(u32) -> Result<()>,
    ) -> Result<()> {
        let position = |from, cut: &[u8]| {
            self.records
                .seek(from, self.records.len, &|it| fields(it).is_some_and(|(key, ..)| key < cut))
        };
        let start = position(0, start)?;
        let end = position(start, end)?;
        let Blocks(reaches, farthest) = self.blocks;
        farthest.each(reaches, start / BLOCK_RECORDS..end.div_ceil(BLOCK_RECORDS), reach, |block| {
            for position in start.max(block * BLOCK_RECORDS)..end.min((block + 1) * BLOCK_RECORDS) {
                let (leaf, at) = self.records.leaf(position)?;
                let (_, row, own_reach) = sound_fields(leaf.key(at), self.extent)?;
                if own_reach >= reach {
                    visit(row)?;
                }
            }
            Ok(())
        })
    }
}
