//! A launch's course through the books: acquire, commit, unpin; or a repeat that changes nothing.

use super::hints::Advice;
use super::{Action, BlockId, Mover, PerUse, Planner, Refusal, Use};

/// A launch's pins, while its data is on the way.
pub struct Claim {
    blocks: PerUse<BlockId>,
    /// The bytes that have been loaded for it.
    missed: usize,
}

impl Planner {
    /// Makes all of a launch's uses resident and pins them, or pins none. Returns the block of each.
    pub fn acquire<E>(
        &mut self,
        uses: &[Use],
        mover: &mut dyn Mover<E>,
    ) -> Result<PerUse<BlockId>, Refusal<E>> {
        self.resume(&mut None, uses, mover)
    }

    /// As [`acquire`](Self::acquire), for a mover that can stall. The pins are then left in `claim`,
    /// for the next call or for [`abandon`](Self::abandon), so that no other launch undoes the work.
    pub fn resume<E>(
        &mut self,
        claim: &mut Option<Claim>,
        uses: &[Use],
        mover: &mut dyn Mover<E>,
    ) -> Result<PerUse<BlockId>, Refusal<E>> {
        let Claim { blocks, missed } = match claim.take() {
            Some(claim) => self.rejoin(claim, uses, mover),
            None => Claim {
                blocks: self.pin(uses, |ranking, blocks| ranking.launch(blocks, uses))?,
                missed: 0,
            },
        };
        self.compressing.room.note_pinned(self.pinned_bytes);
        let loaded_before = self.traffic.loaded_bytes;
        let restored = self.restore(uses, &blocks, mover);
        let missed = missed + self.charge_since(loaded_before);
        match &restored {
            Ok(()) => {
                self.begin(uses, &blocks, missed);
                self.return_to_raw(uses, mover);
            }
            Err(Refusal::Mover(error)) if mover.is_stall(error) => {
                *claim = Some(Claim { blocks: blocks.clone(), missed });
            }
            Err(_) => self.unpin_all(uses, &blocks, mover),
        }
        restored.map(|()| blocks)
    }

    /// While a claim was stalled, another call may have pinned all of a buffer on the device. A window
    /// must not take bytes from that block, since a graph goes on using its address.
    fn rejoin<E>(&mut self, mut claim: Claim, uses: &[Use], mover: &mut dyn Mover<E>) -> Claim {
        for (&used, block) in uses.iter().zip(&mut claim.blocks) {
            let whole = self.buffers[used.buffer].whole;
            if *block != whole && self.blocks[whole].pins > 0 && self.blocks[whole].resident {
                self.add_pins(&[used], &[whole]);
                self.unpin_all(&[used], &[std::mem::replace(block, whole)], mover);
            }
        }
        claim
    }

    pub fn abandon<E>(&mut self, claim: Claim, uses: &[Use], mover: &mut dyn Mover<E>) {
        self.unpin_all(uses, &claim.blocks, mover);
    }

    pub(super) fn unpin_all<E>(
        &mut self,
        uses: &[Use],
        blocks: &[BlockId],
        mover: &mut dyn Mover<E>,
    ) {
        for (&used, &block) in uses.iter().zip(blocks) {
            // This only releases, and after a failure that first error is the one that explains it.
            let _ = self.unpin(used, block, mover);
        }
    }

    fn begin(&mut self, uses: &[Use], blocks: &[BlockId], missed: usize) {
        self.launches += 1;
        self.consume_staged(blocks, missed);
        for (&used, &id) in uses.iter().zip(blocks) {
            let block = &mut self.blocks[id];
            block.visits.teach(used, self.launches, &mut self.habits);
            block.visits.note(used, self.launches);
            if block.advice.is_some_and(Advice::ends_with_use) {
                self.advise(id, None);
            }
            if !used.access.writes() {
                self.lend(id);
            }
        }
        self.review_launch(uses, blocks);
    }

    /// Whether launches have nothing to load ahead, no plan to follow, and no copy to drop.
    #[inline]
    pub fn has_nothing_to_load(&self) -> bool {
        !self.is_oversubscribed()
            && !self.ranking.has_plans()
            && self.staging.is_empty()
            && self.compressing.pages.duplicate_raw_bytes() == 0
    }

    /// The block of a use that would change nothing: its buffer is all resident,
    /// is under no advice that a use ends, and has no copy that the use would make stale.
    #[inline(always)]
    pub fn settled(&self, used: Use) -> Option<BlockId> {
        let buffer = &self.buffers[used.buffer];
        let block = &self.blocks[buffer.whole];
        let is_saved = || !buffer.saved.is_empty() && buffer.saved.overlaps(&used.span.range());
        let is_settled = block.held == buffer.bytes
            && buffer.mirrors.is_empty()
            && !block.advice.is_some_and(Advice::ends_with_use)
            && (!used.access.writes() || (!is_saved() && self.is_optimistic()));
        is_settled.then_some(buffer.whole)
    }

    /// Notes a launch of [`settled`](Self::settled) uses while [nothing is to be loaded](Self::has_nothing_to_load), in
    /// place of acquiring, committing and unpinning them.
    #[inline]
    pub fn repeat(&mut self, uses: &[Use], blocks: &[BlockId]) {
        self.launches += 1;
        self.ranking.launch(blocks, uses);
        for (&used, &block) in uses.iter().zip(blocks) {
            self.renew_version(block);
            let block = &mut self.blocks[block];
            block.visits.note(used, self.launches);
            block.is_lent |= !used.access.writes();
        }
    }

    /// Notes that a pinned use has written its bytes: every other copy of them is now stale.
    pub fn commit<E>(
        &mut self,
        used: Use,
        block: BlockId,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        if !used.access.writes() {
            return Ok(());
        }
        let saved = &self.buffers[used.buffer].saved;
        if !saved.is_empty() && saved.overlaps(&used.span.range()) {
            self.note_stale(used.buffer, used.span, mover);
        }
        self.note_written(block);
        self.set_live(used.buffer, true);
        let is_holder = self.holder(used) == Some(block);
        let assigned = if is_holder { Ok(()) } else { self.assign(used.span, block, mover) };
        self.cut_mirrors(used.buffer, used.span, |_| true);
        assigned
    }

    /// Ends a pin, whatever it returns. A merge that fails here is made before the bytes' next use.
    pub fn unpin<E>(&mut self, used: Use, id: BlockId, mover: &mut dyn Mover<E>) -> Result<(), E> {
        if used.access.writes() {
            self.buffers[used.buffer].writers.remove(used.span);
        }
        let block = &mut self.blocks[id];
        block.pins -= 1;
        let is_last = block.pins == 0;
        let span = if is_last && block.has_snapshots { block.span } else { used.span };
        let is_merged = self.merge_mirrors(used.buffer, span, mover).is_ok();
        if !is_last {
            return Ok(());
        }
        if is_merged {
            self.drop_mirrors(id, mover);
        }
        let block = &self.blocks[id];
        self.pinned_bytes -= block.bytes;
        if block.is_empty() {
            return self.retire(id, Action::Release, mover);
        }
        if block.parked && block.advice.is_none() {
            self.set_parked(id, false);
        }
        Ok(())
    }

    /// Charges the policy with what has been loaded since the count was `loaded_before`.
    pub(super) fn charge_since(&mut self, loaded_before: u64) -> usize {
        let bytes = (self.traffic.loaded_bytes - loaded_before) as usize;
        if bytes > 0 {
            self.ranking.charge(bytes);
        }
        bytes
    }
}
