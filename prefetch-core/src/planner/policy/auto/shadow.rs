//! What LRU would hold and load, which bounds the harm of wrong forecasts.
//!
//! While `auto` has loaded more than nine eighths of what LRU would have, it evicts only what LRU
//! has dropped, and loads nothing ahead. It can then fall further behind only by loading what LRU
//! holds and it does not, which is less than one budget.

use rangemap::RangeMap;
use slotmap::SecondaryMap;

use crate::planner::{BlockId, BufferId, Span, Use};

/// The most credit that is saved up, in budgets, so that a good phase cannot excuse a long bad one.
const SAVINGS: i128 = 4;

pub struct Shadow {
    budget: usize,
    /// A doubly linked list of the blocks that LRU would hold.
    held: SecondaryMap<BlockId, Link>,
    held_bytes: u128,
    /// The block that each byte was last brought into. LRU has it for as long as it holds that.
    holders: SecondaryMap<BufferId, RangeMap<usize, BlockId>>,
    oldest: Option<BlockId>,
    newest: Option<BlockId>,
    /// The bytes that may still be loaded before `auto` is behind.
    credit: i128,
    /// What LRU would have loaded, wrapping.
    pub loaded_bytes: u64,
}

struct Link {
    older: Option<BlockId>,
    newer: Option<BlockId>,
    /// What has been used of it. That may be all the room that LRU would have given it.
    span: Span,
    /// There is none until it is used.
    buffer: Option<BufferId>,
}

impl Shadow {
    pub fn new(budget: usize) -> Self {
        let (held, holders) = Default::default();
        Self {
            budget,
            held,
            holders,
            held_bytes: 0,
            oldest: None,
            newest: None,
            credit: 0,
            loaded_bytes: 0,
        }
    }

    pub fn resize(&mut self, budget: usize) {
        self.budget = budget;
        self.trim();
    }

    pub fn holds(&self, block: BlockId) -> bool {
        self.held.contains_key(block)
    }

    /// Notes what LRU would load for a use, and returns the block that it would have that in. That is
    /// not `auto`'s `own` if LRU has kept a wider one.
    pub fn serve(&mut self, used: Use, own: BlockId) -> BlockId {
        if self.held.get(own).is_some_and(|link| link.span.contains(used.span)) {
            return own;
        }
        let Some(holders) = self.holders.entry(used.buffer) else { return own };
        let (holders, mut missing) = (holders.or_default(), used.span.len());
        for (range, &block) in holders.overlapping(used.span.range()) {
            let part = used.span.clip(range);
            if let Some(link) = self.held.get(block).filter(|link| link.span.overlaps(part)) {
                let found = part.clip(&link.span.range());
                if found == used.span {
                    return block;
                }
                missing -= found.len();
            }
        }
        holders.insert(used.span.range(), own);
        if used.access.reads() {
            self.loaded_bytes = self.loaded_bytes.wrapping_add(missing as u64);
            self.credit =
                (self.credit + missing as i128 * 9 / 8).min(self.budget as i128 * SAVINGS);
        }
        own
    }

    /// Makes a block the newest. [`trim`](Self::trim) follows once all of a launch's blocks are in.
    pub fn touch(&mut self, block: BlockId, buffer: Option<BufferId>, used: Span) {
        let span = self.held.get(block).map_or(used, |link| link.span.hull(used));
        self.unlink(block);
        let older = self.newest.replace(block);
        match older {
            Some(older) => self.held[older].newer = Some(block),
            None => self.oldest = Some(block),
        }
        self.held.insert(block, Link { older, newer: None, span, buffer });
        self.held_bytes += span.len() as u128;
    }

    pub fn trim(&mut self) {
        while let Some(oldest) = self.oldest.filter(|_| self.held_bytes > self.budget as u128) {
            self.remove(oldest);
        }
    }

    pub fn remove(&mut self, block: BlockId) {
        if let Some(Link { span, buffer: Some(buffer), .. }) = self.unlink(block)
            && let Some(holders) = self.holders.get_mut(buffer)
        {
            span.remove_from(holders, &block);
        }
    }

    fn unlink(&mut self, block: BlockId) -> Option<Link> {
        let link @ Link { older, newer, span, .. } = self.held.remove(block)?;
        match older {
            Some(older) => self.held[older].newer = newer,
            None => self.oldest = newer,
        }
        match newer {
            Some(newer) => self.held[newer].older = older,
            None => self.newest = older,
        }
        self.held_bytes -= span.len() as u128;
        Some(link)
    }

    /// Notes bytes that `auto` has loaded.
    pub fn spend(&mut self, bytes: usize) {
        self.credit -= bytes as i128;
    }

    pub fn is_behind(&self) -> bool {
        self.credit < 0
    }
}
