//! Python objects as SQL values.

use everview::Parameters;
use everview_expr::{Error, Expr, Field, Interval, MAX_NESTING, Type, Value, build, constant};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDate, PyDateTime, PyDelta, PyDict, PyFloat, PyInt, PyList,
    PyMapping, PyMemoryView, PySet, PyString, PyTime, PyTuple, PyType,
};

use crate::cells::{array_from_cells, shared_type};
use crate::engine_call::raise;
use crate::exit::Delay;

/// `date(1970, 1, 1).toordinal()`.
pub const EPOCH_ORDINAL: i64 = 719_163;
pub const MICROS_PER_DAY: i64 = 86_400_000_000;
/// As SQL counts when it compares intervals.
pub const DAYS_PER_MONTH: i64 = 30;
const MAX_DIGITS: u32 = 38;

pub fn decimal_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "decimal", "Decimal")
}

pub fn uuid_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "uuid", "UUID")
}

/// The value, with the type that SQL gives a literal like it.
pub fn value_of(object: &Bound<'_, PyAny>) -> PyResult<(Value, Type)> {
    let _delay = Delay::begin(object.py());
    value_within(object, MAX_NESTING)
}

fn value_within(object: &Bound<'_, PyAny>, levels: usize) -> PyResult<(Value, Type)> {
    let py = object.py();
    if object.is_none() {
        return Ok((Value::Null, Type::Null));
    } else if let Ok(flag) = object.cast::<PyBool>() {
        return Ok((Value::Bool(flag.is_true()), Type::Bool));
    } else if object.is_instance_of::<PyInt>() {
        return integer(object);
    } else if let Ok(text) = object.cast::<PyString>() {
        let text = text.to_str().map_err(|_| refusal("text with a lone surrogate is not UTF-8"))?;
        return Ok((Value::Text(text.into()), Type::Text));
    } else if let Ok(number) = object.cast::<PyFloat>() {
        return Ok((Value::Float(number.value()), Type::Float64));
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        return Ok((Value::Blob(bytes.as_bytes().into()), Type::Blob));
    } else if let Ok(bytes) = object.cast::<PyByteArray>() {
        return Ok((Value::Blob(bytes.to_vec().into()), Type::Blob));
    } else if object.is_instance_of::<PyMemoryView>() {
        return value_within(&object.call_method0("tobytes")?, levels);
    } else if object.is_instance(decimal_class(py)?)? {
        return decimal(object);
    } else if object.is_instance_of::<PyTuple>() && object.get_type().name()? == "MonthDayNano" {
        let (months, days, nanos): (i32, i32, i64) = object.extract()?;
        let interval = Value::Interval(Interval { months, days, micros: nanos / 1000 });
        return if nanos % 1000 == 0 {
            Ok((interval, Type::Interval))
        } else {
            Err(too_fine(object))
        };
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        let (elements, ty) = alike(object, levels)?;
        return Ok((Value::List(elements.into()), Type::list(ty)));
    } else if let Ok(dict) = object.cast::<PyDict>() {
        return dictionary(dict, levels);
    }
    let class = object.get_type().name()?;
    if class == "NaTType" || class == "NAType" {
        Ok((Value::Null, Type::Null))
    } else if object.is_instance_of::<PyDateTime>() {
        timestamp(object)
    } else if object.is_instance_of::<PyDate>() {
        Ok((Value::Int(days_since_epoch(object)?.into()), Type::Date))
    } else if object.is_instance_of::<PyTime>() {
        if !object.getattr(intern!(py, "tzinfo"))?.is_none() {
            return Err(refusal("a time of day with a time zone is not supported"));
        }
        Ok((Value::Int(micros_of_day(object)?.into()), Type::Time))
    } else if object.is_instance_of::<PyDelta>() {
        Ok((Value::Interval(interval(object)?), Type::Interval))
    } else if object.is_instance(uuid_class(py)?)? {
        let text = Expr::literal(Value::Text(object.str()?.to_str()?.into()), Type::Text);
        let uuid = build::cast(text, &Type::Uuid).and_then(|uuid| constant(&uuid));
        Ok((uuid.map_err(raise)?, Type::Uuid))
    } else {
        match plain_value(object)? {
            Some(plain) if !plain.get_type().is(object.get_type()) => value_within(&plain, levels),
            _ => Err(refusal(format!("a value of type {class} is not supported"))),
        }
    }
}

/// The items of a collection, each with its own type.
fn cells(items: &Bound<'_, PyAny>, levels: usize) -> PyResult<Vec<(Value, Type)>> {
    let too_deep =
        || raise(Error::limit(format!("a value nests more than {MAX_NESTING} levels deep")));
    let levels = levels.checked_sub(1).ok_or_else(too_deep)?;
    items.try_iter()?.map(|item| value_within(&item?, levels)).collect()
}

