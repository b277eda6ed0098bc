//! Device memory for blocks, never more than the budget.
//!
//! Memory that is given up usually has work queued on it still. Freeing it through the pool would
//! make every later allocation wait for that work. So it is kept with its hazards, and the next
//! block of its size takes both: a steady loop makes no call to the allocator, and each load waits
//! for just the kernel that last used its memory.

use std::collections::VecDeque;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaContext, CudaStream};

use crate::order::{Fence, Hazards, StreamKey, Waits};
use crate::planner::Access;
use crate::resource::{DriverPool, Kind, Resource, record_failure};
use crate::{Bytes, Error, PoolUsage, Result};

/// How far down the spare memory a match is looked for.
const SEARCH_DEPTH: usize = 64;

pub struct DeviceMemory {
    pub address: CUdeviceptr,
    bytes: usize,
    pub hazards: Hazards,
}

pub struct Recycler {
    resource: Arc<dyn Resource>,
    /// The resource, if it is the default one.
    pool: Option<Arc<DriverPool>>,
    /// Every allocation and free is on this one stream, so a pool can reuse freed memory at once and
    /// has no cause to reserve more while the host runs ahead of the GPU.
    stream: Arc<CudaStream>,
    budget: usize,
    /// What the resource has given us: the blocks' memory, and the spare.
    taken_bytes: usize,
    /// Oldest first.
    spare: VecDeque<DeviceMemory>,
}

impl Recycler {
    pub fn new(
        context: &Arc<CudaContext>,
        budget: usize,
        resource: Option<Arc<dyn Resource>>,
    ) -> Result<Self> {
        let stream = context.new_stream()?;
        let (resource, pool) = match resource {
            Some(resource) => (resource, None),
            None => {
                let pool = Arc::new(DriverPool::new(context)?);
                (pool.clone() as Arc<dyn Resource>, Some(pool))
            }
        };
        Ok(Self { resource, pool, stream, budget, taken_bytes: 0, spare: VecDeque::new() })
    }

    pub fn usage(&self) -> Result<Option<PoolUsage>> {
        self.pool.as_deref().map_or(Ok(None), DriverPool::usage)
    }

    pub fn take(&mut self, bytes: usize) -> Result<DeviceMemory> {
        let same = self.spare.iter().take(SEARCH_DEPTH).position(|spare| spare.bytes == bytes);
        if let Some(memory) = same.and_then(|index| self.spare.remove(index)) {
            return Ok(memory);
        }
        while let Some(oldest) = self.spare.front_mut()
            && (self.taken_bytes + bytes > self.budget || oldest.hazards.is_idle())
        {
            self.free_oldest()?;
        }
        let address = self.allocate(bytes)?;
        self.taken_bytes += bytes;
        let mut hazards = Hazards::default();
        let allocated = Fence::open(&self.stream);
        // Left open after a failure, it is sealed by its first user.
        let _ = allocated.seal();
        hazards.note(&allocated, Access::Write);
        Ok(DeviceMemory { address, bytes, hazards })
    }

    pub fn give_back(&mut self, mut memory: DeviceMemory) {
        memory.hazards.await_queued();
        // A forgotten guard can reach it no longer.
        memory.hazards.settle(|_| true);
        self.spare.push_back(memory);
    }

    fn allocate(&mut self, bytes: usize) -> Result<CUdeviceptr> {
        loop {
            match self.resource.allocate(bytes, &self.stream) {
                Err(Error::OutOfMemory { .. }) if !self.spare.is_empty() => self.free_oldest()?,
                // A user's resource knows better why it has no room.
                Err(Error::OutOfMemory { .. }) if self.pool.is_some() => {
                    let (taken, budget) = (Bytes(self.taken_bytes), Bytes(self.budget));
                    let advice = format!(
                        "the GPU is full with {taken} of the {budget} budget in use; lower the \
                         budget (CUDF_SPILL_DEVICE_LIMIT) to what other users of the GPU leave"
                    );
                    return Err(Error::out_of_memory(Kind::Device, bytes, advice));
                }
                outcome => return outcome,
            }
        }
    }

    fn free_oldest(&mut self) -> Result<()> {
        let Some(oldest) = self.spare.front_mut() else { return Ok(()) };
        let (stream, mut waits) = (&self.stream, Waits::default());
        oldest.hazards.conflicts(Some(StreamKey::of(stream)), Access::Write, &mut waits)?;
        waits.delay(stream)?;
        // SAFETY: the stream now waits for every use.
        unsafe { self.resource.free(oldest.address, oldest.bytes, stream) }?;
        self.taken_bytes -= oldest.bytes;
        self.spare.pop_front();
        Ok(())
    }
}

impl Drop for Recycler {
    fn drop(&mut self) {
        let context = self.stream.context().clone();
        let mut outcome = context.bind_to_thread().map_err(Error::from);
        while outcome.is_ok() && !self.spare.is_empty() {
            outcome = self.free_oldest();
        }
        record_failure(&context, outcome);
        // With the frees complete, the memory is the GPU's again once the pool is dropped.
        context.record_err(self.stream.synchronize());
    }
}
