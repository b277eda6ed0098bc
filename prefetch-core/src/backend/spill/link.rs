//! The streams that move pages. Each route has its own, so loads, write-backs, the codec and the
//! user's kernels all overlap.

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DriverError, result};

use super::Need;
use super::host::PageInMemory;
use super::stopwatch::Stopwatch;
use crate::backend::{OnDevice, Stall};
use crate::driver::{self, Toward};
use crate::order::{Fence, Hazards, OpenFences, StreamKey, Waits};
use crate::planner::{Access, Span};
use crate::trace::Recorder;
use crate::{Result, Stats, telemetry};

/// The way that some bytes take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    ToDevice,
    ToHost,
    /// Between a block and a compressed page on the device, which needs no link.
    OnDevice,
    /// From the inbox to a block. It waits for copies, which would hold up `OnDevice`.
    FromInbox,
}

pub struct Link {
    /// By route.
    queues: [Queue; 4],
    fences: OpenFences,
    recorder: Option<Arc<Recorder>>,
}

struct Queue {
    stream: Arc<CudaStream>,
    /// Its latest work.
    busy: Hazards,
    stopwatch: Option<Stopwatch>,
}

/// Work that has been put on a route. After a failure, some of it may be queued all the same.
#[must_use]
pub struct Queued {
    pub fence: Arc<Fence>,
    pub outcome: Result<(), DriverError>,
}

impl Link {
    pub fn new(
        after_transfers: Arc<CudaStream>,
        recorder: Option<Arc<Recorder>>,
        is_timed: bool,
    ) -> Result<Self> {
        let context = after_transfers.context().clone();
        let queue = |name, is_timed: bool| -> Result<_> {
            let (stream, stopwatch) = (context.new_stream()?, is_timed.then(Stopwatch::default));
            telemetry::name_stream(&stream, name);
            Ok(Queue { stream, busy: Hazards::default(), stopwatch })
        };
        let queues = [
            queue(c"prefetch: restores", is_timed)?,
            queue(c"prefetch: spills", is_timed)?,
            queue(c"prefetch: codec", false)?,
            Queue { stream: after_transfers, busy: Hazards::default(), stopwatch: None },
        ];
        Ok(Self { queues, fences: OpenFences::default(), recorder })
    }

    pub fn key(&self, route: Route) -> Option<StreamKey> {
        Some(StreamKey::of(&self.queues[route as usize].stream))
    }

    /// Queues the copy of `span` after the uses that it conflicts with, and notes it on both sides.
    /// Kernels that read the device's side count among those, since they may write it too.
    pub fn copy(
        &mut self,
        toward: Toward,
        device: OnDevice<'_>,
        span: Span,
        page: PageInMemory<'_>,
    ) -> Result<(), Stall> {
        let (activity, on_page, route) = match toward {
            Toward::Device => ("restore", Access::Read, Route::ToDevice),
            Toward::Host => ("spill", Access::Write, Route::ToHost),
        };
        let (is_pageable, mut waits) = (page.frame.is_pageable, Waits::default());
        if is_pageable {
            // The driver makes such a copy before it returns, so it must have nothing to wait for.
            // Waiting for the copy before it also gives other threads a turn at the lock.
            device.hazards.ended_conflicts(None, Access::Write, &mut waits)?;
            page.hazards.ended_conflicts(None, on_page, &mut waits)?;
            self.queues[route as usize].busy.ended_conflicts(None, Access::Write, &mut waits)?;
            if !waits.is_empty() {
                return Err(Need::Gpu(waits).into());
            }
        }
        let _range = telemetry::activity(activity, page.label, span.len());
        device.hazards.conflicts(self.key(route), Access::Write, &mut waits)?;
        page.hazards.conflicts(self.key(route), on_page, &mut waits)?;
        let Queued { fence, outcome } =
            self.queue(route, (span.len(), is_pageable), &waits, |stream| {
                page.frame.pieces(page.start, span).try_for_each(|(piece, host)| {
                    let address = device.base.wrapping_add(piece.start as CUdeviceptr);
                    // SAFETY: each piece lies in both, and their hazards keep them alive and exclusive.
                    unsafe { driver::copy(toward, address, host, piece.len(), stream) }
                })
            })?;
        device.hazards.supersede(&fence);
        page.hazards.note(&fence, on_page);
        Ok(outcome?)
    }

    /// Queues the zeroing of `span`, after the uses that it conflicts with.
    pub fn zero(&mut self, device: OnDevice<'_>, span: Span) -> Result<(), DriverError> {
        let (route, mut waits) = (Route::OnDevice, Waits::default());
        device.hazards.conflicts(self.key(route), Access::Write, &mut waits)?;
        let address = device.base.wrapping_add(span.start as CUdeviceptr);
        // SAFETY: the span lies in the block, whose hazards keep it alive and exclusive.
        let zero = |stream: &CudaStream| unsafe {
            result::memset_d8_async(address, 0, span.len(), stream.cu_stream())
        };
        let Queued { fence, outcome } = self.queue(route, (0, false), &waits, zero)?;
        device.hazards.supersede(&fence);
        outcome
    }

    /// The fence that the next work on a route will be under.
    pub fn next_fence(&mut self, route: Route) -> Arc<Fence> {
        self.fences.current(&self.queues[route as usize].stream)
    }

    /// Runs `work`, which moves so many bytes of host memory that may be pageable, after `waits`.
    pub fn queue(
        &mut self,
        route: Route,
        (bytes, is_pageable): (usize, bool),
        waits: &Waits,
        work: impl FnOnce(&CudaStream) -> Result<(), DriverError>,
    ) -> Result<Queued, DriverError> {
        let Queue { stream, busy, stopwatch } = &mut self.queues[route as usize];
        waits.delay(stream)?;
        let toward = if route == Route::ToHost { Toward::Host } else { Toward::Device };
        let recorder =
            self.recorder.as_deref().filter(|_| matches!(route, Route::ToDevice | Route::ToHost));
        let work =
            || Recorder::transfer(recorder, (toward, bytes, is_pageable), stream, || work(stream));
        let outcome = match stopwatch {
            Some(stopwatch) => stopwatch.time(stream, work),
            None => work(),
        };
        let fence = self.fences.current(stream);
        busy.note(&fence, Access::Read);
        Ok(Queued { fence, outcome })
    }

    /// Sealed now, a fence covers this batch. Left open, it would cover later ones too.
    pub fn end_batch(&mut self) -> Result<(), DriverError> {
        self.fences.seal_all()
    }

    pub fn count(&mut self, stats: &mut Stats) {
        let [loads, write_backs, ..] = &mut self.queues;
        stats.to_device_time = loads.stopwatch.as_mut().map(Stopwatch::total);
        stats.to_host_time = write_backs.stopwatch.as_mut().map(Stopwatch::total);
    }
}
