//! A change, as edits of the ranks that the rows had before it.

use std::ops::Range;

use everview_expr::Result;
use everview_store::{Run, Trace};

use super::layout::Layout;
use super::rows::is_up_to;

/// A partition with no more than this many rows for each changed one is replaced whole.
const ROWS_PER_CHANGE: i64 = 24;

/// Some rows leave, and others take their place. Either may be none.
pub(super) struct Edit {
    pub removed: Range<i64>,
    pub inserted: i64,
}

/// A partition's ranks before and after a change, and its edits, in order and apart.
pub(super) struct Edited {
    pub old: Range<i64>,
    pub new: Range<i64>,
    pub edits: Vec<Edit>,
}

/// The edits that a change makes to the rows `old`, gathered from its parts in order.
pub(super) struct Edits<'a> {
    old: &'a Trace,
    layout: &'a Layout,
    /// If rows have locators, identical ones come and go at the end, so the others keep theirs.
    has_locators: bool,
    pub partitions: Vec<Edited>,
    /// The key of the last partition, which the next part may go on with, and its changed rows.
    last: Option<(Vec<u8>, i64)>,
}

impl<'a> Edits<'a> {
    pub fn new(old: &'a Trace, layout: &'a Layout, has_locators: bool) -> Self {
        Self { old, layout, has_locators, partitions: Vec::new(), last: None }
    }

    pub fn add(&mut self, change: &Run) -> Result<()> {
        let old = self.old.reader();
        let (all, mut position) = (old.with_prefix(&[])?, 0);
        while position < change.len() {
            let prefix = self.layout.partition(change.key(position));
            let changed = position..change.end_of_prefix(position, prefix);
            position = changed.end;
            let continued = self.last.take().filter(|(key, _)| key == prefix);
            let mut partition = match self.partitions.pop_if(|_| continued.is_some()) {
                Some(partition) => partition,
                None => {
                    let old =
                        all.rank(|key| key < prefix)?..all.rank(|key| is_up_to(key, prefix))?;
                    let shift = self.partitions.last().map_or(0, |it| it.new.end - it.old.end);
                    Edited { new: old.start + shift..old.end + shift, old, edits: Vec::new() }
                }
            };
            let Edited { old, new, edits } = &mut partition;
            let count = continued.map_or(0, |(_, count)| count) + changed.len() as i64;
            new.end += changed.clone().map(|position| change.weight(position)).sum::<i64>();
            if old.end - old.start <= count * ROWS_PER_CHANGE {
                *edits = vec![Edit { removed: old.clone(), inserted: new.end - new.start }];
            } else {
                for (key, weight) in changed.map(|at| (change.key(at), change.weight(at))) {
                    let (removed, inserted) = ((-weight).max(0), weight.max(0));
                    let start = match self.has_locators {
                        true => all.rank(|other| other <= key)? - removed,
                        false => all.rank(|other| other < key)?,
                    };
                    match edits.last_mut() {
                        Some(last) if last.removed.end == start => {
                            last.removed.end += removed;
                            last.inserted += inserted;
                        }
                        _ => edits.push(Edit { removed: start..start + removed, inserted }),
                    }
                }
            }
            self.partitions.push(partition);
            self.last = (position == change.len()).then(|| (prefix.to_vec(), count));
        }
        Ok(())
    }
}
