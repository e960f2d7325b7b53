//! Table functions whose rows come from the database itself, and `DESCRIBE`.

use everview_expr::{Error, Expr, Op, Result, Type, Value, constant};
use everview_plan::{ColumnDefinition, Node, Plan, Query};
use sqlparser::ast::{self, Ident};

use crate::binder::Binder;
use crate::queries::Selection;
use crate::query_text::literal;
use crate::rewrites::is_unspellable;
use crate::show_syntax::DESCRIBE;
use crate::syntax::{column_path, key, object};

/// Each function, and what its argument names if it has one.
const FUNCTIONS: &[(&str, Option<&str>)] = &[
    ("stored", Some("materialized view")),
    ("replacement_diff", Some("replacement")),
    ("everview_views", None),
    ("everview_operators", None),
    ("everview_replacements", None),
    ("SHOW TABLES", None),
    ("SHOW ALL TABLES", None),
    ("SHOW INDEXES", None),
    ("SHOW MATERIALIZED VIEWS", None),
    ("SHOW CREATE MATERIALIZED VIEW", Some("materialized view")),
];

impl Binder<'_> {
    /// The rows of a call, unless `name` is some other function's.
    pub fn catalog_function(
        &mut self,
        name: &Ident,
        args: &[&ast::Expr],
    ) -> Result<Option<Selection>> {
        let function = if is_unspellable(name) { name.value.clone() } else { key(&name.value) };
        if let (DESCRIBE, [ast::Expr::Subquery(query)]) = (function.as_str(), args) {
            let query = self.query(query)?.into_query()?;
            return self.describe(&query).map(Some);
        }
        let Some((_, subject)) = FUNCTIONS.iter().find(|(known, _)| *known == function) else {
            return Ok(None);
        };
        let argument = match (subject, args) {
            (None, []) => None,
            (None, _) => return Err(Error::plan(format!("{function} takes no argument"))),
            (Some(_), [argument]) if let Some(name) = self.named_by(argument)? => Some(name),
            (Some(subject), _) => {
                return Err(Error::plan(format!("{function} takes the name of one {subject}")));
            }
        };
        Ok(Some(self.catalog.table_function(&function, argument.as_deref())?.into()))
    }

    /// The name that `argument` is, or holds as text.
    fn named_by(&mut self, argument: &ast::Expr) -> Result<Option<String>> {
        if let Some(parts) = column_path(argument) {
            return Ok(Some(object(&Vec::from_iter(parts))?.value.clone()));
        }
        Ok(match constant(&self.constant(argument, "a name")?.expr)? {
            Value::Text(name) => Some(name.to_string()),
            _ => None,
        })
    }

    fn describe(&self, query: &Query) -> Result<Selection> {
        let text = |text: Option<&str>| text.map_or(Value::Null, |text| Value::Text(text.into()));
        let mut rows = Vec::new();
        for (position, field) in query.fields().iter().enumerate() {
            let (column, is_key) = self.table_column(&query.plan, position).unzip();
            let not_null = column.as_ref().is_some_and(|column| column.not_null);
            let default = column.and_then(|column| column.default);
            let default = default.map(|value| spelled_default(&value));
            rows.push(vec![
                text(Some(&field.name)),
                text(Some(&field.ty.to_string())),
                text(Some(if not_null { "NO" } else { "YES" })),
                text((is_key == Some(true)).then_some("PRI")),
                text(default.as_deref()),
                Value::Null,
                Value::Int(position as i128),
            ]);
        }
        let names = ["column_name", "column_type", "null", "key", "default", "extra"];
        let types = names.iter().map(|_| Type::Text).chain([Type::Int64]).collect();
        Ok(Selection {
            plan: Plan::new(Node::Values { types, rows }),
            names: names.map(str::to_owned).into(),
            order: vec![everview_plan::SortKey::ascending(names.len())],
        })
    }

    /// The table's column that `plan` passes on unchanged at `position`, and whether it is in the
    /// primary key.
    fn table_column(
        &self,
        mut plan: &Plan,
        mut position: usize,
    ) -> Option<(ColumnDefinition, bool)> {
        while let Node::Map { input, project, .. } = plan.node() {
            (plan, position) = (input, project[position].as_column()?);
        }
        let Node::Scan { name, columns } = plan.node() else { return None };
        let table = self.catalog.source(name).ok()?.table?;
        let is_it = |column: &ColumnDefinition| key(&column.field.name) == columns[position].name;
        let at = table.columns.iter().position(is_it)?;
        Some((table.columns[at].clone(), table.primary_key.contains(&at)))
    }
}

/// As SQL that gives the value again, which the plain display of some constants is not.
fn spelled_default(default: &Expr) -> String {
    let needs_cast = |value: &Value| match value {
        Value::Float(number) => !number.is_finite(),
        other => matches!(other, Value::List(_) | Value::Struct(_)),
    };
    match (default.op(), default.args()) {
        (Op::Literal(value), _) if needs_cast(value) => literal(value, default.ty()),
        (Op::Cast, [written]) => written.display(&[]),
        _ => default.display(&[]),
    }
}
