//! A hash index in pages: an entry for each row, sorted by code and then from the newest row on.
//!
//! The footer has the last code of each page, so a key costs one read. It also has the range of the
//! keys, if they are numbers: ascending keys are then looked for in one segment, and new ones in none.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use arrow_buffer::{ScalarBuffer, ToByteSlice};
use everview_expr::{Error, Result, cancel};

use crate::batch::coding::{KeyRange, Sought, first_column};
use crate::index::hash_index::{Chains, HashIndex, Link, Shape};
use crate::storage::extent::{Extent, Footer, PageWriter, number_at};
use crate::storage::piece::{Paged, Piece};
use crate::{BATCH_ROWS, Store};

/// The index's [`Shape`], with which the summary starts.
const HEAD_BYTES: usize = 48;

/// The code, then the row's complement, then whether the next entry has the same code.
#[derive(Clone, Copy)]
struct Entry(u64);

impl Entry {
    fn new(code: u32, row: u32) -> Self {
        Self(u64::from(code) << 32 | u64::from(!row << 1))
    }

    fn code(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn link(self) -> Link {
        Link::to(!(self.0 as u32) >> 1, self.0 & 1 == 1)
    }
}

fn shape_in(summary: &[u8]) -> Shape {
    let [least, greatest, rows, entries, codes, is_single] =
        std::array::from_fn(|at| number_at(summary, 8 * at));
    Shape {
        rows: rows as usize,
        entries: entries as usize,
        codes: codes as usize,
        range: KeyRange(least as i64, greatest as i64),
        is_single: is_single == 1,
    }
}

/// The shape of the index in `extent`, by which memory is allocated.
fn shape_of(extent: &Extent) -> Result<Shape> {
    let footer = extent.footer()?;
    let is_whole = footer.summary().len() == HEAD_BYTES + size_of::<u32>() * footer.pages;
    let is_possible = |shape: &Shape| {
        shape.codes <= shape.entries
            && shape.entries == footer.items()
            && shape.entries <= shape.rows.min(extent.shape.len as usize / size_of::<Entry>())
            && extent.promised.get().is_none_or(|promise| promise.rows == shape.rows)
    };
    let shape = is_whole.then(|| shape_in(footer.summary())).filter(is_possible);
    shape.ok_or_else(|| wrong_size(extent))
}

fn wrong_size(extent: &Extent) -> Error {
    extent.damage("an index has the wrong size")
}

/// Whether `entry` can be one of an index with this `shape`.
fn is_within(entry: Entry, shape: &Shape) -> bool {
    entry.link().row().is_some_and(|row| (row as usize) < shape.rows)
}

fn stray_entry(extent: &Extent) -> Error {
    extent.damage("an index has an entry that is out of range")
}

/// Writes ascending `entries`, and gives `shape` with their counts.
fn write_entries(
    entries: impl Iterator<Item = Result<Entry>>,
    mut shape: Shape,
    output: &mut PageWriter,
) -> Result<Shape> {
    (shape.entries, shape.codes) = (0, 0);
    let (mut entries, mut page) = (entries.peekable(), Vec::new());
    let mut last_codes = Vec::new();
    while let Some(entry) = entries.next().transpose()? {
        let has_more = matches!(entries.peek(), Some(Ok(next)) if next.code() == entry.code());
        shape.entries += 1;
        shape.codes += usize::from(!has_more);
        page.push(entry.0 | u64::from(has_more));
        if size_of_val(&page[..]) >= output.page_bytes / 2 || entries.peek().is_none() {
            output.page(page.to_byte_slice(), page.len())?;
            last_codes.extend(entry.code().to_le_bytes());
            page.clear();
        }
    }
    let Shape { rows, entries, codes, range: KeyRange(least, greatest), is_single } = shape;
    let head = [least, greatest, rows as i64, entries as i64, codes as i64, is_single.into()];
    let head = head.map(i64::to_le_bytes);
    output.summary = [head.as_flattened(), &last_codes].concat();
    Ok(shape)
}

fn read_entries(extent: &Extent) -> Result<impl Iterator<Item = Result<Entry>>> {
    let mut pages = extent.scan(0..extent.footer()?.pages);
    let (mut page, mut position) = (ScalarBuffer::<u64>::from(Vec::new()), 0);
    Ok(std::iter::from_fn(move || {
        if position == page.len() {
            match pages.next()? {
                Ok(next) if next.is_empty() || !next.len().is_multiple_of(size_of::<Entry>()) => {
                    return Some(Err(wrong_size(extent)));
                }
                Ok(next) => (page, position) = (next.into(), 0),
                Err(error) => return Some(Err(error)),
            }
        }
        position += 1;
        Some(Ok(Entry(page[position - 1])))
    }))
}

impl Paged for HashIndex {
    fn write(&self, output: &mut PageWriter) -> Result<()> {
        let entries = self.sorted().map(|(code, row)| Ok(Entry::new(code, row)));
        write_entries(entries, self.shape, output).map(drop)
    }

