//! Pins that borrow nothing: whole buffers stay at one address, and are used as ever.

use super::holders::{HolderId, Purpose};
use super::pin::released;
use super::{Manager, Site, State};
use crate::planner::{BufferId, Refusal, Use};
use crate::{Error, Operands, Result};

impl Manager {
    /// Loads columns, all or none, and keeps them from being spilled for as long as the result
    /// lives. Unlike a guard it borrows nothing, so they can still be launched, written and dropped.
    /// A view locks all of its column.
    ///
    /// # Errors
    /// If they do not fit the budget beside what is pinned, another part of one is being written
    /// through a guard, one belongs to another manager, or loading fails.
    pub fn spill_lock(&self, columns: impl Operands) -> Result<SpillLock> {
        self.lock("spill_lock", Purpose::SpillLock, &self.own_uses("spill_lock", columns)?)
    }

    pub(super) fn lock(&self, site: Site, purpose: Purpose, uses: &[Use]) -> Result<SpillLock> {
        let mut buffers: Vec<_> = uses.iter().map(|used| used.buffer).collect();
        buffers.sort_unstable();
        buffers.dedup();
        let (mut state, ()) = self.demand(site, None, |planner, store| {
            let Some(written) = planner.anchor(&buffers, store)? else { return Ok(()) };
            let column = &store.labels[written];
            let message = format!(
                "`{site}` needs all of {column} in one place, but a part of it is being written \
                 elsewhere; drop that guard first"
            );
            Err(Refusal::Mover(Error::InvalidArgument(message).into()))
        })?;
        let State { store, holders, .. } = &mut *state;
        let held = buffers.into_iter().map(|buffer| {
            let label = &store.labels[buffer];
            (buffer, holders.add(purpose, Some(label.clone()), label.bytes))
        });
        let lock = SpillLock { manager: self.clone(), held: held.collect() };
        self.end_demand(state, site).map(|()| lock)
    }
}

/// Keeps columns on the device; see [`Manager::spill_lock`].
#[derive(Debug)]
#[must_use = "the columns can be spilled again when this is dropped"]
pub struct SpillLock {
    manager: Manager,
    held: Vec<(BufferId, HolderId)>,
}

impl Drop for SpillLock {
    fn drop(&mut self) {
        let mut state = self.manager.0.state.lock();
        let State { planner, store, holders, .. } = &mut *state;
        for &(buffer, id) in &self.held {
            // A column that was dropped has taken its pins along.
            if holders.remove(id).is_some() {
                released(planner.weigh_anchor(buffer, store));
            }
        }
        self.manager.wake(&mut state);
    }
}
