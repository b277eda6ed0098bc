//! The least time that a run could take, where the rest went, and what less traffic would save.

use serde::Serialize;

use crate::capture::{Capture, Traffic};
use crate::link::{Link, Usage};
use crate::time::{Busy, Span, sum};

/// Less than this share of the active time makes no difference to a reader.
const MINOR_SHARE: f64 = 0.01;

/// Where the active time above the floor went. The parts add up to it.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AboveFloor {
    /// To bytes that the best plan would not move.
    pub extra_traffic_seconds: f64,
    /// To copies from or to pageable memory, which are slower than pinned ones.
    pub pageable_seconds: f64,
    /// To loads and write-backs that took turns on the link.
    pub one_way_seconds: f64,
    /// To page faults in kernels.
    pub fault_seconds: f64,
    /// To kernels and copies that took turns.
    pub no_overlap_seconds: f64,
    /// To the library's codec, while no other kernel and no copy ran.
    pub codec_seconds: f64,
    /// To other launches that waited with the link idle: for the disk, or for the host.
    pub waiting_seconds: f64,
}

/// A run's times, as a model of what it would take with other traffic.
pub struct Timing {
    pub link: Link,
    pub active: f64,
    /// The time of the program's own kernels, and the part of it in which the link was busy.
    pub kernels: f64,
    pub overlap: f64,
    pub all: Usage,
    /// The rate of the two directions together, if each had enough to do for that to matter.
    pub both_ways_rate: Option<f64>,
    pub floor: f64,
    pub above: AboveFloor,
    /// The copies before the first kernel and after the last, which no kernel can hide.
    ends: Usage,
    /// The time of the kernels after the last of the other copies, which have none left to hide.
    tail: f64,
    faults: f64,
    moved: Traffic,
}

impl Timing {
    pub fn of(capture: &Capture) -> Self {
        let (link, kernels) = (Link::of(capture), capture.own_kernels());
        let extent = kernels.extent();
        let is_outside =
            |it: Span| extent.is_none_or(|all| it.end <= all.start || all.end <= it.start);
        let between = capture.link(|copy| !is_outside(copy.span)).extent();
        let tail =
            between.map_or(0.0, |it| kernels.seconds_within(Span { start: it.end, end: f64::MAX }));
        let faults = sum(capture.launches.iter().map(|launch| launch.fault_seconds));
        let mut timing = Self {
            active: capture.active().seconds(),
            kernels: kernels.seconds(),
            overlap: capture.link(|_| true).seconds_shared_with(&kernels),
            all: link.usage(capture, |_| true),
            ends: link.usage(capture, |copy| is_outside(copy.span)),
            tail,
            faults: faults.min(kernels.seconds()),
            moved: capture.moved,
            both_ways_rate: None,
            floor: 0.0,
            above: AboveFloor::default(),
            link,
        };
        // A managed eviction is timed with all of its bytes, even if the driver copies none.
        let is_managed = capture.manager.as_ref().is_some_and(|manager| manager.is_managed);
        if !is_managed && timing.all.own.iter().all(|&own| own > MINOR_SHARE * timing.active) {
            timing.both_ways_rate = timing.link.both_ways_rate();
        }
        let ideal = capture.manager.as_ref().and_then(|manager| manager.ideal);
        let needed = ideal.map_or(capture.moved, |ideal| ideal.least(capture.moved));
        timing.floor = timing.floor_for(needed).min(timing.active);
        timing.above = timing.split(capture);
        timing
    }

    /// What the floor takes for granted, because the run did not show it.
    pub fn assumptions(&self) -> impl Iterator<Item = String> {
        let slow = self.above.pageable_seconds + self.faults;
        let notes = [
            (self.both_ways_rate.is_some() && !self.link.is_pace_measured).then_some(
                "The run does not show how much the link's two directions slow each other. They \
                 are taken to carry 1.25 times as much as one, as on an H100.",
            ),
            (slow > MINOR_SHARE * self.active && !self.link.is_rate_measured).then_some(
                "The run has no pinned copies to show the link's rate. They are taken to be 4 \
                 times as fast as its pageable copies or page faults.",
            ),
        ];
        notes.into_iter().flatten().map(String::from)
    }

