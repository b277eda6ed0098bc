//! The policy that needs no declaration: Belady's rule over forecasts.
//!
//! A block's own [`history`] says when it is due. Where that has nothing to say, the [`trail`] that
//! other blocks have left may. A [`shadow`] LRU takes over whenever the two do worse than it would.
//!
//! A launch only takes notes. Blocks are sorted into the [`orders`] when a decision is asked for.

mod decisions;
mod entry;
mod history;
mod learning;
mod orders;
mod shadow;
mod trail;

use slotmap::SecondaryMap;

use self::entry::{Entry, Moment, Outlook};
use self::orders::{Keys, Order, Orders};
use self::shadow::Shadow;
use self::trail::Trail;
use super::{BlockId, Forecast, Ranking, Use};

/// Uses of a block are one burst if less than the budget over this is used between them.
const BURSTS_PER_BUDGET: usize = 8;

pub struct Auto {
    entries: SecondaryMap<BlockId, Entry>,
    /// The blocks to file again. It has room for all of them, so that a launch need not allocate.
    changed: Vec<BlockId>,
    orders: Orders,
    trail: Trail,
    shadow: Shadow,
    now: Moment,
    burst_bytes: usize,
    /// The launches after which new blocks have lately been used again within a burst.
    burst_launches: u32,
    /// Whether a sure forecast has failed, and no block has come back since: a phase may be over.
    in_doubt: bool,
    /// Whether an untried block has lately been missed that evicting by age would have kept.
    rank_misleads: bool,
    /// The block that the trail last led to.
    suggested: Option<BlockId>,
}

impl Auto {
    pub fn new(budget: usize) -> Self {
        Self {
            entries: SecondaryMap::new(),
            changed: Vec::new(),
            orders: Orders::default(),
            trail: Trail::default(),
            shadow: Shadow::new(budget),
            now: Moment::default(),
            burst_bytes: budget / BURSTS_PER_BUDGET,
            burst_launches: 0,
            in_doubt: false,
            rank_misleads: false,
            suggested: None,
        }
    }

    fn mark_changed(&mut self, block: BlockId) {
        if !std::mem::replace(&mut self.entries[block].changed, true) {
            self.changed.push(block);
        }
    }

    /// Files an absent block at once, so that `wanted` can see at a glance if there is work to do.
    fn refile(&mut self, block: BlockId) {
        if self.entries[block].resident { self.mark_changed(block) } else { self.file(block) }
    }

    fn file(&mut self, block: BlockId) {
        let entry = &mut self.entries[block];
        entry.read_history(self.burst_launches);
        self.orders.file(block, entry.rank, entry.keys());
    }

    /// Brings the orders up to date, and drops the forecasts that have failed.
    fn settle(&mut self) {
        while let Some(block) = self.changed.pop() {
            if let Some(entry) = self.entries.get_mut(block) {
                entry.changed = false;
                self.file(block);
            }
        }
        while let Some((deadline, block)) = self.orders.first(Order::Deadlines)
            && deadline <= self.now.launch
        {
            let entry = &mut self.entries[block];
            self.in_doubt |= entry.is_periodic();
            entry.outlook = match entry.outlook {
                Outlook::Awaited(_) => Outlook::Missed,
                _ => Outlook::Unknown,
            };
            self.file(block);
        }
    }
}

impl Ranking for Auto {
    fn insert(&mut self, block: BlockId, bytes: usize, rank: u32) {
        self.now.stamp += 1;
        self.entries.insert(block, Entry::new(block, bytes, rank, self.now));
        self.changed.reserve(self.entries.len());
        self.file(block);
    }

    fn remove(&mut self, block: BlockId) {
        let entry = self.entries.remove(block).expect("a block is removed once");
        self.orders.file(block, entry.rank, Keys::default());
        self.shadow.remove(block);
        // While everything fits, nothing else empties this list.
        if self.changed.len() > 2 * self.entries.len() {
            self.changed.retain(|&block| self.entries.contains_key(block));
        }
    }

    fn set_resident(&mut self, block: BlockId, resident: bool) {
        let entry = &mut self.entries[block];
        entry.resident = resident;
        // What is loaded ahead is about to be used.
        entry.distant &= entry.last.launch == self.now.launch;
        if resident && self.suggested.take() == Some(block) {
            // It may take as long again as it has been away.
            let away = self.now.launch - entry.last.launch;
            entry.outlook = Outlook::Awaited(self.now.launch + away + 1);
        }
        self.refile(block);
    }

    fn set_eligible(&mut self, block: BlockId, eligible: bool) {
        self.entries[block].eligible = eligible;
        self.refile(block);
    }

    fn launch(&mut self, blocks: &[BlockId], uses: &[Use]) {
        self.learn(blocks, uses);
    }

    fn allocate(&mut self, block: BlockId) {
        self.shadow.touch(block, None, (0..self.entries[block].bytes).into());
        self.shadow.trim();
    }

    fn charge(&mut self, bytes: usize) {
        self.shadow.spend(bytes);
    }

    fn resize(&mut self, bytes: usize) {
        self.burst_bytes = bytes / BURSTS_PER_BUDGET;
        self.shadow.resize(bytes);
    }

    fn lru_bytes(&mut self) -> Option<u64> {
        Some(self.shadow.loaded_bytes)
    }

    fn now(&self) -> u64 {
        self.now.launch
    }

    fn victim(&mut self) -> Option<Forecast> {
        self.settle();
        self.choose_victim()
    }

    fn wanted(&mut self) -> Option<Forecast> {
        let step = self.trail.step(self.now.launch);
        let has_leads = step.is_some() || self.orders.first(Order::Coming).is_some();
        if !has_leads || self.shadow.is_behind() {
            return None;
        }
        self.settle();
        self.choose_wanted(step)
    }
}
