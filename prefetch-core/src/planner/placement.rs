//! Chooses the block for each use of a launch, and pins all of them or none.

use super::policy::Ranking;
use super::{BlockId, BufferId, Mover, PerUse, Planner, Refusal, Span, Use};

/// The most windows of one buffer that are remembered while they are not resident.
const REMEMBERED_WINDOWS: usize = 4096;

/// A buffer is taken for a chunk of a column if the budget has room for this many of it.
const LEAST_CHUNKS: usize = 16;

/// The span of a buffer that a block would cover.
type Place = (BufferId, Span);

impl Planner {
    /// Pins a block for each use, resident or not. `announce` is told them, and nothing moves.
    pub(super) fn pin<E>(
        &mut self,
        uses: &[Use],
        announce: impl FnOnce(&mut dyn Ranking, &[BlockId]),
    ) -> Result<PerUse<BlockId>, Refusal<E>> {
        uses.iter().for_each(|used| self.set_live(used.buffer, true));
        // A choice gives each view a window of its own, which can take more room than their buffer.
        if self.review.is_in_force() && self.place::<E>(uses).is_err() {
            self.withdraw_choice();
        }
        let blocks: PerUse<_> = match uses.iter().map(|&used| self.holder(used)).collect() {
            Some(holders) if !self.review.is_in_force() => holders,
            _ => self.place(uses)?.into_iter().map(|place| self.block_at(place)).collect(),
        };
        self.add_pins(uses, &blocks);
        self.follow_plans(uses);
        announce(&mut *self.ranking, &blocks);
        Ok(blocks)
    }

    pub(super) fn add_pins(&mut self, uses: &[Use], blocks: &[BlockId]) {
        for (used, &block) in uses.iter().zip(blocks) {
            if used.access.writes() {
                self.buffers[used.buffer].writers.add(used.span);
            }
            self.add_pin(block, used.span);
        }
    }

    pub(super) fn add_pin(&mut self, id: BlockId, span: Span) {
        let block = &mut self.blocks[id];
        if block.pins == 0 {
            self.pinned_bytes += block.bytes;
            block.pinned = span;
        }
        block.pinned = block.pinned.hull(span);
        block.pins += 1;
        self.renew_version(id);
    }

    /// Makes pinned blocks resident, with what their uses read. After a failure it goes on from
    /// where it stopped.
    pub(super) fn restore<E>(
        &mut self,
        uses: &[Use],
        blocks: &[BlockId],
        mover: &mut dyn Mover<E>,
    ) -> Result<(), Refusal<E>> {
        uses.iter().try_for_each(|used| self.merge_mirrors(used.buffer, used.span, mover))?;
        let pairs = || uses.iter().copied().zip(blocks.iter().copied());
        if pairs().all(|(used, block)| self.holder(used) == Some(block)) {
            return Ok(());
        }
        self.lift_lapsed_ceiling();
        for &used in uses {
            self.read_ahead(used, mover);
        }
        while let Err(refusal) = self.occupy_all(blocks, mover) {
            let is_full = matches!(&refusal, Refusal::Mover(error) if mover.is_full(error));
            if !is_full || (self.any_victim().is_none() && self.compressing.pages.is_empty()) {
                return Err(refusal);
            }
        }
        self.decompress(uses, blocks, mover)?;
        for (used, block) in pairs() {
            self.fill(used, block, mover)?;
            self.adopt_undefined(used, block, mover)?;
        }
        Ok(())
    }

    fn occupy_all<E>(
        &mut self,
        blocks: &[BlockId],
        mover: &mut dyn Mover<E>,
    ) -> Result<(), Refusal<E>> {
        let absent = distinct(blocks.iter().copied()).into_iter().map(|id| &self.blocks[id]);
        let needed = absent.filter(|block| !block.resident).map(|block| block.bytes).sum();
        self.make_room(needed, mover)?;
        Ok(blocks.iter().try_for_each(|&block| self.occupy(block, mover))?)
    }

