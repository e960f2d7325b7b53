//! The engine's way to the package's readers and writers of data files.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_schema::{Schema, SchemaRef};
use everview::{Connection, FileHost, Input, Intake};
use everview_expr::{Error, Result, Type, interchange};
use everview_plan::TableDefinition;
use pyo3::prelude::*;

use crate::capsule::{field_of, pyarrow_schema};
use crate::engine_call::run;
use crate::incoming::{Incoming, schema_of};
use crate::python_call::in_package;
use crate::query::Query;
use crate::rows::Parts;
use crate::term::type_of;

const MODULE: &str = "everview._files.sql";

pub struct PackageFiles;

impl FileHost for PackageFiles {
    fn describe(&self, arguments: &str) -> Result<(String, SchemaRef)> {
        let (source, columns) = in_package(|py| {
            let described = py.import(MODULE)?.call_method1("describe", (arguments,))?;
            let (source, schema): (String, Bound<'_, PyAny>) = described.extract()?;
            Ok((source, field_of(&schema)?))
        })?;
        Ok((source, schema_of(&columns.ok_or_else(|| Error::internal("a file has no schema"))?)?))
    }

    fn shareable(&self, source: &str) -> Result<Option<String>> {
        in_package(|py| py.import(MODULE)?.call_method1("shareable", (source,))?.extract())
    }

    fn read(
        &self,
        source: &str,
        share: Option<(usize, usize)>,
        table: Arc<TableDefinition>,
        intake: Intake,
    ) -> Result<Input> {
        let fields = table.columns.iter().map(|column| &column.field);
        let schema = exported(fields.map(|field| (field.name.as_str(), &field.ty)));
        let input = in_package(|py| {
            let receiver = Bound::new(py, Receiver { intake, table, input: Mutex::default() })?;
            let arguments = (source, pyarrow_schema(py, &schema)?, &receiver, share);
            py.import(MODULE)?.call_method1("read", arguments)?;
            Ok(receiver.get().input.lock().unwrap_or_else(PoisonError::into_inner).take())
        })?;
        input.ok_or_else(|| Error::internal("a file was not read"))
    }

    fn write(
        &self,
        arguments: &str,
        query: everview::Query,
        connection: &mut Connection,
    ) -> Result<u64> {
        let (query, write) = in_package(|py| {
            let writer = py.import(MODULE)?.call_method1("writer", (arguments, Query::new(query)));
            let (query, write): (Py<Query>, Py<PyAny>) = writer?.extract()?;
            Ok((query.get().inner().clone(), write))
        })?;
        let rows = Parts::new(connection.stream(&query)?);
        in_package(|py| write.into_bound(py).call1((rows,))?.extract())
    }
}

/// Takes a stream of rows, in the place of any that it was given before.
#[pyclass(frozen, module = "everview._everview")]
struct Receiver {
    intake: Intake,
    table: Arc<TableDefinition>,
    input: Mutex<Option<Input>>,
}

#[pymethods]
impl Receiver {
    fn __call__(&self, data: &Bound<'_, PyAny>) -> PyResult<()> {
        let incoming = Incoming::take(data)?;
        let input = run(data.py(), || {
            let given = incoming.read(&self.intake, || Some(self.table.clone()))?;
            // Only the caller can tell in which file and line a refused value is.
            self.intake.conform(&given, &self.table)
        })?;
        *self.input.lock().unwrap_or_else(PoisonError::into_inner) = Some(input);
        Ok(())
    }
}

/// The schema that a table with these names and types has.
#[pyfunction]
pub fn table_schema<'py>(
    py: Python<'py>,
    columns: Vec<(String, Bound<'py, PyAny>)>,
) -> PyResult<Bound<'py, PyAny>> {
    let types = columns.iter().map(|(_, ty)| type_of(ty)).collect::<PyResult<Vec<_>>>()?;
    pyarrow_schema(py, &exported(columns.iter().map(|(name, _)| name.as_str()).zip(&types)))
}

fn exported<'a>(columns: impl Iterator<Item = (&'a str, &'a Type)>) -> SchemaRef {
    let fields = columns.map(|(name, ty)| interchange::exported_field(name, ty));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
