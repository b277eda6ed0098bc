//! What the user says of the future, which overrides the policy.

use std::collections::BTreeSet;

use slotmap::KeyData;

use super::{
    Access, Action, Block, BlockId, Buffer, BufferId, Claimant, Destination, Mover, PerUse,
    Planner, Refusal, Use,
};

/// The launches after which a block that was said to be needed soon loses its protection.
const PATIENCE: u64 = 1024;

/// What overrides the policy for a resident block. After the first, the order is that of eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Advice {
    /// Passed over, at this cost of all loads, because it does not compress.
    Sheltered(u64),
    Unwanted,
    /// Chosen as a victim ahead of need, in this order.
    Leaving(u64),
    /// Needed soon, as of this launch count.
    Awaited(u64),
    /// Kept by the [review](super::review) of a loop.
    Chosen,
    Kept,
}

impl Advice {
    pub fn ends_with_use(self) -> bool {
        self < Self::Chosen
    }

    pub fn protects(self) -> bool {
        matches!(self, Self::Awaited(_) | Self::Chosen | Self::Kept)
    }
}

/// The blocks under advice, all of them parked.
#[derive(Default)]
pub(super) struct Advised {
    pub blocks: BTreeSet<(Advice, BlockId)>,
    pub leaving_bytes: usize,
    /// What is awaited, chosen or kept.
    pub protected_bytes: usize,
}

impl Advised {
    /// Oldest first, each with its time.
    pub fn sheltered(&self) -> impl DoubleEndedIterator<Item = (u64, BlockId)> {
        self.between(Advice::Sheltered(0), Advice::Unwanted).filter_map(|(advice, id)| match advice
        {
            Advice::Sheltered(since) => Some((since, id)),
            _ => None,
        })
    }

    pub fn chosen(&self) -> Vec<BlockId> {
        self.between(Advice::Chosen, Advice::Kept).map(|(_, id)| id).collect()
    }

    /// Whether the user has asked for any block to be protected.
    pub fn has_hints(&self) -> bool {
        self.blocks.last().is_some_and(|&(advice, _)| advice == Advice::Kept)
            || self.between(Advice::Awaited(0), Advice::Chosen).next().is_some()
    }

    /// In order, from `first` and short of `end`.
    fn between(
        &self,
        first: Advice,
        end: Advice,
    ) -> impl DoubleEndedIterator<Item = (Advice, BlockId)> {
        let least = BlockId::from(KeyData::from_ffi(0));
        self.blocks.range((first, least)..(end, least)).copied()
    }

    fn total_of(&mut self, advice: Advice) -> Option<&mut usize> {
        match advice {
            Advice::Leaving(_) => Some(&mut self.leaving_bytes),
            Advice::Awaited(_) | Advice::Chosen | Advice::Kept => Some(&mut self.protected_bytes),
            Advice::Sheltered(_) | Advice::Unwanted => None,
        }
    }
}

impl Planner {
    /// Loads `uses` as far as room can be spared, and protects them until they are used.
    pub fn will_need<E>(&mut self, uses: &[Use], mover: &mut dyn Mover<E>) -> Result<(), E> {
        self.protect(uses, Advice::Awaited(self.launches), mover)
    }

    /// Loads `uses` as far as room can be spared, and evicts them only when nothing else will do.
    pub fn keep<E>(&mut self, uses: &[Use], mover: &mut dyn Mover<E>) -> Result<(), E> {
        self.protect(uses, Advice::Kept, mover)
    }

    /// Makes the blocks that hold `uses` the first to go, unless they are used before then.
    pub fn wont_need(&mut self, uses: &[Use]) {
        for &used in uses {
            for (_, block) in self.pieces(used.buffer, used.span) {
                self.advise(block, Some(Advice::Unwanted));
            }
        }
    }

    /// Takes `uses` off the device in every form, but for blocks that are pinned.
    pub fn push_out<E>(&mut self, uses: &[Use], mover: &mut dyn Mover<E>) -> Result<(), E> {
        for &used in uses {
            for (_, block) in self.pieces(used.buffer, used.span) {
                if self.blocks.get(block).is_some_and(|block| block.resident && block.pins == 0) {
                    self.evict(block, Destination::Host, mover)?;
                }
            }
            self.spill_compressed(used, mover)?;
        }
        Ok(())
    }

    /// Makes uses resident together, whatever that evicts, and leaves nothing pinned.
    pub fn bring<E>(&mut self, uses: &[Use], mover: &mut dyn Mover<E>) -> Result<(), Refusal<E>> {
        // Bytes that a kernel is writing must stay in the block that it has the address of.
        let uses: PerUse<_> =
            uses.iter().copied().filter(|&used| !self.is_being_written(used)).collect();
        let blocks = self.pin(&uses, |_, _| {})?;
        let restored = self.restore(&uses, &blocks, mover);
        self.unpin_all(&uses, &blocks, mover);
        restored
    }

