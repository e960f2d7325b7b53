//! The columns that a `FROM` clause makes visible, and how names find them.

use everview_expr::{Error, Expr, Result, Type};
use everview_plan::{Plan, SortKey, builder};
use sqlparser::ast::Ident;

use crate::syntax::{key, place};

#[derive(Clone)]
pub(crate) struct Column {
    pub name: String,
    /// The name, as lookups compare it.
    pub key: String,
    /// Another key that reaches it, as a table function's name does.
    pub synonym: Option<String>,
    /// The table's key. A column that `USING` merged has none.
    pub table: Option<String>,
    /// Whether only its table's name reaches it, as for the columns that `USING` merged.
    pub qualified_only: bool,
    /// Its position in the plan.
    pub index: usize,
    pub ty: Type,
}

impl Column {
    pub fn expr(&self) -> Expr {
        Expr::column(self.index, self.ty.clone())
    }

    /// Whether `table.*` has it or, with no table, `*`.
    pub fn is_in(&self, table: Option<&str>) -> bool {
        if table.is_some() { self.table.as_deref() == table } else { !self.qualified_only }
    }
}

/// Columns in the order of `*`. The plan may have others, which no name reaches.
#[derive(Clone, Default)]
pub(crate) struct Scope(pub Vec<Column>);

impl Scope {
    /// Names the first columns of a plan that has these `types`.
    pub fn new(table: Option<&str>, names: Vec<String>, types: &[Type]) -> Self {
        let table = table.map(key);
        let columns = names.into_iter().zip(types).enumerate().map(|(index, (name, ty))| Column {
            key: key(&name),
            name,
            synonym: None,
            table: table.clone(),
            qualified_only: false,
            index,
            ty: ty.clone(),
        });
        Self(columns.collect())
    }

    /// Adds the columns of a plan that is joined on after `offset` columns.
    pub fn append(&mut self, other: Scope, offset: usize) {
        self.0.extend(
            other.0.into_iter().map(|column| Column { index: column.index + offset, ..column }),
        );
    }

    /// Where in the scope the one column called `name` is.
    pub fn find(&self, table: Option<&str>, name: &Ident) -> Result<Option<usize>> {
        let wanted = key(&name.value);
        let is_called = |it: &Column| it.key == wanted || it.synonym.as_ref() == Some(&wanted);
        let mut found =
            (0..self.0.len()).filter(|&i| is_called(&self.0[i]) && self.0[i].is_in(table));
        let (first, second) = (found.next(), found.next());
        let (Some(first), Some(second)) = (first, second) else { return Ok(first) };
        let hint = match (&self.0[first].table, &self.0[second].table) {
            (Some(a), Some(b)) if a != b => format!("Write {a}.{name} or {b}.{name}."),
            _ => "Give each table its own alias, and qualify the column.".to_owned(),
        };
        Err(place(
            Error::plan(format!("column \"{}\" is ambiguous", name.value)).with_hint(hint),
            name,
        ))
    }

    /// The column `#number`, among those of all the tables.
    pub fn numbered(&self, number: &str) -> Result<&Column> {
        let mut columns = self.0.iter().filter(|column| column.table.is_some());
        let found =
            number.parse().ok().and_then(|number: usize| columns.nth(number.checked_sub(1)?));
        found.ok_or_else(|| Error::plan(format!("the FROM clause has no column #{number}")))
    }

    pub fn names<'a>(&'a self, table: Option<&'a str>) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |column| column.is_in(table)).map(|column| column.name.as_str())
    }

    pub fn tables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|column| column.table.as_deref())
    }
}

/// A bound `FROM` clause, or a part of one.
pub(crate) struct Relation {
    pub plan: Plan,
    pub scope: Scope,
    /// The `ORDER BY` of a lone subquery, which a plain query over it keeps.
    pub order: Vec<SortKey>,
}

impl Relation {
    pub fn new(plan: Plan, scope: Scope) -> Self {
        Self { plan, scope, order: Vec::new() }
    }

    /// What a query with no `FROM` reads.
    pub fn unit() -> Result<Self> {
        Ok(Self::new(builder::unit()?, Scope::default()))
    }
}

pub(crate) fn unknown_column<'a>(
    name: &Ident,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Error {
    let error = Error::plan(format!("column \"{}\" does not exist", name.value));
    place(error.suggesting(&name.value, candidates), name)
}

pub(crate) fn unknown_table<'a>(
    name: &Ident,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Error {
    let error = Error::plan(format!("table \"{}\" is not in the FROM clause", name.value));
    place(error.suggesting(&name.value, candidates), name)
}
