//! Host memory for spilled data, never more than the limit. Pinning fresh pages costs several
//! times a copy into them, so they are taken in slabs and reused.

use std::alloc::{self, Layout};
use std::sync::Arc;

use cudarc::driver::sys::{CUdeviceptr, CUresult};
use cudarc::driver::{CudaContext, DriverError};

use super::progress::Progress;
use crate::resource::slabs::{Slab, Slabs};
use crate::resource::{ALIGNMENT, HostMemory, Resource, Supply, pinned, record_failure};
use crate::sync::Mutex;
use crate::{Error, Result, telemetry};

/// What each frame is padded to.
const GRANULE: usize = 512;

pub struct HostPool {
    context: Arc<CudaContext>,
    /// `None` for the driver's own pinned memory, which needs no stream and no wait.
    supply: Option<Supply>,
    pub limit: usize,
    /// Told when a frame comes back, and when a growth ends.
    pub(super) progress: Arc<Progress>,
    shelf: Mutex<Shelf>,
}

#[derive(Default)]
struct Shelf {
    slabs: Slabs,
    /// The slabs that the driver would not pin.
    pageable: Vec<Slab>,
    usage: Usage,
    is_growing: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub used_bytes: usize,
    pub peak_used_bytes: usize,
    pub reserved_bytes: usize,
    pub pageable_bytes: usize,
}

/// What stands between a caller and a frame.
pub enum Outlook {
    Room,
    /// The caller is to carry this out.
    Growth(Growth),
    /// Another thread is growing the pool.
    Growing,
    Full,
}

impl HostPool {
    pub fn new(
        context: &Arc<CudaContext>,
        resource: Option<Arc<dyn Resource>>,
        limit: usize,
    ) -> Result<Arc<Self>> {
        let supply = resource.map(|resource| Supply::new(context, resource)).transpose()?;
        let (progress, shelf) = Default::default();
        Ok(Arc::new(Self { context: context.clone(), supply, limit, progress, shelf }))
    }

    pub fn usage(&self) -> Usage {
        self.shelf.lock().usage
    }

    /// Allocates from the slabs that there are, which never blocks for long.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Option<Arc<Frame>> {
        let bytes = Frame::footprint(bytes);
        let mut shelf = self.shelf.lock();
        let address = shelf.slabs.take(bytes)?;
        shelf.usage.used_bytes += bytes;
        shelf.usage.peak_used_bytes = shelf.usage.peak_used_bytes.max(shelf.usage.used_bytes);
        let is_pageable = shelf.pageable.iter().any(|slab| slab.contains(address));
        Some(Arc::new(Frame { pool: self.clone(), address, bytes, is_pageable }))
    }

    /// How a frame of `bytes` can be had, with `spare` bytes left over.
    pub fn outlook(self: &Arc<Self>, bytes: usize, spare: usize) -> Outlook {
        let bytes = Frame::footprint(bytes);
        let mut shelf = self.shelf.lock();
        let Usage { used_bytes, reserved_bytes, .. } = shelf.usage;
        if reserved_bytes - used_bytes >= bytes + spare && shelf.slabs.has_room(bytes) {
            return Outlook::Room;
        }
        if shelf.is_growing {
            return Outlook::Growing;
        }
        let room = self.limit - (reserved_bytes - shelf.slabs.empty_bytes(bytes));
        if room < bytes {
            return Outlook::Full;
        }
        // Small slabs empty sooner, and can then be traded for ones of another size.
        let slab = shelf.slabs.next_bytes(bytes).min(room).min((self.limit / 8).max(bytes));
        shelf.is_growing = true;
        Outlook::Growth(Growth { pool: self.clone(), frame: bytes, slab })
    }

    fn pin(&self, bytes: usize) -> Result<CUdeviceptr> {
        match &self.supply {
            Some(supply) => supply.allocate(bytes),
            None => pinned::allocate_now(&self.context, bytes),
        }
    }

    fn free_empty(&self, below: usize) {
        let mut shelf = self.shelf.lock();
        let empty = shelf.slabs.remove_empty(below);
        let pageable = shelf.pageable.extract_if(.., |slab| empty.contains(slab));
        let pageable: Vec<_> = pageable.collect();
        shelf.tally();
        drop(shelf);
        for slab @ Slab { address, bytes } in empty {
            // SAFETY: every frame has been returned, and none is before its copies have finished.
            let freed = unsafe {
                match &self.supply {
                    _ if pageable.contains(&slab) => {
                        alloc::dealloc(address as *mut u8, layout(bytes));
                        Ok(())
                    }
                    Some(supply) => supply.free(address, bytes),
                    None => pinned::free_now(&self.context, address),
                }
            };
            record_failure(&self.context, freed);
        }
    }
}

