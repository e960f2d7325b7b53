//! Exported Arrow values as Python objects.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use everview_expr::{Error, Interval, Type, Value};
use pyo3::prelude::*;
use pyo3::types::{
    PyBytes, PyDate, PyDateTime, PyDelta, PyDict, PyList, PyTime, PyTuple, PyTzInfo,
};
use pyo3::{IntoPyObjectExt, intern};

use crate::engine_call::raise;
use crate::scalar::{DAYS_PER_MONTH, EPOCH_ORDINAL, decimal_class, uuid_class};

pub fn object_at<'py>(
    py: Python<'py>,
    array: &ArrayRef,
    row: usize,
    ty: &Type,
) -> PyResult<Bound<'py, PyAny>> {
    match ty {
        _ if *ty == Type::Null || array.is_null(row) => return Ok(py.None().into_bound(py)),
        Type::List(_) | Type::Struct(_) | Type::Map(_) => return collection_at(py, array, row, ty),
        Type::Uuid => return uuid_class(py)?.call1((array.as_string::<i32>().value(row),)),
        Type::Text | Type::Json => {
            return array.as_string::<i32>().value(row).into_bound_py_any(py);
        }
        Type::Blob => return Ok(PyBytes::new(py, array.as_binary::<i32>().value(row)).into_any()),
        _ => {}
    }
    match (Value::at(array.as_ref(), row), ty) {
        (Value::Bool(flag), _) => flag.into_bound_py_any(py),
        (Value::Float(number), _) => number.into_bound_py_any(py),
        (Value::Int(digits), Type::Decimal(_, scale)) => {
            decimal_class(py)?.call1((format!("{digits}E-{scale}"),))
        }
        (Value::Int(days), Type::Date) => py
            .get_type::<PyDate>()
            .call_method1(intern!(py, "fromordinal"), (days as i64 + EPOCH_ORDINAL,)),
        (Value::Int(micros), Type::Time) => {
            let (seconds, fraction) = (micros / 1_000_000, (micros % 1_000_000) as u32);
            let [hour, minute, second] = [seconds / 3600, seconds / 60 % 60, seconds % 60];
            Ok(PyTime::new(py, hour as u8, minute as u8, second as u8, fraction, None)?.into_any())
        }
        (Value::Int(micros), Type::Timestamp | Type::TimestampTz) => {
            let utc = PyTzInfo::utc(py)?;
            let zone = (*ty == Type::TimestampTz).then_some(&*utc);
            PyDateTime::new(py, 1970, 1, 1, 0, 0, 0, 0, zone)?.add(timedelta(py, 0, micros as i64)?)
        }
        (Value::Int(number), _) => match i64::try_from(number) {
            Ok(number) => number.into_bound_py_any(py),
            Err(_) => number.into_bound_py_any(py),
        },
        (Value::Interval(Interval { months, days, micros }), _) => {
            timedelta(py, i64::from(months) * DAYS_PER_MONTH + i64::from(days), micros)
        }
        _ => Err(raise(Error::unsupported(format!("reading {ty} as a Python value")))),
    }
}

/// A list, a tuple, or a dict for a struct or map. A map whose keys a dict cannot have gives pairs.
fn collection_at<'py>(
    py: Python<'py>,
    array: &ArrayRef,
    row: usize,
    ty: &Type,
) -> PyResult<Bound<'py, PyAny>> {
    let objects = |array: &ArrayRef, ty| {
        (0..array.len()).map(|row| object_at(py, array, row, ty)).collect::<PyResult<Vec<_>>>()
    };
    match ty {
        Type::List(element) => {
            objects(&array.as_list::<i32>().value(row), element)?.into_bound_py_any(py)
        }
        Type::Map(pair) => {
            let entries = array.as_map().value(row);
            let (keys, values) =
                (objects(entries.column(0), &pair.0)?, objects(entries.column(1), &pair.1)?);
            let pairs = PyList::new(py, keys.into_iter().zip(values))?.into_any();
            Ok(if pair.0.is_nested() { pairs } else { PyDict::from_sequence(&pairs)?.into_any() })
        }
        _ => {
            let columns = array.as_struct().columns().iter().zip(ty.fields());
            let values = columns.map(|(column, field)| object_at(py, column, row, &field.ty));
            let values = values.collect::<PyResult<Vec<_>>>()?;
            if ty.is_tuple() {
                return Ok(PyTuple::new(py, values)?.into_any());
            }
            let pairs = PyList::new(py, ty.fields().iter().map(|field| &field.name).zip(values))?;
            Ok(PyDict::from_sequence(&pairs)?.into_any())
        }
    }
}

fn timedelta(py: Python<'_>, days: i64, micros: i64) -> PyResult<Bound<'_, PyAny>> {
    py.get_type::<PyDelta>().call1((days, 0, micros))
}
