//! The pins of a guard, which last for as long as the user likes, on any streams.
//!
//! A guard may be forgotten, so all that must not be lost is noted when it is made: its writes,
//! and the streams that it may still be using. Dropping it only narrows those down, and unpins.

use std::panic::Location;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, SyncOnDrop};
use once_cell::sync::OnceCell;
use smallvec::SmallVec;

use super::call::Call;
use super::holders::{HolderId, Purpose};
use super::state::State;
use super::watch::GuardWatch;
use super::{Allocation, Manager, Pin, Site};
use crate::backend::Deferred;
use crate::order::{Fence, StreamRef, Waits};
use crate::planner::{Access, Use};
use crate::trace::Started;
use crate::{Error, Key, Result, driver};

const SITE: &str = "data_prefetch";

/// Who takes a hold, and what is done on the way.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub site: Site,
    pub key: Key,
    pub looks_ahead: bool,
    /// Whether the simulator and the audit hold its kernels to their access.
    pub is_watched: bool,
    /// Whether its stream waits for earlier readers too, which may have written.
    pub follows_readers: bool,
}

impl Caller {
    pub const GUARD: Self = Self {
        site: SITE,
        key: Key::Explicit,
        looks_ahead: true,
        is_watched: true,
        follows_readers: false,
    };
}

/// It has no handle to its manager, which a forgotten guard would leak: see [`release`](Self::release).
#[must_use]
pub(crate) struct Hold {
    id: HolderId,
    pins: SmallVec<[Pin; 1]>,
    /// The bytes to discard when it ends.
    pub dead: Vec<Use>,
    stream: Arc<CudaStream>,
    /// Open on `stream`, unless that is one that we cannot keep.
    own: Option<Arc<Fence>>,
    /// For the first other stream that takes the pointer. cudarc records its event after each use.
    other: OnceCell<Arc<Fence>>,
    /// The first hold of a call has the call's entry in the trace, which lasts as long as it does.
    traced: Option<Arc<Started>>,
    watch: Option<Box<GuardWatch>>,
}

impl Hold {
    /// Pins all of `uses` or none, as one hold for each of `counts`, which add up to them.
    #[track_caller]
    pub fn take(
        manager: &Manager,
        uses: &[Use],
        counts: &[usize],
        stream: &Arc<CudaStream>,
    ) -> Result<Vec<Self>> {
        Self::take_for(Caller::GUARD, manager, uses, counts, stream)
    }

    #[track_caller]
    pub fn take_for(
        caller: Caller,
        manager: &Manager,
        uses: &[Use],
        counts: &[usize],
        stream: &Arc<CudaStream>,
    ) -> Result<Vec<Self>> {
        let mut call = match Call::new(manager, caller.site, caller.key, StreamRef::of(stream)) {
            Ok(call) => call,
            Err(error) => {
                manager.captured_pins(caller.site, uses, stream).unwrap_or(Err(error))?;
                // The guard may outlive the capture and the graph, so it is as any other.
                return Self::take_for(caller, manager, uses, counts, manager.own_stream()?);
            }
        };
        call.is_held = true;
        let mut state = call.acquire(uses)?;
        if caller.follows_readers
            && let Err(error) = call.follow_readers(&mut state)
        {
            drop(state);
            return call.end(Err(error.into()), false).map(|()| Vec::new());
        }
        let is_kept = matches!(call.stream, StreamRef::Shared(_));
        let prefetched = call.prepare(state).and_then(|()| {
            // A stream that cannot be kept gets no open fence, so its prefetch needs one of its own.
            let needs_fence = !is_kept && manager.properties().moves_are_hints();
            Ok(needs_fence.then(|| stream.record_event(None)).transpose()?)
        });
        let prefetched = match prefetched {
            Ok(event) => event,
            Err(error) => return call.end(Err(error), false).map(|()| Vec::new()),
        };

        let mut state = manager.lock();
        if caller.looks_ahead {
            state.look_ahead(caller.site);
        }
        call.trace_start();
        if let Some(event) = prefetched {
            state.note(&call.pins, &Fence::sealed(call.stream_key, event));
        }
        state.commit(&call.pins);
        let (mut rest, mut holds) = (call.pins.iter().copied(), Vec::new());
        for &count in counts {
            let pins: SmallVec<[Pin; 1]> = rest.by_ref().take(count).collect();
            let buffer =
                pins.first().map(|pin| (pin.used.buffer, state.label(pin.used.buffer).clone()));
            let id = state.holders.add(
                Purpose::Guard,
                buffer,
                pins.iter().map(|pin| pin.used.span.len()).sum(),
            );
            let own = is_kept.then(|| Fence::open(stream));
            if let Some(fence) = &own {
                hold(&mut state, &pins, fence);
            }
            let traced = manager.0.take_traced_launch();
            holds.push(Self {
                id,
                pins,
                dead: Vec::new(),
                stream: stream.clone(),
                own,
                other: OnceCell::new(),
                traced,
                watch: None,
            });
        }
        state.holders.calls -= 1;
        // Whoever was waiting for this call to end must look again at who can make room.
        state.wake();
        drop(state);
        for hold in holds.iter_mut().filter(|_| caller.is_watched) {
            hold.watch = GuardWatch::begin(manager, &hold.pins, stream);
        }
        Ok(holds)
    }

