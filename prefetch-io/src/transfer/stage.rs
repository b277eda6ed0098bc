//! Two pinned slots and a stream: the CPU works on one slot while the other crosses the link.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaContext, CudaEvent, CudaStream, result};
use prefetch_core::resource::{Pinned, Resource};

use super::{Consume, Extent, Pieces, Produce};
use crate::Result;

#[derive(Debug)]
pub(super) struct Stage {
    stream: Arc<CudaStream>,
    address: CUdeviceptr,
    piece_bytes: usize,
    /// For each slot, the end of its last copy.
    copied: [CudaEvent; 2],
}

impl Stage {
    pub fn new(context: &Arc<CudaContext>, piece_bytes: usize) -> Result<Self> {
        let stream = context.new_stream()?;
        let copied = [context.new_event(None)?, context.new_event(None)?];
        let address = Pinned::new().allocate(2 * piece_bytes, &stream)?;
        Ok(Self { stream, address, piece_bytes, copied })
    }

    pub fn context(&self) -> &Arc<CudaContext> {
        self.stream.context()
    }

    pub fn piece_bytes(&self) -> usize {
        self.piece_bytes
    }

    /// # Safety
    /// As for [`Staging::fill`](super::Staging::fill), with memory of this stage's context.
    pub unsafe fn fill(&mut self, to: &Extent, pieces: Pieces, produce: Produce) -> Result<()> {
        for (slot, piece) in [0, 1].into_iter().cycle().zip(pieces) {
            let stream = self.stream.cu_stream();
            let bytes = self.slot(slot, &piece)?;
            produce(piece.start, bytes)?;
            // SAFETY: the caller vouches for the target, and the slot waits for this before reuse.
            unsafe { result::memcpy_htod_async(to.at(piece.start), bytes, stream) }?;
            self.copied[slot].record(&self.stream)?;
        }
        Ok(self.stream.synchronize()?)
    }

    /// # Safety
    /// As for [`Staging::drain`](super::Staging::drain), with memory of this stage's context.
    pub unsafe fn drain(&mut self, from: &Extent, pieces: Pieces, consume: Consume) -> Result<()> {
        let mut under_way: Option<(usize, Range<usize>)> = None;
        for next in [0, 1].into_iter().cycle().zip(pieces).map(Some).chain([None]) {
            if let Some((slot, piece)) = &next {
                let stream = self.stream.cu_stream();
                let bytes = self.slot(*slot, piece)?;
                // SAFETY: the caller vouches for the source, and the slot waits for this before use.
                unsafe { result::memcpy_dtoh_async(bytes, from.at(piece.start), stream) }?;
                self.copied[*slot].record(&self.stream)?;
            }
            if let Some((slot, piece)) = std::mem::replace(&mut under_way, next) {
                consume(piece.start, self.slot(slot, &piece)?)?;
            }
        }
        Ok(())
    }

    /// Waits until no copy uses a slot, and gives room for `piece` in it. That wait also makes the
    /// context current, which a callback may have changed.
    fn slot(&mut self, slot: usize, piece: &Range<usize>) -> Result<&mut [u8]> {
        assert!(piece.len() <= self.piece_bytes, "a stage is made for its pieces");
        self.copied[slot].synchronize()?;
        let start = self.address + (slot * self.piece_bytes) as CUdeviceptr;
        // SAFETY: the bytes lie in our allocation, and nothing else uses them now.
        Ok(unsafe { slice::from_raw_parts_mut(start as *mut u8, piece.len()) })
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // SAFETY: it is ours, and all of its copies are on this stream.
        let freed = unsafe { Pinned::new().free(self.address, 2 * self.piece_bytes, &self.stream) };
        super::record_failure(&self.stream, freed);
    }
}
