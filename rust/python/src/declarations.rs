//! What SQL text holds, declares and uses, found without running it.

use std::cell::RefCell;

use everview_expr::{Result, UserFunction};
use everview_plan::{Catalog, Query, Source};
use everview_sql::{Parameters, bind, parse};
use pyo3::prelude::*;

use crate::connection::Connection;
use crate::engine_call::run;

/// The line, column and verb of each statement, and whether a semicolon ends it.
#[pyfunction]
pub fn outline(py: Python<'_>, text: &str) -> PyResult<Vec<(usize, usize, String, bool)>> {
    let found = run(py, || everview_sql::outline(text).map_err(|error| error.in_source(text)))?;
    Ok(found.into_iter().map(|it| (it.start.line, it.start.column, it.verb, it.is_ended)).collect())
}

#[pyfunction]
pub fn defined_view(py: Python<'_>, text: &str) -> PyResult<Option<String>> {
    run(py, || everview_sql::defined_view(text))
}

/// The line, column and view of each statement.
#[pyfunction]
pub fn declared_views(py: Python<'_>, text: &str) -> PyResult<Vec<(usize, usize, Option<String>)>> {
    let declared = run(py, || everview_sql::declared_views(text).map_err(|e| e.in_source(text)))?;
    Ok(declared.into_iter().map(|(at, name)| (at.line, at.column, name)).collect())
}

/// The tables or views, and the functions, that binding `text` looks up until it ends or fails.
#[pyfunction]
pub fn names_used(
    py: Python<'_>,
    connection: &Connection,
    text: &str,
) -> PyResult<(Vec<String>, Vec<String>)> {
    run(py, || {
        let noting =
            Noting { connection, sources: RefCell::default(), functions: RefCell::default() };
        for statement in parse(text).map_err(|error| error.in_source(text))? {
            // It may only lack a view that is yet to be defined. If not, running it will fail too.
            _ = bind(&statement, &noting, &Parameters::None);
        }
        Ok((noting.sources.into_inner(), noting.functions.into_inner()))
    })
}

struct Noting<'a> {
    connection: &'a Connection,
    sources: RefCell<Vec<String>>,
    functions: RefCell<Vec<String>>,
}

impl Catalog for Noting<'_> {
    fn source(&self, name: &str) -> Result<Source> {
        self.sources.borrow_mut().push(name.to_owned());
        self.connection.source(name)
    }

    fn query(&self, name: &str) -> Result<Query> {
        self.sources.borrow_mut().push(name.to_owned());
        Catalog::query(self.connection, name)
    }

    fn function(&self, name: &str) -> Option<UserFunction> {
        self.functions.borrow_mut().push(name.to_owned());
        self.connection.function(name)
    }

    fn table_function(&self, function: &str, argument: Option<&str>) -> Result<Query> {
        self.connection.table_function(function, argument)
    }
}
