//! Unified memory. A buffer has one address, and the driver would page it by itself, so each move
//! is only a hint: a prefetch to the device for a load, and to the host for an eviction.

mod hints;
mod read_mostly;
mod source;

use std::sync::Arc;

use cudarc::driver::{CudaStream, DriverError};
use once_cell::sync::OnceCell;
use slotmap::SecondaryMap;

use self::hints::{Discard, Hints, Piece, prefetch_merged};
use self::read_mostly::ReadMostly;
use self::source::{ManagedMemory, Source};
use super::log::{Event, Log};
use super::{Backend, Contents, Deferred, Hint, OnDevice, Options, Stall};
use crate::driver::{self, Toward};
use crate::label::Label;
use crate::order::{Fence, Hazards, Waits};
use crate::planner::{
    Access, Action, BlockId, BufferId, Move, Mover, PerUse, SavedCopies, Span, Use,
};
use crate::trace::Recorder;
use crate::{Result, telemetry};

/// Moving fewer bytes costs less than the advice or the discard that would avoid it.
const LEAST_SAVING: usize = 64 << 10;

pub struct Managed {
    buffers: SecondaryMap<BufferId, Buffer>,
    source: Arc<Source>,
    /// Where every hint is queued, so that room is made before it is filled.
    stream: Arc<CudaStream>,
    recorder: Option<Arc<Recorder>>,
    batch: Option<Hints>,
    /// The buffer of the previous move, if that was a write-back: its eviction comes next.
    written_back: Option<BufferId>,
}

struct Buffer {
    label: Arc<Label>,
    /// Allocating may block, so this is set without the lock, before the buffer is used.
    memory: Arc<OnceCell<Arc<ManagedMemory>>>,
    hazards: Hazards,
    /// For one that has not changed since before its last eviction.
    read_mostly: Option<Arc<ReadMostly>>,
    /// Whether user code has its address, and so may use it with no order against a discard.
    is_shared: bool,
    /// Follows its latest discard.
    discarded: Option<Arc<Fence>>,
}

impl Buffer {
    fn memory(&self) -> &Arc<ManagedMemory> {
        self.memory.get().expect("a buffer that is used has memory")
    }

    /// The bytes must not be used from now until the result is issued.
    fn discard(&mut self, span: Span, hints: &Arc<CudaStream>) -> Result<Discard, DriverError> {
        let (memory, read_mostly) = (self.memory().clone(), self.read_mostly.take());
        let discard = Discard::new(hints, memory, span, read_mostly, &mut self.hazards)?;
        self.discarded = Some(discard.done.clone());
        Ok(discard)
    }
}

impl Managed {
    pub fn new(options: Options) -> Result<Self> {
        let stream = options.context.new_stream()?;
        telemetry::name_stream(&stream, c"prefetch: hints");
        let source = Arc::new(Source::new(&options, &stream)?);
        let (buffers, batch, written_back) = Default::default();
        Ok(Self { buffers, source, stream, recorder: options.recorder, batch, written_back })
    }

    /// Adds a load or an eviction to the batch.
    fn hint(&mut self, step: Move, is_changed: bool) -> Result<(), DriverError> {
        let Move { action, buffer: id, span, .. } = step;
        let buffer = &mut self.buffers[id];
        let batch = self.batch.get_or_insert_with(|| Hints::new(&self.stream));
        if buffer.read_mostly.is_some() {
            buffer.hazards.conflicts(None, Access::Write, &mut batch.before_advice)?;
        }
        let memory = buffer.memory().clone();
        let is_whole = span.len() == memory.bytes;
        if action == Action::Load {
            let read_mostly = buffer.read_mostly.clone().filter(|_| is_whole);
            batch.log.add(Event::Load, &buffer.label, span.len());
            batch.loads.push(Piece { buffer: id, memory, span, read_mostly });
        } else if action == Action::Evict {
            // Pages that left before a queued kernel ran would fault back in.
            buffer.hazards.conflicts(Some(batch.done.key()), Access::Write, &mut batch.after)?;
            // Loads are queued last, so one that this eviction undoes must not be.
            batch.loads.retain(|load| !(load.buffer == id && span.contains(load.span)));
            let read_mostly = buffer.read_mostly.take();
            if is_whole && !is_changed && span.len() >= LEAST_SAVING {
                let fresh = || ReadMostly::new(memory.clone(), self.stream.clone()).into();
                buffer.read_mostly = Some(read_mostly.clone().unwrap_or_else(fresh));
            }
            batch.log.add(Event::Evict, &buffer.label, span.len());
            batch.evictions.push(Piece { buffer: id, memory, span, read_mostly });
        }
        // The buffer's next kernel waits for its pages, or for the room that is made for them.
        buffer.hazards.note(&batch.done, Access::Write);
        Ok(())
    }
}

impl Mover<Stall> for Managed {
    fn apply(&mut self, step: Move) -> Result<(), Stall> {
        let is_changed = self.written_back.take() == Some(step.buffer);
        match step.action {
            Action::Allocate { .. } | Action::Load | Action::Evict => {
                self.hint(step, is_changed)?
            }
            Action::WriteBack => self.written_back = Some(step.buffer),
            Action::Gather { .. } | Action::Release => {}
        }
        if let Some(recorder) = &self.recorder {
            recorder.moved(step);
        }
        Ok(())
    }
}

