//! An index over one segment that keeps rows in order of a value, within each key.
//!
//! It can also keep a tree of the greatest *reach*, a second value, in each stretch of that order.
//! Sorting intervals by where they start and reaching to where they end then finds those that hold
//! a point without reading the others.

use std::ops::Range;

use everview_expr::{Result, Type, cancel};

use crate::index::paged_ordered_index;
use crate::keys::sort::{Order, sort};
use crate::storage::piece::Piece;
use crate::storage::rows::Rows;
use crate::trace::run::first_failing;
use crate::{Codec, Direction, IndexKey, Keys, Workers};

/// What sorting an entry takes, beyond copies of its values.
const SORTING_BYTES: usize = 48;
/// Entries under one leaf of the tree of reaches.
const LEAF_ENTRIES: usize = 8;

/// How the entries of an ordered index are encoded.
pub(crate) struct Ordering {
    pub key: Codec,
    pub key_width: usize,
    pub value: Codec,
    /// NULL reaches farthest.
    pub reach: Option<Codec>,
}

impl Ordering {
    pub fn new(key: &[Type], value: &Type, reach: Option<(&Type, bool)>) -> Self {
        let codec = |ty: &Type, descending| {
            Codec::new([(ty.clone(), Direction { descending, nulls_first: false })])
        };
        Self {
            key: Codec::ascending(key),
            key_width: key.len(),
            value: codec(value, false),
            reach: reach.map(|(ty, descending)| codec(ty, descending)),
        }
    }
}

/// The entries for some rows of a segment, in one order.
#[derive(Default)]
pub(crate) struct Entries {
    /// Each one's key and value.
    pub keys: Keys,
    pub rows: Vec<u32>,
    /// Empty if the index has none.
    pub reaches: Keys,
}

impl Entries {
    fn sorted(parts: &[Self], workers: Workers) -> Result<Self> {
        let keys = Vec::from_iter(parts.iter().map(|part| &part.keys));
        let len: usize = keys.iter().map(|keys| keys.len()).sum();
        let bytes: usize = keys.iter().map(|keys| keys.bytes.len()).sum();
        let arrange = |order: Order| {
            let keys = Keys::with_capacity(order.len() * bytes.div_ceil(len.max(1)));
            let rows = order.places().map(|place| parts[place.part].rows[place.row]).collect();
            let mut sorted = Self { keys, rows, reaches: Keys::default() };
            order.each(|key, place| {
                sorted.keys.push(key);
                let reaches = &parts[place.part].reaches;
                if !reaches.is_empty() {
                    sorted.reaches.push(reaches.get(place.row));
                }
                Ok(())
            })?;
            Ok(sorted)
        };
        let mut all = Self { rows: Vec::with_capacity(len), ..Self::default() };
        sort(&keys, workers, arrange, |more| {
            all.keys.expect(bytes);
            all.keys.append(more.keys);
            all.rows.extend(more.rows);
            all.reaches.append(more.reaches);
            Ok(())
        })?;
        Ok(all)
    }
}

pub(crate) struct OrderedIndex {
    /// Ascending.
    pub entries: Entries,
    farthest: Farthest,
}

