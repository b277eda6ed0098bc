//! Prefetch-on-allocate. A prefetch of more than is free would push out pages that a queued kernel
//! needs, so it stops there.

use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaEvent, CudaStream};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::{Kind, Resource, page_bytes};
use crate::driver::{self, Toward};
use crate::{Key, Result, Switch};

/// Prefetches each new managed allocation to the GPU, on its stream, as far as it fits in the free
/// memory. That covers code with no annotated launch, such as a reader.
///
/// It does nothing for other kinds of memory, with the key `allocate` off, during graph capture,
/// or on a GPU that cannot prefetch. Put it outside a [`Pool`](super::Pool), where it sees blocks
/// and not slabs.
#[derive(Debug)]
pub struct Prefetching<R> {
    upstream: R,
    /// The prefetches that may not have run, whose room the driver still reports as free.
    claims: Mutex<Vec<Arc<Claim>>>,
}

#[derive(Debug)]
struct Claim {
    bytes: usize,
    /// Follows the prefetch, once that is queued.
    done: OnceCell<CudaEvent>,
}

impl<R: Resource> Prefetching<R> {
    /// Wraps `upstream`.
    pub fn new(upstream: R) -> Self {
        Self { upstream, claims: Mutex::default() }
    }

    fn prefetch(&self, address: CUdeviceptr, bytes: usize, stream: &CudaStream) -> Result<()> {
        let context = stream.context();
        context.bind_to_thread()?;
        if context.attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? == 0
            || driver::is_capturing(stream)?
        {
            return Ok(());
        }
        // The driver rounds a prefetch out to pages.
        let before = address as usize % page_bytes();
        let Some(claim) = self.claim(before + bytes, stream)? else { return Ok(()) };
        let fitting = bytes.min(claim.bytes - before);
        // SAFETY: the range is managed, and its free will be ordered after this point of the stream.
        let queued = unsafe { driver::prefetch(address, fitting, Toward::Device, stream) }
            .and_then(|()| claim.done.get_or_try_init(|| stream.record_event(None)));
        if queued.is_err() {
            self.claims.lock().retain(|other| !Arc::ptr_eq(other, &claim));
        }
        Ok(queued.map(drop)?)
    }

    /// Claims the pages for `bytes`, or as many as are free, unless that is none.
    fn claim(&self, bytes: usize, stream: &CudaStream) -> Result<Option<Arc<Claim>>> {
        let mut claims = self.claims.lock();
        // In this order, a prefetch that ends between the two is counted twice, and not missed.
        claims.retain(|claim| !claim.done.get().is_some_and(CudaEvent::is_complete));
        let (free, _) = stream.context().mem_get_info()?;
        let room = free.saturating_sub(claims.iter().map(|claim| claim.bytes).sum());
        let page = page_bytes();
        let pages = bytes.div_ceil(page).min(room / page);
        let claim =
            (pages > 0).then(|| Arc::new(Claim { bytes: pages * page, done: OnceCell::new() }));
        claims.extend(claim.clone());
        Ok(claim)
    }
}

// SAFETY: the memory is the upstream's, and a prefetch changes no contents.
unsafe impl<R: Resource> Resource for Prefetching<R> {
    fn kind(&self) -> Kind {
        self.upstream.kind()
    }

    fn allocate(&self, bytes: usize, stream: &CudaStream) -> Result<CUdeviceptr> {
        let wanted =
            bytes > 0 && self.kind() == Kind::Managed && Switch::current().has(Key::Allocate);
        let address = self.upstream.allocate(bytes, stream)?;
        if wanted && let Err(error) = self.prefetch(address, bytes, stream) {
            // SAFETY: it was allocated on this stream, and has had no use on another.
            unsafe { self.upstream.free(address, bytes, stream) }?;
            return Err(error);
        }
        Ok(address)
    }

    unsafe fn free(&self, address: CUdeviceptr, bytes: usize, stream: &CudaStream) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.upstream.free(address, bytes, stream) }
    }
}
