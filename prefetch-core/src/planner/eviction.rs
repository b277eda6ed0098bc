//! Makes room, by asking the hints and then the policy what can best be spared.

use super::hints::Advice;
use super::policy::Forecast;
use super::{Access, BlockId, Buffer, BufferId, Claimant, Destination, Mover, Planner, Refusal};

impl Planner {
    /// Evicts until `bytes` are free, or until only the ceiling is in the way.
    pub(super) fn make_room<E>(
        &mut self,
        bytes: usize,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), Refusal<E>> {
        self.make_needed_room(bytes, mover)?;
        if bytes == 0 || self.free_bytes() >= bytes.saturating_add(self.scratch_bytes()) {
            return Ok(());
        }
        // Scratch space is worth a wait for the GPU, but no failure.
        match self.make_spare_room(bytes, Claimant::Policy(self.ranking.now()), mover) {
            Err(error) if mover.is_checking(&error) => Err(error.into()),
            // An eviction that stopped halfway has taken room, and given none.
            _ => self.make_needed_room(bytes, mover),
        }
    }

    fn make_needed_room<E>(
        &mut self,
        bytes: usize,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), Refusal<E>> {
        while self.free_bytes() < bytes {
            if !(self.shrink_compressed(mover)? || self.free_some(Destination::Device, mover)?) {
                // Others have pinned what was resident while this launch was stalled.
                let is_enough = bytes <= self.room() - self.resident_bytes;
                return if is_enough { Ok(()) } else { Err(self.refusal(bytes)) };
            }
        }
        Ok(())
    }

    /// Evicts until the device holds no more than `bytes`, or all that is left is pinned.
    pub fn evict_down_to<E>(&mut self, bytes: usize, mover: &mut dyn Mover<E>) -> Result<(), E> {
        while self.device_bytes() > bytes && self.free_some(Destination::Host, mover)? {}
        Ok(())
    }

    /// Takes a step toward more room, at whatever cost. Returns false if all that is left is pinned.
    fn free_some<E>(
        &mut self,
        destination: Destination,
        mover: &mut dyn Mover<E>,
    ) -> Result<bool, E> {
        let victim = self.victim().map(|victim| victim.block);
        if victim.is_none() && (self.spill_oldest_compressed(mover)? || self.close_inbox(mover)) {
            return Ok(true);
        }
        let Some(id) = victim.or_else(|| self.last_resort()) else { return Ok(false) };
        match self.evict(id, destination, mover) {
            // A victim that cannot be saved is kept, and fails a caller only when it is the last resort.
            Err(error)
                if mover.is_stuck(&error) && self.blocks[id].advice != Some(Advice::Kept) =>
            {
                self.advise(id, Some(Advice::Kept));
            }
            outcome => outcome?,
        }
        Ok(true)
    }

    /// Evicts only what is needed later than the claimant's bytes. Returns whether those are free.
    pub(super) fn make_spare_room<E>(
        &mut self,
        bytes: usize,
        claimant: Claimant,
        mover: &mut dyn Mover<E>,
    ) -> Result<bool, E> {
        if bytes > self.target().saturating_sub(self.pinned_bytes) {
            return Ok(false);
        }
        let due = if let Claimant::Policy(due) = claimant { due } else { self.ranking.now() + 1 };
        while self.free_bytes() < bytes.saturating_add(self.scratch_bytes()) {
            if self.shrink_compressed(mover)? {
                continue;
            }
            let is_short = claimant == Claimant::User && self.free_bytes() < bytes;
            match self.victim() {
                Some(victim) if victim.due > due => {
                    self.evict(victim.block, Destination::Device, mover)?
                }
                _ if is_short && self.spill_oldest_compressed(mover)? => {}
                _ => break,
            }
        }
        Ok(self.free_bytes() >= bytes)
    }

    /// What new buffers can take with nothing evicted for them.
    pub fn spare_room(&self) -> usize {
        self.free_bytes().saturating_sub(self.scratch_bytes())
    }

    /// Loads a new buffer from the host, if there is [spare room](Self::spare_room) for it.
    pub fn populate<E>(&mut self, buffer: BufferId, mover: &mut dyn Mover<E>) -> Result<(), E> {
        let Buffer { whole, bytes, .. } = self.buffers[buffer];
        if self.blocks[whole].resident || bytes == 0 || self.blocks[whole].bytes > self.spare_room()
        {
            return Ok(());
        }
        self.fill(self.whole_use(buffer, Access::Read), whole, mover)
    }

    pub(super) fn any_victim(&mut self) -> Option<BlockId> {
        self.victim().map(|victim| victim.block).or_else(|| self.last_resort())
    }

    /// The unpinned block that will be missed least, short of those that hints protect.
    fn victim(&mut self) -> Option<Forecast> {
        if let Some(block) = self.unwanted() {
            return Some(Forecast { block, due: Forecast::NEVER });
        }
        self.cheapest_victim()
    }

    /// The policy's choice among the unpinned blocks.
    pub(super) fn ranked_victim(&mut self) -> Option<Forecast> {
        loop {
            let victim = self.ranking.victim()?;
            if self.blocks[victim.block].pins == 0 {
                return Some(victim);
            }
            // The policy learns of a pin only when it is in the way, which keeps launches cheap.
            self.set_parked(victim.block, true);
        }
    }
}
