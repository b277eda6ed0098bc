//! A ceiling on what is allocated at once.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUdeviceptr;

use super::{Kind, Resource};
use crate::{Bytes, Error, Result};

/// Refuses an allocation that would take the live bytes past a limit. It counts bytes as they are
/// asked for, without the upstream resource's padding.
#[derive(Debug)]
pub struct Limiting<R> {
    upstream: R,
    limit: usize,
    used: AtomicUsize,
}

impl<R: Resource> Limiting<R> {
    /// Wraps `upstream`, of which at most `limit` bytes may be live.
    pub fn new(upstream: R, limit: usize) -> Self {
        Self { upstream, limit, used: AtomicUsize::new(0) }
    }
}

// SAFETY: the memory is the upstream's.
unsafe impl<R: Resource> Resource for Limiting<R> {
    fn kind(&self) -> Kind {
        self.upstream.kind()
    }

    fn allocate(&self, bytes: usize, stream: &CudaStream) -> Result<CUdeviceptr> {
        let fit = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= self.limit);
        self.used.try_update(Relaxed, Relaxed, fit).map_err(|used| {
            let (used, limit) = (Bytes(used), Bytes(self.limit));
            let advice = format!(
                "{used} of the resource's {limit} limit is in use, so free some, or raise the limit"
            );
            Error::out_of_memory(self.kind(), bytes, advice)
        })?;
        self.upstream.allocate(bytes, stream).inspect_err(|_| {
            self.used.fetch_sub(bytes, Relaxed);
        })
    }

    unsafe fn free(&self, address: CUdeviceptr, bytes: usize, stream: &CudaStream) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.upstream.free(address, bytes, stream) }?;
        self.used.fetch_sub(bytes, Relaxed);
        Ok(())
    }
}
