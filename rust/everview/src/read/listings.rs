//! What the database says of itself: `everview_views()`, `everview_operators()` and `SHOW`.
//!
//! A listing is scanned under a name that users cannot spell, and made when it is read.

use std::collections::BTreeMap;
use std::sync::Arc;

use everview_circuit::{IndexKind, OperatorSummary};
use everview_expr::{Field, Result, Type, Value, array_of};
use everview_plan::{Node, Plan, Query, SortKey, print};
use everview_sql::quoted;
use everview_store::{Batch, Workers};

use crate::catalog::{Catalog, Entry, View};
use crate::draft::Draft;
use crate::sharded::Relation;
use crate::staging::Replacement;
use crate::{ReplacementStatus, ViewOptions};

/// Before a function's name, names its rows.
const LISTING: &str = "LISTING ";

type Rows = Vec<Vec<Value>>;

pub(crate) struct Listing {
    function: &'static str,
    columns: &'static [(&'static str, Kind)],
    rows: fn(&mut Draft) -> Result<Rows>,
}

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Texts,
    Count,
    Fraction,
    Flag,
}

const LISTINGS: &[Listing] = {
    use Kind::{Count, Flag, Fraction, Text, Texts};
    &[
        Listing {
            function: "everview_views",
            columns: &[
                ("name", Text),
                ("refresh", Text),
                ("on_error", Text),
                ("version", Count),
                ("pending_rows", Count),
                ("rows", Count),
                ("state_bytes", Count),
                ("rows_processed", Count),
                ("error", Text),
                ("plan_hash", Text),
                ("reads", Texts),
                ("sql", Text),
            ],
            rows: views,
        },
        Listing {
            function: "everview_operators",
            columns: &[
                ("views", Texts),
                ("operator", Text),
                ("id", Text),
                ("rows_processed", Count),
                ("state_bytes", Count),
                ("notes", Text),
            ],
            rows: operators,
        },
        Listing {
            function: "everview_replacements",
            columns: &[
                ("name", Text),
                ("view", Text),
                ("state", Text),
                ("progress", Fraction),
                ("auto_apply", Flag),
                ("pending_rows", Count),
                ("rows", Count),
                ("old_rows", Count),
                ("state_bytes", Count),
                ("old_state_bytes", Count),
                ("rows_added", Count),
                ("rows_removed", Count),
                ("diff_bytes", Count),
                ("error", Text),
            ],
            rows: replacements,
        },
        Listing {
            function: "SHOW MATERIALIZED VIEWS",
            columns: &[("name", Text), ("refresh", Text), ("on_error", Text)],
            rows: |draft| Ok(materialized(&draft.snapshot.catalog).map(name_and_options).collect()),
        },
        Listing {
            function: "SHOW TABLES",
            columns: &[("name", Text)],
            rows: |draft| {
                Ok(entries(&draft.snapshot.catalog).map(|it| vec![text(&it.source.name)]).collect())
            },
        },
        Listing {
            function: "SHOW ALL TABLES",
            columns: &[
                ("database", Text),
                ("schema", Text),
                ("name", Text),
                ("column_names", Texts),
                ("column_types", Texts),
                ("temporary", Flag),
            ],
            rows: |draft| Ok(entries(&draft.snapshot.catalog).map(with_columns).collect()),
        },
        Listing {
            function: "SHOW INDEXES",
            columns: &[
                ("source", Text),
                ("name", Text),
                ("kind", Text),
                ("columns", Texts),
                ("searches", Count),
                ("rows_found", Count),
            ],
            rows: |draft| Ok(entries(&draft.snapshot.catalog).flat_map(indexes).collect()),
        },
    ]
};

