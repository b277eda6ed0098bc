//! Which bytes of each buffer's saved copy are current, and which of them can be spared.

use super::{Access, BufferId, Planner, Span, Use};

/// All that a back end may know of the planner, and tell it, when it is short of host memory.
pub trait SavedCopies {
    /// Whether the saved copy of `span` has a current byte that the device lacks.
    fn is_needed(&self, buffer: BufferId, span: Span) -> bool;

    /// Whether any byte of the saved copy of `span` is current.
    fn is_current(&self, buffer: BufferId, span: Span) -> bool;

    /// Whether the saved copy of `span` can go. Not if that would undo a write-back that is under way.
    fn is_spare(&self, buffer: BufferId, span: Span) -> bool;

    /// Notes that a saved copy, which is not needed, is gone.
    fn note_dropped(&mut self, buffer: BufferId, span: Span);
}

impl SavedCopies for Planner {
    fn is_needed(&self, buffer: BufferId, span: Span) -> bool {
        !self.missing(Use { buffer, span, access: Access::Read }).is_empty()
    }

    fn is_current(&self, buffer: BufferId, span: Span) -> bool {
        self.buffers[buffer].saved.overlaps(&span.range())
    }

    fn is_spare(&self, buffer: BufferId, span: Span) -> bool {
        let mut holders = self.buffers[buffer].on_device.overlapping(span.range());
        let is_under_way = holders.any(|(_, &block)| self.blocks[block].is_half_saved);
        !(self.is_needed(buffer, span) || is_under_way && self.is_current(buffer, span))
    }

    fn note_dropped(&mut self, buffer: BufferId, span: Span) {
        self.buffers[buffer].saved.remove(span.range());
    }
}

impl Planner {
    /// Notes that `span` has a saved copy, and is current there.
    pub fn add_saved(&mut self, id: BufferId, span: Span) {
        self.buffers[id].saved.insert(span.range());
    }

    /// Notes that what the device lacks of a use has a value in the saved copy.
    pub fn define(&mut self, used: Use) {
        let buffer = &mut self.buffers[used.buffer];
        buffer.saved.extend(buffer.on_device.gaps(&used.span.range()));
        self.set_live(used.buffer, true);
    }
}
