//! Arrow's C data interface, in and out.

#![expect(unsafe_code, reason = "the C data interface passes raw pointers")]

use std::sync::{Arc, Mutex};

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, StructArray, make_array};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, SchemaRef};
use everview::Reader;
use everview_expr::{Error, Result};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyList, PyType};

use crate::engine_call::raise;
use crate::exit::{Delay, shutting_down};
use crate::validate::validate;
use crate::{columns_in, columns_out};

/// Arrow data that we now own but have not read. Reading needs no GIL.
pub enum Exported {
    Stream(FFI_ArrowArrayStream),
    Arrays(FieldRef, Vec<FFI_ArrowArray>),
}

impl Exported {
    /// Takes the data of an object that has `__arrow_c_stream__` or `__arrow_c_array__`.
    pub fn take(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let py = object.py();
        let _delay = Delay::begin(py);
        if let Some(table) = Self::of_pyarrow_table(object)? {
            return Ok(Some(table));
        }
        if let Some(export) = object.getattr_opt(intern!(py, "__arrow_c_stream__"))? {
            let capsule = export.call0()?.cast_into::<PyCapsule>()?;
            let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
            // SAFETY: a capsule of this name holds a stream; moving out marks it released.
            let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
            return Ok(Some(Self::Stream(stream)));
        }
        let Some(export) = object.getattr_opt(intern!(py, "__arrow_c_array__"))? else {
            return Ok(None);
        };
        let (schema, array): (Bound<'_, PyCapsule>, Bound<'_, PyCapsule>) =
            export.call0()?.extract()?;
        let field = take_field(&schema)?;
        let pointer = array.pointer_checked(Some(c"arrow_array"))?;
        // SAFETY: a capsule of this name holds an array; moving out marks it released.
        let array = unsafe { FFI_ArrowArray::from_raw(pointer.as_ptr().cast()) };
        Ok(Some(Self::Arrays(field.into(), vec![array])))
    }

    /// Batches go by address, as in [`pyarrow_table`], so that a schema is converted only once.
    fn of_pyarrow_table(table: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = table.py();
        if !table.get_type().is(CLASS.import(py, "pyarrow", "Table")?) {
            return Ok(None);
        }
        let export = |batch: Bound<'_, PyAny>| {
            let mut array = FFI_ArrowArray::empty();
            batch.call_method1(
                intern!(py, "_export_to_c"),
                ((&raw mut array).expose_provenance(),),
            )?;
            Ok(array)
        };
        let batches = table.call_method0(intern!(py, "to_batches"))?.cast_into::<PyList>()?;
        let arrays = batches.into_iter().map(export).collect::<PyResult<_>>()?;
        Ok(Some(Self::Arrays(remembered_field(table.getattr(intern!(py, "schema"))?)?, arrays)))
    }

    /// The type, and the chunks, each produced when it is asked for.
    pub fn read(self) -> Result<(FieldRef, impl Iterator<Item = Result<Chunk>>)> {
        let (field, mut stream, mut arrays) = match self {
            Self::Stream(mut stream) => {
                (field_of_stream(&mut stream)?.into(), Some(stream), Vec::new().into_iter())
            }
            Self::Arrays(_, all) if all.iter().any(|it| it.is_released()) => return Err(consumed()),
            Self::Arrays(field, arrays) => (field, None, arrays.into_iter()),
        };
        let arrays = std::iter::from_fn(move || match &mut stream {
            Some(stream) => next_array(stream).transpose(),
            None => arrays.next().map(Ok),
        });
        Ok((field, arrays.fuse().map(|array| array.map(Chunk))))
    }
}

/// The [`field_of`] a `pyarrow.Schema`.
fn remembered_field(schema: Bound<'_, PyAny>) -> PyResult<FieldRef> {
    /// A program writes to a few tables by turns.
    const REMEMBERED: usize = 8;
    /// The latest first. It is never waited for, as its holder may be waiting for the GIL.
    static KNOWN: Mutex<Vec<(Py<PyAny>, FieldRef)>> = Mutex::new(Vec::new());
    let (mut known, py) = (KNOWN.try_lock().ok(), schema.py());
    let known = known.as_deref_mut();
    let mut found = None;
    for (at, (other, _)) in known.iter().flat_map(|known| known.iter().enumerate()) {
        if schema.call_method1(intern!(py, "equals"), (other, true))?.is_truthy()? {
            found = Some(at);
            break;
        }
    }
    let convert = || PyResult::Ok(Arc::new(field_of(&schema)?.ok_or_else(|| raise(consumed()))?));
    let Some(known) = known else { return convert() };
    match found {
        Some(at) => known[..=at].rotate_right(1),
        None => known.insert(0, (schema.clone().unbind(), convert()?)),
    }
    known.truncate(REMEMBERED);
    Ok(known[0].1.clone())
}

