//! The tables and views by name.

use std::sync::Arc;
use std::time::Duration;

use arrow_schema::SchemaRef;
use everview_expr::{Digest, Error, Field, Result, Type, UserFunction};
use everview_plan::{FILES, Node, Plan, Query, Source, TableDefinition, builder, canonicalize};
use foldhash::{HashMap, HashSet};
use imbl::ordmap::DiffItem;
use parking_lot::Mutex;
use recursive::recursive;

use crate::data::{WEIGHT, schema_of};
use crate::files::{scan_files, scanned_files};
use crate::functions::Registered;
use crate::indexes::Indexes;
use crate::read::listings::{Listing, show_create};
use crate::staging::{Replacements, diffed_replacement};
use crate::{Defined, Refresh, ViewOptions};

const MOST_ENTRIES: usize = 50_000;

/// Before a view's key, names its rows as last refreshed.
const STORED: &str = "STORED ";

/// The view whose stored rows a scan of `name` reads, if it does.
pub(crate) fn stored_view(name: &str) -> Option<&str> {
    name.strip_prefix(STORED)
}

/// A name as it is looked up and stored.
pub(crate) fn folded(name: &str) -> String {
    name.to_lowercase()
}

/// `fields` under the names that they are stored by.
pub(crate) fn stored_fields<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Vec<Field> {
    fields.into_iter().map(|field| Field::new(folded(&field.name), field.ty.clone())).collect()
}

#[derive(Clone)]
pub(crate) struct Entry {
    /// Lasts through redefinition and renaming, but not through a drop. It is 0 until defined.
    pub id: u64,
    /// The folded name.
    pub key: Arc<str>,
    pub source: Source,
    /// The visible columns under folded names, then one for each sort key of a view.
    pub stored: Vec<Field>,
    pub view: Option<View>,
    pub indexes: Indexes,
}

#[derive(Clone)]
pub(crate) struct View {
    /// If not, it has no rows of its own: its query takes its place wherever it is read.
    pub is_materialized: bool,
    pub options: ViewOptions,
    /// As the builder gave it, before any rewrite.
    pub written: Query,
    /// Canonical.
    pub definition: Query,
    /// The same, with the stored columns.
    pub stored_query: Query,
    /// The tables and views that it reads, with the columns that it uses.
    pub reads: Vec<(String, Vec<Field>)>,
    /// The visible columns, then `_weight`.
    pub change_schema: SchemaRef,
    /// Outside the versioned state, because defining a view again unchanged makes no commit.
    pub last_defined: Arc<Mutex<Defined>>,
    /// Why the last refresh failed, which made no commit either.
    pub refresh_error: Arc<Mutex<Option<String>>>,
    /// Why the clock that it follows is stopped.
    pub clock_error: Arc<Mutex<Option<String>>>,
}

impl Entry {
    pub fn of_table(name: &str, definition: TableDefinition) -> Self {
        let fields = Vec::from_iter(definition.columns.iter().map(|column| column.field.clone()));
        let (stored, table) = (stored_fields(&fields), Some(Arc::new(definition)));
        let source = Source { name: name.to_owned(), fields: fields.into(), table };
        Self {
            id: 0,
            key: folded(name).into(),
            source,
            stored,
            view: None,
            indexes: Indexes::default(),
        }
    }

    /// The view `name`, whose query is `written`.
    pub fn of_view(
        name: &str,
        written: &Query,
        is_materialized: bool,
        options: &ViewOptions,
    ) -> Result<Self> {
        // Also for a new one, so that nothing is ever stored that an opening would refuse.
        written.require_well_formed()?;
        if options.refresh == Refresh::Every(Duration::ZERO) {
            return Err(Error::plan("the interval of a refresh cannot be zero"));
        }
        let written = written.captured()?;
        let definition = written.as_definition()?;
        let fields = definition.fields();
        let mut stored = stored_fields(&fields);
        let (stored_query, sort_columns) = definition.with_sort_columns();
        for (name, key) in sort_columns.iter().zip(&stored_query.order) {
            // The name tells how it sorts, so a query that rests on the order notices a change.
            let direction = if key.descending { " DESC" } else { "" };
            let nulls = if key.nulls_first { " NULLS FIRST" } else { "" };
            let name = format!("{name} OF {}{direction}{nulls}", sort_columns.len());
            stored.push(Field::new(name, stored_query.plan.types()[key.column].clone()));
        }
        let view = View {
            is_materialized,
            options: ViewOptions { cascade: false, ..options.clone() },
            written,
            reads: definition.plan.sources(),
            definition,
            stored_query,
            change_schema: schema_of(&[&fields[..], &[Field::new(WEIGHT, Type::Int64)]].concat()),
            last_defined: Arc::new(Mutex::new(Defined::created())),
            refresh_error: Arc::default(),
            clock_error: Arc::default(),
        };
        let source = Source { name: name.to_owned(), fields: fields.into(), table: None };
        Ok(Self {
            id: 0,
            key: folded(name).into(),
            source,
            stored,
            view: Some(view),
            indexes: Indexes::default(),
        })
    }

