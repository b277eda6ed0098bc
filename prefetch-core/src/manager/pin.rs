//! Bytes that stay where they are on the device.

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, result};

use crate::Result;
use crate::driver::simulator;
use crate::planner::{Access, BlockId, Use};

/// A use, and the block that holds its bytes for as long as it lasts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pin {
    pub used: Use,
    pub(super) block: BlockId,
    pub(super) base: CUdeviceptr,
    /// Where the block's part of it ends. Only in managed memory can that be short of its end.
    held_end: usize,
}

impl Pin {
    #[inline]
    pub(super) fn new(used: Use, block: BlockId, base: CUdeviceptr) -> Self {
        Self { used, block, base, held_end: used.span.end }
    }

    /// The part that the planner knows of, if any.
    pub(super) fn held(&self) -> Option<Use> {
        let held = self.used.span.start..self.held_end;
        (!held.is_empty()).then(|| Use { span: held.into(), ..self.used })
    }

    /// The address of the buffer's byte `offset`, which is valid only within the use.
    pub fn address(&self, offset: usize) -> CUdeviceptr {
        self.base.wrapping_add(offset as CUdeviceptr)
    }

    pub fn start(&self) -> CUdeviceptr {
        self.address(self.used.span.start)
    }

    /// Queues the zeroing of bytes that are pinned for writing, in the order of `stream`.
    pub fn zero(&self, stream: &CudaStream) -> Result<()> {
        // SAFETY: the pin keeps the bytes in place, and the stream has waited for their other uses.
        Ok(unsafe {
            result::memset_d8_async(self.start(), 0, self.used.span.len(), stream.cu_stream())
        }?)
    }

    /// As the simulator takes it, in a buffer of this size.
    pub fn view(&self, buffer_bytes: usize) -> simulator::View {
        let Use { span, access, .. } = self.used;
        let mode = match access {
            Access::Read => 0,
            Access::Write => 1,
            Access::Overwrite => 2,
        };
        let (before, after) = (span.start, buffer_bytes - span.end);
        simulator::View { address: self.start(), bytes: span.len(), before, after, mode }
    }
}
