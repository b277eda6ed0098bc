//! Plain device memory, with copies to and from host memory and a disk.
//!
//! | part | job |
//! | --- | --- |
//! | [`device_pool`] | the memory of blocks |
//! | [`link`] | copies between a block and a page |
//! | [`compressor`] | the same through the codec, and its [`inbox`] |
//! | [`host`], [`disk`] | the pages of saved copies |
//! | [`checker`], [`mirrors`] | the writes that nobody declared, with [`readback`] |
//! | [`idle`] | gives unused memory back |

mod block;
mod checker;
mod compressor;
mod device_pool;
mod disk;
mod host;
mod idle;
mod inbox;
mod link;
mod mirrors;
mod pieces;
mod readback;
mod stopwatch;

use std::sync::Arc;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUdeviceptr;
use prefetch_codec::{CPU_FORMS, Kernels};

use self::block::{Block, Blocks};
use self::checker::Checker;
use self::compressor::Compressor;
use self::device_pool::{DevicePool, Purpose};
pub use self::disk::Disk;
use self::host::HostTier;
#[cfg(test)]
pub use self::host::LEAST_LIMIT as LEAST_HOST_LIMIT;
use self::idle::Watch;
pub use self::idle::release_unused_memory;
use self::inbox::Inbox;
use self::link::Link;
use self::mirrors::Mirrors;
use super::log::{Event, Log};
use super::{Backend, Contents, Deferred, Hint, Need, OnDevice, Options, Stall, Tier};
use crate::driver::{Toward, simulator};
use crate::file_range::FileRange;
use crate::label::Label;
use crate::planner::{
    Action, BlockId, BufferId, Check, Compress, Findings, Mirror, Move, Mover, Original, PerUse,
    SavedCopies, Span, Target, Use,
};
use crate::trace::Recorder;
use crate::trace::format::Line;
use crate::{PoolUsage, Result, Stats};

pub struct Spill {
    /// First, so that the pools are not shared when they are dropped.
    _watch: Watch,
    context: Arc<CudaContext>,
    recorder: Option<Arc<Recorder>>,
    kernels: Arc<Kernels>,
    blocks: Blocks,
    device: Arc<DevicePool>,
    /// Memory of cudarc's that the next block of a buffer is to have.
    adopted: Option<(BufferId, CUdeviceptr)>,
    host: HostTier,
    inbox: Inbox,
    link: Link,
    checker: Checker,
    mirrors: Mirrors,
    /// What the current batch has done, if there is a batch.
    batch: Option<Log>,
}

impl Spill {
    pub fn new(options: Options) -> Result<Self> {
        let (device, host) = (Arc::new(DevicePool::new(&options)?), HostTier::new(&options)?);
        let Options { context, owner, recorder, times_transfers, .. } = options;
        context.bind_to_thread()?;
        CPU_FORMS.into_iter().try_for_each(simulator::register_kernel)?;
        let kernels = Arc::new(Kernels::load(&context)?);
        let checker = Checker::new(&context, kernels.clone())?;
        Ok(Self {
            _watch: Watch::new(&context, owner, vec![device.clone(), host.pool().clone()])?,
            inbox: Inbox::default(),
            link: Link::new(checker.after_transfers.clone(), recorder.clone(), times_transfers)?,
            mirrors: Mirrors::new(kernels.clone(), checker.after_transfers.clone()),
            context,
            recorder,
            kernels,
            blocks: Blocks::new(),
            device,
            adopted: None,
            host,
            checker,
            batch: None,
        })
    }

    /// The host limit, and the disk, which knows its own.
    pub fn limits(&self) -> (usize, Arc<Disk>) {
        (self.host.limit(), self.host.disk().clone())
    }

    fn transfer(&mut self, toward: Toward, step: Move) -> Result<(), Stall> {
        let page = match toward {
            Toward::Device => self.host.load(step.buffer, step.span)?,
            Toward::Host => self.host.save(step.buffer, step.span)?,
        };
        self.link.copy(toward, self.blocks[step.block].on_device(), step.span, page)
    }

    fn log(&mut self, event: Event, buffer: BufferId, span: Span) {
        self.batch.get_or_insert_default().add(event, self.host.label(buffer), span.len());
    }

    /// Whatever it is asked for is part of a batch.
    fn compressor(&mut self) -> Compressor<'_> {
        self.batch.get_or_insert_default();
        let Self { kernels, blocks, device, host, inbox, link, recorder, .. } = self;
        Compressor { kernels, blocks, device, host, inbox, link, recorder: recorder.as_deref() }
    }
}

fn pair(blocks: &mut Blocks, ids: [BlockId; 2]) -> [&mut Block; 2] {
    blocks.get_disjoint_mut(ids).expect("both blocks are resident")
}

