//! The builder that `#[prefetch]` puts in place of cudarc's.
//!
//! It only stores borrows, and all the work happens inside `launch`. So a stored builder, or one in
//! a loop, pins nothing until its kernel is queued and nothing after.

pub(crate) mod arg;
mod pointers;
mod signature;
mod slots;
mod table;
mod unannotated;
mod watch;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use cudarc::driver::sys::{CUdeviceptr, CUevent_flags};
use cudarc::driver::{CudaEvent, CudaFunction, CudaStream, LaunchConfig, SyncOnDrop, result};
use smallvec::SmallVec;

use self::arg::Arg;
pub use self::arg::KernelArg;
pub use self::pointers::{Pointers, PointersGuard};
use self::slots::{INLINE, Slot, Slots};
use crate::column::Uses;
use crate::driver::simulator;
use crate::manager::Pin;
use crate::order::StreamRef;
use crate::planner::{Access, Use};
use crate::settings::Key;
use crate::{Error, Result, driver, telemetry};

/// Gives streams the launch that `#[prefetch]` expands to.
///
/// An `Arc<CudaStream>` is the cheaper receiver: a bare `&CudaStream` cannot be kept, so it costs
/// an event for each launch.
pub trait PrefetchLaunch: private::Sealed {
    /// Starts a launch that takes columns. `site` names it in errors and traces.
    fn prefetch_launch<'a>(&'a self, site: &'static str, function: &'a CudaFunction) -> Launch<'a>;
}

mod private {
    pub trait Sealed {}
    impl Sealed for super::Arc<super::CudaStream> {}
    impl Sealed for super::CudaStream {}
}

impl PrefetchLaunch for Arc<CudaStream> {
    #[inline]
    fn prefetch_launch<'a>(&'a self, site: &'static str, function: &'a CudaFunction) -> Launch<'a> {
        Launch::new(StreamRef::of(self), site, function)
    }
}

impl PrefetchLaunch for CudaStream {
    #[inline]
    fn prefetch_launch<'a>(&'a self, site: &'static str, function: &'a CudaFunction) -> Launch<'a> {
        Launch::new(StreamRef::Borrowed(self), site, function)
    }
}

/// A kernel launch that takes columns, with the methods of cudarc's `LaunchArgs`.
pub struct Launch<'a> {
    stream: StreamRef<'a>,
    site: &'static str,
    function: &'a CudaFunction,
    slots: Slots<'a>,
    timing: Option<CUevent_flags>,
    key: Key,
}

/// The events around a kernel, if [`Launch::record_kernel_launch`] asked for them.
type Timing = Option<(CudaEvent, CudaEvent)>;

impl<'a> Launch<'a> {
    #[inline]
    fn new(stream: StreamRef<'a>, site: &'static str, function: &'a CudaFunction) -> Self {
        Self { stream, site, function, slots: Slots::default(), timing: None, key: Key::Launch }
    }

    /// Makes its prefetches answer to `key`, in place of [`Key::Launch`].
    #[must_use]
    pub fn with_key(self, key: Key) -> Self {
        Self { key, ..self }
    }

    /// Adds an argument. A column or view gives the kernel one pointer, to its data; its validity,
    /// offsets and children are arguments of their own. An empty one gives a null pointer.
    #[inline]
    pub fn arg<K>(&mut self, argument: impl KernelArg<'a, K>) -> &mut Self {
        self.slots.push(argument.into_arg());
        self
    }

    /// Makes the launch return events that are recorded just before and after the kernel.
    pub fn record_kernel_launch(&mut self, flags: CUevent_flags) -> &mut Self {
        self.timing = Some(flags);
        self
    }

