//! Where `spill` memory keeps what is off the device: host memory up to a limit, and then a disk.
//!
//! A buffer's saved copy is cut into *pages*, so that one larger than the limit can stream through,
//! and a small view reads little from the disk. A page in host memory has a *frame*, and one on the
//! disk an *extent*. A page may be [`compressed`], and only then be on the device instead. One
//! that has its [`original`] contents needs neither.
//!
//! All of this runs under the manager's lock, and never blocks. A call that cannot go on says what
//! it [needs](Need), and [`HostTier::prepare_retry`] turns that into work to do without the lock.

mod checksums;
mod compressed;
mod eviction;
mod original;
mod page;
mod placing;
mod pool;
mod progress;
mod read_ahead;
mod room;
mod saved;
mod workers;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaStream, DriverError};
use slotmap::SecondaryMap;

pub use self::compressed::{Source, Storage};
use self::page::{Busy, Page, PageId, Pages};
pub use self::pool::{Frame, HostPool};
use self::read_ahead::LoadOrder;
use self::saved::{Place, Saved};
use self::workers::{Done, Job, Workers};
use super::Need;
use super::disk::Disk;
use super::readback::{Late, Readback};
use crate::backend::{Options, Stall};
use crate::driver::{self, Toward};
use crate::file_range::FileRange;
use crate::label::Label;
use crate::order::{Fence, Hazards, Waits};
use crate::planner::{Access, BufferId, Original, PerUse, Span};
use crate::{Bytes, Compression, Error, Result, Stats, system};

/// A copy of this size runs at the link's full rate.
const LARGEST_PAGE: usize = 16 << 20;
/// Under a small budget, pages are cut down to this so that views cover whole ones to compress.
const SMALL_PAGE: usize = 256 << 10;
const SMALLEST_PAGE: usize = 4 << 10;
/// The least host limit: pages to stage a few transfers in.
pub const LEAST_LIMIT: usize = 16 * SMALLEST_PAGE;

/// A page that a copy is about to use.
pub struct PageInMemory<'a> {
    pub label: &'a Label,
    /// The offset in its buffer of its first byte.
    pub start: usize,
    pub frame: &'a Frame,
    pub hazards: &'a mut Hazards,
}

pub struct HostTier {
    /// For fetching compressed pages from the device.
    stream: Arc<CudaStream>,
    page_bytes: usize,
    labels: SecondaryMap<BufferId, Arc<Label>>,
    files: SecondaryMap<BufferId, FileRange>,
    pages: Pages,
    pool: Arc<HostPool>,
    /// The pool's, which it keeps for as long as this does: while there are pages.
    readback: Option<Arc<Readback>>,
    /// Frames of no page that queued work still uses, oldest first.
    in_flight: VecDeque<(Hazards, Arc<Frame>)>,
    disk: Arc<Disk>,
    workers: Workers,
    /// Counts the uses of pages.
    clock: u64,
    load_order: LoadOrder,
    has_been_full: bool,
    /// Whether frames that are wanted in one piece have to do without, until this batch of moves ends.
    /// An attempt may want several, and is repeated from the first.
    is_out_of_gaps: bool,
    /// Whether the GPU shares its memory with the host.
    is_integrated: bool,
    /// The pages that this batch has loaded, and that are not to keep their frames.
    just_loaded: Vec<PageId>,
    /// Why a write failed. No other starts until a caller has been told, or has asked afresh.
    failure: Option<Error>,
    /// How long to wait for frames that other threads are using.
    patience: Duration,
}

impl HostTier {
    pub fn new(options: &Options) -> Result<Self> {
        let memory = system::memory();
        // Where the budget comes out of the same memory, this tier is only the way to the disk.
        let default = (memory.free / if options.is_integrated { 16 } else { 2 }).max(LEAST_LIMIT);
        let limit = options.host_limit.map_or(default, |limit| limit.resolve(memory.total));
        if limit < LEAST_LIMIT {
            return Err(Error::InvalidArgument(format!(
                "the host limit is {}, but transfers are staged in at least {}; raise \
                 PREFETCH_HOST_LIMIT",
                Bytes(limit),
                Bytes(LEAST_LIMIT)
            )));
        }
        let disk = Arc::new(Disk::new(options.spill_dir.clone(), options.disk_limit)?);
        let pool = HostPool::new(
            &options.context,
            options.resources.pinned.clone(),
            limit,
            options.budget,
        )?;
        let for_views = match options.compression {
            Compression::Auto => (options.budget / 32).max(SMALL_PAGE),
            Compression::Off => usize::MAX,
        };
        Ok(Self {
            stream: options.context.new_stream()?,
            page_bytes: 1 << (limit / 32).min(for_views).clamp(SMALLEST_PAGE, LARGEST_PAGE).ilog2(),
            labels: SecondaryMap::new(),
            files: SecondaryMap::new(),
            pages: Pages::default(),
            workers: Workers::new(disk.clone(), pool.progress.clone()),
            pool,
            readback: None,
            in_flight: VecDeque::new(),
            disk,
            clock: 0,
            load_order: LoadOrder::default(),
            has_been_full: false,
            is_out_of_gaps: false,
            is_integrated: options.is_integrated,
            just_loaded: Vec::new(),
            failure: None,
            patience: options.patience,
        })
    }

