//! Forecasts a block's next use from the gaps between its earlier ones.

use std::collections::VecDeque;

/// The gaps that every block remembers, and that an estimate rests on.
const RECENT: usize = 8;
/// The gaps that a block may come to remember. A period is found if it has half as many.
const LONGEST: usize = 256;

/// Gaps with this many bits between them do not repeat by chance.
const EVIDENCE: u32 = 12;
/// A gap that is this many times the longest near one is of another kind.
const OUTLIER: u64 = 4;

/// The time between two uses of a block.
#[derive(Clone, Copy)]
pub struct Gap {
    pub launches: u32,
    /// Whether more than a budget of other data was used meanwhile.
    pub far: bool,
}

/// When a block is expected, in launches after its latest use.
#[derive(Clone, Copy)]
pub struct Guess {
    pub gap: Gap,
    /// If it has not come by then, the guess was wrong.
    pub latest: u64,
    /// Whether it continues an exact repetition, and so is worth loading ahead for.
    pub sure: bool,
}

pub struct History {
    /// The newest first.
    gaps: VecDeque<Gap>,
    /// Whether the oldest have been dropped.
    truncated: bool,
    /// The number of gaps after which they repeat, for as long as they have kept to it.
    period: Option<usize>,
}

impl History {
    pub fn new() -> Self {
        Self { gaps: VecDeque::with_capacity(RECENT), truncated: false, period: None }
    }

    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty()
    }

    /// Adds a gap, without allocating. Returns whether it was foreseen.
    pub fn push(&mut self, gap: Gap) -> bool {
        self.period = self.period.filter(|period| self.gaps[period - 1].launches == gap.launches);
        if self.gaps.len() == self.gaps.capacity() {
            self.gaps.pop_back();
            self.truncated = true;
        }
        self.gaps.push_front(gap);
        self.period.is_some()
    }

    pub fn guess(&mut self) -> Option<Guess> {
        // It grows here, since only blocks that compete for the device are asked for a guess.
        if self.gaps.len() == self.gaps.capacity() && self.gaps.len() < LONGEST {
            self.gaps.reserve_exact(self.gaps.len());
        }
        self.period = self.period.or_else(|| self.find_period());
        let gap = self.period.map(|period| self.gaps[period - 1]);
        let sure = gap.map(|gap| Guess { gap, latest: gap.launches.into(), sure: true });
        sure.or_else(|| self.estimate())
    }

    /// The shift at which the most of the newest gaps repeat, if that is unlikely to be chance.
    fn find_period(&mut self) -> Option<usize> {
        let gaps = &*self.gaps.make_contiguous();
        let (mut best, mut longest) = (None, 0);
        for period in 1..gaps.len() {
            let earlier = &gaps[period..];
            if earlier.len() <= longest {
                break;
            }
            let same = |(new, old): &(&Gap, &Gap)| new.launches == old.launches;
            let repeated = gaps.iter().zip(earlier).take_while(same).count();
            // The very first gap may be excused: it often follows the launch that made the data.
            let excused = usize::from(repeated >= period);
            let always = !self.truncated && repeated + excused >= earlier.len();
            let bits = || gaps[..repeated].iter().map(|gap| gap.launches.ilog2() + 1).sum::<u32>();
            if repeated > longest && (always || (repeated >= period && bits() >= EVIDENCE)) {
                (best, longest) = (Some(period), repeated);
            }
        }
        best
    }

    /// A guess from the recent gaps, less those that look like the wait between two phases or bursts.
    fn estimate(&self) -> Option<Guess> {
        let recent = self.gaps.iter().take(RECENT);
        let latest = Spread::of(recent.clone().take(2).filter(|gap| gap.far));
        if let Some(latest) = latest.filter(Spread::is_steady) {
            return Some(latest.far_guess());
        }
        let Some(near) = Spread::of(recent.clone().filter(|gap| !gap.far)) else {
            let all = Spread::of(recent.clone()).filter(|all| all.count > 1)?;
            let shortest = recent.filter(|gap| u64::from(gap.launches) <= 2 * all.min);
            return Spread::of(shortest).map(|shortest| shortest.far_guess());
        };
        if near.is_steady() {
            return Some(near.near_guess());
        }
        let alike = recent.filter(|gap| u64::from(gap.launches) <= near.max * OUTLIER);
        Spread::of(alike).map(|alike| alike.near_guess())
    }
}

/// A summary of some gaps.
struct Spread {
    min: u64,
    max: u64,
    sum: u64,
    count: u64,
}

impl Spread {
    fn of<'a>(gaps: impl Iterator<Item = &'a Gap>) -> Option<Self> {
        let each = gaps.map(|gap| u64::from(gap.launches));
        each.map(|gap| Self { min: gap, max: gap, sum: gap, count: 1 }).reduce(|a, b| Self {
            min: a.min.min(b.min),
            max: a.max.max(b.max),
            sum: a.sum + b.sum,
            count: a.count + b.count,
        })
    }

    fn is_steady(&self) -> bool {
        self.count > 1 && self.max - self.min <= self.max / 8
    }

    /// The mean, with patience that grows with the range: a block used at random is often late.
    fn near_guess(&self) -> Guess {
        let gap = Gap { launches: (self.sum / self.count) as u32, far: false };
        Guess { gap, latest: self.max + 4 * (self.max - self.min), sure: false }
    }

    /// The least, since too late a guess evicts what is about to be used; and little patience,
    /// since a block that never comes holds its room for long.
    fn far_guess(&self) -> Guess {
        let gap = Gap { launches: self.min as u32, far: true };
        Guess { gap, latest: self.max + (self.max - self.min).min(self.max / 16), sure: false }
    }
}