impl Mover<Stall> for Spill {
    fn apply(&mut self, step: Move) -> Result<(), Stall> {
        let Move { action, buffer, block: id, span } = step;
        // Freeing memory leaves nothing to finish.
        if action != Action::Release {
            self.batch.get_or_insert_default();
        }
        match action {
            Action::Allocate { bytes, free } => {
                let adopted = self.adopted.take_if(|(owner, _)| *owner == buffer);
                let purpose = adopted.map_or(Purpose::Block, |(_, it)| Purpose::Adopted(it));
                let memory = self.device.take(bytes, free, purpose)?;
                self.blocks.insert(id, Block::new(memory, span));
                self.host.note_allocated(buffer, span);
            }
            Action::Load if self.original(buffer, span) == Some(Original::Zeros) => {
                return Ok(self.link.zero(self.blocks[id].on_device(), span)?);
            }
            Action::Load if self.host.compressed(buffer, span).is_some() => {
                return self.decompress(&mut PerUse::from_iter([step]));
            }
            Action::Load => {
                self.transfer(Toward::Device, step)?;
                self.log(Event::Load, buffer, span);
            }
            Action::Gather { from } => {
                self.mirrors.gather(pair(&mut self.blocks, [from, id]), span)?
            }
            Action::WriteBack => {
                self.transfer(Toward::Host, step)?;
                self.log(Event::WriteBack, buffer, span);
            }
            Action::Evict | Action::Release => {
                self.device.give_back(self.blocks.remove(id).expect("it is resident").memory);
                self.checker.forget(id);
                if action == Action::Evict {
                    self.host.note_evicted(buffer, span);
                    self.log(Event::Evict, buffer, span);
                }
            }
        }
        if let Some(recorder) = &self.recorder {
            recorder.moved(step);
        }
        Ok(())
    }

    fn page_bytes(&self) -> usize {
        self.host.page_bytes()
    }

    fn original(&self, buffer: BufferId, span: Span) -> Option<Original> {
        self.host.original(buffer, span)
    }

    fn read_ahead(&mut self, buffer: BufferId, span: Span) -> bool {
        self.host.read_ahead(buffer, span)
    }

    fn note_equal(&mut self, buffer: BufferId, block: BlockId, spans: &[Span]) {
        self.checker.note_equal((buffer, block), spans, &mut self.blocks, &mut self.host);
    }

    fn check(&mut self, check: &Check) -> Result<Findings, Stall> {
        let findings = self.checker.check(check, &mut self.blocks, &mut self.host)?;
        if let Some(recorder) = &self.recorder {
            for (&page, &size) in check.measured.iter().zip(&findings.sizes) {
                recorder.note(Line::Measure, check.buffer, page, Some(size));
            }
        }
        Ok(findings)
    }

    fn start_checks(&mut self, checks: &[Check]) {
        // What fails here is tried again at the eviction.
        let _ = self.checker.start(checks, &mut self.blocks, &self.host);
    }

    fn compress(&mut self, step: Compress) -> Result<bool, Stall> {
        let measure = self.checker.measure(step.block, step.page).expect("the page was measured");
        let is_compressed = self.compressor().compress(step, &measure)?;
        if is_compressed {
            let event =
                if step.target == Target::Host { Event::WriteBack } else { Event::Compress };
            self.log(event, step.buffer, step.page);
        }
        Ok(is_compressed)
    }

    fn compressed_size(&self, buffer: BufferId, page: Span) -> Option<usize> {
        self.host.compressed_size(buffer, page)
    }

    fn decompress(&mut self, loads: &mut PerUse<Move>) -> Result<(), Stall> {
        self.compressor().decompress(loads)?;
        for &mut Move { buffer, span, .. } in loads {
            let is_on_device = self.host.compressed(buffer, span).is_some_and(|it| it.is_on_device);
            self.log(if is_on_device { Event::Decompress } else { Event::Load }, buffer, span);
        }
        Ok(())
    }

    fn inbox_bytes(&self) -> Option<usize> {
        Inbox::bytes(self.page_bytes())
    }

    fn open_inbox(&mut self, free: usize) -> bool {
        self.inbox.open(&self.device, self.host.page_bytes(), free)
    }

    fn close_inbox(&mut self) {
        self.inbox.close(&self.device);
    }

    fn spill_compressed(&mut self, buffer: BufferId, page: Span) -> Result<(), Stall> {
        self.compressor().spill(buffer, page)?;
        self.log(Event::WriteBack, buffer, page);
        Ok(())
    }

    fn drop_compressed(&mut self, buffer: BufferId, page: Span) {
        if let Some(memory) = self.host.drop_from_device(buffer, page) {
            self.device.give_back(memory);
        }
    }

    fn snapshot(&mut self, mirror: Mirror, holder: BlockId) -> Result<(), Stall> {
        self.mirrors.snapshot(mirror, &mut self.blocks[holder], &mut self.host)
    }

    fn merge(&mut self, mirror: Mirror, holder: BlockId) -> Result<(), Stall> {
        // A guard may be dropped on a thread that has no context.
        self.context.bind_to_thread()?;
        let blocks = pair(&mut self.blocks, [mirror.block, holder]);
        Ok(self.mirrors.merge(mirror, blocks)?)
    }

