//! The history in an image. The names of these fields are part of the format.

use std::sync::Arc;

use everview_circuit::SavedRows;
use everview_expr::Result;
use everview_expr::stored::{Json, deserialized, serialized};
use everview_store::{Role, SavedSpool, Workers};
use serde::{Deserialize, Serialize};

use super::definitions::{Definitions, entry_at};
use super::mending::is_damage;
use crate::catalog::Entry;
use crate::feed::delta::{Delta, Rows};
use crate::feed::history::Commit;
use crate::sharded::{Loading, Saving, Spool};

#[derive(Serialize, Deserialize)]
pub(super) struct SavedCommit {
    version: u64,
    deltas: Vec<SavedDelta>,
    forgotten: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
struct SavedDelta {
    definition: usize,
    bytes: usize,
    /// One of these two.
    sum: Option<SavedSpool>,
    between: Json,
}

impl SavedCommit {
    pub fn of(
        commit: &Commit,
        definitions: &mut Definitions,
        saving: &mut Saving,
        workers: Workers,
    ) -> Result<Self> {
        let Commit { version, deltas, forgotten, stowed } = commit;
        let stowed = match stowed.get() {
            Some(stowed) => stowed,
            None => {
                let made =
                    deltas.iter().map(|delta| stowed_sum(delta, workers)).collect::<Result<_>>()?;
                stowed.get_or_init(|| made)
            }
        };
        let delta = |(delta, changes): (&Delta, &Spool)| {
            let (mut sum, mut between) = (None, Json::Null);
            if let Rows::Between(old, new) = &delta.rows {
                // A view's first rows are still its rows, which are cache.
                let role = if delta.entry.view.is_some() { Role::Cache } else { Role::Data };
                between = serialized(&[saving.relation(old, role)?, saving.relation(new, role)?]);
            } else {
                sum = Some(saving.spool(changes)?);
            }
            let definition = definitions.position_of(&delta.entry);
            Ok(SavedDelta { definition, bytes: delta.bytes, sum, between })
        };
        let (mut kept, mut forgotten) = (Vec::new(), forgotten.clone());
        for (own, saved) in deltas.iter().zip(deltas.iter().zip(stowed).map(delta)) {
            match saved {
                // It may be all that is left of a dropped table, and must not block a backup.
                Err(error) if is_damage(&error) => forgotten.push(own.entry.clone()),
                saved => kept.push(saved?),
            }
        }
        let forgotten = forgotten.iter().map(|entry| definitions.position_of(entry)).collect();
        Ok(Self { version: *version, deltas: kept, forgotten })
    }

    /// What is missing is forgotten, and so is cache unless it `is_current`.
    pub fn load(
        &self,
        entries: &[Arc<Entry>],
        loading: &mut Loading,
        is_current: bool,
    ) -> Result<Commit> {
        let forgotten = self.forgotten.iter().map(|&position| entry_at(entries, position));
        let mut commit = Commit::new(self.version, Vec::new(), forgotten.collect::<Result<_>>()?);
        for SavedDelta { definition, bytes, sum, between } in &self.deltas {
            let entry = entry_at(entries, *definition)?;
            let both = || -> Result<Rows> {
                let [old, new]: [SavedRows; 2] = deserialized(between)?;
                Ok(Rows::Between(loading.relation(&old)?, loading.relation(&new)?))
            };
            let rows = match sum {
                Some(sum) => loading.spool(sum, &entry.stored).ok().map(Rows::Sum),
                None => (is_current || entry.view.is_none()).then(both).and_then(Result::ok),
            };
            match rows {
                Some(rows) => {
                    commit
                        .deltas
                        .push(Delta { bytes: *bytes, ..Delta::new(self.version, &entry, rows) });
                }
                None => commit.forgotten.push(entry),
            }
        }
        Ok(commit)
    }
}

/// The rows of a sum as pieces, each of which is written to a file only once.
fn stowed_sum(delta: &Delta, workers: Workers) -> Result<Spool> {
    let Rows::Sum(changes) = &delta.rows else { return Ok(Spool::default()) };
    let mut changes = changes.clone();
    changes.stow(workers).map(|()| changes)
}
