//! A plan with the names and order that users see, and what front ends know of the catalog.

use std::sync::Arc;

use everview_expr::{Digest, DigestWriter, Error, Expr, Field, Result, UserFunction};
use foldhash::{HashMap, HashMapExt};

use crate::compose::position_or_push;
use crate::{Node, Plan, SortKey, canonicalize};

/// A lazy query: what SQL text and dataframe chains both become.
#[derive(Clone, Debug)]
pub struct Query {
    /// The visible columns, then any that only `order` needs.
    #[doc(hidden)]
    pub plan: Plan,
    /// One name for each visible column, no two alike when case is ignored.
    #[doc(hidden)]
    pub names: Vec<String>,
    /// The order of reads; empty if there is none.
    #[doc(hidden)]
    pub order: Vec<SortKey>,
}

impl Query {
    /// The visible columns.
    pub fn fields(&self) -> Vec<Field> {
        let columns = self.names.iter().zip(self.plan.types());
        columns.map(|(name, ty)| Field::new(name, ty.clone())).collect()
    }

    /// The hex BLAKE3 hash of its meaning. Equal hashes mean equal results.
    pub fn plan_hash(&self) -> Result<String> {
        Ok(self.as_definition()?.digest().to_string())
    }
}

#[doc(hidden)]
impl Query {
    /// Names the visible columns. A repeated name gets a suffix: `a`, `a_1`, `a_2`.
    pub fn new(plan: Plan, mut names: Vec<String>, order: Vec<SortKey>) -> Self {
        let mut last_suffix: HashMap<String, usize> = HashMap::with_capacity(names.len());
        for name in &mut names {
            let mut key = name.to_lowercase();
            if let Some(mut suffix) = last_suffix.get(&key).copied() {
                let stem = key.clone();
                while last_suffix.contains_key(&key) {
                    suffix += 1;
                    key = format!("{stem}_{suffix}");
                }
                last_suffix.insert(stem, suffix);
                *name = format!("{name}_{suffix}");
            }
            last_suffix.insert(key, 0);
        }
        Self { plan, names, order }
    }

    /// The same query in canonical form. Hidden columns come in the order in which they sort.
    pub fn canonical(&self) -> Result<Self> {
        let mut columns: Vec<usize> = (0..self.names.len()).collect();
        let mut order: Vec<SortKey> = Vec::new();
        for key in &self.order {
            let column = position_or_push(&mut columns, key.column);
            if order.iter().all(|earlier| earlier.column != column) {
                order.push(SortKey { column, ..*key });
            }
        }
        let plan = canonicalize(&self.plan.select(columns))?;
        Ok(Self { plan, names: self.names.clone(), order })
    }

    /// The canonical query that a view defined as this one has. Reads of a view follow its order,
    /// but another view does not inherit that, since it would then depend on columns it never names.
    pub fn as_definition(&self) -> Result<Self> {
        let mut query = self.canonical()?;
        query.require_maintainable_functions()?;
        let keys = query.order.len();
        query.order.retain(|key| !is_sort_column_of_a_view(&query.plan, key.column));
        if query.order.len() == keys { Ok(query) } else { query.canonical() }
    }

    /// The same query with a hidden column for each sort key, as a view stores it, and the names of
    /// those columns. Other stored names are lowercase, so none can clash with them.
    pub fn with_sort_columns(&self) -> (Self, Vec<String>) {
        let width = self.names.len();
        let plan = self
            .plan
            .select((0..width).chain(self.order.iter().map(|key| key.column)).collect::<Vec<_>>());
        let order = self.order.iter().zip(width..).map(|(key, column)| SortKey { column, ..*key });
        let names = (1..=self.order.len()).map(|number| format!("{SORT_COLUMN}{number}"));
        (Self { plan, names: self.names.clone(), order: order.collect() }, names.collect())
    }

    /// Covers the plan, the names and the order. That of a canonical query is its `plan_hash`.
    pub fn digest(&self) -> Digest {
        let mut writer = DigestWriter::new("query v1");
        writer.digests([self.plan.digest()].into_iter()).number(self.names.len() as u64);
        self.names.iter().for_each(|name| _ = writer.text(name));
        self.order.iter().for_each(|key| key.write_digest(&mut writer));
        writer.finish()
    }
}

const SORT_COLUMN: &str = "ORDER ";

/// Whether `column` comes straight from a view's sort column, with no limit that rests on it.
fn is_sort_column_of_a_view(mut plan: &Plan, mut column: usize) -> bool {
    loop {
        match plan.node() {
            Node::Scan { columns, .. } => return columns[column].name.starts_with(SORT_COLUMN),
            Node::Map { input, project, .. } => match project[column].as_column() {
                Some(source) => (plan, column) = (input, source),
                None => return false,
            },
            node @ (Node::Join { .. } | Node::OuterJoin { .. } | Node::Window { .. }) => {
                let holds_column = |input: &&Plan| {
                    let further = column.checked_sub(input.width());
                    column = further.unwrap_or(column);
                    further.is_none()
                };
                match node.inputs().into_iter().find(holds_column) {
                    Some(input) => plan = input,
                    None => return false,
                }
            }
            _ => return false,
        }
    }
}

/// A column of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDefinition {
    /// Its name and type.
    pub field: Field,
    /// Whether NULL is refused. It always is in a primary key.
    pub not_null: bool,
    /// A constant expression of the column's type, for writes that omit the column.
    pub default: Option<Expr>,
}

/// The columns and constraints of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct TableDefinition {
    /// The columns, in order.
    pub columns: Vec<ColumnDefinition>,
    /// The positions of the primary key's columns; empty if there is none.
    pub primary_key: Vec<usize>,
    /// When rows are deleted by the clock.
    pub retention: Option<Retention>,
}

/// How long a table keeps a row.
#[derive(Clone, Debug, PartialEq)]
pub struct Retention {
    /// The lowercase name of a column of dates or timestamps.
    pub column: String,
    /// How far behind the clock its value may be.
    pub micros: i64,
}

/// A table or view, as a query sees it.
#[derive(Clone, Debug)]
pub struct Source {
    /// The name as it was spelled when created.
    pub name: String,
    /// The visible columns.
    pub fields: Arc<[Field]>,
    /// The constraints, if it is a table.
    pub table: Option<Arc<TableDefinition>>,
}

/// The [table function](Catalog::table_function) that reads data files. It takes a JSON object.
pub const FILES: &str = "READ FILES";

/// The tables and views that a query can name.
pub trait Catalog {
    /// Finds `name`, ignoring case. The error suggests the nearest name.
    fn source(&self, name: &str) -> Result<Source>;

    /// All the rows of `name`: a scan, in a materialized view's order, or a plain view's query.
    fn query(&self, name: &str) -> Result<Query> {
        let source = self.source(name)?;
        let names = source.fields.iter().map(|field| field.name.clone()).collect();
        Ok(Query { plan: crate::builder::scan(&source)?, names, order: Vec::new() })
    }

    /// The user's function that SQL knows by this lowercase name, if there is one.
    fn function(&self, _name: &str) -> Option<UserFunction> {
        None
    }

    /// The rows of a table function that the database answers, such as `stored(v)`.
    fn table_function(&self, function: &str, _argument: Option<&str>) -> Result<Query> {
        Err(Error::unsupported(function))
    }
}
