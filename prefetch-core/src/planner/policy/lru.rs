//! Least recently used.

use std::collections::BTreeSet;

use slotmap::SecondaryMap;

use super::{BlockId, Forecast, Ranking, Use};

#[derive(Default)]
pub struct Lru {
    entries: SecondaryMap<BlockId, Entry>,
    /// The candidates, by a time no later than their latest use. A launch leaves this order alone,
    /// and a stale time is corrected when it reaches the front.
    order: BTreeSet<(u64, BlockId)>,
    ticks: u64,
    /// The time just before the latest launch.
    launched: u64,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    used: u64,
    filed: u64,
    resident: bool,
    eligible: bool,
}

impl Lru {
    fn touch(&mut self, block: BlockId) {
        self.ticks += 1;
        self.entries[block].used = self.ticks;
    }

    fn refile(&mut self, block: BlockId) {
        let entry = &mut self.entries[block];
        self.order.remove(&(entry.filed, block));
        entry.filed = entry.used;
        if entry.resident && entry.eligible {
            self.order.insert((entry.filed, block));
        }
    }
}

impl Ranking for Lru {
    fn insert(&mut self, block: BlockId, _bytes: usize, _rank: u32) {
        self.entries.insert(block, Entry { eligible: true, ..Entry::default() });
    }

    fn remove(&mut self, block: BlockId) {
        self.set_eligible(block, false);
        self.entries.remove(block);
    }

    fn set_resident(&mut self, block: BlockId, resident: bool) {
        self.entries[block].resident = resident;
        // The blocks of a launch keep the order in which it named them.
        if resident && self.entries[block].used <= self.launched {
            self.touch(block);
        }
        self.refile(block);
    }

    fn set_eligible(&mut self, block: BlockId, eligible: bool) {
        self.entries[block].eligible = eligible;
        self.refile(block);
    }

    fn launch(&mut self, blocks: &[BlockId], _uses: &[Use]) {
        self.launched = self.ticks;
        blocks.iter().for_each(|&block| self.touch(block));
    }

    fn learns(&self) -> bool {
        false
    }

    fn now(&self) -> u64 {
        self.ticks
    }

    fn victim(&mut self) -> Option<Forecast> {
        loop {
            let &(filed, block) = self.order.first()?;
            if filed == self.entries[block].used {
                return Some(Forecast { block, due: Forecast::NEVER });
            }
            self.refile(block);
        }
    }
}
