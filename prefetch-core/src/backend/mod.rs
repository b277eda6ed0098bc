//! The back ends, which carry out the planner's moves on one kind of memory each.
//!
//! The manager sees only [`Backend`] and [`Properties`]. A back end runs under the manager's lock, so
//! it only queues work, and hands back what may block as a [`Deferred`].

mod contents;
mod log;
mod managed;
mod options;
mod properties;
mod spill;
mod stall;
mod tier;

use std::sync::Arc;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUdeviceptr;

pub use self::contents::Contents;
use self::managed::Managed;
pub use self::options::{Options, Resources};
pub use self::properties::Properties;
#[cfg(test)]
pub use self::spill::LEAST_HOST_LIMIT;
use self::spill::Spill;
pub use self::spill::release_unused_memory;
pub use self::stall::{Deferred, Need, Stall};
pub use self::tier::Tier;
use crate::file_range::FileRange;
use crate::label::Label;
use crate::order::Hazards;
use crate::planner::{BlockId, BufferId, Mover, SavedCopies, Span, Use};
use crate::resource::Catching;
use crate::{Key, Memory, PoolUsage, Result, Stats};

/// Makes the back end for a kind of memory. Nothing above this tells the kinds apart.
pub fn build(mut options: Options) -> Result<(Box<dyn Backend>, Properties)> {
    let Resources { device, managed, pinned } = &mut options.resources;
    for slot in [device, managed, pinned].into_iter().flatten() {
        *slot = Arc::new(Catching { resource: slot.clone(), manager: options.owner });
    }
    let mut properties =
        Properties { memory: options.memory, host_limit: 0, largest_copy: 0, disk: None };
    let backend: Box<dyn Backend> = match options.memory {
        Memory::Managed => {
            (properties.host_limit, properties.largest_copy) = (usize::MAX, usize::MAX);
            Box::new(Managed::new(options)?)
        }
        Memory::Device => Box::new(Spill::new(Options { spill_on_demand: false, ..options })?),
        Memory::Spill => {
            let is_integrated = options.is_integrated;
            let spill = Spill::new(options)?;
            let (limit, disk) = spill.limits();
            (properties.host_limit, properties.disk) = (limit, Some(disk));
            // A larger copy would push most other data out of the host tier.
            properties.largest_copy = if is_integrated { 0 } else { limit / 2 };
            Box::new(spill)
        }
    };
    Ok((backend, properties))
}

/// One kind of memory. The defaults suit one whose data always has the same address.
pub trait Backend: Mover<Stall> + Send {
    /// Adds a buffer, which can be used once the result has run.
    fn add(&mut self, buffer: BufferId, label: &Arc<Label>) -> Deferred<'static>;

    /// Forgets a buffer that has no block. The result frees its memory.
    fn remove(&mut self, buffer: BufferId) -> Deferred<'static>;

    /// Notes that a buffer's label has a new name.
    fn rename(&mut self, _buffer: BufferId, _name: &str) {}

    /// Has the block that is allocated next, if it is of `buffer`, take over memory of cudarc's.
    fn adopt(&mut self, _buffer: BufferId, _address: CUdeviceptr) {}

    fn on_device(&mut self, buffer: BufferId, block: BlockId) -> OnDevice<'_>;

    /// Gives one page of a new buffer's saved copy its contents. [`filled`](Self::filled) follows.
    fn fill<'a>(
        &mut self,
        buffer: BufferId,
        page: Span,
        contents: Contents<'a>,
    ) -> Result<Deferred<'a>, Stall>;

    fn filled(&mut self, _buffer: BufferId, _page: Span) {}

    /// Gives a new buffer a saved copy that takes no memory: the bytes of a file, or else zeros. It is
    /// called only where [there are pages](Properties::has_pages).
    fn start_as_original(&mut self, _buffer: BufferId, _file: Option<&FileRange>) {}

    /// Makes sure that [`read`](Self::read) will not have to wait under the lock.
    fn prepare_read(&mut self, _buffer: BufferId, _span: Span) -> Result<(), Stall> {
        Ok(())
    }

    /// Copies saved bytes to the host.
    ///
    /// # Safety
    /// `target` must be valid for the span's length, and the bytes must stay as they are, until the
    /// result has run.
    unsafe fn read(
        &mut self,
        buffer: BufferId,
        span: Span,
        target: *mut u8,
    ) -> Result<Deferred<'static>>;

    /// Works toward what a move has stalled for. `is_first` unless this call has stalled before.
    fn prepare_retry(
        &mut self,
        _need: Need,
        _is_first: bool,
        _saved: &mut dyn SavedCopies,
    ) -> Result<Deferred<'static>> {
        unreachable!("this back end never stalls")
    }

    /// Starts on what a move has stalled for, when its caller will not wait.
    fn anticipate(&mut self, _need: Need, _saved: &mut dyn SavedCopies) {}

    /// Notes that write-backs of so many bytes are likely soon.
    fn expect_write_backs(&mut self, _bytes: usize) {}

    /// Ends a batch of moves. Returns `None` if there were none.
    fn end_batch(
        &mut self,
        saved: &mut dyn SavedCopies,
        hint: Hint,
    ) -> Result<Option<Deferred<'static>>>;

    /// Prepares pinned uses for a kernel on `stream`, once that waits for their conflicts. It is
    /// called only where [moves are hints](Properties::moves_are_hints).
    fn prefetch<'a>(
        &mut self,
        _uses: &[Use],
        _saved: &dyn SavedCopies,
        _stream: &'a CudaStream,
        _hint: Hint,
    ) -> Result<Deferred<'a>> {
        Ok(Deferred::NOTHING)
    }

    /// Notes that the values of some bytes, which the caller has to itself, are dead.
    fn discard(&mut self, _dead: Use) -> Result<Deferred<'static>> {
        Ok(Deferred::NOTHING)
    }

    /// Notes that user code gets a buffer's address for good. It may do so once the result has run.
    fn share_address(&mut self, _buffer: BufferId) -> Deferred<'static> {
        Deferred::NOTHING
    }

    /// Whether kernels that the manager does not see may be using a buffer.
    fn is_address_shared(&self, _buffer: BufferId) -> bool {
        false
    }

    /// Checks that the saved copies of `uses` can be in a tier together.
    fn check_placeable(&self, _uses: &[Use], _tier: Tier) -> Result<()> {
        Ok(())
    }

    /// Moves saved bytes to a tier off the device.
    fn place(&mut self, _buffer: BufferId, _span: Span, _tier: Tier) -> Result<(), Stall> {
        Ok(())
    }

    /// The farthest tier that has some of these saved bytes to itself.
    fn tier_of(&self, _buffer: BufferId, _span: Span) -> Tier {
        Tier::Host
    }

    /// Gives the driver the device memory that no block has.
    fn release_unused(&mut self) -> Deferred<'static> {
        Deferred::NOTHING
    }

    /// Fills in what it holds off the device, and the times of its transfers.
    fn count(&mut self, _stats: &mut Stats) {}

    fn pool_usage(&self) -> Result<Option<PoolUsage>> {
        Ok(None)
    }
}

/// A buffer as kernels see it in one block.
pub struct OnDevice<'a> {
    /// The address that the buffer's first byte has, or would have if the block began there.
    pub base: CUdeviceptr,
    pub hazards: &'a mut Hazards,
}

/// What the switch says of the prefetches of one call.
#[derive(Clone, Copy)]
pub struct Hint {
    pub site: &'static str,
    pub key: Key,
    pub is_on: bool,
    pub is_logged: bool,
}
