//! Waits for the tiers, and for room, but only while someone can still make it.

use std::time::{Duration, Instant};

use super::{Manager, Site, State};
use crate::backend::{Stall, Store};
use crate::planner::{Planner, Refusal};
use crate::resource::Kind;
use crate::sync::MutexGuard;
use crate::tier::Chore;
use crate::{Bytes, Error, Memory, Result, telemetry};

/// One call's wait for room.
struct Wait {
    site: Site,
    /// The caller's own limit, which holds whatever it is waiting for.
    timeout: Option<Duration>,
    /// When it first had to wait.
    began: Option<Instant>,
}

impl Wait {
    /// `None` if that is too far off to name.
    fn after(&mut self, limit: Duration) -> Option<Instant> {
        self.began.get_or_insert_with(Instant::now).checked_add(limit)
    }
}

impl Manager {
    /// Repeats `attempt`, in its turn, until it has the room and the host memory that it needs.
    pub(super) fn persist<T>(
        &self,
        state: &mut MutexGuard<'_, State>,
        site: Site,
        timeout: Option<Duration>,
        mut attempt: impl FnMut(&mut Planner, &mut Store) -> Result<T, Refusal<Stall>>,
    ) -> Result<T> {
        let mut wait = Wait { site, timeout, began: None };
        let outcome = loop {
            let waited = match state.holders.behind_until() {
                Some(until) => self.sleep(state, &mut wait, Some(until), 0),
                None => match self.drive(state, &mut attempt) {
                    Ok(done) => break Ok(done),
                    Err(refusal) => self.overcome(state, &mut wait, refusal),
                },
            };
            if let Err(error) = waited {
                break Err(error);
            }
        };
        if wait.began.is_some() {
            state.holders.leave_line();
            self.wake(state);
        }
        outcome
    }

    /// Repeats `attempt` for as long as it stalls, doing without the lock what it stalls for.
    pub(super) fn drive<T>(
        &self,
        state: &mut MutexGuard<'_, State>,
        mut attempt: impl FnMut(&mut Planner, &mut Store) -> Result<T, Refusal<Stall>>,
    ) -> Result<T, Refusal<Error>> {
        let mut has_stalled = false;
        loop {
            let State { planner, store, .. } = &mut **state;
            let chore = match attempt(planner, store) {
                Ok(done) => return Ok(done),
                Err(Refusal::Mover(Stall::Host(need))) => {
                    let is_first = !std::mem::replace(&mut has_stalled, true);
                    store.tier().expect("only a tier stalls").serve(need, is_first, planner)?
                }
                Err(Refusal::Mover(Stall::Await(waits))) => Chore::Await(waits),
                Err(Refusal::Mover(Stall::Full(error) | Stall::Failed(error))) => Err(error)?,
                Err(Refusal::TooLarge { needed }) => return Err(Refusal::TooLarge { needed }),
                Err(Refusal::Pinned { needed, pinned }) => {
                    return Err(Refusal::Pinned { needed, pinned });
                }
            };
            if !matches!(chore, Chore::Nothing) {
                // It may have pins, which others can count on it to end.
                state.holders.calls += 1;
                let done = MutexGuard::unlocked(state, || chore.run(self.0.patience));
                state.holders.calls -= 1;
                self.wake(state);
                done?;
            }
        }
    }

    /// Has those who wait for room look again.
    pub(super) fn wake(&self, state: &mut State) {
        state.holders.wake();
        self.0.room.notify_all();
    }

    /// Makes another attempt worthwhile, or says why none is.
    fn overcome(
        &self,
        state: &mut MutexGuard<'_, State>,
        wait: &mut Wait,
        refusal: Refusal<Error>,
    ) -> Result<()> {
        let (site, budget) = (wait.site, state.planner.budget());
        match refusal {
            // What other launches have pinned can be evicted once they are queued.
            Refusal::Mover(Error::OutOfMemory { needed, .. })
                if state.planner.has_ceiling() && state.holders.calls > 0 =>
            {
                self.sleep(state, wait, None, needed)
            }
            Refusal::Mover(error) => Err(error),
            Refusal::Pinned { needed, .. } if wait.timeout.is_none() && state.draw(needed) => {
                Ok(())
            }
            Refusal::TooLarge { needed } | Refusal::Pinned { needed, .. }
                if self.0.memory == Memory::Device =>
            {
                let (used, budget) = (Bytes(state.planner.resident_bytes()), Bytes(budget));
                let advice = format!(
                    "{used} of the {budget} budget is in use, and `device` memory never spills; \
                     use `spill` memory, or raise the budget (CUDF_SPILL_DEVICE_LIMIT)"
                );
                Err(Error::out_of_memory(Kind::Device, needed, advice))
            }
            Refusal::TooLarge { needed } => Err(Error::OverBudget { site, needed, budget }),
            Refusal::Pinned { needed, .. }
                if state.holders.calls > 0 && state.holders.held.is_empty() =>
            {
                self.sleep(state, wait, None, needed)
            }
            Refusal::Pinned { needed, pinned } => {
                // A guard may be forgotten, or its thread may be waiting for ours by other means.
                let patience = wait.timeout.is_none().then_some(self.0.patience);
                let deadline = patience.and_then(|patience| wait.after(patience));
                let has_hope = state.holders.calls > 0 || state.holders.has_running_holder();
                if has_hope && deadline.is_none_or(|deadline| Instant::now() < deadline) {
                    return self.sleep(state, wait, deadline, needed);
                }
                let holders = state.holders.describe();
                Err(Error::Pinned { site, needed, pinned, budget, holders })
            }
        }
    }

    /// Sleeps in the line until something changes, or until `until`.
    fn sleep(
        &self,
        state: &mut MutexGuard<'_, State>,
        wait: &mut Wait,
        until: Option<Instant>,
        needed: usize,
    ) -> Result<()> {
        let deadline = wait.after(wait.timeout.unwrap_or(Duration::MAX));
        if let Some((waited, deadline)) = wait.timeout.zip(deadline)
            && Instant::now() >= deadline
        {
            return Err(Error::Timeout { waited, holders: state.holders.describe() });
        }
        let _range = telemetry::activity("wait for room", &wait.site, needed);
        state.holders.fall_asleep();
        match until.into_iter().chain(deadline).min() {
            Some(until) => _ = self.0.room.wait_until(state, until),
            None => self.0.room.wait(state),
        }
        Ok(())
    }
}

impl State {
    /// Frees up to `bytes` of this thread's reservations for use. Returns whether there were any.
    pub(super) fn draw(&mut self, bytes: usize) -> bool {
        let drawn = if self.planner.has_aside() { self.holders.draw(bytes) } else { 0 };
        if drawn > 0 {
            self.planner.put_back(drawn);
        }
        drawn > 0
    }
}
