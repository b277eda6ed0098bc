//! Plain device memory, with copies to and from the host tier. Each direction has its own stream,
//! so loads, write-backs and kernels all overlap.

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaContext, CudaStream, DriverError, result};
use slotmap::SecondaryMap;

use super::recycler::{DeviceMemory, Recycler};
use super::stopwatch::Stopwatch;
use super::{OnDevice, Stall};
use crate::driver::{self, Toward};
use crate::label::Label;
use crate::order::{Hazards, OpenFences, StreamKey, Waits};
use crate::planner::{Access, Action, BlockId, Move};
use crate::tier::{HostTier, Staged};
use crate::trace::Recorder;
use crate::{Result, Stats, telemetry};

pub struct Spill {
    blocks: SecondaryMap<BlockId, Block>,
    pub recycler: Recycler,
    pub tier: HostTier,
    loads: Direction,
    write_backs: Direction,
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

struct Direction {
    stream: Arc<CudaStream>,
    /// Its latest copy.
    busy: Hazards,
    stopwatch: Option<Stopwatch>,
}

impl Spill {
    pub fn new(
        context: &Arc<CudaContext>,
        recycler: Recycler,
        tier: HostTier,
        is_timed: bool,
    ) -> Result<Self> {
        let direction = |name| -> Result<_> {
            let stopwatch = is_timed.then(Stopwatch::default);
            let stream = context.new_stream()?;
            telemetry::name_stream(&stream, name);
            Ok(Direction { stream, busy: Hazards::default(), stopwatch })
        };
        Ok(Self {
            blocks: SecondaryMap::new(),
            recycler,
            tier,
            loads: direction(c"prefetch: restores")?,
            write_backs: direction(c"prefetch: spills")?,
            fences: OpenFences::default(),
        })
    }

    pub fn apply(
        &mut self,
        step: Move,
        label: &Arc<Label>,
        recorder: Option<&Recorder>,
    ) -> Result<(), Stall> {
        match step.action {
            Action::Allocate { bytes } => {
                let memory = self.recycler.take(step.buffer, bytes)?;
                let base = memory.address.wrapping_sub(step.span.start as CUdeviceptr);
                self.blocks.insert(step.block, Block { memory, base });
                self.tier.set_resident(step.buffer, step.span, true);
            }
            Action::Load => self.transfer(Toward::Device, step, label, recorder)?,
            Action::Gather { from } => self.gather(from, step)?,
            Action::WriteBack => self.transfer(Toward::Host, step, label, recorder)?,
            Action::Evict | Action::Release => {
                let block = self.blocks.remove(step.block).expect("the block is resident");
                self.recycler.give_back(block.memory);
                if step.action == Action::Evict {
                    self.tier.set_resident(step.buffer, step.span, false);
                }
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

    pub fn count(&mut self, stats: &mut Stats) {
        stats.to_device_time = self.loads.stopwatch.as_mut().map(Stopwatch::total);
        stats.to_host_time = self.write_backs.stopwatch.as_mut().map(Stopwatch::total);
        self.tier.count(stats, stats.to_host_time.is_some());
    }

    fn transfer(
        &mut self,
        toward: Toward,
        step: Move,
        label: &Arc<Label>,
        recorder: Option<&Recorder>,
    ) -> Result<(), Stall> {
        let Move { buffer, span, .. } = step;
        let block = &mut self.blocks[step.block];
        let device = block.address(span.start);
        let Staged { address: host, is_pageable, hazards } = match toward {
            Toward::Device => self.tier.load(buffer, span)?,
            Toward::Host => self.tier.save(buffer, label, span)?,
        };
        let (activity, Direction { stream, busy, stopwatch }, from, to) = match toward {
            Toward::Device => ("restore", &mut self.loads, hazards, &mut block.memory.hazards),
            Toward::Host => ("spill", &mut self.write_backs, &mut block.memory.hazards, hazards),
        };
        if is_pageable {
            // The driver makes such a copy before it returns, so it must have nothing to wait for.
            // Waiting for the copy before it also gives other threads a turn at the lock.
            let mut waits = Waits::default();
            from.ended_conflicts(None, Access::Read, &mut waits)?;
            to.ended_conflicts(None, Access::Write, &mut waits)?;
            busy.ended_conflicts(None, Access::Write, &mut waits)?;
            if !waits.is_empty() {
                return Err(Stall::Await(waits));
            }
        }
        let _range = telemetry::activity(activity, label, span.len());
        // SAFETY: the span lies in both, and their hazards keep them alive and exclusive.
        let copy = || unsafe { driver::copy(toward, device, host, span.len(), stream) };
        let copy = || Recorder::transfer(recorder, (toward, span.len(), is_pageable), stream, copy);
        in_order(stream, &mut self.fences, from, to, || match stopwatch {
            Some(stopwatch) => stopwatch.time(stream, copy),
            None => copy(),
        })?;
        busy.note(&self.fences.current(stream), Access::Read);
        Ok(())
    }

    fn gather(&mut self, from: BlockId, step: Move) -> Result<(), DriverError> {
        let [from, to] =
            self.blocks.get_disjoint_mut([from, step.block]).expect("both blocks are resident");
        let (source, target) = (from.address(step.span.start), to.address(step.span.start));
        let (from, to) = (&mut from.memory.hazards, &mut to.memory.hazards);
        let stream = &self.loads.stream;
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
