//! The launch protocol: pin, order the stream, run, note the use, unpin.

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DriverError};
use parking_lot::MutexGuard;

use super::{Manager, State};
use crate::backend::{OnDevice, Stall, Store, prefetch_merged};
use crate::driver::Toward;
use crate::order::{Fence, Lane, StreamKey, Waits};
use crate::planner::{BlockId, PerUse, Planner, Use};
use crate::settings::Key;
use crate::{Memory, Result};

/// The name of a launch site, or of the call that stands in for one.
pub(crate) type Site = &'static str;

/// A use whose bytes stay where they are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pin {
    pub used: Use,
    pub(super) block: BlockId,
    pub(super) base: CUdeviceptr,
}

impl Pin {
    /// The address of the buffer's byte `offset`, which is valid only within the use.
    pub fn address(&self, offset: usize) -> CUdeviceptr {
        self.base.wrapping_add(offset as CUdeviceptr)
    }

    pub fn start(&self) -> CUdeviceptr {
        self.address(self.used.span.start)
    }
}

/// The pins of a call in progress, which end with [`Manager::conclude`].
pub(super) struct Call<'a> {
    pub site: Site,
    pub lane: Lane<'a>,
    pub key: StreamKey,
    pub pins: PerUse<Pin>,
    /// What its stream has to wait for.
    waits: Result<Waits, DriverError>,
    /// The bytes that were loaded for it.
    loaded: usize,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(manager: &Manager, site: Site, lane: Lane<'a>) -> Result<Self> {
        manager.enter(site, lane.stream())?;
        let (key, waits) = (lane.key()?, Ok(Waits::default()));
        Ok(Self { site, lane, key, pins: PerUse::new(), waits, loaded: 0 })
    }

    /// Takes over what the planner has just pinned, and finds the uses that it conflicts with.
    pub fn adopt(&mut self, state: &mut State, pinned: impl Iterator<Item = (Use, BlockId)>) {
        state.holders.calls += 1;
        for (used, block) in pinned {
            let OnDevice { base, hazards } = state.store.on_device(used.buffer, block);
            self.pins.push(Pin { used, block, base });
            if let Ok(waits) = &mut self.waits
                && let Err(error) = hazards.conflicts(Some(self.key), used.access, waits)
            {
                self.waits = Err(error);
            }
        }
    }

    /// Makes its stream wait for its data, and for the uses that it conflicts with.
    pub fn delay(&self) -> Result<(), DriverError> {
        self.waits.as_ref().map_err(|&error| error)?.delay(self.lane.stream())
    }
}

impl Manager {
    /// Runs `work`, which queues something on `lane` that makes `uses`, with all of them in place.
    pub(crate) fn with_pinned<R>(
        &self,
        site: Site,
        hint: Key,
        uses: &[Use],
        lane: Lane<'_>,
        work: impl FnOnce(&[Pin]) -> Result<R>,
    ) -> Result<R> {
        let mut call = Call::new(self, site, lane)?;
        if let Lane::Shared(stream) = lane
            && self.0.memory != Memory::Managed
            && self.0.recorder.is_none()
            && !self.0.audit.is_on()
        {
            if let Some(_queueing) = self.repeat(uses, stream, &mut call.pins) {
                return work(&call.pins);
            }
            call.pins.clear();
        }
        let state = self.acquire(&mut call, uses)?;
        let outcome = self.prepare(state, &call, hint).and_then(|()| work(&call.pins));
        self.conclude(&call, outcome)
    }