    fn read(extent: &Extent) -> Result<Self> {
        let shape = shape_of(extent)?;
        let codes = shape.offsets().map_or(usize::MAX, |offsets| offsets.len());
        let mut previous = Link::END;
        let mut checked = |entry: Entry| {
            // A chain that only leads to older rows cannot be a loop.
            let before = std::mem::replace(&mut previous, entry.link());
            let is_sound = is_within(entry, &shape)
                && (!before.has_more() || entry.link().row() < before.row())
                && (entry.code() as usize) < codes
                && (shape.links() > 0 || !entry.link().has_more());
            is_sound.then(|| (entry.code(), entry.link())).ok_or_else(|| stray_entry(extent))
        };
        Self::of_sorted(shape, read_entries(extent)?.map(|entry| checked(entry?)))
    }
}

/// Builds an index that does not fit in memory, by sorting parts and then merging them.
pub(crate) struct EntrySorter<'a> {
    store: &'a Store,
    entries: Vec<u64>,
    parts: Vec<Arc<Extent>>,
}

impl<'a> EntrySorter<'a> {
    /// The most parts that are merged at once.
    const FAN_IN: usize = 128;

    pub fn new(store: &'a Store) -> Self {
        Self { store, entries: Vec::new(), parts: Vec::new() }
    }

    pub fn extend(&mut self, codes: &[u32], rows: impl Iterator<Item = u32>) -> Result<()> {
        self.entries.extend(codes.iter().zip(rows).map(|(&code, row)| Entry::new(code, row).0));
        let is_full = size_of_val(&self.entries[..]) >= self.store.working_bytes() / 2;
        if is_full { self.end_part() } else { Ok(()) }
    }

    fn end_part(&mut self) -> Result<()> {
        self.entries.sort_unstable();
        let entries = self.entries.drain(..).map(|entry| Ok(Entry(entry)));
        let unknown = shape_in(&[0; HEAD_BYTES]);
        let write = |output: &mut PageWriter| write_entries(entries, unknown, output);
        self.parts.push(self.store.spill(|output| write(output).map(drop))?);
        Ok(())
    }

    pub fn finish(mut self, mut shape: Shape) -> Result<Piece<HashIndex>> {
        self.end_part()?;
        self.entries = Vec::new();
        loop {
            let parts: Vec<_> = self.parts.drain(..self.parts.len().min(Self::FAN_IN)).collect();
            let extent = self.store.spill(|output| {
                write_entries(merged(&parts)?, shape, output).map(|counted| shape = counted)
            })?;
            if self.parts.is_empty() {
                return Ok(Piece::paged(extent, shape.bytes(), self.store));
            }
            self.parts.push(extent);
        }
    }
}

