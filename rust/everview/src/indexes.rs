//! The indexes of tables and views: which exist, and creating and dropping them.
//!
//! The catalog holds only their definitions, so they are as transactional as it is.

use std::sync::{Arc, OnceLock};

use everview_circuit::{Index, IndexKind};
use everview_expr::{Digest, Error, Result};
use everview_plan::{JoinKind, Node, Plan};
use everview_store::BATCH_ROWS;

use crate::catalog::{Catalog, Entry, folded, stored_view};
use crate::draft::Draft;
use crate::sharded::{Indexing, Relation, build_indexes};
use crate::snapshot::Snapshot;

/// What `CREATE INDEX` said.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct IndexDefinition {
    pub name: String,
    /// Folded.
    pub columns: Vec<String>,
}

/// The indexes of one table or view.
#[derive(Clone, Default)]
pub(crate) struct Indexes {
    declared: Vec<IndexDefinition>,
    /// Those and the implicit one, worked out when first needed.
    all: OnceLock<Arc<[Arc<Index>]>>,
}

impl Indexes {
    pub fn new(declared: Vec<IndexDefinition>) -> Self {
        Self { declared, all: OnceLock::new() }
    }

    pub fn declared(&self) -> &[IndexDefinition] {
        &self.declared
    }
}

impl Entry {
    /// Every index that a read may search: its key's, if it has one, and then the declared ones.
    pub fn searchable(&self) -> &Arc<[Arc<Index>]> {
        self.indexes.all.get_or_init(|| {
            let key = match (&self.source.table, &self.view) {
                (Some(table), _) => Some((IndexKind::PrimaryKey, table.primary_key.clone())),
                (_, Some(view)) if view.is_materialized => {
                    group_key(&view.stored_query.plan).map(|key| (IndexKind::GroupKey, key))
                }
                _ => None,
            };
            let declared = self.indexes.declared.iter().filter_map(|index| {
                Some((IndexKind::Declared(index.name.clone()), self.positions(&index.columns)?))
            });
            let index = |(kind, columns): (_, Vec<usize>)| {
                let columns = columns.into_iter().map(|at| self.stored[at].clone());
                Arc::new(Index::new(kind, columns.collect()))
            };
            key.into_iter().filter(|(_, key)| !key.is_empty()).chain(declared).map(index).collect()
        })
    }

    fn positions(&self, columns: &[String]) -> Option<Vec<usize>> {
        columns.iter().map(|name| self.stored.iter().position(|it| it.name == *name)).collect()
    }
}

/// The output columns that are the keys of the aggregate whose groups are the rows of `plan`.
fn group_key(mut plan: &Plan) -> Option<Vec<usize>> {
    let mut origins = Vec::from_iter((0..plan.width()).map(Some));
    loop {
        plan = match plan.node() {
            Node::Map { input, project, .. } => {
                origins.iter_mut().for_each(|at| *at = at.and_then(|at| project[at].as_column()));
                input
            }
            Node::TopK { input, .. }
            | Node::Window { input, .. }
            | Node::OuterJoin { kind: JoinKind::Semi | JoinKind::Anti, left: input, .. } => {
                origins.iter_mut().for_each(|at| *at = at.filter(|&at| at < input.width()));
                input
            }
            Node::Aggregate { keys, .. } => {
                let output = |key| origins.iter().position(|&origin| origin == Some(key));
                let mut key = (0..keys.len()).map(output).collect::<Option<Vec<_>>>()?;
                key.sort_unstable();
                return Some(key);
            }
            _ => return None,
        }
    }
}

impl Catalog {
    /// The indexes of what `plan` reads, under the names that it reads them by.
    pub fn indexes_for(&self, plan: &Plan) -> Vec<(String, Arc<[Arc<Index>]>)> {
        let indexes = |plan: &Plan| {
            let Node::Scan { name, .. } = plan.node() else { return None };
            let entry = self.stored_as(stored_view(name).unwrap_or(name))?;
            Some((name.clone(), entry.searchable().clone()))
        };
        plan.subplans().into_iter().filter_map(indexes).collect()
    }

    /// Names all that the store may have built for the indexes of `key`.
    pub fn index_ids(&self, key: &str) -> Vec<Digest> {
        let indexes = self.stored_as(key).into_iter().flat_map(|entry| entry.searchable().iter());
        indexes.flat_map(|index| index.ids()).collect()
    }

    fn declared_indexes(&self) -> impl Iterator<Item = (&Arc<Entry>, &IndexDefinition)> {
        self.entries().flat_map(|entry| entry.indexes.declared.iter().map(move |it| (entry, it)))
    }

    fn index_named(&self, name: &str) -> Option<(&Arc<Entry>, &IndexDefinition)> {
        self.declared_indexes().find(|(_, index)| folded(&index.name) == folded(name))
    }
}

