//! Pinned host memory for spilled data. Pinning fresh pages costs over twenty times a copy into
//! them, so they are taken in slabs and reused.

use std::sync::Arc;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUdeviceptr;
use parking_lot::Mutex;

use super::HostMemory;
use super::supply::Supply;
use crate::Result;
use crate::resource::slabs::{Slab, Slabs};
use crate::resource::{ALIGNMENT, Resource, pinned, record_failure};

/// What each buffer is padded to.
const GRANULE: usize = 512;

pub struct HostPool {
    context: Arc<CudaContext>,
    /// `None` for the driver's own pinned memory, which needs no stream and no wait.
    supply: Option<Supply>,
    shelf: Mutex<Shelf>,
}

#[derive(Default)]
struct Shelf {
    slabs: Slabs,
    used_bytes: usize,
    peak_used_bytes: usize,
}

impl HostPool {
    pub fn new(
        context: &Arc<CudaContext>,
        resource: Option<Arc<dyn Resource>>,
    ) -> Result<Arc<Self>> {
        let supply = resource.map(|resource| Supply::new(context, resource)).transpose()?;
        Ok(Arc::new(Self { context: context.clone(), supply, shelf: Mutex::default() }))
    }

    /// The bytes in use now, and the most ever.
    pub fn usage(&self) -> (usize, usize) {
        let shelf = self.shelf.lock();
        (shelf.used_bytes, shelf.peak_used_bytes)
    }

    pub fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Arc<dyn HostMemory>> {
        loop {
            match self.try_allocate(bytes) {
                Some(memory) => return Ok(memory),
                None => self.grow(bytes)?,
            }
        }
    }

    /// Allocates from the slabs that there are, which never blocks for long.
    pub fn try_allocate(self: &Arc<Self>, bytes: usize) -> Option<Arc<dyn HostMemory>> {
        let bytes = bytes.next_multiple_of(GRANULE);
        let mut shelf = self.shelf.lock();
        let address = shelf.slabs.take(bytes)?;
        shelf.used_bytes += bytes;
        shelf.peak_used_bytes = shelf.peak_used_bytes.max(shelf.used_bytes);
        Some(Arc::new(Piece { pool: self.clone(), address, bytes }))
    }

    /// Adds room for `bytes`, in place of the empty slabs that are too small for them.
    pub fn grow(&self, bytes: usize) -> Result<()> {
        let needed = bytes.next_multiple_of(GRANULE);
        let bytes = self.shelf.lock().slabs.next_bytes(needed);
        self.free_empty(needed);
        let address = match &self.supply {
            Some(supply) => supply.allocate(bytes),
            None => pinned::allocate_now(&self.context, bytes),
        }?;
        self.shelf.lock().slabs.insert(Slab { address, bytes }, ALIGNMENT);
        Ok(())
    }

    fn free_empty(&self, below: usize) {
        let empty = self.shelf.lock().slabs.remove_empty(below);
        for Slab { address, bytes } in empty {
            // SAFETY: every piece has been returned, and none is before its copies have finished.
            let freed = unsafe {
                match &self.supply {
                    Some(supply) => supply.free(address, bytes),
                    None => pinned::free_now(&self.context, address),
                }
            };
            record_failure(&self.context, freed);
        }
    }
}

impl Drop for HostPool {
    fn drop(&mut self) {
        // Each piece keeps the pool alive, so every slab is empty.
        self.free_empty(usize::MAX);
    }
}

struct Piece {
    pool: Arc<HostPool>,
    address: CUdeviceptr,
    bytes: usize,
}

impl HostMemory for Piece {
    fn start(&self) -> *mut u8 {
        self.address as *mut u8
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        let mut shelf = self.pool.shelf.lock();
        shelf.used_bytes -= self.bytes;
        shelf.slabs.give_back(self.address, self.bytes);
    }
}
