//! What the log says of a commit: enough to make it again from the snapshot before.
//!
//! That is the new results of Python functions, and the changes of tables, the clock's among them,
//! with the refreshes that came between them. Views, backlogs and the history follow, because
//! recovery steps and finishes a draft as any commit does.

use std::sync::Arc;

use everview_expr::stored::to_json;
use everview_expr::{Error, ErrorKind, Result};
use everview_plan::CLOCK;
use everview_store::{Batch, CompactReader, CompactWriter};
use imbl::ordmap::DiffItem;

use super::log::HEADER_BYTES;
use crate::draft::Draft;
use crate::sharded::Written;
use crate::snapshot::Snapshot;
use crate::tables::large_writes::Write;

/// A larger change is written once, as data files, instead of there and in the log.
const MOST_BYTES: u32 = 8 << 20;

const NEW_VERSION: u8 = b'V';
const RESULTS: u8 = b'F';
const WRITE: u8 = b'W';
const REFRESH: u8 = b'R';
const SET_TIME: u8 = b'T';
const SET_OFFSET: u8 = b'O';
const REMOVE_OFFSET: u8 = b'X';

/// Room for a log header and then the payload for `draft`, which has been stepped. `None` if the
/// commit must be written as an image.
pub(crate) fn record_of(draft: &Draft, previous: &Snapshot) -> Option<Vec<u8>> {
    // Whatever a commit can change in a field must follow from the record, or else give `None`.
    let Snapshot {
        version: _,
        time,
        // What depends on it is a definition, and so comes with an image.
        is_clock_manual: _,
        catalog,
        circuit,
        deferrals,
        history: _,
        trails: _,
        last_id: _,
        offsets,
    } = &draft.snapshot;
    if !catalog.is_same_as(&previous.catalog)
        || circuit.contains(CLOCK) != previous.circuit.contains(CLOCK)
    {
        return None;
    }
    let mut bytes = Vec::with_capacity(256);
    bytes.resize(HEADER_BYTES, 0);
    let mut record = CompactWriter::new(bytes, MOST_BYTES);
    let begin = |record: &mut CompactWriter, action: u8, name: &str| {
        record.bytes(&[action]);
        record.text(name);
    };
    for circuit in draft.snapshot.circuits() {
        for (callee, rows) in circuit.unlogged_results(MOST_BYTES as usize).ok()?? {
            begin(&mut record, RESULTS, &to_json(&callee).to_string());
            record.batch(&rows);
        }
    }
    for (key, changes) in &draft.changes {
        if deferrals.views.contains_key(key) {
            begin(&mut record, REFRESH, key);
        } else if catalog.stored_as(key).is_none_or(|entry| entry.view.is_none()) {
            if changes.bytes() > MOST_BYTES as usize {
                return None;
            }
            for change in changes.batches() {
                begin(&mut record, WRITE, key);
                // What cannot be read fails the image instead, which reports it.
                record.batch(&change.ok()?);
            }
        }
    }
    if *time != previous.time {
        begin(&mut record, SET_TIME, "");
        record.bytes(&time.to_le_bytes());
    }
    if !offsets.ptr_eq(&previous.offsets) {
        for difference in previous.offsets.diff(offsets) {
            match difference {
                DiffItem::Remove(source, _) => begin(&mut record, REMOVE_OFFSET, source),
                DiffItem::Add(source, offset) | DiffItem::Update { new: (source, offset), .. } => {
                    begin(&mut record, SET_OFFSET, source);
                    record.text(offset);
                }
            }
        }
    }
    if draft.is_changed {
        begin(&mut record, NEW_VERSION, "");
    }
    record.finish()
}

impl Draft {
    /// Does again what the `payload` of a record says.
    pub(super) fn replay(&mut self, payload: &[u8]) -> Result<()> {
        let (mut record, mut is_new_version) = (CompactReader(payload), false);
        let mut writes: imbl::OrdMap<Arc<str>, Vec<Batch>> = imbl::OrdMap::new();
        while !record.0.is_empty() {
            let ([action], name) = (record.array()?, record.text()?);
            match action {
                RESULTS => self.replay_results(name, &mut record)?,
                WRITE => {
                    let table = self.table_rows(name)?;
                    let types = table.fields().iter().map(|field| &field.ty);
                    writes.entry(name.into()).or_default().push(record.batch(types)?);
                }
                REFRESH => {
                    self.write_again(std::mem::take(&mut writes))?;
                    self.catch_up(name)?;
                    self.store(&name.into())?;
                }
                SET_TIME => self.snapshot.time = i64::from_le_bytes(record.array()?),
                SET_OFFSET => self.set_offset(name, Some(record.text()?)),
                REMOVE_OFFSET => self.set_offset(name, None),
                NEW_VERSION => is_new_version = true,
                _ => return Err(Error::new(ErrorKind::Storage, "a record has an unknown action")),
            }
        }
        self.write_again(writes)?;
        self.is_changed = is_new_version;
        Ok(())
    }

    fn write_again(&mut self, writes: imbl::OrdMap<Arc<str>, Vec<Batch>>) -> Result<()> {
        for (key, changes) in writes {
            let Some(change) = Batch::concat(changes)? else { continue };
            let (table, change) = (self.table_rows(&key)?, change.consolidated()?.into());
            match self.snapshot.catalog.stored_as(&key) {
                // As a write, it must keep the table's constraints. What expired is in the record.
                Some(entry) => {
                    let (definition, workers) = (entry.as_table()?, self.workers);
                    let Written { rows, difference, .. } =
                        table.written(definition, Write::Apply, change, i64::MIN, workers)?;
                    self.change_table(&key, rows, difference)?;
                }
                None => {
                    self.change_table(&key, table.changed_by(&change, self.workers)?, change)?
                }
            }
        }
        self.step()
    }
}
