//! Ways past long stretches of deleted rows in the chains of a segment's hash indexes.
//!
//! An index serves every version of its segment, so deleted rows stay in it. A walk that passes many
//! notes where it came out, at one of the first, and later walks jump there. Rows never come back,
//! so a note holds for the version that made it and for all that descend from it.

use std::sync::Arc;

use everview_expr::{Digest, Result};
use parking_lot::Mutex;

use crate::index::hash_index::Chains;
use crate::relation::deletions::Deletions;

/// About one row in this many can hold a note, so that few steps look for one.
const SPACING: u32 = 32;

/// An index, whether it is in pages, and a row.
type Holder = (Digest, bool, u32);

/// `None` until enough rows are deleted for a walk past them to be long.
#[derive(Clone, Default)]
pub(crate) struct Shortcuts(Option<Arc<Mutex<imbl::HashMap<Holder, u64>>>>);

impl Shortcuts {
    /// The same notes, for a version that has more rows `deleted` and so must not share its own.
    pub fn forked(&self, deleted: &Deletions) -> Self {
        let notes = || self.0.as_ref().map(|notes| notes.lock().clone()).unwrap_or_default();
        Self((deleted.len() > SPACING as usize).then(|| Arc::new(Mutex::new(notes()))))
    }

    /// The first place from `place` on, in the index called `id`, that is not a `deleted` row.
    pub fn pass<C: Chains>(
        &self,
        id: Digest,
        index: &C,
        deleted: &Deletions,
        mut place: C::Place,
    ) -> Result<C::Place> {
        let (mut first_holder, mut holders) = (None, 0);
        while let Some(row) = C::row(place).filter(|&row| deleted.contains(row)) {
            let mut shortcut = None;
            if let Some(notes) = &self.0
                && row.wrapping_mul(0x9e37_79b9) < u32::MAX / SPACING
            {
                first_holder.get_or_insert(row);
                holders += 1;
                shortcut = notes.lock().get(&(id, C::IS_PAGED, row)).copied();
            }
            place = shortcut.map_or_else(|| index.next(place), |to| Ok(to.into()))?;
        }
        if let Some((row, notes)) = first_holder.zip(self.0.as_ref()).filter(|_| holders > 1) {
            notes.lock().insert((id, C::IS_PAGED, row), place.into());
        }
        Ok(place)
    }
}
