//! Runs the planner over a trace as a manager would, with no device and no data.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use serde::Serialize;
use slotmap::SecondaryMap;

use super::error::{Cause, TraceError};
use super::program::{Event, Operand, Start, Trace};
use super::sizes::Sizes;
use crate::planner::policy::clairvoyant;
use crate::planner::{
    Access, Action, BufferId, Check, Compress, Findings, Move, Mover, Original, PerUse, Planner,
    Refusal, Span, Use,
};
use crate::{Compression, Policy};

/// A buffer is cut into no more pages than this, which bounds the time that one launch takes.
const MOST_PAGES: usize = 1 << 16;

/// What a trace would move under one budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Replay {
    /// The budget.
    pub budget_bytes: u64,
    /// All that is loaded: first loads, and what is loaded ahead in vain, too.
    pub to_device_bytes: u64,
    /// All that is written back.
    pub to_host_bytes: u64,
    /// All that is decompressed, at its raw size. The JSON has it only if there is any.
    #[serde(skip_serializing_if = "is_zero")]
    pub decompressed_bytes: u64,
    /// The most that is on the device at once.
    pub peak_device_bytes: u64,
    /// All that launches find missing, since it was not loaded ahead, at its raw size. It is not in
    /// the JSON.
    #[serde(skip)]
    pub missed_bytes: u64,
}

fn is_zero(bytes: &u64) -> bool {
    *bytes == 0
}

impl Trace {
    /// What the program would move with `budget` bytes of device memory.
    ///
    /// [`Policy::Planned`] is told the whole future, and the other policies none of it. If the run
    /// measured compressed sizes, the policies that compress go by those.
    ///
    /// # Errors
    ///
    /// If a launch needs more than the budget at once.
    pub fn replay(&self, budget: usize, policy: Policy) -> Result<Replay, TraceError> {
        let planner = match policy {
            Policy::Planned => Planner::with_ranking(budget, 1, clairvoyant()),
            _ => Planner::new(budget, 1, policy),
        };
        let least = self.sizes.iter().max().map_or(0, |largest| largest / MOST_PAGES);
        let (compression, page_bytes) = match self.compressed.page_bytes() {
            Some(page_bytes) => (Compression::Auto.under(policy), page_bytes.max(least)),
            None => (Compression::Off, usize::MAX),
        };
        let (planner, (indices, compressed, zeros, written)) =
            (planner.with_compression(compression), Default::default());
        let mover =
            Nowhere { sizes: &self.compressed, page_bytes, indices, compressed, zeros, written };
        let mut player = Player { trace: self, budget, planner, mover, ids: Vec::new(), missed: 0 };
        if policy == Policy::Planned {
            player.declare_everything();
        }
        let last = self.events.iter().rposition(|event| matches!(event, Event::Launch { .. }));
        for (index, event) in self.events.iter().enumerate() {
            match *event {
                Event::Alloc { buffer, start } => player.alloc(buffer, start),
                Event::Discard { buffer, span } => player.discard(buffer, span),
                Event::Free { buffer } => player.free(buffer),
                Event::Launch { line, ref operands } => player
                    .launch(&self.operands[operands.clone()], Some(index) == last)
                    .map_err(|cause| TraceError::new(Some(line), cause))
                    .map_err(|error| error.in_file(self.path.as_deref()))?,
            }
        }
        let traffic = player.planner.traffic();
        Ok(Replay {
            budget_bytes: budget as u64,
            to_device_bytes: traffic.to_device_bytes,
            to_host_bytes: traffic.to_host_bytes,
            decompressed_bytes: traffic.decompressed_bytes,
            peak_device_bytes: traffic.peak_device_bytes,
            missed_bytes: player.missed,
        })
    }
}

struct Player<'a> {
    trace: &'a Trace,
    budget: usize,
    planner: Planner,
    mover: Nowhere<'a>,
    /// The planner's name for each buffer that it has been told of.
    ids: Vec<BufferId>,
    missed: u64,
}

