//! Keeps blocks that overlap from undoing each other, by copies on the device.

use super::hints::Advice;
use super::{Access, BlockId, Mover, PerUse, Planner, Span, Use};

impl Planner {
    /// Takes into a new block what idle windows within it hold, which frees their room.
    pub(super) fn absorb_windows<E>(
        &mut self,
        id: BlockId,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        let (buffer, span) = (self.blocks[id].buffer, self.blocks[id].span);
        for (held, from) in self.pieces(buffer, span) {
            let window = &self.blocks[from];
            if span.contains(window.span)
                && window.pins == 0
                && !window.advice.is_some_and(Advice::protects)
            {
                self.take_over(held, id, mover)?;
            }
        }
        Ok(())
    }

    /// Before an eviction: gives a block's bytes to its neighbours, as far as those reach over them.
    pub(super) fn hand_to_neighbours<E>(
        &mut self,
        id: BlockId,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        let buffer = &self.buffers[self.blocks[id].buffer];
        let mut gifts = PerUse::new();
        for mut held in self.held_by(id) {
            let beside = [held.start.wrapping_sub(1), held.end];
            for &other in beside.iter().filter_map(|offset| buffer.on_device.get(offset)) {
                let reach = self.blocks[other].span;
                if reach.overlaps(held) {
                    let gift = held.clip(&reach.range());
                    gifts.push((gift, other));
                    held = Span::from(if gift.start == held.start {
                        gift.end..held.end
                    } else {
                        held.start..gift.start
                    });
                }
                if held.len() == 0 {
                    break;
                }
            }
        }
        gifts.into_iter().try_for_each(|(gift, other)| self.take_over(gift, other, mover))
    }

    /// Makes a resident block the holder of bytes that an unpinned one has, unless a kernel is writing them.
    fn take_over<E>(&mut self, span: Span, id: BlockId, mover: &mut dyn Mover<E>) -> Result<(), E> {
        let used = Use { buffer: self.blocks[id].buffer, span, access: Access::Read };
        if self.is_being_written(used) || !self.mirrors_in(used.buffer, span).is_empty() {
            return Ok(());
        }
        self.gather(used, id, mover)
    }
}
