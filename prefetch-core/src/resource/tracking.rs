//! Finds leaks, and where they were allocated.

use std::backtrace::Backtrace;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUdeviceptr;
use parking_lot::Mutex;

use super::{Kind, Resource};
use crate::{Bytes, Result};

/// Remembers each live allocation with a backtrace, whatever `RUST_BACKTRACE` says. That makes
/// allocating slow. An allocation of 0 bytes is not remembered.
#[derive(Debug)]
pub struct Tracking<R> {
    upstream: R,
    live: Mutex<BTreeMap<CUdeviceptr, LiveAllocation>>,
}

/// An allocation that has not been freed. It displays as its size, its address and its backtrace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LiveAllocation {
    /// Its first byte.
    pub address: CUdeviceptr,
    /// Its size, as it was asked for.
    pub bytes: usize,
    /// Where it was made.
    pub backtrace: Arc<Backtrace>,
}

impl<R: Resource> Tracking<R> {
    /// Wraps `upstream`.
    pub fn new(upstream: R) -> Self {
        Self { upstream, live: Mutex::default() }
    }

    /// The allocations that have not been freed, by address.
    pub fn live(&self) -> Vec<LiveAllocation> {
        self.live.lock().values().cloned().collect()
    }
}

impl fmt::Display for LiveAllocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {:#x}, allocated by\n{}", Bytes(self.bytes), self.address, self.backtrace)
    }
}

// SAFETY: the memory is the upstream's.
unsafe impl<R: Resource> Resource for Tracking<R> {
    fn kind(&self) -> Kind {
        self.upstream.kind()
    }

    fn allocate(&self, bytes: usize, stream: &CudaStream) -> Result<CUdeviceptr> {
        let address = self.upstream.allocate(bytes, stream)?;
        if bytes > 0 {
            let backtrace = Arc::new(Backtrace::force_capture());
            self.live.lock().insert(address, LiveAllocation { address, bytes, backtrace });
        }
        Ok(address)
    }

    unsafe fn free(&self, address: CUdeviceptr, bytes: usize, stream: &CudaStream) -> Result<()> {
        // Forgotten first, since another thread may be given the address as soon as it is free.
        let entry = self.live.lock().remove_entry(&address);
        // SAFETY: the caller's promise is the same.
        unsafe { self.upstream.free(address, bytes, stream) }
            .inspect_err(|_| self.live.lock().extend(entry))
    }
}