impl Player<'_> {
    /// Creates every buffer, empty until its `alloc`, so that one plan can name them all.
    fn declare_everything(&mut self) {
        let trace = self.trace;
        self.ids = trace.sizes.iter().map(|&bytes| self.planner.create(bytes)).collect();
        let (mut uses, mut steps) = (Vec::with_capacity(trace.operands.len()), Vec::new());
        for event in &trace.events {
            let start = uses.len();
            match *event {
                // An allocation takes room too, so it is a step.
                Event::Alloc { buffer, start: Start::Device } if self.can_be_resident(buffer) => {
                    uses.push(self.planner.whole_use(self.ids[buffer], Access::Overwrite));
                }
                Event::Launch { ref operands, .. } => {
                    uses.extend(self.uses(&trace.operands[operands.clone()]));
                }
                _ => continue,
            }
            steps.push(start..uses.len());
        }
        self.planner.declare(steps.into_iter().map(|step| &uses[step]));
    }

    fn alloc(&mut self, buffer: usize, start: Start) {
        if buffer == self.ids.len() {
            self.ids.push(self.planner.create(self.trace.sizes[buffer]));
        }
        let id = self.ids[buffer];
        self.mover.indices.insert(id, buffer);
        match start {
            Start::Device if self.can_be_resident(buffer) => self.fill_on_device(id),
            Start::Device | Start::Host => self.planner.start_on_host(id),
            Start::Zeros => {
                self.mover.zeros.insert(id);
                self.planner.start_on_host(id);
                let Ok(()) = self.planner.populate(id, &mut self.mover);
            }
            Start::Empty => {}
        }
    }

    fn fill_on_device(&mut self, id: BufferId) {
        let placed = self.planner.start_on_device(id, &mut self.mover);
        let (fill, block) = placed.expect("it fits the budget, and nothing is pinned");
        let Ok(()) = self.planner.commit(fill, block, &mut self.mover);
        let Ok(()) = self.planner.unpin(fill, block, &mut self.mover);
    }

    fn discard(&mut self, buffer: usize, span: Span) {
        let dead = Use { buffer: self.ids[buffer], span, access: Access::Write };
        let Ok(_) = self.planner.discard(dead, &mut self.mover);
    }

    fn free(&mut self, buffer: usize) {
        let Ok(()) = self.planner.free(self.ids[buffer], &mut self.mover);
    }

    fn launch(&mut self, operands: &[Operand], is_last: bool) -> Result<(), Cause> {
        let (uses, loaded_before) = (self.uses(operands), self.planner.traffic().loaded_bytes);
        let blocks = self.planner.acquire(&uses, &mut self.mover).map_err(|refusal| {
            let (Refusal::TooLarge { needed } | Refusal::Pinned { needed, .. }) = refusal;
            Cause::OverBudget { needed, budget: self.budget }
        })?;
        self.missed += self.planner.traffic().loaded_bytes - loaded_before;
        if !is_last {
            let Ok(()) = self.planner.look_ahead(&mut self.mover);
        }
        for (&used, &block) in uses.iter().zip(&blocks) {
            let Ok(()) = self.planner.commit(used, block, &mut self.mover);
        }
        for (&used, &block) in uses.iter().zip(&blocks) {
            let Ok(()) = self.planner.unpin(used, block, &mut self.mover);
        }
        Ok(())
    }

    fn uses(&self, operands: &[Operand]) -> PerUse<Use> {
        let resolve =
            |&Operand { buffer, span, access }| Use { buffer: self.ids[buffer], span, access };
        operands.iter().map(resolve).collect()
    }

    fn can_be_resident(&self, buffer: usize) -> bool {
        (1..=self.budget).contains(&self.trace.sizes[buffer])
    }
}

/// Carries out nothing: the planner's own count of its moves is the answer.
struct Nowhere<'a> {
    sizes: &'a Sizes,
    page_bytes: usize,
    /// The trace's index of each buffer.
    indices: SecondaryMap<BufferId, usize>,
    /// The size of each saved page that is compressed.
    compressed: BTreeMap<(BufferId, usize), usize>,
    /// The buffers that began as zeros, and the pages that have been stored since.
    zeros: BTreeSet<BufferId>,
    written: BTreeSet<(BufferId, usize)>,
}

impl Nowhere<'_> {
    fn page_of(&self, buffer: BufferId, span: Span) -> (BufferId, usize) {
        (buffer, span.start - span.start % self.page_bytes)
    }
}

impl Mover<Infallible> for Nowhere<'_> {
    fn apply(&mut self, Move { action, buffer, span, .. }: Move) -> Result<(), Infallible> {
        if action == Action::WriteBack {
            self.compressed.remove(&self.page_of(buffer, span));
            self.written.insert(self.page_of(buffer, span));
        }
        Ok(())
    }

    fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    fn original(&self, buffer: BufferId, span: Span) -> Option<Original> {
        let is_unwritten = !self.written.contains(&self.page_of(buffer, span));
        (self.zeros.contains(&buffer) && is_unwritten).then_some(Original::Zeros)
    }

    fn check(&mut self, check: &Check) -> Result<Findings, Infallible> {
        let size = |&page| self.sizes.of(self.indices[check.buffer], page);
        Ok(Findings { changed: PerUse::new(), sizes: check.measured.iter().map(size).collect() })
    }

    fn compress(&mut self, step: Compress) -> Result<bool, Infallible> {
        self.compressed.insert((step.buffer, step.page.start), step.size);
        self.written.insert((step.buffer, step.page.start));
        Ok(true)
    }

    fn compressed_size(&self, buffer: BufferId, page: Span) -> Option<usize> {
        self.compressed.get(&(buffer, page.start)).copied()
    }

    fn drop_compressed(&mut self, buffer: BufferId, page: Span) {
        self.compressed.remove(&(buffer, page.start));
    }
}
