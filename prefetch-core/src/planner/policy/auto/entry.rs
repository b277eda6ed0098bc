//! What is known of one block, and the orders that this puts it in.

use super::history::{Gap, Guess, History};
use super::orders::{Keys, Order};
use crate::planner::{BlockId, Span};

pub struct Entry {
    pub bytes: usize,
    pub rank: u32,
    pub resident: bool,
    pub eligible: bool,
    /// Whether its place in the orders is out of date.
    pub changed: bool,
    pub used: bool,
    /// Whether it has been used again after more than a burst.
    pub tried: bool,
    /// Whether it may still be among the blocks that are due last. Each use sets this.
    pub distant: bool,
    /// Its latest use, or else its creation.
    pub last: Moment,
    /// The bytes of that use, and how many uses in a row have taken other bytes than the one before.
    pub span: Span,
    pub shifts: u8,
    /// The block in which LRU would have had those bytes. It may be another one of the buffer's.
    pub in_lru: BlockId,
    pub history: History,
    pub outlook: Outlook,
}

/// A reading of the policy's three clocks.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub launch: u64,
    /// Counts uses and creations, so no two blocks have the same.
    pub stamp: u64,
    /// The bytes of all uses so far, wrapping.
    pub volume: usize,
}

#[derive(Clone, Copy)]
pub enum Outlook {
    /// It has been used since its history was last consulted.
    Unread,
    Unknown,
    Guessed(Guess),
    /// Loaded ahead because the trail led to it, and to be kept until this launch.
    Awaited(u64),
    /// Loaded ahead in vain, which is not to happen twice.
    Missed,
}

impl Entry {
    pub fn new(block: BlockId, bytes: usize, rank: u32, created: Moment) -> Self {
        Self {
            bytes,
            rank,
            resident: false,
            eligible: true,
            changed: false,
            used: false,
            tried: false,
            distant: false,
            last: created,
            span: Span::default(),
            shifts: 0,
            in_lru: block,
            history: History::new(),
            outlook: Outlook::Unknown,
        }
    }

    /// Consults its history. With nothing there, it may yet be used again within `burst` launches.
    pub fn read_history(&mut self, burst: u32) {
        if matches!(self.outlook, Outlook::Unread) {
            let gap = Gap { launches: burst, far: false };
            let in_burst = Guess { gap, latest: burst.into(), sure: false };
            let in_burst = (burst > 0 && self.history.is_empty()).then_some(in_burst);
            let guess = self.history.guess().or(in_burst);
            self.outlook = guess.map_or(Outlook::Unknown, Outlook::Guessed);
        }
    }

    /// Whether its forecast is of the kind that the end of a phase makes void.
    pub fn is_periodic(&self) -> bool {
        self.tried && matches!(self.outlook, Outlook::Guessed(guess) if guess.sure)
    }

    /// When it is due, by its own forecast or else by the `lag` of the trail.
    pub fn due(&self, lag: Option<u64>) -> Option<u64> {
        match self.outlook {
            Outlook::Guessed(guess) => Some(self.last.launch + u64::from(guess.gap.launches)),
            _ => lag.map(|lag| self.last.launch + lag),
        }
    }

    pub fn keys(&self) -> Keys {
        let (keys, Moment { launch, stamp, .. }) = (Keys::default(), self.last);
        if !self.eligible {
            return keys;
        }
        let until = |order, guess: Guess| {
            let due = launch + u64::from(guess.gap.launches);
            keys.with(order, due).with(Order::Deadlines, launch + guess.latest)
        };
        if !self.resident {
            return match self.outlook {
                Outlook::Guessed(guess) if guess.sure => until(Order::Coming, guess),
                Outlook::Missed | Outlook::Awaited(_) => keys,
                _ => keys.with(Order::Away, stamp),
            };
        }
        let keys = match self.outlook {
            Outlook::Guessed(guess) => until(Order::Expected, guess),
            Outlook::Awaited(end) => keys.with(Order::Expected, 0).with(Order::Deadlines, end),
            Outlook::Missed => keys.with(Order::Idle, launch),
            _ if self.tried => keys.with(Order::Idle, launch),
            _ => {
                // What has had no use yet was made to have one.
                let rank = u64::from(self.rank) | u64::from(!self.used) << 32;
                keys.with(Order::Untried, launch).with(Order::UntriedByRank, rank)
            }
        };
        let keys = keys.with(Order::Resident, stamp);
        let is_done = !matches!(self.outlook, Outlook::Guessed(guess) if !guess.gap.far);
        if self.distant && is_done {
            return keys.with(Order::Distant, self.rank.into());
        }
        keys
    }
}
