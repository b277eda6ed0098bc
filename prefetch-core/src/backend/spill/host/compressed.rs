//! Pages that are compressed. Such a page is read in any part, but only ever written whole. It is in
//! device memory, or else in a frame, an extent or both, like any other.

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;

use super::eviction::Eviction;
use super::page::{Busy, PageId};
use super::pool::Frame;
use super::progress::Ticket;
use super::workers::Job;
use super::{HostTier, Need};
use crate::Result;
use crate::backend::spill::device_pool::DeviceMemory;
use crate::backend::{Deferred, Stall};
use crate::order::{Hazards, Waits};
use crate::planner::{Access, BufferId, SavedCopies, Span};

/// Memory for a compressed page, with the work that uses it.
pub enum Storage {
    Device(DeviceMemory),
    Host(Arc<Frame>, Hazards),
}

/// A compressed page that a kernel can read.
#[derive(Clone, Copy)]
pub struct Source {
    pub page: Span,
    pub address: CUdeviceptr,
    pub size: usize,
    pub is_on_device: bool,
}

impl HostTier {
    pub fn compressed_size(&self, buffer: BufferId, page: Span) -> Option<usize> {
        self.pages.get((buffer, page.start))?.compressed_size
    }

    /// The page that `span` is in, if it is compressed and a kernel can read it where it is.
    pub fn compressed(&self, buffer: BufferId, span: Span) -> Option<Source> {
        let page = self.pages.get(self.page_at(buffer, span.start))?;
        let size = page.compressed_size?;
        let address = match (&page.on_device, &page.frame) {
            (Some(memory), _) => memory.address,
            (None, Some(frame)) if page.is_in_memory() => {
                frame.address_for_kernels()? as CUdeviceptr
            }
            _ => return None,
        };
        Some(Source { page: page.span, address, size, is_on_device: page.on_device.is_some() })
    }

    /// The work that uses the memory of the page that `span` is in.
    pub fn hazards(&mut self, buffer: BufferId, span: Span) -> &mut Hazards {
        self.pages.hazards(self.page_at(buffer, span.start))
    }

    pub fn note_decompressed(&mut self, buffer: BufferId, span: Span) {
        let id = self.page_at(buffer, span.start);
        if self.pages[id].frame.is_some() {
            self.note_load(id);
        }
    }

    /// A frame that a kernel can write, unless the tier is too full or too fragmented for that.
    pub fn take_frame_for_kernels(&mut self, bytes: usize) -> Result<Option<Arc<Frame>>, Need> {
        match self.take_gap(bytes) {
            Ok(frame) => Ok(frame.address_for_kernels().map(|_| frame)),
            Err(Need::Frame(_)) if self.pool.is_at_limit() => Ok(None),
            Err(need) => Err(need),
        }
    }

    /// A frame in one piece, unless [`make_gap`](Self::make_gap) has given up.
    pub fn take_gap(&mut self, bytes: usize) -> Result<Arc<Frame>, Need> {
        if self.pool.lacks_gap(bytes) && !self.is_out_of_gaps {
            return Err(Need::Gap(bytes));
        }
        self.take_frame(bytes)
    }

    /// Has the next batch of moves look for gaps again.
    pub fn end_batch(&mut self) {
        self.is_out_of_gaps = false;
    }

