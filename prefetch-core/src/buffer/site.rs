//! Launch sites whose kernels another library launches, such as a function in Python.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use parking_lot::Mutex;

use super::guard::hold_for;
use super::{ByteBuffer, ByteGuard};
use crate::manager::Caller;
use crate::planner::Access;
use crate::{Key, Manager, Result, telemetry};

/// What the kernels of a [`Site`] do with some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Intent {
    /// They read them, and may write them. The checksum tells which, so unchanged bytes are not
    /// written back. They run after earlier uses on other streams, as writes do.
    Unknown,
    /// As [`mode::Read`](super::mode::Read).
    Read,
    /// As [`mode::Write`](super::mode::Write).
    Write,
    /// As [`mode::Overwrite`](super::mode::Overwrite).
    Overwrite,
}

/// Code that launches its own kernels, under a name that errors, traces and profiles show.
///
/// # Examples
/// ```
/// use std::sync::Arc;
///
/// use prefetch_core::buffer::{ByteBuffer, Intent, Site};
///
/// # let sim = prefetch_sim::Simulator::new().unwrap();
/// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
/// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
/// let buffer = Arc::new(ByteBuffer::from_slices(&manager, &stream, &[&[1, 2, 3]])?.remove(0));
/// let site = Site::named("step");
/// let _range = site.range();
/// // SAFETY: nothing is overwritten.
/// let guards = unsafe { site.hold(&[(buffer, 1..3, Intent::Read)], &stream) }?;
/// assert_eq!(stream.clone_dtoh(&guards[0])?, [2, 3]); // or pass `device_ptr` to any library
/// site.look_ahead(&manager)?;
/// drop(guards);
/// # sim.check().unwrap();
/// # Ok::<(), prefetch_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Site(&'static str);

impl Site {
    /// The site of this name. Each distinct name is kept for the life of the process.
    pub fn named(name: &str) -> Self {
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut names = NAMES.lock();
        let name = names.get(name).copied().unwrap_or_else(|| String::leak(name.into()));
        names.insert(name);
        Self(name)
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        self.0
    }

    /// Opens the NVTX range of a launch, which ends when the result is dropped.
    #[must_use]
    pub fn range(self) -> impl Sized {
        telemetry::launch(self.0)
    }

    /// Brings some bytes of each buffer to the device in the order of `stream`, and holds all or none.
    /// Unlike `data_prefetch` it loads nothing ahead, so it waits for no kernel if they are resident.
    ///
    /// Guards may overlap, and each sees the others' writes, but for those of a later
    /// [`Write`](Intent::Write) or [`Overwrite`](Intent::Overwrite).
    ///
    /// # Errors
    /// If they do not fit the budget beside what is pinned, belong to two managers, or the driver
    /// fails.
    ///
    /// # Panics
    /// If a range is out of bounds.
    ///
    /// # Safety
    /// What is to be overwritten has unspecified bytes meanwhile, so any bits must be valid for its owner.
    #[track_caller]
    pub unsafe fn hold<O: AsRef<ByteBuffer>>(
        self,
        uses: &[(Arc<O>, Range<usize>, Intent)],
        stream: &Arc<CudaStream>,
    ) -> Result<Vec<ByteGuard<Arc<O>>>> {
        let slices = uses.iter().map(|(owner, bytes, intent)| {
            let access = match intent {
                Intent::Unknown | Intent::Read => Access::Read,
                Intent::Write => Access::Write,
                Intent::Overwrite => Access::Overwrite,
            };
            (O::as_ref(owner).slice(bytes.clone()), access)
        });
        let caller = Caller {
            site: self.0,
            key: Key::Launch,
            looks_ahead: false,
            is_watched: false,
            follows_readers: uses.iter().any(|used| used.2 == Intent::Unknown),
        };
        let guards = hold_for(caller, &Vec::from_iter(slices), stream)?.into_iter().zip(uses);
        Ok(guards.map(|(held, used)| ByteGuard::new(held).owning(used.0.clone())).collect())
    }

    /// Loads what the next launches need. Call it once the kernels are queued, and before their guards
    /// are dropped. It may wait for the earlier kernels of what it evicts.
    ///
    /// # Errors
    /// If the manager cannot be used here, as in a forked child.
    pub fn look_ahead(self, manager: &Manager) -> Result<()> {
        manager.try_lock()?.look_ahead(self.0);
        Ok(())
    }
}
