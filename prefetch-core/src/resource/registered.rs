//! Large pinned allocations, made of our own pages.
//!
//! Nearly all of `cuMemHostAlloc`'s time goes to faulting in small pages on one thread. Faulting in
//! huge ones on several, and then registering them, is several times as fast.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::thread;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUdeviceptr;
use memmap2::MmapMut;
use parking_lot::Mutex;

use crate::{Result, driver};

/// Less than this is not worth a thread, and is left to the driver.
const BYTES_PER_THREAD: usize = 8 << 20;
const MOST_THREADS: usize = 8;
const SMALLEST_PAGE: usize = 4 << 10;

static MAPPINGS: Mutex<BTreeMap<CUdeviceptr, MmapMut>> = Mutex::new(BTreeMap::new());

/// `None` if the driver should allocate instead. The context must be current.
pub fn allocate(context: &CudaContext, bytes: usize) -> Option<CUdeviceptr> {
    if bytes < BYTES_PER_THREAD || !driver::can_register(context) {
        return None;
    }
    let mut mapping = MmapMut::map_anon(bytes).ok()?;
    // Either is only advice. A child process would otherwise get a copy of every pinned page.
    #[cfg(target_os = "linux")]
    for advice in [memmap2::Advice::HugePage, memmap2::Advice::DontFork] {
        let _ = mapping.advise(advice);
    }
    fault_in(&mut mapping);
    let address = mapping.as_mut_ptr().expose_provenance() as CUdeviceptr;
    // SAFETY: the mapping stays until `free` has unregistered it.
    unsafe { driver::register(address, bytes) }.ok()?;
    MAPPINGS.lock().insert(address, mapping);
    Some(address)
}

/// `None` if `address` did not come from [`allocate`]. A context must be current.
///
/// # Safety
/// Every use of the memory must have finished.
pub unsafe fn free(address: CUdeviceptr) -> Option<Result<()>> {
    let mapping = MAPPINGS.lock().remove(&address)?;
    // SAFETY: it is registered, and the caller vouches that nothing uses it.
    let unregistered = unsafe { driver::unregister(address) };
    if unregistered.is_err() {
        // The driver would take whatever was mapped there next for pinned memory.
        std::mem::forget(mapping);
    }
    Some(unregistered.map_err(Into::into))
}

fn fault_in(memory: &mut [u8]) {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    let share = memory.len().div_ceil(threads).next_multiple_of(BYTES_PER_THREAD);
    thread::scope(|scope| {
        for part in memory.chunks_mut(share) {
            let touch = || part.iter_mut().step_by(SMALLEST_PAGE).for_each(|byte| *byte = 0);
            // If no thread can be started, registering faults these pages in.
            let _ = thread::Builder::new().spawn_scoped(scope, touch);
        }
    });
}
