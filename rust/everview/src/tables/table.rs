//! Writes to one table, which keep its constraints and note the difference that they make.
//!
//! A row's *identity* is its primary key or, in a table with no key, all its columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef};
use everview_circuit::describe;
use everview_expr::{Error, ErrorKind, Expr, Failure, Result, Value, project, select};
use everview_plan::TableDefinition;
use everview_store::{Batch, Groups, IndexKey, Matches, Relation, Spool, Workers, rows_identical};

use crate::catalog::stored_fields;
use crate::tables::large_writes::Merge;

pub(crate) struct Table<'a> {
    pub definition: &'a TableDefinition,
    pub rows: Relation,
    pub difference: Spool,
    /// How many rows of the write came in earlier waves. Errors count from its first.
    pub rows_before: usize,
    /// A shard is given only some rows of a write, so it cannot tell their numbers.
    pub is_shard: bool,
    pub workers: Workers,
}

impl<'a> Table<'a> {
    pub fn empty(definition: &'a TableDefinition, workers: Workers) -> Self {
        let fields = stored_fields(definition.columns.iter().map(|column| &column.field));
        Self::new(definition, Relation::new(fields, unique_key_of(definition)), workers)
    }

    pub fn new(definition: &'a TableDefinition, rows: Relation, workers: Workers) -> Self {
        Self {
            definition,
            rows,
            difference: Spool::default(),
            rows_before: 0,
            is_shard: false,
            workers,
        }
    }

    /// The positions of the columns that make up a row's identity.
    pub fn identity(&self) -> &[usize] {
        if self.has_key() { &self.definition.primary_key } else { self.rows.every_column() }
    }

    pub fn has_key(&self) -> bool {
        !self.definition.primary_key.is_empty()
    }

    /// Adds `rows`, whose weights are positive.
    pub fn insert(&mut self, rows: Batch) -> Result<u64> {
        let mut repeat = None;
        if self.has_key() {
            let groups = Groups::of(&self.rows.identity_of(&rows)?, rows.len())?;
            let first = |row: usize| groups.first_rows[groups.of_row[row] as usize] as usize;
            repeat = (0..rows.len()).find(|&row| first(row) != row);
        }
        self.require_insertable(&rows, repeat)?;
        self.append(rows)
    }

    /// `repeat` is the first of `rows`, if any, that has the key of an earlier row of the write.
    pub fn require_insertable(&self, rows: &Batch, repeat: Option<usize>) -> Result<()> {
        self.require_values(rows, |row| row)?;
        if !self.has_key() {
            return Ok(());
        }
        let copied = rows.weights.iter().position(|&weight| weight > 1);
        if let Some(row) = repeat.into_iter().chain(copied).min() {
            return Err(self.duplicate_key(rows, row, "an earlier row has too"));
        }
        match self.find(rows)?.iter().flat_map(|matches| &matches.probes).min() {
            Some(&row) => Err(self.duplicate_key(rows, row as usize, "the table has already")),
            None => Ok(()),
        }
    }

    /// Adds `rows`, replacing those with the same keys. Of two with one key, the last wins.
    pub fn upsert(&mut self, rows: Batch) -> Result<u64> {
        self.require_key("upsert")?;
        self.require_values(&rows, |row| row)?;
        let groups = Groups::of(&self.rows.identity_of(&rows)?, rows.len())?;
        let mut last_rows = groups.first_rows;
        (0..).zip(groups.of_row).for_each(|(row, group)| last_rows[group as usize] = row);
        let rows = rows.take(&last_rows)?;
        self.remove(&self.find(&rows)?)?;
        self.append(rows)
    }

    /// Adds the `rows` whose keys are free. `merge`, if any, is a row and a filter over a stored row
    /// and then the new one with its key. Of two new rows with one key, the first counts: a row
    /// that `is_repeat` has the key of one in an earlier wave.
    pub fn insert_or_merge(
        &mut self,
        rows: Batch,
        merge: Option<&Merge>,
        is_repeat: impl Fn(usize) -> bool,
    ) -> Result<u64> {
        self.require_key("ON CONFLICT")?;
        let mut firsts = Groups::of(&self.rows.identity_of(&rows)?, rows.len())?.first_rows;
        firsts.retain(|&row| !is_repeat(row as usize));
        let rows = rows.take(&firsts)?;
        let (taken, mut pairs) = self.rows.gather(&self.find(&rows)?, self.rows.every_column())?;
        let mut is_free = vec![true; rows.len()];
        taken.iter().for_each(|&row| is_free[row as usize] = false);
        let free: Vec<u32> = (0..rows.len() as u32).filter(|&row| is_free[row as usize]).collect();
        let added = rows.take(&free)?;
        // A row that conflicts is not stored, so it may leave out a column that needs a value.
        self.require_values(&added, |row| firsts[free[row] as usize] as usize)?;
        let mut merged = 0;
        if let Some((row, filter)) = merge {
            let check = |pairs: &Batch, failures: Vec<Failure>| {
                let Some(failure) = failures.first() else { return Ok(()) };
                let key = self.describe(pairs, failure.row as usize, self.identity());
                Err(Error::data(&*failure.message).with_detail(format!("The row has {key}.")))
            };
            pairs.columns.extend(rows.take(&taken)?.columns);
            let (passed, failures) = select(filter, &pairs.columns, pairs.len())?;
            check(&pairs, failures)?;
            let pairs = pairs.take(&passed)?;
            let (columns, failures) = project(row, &pairs.columns, pairs.len())?;
            check(&pairs, failures)?;
            self.delete(pairs.project(self.identity()))?;
            merged = self.insert(Batch::ones(columns, pairs.len()))?;
        }
        Ok(merged + self.insert(added)?)
    }

