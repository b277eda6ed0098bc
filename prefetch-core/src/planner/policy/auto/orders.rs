//! The sorted views of the blocks, from whose ends every decision is read.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use slotmap::SecondaryMap;

use crate::planner::BlockId;

/// A set of blocks, and what it is sorted by.
#[derive(Clone, Copy)]
pub enum Order {
    /// Every resident block, by stamp.
    Resident,
    /// Resident with a forecast, by when they are due.
    Expected,
    /// Resident, used time and again, but with no forecast now; by latest use.
    Idle,
    /// Resident, and used in one burst at most; by latest use.
    Untried,
    /// The same blocks, by rank, with those that have had no use last.
    UntriedByRank,
    /// Resident, and not known to be due much sooner than the last; by rank.
    Distant,
    /// Absent with a sure forecast, by when they are due.
    Coming,
    /// Absent with none, by stamp.
    Away,
    /// The blocks in `Expected` and `Coming`, by when their forecast lapses.
    Deadlines,
}

const ORDERS: usize = Order::Deadlines as usize + 1;

/// A block's key in each order that it is part of.
#[derive(Clone, Copy, Default)]
pub struct Keys([Option<u64>; ORDERS]);

impl Keys {
    pub fn with(mut self, order: Order, key: u64) -> Self {
        self.0[order as usize] = Some(key);
        self
    }
}

/// Of equal keys the lowest rank is last, which is the end that victims are taken from.
type Item = (u64, Reverse<u32>, BlockId);

#[derive(Default)]
pub struct Orders {
    sets: [BTreeSet<Item>; ORDERS],
    filed: SecondaryMap<BlockId, Keys>,
}

impl Orders {
    /// Puts a block under `keys`, and takes it out of every other order.
    pub fn file(&mut self, block: BlockId, rank: u32, keys: Keys) {
        let old = self.filed.insert(block, keys).unwrap_or_default();
        for ((set, old), new) in self.sets.iter_mut().zip(old.0).zip(keys.0) {
            if old == new {
                continue;
            }
            if let Some(key) = old {
                set.remove(&(key, Reverse(rank), block));
            }
            if let Some(key) = new {
                set.insert((key, Reverse(rank), block));
            }
        }
    }

    pub fn first(&self, order: Order) -> Option<(u64, BlockId)> {
        self.sets[order as usize].first().map(keyed)
    }

    pub fn last(&self, order: Order) -> Option<(u64, BlockId)> {
        self.sets[order as usize].last().map(keyed)
    }

    pub fn first_after(&self, order: Order, key: u64) -> Option<(u64, BlockId)> {
        let from = (key + 1, Reverse(u32::MAX), BlockId::default());
        self.sets[order as usize].range(from..).next().map(keyed)
    }
}

fn keyed(&(key, _, block): &Item) -> (u64, BlockId) {
    (key, block)
}
