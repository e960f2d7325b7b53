//! A connection, through which a database is read and written.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use everview::fork::Owned;
use everview::{Defined, FeedOptions, TableOptions, ViewOptions, parse_bytes};
use everview_expr::{Error, Result, UserFunction};
use everview_frame::Frame;
use everview_plan::{Catalog, Source};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyList};

use crate::capsule;
use crate::engine_call::{patience, raise, run};
use crate::function::Function;
use crate::incoming::Incoming;
use crate::python_call::require_outside_function;
use crate::query::Query;
use crate::rows::{Parts, Rows};
use crate::scalar::{parameters, value_of};
use crate::staging::{Definitions, Progress, replacement_fields, status_fields};
use crate::subscription::Subscription;
use crate::term::Term;

/// It has one owner, a thread or task, so its lock is never contended.
#[pyclass(frozen, module = "everview._everview")]
pub struct Connection(Owned<Mutex<everview::Connection>>);

impl Connection {
    pub fn new(connection: everview::Connection) -> Self {
        Self(Owned::new(Mutex::new(connection)))
    }

    fn lock(&self) -> MutexGuard<'_, everview::Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Catalog for Connection {
    fn source(&self, name: &str) -> Result<Source> {
        self.lock().source(name)
    }

    fn query(&self, name: &str) -> Result<everview::Query> {
        self.lock().scan(name)
    }

    fn function(&self, name: &str) -> Option<UserFunction> {
        self.lock().function(name)
    }

    fn table_function(&self, function: &str, argument: Option<&str>) -> Result<everview::Query> {
        self.lock().table_function(function, argument)
    }
}

type Operator = (String, Vec<usize>, Vec<String>, Option<(u64, usize)>);

fn outcome_and_reason(defined: Defined) -> (String, String) {
    (defined.outcome.to_string(), defined.reason)
}

#[pymethods]
impl Connection {
    fn sql(&self, py: Python<'_>, text: &str, params: &Bound<'_, PyAny>) -> PyResult<Query> {
        let params = parameters(params)?;
        run(py, || self.lock().sql(text, &params)).map(Query::new)
    }

    /// Like `sql`, but refuses to run anything.
    fn query(&self, py: Python<'_>, text: &str) -> PyResult<Query> {
        run(py, || Frame::from_sql(text, self)).map(|frame| Query(frame.into()))
    }

    fn read(&self, py: Python<'_>, query: &Query) -> PyResult<Rows> {
        run(py, || self.lock().read(query.inner())).map(Rows)
    }

