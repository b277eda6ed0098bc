//! Moves pages into their compressed form, and out of it.

use super::{Page, SPEEDUP};
use crate::planner::{
    Action, BlockId, BufferId, Check, Compress, Destination, Move, Mover, Original, PerUse,
    Planner, SavedCopies, Span, Target, Use,
};

/// A page of fewer granules has too little to gain.
const LEAST_GRANULES: usize = 8;

impl Planner {
    /// The check that evicting a block starts with.
    pub(in crate::planner) fn eviction_check<E>(
        &self,
        id: BlockId,
        destination: Destination,
        mover: &dyn Mover<E>,
    ) -> Check {
        let is_worth_measuring = |&page: &Page| {
            if page.1.len() < LEAST_GRANULES * self.granule
                || self.compressing.verdicts.is_refused(page)
            {
                return false;
            }
            if !self.is_saved(page) {
                return self.compressing.verdicts.is_sampled(self.blocks[id].version);
            }
            // One that is compressed in host memory comes to the device by being compressed again.
            // One from a file is compressed for the device alone.
            let expected_size = match mover.original(page.0, page.1) {
                Some(Original::Zeros) => return false,
                Some(Original::File) => Some(page.1.len() / 4 * 3),
                None => mover.compressed_size(page.0, page.1),
            };
            !self.compressing.pages.contains(page)
                && expected_size.is_none_or(|size| {
                    destination == Destination::Device && self.admits(self.size_class(size))
                })
        };
        let mut measured = PerUse::new();
        if self.compressing.is_on && destination != Destination::Unchanged {
            let pages = self.whole_pages(id, mover.page_bytes()).into_iter();
            measured.extend(pages.filter(is_worth_measuring).map(|(_, span)| span));
        }
        self.check_of(id, measured, mover.page_bytes())
    }

    /// Compresses the measured pages of a check, as far as that pays.
    pub(in crate::planner) fn compress<E>(
        &mut self,
        check: &Check,
        sizes: &[usize],
        destination: Destination,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        let (buffer, block, mut wanted_bytes) = (check.buffer, check.block, 0);
        for (&span, &size) in check.measured.iter().zip(sizes) {
            let (page, bytes) = ((buffer, span), self.size_class(size));
            let is_saved = self.is_saved(page);
            // What kernels change has to repay its compression each time.
            if size > span.len() - span.len() / if is_saved { 10 } else { 5 } {
                self.compressing.verdicts.refuse(page);
                continue;
            }
            self.compressing.verdicts.accept(page);
            if self.compressing.pages.contains(page) {
                self.drop_compressed(page, mover);
            }
            self.blocks[block].is_half_saved = true;
            let step = |target| Compress {
                buffer,
                block,
                page: span,
                size,
                target,
                is_changed: !is_saved,
            };
            let is_admitted = destination == Destination::Device && self.admits(bytes);
            if is_admitted {
                wanted_bytes += bytes;
                self.compressing.room.note_compressed(wanted_bytes);
            }
            let is_on_host = is_saved
                && (mover.compressed_size(buffer, span).is_some()
                    || mover.original(buffer, span).is_some());
            if let Some(free) = self.free_bytes().checked_sub(bytes).filter(|_| is_admitted)
                && mover.compress(step(Target::Device { bytes, free }))?
            {
                self.compressing.pages.insert(page, bytes, self.compressing.cost);
                self.note_peak();
                self.resize_policy();
            } else if !is_on_host && mover.compress(step(Target::Host))? {
                self.count_write_back(size);
            } else {
                continue;
            }
            self.compressing.is_used = true;
            self.add_saved(buffer, span);
        }
        Ok(())
    }

    /// Makes a block's changed pages ready to be written back raw. A compressed page cannot be
    /// changed in place, so it is written whole, or else the mover has to decompress it on the host.
    pub(in crate::planner) fn prepare_write_back<E>(
        &mut self,
        id: BlockId,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        if !self.compressing.is_used {
            return Ok(());
        }
        let (buffer, page_bytes) = (self.blocks[id].buffer, mover.page_bytes());
        for piece in self.held_by(id).into_iter().flat_map(|held| held.pages(page_bytes)) {
            let page = self.page_at(buffer, piece.start, page_bytes);
            if self.is_saved((buffer, piece)) || mover.compressed_size(buffer, page.1).is_none() {
                continue;
            }
            if piece == page.1 {
                self.drop_compressed(page, mover);
                continue;
            }
            if !self.compressing.verdicts.is_refused(page) {
                self.compressing.verdicts.refuse(page);
            }
            if self.compressing.pages.contains(page) {
                self.take_off_device(page, mover)?;
            }
        }
        Ok(())
    }

    pub(in crate::planner) fn note_raw_write_back(
        &mut self,
        buffer: BufferId,
        span: Span,
        page_bytes: usize,
    ) {
        self.count_write_back(span.len());
        self.compressing.verdicts.note_write_back(self.page_at(buffer, span.start, page_bytes));
    }

    /// Notes what the way back will cost, for a block that is about to be evicted. Returns whether it
    /// needs no link at all.
    pub(in crate::planner) fn note_leaving(&mut self, id: BlockId, page_bytes: usize) -> bool {
        if !self.compressing.is_on {
            return false;
        }
        let (mut refused, mut on_device) = (0, 0);
        for page in self.whole_pages(id, page_bytes) {
            self.compressing.pages.note_only_copy(page);
            if self.compressing.pages.contains(page) {
                on_device += page.1.len();
            } else if self.compressing.verdicts.is_refused(page) {
                refused += page.1.len();
            }
        }
        let block = &mut self.blocks[id];
        let was_incompressible =
            std::mem::replace(&mut block.is_incompressible, refused > block.held / 2);
        self.compressing.incompressible_bytes -= usize::from(was_incompressible) * block.bytes;
        self.compressing.incompressible_bytes += usize::from(block.is_incompressible) * block.bytes;
        on_device == block.held
    }

