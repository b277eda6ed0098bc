//! Waits for room, but only while someone can still make it.
//!
//! A launch pins all that it needs or nothing, and unpins by itself, so launches cannot deadlock.
//! Guards can: two threads may each hold one and wait for the other's room.

use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use slotmap::SlotMap;

use super::{Manager, Site, State};
use crate::backend::{Stall, Store};
use crate::planner::{Planner, Refusal};
use crate::{Bytes, Error, Memory, Result};

/// How long to wait for another thread's guard, which may be forgotten or may be waiting for us.
const PATIENCE: Duration = Duration::from_secs(30);

slotmap::new_key_type! {
    pub struct HolderId;
}

/// Who has pins.
#[derive(Default)]
pub(super) struct Holders {
    /// The calls in progress, which unpin before they return.
    pub calls: usize,
    /// Each guard's thread and bytes.
    pub guards: SlotMap<HolderId, (ThreadId, usize)>,
    waiting: Vec<ThreadId>,
}

impl Holders {
    /// Notes that the waiters are about to be signalled, after which they count as running.
    pub fn wake(&mut self) {
        self.waiting.clear();
    }

    fn may_unpin(&self, me: ThreadId) -> bool {
        let runs = |thread| thread != me && !self.waiting.contains(&thread);
        self.calls > 0 || self.guards.values().any(|&(thread, _)| runs(thread))
    }

    fn describe(&self, me: ThreadId) -> String {
        let mut threads: Vec<(ThreadId, usize, usize)> = Vec::new();
        for &(thread, bytes) in self.guards.values() {
            match threads.iter_mut().find(|known| known.0 == thread) {
                Some(known) => *known = (thread, known.1 + 1, known.2 + bytes),
                None => threads.push((thread, 1, bytes)),
            }
        }
        let describe = |&(thread, count, bytes): &(ThreadId, usize, usize)| {
            let whose = if thread == me { "this thread".into() } else { format!("{thread:?}") };
            let plural = if count == 1 { "" } else { "s" };
            format!("{count} guard{plural} of {whose} ({})", Bytes(bytes))
        };
        threads.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}

impl Manager {
    /// Repeats `attempt` until it has the room and the host memory that it needs.
    pub(super) fn persist<T>(
        &self,
        state: &mut MutexGuard<'_, State>,
        site: Site,
        mut attempt: impl FnMut(&mut Planner, &mut Store) -> Result<T, Refusal<Stall>>,
    ) -> Result<T> {
        let mut deadline = None;
        loop {
            let State { planner, store, .. } = &mut **state;
            match attempt(planner, store) {
                Ok(done) => return Ok(done),
                Err(refusal) => self.overcome(state, site, refusal, &mut deadline)?,
            }
        }
    }

    /// Makes another attempt worthwhile, or says why none is.
    fn overcome(
        &self,
        state: &mut MutexGuard<'_, State>,
        site: Site,
        refusal: Refusal<Stall>,
        deadline: &mut Option<Instant>,
    ) -> Result<()> {
        let budget = self.0.budget;
        match refusal {
            Refusal::Mover(Stall::Failed(error)) => Err(error),
            Refusal::Mover(Stall::HostPool(pool, bytes)) => {
                MutexGuard::unlocked(state, || pool.grow(bytes))
            }
            Refusal::TooLarge { needed } | Refusal::Pinned { needed, .. }
                if self.0.memory == Memory::Device =>
            {
                let (used, budget) = (Bytes(state.planner.resident_bytes()), Bytes(budget));
                let advice = format!(
                    "{used} of the {budget} budget is in use, and `device` memory never spills; \
                     use `spill` memory, or raise the budget (CUDF_SPILL_DEVICE_LIMIT)"
                );
                Err(Error::OutOfMemory { memory: "device", needed, advice })
            }
            Refusal::TooLarge { needed } => Err(Error::OverBudget { site, needed, budget }),
            Refusal::Pinned { needed, pinned } => {
                let deadline = *deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
                if self.wait_for_room(state, deadline) {
                    return Ok(());
                }
                let holders = state.holders.describe(thread::current().id());
                Err(Error::Pinned { site, needed, pinned, budget, holders })
            }
        }
    }

    /// Returns false, at once, if there is no hope.
    fn wait_for_room(&self, state: &mut MutexGuard<'_, State>, deadline: Instant) -> bool {
        let me = thread::current().id();
        let has_guards = !state.holders.guards.is_empty();
        if !state.holders.may_unpin(me) || (has_guards && Instant::now() >= deadline) {
            return false;
        }
        state.holders.waiting.push(me);
        if has_guards {
            self.0.room.wait_until(state, deadline);
        } else {
            self.0.room.wait(state);
        }
        state.holders.waiting.retain(|&thread| thread != me);
        true
    }
}
