//! Moves bytes into and out of blocks, and keeps track of where each is current.

use super::hints::Advice;
use super::{Action, BlockId, Buffer, BufferId, Move, Mover, PerUse, Planner, Span, Use};

impl Planner {
    /// The block that holds every byte of a use, if one does.
    #[inline]
    pub fn holder(&self, used: Use) -> Option<BlockId> {
        let buffer = &self.buffers[used.buffer];
        if self.blocks[buffer.whole].held == buffer.bytes {
            return Some(buffer.whole);
        }
        let (held, &block) = buffer.on_device.get_key_value(&used.span.start)?;
        (used.span.end <= held.end).then_some(block)
    }

    /// Where the host can read a use from: the host's copy (`None`) for each piece that is current
    /// there, and otherwise a block, which this pins. Bytes with no defined value are left out.
    pub fn locate(&mut self, used: Use) -> PerUse<(Span, Option<BlockId>)> {
        let (buffer, range) = (&self.buffers[used.buffer], used.span.range());
        let saved = buffer.saved.overlapping(&range).map(|saved| (used.span.clip(saved), None));
        let changed = self.changed(used.buffer, used.span).map(|(span, id)| (span, Some(id)));
        let pieces: PerUse<_> = saved.chain(changed).collect();
        pieces.iter().filter_map(|&(_, block)| block).for_each(|block| self.add_pin(block));
        pieces
    }

    /// The pieces that a use reads, and that only the saved copy has.
    pub fn missing(&self, used: Use) -> PerUse<Span> {
        let (buffer, range) = (&self.buffers[used.buffer], used.span.range());
        let gaps = buffer.on_device.gaps(&range).filter(|_| used.access.reads());
        let saved = gaps.flat_map(|gap| {
            let piece = Span::from(gap.clone());
            buffer.saved.overlapping(gap).map(move |saved| piece.clip(saved))
        });
        saved.collect()
    }

    /// Tells the mover what a use is about to load. Returns whether that can begin at once.
    pub(super) fn summon<M: Mover>(&self, used: Use, mover: &mut M) -> bool {
        let missing = self.missing(used).into_iter();
        missing.filter(|&span| !mover.summon(used.buffer, span)).count() == 0
    }

    /// Makes a block, for which there is room, resident, and brings in what `used` reads.
    pub(super) fn fill<M: Mover>(
        &mut self,
        used: Use,
        id: BlockId,
        mover: &mut M,
    ) -> Result<(), M::Error> {
        self.occupy(id, mover)?;
        if !used.access.reads() {
            return Ok(());
        }
        self.take_back(used, id, mover)?;
        let (buffer, range) = (&self.buffers[used.buffer], used.span.range());
        let elsewhere = (buffer.on_device.overlapping(&range))
            .filter(|&(_, &from)| from != id)
            .map(|(held, &from)| (used.span.clip(held), Action::Gather { from }));
        let saved = self.missing(used).into_iter().flat_map(|span| span.pages(mover.page_bytes()));
        let saved = saved.map(|span| (span, Action::Load));
        for (span, action) in elsewhere.chain(saved).collect::<PerUse<_>>() {
            self.carry_out(action, id, span, mover)?;
            if action == Action::Load {
                self.count_load(span.len());
            }
            self.assign(span, id, mover)?;
        }
        // What is left has no defined value, so whatever the block contains will do.
        if self.holder(used) != Some(id) {
            self.assign(used.span, id, mover)?;
        }
        Ok(())
    }

    /// Makes a block the holder again of what lingers in it of a use.
    fn take_back<M: Mover>(
        &mut self,
        used: Use,
        id: BlockId,
        mover: &mut M,
    ) -> Result<(), M::Error> {
        let lingering = &self.buffers[used.buffer].lingering;
        let own =
            lingering.iter().filter(|&&(block, span)| block == id && span.overlaps(used.span));
        let spans: PerUse<_> = own.map(|&(_, span)| used.span.clip(&span.range())).collect();
        spans.into_iter().try_for_each(|span| self.assign(span, id, mover))
    }

    /// Makes `id` the holder of `span`, and releases the blocks that this leaves with nothing.
    pub(super) fn assign<M: Mover>(
        &mut self,
        span: Span,
        id: BlockId,
        mover: &mut M,
    ) -> Result<(), M::Error> {
        let Buffer { on_device, lingering, .. } = &mut self.buffers[self.blocks[id].buffer];
        let mut emptied = PerUse::new();
        for (held, &from) in on_device.overlapping(span.range()) {
            let block = &mut self.blocks[from];
            block.held -= span.clip(held).len();
            if block.held == 0 && block.pins == 0 && from != id {
                emptied.push(from);
            }
            let left = (from, span.clip(held));
            if block.pins > 0 && from != id && !lingering.contains(&left) {
                lingering.push(left);
            }
        }
        on_device.insert(span.range(), id);
        self.blocks[id].held += span.len();
        emptied.into_iter().try_for_each(|from| self.retire(from, Action::Release, mover))
    }

