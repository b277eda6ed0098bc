//! The CUDA calls that cudarc lacks, and every difference between CUDA versions.
//!
//! Unless it says otherwise, each function expects its stream's context to be current.

mod advice;
mod batch;
mod capture;
mod device;
mod library;
mod pool;
mod register;
mod shape;
pub(crate) mod simulator;
mod wait;

use std::ffi::c_int;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdeviceptr, CUresult};
use cudarc::driver::{CudaContext, CudaEvent, CudaStream, DriverError, result};

pub(crate) use self::advice::{Advice, advise};
pub(crate) use self::batch::{can_discard, discard, page_size, prefetch_all};
pub(crate) use self::capture::{abandon_capture, begin_capture, ignore_captures, is_capturing};
pub use self::device::Device;
use self::library::OPTIONAL;
pub(crate) use self::pool::Pool;
pub use self::pool::PoolUsage;
pub(crate) use self::register::{can_register, register, unregister};
pub(crate) use self::shape::{parameter_sizes, would_launch};
pub(crate) use self::wait::finish;
pub use self::wait::{follow_all_streams, wait_until_idle};

type Result<T> = std::result::Result<T, DriverError>;

const NOT_SUPPORTED: DriverError = DriverError(CUresult::CUDA_ERROR_NOT_SUPPORTED);

/// `CUmemLocation`, whose bindings differ between versions although its layout does not.
#[repr(C)]
#[derive(Clone, Copy)]
struct Location {
    kind: c_int,
    id: c_int,
}

impl Location {
    /// The id is what the calls before CUDA 12.2 take for the host; later ones ignore it.
    const HOST: Self = Self { kind: 2, id: -1 };

    fn device(stream: &CudaStream) -> Self {
        Self { kind: 1, id: stream.context().cu_device() }
    }

    fn toward(toward: Toward, stream: &CudaStream) -> Self {
        match toward {
            Toward::Device => Self::device(stream),
            Toward::Host => Self::HOST,
        }
    }
}

/// Which way a transfer goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Toward {
    /// To the GPU of the stream.
    Device,
    /// To host memory.
    Host,
}

pub(crate) fn is_out_of_memory(error: DriverError) -> bool {
    error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY
}

/// The newest CUDA that the driver supports, as in `(12, 8)`.
fn version() -> (u32, u32) {
    let mut version = 0;
    // SAFETY: the pointer is to a live integer. The call fails only for a null one.
    unsafe { sys::cuDriverGetVersion(&mut version) };
    let version = version.unsigned_abs();
    (version / 1000, version % 1000 / 10)
}

/// Migrates managed memory in stream order. It may block, so no lock may be held.
///
/// # Safety
/// The range must be managed memory that stays allocated until the stream has passed this.
pub(crate) unsafe fn prefetch(
    address: CUdeviceptr,
    bytes: usize,
    toward: Toward,
    stream: &CudaStream,
) -> Result<()> {
    let location = Location::toward(toward, stream);
    let stream = stream.cu_stream();
    match (OPTIONAL.prefetch_v2.filter(|_| version() >= (12, 2)), OPTIONAL.prefetch_v1) {
        // SAFETY: the caller vouches for the range.
        (Some(v2), _) => unsafe { v2(address, bytes, location, 0, stream) },
        // SAFETY: as above.
        (None, Some(v1)) => unsafe { v1(address, bytes, location.id, stream) },
        (None, None) => CUresult::CUDA_ERROR_NOT_SUPPORTED,
    }
    .result()
}

/// Copies between the host and the device in stream order.
///
/// # Safety
/// Both ranges must be valid, and free of conflicting uses, until the stream has passed this.
pub(crate) unsafe fn copy(
    toward: Toward,
    device: CUdeviceptr,
    host: *mut u8,
    bytes: usize,
    stream: &CudaStream,
) -> Result<()> {
    let (host, stream) = (host.cast(), stream.cu_stream());
    // SAFETY: the caller vouches for both ranges.
    unsafe {
        match toward {
            Toward::Device => sys::cuMemcpyHtoDAsync_v2(device, host, bytes, stream),
            Toward::Host => sys::cuMemcpyDtoHAsync_v2(host, device, bytes, stream),
        }
    }
    .result()
}

/// A number that no other stream of the process has, had, or will have.
pub(crate) fn stream_id(stream: &CudaStream) -> Result<u64> {
    let (get, mut id) = (OPTIONAL.stream_id.ok_or(NOT_SUPPORTED)?, 0);
    // SAFETY: the stream is alive, and the pointer is to a live integer.
    unsafe { get(stream.cu_stream(), &mut id) }.result()?;
    Ok(id)
}

/// The milliseconds between two timed events that have passed. It does not wait for them.
pub(crate) fn elapsed_ms(start: &CudaEvent, end: &CudaEvent) -> Result<f32> {
    let (get, mut milliseconds) = (OPTIONAL.elapsed_time.ok_or(NOT_SUPPORTED)?, 0.0);
    // SAFETY: both events are alive, and the pointer is to a live number.
    unsafe { get(&mut milliseconds, start.cu_event(), end.cu_event()) }.result()?;
    Ok(milliseconds)
}

/// Whether the latest prefetch of every page of a managed range, by anyone, was to the host.
pub(crate) fn was_sent_to_host(address: CUdeviceptr, bytes: usize) -> Result<bool> {
    let attribute = sys::CUmem_range_attribute::CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION;
    let mut device: c_int = 0;
    let (value, size) = ((&raw mut device).cast(), size_of::<c_int>());
    // SAFETY: the attribute is an integer, and the driver checks the range.
    unsafe { sys::cuMemRangeGetAttribute(value, size, attribute, address, bytes) }.result()?;
    Ok(device == Location::HOST.id)
}

/// Whether this is the handle that means another stream in each thread.
pub(crate) fn is_per_thread(stream: &CudaStream) -> bool {
    stream.cu_stream().addr() == 2
}

/// A stream whose kernels go ahead of the user's, since the host waits for them.
pub(crate) fn urgent_stream(context: &Arc<CudaContext>) -> Result<Arc<CudaStream>> {
    context.bind_to_thread()?;
    let (_, greatest) = result::stream::get_priority_range()?;
    context.new_stream_with_priority(greatest)
}

/// Whether `address` is managed memory, and the stream's device can prefetch that.
pub(crate) fn can_prefetch(address: CUdeviceptr, stream: &CudaStream) -> Result<bool> {
    let mut attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED;
    let mut is_managed: c_int = 0;
    let mut value = (&raw mut is_managed).cast();
    // SAFETY: the attribute fits an integer. This form of the call takes any address.
    unsafe { sys::cuPointerGetAttributes(1, &mut attribute, &mut value, address) }.result()?;
    let concurrent = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
    Ok(is_managed != 0 && stream.context().attribute(concurrent)? != 0)
}
