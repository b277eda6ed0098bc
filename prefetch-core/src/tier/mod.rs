//! Where `spill` memory keeps what is off the device: host memory up to a limit, and then a disk.
//!
//! A buffer's saved copy is cut into *pages*, so that one larger than the limit can stream through,
//! and a small view reads little from the disk. A page in host memory has a *frame*, and one on the
//! disk an *extent*.
//!
//! All of this runs under the manager's lock, and never blocks. A call that cannot go on says what
//! it [needs](Need), and [`HostTier::serve`] turns that into a [`Chore`] to do without the lock.

mod disk;
mod fill;
mod page;
mod placing;
mod pool;
mod progress;
mod reading;
mod relief;
mod shedding;
pub mod system;
mod workers;

use std::sync::Arc;

use self::disk::Extent;
pub use self::disk::{Disk, Scratch};
pub use self::fill::fill;
use self::page::{Io, Page, PageId, Pages};
pub use self::pool::{Frame, HostPool};
use self::reading::Trail;
pub use self::relief::Chore;
use self::workers::{Done, Job, Transfer, Workers};
use crate::label::Label;
use crate::order::{Hazards, Waits};
use crate::planner::{Access, BufferId, PerUse, Span};
use crate::resource::HostMemory;
use crate::{Error, Result, Stats};

/// A copy of this size runs at the link's full rate.
const LARGEST_PAGE: usize = 16 << 20;
const SMALLEST_PAGE: usize = 4 << 10;
/// The least host limit: pages to stage a few transfers in.
pub const LEAST_LIMIT: usize = 16 * SMALLEST_PAGE;

/// What a call is stalled for.
#[derive(Clone, Copy)]
pub enum Need {
    /// Host memory for so many bytes.
    Frame(usize),
    /// A page in host memory, and out of the workers' hands.
    Page(PageId),
    /// A page on the disk, and its frame idle.
    Stored(PageId),
}

/// Where a copy finds a span of one page.
pub struct Staged<'a> {
    pub address: *mut u8,
    pub is_pageable: bool,
    pub hazards: &'a mut Hazards,
}

/// Where the host can read some saved bytes, which this keeps as they are.
pub enum Source {
    Memory(Arc<dyn HostMemory>),
    Disk(Arc<Extent>),
}

pub struct HostTier {
    page_bytes: usize,
    pages: Pages,
    pool: Arc<HostPool>,
    disk: Arc<Disk>,
    workers: Workers,
    /// Counts the uses of pages.
    clock: u64,
    trail: Trail,
    /// What the pool held when it was last found full, or more if it has held more since.
    capacity: Option<usize>,
    /// Why a write failed. No other starts until a caller has been told, or has asked afresh.
    failure: Option<Error>,
}

impl HostTier {
    pub fn new(pool: Arc<HostPool>, disk: Disk) -> Self {
        let disk = Arc::new(disk);
        Self {
            page_bytes: 1 << (pool.limit / 32).clamp(SMALLEST_PAGE, LARGEST_PAGE).ilog2(),
            pages: Pages::default(),
            workers: Workers::new(disk.clone(), pool.progress.clone()),
            pool,
            disk,
            clock: 0,
            trail: Trail::default(),
            capacity: None,
            failure: None,
        }
    }

    pub fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    pub fn limit(&self) -> usize {
        self.pool.limit
    }

    pub fn disk(&self) -> Arc<Disk> {
        self.disk.clone()
    }

    pub fn count(&mut self, stats: &mut Stats, is_timed: bool) {
        self.reap();
        let (tally, pool, disk) = (self.pages.tally(), self.pool.usage(), self.disk.usage());
        stats.host_bytes = tally.framed_bytes as u64;
        stats.peak_host_bytes = pool.peak_used_bytes as u64;
        stats.pageable_bytes = pool.pageable_bytes as u64;
        stats.disk_bytes = tally.stored_bytes as u64;
        stats.peak_disk_bytes = disk.peak_used_bytes as u64;
        (stats.to_disk_bytes, stats.from_disk_bytes) = (disk.written.0, disk.read.0);
        stats.to_disk_time = is_timed.then_some(disk.written.1);
        stats.from_disk_time = is_timed.then_some(disk.read.1);
    }

    /// Memory for a page of a new buffer, to fill and then [`install`](Self::install).
    pub fn lend(&mut self, bytes: usize) -> Result<Arc<Frame>, Need> {
        self.pool.take(bytes).ok_or(Need::Frame(bytes))
    }

    pub fn install(&mut self, buffer: BufferId, label: &Arc<Label>, span: Span, frame: Arc<Frame>) {
        let (id, used) = (self.create(buffer, label, span), self.tick());
        self.pages.update(id, |page| (page.frame, page.used) = (Some(frame), used));
        // A frame that was out on loan can now be taken from its page.
        self.pool.progress.announce();
    }

