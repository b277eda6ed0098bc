//! Reads pages from the disk before they are loaded.
//!
//! The planner summons what it is about to load. That is a launch or two ahead, too little to keep
//! a disk busy, so each page also remembers which one came after it. At first that is the order in
//! which they were made. While the pages keep to this trail, reading runs ahead along it.

use std::iter::successors;

use super::page::{Io, PageId, Standing};
use super::workers::Job;
use super::{HostTier, Need};
use crate::Result;
use crate::planner::{BufferId, Span};

/// How many pages of the trail are looked at.
const SIGHT: usize = 64;
/// The uses of other pages after which one that was summoned is no longer expected.
const PATIENCE: u64 = 4 * SIGHT as u64;

#[derive(Default)]
pub struct Trail {
    created: Option<PageId>,
    /// The latest page to be loaded that came from the disk.
    loaded: Option<PageId>,
    /// Whether that was expected.
    pub is_kept: bool,
    /// For how long it had been unused.
    pub interval: Option<u64>,
}

impl HostTier {
    /// Starts to read what the disk alone has of `span`, as far as there is room. Returns whether
    /// all of it is in memory already.
    pub fn summon(&mut self, buffer: BufferId, span: Span) -> bool {
        if self.pages.tally().stored_bytes == 0 {
            return true;
        }
        self.reap();
        let mut absent = self.pages_of(buffer, span);
        absent.retain(|&mut id| !self.pages[id].is_in_memory());
        self.read_ahead(&absent);
        absent.is_empty()
    }

    /// The most memory for pages that are not yet loaded.
    pub(super) fn window_bytes(&self) -> usize {
        (self.limit() / 8).min(256 << 20)
    }

    pub(super) fn note_created(&mut self, id: PageId) {
        if let Some(previous) = self.trail.created.replace(id) {
            self.pages.update(previous, |page| _ = page.next.get_or_insert(id));
        }
    }

    pub(super) fn note_load(&mut self, id: PageId) {
        if self.pages[id].summoned.is_none() {
            return;
        }
        self.trail.is_kept = self.coming().contains(&id);
        self.trail.interval = Some(self.clock - self.pages[id].used);
        if let Some(previous) = self.trail.loaded.replace(id) {
            self.pages.update(previous, |page| page.next = Some(id));
        }
    }

    pub(super) fn follow_trail(&mut self) {
        let is_lapsed = |&(time, _): &(u64, PageId)| self.clock - time > PATIENCE;
        let lapsed: Vec<_> = self.pages.of(Standing::Summoned).take_while(is_lapsed).collect();
        for (_, id) in lapsed {
            self.pages.update(id, |page| page.summoned = None);
        }
        if self.trail.is_kept {
            let mut coming = self.coming();
            coming.retain(|&id| !self.pages[id].is_resident);
            self.read_ahead(&coming);
        }
    }

    /// Starts to read a page that is only on the disk, or says what that needs.
    pub(super) fn start_read(&mut self, id: PageId) -> Result<Option<Need>> {
        let extent = self.pages[id].extent.clone().expect("saved bytes are in some tier");
        let frame = match self.lend(self.pages[id].span.len()) {
            Ok(frame) => frame,
            Err(need) => return Ok(Some(need)),
        };
        self.workers.submit(Job::Read { transfer: self.transfer(id, &frame), extent })?;
        let now = Some(self.clock);
        self.pages.update(id, |page| {
            (page.frame, page.io, page.summoned) = (Some(frame), Some(Io::Reading), now);
        });
        Ok(None)
    }

    fn read_ahead(&mut self, ids: &[PageId]) {
        for &id in ids {
            let page = &self.pages[id];
            if page.frame.is_some() || page.extent.is_none() || page.failure.is_some() {
                continue;
            }
            // While the disk takes no more, every free frame is one that a caller has fought for.
            let is_enough =
                self.pages.tally().summoned_bytes >= self.window_bytes() || self.failure.is_some();
            // A failure is dropped. If it matters, the launch that needs the page says so.
            if is_enough || !matches!(self.start_read(id), Ok(None)) {
                return;
            }
        }
    }

    fn coming(&self) -> Vec<PageId> {
        let next =
            |&id: &PageId| self.pages.get(id)?.next.filter(|&id| self.pages.get(id).is_some());
        successors(self.trail.loaded, next).skip(1).take(SIGHT).collect()
    }
}