    fn drop_snapshots(&mut self, block: BlockId) {
        self.mirrors.forget(block, &mut self.host);
    }

    fn is_stall(&self, error: &Stall) -> bool {
        matches!(error, Stall::Retry(_))
    }

    fn is_checking(&self, error: &Stall) -> bool {
        matches!(error, Stall::Retry(need) if need.is_always_awaited())
    }

    fn is_stuck(&self, error: &Stall) -> bool {
        matches!(error, Stall::Retry(need) if self.host.has_failed(need))
    }

    fn is_full(&self, error: &Stall) -> bool {
        matches!(error, Stall::Full(_))
    }
}

impl Backend for Spill {
    fn add(&mut self, buffer: BufferId, label: &Arc<Label>) -> Deferred<'static> {
        self.host.add(buffer, label);
        Deferred::NOTHING
    }

    fn remove(&mut self, buffer: BufferId) -> Deferred<'static> {
        let (waits, frames) = self.host.remove(buffer);
        if frames.is_empty() {
            Deferred::NOTHING
        } else {
            Deferred::drop_after(&self.context, waits, frames)
        }
    }

    fn adopt(&mut self, buffer: BufferId, address: CUdeviceptr) {
        self.adopted = Some((buffer, address));
    }

    fn on_device(&mut self, _: BufferId, block: BlockId) -> OnDevice<'_> {
        self.blocks[block].on_device()
    }

    fn fill<'a>(
        &mut self,
        buffer: BufferId,
        page: Span,
        contents: Contents<'a>,
    ) -> Result<Deferred<'a>, Stall> {
        let frame = self.host.begin_fill(buffer, page)?;
        Ok(Deferred::new(move || {
            for (span, address) in frame.pieces(page.start, page) {
                // SAFETY: the frame has room for the page, and nothing else uses it.
                unsafe { contents.write(span, address) };
            }
            Ok(())
        }))
    }

    fn filled(&mut self, buffer: BufferId, page: Span) {
        self.host.end_fill(buffer, page);
    }

    fn start_as_original(&mut self, buffer: BufferId, file: Option<&FileRange>) {
        self.host.start_as_original(buffer, file);
    }

    fn prepare_read(&mut self, buffer: BufferId, span: Span) -> Result<(), Stall> {
        self.host.require_packed(buffer, span)
    }

    unsafe fn read(
        &mut self,
        buffer: BufferId,
        span: Span,
        target: *mut u8,
    ) -> Result<Deferred<'static>> {
        let pages = span.pages(self.page_bytes()).map(|piece| self.host.saved(buffer, piece));
        let pages = pages.collect::<Result<Vec<_>>>()?;
        Ok(Deferred::new(move || {
            let mut scratch = disk::Scratch::default();
            // SAFETY: each lies in the span, and the caller vouches for the target.
            pages.iter().try_for_each(|page| unsafe {
                page.read(target.add(page.span.start - span.start), &mut scratch)
            })
        }))
    }

    fn prepare_retry(
        &mut self,
        need: Need,
        is_first: bool,
        saved: &mut dyn SavedCopies,
    ) -> Result<Deferred<'static>> {
        match need {
            Need::Codec => Ok(self.checker.load_codec()),
            need => self.host.prepare_retry(need, is_first, saved),
        }
    }

    fn anticipate(&mut self, need: Need, saved: &mut dyn SavedCopies) {
        self.host.anticipate(&need, saved);
    }

    fn expect_write_backs(&mut self, bytes: usize) {
        self.host.grow_ahead(bytes);
    }

    fn end_batch(
        &mut self,
        saved: &mut dyn SavedCopies,
        hint: Hint,
    ) -> Result<Option<Deferred<'static>>> {
        self.host.end_batch();
        let Some(log) = self.batch.take() else { return Ok(None) };
        self.link.end_batch()?;
        self.host.maintain(saved);
        let print = move || {
            log.print(hint);
            Ok(())
        };
        Ok(Some(if hint.is_logged { Deferred::new(print) } else { Deferred::NOTHING }))
    }

    fn check_placeable(&self, uses: &[Use], tier: Tier) -> Result<()> {
        if tier == Tier::Host { self.host.check_placeable(uses) } else { Ok(()) }
    }

    fn place(&mut self, buffer: BufferId, span: Span, tier: Tier) -> Result<(), Stall> {
        Ok(match tier {
            Tier::Disk => self.host.move_to_disk(buffer, span),
            _ => self.host.move_to_memory(buffer, span),
        }?)
    }

    fn tier_of(&self, buffer: BufferId, span: Span) -> Tier {
        self.host.tier_of(buffer, span)
    }

    fn release_unused(&mut self) -> Deferred<'static> {
        let device = self.device.clone();
        Deferred::new(move || device.release(0))
    }

    fn count(&mut self, stats: &mut Stats) {
        self.link.count(stats);
        self.host.count(stats, stats.to_host_time.is_some());
    }

    fn pool_usage(&self) -> Result<Option<PoolUsage>> {
        self.device.usage()
    }
}
