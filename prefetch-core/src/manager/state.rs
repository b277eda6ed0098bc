//! What a manager's lock protects.

use std::cmp::Reverse;
use std::sync::Arc;

use slotmap::SecondaryMap;

use super::Pin;
use super::holders::Holders;
use crate::backend::{Backend, OnDevice, Stall, Tier};
use crate::label::Label;
use crate::order::{Fence, OpenFences};
use crate::planner::{Access, BlockId, BufferId, Planner, Use};
use crate::{Error, Stats};

pub(crate) struct State {
    pub planner: Planner,
    pub backend: Box<dyn Backend>,
    pub(super) buffers: SecondaryMap<BufferId, Buffer>,
    pub(super) fences: OpenFences,
    pub(super) holders: Holders,
}

pub(super) struct Buffer {
    pub label: Arc<Label>,
    /// Until it has its first contents, only its maker may move it.
    pub is_filled: bool,
    /// Whether it was made of a file's bytes, and so needs no room in any tier.
    pub is_in_file: bool,
}

impl State {
    pub(super) fn new(planner: Planner, backend: Box<dyn Backend>) -> Self {
        let (buffers, fences, holders) = Default::default();
        Self { planner, backend, buffers, fences, holders }
    }

    pub fn parts(&mut self) -> (&mut Planner, &mut dyn Backend) {
        (&mut self.planner, &mut *self.backend)
    }

    pub(super) fn label(&self, buffer: BufferId) -> &Arc<Label> {
        &self.buffers[buffer].label
    }

    /// Has an error for lack of room name the largest columns of the uses that it is about.
    pub(super) fn with_columns(&self, mut error: Error, uses: &[Use]) -> Error {
        const NAMED: usize = 6;
        if let Error::OverBudget { columns, .. } = &mut error {
            let mut uses = uses.to_vec();
            uses.sort_by_key(|used| Reverse(used.span.len()));
            let name = |used: &Use| self.label(used.buffer).part(used.span.len());
            *columns = Vec::from_iter(uses.iter().take(NAMED).map(name)).join(", ");
            if uses.len() > NAMED {
                *columns += &format!(" and {} more", uses.len() - NAMED);
            }
        }
        error
    }

    pub(super) fn on_device(&mut self, pin: &Pin) -> OnDevice<'_> {
        self.backend.on_device(pin.used.buffer, pin.block)
    }

    /// The pin of a use that the planner has placed in `block`.
    pub(super) fn pin(&mut self, used: Use, block: BlockId) -> Pin {
        Pin::new(used, block, self.backend.on_device(used.buffer, block).base)
    }

    /// Notes that the pins that are for writing have been written.
    pub(super) fn commit(&mut self, pins: &[Pin]) {
        for pin in pins {
            if let Some(held) = pin.held() {
                released(self.planner.commit(held, pin.block, &mut *self.backend));
            }
            if pin.held() != Some(pin.used) {
                self.planner.define(pin.used);
            }
        }
    }

    /// Notes that `fence` follows the work on `pins`.
    pub(super) fn note(&mut self, pins: &[Pin], fence: &Arc<Fence>) {
        for pin in pins {
            self.on_device(pin).hazards.note(fence, pin.used.access);
        }
    }

    /// Unpins, leaving `fence` to stand for the work that is still queued.
    pub(super) fn unpin(&mut self, pins: &[Pin], fence: Option<&Arc<Fence>>) {
        if let Some(fence) = fence {
            self.note(pins, fence);
        }
        for pin in pins {
            if let Some(held) = pin.held() {
                released(self.planner.unpin(held, pin.block, &mut *self.backend));
            }
        }
        if let Some(fence) = fence.filter(|_| self.planner.is_oversubscribed()) {
            // An eviction can then wait for this work alone, and not for all that follows it. A
            // fence that stays open is sealed when it is needed.
            let _ = fence.seal();
        }
    }

    /// Frees up to `bytes` of this thread's reservations for use. Returns whether there were any.
    pub(super) fn use_reserved(&mut self, bytes: usize) -> bool {
        let taken = if self.planner.has_aside() { self.holders.take_reserved(bytes) } else { 0 };
        if taken > 0 {
            self.planner.put_back(taken);
        }
        taken > 0
    }

    /// The farthest tier that a launch would load some of a use from.
    pub fn tier_of(&self, used: Use) -> Tier {
        let missing = self.planner.missing(Use { access: Access::Read, ..used }).into_iter();
        missing.map(|span| self.backend.tier_of(used.buffer, span)).max().unwrap_or_default()
    }

    /// What each tier holds, and what has moved.
    pub(super) fn count(&mut self) -> Stats {
        let (traffic, (held, size)) = (self.planner.traffic(), self.planner.compressed_bytes());
        let mut stats = Stats {
            to_device_bytes: traffic.to_device_bytes,
            to_host_bytes: traffic.to_host_bytes,
            device_bytes: self.planner.device_bytes() as u64,
            peak_device_bytes: traffic.peak_device_bytes,
            compressed_bytes: held as u64,
            compressed_size_bytes: size as u64,
            decompressed_bytes: traffic.decompressed_bytes,
            waiting_threads: self.holders.waiting(),
            ..Stats::default()
        };
        self.backend.count(&mut stats);
        stats
    }
}

/// Takes the outcome of a planner call whose only moves are releases, which cannot fail.
pub(super) fn released(outcome: Result<(), Stall>) {
    debug_assert!(outcome.is_ok(), "releasing a block failed");
}
