//! Python functions as the engine calls them. The GIL is held only while Python runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::Schema;
use everview::Data;
use everview_expr::{
    Capture, Captured, Code, Error, ErrorKind, Expr, Failure, Field, Result, Signature, Type,
    UserFunction, build, cancel, interchange, project,
};
use everview_plan::ColumnDefinition;
use pyo3::prelude::*;

use crate::engine_call::raise;
use crate::exit::is_left_behind;
use crate::incoming::Column;
use crate::python_call::in_python;
use crate::rows::Rows;
use crate::term::{Term, type_of, unwrapped};

const SHIPPING: &str = "everview._cluster.shipping";

/// The exception that a function raised, if that is what `error` reports.
pub fn cause_of(py: Python<'_>, error: &Error) -> Option<PyErr> {
    if !error.message().contains("function \"") {
        return None;
    }
    let calls = py.import("everview._udf_calls").ok()?;
    let cause = calls.call_method1("cause_of", (error.message(),)).ok()?;
    (!cause.is_none()).then(|| PyErr::from_value(cause))
}

#[pyclass(frozen, module = "everview._everview")]
pub struct Function(pub UserFunction);

#[pymethods]
impl Function {
    /// `capture` gives the fingerprint, its parts, any refusal, and what computes the function.
    #[new]
    fn new(
        name: String,
        parameters: Vec<Option<Bound<'_, PyAny>>>,
        required: usize,
        is_variadic: bool,
        returns: &Bound<'_, PyAny>,
        sees_nulls: bool,
        capture: Py<PyAny>,
    ) -> PyResult<Self> {
        let parameters = parameters.iter().map(|ty| ty.as_ref().map(type_of).transpose());
        let (parameters, returns) = (parameters.collect::<PyResult<_>>()?, type_of(returns)?);
        let signature = Signature { parameters, required, is_variadic, returns, sees_nulls };
        Ok(Self(UserFunction::new(name, signature, Arc::new(Live(capture)))))
    }

    /// The SQL name of a type, which is the same however the type is spelled.
    #[staticmethod]
    fn type_name(dtype: &Bound<'_, PyAny>) -> PyResult<String> {
        type_of(dtype).map(|ty| ty.to_string())
    }

    fn call(&self, args: Vec<Term>) -> PyResult<Term> {
        everview_frame::Term::user_call(self.0.clone(), unwrapped(args)).map(Term).map_err(raise)
    }
}

struct Live(Py<PyAny>);

impl Capture for Live {
    fn capture(&self) -> Result<Captured> {
        in_python(|py| {
            let (fingerprint, parts, refusal, run): (_, BTreeMap<_, _>, Option<String>, _) =
                self.0.bind(py).call0()?.extract()?;
            let (refusal, code) = (refusal.map(Error::plan), Arc::new(Frozen(run)));
            Ok(Captured { fingerprint, parts, refusal, code })
        })
    }
}

struct Frozen(Py<PyAny>);

impl Code for Frozen {
    fn call(
        &self,
        call: &Expr,
        arguments: &[ArrayRef],
        rows: usize,
        may_stop: bool,
    ) -> Result<(ArrayRef, Vec<Failure>)> {
        let arguments = exported(call, arguments, rows)?;
        let (chunks, failures) = in_python(|py| {
            let (ty, chunks, failures) = (call.ty().clone(), Vec::new(), Vec::new());
            let results = Bound::new(py, Results { ty, chunks, failures, rows: 0 })?;
            self.0.call1(py, (Rows(arguments), &results, may_stop))?;
            let results = &mut *results.borrow_mut();
            Ok((std::mem::take(&mut results.chunks), std::mem::take(&mut results.failures)))
        })?;
        if Results::is_cancelled() {
            return Err(Error::new(ErrorKind::Cancelled, "the work was cancelled"));
        }
        let chunks: Vec<&dyn Array> = chunks.iter().map(AsRef::as_ref).collect();
        Ok((arrow_select::concat::concat(&chunks)?, failures))
    }

    fn is_deterministic(&self) -> Result<bool> {
        in_python(|py| self.0.getattr(py, "is_deterministic")?.extract(py))
    }

    fn shipped(&self) -> Result<Vec<u8>> {
        in_python(|py| py.import(SHIPPING)?.call_method1("shipped", (&self.0,))?.extract())
    }
}

/// The code that was [shipped](Code::shipped) as these bytes.
pub fn revived(code: &[u8]) -> Result<Arc<dyn Code>> {
    let caller =
        in_python(|py| Ok(py.import(SHIPPING)?.call_method1("revived", (code,))?.unbind()));
    Ok(Arc::new(Frozen(caller?)))
}

fn exported(call: &Expr, arguments: &[ArrayRef], rows: usize) -> Result<Data> {
    let field = |(arg, number): (&Expr, usize)| {
        interchange::exported_field(&format!("argument {number}"), arg.ty())
    };
    let schema = Arc::new(Schema::new(call.args().iter().zip(1..).map(field).collect::<Vec<_>>()));
    let columns = arguments.iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| interchange::export(column, field));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_>>()?,
        &options,
    );
    Ok(Data { batches: vec![batch?], schema })
}

/// Takes a function's results, in the order of its arguments.
#[pyclass(module = "everview._everview")]
pub struct Results {
    ty: Type,
    chunks: Vec<ArrayRef>,
    failures: Vec<Failure>,
    rows: usize,
}

#[pymethods]
impl Results {
    /// Takes a list or an Arrow array of values, or none of them if one is not of the right type.
    fn add(&mut self, values: Bound<'_, PyAny>) -> PyResult<()> {
        let values = self.imported(Column::take("result", values)?).map_err(raise)?;
        self.rows += values.len();
        self.chunks.push(values);
        Ok(())
    }

    /// Takes the failure of the next argument.
    fn fail(&mut self, message: &str) {
        self.failures.push(Failure { row: self.rows as u32, message: message.into() });
        self.rows += 1;
        self.chunks.push(new_null_array(&self.ty.arrow(), 1));
    }

    /// Whether the work that wants the results has been cancelled, as by closing its database.
    #[staticmethod]
    fn is_cancelled() -> bool {
        is_left_behind() || cancel::flags().iter().any(cancel::Cancellation::is_cancelled)
    }
}

impl Results {
    /// Nothing may be lost, but for the digits of a double: Python has no other float.
    fn imported(&self, values: Column) -> Result<ArrayRef> {
        let ty = with_doubles(&self.ty);
        let column = ColumnDefinition {
            field: Field::new("result", ty.clone()),
            not_null: false,
            default: None,
        };
        let (_, values) = values.read("result", Some(&column))?;
        let values = interchange::import(&[values], &ty, "result")?;
        let narrowed = build::cast(Expr::column(0, ty), &self.ty)?;
        let (mut narrowed, failures) =
            project(&[narrowed], std::slice::from_ref(&values), values.len())?;
        failures.first().map_or_else(|| Ok(narrowed.remove(0)), |it| Err(Error::data(&*it.message)))
    }
}

fn with_doubles(ty: &Type) -> Type {
    match ty {
        Type::Float32 => Type::Float64,
        Type::List(element) => Type::list(with_doubles(element)),
        Type::Map(pair) => Type::map(pair.0.clone(), with_doubles(&pair.1)),
        Type::Struct(fields) => Type::Struct(
            fields.iter().map(|it| Field::new(&it.name, with_doubles(&it.ty))).collect(),
        ),
        other => other.clone(),
    }
}