    pub(super) fn acquire(
        &self,
        call: &mut Call<'_>,
        uses: &[Use],
    ) -> Result<MutexGuard<'_, State>> {
        if let Some(recorder) = &self.0.recorder {
            recorder.launch(call.site, uses);
        }
        let mut state = self.0.state.lock();
        let loaded = state.planner.traffic().to_device_bytes;
        let blocks =
            self.persist(&mut state, call.site, |planner, store| planner.acquire(uses, store))?;
        call.loaded = (state.planner.traffic().to_device_bytes - loaded) as usize;
        call.adopt(&mut state, uses.iter().copied().zip(blocks.iter().copied()));
        Ok(state)
    }

    /// Makes a call's stream wait for its data and for conflicting uses, and looks ahead.
    pub(super) fn prepare(
        &self,
        mut state: MutexGuard<'_, State>,
        call: &Call<'_>,
        hint: Key,
    ) -> Result<()> {
        let demanded = state.store.finish()?;
        let looks_ahead = state.planner.is_crowded() && self.0.switch.has(Key::Lookahead);
        drop(state);

        self.issue(demanded, call.loaded, call.site, hint)?;
        call.delay()?;
        if self.0.memory == Memory::Managed && self.0.switch.has(hint) {
            if hint != Key::Allocate {
                self.0.audit.note_prefetch(call.pins.iter().map(|pin| pin.used));
            }
            self.prefetch(call.site, &call.pins, call.lane.stream())?;
        }
        if looks_ahead {
            // A hint that fails is dropped. If it mattered, the launch that needs the data says so.
            let _ = self.advise(call.site, Key::Lookahead, Planner::look_ahead);
        }
        Ok(())
    }

    /// Makes moves that no launch waits for yet.
    pub(super) fn advise(
        &self,
        site: Site,
        key: Key,
        mut moves: impl FnMut(&mut Planner, &mut Store) -> Result<(), Stall>,
    ) -> Result<()> {
        let mut state = self.0.state.lock();
        let mut loaded = 0;
        let outcome = self.persist(&mut state, site, |planner, store| {
            let before = planner.traffic().to_device_bytes;
            let outcome = moves(planner, store);
            loaded += planner.traffic().to_device_bytes - before;
            Ok(outcome?)
        });
        let hints = state.store.finish()?;
        drop(state);
        self.issue(hints, loaded as usize, site, key).and(outcome)
    }

    /// Asks for exactly the pinned bytes, even if the planner believes them to be there: the driver
    /// may have moved them, and a prefetch is also what keeps it from evicting them next.
    fn prefetch(&self, site: Site, pins: &[Pin], stream: &CudaStream) -> Result<()> {
        let _range = nvtx::range!("prefetch");
        // A kernel that wrote a read-mostly copy would fault. The advice ends outside the lock.
        for pin in pins.iter().filter(|pin| pin.used.access.writes()) {
            let advice = self.0.state.lock().store.homes[pin.used.buffer].read_mostly.take();
            drop(advice);
        }
        let ranges = pins.iter().map(|pin| (pin.used.buffer, pin.start(), pin.used.span.len()));
        let log = |bytes, toward| self.log(site, bytes, toward);
        // SAFETY: the ranges are pinned managed memory, and their uses will be noted on this stream.
        Ok(unsafe { prefetch_merged(ranges, Toward::Device, stream, log) }?)
    }

    /// Notes what a call has queued, and unpins. Only a call that succeeded has written anything.
    pub(super) fn conclude<R>(&self, call: &Call<'_>, outcome: Result<R>) -> Result<R> {
        let stream = call.lane.stream();
        let mut state = self.0.state.lock();
        let fence = match call.lane {
            Lane::Shared(stream) => Some(state.fences.current(stream)),
            // Recorded under the lock, so that it is newer than any that it replaces.
            Lane::Borrowed(_) => {
                stream.record_event(None).ok().map(|event| Fence::sealed(call.key, event))
            }
        };
        if fence.is_none() {
            // With no event to stand for the work, it has to finish here.
            MutexGuard::unlocked(&mut state, || stream.context().record_err(stream.synchronize()));
        }
        if outcome.is_ok() {
            state.commit(&call.pins);
        }
        state.unpin(&call.pins, fence.as_slice());
        state.holders.calls -= 1;
        drop(state);
        self.0.room.notify_all();
        outcome
    }
}

impl State {
    pub(super) fn commit(&mut self, pins: &[Pin]) {
        for pin in pins {
            released(self.planner.commit(pin.used, pin.block, &mut self.store));
        }
    }

    /// Unpins, leaving `fences` to stand for the work that is still queued.
    pub(super) fn unpin(&mut self, pins: &[Pin], fences: &[Arc<Fence>]) {
        for &Pin { used, block, .. } in pins {
            let hazards = self.store.on_device(used.buffer, block).hazards;
            fences.iter().for_each(|fence| hazards.note(fence, used.access));
            released(self.planner.unpin(used, block, &mut self.store));
        }
        self.holders.wake();
        if self.planner.is_crowded() {
            // An eviction can then wait for this work alone, and not for all that follows it. A
            // fence that stays open is sealed when it is needed.
            let _ = fences.iter().try_for_each(|fence| fence.seal());
        }
    }
}

/// Takes the outcome of a planner call whose only moves are releases, which cannot fail.
pub(super) fn released(outcome: Result<(), Stall>) {
    debug_assert!(outcome.is_ok(), "releasing a block failed");
}