impl Listing {
    /// The listing that a scan of `name` reads, if it reads one.
    pub fn scanned_as(name: &str) -> Option<&'static Self> {
        Self::of(name.strip_prefix(LISTING)?)
    }

    pub fn of(function: &str) -> Option<&'static Self> {
        LISTINGS.iter().find(|listing| listing.function == function)
    }

    pub fn function(&self) -> &'static str {
        self.function
    }

    fn fields(&self) -> Vec<Field> {
        let ty = |kind| match kind {
            Kind::Text => Type::Text,
            Kind::Texts => Type::list(Type::Text),
            Kind::Count => Type::Int64,
            Kind::Fraction => Type::Float64,
            Kind::Flag => Type::Bool,
        };
        self.columns.iter().map(|&(name, kind)| Field::new(name, ty(kind))).collect()
    }

    /// A query for all its rows, in the order of their columns.
    pub fn scan(&self) -> Query {
        let name = format!("{LISTING}{}", self.function);
        Query {
            plan: Plan::new(Node::Scan { name, columns: self.fields() }),
            names: self.columns.iter().map(|(name, _)| (*name).to_owned()).collect(),
            order: vec![SortKey::ascending(0)],
        }
    }

    /// Its rows as `draft` sees them.
    pub fn rows(&self, draft: &mut Draft) -> Result<Relation> {
        let (rows, fields) = ((self.rows)(draft)?, self.fields());
        let column = |(at, field): (usize, &Field)| {
            array_of(&field.ty, &Vec::from_iter(rows.iter().map(|row| row[at].clone())))
        };
        let rows = Batch::ones(fields.iter().enumerate().map(column).collect(), rows.len());
        Relation::new(fields).holding(rows.into(), Workers::ONE)
    }
}

fn text(text: impl AsRef<str>) -> Value {
    Value::Text(text.as_ref().into())
}

fn texts(items: impl IntoIterator<Item = impl AsRef<str>>) -> Value {
    Value::List(items.into_iter().map(text).collect())
}

fn count(number: u64) -> Value {
    Value::Int(number.min(i64::MAX as u64).into())
}

fn entries(catalog: &Catalog) -> impl Iterator<Item = &Entry> {
    catalog.entries().map(|entry| &**entry)
}

fn materialized(catalog: &Catalog) -> impl Iterator<Item = &Entry> {
    entries(catalog).filter(|entry| entry.as_materialized().is_ok())
}

fn name_and_options(entry: &Entry) -> Vec<Value> {
    let settings = entry.view.iter().flat_map(|view| view.options.settings());
    [text(&entry.source.name)].into_iter().chain(settings.map(|(_, value)| text(value))).collect()
}

fn with_columns(entry: &Entry) -> Vec<Value> {
    let fields = entry.source.fields.iter();
    vec![
        text("memory"),
        text("main"),
        text(&entry.source.name),
        texts(fields.clone().map(|field| &field.name)),
        texts(fields.map(|field| field.ty.to_string())),
        Value::Bool(false),
    ]
}

fn views(draft: &mut Draft) -> Result<Rows> {
    let catalog = draft.snapshot.catalog.clone();
    let row = |entry: &Entry| {
        let (view, status) = (entry.as_view()?, draft.status(&entry.key)?);
        let mut row = name_and_options(entry);
        row.extend([status.version, status.pending_rows, status.rows].map(count));
        row.extend([status.state_bytes, status.rows_processed].map(count));
        let reads = view.reads.iter().filter_map(|(key, _)| catalog.find(key));
        row.extend([
            status.error.map_or(Value::Null, text),
            text(view.definition.digest().to_string()),
            texts(reads.map(|read| &read.source.name)),
            view.options.sql.as_ref().map_or(Value::Null, text),
        ]);
        Ok(row)
    };
    materialized(&catalog).map(row).collect()
}

fn replacements(draft: &mut Draft) -> Result<Rows> {
    let replacements = draft.snapshot.catalog.replacements.clone();
    let row = |it: &Arc<Replacement>| {
        let ReplacementStatus { state, progress, own, old, impact } =
            draft.replacement_status(&it.name)?;
        let mut row = vec![text(&it.name), text(&it.entry().source.name), text(state.to_string())];
        row.extend([Value::Float(progress), Value::Bool(it.auto_apply)]);
        row.extend(
            [own.pending_rows, own.rows, old.rows, own.state_bytes, old.state_bytes].map(count),
        );
        let sizes = impact.map(|it| [it.rows_added, it.rows_removed, it.bytes].map(count));
        row.extend(sizes.unwrap_or([const { Value::Null }; 3]));
        row.push(own.error.map_or(Value::Null, text));
        Ok(row)
    };
    replacements.values().map(row).collect()
}

