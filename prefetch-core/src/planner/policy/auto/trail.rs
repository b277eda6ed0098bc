//! Forecasts for blocks whose own history has none: they come back in the order in which they left.
//!
//! This is what makes the second pass of a loop as good as the tenth, and what recognises a phase
//! that returns. The first pass leaves a trail too, through the order of the blocks' creation.

/// A block that came back unforeseen, after long.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    /// Whether it was its first use. Those sort last, since they tell less.
    pub first: bool,
    /// The stamp that it had. No block has the stamp 0.
    pub stamp: u64,
    /// The launch that used it.
    pub launch: u64,
}

/// The latest steps, the oldest first. Three in order justify loading ahead.
#[derive(Default)]
pub struct Trail([Step; 3]);

impl Trail {
    pub fn take(&mut self, step: Step) {
        if !step.first || self.step(step.launch).is_none_or(|latest| latest.first) {
            self.0 = [self.0[1], self.0[2], step];
        }
    }

    /// The latest step, unless the next is overdue at the pace of the last two.
    pub fn step(&self, now: u64) -> Option<Step> {
        let [oldest, middle, latest] = self.0;
        let pace = (middle.launch - oldest.launch).min(latest.launch - middle.launch);
        (latest.stamp > 0 && now - latest.launch <= pace).then_some(latest)
    }

    /// Whether the steps were in order, and skipped nothing. `next` gives the first stamp after a
    /// given one that some block still has.
    pub fn is_kept(&self, next: impl FnOnce(u64) -> Option<u64>) -> bool {
        let stamps @ [oldest, _, latest] = self.0.map(|step| step.stamp);
        oldest > 0 && stamps.is_sorted() && next(oldest).is_none_or(|next| next > latest)
    }
}
