//! Streams, and the order that CUDA promises among them.

use std::collections::HashMap;
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::queue::Finish;
use super::{Clock, Work};
use crate::error::{Outcome, Refusal};

/// The lane of the legacy default stream.
const LEGACY: usize = 0;

/// A point in a stream, which is what an event records. The default is a point long past.
#[derive(Clone, Default)]
pub(crate) struct Mark {
    pub(super) clock: Clock,
    pub(super) finish: Finish,
}

impl Mark {
    /// The modelled time of a point that has been reached.
    pub fn time(&self) -> Duration {
        self.finish.get().copied().unwrap_or_default()
    }
}

#[derive(Default)]
pub(crate) struct Lane {
    pub(super) tail: Mark,
    /// Whether it synchronises with the legacy default stream.
    blocking: bool,
    destroyed: bool,
    /// The work that it has recorded, while it is capturing a graph.
    pub capture: Option<Vec<Work>>,
}

pub(crate) struct Streams {
    pub lanes: Vec<Lane>,
    created: HashMap<usize, usize>,
    per_thread: HashMap<ThreadId, usize>,
    of_context: Option<usize>,
}

impl Streams {
    pub(super) fn new() -> Self {
        let (created, per_thread) = Default::default();
        Self { lanes: vec![Lane::default()], created, per_thread, of_context: None }
    }

    /// Takes over a lane whose work the host has seen end, so that clocks stay short.
    pub(super) fn create(&mut self, handle: usize, blocking: bool, host: &Clock) {
        let is_spent =
            |lane: &Lane| lane.destroyed && lane.tail.clock.ahead_of(host).next().is_none();
        let index = self.lanes.iter().position(is_spent).unwrap_or_else(|| self.add_lane());
        let tail = self.lanes[index].tail.clone();
        self.lanes[index] = Lane { tail, blocking, ..Lane::default() };
        self.created.insert(handle, index);
    }

    /// The stream's queued work still runs.
    pub fn destroy(&mut self, handle: usize) -> Outcome {
        let lane = self.created.remove(&handle).ok_or_else(|| Refusal::unknown_handle("stream"))?;
        self.lanes[lane].destroyed = true;
        Ok(())
    }

    pub fn lane(&mut self, handle: usize) -> Outcome<usize> {
        match handle {
            0 | 1 => Ok(LEGACY),
            2 => Ok(self.this_threads_lane()),
            _ => {
                self.created.get(&handle).copied().ok_or_else(|| Refusal::unknown_handle("stream"))
            }
        }
    }

    /// The lane, of no stream, on which the events of the whole context are recorded.
    pub fn contexts_lane(&mut self) -> usize {
        let lane = self.of_context.unwrap_or_else(|| self.add_lane());
        *self.of_context.insert(lane)
    }

    fn this_threads_lane(&mut self) -> usize {
        let thread = thread::current().id();
        self.per_thread.get(&thread).copied().unwrap_or_else(|| {
            let lane = self.add_lane();
            self.lanes[lane].blocking = true;
            self.per_thread.insert(thread, lane);
            lane
        })
    }

    fn add_lane(&mut self) -> usize {
        self.lanes.push(Lane::default());
        self.lanes.len() - 1
    }

    /// What new work in `lane` follows without being told to.
    pub(super) fn predecessors(&self, lane: usize) -> impl Iterator<Item = &Mark> {
        let blocking = self.lanes[lane].blocking;
        let follows = move |(index, other): &(usize, &Lane)| {
            *index == lane || (lane == LEGACY && other.blocking) || (blocking && *index == LEGACY)
        };
        self.lanes.iter().enumerate().filter(follows).map(|(_, other)| &other.tail)
    }
}
