//! The course of a launch: pin, order the stream, queue the work, note the use, unpin.

use cudarc::driver::DriverError;

use super::wait::Wait;
use super::{Locked, Manager, Pin, Site};
use crate::backend::Deferred;
use crate::order::{Fence, StreamKey, StreamRef, Waits};
use crate::planner::{Access, BlockId, PerUse, Use};
use crate::{Key, Result, driver};

/// A launch, or a call that stands in for one. Once it has pins, it must [`end`](Self::end).
pub(super) struct Call<'a> {
    pub manager: &'a Manager,
    site: Site,
    /// What its prefetches answer to.
    key: Key,
    pub stream: StreamRef<'a>,
    pub stream_key: StreamKey,
    pub pins: PerUse<Pin>,
    /// The bytes of which its work is the last use.
    pub dead: &'a [Use],
    /// Whether its pins outlast it, as a guard's do.
    pub is_held: bool,
    /// What its stream has to wait for.
    waits: Result<Waits, DriverError>,
}

impl<'a> Call<'a> {
    pub fn new(manager: &'a Manager, site: Site, key: Key, stream: StreamRef<'a>) -> Result<Self> {
        manager.enter(site, stream.get())?;
        Self::entered(manager, site, key, stream)
    }

    /// The same, after [`Manager::enter`].
    pub fn entered(
        manager: &'a Manager,
        site: Site,
        key: Key,
        stream: StreamRef<'a>,
    ) -> Result<Self> {
        Ok(Self {
            manager,
            site,
            key,
            stream,
            stream_key: stream.key()?,
            pins: PerUse::new(),
            dead: &[],
            is_held: false,
            waits: Ok(Waits::default()),
        })
    }

    /// Runs `work`, which queues something that makes `uses`, with all of them in place.
    #[inline(never)]
    pub fn run(&mut self, uses: &[Use], work: impl FnOnce(&[Pin]) -> Result<()>) -> Result<()> {
        let state = self.acquire(uses)?;
        let outcome = self.prepare(state).and_then(|()| {
            self.trace_start();
            work(&self.pins)
        });
        self.end(outcome, true)
    }

