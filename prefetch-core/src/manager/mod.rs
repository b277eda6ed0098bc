//! The manager: one budget on one GPU, shared by all of its columns, streams and threads.
//!
//! It knows bytes, not columns, and no kind of memory: the planner decides each move, and a back end
//! makes it. [`call`] has the course of a launch, and [`locked`] the rules of the lock.

mod allocation;
mod audit;
mod budget;
mod builder;
mod call;
mod default;
mod fingerprint;
mod first_contents;
mod graph;
mod hold;
mod holders;
mod locked;
mod pin;
mod raw;
mod repeat;
mod spill_lock;
mod state;
#[cfg(test)]
mod tests;
mod tiers;
mod wait;
mod watch;

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaStream};
use once_cell::sync::OnceCell;

pub(crate) use self::allocation::Allocation;
use self::audit::Audit;
pub use self::budget::Reservation;
pub use self::builder::ManagerBuilder;
use self::call::Call;
pub(crate) use self::fingerprint::Fingerprint;
pub use self::first_contents::count_upload;
use self::graph::Captured;
pub use self::graph::Graph;
pub(crate) use self::hold::{Caller, Hold};
use self::locked::Locked;
pub(crate) use self::pin::Pin;
pub use self::spill_lock::SpillLock;
use self::state::State;
pub use self::tiers::BufferInfo;
use self::wait::Wait;
use crate::backend::{Backend, Deferred, Hint, Properties, Stall};
use crate::label::Label;
use crate::order::StreamRef;
use crate::owner::Owner;
use crate::planner::{PerUse, Planner, Refusal, Use};
use crate::resource::record_failure;
use crate::settings::OwnSwitch;
use crate::sync::{Condvar, Mutex};
use crate::trace::{Recorder, Started};
use crate::{Compression, Error, Key, Memory, Policy, Result, StatsLevel, driver};

/// The name of a launch site, or of the call that stands in for one.
pub(crate) type Site = &'static str;

/// Keeps columns within a budget of device memory, and has each there when a kernel needs it.
///
/// A clone is another handle to the same manager, which lives as long as any of its columns.
///
/// It cannot be used in a forked child, or by its own resource or a `tracing` subscriber while it is
/// calling them. A call then returns an error, or panics if it has none to return. Dropping is safe.
///
/// Launches and guards move what they need. To move data ahead of them:
///
/// | call | does | holds it there |
/// | --- | --- | --- |
/// | [`will_need`](Self::will_need) | loads what there is room for | until its next use, if it can |
/// | [`keep_resident`](Self::keep_resident) | the same | until a launch cannot fit otherwise |
/// | [`hint::prefetch`](crate::hint::prefetch) | moves what fits, in the order of your stream | no |
/// | [`move_to`](Self::move_to) | moves all of it to any tier, or fails | no |
/// | [`spill_lock`](Self::spill_lock) | loads all of it, or fails | while the lock lives |
///
/// # Examples
/// ```
/// use prefetch_core::{Column, Manager, Result};
///
/// # let sim = prefetch_sim::Simulator::new().unwrap();
/// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
/// let manager = Manager::builder(&ctx).budget(1 << 20).build()?;
/// let make = |_| Column::<u8>::zeros(&manager, &stream, 512 << 10);
/// let _columns = (0..4).map(make).collect::<Result<Vec<_>>>()?;
/// assert_eq!(manager.stats().peak_device_bytes, 1 << 20);
/// # sim.check().unwrap();
/// # Ok::<(), prefetch_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Manager(Arc<Shared>);

struct Shared {
    context: Arc<CudaContext>,
    owner: Owner,
    properties: Properties,
    policy: Policy,
    compression: Compression,
    patience: Duration,
    is_interrupted: Option<fn() -> bool>,
    stats_level: StatsLevel,
    switch: OwnSwitch,
    audit: Audit,
    /// For calls that are given no stream that they can use.
    own_stream: OnceCell<Arc<CudaStream>>,
    /// The captures in progress, by the handle of their stream.
    captures: Mutex<HashMap<usize, Captured>>,
    recorder: Option<Arc<Recorder>>,
    state: Mutex<State>,
    /// Signalled when something is unpinned.
    room: Condvar,
    /// What was dropped in a callback, and is ended by whoever takes the lock next.
    dropped: parking_lot::Mutex<VecDeque<Cleanup>>,
    has_dropped: AtomicBool,
}