    /// If uses are too large for the budget together, the start of each, in proportion to what fits the
    /// unpinned room over `divisor`. That may be nothing.
    pub fn clip_to_budget(&self, uses: &[Use], divisor: usize) -> Option<PerUse<Use>> {
        let total = uses.iter().map(|used| used.span.len()).fold(0, usize::saturating_add);
        let padding = 2 * self.granule * uses.len();
        let smallest = || merge(uses).into_iter().map(|place| self.window(place));
        if total.saturating_add(padding) <= self.budget || self.size_of(smallest()) <= self.budget {
            return None;
        }
        let room = (self.unpinned_room() / divisor).saturating_sub(padding);
        let clip = |&used: &Use| {
            let len = Span::from(0..total).share_of(room, used.span).min(used.span.len());
            Use { span: Span { end: used.span.start + len, ..used.span }, ..used }
        };
        Some(uses.iter().map(clip).collect())
    }

    /// Finds places that fit beside what is pinned: the usual ones, or else the smallest possible.
    fn place<E>(&self, uses: &[Use]) -> Result<PerUse<Place>, Refusal<E>> {
        let merged = merge(uses);
        let fits = |places: &[Place]| {
            let unpinned = places.iter().copied().filter(|&place| !self.is_pinned(place));
            self.size_of(unpinned) <= self.unpinned_room()
        };

        let totals: PerUse<_> = (distinct(merged.iter().copied()).chunk_by(|a, b| a.0 == b.0))
            .map(|places| (places[0].0, self.size_of(places.iter().copied())))
            .collect();
        let total = |buffer| totals[totals.partition_point(|&(other, _)| other < buffer)].1;
        let usual: PerUse<_> =
            merged.iter().map(|&place| self.usual(place, total(place.0))).collect();
        if fits(&usual) {
            return Ok(usual);
        }
        let smallest: PerUse<_> = merged.iter().map(|&place| self.window(place)).collect();
        let tight: PerUse<_> = (usual.iter().zip(&smallest))
            .map(|(&usual, &smallest)| if self.is_pinned(usual) { usual } else { smallest })
            .collect();
        if fits(&tight) {
            return Ok(tight);
        }
        Err(self.refusal(self.size_of(smallest.into_iter())))
    }

    /// Where some bytes go when room is no object: a resident block that can take them, or else
    /// the whole buffer's if the `total` that the launch uses is most of it, or else a window. A
    /// choice of the [review](super::review)'s comes before those.
    fn usual(&self, (id, span): Place, total: usize) -> Place {
        let buffer = &self.buffers[id];
        let whole = &self.blocks[buffer.whole];
        let nearby = buffer.on_device.get(&span.start).map(|&block| &self.blocks[block]);
        let nearby = nearby.filter(|window| window.span.contains(span));
        let is_growing = buffer.is_growing && whole.bytes <= self.target();
        // Bytes that a guard is writing must stay in the block that it has the address of.
        let is_free = !buffer.writers.overlap(span);
        let is_pinned = whole.pins > 0 || nearby.is_some_and(|window| window.pins > 0);
        if self.review.is_in_force() && is_free && !is_pinned && !is_growing {
            return self
                .review
                .range_of(id, span)
                .map_or(self.window((id, span)), |kept| (id, kept));
        }
        match nearby {
            Some(window) if !(whole.resident && is_free) => (id, window.span),
            _ if whole.resident || is_growing || self.prefers_whole((id, span), total) => {
                (id, whole.span)
            }
            _ => self.window((id, span)),
        }
    }

