//! Makes room in host memory: for a caller that is stalled, and in the background so that few are.
//!
//! Copies of what is resident go first, since that moves nothing. Then a page that a whole cycle has
//! passed by. Otherwise the *newest* goes, so that a loop larger than the tier keeps most of the
//! tier's pages and streams the rest.

use std::time::{Duration, Instant};

use super::page::{PageId, Standing};
use super::pool::{Growth, Outlook};
use super::progress::Ticket;
use super::workers::Job;
use super::{HostTier, Need};
use crate::order::Waits;
use crate::planner::{Access, Planner};
use crate::resource::Kind;
use crate::{Bytes, Error, Result};

/// How many pages of a standing are tried for one whose frame no copy is using.
const CHOICES: usize = 8;

/// What a stalled caller does, without the lock, before it tries again.
#[must_use]
pub enum Chore {
    Nothing,
    Grow(Growth),
    Await(Waits),
    /// For the workers, who always finish.
    Sleep(Ticket),
    /// For frames that other threads have borrowed, with the error for when they do not return them.
    Hope(Ticket, Error),
}

impl Chore {
    pub fn run(self, patience: Duration) -> Result<()> {
        match self {
            Self::Nothing => {}
            Self::Grow(growth) => growth.run()?,
            Self::Await(waits) => waits.block()?,
            Self::Sleep(ticket) => _ = ticket.wait(None),
            Self::Hope(ticket, error) => {
                return ticket
                    .wait(Instant::now().checked_add(patience))
                    .then_some(())
                    .ok_or(error);
            }
        }
        Ok(())
    }
}

/// How an attempt to take a page's frame went.
pub(super) enum Shed {
    /// It is free, or will be once the page is written.
    Progress,
    InUse(Waits),
    Impossible,
}

impl HostTier {
    /// Works toward what a caller needs. A write that failed before its first call does not count.
    pub fn serve(&mut self, need: Need, is_first: bool, planner: &mut Planner) -> Result<Chore> {
        let ticket = self.pool.progress.ticket();
        let had_failed = self.has_failed(need);
        self.reap();
        if self.has_failed(need) && !had_failed {
            // The caller may have a way round it.
            return Ok(Chore::Nothing);
        }
        if is_first {
            self.failure = None;
        }
        let chore = match need {
            Need::Frame(bytes) => self.find_room(bytes, ticket, planner),
            Need::Page(id) => self.fetch(id, ticket, planner),
            Need::Stored(id) => self.store(id, ticket),
        }?;
        self.tend(planner);
        Ok(chore)
    }

    /// Whether what is needed is a page that could not be read.
    pub fn has_failed(&self, need: Need) -> bool {
        let Need::Page(id) = need else { return false };
        self.pages.get(id).is_some_and(|page| page.failure.is_some())
    }

    /// Starts on what a caller needed that will not wait for it.
    pub fn anticipate(&mut self, need: Need, planner: &mut Planner) {
        if let Need::Frame(bytes) = need
            && let Ok(Chore::Grow(growth)) =
                self.find_room(bytes, self.pool.progress.ticket(), planner)
        {
            let _ = self.workers.submit(Job::Grow(growth));
        }
    }

    /// Keeps some room free, once that has been scarce, and reads ahead. It never has to succeed.
    pub fn tend(&mut self, planner: &mut Planner) {
        if self.capacity.is_none() && self.pages.tally().stored_bytes == 0 {
            return;
        }
        self.reap();
        self.pages.sort();
        if let Some(capacity) = &mut self.capacity {
            *capacity = self.pool.usage().used_bytes.max(*capacity);
            let most = *capacity - self.window_bytes() - 2 * self.page_bytes;
            let is_over = |tier: &Self| {
                let tally = tier.pages.tally();
                tally.framed_bytes > most + tally.summoned_bytes + tally.writing_bytes
            };
            while is_over(self) && matches!(self.shed(false, planner), Ok(Shed::Progress)) {}
        }
        self.follow_trail();
    }

    /// Pins more memory in the background, if write-backs of `bytes` would soon have to wait for it.
    pub fn grow_ahead(&mut self, bytes: usize) {
        let bytes = bytes.min(self.page_bytes);
        if let Outlook::Growth(growth) = self.pool.outlook(bytes, 3 * bytes) {
            let _ = self.workers.submit(Job::Grow(growth));
        }
    }

    fn fetch(&mut self, id: PageId, ticket: Ticket, planner: &mut Planner) -> Result<Chore> {
        let Some(page) = self.pages.get(id) else { return Ok(Chore::Nothing) };
        if page.io.is_some() {
            return Ok(Chore::Sleep(ticket));
        }
        if page.frame.is_some() || self.give_up(id, planner) {
            return Ok(Chore::Nothing);
        }
        if let Some(error) = self.pages.update(id, |page| page.failure.take()).flatten() {
            return Err(error);
        }
        match self.start_read(id)? {
            None => Ok(Chore::Sleep(ticket)),
            Some(_) => self.find_room(self.pages[id].span.len(), ticket, planner),
        }
    }

    fn find_room(&mut self, bytes: usize, ticket: Ticket, planner: &mut Planner) -> Result<Chore> {
        let mut outlook = self.pool.outlook(bytes, 0);
        if matches!(outlook, Outlook::Full) {
            self.pages.sort();
            // Fragments and the ends of slabs keep it below its limit.
            self.capacity = Some(self.pool.usage().used_bytes.max(self.limit() / 2));
        }
        loop {
            match outlook {
                Outlook::Room => return Ok(Chore::Nothing),
                Outlook::Growth(growth) => return Ok(Chore::Grow(growth)),
                Outlook::Growing => return Ok(Chore::Sleep(ticket)),
                Outlook::Full => {}
            }
            let tally = self.pages.tally();
            let shed = match self.shed(true, planner)? {
                Shed::Impossible if tally.transfers == 0 => self.salvage(planner)?,
                shed => shed,
            };
            match shed {
                Shed::InUse(waits) => return Ok(Chore::Await(waits)),
                Shed::Progress => {}
                Shed::Impossible if tally.transfers > 0 => return Ok(Chore::Sleep(ticket)),
                Shed::Impossible => return self.give_in(bytes, ticket),
            }
            outlook = self.pool.outlook(bytes, 0);
        }
    }

    /// With no page left to take a frame from, only frames that are out on loan can help.
    fn give_in(&mut self, bytes: usize, ticket: Ticket) -> Result<Chore> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let advice = format!(
            "other threads are using all of the {} limit; raise PREFETCH_HOST_LIMIT",
            Bytes(self.limit())
        );
        Ok(Chore::Hope(ticket, Error::out_of_memory(Kind::Pinned, bytes, advice)))
    }

    fn shed(&mut self, is_urgent: bool, planner: &mut Planner) -> Result<Shed> {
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
    fn salvage(&mut self, planner: &mut Planner) -> Result<Shed> {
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
    fn give_up(&mut self, id: PageId, planner: &mut Planner) -> bool {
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
