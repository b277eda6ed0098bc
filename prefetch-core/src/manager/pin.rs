//! The launch protocol: pin, order the stream, run, note the use, unpin.

use std::sync::Arc;

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUdeviceptr;

use super::{Manager, State};
use crate::backend::{OnDevice, Stall};
use crate::order::{Fence, Lane, StreamKey, Waits};
use crate::planner::{BlockId, PerUse, Planner, Use};
use crate::settings::Key;
use crate::sync::MutexGuard;
use crate::{Memory, Result, driver};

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
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(manager: &Manager, site: Site, lane: Lane<'a>) -> Result<Self> {
        manager.enter(site, lane.stream())?;
        let (key, waits) = (lane.key()?, Ok(Waits::default()));
        Ok(Self { site, lane, key, pins: PerUse::new(), waits })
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
    pub(crate) fn with_pinned(
        &self,
        site: Site,
        hint: Key,
        uses: &[Use],
        lane: Lane<'_>,
        work: impl FnOnce(&[Pin]) -> Result<()>,
    ) -> Result<()> {
        let mut call = match Call::new(self, site, lane) {
            Ok(call) => call,
            Err(error) => {
                let pins = self.captured_pins(site, uses, lane.stream()).unwrap_or(Err(error))?;
                return work(&pins);
            }
        };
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
        let state = self.acquire(&mut call, uses, hint)?;
        let outcome = self.prepare(state, &call, hint).and_then(|()| work(&call.pins));
        self.conclude(&call, outcome)
    }

    pub(super) fn acquire(
        &self,
        call: &mut Call<'_>,
        uses: &[Use],
        hint: Key,
    ) -> Result<MutexGuard<'_, State>> {
        if let Some(recorder) = &self.0.recorder {
            // `spill` memory loads a launch's own data whatever the switch says.
            let key = if self.0.memory == Memory::Managed { hint } else { Key::Lookahead };
            recorder.launch(call.site, uses, call.lane.stream(), !self.0.switch.has(key));
        }
        let mut state = self.0.state.lock();
        let mut claim = None;
        let blocks = self.persist(&mut state, call.site, None, |planner, store| {
            planner.resume(&mut claim, uses, store)
        });
        if let Some(claim) = claim {
            let State { planner, store, .. } = &mut *state;
            planner.abandon(claim, uses, store);
            self.wake(&mut state);
        }
        let blocks = blocks.inspect_err(|_| drop(self.take_traced_launch()))?;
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
        let demanded = state.finish()?;
        let looks_ahead = state.planner.is_crowded() && self.0.switch.has(Key::Lookahead);
        drop(state);

        self.issue(demanded, call.site, hint)?;
        call.delay()?;
        if self.0.memory == Memory::Managed && self.0.switch.has(hint) {
            self.prefetch(call, hint)?;
        }
        if looks_ahead {
            // A hint that fails is dropped. If it mattered, the launch that needs the data says so.
            let _ =
                self.suggest(self.0.state.lock(), call.site, Key::Lookahead, Planner::look_ahead);
        }
        self.0.recorder.iter().for_each(|recorder| recorder.start(call.lane.stream()));
        Ok(())
    }

    /// Notes what a call has queued, and unpins. Only a call that succeeded has written anything.
    pub(super) fn conclude<R>(&self, call: &Call<'_>, outcome: Result<R>) -> Result<R> {
        let stream = call.lane.stream();
        self.end_traced_launch(self.take_traced_launch(), stream);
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
            MutexGuard::unlocked(&mut state, || {
                stream.context().record_err(driver::finish(stream))
            });
        }
        if outcome.is_ok() {
            state.commit(&call.pins);
        }
        state.unpin(&call.pins, fence.as_slice());
        state.holders.calls -= 1;
        self.after_unpin(state);
        outcome
    }

    pub(super) fn after_unpin(&self, mut state: MutexGuard<'_, State>) {
        state.holders.wake();
        let owes_write_backs = state.planner.owes_write_backs();
        drop(state);
        self.0.room.notify_all();
        if owes_write_backs {
            self.write_back();
        }
    }
}

impl State {
    pub(super) fn commit(&mut self, pins: &[Pin]) {
        for pin in pins {
            released(self.planner.commit(pin.used, pin.block, &mut self.store));
        }
    }

    pub(super) fn note(&mut self, pins: &[Pin], fence: &Arc<Fence>) {
        for &Pin { used, block, .. } in pins {
            self.store.on_device(used.buffer, block).hazards.note(fence, used.access);
        }
    }

    /// Unpins, leaving `fences` to stand for the work that is still queued.
    pub(super) fn unpin(&mut self, pins: &[Pin], fences: &[Arc<Fence>]) {
        fences.iter().for_each(|fence| self.note(pins, fence));
        for &Pin { used, block, .. } in pins {
            released(self.planner.unpin(used, block, &mut self.store));
        }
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
