//! The back ends, which carry out the planner's moves on one kind of memory each.
//!
//! They run under the manager's lock, so they only queue work. What may block is handed back to be
//! done without it: a [`Stall`] or [`Hints`].

mod managed;
mod managed_source;
mod read_mostly;
mod recycler;
mod spill;
mod stopwatch;

use std::sync::Arc;

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUdeviceptr;
use slotmap::SecondaryMap;

pub use self::managed::{Hints, Managed, prefetch_merged};
pub use self::managed_source::ManagedSource;
use self::read_mostly::ReadMostly;
pub use self::recycler::Recycler;
pub use self::spill::Spill;
use crate::label::Label;
use crate::order::{Hazards, Waits};
use crate::planner::{Access, Action, BlockId, BufferId, Move, Mover, Span};
use crate::resource::HostMemory;
use crate::tier::{HostTier, Need, Source};
use crate::trace::Recorder;
use crate::{Error, Result};

/// Why a move was not made.
pub enum Stall {
    /// The host tier must first be served.
    Host(Need),
    /// The host must first wait for these.
    Await(Waits),
    /// The GPU has no more memory, though the budget has.
    Full(Error),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stall {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Need> for Stall {
    fn from(need: Need) -> Self {
        Self::Host(need)
    }
}

/// A buffer as kernels see it in one block.
pub struct OnDevice<'a> {
    /// The address that the buffer's first byte has, or would have if the block began there.
    pub base: CUdeviceptr,
    pub hazards: &'a mut Hazards,
}

/// Not a trait object, because every launch asks it where its buffers are.
#[expect(clippy::large_enum_variant, reason = "a manager has one")]
pub enum Backend {
    Spill(Spill),
    Managed(Managed),
}

/// A back end, and the buffers that it moves.
pub struct Store {
    pub labels: SecondaryMap<BufferId, Arc<Label>>,
    pub recorder: Option<Arc<Recorder>>,
    backend: Backend,
    moved: bool,
}

impl Store {
    pub fn new(backend: Backend, recorder: Option<Arc<Recorder>>) -> Self {
        Self { labels: SecondaryMap::new(), recorder, backend, moved: false }
    }

    pub fn spill(&mut self) -> Option<&mut Spill> {
        match &mut self.backend {
            Backend::Spill(spill) => Some(spill),
            Backend::Managed(_) => None,
        }
    }

    pub fn tier(&mut self) -> Option<&mut HostTier> {
        self.spill().map(|spill| &mut spill.tier)
    }

    pub fn managed(&mut self) -> Option<&mut Managed> {
        match &mut self.backend {
            Backend::Spill(_) => None,
            Backend::Managed(managed) => Some(managed),
        }
    }

    /// Whether there has been a move since the last [`finish`](Self::finish).
    #[inline]
    pub fn has_moved(&self) -> bool {
        self.moved
    }

    /// Ends a batch of moves.
    pub fn finish(&mut self) -> Result<Option<Hints>, DriverError> {
        self.moved = false;
        match &mut self.backend {
            Backend::Spill(spill) => spill.finish().map(|()| None),
            Backend::Managed(managed) => Ok(managed.finish()),
        }
    }

    #[inline]
    pub fn on_device(&mut self, buffer: BufferId, block: BlockId) -> OnDevice<'_> {
        match &mut self.backend {
            Backend::Spill(spill) => spill.on_device(block),
            Backend::Managed(managed) => managed.on_device(buffer),
        }
    }

    /// Where the host reads saved bytes of one page after `waits`, and their offset there.
    pub fn source(
        &mut self,
        buffer: BufferId,
        span: Span,
        waits: &mut Waits,
    ) -> Result<(Source, usize)> {
        match &mut self.backend {
            Backend::Spill(spill) => spill.tier.source(buffer, span, waits),
            Backend::Managed(managed) => {
                managed.on_device(buffer).hazards.conflicts(None, Access::Read, waits)?;
                Ok((Source::Memory(managed.memory(buffer)), span.start))
            }
        }
    }

    /// Forgets a buffer. Returns its host memory, with the work that may still be using it.
    pub fn remove(&mut self, buffer: BufferId) -> Vec<(Arc<dyn HostMemory>, Hazards)> {
        self.labels.remove(buffer);
        match &mut self.backend {
            Backend::Spill(spill) => spill.tier.remove(buffer),
            Backend::Managed(managed) => managed.remove(buffer).into_iter().collect(),
        }
    }
}

impl Mover for Store {
    type Error = Stall;

    fn apply(&mut self, step: Move) -> Result<(), Stall> {
        // Freeing memory leaves nothing to finish.
        self.moved |= step.action != Action::Release;
        let recorder = self.recorder.as_deref();
        match &mut self.backend {
            Backend::Spill(spill) => spill.apply(step, &self.labels[step.buffer], recorder)?,
            Backend::Managed(managed) => managed.apply(step)?,
        }
        recorder.into_iter().for_each(|recorder| recorder.moved(step));
        Ok(())
    }

    fn page_bytes(&self) -> usize {
        match &self.backend {
            Backend::Spill(spill) => spill.tier.page_bytes(),
            Backend::Managed(_) => usize::MAX,
        }
    }

    fn summon(&mut self, buffer: BufferId, span: Span) -> bool {
        self.tier().is_none_or(|tier| tier.summon(buffer, span))
    }

    fn is_stall(&self, error: &Stall) -> bool {
        matches!(error, Stall::Host(_) | Stall::Await(_))
    }

    fn is_stuck(&self, error: &Stall) -> bool {
        match (error, &self.backend) {
            (&Stall::Host(need), Backend::Spill(spill)) => spill.tier.has_failed(need),
            _ => false,
        }
    }

    fn is_full(&self, error: &Stall) -> bool {
        matches!(error, Stall::Full(_))
    }
}
