//! DLPack's capsules.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::slice;

use prefetch_io::export::dlpack::{self, ElementType, Legacy, Managed, Taken, Versioned};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const LEGACY: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";

/// A writable, row-major tensor.
pub struct Tensor {
    pub address: u64,
    /// `None` for host memory.
    pub gpu: Option<usize>,
    pub shape: Vec<i64>,
    /// DLPack's code, and the bits.
    pub element: (u8, u8),
    /// Dropped by the consumer, on any thread, with or without the GIL.
    pub owner: Box<dyn Send>,
}

impl Tensor {
    pub fn into_capsule(
        self,
        py: Python<'_>,
        is_versioned: bool,
    ) -> PyResult<Bound<'_, PyCapsule>> {
        if is_versioned {
            self.give::<Versioned>(py, VERSIONED)
        } else {
            self.give::<Legacy>(py, LEGACY)
        }
    }

    fn give<'py, M: Managed>(
        self,
        py: Python<'py>,
        name: &'static CStr,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        const CPU: i32 = 1;
        const CUDA: i32 = 2;
        let Self { address, gpu, shape, element: (code, bits), owner } = self;
        let strides: Vec<i64> = (1..=shape.len()).map(|at| shape[at..].iter().product()).collect();
        let tensor = dlpack::Description {
            data: address as *mut c_void,
            device_type: gpu.map_or(CPU, |_| CUDA),
            device_id: gpu.unwrap_or(0) as i32,
            ndim: shape.len() as i32,
            element: ElementType { code, bits, lanes: 1 },
            shape: shape.as_ptr(),
            strides: strides.as_ptr(),
            byte_offset: 0,
        };
        let given = dlpack::give::<M, _>(tensor, 0, (owner, shape, strides));
        let given = NonNull::new(given).expect("it is a box");
        // SAFETY: the tensor lives until the consumer or this destructor deletes it.
        unsafe { PyCapsule::new_with_pointer_and_destructor(py, given, name, Some(destroy::<M>)) }
    }
}

/// A consumer renames the capsule when it takes the tensor.
unsafe extern "C" fn destroy<M: Managed>(capsule: *mut ffi::PyObject) {
    for name in [LEGACY, VERSIONED].map(CStr::as_ptr) {
        // SAFETY: Python passes the capsule, which under its first name still owns its tensor.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, name) == 1 {
                let tensor = ffi::PyCapsule_GetPointer(capsule, name).cast::<M>();
                drop(Taken::new(NonNull::new_unchecked(tensor)));
            }
        }
    }
}

#[derive(IntoPyObject)]
pub struct Description {
    address: u64,
    shape: Vec<i64>,
    /// In elements.
    strides: Option<Vec<i64>>,
    element: (u8, u16),
}

/// What a producer's legacy capsule holds. The capsule keeps its tensor.
#[pyfunction]
pub fn describe_dlpack(capsule: &Bound<'_, PyCapsule>) -> PyResult<Description> {
    let managed = capsule.pointer_checked(Some(LEGACY))?.cast::<Legacy>();
    // SAFETY: a capsule of this name holds a valid tensor.
    let tensor = unsafe { Legacy::tensor(managed.as_ptr()) }.expect("this form has no version");
    let list = |start: *const i64| {
        // SAFETY: each of its lists is null, or has a number for each dimension.
        (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start, tensor.ndim as usize) })
    };
    Ok(Description {
        address: tensor.data as u64 + tensor.byte_offset,
        shape: list(tensor.shape).unwrap_or_default().to_vec(),
        strides: list(tensor.strides).map(Vec::from),
        element: (tensor.element.code, u16::from(tensor.element.bits) * tensor.element.lanes),
    })
}
