//! Device memory, straight from the driver.

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, result};

use super::{Kind, Resource};
use crate::Result;

/// Device memory from `cuMemAlloc`, on the stream's GPU. Each free blocks until its stream is idle.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Plain;

impl Plain {
    /// Makes the resource, which has no state.
    pub fn new() -> Self {
        Self
    }
}

// SAFETY: the driver's allocations are aligned and distinct, and a free first waits for its stream.
unsafe impl Resource for Plain {
    fn kind(&self) -> Kind {
        Kind::Device
    }

    fn allocate(&self, bytes: usize, stream: &CudaStream) -> Result<CUdeviceptr> {
        if bytes == 0 {
            return Ok(0);
        }
        stream.context().bind_to_thread()?;
        // SAFETY: a context is current, and nothing is promised of the contents.
        unsafe { result::malloc_sync(bytes) }.map_err(|error| Kind::Device.refused(bytes, error))
    }

    unsafe fn free(&self, address: CUdeviceptr, bytes: usize, stream: &CudaStream) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        stream.synchronize()?;
        // SAFETY: every use has now finished.
        Ok(unsafe { result::free_sync(address) }?)
    }
}
