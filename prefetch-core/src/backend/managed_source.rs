//! Where managed buffers come from.

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaContext, CudaStream};

use crate::Result;
use crate::resource::{HostMemory, Managed, Pool, Resource, Supply, record_failure};

/// By default, only smaller buffers share a pool. The pages of a freed block stay on the GPU, where
/// the budget no longer counts them, and the driver would evict live data to make up for that.
const POOLED_BELOW: usize = 64 << 10;

pub struct ManagedSource {
    /// Where every hint is queued, so that room is made before it is filled.
    pub(super) hints: Arc<CudaStream>,
    small: Supply,
    large: Supply,
}

impl ManagedSource {
    pub fn new(context: &Arc<CudaContext>, resource: Option<Arc<dyn Resource>>) -> Result<Self> {
        // Its checks hold for a user's own resource too.
        let managed = Managed::new(context)?;
        let (small, large): (Arc<dyn Resource>, Arc<dyn Resource>) = match resource {
            Some(resource) => (resource.clone(), resource),
            None => (Arc::new(Pool::new(context, managed.clone())?), Arc::new(managed)),
        };
        Ok(Self {
            hints: context.new_stream()?,
            small: Supply::new(context, small)?,
            large: Supply::new(context, large)?,
        })
    }

    pub fn allocate(&self, bytes: usize) -> Result<Arc<dyn HostMemory>> {
        let supply = if bytes < POOLED_BELOW { &self.small } else { &self.large }.clone();
        let address = supply.allocate(bytes)?;
        Ok(Arc::new(ManagedMemory { address, bytes, supply, hints: self.hints.clone() }))
    }
}

struct ManagedMemory {
    address: CUdeviceptr,
    bytes: usize,
    supply: Supply,
    hints: Arc<CudaStream>,
}

impl HostMemory for ManagedMemory {
    fn start(&self) -> *mut u8 {
        self.address as *mut u8
    }
}

impl Drop for ManagedMemory {
    fn drop(&mut self) {
        // Its owner has waited for the kernels, but another thread may have queued a hint since.
        let idle = self.hints.synchronize().map_err(Into::into);
        // SAFETY: after that, nothing uses it.
        let freed = idle.and_then(|()| unsafe { self.supply.free(self.address, self.bytes) });
        record_failure(self.hints.context(), freed);
    }
}
