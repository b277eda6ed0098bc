//! A chance to make room when there is none.

use std::fmt;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUdeviceptr;

use super::{Kind, Resource};
use crate::{Error, Result};

/// Calls back when the upstream resource is out of memory, and tries again for as long as the
/// callback returns `true`. Other errors pass through.
pub struct OnFailure<R, F> {
    upstream: R,
    retry: F,
}

impl<R: Resource, F: Fn(usize) -> bool + Send + Sync> OnFailure<R, F> {
    /// Wraps `upstream`. `retry` is given the bytes that were asked for, and may free memory of
    /// this resource.
    pub fn new(upstream: R, retry: F) -> Self {
        Self { upstream, retry }
    }
}

// SAFETY: the memory is the upstream's.
unsafe impl<R: Resource, F: Fn(usize) -> bool + Send + Sync> Resource for OnFailure<R, F> {
    fn kind(&self) -> Kind {
        self.upstream.kind()
    }

    fn allocate(&self, bytes: usize, stream: &CudaStream) -> Result<CUdeviceptr> {
        loop {
            match self.upstream.allocate(bytes, stream) {
                Err(Error::OutOfMemory { .. }) if (self.retry)(bytes) => {}
                outcome => return outcome,
            }
        }
    }

    unsafe fn free(&self, address: CUdeviceptr, bytes: usize, stream: &CudaStream) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.upstream.free(address, bytes, stream) }
    }
}

impl<R: fmt::Debug, F> fmt::Debug for OnFailure<R, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnFailure").field("upstream", &self.upstream).finish_non_exhaustive()
    }
}
