//! The structure of the Arrow C Device Data Interface.

use std::ffi::c_void;
use std::ptr;

use arrow_data::ffi::FFI_ArrowArray;

use super::device_type;

/// C's `struct ArrowDeviceArray`. Dropping it calls its release callback.
///
/// Write it to the pointer that a consumer gives you, with [`ptr::write`]. For a producer to fill
/// one, give it a pointer to an [`empty`](Self::empty) one.
///
/// ```
/// use std::sync::Arc;
///
/// use prefetch_core::{Column, Manager};
/// use prefetch_io::DeviceArray;
/// use prefetch_io::export::ArrowDeviceArray;
///
/// # let sim = prefetch_sim::Simulator::new().unwrap();
/// # let ctx = sim.context();
/// # let (manager, stream) = (Manager::builder(&ctx).build()?, ctx.new_stream()?);
/// let column = Column::from_slice(&manager, &stream, &[1i64, 2, 3])?;
/// let array = DeviceArray::from_column(column, &stream)?;
/// let (exported, schema) = ArrowDeviceArray::from_array(Arc::new(array), &stream)?;
///
/// // SAFETY: the schema is the array's own.
/// let imported = unsafe { exported.to_array(&schema, &manager, &stream) }?;
/// assert_eq!(imported.into_column::<i64>(&stream)?.to_vec(&stream)?, [1, 2, 3]);
/// # Ok::<(), prefetch_io::Error>(())
/// ```
#[derive(Debug)]
#[repr(C)]
pub struct ArrowDeviceArray {
    /// The array, whose buffers are addresses on the device.
    pub array: FFI_ArrowArray,
    /// For CUDA, the GPU's ordinal.
    pub device_id: i64,
    /// 1 for the CPU, 2 for CUDA, 3 for pinned host memory and 13 for managed memory.
    pub device_type: i32,
    /// Null, or a pointer to the `CUevent` that must be waited for before the buffers are read.
    pub sync_event: *mut c_void,
    reserved: [i64; 3],
}

// SAFETY: the event is kept by the array, which the interface lets any thread release.
unsafe impl Send for ArrowDeviceArray {}

impl ArrowDeviceArray {
    /// One that is released.
    pub fn empty() -> Self {
        FFI_ArrowArray::empty().into()
    }

    /// Moves one out of `array`, and marks that as released.
    ///
    /// # Safety
    /// `array` must point to a valid `struct ArrowDeviceArray`, which may be written.
    pub unsafe fn from_raw(array: *mut Self) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe { ptr::replace(array, Self::empty()) }
    }
}

/// An array in host memory.
impl From<FFI_ArrowArray> for ArrowDeviceArray {
    fn from(array: FFI_ArrowArray) -> Self {
        let (device_type, sync_event) = (device_type::CPU, ptr::null_mut());
        Self { array, device_id: -1, device_type, sync_event, reserved: [0; 3] }
    }
}
