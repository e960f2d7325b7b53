//! A persistent tree of summaries over the ranks of a trace.
//!
//! It holds no rows, and is only a cache: a node finds its children and its summary when they are
//! first asked for, or when the tree is [grown](SummaryTree::grow), so a window with short frames
//! never has one. An edit replaces the nodes above it. A node starts afresh once half as many rows
//! have changed as it began with, which keeps the tree balanced at a logarithmic cost for each
//! changed row, taken over many steps.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use everview_expr::{Error, Result};

use super::edits::Edit;
use super::summary::Summary;

/// As many rows as this are simply read.
pub(super) const LEAF_ROWS: i64 = 32;
const FANOUT: i64 = 16;
/// Growing does not look inside a node of so few rows for parts that are needed.
const BLOCK_ROWS: i64 = 2048;

/// Gives the rows that a tree is over.
pub(super) trait Source<'k> {
    /// The summary of the rows at `ranks`, which are few. `is_kept` if a node will hold it.
    fn read(&mut self, ranks: Range<i64>, is_kept: bool) -> Result<Summary<'k>>;
    /// Whether a later step may ask about all the rows at `ranks` at once.
    fn is_needed(&mut self, ranks: Range<i64>) -> Result<bool>;
}

#[derive(Clone)]
pub(crate) struct SummaryTree(Arc<Node>);

struct Node {
    rows: i64,
    /// How many more rows may change before it starts afresh.
    patience: i64,
    /// With the memory of the whole subtree, which is complete once this is known.
    summary: OnceLock<(Summary<'static>, usize)>,
    children: OnceLock<Vec<SummaryTree>>,
}

impl SummaryTree {
    pub(super) fn new(rows: i64) -> Self {
        let (summary, children) = (OnceLock::new(), OnceLock::new());
        Self(Arc::new(Node { rows, patience: rows / 2, summary, children }))
    }

    /// The tree after `edits`, which are in order.
    pub(super) fn edited(&self, edits: &[&Edit]) -> Self {
        self.edited_from(0, edits)
    }

    fn edited_from(&self, start: i64, edits: &[&Edit]) -> Self {
        if edits.is_empty() {
            return self.clone();
        }
        let Node { mut rows, mut patience, .. } = *self.0;
        let end = start + rows;
        for edit in edits {
            let removed = (edit.removed.end.min(end) - edit.removed.start.max(start)).max(0);
            let inserted = if edit.removed.start >= start { edit.inserted } else { 0 };
            rows += inserted - removed;
            patience -= inserted + removed;
        }
        let Some(children) = self.0.children.get().filter(|_| patience > 0) else {
            return Self::new(rows);
        };
        let (mut edited, mut start) = (Vec::with_capacity(children.len()), start);
        for child in children {
            let child_end = start + child.0.rows;
            // The row after an edit counts as touched: it may now be the first of its peers.
            let first = edits.partition_point(|edit| edit.removed.end < start);
            let last =
                edits.partition_point(|edit| child_end == end || edit.removed.start < child_end);
            let child = child.edited_from(start, &edits[first..last]);
            edited.extend((child.0.rows > 0).then_some(child));
            start = child_end;
        }
        Self(Arc::new(Node { rows, patience, summary: OnceLock::new(), children: edited.into() }))
    }

    /// Each child with its first rank, or none for a leaf.
    fn children(&self, mut start: i64) -> impl Iterator<Item = (i64, &Self)> {
        let rows = self.0.rows;
        let children = (rows > LEAF_ROWS).then(|| {
            self.0.children.get_or_init(|| {
                let count = FANOUT.min((rows - 1) / LEAF_ROWS + 1);
                (0..count).map(|i| Self::new(rows / count + i64::from(i < rows % count))).collect()
            })
        });
        children.into_iter().flatten().map(move |child| {
            start += child.0.rows;
            (start - child.0.rows, child)
        })
    }

    fn summary<'k>(&self, start: i64, source: &mut dyn Source<'k>) -> Result<&Summary<'static>> {
        if let Some((summary, _)) = self.0.summary.get() {
            return Ok(summary);
        }
        let mut summary = match self.0.rows {
            rows @ ..=LEAF_ROWS => source.read(start..start + rows, true)?.into_owned(),
            _ => Summary::default(),
        };
        for (start, child) in self.children(start) {
            summary.merge(child.summary(start, source)?);
        }
        let bytes = self.bytes_of_nodes() + summary.heap_bytes();
        Ok(&self.0.summary.get_or_init(|| (summary, bytes)).0)
    }

    /// Sums up the long runs of rows that are needed, so that no small step has to.
    pub(super) fn grow(&self, start: i64, source: &mut dyn Source) -> Result<()> {
        if self.0.summary.get().is_some() || self.0.rows <= LEAF_ROWS {
            return Ok(());
        }
        if source.is_needed(start..start + self.0.rows)? {
            self.summary(start, source)?;
        } else if self.0.rows > BLOCK_ROWS {
            self.children(start).try_for_each(|(start, child)| child.grow(start, source))?;
        }
        Ok(())
    }

    /// Adds to `found` the largest subtrees of at most `most` rows that lack a summary, each with
    /// its first rank.
    pub(super) fn unsummed<'t>(&'t self, start: i64, most: i64, found: &mut Vec<(i64, &'t Self)>) {
        match self.0.summary.get() {
            Some(_) => {}
            None if self.0.rows <= most => found.push((start, self)),
            None => self.children(start).for_each(|(start, it)| it.unsummed(start, most, found)),
        }
    }

    pub fn bytes(&self) -> usize {
        self.0.summary.get().map_or_else(|| self.bytes_of_nodes(), |(_, bytes)| *bytes)
    }

    fn bytes_of_nodes(&self) -> usize {
        let children = self.0.children.get().into_iter().flatten();
        // A pointer to the node, and the two counts of its `Arc`.
        3 * size_of::<usize>() + size_of::<Node>() + children.map(Self::bytes).sum::<usize>()
    }

    /// Adds the rows at `ranks` to `total`. The tree's first row is at `start`.
    pub(super) fn fold<'k>(
        &self,
        start: i64,
        ranks: &Range<i64>,
        source: &mut dyn Source<'k>,
        total: &mut Summary<'k>,
    ) -> Result<()> {
        let within = ranks.start.max(start)..ranks.end.min(start + self.0.rows);
        if within.is_empty() {
            return Ok(());
        }
        if within.end - within.start == self.0.rows {
            total.merge(self.summary(start, source)?);
        } else if self.0.rows <= LEAF_ROWS {
            total.merge(&source.read(within, false)?);
        } else {
            for (start, child) in self.children(start) {
                child.fold(start, ranks, source, total)?;
            }
        }
        Ok(())
    }

    /// The rank of the counted row that has `before` counted rows before it.
    pub(super) fn find(&self, mut before: i64, source: &mut dyn Source) -> Result<i64> {
        let (mut node, mut start) = (self, 0);
        'descend: while node.0.rows > LEAF_ROWS {
            for (child_start, child) in node.children(start) {
                let count = child.summary(child_start, source)?.count;
                if before < count {
                    (node, start) = (child, child_start);
                    continue 'descend;
                }
                before -= count;
            }
            return Err(too_few());
        }
        for rank in start..start + node.0.rows {
            before -= source.read(rank..rank + 1, false)?.count;
            if before < 0 {
                return Ok(rank);
            }
        }
        Err(too_few())
    }
}

fn too_few() -> Error {
    Error::internal("a window looked past its last row")
}