/// Consecutive values, which are validated as they are read.
pub struct Chunk(FFI_ArrowArray);

impl Chunk {
    /// As a column of type `ty`.
    pub fn column(self, ty: &DataType) -> Result<ArrayRef> {
        import(self.0, ty).map(make_array).map_err(unreadable)
    }

    /// As rows with these `fields`: their number, and their columns.
    pub fn rows(self, fields: &Fields) -> Result<(usize, Vec<ArrayRef>)> {
        let (len, table) = (self.0.len(), Arc::new(self.0));
        if let Some(columns) = columns_in::flat_columns(&table, fields) {
            return Ok((len, columns));
        }
        let table = Arc::into_inner(table).ok_or_else(consumed)?;
        let rows = import(table, &DataType::Struct(fields.clone())).map_err(unreadable)?;
        if rows.null_count() > 0 {
            return Err(Error::data("a whole row of the Arrow data is null"));
        }
        Ok((len, StructArray::from(rows).into_parts().1))
    }
}

fn import(array: FFI_ArrowArray, ty: &DataType) -> Result<ArrayData, ArrowError> {
    let readable = readable_type(&array, ty);
    let is_stand_in = readable != *ty;
    // SAFETY: the producer vouches for the buffers' addresses; their contents are checked next.
    let data = unsafe { from_ffi_and_data_type(array, readable) }?;
    let data = if is_stand_in { with_null_columns(data, ty)? } else { data };
    validate(&data).map(|()| data)
}

/// Polars gives a column of type null a validity buffer, which Arrow's reader refuses. An empty
/// struct has just that layout, so it stands in.
fn readable_type(array: &FFI_ArrowArray, ty: &DataType) -> DataType {
    match ty {
        DataType::Null if array.num_buffers() == 1 => DataType::Struct(Fields::empty()),
        DataType::Struct(fields)
            if fields.len() == array.num_children()
                && fields.iter().any(|field| field.data_type().is_null()) =>
        {
            let fields = fields.iter().enumerate().map(|(index, field)| {
                let ty = readable_type(array.child(index), field.data_type());
                field.as_ref().clone().with_data_type(ty)
            });
            DataType::Struct(fields.collect())
        }
        _ => ty.clone(),
    }
}

/// Undoes [`readable_type`].
fn with_null_columns(data: ArrayData, ty: &DataType) -> Result<ArrayData, ArrowError> {
    match ty {
        DataType::Null => Ok(ArrayData::new_null(ty, data.len())),
        DataType::Struct(fields) if ty != data.data_type() => {
            let children = data.child_data().iter().zip(fields);
            let children =
                children.map(|(child, field)| with_null_columns(child.clone(), field.data_type()));
            let children = children.collect::<Result<_, _>>()?;
            data.into_builder().data_type(ty.clone()).child_data(children).build()
        }
        _ => Ok(data),
    }
}

fn field_of_stream(stream: &mut FFI_ArrowArrayStream) -> Result<Field> {
    let get_schema = stream.release().and(stream.get_schema()).ok_or_else(consumed)?;
    let mut schema = FFI_ArrowSchema::empty();
    // SAFETY: the stream is live, and the callback fills an empty struct.
    if unsafe { get_schema(stream, &raw mut schema) } != 0 {
        return Err(last_error(stream));
    }
    Field::try_from(&schema).map_err(unreadable)
}

fn next_array(stream: &mut FFI_ArrowArrayStream) -> Result<Option<FFI_ArrowArray>> {
    // The producer may be a Python generator.
    let _delay = Delay::try_begin().ok_or_else(shutting_down)?;
    let get_next = stream.release().and(stream.get_next()).ok_or_else(consumed)?;
    let mut array = FFI_ArrowArray::empty();
    // SAFETY: the stream is live, and the callback fills an empty struct.
    if unsafe { get_next(stream, &raw mut array) } != 0 {
        return Err(last_error(stream));
    }
    Ok((!array.is_released()).then_some(array))
}

