//! Moves pages between blocks and their compressed form.
//!
//! The codec's kernels read and write pinned host memory directly, so a page that crosses the link
//! compressed needs no room on the device. It goes through the [`Inbox`] if that is open.

use cudarc::driver::sys::CUdeviceptr;
use prefetch_codec::{Kernels, PackJob, UnpackJob};

use super::block::Blocks;
use super::checker::Measure;
use super::device_pool::{DevicePool, Purpose};
use super::host::{HostTier, PageInMemory, Source, Storage};
use super::inbox::Inbox;
use super::link::{Link, Queued, Route};
use crate::backend::{Need, OnDevice, Stall};
use crate::driver::{self, Toward};
use crate::order::{Hazards, Waits};
use crate::planner::{Access, BufferId, Compress, Move, PerUse, Span, Target};
use crate::trace::Recorder;
use crate::trace::format::Line;
use crate::{Bytes, Error, telemetry};

/// The parts of the back end that take part.
pub struct Compressor<'a> {
    pub kernels: &'a Kernels,
    pub blocks: &'a mut Blocks,
    pub device: &'a DevicePool,
    pub host: &'a mut HostTier,
    pub inbox: &'a mut Inbox,
    pub link: &'a mut Link,
    pub recorder: Option<&'a Recorder>,
}

