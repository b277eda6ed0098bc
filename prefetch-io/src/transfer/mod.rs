//! Moves bytes in and out of any kind of memory, for buffers, files and imports alike.
//!
//! The driver copies pageable memory at a seventh of the link's rate, and may block to do it. So
//! whatever the CPU cannot address goes through pinned [`Staging`], a piece at a time.

mod copy;
mod held;
mod lease;
mod stage;
mod staging;

use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaContext, CudaEvent, CudaStream};

pub(crate) use self::held::Held;
pub use self::lease::{Contents, Target};
pub(crate) use self::lease::{Lease, Lend, LendMut};
pub(crate) use self::staging::Staging;
use crate::Result;
use crate::device::ForeignMemory;

/// The most that is staged at once. The link is at its full rate well below this.
pub(crate) const PIECE_BYTES: usize = 4 << 20;

/// Some bytes of memory. A [`Lease`] keeps them valid.
pub(crate) struct Extent {
    pub address: CUdeviceptr,
    pub len: usize,
    pub place: Place,
    /// The end of the queued work that uses them.
    pub ready: Option<CudaEvent>,
}

/// How some memory is reached.
pub(crate) enum Place {
    Host,
    Pinned(Arc<CudaContext>),
    Device(Arc<CudaContext>),
    /// The CPU could address it, but would fault every page over to the host.
    Managed(Arc<CudaContext>),
    Foreign(Arc<dyn ForeignMemory>),
}

/// Ranges of an extent, none of them empty or over [`PIECE_BYTES`].
pub(crate) type Pieces<'a> = &'a mut dyn Iterator<Item = Range<usize>>;
/// Fills a piece, given where it starts in the extent.
pub(crate) type Produce<'a> = &'a mut dyn FnMut(usize, &mut [u8]) -> Result<()>;
/// Takes a piece, given where it starts in the extent.
pub(crate) type Consume<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Result<()>;

impl Extent {
    /// Blocks until the queued work that uses it is done.
    pub fn wait(&self) -> Result<()> {
        Ok(self.ready.as_ref().map_or(Ok(()), CudaEvent::synchronize)?)
    }

    pub fn at(&self, offset: usize) -> CUdeviceptr {
        self.address + offset as CUdeviceptr
    }
}

/// Cuts `range` into parts of at most `most` bytes.
pub(crate) fn cut(range: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(most).map(move |start| start..end.min(start + most))
}

/// Keeps a failure that a `Drop` cannot return for the context's next call, as cudarc does.
pub(crate) fn record_failure(stream: &CudaStream, outcome: prefetch_core::Result<()>) {
    if let Err(prefetch_core::Error::Driver(cause)) = outcome {
        stream.context().record_err::<()>(Err(cause));
    }
}
