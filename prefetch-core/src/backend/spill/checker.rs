//! Tells whether a block still equals its saved copy, and what its pages would compress to.
//!
//! A page's checksum is taken from the device when it is first loaded, and kept with the page. The
//! block's is taken when it is about to be evicted, and the host waits for that one.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use cudarc::driver::{CudaContext, CudaStream, DriverError};
use prefetch_codec::{ChecksumJob, Element, Kernels, MeasureJob};
use slotmap::SecondaryMap;

use super::Need;
use super::block::Blocks;
use super::host::HostTier;
use super::readback::{Late, Readback};
use crate::backend::{Deferred, Stall};
use crate::order::{Fence, StreamKey, Waits};
use crate::planner::{Access, BlockId, BufferId, Check, Findings, PerUse, Span};
use crate::{driver, telemetry};

pub struct Checker {
    kernels: Arc<Kernels>,
    /// Whether the codec's kernels could be loaded, once that has been tried.
    has_codec: Arc<OnceLock<bool>>,
    /// Its work waits for copies. On the same stream, the host's wait would include those.
    pub after_transfers: Arc<CudaStream>,
    before_evictions: Arc<CudaStream>,
    started: SecondaryMap<BlockId, Started>,
}

/// What has been asked of one [version](Check::version) of a block.
#[derive(Default)]
struct Started {
    version: u64,
    /// Each with its element, if it was measured too.
    spans: BTreeMap<Span, (Arc<Late>, Option<Element>)>,
}

/// A measure of a page. A column's element can change, so this has the one that was used.
pub struct Measure {
    pub reports: Arc<Late>,
    pub element: Element,
}

/// Some bytes to take the checksum of. With an element, they are measured in the same pass.
#[derive(Clone, Copy)]
struct Request {
    block: BlockId,
    span: Span,
    element: Option<Element>,
}

impl Checker {
    pub fn new(context: &Arc<CudaContext>, kernels: Arc<Kernels>) -> Result<Self, DriverError> {
        let stream = |name| {
            driver::urgent_stream(context).inspect(|stream| telemetry::name_stream(stream, name))
        };
        Ok(Self {
            kernels,
            has_codec: Arc::default(),
            after_transfers: stream(c"prefetch: first checksums")?,
            before_evictions: stream(c"prefetch: checks")?,
            started: SecondaryMap::new(),
        })
    }