impl Shelf {
    fn tally(&mut self) {
        self.usage.reserved_bytes = self.slabs.reserved_bytes();
        self.usage.pageable_bytes = self.pageable.iter().map(|slab| slab.bytes).sum();
    }
}

impl Drop for HostPool {
    fn drop(&mut self) {
        // Each frame keeps the pool alive, so every slab is empty.
        self.free_empty(usize::MAX);
    }
}

/// The right to add a slab, in place of the empty ones that are too small for a frame.
pub struct Growth {
    pool: Arc<HostPool>,
    frame: usize,
    slab: usize,
}

impl Growth {
    /// This blocks, so no lock may be held.
    pub fn run(self) -> Result<()> {
        let pool = &self.pool;
        pool.free_empty(self.frame);
        // A slab that was empty may have been used since.
        let bytes = self.slab.min(pool.limit - pool.usage().reserved_bytes);
        let bytes = bytes - bytes % self.frame;
        if bytes == 0 {
            return Ok(());
        }
        let (address, is_pageable) = match pool.pin(bytes) {
            Err(error) if is_refusal(&error) => {
                telemetry::emit(|| {
                    tracing::warn!(target: "prefetch", %error, "spilling to pageable memory");
                });
                // SAFETY: a slab is not empty.
                let start = unsafe { alloc::alloc_zeroed(layout(bytes)) };
                if start.is_null() {
                    return Err(error);
                }
                (start.expose_provenance() as CUdeviceptr, true)
            }
            pinned => (pinned?, false),
        };
        let mut shelf = pool.shelf.lock();
        shelf.slabs.insert(Slab { address, bytes }, ALIGNMENT);
        shelf.pageable.extend(is_pageable.then_some(Slab { address, bytes }));
        shelf.tally();
        Ok(())
    }
}

impl Drop for Growth {
    fn drop(&mut self) {
        self.pool.shelf.lock().is_growing = false;
        self.pool.progress.announce();
    }
}

/// Whether the system would not pin memory. A limit on locked pages shows as its own failure.
fn is_refusal(error: &Error) -> bool {
    matches!(
        error,
        Error::OutOfMemory { .. }
            | Error::Driver(DriverError(CUresult::CUDA_ERROR_OPERATING_SYSTEM))
    )
}

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, ALIGNMENT).expect("a slab is far smaller than the address space")
}

/// The memory of one page. It must not be dropped while a queued copy uses it.
pub struct Frame {
    pool: Arc<HostPool>,
    address: CUdeviceptr,
    pub bytes: usize,
    pub is_pageable: bool,
}

impl Frame {
    pub fn footprint(bytes: usize) -> usize {
        bytes.next_multiple_of(GRANULE)
    }
}

impl HostMemory for Frame {
    fn start(&self) -> *mut u8 {
        self.address as *mut u8
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        let mut shelf = self.pool.shelf.lock();
        shelf.usage.used_bytes -= self.bytes;
        shelf.slabs.give_back(self.address, self.bytes);
        drop(shelf);
        self.pool.progress.announce();
    }
}