impl Compressor<'_> {
    /// `measure` is of the page as it is now. Returns false if the target has no room.
    pub fn compress(&mut self, step: Compress, measure: &Measure) -> Result<bool, Stall> {
        let Compress { buffer, page, size, target, .. } = step;
        self.host.require_idle(buffer, page)?;
        let Some(mut storage) = self.allocate(size, target)? else { return Ok(false) };
        if let Err(error) = self.pack(step, measure, &mut storage) {
            self.discard(storage);
            return Err(error);
        }
        self.replace(buffer, page, storage, size);
        if step.is_changed {
            self.host.forget_original(buffer, page);
        }
        self.host.set_checksum(buffer, page, measure.reports.clone());
        if let Some(recorder) = self.recorder {
            let line = if target == Target::Host { Line::WriteBack } else { Line::Compress };
            recorder.note(line, buffer, page, Some(size));
        }
        Ok(true)
    }

    /// Makes the loads whose pages are compressed where a kernel can read them, and keeps only those.
    pub fn decompress(&mut self, loads: &mut PerUse<Move>) -> Result<(), Stall> {
        let found = loads
            .drain(..)
            .filter_map(|load| Some((load, self.host.compressed(load.buffer, load.span)?)));
        let found: PerUse<_> = found.collect();
        let mut direct = PerUse::new();
        for &(load, source) in &found {
            if !self.through_inbox(load, source)? {
                direct.push((load, source));
            }
        }
        for (route, is_on_device) in [(Route::OnDevice, true), (Route::ToDevice, false)] {
            let batch = || direct.iter().filter(|(_, source)| source.is_on_device == is_on_device);
            let (key, mut waits) = (self.link.key(route), Waits::default());
            let (mut jobs, mut link_bytes) = (PerUse::new(), 0);
            for &(Move { buffer, block, span, .. }, source) in batch() {
                let _range = telemetry::activity("decompress", self.host.label(buffer), span.len());
                self.blocks[block].memory.hazards.conflicts(key, Access::Write, &mut waits)?;
                self.host.hazards(buffer, span).conflicts(key, Access::Read, &mut waits)?;
                let range = span.start - source.page.start..span.end - source.page.start;
                jobs.push(UnpackJob {
                    packed: source.address,
                    range,
                    raw: self.blocks[block].address(span.start),
                });
                link_bytes += source.page.share_of(source.size, span);
            }
            if jobs.is_empty() {
                continue;
            }
            // SAFETY: each range lies in its page and its block, whose hazards keep them as they are.
            let unpack = |stream: &_| unsafe { self.kernels.unpack(&jobs, stream) };
            let Queued { fence, outcome } =
                self.link.queue(route, (link_bytes, false), &waits, unpack)?;
            for &(Move { buffer, block, span, .. }, _) in batch() {
                self.blocks[block].memory.hazards.supersede(&fence);
                self.host.hazards(buffer, span).note(&fence, Access::Read);
            }
            outcome?;
        }
        for (load @ Move { buffer, span, .. }, source) in found {
            self.host.note_decompressed(buffer, span);
            match self.recorder {
                Some(it) if source.is_on_device => it.note(Line::Decompress, buffer, span, None),
                Some(it) => {
                    it.note(Line::Load, buffer, span, Some(source.page.share_of(source.size, span)))
                }
                None => {}
            }
            loads.push(load);
        }
        Ok(())
    }

    /// Loads a whole page from the host by a copy and a kernel. Returns false if the inbox is not for it.
    fn through_inbox(&mut self, load: Move, source: Source) -> Result<bool, Stall> {
        let Move { buffer, block, span, .. } = load;
        let suits = !source.is_on_device && span == source.page;
        let Some(slot) = suits.then(|| self.inbox.next_slot(span.len())).flatten() else {
            return Ok(false);
        };
        let _range = telemetry::activity("decompress", self.host.label(buffer), span.len());
        let host = source.address as *mut u8;
        let (page, packed) = (self.host.hazards(buffer, span), slot.address);

        let (key, mut waits) = (self.link.key(Route::ToDevice), Waits::default());
        slot.hazards.conflicts(key, Access::Write, &mut waits)?;
        page.conflicts(key, Access::Read, &mut waits)?;
        // SAFETY: the frame has the page in one piece, a slot has room for any, and hazards keep both.
        let copy =
            |stream: &_| unsafe { driver::copy(Toward::Device, packed, host, source.size, stream) };
        let copied = self.link.queue(Route::ToDevice, (source.size, false), &waits, copy)?;
        slot.hazards.supersede(&copied.fence);
        page.note(&copied.fence, Access::Read);
        copied.outcome?;

        let (key, mut waits) = (self.link.key(Route::FromInbox), Waits::default());
        let block = &mut self.blocks[block];
        slot.hazards.conflicts(key, Access::Write, &mut waits)?;
        block.memory.hazards.conflicts(key, Access::Write, &mut waits)?;
        let job = UnpackJob { packed, range: 0..span.len(), raw: block.address(span.start) };
        // SAFETY: the slot has the page, which lies in the block, and their hazards keep them.
        let unpack = |stream: &_| unsafe { self.kernels.unpack(&[job], stream) };
        let unpacked = self.link.queue(Route::FromInbox, (0, false), &waits, unpack)?;
        slot.hazards.supersede(&unpacked.fence);
        block.memory.hazards.supersede(&unpacked.fence);
        // Sealed now, it lets the slot's next copy wait for this page alone.
        Ok(unpacked.outcome.and(unpacked.fence.seal()).map(|()| true)?)
    }

    /// Copies a compressed page from the device to the host.
    pub fn spill(&mut self, buffer: BufferId, page: Span) -> Result<(), Stall> {
        let source = self.host.compressed(buffer, page).expect("the page is on the device");
        let (frame, mut hazards) = (self.host.take_gap(source.size)?, Hazards::default());
        let label = self.host.label(buffer).clone();
        let copied = self.link.copy(
            Toward::Host,
            OnDevice { base: source.address, hazards: self.host.hazards(buffer, page) },
            Span::from(0..source.size),
            PageInMemory { label: &label, start: 0, frame: &frame, hazards: &mut hazards },
        );
        let storage = Storage::Host(frame, hazards);
        if copied.is_err() {
            self.discard(storage);
            return copied;
        }
        self.replace(buffer, page, storage, source.size);
        if let Some(recorder) = self.recorder {
            recorder.note(Line::WriteBack, buffer, page, Some(source.size));
        }
        Ok(())
    }

    fn allocate(&mut self, size: usize, target: Target) -> Result<Option<Storage>, Stall> {
        let Target::Device { bytes, free } = target else {
            let frame = self.host.take_frame_for_kernels(size)?;
            return Ok(frame.map(|frame| Storage::Host(frame, Hazards::default())));
        };
        match self.device.take(bytes, free, Purpose::CompressedPage) {
            Err(Stall::Full(_) | Stall::Failed(Error::OutOfMemory { .. })) => Ok(None),
            memory => Ok(Some(Storage::Device(memory?))),
        }
    }

    fn pack(
        &mut self,
        step: Compress,
        measure: &Measure,
        storage: &mut Storage,
    ) -> Result<(), Stall> {
        let (block, label) = (&mut self.blocks[step.block], self.host.label(step.buffer));
        let subject = format_args!("{label} to {}", Bytes(step.size));
        let _range = telemetry::activity("compress", &subject, step.page.len());
        let (route, packed, hazards) = match storage {
            Storage::Device(memory) => (Route::OnDevice, memory.address, &mut memory.hazards),
            Storage::Host(frame, hazards) => {
                let start = frame.address_for_kernels().expect("the frame was taken for kernels");
                (Route::ToHost, start as CUdeviceptr, hazards)
            }
        };
        let (key, mut waits) = (self.link.key(route), Waits::default());
        block.memory.hazards.conflicts(key, Access::Write, &mut waits)?;
        hazards.conflicts(key, Access::Write, &mut waits)?;

        // The kernel finds where each section goes from the sizes that were reported.
        let measured = measure.reports.get(&mut waits)?.expect("the page has been measured");
        let readback = self.host.readback().expect("it was measured through this");
        readback.collect();
        let Some(reports) = readback.reserve(step.page.len(), &self.link.next_fence(route)) else {
            let mut oldest = Waits::default();
            readback.add_oldest(&mut oldest)?;
            return Err(Need::Reports(oldest).into());
        };
        reports.write(&measured.reports);

        let (raw, len) = (block.address(step.page.start), step.page.len());
        let job =
            PackJob { raw, len, element: measure.element, reports: reports.address(), packed };
        // SAFETY: the page lies in the block and is as it was measured, the target has its packed
        // size, and the fence keeps those and the reports.
        let pack = |stream: &_| unsafe { self.kernels.pack(&[job], stream) };
        let Queued { fence, outcome } = self.link.queue(route, (step.size, false), &waits, pack)?;
        block.memory.hazards.supersede(&fence);
        hazards.supersede(&fence);
        Ok(outcome?)
    }

    fn replace(&mut self, buffer: BufferId, page: Span, storage: Storage, size: usize) {
        if let Some(memory) = self.host.store_compressed(buffer, page, storage, size) {
            self.device.give_back(memory);
        }
    }

    fn discard(&mut self, storage: Storage) {
        match storage {
            Storage::Device(memory) => self.device.give_back(memory),
            Storage::Host(frame, hazards) => self.host.retire_frame(frame, hazards),
        }
    }
}
