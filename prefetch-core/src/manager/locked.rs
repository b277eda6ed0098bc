//! A manager's lock, and the ways to make moves under it.
//!
//! Work is only queued while it is held: a move that would have to wait [stalls](Stall), and is tried
//! again after a wait without the lock. There are four exceptions. A copy to or from pageable memory
//! runs to its end, as does the one that fetches a compressed page for a host read, a trace's lines are written, a user's device resource is called, and an
//! allocation that the GPU refuses waits for other managers to give back their unused memory.

use std::ops::{Deref, DerefMut};
use std::time::Instant;

use super::state::State;
use super::{Shared, Site};
use crate::backend::{Backend, Deferred, Stall};
use crate::planner::{Planner, Refusal, Use};
use crate::sync::MutexGuard;
use crate::trace::format::Line;
use crate::{Error, Key, Result};

pub(crate) struct Locked<'a> {
    pub(super) shared: &'a Shared,
    state: MutexGuard<'a, State>,
}

impl<'a> Locked<'a> {
    #[inline]
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self { shared, state: shared.state.lock() }
    }

    /// Runs `work` without the lock.
    pub fn run(&mut self, work: Deferred<'_>) -> Result<()> {
        if work.is_nothing() { Ok(()) } else { self.unlocked(|| work.run()) }
    }

    pub(super) fn unlocked<T>(&mut self, work: impl FnOnce() -> T) -> T {
        MutexGuard::unlocked(&mut self.state, work)
    }

    /// Repeats `attempt` for as long as it stalls.
    pub(super) fn retry<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Planner, &mut dyn Backend) -> Result<T, Refusal<Stall>>,
    ) -> Result<T, Refusal<Error>> {
        let mut is_first = true;
        loop {
            let (planner, backend) = self.parts();
            let need = match attempt(planner, backend) {
                Ok(done) => return Ok(done),
                Err(Refusal::Mover(Stall::Retry(need))) => need,
                Err(Refusal::Mover(Stall::Full(error) | Stall::Failed(error))) => Err(error)?,
                Err(Refusal::TooLarge { needed }) => return Err(Refusal::TooLarge { needed }),
                Err(Refusal::Pinned { needed, pinned }) => {
                    return Err(Refusal::Pinned { needed, pinned });
                }
            };
            let wait = backend.prepare_retry(need, std::mem::take(&mut is_first), planner)?;
            if !wait.is_nothing() {
                // It may have pins, which others can count on it to end.
                self.holders.calls += 1;
                let waited = self.run(wait);
                self.holders.calls -= 1;
                self.wake();
                waited?;
            }
        }
    }

    /// Makes a batch of moves that ask for no room, and waits for the tiers where it must.
    pub fn make_moves(
        &mut self,
        site: Site,
        key: Key,
        mut moves: impl FnMut(&mut Planner, &mut dyn Backend) -> Result<(), Stall>,
    ) -> Result<()> {
        let outcome = self.retry(|planner, backend| Ok(moves(planner, backend)?));
        self.end_batch(site, key).and(outcome.map_err(Refusal::into_mover))
    }

    /// Makes a batch of moves as far as they go with no wait for host memory or the disk.
    pub(super) fn try_moves(
        &mut self,
        site: Site,
        key: Key,
        mut moves: impl FnMut(&mut Planner, &mut dyn Backend) -> Result<(), Stall>,
    ) -> Result<()> {
        self.make_moves(site, key, |planner, backend| match moves(planner, backend) {
            Err(Stall::Retry(need)) if !need.is_always_awaited() => {
                backend.anticipate(need, planner);
                Ok(())
            }
            Err(Stall::Full(_)) => Ok(()),
            outcome => outcome,
        })
    }

    /// Loads what the next launches need. That may wait for the kernels of what it evicts.
    #[inline]
    pub fn look_ahead(&mut self, site: Site) {
        if self.planner.is_oversubscribed() && self.shared.switch.has(Key::Lookahead) {
            // A hint that fails is dropped. If it mattered, the launch that needs the data says so.
            let _ = self
                .try_moves(site, Key::Lookahead, |planner, backend| planner.look_ahead(backend));
        }
    }

    /// Ends a batch of moves. Where those are hints, they are given only if the switch has `key`.
    #[inline]
    pub(super) fn end_batch(&mut self, site: Site, key: Key) -> Result<()> {
        let hint = self.shared.hint(site, key);
        let (planner, backend) = self.parts();
        let Some(hints) = backend.end_batch(planner, hint)? else { return Ok(()) };
        self.trace_levels();
        self.run(hints)
    }

    /// Drops bytes whose values are dead. A view for a last use can be copied, so others may still be
    /// reading them, and they are then left alone.
    pub fn discard(&mut self, dead: &[Use]) -> Result<()> {
        for &used in dead {
            let Some(buffer) = self.buffers.get(used.buffer) else { continue };
            let is_being_read = buffer.label.host_reads.is_locked();
            let (planner, backend) = self.parts();
            // Its only moves are releases, which cannot fail.
            if is_being_read
                || backend.is_address_shared(used.buffer)
                || matches!(planner.discard(used, backend), Ok(false))
            {
                continue;
            }
            if let Some(recorder) = &self.shared.recorder {
                recorder.note(Line::Discard, used.buffer, used.span, None);
                self.trace_levels();
            }
            if self.shared.properties.moves_are_hints() && self.shared.switch.has(Key::Explicit) {
                self.shared.context.bind_to_thread()?;
                let hint = self.backend.discard(used)?;
                self.run(hint)?;
            }
        }
        Ok(())
    }

    /// Records what each tier holds, if that has changed.
    pub(super) fn trace_levels(&mut self) {
        if let Some(recorder) = &self.shared.recorder {
            recorder.held(&self.count());
        }
    }

    /// Has those who wait for room look again.
    pub(super) fn wake(&mut self) {
        self.holders.wake();
        self.shared.room.notify_all();
    }

    /// Gives up the lock until the next [`wake`](Self::wake), or until the deadline.
    pub(super) fn sleep(&mut self, deadline: Option<Instant>) {
        self.holders.fall_asleep();
        match deadline {
            Some(deadline) => _ = self.shared.room.wait_until(&mut self.state, deadline),
            None => self.shared.room.wait(&mut self.state),
        }
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}
