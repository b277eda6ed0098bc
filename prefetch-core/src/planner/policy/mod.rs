//! The eviction policies: one file each, behind one trait.

mod auto;
mod deferred;
mod lru;
mod planned;

use super::{BlockId, PlanId, Use};
use crate::choice::choice;

choice! {
    /// How a manager chooses what to evict, and what to load ahead.
    pub enum Policy {
        /// Learns from the launches so far. It resists scans, forgets old phases, and loads ahead
        /// once a pattern repeats.
        #[default]
        Auto = "auto",
        /// Evicts what was used longest ago, and loads nothing ahead. For comparison.
        Lru = "lru",
        /// Follows declared plans, which iterating over chunked columns makes by itself: it evicts
        /// what is needed farthest ahead. Where no plan speaks, it does as `Auto`.
        Planned = "planned",
    }
}

impl Policy {
    pub(super) fn ranking(self, budget: usize) -> Box<dyn Ranking> {
        let auto = || deferred::Deferred::new(auto::Auto::new(budget));
        match self {
            Self::Auto => Box::new(auto()),
            Self::Lru => Box::new(lru::Lru::default()),
            Self::Planned => Box::new(planned::Planned::new(auto())),
        }
    }
}

/// [`Policy::Planned`] for a plan of the whole future, which leaves nothing to guess at.
pub fn clairvoyant() -> Box<dyn Ranking> {
    Box::new(planned::Planned::new(lru::Lru::default()))
}

/// A block, and when its next use is expected. Later times are larger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forecast {
    pub block: BlockId,
    pub due: u64,
}

impl Forecast {
    /// The time of a use that is not expected at all.
    pub const NEVER: u64 = u64::MAX;
}

/// One use in one step of a plan.
#[derive(Clone, Copy, Debug)]
pub struct Declared {
    pub step: usize,
    pub block: BlockId,
    pub used: Use,
    /// Whether it overwrites all of the block, whose contents it therefore does not need.
    pub replaces: bool,
}

/// Ranks blocks by when they will be needed. Every call takes O(log n) amortised time per block.
pub trait Ranking: Send {
    /// Adds a block that is eligible and not resident. Blocks that are otherwise equal should go in
    /// the order of `rank`, lowest first: that spreads the loads of a scan among its resident work.
    fn insert(&mut self, block: BlockId, bytes: usize, rank: u32);

    fn remove(&mut self, block: BlockId);

    fn set_resident(&mut self, block: BlockId, resident: bool);

    /// A block that is not eligible is left out of [`victim`](Self::victim) and
    /// [`wanted`](Self::wanted).
    fn set_eligible(&mut self, block: BlockId, eligible: bool);

    /// Notes a launch, with the block of each use, before room is made for it. A block may be named
    /// twice. This is on every launch's path, so while nothing moves it must not allocate.
    fn launch(&mut self, blocks: &[BlockId], uses: &[Use]);

    /// Notes that a new buffer starts on the device, before room is made for it.
    fn allocate(&mut self, _block: BlockId) {}

    /// Notes bytes that the policy answers for: loaded for a launch, or ahead of one.
    fn charge(&mut self, _bytes: usize) {}

    /// Notes that there is now room for so many bytes.
    fn resize(&mut self, _bytes: usize) {}

    /// Whether it may be overruled where that loads less. A baseline may not.
    fn learns(&self) -> bool {
        true
    }

    /// What LRU would have loaded so far, if the policy keeps track.
    fn lru_bytes(&mut self) -> Option<u64> {
        None
    }

    /// The time of the latest launch.
    fn now(&self) -> u64;

    /// Whether `due` is the time of the very next launch.
    fn is_imminent(&self, due: u64) -> bool {
        due <= self.now() + 1
    }

    /// The resident block that will be missed least.
    fn victim(&mut self) -> Option<Forecast>;

    /// Of the blocks that are not resident and are surely coming, the first.
    fn wanted(&mut self) -> Option<Forecast> {
        None
    }

    /// Takes a plan, in the order of its steps, unless this policy has no use for one.
    fn declare(&mut self, _plan: Vec<Declared>) -> Option<PlanId> {
        None
    }

    fn withdraw(&mut self, _plan: PlanId) {}

    fn has_plans(&self) -> bool {
        false
    }

    /// Finds a coming launch in the plans, by the whole blocks of its buffers.
    fn follow(&mut self, _wholes: &[BlockId]) {}

    /// The next use of a block that a plan names, joined with those of so many more steps.
    fn declared_use(&self, _block: BlockId, _steps: u64) -> Option<Use> {
        None
    }
}
