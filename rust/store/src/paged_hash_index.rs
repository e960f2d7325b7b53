//! A hash index in pages: an entry for each row, sorted by hash and then from the newest row on.
//!
//! The footer has the last hash of each page, so a key costs one read. It also has the range of the
//! keys, if they are numbers: ascending keys are then looked for in one segment, and new ones in none.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::{ScalarBuffer, ToByteSlice};
use everview_expr::{Result, cancel};

use crate::column::{Column, Values};
use crate::extent::{Extent, Footer, PageWriter, number_at};
use crate::hash_index::{Chains, HashIndex, Link};
use crate::piece::{Paged, Piece};
use crate::{BATCH_ROWS, Store};

/// The least and greatest key, and the numbers of rows and of hashes, with which the summary starts.
const HEAD_BYTES: usize = 32;

/// The hash, then the row's complement, then whether the next entry has the same hash.
#[derive(Clone, Copy)]
struct Entry(u64);

impl Entry {
    fn new(hash: u32, row: u32) -> Self {
        Self(u64::from(hash) << 32 | u64::from(!row << 1))
    }

    fn hash(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn link(self) -> Link {
        Link::to(!(self.0 as u32) >> 1, self.0 & 1 == 1)
    }
}

/// The least and the greatest of some keys' first columns, read as integers.
#[derive(Clone, Copy)]
pub(crate) struct KeyRange(i64, i64);

impl KeyRange {
    pub const ANY: Self = Self(i64::MIN, i64::MAX);
    pub const NONE: Self = Self(i64::MAX, i64::MIN);

