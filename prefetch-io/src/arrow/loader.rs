//! Copies a stream of arrays to the device, from any number of threads.

use std::sync::Arc;

use arrow_array::Array;
use cudarc::driver::CudaStream;
use prefetch_core::{Column, DeviceVec, Manager, Memory};

use super::DeviceArray;
use crate::Result;
use crate::transfer::Staging;

/// Copies arrays to a manager without waiting behind kernels, for a step of [`Scan::map`].
///
/// It has a stream of its own, and always copies from pinned memory, which it reuses.
///
/// [`Scan::map`]: crate::Scan::map
#[derive(Debug)]
pub struct Loader {
    manager: Manager,
    stream: Arc<CudaStream>,
    staging: Staging,
}

impl Loader {
    /// A loader for `manager`.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn new(manager: &Manager) -> Result<Self> {
        let stream = manager.context().new_stream()?;
        Ok(Self { manager: manager.clone(), stream, staging: Staging::default() })
    }

    /// The same as [`DeviceArray::from_arrow`].
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn load(&self, array: &dyn Array) -> Result<DeviceArray> {
        Ok(self.load_all(&[array])?.remove(0))
    }

    /// The same as [`load`](Self::load) for each array. That is faster for a batch's columns,
    /// which then take the manager's lock together.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn load_all(&self, arrays: &[&dyn Array]) -> Result<Vec<DeviceArray>> {
        DeviceArray::copies_of(arrays, &|buffers| match self.manager.memory() {
            // This memory starts in the manager's own pinned pool.
            Memory::Spill => Ok(Column::from_slices(&self.manager, &self.stream, buffers)?),
            _ => buffers.iter().map(|bytes| self.staged(bytes)).collect(),
        })
    }

    fn staged(&self, bytes: &[u8]) -> Result<Column<u8>> {
        let Self { manager, stream, staging } = self;
        // Staging needs room on the device at once, which a giant row may not find.
        if bytes.len() > manager.budget() / 4 {
            return Ok(Column::from_slice(manager, stream, bytes)?);
        }
        let mut column: Column<u8> = DeviceVec::uninit(manager, stream, bytes.len())?.into();
        staging.copy(bytes, &mut column)?;
        Ok(column)
    }
}
