//! The calls by which a database is read and written.

use std::time::Duration;

use everview_expr::{Error, Result};
use everview_plan::{Query, Source};

use crate::catalog::Catalog;
use crate::database::WaitCheck;
use crate::draft::Draft;
use crate::tables::large_writes::Write;
use crate::transaction::{Transaction, misuse};
use crate::{
    Data, Database, Defined, Feed, FeedOptions, Input, Reader, Refresh, Status, TableOptions,
};

/// A way into a [`Database`], with at most one open transaction. Outside one, each call is a
/// transaction of its own. A call that fails changes nothing, and dropping the connection rolls
/// back.
pub struct Connection {
    pub(crate) database: Database,
    pub(crate) transaction: Option<Transaction>,
    pub(crate) wait_check: WaitCheck,
}

/// Transactions.
impl Connection {
    pub(crate) fn new(database: Database) -> Self {
        Self { database, transaction: None, wait_check: || Ok(()) }
    }

    /// Whether a transaction is open.
    pub fn in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Whether a transaction is open that keeps other writers waiting.
    pub fn is_writer(&self) -> bool {
        self.transaction.as_ref().is_some_and(Transaction::is_writer)
    }

    /// Begins a block of the host language, whose statements cannot end the open transaction or its
    /// present savepoints.
    #[doc(hidden)]
    pub fn enter_block(&mut self) {
        self.transaction.iter_mut().for_each(Transaction::enter_block);
    }

    /// Ends the innermost such block.
    #[doc(hidden)]
    pub fn leave_block(&mut self) {
        self.transaction.iter_mut().for_each(Transaction::leave_block);
    }

    pub(crate) fn is_in_block(&self) -> bool {
        self.transaction.as_ref().is_some_and(Transaction::is_in_block)
    }

    /// Calls `check` before any wait for another writer, and often during it. If that fails, so
    /// does the call that was waiting.
    #[doc(hidden)]
    pub fn while_waiting(&mut self, check: fn() -> Result<()>) {
        self.wait_check = check;
    }

    /// Opens a transaction. Unless it is `read_only`, this waits for any other writer to finish.
    pub fn begin(&mut self, read_only: bool, timeout: Option<Duration>) -> Result<()> {
        if self.in_transaction() {
            return Err(
                misuse("a transaction is already open").with_hint("Use a savepoint to nest.")
            );
        }
        let begin = || Transaction::begin(&self.database, read_only, timeout, self.wait_check);
        self.transaction = Some(self.database.outliving_workers(begin)?);
        Ok(())
    }

    /// Commits the open transaction or, if a view fails on its writes, rolls it back.
    pub fn commit(&mut self) -> Result<()> {
        self.database.until_closed(|| self.transaction.take().ok_or_else(no_transaction)?.commit())
    }

    /// Undoes the open transaction.
    pub fn rollback(&mut self) -> Result<()> {
        self.transaction.take().map(drop).ok_or_else(no_transaction)
    }

    /// Marks the present state of the open transaction.
    pub fn savepoint(&mut self, name: &str) -> Result<()> {
        self.transaction.as_mut().map(|open| open.savepoint(name)).ok_or_else(no_transaction)
    }

    /// Undoes all since the savepoint `name`, which stays.
    pub fn rollback_to(&mut self, name: &str) -> Result<()> {
        self.transaction.as_mut().ok_or_else(no_transaction)?.rollback_to(name)
    }

    /// Forgets the savepoint `name` and all later ones, keeping their writes.
    pub fn release(&mut self, name: &str) -> Result<()> {
        self.transaction.as_mut().ok_or_else(no_transaction)?.release(name)
    }

    pub(crate) fn writing<T>(
        &mut self,
        mut write: impl FnMut(&mut Draft) -> Result<T>,
    ) -> Result<T> {
        if let Some(open) = &mut self.transaction {
            open.require_writable()?;
            return self.database.until_closed(|| open.attempt(write));
        }
        let write = || self.database.write(self.wait_check, &mut write);
        self.database.until_closed(|| self.database.mending(write))
    }