    /// Frees one more frame, since kernels cannot use one that is in pieces. It never has to succeed.
    pub(super) fn make_gap(
        &mut self,
        bytes: usize,
        ticket: Ticket,
        saved: &mut dyn SavedCopies,
    ) -> Result<Deferred<'static>> {
        if !self.pool.lacks_gap(bytes) {
            return Ok(Deferred::NOTHING);
        }
        if let Some(waits) = self.oldest_in_flight()? {
            return Ok(waits.into());
        }
        self.pages.sort();
        let has_jobs = self.pages.totals().jobs > 0;
        let is_crowded = self.pages.totals().in_memory_bytes + bytes > self.limit() / 4 * 3;
        match (self.has_been_full && is_crowded).then(|| self.evict_page(true, saved)) {
            Some(Ok(Eviction::Done)) => {}
            Some(Ok(Eviction::InUse(waits))) => return Ok(waits.into()),
            Some(Ok(Eviction::Impossible)) if has_jobs => return Ok(ticket.wait()),
            _ => self.is_out_of_gaps = true,
        }
        Ok(Deferred::NOTHING)
    }

    /// Stalls while a worker has a page.
    pub fn require_idle(&self, buffer: BufferId, page: Span) -> Result<(), Need> {
        let id = (buffer, page.start);
        if self.pages.get(id).is_some_and(|page| page.busy.is_some()) {
            Err(Need::InMemory(id))
        } else {
            Ok(())
        }
    }

    /// Stalls while a kernel is compressing some of `span` on the device.
    pub fn require_packed(&mut self, buffer: BufferId, span: Span) -> Result<(), Stall> {
        let mut waits = Waits::default();
        for id in self.pages_of(buffer, span) {
            if self.pages[id].on_device.is_some() {
                self.pages.hazards(id).conflicts(None, Access::Read, &mut waits)?;
            }
        }
        if waits.is_empty() { Ok(()) } else { Err(Need::Gpu(waits).into()) }
    }

    /// Makes `storage` a page's only copy. Returns the device memory that it had before.
    pub fn store_compressed(
        &mut self,
        buffer: BufferId,
        page: Span,
        storage: Storage,
        size: usize,
    ) -> Option<DeviceMemory> {
        let (id, used) = (self.create(buffer, page), self.tick());
        let old = self.clear(id);
        self.pages.update(id, |page| {
            (page.compressed_size, page.used) = (Some(size), used);
            match storage {
                Storage::Host(frame, hazards) => {
                    (page.frame, page.hazards) = (Some(frame), hazards)
                }
                Storage::Device(mut memory) => {
                    page.hazards = std::mem::take(&mut memory.hazards);
                    page.on_device = Some(memory);
                }
            }
        });
        old
    }

    /// Forgets a page if it is on the device, and returns its memory. One that has a frame keeps that
    /// until it is written back.
    pub fn drop_from_device(&mut self, buffer: BufferId, page: Span) -> Option<DeviceMemory> {
        let id = (buffer, page.start);
        self.pages.get(id)?.on_device.as_ref()?;
        if self.pages[id].original.is_none() {
            self.pages.update(id, |page| page.checksums.invalidate(page.span));
        }
        self.clear(id)
    }

    /// Leaves a page with no copy in any tier, but for its original. Returns its device memory.
    pub(super) fn clear(&mut self, id: PageId) -> Option<DeviceMemory> {
        let (frame, on_device, hazards) = self.pages.update(id, |page| {
            (page.compressed_size, page.extent, page.failure) = (None, None, None);
            (page.requested, page.is_placed) = (None, false);
            (page.frame.take(), page.on_device.take(), std::mem::take(&mut page.hazards))
        })?;
        let Some(mut memory) = on_device else {
            self.retire_frame(frame?, hazards);
            return None;
        };
        memory.hazards = hazards;
        Some(memory)
    }

    /// Has the CPU decompress a page: a part of it is to be written, or no kernel can read its frame.
    pub(super) fn make_raw(
        &mut self,
        id: PageId,
        ticket: Ticket,
        saved: &mut dyn SavedCopies,
    ) -> Result<Deferred<'static>> {
        let Some(page) = self.pages.get(id).filter(|page| page.compressed_size.is_some()) else {
            return Ok(Deferred::NOTHING);
        };
        let span = page.span;
        if page.busy.is_some() {
            return Ok(ticket.wait());
        }
        if !saved.is_needed(id.0, span) {
            self.clear(id);
            self.drop_if_unneeded(id, saved);
            return Ok(Deferred::NOTHING);
        }
        if let Some(error) = self.pages.update(id, |page| page.failure.take()).flatten() {
            return Err(error);
        }
        let Ok(frame) = self.take_frame(span.len()) else {
            return self.wait_for_frame(span.len(), ticket, saved);
        };
        let bytes = self.saved(id.0, span)?;
        self.submit(id, Busy::Decompressing, Job::Decompress(id, bytes, frame))?;
        Ok(ticket.wait())
    }
}
