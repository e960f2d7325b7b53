//! Lazy queries and their dataframe operations.

use std::sync::Arc;

use arrow_schema::Schema;
use everview_expr::{Error, Result, interchange};
use everview_frame::{AsofOptions, Chain, Frame, How, JoinOptions, Keep, Strategy};
use pyo3::prelude::*;

use crate::capsule::pyarrow_schema;
use crate::engine_call::run;
use crate::scalar::value_of;
use crate::term::{SortKey, Term, sort_keys, unwrapped};

#[pyclass(frozen, module = "everview._everview")]
pub struct Query(pub Chain);

impl Query {
    pub fn new(query: everview::Query) -> Self {
        Self(Frame(query).into())
    }

    pub fn inner(&self) -> &everview::Query {
        &self.0.0
    }
}

fn derive(py: Python<'_>, operation: impl FnOnce() -> Result<Frame> + Send) -> PyResult<Query> {
    run(py, || operation().and_then(|frame| frame.0.plan.require_within_limits().map(|()| frame)))
        .map(|frame| Query(frame.into()))
}

fn join_kind(how: &str) -> Result<How> {
    Ok(match how {
        "inner" => How::Inner,
        "left" => How::Left,
        "right" => How::Right,
        "full" => How::Full,
        "semi" => How::Semi,
        "anti" => How::Anti,
        _ => return Err(Error::unsupported(format!("a {how} join"))),
    })
}

#[pymethods]
impl Query {
    /// The rows of the files that `arguments`, a JSON object, name.
    #[staticmethod]
    fn of_files(py: Python<'_>, arguments: &str) -> PyResult<Self> {
        run(py, || everview::scan_files(arguments)).map(Self::new)
    }

    fn names(&self) -> Vec<String> {
        self.inner().names.clone()
    }

    fn types(&self) -> Vec<String> {
        self.inner().fields().iter().map(|field| field.ty.to_string()).collect()
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let fields = self.inner().fields().into_iter();
        let fields = fields.map(|field| interchange::exported_field(&field.name, &field.ty));
        pyarrow_schema(py, &Arc::new(Schema::new(fields.collect::<Vec<_>>())))
    }

    /// The names under which the tables and views that it reads are stored.
    fn sources(&self) -> Vec<String> {
        self.inner().plan.sources().into_iter().map(|(name, _)| name).collect()
    }

    fn plan_hash(&self, py: Python<'_>) -> PyResult<String> {
        run(py, || self.inner().plan_hash())
    }

    fn select(&self, py: Python<'_>, terms: Vec<Term>) -> PyResult<Self> {
        derive(py, || self.0.select(&unwrapped(terms)))
    }

    fn with_columns(&self, py: Python<'_>, terms: Vec<Term>) -> PyResult<Self> {
        run(py, || self.0.with_columns(&unwrapped(terms))).map(Self)
    }

    fn filter(&self, py: Python<'_>, condition: Term) -> PyResult<Self> {
        derive(py, || self.0.filter(&condition.0))
    }

    fn drop(&self, py: Python<'_>, names: Vec<String>, strict: bool) -> PyResult<Self> {
        derive(py, || self.0.drop(&names, strict))
    }

    fn rename(&self, py: Python<'_>, names: Vec<(String, String)>, strict: bool) -> PyResult<Self> {
        derive(py, || self.0.rename(&names, strict))
    }

    fn fill_null(&self, py: Python<'_>, value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (value, ty) = value_of(value)?;
        derive(py, || self.0.fill_null(value, ty))
    }

    fn aggregate(
        &self,
        py: Python<'_>,
        keys: Vec<Term>,
        terms: Vec<Term>,
        keep_order: bool,
    ) -> PyResult<Self> {
        derive(py, || self.0.aggregate(&unwrapped(keys), &unwrapped(terms), keep_order))
    }

    fn select_beside(&self, py: Python<'_>, keys: Vec<Term>, terms: Vec<Term>) -> PyResult<Self> {
        derive(py, || self.0.select_beside(&unwrapped(keys), &unwrapped(terms)))
    }

