//! Settles a manager's settings: the builder's, then the environment's, then the defaults.

use std::path::PathBuf;
use std::sync::Arc;

use cudarc::driver::CudaContext;
use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex};

use super::audit::Audit;
use super::{Manager, Shared, State};
use crate::backend::{Resources, Store};
use crate::planner::Planner;
use crate::resource::{Kind, Managed, Resource, page_bytes};
use crate::settings::OwnSwitch;
use crate::trace::record::{Recorder, TraceFile};
use crate::{Device, Error, Key, Memory, Policy, Result, Settings, Switch};

/// What the driver's pool aligns and pads allocations to, which the budget must count.
const GRANULE: usize = 512;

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
}

impl ManagerBuilder {
    pub(super) fn new(context: &Arc<CudaContext>) -> Self {
        let (context, policy) = (context.clone(), Policy::default());
        Self {
            context,
            budget: None,
            memory: None,
            policy,
            switch: None,
            trace: None,
            resources: Resources::default(),
        }
    }

    /// The most device memory that columns may take, in place of `CUDF_SPILL_DEVICE_LIMIT`.
    /// With neither, it is [`Device::default_budget`].
    pub fn budget(self, bytes: usize) -> Self {
        Self { budget: Some(bytes), ..self }
    }

    /// The kind of memory, in place of `PREFETCH_MEMORY`.
    pub fn memory(self, memory: Memory) -> Self {
        Self { memory: Some(memory), ..self }
    }

    /// Allocates through `resource`, in place of the default or an earlier one of its [`Kind`].
    ///
    /// - [`Kind::Device`] supplies the resident data of `spill` and `device` memory. It is called
    ///   under the manager's lock, so it must not use the manager or drop a column of it: that
    ///   would deadlock.
    /// - [`Kind::Pinned`] supplies the slabs of `spill` memory's host tier.
    /// - [`Kind::Managed`] supplies every buffer, and implies [`Memory::Managed`].
    pub fn resource(mut self, resource: impl Resource + 'static) -> Self {
        let slot = match resource.kind() {
            Kind::Device => &mut self.resources.device,
            Kind::Managed => &mut self.resources.managed,
            Kind::Pinned => &mut self.resources.pinned,
        };
        *slot = Some(Arc::new(resource));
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
    /// If a setting is not valid, the trace cannot be created, or the driver fails;
    /// [`Error::InvalidArgument`] for a resource that the kind of memory has no use for; and
    /// [`Error::Unsupported`] for managed memory on a GPU that cannot prefetch it, or on any real
    /// one while `PREFETCH_ALLOW_MANAGED` is off.
    pub fn build(mut self) -> Result<Manager> {
        let settings = Settings::from_env()?;
        let device = Device::query(&self.context)?;
        let memory = self.settle_memory(settings.memory())?;
        let limit = settings.device_limit().map(|limit| limit.resolve(device.total_bytes));
        let budget = self.budget.or(limit).unwrap_or_else(|| device.default_budget());

        /// Every manager of the process adds to the one file that the environment names.
        static SHARED_TRACE: OnceCell<Arc<Mutex<TraceFile>>> = OnceCell::new();
        let trace = match (&self.trace, settings.trace()) {
            (Some(path), _) => Some(TraceFile::create(path)?),
            (None, Some(path)) => {
                Some(SHARED_TRACE.get_or_try_init(|| TraceFile::create(path))?.clone())
            }
            (None, None) => None,
        };

        let forbids_hints = self.switch.is_some_and(|switch| !switch.has(Key::Allocate));
        if memory == Memory::Managed && forbids_hints && self.resources.managed.is_none() {
            // The default pool gives hints of its own, and knows only the process's switch.
            self.resources.managed = Some(Arc::new(Managed::new(&self.context)?));
        }
        let (store, homes) = Store::new(&self.context, memory, budget, self.resources)?;
        // The driver moves managed memory by pages, and a budget that counted less would overfill it.
        let granule = if memory == Memory::Managed { page_bytes() } else { GRANULE };
        let planner = Planner::new(budget, granule, self.policy);
        let state = State { planner, store, fences: <_>::default(), holders: <_>::default() };
        Ok(Manager(Arc::new(Shared {
            context: self.context,
            memory,
            policy: self.policy,
            budget,
            switch: OwnSwitch(self.switch),
            audit: Audit::new(settings.audit()),
            accessor_stream: OnceCell::new(),
            homes,
            recorder: trace.map(Recorder::new),
            state: Mutex::new(state),
            room: Condvar::new(),
        })))
    }

    /// The kind of memory that was named, or else the one that the resources imply.
    fn settle_memory(&self, from_env: Memory) -> Result<Memory> {
        let Resources { device, managed, pinned } = &self.resources;
        let unused = |memory| {
            [
                (managed, memory == Memory::Managed),
                (device, memory != Memory::Managed),
                (pinned, memory == Memory::Spill),
            ]
            .into_iter()
            .find_map(|(resource, used)| Some(resource.as_ref().filter(|_| !used)?.kind()))
        };
        let memory = match self.memory {
            Some(named) => named,
            None if managed.is_some() => Memory::Managed,
            None if unused(from_env).is_some() => Memory::Spill,
            None => from_env,
        };
        let Some(kind) = unused(memory) else { return Ok(memory) };
        Err(Error::InvalidArgument(format!(
            "the manager was given a {kind} resource, but its memory is `{memory}`, which has no \
             use for one; `spill` takes device and pinned host resources, `device` a device one, \
             and `managed` a managed one"
        )))
    }
}
