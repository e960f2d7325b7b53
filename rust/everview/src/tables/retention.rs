//! Deletes a table's rows as the clock passes them.
//!
//! No table holds a row from before its cutoff: a write takes out again those that it brings. So a
//! tick searches an ordered index only from the old cutoff to the new, and reads just what it deletes.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, TimestampMicrosecondType};
use everview_expr::{Error, Expr, Field, Result, Type, Value, array_of};
use everview_plan::{Retention, TableDefinition};
use everview_store::{Batch, Bound, IndexKey, RangeLookup};

use crate::catalog::{Entry, folded};
use crate::draft::Draft;
use crate::sharded::Spool;
use crate::tables::large_writes::Write;
use crate::tables::table::Table;

const DAY: i64 = 86_400_000_000;

/// That `table` keeps each row for so long after the time in its `column`.
pub(crate) fn retention_of(
    table: &TableDefinition,
    column: &str,
    length: Duration,
) -> Result<Retention> {
    const LONGEST: Duration = Duration::from_secs(10_000 * 366 * 86_400);
    let fields = || table.columns.iter().map(|column| &column.field);
    let Some(Field { ty, .. }) = fields().find(|field| folded(&field.name) == folded(column))
    else {
        let error = Error::plan(format!("the retention names no column \"{column}\""));
        return Err(error.suggesting(column, fields().map(|field| &*field.name)));
    };
    if !matches!(ty, Type::Date | Type::Timestamp | Type::TimestampTz) {
        return Err(Error::plan(format!(
            "retention needs a column of dates or timestamps, and \"{column}\" is {ty}"
        )));
    }
    if length > LONGEST {
        return Err(Error::plan("retention cannot be longer than 10,000 years"));
    }
    Ok(Retention { column: folded(column), micros: length.as_micros() as i64 })
}

impl Entry {
    pub fn retention(&self) -> Option<&Retention> {
        self.source.table.as_ref()?.retention.as_ref()
    }

    /// The index in which a tick finds the rows that expire.
    pub fn retention_index(&self) -> Option<IndexKey> {
        Some(Expiry::of(self.retention()?, &self.stored)?.index())
    }
}

/// A retention, placed among its table's columns.
struct Expiry {
    position: usize,
    field: Field,
    micros: i64,
}

impl Expiry {
    fn of(retention: &Retention, fields: &[Field]) -> Option<Self> {
        let position = fields.iter().position(|field| field.name == retention.column)?;
        Some(Self { position, field: fields[position].clone(), micros: retention.micros })
    }

    fn index(&self) -> IndexKey {
        let value = Expr::column(0, self.field.ty.clone());
        IndexKey::ordered(std::slice::from_ref(&self.field.name), &[], &[], &value, None)
    }

    /// The least value that is kept at `time`.
    fn cutoff(&self, time: i64) -> i64 {
        let micros = time.saturating_sub(self.micros);
        if self.field.ty == Type::Date { (micros + DAY - 1).div_euclid(DAY) } else { micros }
    }

    /// Adds to `expired` the values before `cutoff` among the rows that `change` brings.
    fn find_among(&self, change: &Batch, cutoff: i64, expired: &mut Vec<i64>) {
        let mut add = |(value, &weight): (Option<i64>, &i64)| {
            expired.extend(value.filter(|&value| value < cutoff && weight > 0));
        };
        let values = &change.columns[self.position];
        if let Some(days) = values.as_primitive_opt::<Date32Type>() {
            days.iter().map(|day| day.map(i64::from)).zip(&change.weights).for_each(add);
        } else {
            let times = values.as_primitive::<TimestampMicrosecondType>();
            times.iter().zip(&change.weights).for_each(&mut add);
        }
    }

    fn array(&self, values: &[i64]) -> ArrayRef {
        array_of(&self.field.ty, &Vec::from_iter(values.iter().map(|&it| Value::Int(it.into()))))
    }
}

impl Table<'_> {
    fn expiry(&self) -> Option<Expiry> {
        Expiry::of(self.definition.retention.as_ref()?, self.rows.fields())
    }

    /// Takes out the rows that this write has brought, and that had expired by `time`.
    pub fn expire_arrivals(&mut self, time: i64) -> Result<()> {
        let Some(expiry) = self.expiry() else { return Ok(()) };
        let (cutoff, mut expired) = (expiry.cutoff(time), Vec::new());
        for change in self.difference.batches() {
            expiry.find_among(&change?, cutoff, &mut expired);
        }
        if expired.is_empty() {
            return Ok(());
        }
        // One search for each value, as a range would walk past every row that ticks have deleted.
        expired.sort_unstable();
        expired.dedup();
        self.remove_ranges(&expiry, &expired, &expired).map(drop)
    }

    /// Takes out the rows that expire as the clock goes from `before` to `after`.
    pub fn expire_between(&mut self, before: i64, after: i64) -> Result<u64> {
        let Some(expiry) = self.expiry() else { return Ok(0) };
        match (expiry.cutoff(before), expiry.cutoff(after)) {
            (old, new) if old < new => self.remove_ranges(&expiry, &[old], &[new - 1]),
            _ => Ok(0),
        }
    }

    /// Removes the rows from each of `firsts` to its fellow in `lasts`. No two ranges overlap.
    fn remove_ranges(&mut self, expiry: &Expiry, firsts: &[i64], lasts: &[i64]) -> Result<u64> {
        let lookup = RangeLookup::open(&self.rows, &Arc::new(expiry.index()), true, self.workers)?;
        let (searches, ends) =
            (Batch::ones(Vec::new(), firsts.len()), [firsts, lasts].map(|it| expiry.array(it)));
        let [lower, upper] = ends.each_ref().map(|values| Some(Bound { values, strict: false }));
        let mut found = Vec::new();
        lookup.each(&lookup.ranges(&searches, [lower, upper, None], false)?, &mut |matches| {
            found.push(matches);
            Ok(())
        })?;
        self.remove(&found)
    }
}

impl Draft {
    /// Deletes the rows that have expired since the clock showed `before`.
    pub fn expire_since(&mut self, before: i64) -> Result<()> {
        let catalog = self.snapshot.catalog.clone();
        for entry in catalog.tables().filter(|entry| entry.retention().is_some()) {
            self.write(&entry.key, "expire rows of", Write::Expire(before), Spool::default())?;
        }
        Ok(())
    }
}
