//! How much of the budget there is to use.
//!
//! Reservations set some of it aside. And the GPU may have less to give than the budget says,
//! because others use it too: the planner then keeps below a *ceiling*, as far as pins allow.

use super::{Mover, Planner, Refusal};

/// What was resident when the GPU ran out.
#[derive(Clone, Copy)]
pub(super) struct Ceiling {
    bytes: usize,
    /// The count of loaded bytes at which to try for more again.
    lapses: u64,
}

impl Planner {
    pub fn budget(&self) -> usize {
        self.budget
    }

    /// Changes the budget, and evicts what no longer fits. If that is refused, it stays as it was.
    pub fn set_budget<E>(
        &mut self,
        budget: usize,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), Refusal<E>> {
        self.withdraw_choice();
        self.clear(self.budget.saturating_sub(budget), mover)?;
        self.budget = budget;
        self.resize_policy();
        Ok(())
    }

    /// Frees `bytes`, and keeps them free until they are [put back](Self::put_back).
    pub fn set_aside<E>(
        &mut self,
        bytes: usize,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), Refusal<E>> {
        self.clear(bytes, mover)?;
        self.aside_bytes += bytes;
        self.resize_policy();
        Ok(())
    }

    pub fn has_aside(&self) -> bool {
        self.aside_bytes > 0
    }

    /// Whether the GPU has lately had less than the budget.
    pub fn has_ceiling(&self) -> bool {
        self.ceiling.is_some()
    }

    pub fn put_back(&mut self, bytes: usize) {
        self.aside_bytes -= bytes;
        self.resize_policy();
    }

    fn clear<E>(&mut self, needed: usize, mover: &mut dyn Mover<E>) -> Result<(), Refusal<E>> {
        if needed > self.unpinned_room() {
            return Err(self.refusal(needed));
        }
        self.make_room(needed, mover)
    }

    /// Why `needed` bytes do not fit beside what is pinned.
    pub(super) fn refusal<E>(&self, needed: usize) -> Refusal<E> {
        if needed > self.budget {
            return Refusal::TooLarge { needed };
        }
        Refusal::Pinned { needed, pinned: self.pinned_bytes + self.aside_bytes }
    }

    /// The most that may be resident.
    pub(super) fn room(&self) -> usize {
        self.budget - self.aside_bytes
    }

    /// The most that is to be resident, unless pins need more.
    pub(super) fn target(&self) -> usize {
        self.ceiling.map_or(self.room(), |ceiling| ceiling.bytes.min(self.room()))
    }

    /// Whether every buffer could be resident at once.
    pub(super) fn is_all_fitting(&self) -> bool {
        self.live_bytes <= self.target()
    }

    pub(super) fn unpinned_room(&self) -> usize {
        self.room().saturating_sub(self.pinned_bytes)
    }

    pub(super) fn free_bytes(&self) -> usize {
        self.target().saturating_sub(self.device_bytes())
    }

    /// Notes that the GPU has no more to give.
    pub(super) fn lower_ceiling(&mut self) {
        let bytes = self.device_bytes();
        let lapses = self.traffic.loaded_bytes.saturating_add(bytes as u64);
        self.ceiling = Some(Ceiling { bytes, lapses });
        self.resize_policy();
    }

    /// Others may have freed their memory. Finding out costs one refused allocation.
    pub(super) fn lift_lapsed_ceiling(&mut self) {
        let loaded = self.traffic.loaded_bytes;
        if self.ceiling.take_if(|ceiling| loaded >= ceiling.lapses).is_some() {
            self.resize_policy();
        }
    }

    /// Tells the policy how much room there is for blocks.
    pub(super) fn resize_policy(&mut self) {
        self.ranking
            .resize(self.target().saturating_sub(self.device_bytes() - self.resident_bytes));
    }
}
