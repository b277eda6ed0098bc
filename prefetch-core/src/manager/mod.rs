//! The manager: one budget on one GPU, shared by all of its columns, streams and threads.

mod allocation;
mod audit;
mod builder;
mod default;
mod hints;
mod hold;
mod pin;
mod raw;
mod repeat;
mod room;

use std::fmt;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream};
use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex};

pub(crate) use self::allocation::{Allocation, Contents, zero};
use self::audit::Audit;
pub use self::audit::{Finding, FindingKind};
pub use self::builder::ManagerBuilder;
pub use self::hints::{Declaration, Plan};
pub(crate) use self::hold::Hold;
pub(crate) use self::pin::{Pin, Site};
use self::room::Holders;
use crate::backend::{Hints, HomeSource, Store};
use crate::driver::Toward;
use crate::order::OpenFences;
use crate::planner::Planner;
use crate::settings::{Key, OwnSwitch};
use crate::trace::record::Recorder;
use crate::{Error, Memory, Policy, PoolUsage, Result, driver};

/// Keeps columns within a budget of device memory, and has each there when a kernel needs it.
///
/// A clone is another handle to the same manager, which lives as long as any of its columns.
#[derive(Clone)]
pub struct Manager(Arc<Shared>);

struct Shared {
    context: Arc<CudaContext>,
    memory: Memory,
    policy: Policy,
    budget: usize,
    switch: OwnSwitch,
    audit: Audit,
    /// For the prefetches of `data`, which is given no stream.
    accessor_stream: OnceCell<Arc<CudaStream>>,
    homes: HomeSource,
    recorder: Option<Recorder>,
    state: Mutex<State>,
    /// Signalled when something is unpinned.
    room: Condvar,
}

/// Nothing that blocks is done while this is locked: work is only queued.
struct State {
    planner: Planner,
    store: Store,
    fences: OpenFences,
    holders: Holders,
}

/// What a manager holds and has moved.
///
/// With [`Memory::Managed`] these are what the planner asked for, and the driver may do otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Loaded from host memory, first loads included.
    pub to_device_bytes: u64,
    /// Written back to make room. Reading a column on the host does not count.
    pub to_host_bytes: u64,
    /// Resident now, padding included.
    pub device_bytes: u64,
    /// The most that was ever resident.
    pub peak_device_bytes: u64,
    /// In the pinned host tier now.
    pub host_bytes: u64,
    /// The most that was ever in the pinned host tier.
    pub peak_host_bytes: u64,
}

impl Manager {
    /// Starts to build a manager for the GPU of `context`.
    pub fn builder(context: &Arc<CudaContext>) -> ManagerBuilder {
        ManagerBuilder::new(context)
    }

    /// The context that its columns belong to.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.0.context
    }

    /// The most device memory that its columns take, in bytes.
    pub fn budget(&self) -> usize {
        self.0.budget
    }

    /// The kind of memory that its columns live in.
    pub fn memory(&self) -> Memory {
        self.0.memory
    }

    /// How it chooses what to evict.
    pub fn policy(&self) -> Policy {
        self.0.policy
    }

    /// How many rows of `row_bytes` each make a good chunk for this budget: a power of two.
    ///
    /// A scan streams through a few chunks of room, which is lost to resident data, so a chunk is
    /// at most 1/256 of a large budget. A row of over 8 bytes is taken to be several columns, which
    /// are each copied on their own, and small copies are slow: those get 1/96. Chunks also cost
    /// launches, so they are at least 1 MiB as long as eight of those fit.
    pub fn chunk_rows(&self, row_bytes: usize) -> usize {
        let share = self.0.budget / if row_bytes > 8 { 96 } else { 256 };
        let bytes = share.max(1 << 20).min(self.0.budget / 8);
        1 << (bytes / row_bytes.max(1)).max(1).ilog2()
    }

    /// What it holds, and has moved so far. Moves count when they are queued.
    pub fn stats(&self) -> Stats {
        let (host_bytes, peak_host_bytes) = match &self.0.homes {
            HomeSource::Pinned(pool) => pool.usage(),
            HomeSource::Managed(_) => (0, 0),
        };
        let state = self.0.state.lock();
        let traffic = state.planner.traffic();
        Stats {
            to_device_bytes: traffic.to_device_bytes,
            to_host_bytes: traffic.to_host_bytes,
            device_bytes: state.planner.resident_bytes() as u64,
            peak_device_bytes: traffic.peak_device_bytes,
            host_bytes: host_bytes as u64,
            peak_host_bytes: peak_host_bytes as u64,
        }
    }

    /// The driver's own account of this manager's pool, if its kind of memory has one. With a
    /// device [resource](ManagerBuilder::resource) of yours, it has none.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn pool_usage(&self) -> Result<Option<PoolUsage>> {
        self.0.context.bind_to_thread()?;
        self.0.state.lock().store.pool_usage()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Checks that work of ours can go on `stream`, and makes the context current.
    fn enter(&self, site: Site, stream: &CudaStream) -> Result<()> {
        let (ours, theirs) = (&self.0.context, stream.context());
        if ours != theirs {
            let (ours, theirs) = (ours.ordinal(), theirs.ordinal());
            return Err(Error::InvalidArgument(format!(
                "`{site}` has columns on device {ours}, but a stream of another context, on device \
                 {theirs}; use a stream of the manager's context, or `copy_to` the columns"
            )));
        }
        ours.bind_to_thread()?;
        if driver::is_capturing(stream)? {
            return Err(Error::Unsupported(format!(
                "`{site}` cannot be captured in a graph, which would keep addresses that columns \
                 may leave; launch it on a stream that is not capturing"
            )));
        }
        Ok(())
    }

    /// Ends a batch of moves that `loaded` some bytes. If it left hints, the driver gets them as
    /// long as the switch has `key`. The lock must not be held.
    fn issue(&self, hints: Option<Hints>, loaded: usize, site: Site, key: Key) -> Result<()> {
        let Some(hints) = hints else {
            self.log(site, loaded, Toward::Device);
            return Ok(());
        };
        Ok(hints.issue(self.0.switch.has(key), |bytes, toward| self.log(site, bytes, toward))?)
    }

    fn log(&self, site: Site, bytes: usize, toward: Toward) {
        if bytes > 0 && self.0.switch.has(Key::Debug) {
            driver::log_prefetch(site, bytes, toward);
        }
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager")
            .field("memory", &self.0.memory)
            .field("budget", &self.0.budget)
            .field("policy", &self.0.policy)
            .finish_non_exhaustive()
    }
}
