//! Makes room in host memory: for a caller that is stalled, and in the background so that few are.

use std::time::{Duration, Instant};

use super::page::PageId;
use super::pool::{Growth, Outlook};
use super::progress::Ticket;
use super::shedding::Shed;
use super::workers::Job;
use super::{HostTier, Need};
use crate::order::Waits;
use crate::planner::Planner;
use crate::resource::Kind;
use crate::{Bytes, Error, Result};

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
}
