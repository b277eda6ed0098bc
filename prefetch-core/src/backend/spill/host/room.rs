//! Makes room in host memory: for a caller that is stalled, and in the background so that few are.

use super::eviction::Eviction;
use super::page::{Busy, PageId};
use super::pool::{Availability, Growth};
use super::progress::Ticket;
use super::workers::Job;
use super::{HostTier, Need};
use crate::backend::Deferred;
use crate::order::Waits;
use crate::planner::{Access, SavedCopies, Span};
use crate::resource::Kind;
use crate::{Bytes, Error, Result};

/// What comes of looking for a frame.
enum Search {
    Grow(Growth),
    Then(Deferred<'static>),
}

impl HostTier {
    /// Works toward what a caller needs. A write that failed before its first call does not count.
    pub fn prepare_retry(
        &mut self,
        need: Need,
        is_first: bool,
        saved: &mut dyn SavedCopies,
    ) -> Result<Deferred<'static>> {
        let (ticket, had_failed) = (self.pool.progress.ticket(), self.has_failed(&need));
        let has_collected = self.collect_finished();
        if self.has_failed(&need) && !had_failed {
            // The caller may have a way round it.
            return Ok(Deferred::NOTHING);
        }
        if is_first {
            self.failure = None;
        }
        let wait = match need {
            Need::Codec => Deferred::NOTHING,
            Need::Gpu(waits) | Need::Reports(waits) | Need::Frees(waits) => waits.into(),
            Need::Frame(bytes) => self.wait_for_frame(bytes, ticket, saved)?,
            Need::Gap(bytes) => self.make_gap(bytes, ticket, saved)?,
            Need::Raw(id) => self.make_raw(id, ticket, saved)?,
            Need::InMemory(id) => self.fetch(id, ticket, saved)?,
            Need::OnDisk(id) => self.wait_until_on_disk(id, ticket)?,
            Need::HostChecksum(..) if has_collected => Deferred::NOTHING,
            Need::HostChecksum(id, part) => self.take_checksum(id, part, ticket)?,
        };
        self.maintain(saved);
        Ok(wait)
    }

    /// Whether what is needed is a page that could not be read.
    pub fn has_failed(&self, need: &Need) -> bool {
        matches!(*need, Need::InMemory(id) | Need::Raw(id) if self.pages.get(id).is_some_and(|page| page.failure.is_some()))
    }

    /// Starts on what a caller needed that will not wait for it.
    pub fn anticipate(&mut self, need: &Need, saved: &mut dyn SavedCopies) {
        let ticket = self.pool.progress.ticket();
        match *need {
            Need::Frame(bytes) => {
                if let Ok(Search::Grow(growth)) = self.find_frame(bytes, ticket, saved) {
                    let _ = self.workers.submit(Job::Grow(growth));
                }
            }
            Need::Gap(bytes) => drop(self.make_gap(bytes, ticket, saved)),
            _ => {}
        }
    }

    /// Keeps some frames free, once they have been short, and reads ahead. It never has to succeed.
    pub fn maintain(&mut self, saved: &mut dyn SavedCopies) {
        self.drop_loaded_pages(saved);
        if !self.has_been_full && !self.pages.totals().has_pages_to_read() {
            return;
        }
        self.collect_finished();
        self.pages.sort();
        let is_streaming = self.load_order.is_streaming(&self.pages, self.clock);
        let most = self.limit()
            - 2 * self.page_bytes
            - if is_streaming { self.read_ahead_bytes() } else { 0 };
        let is_over = |tier: &Self| {
            let totals = tier.pages.totals();
            tier.has_been_full
                && totals.in_memory_bytes > most + totals.requested_bytes + totals.writing_bytes
        };
        while is_over(self) && matches!(self.evict_page(false, saved), Ok(Eviction::Done)) {}
        self.read_in_load_order();
    }

    /// Pins more memory in the background, if write-backs of `bytes` would soon have to wait for it.
    pub fn grow_ahead(&mut self, bytes: usize) {
        let bytes = bytes.min(self.page_bytes);
        if let Availability::AfterGrowth(growth) = self.pool.availability(bytes, 3 * bytes) {
            let _ = self.workers.submit(Job::Grow(growth));
        }
    }