    /// Where to load `span` from.
    pub fn load(&mut self, buffer: BufferId, span: Span) -> Result<Staged<'_>, Need> {
        let id = self.page_at(buffer, span.start);
        if !self.pages[id].is_in_memory() {
            return Err(Need::Page(id));
        }
        self.note_load(id);
        Ok(self.stage(id, span, false))
    }

    /// Where to write `span` back to.
    pub fn save(
        &mut self,
        buffer: BufferId,
        label: &Arc<Label>,
        span: Span,
    ) -> Result<Staged<'_>, Need> {
        let id = self.create(buffer, label, span);
        let page = &self.pages[id];
        let rest_is_on_disk = page.frame.is_none() && page.extent.is_some() && span != page.span;
        if page.io.is_some() || rest_is_on_disk {
            return Err(Need::Page(id));
        }
        if page.frame.is_none() {
            let frame = self.lend(page.span.len())?;
            self.pages.update(id, |page| page.frame = Some(frame));
            self.grow_ahead(self.pages[id].span.len());
        }
        Ok(self.stage(id, span, true))
    }

    /// Notes that the device has, or no longer has, room for `span`.
    pub fn set_resident(&mut self, buffer: BufferId, span: Span, is_resident: bool) {
        for id in self.pages_of(buffer, span) {
            self.pages.update(id, |page| page.is_resident = is_resident);
        }
    }

    /// Where the host reads a span of one page after `waits`, and the span's offset there.
    pub fn source(
        &mut self,
        buffer: BufferId,
        span: Span,
        waits: &mut Waits,
    ) -> Result<(Source, usize)> {
        let id = self.page_at(buffer, span.start);
        self.pages.hazards(id).conflicts(None, Access::Read, waits)?;
        let source = match &self.pages[id] {
            page @ Page { frame: Some(frame), .. } if page.is_in_memory() => {
                Source::Memory(frame.clone())
            }
            page => Source::Disk(page.extent.clone().expect("saved bytes are in some tier")),
        };
        Ok((source, span.start - id.1))
    }

    /// Forgets a buffer. Returns its frames, each with the copies that may still be using it.
    pub fn remove(&mut self, buffer: BufferId) -> Vec<(Arc<dyn HostMemory>, Hazards)> {
        let ids = self.pages_of(buffer, Span::from(0..usize::MAX));
        let pages = ids.into_iter().filter_map(|id| self.pages.remove(id));
        pages.filter_map(|page| Some((page.frame? as _, page.hazards))).collect()
    }

    fn page_at(&self, buffer: BufferId, offset: usize) -> PageId {
        (buffer, offset - offset % self.page_bytes)
    }

    fn pages_of(&self, buffer: BufferId, span: Span) -> PerUse<PageId> {
        self.pages.starting_in(buffer, Span { start: self.page_at(buffer, span.start).1, ..span })
    }

    fn create(&mut self, buffer: BufferId, label: &Arc<Label>, span: Span) -> PageId {
        let id @ (_, start) = self.page_at(buffer, span.start);
        if self.pages.get(id).is_none() {
            let span = Span::from(start..label.bytes.min(start + self.page_bytes));
            self.pages.insert(id, Page::new(label.clone(), span));
            self.note_created(id);
        }
        id
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// Notes that a copy is about to use a page's frame.
    fn stage(&mut self, id: PageId, span: Span, writes: bool) -> Staged<'_> {
        let used = self.tick();
        let frame = self.pages.update(id, |page| {
            (page.used, page.is_resident, page.summoned, page.is_placed) =
                (used, true, None, false);
            if writes {
                (page.extent, page.failure) = (None, None);
            }
            page.frame.clone()
        });
        let frame = frame.flatten().expect("the page is in memory");
        let address = frame.start().wrapping_add(span.start - id.1);
        Staged { address, is_pageable: frame.is_pageable, hazards: self.pages.hazards(id) }
    }

    fn transfer(&self, id: PageId, frame: &Arc<Frame>) -> Transfer {
        let Page { label, span, .. } = &self.pages[id];
        Transfer { page: id, label: label.clone(), frame: frame.clone(), bytes: span.len() }
    }

    /// Starts to write a page that is only in its frame.
    fn start_write(&mut self, id: PageId) -> Result<()> {
        let mut after = Waits::default();
        self.pages.hazards(id).conflicts(None, Access::Read, &mut after)?;
        let transfer = self.transfer(id, self.pages[id].frame.as_ref().expect("it is in memory"));
        self.workers.submit(Job::Write { transfer, after })?;
        self.pages.update(id, |page| page.io = Some(Io::Writing));
        Ok(())
    }

    /// Enters what the workers have done in the books.
    fn reap(&mut self) {
        for done in self.workers.take_done() {
            match done {
                Done::Written(id, written) => {
                    _ = self.pages.update(id, |page| {
                        page.io = None;
                        match written {
                            Ok(extent) => page.extent = Some(Arc::new(extent)),
                            Err(error) => self.failure = Some(error),
                        }
                    })
                }
                Done::Read(id, read) => {
                    _ = self.pages.update(id, |page| {
                        (page.io, page.failure) = (None, read.err());
                        if page.failure.is_some() {
                            (page.frame, page.summoned) = (None, None);
                        }
                    })
                }
            }
        }
    }
}
