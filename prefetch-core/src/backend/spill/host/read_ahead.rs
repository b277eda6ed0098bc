//! Reads pages from the disk before they are loaded.
//!
//! The planner says what it is about to load. That is a launch or two ahead, too little to keep a
//! disk busy, so each page also remembers which one was loaded after it. At first that is the order
//! in which they were made. While loads follow this order, reading runs ahead along it.

use std::iter::successors;

use super::page::{Busy, EvictionClass, PageId, Pages};
use super::workers::Job;
use super::{HostTier, Need};
use crate::Result;
use crate::backend::Tier;
use crate::planner::{BufferId, Span};

/// How many pages ahead are looked at.
const DISTANCE: usize = 64;
/// The uses of other pages after which one that was read ahead is no longer expected.
const EXPIRY: u64 = 4 * DISTANCE as u64;

#[derive(Default)]
pub struct LoadOrder {
    created: Option<PageId>,
    /// The latest page to be loaded that came from the disk.
    loaded: Option<PageId>,
    /// Whether that was expected.
    pub is_followed: bool,
    /// For how long it had been unused.
    pub interval: Option<u64>,
    /// When it was loaded.
    loaded_at: u64,
}

impl LoadOrder {
    pub fn note_created(&mut self, id: PageId, pages: &mut Pages) {
        if let Some(previous) = self.created.replace(id) {
            pages.update(previous, |page| _ = page.next.get_or_insert(id));
        }
    }

    pub fn note_load(&mut self, id: PageId, pages: &mut Pages, now: u64) {
        if pages[id].requested.is_none() {
            return;
        }
        self.is_followed = self.coming(pages).contains(&id);
        (self.interval, self.loaded_at) = (Some(now - pages[id].used), now);
        if let Some(previous) = self.loaded.replace(id) {
            pages.update(previous, |page| page.next = Some(id));
        }
    }

    /// Whether pages have lately been coming from the disk, and have not been freed since.
    pub fn is_streaming(&self, pages: &Pages, now: u64) -> bool {
        self.loaded.is_some_and(|id| pages.get(id).is_some()) && now - self.loaded_at <= EXPIRY
    }

    fn coming(&self, pages: &Pages) -> Vec<PageId> {
        let next = |&id: &PageId| pages.get(id)?.next.filter(|&id| pages.get(id).is_some());
        successors(self.loaded, next).skip(1).take(DISTANCE).collect()
    }
}

impl HostTier {
    /// Starts to read what the disk alone has of `span`, as far as there is room. Returns whether
    /// all of it is in memory already.
    pub fn read_ahead(&mut self, buffer: BufferId, span: Span) -> bool {
        if !self.pages.totals().has_pages_to_read() {
            return true;
        }
        self.collect_finished();
        let mut absent = self.pages_of(buffer, span);
        absent.retain(|&mut id| self.pages[id].tier() == Tier::Disk);
        self.start_reads(&absent);
        absent.is_empty()
    }

    /// The most memory for pages that are read and not yet loaded.
    pub(super) fn read_ahead_bytes(&self) -> usize {
        (self.limit() / 8).min(256 << 20)
    }

    pub(super) fn read_in_load_order(&mut self) {
        let is_expired = |&(time, _): &(u64, PageId)| self.clock - time > EXPIRY;
        let expired: Vec<_> =
            self.pages.of(EvictionClass::Requested).take_while(is_expired).collect();
        for (_, id) in expired {
            self.pages.update(id, |page| page.requested = None);
        }
        if self.load_order.is_followed {
            let mut coming = self.load_order.coming(&self.pages);
            coming.retain(|&id| !self.pages[id].may_be_spare);
            self.start_reads(&coming);
        }
    }

    /// Starts to read a page that is only on the disk. If there is no frame for it, it returns that need.
    pub(super) fn start_read(&mut self, id: PageId) -> Result<Option<Need>> {
        let frame = match self.pages[id].compressed_size {
            Some(size) => self.take_gap(size),
            None => self.take_frame(self.pages[id].span.len()),
        };
        let Ok(frame) = frame else { return Ok(frame.err()) };
        let bytes = self.saved(id.0, self.pages[id].span)?.into_stored();
        self.submit(id, Busy::Reading, Job::Read(id, bytes, frame.clone()))?;
        let now = Some(self.clock);
        self.pages.update(id, |page| (page.frame, page.requested) = (Some(frame), now));
        Ok(None)
    }

    fn start_reads(&mut self, ids: &[PageId]) {
        for &id in ids {
            let page = &self.pages[id];
            if page.frame.is_some()
                || !page.can_be_read_again()
                || page.tier() != Tier::Disk
                || page.failure.is_some()
                || page.busy.is_some()
            {
                continue;
            }
            // While writes to the disk fail, a free frame was freed for a caller that is waiting.
            let is_enough = self.pages.totals().requested_bytes >= self.read_ahead_bytes()
                || self.failure.is_some();
            // A failure is dropped. If it matters, the launch that needs the page says so.
            if is_enough || !matches!(self.start_read(id), Ok(None)) {
                return;
            }
        }
    }
}