impl OrderedIndex {
    /// The index of `rows` for `key`, whose columns are at `columns`.
    pub fn build(
        key: &IndexKey,
        ordering: &Ordering,
        rows: &Rows,
        columns: &[usize],
        workers: Workers,
    ) -> Result<Piece<Self>> {
        let entries = |stretch: Range<usize>| {
            let (kept, parts) =
                key.entries(&rows.values(stretch.clone(), columns)?, stretch.len())?;
            let mut kept = kept.unwrap_or_else(|| (0..stretch.len() as u32).collect());
            kept.iter_mut().for_each(|row| *row += stretch.start as u32);
            let (key, rest) = parts.split_at(ordering.key_width);
            let sections = [(&ordering.key, key), (&ordering.value, &rest[..1])];
            let reaches = ordering.reach.as_ref().map(|codec| codec.encode(&rest[1..], kept.len()));
            let reaches = reaches.transpose()?.unwrap_or_default();
            Ok(Entries { keys: Codec::encode_all(&sections, kept.len())?, rows: kept, reaches })
        };
        let store = workers.store();
        let values: usize = columns.iter().map(|&column| rows.columns[column].bytes()).sum();
        if !store.fits(3 * values + SORTING_BYTES * rows.len) {
            let parts = (0..rows.stretches()).map(|stretch| entries(rows.stretch(stretch)));
            return paged_ordered_index::build(parts, workers);
        }
        let parts = workers.map(rows.stretches(), |stretch| entries(rows.stretch(stretch)))?;
        let index = Self::new(Entries::sorted(&parts, workers)?);
        let Entries { keys, rows, reaches } = &index.entries;
        let bytes = keys.bytes()
            + reaches.bytes()
            + size_of_val(&rows[..])
            + size_of_val(&index.farthest.0[..]);
        Piece::new(index, bytes, false, &store)
    }

    pub fn new(entries: Entries) -> Self {
        Self { farthest: Farthest::new(&entries.reaches), entries }
    }

    /// Passes `visit` the rows whose entry is in `start..end` and whose reach is at least `reach`.
    pub fn each(
        &self,
        [start, end, reach]: [&[u8]; 3],
        visit: &mut impl FnMut(u32) -> Result<()>,
    ) -> Result<()> {
        cancel::check_after(1)?;
        let Entries { keys, rows, reaches } = &self.entries;
        let position = |cut: &[u8]| first_failing(0..rows.len(), |entry| keys.get(entry) < cut);
        self.farthest.each(reaches, position(start)..position(end), reach, |at| visit(rows[at]))
    }
}

/// A binary heap's layout: for each node, the position beneath it that reaches farthest.
pub(crate) struct Farthest(Vec<u32>);

impl Farthest {
    pub fn new(reaches: &Keys) -> Self {
        Self(tree_of_farthest(reaches))
    }

    /// Passes `visit` the `wanted` positions that have at least `reach`, or all if none has any.
    pub fn each(
        &self,
        reaches: &Keys,
        mut wanted: Range<usize>,
        reach: &[u8],
        mut visit: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        if self.0.is_empty() || wanted.is_empty() {
            return wanted.try_for_each(visit);
        }
        let leaves = self.0.len() / 2;
        let mut open = vec![1_usize];
        while let Some(node) = open.pop() {
            let height = leaves.ilog2() - node.ilog2();
            let first = ((node << height) - leaves) * LEAF_ENTRIES;
            let beneath = first.max(wanted.start)..wanted.end.min(first + (LEAF_ENTRIES << height));
            if beneath.is_empty() || reaches.get(self.0[node] as usize) < reach {
                continue;
            }
            if height > 0 {
                open.extend([2 * node + 1, 2 * node]);
            } else {
                beneath.filter(|&at| reaches.get(at) >= reach).try_for_each(&mut visit)?;
            }
        }
        Ok(())
    }
}

fn tree_of_farthest(reaches: &Keys) -> Vec<u32> {
    if reaches.is_empty() {
        return Vec::new();
    }
    let leaves = reaches.len().div_ceil(LEAF_ENTRIES).next_power_of_two();
    let farther =
        |a: u32, b: u32| if reaches.get(a as usize) >= reaches.get(b as usize) { a } else { b };
    // Leaves past the end repeat the last entry, which changes no node that a search reads.
    let last = reaches.len() - 1;
    let mut tree = vec![0; 2 * leaves];
    for leaf in 0..leaves {
        let entries = (0..LEAF_ENTRIES).map(|offset| last.min(leaf * LEAF_ENTRIES + offset) as u32);
        tree[leaves + leaf] = entries.reduce(farther).unwrap_or(0);
    }
    (1..leaves).rev().for_each(|node| tree[node] = farther(tree[2 * node], tree[2 * node + 1]));
    tree
}