    /// Changes rows, given as their identity and then all their new columns.
    pub fn update(&mut self, mut rows: Batch) -> Result<u64> {
        let new = Batch::new(rows.columns.split_off(self.identity().len()), rows.weights.clone());
        self.delete(rows)?;
        self.insert(new)
    }

    /// Removes one row for each of `identities` that has one.
    pub fn delete(&mut self, identities: Batch) -> Result<u64> {
        if self.has_key() {
            // The key's expressions read no other column, so any will do in the other places.
            let mut rows = identities.project(&vec![0; self.rows.fields().len()]);
            for (&column, values) in self.identity().iter().zip(identities.columns) {
                rows.columns[column] = values;
            }
            let keys = Batch::new(self.rows.identity_of(&rows)?, rows.weights).consolidated()?;
            return self.remove(&self.rows.find(&keys.columns, keys.len(), self.workers)?);
        }
        let (mut count, absent) = self.retract(with_one_nan(identities).consolidated()?)?;
        if !absent.is_empty()
            && self.rows.fields().iter().any(|field| !field.ty.equal_means_identical())
        {
            count += self.retract(self.equal_rows(absent)?)?.0;
        }
        Ok(count)
    }

    /// Removes the distinct, whole `rows`. Gives how many went, and the copies that were absent.
    fn retract(&mut self, rows: Batch) -> Result<(u64, Batch)> {
        let missing = self.rows.retract(&rows, self.workers)?;
        let weights = rows.weights.iter().zip(&missing).map(|(wanted, missing)| missing - wanted);
        let removed = Batch::new(rows.columns.clone(), weights.collect::<Vec<i64>>());
        let count = self.note(removed.filter(|row| removed.weights[row] != 0)?)?;
        let absent = Batch::new(rows.columns, missing);
        Ok((count, absent.filter(|row| absent.weights[row] != 0)?))
    }

    /// Stored rows that equal `rows` without being identical, as `24 hours` equals `1 day`: for
    /// each, as many copies as its weight.
    fn equal_rows(&self, rows: Batch) -> Result<Batch> {
        let fields = self.rows.fields();
        let names: Vec<String> = fields.iter().map(|field| field.name.clone()).collect();
        let key = fields
            .iter()
            .enumerate()
            .map(|(i, field)| Expr::column(i, field.ty.clone()).normalized());
        let key: Vec<Expr> = key.collect();
        let keys =
            Batch::new(project(&key, &rows.columns, rows.len())?.0, rows.weights).consolidated()?;
        let lookup =
            self.rows.lookup(&Arc::new(IndexKey::new(&names, &[], &key)), true, self.workers)?;
        let (probes, found) =
            self.rows.gather(&lookup.all(&keys.columns, keys.len())?, self.rows.every_column())?;
        let mut wanted = keys.weights.to_vec();
        let copies = probes.iter().zip(&found.weights).map(|(&probe, &stored)| {
            let copies = stored.min(wanted[probe as usize]);
            wanted[probe as usize] -= copies;
            copies
        });
        Batch::new(found.columns, copies.collect::<Vec<i64>>()).consolidated()
    }

    /// Adds a change in which every row with a negative weight must be there to leave.
    pub fn apply(&mut self, change: Batch) -> Result<u64> {
        let change = with_one_nan(change).consolidated()?;
        let leaving = change.filter(|row| change.weights[row] < 0)?.negated()?;
        let mut missing = Vec::new();
        if self.has_key() {
            let (found, stored) =
                self.rows.gather(&self.find(&leaving)?, self.rows.every_column())?;
            let same = rows_identical(
                &leaving.columns,
                &found,
                &stored.columns,
                &Vec::from_iter(0..found.len() as u32),
            )?;
            missing.extend_from_slice(&leaving.weights);
            found
                .iter()
                .zip(same)
                .for_each(|(&row, same)| missing[row as usize] -= i64::from(same));
            self.remove(&self.find(&leaving)?)?;
        } else if !leaving.is_empty() {
            missing = self.rows.retract(&leaving, self.workers)?;
            self.note(leaving.clone().negated()?)?;
        }
        if let Some(row) = missing.iter().position(|&missing| missing > 0) {
            let values = self.describe(&leaving, row, self.rows.every_column());
            let error = Error::data("a row with a negative weight is not in the table");
            return Err(
                error.with_detail(format!("The row has {values}. No changes were applied."))
            );
        }
        Ok(leaving.total_weight()? as u64
            + self.insert(change.filter(|row| change.weights[row] > 0)?)?)
    }

