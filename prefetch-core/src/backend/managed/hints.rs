//! Calls on managed memory that are decided under the manager's lock, and made without it.

use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DriverError};

use super::read_mostly::ReadMostly;
use super::source::ManagedMemory;
use crate::backend::Hint;
use crate::backend::log::Log;
use crate::driver::{self, Toward};
use crate::order::{Fence, Hazards, StreamKey, Waits};
use crate::planner::{Access, BufferId, PerUse, Span};
use crate::telemetry;
use crate::trace::Recorder;

/// Asks for ranges of buffers, with those that meet in one buffer as one. They move in any order.
///
/// # Safety
/// Each range must be managed memory that stays allocated until the stream has passed this.
pub unsafe fn prefetch_merged(
    ranges: impl Iterator<Item = (BufferId, CUdeviceptr, usize)>,
    toward: Toward,
    stream: &CudaStream,
) -> Result<(), DriverError> {
    let mut ranges: PerUse<_> = ranges
        .map(|(buffer, start, bytes)| (buffer, start..start + bytes as CUdeviceptr))
        .collect();
    ranges.sort_unstable_by_key(|(buffer, range)| (*buffer, range.start));
    ranges.dedup_by(|(buffer, next), (owner, union)| {
        let joins = buffer == owner && next.start <= union.end;
        if joins {
            union.end = union.end.max(next.end);
        }
        joins
    });
    let ranges: PerUse<Range<_>> = ranges.into_iter().map(|(_, range)| range).collect();
    // SAFETY: the caller vouches for every byte of each union.
    unsafe { driver::prefetch_all(&ranges, toward, stream) }
}

/// Some bytes of a buffer, whose memory this keeps allocated.
pub struct Piece {
    pub buffer: BufferId,
    pub memory: Arc<ManagedMemory>,
    pub span: Span,
    /// The advice that a load sets, or that an eviction ends.
    pub read_mostly: Option<Arc<ReadMostly>>,
}

impl Piece {
    fn range(&self) -> (BufferId, CUdeviceptr, usize) {
        (self.buffer, self.memory.address + self.span.start as CUdeviceptr, self.span.len())
    }
}

/// Prefetches that are decided, but not yet asked for: the call may block.
#[must_use]
pub struct Hints {
    stream: Arc<CudaStream>,
    pub after: Waits,
    /// Advice is not stream-ordered, so the host waits for these before it gives any.
    pub before_advice: Waits,
    pub evictions: Vec<Piece>,
    pub loads: Vec<Piece>,
    pub done: Arc<Fence>,
    pub log: Log,
}

impl Hints {
    pub fn new(stream: &Arc<CudaStream>) -> Self {
        let done = Fence::promised(StreamKey::of(stream));
        Self {
            stream: stream.clone(),
            after: Waits::default(),
            before_advice: Waits::default(),
            evictions: Vec::new(),
            loads: Vec::new(),
            done,
            log: Log::default(),
        }
    }

    /// Queues them, or with the hint off only keeps the promise that they would be.
    pub fn issue(self, hint: Hint, recorder: Option<&Recorder>) -> Result<(), DriverError> {
        if hint.is_on {
            let bytes = self.loads.iter().map(|piece| piece.span.len()).sum();
            let _range = telemetry::activity("prefetch", &"planned moves", bytes);
            self.advise()?;
            self.after.delay(&self.stream)?;
            // A call is unordered, so the one that makes room is apart from the one that fills it.
            for (pieces, toward) in [(&self.evictions, Toward::Host), (&self.loads, Toward::Device)]
            {
                let ranges = pieces.iter().map(Piece::range);
                // SAFETY: each lies in memory that waits for this stream before it is freed.
                let queue = || unsafe { prefetch_merged(ranges, toward, &self.stream) };
                let bytes = pieces.iter().map(|piece| piece.span.len()).sum();
                Recorder::transfer(recorder, (toward, bytes, false), &self.stream, queue)?;
            }
            self.log.print(hint);
        }
        self.done.fulfil(self.stream.record_event(None)?);
        Ok(())
    }

    fn advise(&self) -> Result<(), DriverError> {
        self.before_advice.block()?;
        let mut ended = self.evictions.iter().filter_map(|piece| piece.read_mostly.as_ref());
        ended.try_for_each(|advice| advice.collapse(Toward::Host))?;
        let mut begun = self.loads.iter().filter_map(|piece| piece.read_mostly.as_ref());
        begun.try_for_each(|advice| advice.set())
    }
}

/// A discard that is decided, but not yet asked for. Unlike a prefetch it
/// destroys data if it runs late, so no use may miss its fence.
#[must_use]
pub struct Discard {
    /// The stream of the hints, so that none of them is concurrent with it.
    stream: Arc<CudaStream>,
    after: Waits,
    /// The buffer's next use waits for this.
    pub done: Arc<Fence>,
    memory: Arc<ManagedMemory>,
    span: Span,
    /// Ends first, since a write is what follows.
    read_mostly: Option<Arc<ReadMostly>>,
}

impl Discard {
    pub fn new(
        stream: &Arc<CudaStream>,
        memory: Arc<ManagedMemory>,
        span: Span,
        read_mostly: Option<Arc<ReadMostly>>,
        hazards: &mut Hazards,
    ) -> Result<Self, DriverError> {
        let mut after = Waits::default();
        hazards.conflicts(Some(StreamKey::of(stream)), Access::Write, &mut after)?;
        // Under the hints' own key, a later promise that nobody waits for would replace the fence.
        let done = Fence::promised(StreamKey::Id(driver::stream_id(stream)?));
        hazards.add(&done, Access::Write);
        Ok(Self { stream: stream.clone(), after, done, memory, span, read_mostly })
    }

    /// Queues it, and returns its fence.
    ///
    /// # Safety
    /// No use of its bytes may begin from when it was made until this returns.
    pub unsafe fn issue(self) -> Result<Arc<Fence>, DriverError> {
        drop(self.read_mostly);
        self.after.delay(&self.stream)?;
        let start = self.memory.address + self.span.start as CUdeviceptr;
        // SAFETY: this follows every earlier use, and the later ones wait for the fence.
        unsafe { driver::discard(start, self.span.len(), &self.stream) }?;
        // With no event to stand for it, it has to finish here.
        let event = self.stream.record_event(None);
        let event =
            event.inspect_err(|_| self.stream.context().record_err(driver::finish(&self.stream)));
        self.done.fulfil(event?);
        Ok(self.done)
    }
}
