//! An index over one segment that keeps rows in order of a value, within each key.
//!
//! It can also keep a tree of the greatest *reach*, a second value, in each stretch of that order.
//! Sorting intervals by where they start and reaching to where they end then finds those that hold
//! a point without reading the others.

use arrow_array::ArrayRef;
use everview_expr::{Result, Type};

use crate::{Codec, Direction, Keys, Workers};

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

pub(crate) struct OrderedIndex {
    /// Each entry's key and value, ascending.
    entries: Keys,
    rows: Vec<u32>,
    reaches: Keys,
    /// A binary heap's layout: for each node, the entry beneath it that reaches farthest.
    farthest: Vec<u32>,
}

impl OrderedIndex {
    /// `columns` has the key, the value and the reach of each of `rows`.
    pub fn build(
        ordering: &Ordering,
        columns: &[ArrayRef],
        rows: Vec<u32>,
        workers: Workers,
    ) -> Result<Self> {
        let (key, rest) = columns.split_at(ordering.key_width);
        let unsorted =
            Codec::encode_all(&[(&ordering.key, key), (&ordering.value, &rest[..1])], rows.len())?;
        let order = unsorted.sorted_positions(workers)?;
        let arranged = |keys: Keys| {
            let mut arranged = Keys::with_capacity(keys.len(), keys.bytes.len());
            order.iter().for_each(|&position| arranged.push(keys.get(position as usize)));
            arranged
        };
        let reaches = ordering.reach.as_ref().map(|codec| codec.encode(&rest[1..], rows.len()));
        let reaches = reaches.transpose()?.map(&arranged).unwrap_or_default();
        Ok(Self {
            entries: arranged(unsorted),
            rows: order.iter().map(|&position| rows[position as usize]).collect(),
            farthest: tree_of_farthest(&reaches),
            reaches,
        })
    }

    /// Passes `visit` the rows whose entry is in `start..end` and whose reach is at least `reach`.
    pub fn each(
        &self,
        start: &[u8],
        end: &[u8],
        reach: &[u8],
        visit: &mut impl FnMut(u32) -> Result<()>,
    ) -> Result<()> {
        let position = |cut: &[u8]| {
            let (mut low, mut high) = (0, self.rows.len());
            while low < high {
                let middle = (low + high) / 2;
                if self.entries.get(middle) < cut { low = middle + 1 } else { high = middle }
            }
            low
        };
        let wanted = position(start)..position(end);
        if self.farthest.is_empty() || wanted.is_empty() {
            return wanted.into_iter().try_for_each(|entry| visit(self.rows[entry]));
        }
        let leaves = self.farthest.len() / 2;
        let mut open = vec![1_usize];
        while let Some(node) = open.pop() {
            let height = leaves.ilog2() - node.ilog2();
            let first = ((node << height) - leaves) * LEAF_ENTRIES;
            let beneath = first.max(wanted.start)..wanted.end.min(first + (LEAF_ENTRIES << height));
            if beneath.is_empty() || self.reaches.get(self.farthest[node] as usize) < reach {
                continue;
            }
            if height > 0 {
                open.extend([2 * node + 1, 2 * node]);
            } else {
                beneath
                    .filter(|&entry| self.reaches.get(entry) >= reach)
                    .try_for_each(|e| visit(self.rows[e]))?;
            }
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        let keys = |keys: &Keys| keys.bytes.len() + size_of_val(&keys.offsets[..]);
        keys(&self.entries)
            + keys(&self.reaches)
            + size_of_val(&self.rows[..])
            + size_of_val(&self.farthest[..])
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
