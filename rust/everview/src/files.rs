//! Data files in queries. The host language reads and writes them.
//!
//! Binding asks it for a file's columns, and scans them under a name that users cannot spell and
//! that says how to read the file. Each run of the query reads the columns that it uses afresh.

use std::sync::{Arc, OnceLock};

use arrow_schema::SchemaRef;
use everview_expr::{Error, Field, Result};
use everview_plan::{ColumnDefinition, Node, Plan, Query, TableDefinition};
use everview_store::{Relation, Workers};

use crate::catalog::stored_fields;
use crate::tables::input::field_of;
use crate::{Connection, Input, Intake};

/// Before what the host needs in order to read some files, names their rows.
const FILE: &str = "FILE ";

static HOST: OnceLock<&dyn FileHost> = OnceLock::new();

/// What reads and writes data files. `arguments` are a JSON object.
pub trait FileHost: Sync {
    /// The `source` by which to read the files later, and their columns.
    fn describe(&self, arguments: &str) -> Result<(String, SchemaRef)>;

    /// If several readers can each take a share of `source` and skip the rest, a source that names
    /// the same files to all of them.
    fn shareable(&self, source: &str) -> Result<Option<String>>;

    /// The columns of `source` that `table` has. A `share` is a reader's rank and the number of
    /// readers. In order of rank, the shares are the rows in their order.
    fn read(
        &self,
        source: &str,
        share: Option<(usize, usize)>,
        table: Arc<TableDefinition>,
        intake: Intake,
    ) -> Result<Input>;

    /// Writes the rows of `query`, or of one made from it, and gives their number.
    fn write(&self, arguments: &str, query: Query, connection: &mut Connection) -> Result<u64>;
}

/// Lets all databases of this process use files. The first call counts.
pub fn supply_files(host: &'static dyn FileHost) {
    HOST.get_or_init(|| host);
}

pub(crate) fn host() -> Result<&'static dyn FileHost> {
    HOST.get().copied().ok_or_else(|| {
        Error::plan("only the Python package reads and writes data files")
            .with_hint("Read the file into Arrow batches, and write those to a table.")
    })
}

/// The source that a scan of `name` reads, if it reads files.
pub(crate) fn scanned_files(name: &str) -> Option<&str> {
    name.strip_prefix(FILE)
}

/// A query for all the rows of the files that `arguments` name.
pub fn scan_files(arguments: &str) -> Result<Query> {
    let (source, schema) = host()?.describe(arguments)?;
    let fields = schema.fields().iter().map(|field| field_of(field)).collect::<Result<Vec<_>>>()?;
    let scan = Node::Scan { name: format!("{FILE}{source}"), columns: stored_fields(&fields) };
    let names = fields.into_iter().map(|field| field.name).collect();
    Ok(Query { plan: Plan::new(scan), names, order: Vec::new() })
}

/// The columns `used` of a `share` of `source`, which move to temporary files past the memory limit.
pub(crate) fn rows(
    source: &str,
    share: Option<(usize, usize)>,
    used: Vec<Field>,
    workers: Workers,
) -> Result<Relation> {
    let column = |field| ColumnDefinition { field, not_null: false, default: None };
    let columns = used.iter().cloned().map(column).collect();
    let table = Arc::new(TableDefinition { columns, primary_key: Vec::new(), retention: None });
    let input = host()?.read(source, share, table.clone(), Intake(workers))?;
    let rows = input.as_rows_of(&table, workers)?;
    drop(input);
    let mut relation = Relation::new(used, Vec::new());
    relation.extend(rows.gathered()?, workers).map(|()| relation)
}
