//! The back ends, which carry out the planner's moves on one kind of memory each.
//!
//! They run under the manager's lock, so they only queue work. What may block is handed back to be
//! done without it: a [`Stall`] or [`Hints`].

mod host_pool;
mod managed;
mod managed_source;
mod read_mostly;
mod recycler;
mod spill;
mod supply;

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaContext, DriverError};
use slotmap::SecondaryMap;

pub use self::host_pool::HostPool;
use self::managed::Managed;
pub use self::managed::{Discard, Hints, prefetch_merged};
use self::managed_source::ManagedSource;
use self::read_mostly::ReadMostly;
use self::recycler::Recycler;
use self::spill::Spill;
use crate::order::Hazards;
use crate::planner::{Action, BlockId, BufferId, Move, Mover};
use crate::resource::Resource;
use crate::{Error, Memory, PoolUsage, Result};

/// Memory that the host can address, and that lives as long as this does.
pub trait HostMemory: Send + Sync {
    fn start(&self) -> *mut u8;
}

/// A buffer's place off the device. A managed buffer has no other.
pub struct Home {
    pub bytes: usize,
    /// `None` until a buffer that began on the device is first spilled.
    pub memory: Option<Arc<dyn HostMemory>>,
    pub hazards: Hazards,
    /// For a managed buffer that has not changed since before its last eviction.
    pub read_mostly: Option<Arc<ReadMostly>>,
}

impl Home {
    pub fn start(&self) -> *mut u8 {
        self.memory.as_ref().expect("a buffer with bytes on the host has memory there").start()
    }
}

/// Where homes come from. Making one may block, so this is outside the lock.
pub enum HomeSource {
    Pinned(Arc<HostPool>),
    Managed(ManagedSource),
}

impl HomeSource {
    pub fn allocate(&self, bytes: usize) -> Result<Arc<dyn HostMemory>> {
        match self {
            Self::Pinned(pool) => pool.allocate(bytes),
            Self::Managed(source) => source.allocate(bytes),
        }
    }
}

/// The resources that a user has chosen in place of the defaults.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    pub device: Option<Arc<dyn Resource>>,
    pub managed: Option<Arc<dyn Resource>>,
    pub pinned: Option<Arc<dyn Resource>>,
}

/// Why a move was not made.
pub enum Stall {
    /// The host pool must first grow by so many bytes.
    HostPool(Arc<HostPool>, usize),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stall {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// A buffer as kernels see it in one block.
pub struct OnDevice<'a> {
    /// The address that the buffer's first byte has, or would have if the block began there.
    pub base: CUdeviceptr,
    pub hazards: &'a mut Hazards,
}

/// Not a trait object, because every launch asks it where its buffers are.
enum Backend {
    Spill(Spill),
    Managed(Managed),
}

/// A back end, and the homes that it moves data to and from.
pub struct Store {
    pub homes: SecondaryMap<BufferId, Home>,
    backend: Backend,
    moved: bool,
}

impl Store {
    pub fn new(
        context: &Arc<CudaContext>,
        memory: Memory,
        budget: usize,
        resources: Resources,
    ) -> Result<(Self, HomeSource)> {
        let (backend, source) = if memory == Memory::Managed {
            let source = ManagedSource::new(context, resources.managed)?;
            (Backend::Managed(Managed::new(&source)), HomeSource::Managed(source))
        } else {
            let pool = HostPool::new(context, resources.pinned)?;
            let recycler = Recycler::new(context, budget, resources.device)?;
            (Backend::Spill(Spill::new(context, recycler, &pool)?), HomeSource::Pinned(pool))
        };
        Ok((Self { homes: SecondaryMap::new(), backend, moved: false }, source))
    }

    /// Ends a batch of moves.
    #[inline]
    pub fn finish(&mut self) -> Result<Option<Hints>, DriverError> {
        match &mut self.backend {
            _ if !std::mem::take(&mut self.moved) => Ok(None),
            Backend::Spill(spill) => spill.finish().map(|()| None),
            Backend::Managed(managed) => Ok(managed.finish()),
        }
    }

    #[inline]
    pub fn on_device(&mut self, buffer: BufferId, block: BlockId) -> OnDevice<'_> {
        match &mut self.backend {
            Backend::Spill(spill) => spill.on_device(block),
            Backend::Managed(_) => {
                let home = &mut self.homes[buffer];
                OnDevice { base: home.start().addr() as CUdeviceptr, hazards: &mut home.hazards }
            }
        }
    }

    /// What tells the driver that a buffer's contents are dead, if the driver is what moves them.
    pub fn discard(&mut self, buffer: BufferId) -> Result<Option<Discard>, DriverError> {
        match &self.backend {
            Backend::Spill(_) => Ok(None),
            Backend::Managed(managed) => managed.discard(&mut self.homes[buffer]),
        }
    }

    pub fn pool_usage(&self) -> Result<Option<PoolUsage>> {
        match &self.backend {
            Backend::Spill(spill) => spill.pool_usage(),
            Backend::Managed(_) => Ok(None),
        }
    }
}

impl Mover for Store {
    type Error = Stall;

    fn apply(&mut self, step: Move) -> Result<(), Stall> {
        // Freeing memory leaves nothing to finish.
        self.moved |= step.action != Action::Release;
        let home = &mut self.homes[step.buffer];
        match &mut self.backend {
            Backend::Spill(spill) => spill.apply(step, home),
            Backend::Managed(managed) => Ok(managed.apply(step, home)?),
        }
    }
}
