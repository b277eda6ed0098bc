//! A second opinion on loops, for the sizes and the overlaps that a policy does not see.
//!
//! A policy ranks blocks by time alone. That is best while they are alike, but it may evict 35 MiB
//! to make room for 2, or spend its room on windows that hold the same bytes. So the latest passes are
//! kept in a [`history`], and now and then the best fixed [`choice`] of bytes to keep is sought for
//! the earlier ones. If that would have loaded clearly less in the later ones, it is put in force:
//! each range that it keeps gets one block, which is evicted last, and any other use gets a block of
//! just its own size. It is withdrawn as soon as more is loaded than it promised.

mod choice;
mod history;

use std::collections::BTreeMap;

use self::choice::Choice;
use self::history::{History, Passes};
use super::hints::Advice;
use super::{BlockId, BufferId, Planner, Span, Use};

/// A choice is put in force if the loads were over this many fifths of what it would have loaded.
const WORTHWHILE_FIFTHS: u64 = 6;
/// A loop is expected to run for as many passes as it has, and for at least this many.
const LEAST_HORIZON: u64 = 16;
/// A policy that does worse than LRU takes this many passes to fall back on it. So a choice that is made
/// earlier has to keep up with LRU too.
const EARLY_PASSES: u64 = 4;

#[derive(Default)]
pub(super) struct Review {
    history: History,
    in_force: Option<InForce>,
    /// The latest choice that was withdrawn for trailing LRU. If it is worthwhile again, the policy
    /// has not matched LRU either, and it then stays.
    overruled: Option<Choice>,
}

struct InForce {
    choice: Choice,
    is_early: bool,
    /// The loads that are tolerated for each launch, and the most of that which is saved up.
    rate: u64,
    savings: u64,
    /// What may still be loaded.
    credit: u64,
    /// The count of loaded bytes that this is as of.
    loaded: u64,
}

impl Review {
    /// The kept range that some bytes lie in, if a choice is in force and has one.
    pub fn range_of(&self, buffer: BufferId, span: Span) -> Option<Span> {
        self.in_force.as_ref()?.choice.range_of(buffer, span)
    }

    pub fn is_in_force(&self) -> bool {
        self.in_force.is_some()
    }

    pub fn forget(&mut self, buffer: BufferId) {
        self.history.forget(buffer);
    }
}

fn tolerated(promised: u64) -> u64 {
    (promised / 5).saturating_mul(WORTHWHILE_FIFTHS)
}

impl InForce {
    /// Notes that it would load so many bytes in these passes.
    fn promise(&mut self, bytes: u64, passes: &Passes) {
        self.rate = tolerated(bytes).div_ceil(passes.launches.len() as u64);
        self.savings = (tolerated(bytes) / passes.count).saturating_mul(2);
    }

    /// Notes a launch. Returns whether the choice is still keeping its promise.
    fn charge(&mut self, loaded: u64) -> bool {
        let spent = loaded - std::mem::replace(&mut self.loaded, loaded);
        let credit = self.credit.saturating_add(self.rate).min(self.savings.max(self.credit));
        credit.checked_sub(spent).map(|left| self.credit = left).is_some()
    }
}

impl Planner {
    /// Notes a launch whose uses are resident, in `blocks`.
    pub(super) fn review_launch(&mut self, uses: &[Use], blocks: &[BlockId]) {
        if !self.ranking.learns() || (!self.is_oversubscribed() && self.review.in_force.is_none()) {
            return;
        }
        let loaded = self.traffic.to_device_bytes;
        if self.review.in_force.as_mut().is_some_and(|it| !it.charge(loaded))
            || self.is_all_fitting()
        {
            self.withdraw_choice();
        }
        blocks.iter().for_each(|&id| self.protect_if_chosen(id));
        let (places, by_lru) = (self.joined(uses), self.ranking.lru_bytes().unwrap_or(0));
        // Hints override the policy, and so this too.
        if let Some((earlier, later)) = self.review.history.note(&places, loaded, by_lru)
            && !self.advised.has_hints()
        {
            self.consider(&earlier, &later);
        }
    }

    pub(super) fn withdraw_choice(&mut self) {
        if self.review.in_force.take().is_some() {
            self.review.history.begin_phase();
            self.advised.chosen().into_iter().for_each(|id| self.advise(id, None));
        }
    }

