//! Writes of any size. One that fits in memory is a single batch for [`Table`]; a larger one goes to
//! it in waves, in the order given, with the effect and the errors that one batch would have had.

use std::sync::Arc;

use arrow_array::UInt64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use everview_expr::{Expr, Result, Type, progress, stored_enum};
use everview_store::{Batch, Groups, Spool};

use crate::difference::difference;
use crate::tables::table::{Table, with_one_nan};

/// What to do with some rows. Each is explained at the method of [`Table`] that does it.
#[derive(Clone)]
pub(crate) enum Write {
    Insert,
    Upsert,
    InsertOrMerge(Option<Arc<Merge>>),
    Update,
    Delete,
    Apply,
    Sync,
    /// It takes no rows, and removes those that have expired since this time.
    Expire(i64),
}

/// The row and the filter of an `ON CONFLICT DO UPDATE`.
pub(crate) type Merge = (Vec<Expr>, Vec<Expr>);

stored_enum!(Write {
    "insert" => Insert,
    "upsert" => Upsert,
    "insert or merge" => InsertOrMerge(merge),
    "update" => Update,
    "delete" => Delete,
    "apply" => Apply,
    "sync" => Sync,
    "expire" => Expire(since),
});

impl Table<'_> {
    /// Gives the number of rows affected, and leaves none that has expired by `time`.
    pub fn write_at(&mut self, time: i64, write: Write, rows: Spool) -> Result<u64> {
        if let Write::Expire(since) = write {
            return self.expire_between(since, time);
        }
        let count = self.write(write, rows)?;
        self.expire_arrivals(time).map(|()| count)
    }

    fn write(&mut self, write: Write, rows: Spool) -> Result<u64> {
        progress::announce_rows("Writing", rows.entries(), None);
        let no_rows = || Batch::empty(self.rows.fields().iter().map(|field| &field.ty));
        let whole = || rows.whole().map(|rows| rows.unwrap_or_else(no_rows));
        match (write, rows.fits(self.workers)) {
            (Write::Expire(_), _) => Ok(0),
            (Write::Update | Write::Delete, _) if rows.is_empty() => Ok(0),
            (Write::Sync, _) => self.sync(rows),
            (Write::Delete, _) => self.each_wave(&rows, |table, rows| table.delete(rows)),
            (Write::Insert, true) => self.insert(whole()?),
            (Write::Insert, false) => self.insert_in_waves(rows),
            (Write::Upsert, true) => self.upsert(whole()?),
            (Write::Upsert, false) => {
                self.require_key("upsert")?;
                let repeats = self.repeats(&rows)?.count_set_bits();
                self.each_wave(&rows, |table, rows| table.upsert(rows))?;
                Ok((rows.entries() - repeats) as u64)
            }
            (Write::InsertOrMerge(merge), true) => {
                self.insert_or_merge(whole()?, merge.as_deref(), |_| false)
            }
            (Write::InsertOrMerge(merge), false) => {
                self.require_key("ON CONFLICT")?;
                let repeats = self.repeats(&rows)?;
                self.each_wave(&rows, |table, rows| {
                    let repeats = repeats.slice(table.rows_before, rows.len());
                    table.insert_or_merge(rows, merge.as_deref(), |row| repeats.value(row))
                })
            }
            (Write::Update, true) => self.update(whole()?),
            (Write::Update, false) => self.update_in_waves(rows),
            (Write::Apply, true) => self.apply(whole()?),
            (Write::Apply, false) => self.apply_in_waves(rows),
        }
    }

    fn each_wave(
        &mut self,
        rows: &Spool,
        mut write: impl FnMut(&mut Self, Batch) -> Result<u64>,
    ) -> Result<u64> {
        let (mut count, all) = (0, rows.entries());
        for wave in rows.waves(self.workers) {
            progress::announce_rows("Writing", all, Some(self.rows_before as f64 / all as f64));
            let wave = wave?;
            let len = wave.len();
            count += write(self, wave)?;
            self.rows_before += len;
        }
        progress::announce_rows("Writing", all, None);
        self.rows_before = 0;
        Ok(count)
    }

    /// Which of `rows` have the key of an earlier one.
    fn repeats(&self, rows: &Spool) -> Result<BooleanBuffer> {
        let (mut repeats, mut position) = (BooleanBufferBuilder::new(rows.entries()), 0);
        repeats.append_n(rows.entries(), false);
        if !self.has_key() {
            return Ok(repeats.finish());
        }
        let numbered_keys = |rows: Batch| {
            let (mut columns, start) = (self.rows.identity_of(&rows)?, position);
            position += rows.len() as u64;
            columns.push(Arc::new(UInt64Array::from_iter_values(start..position)));
            Ok(Batch::ones(columns, rows.len()))
        };
        let width = self.identity().len();
        rows.map(numbered_keys, self.workers)?.each_group(width, self.workers, &mut |keys| {
            let groups = Groups::of(&keys.columns[..width], keys.len())?;
            let positions = keys.columns[width].as_primitive::<UInt64Type>().values();
            for (row, (group, &position)) in (0..).zip(groups.of_row.iter().zip(positions)) {
                if groups.first_rows[*group as usize] != row {
                    repeats.set_bit(position as usize, true);
                }
            }
            Ok(())
        })?;
        Ok(repeats.finish())
    }

    fn insert_in_waves(&mut self, rows: Spool) -> Result<u64> {
        let first_repeat = self.repeats(&rows)?.set_indices().next();
        let count = self.each_wave(&rows, |table, rows| {
            let repeat = first_repeat.map(|row| row - table.rows_before);
            table.require_insertable(&rows, repeat.filter(|&row| row < rows.len()))?;
            Ok(rows.total_weight()? as u64)
        })?;
        let rows = self.with_one_nan(rows)?;
        self.rows.extend(rows.clone(), self.workers)?;
        if self.has_key() {
            // Otherwise the next small write would pay for this large one.
            self.rows.by_identity(self.workers)?;
        }
        self.difference.append(rows, self.workers)?;
        Ok(count)
    }

    fn update_in_waves(&mut self, rows: Spool) -> Result<u64> {
        let mut new = Spool::default();
        self.each_wave(&rows, |table, mut rows| {
            let columns = rows.columns.split_off(table.identity().len());
            new.push(Batch::new(columns, rows.weights.clone()), table.workers)?;
            table.delete(rows)
        })?;
        drop(rows);
        self.write(Write::Insert, new)
    }

    fn apply_in_waves(&mut self, change: Spool) -> Result<u64> {
        let change = self.with_one_nan(change)?.consolidated(self.workers)?;
        let mut arriving = Spool::default();
        let left = self.each_wave(&change, |table, rows| {
            arriving.push(rows.filter(|row| rows.weights[row] > 0)?, table.workers)?;
            table.apply(rows.filter(|row| rows.weights[row] < 0)?)
        })?;
        drop(change);
        Ok(left + self.write(Write::Insert, arriving)?)
    }

    /// Makes the table equal to `rows`. A keyed row that changes counts once.
    fn sync(&mut self, rows: Spool) -> Result<u64> {
        let (mut wanted, workers) = (Table::empty(self.definition, self.workers), self.workers);
        wanted.write(Write::Insert, rows)?;
        let change = difference(&self.rows, &wanted.rows, self.rows.fields(), workers)?;
        drop(wanted);
        let keys = change.entries() - self.repeats(&change)?.count_set_bits();
        let copies = self.write(Write::Apply, change)?;
        Ok(if self.has_key() { keys as u64 } else { copies })
    }

    fn with_one_nan(&self, rows: Spool) -> Result<Spool> {
        match self.rows.fields().iter().any(|it| matches!(it.ty, Type::Float32 | Type::Float64)) {
            true => rows.map(|rows| Ok(with_one_nan(rows)), self.workers),
            false => Ok(rows),
        }
    }
}
