//! Spares launches the cost of a policy that has nothing to decide.
//!
//! Learning from a launch costs more than all else that the library does for it. So launches are
//! only jotted down, and the policy hears of them before it is next told or asked anything else.
//! While everything fits that may be never, and it then hears of just the latest ones.

use std::collections::VecDeque;

use super::{BlockId, Forecast, Ranking, Use};
use crate::planner::PerUse;

/// The most uses that are kept for the policy.
const BACKLOG: usize = 4096;

pub struct Deferred<R> {
    policy: R,
    uses: VecDeque<(BlockId, Use)>,
    /// The number of uses of each launch.
    launches: VecDeque<usize>,
}

impl<R: Ranking> Deferred<R> {
    pub fn new(policy: R) -> Self {
        let (uses, launches) = (VecDeque::with_capacity(BACKLOG), VecDeque::with_capacity(BACKLOG));
        Self { policy, uses, launches }
    }

    fn caught_up(&mut self) -> &mut R {
        while let Some(count) = self.launches.pop_front() {
            let (blocks, uses): (PerUse<_>, PerUse<_>) = self.uses.drain(..count).unzip();
            self.policy.launch(&blocks, &uses);
        }
        &mut self.policy
    }

    #[cold]
    fn forget_older_half(&mut self) {
        let launches = self.launches.drain(..self.launches.len().div_ceil(2));
        self.uses.drain(..launches.sum::<usize>());
    }
}

impl<R: Ranking> Ranking for Deferred<R> {
    fn launch(&mut self, blocks: &[BlockId], uses: &[Use]) {
        if self.uses.len().max(self.launches.len()) + uses.len() >= BACKLOG {
            self.forget_older_half();
        }
        self.launches.push_back(uses.len());
        for (&block, &used) in blocks.iter().zip(uses) {
            self.uses.push_back((block, used));
        }
    }

    fn now(&self) -> u64 {
        self.policy.now() + self.launches.len() as u64
    }

    fn insert(&mut self, block: BlockId, bytes: usize, rank: u32) {
        self.caught_up().insert(block, bytes, rank);
    }

    fn remove(&mut self, block: BlockId) {
        self.caught_up().remove(block);
    }

    fn set_resident(&mut self, block: BlockId, resident: bool) {
        self.caught_up().set_resident(block, resident);
    }

    fn set_eligible(&mut self, block: BlockId, eligible: bool) {
        self.caught_up().set_eligible(block, eligible);
    }

    fn allocate(&mut self, block: BlockId) {
        self.caught_up().allocate(block);
    }

    fn charge(&mut self, bytes: usize) {
        self.caught_up().charge(bytes);
    }

    fn resize(&mut self, bytes: usize) {
        self.caught_up().resize(bytes);
    }

    fn lru_bytes(&mut self) -> Option<u64> {
        self.caught_up().lru_bytes()
    }

    fn victim(&mut self) -> Option<Forecast> {
        self.caught_up().victim()
    }

    fn wanted(&mut self) -> Option<Forecast> {
        self.caught_up().wanted()
    }
}
