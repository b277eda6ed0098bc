//! The latest launches, and where the passes of a loop end among them.
//!
//! A pass is as long as the longest gap between two uses of the same bytes, in it or in the pass
//! before. That needs no exact repetition, so temporaries and views that shift do not hide a loop.

use std::collections::VecDeque;

use rangemap::RangeMap;
use slotmap::SecondaryMap;

use crate::planner::{BufferId, Use};

/// The most uses that are kept. A longer pass has so many blocks that their sizes matter little.
const MOST_USES: usize = 1 << 14;
/// The most passes that a choice is made for, and that it is then judged by.
const MOST_PASSES: usize = 8;

#[derive(Default)]
pub struct History {
    uses: VecDeque<Use>,
    launches: VecDeque<Launch>,
    /// The bytes of all reads of data that had not been used within reach of this history.
    new_bytes: u64,
    /// The number of launches so far.
    now: usize,
    /// The launch that last used each byte.
    used_at: SecondaryMap<BufferId, RangeMap<usize, usize>>,
    /// The launch after which this pass began, and the longest gap in it and in the one before.
    began: usize,
    longest_gaps: [usize; 2],
    phase: Phase,
}

struct Launch {
    uses: usize,
    /// The counts of bytes once it had its data: loaded, loaded by LRU, and new.
    loaded: u64,
    by_lru: u64,
    new_bytes: u64,
}

/// A run of passes that are like each other.
#[derive(Default)]
struct Phase {
    /// The launches and the loads of its first pass.
    length: usize,
    loaded: u64,
    passes: usize,
}

/// Some whole passes.
pub struct Passes {
    pub count: u64,
    pub launches: Vec<Vec<Use>>,
    pub loaded: u64,
    pub by_lru: u64,
}

impl History {
    /// Notes a launch. If it is time for a review, returns the passes that end here, after as many
    /// launches as came before them.
    pub fn note(
        &mut self,
        uses: &[Use],
        loaded: u64,
        by_lru: u64,
    ) -> Option<(Vec<Vec<Use>>, Passes)> {
        self.now += 1;
        for used in uses {
            let used_at = self.used_at.entry(used.buffer)?.or_default();
            let gaps = used_at.overlapping(used.span.range()).map(|(_, then)| self.now - then);
            let gaps = gaps.filter(|&gap| gap <= self.launches.len().min(MOST_USES / 2));
            match gaps.max() {
                Some(gap) => self.longest_gaps[0] = self.longest_gaps[0].max(gap),
                None if used.access.reads() => {
                    self.new_bytes = self.new_bytes.wrapping_add(used.span.len() as u64)
                }
                None => {}
            }
            used_at.insert(used.span.range(), self.now);
        }
        self.uses.extend(uses);
        self.launches.push_back(Launch {
            uses: uses.len(),
            loaded,
            by_lru,
            new_bytes: self.new_bytes,
        });
        while self.uses.len().max(self.launches.len()) > MOST_USES {
            self.forget_oldest();
        }
        let length = self.longest_gaps[0].max(self.longest_gaps[1]);
        // A loop whose pass has only just shown may have been running for two.
        let is_new =
            length > self.phase.length + self.phase.length / 4 && self.launches.len() >= 2 * length;
        if self.now - self.began < length && !is_new {
            return None;
        }
        (self.began, self.longest_gaps) =
            (self.now, [0, if is_new { length } else { self.longest_gaps[0] }]);
        self.end_pass(length)
    }

    /// The passes of the current phase.
    pub fn passes(&self) -> u64 {
        self.phase.passes as u64
    }

    /// Has the next pass reviewed, as the first of its kind.
    pub fn begin_phase(&mut self) {
        self.phase = Phase::default();
    }

    pub fn forget(&mut self, buffer: BufferId) {
        self.used_at.remove(buffer);
    }

    fn forget_oldest(&mut self) {
        let Some(launch) = self.launches.pop_front() else { return };
        let then = self.now - self.launches.len();
        for used in self.uses.drain(..launch.uses) {
            if let Some(used_at) = self.used_at.get_mut(used.buffer) {
                used.span.remove_from(used_at, &then);
            }
        }
    }

    fn end_pass(&mut self, length: usize) -> Option<(Vec<Vec<Use>>, Passes)> {
        let fitting = self.launches.len().checked_div(2 * length).filter(|&passes| passes > 0)?;
        let loaded = self.count_in(length, |it| it.loaded);
        let Phase { length: usual, loaded: most, .. } = self.phase;
        if length.abs_diff(usual) > usual / 4 || loaded / 2 > most {
            self.phase = Phase { length, loaded, passes: 0 };
        }
        self.phase.passes += 1;
        // Reviews get rarer as a phase goes on: after 1, 2, 3, 4, 6, 8, 12, 16... passes.
        let passes = self.phase.passes;
        let is_due = passes >> passes.trailing_zeros() <= 3;
        let is_loop = self.count_in(length, |it| it.new_bytes) < loaded / 4;
        if !is_due || !is_loop {
            return None;
        }
        let count = passes.div_ceil(2).min(fitting).min(MOST_PASSES);
        let mut launches = self.latest(2 * count * length);
        let later = launches.split_off(count * length);
        let loaded = self.count_in(count * length, |it| it.loaded);
        let by_lru = self.count_in(count * length, |it| it.by_lru);
        Some((launches, Passes { count: count as u64, launches: later, loaded, by_lru }))
    }

    /// What the latest so many launches have added to a count. There are more than that.
    fn count_in(&self, launches: usize, count: fn(&Launch) -> u64) -> u64 {
        let last = self.launches.len() - 1;
        count(&self.launches[last]).wrapping_sub(count(&self.launches[last - launches]))
    }

    fn latest(&self, launches: usize) -> Vec<Vec<Use>> {
        let counts = self.launches.range(self.launches.len() - launches..).map(|it| it.uses);
        let mut uses = self.uses.range(self.uses.len() - counts.clone().sum::<usize>()..).copied();
        counts.map(|count| uses.by_ref().take(count).collect()).collect()
    }
}