    pub fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    pub fn limit(&self) -> usize {
        self.pool.limit
    }

    pub fn pool(&self) -> &Arc<HostPool> {
        &self.pool
    }

    pub fn disk(&self) -> &Arc<Disk> {
        &self.disk
    }

    /// There is one unless the system has pinned no memory at all.
    pub fn readback(&self) -> Option<Arc<Readback>> {
        self.readback.clone()
    }

    /// Stalls for the pool's first slab, which that is a part of.
    pub fn require_readback(&mut self) -> Result<(), Need> {
        self.readback = self.readback.take().or_else(|| self.pool.readback());
        if self.pool.has_slabs() { Ok(()) } else { Err(Need::Frame(SMALLEST_PAGE)) }
    }

    pub fn label(&self, buffer: BufferId) -> &Arc<Label> {
        &self.labels[buffer]
    }

    pub fn count(&mut self, stats: &mut Stats, is_timed: bool) {
        self.collect_finished();
        let (totals, pool, disk) = (self.pages.totals(), self.pool.usage(), self.disk.usage());
        stats.host_bytes = totals.in_memory_bytes as u64;
        stats.spilled_compressed_bytes = totals.compressed_bytes as u64;
        stats.spilled_compressed_size_bytes = totals.compressed_size_bytes as u64;
        stats.peak_host_bytes = pool.peak_used_bytes as u64;
        stats.pageable_bytes = pool.pageable_bytes as u64;
        stats.disk_bytes = totals.on_disk_bytes as u64;
        stats.peak_disk_bytes = disk.peak_used_bytes as u64;
        (stats.to_disk_bytes, stats.from_disk_bytes) = (disk.written.0, disk.read.0);
        stats.to_disk_time = is_timed.then_some(disk.written.1);
        stats.from_disk_time = is_timed.then_some(disk.read.1);
    }

    pub fn add(&mut self, buffer: BufferId, label: &Arc<Label>) {
        self.labels.insert(buffer, label.clone());
    }

    /// Forgets a buffer. Returns the work that may still be using its frames, and those.
    pub fn remove(&mut self, buffer: BufferId) -> (Result<Waits, DriverError>, Vec<Arc<Frame>>) {
        self.labels.remove(buffer);
        self.files.remove(buffer);
        let ids = self.pages_of(buffer, Span::from(0..usize::MAX));
        let pages = ids.into_iter().filter_map(|id| self.pages.remove(id));
        let mut used: Vec<_> = pages.filter_map(|page| Some((page.hazards, page.frame?))).collect();
        if self.pages.is_empty() {
            self.readback = None;
        }
        if self.labels.is_empty() {
            used.extend(self.in_flight.drain(..));
        }
        let mut waits = Waits::default();
        let found = (used.iter_mut())
            .try_for_each(|(hazards, _)| hazards.conflicts(None, Access::Write, &mut waits));
        (found.map(|()| waits), used.into_iter().map(|(_, frame)| frame).collect())
    }

    pub fn take_frame(&mut self, bytes: usize) -> Result<Arc<Frame>, Need> {
        let frame = self.pool.take(bytes).ok_or(Need::Frame(bytes))?;
        self.readback = self.readback.take().or_else(|| self.pool.readback());
        Ok(frame)
    }

    /// Keeps a frame of no page from being reused before `fence`.
    pub fn keep_until(&mut self, frame: &Arc<Frame>, fence: &Arc<Fence>) {
        let mut hazards = Hazards::default();
        hazards.note(fence, Access::Write);
        self.retire_frame(frame.clone(), hazards);
    }

