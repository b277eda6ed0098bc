//! What stays on the device, and in which form.

use super::{Compressing, SPEEDUP};
use crate::planner::hints::Advice;
use crate::planner::policy::Forecast;
use crate::planner::{BlockId, Destination, Mover, Planner, SavedCopies, Use};

impl Planner {
    /// Whether a compressed page of so many bytes may stay on the device. It must not displace what
    /// hints protect, or what would cross the link raw: that saves as much for each byte of room.
    pub(super) fn admits(&self, bytes: usize) -> bool {
        let claims = [
            self.working_bytes(),
            self.advised.protected_bytes,
            self.compressing.incompressible_bytes,
            self.compressing.pages.bytes(),
            self.compressing.inbox_bytes,
        ];
        !self.is_all_fitting()
            && claims.into_iter().fold(bytes, usize::saturating_add) <= self.target()
    }

    fn working_bytes(&self) -> usize {
        self.compressing.room.bytes(self.target()).max(self.pinned_bytes)
    }

    pub(in crate::planner) fn scratch_bytes(&self) -> usize {
        if self.is_all_fitting() { 0 } else { self.compressing.room.scratch_bytes(self.target()) }
    }

    /// Frees the room of one compressed page, if one is worth less than any block. Returns whether
    /// there was one.
    pub(in crate::planner) fn shrink_compressed<E>(
        &mut self,
        mover: &mut dyn Mover<E>,
    ) -> Result<bool, E> {
        if self.is_all_fitting() && self.close_inbox(mover) {
            return Ok(true);
        }
        let pages = &self.compressing.pages;
        let Some((used, oldest)) = pages.oldest() else { return Ok(false) };
        // A block that streams is evicted within the working room. One that outlasts that is staying.
        let most = if self.is_all_fitting() { 0 } else { self.working_bytes().saturating_mul(2) };
        if pages.duplicate_raw_bytes() > most {
            self.drop_oldest_duplicate(mover);
            return Ok(true);
        }
        let is_cramped = pages.bytes().saturating_add(self.working_bytes() / 2) > self.target();
        let is_surplus = self.is_all_fitting() || is_cramped || self.is_cold(used);
        if is_surplus {
            self.take_off_device(oldest, mover)?;
        }
        Ok(is_surplus)
    }

    /// Frees the room of any compressed page. Returns whether there was one.
    pub(in crate::planner) fn spill_oldest_compressed<E>(
        &mut self,
        mover: &mut dyn Mover<E>,
    ) -> Result<bool, E> {
        let Some((_, oldest)) = self.compressing.pages.oldest() else { return Ok(false) };
        self.take_off_device(oldest, mover).map(|()| true)
    }

    /// Whether the loads since a use have cost more than a pass over all the data could, and more
    /// than it costs to send the device's pages away and fetch them again. What was used soon after
    /// is then cold too.
    fn is_cold(&mut self, used: u64) -> bool {
        let on_device = self.resident_bytes.saturating_add(self.compressing.pages.raw_bytes());
        let pass =
            self.live_bytes.saturating_sub(on_device).saturating_add(self.live_bytes / SPEEDUP);
        let limit = pass.saturating_add(self.target().saturating_mul(2)) as u64;
        let Compressing { cost, cold_before, .. } = &mut self.compressing;
        if *cost - used > limit {
            *cold_before = *cost - limit / 2;
        }
        used < *cold_before
    }

    fn drop_oldest_duplicate<E>(&mut self, mover: &mut dyn Mover<E>) {
        let Some(page) = self.compressing.pages.oldest_duplicate() else { return };
        self.compressing.pages.note_only_copy(page);
        if self.is_spare(page.0, page.1) {
            self.drop_compressed(page, mover);
        }
    }

    /// Once everything fits again, drops the compressed copies of what is resident.
    pub(in crate::planner) fn return_to_raw<E>(&mut self, uses: &[Use], mover: &mut dyn Mover<E>) {
        if self.compressing.pages.is_empty() || !self.is_all_fitting() {
            return;
        }
        while self.compressing.pages.duplicate_raw_bytes() > 0 {
            self.drop_oldest_duplicate(mover);
        }
        for used in uses {
            for page in self.compressing.pages.overlapping(used.buffer, used.span) {
                if self.is_spare(page.0, page.1) {
                    self.drop_compressed(page, mover);
                }
            }
        }
    }

    /// The policy's victim, unless that is coming back and would cross the link raw while others can
    /// still be compressed in its place.
    pub(in crate::planner) fn cheapest_victim(&mut self) -> Option<Forecast> {
        let compressible = self.resident_bytes - self.compressing.incompressible_bytes;
        let has_others = !self.compressing.pages.is_empty() && compressible > self.working_bytes();
        let oldest = self.advised.sheltered().next();
        let oldest = oldest.filter(|&(since, _)| self.is_cold(since));
        let newest = self.advised.sheltered().next_back().filter(|_| !has_others);
        if let Some((_, block)) = oldest.or(newest) {
            self.advise(block, None);
        }
        loop {
            match self.ranked_victim() {
                Some(Forecast { block, due })
                    if has_others
                        && due != Forecast::NEVER
                        && self.blocks[block].is_incompressible =>
                {
                    self.advise(block, Some(Advice::Sheltered(self.compressing.cost)));
                }
                Some(victim) => return Some(victim),
                None => return self.last_sheltered(),
            }
        }
    }

    fn last_sheltered(&self) -> Option<Forecast> {
        let is_unpinned = |&(_, id): &(u64, BlockId)| self.blocks[id].pins == 0;
        let (_, block) = self.advised.sheltered().rfind(is_unpinned)?;
        Some(Forecast { block, due: Forecast::NEVER })
    }

    /// Chooses the next victims early, and starts their checks together. Decompression is so quick
    /// that the GPU would otherwise sit idle while the host waits for each.
    pub(in crate::planner) fn check_ahead<E>(&mut self, mover: &mut dyn Mover<E>) {
        if !self.compressing.room.end_launch() || self.is_all_fitting() {
            return;
        }
        let wanted = self.scratch_bytes() + self.compressing.room.lead_bytes(self.target());
        let mut checks = Vec::new();
        while self.free_bytes() + self.advised.leaving_bytes < wanted
            && let Some(Forecast { block, due }) = self.cheapest_victim()
            && !self.ranking.is_imminent(due)
            && !self.is_loaded_ahead(block)
        {
            self.versions += 1;
            self.advise(block, Some(Advice::Leaving(self.versions)));
            checks.push(self.eviction_check(block, Destination::Device, mover));
        }
        checks.retain(|check| !check.is_empty());
        mover.start_checks(&checks);
    }
}
