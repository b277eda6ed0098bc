//! Settles a manager's settings: the builder's, then the environment's, then the defaults.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::CudaContext;
use once_cell::sync::OnceCell;

use super::audit::Audit;
use super::state::State;
use super::{Manager, Shared};
use crate::backend::{self, Options, Resources};
use crate::owner::Owner;
use crate::planner::Planner;
use crate::resource::Resource;
use crate::settings::OwnSwitch;
use crate::sync::Mutex;
use crate::trace::{Recorder, Setup, TraceFile};
use crate::{
    Compression, Device, Key, Memory, Policy, Result, Settings, Size, StatsLevel, Switch, WriteBack,
};

/// Builds a [`Manager`]. What is not set here comes from the environment; see [`Settings`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ManagerBuilder {
    context: Arc<CudaContext>,
    budget: Option<usize>,
    memory: Option<Memory>,
    policy: Policy,
    switch: Option<Switch>,
    trace: Option<PathBuf>,
    resources: Resources,
    host_limit: Option<usize>,
    spill_dir: Option<PathBuf>,
    disk_limit: Option<usize>,
    write_back: Option<WriteBack>,
    compression: Option<Compression>,
    spill_on_demand: Option<bool>,
    stats_level: Option<StatsLevel>,
    patience: Duration,
    is_interrupted: Option<fn() -> bool>,
}

impl ManagerBuilder {
    pub(super) fn new(context: &Arc<CudaContext>) -> Self {
        Self {
            context: context.clone(),
            budget: None,
            memory: None,
            policy: Policy::default(),
            switch: None,
            trace: None,
            resources: Resources::default(),
            host_limit: None,
            spill_dir: None,
            disk_limit: None,
            write_back: None,
            compression: None,
            spill_on_demand: None,
            stats_level: None,
            patience: Duration::from_secs(30),
            is_interrupted: None,
        }
    }

    /// The most device memory that columns may take, in place of `CUDF_SPILL_DEVICE_LIMIT`.
    /// With neither, it is [`Device::default_budget`].
    pub fn budget(self, bytes: usize) -> Self {
        Self { budget: Some(bytes), ..self }
    }

    /// The most host memory for spilled data, in place of `PREFETCH_HOST_LIMIT`. It is at least
    /// 64 KiB. With neither, it is half of what is free, within the cgroup's limit.
    pub fn host_limit(self, bytes: usize) -> Self {
        Self { host_limit: Some(bytes), ..self }
    }

