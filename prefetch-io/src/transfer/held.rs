//! Pins that own their columns, for addresses that outlive any borrow.

use std::sync::Arc;

use bytemuck::AnyBitPattern;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DevicePtr};
use prefetch_core::{Column, DataPrefetch, Element};

use crate::Result;

type Guards<'a> = Box<dyn Send + Sync + 'a>;

/// Guards, together with what they borrow.
pub(crate) struct Held {
    /// Dropped first, as they must be.
    _guards: Guards<'static>,
    _owner: Arc<dyn Send + Sync>,
}

impl Held {
    /// Pins some columns of `owner` for reading, all or none, and gives their addresses, which may
    /// be used in the order of `stream`.
    pub fn reading<O: Send + Sync + 'static, T: Element>(
        owner: Arc<O>,
        columns: impl FnOnce(&O) -> Vec<&Column<T>>,
        stream: &Arc<CudaStream>,
    ) -> Result<(Self, Vec<CUdeviceptr>)> {
        let guards = columns(&owner).data_prefetch(stream)?;
        let addresses = guards.iter().map(|guard| guard.device_ptr(stream).0).collect();
        // SAFETY: the guards borrow only from `owner`.
        let guards = unsafe { detach(Box::new(guards)) };
        Ok((Self { _guards: guards, _owner: owner }, addresses))
    }

    /// The same for a column that is to be written, and whose values are not loaded.
    pub fn overwriting<T: Element + AnyBitPattern>(
        column: Column<T>,
        stream: &Arc<CudaStream>,
    ) -> Result<(Self, CUdeviceptr)> {
        let mut owner = Arc::new(column);
        let column = Arc::get_mut(&mut owner).expect("it is new");
        let guard = column.overwrite().data_prefetch(stream)?;
        let address = guard.device_ptr(stream).0;
        // SAFETY: the guard borrows only from `owner`.
        let guards = unsafe { detach(Box::new(guard)) };
        Ok((Self { _guards: guards, _owner: owner }, address))
    }
}

/// # Safety
/// What the guards borrow must stay in place and unchanged until they are dropped.
unsafe fn detach(guards: Guards<'_>) -> Guards<'static> {
    // SAFETY: only the lifetime changes, for which the caller vouches.
    unsafe { std::mem::transmute::<Guards<'_>, Guards<'static>>(guards) }
}