    /// The key of each table and view that it reads, beside its own.
    fn reads(&self) -> impl Iterator<Item = (Arc<str>, Arc<str>)> {
        let reads = self.view.iter().flat_map(|view| &view.reads);
        reads.map(|(read, _)| (read.as_str().into(), self.key.clone()))
    }

    pub fn kind(&self) -> &'static str {
        if self.view.is_some() { "view" } else { "table" }
    }

    pub fn as_view(&self) -> Result<&View> {
        self.view
            .as_ref()
            .ok_or_else(|| Error::plan(format!("\"{}\" is a table, not a view", self.source.name)))
    }

    pub fn as_materialized(&self) -> Result<&View> {
        let plain = || Error::plan(format!("view \"{}\" is not materialized", self.source.name));
        self.as_view().and_then(|view| view.is_materialized.then_some(view).ok_or_else(plain))
    }

    pub fn as_table(&self) -> Result<&Arc<TableDefinition>> {
        let not_a_table =
            || Error::plan(format!("\"{}\" is a view, not a table", self.source.name));
        self.source.table.as_ref().ok_or_else(not_a_table)
    }

    /// All its rows, in a view's order.
    pub fn scan(&self) -> Query {
        self.scan_of(self.key.to_string())
    }

    /// All the rows of the source `name`, which has the columns of this one.
    fn scan_of(&self, name: String) -> Query {
        let plan = Plan::new(Node::Scan { name, columns: self.stored.clone() });
        let names = self.source.fields.iter().map(|field| field.name.clone()).collect();
        let order = self.view.as_ref().map(|view| view.stored_query.order.clone());
        Query { plan, names, order: order.unwrap_or_default() }
    }
}

/// The first of `used` that `stored` does not have with that type.
pub(crate) fn first_missing<'a>(used: &'a [Field], stored: &[Field]) -> Option<&'a Field> {
    let stored: HashSet<_> = stored.iter().map(|field| (&field.name, &field.ty)).collect();
    used.iter().find(|field| !stored.contains(&(&field.name, &field.ty)))
}

/// Whether `stored` holds a sort key of a view. No other stored name has capitals.
pub(crate) fn is_sort_column(stored: &Field) -> bool {
    stored.name.starts_with("ORDER ")
}

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    entries: imbl::OrdMap<Arc<str>, Arc<Entry>>,
    /// These follow from the entries, and spare a definition a walk over them all.
    keys_by_id: imbl::OrdMap<u64, Arc<str>>,
    tables: imbl::OrdSet<Arc<str>>,
    /// The key of something that is read, and that of a view which reads it.
    reads: imbl::OrdSet<(Arc<str>, Arc<str>)>,
    pub replacements: Replacements,
    pub registered: Registered,
}

impl Catalog {
    pub fn find(&self, name: &str) -> Option<&Arc<Entry>> {
        self.entries.get(name).or_else(|| self.entries.get(&*folded(name)))
    }

    /// Every entry, and then what each replacement would put in the place of one.
    pub fn entries_and_staged(&self) -> impl Iterator<Item = &Entry> {
        let staged = self.replacements.values().map(|replacement| replacement.entry());
        self.entries().map(|entry| &**entry).chain(staged)
    }

    /// The table or materialized view that a plan's scan of `key` reads, unless that is hidden.
    pub fn stored_as(&self, key: &str) -> Option<&Arc<Entry>> {
        self.entries
            .get(key)
            .filter(|entry| entry.view.as_ref().is_none_or(|view| view.is_materialized))
    }

    /// What `entry`, of another version, is in this one, unless it has been dropped.
    pub fn same_as(&self, entry: &Entry) -> Option<&Arc<Entry>> {
        let is_it = |other: &&Arc<Entry>| other.id == entry.id;
        let renamed = || self.entries.get(self.keys_by_id.get(&entry.id)?);
        self.entries.get(&entry.key).filter(is_it).or_else(renamed)
    }

