//! Device memory for blocks, never more than the budget.
//!
//! Memory that is given up usually has work queued on it still. Freeing it through the pool would
//! make every later allocation wait for that work. So it is kept with its hazards, and the next
//! block of its size takes both: a steady loop makes no call to the allocator, and each load waits
//! for just the kernel that last used its memory.

use std::collections::VecDeque;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaContext, CudaStream, result};

use super::Stall;
use crate::order::{Fence, Hazards, StreamKey, Waits};
use crate::planner::{Access, BufferId};
use crate::resource::{DriverPool, Kind, Resource, record_failure};
use crate::{Bytes, Error, PoolUsage, Result, telemetry};

/// How far down the spare memory a match is looked for.
const SEARCH_DEPTH: usize = 64;
/// Spare memory of at most this size outlasts a request for another, since batches mix a few sizes.
const SMALL_BYTES: usize = 2 << 20;

pub struct DeviceMemory {
    pub address: CUdeviceptr,
    bytes: usize,
    /// Whether it was a slice of cudarc's, which has no padding and is not the resource's to free.
    is_adopted: bool,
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
    /// The budget, or less if the GPU has turned out to have less.
    limit: usize,
    /// Whether a full GPU is a reason to spill.
    on_demand: bool,
    /// Memory that the next block of a buffer is to have.
    offer: Option<(BufferId, CUdeviceptr)>,
    /// The frees of adopted memory, which no pool of ours can use before they have run.
    slice_frees: Hazards,
    /// What the resource has given us: the blocks' memory, and the spare.
    taken_bytes: usize,
    /// Oldest first.
    spare: VecDeque<DeviceMemory>,
}

impl Recycler {
    pub fn new(
        context: &Arc<CudaContext>,
        budget: usize,
        on_demand: bool,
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
        let (offer, slice_frees, taken_bytes, spare) = Default::default();
        Ok(Self {
            resource,
            pool,
            stream,
            budget,
            limit: budget,
            on_demand,
            offer,
            slice_frees,
            taken_bytes,
            spare,
        })
    }

    pub fn set_budget(&mut self, budget: usize) {
        (self.budget, self.limit) = (budget, budget);
    }

    /// Has the block that is allocated next, if it is of `buffer`, take over memory of cudarc's.
    pub fn offer(&mut self, buffer: BufferId, address: CUdeviceptr) {
        self.offer = Some((buffer, address));
    }

    /// Frees all the memory that no block has.
    pub fn free_spare(&mut self) -> Result<Trim> {
        while !self.spare.is_empty() {
            self.free_oldest()?;
        }
        Ok(Trim { stream: self.stream.clone(), pool: self.pool.clone() })
    }

    pub fn usage(&self) -> Result<Option<PoolUsage>> {
        self.pool.as_deref().map_or(Ok(None), DriverPool::usage)
    }

    pub fn take(&mut self, buffer: BufferId, bytes: usize) -> Result<DeviceMemory, Stall> {
        let offer = self.offer.take_if(|offer| offer.0 == buffer);
        let suits = |spare: &DeviceMemory| spare.bytes == bytes && !spare.is_adopted;
        let same = self.spare.iter().take(SEARCH_DEPTH).position(suits).filter(|_| offer.is_none());
        if let Some(memory) = same.and_then(|index| self.spare.remove(index)) {
            return Ok(memory);
        }
        while let (count, Some(oldest)) = (self.spare.len(), self.spare.front_mut())
            && (self.taken_bytes + bytes > self.limit
                || ((count > SEARCH_DEPTH || oldest.bytes > SMALL_BYTES)
                    && oldest.hazards.is_idle()))
        {
            self.free_oldest()?;
        }
        let mut hazards = Hazards::default();
        let address = match offer {
            Some((_, address)) => address,
            None => {
                let (address, allocated) = (self.allocate(bytes)?, Fence::open(&self.stream));
                // Left open after a failure, it is sealed by its first user.
                let _ = allocated.seal();
                hazards.note(&allocated, Access::Write);
                address
            }
        };
        self.taken_bytes += bytes;
        self.limit = self.limit.max(self.taken_bytes);
        Ok(DeviceMemory { address, bytes, is_adopted: offer.is_some(), hazards })
    }

