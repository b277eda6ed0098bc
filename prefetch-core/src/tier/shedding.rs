//! Chooses the pages that give up their frames.
//!
//! Copies of what is resident go first, since that moves nothing. Then a page that a whole cycle has
//! passed by. Otherwise the *newest* goes, so that a loop larger than the tier keeps most of the
//! tier's pages and streams the rest.

use super::HostTier;
use super::page::{PageId, Standing};
use crate::Result;
use crate::order::Waits;
use crate::planner::{Access, Planner};

/// How many pages of a standing are tried for one whose frame no copy is using.
const CHOICES: usize = 8;

/// How an attempt to take a page's frame went.
pub(super) enum Shed {
    /// It is free, or will be once the page is written.
    Progress,
    InUse(Waits),
    Impossible,
}

impl HostTier {
    pub(super) fn shed(&mut self, is_urgent: bool, planner: &mut Planner) -> Result<Shed> {
        let choices = self.victims(is_urgent);
        let idle = choices.iter().copied().find(|&id| self.pages.hazards(id).is_idle());
        let Some(id) = idle.or(choices.first().copied()) else { return Ok(Shed::Impossible) };
        let page = &self.pages[id];
        let is_needed = !planner.can_spare_saved(id.0, page.span);
        if page.is_resident && is_needed {
            self.pages.update(id, |page| page.is_resident = false);
            return Ok(Shed::Progress);
        }
        let is_kept = is_needed || (page.was_given_up && planner.has_saved(id.0, page.span));
        if is_kept && page.extent.is_none() {
            let is_enough = is_urgent && self.pages.tally().writing_bytes >= self.page_bytes;
            if is_enough || self.failure.is_some() {
                return Ok(Shed::Impossible);
            }
            return self.start_write(id).map(|()| Shed::Progress);
        }
        let shed = self.take_frame(id)?;
        if matches!(shed, Shed::Progress) && self.pages[id].extent.is_none() {
            self.give_up(id, planner);
        }
        Ok(shed)
    }

    /// The pages to take a frame from, best first.
    fn victims(&self, is_urgent: bool) -> Vec<PageId> {
        let oldest = |standing| self.pages.of(standing);
        let newest = |standing| self.pages.of(standing).rev();
        let is_stale = |&(used, _): &(u64, PageId)| {
            self.trail.interval.is_some_and(|interval| self.clock - used > 2 * interval)
        };
        let is_last_resort = is_urgent && self.pages.tally().transfers == 0;
        let classes: [&mut dyn Iterator<Item = (u64, PageId)>; 8] = [
            &mut oldest(Standing::Resident),
            &mut oldest(Standing::Stored).take_while(is_stale),
            &mut oldest(Standing::Sole).take_while(is_stale).filter(|_| self.failure.is_none()),
            &mut oldest(Standing::Loaded),
            &mut newest(Standing::Stored),
            &mut newest(Standing::Sole),
            &mut oldest(Standing::Placed).take_while(|_| is_urgent),
            &mut oldest(Standing::Summoned).take_while(|_| is_last_resort),
        ];
        let firsts = classes.into_iter().map(|class| class.take(CHOICES).map(|(_, id)| id));
        firsts.map(Vec::from_iter).find(|ids| !ids.is_empty()).unwrap_or_default()
    }

    /// When the disk takes no more: gives up every copy, in either tier, that can be spared.
    pub(super) fn salvage(&mut self, planner: &mut Planner) -> Result<Shed> {
        let mut outcome = Shed::Impossible;
        for id in self.pages.ids() {
            let page = &self.pages[id];
            let (has_frame, has_extent) = (page.frame.is_some(), page.extent.is_some());
            let is_spare = (has_frame || has_extent) && planner.can_spare_saved(id.0, page.span);
            if !(is_spare || has_frame && has_extent) {
                continue;
            }
            if let in_use @ Shed::InUse(_) = self.take_frame(id)? {
                return Ok(in_use);
            }
            if is_spare && self.give_up(id, planner) && has_extent {
                self.failure = None;
            }
            outcome = Shed::Progress;
        }
        Ok(outcome)
    }

    /// Frees a page's frame, unless a queued copy is using it.
    pub(super) fn take_frame(&mut self, id: PageId) -> Result<Shed> {
        let mut waits = Waits::default();
        self.pages.hazards(id).conflicts(None, Access::Write, &mut waits)?;
        if !waits.is_empty() {
            return Ok(Shed::InUse(waits));
        }
        self.pages
            .update(id, |page| (page.frame, page.summoned, page.is_placed) = (None, None, false));
        Ok(Shed::Progress)
    }

    /// Forgets a page that has no frame, if the device has all that is current of it.
    pub(super) fn give_up(&mut self, id: PageId, planner: &mut Planner) -> bool {
        let span = self.pages[id].span;
        let is_spare = !planner.needs_saved(id.0, span);
        if is_spare {
            planner.forget_saved(id.0, span);
            self.pages.update(id, |page| {
                (page.extent, page.failure, page.was_given_up) = (None, None, true);
            });
        }
        is_spare
    }
}