    fn take_checksum(
        &mut self,
        id: PageId,
        part: Span,
        ticket: Ticket,
    ) -> Result<Deferred<'static>> {
        if self.pages[id].busy.is_none() {
            let bytes = self.saved(id.0, part)?;
            self.submit(id, Busy::Summing, Job::Sum(id, bytes))?;
        }
        Ok(ticket.wait())
    }

    fn fetch(
        &mut self,
        id: PageId,
        ticket: Ticket,
        saved: &mut dyn SavedCopies,
    ) -> Result<Deferred<'static>> {
        let Some(page) = self.pages.get(id) else { return Ok(Deferred::NOTHING) };
        if page.busy.is_some() {
            return Ok(ticket.wait());
        }
        if page.frame.is_some() || page.on_device.is_some() || self.drop_if_unneeded(id, saved) {
            return Ok(Deferred::NOTHING);
        }
        if let Some(error) = self.pages.update(id, |page| page.failure.take()).flatten() {
            return Err(error);
        }
        let bytes = self.pages[id].stored_len();
        match self.start_read(id)? {
            None => Ok(ticket.wait()),
            Some(Need::Gap(_)) => self.make_gap(bytes, ticket, saved),
            Some(_) => self.wait_for_frame(bytes, ticket, saved),
        }
    }

    pub(super) fn wait_for_frame(
        &mut self,
        bytes: usize,
        ticket: Ticket,
        saved: &mut dyn SavedCopies,
    ) -> Result<Deferred<'static>> {
        Ok(self.find_frame(bytes, ticket, saved)?.into())
    }

    fn find_frame(
        &mut self,
        bytes: usize,
        ticket: Ticket,
        saved: &mut dyn SavedCopies,
    ) -> Result<Search> {
        let wait = loop {
            match self.pool.availability(bytes, 0) {
                Availability::Now => break Deferred::NOTHING,
                Availability::AfterGrowth(growth) => return Ok(Search::Grow(growth)),
                Availability::Growing => break ticket.wait(),
                Availability::Full => self.has_been_full = true,
            }
            if let Some(waits) = self.oldest_in_flight()? {
                break waits.into();
            }
            self.pages.sort();
            let has_jobs = self.pages.totals().jobs > 0;
            let eviction = match self.evict_page(true, saved)? {
                Eviction::Impossible if !has_jobs => self.drop_spare_copies(saved)?,
                eviction => eviction,
            };
            match eviction {
                Eviction::InUse(waits) => break waits.into(),
                Eviction::Done => {}
                Eviction::Impossible if has_jobs => break ticket.wait(),
                Eviction::Impossible => break self.wait_for_other_threads(bytes, ticket)?,
            }
        };
        Ok(Search::Then(wait))
    }

    /// What to wait for until the next frame of no page comes free, if there is one.
    pub(super) fn oldest_in_flight(&mut self) -> Result<Option<Waits>> {
        let Some((hazards, _)) = self.in_flight.front_mut() else { return Ok(None) };
        let mut waits = Waits::default();
        hazards.conflicts(None, Access::Write, &mut waits)?;
        Ok(Some(waits))
    }

    /// With no page left to take a frame from, only frames that other threads are using can help.
    fn wait_for_other_threads(
        &mut self,
        bytes: usize,
        ticket: Ticket,
    ) -> Result<Deferred<'static>> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let advice = format!(
            "other threads and guards are using all of the {} limit; raise PREFETCH_HOST_LIMIT",
            Bytes(self.limit())
        );
        Ok(ticket
            .wait_with_timeout(self.patience, Error::out_of_memory(Kind::Pinned, bytes, advice)))
    }
}

impl From<Search> for Deferred<'static> {
    fn from(search: Search) -> Self {
        match search {
            Search::Grow(growth) => Self::new(move || growth.run()),
            Search::Then(wait) => wait,
        }
    }
}