    fn get<'py>(&self, name: &str, values: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyList>> {
        let py = values.py();
        let values = values.iter().map(|(name, value)| Ok((name.extract()?, value_of(&value)?)));
        let values = values.collect::<PyResult<Vec<_>>>()?;
        Rows(run(py, || self.lock().get(name, &values))?).dicts(py)
    }

    /// The rows of `query`, as `__arrow_c_stream__` gives them.
    fn stream<'py>(&self, py: Python<'py>, query: &Query) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::stream(py, run(py, || self.lock().stream(query.inner()))?)
    }

    fn read_in_parts(&self, py: Python<'_>, query: &Query) -> PyResult<Parts> {
        run(py, || self.lock().stream(query.inner())).map(Parts::new)
    }

    fn explain(&self, py: Python<'_>, query: &Query, analyze: bool) -> PyResult<String> {
        run(py, || self.lock().explain(query.inner(), analyze))
    }

    /// Each operator after its inputs: its line, their positions, its notes, and its cost.
    fn operators(&self, py: Python<'_>, query: &Query, analyze: bool) -> PyResult<Vec<Operator>> {
        let operators = run(py, || self.lock().explanation(query.inner(), analyze))?.operators();
        let plain = |it: everview::Explained| {
            let cost = it.usage.map(|usage| (usage.rows_processed, usage.state_bytes));
            (it.line, it.inputs, it.notes, cost)
        };
        Ok(operators.into_iter().map(plain).collect())
    }

    /// The first `count` rows and the number of all, where either costs no more than those rows.
    fn glimpse(
        &self,
        py: Python<'_>,
        query: &Query,
        count: usize,
    ) -> PyResult<(Option<Rows>, Option<u64>)> {
        let glimpse = run(py, || self.lock().glimpse(query.inner(), count))?;
        Ok((glimpse.first.map(Rows), glimpse.total))
    }

    /// The name as it was spelled when created, and whether it is a table's.
    #[pyo3(name = "source")]
    fn describe(&self, py: Python<'_>, name: &str) -> PyResult<(String, bool)> {
        run(py, || self.source(name)).map(|source| (source.name, source.table.is_some()))
    }

    fn scan(&self, py: Python<'_>, name: &str) -> PyResult<Query> {
        run(py, || self.lock().scan(name)).map(Query::new)
    }

    fn set_offset(&self, py: Python<'_>, source: &str, offset: Option<&str>) -> PyResult<()> {
        run(py, || self.lock().set_offset(source, offset))
    }

    fn offsets(&self, py: Python<'_>) -> PyResult<BTreeMap<String, String>> {
        run(py, || self.lock().offsets())
    }

    fn id_of(&self, py: Python<'_>, name: &str) -> PyResult<Option<u64>> {
        run(py, || self.lock().id_of(name))
    }

    fn tables(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        run(py, || self.lock().tables())
    }

    fn views(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        run(py, || self.lock().views())
    }

    fn register(&self, py: Python<'_>, name: &str, function: &Function) -> PyResult<()> {
        run(py, || self.lock().register(name, function.0.clone()))
    }

    /// Whether a statement is running on it, so that the caller is a signal handler or a function.
    fn is_busy(&self) -> bool {
        matches!(self.0.try_lock(), Err(std::sync::TryLockError::WouldBlock))
    }

    fn advance_clock(&self, py: Python<'_>, micros: i64) -> PyResult<()> {
        run(py, || self.lock().advance_clock(micros))
    }

    fn in_transaction(&self) -> PyResult<bool> {
        require_outside_function().map(|()| self.lock().in_transaction())
    }

    fn is_writer(&self) -> PyResult<bool> {
        require_outside_function().map(|()| self.lock().is_writer())
    }

    fn begin(&self, py: Python<'_>, read_only: bool, timeout: Option<f64>) -> PyResult<()> {
        let timeout = patience(timeout)?;
        run(py, || self.lock().begin(read_only, timeout))
    }

    fn enter_block(&self) -> PyResult<()> {
        require_outside_function().map(|()| self.lock().enter_block())
    }

    fn leave_block(&self) -> PyResult<()> {
        require_outside_function().map(|()| self.lock().leave_block())
    }

    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        run(py, || self.lock().commit())
    }

    /// Rolls back the open transaction, if there is one.
    fn abandon(&self, py: Python<'_>) -> PyResult<()> {
        if self.in_transaction()? { run(py, || self.lock().rollback()) } else { Ok(()) }
    }

    fn savepoint(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        run(py, || self.lock().savepoint(name))
    }

    fn rollback_to(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        run(py, || self.lock().rollback_to(name))
    }

    fn release(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        run(py, || self.lock().release(name))
    }

    fn create_table(
        &self,
        name: &str,
        data: &Bound<'_, PyAny>,
        primary_key: Vec<String>,
        replace: bool,
        if_not_exists: bool,
        retention: Option<(String, String)>,
    ) -> PyResult<()> {
        let incoming = Incoming::take(data)?;
        let keep_rows = matches!(incoming, Incoming::Schema(_));
        let parsed = |(column, length): (_, String)| {
            Ok((column, everview::parse_duration("retention", &length)?))
        };
        let mut options = TableOptions::default();
        options.retention = retention.map(parsed).transpose().map_err(raise)?;
        (options.primary_key, options.keep_rows) = (primary_key, keep_rows);
        (options.replace, options.if_not_exists) = (replace, if_not_exists);
        run(data.py(), || {
            let intake = self.lock().intake();
            let data = incoming.read(&intake, || None)?;
            self.lock().create_table(name, data, options)
        })
    }

    fn write(&self, verb: &str, table: &str, data: &Bound<'_, PyAny>) -> PyResult<u64> {
        let incoming = Incoming::take(data)?;
        run(data.py(), || {
            if matches!(incoming, Incoming::Schema(_)) {
                return Err(Error::data(format!("{verb} takes rows, not a schema")));
            }
            // Read before locking: a stream may run Python code that uses this connection.
            let intake = self.lock().intake();
            let data = incoming.read(&intake, || self.lock().definition_for_writing(table).ok())?;
            match verb {
                "insert" => self.lock().insert(table, data),
                "upsert" => self.lock().upsert(table, data),
                "delete" => self.lock().delete(table, data),
                "apply" => self.lock().apply(table, data),
                "sync" => self.lock().sync(table, data),
                _ => Err(Error::unsupported(verb)),
            }
        })
    }

    fn delete_where(&self, py: Python<'_>, table: &str, condition: Term) -> PyResult<u64> {
        run(py, || {
            let mut connection = self.lock();
            let rows = Frame(connection.scan(table)?).filter(&condition.0)?;
            connection.delete_where(table, &rows.0)
        })
    }

    fn update(
        &self,
        py: Python<'_>,
        table: &str,
        condition: Term,
        values: Vec<(String, Term)>,
    ) -> PyResult<u64> {
        let values: Vec<_> = values.into_iter().map(|(name, Term(term))| (name, term)).collect();
        run(py, || {
            let mut connection = self.lock();
            let rows = Frame(connection.scan(table)?).assignments(&condition.0, &values)?;
            connection.update(table, &rows.0)
        })
    }

    fn create_view(
        &self,
        py: Python<'_>,
        name: &str,
        query: &Query,
        settings: Vec<(String, String)>,
        cascade: bool,
        sql: Option<String>,
    ) -> PyResult<(String, String)> {
        run(py, || {
            let mut options = ViewOptions::default().with(&settings)?;
            (options.cascade, options.sql) = (cascade, sql);
            self.lock().create_view(name, query.inner(), options)
        })
        .map(outcome_and_reason)
    }

    fn refresh(&self, py: Python<'_>, view: &str) -> PyResult<()> {
        run(py, || self.lock().refresh(view))
    }

    fn stored(&self, py: Python<'_>, view: &str) -> PyResult<Query> {
        run(py, || self.lock().stored(view)).map(Query::new)
    }

    fn changes(&self, py: Python<'_>, view: &str, since: u64) -> PyResult<Rows> {
        run(py, || self.lock().changes(view, since)).map(Rows)
    }

    fn errors(&self, py: Python<'_>, view: &str) -> PyResult<Rows> {
        run(py, || self.lock().errors(view)).map(Rows)
    }

    fn revert(&self, py: Python<'_>, version: u64) -> PyResult<()> {
        run(py, || self.lock().revert(version))
    }

    fn drop(&self, py: Python<'_>, name: &str, cascade: bool) -> PyResult<()> {
        run(py, || self.lock().drop_object(name, cascade))
    }

    fn definition(&self, py: Python<'_>, view: &str) -> PyResult<Query> {
        run(py, || self.lock().definition(view)).map(Query::new)
    }

    fn last_defined(&self, py: Python<'_>, view: &str) -> PyResult<(String, String)> {
        run(py, || self.lock().last_defined(view)).map(outcome_and_reason)
    }

    fn status<'py>(&self, py: Python<'py>, view: &str) -> PyResult<Bound<'py, PyDict>> {
        status_fields(py, run(py, || self.lock().status(view))?)
    }

    fn stage(
        &self,
        py: Python<'_>,
        view: &str,
        query: &Query,
        name: Option<&str>,
        auto_apply: bool,
        sql: Option<String>,
    ) -> PyResult<String> {
        let mut options = everview::ReplacementOptions::default();
        (options.auto_apply, options.sql) = (auto_apply, sql);
        run(py, || self.lock().stage(view, query.inner(), name, &options))
    }

    fn replacements(&self, py: Python<'_>) -> PyResult<Vec<(String, String)>> {
        run(py, || self.lock().replacements())
    }

    fn replacement_definition(&self, py: Python<'_>, name: &str) -> PyResult<Query> {
        run(py, || self.lock().replacement_definition(name)).map(Query::new)
    }

    fn replacement_reason(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        run(py, || self.lock().replacement_reason(name))
    }

    fn replacement_diff(&self, py: Python<'_>, name: &str) -> PyResult<Query> {
        run(py, || self.lock().table_function("replacement_diff", Some(name))).map(Query::new)
    }

    fn replacement_status<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyDict>> {
        replacement_fields(py, run(py, || self.lock().replacement_status(name))?)
    }

    fn wait_for_replacement(
        &self,
        py: Python<'_>,
        name: &str,
        timeout: Option<f64>,
    ) -> PyResult<bool> {
        let timeout = patience(timeout)?;
        run(py, || self.lock().wait_for_replacement(name, timeout))
    }

    fn apply_replacement(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        run(py, || self.lock().apply_replacement(name))
    }

    fn drop_replacement(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        run(py, || self.lock().drop_replacement(name))
    }

    fn begin_plan(&self, py: Python<'_>) -> PyResult<()> {
        run(py, || self.lock().begin_plan())
    }

    fn end_plan(&self, py: Python<'_>) -> PyResult<Definitions> {
        run(py, || self.lock().end_plan()).map(Definitions)
    }

    fn check_plan(
        &self,
        py: Python<'_>,
        views: &Definitions,
        dropping: Vec<String>,
    ) -> PyResult<()> {
        run(py, || self.lock().check_plan(&views.0, &dropping))
    }

    fn deploy(
        &self,
        py: Python<'_>,
        views: &Definitions,
        dropping: Vec<String>,
        progress: &Progress,
    ) -> PyResult<()> {
        run(py, || self.lock().deploy(&views.0, &dropping, &progress.0))
    }

    fn subscribe(
        &self,
        py: Python<'_>,
        view: &str,
        snapshot: bool,
        since: Option<u64>,
        max_pending: &str,
    ) -> PyResult<Subscription> {
        run(py, || {
            let mut options = FeedOptions::default();
            (options.snapshot, options.since) = (snapshot, since);
            options.max_pending = parse_bytes("max_pending", max_pending)?;
            self.lock().subscribe(view, &options)
        })
        .map(Subscription::new)
    }

    fn verify(&self, py: Python<'_>) -> PyResult<()> {
        run(py, || self.lock().verify())
    }
}
