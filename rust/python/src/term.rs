//! Unresolved expressions. Building one is too quick to release the GIL for.

use std::fmt::{self, Write};

use everview_expr::{Error, Result, Type, interchange};
use everview_frame::{Direction, Reach, Window};
use pyo3::prelude::*;

use crate::capsule::field_of;
use crate::engine_call::{raise, run};
use crate::scalar::value_of;

#[pyclass(frozen, from_py_object, module = "everview._everview")]
#[derive(Clone)]
pub struct Term(pub everview_frame::Term);

pub fn unwrapped(terms: Vec<Term>) -> Vec<everview_frame::Term> {
    terms.into_iter().map(|term| term.0).collect()
}

/// The type that a SQL name or a PyArrow type stands for.
pub fn type_of(dtype: &Bound<'_, PyAny>) -> PyResult<Type> {
    let ty = match field_of(dtype)? {
        Some(field) => interchange::type_of_field(&field)
            .map_err(|_| Error::unsupported(format!("the type {dtype}"))),
        None => Type::parse(dtype.extract()?),
    };
    ty.map_err(raise)
}

/// A term, whether it sorts downwards, and whether its NULLs come last.
pub type SortKey = (Term, bool, bool);
type End = Option<(i8, Term)>;

pub fn sort_keys(keys: Vec<SortKey>) -> Vec<(everview_frame::Term, Direction)> {
    let key = |(Term(term), descending, nulls_last)| (term, Direction { descending, nulls_last });
    keys.into_iter().map(key).collect()
}

fn reach_of((by_value, start, end): (bool, End, End)) -> Reach {
    let [start, end] = [start, end].map(|end| end.map(|(sign, distance)| (sign, distance.0)));
    Reach { by_value, start, end }
}

/// Text that refuses to grow past what anyone reads.
struct Abridged(String);

impl Write for Abridged {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const LONGEST: usize = 1_000;
        self.0.push_str(text);
        if self.0.len() < LONGEST { Ok(()) } else { Err(fmt::Error) }
    }
}

fn wrapped(term: Result<everview_frame::Term>) -> PyResult<Term> {
    term.map(Term).map_err(raise)
}

#[pymethods]
impl Term {
    #[staticmethod]
    fn column(name: String) -> Self {
        Self(everview_frame::Term::column(name))
    }

    #[staticmethod]
    fn columns(names: Option<Vec<String>>) -> Self {
        Self(everview_frame::Term::columns(names))
    }

    #[staticmethod]
    fn literal(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (value, ty) = value_of(value)?;
        Ok(Self(everview_frame::Term::literal(value, ty)))
    }

    #[staticmethod]
    fn sql(text: String) -> Self {
        Self(everview_frame::Term::sql(text))
    }

    #[staticmethod]
    fn call(function: String, args: Vec<Self>) -> PyResult<Self> {
        wrapped(everview_frame::Term::call(function, unwrapped(args)))
    }

    #[staticmethod]
    fn across(function: String, args: Vec<Self>) -> PyResult<Self> {
        wrapped(everview_frame::Term::across(function, unwrapped(args)))
    }

    #[staticmethod]
    fn aggregate(function: String, args: Vec<Self>) -> PyResult<Self> {
        wrapped(everview_frame::Term::aggregate(function, unwrapped(args)))
    }

    #[staticmethod]
    fn window(
        function: String,
        args: Vec<Self>,
        order: Vec<SortKey>,
        reach: Option<(bool, End, End)>,
        ignore_nulls: bool,
    ) -> PyResult<Self> {
        let (keys, order) = sort_keys(order).into_iter().unzip();
        let window = Window { function, order, reach: reach.map(reach_of), ignore_nulls };
        wrapped(everview_frame::Term::window(window, unwrapped(args), keys))
    }

    fn over(
        &self,
        partition: Vec<Self>,
        order: Vec<SortKey>,
        reach: Option<(bool, End, End)>,
    ) -> PyResult<Self> {
        wrapped(self.0.over(unwrapped(partition), sort_keys(order), reach.map(reach_of)))
    }

    fn sort_by(&self, keys: Vec<SortKey>) -> PyResult<Self> {
        wrapped(self.0.sort_by(sort_keys(keys)))
    }

    fn unique(&self) -> PyResult<Self> {
        wrapped(self.0.unique())
    }

    fn field(&self, name: String) -> PyResult<Self> {
        wrapped(self.0.field(name))
    }

    fn cast(&self, dtype: &Bound<'_, PyAny>, strict: bool) -> PyResult<Self> {
        wrapped(self.0.cast(type_of(dtype)?, strict))
    }

    fn filter(&self, condition: Self) -> PyResult<Self> {
        wrapped(self.0.filter(&condition.0))
    }

    fn alias(&self, name: String) -> PyResult<Self> {
        wrapped(self.0.alias(name))
    }

    fn affix(&self, prefix: String, suffix: String) -> PyResult<Self> {
        wrapped(self.0.affix(prefix, suffix))
    }

    #[staticmethod]
    fn variable() -> Self {
        Self(everview_frame::Term::variable())
    }

    fn shared_as(&self, variable: Self, body: Self) -> PyResult<Self> {
        wrapped(self.0.shared_as(&variable.0, &body.0))
    }

    fn named_like(&self, other: Self) -> PyResult<Self> {
        wrapped(self.0.named_like(&other.0))
    }

    fn exclude(&self, names: Vec<String>) -> PyResult<Self> {
        wrapped(self.0.exclude(names))
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<String> {
        run(py, || {
            let mut text = Abridged(String::new());
            let whole = write!(text, "{}", self.0).is_ok();
            Ok(text.0 + if whole { "" } else { "…" })
        })
    }
}
