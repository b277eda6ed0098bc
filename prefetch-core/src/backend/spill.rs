//! Plain device memory, with copies to and from pinned host memory. Each direction has its own
//! stream, so loads, write-backs and kernels all overlap.

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaContext, CudaStream, DriverError, result};
use slotmap::SecondaryMap;

use super::recycler::{DeviceMemory, Recycler};
use super::{Home, HostPool, OnDevice, Stall};
use crate::driver::{self, Toward};
use crate::order::{Hazards, OpenFences, StreamKey, Waits};
use crate::planner::{Access, Action, BlockId, Move};
use crate::{PoolUsage, Result};

pub struct Spill {
    blocks: SecondaryMap<BlockId, Block>,
    recycler: Recycler,
    host_pool: Arc<HostPool>,
    loads: Arc<CudaStream>,
    write_backs: Arc<CudaStream>,
    fences: OpenFences,
}

struct Block {
    memory: DeviceMemory,
    /// See [`OnDevice::base`].
    base: CUdeviceptr,
}

impl Block {
    fn address(&self, offset: usize) -> CUdeviceptr {
        self.base.wrapping_add(offset as CUdeviceptr)
    }
}

impl Spill {
    pub fn new(
        context: &Arc<CudaContext>,
        recycler: Recycler,
        host_pool: &Arc<HostPool>,
    ) -> Result<Self> {
        Ok(Self {
            blocks: SecondaryMap::new(),
            recycler,
            host_pool: host_pool.clone(),
            loads: context.new_stream()?,
            write_backs: context.new_stream()?,
            fences: OpenFences::default(),
        })
    }

    pub fn apply(&mut self, step: Move, home: &mut Home) -> Result<(), Stall> {
        match step.action {
            Action::Allocate { bytes } => {
                let memory = self.recycler.take(bytes)?;
                let base = memory.address.wrapping_sub(step.span.start as CUdeviceptr);
                self.blocks.insert(step.block, Block { memory, base });
            }
            Action::Load => {
                let _range = nvtx::range!("restore");
                self.transfer(Toward::Device, step, home)?;
            }
            Action::Gather { from } => self.gather(from, step)?,
            Action::WriteBack => {
                let _range = nvtx::range!("spill");
                if home.memory.is_none() {
                    let memory = self.host_pool.try_allocate(home.bytes);
                    let stall = || Stall::HostPool(self.host_pool.clone(), home.bytes);
                    home.memory = Some(memory.ok_or_else(stall)?);
                }
                self.transfer(Toward::Host, step, home)?;
            }
            Action::Evict | Action::Release => {
                let block = self.blocks.remove(step.block).expect("the block is resident");
                self.recycler.give_back(block.memory);
            }
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<(), DriverError> {
        // Sealed now, a fence covers this batch. Left open, it would cover later ones too.
        self.fences.seal_all()
    }

    #[inline]
    pub fn on_device(&mut self, block: BlockId) -> OnDevice<'_> {
        let block = &mut self.blocks[block];
        OnDevice { base: block.base, hazards: &mut block.memory.hazards }
    }

    pub fn pool_usage(&self) -> Result<Option<PoolUsage>> {
        self.recycler.usage()
    }

    fn transfer(&mut self, toward: Toward, step: Move, home: &mut Home) -> Result<(), DriverError> {
        let block = &mut self.blocks[step.block];
        let device = block.address(step.span.start);
        let host = home.start().wrapping_add(step.span.start);
        let (stream, from, to) = match toward {
            Toward::Device => (&self.loads, &mut home.hazards, &mut block.memory.hazards),
            Toward::Host => (&self.write_backs, &mut block.memory.hazards, &mut home.hazards),
        };
        in_order(stream, &mut self.fences, from, to, || {
            // SAFETY: the span lies in both, and their hazards keep them alive and exclusive.
            unsafe { driver::copy(toward, device, host, step.span.len(), stream) }
        })
    }

    fn gather(&mut self, from: BlockId, step: Move) -> Result<(), DriverError> {
        let [from, to] =
            self.blocks.get_disjoint_mut([from, step.block]).expect("both blocks are resident");
        let (source, target) = (from.address(step.span.start), to.address(step.span.start));
        let (from, to, stream) = (&mut from.memory.hazards, &mut to.memory.hazards, &self.loads);
        in_order(stream, &mut self.fences, from, to, || {
            // SAFETY: the span lies in both, and their hazards keep them alive and exclusive.
            unsafe {
                result::memcpy_dtod_async(target, source, step.span.len(), stream.cu_stream())
            }
        })
    }
}

/// Queues a copy after the uses that it conflicts with, and notes it on both sides.
fn in_order(
    stream: &Arc<CudaStream>,
    fences: &mut OpenFences,
    from: &mut Hazards,
    to: &mut Hazards,
    copy: impl FnOnce() -> Result<(), DriverError>,
) -> Result<(), DriverError> {
    let (key, mut waits) = (Some(StreamKey::of(stream)), Waits::default());
    from.conflicts(key, Access::Read, &mut waits)?;
    to.conflicts(key, Access::Write, &mut waits)?;
    waits.delay(stream)?;
    copy()?;
    let fence = fences.current(stream);
    from.note(&fence, Access::Read);
    to.supersede(&fence);
    Ok(())
}