    /// Loads what a launch reads from compressed pages, in one batch. Launches are the real cost.
    pub(in crate::planner) fn decompress<E>(
        &mut self,
        uses: &[Use],
        blocks: &[BlockId],
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        if !self.compressing.is_used {
            return Ok(());
        }
        let (page_bytes, mut loads) = (mover.page_bytes(), PerUse::new());
        for (&used, &block) in uses.iter().zip(blocks) {
            let spans = self.missing(used).into_iter().flat_map(|span| span.pages(page_bytes));
            loads.extend(spans.map(|span| Move {
                action: Action::Load,
                buffer: used.buffer,
                block,
                span,
            }));
        }
        loads.sort_unstable_by_key(|load| (load.buffer, load.span));
        loads.dedup_by(|load, kept| load.buffer == kept.buffer && load.span.overlaps(kept.span));
        mover.decompress(&mut loads)?;
        for Move { buffer, block, span, .. } in loads {
            self.note_loaded(buffer, span, mover);
            self.assign(span, block, mover)?;
            mover.note_equal(buffer, block, &[span]);
        }
        Ok(())
    }

    /// Counts a load at what it has cost.
    pub(in crate::planner) fn note_loaded<E>(
        &mut self,
        buffer: BufferId,
        span: Span,
        mover: &dyn Mover<E>,
    ) {
        if mover.original(buffer, span) == Some(Original::Zeros) {
            return;
        }
        let page = self.page_at(buffer, span.start, mover.page_bytes());
        let (link_bytes, decompressed) = match mover.compressed_size(buffer, page.1) {
            None => (span.len(), 0),
            Some(_) if self.compressing.pages.contains(page) => (0, span.len()),
            Some(size) => (page.1.share_of(size, span), span.len()),
        };
        self.traffic.count_load(span.len(), link_bytes, decompressed);
        let compressing = &mut self.compressing;
        let cost = link_bytes.saturating_add(decompressed / SPEEDUP);
        compressing.cost = compressing.cost.saturating_add(cost as u64);
        compressing.room.note_load(link_bytes, decompressed);
        compressing.pages.note_use(page, span, compressing.cost);
    }

    /// Notes that the saved copy of `span` is no longer current.
    pub(in crate::planner) fn note_stale<E>(
        &mut self,
        buffer: BufferId,
        span: Span,
        mover: &mut dyn Mover<E>,
    ) {
        self.buffers[buffer].saved.remove(span.range());
        for page in self.compressing.pages.overlapping(buffer, span) {
            if !self.is_current(buffer, page.1) {
                self.drop_compressed(page, mover);
            }
        }
    }

    /// Forgets all that is saved of a buffer, and what it was like.
    pub(in crate::planner) fn forget_saved<E>(
        &mut self,
        buffer: BufferId,
        mover: &mut dyn Mover<E>,
    ) {
        if self.buffers[buffer].bytes > 0 {
            self.note_stale(buffer, Span::from(0..self.buffers[buffer].bytes), mover);
        }
        self.compressing.verdicts.forget(buffer);
    }

    /// Sends the compressed pages of a use to the host.
    pub(in crate::planner) fn spill_compressed<E>(
        &mut self,
        used: Use,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        let pages = self.compressing.pages.overlapping(used.buffer, used.span);
        pages.into_iter().try_for_each(|page| self.take_off_device(page, mover))
    }

    pub(super) fn take_off_device<E>(
        &mut self,
        page @ (buffer, span): Page,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        if self.is_spare(buffer, span) || mover.original(buffer, span).is_some() {
            self.drop_compressed(page, mover);
            return Ok(());
        }
        mover.spill_compressed(buffer, span)?;
        self.count_write_back(mover.compressed_size(buffer, span).unwrap_or(0));
        self.compressing.pages.remove(page);
        self.resize_policy();
        Ok(())
    }

    /// Drops a compressed page of which the device, or else its file, has all that is current.
    pub(super) fn drop_compressed<E>(
        &mut self,
        page @ (buffer, span): Page,
        mover: &mut dyn Mover<E>,
    ) {
        mover.drop_compressed(buffer, span);
        if mover.original(buffer, span).is_none() {
            self.note_dropped(buffer, span);
        }
        self.compressing.pages.remove(page);
        self.resize_policy();
    }

    fn count_write_back(&mut self, bytes: usize) {
        self.traffic.to_host_bytes = self.traffic.to_host_bytes.saturating_add(bytes as u64);
    }

    /// The pages of which a block holds every byte.
    fn whole_pages(&self, id: BlockId, page_bytes: usize) -> PerUse<Page> {
        let buffer = self.blocks[id].buffer;
        let pieces = self.held_by(id).into_iter().flat_map(|held| held.pages(page_bytes));
        let pieces = pieces.map(|piece| (buffer, piece));
        pieces.filter(|&piece| piece == self.page_at(buffer, piece.1.start, page_bytes)).collect()
    }

    fn is_saved(&self, (buffer, span): Page) -> bool {
        self.buffers[buffer].saved.gaps(&span.range()).next().is_none()
    }

    /// What a compressed page takes of the budget. With few sizes, freed memory soon finds a new page.
    fn size_class(&self, size: usize) -> usize {
        let step = (1usize << size.max(1).ilog2()) / 32;
        self.footprint(size.checked_next_multiple_of(step.max(1)).unwrap_or(size))
    }
}
