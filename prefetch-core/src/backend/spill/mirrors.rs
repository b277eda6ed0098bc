//! Copies between two blocks of one buffer, and keeps a [`Mirror`] in step with its holder.
//!
//! A *snapshot* in host memory has the bytes as they were when the two last agreed, which shows
//! which of them has changed each byte since.

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DriverError, result};
use prefetch_codec::Kernels;
use rangemap::RangeMap;
use slotmap::SecondaryMap;

use super::block::{Block, exclusively};
use super::host::{Frame, HostTier};
use crate::Error;
use crate::backend::Stall;
use crate::driver::{self, Toward};
use crate::order::Fence;
use crate::planner::{BlockId, Mirror, Span};
use crate::resource::Kind;

pub struct Mirrors {
    kernels: Arc<Kernels>,
    /// All uses of snapshots are on this, which orders them.
    stream: Arc<CudaStream>,
    snapshots: SecondaryMap<BlockId, RangeMap<usize, Snapshot>>,
    /// Follows every merge. The host tier hears of it only when a snapshot is dropped, since it waits
    /// for the frames that it is told of, and every attempt at a launch merges anew.
    merged: Option<Arc<Fence>>,
}

#[derive(Clone)]
struct Snapshot {
    frame: Arc<Frame>,
    /// The offset in the buffer of the frame's first byte.
    start: usize,
}

impl PartialEq for Snapshot {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.frame, &other.frame)
    }
}

impl Eq for Snapshot {}

impl Mirrors {
    pub fn new(kernels: Arc<Kernels>, stream: Arc<CudaStream>) -> Self {
        Self { kernels, stream, snapshots: SecondaryMap::new(), merged: None }
    }

    /// Copies `span` from the first block to the second.
    pub fn gather(&self, blocks: [&mut Block; 2], span: Span) -> Result<(), DriverError> {
        let queued = exclusively(blocks, &self.stream, |[from, to], _| {
            let (from, to) = (from.address(span.start), to.address(span.start));
            // SAFETY: the span lies in both, which this has to itself.
            unsafe { result::memcpy_dtod_async(to, from, span.len(), self.stream.cu_stream()) }
        });
        queued.map(drop)
    }

    pub fn snapshot(
        &mut self,
        mirror: Mirror,
        holder: &mut Block,
        host: &mut HostTier,
    ) -> Result<(), Stall> {
        let (span, frame) = (mirror.span, host.take_frame(mirror.span.len())?);
        if frame.is_pageable {
            let advice = "a part of this column is held by a guard or another thread's launch, and \
                          using more of it meanwhile takes pinned memory, which the system has \
                          refused; drop that guard first";
            return Err(Error::out_of_memory(Kind::Pinned, span.len(), advice).into());
        }
        let copied = exclusively([holder], &self.stream, |[holder], fence| {
            host.keep_until(&frame, fence);
            // SAFETY: each piece lies in both, and the frame is kept until the copy has run.
            frame.pieces(span.start, span).try_for_each(|(piece, target)| unsafe {
                let source = holder.address(piece.start);
                driver::copy(Toward::Host, source, target, piece.len(), &self.stream)
            })
        })?;
        let snapshots = self.snapshots.entry(mirror.block).expect("the block is resident");
        let snapshots = snapshots.or_default();
        for (_, replaced) in snapshots.overlapping(span.range()) {
            host.keep_until(&replaced.frame, &copied);
        }
        snapshots.insert(span.range(), Snapshot { frame, start: span.start });
        Ok(())
    }

    /// `blocks` are the mirror's and the holder.
    pub fn merge(
        &mut self,
        mirror: Mirror,
        [own, holder]: [&mut Block; 2],
    ) -> Result<(), DriverError> {
        let fence =
            exclusively([&mut *own, &mut *holder], &self.stream, |[own, holder], fence| {
                self.merged = Some(fence.clone());
                let snapshots = self.snapshots[mirror.block].overlapping(mirror.span.range());
                for (range, Snapshot { frame, start }) in snapshots {
                    for (piece, old) in frame.pieces(*start, mirror.span.clip(range)) {
                        let copies = [
                            own.address(piece.start),
                            holder.address(piece.start),
                            old as CUdeviceptr,
                        ];
                        // SAFETY: the piece lies in all three, and the frame is kept until this has run.
                        unsafe { self.kernels.merge(copies, piece.len(), &self.stream) }?;
                    }
                }
                Ok(())
            })?;
        [own, holder].iter().try_for_each(|block| block.memory.hazards.delay_guards(&fence))
    }

    pub fn forget(&mut self, block: BlockId, host: &mut HostTier) {
        if let (Some(snapshots), Some(merged)) = (self.snapshots.remove(block), &self.merged) {
            snapshots.iter().for_each(|(_, snapshot)| host.keep_until(&snapshot.frame, merged));
        }
    }
}
