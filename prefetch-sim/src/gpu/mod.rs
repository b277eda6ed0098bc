//! One device: its state, and when its work runs.
//!
//! A device has no thread of its own. Work runs, under the device's lock, on whichever thread waits
//! for it, asks after it, or overfills the queue.

mod injection;
mod queue;
pub(crate) mod registry;
mod streams;
mod timeline;
mod work;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::CUresult;
use parking_lot::Mutex;

pub(crate) use streams::Mark;
pub(crate) use work::{Source, Target, Work};

use crate::clock::{Actor, Clock, Task};
use crate::error::{Outcome, Refusal};
use crate::fault::FaultLog;
use crate::kernel::Kernels;
use crate::memory::Memory;
use crate::options::Options;
use crate::version::LATER_CALLS;
use crate::{FaultKind, Prefetch};
use queue::{Finish, Queue, Queued};

#[derive(Clone, Default)]
pub(crate) struct Event {
    pub timed: bool,
    /// Its latest record.
    pub mark: Option<Mark>,
    /// Whether that record was made during a capture.
    pub captured: bool,
}

pub(crate) struct Gpu {
    pub ordinal: usize,
    pub concurrent_managed_access: bool,
    pub integrated: bool,
    pub driver_version: (u32, u32),
    pub detect_read_only_writes: bool,
    /// One for each retain of the primary context, which keeps the device alive.
    pub retains: Vec<Arc<Mutex<Gpu>>>,
    pub memory: Memory,
    /// The budget of the latest manager of managed memory.
    pub managed_budget: Option<usize>,
    pub kernels: Kernels,
    /// Seeds the order of each launch's threads.
    pub thread_order: fastrand::Rng,
    pub streams: streams::Streams,
    pub events: HashMap<usize, Event>,
    pub graphs: HashMap<usize, Vec<Work>>,
    pub timeline: timeline::Timeline,
    pub log: FaultLog,
    pub prefetches: VecDeque<Prefetch>,
    pub injections: injection::Injections,
    queue: Queue,
    /// What the host has seen end. All later work is ordered after it.
    host: Clock,
    serial: u64,
}

impl Gpu {
    fn new(ordinal: usize, options: &Options) -> io::Result<Self> {
        Ok(Self {
            ordinal,
            concurrent_managed_access: options.concurrent_managed_access,
            integrated: options.integrated,
            driver_version: options.driver_version,
            detect_read_only_writes: options.detect_read_only_writes,
            retains: Vec::new(),
            memory: Memory::new(options)?,
            managed_budget: None,
            kernels: Kernels::default(),
            thread_order: fastrand::Rng::with_seed(options.seed),
            streams: streams::Streams::new(),
            events: HashMap::new(),
            graphs: HashMap::new(),
            timeline: Default::default(),
            log: FaultLog::default(),
            prefetches: VecDeque::new(),
            injections: Default::default(),
            queue: Queue::new(options.seed),
            host: Clock::default(),
            serial: 0,
        })
    }

    /// A number above all that this device gave before.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Refuses a call that this device's driver would not export. It is a fault too, since with a
    /// real driver there would be no status to handle.
    pub fn require_version(&mut self, call: &str) -> Outcome {
        let mut missing = LATER_CALLS.iter().filter(|(_, since)| *since > self.driver_version);
        let Some(&(_, since)) = missing.find(|(name, _)| *name == call) else { return Ok(()) };
        let ((major, minor), (has_major, has_minor)) = (since, self.driver_version);
        let fault = FaultKind::CallTooNew.because(format!(
            "{call} needs CUDA {major}.{minor}, and the driver has {has_major}.{has_minor}"
        ));
        let refusal = Refusal::new(CUresult::CUDA_ERROR_NOT_SUPPORTED, fault.to_string());
        self.log.record(fault);
        Err(refusal)
    }

    pub fn create_stream(&mut self, handle: usize, blocking: bool) {
        self.streams.create(handle, blocking, &self.host);
    }

    /// The host itself as a user of memory, for a free that is in no stream.
    pub fn host_actor(&mut self) -> Actor {
        let serial = self.next_serial();
        Actor { task: Task::Other("the host"), lane: 0, clock: self.host.clone(), serial }
    }

    pub fn issue(&mut self, lane: usize, work: Work) -> Mark {
        self.issue_after(lane, work, None)
    }

