//! Saves changed blocks before their room is needed, and gives up saved copies that are not.

use std::collections::BTreeSet;

use super::{Access, BlockId, BufferId, Mover, Planner, Span, Use};
use crate::choice::choice;

choice! {
    /// When `spill` memory copies what kernels have changed to the host.
    pub enum WriteBack {
        /// Only when it is chosen for eviction. This moves the least.
        #[default]
        Optimistic = "optimistic",
        /// Once changed data takes three quarters of the budget: what was written longest ago,
        /// until it takes half. Evictions then seldom wait for a copy.
        Watermark = "watermark",
        /// After each write. The device keeps its copy, and no eviction waits for one.
        Pessimistic = "pessimistic",
    }
}

/// The blocks that have been written since they were saved. Optimism needs no such list.
#[derive(Default)]
pub(super) struct Unsaved {
    policy: WriteBack,
    /// By the time of their latest write.
    blocks: BTreeSet<(u64, BlockId)>,
    bytes: usize,
    /// Whether the high mark has been passed, and the low one not yet reached.
    is_draining: bool,
}

impl Planner {
    pub fn with_write_back(self, policy: WriteBack) -> Self {
        Self { unsaved: Unsaved { policy, ..Unsaved::default() }, ..self }
    }

    pub fn is_optimistic(&self) -> bool {
        self.unsaved.policy == WriteBack::Optimistic
    }

    /// Whether [`write_back`](Self::write_back) has anything to do.
    pub fn owes_write_backs(&self) -> bool {
        self.unsaved.is_draining || self.unsaved.bytes > self.marks().1
    }

    /// Saves what the policy says is due, but for blocks that are still being written.
    pub fn write_back<M: Mover>(&mut self, mover: &mut M) -> Result<(), M::Error> {
        self.unsaved.is_draining = self.owes_write_backs();
        while self.unsaved.is_draining && self.unsaved.bytes > self.marks().0 {
            let at_rest = |&id: &BlockId| {
                let block = &self.blocks[id];
                !self.buffers[block.buffer].is_being_written(block.span)
            };
            let Some(oldest) = self.unsaved.blocks.iter().map(|&(_, id)| id).find(at_rest) else {
                break;
            };
            self.save(oldest, mover)?;
        }
        self.unsaved.is_draining = false;
        Ok(())
    }

    /// Whether the saved copy of `span` has a byte that the device lacks.
    pub fn needs_saved(&self, id: BufferId, span: Span) -> bool {
        !self.missing(Use { buffer: id, span, access: Access::Read }).is_empty()
    }

    /// Whether the saved copy of `span` can go. Not if that would undo a write-back that is under way.
    pub fn can_spare_saved(&self, id: BufferId, span: Span) -> bool {
        let mut holders = self.buffers[id].on_device.overlapping(span.range());
        let is_under_way = holders.any(|(_, &block)| self.blocks[block].is_half_saved);
        !(self.needs_saved(id, span) || is_under_way && self.has_saved(id, span))
    }

    /// Whether any byte of the saved copy of `span` is current.
    pub fn has_saved(&self, id: BufferId, span: Span) -> bool {
        self.buffers[id].saved.overlaps(&span.range())
    }

    /// Notes that `span` has a saved copy, and is current there.
    pub fn add_saved(&mut self, id: BufferId, span: Span) {
        self.buffers[id].saved.insert(span.range());
    }

    /// Notes that what the device lacks of a use has a value in the saved copy.
    pub fn define(&mut self, used: Use) {
        let buffer = &mut self.buffers[used.buffer];
        buffer.saved.extend(buffer.on_device.gaps(&used.span.range()));
    }

    /// Notes that a saved copy, which is not [needed](Self::needs_saved), is gone.
    pub fn forget_saved(&mut self, id: BufferId, span: Span) {
        self.buffers[id].saved.remove(span.range());
    }

    pub(super) fn note_written(&mut self, id: BlockId) {
        if !self.is_optimistic() {
            self.note_saved(id);
            self.blocks[id].written = Some(self.launches);
            self.unsaved.blocks.insert((self.launches, id));
            self.unsaved.bytes += self.blocks[id].bytes;
        }
    }

    pub(super) fn note_saved(&mut self, id: BlockId) {
        self.blocks[id].is_half_saved = false;
        if let Some(written) = self.blocks[id].written.take() {
            self.unsaved.blocks.remove(&(written, id));
            self.unsaved.bytes -= self.blocks[id].bytes;
        }
    }

    /// The low and the high mark of unsaved bytes.
    fn marks(&self) -> (usize, usize) {
        match self.unsaved.policy {
            WriteBack::Watermark => (self.budget / 2, self.budget / 4 * 3),
            WriteBack::Optimistic | WriteBack::Pessimistic => (0, 0),
        }
    }
}
