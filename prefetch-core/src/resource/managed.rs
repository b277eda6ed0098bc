//! Unified memory, which can stall a GPU that others share. Nothing else in the crate allocates it,
//! so the one check here covers every use.

use std::sync::Arc;

use cudarc::driver::sys::{CUdeviceptr, CUmemAttach_flags};
use cudarc::driver::{CudaContext, CudaStream, result};

use super::{Kind, Resource, check_stream};
use crate::{Device, Error, Result, Settings};

/// Managed memory from `cuMemAllocManaged`. Each free blocks until its stream is idle, which a
/// [`Pool`](super::Pool) avoids.
#[derive(Clone, Debug)]
pub struct Managed {
    context: Arc<CudaContext>,
}

impl Managed {
    /// Makes the resource for the GPU of `context`.
    ///
    /// # Errors
    /// [`Error::Unsupported`] on a GPU that cannot prefetch managed memory, and on any real one
    /// while `PREFETCH_ALLOW_MANAGED` is off.
    pub fn new(context: &Arc<CudaContext>) -> Result<Self> {
        check_managed(&Device::query(context)?, Settings::from_env()?.allow_managed())?;
        Ok(Self { context: context.clone() })
    }
}

// SAFETY: the driver's allocations are aligned and distinct, and a free first waits for its stream.
unsafe impl Resource for Managed {
    fn kind(&self) -> Kind {
        Kind::Managed
    }

    fn allocate(&self, bytes: usize, stream: &CudaStream) -> Result<CUdeviceptr> {
        if bytes == 0 {
            return Ok(0);
        }
        check_stream(&self.context, stream)?;
        self.context.bind_to_thread()?;
        // SAFETY: a context is current, and nothing is promised of the contents.
        unsafe { result::malloc_managed(bytes, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL) }
            .map_err(|error| Kind::Managed.refused(bytes, error))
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

fn check_managed(device: &Device, allowed: bool) -> Result<()> {
    let reason = if !allowed && !device.simulated {
        "PREFETCH_ALLOW_MANAGED is off"
    } else if !device.concurrent_managed_access {
        "it has no concurrent managed access, so it can neither prefetch nor oversubscribe"
    } else {
        return Ok(());
    };
    let name = &device.name;
    Err(Error::Unsupported(format!("no `managed` memory on {name}: {reason}; use `spill` memory")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn managed_memory_can_be_forbidden_on_real_gpus_only() {
        let simulator = prefetch_sim::Simulator::new().unwrap();
        let simulated = Device::query(&simulator.context()).unwrap();
        let real = Device { simulated: false, ..simulated.clone() };
        assert!(check_managed(&simulated, false).is_ok() && check_managed(&real, true).is_ok());
        let message = check_managed(&real, false).unwrap_err().to_string();
        assert!(
            message.contains("PREFETCH_ALLOW_MANAGED") && message.contains("spill"),
            "{message}"
        );
    }
}