    /// Makes all of each buffer resident in one block, and pins those. Or pins none, and returns a
    /// buffer of which a window is being written.
    pub fn lock<E>(
        &mut self,
        buffers: &[BufferId],
        mover: &mut dyn Mover<E>,
    ) -> Result<Option<BufferId>, Refusal<E>> {
        let uses: PerUse<_> = buffers.iter().map(|&id| self.whole_use(id, Access::Read)).collect();
        let is_split = |&used: &Use| self.is_being_written(used) && self.holder(used).is_none();
        if let Some(split) = uses.iter().find(|used| is_split(used)) {
            return Ok(Some(split.buffer));
        }
        let blocks = self.pin(&uses, |_, _| {})?;
        let restored = self.restore(&uses, &blocks, mover);
        restored.inspect_err(|_| self.unpin_all(&uses, &blocks, mover)).map(|()| None)
    }

    /// Ends one [`lock`](Self::lock) of a buffer.
    pub fn unlock<E>(&mut self, id: BufferId, mover: &mut dyn Mover<E>) -> Result<(), E> {
        self.unpin(self.whole_use(id, Access::Read), self.buffers[id].whole, mover)
    }

    /// Whether a launch or a guard is writing some of the bytes of a use.
    pub fn is_being_written(&self, used: Use) -> bool {
        self.buffers[used.buffer].writers.overlap(used.span)
    }

    /// How many of `uses`, from the front, fit beside what is pinned.
    pub fn fitting(&self, uses: &[Use]) -> usize {
        let mut room = Some(self.unpinned_room());
        let fits = |used: &&Use| {
            room = room.and_then(|room| {
                room.checked_sub(self.padded(self.window((used.buffer, used.span)).1))
            });
            room.is_some()
        };
        uses.iter().take_while(fits).count()
    }

    /// Drops some bytes, so that they are neither written back nor loaded. It does nothing, and returns
    /// false, if any of them is pinned.
    pub fn discard<E>(&mut self, dead: Use, mover: &mut dyn Mover<E>) -> Result<bool, E> {
        let (Use { buffer, span, .. }, pieces) = (dead, self.pieces(dead.buffer, dead.span));
        let is_pinned = |block: &Block| block.pins > 0 && block.pinned.overlaps(span);
        if pieces.iter().any(|&(_, id)| is_pinned(&self.blocks[id]))
            || !self.mirrors_in(buffer, span).is_empty()
        {
            return Ok(false);
        }
        self.note_stale(buffer, span, mover);
        self.buffers[buffer].on_device.remove(span.range());
        let mut outcome = Ok(true);
        for (held, id) in pieces {
            self.blocks[id].held -= held.len();
            self.renew_version(id);
            if self.blocks[id].is_empty() {
                outcome = self.retire(id, Action::Release, mover).and(outcome);
            }
        }
        let Buffer { saved, on_device, .. } = &self.buffers[buffer];
        if saved.is_empty() && on_device.is_empty() {
            self.set_live(buffer, false);
        }
        outcome
    }

    fn protect<E>(
        &mut self,
        uses: &[Use],
        advice: Advice,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        self.withdraw_choice();
        // What is there comes first, so that loading the rest cannot push it out.
        let (resident, absent): (Vec<_>, Vec<_>) =
            uses.iter().partition(|&&used| self.holder(used).is_some());
        for used in resident.into_iter().chain(absent) {
            // What is on disk gets as far as host memory, since an announcement does not wait.
            if !self.read_ahead(used, mover) && advice != Advice::Kept {
                continue;
            }
            if let Some(block) = self.stage(used, Claimant::User, mover)? {
                self.advise(block, self.blocks[block].advice.max(Some(advice)));
            }
        }
        Ok(())
    }

    pub(super) fn advise(&mut self, id: BlockId, advice: Option<Advice>) {
        let old = std::mem::replace(&mut self.blocks[id].advice, advice);
        if old == advice {
            return;
        }
        let (advised, bytes) = (&mut self.advised, self.blocks[id].bytes);
        if let Some(old) = old {
            advised.blocks.remove(&(old, id));
            if let Some(total) = advised.total_of(old) {
                *total -= bytes;
            }
        }
        if let Some(new) = advice {
            advised.blocks.insert((new, id));
            if let Some(total) = advised.total_of(new) {
                *total += bytes;
            }
        }
        self.set_parked(id, advice.is_some());
    }

    /// An unpinned block that has been given up or chosen, or announced long ago and never used.
    pub(super) fn unwanted(&self) -> Option<BlockId> {
        let patient = Advice::Awaited(self.launches.saturating_sub(PATIENCE));
        self.advised.between(Advice::Unwanted, patient).find_map(|(_, id)| self.unpinned(id))
    }

    /// The block to evict for a launch when hints protect all that is left: the latest to be
    /// announced, since it is needed last, and only then one that was chosen or is to be kept.
    pub(super) fn last_resort(&self) -> Option<BlockId> {
        let advised = &self.advised.blocks;
        let kept = (Advice::Awaited(u64::MAX), BlockId::default());
        let mut order = advised.range(..kept).rev().chain(advised.range(kept..));
        order.find_map(|&(_, id)| self.unpinned(id))
    }

    fn unpinned(&self, id: BlockId) -> Option<BlockId> {
        (self.blocks[id].pins == 0).then_some(id)
    }
}
