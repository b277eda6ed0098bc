//! Pinned host memory that is not write-combined, and carries no event.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::{CudaContext, result};
use rayon::prelude::*;

pub struct Pinned {
    context: Arc<CudaContext>,
    start: *mut u8,
    len: usize,
}

impl Pinned {
    pub fn new(context: &Arc<CudaContext>, len: usize) -> Result<Self> {
        context.bind_to_thread()?;
        // SAFETY: the driver's fresh pages are valid bytes.
        let start = unsafe { result::malloc_host(len, 0) }?.cast();
        Ok(Self { context: context.clone(), start, len })
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn fill_from(&mut self, bytes: &[u8]) {
        const PIECE: usize = 1 << 24;
        let pieces = self.par_chunks_mut(PIECE).zip(bytes.par_chunks(PIECE));
        pieces.for_each(|(target, source)| target.copy_from_slice(source));
    }
}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: this owns the memory.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: this owns the memory.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: after the synchronisation no copy uses it.
        let freed = self
            .context
            .synchronize()
            .and_then(|()| unsafe { result::free_host(self.start.cast()) });
        self.context.record_err(freed);
    }
}