/// An operator that immediate views share has one row. A deferred view's are its own.
fn operators(draft: &mut Draft) -> Result<Rows> {
    draft.step()?;
    let (snapshot, mut found) = (&draft.snapshot, BTreeMap::new());
    for entry in materialized(&snapshot.catalog) {
        let owner = snapshot.deferrals.follower(&entry.key).map(|_| &entry.key);
        let circuit = snapshot.deferrals.circuit_of(&entry.key, &snapshot.circuit);
        for operator in circuit.operators(&entry.key)? {
            let (_, views) = found.entry((owner, operator.id)).or_insert((operator, Vec::new()));
            views.push(&entry.source.name);
        }
    }
    let row = |(operator, views): (OperatorSummary, Vec<_>)| {
        let OperatorSummary { id, kind, rows_processed, state_bytes, notes } = operator;
        let notes = if notes.is_empty() { Value::Null } else { text(notes.join("; ")) };
        let (work, size) = (count(rows_processed), count(state_bytes as u64));
        vec![texts(views), text(kind), text(id.to_string()), work, size, notes]
    };
    Ok(found.into_values().map(row).collect())
}

fn indexes(entry: &Entry) -> impl Iterator<Item = Vec<Value>> {
    entry.searchable().iter().map(|index| {
        let (name, kind) = match index.kind() {
            IndexKind::PrimaryKey => (Value::Null, "primary key"),
            IndexKind::GroupKey => (Value::Null, "group key"),
            IndexKind::Declared(name) => (text(name), "index"),
        };
        let (searches, rows_found) = index.work();
        let columns = texts(index.columns().iter().map(|column| &column.name));
        vec![
            text(&entry.source.name),
            name,
            text(kind),
            columns,
            count(searches),
            count(rows_found),
        ]
    })
}

/// `SHOW CREATE MATERIALIZED VIEW`: one row, of its `name` and its `create_sql`.
pub(crate) fn show_create(entry: &Entry) -> Result<Query> {
    let view = entry.as_materialized()?;
    let settings = view.options.settings().into_iter().zip(ViewOptions::default().settings());
    let changed = settings.filter(|(own, default)| own != default);
    let changed = Vec::from_iter(changed.map(|((name, value), _)| format!("{name} = '{value}'")));
    let with =
        if changed.is_empty() { String::new() } else { format!(" WITH ({})", changed.join(", ")) };
    let name = &entry.source.name;
    Ok(creating(name, format!("CREATE MATERIALIZED VIEW {}{with}", quoted(name)), view))
}

/// `SHOW CREATE REPLACEMENT`, likewise.
pub(crate) fn show_create_replacement(replacement: &Replacement) -> Result<Query> {
    let (name, entry) = (&replacement.name, replacement.entry());
    let with = if replacement.auto_apply { " WITH (auto_apply = true)" } else { "" };
    let (own, view) = (quoted(name), quoted(&entry.source.name));
    let head = format!("CREATE REPLACEMENT {own} FOR MATERIALIZED VIEW {view}{with}");
    Ok(creating(name, head, entry.as_view()?))
}

/// `head` is the statement up to its query.
fn creating(name: &str, head: String, view: &View) -> Query {
    let query = view.options.sql.clone().unwrap_or_else(|| {
        let plan = print(&view.definition, &|_| String::new());
        let lines = plan.split(['\n', '\r']).filter(|line| !line.is_empty());
        let lines = lines.map(|line| format!("\n--   {line}")).collect::<String>();
        format!("\n-- It was defined by a frame, not by SQL text. Its plan is:{lines}")
    });
    let statement = format!("{head} AS {query}");
    let rows = vec![vec![text(name), text(statement)]];
    let plan = Plan::new(Node::Values { types: vec![Type::Text; 2], rows });
    Query { plan, names: vec!["name".into(), "create_sql".into()], order: Vec::new() }
}
