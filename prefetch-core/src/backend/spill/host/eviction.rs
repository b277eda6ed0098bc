//! Chooses the pages that give up their frames.
//!
//! Copies of what is resident go first, since that moves nothing. Then a page that a whole cycle has
//! passed by. Otherwise the *newest* goes, so that a loop larger than the tier keeps most of the
//! tier's pages and streams the rest.

use super::HostTier;
use super::page::EvictionClass::*;
use super::page::{Page, PageId};
use crate::Result;
use crate::order::Waits;
use crate::planner::{Access, SavedCopies};

/// How many pages of a class are tried for one whose frame no copy is using.
const CHOICES: usize = 8;

/// How an attempt to take a page's frame went.
pub(super) enum Eviction {
    /// It is free, or a step nearer to that.
    Done,
    InUse(Waits),
    Impossible,
}

impl HostTier {
    pub(super) fn evict_page(
        &mut self,
        is_urgent: bool,
        saved: &mut dyn SavedCopies,
    ) -> Result<Eviction> {
        let choices = self.victims(is_urgent);
        let idle = choices.iter().copied().find(|&id| self.pages.hazards(id).is_idle());
        let Some(id) = idle.or(choices.first().copied()) else { return Ok(Eviction::Impossible) };
        let page = &self.pages[id];
        let is_needed = !saved.is_spare(id.0, page.span);
        if page.may_be_spare && is_needed {
            self.pages.update(id, |page| page.may_be_spare = false);
            return Ok(Eviction::Done);
        }
        let is_kept = is_needed || (page.was_dropped && saved.is_current(id.0, page.span));
        if is_kept && !page.can_be_read_again() {
            let is_enough = is_urgent && self.pages.totals().writing_bytes >= self.page_bytes;
            if is_enough || self.failure.is_some() {
                return Ok(Eviction::Impossible);
            }
            return self.start_write(id).map(|()| Eviction::Done);
        }
        let eviction = self.free_frame(id)?;
        if matches!(eviction, Eviction::Done) && self.pages[id].extent.is_none() {
            self.drop_if_unneeded(id, saved);
        }
        Ok(eviction)
    }

    /// The pages to take a frame from, best first.
    fn victims(&self, is_urgent: bool) -> Vec<PageId> {
        let oldest = |class| self.pages.of(class);
        let newest = |class| self.pages.of(class).rev();
        let is_stale = |&(used, _): &(u64, PageId)| {
            self.load_order.interval.is_some_and(|interval| self.clock - used > 2 * interval)
        };
        let is_last_resort = is_urgent && self.pages.totals().jobs == 0;
        let classes: [&mut dyn Iterator<Item = (u64, PageId)>; 8] = [
            &mut oldest(OnDevice),
            &mut oldest(OnDisk).take_while(is_stale),
            &mut oldest(OnlyCopy).take_while(is_stale).filter(|_| self.failure.is_none()),
            &mut oldest(OnDeviceAndDisk),
            &mut newest(OnDisk),
            &mut newest(OnlyCopy),
            &mut oldest(Placed).take_while(|_| is_urgent),
            &mut oldest(Requested).take_while(|_| is_last_resort),
        ];
        let firsts = classes.into_iter().map(|class| class.take(CHOICES).map(|(_, id)| id));
        firsts.map(Vec::from_iter).find(|ids| !ids.is_empty()).unwrap_or_default()
    }

    /// When the disk takes no more: drops every copy, in either tier, that can be spared.
    pub(super) fn drop_spare_copies(&mut self, saved: &mut dyn SavedCopies) -> Result<Eviction> {
        let mut outcome = Eviction::Impossible;
        for id in self.pages.ids() {
            let page = &self.pages[id];
            let (has_frame, has_extent) = (page.frame.is_some(), page.extent.is_some());
            let is_spare = (has_frame || has_extent) && saved.is_spare(id.0, page.span);
            if page.busy.is_some() || !(is_spare || has_frame && page.can_be_read_again()) {
                continue;
            }
            if let in_use @ Eviction::InUse(_) = self.free_frame(id)? {
                return Ok(in_use);
            }
            if is_spare && self.drop_if_unneeded(id, saved) && has_extent {
                self.failure = None;
            }
            outcome = Eviction::Done;
        }
        Ok(outcome)
    }

    /// Frees the frames of pages that were only passing through.
    pub(super) fn drop_loaded_pages(&mut self, saved: &mut dyn SavedCopies) {
        for id in std::mem::take(&mut self.just_loaded) {
            let Some(page) = self.pages.get(id) else { continue };
            if page.busy.is_none() && saved.is_spare(id.0, page.span) {
                let in_use = self.pages.update(id, |page| {
                    page.was_dropped |= page.original.is_some();
                    Some((std::mem::take(&mut page.hazards), page.frame.take()?))
                });
                self.in_flight.extend(in_use.flatten());
                if self.pages[id].extent.is_none() {
                    self.drop_if_unneeded(id, saved);
                }
            }
        }
    }

    /// Frees a page's frame, unless a queued copy is using it.
    pub(super) fn free_frame(&mut self, id: PageId) -> Result<Eviction> {
        let mut waits = Waits::default();
        self.pages.hazards(id).conflicts(None, Access::Write, &mut waits)?;
        if !waits.is_empty() {
            return Ok(Eviction::InUse(waits));
        }
        self.pages
            .update(id, |page| (page.frame, page.requested, page.is_placed) = (None, None, false));
        Ok(Eviction::Done)
    }

    /// Forgets the bytes of a page that has no frame, if the device has all that is current of them.
    /// An original is kept for as long as any of it is current.
    pub(super) fn drop_if_unneeded(&mut self, id: PageId, saved: &mut dyn SavedCopies) -> bool {
        let Page { span, original, .. } = self.pages[id];
        let is_unneeded = match original {
            Some(_) => !saved.is_current(id.0, span),
            None => !saved.is_needed(id.0, span),
        };
        if is_unneeded {
            saved.note_dropped(id.0, span);
            self.pages.update(id, |page| {
                (page.extent, page.failure, page.was_dropped) = (None, None, true);
                (page.compressed_size, page.original) = (None, None);
                page.checksums.invalidate(span);
            });
        }
        is_unneeded
    }
}
