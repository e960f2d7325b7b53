//! When the pieces of a relation or a trace are merged.
//!
//! In memory each piece is more than twice as large as the next, so that lookups visit few. Past
//! the working memory a merge costs a pass over files, so it waits until it makes every piece
//! [`GROWTH`] times as large. That leaves at most a few pieces of each size.

use crate::Store;
use crate::batch::MOST_ROWS;

pub(crate) const GROWTH: usize = 4;

/// A merge of pieces with at most so many entries costs nearly the same however many it takes in.
pub(crate) const CRUMB: usize = 7;

/// Whether a piece of so many `entries` can be left beside the crumbs that came before it.
pub(crate) fn may_wait(entries: usize, newest_first: impl Iterator<Item = usize>) -> bool {
    entries <= CRUMB && newest_first.take_while(|&older| older <= CRUMB).count() < CRUMB
}

#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub entries: usize,
    pub bytes: usize,
}

/// How many of the pieces `newest_first` a `new` one is merged with, and the bytes of them all.
pub(crate) fn merged_with(
    new: Size,
    newest_first: impl Iterator<Item = Size>,
    store: &Store,
) -> (usize, usize) {
    let (mut total, mut merged, mut is_large) = (new, (0, new.bytes), false);
    for (count, old) in (1..).zip(newest_first) {
        if !is_large && old.entries > CRUMB.max(2 * total.entries)
            || total.entries + old.entries > MOST_ROWS
        {
            break;
        }
        total = Size { entries: total.entries + old.entries, bytes: total.bytes + old.bytes };
        is_large = total.bytes > store.working_bytes();
        if !is_large || total.entries >= GROWTH * old.entries {
            merged = (count, total.bytes);
        }
    }
    merged
}
