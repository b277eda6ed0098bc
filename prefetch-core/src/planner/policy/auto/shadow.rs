//! What LRU would hold and load, which bounds the harm of wrong forecasts.
//!
//! While `auto` has loaded more than nine eighths of what LRU would have, it evicts only what LRU
//! has dropped, and loads nothing ahead. It can then fall further behind only by loading what LRU
//! holds and it does not, which is less than one budget.

use slotmap::SecondaryMap;

use crate::planner::BlockId;

/// The most credit that is saved up, in budgets, so that a good phase cannot excuse a long bad one.
const SAVINGS: i128 = 4;

pub struct Shadow {
    budget: usize,
    /// A doubly linked list of the blocks that LRU would hold.
    held: SecondaryMap<BlockId, Link>,
    held_bytes: u128,
    oldest: Option<BlockId>,
    newest: Option<BlockId>,
    /// The bytes that may still be loaded before `auto` is behind.
    credit: i128,
}

struct Link {
    older: Option<BlockId>,
    newer: Option<BlockId>,
    bytes: usize,
}

impl Shadow {
    pub fn new(budget: usize) -> Self {
        let held = SecondaryMap::new();
        Self { budget, held, held_bytes: 0, oldest: None, newest: None, credit: 0 }
    }

    pub fn resize(&mut self, budget: usize) {
        self.budget = budget;
        self.trim();
    }

    pub fn holds(&self, block: BlockId) -> bool {
        self.held.contains_key(block)
    }

    /// Makes a block the newest. [`trim`](Self::trim) follows once all of a launch's blocks are in.
    pub fn touch(&mut self, block: BlockId, bytes: usize) {
        self.remove(block);
        let older = self.newest.replace(block);
        match older {
            Some(older) => self.held[older].newer = Some(block),
            None => self.oldest = Some(block),
        }
        self.held.insert(block, Link { older, newer: None, bytes });
        self.held_bytes += bytes as u128;
    }

    pub fn trim(&mut self) {
        while let Some(oldest) = self.oldest.filter(|_| self.held_bytes > self.budget as u128) {
            self.remove(oldest);
        }
    }

    pub fn remove(&mut self, block: BlockId) {
        let Some(Link { older, newer, bytes }) = self.held.remove(block) else { return };
        match older {
            Some(older) => self.held[older].newer = newer,
            None => self.oldest = newer,
        }
        match newer {
            Some(newer) => self.held[newer].older = older,
            None => self.newest = older,
        }
        self.held_bytes -= bytes as u128;
    }

    /// Notes bytes that LRU would have loaded.
    pub fn earn(&mut self, bytes: usize) {
        let earned = bytes as i128 * 9 / 8;
        self.credit = (self.credit + earned).min(self.budget as i128 * SAVINGS);
    }

    /// Notes bytes that `auto` has loaded.
    pub fn spend(&mut self, bytes: usize) {
        self.credit -= bytes as i128;
    }

    pub fn is_behind(&self) -> bool {
        self.credit < 0
    }
}