    /// The folder for the spill file, in place of `PREFETCH_SPILL_DIR`. With neither, it is
    /// `/var/tmp`, unless that is in RAM.
    pub fn spill_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { spill_dir: Some(folder.into()), ..self }
    }

    /// The most that the spill file may hold, in place of `PREFETCH_DISK_LIMIT`; 0 for no disk
    /// tier. With neither, it is three quarters of the disk's free space.
    pub fn disk_limit(self, bytes: usize) -> Self {
        Self { disk_limit: Some(bytes), ..self }
    }

    /// When to copy changed data to the host, in place of `PREFETCH_WRITE_BACK`.
    pub fn write_back(self, policy: WriteBack) -> Self {
        Self { write_back: Some(policy), ..self }
    }

    /// Whether to compress what is evicted, in place of `PREFETCH_COMPRESSION`.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// Whether to spill and retry when the GPU has less memory than the budget, in place of
    /// `CUDF_SPILL_ON_DEMAND`.
    pub fn spill_on_demand(self, on: bool) -> Self {
        Self { spill_on_demand: Some(on), ..self }
    }

    /// What [`Manager::stats`] has besides bytes, in place of `CUDF_SPILL_STATS`.
    pub fn stats_level(self, level: StatsLevel) -> Self {
        Self { stats_level: Some(level), ..self }
    }

    /// How long a launch waits for room that another thread's guard, spill lock or reservation
    /// holds, before it fails. The default is 30 seconds.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Has such a wait call `is_interrupted` many times a second, on its own thread and with no lock
    /// held. True ends it as if its [patience](Self::patience) had run out.
    pub fn interrupt(self, is_interrupted: fn() -> bool) -> Self {
        Self { is_interrupted: Some(is_interrupted), ..self }
    }

    /// The kind of memory, in place of `PREFETCH_MEMORY`.
    pub fn memory(self, memory: Memory) -> Self {
        Self { memory: Some(memory), ..self }
    }

    /// Allocates through `resource`, in place of the default or an earlier one of its
    /// [`Kind`](crate::resource::Kind).
    ///
    /// - A `Device` one supplies the resident data of `spill` and `device` memory.
    /// - A `Pinned` one supplies the slabs of `spill` memory's host tier.
    /// - A `Managed` one supplies every buffer, and implies [`Memory::Managed`].
    ///
    /// While the manager is calling it, its own calls to the manager fail, and a column that it drops
    /// is freed by the next call. A panic in its `allocate` becomes
    /// [`Error::ResourcePanicked`](crate::Error::ResourcePanicked). After one in its `free`, the
    /// manager forgets that memory.
    pub fn resource(mut self, resource: impl Resource + 'static) -> Self {
        self.resources.insert(Arc::new(resource));
        self
    }

    /// How to choose what to evict.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Which hints to give, whatever `CUDF_PREFETCH` and [`Switch::current`] say.
    pub fn switch(self, switch: Switch) -> Self {
        Self { switch: Some(switch), ..self }
    }

    /// A file to write a [trace](crate::trace) to, in place of `PREFETCH_TRACE`.
    pub fn trace(self, path: impl Into<PathBuf>) -> Self {
        Self { trace: Some(path.into()), ..self }
    }

    /// Builds the manager, which takes no memory until it has columns.
    ///
    /// # Errors
    /// If a setting is not valid, the trace or a spill file in a named folder cannot be created,
    /// or the driver fails;
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for a resource that the kind of memory has no use for; and
    /// [`Unsupported`](crate::Error::Unsupported) for managed memory on a GPU that cannot prefetch it, or on any real
    /// one while `PREFETCH_ALLOW_MANAGED` is off.
    pub fn build(self) -> Result<Manager> {
        let (settings, device) = (Settings::from_env()?, Device::query(&self.context)?);
        let memory = self.resources.choose_memory(self.memory, settings.memory())?;
        let budget = match self
            .budget
            .or(settings.budget().map(|limit| limit.resolve(device.total_bytes)))
        {
            Some(budget) => budget,
            None => {
                backend::release_unused_memory(&self.context);
                Device::query(&self.context)?.default_budget()
            }
        };
        let compression = match memory {
            Memory::Spill => self.compression.unwrap_or(settings.compression()).under(self.policy),
            Memory::Managed | Memory::Device => Compression::Off,
        };
        let setup = Setup {
            device: device.name,
            modelled: device.simulated,
            memory: memory.to_string(),
            policy: self.policy.to_string(),
            budget,
            granule: memory.granule(),
        };
        let recorder = self.recorder(settings, &setup)?;
        let (owner, stats_level) =
            (Owner::new(), self.stats_level.unwrap_or(settings.stats_level()));
        let (backend, properties) = backend::build(Options {
            context: self.context.clone(),
            owner,
            memory,
            budget,
            compression,
            resources: self.resources,
            recorder: recorder.clone(),
            is_integrated: device.integrated,
            forbids_allocation_hints: self.switch.is_some_and(|switch| !switch.has(Key::Allocate)),
            spill_on_demand: self.spill_on_demand.unwrap_or(settings.spill_on_demand()),
            times_transfers: stats_level != StatsLevel::Off,
            host_limit: self.host_limit.map(Size::Bytes).or(settings.host_limit()),
            spill_dir: self.spill_dir.or(settings.spill_dir().map(PathBuf::from)),
            disk_limit: self.disk_limit.map(Size::Bytes).or(settings.disk_limit()),
            patience: self.patience,
        })?;

        let mut planner =
            Planner::new(budget, memory.granule(), self.policy).with_compression(compression);
        if !properties.has_fixed_addresses() {
            planner = planner.with_write_back(self.write_back.unwrap_or(settings.write_back()));
        }
        let shared = Shared {
            context: self.context,
            owner,
            properties,
            policy: self.policy,
            compression,
            patience: self.patience,
            is_interrupted: self.is_interrupted,
            stats_level,
            switch: OwnSwitch(self.switch),
            audit: Audit::new(settings.audit()),
            own_stream: OnceCell::new(),
            captures: Mutex::default(),
            recorder,
            state: Mutex::new(State::new(planner, backend)),
            room: Default::default(),
            dropped: Default::default(),
            has_dropped: false.into(),
        };
        shared.declare_budget(budget);
        Ok(Manager(Arc::new(shared)))
    }

    fn recorder(&self, settings: &Settings, setup: &Setup) -> Result<Option<Arc<Recorder>>> {
        /// Every manager of the process adds to the one file that the environment names.
        static SHARED_TRACE: OnceCell<Arc<parking_lot::Mutex<TraceFile>>> = OnceCell::new();
        let file = match (&self.trace, settings.trace()) {
            (Some(path), _) => TraceFile::create(path)?,
            (None, Some(path)) => SHARED_TRACE.get_or_try_init(|| TraceFile::create(path))?.clone(),
            (None, None) => return Ok(None),
        };
        Recorder::new(file, &self.context, setup).map(Some)
    }
}
