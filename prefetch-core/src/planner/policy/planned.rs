//! Belady's rule over declared plans: evict what is needed farthest ahead.

use std::collections::{BTreeSet, VecDeque};

use slotmap::{SecondaryMap, SlotMap};

use super::{Declared, Forecast, Ranking};
use crate::planner::{BlockId, PerUse, PlanId, Use};

/// Added to the fallback's forecasts, so that every declared use comes before them.
const UNDECLARED: u64 = 1 << 62;

pub struct Planned<R> {
    /// Ranks the blocks that no plan names.
    fallback: R,
    entries: SecondaryMap<BlockId, Entry>,
    plans: SlotMap<PlanId, Plan>,
    /// The eligible blocks that a plan names, by their standing and then by their next use.
    order: BTreeSet<(Standing, u64, BlockId)>,
    /// The time of the step that was reached last.
    now: u64,
}

struct Plan {
    /// The time of step 0. Plans that run side by side advance at about the same rate.
    start: u64,
    /// The step that the latest launch was part of. A step may have several launches, so its
    /// blocks stay declared until a later step is reached.
    reached: Option<usize>,
    /// The uses from that step on.
    rest: VecDeque<Declared>,
}

#[derive(Default)]
struct Entry {
    /// Its declared uses, in order of time.
    coming: VecDeque<Coming>,
    resident: bool,
    /// Whether it has become resident for its next use.
    awaited: bool,
    eligible: bool,
}

impl Entry {
    fn key(&self, block: BlockId) -> Option<(Standing, u64, BlockId)> {
        let next = self.coming.front().filter(|_| self.eligible)?;
        let mut step = self.coming.iter().take_while(|coming| coming.due == next.due);
        let standing = match (self.resident, self.awaited) {
            (false, _) => Standing::Absent,
            (true, true) => Standing::Awaited,
            (true, false) if step.all(|coming| coming.replaces) => Standing::Obsolete,
            (true, false) => Standing::Needed,
        };
        Some((standing, next.due, block))
    }
}

/// Of resident blocks, the last in this order is the first to go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Absent,
    /// Loaded ahead. If each miss pushed it out, it would be loaded ahead again and again.
    Awaited,
    Needed,
    /// It will be overwritten before it is read, so evicting it costs no load.
    Obsolete,
}

#[derive(Clone, Copy)]
struct Coming {
    due: u64,
    plan: PlanId,
    used: Use,
    replaces: bool,
}

impl<R: Ranking> Planned<R> {
    pub fn new(fallback: R) -> Self {
        Self {
            fallback,
            entries: SecondaryMap::new(),
            plans: SlotMap::default(),
            order: BTreeSet::new(),
            now: 0,
        }
    }

    /// Changes a block's entry, if it still has one, and moves it to the order where it now belongs.
    fn update(&mut self, block: BlockId, change: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.entries.get_mut(block) else { return };
        let undeclared = |entry: &Entry| entry.eligible && entry.coming.is_empty();
        let was_undeclared = undeclared(entry);
        if let Some(key) = entry.key(block) {
            self.order.remove(&key);
        }
        change(entry);
        self.order.extend(entry.key(block));
        if undeclared(entry) != was_undeclared {
            self.fallback.set_eligible(block, !was_undeclared);
        }
    }

    /// The step of a plan that a launch belongs to: the first that can have all of its buffers. If
    /// the step reached and the next both have them, it is the next.
    fn step_of(&self, id: PlanId, wholes: &[BlockId]) -> Option<usize> {
        let plan = &self.plans[id];
        let latest_first_step = |from: usize| {
            let first_steps = wholes.iter().filter_map(|&block| {
                let coming = self.entries[block].coming.iter().filter(|coming| coming.plan == id);
                let mut steps = coming.map(|coming| (coming.due - plan.start) as usize).peekable();
                steps.peek()?;
                Some(steps.find(|&step| step >= from).unwrap_or(usize::MAX))
            });
            first_steps.max()
        };
        let step = latest_first_step(0)?;
        let moves_on = plan.reached == Some(step) && latest_first_step(step + 1) == Some(step + 1);
        Some(step + usize::from(moves_on))
    }

    /// Drops a plan's uses before `step`.
    fn advance(&mut self, id: PlanId, step: usize) {
        self.plans[id].reached = Some(step);
        while let Some(past) = self.plans[id].rest.pop_front_if(|next| next.step < step) {
            self.update(past.block, |entry| {
                let first = entry.coming.iter().position(|coming| coming.plan == id);
                entry.coming.remove(first.expect("a plan's uses are filed under their blocks"));
                entry.awaited = false;
            });
        }
    }
}