    /// Queues work, and returns the point just after it. Captured work is only noted.
    pub fn issue_after(&mut self, lane: usize, mut work: Work, awaited: Option<&Mark>) -> Mark {
        if matches!(work, Work::Launch(_) | Work::Copy { .. } | Work::Fill { .. }) {
            self.memory.guards.note_work();
        }
        if let Some(capture) = &mut self.streams.lanes[lane].capture {
            capture.push(std::mem::replace(&mut work, Work::Order));
        }
        let mut clock = self.host.clone();
        let mut after = Vec::new();
        for earlier in self.streams.predecessors(lane).chain(awaited) {
            clock.join(&earlier.clock);
            after.push(earlier.finish.clone());
        }
        clock.tick(lane);

        let mark = Mark { clock: clock.clone(), finish: Finish::default() };
        self.streams.lanes[lane].tail = mark.clone();
        let actor = Actor { task: work.task(), lane, clock, serial: self.next_serial() };
        let (issued, finish) = (self.timeline.host, mark.finish.clone());
        self.queue.push(Queued { actor, work, issued, after, finish });

        if self.queue.is_overfull() {
            self.queue.change_temper();
            while self.queue.is_overfull() && self.step(&mark.clock) {}
        }
        mark
    }

    pub fn tail(&self, lane: usize) -> Mark {
        self.streams.lanes[lane].tail.clone()
    }

    /// Blocks the host until `mark`.
    pub fn finish(&mut self, mark: &Mark) {
        self.queue.change_temper();
        while self.step(&mark.clock) {}
        self.host.join(&mark.clock);
        self.timeline.host = self.timeline.host.max(mark.time());
        self.memory.capacity.trim_pools();
    }

    pub fn finish_all(&mut self) {
        let mut all = Mark::default();
        self.streams.lanes.iter().for_each(|lane| all.clock.join(&lane.tail.clock));
        self.finish(&all);
        self.timeline.host = self.timeline.end();
    }

    /// Lets a little work through, and returns whether `mark` has been reached.
    pub fn poll(&mut self, mark: &Mark) -> bool {
        let reached = self.glance(mark);
        if reached {
            self.timeline.host = self.timeline.host.max(mark.time());
        }
        reached
    }

    /// As [`poll`](Self::poll), for a timer. Work may have run here long before its modelled end, and
    /// a host that waited for that would be slower for being timed.
    pub fn glance(&mut self, mark: &Mark) -> bool {
        if !self.queue.has_run(&mark.clock) {
            self.queue.change_temper();
            for _ in 0..self.queue.steps_for_query() {
                self.step(&mark.clock);
            }
        }
        let reached = self.queue.has_run(&mark.clock);
        if reached {
            self.host.join(&mark.clock);
        }
        reached
    }

    /// Fails if there was a fault since the previous report.
    pub fn report(&mut self) -> Outcome {
        self.log.unreported.take().map_or(Ok(()), Err)
    }

    /// Runs one piece of work, unless `goal` has been reached.
    fn step(&mut self, goal: &Clock) -> bool {
        let Some(queued) = self.queue.pop_toward(goal) else {
            return false;
        };
        let (before, is_pageable) = (self.memory.counters, queued.work.is_pageable());
        let ran = queued.work.run(&queued.actor, &mut self.memory, &mut self.log);
        let local_bytes = ran.map_err(|fault| self.log.record(fault)).unwrap_or(0);

        let earlier = queued.after.iter().filter_map(|finish| finish.get().copied());
        let ready = earlier.fold(queued.issued, Duration::max);
        let end =
            self.timeline.place(ready, &before, &self.memory.counters, local_bytes, is_pageable);
        queued.finish.get_or_init(|| end);
        if self.memory.counters.faulted_bytes > before.faulted_bytes {
            self.warn_if_over_budget();
        }
        true
    }

    /// The driver pages only when the card is full, so a card that is larger than the budget keeps
    /// what was faulted in, and flatters a program that does not prefetch.
    fn warn_if_over_budget(&mut self) {
        let resident = self.memory.counters().resident_managed_bytes as usize;
        if let Some(budget) = self.managed_budget.take_if(|&mut budget| resident > budget) {
            let warning = format!(
                "managed memory has outgrown its budget of {budget} bytes on a simulated card of {}, \
                 which evicts nothing until it is full, so the counts and modelled times leave out \
                 paging; to see it, call `set_capacity({budget})` on the Simulator",
                self.memory.capacity.total
            );
            eprintln!("prefetch-sim: warning: {warning}");
            self.log.warnings.push(warning);
        }
    }
}