    fn unique(&self, py: Python<'_>, keys: Vec<Term>, keep: &str) -> PyResult<Self> {
        let keep = match keep {
            "last" => Keep::Last,
            "none" => Keep::None,
            _ => Keep::First,
        };
        derive(py, || self.0.unique(&unwrapped(keys), keep))
    }

    fn sort(&self, py: Python<'_>, keys: Vec<SortKey>, stable: bool) -> PyResult<Self> {
        derive(py, || self.0.sort(&sort_keys(keys), stable))
    }

    fn reverse(&self) -> Self {
        Self(self.0.reverse().into())
    }

    fn tail(&self, py: Python<'_>, length: u64) -> PyResult<Self> {
        derive(py, || self.0.tail(length))
    }

    fn slice(&self, py: Python<'_>, offset: u64, length: Option<u64>) -> PyResult<Self> {
        derive(py, || self.0.slice(offset, length))
    }

    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn join(
        &self,
        other: &Bound<'_, Self>,
        how: &str,
        keys: (Vec<Term>, Vec<Term>),
        suffix: &str,
        nulls_equal: bool,
        coalesce: bool,
        keep_order: bool,
    ) -> PyResult<Self> {
        let (py, other) = (other.py(), &other.get().0);
        let (left_on, right_on) = (unwrapped(keys.0), unwrapped(keys.1));
        let options = JoinOptions { suffix, nulls_equal, coalesce, keep_order };
        derive(py, || self.0.join(other, join_kind(how)?, (&left_on, &right_on), options))
    }

    fn join_where(
        &self,
        py: Python<'_>,
        other: &Self,
        how: &str,
        on: Term,
        suffix: &str,
    ) -> PyResult<Self> {
        derive(py, || self.0.join_where(&other.0, join_kind(how)?, &on.0, suffix))
    }

    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn join_asof(
        &self,
        other: &Bound<'_, Self>,
        keys: (Vec<Term>, Vec<Term>),
        strategy: &str,
        tolerance: Option<Term>,
        exact: bool,
        coalesce: bool,
        suffix: &str,
    ) -> PyResult<Self> {
        let (py, other) = (other.py(), &other.get().0);
        let (left_on, right_on) = (unwrapped(keys.0), unwrapped(keys.1));
        let strategy = match strategy {
            "forward" => Strategy::Forward,
            "nearest" => Strategy::Nearest,
            _ => Strategy::Backward,
        };
        let tolerance = tolerance.as_ref().map(|term| &term.0);
        let options = AsofOptions { strategy, tolerance, exact, coalesce, suffix };
        derive(py, || self.0.join_asof(other, (&left_on, &right_on), &options))
    }

    fn explode(
        &self,
        py: Python<'_>,
        names: Vec<String>,
        empty_as_null: bool,
        keep_nulls: bool,
    ) -> PyResult<Self> {
        derive(py, || self.0.explode(&names, empty_as_null, keep_nulls))
    }

    fn previous(&self, py: Python<'_>, depth: usize) -> PyResult<Self> {
        derive(py, || self.0.previous(depth))
    }

    fn recursive(&self, py: Python<'_>, step: &Self, depth: usize, all: bool) -> PyResult<Self> {
        derive(py, || self.0.recursive(&step.0, depth, all))
    }

    fn intersect(&self, py: Python<'_>, other: &Self, all: bool) -> PyResult<Self> {
        derive(py, || self.0.intersect(&other.0, all))
    }

    fn difference(&self, py: Python<'_>, other: &Self, all: bool) -> PyResult<Self> {
        derive(py, || self.0.difference(&other.0, all))
    }

    fn unpivot(
        &self,
        py: Python<'_>,
        on: Option<Vec<String>>,
        index: Vec<String>,
        variable: &str,
        value: &str,
    ) -> PyResult<Self> {
        derive(py, || self.0.unpivot(on.as_deref(), &index, [variable, value]))
    }

    #[staticmethod]
    fn concat(py: Python<'_>, queries: Vec<Bound<'_, Self>>, diagonal: bool) -> PyResult<Self> {
        let frames: Vec<Frame> = queries.iter().map(|query| Frame::clone(&query.get().0)).collect();
        derive(py, || Frame::concat(&frames, diagonal))
    }
}
