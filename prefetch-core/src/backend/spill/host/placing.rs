//! Moves pages between host memory and the disk because the user says so.

use std::collections::BTreeSet;

use super::eviction::Eviction;
use super::page::PageId;
use super::pool::Frame;
use super::progress::Ticket;
use super::{HostTier, Need};
use crate::backend::{Deferred, Tier};
use crate::planner::{BufferId, Original, Span, Use};
use crate::resource::Kind;
use crate::{Bytes, Error, Result};

impl HostTier {
    /// The farthest tier that some of these saved bytes would have to come from.
    pub fn tier_of(&self, buffer: BufferId, span: Span) -> Tier {
        let tier = |id| self.pages[id].tier();
        self.pages_of(buffer, span).into_iter().map(tier).max().unwrap_or(Tier::Host)
    }

    /// Checks that the pages of `uses` can be in host memory together, beside what is being staged.
    pub fn check_placeable(&self, uses: &[Use]) -> Result<()> {
        let mut pages = BTreeSet::new();
        for used in uses {
            let pieces = used.span.pages(self.page_bytes);
            pages.extend(pieces.map(|piece| self.page_at(used.buffer, piece.start)));
        }
        let bytes = pages.into_iter().map(|id| Frame::footprint(self.span_of(id).len())).sum();
        let room = self.limit() / 2;
        if bytes <= room {
            return Ok(());
        }
        let advice =
            format!("`move_to` can place at most {} there; raise PREFETCH_HOST_LIMIT", Bytes(room));
        Err(Error::out_of_memory(Kind::Pinned, bytes, advice))
    }

    /// Brings saved bytes to host memory, where they are then the last to go.
    pub fn move_to_memory(&mut self, buffer: BufferId, span: Span) -> Result<(), Need> {
        self.read_ahead(buffer, span);
        for id in self.pages_of(buffer, span) {
            if !self.pages[id].is_in_memory() {
                return Err(Need::InMemory(id));
            }
            self.pages.update(id, |page| (page.requested, page.is_placed) = (None, true));
        }
        Ok(())
    }

    /// Leaves saved bytes on the disk alone. A failure shows when the retry is prepared.
    pub fn move_to_disk(&mut self, buffer: BufferId, span: Span) -> Result<(), Need> {
        // Reading ahead would fetch them again.
        self.load_order.is_followed = false;
        let mut ids = self.pages_of(buffer, span);
        for &id in &ids {
            // Zeros are in no tier until they have a frame.
            if self.pages[id].original == Some(Original::Zeros) {
                self.pages[id].is_in_memory().then_some(()).ok_or(Need::InMemory(id))?;
                self.pages.update(id, |page| (page.original, page.requested) = (None, None));
            }
        }
        ids.retain(|&mut id| match &self.pages[id] {
            page if page.frame.is_none() => false,
            page if page.busy.is_some() => true,
            page if page.can_be_read_again() => !matches!(self.free_frame(id), Ok(Eviction::Done)),
            _ => {
                if self.failure.is_none() {
                    self.failure = self.start_write(id).err();
                }
                true
            }
        });
        ids.first().map_or(Ok(()), |&id| Err(Need::OnDisk(id)))
    }

    pub(super) fn wait_until_on_disk(
        &mut self,
        id: PageId,
        ticket: Ticket,
    ) -> Result<Deferred<'static>> {
        match self.pages.get(id) {
            _ if self.pages.totals().jobs > 0 => Ok(ticket.wait()),
            Some(page) if page.can_be_read_again() => Ok(match self.free_frame(id)? {
                Eviction::InUse(waits) => waits.into(),
                Eviction::Done | Eviction::Impossible => Deferred::NOTHING,
            }),
            _ => self.failure.take().map_or(Ok(Deferred::NOTHING), Err),
        }
    }
}
