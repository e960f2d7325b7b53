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

/// If rows have `locators`, identical ones come and go at the end, so the others keep theirs.
pub(super) fn of_change(
    change: &Run,
    old: &Trace,
    layout: &Layout,
    locators: bool,
) -> Result<Vec<Edited>> {
    let old = old.reader();
    let (all, mut partitions) = (old.with_prefix(&[])?, Vec::new());
    let (mut position, mut shift) = (0, 0);
    while position < change.len() {
        let prefix = layout.partition(change.key(position));
        let changed = position..change.end_of_prefix(position, prefix);
        position = changed.end;
        let old = all.rank(|key| key < prefix)?..all.rank(|key| is_up_to(key, prefix))?;
        let start = old.start + shift;
        shift += changed.clone().map(|position| change.weight(position)).sum::<i64>();
        let (new, mut edits) = (start..old.end + shift, Vec::<Edit>::new());
        if old.end - old.start <= changed.len() as i64 * ROWS_PER_CHANGE {
            edits.push(Edit { removed: old.clone(), inserted: new.end - new.start });
            partitions.push(Edited { old, new, edits });
            continue;
        }
        for (key, weight) in changed.map(|position| (change.key(position), change.weight(position)))
        {
            let (removed, inserted) = ((-weight).max(0), weight.max(0));
            let start = match locators {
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
        partitions.push(Edited { old, new, edits });
    }
    Ok(partitions)
}