    fn find(&self, rows: &Batch) -> Result<Vec<Matches>> {
        self.rows.find(&self.rows.identity_of(rows)?, rows.len(), self.workers)
    }

    pub fn remove(&mut self, found: &[Matches]) -> Result<u64> {
        let mut count = 0;
        for found in found {
            count += self.note(self.rows.gather_whole(found, self.workers)?.negated()?)?;
        }
        self.rows.remove(found, self.workers)?;
        Ok(count)
    }

    fn append(&mut self, rows: Batch) -> Result<u64> {
        let rows = with_one_nan(rows);
        self.rows.append(rows.clone(), self.workers)?;
        if self.has_key() && rows.len() > everview_store::BATCH_ROWS {
            // Otherwise the next small write would pay for this large one.
            self.rows.by_identity(self.workers)?;
        }
        self.note(rows)
    }

    /// Records a change whose weights have one sign, and gives its number of rows.
    fn note(&mut self, change: Batch) -> Result<u64> {
        let count = change.total_weight()?.unsigned_abs();
        self.difference.push(change, self.workers)?;
        Ok(count)
    }

    pub fn require_key(&self, action: &str) -> Result<()> {
        if self.has_key() {
            Ok(())
        } else {
            Err(Error::plan(format!("{action} needs a primary key")))
        }
    }

    /// `given_at` tells where each of `rows` was among those that the user gave.
    fn require_values(&self, rows: &Batch, given_at: impl Fn(usize) -> usize) -> Result<()> {
        for (position, (column, values)) in
            self.definition.columns.iter().zip(&rows.columns).enumerate()
        {
            let is_key = self.definition.primary_key.contains(&position);
            if (column.not_null || is_key) && values.logical_null_count() > 0 {
                let row =
                    values.logical_nulls().and_then(|nulls| nulls.iter().position(|valid| !valid));
                let (row, name) = (row.unwrap_or(0), &column.field.name);
                let role = if is_key { "primary key column" } else { "column" };
                let values = self.describe(rows, row, self.rows.every_column());
                let error =
                    Error::new(ErrorKind::Constraint, format!("{role} \"{name}\" cannot be NULL"));
                return Err(error.with_detail(format!(
                    "{} has {values}. No changes were applied.",
                    self.numbered(given_at(row))
                )));
            }
        }
        Ok(())
    }

    fn duplicate_key(&self, rows: &Batch, row: usize, clash: &str) -> Error {
        let key = self.describe(rows, row, &self.definition.primary_key);
        Error::new(ErrorKind::Constraint, format!("duplicate primary key {key}")).with_detail(
            format!("{} has a key that {clash}. No changes were applied.", self.numbered(row)),
        )
    }

    fn numbered(&self, row: usize) -> String {
        if self.is_shard { "A row".into() } else { format!("Row {}", self.rows_before + row + 1) }
    }

    fn describe(&self, rows: &Batch, row: usize, columns: &[usize]) -> String {
        let value = |&c: &usize| {
            describe(&self.definition.columns[c].field, &Value::at(&rows.columns[c], row))
        };
        columns.iter().map(value).collect::<Vec<_>>().join(", ")
    }
}

/// What no two rows of `table` agree on, bit for bit.
pub(crate) fn unique_key_of(table: &TableDefinition) -> Vec<Expr> {
    let part = |&at: &usize| Expr::column(at, table.columns[at].field.ty.clone()).normalized();
    table.primary_key.iter().map(part).collect()
}

/// Rows are matched by their bits, and users cannot tell one NaN from another.
pub(crate) fn with_one_nan(mut rows: Batch) -> Batch {
    for column in &mut rows.columns {
        let replaced: Option<ArrayRef> = if let Some(floats) =
            column.as_primitive_opt::<Float64Type>()
        {
            let has_nan = floats.values().iter().any(|value| value.is_nan());
            has_nan.then(|| {
                Arc::new(floats.unary::<_, Float64Type>(|v| if v.is_nan() { f64::NAN } else { v }))
                    as _
            })
        } else if let Some(floats) = column.as_primitive_opt::<Float32Type>() {
            let has_nan = floats.values().iter().any(|value| value.is_nan());
            has_nan.then(|| {
                Arc::new(floats.unary::<_, Float32Type>(|v| if v.is_nan() { f32::NAN } else { v }))
                    as _
            })
        } else {
            None
        };
        *column = replaced.unwrap_or_else(|| column.clone());
    }
    rows
}
