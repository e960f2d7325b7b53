//! Spares a statement that is run again its parsing, binding and rewriting.
//!
//! A template is made the second time that a text comes with parameters of one shape, so a
//! statement that is run once pays for none. It is good for one version of the catalog.

use std::sync::Arc;

use everview_expr::Result;
use everview_sql::{Parameters, Parsed, Reusable, Shape, Statement, Template, bind, parse};
use quick_cache::sync::Cache;

use crate::catalog::Catalog;

const MOST_TEXTS: usize = 256;
const MOST_TEMPLATES: usize = 1024;
const LONGEST_TEXT: usize = 8 << 10;

/// A text, its parameters, and how many functions are registered: a new one can hide a built-in.
type Key = (Arc<str>, Shape, usize);

pub(crate) struct StatementCache {
    texts: Cache<Arc<str>, Arc<Known>>,
    templates: Cache<Key, (Catalog, Planned)>,
}

/// A text that is one query or write.
pub(crate) struct Known {
    text: Arc<str>,
    reusable: Reusable,
}

#[derive(Clone)]
enum Planned {
    Once,
    /// It has none if its values steer its planning in ways that a shape does not tell.
    Again(Option<Arc<Template>>),
}

/// One statement of a text.
pub(crate) enum Unbound {
    Known(Arc<Known>),
    Other(Parsed),
}

impl Default for StatementCache {
    fn default() -> Self {
        Self { texts: Cache::new(MOST_TEXTS), templates: Cache::new(MOST_TEMPLATES) }
    }
}

impl StatementCache {
    /// The statements of `text`.
    pub fn parse(&self, text: &str) -> Result<Vec<Unbound>> {
        if let Some(known) = self.texts.get(text) {
            return Ok(vec![Unbound::Known(known)]);
        }
        let mut statements = parse(text)?;
        if statements.len() == 1 && text.len() <= LONGEST_TEXT {
            match Reusable::new(statements.remove(0)) {
                Ok(reusable) => {
                    let known = Arc::new(Known { text: text.into(), reusable });
                    self.texts.insert(known.text.clone(), known.clone());
                    return Ok(vec![Unbound::Known(known)]);
                }
                Err(parsed) => statements.push(parsed),
            }
        }
        Ok(statements.into_iter().map(Unbound::Other).collect())
    }

    /// What [`bind`] gives.
    pub fn bind(
        &self,
        statement: &Unbound,
        catalog: &Catalog,
        parameters: &Parameters,
    ) -> Result<Statement> {
        let Unbound::Known(known) = statement else {
            return bind(statement.parsed(), catalog, parameters);
        };
        let (shape, values) = known.reusable.shape(parameters)?;
        let key = (known.text.clone(), shape, catalog.registered.count());
        let planned = match self.templates.get(&key).filter(|(of, _)| of.is_same_as(catalog)) {
            Some((_, again @ Planned::Again(_))) => again,
            before => {
                let template = || known.reusable.template(catalog, parameters).map(Arc::new);
                let planned = before.map_or(Planned::Once, |_| Planned::Again(template()));
                self.templates.insert(key, (catalog.clone(), planned.clone()));
                planned
            }
        };
        match planned {
            Planned::Again(Some(template)) if let Ok(filled) = template.filled(&values) => {
                Ok(filled)
            }
            _ => bind(statement.parsed(), catalog, parameters),
        }
    }
}

impl Unbound {
    pub fn parsed(&self) -> &Parsed {
        match self {
            Self::Known(known) => known.reusable.parsed(),
            Self::Other(parsed) => parsed,
        }
    }
}

#[cfg(test)]
mod tests {
    use everview_expr::{Type, Value};
    use everview_sql::Statement;

    use crate::{Database, Options, Parameters};

    #[test]
    fn an_insert_of_the_present_time_is_planned_once() {
        let database = Database::open(Options::default()).unwrap();
        let mut connection = database.connect();
        connection.sql("CREATE TABLE t (id BIGINT, ts TIMESTAMPTZ)", &Parameters::None).unwrap();
        let (cache, catalog) = (database.statements().unwrap(), connection.catalog().unwrap());
        let statement = cache.parse("INSERT INTO t VALUES (?, now())").unwrap().remove(0);
        let planned = [1, 2].map(|id| {
            let given = Parameters::Positional(vec![(Value::Int(id), Type::Int32)]);
            let bound = cache.bind(&statement, &catalog, &given).unwrap();
            matches!(bound, Statement::Insert { rows, .. } if rows.runnable().is_some())
        });
        assert_eq!(planned, [false, true]);
    }

    #[test]
    fn a_query_is_planned_once_for_each_version_of_the_catalog() {
        let mut connection = Database::open(Options::default()).unwrap().connect();
        let mut is_planned = |text: &str, id: Option<i128>| {
            let given = id.map(|id| Parameters::Positional(vec![(Value::Int(id), Type::Int32)]));
            connection.sql(text, &given.unwrap_or_default()).unwrap().plan.runnable().is_some()
        };
        is_planned("CREATE TABLE t (id BIGINT PRIMARY KEY, n INT)", None);
        for definition in ["CREATE INDEX ON t (n)", "INSERT INTO t VALUES (1, 1)"] {
            is_planned(definition, None);
            let planned = [1, 2, 70_000].map(|id| is_planned("FROM t WHERE id = ?", Some(id)));
            assert_eq!(planned, [definition.starts_with("INSERT"), true, true]);
        }
    }
}