    /// A GPU that has no room for the codec's kernels goes on without compression.
    pub fn load_codec(&self) -> Deferred<'static> {
        let (kernels, has_codec) = (self.kernels.clone(), self.has_codec.clone());
        Deferred::new(move || {
            let loaded = kernels.load_codec().inspect_err(|error| {
                telemetry::emit(
                    || tracing::warn!(target: "prefetch", %error, "spilling without compression"),
                );
            });
            has_codec.get_or_init(|| loaded.is_ok());
            Ok(())
        })
    }

    /// Gives pages the checksums that they lack. If that fails, the CPU takes them when needed.
    pub fn note_equal(
        &self,
        (buffer, block): (BufferId, BlockId),
        spans: &[Span],
        blocks: &mut Blocks,
        host: &mut HostTier,
    ) {
        let lacking = spans.iter().filter(|&&span| !host.has_checksum(buffer, span));
        let requests: PerUse<_> =
            lacking.map(|&span| Request { block, span, element: None }).collect();
        let Some(readback) = host.readback() else { return };
        let sums = self.queue(&requests, blocks, &readback, &self.after_transfers);
        for (request, sum) in requests.iter().zip(sums.unwrap_or_default()) {
            host.set_checksum(buffer, request.span, sum);
        }
    }

    /// Queues what `checks` lack, in one launch of each kernel.
    pub fn start(
        &mut self,
        checks: &[Check],
        blocks: &mut Blocks,
        host: &HostTier,
    ) -> Result<(), DriverError> {
        let (Some(readback), mut requests) = (host.readback(), PerUse::new()) else {
            return Ok(());
        };
        for check @ &Check { block, version, .. } in checks {
            let (measured, element) = (self.measurable(check), host.label(check.buffer).element());
            let started = self.started.entry(block).expect("the block is resident").or_default();
            if started.version != version {
                *started = Started { version, spans: BTreeMap::new() };
            }
            let compared =
                check.compared.iter().filter(|span| measured.binary_search(span).is_err());
            let compared = compared.map(|&span| Request { block, span, element: None });
            let measured =
                measured.iter().map(|&span| Request { block, span, element: Some(element) });
            requests.extend(compared.chain(measured).filter(|request| {
                let known = started.spans.get(&request.span);
                known.is_none_or(|(_, element)| request.element.is_some() && element.is_none())
            }));
        }
        let queued = self.queue(&requests, blocks, &readback, &self.before_evictions)?;
        for (Request { block, span, element }, late) in requests.into_iter().zip(queued) {
            self.started[block].spans.insert(span, (late, element));
        }
        Ok(())
    }

    pub fn check(
        &mut self,
        check: &Check,
        blocks: &mut Blocks,
        host: &mut HostTier,
    ) -> Result<Findings, Stall> {
        if !check.measured.is_empty() {
            self.has_codec.get().ok_or(Need::Codec)?;
        }
        host.require_readback()?;
        let sizes = check.measured.iter().map(|page| page.len()).collect();
        // With no pinned memory at all the GPU cannot report, so any of it may have changed.
        let Some(readback) = host.readback() else {
            return Ok(Findings { changed: check.compared.clone(), sizes });
        };
        self.start(std::slice::from_ref(check), blocks, host)?;

        let (mut findings, mut waits) =
            (Findings { changed: PerUse::new(), sizes }, Waits::default());
        let reported = |late: Option<&Arc<Late>>, waits: &mut Waits| match late {
            Some(late) => Ok(late.get(waits)?),
            None => {
                readback.add_oldest(waits)?;
                Err(Stall::from(Need::Reports(waits.clone())))
            }
        };
        for &span in &check.compared {
            let late = self.started[check.block].spans.get(&span).map(|(late, _)| late);
            let own = reported(late, &mut waits)?.map(|own| own.checksum);
            if own != host.checksum(check.buffer, span, &mut waits)? {
                findings.changed.push(span);
            }
        }
        for (&page, size) in self.measurable(check).iter().zip(&mut findings.sizes) {
            let late = self.measure(check.block, page).map(|measure| measure.reports);
            if let Some(own) = reported(late.as_ref(), &mut waits)? {
                *size = prefetch_codec::packed_bytes(&own.reports);
            }
        }
        if waits.is_empty() { Ok(findings) } else { Err(Need::Reports(waits).into()) }
    }

    /// The latest measure of a page.
    pub fn measure(&self, block: BlockId, page: Span) -> Option<Measure> {
        let (reports, element) = self.started.get(block)?.spans.get(&page)?.clone();
        Some(Measure { reports, element: element? })
    }

    pub fn forget(&mut self, block: BlockId) {
        self.started.remove(block);
    }

    fn measurable<'a>(&self, check: &'a Check) -> &'a [Span] {
        if self.has_codec.get() == Some(&true) { &check.measured } else { &[] }
    }

    /// Queues as many of `requests`, from the front, as there is room to report on. They come after
    /// every use of their blocks, and before the later ones.
    fn queue(
        &self,
        requests: &[Request],
        blocks: &mut Blocks,
        readback: &Readback,
        stream: &Arc<CudaStream>,
    ) -> Result<PerUse<Arc<Late>>, DriverError> {
        if requests.is_empty() {
            return Ok(PerUse::new());
        }
        let (key, mut waits) = (Some(StreamKey::of(stream)), Waits::default());
        for request in requests {
            blocks[request.block].memory.hazards.conflicts(key, Access::Write, &mut waits)?;
        }
        waits.delay(stream)?;

        readback.collect();
        let (fence, mut lates) = (Fence::open(stream), PerUse::new());
        let (mut checksums, mut measures) = (PerUse::new(), PerUse::new());
        for &Request { block, span, element } in requests {
            let Some(late) = readback.reserve(span.len(), &fence) else { break };
            let (raw, offset, len, reports) =
                (blocks[block].address(span.start), span.start, span.len(), late.address());
            match element {
                None => checksums.push(ChecksumJob { raw, offset, len, reports }),
                Some(element) => measures.push(MeasureJob { raw, offset, len, element, reports }),
            }
            blocks[block].memory.hazards.supersede(&fence);
            lates.push(late);
        }
        // SAFETY: each span lies in its block, which the fence keeps, as it does the reports' memory.
        let mut queued = unsafe { self.kernels.checksum(&checksums, stream) };
        if !measures.is_empty() {
            // SAFETY: as above.
            queued = queued.and(unsafe { self.kernels.measure(&measures, stream) });
        }
        queued.and(fence.seal()).map(|()| lates)
    }
}