    pub(crate) fn reading<T>(&mut self, read: impl FnMut(&mut Draft) -> Result<T>) -> Result<T> {
        self.database.until_closed(|| match &mut self.transaction {
            Some(open) => open.attempt(read),
            None => self.database.read(read),
        })
    }

    pub(crate) fn catalog(&self) -> Result<Catalog> {
        let last_commit = self.database.draft()?;
        Ok(self
            .transaction
            .as_ref()
            .map_or(&last_commit.snapshot.catalog, Transaction::catalog)
            .clone())
    }
}

fn no_transaction() -> Error {
    misuse("no transaction is open")
}

/// Reading.
impl Connection {
    /// The rows of `query`.
    pub fn read(&mut self, query: &Query) -> Result<Data> {
        self.require_rows(|| query.plan.sources())?;
        self.reading(|draft| draft.read(query))
    }

    /// Like [`read`](Self::read), for a result that need not fit in memory.
    pub fn stream(&mut self, query: &Query) -> Result<Reader> {
        self.require_rows(|| query.plan.sources())?;
        self.reading(|draft| draft.stream(query))
    }

    /// The operators that maintain `query` and the state they hold; with `analyze`, their work too.
    pub fn explain(&mut self, query: &Query, analyze: bool) -> Result<String> {
        self.explanation(query, analyze).map(|it| it.text())
    }

    /// What [`explain`](Self::explain) prints.
    #[doc(hidden)]
    pub fn explanation(&mut self, query: &Query, analyze: bool) -> Result<crate::Explanation> {
        self.reading(|draft| draft.explain(query, analyze))
    }

    /// The table or view `name`.
    #[doc(hidden)]
    pub fn source(&self, name: &str) -> Result<Source> {
        Ok(self.catalog()?.get(name)?.source.clone())
    }

    /// What tells the table or view `name`, if there is one, from any other that has had its name.
    #[doc(hidden)]
    pub fn id_of(&self, name: &str) -> Result<Option<u64>> {
        Ok(self.catalog()?.find(name).map(|entry| entry.id))
    }

    /// A query for all of the table or view `name`, in a view's order.
    pub fn scan(&self, name: &str) -> Result<Query> {
        Ok(self.catalog()?.get(name)?.scan())
    }

    /// The names of the tables, in alphabetical order.
    pub fn tables(&self) -> Result<Vec<String>> {
        self.names(false)
    }

    /// The names of the views, in alphabetical order.
    pub fn views(&self) -> Result<Vec<String>> {
        self.names(true)
    }

    fn names(&self, of_views: bool) -> Result<Vec<String>> {
        let catalog = self.catalog()?;
        let entries = catalog.entries().filter(|entry| entry.view.is_some() == of_views);
        Ok(entries.map(|entry| entry.source.name.clone()).collect())
    }
}

/// Tables. Columns of data match by name, and each write gives the number of rows affected.
impl Connection {
    /// Creates a table with the columns and rows of `data`.
    pub fn create_table(
        &mut self,
        name: &str,
        data: impl Into<Input>,
        options: TableOptions,
    ) -> Result<()> {
        self.writing_from(name, data, |draft, data| draft.create_table_from(name, data, &options))
    }

    /// Adds rows.
    pub fn insert(&mut self, table: &str, data: impl Into<Input>) -> Result<u64> {
        self.writing_from(table, data, |draft, data| {
            draft.write_rows(table, "insert into", data, Write::Insert)
        })
    }

    /// Adds rows, replacing those with the same primary key. Of two with one key, the last wins.
    pub fn upsert(&mut self, table: &str, data: impl Into<Input>) -> Result<u64> {
        self.writing_from(table, data, |draft, data| {
            draft.write_rows(table, "write to", data, Write::Upsert)
        })
    }

    /// Makes the table equal to `data`. Views receive only the difference.
    pub fn sync(&mut self, table: &str, data: impl Into<Input>) -> Result<u64> {
        self.writing_from(table, data, |draft, data| {
            draft.write_rows(table, "sync", data, Write::Sync)
        })
    }

