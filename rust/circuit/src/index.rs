//! An index by which reads may find the rows of a table or view.
//!
//! It is only a description: the store builds what a segment lacks when it is first searched, and
//! so no version of the rows can disagree with it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::ArrayRef;
use everview_expr::{Digest, Expr, Field, Result, Value, array_of, project};
use everview_store::{Batch, IndexKey, Relation, Workers};

/// Why an index exists.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum IndexKind {
    /// It is a table's primary key.
    PrimaryKey,
    /// A view's rows are grouped by its columns.
    GroupKey,
    /// It was created under this name. Such an index also serves its first columns, and ranges.
    Declared(String),
}

/// Some columns of a table or view, and the ways to search by them.
pub struct Index {
    kind: IndexKind,
    columns: Vec<Field>,
    /// Over `columns`, such that equal values are identical.
    parts: Vec<Expr>,
    /// The last is on all the columns, and each before it on one fewer. Only a declared index has several.
    hashed: Vec<Arc<IndexKey>>,
    /// Entry `i` is in order of column `i`, within the values of those before it.
    ordered: Vec<Arc<IndexKey>>,
    searches: AtomicU64,
    rows_found: AtomicU64,
}

impl Index {
    /// An index on the stored `columns`, of which there is at least one.
    pub fn new(kind: IndexKind, columns: Vec<Field>) -> Self {
        let names = Vec::from_iter(columns.iter().map(|column| column.name.clone()));
        let part = |(at, column): (usize, &Field)| Expr::column(at, column.ty.clone()).normalized();
        let parts = Vec::from_iter(columns.iter().enumerate().map(part));
        let fewest = if matches!(kind, IndexKind::Declared(_)) { 1 } else { parts.len() };
        let hashed = (fewest..=parts.len()).map(|len| IndexKey::new(&names, &[], &parts[..len]));
        let ordered = (0..parts.len()).filter(|_| matches!(kind, IndexKind::Declared(_)));
        let ordered =
            ordered.map(|at| IndexKey::ordered(&names, &[], &parts[..at], &parts[at], None));
        let (hashed, ordered) = (hashed.map(Arc::new).collect(), ordered.map(Arc::new).collect());
        let (searches, rows_found) = Default::default();
        Self { kind, columns, parts, hashed, ordered, searches, rows_found }
    }

    pub(crate) fn primary_key(rows: &Relation) -> Option<Self> {
        let columns = rows.unique_key().iter().flat_map(|part| Expr::columns_of([part]));
        let columns = Vec::from_iter(columns.map(|column| rows.fields()[column].clone()));
        (!columns.is_empty()).then(|| Self::new(IndexKind::PrimaryKey, columns))
    }

    /// Why it exists.
    pub fn kind(&self) -> &IndexKind {
        &self.kind
    }

    /// Its columns, in order.
    pub fn columns(&self) -> &[Field] {
        &self.columns
    }

    /// Whether no two rows agree on all its columns.
    pub fn is_unique(&self) -> bool {
        !self.is_declared()
    }

    pub(crate) fn is_declared(&self) -> bool {
        matches!(self.kind, IndexKind::Declared(_))
    }

    pub(crate) fn by_first(&self, columns: usize) -> Arc<IndexKey> {
        self.hashed[self.hashed.len() + columns - self.parts.len() - 1].clone()
    }

    pub(crate) fn in_order_after(&self, columns: usize) -> Arc<IndexKey> {
        self.ordered[columns].clone()
    }

    /// Names all that the store may have built for it.
    pub fn ids(&self) -> impl Iterator<Item = Digest> {
        self.hashed.iter().chain(&self.ordered).map(|key| key.id())
    }

    /// What the store searches by, for `count` values of each of the first columns.
    pub(crate) fn keys_of(&self, values: Vec<ArrayRef>, count: usize) -> Result<Vec<ArrayRef>> {
        let parts = &self.parts[..values.len()];
        if parts.iter().all(|part| part.as_column().is_some()) {
            return Ok(values);
        }
        Ok(project(parts, &values, count)?.0)
    }

    /// The rows that have one of `values` in each of its columns, NULL matching NULL.
    pub fn get(&self, rows: &Relation, values: &[Value], workers: Workers) -> Result<Batch> {
        let one = |(column, value): (&Field, _)| array_of(&column.ty, std::slice::from_ref(value));
        let keys = self.keys_of(self.columns.iter().zip(values).map(one).collect(), 1)?;
        let found = rows.lookup(&self.by_first(values.len()), true, workers)?.all(&keys, 1)?;
        let (_, found) = rows.gather(&found, rows.every_column())?;
        self.count_search(found.len());
        Ok(found)
    }

    /// Builds what `rows` lack of the index on all its columns, and of any other form of it that
    /// was built for `former` rows, so that no read pays for that.
    pub fn build(&self, rows: &Relation, former: &[Digest], workers: Workers) -> Result<()> {
        let whole = self.by_first(self.columns.len()).id();
        let is_due = |key: &&Arc<IndexKey>| {
            (self.is_declared() && key.id() == whole) || former.contains(&key.id())
        };
        let mut due = self.hashed.iter().chain(&self.ordered).filter(is_due);
        due.try_for_each(|key| rows.build_index(key, workers))
    }

    pub(crate) fn count_search(&self, rows_found: usize) {
        self.count_work(1, rows_found as u64);
    }

    /// Adds to its [`work`](Self::work).
    pub fn count_work(&self, searches: u64, rows_found: u64) {
        self.searches.fetch_add(searches, Ordering::Relaxed);
        self.rows_found.fetch_add(rows_found, Ordering::Relaxed);
    }

    /// The searches that it has answered in this process, and the rows that they found.
    pub fn work(&self) -> (u64, u64) {
        (self.searches.load(Ordering::Relaxed), self.rows_found.load(Ordering::Relaxed))
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            IndexKind::PrimaryKey => f.write_str("the primary key"),
            IndexKind::GroupKey => f.write_str("the group key"),
            IndexKind::Declared(name) => write!(f, "index {name}"),
        }
    }
}