fn merged(parts: &[Arc<Extent>]) -> Result<impl Iterator<Item = Result<Entry>>> {
    let mut parts = parts.iter().map(|part| read_entries(part)).collect::<Result<Vec<_>>>()?;
    let (mut heads, mut merged) = (BinaryHeap::new(), 0_usize);
    for (index, part) in parts.iter_mut().enumerate() {
        heads.extend(part.next().transpose()?.map(|entry| Reverse((entry.0, index))));
    }
    let mut next = move || {
        merged += 1;
        if merged.is_multiple_of(BATCH_ROWS) {
            cancel::check()?;
        }
        let Some(mut head) = heads.peek_mut() else { return Ok(None) };
        let Reverse((least, index)) = *head;
        match parts[index].next().transpose()? {
            Some(entry) => *head = Reverse((entry.0, index)),
            None => drop(PeekMut::pop(head)),
        }
        Ok(Some(Entry(least & !1)))
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

/// An entry's link, and its position.
#[derive(Clone, Copy)]
pub(crate) struct Position(Link, u32);

impl From<Position> for u64 {
    fn from(Position(link, position): Position) -> Self {
        Self::from(position) << 32 | Self::from(link)
    }
}

impl From<u64> for Position {
    fn from(bits: u64) -> Self {
        Self(Link::from(bits), (bits >> 32) as u32)
    }
}

pub(crate) struct PagedHashIndex<'a> {
    extent: &'a Extent,
    footer: &'a Footer,
    shape: Shape,
}

impl<'a> PagedHashIndex<'a> {
    pub fn open(extent: &'a Extent) -> Result<Self> {
        let footer = extent.footer()?;
        Ok(Self { extent, footer, shape: shape_of(extent)? })
    }

    fn page(&self, page: usize) -> Result<Arc<ScalarBuffer<u64>>> {
        self.extent.page(page, |bytes| {
            let len = self.footer.first_item(page + 1) - self.footer.first_item(page);
            let last_code = self.footer.summary()[HEAD_BYTES..].as_chunks().0[page];
            let entries = (bytes.len() == len * size_of::<Entry>()).then(|| bytes.into());
            let is_sound = |entries: &ScalarBuffer<u64>| {
                entries.last().is_some_and(|&last| Entry(last).code().to_le_bytes() == last_code)
                    && entries.iter().all(|&entry| is_within(Entry(entry), &self.shape))
            };
            entries.filter(is_sound).ok_or_else(|| stray_entry(self.extent))
        })
    }
}

impl Chains for PagedHashIndex<'_> {
    type Place = Position;
    const IS_PAGED: bool = true;

    fn starts(&self, sought: &Sought) -> Result<Vec<(u32, Position)>> {
        let (summary, first) = (self.footer.summary(), first_column(sought.keys));
        let (range, codes) = (self.shape.range, sought.codes(self.shape.offsets())?);
        let is_wanted = |&(_, probe): &(u32, u32)| {
            first.is_none_or(|column| range.may_hold(column.get(probe as usize)))
        };
        let mut wanted: Vec<(u32, u32)> =
            codes.iter().copied().zip(0..).filter(is_wanted).collect();
        wanted.sort_unstable();
        let last_codes = summary[HEAD_BYTES..].as_chunks().0;
        let (mut rest, mut starts) = (&wanted[..], Vec::new());
        while let Some(&(least, _)) = rest.first() {
            let page = last_codes.partition_point(|last| u32::from_le_bytes(*last) < least);
            let Some(last) = last_codes.get(page).copied().map(u32::from_le_bytes) else { break };
            let (entries, first) = (self.page(page)?, self.footer.first_item(page));
            let (here, later) = rest.split_at(rest.partition_point(|&(code, _)| code <= last));
            for &(code, probe) in here {
                let at = entries.partition_point(|&entry| Entry(entry).code() < code);
                if Entry(entries[at]).code() == code {
                    starts.push((probe, Position(Entry(entries[at]).link(), (first + at) as u32)));
                }
            }
            rest = later;
        }
        starts.sort_unstable_by_key(|&(probe, _)| probe);
        Ok(starts)
    }

    fn is_exact(&self) -> bool {
        self.shape.offsets().is_some()
    }

    fn row(place: Position) -> Option<u32> {
        place.0.row()
    }

    fn next(&self, Position(link, position): Position) -> Result<Position> {
        if !link.has_more() {
            return Ok(Position(Link::END, 0));
        }
        let (next, page) = (position as usize + 1, self.footer.page_of(position as usize + 1));
        let entry = Entry(self.page(page)?[next - self.footer.first_item(page)]);
        Ok(Position(entry.link(), next as u32))
    }
}

#[cfg(test)]
mod tests {
    use everview_expr::ErrorKind;

    use super::*;

    /// Reads an index of one chain of `rows`, whose bytes are cut into two pages at `cut`.
    fn read(rows: [(u32, bool); 3], cut: usize) -> Result<HashIndex> {
        let entries = rows.map(|(row, has_more)| Entry::new(0, row).0 | u64::from(has_more));
        let (first, second) = entries.to_byte_slice().split_at(cut);
        let extent = Store::new(usize::MAX, None).spill(|output| {
            let head = [0, 0, 3, 3, 1, 0].map(u64::to_le_bytes);
            output.summary = [head.as_flattened(), &[0; 8]].concat();
            output.page(first, 1).and_then(|()| output.page(second, 2))
        })?;
        HashIndex::read(&extent)
    }

    #[test]
    fn malformed_pages_with_right_checksums_are_damage() {
        let (sound, looping) =
            ([(2, true), (1, true), (0, false)], [(2, true), (1, true), (2, true)]);
        assert!(read(sound, 8).unwrap().sorted().eq([(0, 2), (0, 1), (0, 0)]));
        for (rows, cut) in [(sound, 0), (sound, 7), (looping, 8)] {
            assert!(read(rows, cut).is_err_and(|error| error.kind() == ErrorKind::Storage));
        }
    }
}