type Cleanup = Box<dyn FnOnce(&mut Locked<'_>) -> Deferred<'static> + Send>;

impl Shared {
    #[inline]
    fn lock(&self) -> Locked<'_> {
        let mut state = Locked::new(self);
        if self.has_dropped.load(Relaxed) {
            self.clean_up(&mut state);
        }
        state
    }

    #[cold]
    fn clean_up(&self, state: &mut Locked<'_>) {
        let next = || {
            let mut dropped = self.dropped.lock();
            self.has_dropped.store(dropped.len() > 1, Relaxed);
            dropped.pop_front()
        };
        for cleanup in std::iter::from_fn(next) {
            let rest = cleanup(state);
            record_failure(&self.context, state.run(rest));
        }
    }

    #[inline]
    fn hint(&self, site: Site, key: Key) -> Hint {
        Hint { site, key, is_on: self.switch.has(key), is_logged: self.switch.has(Key::Debug) }
    }

    /// Lets the simulator warn of a budget that its driver would not keep to.
    fn declare_budget(&self, bytes: usize) {
        if self.properties.moves_are_hints() {
            driver::simulator::declare_budget(&self.context, bytes);
        }
    }

    #[inline]
    fn take_traced_launch(&self) -> Option<Arc<Started>> {
        self.recorder.as_ref()?.take_launch()
    }

    #[inline]
    fn end_traced_launch(&self, started: Option<Arc<Started>>, stream: &CudaStream) {
        if let Some((recorder, started)) = self.recorder.as_ref().zip(started) {
            recorder.end(started, stream);
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if *self.has_dropped.get_mut() {
            drop(self.lock());
        }
    }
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
        self.lock().planner.budget()
    }

    /// The kind of memory that its columns live in.
    pub fn memory(&self) -> Memory {
        self.0.properties.memory
    }

    /// How it chooses what to evict.
    pub fn policy(&self) -> Policy {
        self.0.policy
    }

    /// Whether it compresses what it evicts. That takes `spill` memory, and a policy other than `lru`.
    pub fn compression(&self) -> Compression {
        self.0.compression
    }

    /// How many rows of `row_bytes` each make a good chunk for this budget: a power of two.
    ///
    /// A scan streams through a few chunks of room, which is lost to resident data, so a chunk is
    /// at most 1/256 of a large budget. A row of over 8 bytes is taken to be several columns, which
    /// are each copied on their own, and small copies are slow: those get 1/96. Chunks also cost
    /// launches, so they are at least 1 MiB as long as eight of those fit. With compression, the GPU
    /// restores several columns faster than the host can ask for them, unless they have about 128 MiB.
    /// So they get that, up to 1/16 of the budget.
    pub fn chunk_rows(&self, row_bytes: usize) -> usize {
        let budget = self.budget();
        let share = match (row_bytes, self.compression()) {
            (..=8, _) => budget / 256,
            (_, Compression::Off) => budget / 96,
            (_, Compression::Auto) => (budget / 96).max((budget / 16).min(128 << 20)),
        };
        let bytes = share.max(1 << 20).min(budget / 8);
        1 << (bytes / row_bytes.max(1)).max(1).ilog2()
    }

    /// Waits for the work that its [trace](crate::trace) has no times for yet, and writes those. Dropping
    /// the manager does the same.
    ///
    /// # Errors
    /// If it cannot be used here, as in a forked child.
    pub fn flush_trace(&self) -> Result<()> {
        self.0.owner.check()?;
        if let Some(recorder) = &self.0.recorder {
            recorder.flush();
        }
        Ok(())
    }

    /// What new columns can take of the device with nothing evicted for them.
    pub(crate) fn spare_room(&self) -> Result<usize> {
        Ok(self.try_lock()?.planner.spare_room())
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(crate) fn properties(&self) -> &Properties {
        &self.0.properties
    }

    /// Whether its switch has `key`.
    pub(crate) fn has_key(&self, key: Key) -> bool {
        self.0.switch.has(key)
    }

    /// The label of the buffer of each use.
    pub(crate) fn labels(&self, uses: impl Iterator<Item = Use>) -> Result<PerUse<Arc<Label>>> {
        self.0.owner.check()?;
        let state = self.lock();
        Ok(uses.map(|used| state.label(used.buffer).clone()).collect())
    }

    /// Runs `work`, which queues something on `stream` that makes `uses`, with all of them in place.
    #[inline]
    pub(crate) fn with_pinned(
        &self,
        site: Site,
        key: Key,
        uses: &[Use],
        stream: StreamRef<'_>,
        work: impl FnOnce(&[Pin]) -> Result<()>,
    ) -> Result<()> {
        self.with_last_uses(site, key, (uses, &[]), stream, work)
    }

    /// The same, for work after which the `dead` bytes among them are discarded.
    #[inline]
    pub(crate) fn with_last_uses(
        &self,
        site: Site,
        key: Key,
        (uses, dead): (&[Use], &[Use]),
        stream: StreamRef<'_>,
        work: impl FnOnce(&[Pin]) -> Result<()>,
    ) -> Result<()> {
        if let Err(error) = self.enter(site, stream.get()) {
            return work(&self.captured_pins(site, uses, stream.get()).unwrap_or(Err(error))?);
        }
        let mut pins = repeat::Pins::new();
        if dead.is_empty()
            && let Some(_queueing) = repeat::pin(self, uses, stream, &mut pins)
        {
            return work(&pins);
        }
        let mut call = Call::entered(self, site, key, stream)?;
        call.dead = dead;
        call.run(uses, work)
    }

    /// Makes moves that may have to wait for room, and then calls `then` under the same lock.
    fn with_room<T, R>(
        &self,
        site: Site,
        timeout: Option<Duration>,
        moves: impl FnMut(&mut Planner, &mut dyn Backend) -> Result<T, Refusal<Stall>>,
        then: impl FnOnce(&mut State, T) -> Result<R>,
    ) -> Result<R> {
        let mut state = self.try_lock()?;
        let made =
            Wait::new(site, timeout).run(&mut state, moves).and_then(|done| then(&mut state, done));
        state.wake();
        let ended = state.end_batch(site, Key::Explicit);
        // Dropping what was made takes the lock.
        drop(state);
        ended.and(made)
    }

    /// Makes the context current, and takes the lock.
    pub(crate) fn try_lock(&self) -> Result<Locked<'_>> {
        self.0.owner.check()?;
        self.0.context.bind_to_thread()?;
        Ok(self.0.lock())
    }

    #[inline]
    fn lock(&self) -> Locked<'_> {
        self.0.owner.check().unwrap_or_else(|error| panic!("{error}"));
        self.0.lock()
    }

    /// Ends something of this manager's that is being dropped. A forked child leaves it alone.
    pub(crate) fn on_drop(
        &self,
        cleanup: impl FnOnce(&mut Locked<'_>) -> Deferred<'static> + Send + 'static,
    ) {
        let shared = &*self.0;
        if shared.owner.is_forked() {
            return;
        }
        if shared.owner.is_in_callback() {
            let mut dropped = shared.dropped.lock();
            dropped.push_back(Box::new(cleanup));
            return shared.has_dropped.store(true, Relaxed);
        }
        let rest = cleanup(&mut shared.lock());
        record_failure(&shared.context, rest.run());
    }

    pub(crate) fn own_stream(&self) -> Result<&Arc<CudaStream>> {
        Ok(self.0.own_stream.get_or_try_init(|| self.0.context.new_stream())?)
    }

    /// Checks that work of ours can go on `stream`, and makes the context current.
    fn enter(&self, site: Site, stream: &CudaStream) -> Result<()> {
        self.0.owner.check()?;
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
                "`{site}` cannot be captured in this graph, which would keep addresses that columns \
                 may leave; `Manager::capture` takes launches and guards, and pins their columns"
            )));
        }
        Ok(())
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        if self.0.owner.is_forked() {
            // Its threads and its CUDA handles are the parent's.
            std::mem::forget(self.0.clone());
        }
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Manager");
        fields.field("memory", &self.memory());
        if self.0.owner.check().is_ok() {
            fields.field("budget", &self.budget());
        }
        fields.field("policy", &self.0.policy).finish_non_exhaustive()
    }
}
