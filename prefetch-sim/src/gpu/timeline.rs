//! Modelled time.
//!
//! Work starts once the host has issued it, what it follows has ended, and its engine is free. The
//! seeded order of running is not the order in time, so an engine fits late arrivals into its gaps.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use crate::Counters;

/// Bytes a second, in the range of an H100 on PCIe 5.
const LINK_RATE: f64 = 42e9;
/// While one direction has that rate, the other is this many times as slow.
const SECOND_WAY_SLOWDOWN: u32 = 4;
/// That of page faults, and of copies from or to pageable memory.
const SLOW_RATE: f64 = LINK_RATE / 4.0;
const MEMORY_RATE: f64 = 3e12;
const LAUNCH_COST: Duration = Duration::from_micros(4);

#[derive(Default)]
pub(crate) struct Timeline {
    /// Host code takes no time: this moves only when the host waits.
    pub(super) host: Duration,
    end: Duration,
    to_device: Engine,
    to_host: Engine,
    /// Busy while either direction has the link's whole rate.
    first_way: Engine,
    compute: Engine,
    /// The library's own kernels run beside the program's.
    library: Engine,
}

impl Timeline {
    pub fn end(&self) -> Duration {
        self.end
    }

    /// Places work that changed the counters from `before` to `after`, and used `local_bytes` of the
    /// device's own memory. Returns its end.
    pub(super) fn place(
        &mut self,
        ready: Duration,
        before: &Counters,
        after: &Counters,
        local_bytes: usize,
        is_pageable: bool,
    ) -> Duration {
        let time = |bytes: u64, rate: f64| Duration::from_secs_f64(bytes as f64 / rate);
        let rate = if is_pageable { SLOW_RATE } else { LINK_RATE };
        let faulted = after.faulted_bytes - before.faulted_bytes;
        let inward = after.to_device_bytes() - before.to_device_bytes() - faulted;
        let outward = after.to_host_bytes() - before.to_host_bytes();
        let launches = (after.launches - before.launches) as u32;
        let is_library = after.library_launches > before.library_launches;
        let engine = if is_library { &mut self.library } else { &mut self.compute };

        let mut transfer = |direction: &mut Engine, ready, length, bytes| {
            let end = direction.book(ready, length);
            let slowed = end.max(self.first_way.book_beside(end - length, time(bytes, LINK_RATE)));
            direction.book_beside(end, slowed - end);
            slowed
        };
        let room_made = transfer(&mut self.to_host, ready, time(outward, rate), outward);
        let length = time(inward, rate) + time(faulted, SLOW_RATE);
        let arrived = transfer(&mut self.to_device, room_made, length, inward + faulted);
        let end =
            engine.book(arrived, LAUNCH_COST * launches + time(local_bytes as u64, MEMORY_RATE));
        self.end = self.end.max(end);
        end
    }
}

/// Does one thing at a time.
#[derive(Default)]
struct Engine {
    /// The start of each busy spell, by its end.
    busy: BTreeMap<Duration, Duration>,
}

impl Engine {
    const SPELLS_KEPT: usize = 4096;

    /// Takes the first gap from `ready` on that is long enough, and returns when the work ends.
    fn book(&mut self, ready: Duration, length: Duration) -> Duration {
        if length.is_zero() {
            return ready;
        }
        let mut start = ready;
        for (&busy_end, &busy_start) in self.busy.range(ready..) {
            if start + length <= busy_start {
                break;
            }
            start = busy_end;
        }
        self.occupy(start, start + length)
    }

    /// Starts at `ready`, fills the gaps however short, and goes on slowly between them. Returns when
    /// the work ends.
    fn book_beside(&mut self, ready: Duration, length: Duration) -> Duration {
        let (mut now, mut left) = (ready, length);
        while !left.is_zero() {
            let next = self.busy.range((Excluded(now), Unbounded)).next();
            let (busy_end, busy_start) =
                next.map_or((Duration::MAX, Duration::MAX), |(&end, &start)| (end, start));
            if now < busy_start {
                let done = left.min(busy_start - now);
                (now, left) = (self.occupy(now, now + done), left - done);
            } else {
                let end = busy_end.min(now + left * SECOND_WAY_SLOWDOWN);
                (now, left) = (end, left - (end - now) / SECOND_WAY_SLOWDOWN);
            }
        }
        now
    }

    fn occupy(&mut self, start: Duration, end: Duration) -> Duration {
        let spell_start = self.busy.remove(&start).unwrap_or(start);
        self.busy.insert(end, spell_start);
        if self.busy.len() > Self::SPELLS_KEPT {
            self.busy.pop_first();
        }
        end
    }
}