/// The items of a collection, as values of one type.
fn alike(items: &Bound<'_, PyAny>, levels: usize) -> PyResult<(Vec<Value>, Type)> {
    let cells = cells(items, levels)?;
    let mixed = || refusal("the items of a list, or of a map, have no type in common");
    let ty = shared_type(&cells).map_err(|_| mixed())?;
    if cells.iter().all(|(value, own)| *own == ty || value.is_null()) {
        return Ok((cells.into_iter().map(|(value, _)| value).collect(), ty));
    }
    let array = array_from_cells(cells, &ty, "").map_err(|_| mixed())?;
    Ok(((0..array.len()).map(|row| Value::at(&array, row)).collect(), ty))
}

/// A struct if the keys can be the names of fields, and otherwise a map.
fn dictionary(dict: &Bound<'_, PyDict>, levels: usize) -> PyResult<(Value, Type)> {
    let (keys, key_type) = alike(&dict.keys(), levels)?;
    let name = |key: &Value| key.display(&key_type);
    let untyped = |key| Field::new(name(key), Type::Null);
    if keys.iter().any(Value::is_null) {
        return Err(refusal("a map's key cannot be NULL"));
    }
    if key_type == Type::Text && Type::structure(keys.iter().map(untyped).collect()).is_ok() {
        let (values, types): (Vec<_>, Vec<_>) = cells(&dict.values(), levels)?.into_iter().unzip();
        let fields = keys.iter().zip(types).map(|(key, ty)| Field::new(name(key), ty));
        return Ok((Value::Struct(values.into()), Type::Struct(fields.collect())));
    }
    let mut sorted: Vec<&Value> = keys.iter().collect();
    sorted.sort_by(|a, b| a.order(b));
    if sorted.windows(2).any(|pair| pair[0].order(pair[1]).is_eq()) {
        return Err(refusal("a map's keys must be distinct"));
    }
    let (values, value_type) = alike(&dict.values(), levels)?;
    let entries =
        keys.into_iter().zip(values).map(|entry| Value::Struct(<[Value; 2]>::from(entry).into()));
    Ok((Value::List(entries.collect()), Type::map(key_type, value_type)))
}

/// A list for `?` and `$1`, or a mapping for `$name`.
pub fn parameters(object: &Bound<'_, PyAny>) -> PyResult<Parameters> {
    if object.is_none() {
        return Ok(Parameters::None);
    }
    let _delay = Delay::begin(object.py());
    if let Ok(named) = object.cast::<PyMapping>() {
        let pairs = named.items()?.into_iter();
        let pairs =
            pairs.map(|pair| Ok((pair.get_item(0)?.extract()?, value_of(&pair.get_item(1)?)?)));
        return pairs.collect::<PyResult<_>>().map(Parameters::Named);
    }
    match items(object) {
        Some(values) => values
            .map(|value| value_of(&value?))
            .collect::<PyResult<_>>()
            .map(Parameters::Positional),
        None => Err(raise(Error::plan("parameters must be a list or a dict"))),
    }
}

/// Iterates over an ordered collection of values, which text and bytes are not.
pub fn items<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, pyo3::types::PyIterator>> {
    let single = object.is_instance_of::<PyString>()
        || object.is_instance_of::<PyBytes>()
        || object.is_instance_of::<PyByteArray>()
        || object.is_instance_of::<PyMemoryView>();
    let unordered = object.is_instance_of::<PySet>()
        || object.is_instance_of::<pyo3::types::PyFrozenSet>()
        || object.is_instance_of::<PyDict>();
    if single || unordered { None } else { object.try_iter().ok() }
}

fn refusal(message: impl Into<String>) -> PyErr {
    raise(Error::data(message))
}

fn integer(object: &Bound<'_, PyAny>) -> PyResult<(Value, Type)> {
    if let Ok(value) = object.extract::<i64>() {
        let ty = if i32::try_from(value).is_ok() { Type::Int32 } else { Type::Int64 };
        return Ok((Value::Int(value.into()), ty));
    }
    match object.extract::<i128>() {
        Ok(value) if value.unsigned_abs() < 10u128.pow(MAX_DIGITS) => {
            Ok((Value::Int(value), Type::Decimal(MAX_DIGITS as u8, 0)))
        }
        _ => Err(refusal(format!("an integer has more than {MAX_DIGITS} digits"))),
    }
}