    /// What lies under a NULL can only widen it.
    pub fn of(keys: &[ArrayRef]) -> Self {
        let range = |range: Self, value: i64| range.union(Self(value, value));
        match first_column(keys).map(|column| column.values) {
            Some(Values::Fixed { width: 4, bytes }) => {
                let values = bytes.as_chunks().0.iter().map(|it| i32::from_ne_bytes(*it).into());
                values.fold(Self::NONE, range)
            }
            Some(Values::Fixed { width: 8, bytes }) => {
                bytes.as_chunks().0.iter().map(|it| i64::from_ne_bytes(*it)).fold(Self::NONE, range)
            }
            _ => Self::ANY,
        }
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    fn may_hold(self, key: Option<&[u8]>) -> bool {
        let wide = key.and_then(|key| key.try_into().ok()).map(i64::from_ne_bytes);
        let narrow = || key.and_then(|key| key.try_into().ok()).map(i32::from_ne_bytes);
        wide.or_else(|| narrow().map(i64::from)).is_none_or(|key| (self.0..=self.1).contains(&key))
    }

    fn in_summary(summary: &[u8]) -> Self {
        Self(number_at(summary, 0) as i64, number_at(summary, 8) as i64)
    }
}

fn first_column(keys: &[ArrayRef]) -> Option<Column<'_>> {
    Column::of(keys.first().filter(|key| key.data_type().is_primitive())?).ok()
}

/// Writes the ascending `entries` of a segment of `rows` rows, and gives their number of hashes.
fn write_entries(
    entries: impl Iterator<Item = Result<Entry>>,
    range: KeyRange,
    rows: usize,
    output: &mut PageWriter,
) -> Result<usize> {
    let (mut entries, mut page, mut hashes) = (entries.peekable(), Vec::new(), 0);
    let mut last_hashes = Vec::new();
    while let Some(entry) = entries.next().transpose()? {
        let has_more = matches!(entries.peek(), Some(Ok(next)) if next.hash() == entry.hash());
        hashes += usize::from(!has_more);
        page.push(entry.0 | u64::from(has_more));
        if size_of_val(&page[..]) >= output.page_bytes / 2 || entries.peek().is_none() {
            output.page(page.to_byte_slice(), page.len())?;
            last_hashes.extend(entry.hash().to_le_bytes());
            page.clear();
        }
    }
    let head = [range.0, range.1, rows as i64, hashes as i64].map(i64::to_le_bytes);
    output.summary = [head.as_flattened(), &last_hashes].concat();
    Ok(hashes)
}

fn read_entries(extent: &Extent) -> Result<impl Iterator<Item = Result<Entry>>> {
    let mut pages = extent.scan(0..extent.footer()?.pages);
    let (mut page, mut position) = (ScalarBuffer::<u64>::from(Vec::new()), 0);
    Ok(std::iter::from_fn(move || {
        if position == page.len() {
            match pages.next()? {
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
        let entries = self.sorted().map(|(hash, row)| Ok(Entry::new(hash, row)));
        write_entries(entries, self.range, self.rows(), output).map(drop)
    }

    fn read(extent: &Extent) -> Result<Self> {
        let summary = extent.footer()?.summary();
        let (rows, hashes) = (number_at(summary, 16) as usize, number_at(summary, 24) as usize);
        let (mut index, mut previous) = (Self::empty(rows, hashes), Link::END);
        index.range = KeyRange::in_summary(summary);
        for entry in read_entries(extent)? {
            let entry = entry?;
            index.link(entry.hash(), previous, entry.link());
            previous = entry.link();
        }
        Ok(index)
    }
}

/// Builds an index that does not fit in memory, by sorting parts and then merging them.
pub(crate) struct EntrySorter<'a> {
    store: &'a Store,
    entries: Vec<u64>,
    parts: Vec<Arc<Extent>>,
    pub range: KeyRange,
}

impl<'a> EntrySorter<'a> {
    /// The most parts that are merged at once.
    const FAN_IN: usize = 128;

    pub fn new(store: &'a Store) -> Self {
        Self { store, entries: Vec::new(), parts: Vec::new(), range: KeyRange::NONE }
    }

    pub fn extend(&mut self, hashes: &[u32], rows: impl Iterator<Item = u32>) -> Result<()> {
        self.entries.extend(hashes.iter().zip(rows).map(|(&hash, row)| Entry::new(hash, row).0));
        let is_full = size_of_val(&self.entries[..]) >= self.store.working_bytes() / 2;
        if is_full { self.end_part() } else { Ok(()) }
    }

    fn end_part(&mut self) -> Result<()> {
        self.entries.sort_unstable();
        let entries = self.entries.drain(..).map(|entry| Ok(Entry(entry)));
        let write = |output: &mut PageWriter| write_entries(entries, KeyRange::ANY, 0, output);
        self.parts.push(self.store.spill(|output| write(output).map(drop))?);
        Ok(())
    }

    pub fn finish(mut self, rows: usize) -> Result<Piece<HashIndex>> {
        self.end_part()?;
        self.entries = Vec::new();
        loop {
            let parts: Vec<_> = self.parts.drain(..self.parts.len().min(Self::FAN_IN)).collect();
            let mut hashes = 0;
            let extent = self.store.spill(|output| {
                write_entries(merged(&parts)?, self.range, rows, output).map(|count| hashes = count)
            })?;
            if self.parts.is_empty() {
                return Ok(Piece::paged(extent, HashIndex::bytes_for(rows, hashes), self.store));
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
}

impl<'a> PagedHashIndex<'a> {
    pub fn open(extent: &'a Extent) -> Result<Self> {
        Ok(Self { extent, footer: extent.footer()? })
    }

    fn page(&self, page: usize) -> Result<Arc<ScalarBuffer<u64>>> {
        self.extent.page(page, |bytes| Ok(bytes.into()))
    }
}

impl Chains for PagedHashIndex<'_> {
    type Place = Position;
    const IS_PAGED: bool = true;

    fn starts(&self, keys: &[ArrayRef], hashes: &[u32]) -> Result<Vec<(u32, Position)>> {
        let (summary, first) = (self.footer.summary(), first_column(keys));
        let range = KeyRange::in_summary(summary);
        let is_wanted = |&(_, probe): &(u32, u32)| {
            first.is_none_or(|column| range.may_hold(column.get(probe as usize)))
        };
        let mut wanted: Vec<(u32, u32)> =
            hashes.iter().copied().zip(0..).filter(is_wanted).collect();
        wanted.sort_unstable();
        let last_hashes = summary[HEAD_BYTES..].as_chunks().0;
        let (mut rest, mut starts) = (&wanted[..], Vec::new());
        while let Some(&(least, _)) = rest.first() {
            let page = last_hashes.partition_point(|last| u32::from_le_bytes(*last) < least);
            let Some(last) = last_hashes.get(page).copied().map(u32::from_le_bytes) else { break };
            let (entries, first) = (self.page(page)?, self.footer.first_item(page));
            let (here, later) = rest.split_at(rest.partition_point(|&(hash, _)| hash <= last));
            for &(hash, probe) in here {
                let at = entries.partition_point(|&entry| Entry(entry).hash() < hash);
                if Entry(entries[at]).hash() == hash {
                    starts.push((probe, Position(Entry(entries[at]).link(), (first + at) as u32)));
                }
            }
            rest = later;
        }
        starts.sort_unstable_by_key(|&(probe, _)| probe);
        Ok(starts)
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