    /// Takes a hold for writing all of a buffer, and never ends it.
    pub fn expose(
        buffer: &Allocation,
        stream: &Arc<CudaStream>,
        location: &'static Location<'static>,
    ) -> Result<CUdeviceptr> {
        let manager = buffer.manager();
        manager.enter("expose", stream)?;
        if driver::is_per_thread(stream) {
            let message =
                "`expose` needs a stream that it can keep, which the per-thread one is not";
            return Err(Error::InvalidArgument(message.into()));
        }
        if buffer.bytes() == 0 {
            return Ok(0);
        }
        let whole = buffer.using((0..buffer.bytes()).into(), Access::Write);
        let (needed, budget) = (buffer.bytes(), manager.budget());
        if needed > budget {
            let columns = buffer.label().part(needed);
            return Err(Error::OverBudget { site: "expose", needed, budget, columns });
        }
        let shared = manager.lock().backend.share_address(whole.buffer);
        shared.run()?;
        let hold = Self::take(manager, &[whole], &[1], stream)?.remove(0);
        let mut state = manager.lock();
        if state.holders.expose(hold.id, location)
            && let Some(recorder) = &manager.0.recorder
        {
            recorder.expose(whole.buffer, location);
        }
        state.wake();
        Ok(hold.pins[0].start())
    }

    /// Ends it, once. It waits for nothing: a write-back that would have to is left to the next launch.
    pub fn release(&mut self, manager: &Manager) {
        if manager.0.owner.is_forked() {
            return;
        }
        if let Some(watch) = &self.watch {
            watch.end(manager, &self.pins, &self.stream);
        }
        manager.0.end_traced_launch(self.traced.take(), &self.stream);
        let (id, pins, own, other) =
            (self.id, std::mem::take(&mut self.pins), self.own.take(), self.other.take());
        let dead = std::mem::take(&mut self.dead);
        manager.on_drop(move |state| {
            for pin in &pins {
                let hazards = state.on_device(pin).hazards;
                own.iter().chain(&other).for_each(|fence| hazards.let_go(fence, pin.used.access));
                if let Some(other) = &other {
                    hazards.add(other, pin.used.access);
                }
            }
            let fence = own.as_ref().and_then(|own| Some(state.fences.current(own.stream()?)));
            state.unpin(&pins, fence.as_ref());
            state.holders.remove(id);
            state.wake();
            // All that can fail here is a hint.
            let _ = state.discard(&dead);
            if state.planner.owes_write_backs() {
                let _ = state.try_moves("write_back", Key::Explicit, |planner, backend| {
                    planner.write_back(backend)
                });
            }
            Deferred::NOTHING
        });
    }

    pub fn pins(&self) -> &[Pin] {
        &self.pins
    }

    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// Orders `stream` after the data's arrival and every conflicting use, and arranges for what it
    /// queues until the result is dropped to be noted.
    pub fn use_on<'a>(&'a self, manager: &Manager, stream: &'a CudaStream) -> SyncOnDrop<'a> {
        let is_own = self.own.is_some() && *stream == *self.stream;
        // A write must also wait for other streams' reads of the guard's view.
        let writes = self.pins.iter().any(|pin| pin.used.access.writes());
        if self.pins.is_empty() || (is_own && !writes && self.other.get().is_none()) {
            return SyncOnDrop::Sync(None);
        }
        if driver::is_capturing(stream) == Ok(true) {
            manager.capture_pins(SITE, &self.pins, stream);
            return SyncOnDrop::Sync(None);
        }
        let joining =
            if is_own { StreamRef::Shared(&self.stream) } else { StreamRef::Borrowed(stream) };
        self.join(manager, joining).unwrap_or_else(|_| {
            // `DevicePtr` cannot fail, so the order is kept the slow way.
            stream.context().record_err(driver::wait_until_idle(manager.context()));
            SyncOnDrop::sync_stream(stream)
        })
    }

    fn join<'a>(&'a self, manager: &Manager, joining: StreamRef<'a>) -> Result<SyncOnDrop<'a>> {
        let (stream, context) = (joining.get(), manager.context());
        let mut state = manager.try_lock()?;
        let key = joining.key()?;
        let mut waits = Waits::default();
        for pin in &self.pins {
            state.on_device(pin).hazards.conflicts(Some(key), pin.used.access, &mut waits)?;
        }
        waits.delay(stream)?;
        if let StreamRef::Shared(_) = joining {
            return Ok(SyncOnDrop::Sync(None));
        }
        // With its event tracking off cudarc records nothing, which leaves only waiting.
        if stream.context() == context && stream.context().is_managing_stream_synchronization() {
            let fence = self.other.get_or_try_init(|| -> Result<_> {
                let fence = Fence::sealed(key, stream.record_event(None)?);
                hold(&mut state, &self.pins, &fence);
                Ok(fence)
            })?;
            if fence.key() == key {
                return Ok(SyncOnDrop::Record(fence.event().map(|event| (event, stream))));
            }
        }
        Ok(SyncOnDrop::sync_stream(stream))
    }
}

/// Notes that `pins` may be used under `fence` until they are released.
fn hold(state: &mut State, pins: &[Pin], fence: &Arc<Fence>) {
    for pin in pins {
        state.on_device(pin).hazards.hold(fence, pin.used.access);
    }
}