    /// Its tables and materialized views that `later` no longer has.
    pub fn dropped_in<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = &'a Arc<Entry>> {
        self.keys_by_id.diff(&later.keys_by_id).filter_map(|difference| match difference {
            DiffItem::Remove(_, key) => self.stored_as(key),
            _ => None,
        })
    }

    pub fn get(&self, name: &str) -> Result<&Arc<Entry>> {
        self.find(name).ok_or_else(|| {
            let names = self.entries().map(|entry| &*entry.source.name);
            Error::plan(format!("no table or view named \"{name}\"")).suggesting(name, names)
        })
    }

    /// Whether a statement that creates `name` has anything to do.
    pub fn should_define(&self, name: &str, replace: bool, if_not_exists: bool) -> Result<bool> {
        match self.find(name) {
            _ if name.is_empty() => Err(Error::plan("a name cannot be empty")),
            _ if replace && if_not_exists => {
                Err(Error::plan("cannot both replace and keep what exists"))
            }
            None if self.entries.len() >= MOST_ENTRIES => Err(Error::limit(format!(
                "a database cannot have more than {MOST_ENTRIES} tables and views"
            ))),
            Some(_) if if_not_exists => Ok(false),
            Some(entry) if !replace => {
                Err(Error::plan(format!("{} \"{name}\" already exists", entry.kind())))
            }
            _ => Ok(true),
        }
    }

    /// Whether this is known to be the very same version.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.entries.ptr_eq(&other.entries) && self.replacements.ptr_eq(&other.replacements)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.values()
    }

    pub fn insert(&mut self, entry: impl Into<Arc<Entry>>) {
        let entry = entry.into();
        self.remove(&entry.key);
        self.keys_by_id.insert(entry.id, entry.key.clone());
        self.tables.extend(entry.view.is_none().then(|| entry.key.clone()));
        self.reads.extend(entry.reads());
        self.entries.insert(entry.key.clone(), entry);
    }

    pub fn remove(&mut self, key: &str) {
        let Some(entry) = self.entries.remove(key) else { return };
        if self.keys_by_id.get(&entry.id) == Some(&entry.key) {
            self.keys_by_id.remove(&entry.id);
        }
        self.tables.remove(key);
        entry.reads().for_each(|read| _ = self.reads.remove(&read));
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.tables.iter().map(|key| &self.entries[key])
    }

    /// The views that read `key`, each with the columns that it uses.
    pub fn readers<'a>(
        &'a self,
        key: &'a str,
    ) -> impl Iterator<Item = (&'a Arc<Entry>, &'a [Field])> {
        let reads = self.reads.range((Arc::from(key), Arc::from(""))..);
        reads.take_while(move |(read, _)| **read == *key).filter_map(move |(_, reader)| {
            let entry = &self.entries[reader];
            let (_, used) = entry.view.as_ref()?.reads.iter().find(|(name, _)| name == key)?;
            Some((entry, &used[..]))
        })
    }

    /// A canonical `plan` with each plain view that it reads replaced by that view's query.
    pub fn inlined(&self, plan: &Plan) -> Result<Plan> {
        match self.inline(plan, &mut HashMap::default())? {
            same if same.digest() == plan.digest() => Ok(plan.clone()),
            inlined => canonicalize(&inlined),
        }
    }

    /// `done` holds the result for each subplan so far, as a view may be read along many paths.
    #[recursive]
    fn inline(&self, plan: &Plan, done: &mut HashMap<Digest, Plan>) -> Result<Plan> {
        if let Some(known) = done.get(&plan.digest()) {
            return Ok(known.clone());
        }
        for subplan in plan.subplans() {
            let mut inlined = subplan.map_inputs(|input| done[&input.digest()].clone());
            if let Node::Scan { name, columns } = subplan.node()
                && let Some(Entry { view: Some(view), stored, .. }) =
                    self.entries.get(&**name).map(|e| &**e)
                && !view.is_materialized
            {
                let rows = self.inline(&view.stored_query.plan, done)?;
                let positions =
                    columns.iter().filter_map(|used| stored.iter().position(|c| c == used));
                inlined =
                    builder::project(rows.clone(), positions.map(|at| rows.column(at)).collect())?;
            }
            done.insert(subplan.digest(), inlined);
        }
        Ok(done[&plan.digest()].clone())
    }

    /// Fails unless all that a query `reads` is still there: it may have been built long ago.
    pub fn require(&self, reads: &[(String, Vec<Field>)]) -> Result<()> {
        for (name, used) in reads {
            if Listing::scanned_as(name).is_some() || scanned_files(name).is_some() {
                continue;
            }
            if let Some(replacement) = diffed_replacement(name) {
                self.replacement(replacement)?.require_diff_columns(used)?;
                continue;
            }
            let entry = self.get(stored_view(name).unwrap_or(name))?;
            if let Some(missing) = first_missing(used, &entry.stored) {
                let lost = match is_sort_column(missing) {
                    true => "is not ordered in the same way".to_owned(),
                    false => format!("has no {} column \"{}\"", missing.ty, missing.name),
                };
                let (kind, name) = (entry.kind(), &entry.source.name);
                let error = Error::plan(format!("{kind} \"{name}\" {lost} any more"));
                return Err(error.with_hint(
                    "It was redefined after this query was built. Build the query again.",
                ));
            }
        }
        Ok(())
    }
}

impl everview_plan::Catalog for Catalog {
    fn source(&self, name: &str) -> Result<Source> {
        Ok(self.get(name)?.source.clone())
    }

    fn query(&self, name: &str) -> Result<Query> {
        Ok(self.get(name)?.scan())
    }

    fn function(&self, name: &str) -> Option<UserFunction> {
        self.registered.find(name)
    }

    fn table_function(&self, function: &str, argument: Option<&str>) -> Result<Query> {
        match (function, argument) {
            ("stored", Some(view)) => {
                let entry = self.get(view)?;
                entry.as_materialized()?;
                Ok(entry.scan_of(format!("{STORED}{}", entry.key)))
            }
            (FILES, Some(arguments)) => scan_files(arguments),
            ("replacement_diff", Some(name)) => self.replacement(name)?.diff(),
            ("SHOW CREATE MATERIALIZED VIEW", Some(view)) => show_create(self.get(view)?),
            _ => {
                Listing::of(function).map(Listing::scan).ok_or_else(|| Error::unsupported(function))
            }
        }
    }
}
