//! Page-locked host memory.

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaContext, CudaStream, result};

use super::{Kind, Resource, registered};
use crate::Result;

/// Pinned host memory: from `cuMemHostAlloc`, or for a large request, huge pages given to
/// `cuMemHostRegister`. It is not write-combined, so the CPU reads it at full speed. Each free blocks
/// until its stream is idle.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Pinned;

impl Pinned {
    /// Makes the resource, which has no state.
    pub fn new() -> Self {
        Self
    }
}

// SAFETY: the allocations are aligned and distinct, and a free first waits for its stream.
unsafe impl Resource for Pinned {
    fn kind(&self) -> Kind {
        Kind::Pinned
    }

    fn allocate(&self, bytes: usize, stream: &CudaStream) -> Result<CUdeviceptr> {
        if bytes == 0 { Ok(0) } else { allocate_now(stream.context(), bytes) }
    }

    unsafe fn free(&self, address: CUdeviceptr, bytes: usize, stream: &CudaStream) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        stream.synchronize()?;
        // SAFETY: every use has now finished.
        unsafe { free_now(stream.context(), address) }
    }
}

/// Memory that may be used at once. `bytes` is not 0.
pub fn allocate_now(context: &CudaContext, bytes: usize) -> Result<CUdeviceptr> {
    context.bind_to_thread()?;
    if let Some(address) = registered::allocate(context, bytes) {
        return Ok(address);
    }
    // SAFETY: a context is current, and nothing is promised of the contents.
    match unsafe { result::malloc_host(bytes, 0) } {
        Ok(start) => Ok(start.expose_provenance() as CUdeviceptr),
        Err(error) => Err(Kind::Pinned.refused(bytes, error)),
    }
}

/// # Safety
/// `address` must be a live allocation of [`allocate_now`], and every use of it must have finished.
pub unsafe fn free_now(context: &CudaContext, address: CUdeviceptr) -> Result<()> {
    context.bind_to_thread()?;
    // SAFETY: the caller vouches that nothing uses it.
    unsafe {
        registered::free(address).unwrap_or_else(|| Ok(result::free_host(address as *mut _)?))
    }
}