fn undeclared(forecast: Forecast) -> Forecast {
    Forecast { due: forecast.due.saturating_add(UNDECLARED), ..forecast }
}

fn declared(&(_, due, block): &(Standing, u64, BlockId)) -> Forecast {
    Forecast { block, due }
}

impl<R: Ranking> Ranking for Planned<R> {
    fn insert(&mut self, block: BlockId, bytes: usize, rank: u32) {
        self.entries.insert(block, Entry { eligible: true, ..Entry::default() });
        self.fallback.insert(block, bytes, rank);
    }

    fn remove(&mut self, block: BlockId) {
        self.set_eligible(block, false);
        self.entries.remove(block);
        self.fallback.remove(block);
    }

    fn set_resident(&mut self, block: BlockId, resident: bool) {
        self.update(block, |entry| {
            entry.resident = resident;
            entry.awaited = !entry.coming.is_empty();
        });
        self.fallback.set_resident(block, resident);
    }

    fn set_eligible(&mut self, block: BlockId, eligible: bool) {
        self.update(block, |entry| entry.eligible = eligible);
    }

    fn launch(&mut self, blocks: &[BlockId], uses: &[Use]) {
        self.fallback.launch(blocks, uses);
    }

    fn allocate(&mut self, block: BlockId) {
        self.fallback.allocate(block);
    }

    fn charge(&mut self, bytes: usize) {
        self.fallback.charge(bytes);
    }

    fn resize(&mut self, bytes: usize) {
        self.fallback.resize(bytes);
    }

    fn lru_bytes(&mut self) -> Option<u64> {
        self.fallback.lru_bytes()
    }

    fn now(&self) -> u64 {
        if self.has_plans() { self.now } else { self.fallback.now() + UNDECLARED }
    }

    fn is_imminent(&self, due: u64) -> bool {
        due.checked_sub(UNDECLARED)
            .map_or(due <= self.now + 1, |due| self.fallback.is_imminent(due))
    }

    fn victim(&mut self) -> Option<Forecast> {
        let resident = self.order.last().filter(|&&(standing, ..)| standing != Standing::Absent);
        self.fallback.victim().map(undeclared).or(resident.map(declared))
    }

    fn wanted(&mut self) -> Option<Forecast> {
        let absent = self.order.first().filter(|&&(standing, ..)| standing == Standing::Absent);
        absent.map(declared).or_else(|| self.fallback.wanted().map(undeclared))
    }

    fn declare(&mut self, uses: Vec<Declared>) -> Option<PlanId> {
        let start = self.now + 1;
        let plan = self.plans.insert(Plan { start, reached: None, rest: VecDeque::new() });
        for &Declared { step, block, used, replaces } in &uses {
            let due = start + step as u64;
            self.update(block, |entry| {
                let at = entry.coming.partition_point(|coming| coming.due <= due);
                entry.coming.insert(at, Coming { due, plan, used, replaces });
            });
        }
        self.plans[plan].rest = uses.into();
        Some(plan)
    }

    fn withdraw(&mut self, plan: PlanId) {
        self.advance(plan, usize::MAX);
        self.plans.remove(plan);
    }

    fn has_plans(&self) -> bool {
        !self.plans.is_empty()
    }

    fn follow(&mut self, wholes: &[BlockId]) {
        let mut plans = PerUse::new();
        for &block in wholes {
            let next = self.entries[block].coming.front().map(|coming| coming.plan);
            plans.extend(next.filter(|plan| !plans.contains(plan)));
        }
        for plan in plans {
            if let Some(step) = self.step_of(plan, wholes) {
                self.advance(plan, step);
                self.now = self.plans[plan].start + step as u64;
            }
        }
        // What this launch writes, another launch of the same step may read.
        for &block in wholes {
            if self.entries[block].coming.front().is_some_and(|next| next.replaces) {
                self.update(block, |entry| entry.awaited = true);
            }
        }
    }

    fn declared_use(&self, block: BlockId, steps: u64) -> Option<Use> {
        let coming = &self.entries[block].coming;
        let last = coming.front()?.due + steps;
        coming.iter().take_while(|it| it.due <= last).map(|it| it.used).reduce(Use::then)
    }
}