    /// Removes the rows with these primary keys or, if the table has none, one copy of each whole
    /// row. Absent ones are ignored.
    pub fn delete(&mut self, table: &str, data: impl Into<Input>) -> Result<u64> {
        self.writing_from(table, data, |draft, data| draft.delete(table, data))
    }

    /// Adds and removes whole rows according to their `_weight` column.
    pub fn apply(&mut self, table: &str, data: impl Into<Input>) -> Result<u64> {
        self.writing_from(table, data, |draft, data| draft.apply(table, data))
    }

    /// Removes `rows`, a query for whole rows of the table.
    #[doc(hidden)]
    pub fn delete_where(&mut self, table: &str, rows: &Query) -> Result<u64> {
        self.writing(|draft| draft.rewrite(table, rows, false))
    }

    /// Changes `rows`, a query for whole rows of the table followed by all their new columns.
    #[doc(hidden)]
    pub fn update(&mut self, table: &str, rows: &Query) -> Result<u64> {
        self.writing(|draft| draft.rewrite(table, rows, true))
    }
}

/// Views.
impl Connection {
    /// Drops a table or view and, if `cascade`, the views that read it.
    pub fn drop_object(&mut self, name: &str, cascade: bool) -> Result<()> {
        self.writing(|draft| draft.drop_objects(&[name], cascade))
    }

    /// The canonical query of `view`.
    pub fn definition(&self, view: &str) -> Result<Query> {
        Ok(self.catalog()?.get(view)?.as_view()?.definition.clone())
    }

    /// What the latest call or statement that defined `view` did.
    #[doc(hidden)]
    pub fn last_defined(&self, view: &str) -> Result<Defined> {
        Ok(self.catalog()?.get(view)?.as_view()?.last_defined.lock().clone())
    }

    /// The size and cost of `view`.
    pub fn status(&mut self, view: &str) -> Result<Status> {
        self.reading(|draft| draft.status(view))
    }

    /// Brings the stored rows of a deferred `view` up to date, and those of the ones that it reads.
    pub fn refresh(&mut self, view: &str) -> Result<()> {
        match self.catalog()?.get(view)?.as_materialized()?.options.refresh {
            Refresh::Immediate => Ok(()),
            _ if self.in_transaction() => self.writing(|draft| draft.refresh(view)),
            _ => self.database.until_closed(|| self.database.refresh(view, self.wait_check)),
        }
    }

    /// A query for the rows of `view` as last refreshed.
    pub fn stored(&self, view: &str) -> Result<Query> {
        self.table_function("stored", Some(view))
    }

    #[doc(hidden)]
    pub fn table_function(&self, function: &str, argument: Option<&str>) -> Result<Query> {
        everview_plan::Catalog::table_function(&self.catalog()?, function, argument)
    }

    /// The net change of the stored rows of `view` after the commit `since`, as a feed gives one.
    pub fn changes(&mut self, view: &str, since: u64) -> Result<Data> {
        self.reading(|draft| draft.snapshot.changes(view, since))
    }

    /// Undoes what the commit `version` did to the rows of tables, unless later ones conflict.
    pub fn revert(&mut self, version: u64) -> Result<()> {
        self.writing(|draft| draft.revert(version))
    }

    /// A feed of the changes that commits make to the stored rows of `view`.
    pub fn subscribe(&mut self, view: &str, options: &FeedOptions) -> Result<Feed> {
        let entry = self.catalog()?.get(view)?.clone();
        entry.as_materialized()?;
        if self.database.draft()?.snapshot.catalog.same_as(&entry).is_none() {
            return Err(misuse(format!(
                "cannot subscribe to view \"{view}\" before it is committed"
            )));
        }
        // What follows the rows that a transaction sees may have been committed already.
        let seen = self.transaction.as_ref().filter(|_| !options.snapshot);
        let since = options.since.or(seen.map(|open| open.draft.snapshot.version));
        self.database.subscribe(view, &FeedOptions { since, ..options.clone() })
    }

    /// Recomputes every view, and fails if one differs from what was maintained.
    pub fn verify(&mut self) -> Result<()> {
        self.reading(Draft::verify)
    }
}
