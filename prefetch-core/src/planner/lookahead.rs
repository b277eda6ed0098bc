//! Loads what coming launches need while earlier ones run.
//!
//! Room for data that is not needed yet is taken from data that could have stayed, and each byte of
//! it is loaded once more in every pass. So look-ahead is bounded by the bytes that it holds, not
//! by a distance: enough to keep the link busy, and never much of the budget.

use std::collections::BTreeMap;

use rangemap::RangeMap;

use super::policy::{Declared, Forecast};
use super::visits::PAUSE;
use super::{BlockId, BufferId, Claimant, Mover, PerUse, PlanId, Planner, Use};

/// Transfers in flight: one that a kernel is using, one on the link, and one queued behind it.
const DEPTH: usize = 3;
/// Small transfers are queued at least this deep, to cover the gaps between them.
const MIN_BYTES: usize = 32 << 20;
/// Beyond two launches' loads, it takes no more than what does not fit over this.
const EXCESS_SHARE: usize = 8;
/// The most launches in a row for which a block that they all use counts as in flight.
const LINGER: u64 = 8;
/// The share of the budget, in percent, that is left to the policy.
const POLICY_SHARE: u128 = 97;

#[derive(Default)]
pub(super) struct Staging {
    bytes: usize,
    /// Staged blocks that the latest launch used. They count until the next, when they can be the
    /// victims: a loop then streams the same blocks in every pass, and the rest stay.
    consumed: PerUse<BlockId>,
    /// The launch that first used them.
    consumed_at: u64,
    /// The bytes loaded for a launch that needs any, as a moving average. An allowance that jumped
    /// would evict a run of neighbours, whose loads would make it jump again in the next pass.
    appetite: usize,
}

impl Staging {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }
}