fn last_error(stream: &mut FFI_ArrowArrayStream) -> Error {
    // SAFETY: the stream has just failed, so this gives null or a string that outlives the call.
    let message = stream.get_last_error().and_then(|callback| unsafe {
        let text = callback(stream);
        (!text.is_null()).then(|| std::ffi::CStr::from_ptr(text).to_string_lossy().into_owned())
    });
    Error::data(format!("the Arrow stream failed: {}", message.as_deref().unwrap_or("no reason")))
}

fn consumed() -> Error {
    Error::data("the Arrow data has already been consumed")
}

fn unreadable(error: ArrowError) -> Error {
    Error::data("the Arrow data is not valid").with_detail(error.to_string())
}

/// The type or schema of an object that has `__arrow_c_schema__`.
pub fn field_of(object: &Bound<'_, PyAny>) -> PyResult<Option<Field>> {
    let _delay = Delay::begin(object.py());
    match object.getattr_opt(intern!(object.py(), "__arrow_c_schema__"))? {
        Some(export) => take_field(&export.call0()?.cast_into()?).map(Some),
        None => Ok(None),
    }
}

fn take_field(capsule: &Bound<'_, PyCapsule>) -> PyResult<Field> {
    let pointer = capsule.pointer_checked(Some(c"arrow_schema"))?;
    // SAFETY: a capsule of this name holds a schema; moving out marks it released.
    let schema = unsafe { FFI_ArrowSchema::from_raw(pointer.as_ptr().cast()) };
    if schema.release().is_none() {
        return Err(raise(consumed()));
    }
    Field::try_from(&schema).map_err(|error| raise(unreadable(error)))
}

/// What `__arrow_c_stream__` returns.
pub fn stream(py: Python<'_>, rows: Reader) -> PyResult<Bound<'_, PyCapsule>> {
    // The interface ends the process on a message with a zero byte.
    let failed =
        |error: Error| ArrowError::ExternalError(error.to_string().replace('\0', " ").into());
    let schema = Arc::clone(rows.schema());
    let batches = RecordBatchIterator::new(rows.map(move |batch| batch.map_err(failed)), schema);
    let stream = FFI_ArrowArrayStream::new(Box::new(batches));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

/// A `pyarrow.Schema`.
pub fn pyarrow_schema<'py>(py: Python<'py>, schema: &SchemaRef) -> PyResult<Bound<'py, PyAny>> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let _delay = Delay::begin(py);
    let schema = FFI_ArrowSchema::try_from(schema.as_ref())
        .map_err(|error| raise(Error::data(format!("cannot export the columns: {error}"))))?;
    let capsule = PyCapsule::new_with_value(py, schema, c"arrow_schema")?;
    CLASS.import(py, "pyarrow", "Schema")?.call_method1("_import_from_c_capsule", (capsule,))
}

/// A `pyarrow.Table`. `schema` must be the [`pyarrow_schema`] of the batches.
///
/// Batches go by address, because a capsule must bring its own schema, which for one row costs
/// about as much again.
pub fn pyarrow_table<'py>(
    schema: &Bound<'py, PyAny>,
    batches: Vec<RecordBatch>,
) -> PyResult<Bound<'py, PyAny>> {
    static CONSTRUCTORS: PyOnceLock<(Py<PyAny>, Py<PyAny>)> = PyOnceLock::new();
    let py = schema.py();
    let _delay = Delay::begin(py);
    let (import_batch, from_batches) = CONSTRUCTORS.get_or_try_init(py, || {
        let pyarrow = py.import("pyarrow")?;
        let import_batch = pyarrow.getattr("RecordBatch")?.getattr("_import_from_c")?;
        PyResult::Ok((
            import_batch.unbind(),
            pyarrow.getattr("Table")?.getattr("from_batches")?.unbind(),
        ))
    })?;
    let batches = batches.into_iter().map(|batch| {
        let mut array = columns_out::describe(batch);
        import_batch.call1(py, ((&raw mut array).expose_provenance(), schema))
    });
    from_batches.bind(py).call1((batches.collect::<PyResult<Vec<_>>>()?, schema))
}