impl Draft {
    /// Creates an index on some `columns` of the table or materialized view `on`.
    pub fn create_index(
        &mut self,
        name: Option<&str>,
        on: &str,
        columns: &[String],
        if_not_exists: bool,
    ) -> Result<()> {
        let catalog = self.snapshot.catalog.clone();
        let (entry, columns) =
            (catalog.get(on)?, Vec::from_iter(columns.iter().map(|c| folded(c))));
        if entry.view.is_some() {
            entry.as_materialized()?;
        }
        let name = match name {
            Some("") => return Err(Error::plan("a name cannot be empty")),
            Some(name) if catalog.index_named(name).is_none() => name.to_owned(),
            Some(_) if if_not_exists => return Ok(()),
            Some(name) => return Err(Error::plan(format!("index \"{name}\" already exists"))),
            // With no name there is nothing to tell it from its twin, so a script can run again.
            None if entry.indexes.declared.iter().any(|it| it.columns == columns) => return Ok(()),
            None => {
                let mut name = format!("{}_{}_idx", entry.key, columns.join("_"));
                while catalog.index_named(&name).is_some() {
                    name.push('1');
                }
                name
            }
        };
        let declared = [entry.indexes.declared(), &[IndexDefinition { name, columns }]].concat();
        self.declare_indexes(entry, declared);
        self.build_indexes(&entry.key)
    }

    /// Drops the indexes `names`.
    pub fn drop_indexes(&mut self, names: &[String], if_exists: bool) -> Result<()> {
        for name in names {
            let catalog = self.snapshot.catalog.clone();
            match catalog.index_named(name) {
                Some((entry, index)) => {
                    let others = entry.indexes.declared.iter().filter(|other| *other != index);
                    self.declare_indexes(entry, others.cloned().collect());
                    self.snapshot.free_unused_indexes(&entry.key)?;
                }
                None if if_exists => {}
                None => {
                    let known = catalog.declared_indexes().map(|(_, index)| &*index.name);
                    let error = Error::plan(format!("no index named \"{name}\""));
                    return Err(error.suggesting(name, known));
                }
            }
        }
        Ok(())
    }

    /// Puts `entry` in the catalog, with those indexes of any former one whose columns it has.
    pub fn define(&mut self, mut entry: Entry) {
        let former = self.snapshot.catalog.find(&entry.key);
        let declared = former.iter().flat_map(|former| &former.indexes.declared);
        let lasting = declared.filter(|index| entry.positions(&index.columns).is_some());
        entry.indexes = Indexes::new(lasting.cloned().collect());
        self.snapshot.catalog.insert(entry);
        self.is_changed = true;
    }

    fn declare_indexes(&mut self, entry: &Entry, declared: Vec<IndexDefinition>) {
        self.replace_entry(entry, Entry { indexes: Indexes::new(declared), ..entry.clone() });
    }

    /// Puts `new` in the place of `old`, with the indexes that it states instead of inherited ones.
    pub fn replace_entry(&mut self, old: &Entry, new: Entry) {
        self.snapshot.catalog.remove(&old.key);
        self.snapshot.catalog.insert(new);
        self.is_changed = true;
    }

    /// Builds what the declared indexes of `key` lack.
    pub fn build_indexes(&self, key: &str) -> Result<()> {
        build_indexes(Vec::from_iter(self.indexing(key, None)), self.workers)
    }

    fn indexing(&self, key: &str, former: Option<Relation>) -> Option<Indexing<'_>> {
        let indexes = self.snapshot.catalog.stored_as(key)?.searchable();
        Some(Indexing { rows: self.held_rows(key)?, indexes, former })
    }

    /// The rows of `key` with no work done. A view that fails has none to search.
    fn held_rows(&self, key: &str) -> Option<Relation> {
        let pending = self.pending_tables().find(|(name, _)| *name == key);
        pending.map(|(_, rows)| rows.clone()).or_else(|| self.snapshot.stored_rows(key).ok())
    }

    /// Indexes the rows that large changes have brought, so that the next read need not.
    pub fn index_large_changes(&self, previous: &Snapshot) -> Result<()> {
        let large = self.changes.iter().filter(|(_, change)| change.entries() > BATCH_ROWS);
        let all = large.filter_map(|(key, _)| self.indexing(key, previous.stored_rows(key).ok()));
        build_indexes(all.collect(), self.workers)
    }
}

#[cfg(test)]
mod tests {
    use crate::{Database, Options, Parameters};

    #[test]
    fn views_that_join_on_the_same_key_share_one_index() {
        let database = Database::open(Options::default()).unwrap();
        let index_bytes_after = |text: &str| {
            database.connect().sql(text, &Parameters::None).unwrap();
            database
                .draft()
                .unwrap()
                .table_rows("big")
                .unwrap()
                .local()
                .unwrap()
                .index_bytes(|_| true)
        };
        let none = index_bytes_after(
            "CREATE TABLE big AS SELECT i // 2 AS k, i AS x, -i AS y FROM range(5000) r(i);
             CREATE TABLE a AS SELECT 1::BIGINT AS k;
             CREATE TABLE b AS SELECT 2::BIGINT AS k",
        );
        let one =
            index_bytes_after("CREATE MATERIALIZED VIEW v AS SELECT x FROM a JOIN big USING (k)");
        assert!(none == 0 && one > 0);
        for sharing in [
            "CREATE MATERIALIZED VIEW w AS SELECT sum(y) FROM big JOIN b USING (k)",
            "INSERT INTO a VALUES (3); INSERT INTO b VALUES (4)",
            "DROP VIEW v",
            "CREATE INDEX i ON big (k)",
            "DROP VIEW w",
        ] {
            assert_eq!(index_bytes_after(sharing), one, "{sharing}");
        }
        let other_key = "CREATE MATERIALIZED VIEW u AS SELECT y FROM a JOIN big ON a.k = x";
        assert!(index_bytes_after(other_key) > one);
        assert_eq!(index_bytes_after("DROP VIEW u; DROP INDEX i"), 0);
    }
}