impl Backend for Managed {
    fn add(&mut self, id: BufferId, label: &Arc<Label>) -> Deferred<'static> {
        let (memory, hazards, read_mostly, is_shared, discarded) = Default::default();
        let buffer =
            Buffer { label: label.clone(), memory, hazards, read_mostly, is_shared, discarded };
        let (source, slot, bytes) = (self.source.clone(), buffer.memory.clone(), label.bytes);
        self.buffers.insert(id, buffer);
        if bytes == 0 {
            return Deferred::NOTHING;
        }
        Deferred::new(move || slot.get_or_try_init(|| source.allocate(bytes)).map(drop))
    }

    fn remove(&mut self, id: BufferId) -> Deferred<'static> {
        let mut buffer = self.buffers.remove(id).expect("a buffer is removed once");
        let mut waits = Waits::default();
        let found = buffer.hazards.conflicts(None, Access::Write, &mut waits);
        // The advice must end before the memory goes to another owner.
        Deferred::drop_after(
            self.stream.context(),
            found.map(|()| waits),
            (buffer.read_mostly, buffer.memory),
        )
    }

    fn rename(&mut self, id: BufferId, name: &str) {
        if let Some(memory) = self.buffers[id].memory.get() {
            memory.tell_simulator(name);
        }
    }

    fn on_device(&mut self, id: BufferId, _: BlockId) -> OnDevice<'_> {
        let buffer = &mut self.buffers[id];
        OnDevice { base: buffer.memory().address, hazards: &mut buffer.hazards }
    }

    fn fill<'a>(
        &mut self,
        id: BufferId,
        page: Span,
        contents: Contents<'a>,
    ) -> Result<Deferred<'a>, Stall> {
        let memory = self.buffers[id].memory().clone();
        Ok(Deferred::new(move || {
            // SAFETY: the memory is this new buffer's, and nothing else uses it.
            unsafe { contents.write(page, memory.at(page.start)) };
            Ok(())
        }))
    }

    unsafe fn read(
        &mut self,
        id: BufferId,
        span: Span,
        target: *mut u8,
    ) -> Result<Deferred<'static>> {
        let (buffer, mut waits) = (&mut self.buffers[id], Waits::default());
        // A kernel that was given the buffer for reading may write it too.
        buffer.hazards.conflicts(None, Access::Write, &mut waits)?;
        let memory = buffer.memory().clone();
        Ok(Deferred::new(move || {
            waits.block()?;
            // SAFETY: the span lies in the memory, and the caller vouches for the target.
            unsafe { target.copy_from(memory.at(span.start), span.len()) };
            Ok(())
        }))
    }

    fn end_batch(
        &mut self,
        _: &mut dyn SavedCopies,
        hint: Hint,
    ) -> Result<Option<Deferred<'static>>> {
        let issue = |batch: Hints| {
            let recorder = self.recorder.clone();
            Deferred::new(move || Ok(batch.issue(hint, recorder.as_deref())?))
        };
        Ok(self.batch.take().map(issue))
    }

    /// Asks for exactly the pinned bytes, even if the planner believes them to be there: the driver
    /// may have moved them, and a prefetch is also what keeps it from evicting them next.
    fn prefetch<'a>(
        &mut self,
        uses: &[Use],
        saved: &dyn SavedCopies,
        stream: &'a CudaStream,
        hint: Hint,
    ) -> Result<Deferred<'a>> {
        let (mut discards, mut ended, mut ranges) = (Vec::new(), Vec::new(), PerUse::new());
        let mut log = Log::default();
        for &Use { buffer: id, span, access } in uses {
            let buffer = &mut self.buffers[id];
            log.add(Event::Prefetch, &buffer.label, span.len());
            // The old values of a write-only view are dead, so its pages can move with no copy.
            let is_dead = access == Access::Overwrite && span.len() >= LEAST_SAVING;
            if is_dead
                && !buffer.is_shared
                && saved.is_needed(id, span)
                && driver::can_discard(&self.stream)
            {
                discards.push(buffer.discard(span, &self.stream)?);
            }
            // A kernel that wrote a read-mostly copy would fault.
            ended.extend(buffer.read_mostly.take_if(|_| access.writes()));
            ranges.push((id, buffer.memory().address + span.start as u64, span.len()));
        }
        Ok(Deferred::new(move || {
            let bytes = ranges.iter().map(|&(_, _, bytes)| bytes).sum();
            let _range = telemetry::activity("prefetch", &hint.site, bytes);
            for discard in discards {
                // SAFETY: the view is pinned, and its kernel follows on `stream`.
                unsafe { discard.issue() }?.delay(stream)?;
            }
            drop(ended);
            log.print(hint);
            // SAFETY: the ranges are pinned, and their uses will be noted on this stream.
            Ok(unsafe { prefetch_merged(ranges.into_iter(), Toward::Device, stream) }?)
        }))
    }

    fn discard(&mut self, dead: Use) -> Result<Deferred<'static>> {
        let discard = self.buffers[dead.buffer].discard(dead.span, &self.stream)?;
        // SAFETY: the caller has the bytes to itself until this has run.
        Ok(Deferred::new(move || Ok(unsafe { discard.issue() }.map(drop)?)))
    }

    /// Kernels that the manager does not see cannot be ordered against a discard, so this waits for
    /// any that is queued, and rules out later ones.
    fn share_address(&mut self, id: BufferId) -> Deferred<'static> {
        let buffer = &mut self.buffers[id];
        buffer.is_shared = true;
        let wait = |done: Arc<Fence>| Deferred::new(move || Ok(done.wait()?));
        buffer.discarded.clone().map_or(Deferred::NOTHING, wait)
    }

    fn is_address_shared(&self, id: BufferId) -> bool {
        self.buffers[id].is_shared
    }
}
