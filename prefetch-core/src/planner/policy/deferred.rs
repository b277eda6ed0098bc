//! Spares launches the cost of a policy that has nothing to decide.
//!
//! Learning from a launch costs more than all else that the library does for it. So launches are
//! only jotted down, and the policy hears of them before it is next told or asked anything else.
//! While everything fits that may be never, and it then hears of just the latest ones.

use super::{BlockId, Forecast, Ranking, Use};

/// The most uses that are kept for the policy.
const BACKLOG: usize = 4096;

pub struct Deferred<R> {
    policy: R,
    /// The block of each of `uses`.
    blocks: Vec<BlockId>,
    uses: Vec<Use>,
    /// The number of uses of each launch.
    launches: Vec<usize>,
}

impl<R: Ranking> Deferred<R> {
    pub fn new(policy: R) -> Self {
        Self {
            policy,
            blocks: Vec::with_capacity(BACKLOG),
            uses: Vec::with_capacity(BACKLOG),
            launches: Vec::with_capacity(BACKLOG),
        }
    }

    fn caught_up(&mut self) -> &mut R {
        let mut start = 0;
        for count in self.launches.drain(..) {
            self.policy.launch(&self.blocks[start..][..count], &self.uses[start..][..count]);
            start += count;
        }
        self.blocks.clear();
        self.uses.clear();
        &mut self.policy
    }

    #[cold]
    fn forget_older_half(&mut self) {
        let count: usize = self.launches.drain(..self.launches.len().div_ceil(2)).sum();
        self.blocks.drain(..count);
        self.uses.drain(..count);
    }
}

impl<R: Ranking> Ranking for Deferred<R> {
    fn launch(&mut self, blocks: &[BlockId], uses: &[Use]) {
        if self.uses.len().max(self.launches.len()) + uses.len() >= BACKLOG {
            self.forget_older_half();
        }
        self.launches.push(uses.len());
        self.blocks.extend_from_slice(blocks);
        self.uses.extend_from_slice(uses);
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
