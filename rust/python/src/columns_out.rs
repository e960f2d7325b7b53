//! Describes a batch in Arrow's C data interface.
//!
//! Arrow's own writer first copies the description of each column twice, which a one-row
//! change notices. It still serves the columns that are not flat.

#![expect(unsafe_code, reason = "it hands out raw pointers; see docs/architecture.md")]

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use arrow_array::cast::AsArray;
use arrow_array::ffi::FFI_ArrowArray;
use arrow_array::{ArrayRef, RecordBatch, downcast_primitive_array};
use arrow_schema::DataType;

/// `struct ArrowArray`, whose fields [`FFI_ArrowArray`] keeps private.
#[repr(C)]
struct Described {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *const *const u8,
    children: *mut *mut FFI_ArrowArray,
    dictionary: *mut FFI_ArrowArray,
    release: Option<unsafe extern "C" fn(*mut Self)>,
    private_data: *mut c_void,
}

/// All that one description points to.
struct Owned {
    buffers: [*const u8; 3],
    _column: Option<ArrayRef>,
    children: Vec<FFI_ArrowArray>,
    addresses: Vec<*mut FFI_ArrowArray>,
}

/// `batch` as a struct array.
pub fn describe(batch: RecordBatch) -> FFI_ArrowArray {
    let (_, columns, rows) = batch.into_parts();
    let children = columns.into_iter().map(describe_column).collect();
    let owned = Owned { buffers: [null(); 3], _column: None, children, addresses: Vec::new() };
    described(rows, 1, owned)
}

fn describe_column(column: ArrayRef) -> FFI_ArrowArray {
    let array = &*column;
    let (count, buffers) = downcast_primitive_array!(
        array => (2, [null(), array.values().inner().as_ptr(), null()]),
        DataType::Utf8 => {
            let text = array.as_string::<i32>();
            (3, [null(), text.value_offsets().as_ptr().cast(), text.value_data().as_ptr()])
        }
        _ => (0, [null(); 3])
    );
    if count == 0 || array.null_count() > 0 {
        return FFI_ArrowArray::new(&array.to_data());
    }
    let (rows, children, addresses) = (array.len(), Vec::new(), Vec::new());
    described(rows, count, Owned { buffers, _column: Some(column), children, addresses })
}

fn described(rows: usize, buffers: i64, owned: Owned) -> FFI_ArrowArray {
    let private_data = Box::into_raw(Box::new(owned));
    // SAFETY: it was just made, and stays where it is until `release`.
    let owned = unsafe { &mut *private_data };
    owned.addresses.extend(owned.children.iter_mut().map(std::ptr::from_mut));
    let described = Described {
        length: rows as i64,
        null_count: 0,
        offset: 0,
        n_buffers: buffers,
        n_children: owned.addresses.len() as i64,
        buffers: owned.buffers.as_ptr(),
        children: owned.addresses.as_mut_ptr(),
        dictionary: null_mut(),
        release: Some(release),
        private_data: private_data.cast(),
    };
    // SAFETY: both are the C struct.
    unsafe { std::mem::transmute::<Described, FFI_ArrowArray>(described) }
}

/// Dropping the children releases those that the consumer has not moved out.
unsafe extern "C" fn release(array: *mut Described) {
    // SAFETY: the interface calls this once, on what `described` made.
    unsafe {
        drop(Box::from_raw((*array).private_data.cast::<Owned>()));
        (*array).release = None;
    }
}
