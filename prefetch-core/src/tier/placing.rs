//! Moves pages between host memory and the disk because the user says so.

use std::collections::BTreeMap;

use super::page::PageId;
use super::pool::Frame;
use super::progress::Ticket;
use super::shedding::Shed;
use super::{Chore, HostTier, Need};
use crate::planner::{BufferId, Span};
use crate::resource::Kind;
use crate::{Bytes, Error, Result};

impl HostTier {
    /// Whether all of some saved bytes are in host memory.
    pub fn is_in_memory(&self, buffer: BufferId, span: Span) -> bool {
        self.pages_of(buffer, span).into_iter().all(|id| self.pages[id].is_in_memory())
    }

    /// Checks that the pages of some spans, of buffers of these sizes, can be promoted together,
    /// beside what is being staged.
    pub fn check_placeable(
        &self,
        spans: impl Iterator<Item = (BufferId, usize, Span)>,
    ) -> Result<()> {
        let mut pages = BTreeMap::new();
        for (buffer, buffer_bytes, span) in spans {
            for piece in span.pages(self.page_bytes) {
                let id = self.page_at(buffer, piece.start);
                pages.insert(id, Frame::footprint(self.page_bytes.min(buffer_bytes - id.1)));
            }
        }
        let (bytes, room) = (pages.values().sum(), self.limit() / 2);
        if bytes <= room {
            return Ok(());
        }
        let advice =
            format!("`move_to` can place at most {} there; raise PREFETCH_HOST_LIMIT", Bytes(room));
        Err(Error::out_of_memory(Kind::Pinned, bytes, advice))
    }

    /// Brings saved bytes to host memory, where they are then the last to go.
    pub fn promote(&mut self, buffer: BufferId, span: Span) -> Result<(), Need> {
        self.summon(buffer, span);
        for id in self.pages_of(buffer, span) {
            if !self.pages[id].is_in_memory() {
                return Err(Need::Page(id));
            }
            self.pages.update(id, |page| (page.summoned, page.is_placed) = (None, true));
        }
        Ok(())
    }

    /// Leaves saved bytes on the disk alone. A failure shows when the need is served.
    pub fn demote(&mut self, buffer: BufferId, span: Span) -> Result<(), Need> {
        // Reading ahead would fetch them again.
        self.trail.is_kept = false;
        let mut ids = self.pages_of(buffer, span);
        ids.retain(|&mut id| match &self.pages[id] {
            page if page.frame.is_none() => false,
            page if page.io.is_some() => true,
            page if page.extent.is_some() => !matches!(self.take_frame(id), Ok(Shed::Progress)),
            _ => {
                if self.failure.is_none() {
                    self.failure = self.start_write(id).err();
                }
                true
            }
        });
        ids.first().map_or(Ok(()), |&id| Err(Need::Stored(id)))
    }

    pub(super) fn store(&mut self, id: PageId, ticket: Ticket) -> Result<Chore> {
        match self.pages.get(id) {
            _ if self.pages.tally().transfers > 0 => Ok(Chore::Sleep(ticket)),
            Some(page) if page.extent.is_some() => Ok(match self.take_frame(id)? {
                Shed::InUse(waits) => Chore::Await(waits),
                Shed::Progress | Shed::Impossible => Chore::Nothing,
            }),
            _ => self.failure.take().map_or(Ok(Chore::Nothing), Err),
        }
    }
}
