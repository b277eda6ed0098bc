//! Work that has been issued and has not run, and the choice of what runs next.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::{Actor, Clock, Work};

/// The modelled time at which some work ends. It is known once the work has run.
pub(super) type Finish = Arc<OnceLock<Duration>>;

pub(super) struct Queued {
    pub actor: Actor,
    pub work: Work,
    /// The host's modelled time at the call.
    pub issued: Duration,
    /// The work in its own lane and in others that it directly follows.
    pub after: Vec<Finish>,
    pub finish: Finish,
}

/// How to choose among the lanes that can run. Each exposes a different missing wait.
#[derive(Clone, Copy)]
enum Temper {
    /// Only what the host waits for: everything else stays undone.
    Lazy,
    /// Everything else first: it overtakes what the host waits for.
    Contrary,
    /// The latest call first: a consumer overtakes its producer.
    Backward,
    Random,
}

pub(super) struct Queue {
    lanes: Vec<VecDeque<Queued>>,
    done: Clock,
    weight: usize,
    temper: Temper,
    rng: fastrand::Rng,
}

impl Queue {
    /// The most that may wait, by [`Work::weight`].
    const LIMIT: usize = 4096;

    pub fn new(seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        Self { lanes: Vec::new(), done: Clock::default(), weight: 0, temper: Temper::Lazy, rng }
    }

    pub fn push(&mut self, queued: Queued) {
        let lane = queued.actor.lane;
        self.lanes.resize_with(self.lanes.len().max(lane + 1), VecDeque::new);
        self.weight += queued.work.weight();
        self.lanes[lane].push_back(queued);
    }

    pub fn is_overfull(&self) -> bool {
        self.weight > Self::LIMIT
    }

    pub fn has_run(&self, goal: &Clock) -> bool {
        goal.ahead_of(&self.done).next().is_none()
    }

    pub fn change_temper(&mut self) {
        use Temper::{Backward, Contrary, Lazy, Random};
        self.temper = [Lazy, Lazy, Contrary, Backward, Random][self.rng.usize(..5)];
    }

    /// How much work one query lets through. Often none, so callers see `NOT_READY`.
    pub fn steps_for_query(&mut self) -> usize {
        [0, 0, 1, 2, 4, 16][self.rng.usize(..6)]
    }

    /// The next work to run on the way to `goal`, or `None` once it is reached.
    pub fn pop_toward(&mut self, goal: &Clock) -> Option<Queued> {
        if self.has_run(goal) {
            return None;
        }
        let runnable = self.lanes.iter().filter_map(|lane| Some(&lane.front()?.actor));
        let runnable = runnable.filter(|actor| actor.clock.ahead_of(&self.done).eq([actor.lane]));
        let chosen = runnable.max_by_key(|actor| {
            let needed = goal.has_seen(actor.stamp());
            match self.temper {
                Temper::Lazy => (needed, actor.serial),
                Temper::Contrary => (!needed, actor.serial),
                Temper::Backward => (true, actor.serial),
                Temper::Random => (true, self.rng.u64(..)),
            }
        });
        let lane = chosen.expect("work waits only for earlier calls, so the earliest can run").lane;
        let queued = self.lanes[lane].pop_front()?;
        self.done.tick(lane);
        self.weight -= queued.work.weight();
        Some(queued)
    }
}
