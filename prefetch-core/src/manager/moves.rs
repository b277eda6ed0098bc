//! Batches of moves that no launch waits for, in three degrees of insistence.

use std::time::Duration;

use super::{Manager, Site, State};
use crate::Result;
use crate::backend::{Hints, Stall, Store};
use crate::driver::{self, Toward};
use crate::planner::{Planner, Refusal};
use crate::settings::Key;
use crate::sync::MutexGuard;

/// A batch that has ended under the lock, and whose hints are still to be given without it.
#[must_use]
pub(super) struct Batch {
    hints: Option<Hints>,
    loaded: usize,
}

impl Manager {
    /// Makes moves as far as they go with no wait at all.
    pub(super) fn suggest(
        &self,
        mut state: MutexGuard<'_, State>,
        site: Site,
        key: Key,
        moves: impl FnOnce(&mut Planner, &mut Store) -> Result<(), Stall>,
    ) -> Result<()> {
        let State { planner, store, .. } = &mut *state;
        let outcome = match moves(planner, store) {
            Err(Stall::Failed(error)) => Err(error),
            Err(Stall::Host(need)) => {
                store.tier().into_iter().for_each(|tier| tier.anticipate(need, planner));
                Ok(())
            }
            Ok(()) | Err(Stall::Await(_) | Stall::Full(_)) => Ok(()),
        };
        self.end_batch(state, site, key).and(outcome)
    }

    /// Makes moves, and waits for the tiers where it must.
    pub(super) fn advise(
        &self,
        site: Site,
        key: Key,
        mut moves: impl FnMut(&mut Planner, &mut Store) -> Result<(), Stall>,
    ) -> Result<()> {
        let mut state = self.0.state.lock();
        let outcome = self.drive(&mut state, |planner, store| Ok(moves(planner, store)?));
        self.end_batch(state, site, key).and(outcome.map_err(Refusal::into_mover))
    }

    /// Makes moves, and waits for room as well. [`end_demand`](Self::end_demand) must follow.
    pub(super) fn demand<T>(
        &self,
        site: Site,
        timeout: Option<Duration>,
        moves: impl FnMut(&mut Planner, &mut Store) -> Result<T, Refusal<Stall>>,
    ) -> Result<(MutexGuard<'_, State>, T)> {
        self.0.context.bind_to_thread()?;
        let mut state = self.0.state.lock();
        match self.persist(&mut state, site, timeout, moves) {
            Ok(done) => Ok((state, done)),
            Err(error) => self.end_demand(state, site).and(Err(error)),
        }
    }

    pub(super) fn end_demand(&self, mut state: MutexGuard<'_, State>, site: Site) -> Result<()> {
        self.wake(&mut state);
        self.end_batch(state, site, Key::Explicit)
    }

    /// Makes the write-backs that the policy calls for. One that fails is made at the eviction.
    pub(super) fn write_back(&self) {
        let _ = self.advise("write_back", Key::Explicit, Planner::write_back);
    }

    fn end_batch(&self, mut state: MutexGuard<'_, State>, site: Site, key: Key) -> Result<()> {
        let batch = state.finish()?;
        drop(state);
        self.issue(batch, site, key)
    }

    /// Gives the driver a batch's hints, as long as the switch has `key`. The lock must not be held.
    pub(super) fn issue(&self, batch: Batch, site: Site, key: Key) -> Result<()> {
        let Some(hints) = batch.hints else {
            self.log(site, batch.loaded, Toward::Device);
            return Ok(());
        };
        let log = |bytes, toward| self.log(site, bytes, toward);
        Ok(hints.issue(self.0.switch.has(key), self.0.recorder.as_deref(), log)?)
    }

    pub(super) fn log(&self, site: Site, bytes: usize, toward: Toward) {
        if bytes > 0 && self.0.switch.has(Key::Debug) {
            driver::log_prefetch(site, bytes, toward);
        }
    }
}

impl State {
    /// Ends a batch of moves.
    #[inline]
    pub(super) fn finish(&mut self) -> Result<Batch> {
        if !self.store.has_moved() {
            return Ok(Batch { hints: None, loaded: 0 });
        }
        let hints = self.store.finish()?;
        self.store.tier().into_iter().for_each(|tier| tier.tend(&mut self.planner));
        self.trace_levels();
        let total = self.planner.traffic().to_device_bytes;
        Ok(Batch {
            hints,
            loaded: (total - std::mem::replace(&mut self.logged_bytes, total)) as usize,
        })
    }
}
