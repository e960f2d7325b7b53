//! Ways past long stretches of deleted rows in the chains of a segment's hash indexes.
//!
//! An index serves every version of its segment, so deleted rows stay in it. A walk that passes many
//! notes where it came out, at one of the first, and later walks jump there. Rows never come back,
//! so a note holds for the version that made it and for all that descend from it.

use std::sync::Arc;

use everview_expr::Digest;
use parking_lot::Mutex;

use crate::deletions::Deletions;
use crate::hash_index::{HashIndex, Link};

/// About one row in this many can hold a note, so that few steps look for one.
const SPACING: u32 = 32;

#[derive(Clone, Default)]
pub(crate) struct Shortcuts(Arc<Mutex<imbl::HashMap<(Digest, u32), Link>>>);

impl Shortcuts {
    /// The same notes, for a version that deletes more rows and so must not share its own.
    pub fn forked(&self) -> Self {
        Self(Arc::new(Mutex::new(self.0.lock().clone())))
    }

    /// The first place from `link` on, in the index called `id`, that is not a `deleted` row.
    pub fn pass(&self, id: Digest, index: &HashIndex, deleted: &Deletions, mut link: Link) -> Link {
        let (mut first_holder, mut holders) = (None, 0);
        while let Some(row) = link.row().filter(|&row| deleted.contains(row)) {
            let mut shortcut = None;
            if row.wrapping_mul(0x9e37_79b9) < u32::MAX / SPACING {
                first_holder.get_or_insert(row);
                holders += 1;
                shortcut = self.0.lock().get(&(id, row)).copied();
            }
            link = shortcut.unwrap_or_else(|| index.next(link));
        }
        if let Some(row) = first_holder.filter(|_| holders > 1) {
            self.0.lock().insert((id, row), link);
        }
        link
    }
}