    /// Makes all of `uses` resident and pins them, or pins none.
    pub fn acquire(&mut self, uses: &[Use]) -> Result<Locked<'a>> {
        let shared = &*self.manager.0;
        if let Some(recorder) = &shared.recorder {
            // Unless moves are hints, a launch's own data is loaded whatever the switch says.
            let key = if shared.properties.moves_are_hints() { self.key } else { Key::Lookahead };
            recorder.launch(self.site, uses, self.stream.get(), !shared.switch.has(key));
        }
        let (mut state, mut claim) = (self.manager.lock(), None);
        // Where the driver pages by itself, what does not fit is left to fault. A guard leaves half
        // of the room to the launches that run meanwhile.
        let (is_paged, divisor) =
            (shared.properties.moves_are_hints(), 1 + usize::from(self.is_held));
        let clipped = is_paged.then(|| state.planner.clip_to_budget(uses, divisor)).flatten();
        let fitting = clipped.iter().flatten().copied().filter(|used| used.span.len() > 0);
        let fitting: PerUse<_> = fitting.collect();
        let held = if clipped.is_some() { &fitting } else { uses };
        let blocks = Wait::new(self.site, None)
            .run(&mut state, |planner, backend| planner.resume(&mut claim, held, backend));
        if let Some(claim) = claim {
            let (planner, backend) = state.parts();
            planner.abandon(claim, held, backend);
            state.wake();
        }
        let blocks = blocks.map_err(|error| {
            shared.take_traced_launch();
            state.with_columns(error, uses)
        })?;
        let Some(clipped) = clipped else {
            self.take_pins(&mut state, uses.iter().copied().zip(blocks));
            return Ok(state);
        };
        let mut blocks = blocks.into_iter();
        let mut block_of = |part: Use| match part.span.len() {
            0 => state.planner.whole_block(part.buffer),
            _ => blocks.next().expect("each part has a block"),
        };
        let parts: PerUse<_> = clipped.into_iter().map(|part| (part, block_of(part))).collect();
        self.take_pins(&mut state, parts);
        self.pins.iter_mut().zip(uses).for_each(|(pin, &used)| pin.used = used);
        Ok(state)
    }

    /// Takes over what the planner has just pinned, and finds the uses that it conflicts with.
    pub fn take_pins(
        &mut self,
        state: &mut Locked<'_>,
        pinned: impl IntoIterator<Item = (Use, BlockId)>,
    ) {
        state.holders.calls += 1;
        for (used, block) in pinned {
            let on_device = state.backend.on_device(used.buffer, block);
            self.pins.push(Pin::new(used, block, on_device.base));
            if let Ok(waits) = &mut self.waits
                && let Err(error) =
                    on_device.hazards.conflicts(Some(self.stream_key), used.access, waits)
            {
                self.waits = Err(error);
            }
        }
    }

    /// Also has its stream wait for the kernels that were given its bytes for reading, and so may
    /// have written them.
    pub fn follow_readers(&mut self, state: &mut Locked<'_>) -> Result<(), DriverError> {
        let Ok(waits) = &mut self.waits else { return Ok(()) };
        let key = Some(self.stream_key);
        self.pins.iter().try_for_each(|pin| {
            state.on_device(pin).hazards.ended_conflicts(key, Access::Write, waits)
        })
    }

    /// Makes its stream wait for its data, and for the uses that it conflicts with.
    pub fn delay(&self) -> Result<(), DriverError> {
        self.waits.as_ref().map_err(|&error| error)?.delay(self.stream.get())
    }

    /// Ends its moves, and makes its stream ready for the work.
    pub fn prepare(&self, mut state: Locked<'_>) -> Result<()> {
        state.end_batch(self.site, self.key)?;
        let (shared, mut prefetch) = (state.shared, Deferred::NOTHING);
        if shared.properties.moves_are_hints() && shared.switch.has(self.key) {
            let uses: PerUse<_> = self.pins.iter().filter_map(Pin::held).collect();
            if self.key != Key::Allocate {
                shared.audit.note_prefetch(&uses);
            }
            let (planner, backend) = state.parts();
            prefetch = backend.prefetch(
                &uses,
                planner,
                self.stream.get(),
                shared.hint(self.site, self.key),
            )?;
        }
        drop(state);
        self.delay()?;
        prefetch.run()
    }

    pub fn trace_start(&self) {
        if let Some(recorder) = &self.manager.0.recorder {
            recorder.start(self.stream.get());
        }
    }

    /// Notes what it has queued, and unpins. Only a call that succeeded has written anything.
    pub fn end(&self, outcome: Result<()>, looks_ahead: bool) -> Result<()> {
        let (shared, stream) = (&*self.manager.0, self.stream.get());
        shared.end_traced_launch(shared.take_traced_launch(), stream);
        let mut state = self.manager.lock();
        if looks_ahead && outcome.is_ok() {
            state.look_ahead(self.site);
        }
        let fence = match self.stream {
            StreamRef::Shared(stream) => Some(state.fences.current(stream)),
            // Recorded under the lock, so that it is newer than any that it replaces.
            StreamRef::Borrowed(_) => {
                stream.record_event(None).ok().map(|event| Fence::sealed(self.stream_key, event))
            }
        };
        if fence.is_none() {
            // With no event to stand for the work, it has to finish here.
            state.unlocked(|| stream.context().record_err(driver::finish(stream)));
        }
        if outcome.is_ok() {
            state.commit(&self.pins);
        }
        state.unpin(&self.pins, fence.as_ref());
        state.holders.calls -= 1;
        state.wake();
        if outcome.is_ok() {
            // The kernel is queued, and all that can fail here is a hint.
            let _ = state.discard(self.dead);
        }
        if state.planner.owes_write_backs() {
            // One that fails is made at the eviction.
            let _ = state.make_moves("write_back", Key::Explicit, |planner, backend| {
                planner.write_back(backend)
            });
        }
        outcome
    }
}
