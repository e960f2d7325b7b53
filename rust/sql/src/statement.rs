//! Statements with their names resolved and their queries planned.
//!
//! A row's *identity* is its primary key or, in a table with no key, all its columns.

use everview_expr::{Expr, Type, Value};
use everview_plan::{ColumnDefinition, Plan, Query, SortKey, TableDefinition};

/// What the database is asked to do.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Statement {
    /// A query, which is not run until it is read.
    Query(Query),
    /// `EXPLAIN [ANALYZE]`.
    Explain { query: Query, analyze: bool },
    /// `CREATE TABLE`. With `AS`, `rows` has the table's columns.
    CreateTable {
        name: String,
        definition: TableDefinition,
        rows: Option<Plan>,
        replace: bool,
        if_not_exists: bool,
    },
    /// `CREATE MATERIALIZED VIEW`. `options` are those of `WITH (…)`, with lowercase keys.
    /// `text` is the query as written, with literals for its parameters.
    CreateMaterializedView {
        name: String,
        query: Query,
        text: String,
        options: Vec<(String, String)>,
        replace: bool,
        if_not_exists: bool,
    },
    /// `CREATE VIEW`, which stores a query and no rows.
    CreateView { name: String, query: Query, replace: bool, if_not_exists: bool },
    /// `REFRESH MATERIALIZED VIEW`.
    Refresh { name: String },
    /// `ALTER MATERIALIZED VIEW … SET`, with lowercase keys.
    AlterView { name: String, options: Vec<(String, String)> },
    /// `CREATE REPLACEMENT`, with its query's `text`, in which parameters have become literals.
    CreateReplacement {
        name: String,
        view: String,
        query: Query,
        text: String,
        options: Vec<(String, String)>,
    },
    /// `ALTER MATERIALIZED VIEW … APPLY REPLACEMENT`.
    ApplyReplacement { view: String, replacement: String },
    /// `DROP REPLACEMENT`.
    DropReplacement { name: String, if_exists: bool },
    /// `SHOW CREATE REPLACEMENT`. Every other `SHOW` is a query.
    ShowCreateReplacement { name: String },
    /// `CREATE INDEX`, `on` a table or view.
    CreateIndex { name: Option<String>, on: String, columns: Vec<String>, if_not_exists: bool },
    /// `DROP INDEX`.
    DropIndex { names: Vec<String>, if_exists: bool },
    /// `ALTER TABLE`.
    AlterTable { name: String, if_exists: bool, changes: Vec<Alteration> },
    /// `DROP` of tables or views.
    Drop { kind: ObjectKind, names: Vec<String>, if_exists: bool, cascade: bool },
    /// `INSERT`. `rows` has all the table's columns, in its order and types, and then those that
    /// they are to be taken in the `order` of.
    Insert { table: String, rows: Plan, order: Vec<SortKey>, conflict: Conflict },
    /// `UPDATE`. `rows` has the identity of each row to change, then all its new columns.
    Update { table: String, rows: Plan },
    /// `DELETE` and `TRUNCATE`. `rows` has the identity of each row to remove.
    Delete { table: String, rows: Plan },
    /// `COPY … TO`, with the path and the options as a JSON object.
    CopyTo { query: Query, arguments: String },
    /// `BEGIN`.
    Begin { read_only: bool },
    /// `COMMIT`.
    Commit,
    /// `ROLLBACK`.
    Rollback,
    /// `SAVEPOINT name`.
    Savepoint(String),
    /// `ROLLBACK TO name`.
    RollbackTo(String),
    /// `RELEASE name`.
    Release(String),
}

/// One change to a table's definition.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Alteration {
    /// `ADD COLUMN`. The rows that exist take its default.
    AddColumn { column: ColumnDefinition, if_not_exists: bool },
    /// `DROP COLUMN` and, if `cascade`, the views and indexes that use it.
    DropColumn { name: String, if_exists: bool, cascade: bool },
    /// `RENAME COLUMN`.
    RenameColumn { from: String, to: String },
    /// `RENAME TO`.
    RenameTable { to: String },
}

/// What a `DROP` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    /// A table.
    Table,
    /// A materialized view.
    MaterializedView,
    /// A view, whether or not it is materialized.
    View,
}

/// What an insert does with a row whose primary key is taken.
#[derive(Clone, Debug)]
pub enum Conflict {
    /// Fails the statement.
    Fail,
    /// Skips the row.
    Ignore,
    /// Changes the stored row. Expressions read the stored row's columns, then the new row's.
    Update {
        /// All the columns of the row to store.
        row: Vec<Expr>,
        /// The stored row is left alone unless all of these are true.
        filter: Vec<Expr>,
    },
}

/// The values of a statement's placeholders.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Parameters {
    /// There are none.
    #[default]
    None,
    /// For `?` and `$1`.
    Positional(Vec<(Value, Type)>),
    /// For `$name`.
    Named(Vec<(String, (Value, Type))>),
}