    /// The time in which the link was busy between the first kernel and the last.
    pub fn link_between_kernels(&self) -> f64 {
        self.all.busy - self.ends.busy
    }

    /// The least time with so much traffic.
    pub fn floor_for(&self, traffic: Traffic) -> f64 {
        self.least(self.link.own_seconds(traffic, &self.all), self.ends.pinned)
    }

    /// What the run would gain by moving only `traffic`, if it overlapped its work as well as now.
    pub fn gain_from(&self, traffic: Traffic) -> f64 {
        let [now, then] =
            [self.moved, traffic.least(self.moved)].map(|it| self.link.own_seconds(it, &self.all));
        self.gain([0, 1].map(|way| now[way] - then[way]), 0.0)
    }

    /// Likewise, by copying only from and to pinned memory.
    pub fn gain_from_pinning(&self) -> f64 {
        let saved = |usage: Usage| [0, 1].map(|way| usage.own[way] - usage.pinned[way]);
        self.gain(saved(self.all), sum(saved(self.ends)))
    }

    /// The gain from `cut` less own time on the link, of which `at_ends` is beside no kernel.
    fn gain(&self, cut: [f64; 2], at_ends: f64) -> f64 {
        let Usage { own, busy, .. } = self.all;
        let less = [0, 1].map(|way| (own[way] - cut[way]).max(0.0));
        let turns = |own| sum(own) - self.link.least_seconds(own);
        let in_turn = share(busy - self.link.least_seconds(own), turns(own));
        let freed = (busy - self.link.least_seconds(less) - in_turn * turns(less)).max(0.0);

        let between = self.link_between_kernels();
        let left = (between - (freed - at_ends).max(0.0)).max(0.0);
        let still_hidden = share(left.min(self.kernels), between.min(self.kernels));
        let waits = self.above.waiting_seconds * share(freed, busy);
        freed - self.overlap * (1.0 - still_hidden) + waits
    }

    fn least(&self, all: [f64; 2], ends: [f64; 2]) -> f64 {
        let [all, ends] = [all, ends].map(|own| self.link.least_seconds(own));
        self.overlapped(self.kernels - self.faults, all, ends)
    }

    /// The time of kernels and copies that overlap, but for the copies at the `ends` and the tail.
    fn overlapped(&self, kernels: f64, link: f64, ends: f64) -> f64 {
        (link + self.tail.min(kernels)).max(kernels + ends.min(link))
    }

    /// Goes from the floor to the run as it was, and lets in one cause at each step.
    fn split(&self, capture: &Capture) -> AboveFloor {
        let (all, ends, mut reached) = (self.all, self.ends, self.floor);
        let mut step = |seconds: f64| {
            let before = reached;
            reached = seconds.min(self.active).max(before);
            reached - before
        };
        let decompressing = capture.launches.iter().filter(|launch| launch.decompresses);
        let with_codec: Busy =
            capture.work().chain(decompressing.filter_map(|it| it.stall)).collect();
        AboveFloor {
            extra_traffic_seconds: step(
                self.floor_for(self.moved).max(self.least(all.pinned, ends.pinned)),
            ),
            pageable_seconds: step(self.least(all.own, ends.own)),
            one_way_seconds: step(self.overlapped(self.kernels - self.faults, all.busy, ends.busy)),
            fault_seconds: step(self.overlapped(self.kernels, all.busy, ends.busy)),
            no_overlap_seconds: step(self.kernels + all.busy - self.overlap),
            codec_seconds: step(with_codec.seconds()),
            waiting_seconds: step(self.active),
        }
    }
}

/// From 0 to 1, and 0 of nothing.
pub fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 }
}