    /// Brings the columns to the device, and queues the kernel after them.
    ///
    /// # Errors
    /// If the columns do not fit the budget together, or belong to two managers; if the stream is
    /// capturing a graph other than by [`Manager::capture`](crate::Manager::capture); if the simulator or the audit finds that
    /// the arguments do not match the kernel in count or size; or if the driver fails. The columns
    /// then hold what they held. Only in managed memory, if the driver fails a launch whose shape is
    /// valid, a write-only view's values are unspecified. [`Error::Audit`] comes after the kernel.
    ///
    /// # Safety
    /// As for cudarc's launch: the arguments must match the kernel, which must keep within them and
    /// leave valid values. A write to what it was given by `&` is kept, but as in cudarc it is not ordered
    /// against reads on other streams.
    #[track_caller]
    pub unsafe fn launch(&mut self, config: LaunchConfig) -> Result<Timing> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.run(config, false) }
    }

    /// As [`launch`](Self::launch), for a kernel whose blocks cooperate.
    ///
    /// # Errors
    /// As for [`launch`](Self::launch).
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    #[track_caller]
    pub unsafe fn launch_cooperative(&mut self, config: LaunchConfig) -> Result<Timing> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.run(config, true) }
    }

    /// A range that is opened only in a branch of its own costs other launches nothing to close.
    #[inline]
    #[track_caller]
    unsafe fn run(&mut self, config: LaunchConfig, is_cooperative: bool) -> Result<Timing> {
        if telemetry::may_be_profiled() {
            let _range = telemetry::launch(self.site);
            // SAFETY: the caller's promise is the same.
            return unsafe { self.queue(config, is_cooperative) };
        }
        // SAFETY: as above.
        unsafe { self.queue(config, is_cooperative) }
    }

    #[track_caller]
    unsafe fn queue(&mut self, config: LaunchConfig, is_cooperative: bool) -> Result<Timing> {
        let stream = self.stream.get();
        let mut uses = Uses::default();
        let mut has_tables = false;
        // Dropping these, after the launch, is what records the slices' events.
        let mut records = SmallVec::<[SyncOnDrop<'_>; 8]>::new();
        for Slot { arg, pointer, pin } in self.slots.iter_mut() {
            match *arg {
                Arg::Null | Arg::Value(..) => {}
                Arg::Column(region, access) => {
                    *pin = uses.list.len();
                    uses.add(self.site, region, access)?;
                }
                Arg::Table(pointers) => {
                    (*pin, has_tables) = (uses.list.len(), true);
                    pointers.list(self.site, &mut uses, stream)?;
                }
                Arg::Slice(slice, take) => {
                    // SAFETY: the two were made together, from a borrow that outlives this call.
                    let taken = unsafe { take(slice, stream) };
                    *pointer = taken.0;
                    records.push(taken.1);
                }
            }
        }

        let (site, target, key) = (self.site, self.stream, self.key);
        let audited = uses.manager.filter(|manager| manager.audit().is_on());
        // Taken before the pins, under which the manager's lock may not be.
        let mut labels = None;
        if audited.is_some() || simulator::is_present() {
            self.check_arguments(audited.is_some())?;
            let simulated = uses.manager.filter(|_| simulator::is_present());
            labels =
                simulated.map(|manager| manager.labels(uses.list.iter().copied())).transpose()?;
        }
        if uses.manager.is_some_and(|manager| manager.properties().moves_are_hints()) {
            self.spare_if_refused(&mut uses.list, config, is_cooperative);
        }
        let (mut events, mut finding, location) = (None, Ok(None), Location::caller());
        let call =
            if is_cooperative { result::launch_cooperative_kernel } else { result::launch_kernel };
        let mut queue = |pins: &[Pin]| {
            let _structs = if has_tables { self.write_tables(pins)? } else { Vec::new() };
            // The audit takes the simulator's place, except in a capture, where it cannot wait.
            let mut watch = None;
            if let Some(manager) = audited
                && !driver::is_capturing(stream)?
            {
                let will_launch =
                    driver::would_launch(stream.context(), self.function, config, is_cooperative);
                watch = Some((manager, self.watch(manager, pins, will_launch)?));
            }
            let time = |flags| stream.record_event(Some(flags));
            let start = self.timing.map(time).transpose()?;
            if let (None, Some(labels)) = (&watch, &labels) {
                self.declare_views(pins, labels);
            }
            let mut params = SmallVec::<[_; INLINE]>::new();
            for slot in self.slots.iter_mut() {
                params.push(slot.resolve(pins));
            }
            let LaunchConfig { grid_dim, block_dim, shared_mem_bytes } = config;
            let (function, handle) = (self.function.cu_function(), stream.cu_stream());
            // SAFETY: every column is pinned and ordered, and the caller vouches for the kernel.
            unsafe { call(function, grid_dim, block_dim, shared_mem_bytes, handle, &mut params) }?;
            // The kernel is queued, so its writes must be noted whatever happens from here on.
            if let (Some(start), Some(flags)) = (start, self.timing) {
                events = Some(time(flags).map(|end| (start, end)));
            }
            if let Some((manager, watch)) = watch {
                finding = watch.finding(self, manager, pins, location);
            }
            Ok(())
        };
        if let Some(manager) = uses.manager {
            manager.with_last_uses(site, key, (&uses.list, &uses.dead), target, queue)?;
        } else {
            stream.context().bind_to_thread()?;
            queue(&[])?;
        }
        if let Some((manager, finding)) = audited.zip(finding?) {
            manager.audit().report(finding.clone());
            return Err(Error::Audit(finding));
        }
        Ok(events.transpose()?)
    }

    /// Puts each table of pointers where the kernel will find it. Returns those that go by value.
    #[inline(never)]
    fn write_tables(&mut self, pins: &[Pin]) -> Result<Vec<Vec<u8>>> {
        let (stream, mut structs) = (self.stream.get(), Vec::new());
        for Slot { arg, pointer, pin } in self.slots.iter_mut() {
            let Arg::Table(pointers) = arg else { continue };
            if pointers.needs_table() {
                *pointer = pointers.upload(&pins[*pin..], stream)?;
            } else if let (bytes, _) = pointers.resolve(&pins[*pin..])
                && !bytes.is_empty()
            {
                *pointer = bytes.as_ptr() as CUdeviceptr;
                structs.push(bytes);
            }
        }
        Ok(structs)
    }

    /// The old values of a write-only view in managed memory are discarded before its kernel is
    /// queued. For a launch that the driver is going to refuse, they must not be.
    #[inline(never)]
    fn spare_if_refused(&self, uses: &mut [Use], config: LaunchConfig, is_cooperative: bool) {
        let mut write_only =
            uses.iter_mut().filter(|used| used.access == Access::Overwrite).peekable();
        let context = self.stream.get().context();
        if write_only.peek().is_some()
            && !driver::would_launch(context, self.function, config, is_cooperative)
        {
            write_only.for_each(|used| used.access = Access::Write);
        }
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("site", &self.site).field("args", &self.slots.len()).finish()
    }
}