    pub fn give_back(&mut self, mut memory: DeviceMemory) {
        memory.hazards.await_queued();
        // A forgotten guard can reach it no longer.
        memory.hazards.settle(|_| true);
        self.spare.push_back(memory);
    }

    fn allocate(&mut self, bytes: usize) -> Result<CUdeviceptr, Stall> {
        let mut refusal = loop {
            match self.resource.allocate(bytes, &self.stream) {
                Err(Error::OutOfMemory { .. }) if !self.spare.is_empty() => self.free_oldest()?,
                Err(refusal @ Error::OutOfMemory { .. }) => break refusal,
                outcome => return Ok(outcome?),
            }
        };
        let mut frees = Waits::default();
        self.slice_frees.conflicts(None, Access::Write, &mut frees)?;
        if !frees.is_empty() {
            return Err(Stall::Await(frees));
        }
        self.limit = self.taken_bytes;
        // A user's resource knows better why it has no room.
        if self.pool.is_some() {
            let (taken, budget) = (Bytes(self.taken_bytes), Bytes(self.budget));
            let cure = if self.on_demand {
                "split the columns into chunks"
            } else {
                "turn CUDF_SPILL_ON_DEMAND on"
            };
            let advice = format!(
                "the GPU is full with {taken} of the {budget} budget in use; {cure}, or lower the \
                 budget (CUDF_SPILL_DEVICE_LIMIT) to what other users of the GPU leave"
            );
            refusal = Error::out_of_memory(Kind::Device, bytes, advice);
        }
        telemetry::emit(|| {
            tracing::warn!(target: "prefetch", %refusal, "the GPU has less memory than the budget");
        });
        Err(if self.on_demand { Stall::Full(refusal) } else { Stall::Failed(refusal) })
    }

    fn free_oldest(&mut self) -> Result<()> {
        let Some(oldest) = self.spare.front_mut() else { return Ok(()) };
        let (stream, mut waits) = (&self.stream, Waits::default());
        oldest.hazards.conflicts(Some(StreamKey::of(stream)), Access::Write, &mut waits)?;
        waits.delay(stream)?;
        // SAFETY: the stream now waits for every use.
        unsafe {
            match oldest.is_adopted {
                false => self.resource.free(oldest.address, oldest.bytes, stream)?,
                true => free_slice(oldest.address, stream)?,
            }
        }
        if oldest.is_adopted {
            self.slice_frees.note(&Fence::open(stream), Access::Write);
        }
        self.taken_bytes -= oldest.bytes;
        self.spare.pop_front();
        Ok(())
    }
}

/// Frees what was a slice of cudarc's, as dropping it on `stream` would.
///
/// # Safety
/// Every use of it must be ordered before the end of the stream.
unsafe fn free_slice(address: CUdeviceptr, stream: &CudaStream) -> Result<()> {
    // SAFETY: these are the calls that match cudarc's allocation.
    unsafe {
        if stream.context().has_async_alloc() {
            return Ok(result::free_async(address, stream.cu_stream())?);
        }
        stream.synchronize()?;
        Ok(result::free_sync(address)?)
    }
}

/// What makes freed memory the GPU's again. It blocks.
#[must_use]
pub struct Trim {
    stream: Arc<CudaStream>,
    pool: Option<Arc<DriverPool>>,
}

impl Trim {
    pub fn run(self) -> Result<()> {
        self.stream.synchronize()?;
        self.pool.map_or(Ok(()), |pool| pool.trim())
    }
}

impl Drop for Recycler {
    fn drop(&mut self) {
        let context = self.stream.context().clone();
        let bound = context.bind_to_thread().map_err(Error::from);
        record_failure(&context, bound.and_then(|()| self.free_spare()).and_then(Trim::run));
    }
}
