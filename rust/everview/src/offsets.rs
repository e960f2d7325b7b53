//! How far each outside source has been read, committed with the rows that came from it.

use std::collections::BTreeMap;

use everview_expr::Result;

use crate::Connection;
use crate::draft::Draft;

impl Draft {
    pub fn set_offset(&mut self, source: &str, offset: Option<&str>) {
        let offsets = &mut self.snapshot.offsets;
        if offsets.get(source).map(String::as_str) != offset {
            match offset {
                Some(offset) => offsets.insert(source.into(), offset.into()),
                None => offsets.remove(source),
            };
            self.is_changed = true;
        }
    }
}

/// Offsets.
impl Connection {
    /// Notes how far `source` has been read or, given `None`, forgets it. In a transaction, that
    /// commits or rolls back with the rows.
    pub fn set_offset(&mut self, source: &str, offset: Option<&str>) -> Result<()> {
        self.writing(|draft| {
            draft.set_offset(source, offset);
            Ok(())
        })
    }

    /// The offset of each source.
    pub fn offsets(&mut self) -> Result<BTreeMap<String, String>> {
        self.reading(|draft| Ok(draft.snapshot.offsets.clone().into_iter().collect()))
    }
}