    /// Frees a frame of no page, once the work that uses it has ended.
    pub fn retire_frame(&mut self, frame: Arc<Frame>, hazards: Hazards) {
        self.drop_idle_frames();
        if !hazards.have_passed() {
            self.in_flight.push_back((hazards, frame));
        }
    }

    /// The frame of a new page, which is the caller's to write until [`end_fill`](Self::end_fill).
    pub fn begin_fill(&mut self, buffer: BufferId, span: Span) -> Result<Arc<Frame>, Need> {
        let (frame, id) = (self.take_frame(span.len())?, self.create(buffer, span));
        self.pages.update(id, |page| {
            (page.frame, page.busy) = (Some(frame.clone()), Some(Busy::Filling))
        });
        Ok(frame)
    }

    pub fn end_fill(&mut self, buffer: BufferId, span: Span) {
        let used = self.tick();
        self.pages.update((buffer, span.start), |page| (page.busy, page.used) = (None, used));
        // Its frame can now be taken from it.
        self.pool.progress.announce();
    }

    /// Where to copy `span` from, if no kernel can decompress it.
    pub fn load(&mut self, buffer: BufferId, span: Span) -> Result<PageInMemory<'_>, Need> {
        let id = self.page_at(buffer, span.start);
        if !self.pages[id].is_in_memory() {
            return Err(Need::InMemory(id));
        }
        if self.pages[id].compressed_size.is_some() {
            return Err(Need::Raw(id));
        }
        self.note_load(id);
        Ok(self.in_memory(id))
    }

    /// Where to write `span` back to.
    pub fn save(&mut self, buffer: BufferId, span: Span) -> Result<PageInMemory<'_>, Need> {
        let id = self.create(buffer, span);
        self.require_idle(buffer, self.pages[id].span)?;
        if self.pages[id].compressed_size.is_some() {
            if span != self.pages[id].span {
                return Err(Need::Raw(id));
            }
            self.clear(id);
        }
        let page = &self.pages[id];
        let rest_is_on_disk = page.frame.is_none() && page.can_be_read_again() && span != page.span;
        if rest_is_on_disk {
            return Err(Need::InMemory(id));
        }
        if page.frame.is_none() {
            let frame = self.take_frame(page.span.len())?;
            self.pages.update(id, |page| page.frame = Some(frame));
            self.grow_ahead(self.pages[id].span.len());
        }
        self.pages.update(id, |page| {
            (page.extent, page.original, page.failure) = (None, None, None);
            page.checksums.invalidate(span);
        });
        self.note_use(id);
        Ok(self.in_memory(id))
    }

    /// What the host reads a span of one page through.
    pub fn saved(&mut self, buffer: BufferId, span: Span) -> Result<Saved> {
        let (id, mut after) = (self.page_at(buffer, span.start), Waits::default());
        self.pages.hazards(id).conflicts(None, Access::Read, &mut after)?;
        let compressed_size = self.pages[id].compressed_size;
        let place = match &self.pages[id] {
            page @ Page { on_device: Some(memory), .. } => {
                let mut bytes = vec![0; page.stored_len()];
                after.delay(&self.stream)?;
                // SAFETY: both have these bytes, and the copy has ended before either can change.
                unsafe {
                    driver::copy(
                        Toward::Host,
                        memory.address,
                        bytes.as_mut_ptr(),
                        bytes.len(),
                        &self.stream,
                    )
                }?;
                driver::finish(&self.stream)?;
                Place::Fetched(bytes)
            }
            page @ Page { frame: Some(frame), .. } if page.is_in_memory() => {
                Place::Memory(frame.clone())
            }
            Page { original: Some(original), .. } => self.place_of(buffer, *original),
            page => Place::Disk(page.extent.clone().expect("saved bytes are in some tier")),
        };
        Ok(Saved {
            label: self.labels[buffer].clone(),
            page_start: id.1,
            span,
            place,
            compressed_size,
            after,
        })
    }

    /// Notes that the device has room for `span`, which makes its pages the first to be looked at
    /// when frames are short.
    pub fn note_allocated(&mut self, buffer: BufferId, span: Span) {
        for id in self.pages_of(buffer, span) {
            self.pages.update(id, |page| page.may_be_spare = true);
        }
    }

    pub fn note_evicted(&mut self, buffer: BufferId, span: Span) {
        for id in self.pages_of(buffer, span) {
            self.pages.update(id, |page| {
                page.may_be_spare = false;
                page.checksums.forget_parts(span, page.span);
            });
        }
    }

    pub fn has_checksum(&self, buffer: BufferId, span: Span) -> bool {
        self.pages[self.page_at(buffer, span.start)].checksums.has(span)
    }

    pub fn set_checksum(&mut self, buffer: BufferId, span: Span, sum: Arc<Late>) {
        self.pages
            .update(self.page_at(buffer, span.start), |page| page.checksums.insert(span, sum));
    }

    /// The checksum of saved bytes of one page. It is `None` until `waits` have passed, and for bytes
    /// that cannot be read back.
    pub fn checksum(
        &self,
        buffer: BufferId,
        span: Span,
        waits: &mut Waits,
    ) -> Result<Option<u128>, Stall> {
        let id = self.page_at(buffer, span.start);
        let page = &self.pages[id];
        match page.checksums.lacking(span) {
            None => Ok(page.checksums.get(span, waits)?),
            Some(_) if page.failure.is_some() => Ok(None),
            Some(part) => Err(Need::HostChecksum(id, part).into()),
        }
    }

    fn page_at(&self, buffer: BufferId, offset: usize) -> PageId {
        (buffer, offset - offset % self.page_bytes)
    }

    fn pages_of(&self, buffer: BufferId, span: Span) -> PerUse<PageId> {
        self.pages.starting_in(buffer, Span { start: self.page_at(buffer, span.start).1, ..span })
    }

    /// The span of the page that a buffer has, or would have.
    fn span_of(&self, (buffer, start): PageId) -> Span {
        Span::from(start..self.labels[buffer].bytes.min(start + self.page_bytes))
    }

    fn create(&mut self, buffer: BufferId, span: Span) -> PageId {
        let id = self.page_at(buffer, span.start);
        if self.pages.get(id).is_none() {
            self.pages.insert(id, Page { span: self.span_of(id), ..Page::default() });
            self.load_order.note_created(id, &mut self.pages);
        }
        id
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn note_load(&mut self, id: PageId) {
        self.load_order.note_load(id, &mut self.pages, self.clock);
        // A file's page that is loaded only once needs no copy in pinned memory.
        let Page { original, was_dropped, .. } = self.pages[id];
        if self.is_integrated || (original == Some(Original::File) && !was_dropped) {
            self.just_loaded.push(id);
        }
        self.note_use(id);
    }

    fn note_use(&mut self, id: PageId) {
        let used = self.tick();
        self.pages.update(id, |page| {
            (page.used, page.may_be_spare, page.requested, page.is_placed) =
                (used, true, None, false);
        });
    }

    fn in_memory(&mut self, id: PageId) -> PageInMemory<'_> {
        let (frame, hazards) = self.pages.frame(id);
        PageInMemory { label: &self.labels[id.0], start: id.1, frame, hazards }
    }

    /// Hands a page to the workers.
    fn submit(&mut self, id: PageId, busy: Busy, job: Job) -> Result<()> {
        self.workers.submit(job)?;
        self.pages.update(id, |page| page.busy = Some(busy));
        Ok(())
    }

    /// Starts to write a page that is only in its frame.
    fn start_write(&mut self, id: PageId) -> Result<()> {
        let bytes = self.saved(id.0, self.pages[id].span)?.into_stored();
        self.submit(id, Busy::Writing, Job::Write(id, bytes))
    }

    fn drop_idle_frames(&mut self) {
        while self.in_flight.pop_front_if(|(hazards, _)| hazards.have_passed()).is_some() {}
    }

    /// Takes in what the workers have done. Returns whether there was any.
    fn collect_finished(&mut self) -> bool {
        self.drop_idle_frames();
        let finished = self.workers.take_done();
        let is_any = !finished.is_empty();
        for (id, done) in finished {
            if matches!(done, Done::Decompressed(Ok(_))) {
                self.clear(id);
            }
            self.pages.update(id, |page| {
                page.busy = None;
                match done {
                    Done::Written(Ok(extent)) => page.extent = Some(Arc::new(extent)),
                    Done::Written(Err(error)) => self.failure = Some(error),
                    Done::Read(Ok(())) => {}
                    Done::Read(Err(error)) => {
                        (page.frame, page.requested, page.failure) = (None, None, Some(error));
                    }
                    Done::Summed(span, Ok(sum)) => page.checksums.add_part(span, sum),
                    Done::Decompressed(Ok(frame)) => page.frame = Some(frame),
                    Done::Summed(_, Err(error)) | Done::Decompressed(Err(error)) => {
                        page.failure = Some(error)
                    }
                }
            });
        }
        is_any
    }
}
