//! What a GPU can do.

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUdevice_attribute::*;

use super::library;
use crate::{Error, Result};

/// A GPU's name, size and capabilities.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// As the driver gives it.
    pub name: String,
    /// Whether the driver is `prefetch-sim`.
    pub simulated: bool,
    /// The newest CUDA that the driver supports, as in `(12, 8)`.
    pub driver_version: (u32, u32),
    /// As in `(9, 0)`.
    pub compute_capability: (u32, u32),
    /// The number of streaming multiprocessors.
    pub multiprocessors: u32,
    /// Its memory.
    pub total_bytes: usize,
    /// What was free of that when it was asked.
    pub free_bytes: usize,
    /// Whether managed memory can be prefetched and oversubscribed.
    pub concurrent_managed_access: bool,
    /// Whether the driver has stream-ordered pools for it.
    pub memory_pools: bool,
    /// Whether it shares its memory with the host.
    pub integrated: bool,
}

impl Device {
    /// Checks that there is a driver with a GPU. Without one, cudarc's first call would panic.
    ///
    /// # Errors
    /// [`Error::NoDevice`] says what is missing.
    pub fn probe() -> Result<()> {
        library::probe().map_err(Error::NoDevice)
    }

    /// Describes the GPU of a context.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn query(context: &CudaContext) -> Result<Self> {
        let (free_bytes, total_bytes) = context.mem_get_info()?;
        let get = |attribute| context.attribute(attribute).map(i32::unsigned_abs);
        Ok(Self {
            name: context.name()?,
            simulated: library::OPTIONAL.simulated,
            driver_version: super::version(),
            compute_capability: (
                get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            multiprocessors: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            total_bytes,
            free_bytes,
            concurrent_managed_access: get(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? != 0,
            memory_pools: context.has_async_alloc(),
            integrated: get(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0,
        })
    }

    /// The budget of a manager that is given none: what is free, less a margin of an eighth or
    /// 256 MiB, whichever is more. The margin is for what the pool reserves beyond its use when
    /// columns of several sizes take turns, and for modules and other libraries.
    pub fn default_budget(&self) -> usize {
        let margin = (self.free_bytes / 8).max(256 << 20);
        self.free_bytes - margin.min(self.free_bytes / 2)
    }
}
