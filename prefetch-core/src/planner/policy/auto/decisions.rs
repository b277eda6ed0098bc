//! Reads what to evict, and what to load ahead, from orders that are up to date.

use super::orders::Order;
use super::trail::Step;
use super::{Auto, BlockId, Forecast};

impl Auto {
    pub(super) fn choose_victim(&mut self) -> Option<Forecast> {
        let lag = self.trail.step(self.now.launch).filter(|step| !step.first);
        let lag = lag.and_then(|step| self.lag(step));
        let choice = match lag {
            Some(lag) => self.victim_on_trail(lag),
            None => self.victim_off_trail(),
        }?;
        let choice = self.lowest_near(choice, lag);
        if self.shadow.is_behind() && self.shadow.holds(self.entries[choice.block].in_lru) {
            return self.orders.first(Order::Resident).map(unexpected);
        }
        Some(choice)
    }

    /// Blocks with no forecast are taken to be due `lag` launches after their latest use.
    fn victim_on_trail(&self, lag: u64) -> Option<Forecast> {
        let unknown = [Order::Idle, Order::Untried].into_iter();
        let oldest = unknown.clone().filter_map(|order| self.orders.first(order)).min();
        let passed_over = oldest.filter(|&(used, _)| used + lag + lag / 8 < self.now.launch);
        passed_over.map(unexpected).or_else(|| {
            let newest = unknown.filter_map(|order| self.orders.last(order));
            let newest = newest.map(|(used, block)| self.forecast((used + lag, block)));
            self.farthest().into_iter().chain(newest).max_by_key(|forecast| forecast.due)
        })
    }

    /// Blocks with no forecast are taken to be dead, and the new ones least surely so.
    fn victim_off_trail(&self) -> Option<Forecast> {
        let is_doubted = |block| self.in_doubt && self.entries[block].is_periodic();
        let doubted = self.orders.last(Order::Expected).filter(|&(_, block)| is_doubted(block));
        let untried = if self.rank_misleads { Order::Untried } else { Order::UntriedByRank };
        let dead =
            self.orders.first(Order::Idle).or(doubted).or_else(|| self.orders.first(untried));
        dead.map(unexpected).or_else(|| self.farthest())
    }

    /// The lowest rank among the blocks that are due nearly as late as `choice`. A loop then streams
    /// the same, evenly spread blocks in every pass; by due time alone they would gather in clumps.
    fn lowest_near(&mut self, choice: Forecast, lag: Option<u64>) -> Forecast {
        if choice.due == Forecast::NEVER {
            return choice;
        }
        let near = choice.due - (choice.due - self.now.launch) / 4;
        while let Some((_, block)) = self.orders.first(Order::Distant) {
            if let Some(due) = self.entries[block].due(lag).filter(|&due| due >= near) {
                return Forecast { block, due };
            }
            self.entries[block].distant = false;
            self.file(block);
        }
        choice
    }

    fn farthest(&self) -> Option<Forecast> {
        self.orders.last(Order::Expected).map(|expected| self.forecast(expected))
    }

    pub(super) fn choose_wanted(&mut self, step: Option<Step>) -> Option<Forecast> {
        let sure = self.orders.first(Order::Coming).filter(|_| !self.in_doubt);
        let sure = sure.map(|coming| self.forecast(coming));
        let on_trail = step.and_then(|step| self.next_on_trail(step));
        self.suggested = on_trail.map(|forecast| forecast.block);
        sure.into_iter().chain(on_trail).min_by_key(|forecast| forecast.due)
    }

    fn next_on_trail(&self, step: Step) -> Option<Forecast> {
        if !self.trail.is_kept(|stamp| Some(self.after(stamp)?.0)) {
            return None;
        }
        let (_, block) = self.orders.first_after(Order::Away, step.stamp)?;
        let entry = &self.entries[block];
        let due = entry.last.launch + self.lag(step)?;
        // A first use may need a small part of the buffer, or none of its contents.
        entry.used.then(|| self.forecast((due, block)))
    }

    /// The launches after which blocks come back, if the one after `step` comes with the next launch.
    fn lag(&self, step: Step) -> Option<u64> {
        let (_, next) = self.after(step.stamp)?;
        Some(self.now.launch + 1 - self.entries[next].last.launch)
    }

    /// The block whose stamp is the first after `stamp`.
    fn after(&self, stamp: u64) -> Option<(u64, BlockId)> {
        let orders = [Order::Resident, Order::Away].into_iter();
        orders.filter_map(|order| self.orders.first_after(order, stamp)).min()
    }

    /// A block that is late is due at the next launch.
    fn forecast(&self, (due, block): (u64, BlockId)) -> Forecast {
        Forecast { block, due: due.max(self.now.launch + 1) }
    }
}

fn unexpected((_, block): (u64, BlockId)) -> Forecast {
    Forecast { block, due: Forecast::NEVER }
}