fn decimal(object: &Bound<'_, PyAny>) -> PyResult<(Value, Type)> {
    let parts = object.call_method0(intern!(object.py(), "as_tuple"))?;
    let Ok((sign, digits, exponent)) = parts.extract::<(u8, Vec<u8>, i64)>() else {
        return Err(refusal(format!("the decimal {object} is not a finite number")));
    };
    let (zeros, scale) = (exponent.max(0), (-exponent).max(0));
    let precision = (digits.len() as i64).saturating_add(zeros).max(scale);
    if precision > MAX_DIGITS.into() {
        return Err(refusal(format!("the decimal {object} has more than {MAX_DIGITS} digits")));
    }
    let digits = digits.into_iter().fold(0, |value, digit| value * 10 + i128::from(digit));
    let value = digits * 10i128.pow(zeros as u32) * if sign == 0 { 1 } else { -1 };
    Ok((Value::Int(value), Type::Decimal(precision as u8, scale as u8)))
}

fn part(object: &Bound<'_, PyAny>, name: &Bound<'_, PyString>) -> PyResult<i64> {
    object.getattr(name)?.extract()
}

fn days_since_epoch(date: &Bound<'_, PyAny>) -> PyResult<i64> {
    Ok(date.call_method0(intern!(date.py(), "toordinal"))?.extract::<i64>()? - EPOCH_ORDINAL)
}

fn micros_of_day(time: &Bound<'_, PyAny>) -> PyResult<i64> {
    let py = time.py();
    let minutes = part(time, intern!(py, "hour"))? * 60 + part(time, intern!(py, "minute"))?;
    let seconds = minutes * 60 + part(time, intern!(py, "second"))?;
    Ok(seconds * 1_000_000 + part(time, intern!(py, "microsecond"))?)
}

fn timestamp(moment: &Bound<'_, PyAny>) -> PyResult<(Value, Type)> {
    let py = moment.py();
    require_no_nanoseconds(moment, intern!(py, "nanosecond"))?;
    let local = days_since_epoch(moment)? * MICROS_PER_DAY + micros_of_day(moment)?;
    let offset = moment.call_method0(intern!(py, "utcoffset"))?;
    if offset.is_none() {
        return Ok((Value::Int(local.into()), Type::Timestamp));
    }
    let Interval { days, micros, .. } = interval(&offset)?;
    Ok((Value::Int((local - i64::from(days) * MICROS_PER_DAY - micros).into()), Type::TimestampTz))
}

fn interval(delta: &Bound<'_, PyAny>) -> PyResult<Interval> {
    let py = delta.py();
    require_no_nanoseconds(delta, intern!(py, "nanoseconds"))?;
    let days: i32 = delta.getattr(intern!(py, "days"))?.extract()?;
    let micros = part(delta, intern!(py, "seconds"))? * 1_000_000
        + part(delta, intern!(py, "microseconds"))?;
    // Python holds minus one hour as minus one day plus 23 hours.
    let carry = i32::from(days < 0 && micros > 0);
    Ok(Interval {
        months: 0,
        days: days + carry,
        micros: micros - i64::from(carry) * MICROS_PER_DAY,
    })
}

/// pandas' subclasses of `datetime` and `timedelta` are finer than SQL's types.
fn require_no_nanoseconds(object: &Bound<'_, PyAny>, name: &Bound<'_, PyString>) -> PyResult<()> {
    if object.is_exact_instance_of::<PyDateTime>() || object.is_exact_instance_of::<PyDelta>() {
        return Ok(());
    }
    match object.getattr_opt(name)? {
        Some(nanoseconds) if nanoseconds.is_truthy()? => Err(too_fine(object)),
        _ => Ok(()),
    }
}

fn too_fine(object: &Bound<'_, PyAny>) -> PyErr {
    refusal(format!("{object} cannot be held in microseconds"))
}

/// The plain Python value of a NumPy or PyArrow scalar.
fn plain_value<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = object.py();
    let module = object.get_type().module()?;
    if module == "pyarrow.lib" && object.hasattr(intern!(py, "as_py"))? {
        return object.call_method0(intern!(py, "as_py")).map(Some);
    }
    if module == "numpy"
        && object.get_type().name()? == "ndarray"
        && object.getattr("ndim")?.gt(0)?
    {
        return py.get_type::<PyList>().call1((object,)).map(Some);
    }
    if module != "numpy" || !object.is_instance(&py.import("numpy")?.getattr("generic")?)? {
        return Ok(None);
    }
    let plain = object.call_method0(intern!(py, "item"))?;
    let kind: char =
        object.getattr(intern!(py, "dtype"))?.getattr(intern!(py, "kind"))?.extract()?;
    if !matches!(kind, 'M' | 'm') || !plain.is_instance_of::<PyInt>() {
        return Ok(Some(plain));
    }
    // NumPy gives a bare count for a time that is too fine or too far for Python's classes.
    let coarse = object.call_method1("astype", (format!("{kind}8[us]"),))?;
    let plain = coarse.call_method0(intern!(py, "item"))?;
    if plain.is_instance_of::<PyInt>() || coarse.ne(object)? {
        return Err(too_fine(object));
    }
    Ok(Some(plain))
}
