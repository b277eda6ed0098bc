//! Moves bytes into and out of blocks, and keeps track of where each is current.

use rangemap::RangeSet;

use super::hints::Advice;
use super::{
    Action, Block, BlockId, BufferId, Destination, Findings, Mirror, Move, Mover, Original, PerUse,
    Planner, Span, Use,
};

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

    /// Where the host can read a use from, once its mirrors are merged: the saved copy (`None`) for
    /// each piece that is surely current there, and otherwise a block, which this pins. Bytes with no
    /// defined value are left out.
    pub fn locate(&mut self, used: Use) -> PerUse<(Span, Option<BlockId>)> {
        let saved = &self.buffers[used.buffer].saved;
        let mut found: PerUse<_> =
            self.missing(used).into_iter().map(|span| (span, None)).collect();
        for (held, id) in self.pieces(used.buffer, used.span) {
            if self.blocks[id].is_lent {
                found.push((held, Some(id)));
            } else {
                found.extend(saved.overlapping(held.range()).map(|same| (held.clip(same), None)));
                found.extend(saved.gaps(&held.range()).map(|changed| (changed.into(), Some(id))));
            }
        }
        for &(span, block) in &found {
            if let Some(block) = block {
                self.add_pin(block, span);
            }
        }
        found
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
    pub(super) fn read_ahead<E>(&self, used: Use, mover: &mut dyn Mover<E>) -> bool {
        let missing = self.missing(used).into_iter();
        missing.filter(|&span| !mover.read_ahead(used.buffer, span)).count() == 0
    }

    /// Makes a block, for which there is room, resident, and brings in what `used` reads.
    pub(super) fn fill<E>(
        &mut self,
        used: Use,
        id: BlockId,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        self.occupy(id, mover)?;
        if !used.access.reads() {
            return Ok(());
        }
        self.load(used, id, mover)?;
        if self.holder(used) == Some(id) {
            return Ok(());
        }
        self.gather(used, id, mover)
    }

    /// Gives a filled block the bytes of a use that have no defined value: whatever it contains will do.
    pub(super) fn adopt_undefined<E>(
        &mut self,
        used: Use,
        id: BlockId,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        let (on_device, range) = (&self.buffers[used.buffer].on_device, used.span.range());
        let gaps: PerUse<_> = on_device.gaps(&range).filter(|_| used.access.reads()).collect();
        gaps.into_iter().try_for_each(|gap| self.assign(gap.into(), id, mover))
    }

    /// Brings into a block what only the saved copy has of a use.
    fn load<E>(&mut self, used: Use, id: BlockId, mover: &mut dyn Mover<E>) -> Result<(), E> {
        let (page_bytes, mut loaded) = (mover.page_bytes(), PerUse::new());
        let mut pages = self.missing(used).into_iter().flat_map(|span| span.pages(page_bytes));
        let outcome = pages.try_for_each(|span| {
            self.carry_out(Action::Load, id, span, mover)?;
            self.note_loaded(used.buffer, span, mover);
            if mover.original(used.buffer, span) != Some(Original::Zeros) {
                loaded.push(span);
            }
            self.assign(span, id, mover)
        });
        // What is about to be written will not be compared with the saved copy.
        if !used.access.writes() {
            mover.note_equal(used.buffer, id, &loaded);
        }
        outcome
    }

    /// Brings into a block what other blocks hold of a use, but for what it has a mirror of.
    pub(super) fn gather<E>(
        &mut self,
        used: Use,
        id: BlockId,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        let own = self.mirrors_in(used.buffer, used.span).into_iter().filter(|own| own.block == id);
        let own: RangeSet<_> = own.map(|mirror| mirror.span.range()).collect();
        let page_bytes = mover.page_bytes();
        for (held, from) in self.pieces(used.buffer, used.span) {
            let held = held.range();
            let gaps = own.gaps(&held).filter(|_| from != id);
            for span in gaps.flat_map(|gap| Span::from(gap).pages(page_bytes)) {
                self.carry_out(Action::Gather { from }, id, span, mover)?;
                let Block { is_lent, pins, pinned, .. } = self.blocks[from];
                if pins > 0 && pinned.overlaps(span) {
                    let mirror = Mirror { block: from, span: span.clip(&pinned.range()) };
                    self.add_mirror(mirror, id, mover)?;
                }
                if is_lent {
                    self.lend(id);
                }
                self.assign(span, id, mover)?;
            }
        }
        Ok(())
    }

    /// Makes `id` the holder of `span`, and releases the blocks that this leaves with nothing.
    pub(super) fn assign<E>(
        &mut self,
        span: Span,
        id: BlockId,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        let buffer = self.blocks[id].buffer;
        self.cut_mirrors(buffer, span, |mirror| mirror == id);
        let mut emptied = PerUse::new();
        for (held, from) in self.pieces(buffer, span) {
            self.blocks[from].held -= held.len();
            if self.blocks[from].is_empty() && from != id {
                emptied.push(from);
            }
        }
        self.buffers[buffer].on_device.insert(span.range(), id);
        self.blocks[id].held += span.len();
        self.renew_version(id);
        emptied.into_iter().try_for_each(|from| self.retire(from, Action::Release, mover))
    }

    /// Saves what has changed in an unpinned block, and takes it off the device.
    pub(super) fn evict<E>(
        &mut self,
        id: BlockId,
        destination: Destination,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        let is_resident = |planner: &Self| planner.blocks.get(id).is_some_and(|it| it.resident);
        self.hand_to_mirrors(id, mover)?;
        if is_resident(self) && destination != Destination::Host {
            self.hand_to_neighbours(id, mover)?;
        }
        if !is_resident(self) {
            return Ok(());
        }
        loop {
            let check = self.eviction_check(id, destination, mover);
            let Findings { changed, sizes } = self.check(&check, mover)?;
            // A page that turns out to have changed may not have been measured.
            if changed.is_empty() {
                break self.compress(&check, &sizes, destination, mover)?;
            }
        }
        self.save(id, &mut PerUse::new(), mover)?;
        let needs_no_link = self.note_leaving(id, mover.page_bytes());
        let outcome = self.retire(id, Action::Evict, mover);
        // Decompressing it with its launch is quick, and saves the room and a kernel.
        if needs_no_link && self.blocks.contains_key(id) {
            self.set_parked(id, true);
        }
        outcome
    }

    /// Writes back what is known to have changed in a block, and lists it in `written`.
    pub(super) fn save<E>(
        &mut self,
        id: BlockId,
        written: &mut PerUse<Span>,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        self.prepare_write_back(id, mover)?;
        let (buffer, page_bytes) = (self.blocks[id].buffer, mover.page_bytes());
        for held in self.held_by(id) {
            let changed: PerUse<_> = self.buffers[buffer].saved.gaps(&held.range()).collect();
            for span in changed.into_iter().flat_map(|gap| Span::from(gap).pages(page_bytes)) {
                self.blocks[id].is_half_saved = true;
                self.carry_out(Action::WriteBack, id, span, mover)?;
                self.note_raw_write_back(buffer, span, page_bytes);
                self.buffers[buffer].saved.insert(span.range());
                written.push(span);
            }
        }
        self.note_saved(id);
        Ok(())
    }

    /// Takes a block off the device, with whatever it holds.
    pub(super) fn vacate<E>(
        &mut self,
        id: BlockId,
        action: Action,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        self.unstage(id);
        // What the user has given up is not loaded ahead either, until it is used again.
        let is_unwanted = self.blocks[id].advice == Some(Advice::Unwanted);
        self.advise(id, None);
        self.note_saved(id);
        self.drop_mirrors(id, mover);
        if !std::mem::take(&mut self.blocks[id].resident) {
            return Ok(());
        }
        for held in self.held_by(id) {
            self.buffers[self.blocks[id].buffer].on_device.remove(held.range());
        }
        let block = &mut self.blocks[id];
        let span = block.span;
        (block.held, block.is_lent) = (0, false);
        self.resident_bytes -= block.bytes;
        self.compressing.incompressible_bytes -= usize::from(block.is_incompressible) * block.bytes;
        self.ranking.set_resident(id, false);
        self.set_parked(id, action == Action::Release || is_unwanted);
        self.carry_out(action, id, span, mover)
    }

    pub(super) fn retire<E>(
        &mut self,
        id: BlockId,
        action: Action,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        let outcome = self.vacate(id, action, mover);
        self.forget_if_surplus(id);
        outcome
    }

    pub(super) fn occupy<E>(&mut self, id: BlockId, mover: &mut dyn Mover<E>) -> Result<(), E> {
        let block = &self.blocks[id];
        if block.resident {
            return Ok(());
        }
        let free = self.free_bytes().saturating_sub(block.bytes);
        let allocate = Action::Allocate { bytes: block.bytes, free };
        if let Err(error) = self.carry_out(allocate, id, block.span, mover) {
            if mover.is_full(&error) {
                self.lower_ceiling();
            }
            return Err(error);
        }
        let block = &mut self.blocks[id];
        block.resident = true;
        self.resident_bytes += block.bytes;
        self.compressing.incompressible_bytes += usize::from(block.is_incompressible) * block.bytes;
        self.note_peak();
        self.ranking.set_resident(id, true);
        self.set_parked(id, false);
        self.absorb_windows(id, mover)
    }

    /// The pieces of `span` that are on the device, each with its holder.
    pub fn pieces(&self, buffer: BufferId, span: Span) -> PerUse<(Span, BlockId)> {
        let held = self.buffers[buffer].on_device.overlapping(span.range());
        held.map(|(held, &id)| (span.clip(held), id)).collect()
    }

    /// The pieces that a block is the holder of.
    pub(super) fn held_by(&self, id: BlockId) -> PerUse<Span> {
        let pieces = self.pieces(self.blocks[id].buffer, self.blocks[id].span).into_iter();
        pieces.filter_map(|(span, holder)| (holder == id).then_some(span)).collect()
    }

    fn carry_out<E>(
        &self,
        action: Action,
        block: BlockId,
        span: Span,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        mover.apply(Move { action, buffer: self.blocks[block].buffer, block, span })
    }
}