    /// Writes back what has changed in an unpinned block, and takes it off the device.
    pub(super) fn evict<M: Mover>(&mut self, id: BlockId, mover: &mut M) -> Result<(), M::Error> {
        self.save(id, mover)?;
        self.retire(id, Action::Evict, mover)
    }

    /// Writes back what has changed in a block.
    pub(super) fn save<M: Mover>(&mut self, id: BlockId, mover: &mut M) -> Result<(), M::Error> {
        let (buffer, span) = (self.blocks[id].buffer, self.blocks[id].span);
        let changed = self.changed(buffer, span).filter(|&(_, holder)| holder == id);
        let pages = changed.flat_map(|(span, _)| span.pages(mover.page_bytes()));
        for span in pages.collect::<PerUse<_>>() {
            self.blocks[id].is_half_saved = true;
            self.carry_out(Action::WriteBack, id, span, mover)?;
            self.traffic.to_host_bytes =
                self.traffic.to_host_bytes.saturating_add(span.len() as u64);
            self.buffers[buffer].saved.insert(span.range());
        }
        self.note_saved(id);
        Ok(())
    }

    /// Takes a block off the device, with whatever it holds.
    pub(super) fn vacate<M: Mover>(
        &mut self,
        id: BlockId,
        action: Action,
        mover: &mut M,
    ) -> Result<(), M::Error> {
        self.unstage(id);
        // What the user has given up is not loaded ahead either, until it is used again.
        let is_unwanted = self.blocks[id].advice == Some(Advice::Unwanted);
        self.advise(id, None);
        self.note_saved(id);
        let block = &mut self.blocks[id];
        if !std::mem::take(&mut block.resident) {
            return Ok(());
        }
        let (span, on_device) = (block.span, &mut self.buffers[block.buffer].on_device);
        let held = on_device.overlapping(span.range()).filter(|&(_, &holder)| holder == id);
        for range in held.map(|(range, _)| range.clone()).collect::<PerUse<_>>() {
            on_device.remove(range);
        }
        block.held = 0;
        self.resident_bytes -= block.bytes;
        self.fresh.remove(&(block.rank, id));
        self.ranking.set_resident(id, false);
        self.set_parked(id, action == Action::Release || is_unwanted);
        self.carry_out(action, id, span, mover)
    }

    fn retire<M: Mover>(
        &mut self,
        id: BlockId,
        action: Action,
        mover: &mut M,
    ) -> Result<(), M::Error> {
        let outcome = self.vacate(id, action, mover);
        self.forget_if_surplus(id);
        outcome
    }

    pub(super) fn occupy<M: Mover>(&mut self, id: BlockId, mover: &mut M) -> Result<(), M::Error> {
        let block = &self.blocks[id];
        if block.resident {
            return Ok(());
        }
        let allocate = Action::Allocate { bytes: block.bytes };
        if let Err(error) = self.carry_out(allocate, id, block.span, mover) {
            if mover.is_full(&error) {
                self.lower_ceiling();
            }
            return Err(error);
        }
        let block = &mut self.blocks[id];
        block.resident = true;
        if block.last_use.is_none() {
            self.fresh.insert((block.rank, id));
        }
        self.resident_bytes += block.bytes;
        self.traffic.peak_device_bytes =
            self.traffic.peak_device_bytes.max(self.resident_bytes as u64);
        self.ranking.set_resident(id, true);
        self.set_parked(id, false);
        Ok(())
    }

    /// The pieces of `span` whose only current copy is on the device, each with its holder.
    fn changed(&self, buffer: BufferId, span: Span) -> impl Iterator<Item = (Span, BlockId)> {
        let buffer = &self.buffers[buffer];
        let stale: PerUse<_> = buffer.saved.gaps(&span.range()).collect();
        stale.into_iter().flat_map(|gap| {
            let piece = Span::from(gap.clone());
            buffer.on_device.overlapping(gap).map(move |(held, &id)| (piece.clip(held), id))
        })
    }

    fn carry_out<M: Mover>(
        &self,
        action: Action,
        block: BlockId,
        span: Span,
        mover: &mut M,
    ) -> Result<(), M::Error> {
        mover.apply(Move { action, buffer: self.blocks[block].buffer, block, span })
    }
}