impl Planner {
    /// Tells the policy of coming launches, and their uses. Only `planned` takes notice.
    pub fn declare<'a>(&mut self, launches: impl Iterator<Item = &'a [Use]>) -> Option<PlanId> {
        let mut declared = Vec::new();
        // The window that will have each byte, if it stays.
        let mut holders = BTreeMap::<BufferId, RangeMap<usize, BlockId>>::new();
        for (step, uses) in launches.filter(|uses| !uses.is_empty()).enumerate() {
            for &used in uses {
                let Some(buffer) = self.buffers.get(used.buffer) else { continue };
                // Which block will serve a small view depends on what is resident by then.
                let (whole, mut own) = (buffer.whole, buffer.whole);
                let holders =
                    holders.entry(used.buffer).or_insert_with(|| buffer.on_device.clone());
                declared.push(self.declared(step, whole, used));
                if !self.deserves_whole(used.buffer, used.span.len()) {
                    own = self.block_at(self.window((used.buffer, used.span)));
                    declared.push(self.declared(step, own, used));
                }
                for (held, &window) in holders.overlapping(used.span.range()) {
                    if window != own && window != whole {
                        let part = Use { span: used.span.clip(held), ..used };
                        declared.push(self.declared(step, window, part));
                    }
                }
                holders.insert(used.span.range(), own);
            }
        }
        self.ranking.declare(declared)
    }

    pub fn withdraw(&mut self, plan: PlanId) {
        self.ranking.withdraw(plan);
    }

    pub(super) fn follow_plans(&mut self, uses: &[Use]) {
        if self.ranking.has_plans() {
            let wholes = uses.iter().map(|used| self.buffers[used.buffer].whole);
            let mut wholes: PerUse<_> = wholes.collect();
            wholes.sort_unstable();
            wholes.dedup();
            self.ranking.follow(&wholes);
        }
    }

    /// Loads what the policy expects next, never in place of something that is needed sooner.
    pub fn look_ahead<E>(&mut self, mover: &mut dyn Mover<E>) -> Result<(), E> {
        if !self.is_oversubscribed() {
            return Ok(());
        }
        self.lift_lapsed_ceiling();
        self.check_ahead(mover);
        while let Some(Forecast { block: wanted, due }) = self.ranking.wanted() {
            // Under a choice, each use has a block of its own.
            let steps = if self.review.is_in_force() { 0 } else { PAUSE };
            let expected = self
                .ranking
                .declared_use(wanted, steps)
                .or(self.blocks[wanted].visits.next(self.habits));
            let Some(used) = expected.filter(|&used| self.belongs_in(used, wanted)) else {
                self.set_parked(wanted, true);
                continue;
            };
            let bytes = self.blocks[wanted].bytes;
            if bytes > self.allowance(bytes, due).saturating_sub(self.staging.bytes) {
                break;
            }
            if !self.read_ahead(used, mover) {
                break;
            }
            self.open_inbox(used, Claimant::Policy(due), mover)?;
            let loaded_before = self.traffic.loaded_bytes;
            let Some(block) = self.stage(used, Claimant::Policy(due), mover)? else { break };
            self.charge_since(loaded_before);
            if block == wanted {
                self.blocks[block].staged = true;
                self.staging.bytes += bytes;
            }
        }
        Ok(())
    }

    /// Makes a use resident without pinning it, if room can be spared for the claimant.
    pub(super) fn stage<E>(
        &mut self,
        used: Use,
        claimant: Claimant,
        mover: &mut dyn Mover<E>,
    ) -> Result<Option<BlockId>, E> {
        if let Some(block) = self.holder(used) {
            return Ok(Some(block));
        }
        // A kernel may be writing these very bytes, into a block that must stay their holder.
        if self.is_being_written(used) {
            return Ok(None);
        }
        self.set_live(used.buffer, true);
        let id = self.block_at(self.usual_alone(used));
        let block = &self.blocks[id];
        if !block.resident && !self.make_spare_room(block.bytes, claimant, mover)? {
            return Ok(None);
        }
        self.fill(used, id, mover)?;
        Ok(Some(id))
    }

    /// Notes that a launch is using `blocks`, after `missed` bytes were loaded on its demand.
    pub(super) fn consume_staged(&mut self, blocks: &[BlockId], missed: usize) {
        if self.staging.bytes == 0 && missed == 0 {
            return;
        }
        let is_lingering = self.launches - self.staging.consumed_at < LINGER;
        let consumed = std::mem::take(&mut self.staging.consumed);
        let mut sorted = PerUse::from(blocks);
        sorted.sort_unstable();
        let is_used = |id| sorted.binary_search(id).is_ok();
        if is_lingering && !consumed.is_empty() && consumed.iter().all(is_used) {
            self.staging.consumed = consumed;
            return;
        }
        consumed.into_iter().for_each(|id| self.unstage(id));
        self.staging.consumed_at = self.launches;
        self.staging.consumed.extend(blocks.iter().copied().filter(|&id| self.blocks[id].staged));
        let staged = self.staging.consumed.iter().map(|&id| self.blocks[id].bytes);
        let appetite = staged.fold(missed, usize::saturating_add);
        if appetite > 0 {
            self.staging.appetite -= self.staging.appetite / 8;
            self.staging.appetite = self.staging.appetite.saturating_add(appetite / 8);
        }
    }

    /// Whether a block has been loaded ahead, and is still waiting for its launch.
    pub(super) fn is_loaded_ahead(&self, id: BlockId) -> bool {
        self.blocks[id].staged && !self.staging.consumed.contains(&id)
    }

    pub(super) fn unstage(&mut self, id: BlockId) {
        if let Some(block) = self.blocks.get_mut(id)
            && std::mem::take(&mut block.staged)
        {
            self.staging.bytes -= block.bytes;
        }
    }

    fn declared(&self, step: usize, block: BlockId, used: Use) -> Declared {
        let replaces = !used.access.reads() && used.span.contains(self.blocks[block].span);
        Declared { step, block, used, replaces }
    }

    fn belongs_in(&self, used: Use, id: BlockId) -> bool {
        self.holder(used).is_none() && self.usual_alone(used).1 == self.blocks[id].span
    }

    /// The most bytes to hold ahead of their use, when the next block has `bytes` and is `due`.
    fn allowance(&self, bytes: usize, due: u64) -> usize {
        let policy = (self.target() as u128 * POLICY_SHARE / 100) as usize;
        // The policy has no use for the part of its share that is less than a block.
        let affordable = self.target() - (policy - policy % bytes);
        let launch = bytes.max(self.staging.appetite);
        let thrifty = (self.live_bytes.saturating_sub(self.target()) / EXCESS_SHARE)
            .max(launch.saturating_mul(2));
        let useful = launch.saturating_mul(DEPTH).max(MIN_BYTES).min(thrifty);
        match self.ranking.is_imminent(due) {
            true => affordable,
            // A choice leaves room for one launch, so the next would push out what came earlier.
            false if self.review.is_in_force() => 0,
            false => affordable.min(useful),
        }
    }
}
