//! Undoing an earlier commit by a new one.

use everview_expr::{Error, ErrorKind, Result};

use crate::catalog::Entry;
use crate::draft::Draft;
use crate::feed::delta::{Delta, Rows};
use crate::feed::history::{forgotten, no_commit};
use crate::sharded::Spool;
use crate::tables::large_writes::Write;

impl Draft {
    /// Undoes what the commit `version` did to the rows of tables.
    pub fn revert(&mut self, version: u64) -> Result<()> {
        let last = self.snapshot.version;
        if !(1..=last).contains(&version) {
            return Err(no_commit(version, last));
        }
        let commit = self.snapshot.commits_after(version - 1)?.next().cloned();
        let commit =
            commit.filter(|commit| commit.forgotten.iter().all(|entry| entry.view.is_some()));
        let commit = commit.ok_or_else(|| forgotten(version))?;
        for delta in commit.deltas.iter().filter(|delta| delta.entry.view.is_none()) {
            self.undo(delta)
                .map_err(|error| error.context(format!("cannot revert commit {version}")))?;
        }
        Ok(())
    }

    fn undo(&mut self, delta: &Delta) -> Result<()> {
        let Entry { source, stored, .. } = &*delta.entry;
        let conflict = |cause: &str| {
            Error::new(ErrorKind::Constraint, format!("table \"{}\" {cause}", source.name))
        };
        let table = self.snapshot.catalog.same_as(&delta.entry).cloned();
        let table = table.ok_or_else(|| conflict("has been dropped"))?;
        if table.stored != *stored {
            return Err(conflict("has other columns now"));
        }
        if let Rows::Between(old, _) = &delta.rows
            && !old.fields().is_empty()
            && old.fields() != stored
        {
            return Err(conflict("had other columns before it"));
        }
        let inverse = delta.entries(self.workers)?.negated(self.workers)?;
        if table.as_table()?.primary_key.is_empty() && self.has_undone(delta, &table, &inverse)? {
            return Err(conflict("has since been changed in the same rows"));
        }
        match self.write(&table.key, "change", Write::Apply, inverse) {
            Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::Constraint) => {
                Err(conflict("has since been changed in the same rows")
                    .with_detail(error.to_string()))
            }
            other => other.map(drop),
        }
    }

    /// Whether later changes to `table` have done some of `inverse`. With no key to clash on, doing
    /// it again would double rows.
    fn has_undone(&mut self, delta: &Delta, table: &Entry, inverse: &Spool) -> Result<bool> {
        self.step()?;
        let (mut later, workers) = (Spool::default(), self.workers);
        for delta in self.snapshot.deltas_after(&delta.entry, delta.version)? {
            later.append(delta.entries_in(&table.stored, workers)?, workers)?;
        }
        for (_, own) in self.changes.iter().filter(|(key, _)| *key == table.key) {
            // Those from before a change of columns are of no row that is there now.
            let fits = own.batches().next().transpose()?.is_some_and(|rows| {
                let types = table.stored.iter().map(|field| field.ty.arrow());
                rows.columns.iter().map(|column| column.data_type().clone()).eq(types)
            });
            later.append(if fits { own.clone() } else { Spool::default() }, workers)?;
        }
        let (mut later, inverse) =
            (later.consolidated(workers)?, inverse.clone().consolidated(workers)?);
        let apart = later.copies()?.saturating_add(inverse.copies()?);
        later.append(inverse.negated(workers)?, workers)?;
        Ok(later.consolidated(workers)?.copies()? < apart)
    }
}