    fn consider(&mut self, earlier: &[Vec<Use>], later: &Passes) {
        let (room, granule) = (self.target(), self.granule);
        // What a choice in force has loaded may include the cost of taking it up.
        let current = self
            .review
            .in_force
            .as_ref()
            .and_then(|it| it.choice.loads(&later.launches, room, granule));
        let loaded = current.unwrap_or(u64::MAX).min(later.loaded);
        let trails_lru =
            self.ranking.lru_bytes().map(|_| later.by_lru.saturating_add(later.by_lru / 8));
        let trails_lru = |bytes: u64| trails_lru.is_some_and(|most| bytes > most);
        let was_early = self.review.in_force.as_ref().is_some_and(|it| it.is_early);
        if self.are_alike(later) || (was_early && current.is_none_or(trails_lru)) {
            self.review.overruled = self.review.in_force.as_ref().map(|it| it.choice.clone());
            return self.withdraw_choice();
        }
        if let Some((in_force, current)) = self.review.in_force.as_mut().zip(current) {
            in_force.promise(current, later);
        }
        let is_alive = |buffer| self.buffers.contains_key(buffer);
        let Some(choice) = Choice::best(earlier, room, granule, is_alive) else { return };
        let Some(promised) = choice.loads(&later.launches, room, granule) else { return };
        let is_in_place = |(buffer, span)| {
            self.find((buffer, span)).is_some_and(|block| self.blocks[block].resident)
        };
        let moved = choice.ranges().filter(|&range| !is_in_place(range));
        let switching: u64 = moved.map(|(_, span)| span.len() as u64).fold(0, u64::saturating_add);

        let gain = loaded.saturating_sub(promised) / later.count;
        let horizon = self.review.history.passes().max(LEAST_HORIZON);
        let is_worthwhile =
            loaded > tolerated(promised) && gain.saturating_mul(horizon) >= switching;
        let is_early = self.review.history.passes() < EARLY_PASSES
            && self.review.overruled.as_ref() != Some(&choice);
        if !is_worthwhile || (is_early && trails_lru(promised)) {
            return;
        }
        self.advised.chosen().into_iter().for_each(|id| self.advise(id, None));
        let blocks: Vec<_> = choice.ranges().filter_map(|range| self.find(range)).collect();
        let loaded = self.traffic.to_device_bytes;
        let mut in_force = InForce { choice, is_early, rate: 0, savings: 0, credit: 0, loaded };
        in_force.promise(promised, later);
        in_force.credit = in_force.savings.saturating_add(switching);
        self.review.in_force = Some(in_force);
        blocks.into_iter().for_each(|id| self.protect_if_chosen(id));
    }

    /// Whether nearly all launches take whole buffers, and either those or the launches are of one size. A
    /// policy is then best, but for what it spends on loading ahead, which a choice would give up.
    fn are_alike(&self, Passes { launches, .. }: &Passes) -> bool {
        let is_whole = |used: &&Use| {
            self.buffers.get(used.buffer).is_none_or(|it| it.bytes == used.span.len())
        };
        let uses = || launches.iter().flatten();
        let sizes =
            BTreeMap::from_iter(uses().filter(is_whole).map(|it| (it.buffer, it.span.len())));
        // A halo adds nothing to the block of its chunk.
        let size = |uses: &Vec<Use>| {
            uses.iter().filter(is_whole).map(|used| used.span.len()).fold(0, usize::saturating_add)
        };
        let largest = launches.iter().map(size).max();
        let is_even = sizes.values().min() == sizes.values().max();
        let is_odd = |uses: &&Vec<Use>| {
            uses.iter().any(|it| !sizes.contains_key(&it.buffer))
                || !(is_even || Some(size(uses)) == largest)
        };
        launches.iter().filter(is_odd).count() <= launches.len() / 16
    }

    fn protect_if_chosen(&mut self, id: BlockId) {
        let block = &self.blocks[id];
        let is_chosen = self.review.range_of(block.buffer, block.span) == Some(block.span);
        if is_chosen && block.resident && !block.advice.is_some_and(Advice::protects) {
            self.advise(id, Some(Advice::Chosen));
        }
    }
}