    fn prefers_whole(&self, (id, span): Place, total: usize) -> bool {
        let buffer = &self.buffers[id];
        let whole = &self.blocks[buffer.whole];
        // Overlapping windows would hold more room than bytes, and keep trading those.
        let has_room = whole.bytes <= self.free_bytes() || self.is_all_fitting();
        let overlaps = has_room && buffer.on_device.overlaps(&span.range());
        // A halo is taken just before or after the rest of its chunk.
        let is_chunk = whole.bytes <= self.target() / LEAST_CHUNKS;
        let is_halo = is_chunk
            && whole
                .visits
                .next(self.habits)
                .is_none_or(|it| self.deserves_whole(id, it.span.len()));
        overlaps || is_halo || self.deserves_whole(id, total)
    }

    /// The bytes that a launch needs room for, in order, with uses that overlap as one.
    pub(super) fn joined(&self, uses: &[Use]) -> PerUse<Use> {
        let place = |(used, place): (&Use, Place)| match &self.buffers[used.buffer] {
            buffer if buffer.is_growing => Use { span: (0..buffer.bytes).into(), ..*used },
            _ => Use { span: self.window(place).1, ..*used },
        };
        let mut places: PerUse<_> = uses.iter().zip(merge(uses)).map(place).collect();
        places.sort_unstable_by_key(|used| (used.buffer, used.span, !used.access.reads()));
        places.dedup_by_key(|used| (used.buffer, used.span));
        places
    }

    /// The usual place for a use that is the only one of its buffer.
    pub(super) fn usual_alone(&self, used: Use) -> Place {
        self.usual((used.buffer, used.span), self.padded(used.span))
    }

    /// Whether a use of so many bytes is too much of a buffer to be worth a window.
    pub(super) fn deserves_whole(&self, id: BufferId, bytes: usize) -> bool {
        let whole = self.blocks[self.buffers[id].whole].bytes;
        bytes > whole / 2 && whole <= self.target()
    }

    /// The smallest place for some bytes in which their addresses keep their alignment.
    pub(super) fn window(&self, (id, span): Place) -> Place {
        (id, Span::from(span.start - span.start % self.granule..span.end))
    }

    pub(super) fn block_at(&mut self, place @ (id, span): Place) -> BlockId {
        self.find(place).unwrap_or_else(|| {
            let block = self.create_block(id, span);
            self.buffers[id].windows.insert(span, block);
            block
        })
    }

    /// Bounds the records that views at ever-changing offsets leave behind.
    pub(super) fn forget_if_surplus(&mut self, id: BlockId) {
        let buffer = &self.buffers[self.blocks[id].buffer];
        let surplus = id != buffer.whole && buffer.windows.len() > REMEMBERED_WINDOWS;
        if surplus && self.ranking.declared_use(id, 0).is_none() {
            self.forget_block(id);
        }
    }

    pub(super) fn find(&self, (id, span): Place) -> Option<BlockId> {
        let buffer = &self.buffers[id];
        if span.len() == buffer.bytes {
            return Some(buffer.whole);
        }
        buffer.windows.get(&span).copied()
    }

    fn is_pinned(&self, place: Place) -> bool {
        self.find(place).is_some_and(|block| self.blocks[block].pins > 0)
    }

    fn size_of(&self, places: impl Iterator<Item = Place>) -> usize {
        let sizes = distinct(places).into_iter().map(|(_, span)| self.padded(span));
        sizes.fold(0, usize::saturating_add)
    }
}

/// For each use, the union of the uses that overlap it, so that shared bytes get one place.
fn merge(uses: &[Use]) -> PerUse<Place> {
    let mut unions = distinct(uses.iter().map(|used| (used.buffer, used.span)));
    unions.dedup_by(|next, union| {
        let joins = next.0 == union.0 && next.1.overlaps(union.1);
        if joins {
            union.1 = union.1.hull(next.1);
        }
        joins
    });
    let union_of = |used: &Use| {
        let key = (used.buffer, used.span.start);
        unions[unions.partition_point(|&(buffer, span)| (buffer, span.start) <= key) - 1]
    };
    uses.iter().map(union_of).collect()
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> PerUse<T> {
    let mut items: PerUse<T> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}
