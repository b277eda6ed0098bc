//! How fast the link is, from the copies of a run.
//!
//! The two directions slow each other down. So a copy's *own time* is how long it would have taken
//! with the link to itself, and times are kept as `[to the device, to the host]`.

use crate::capture::{Capture, Traffic, Transfer};
use crate::time::{Busy, sum};

/// The share of its speed that each direction keeps beside the other on an H100, whose link carries
/// 1.25 times as much both ways as one way.
const USUAL_PACE: f64 = 0.625;
/// A rate is measured only from at least this share of the bytes or the time.
const LEAST_SHARE: f64 = 0.05;
/// Fewer bytes than this show the latency of a copy, and not the link's rate.
const LEAST_BYTES: f64 = (1 << 20) as f64;
/// What any copy takes, however small.
const LATENCY_SECONDS: f64 = 3e-6;
/// How many times as fast as page faults and pageable copies a pinned copy is taken to be.
pub const PINNED_GAIN: f64 = 4.0;
/// No rate above this one, of PCIe 5, is assumed.
const FASTEST_RATE: f64 = 50e9;

pub struct Link {
    /// When each direction was busy.
    busy: [Busy; 2],
    /// The share of its speed that each direction keeps beside the other.
    paces: [f64; 2],
    /// The bytes a second of pinned copies in each direction, with the link to themselves.
    rates: Option<[f64; 2]>,
    /// Whether the run showed the paces, and the rates. Otherwise they are assumed.
    pub is_pace_measured: bool,
    pub is_rate_measured: bool,
}

/// What some copies took.
#[derive(Clone, Copy)]
pub struct Usage {
    pub bytes: [f64; 2],
    pub own: [f64; 2],
    /// Their own time, had all been from or to pinned memory.
    pub pinned: [f64; 2],
    /// The time in which any of them ran.
    pub busy: f64,
}

impl Link {
    pub fn of(capture: &Capture) -> Self {
        let busy = [capture.link(|it| it.is_inbound), capture.link(|it| !it.is_inbound)];
        let pinned = by_direction(capture, |it| !it.is_pageable);
        let paces = measure_paces(&pinned, &busy);
        let link = Self {
            busy,
            paces: paces.unwrap_or([USUAL_PACE; 2]),
            rates: None,
            is_pace_measured: paces.is_some(),
            is_rate_measured: false,
        };
        let measured = link.rates_of(&pinned);
        let assumed = || {
            let pageable = link.rates_of(&by_direction(capture, |it| it.is_pageable));
            let slow = pageable.or_else(|| fault_rate(capture).map(|rate| [rate; 2]))?;
            Some(slow.map(|rate| (PINNED_GAIN * rate).min(FASTEST_RATE).max(rate)))
        };
        Self { rates: measured.or_else(assumed), is_rate_measured: measured.is_some(), ..link }
    }

    /// The bytes a second of the two directions together.
    pub fn both_ways_rate(&self) -> Option<f64> {
        self.rates.map(|[inbound, outbound]| self.paces[0] * inbound + self.paces[1] * outbound)
    }

    /// The least time for so much own time in each direction: both at once, and then the longer alone.
    pub fn least_seconds(&self, own: [f64; 2]) -> f64 {
        let together = (own[0] / self.paces[0]).min(own[1] / self.paces[1]);
        sum(own) - together * (sum(self.paces) - 1.0).max(0.0)
    }

    /// The own time of `traffic` in pinned copies: like those of `usage` as far as they go, and then
    /// at the link's rate.
    pub fn own_seconds(&self, traffic: Traffic, usage: &Usage) -> [f64; 2] {
        let bytes = [traffic.to_device, traffic.to_host].map(|bytes| bytes.0 as f64);
        [0, 1].map(|way| {
            let like = bytes[way].min(usage.bytes[way]);
            let rest = self.rates.map_or(0.0, |rates| (bytes[way] - like) / rates[way]);
            usage.pinned[way] * like / usage.bytes[way].max(1.0) + rest
        })
    }

    pub fn usage(&self, capture: &Capture, which: impl Fn(&Transfer) -> bool) -> Usage {
        let copies = by_direction(capture, &which);
        let own = [0, 1].map(|way| self.own_time(way, &copies[way]));
        let pageable = by_direction(capture, |it| it.is_pageable && which(it));
        let pinning_saves = |way: usize| {
            let Some(rates) = self.rates else { return 0.0 };
            let saved = pageable[way].iter().map(|&copy| {
                let pinned = LATENCY_SECONDS + copy.bytes as f64 / rates[way];
                (self.own_time(way, &[copy]) - pinned).max(0.0)
            });
            sum(saved).min(self.own_time(way, &pageable[way]))
        };
        Usage {
            bytes: [0, 1].map(|way| bytes(&copies[way])),
            own,
            pinned: [0, 1].map(|way| own[way] - pinning_saves(way)),
            busy: capture.link(which).seconds(),
        }
    }

    fn own_time(&self, way: usize, copies: &[&Transfer]) -> f64 {
        let busy = spans(copies);
        busy.seconds() - (1.0 - self.paces[way]) * busy.seconds_shared_with(&self.busy[1 - way])
    }

    fn rates_of(&self, copies: &[Vec<&Transfer>; 2]) -> Option<[f64; 2]> {
        either_way([0, 1].map(|way| {
            let bytes = bytes(&copies[way]);
            Some(bytes / self.own_time(way, &copies[way])).filter(|_| bytes >= LEAST_BYTES)
        }))
    }
}

/// Copies that had the link to themselves give its rate, and so the own time of the others.
fn measure_paces(copies: &[Vec<&Transfer>; 2], busy: &[Busy; 2]) -> Option<[f64; 2]> {
    let parts: [(Vec<_>, Vec<_>); 2] = [0, 1].map(|way| {
        copies[way].iter().copied().partition(|copy| {
            busy[1 - way].seconds_within(copy.span) <= LEAST_SHARE * copy.span.seconds()
        })
    });
    let rates = either_way([0, 1].map(|way| {
        let alone = &parts[way].0;
        let least = LEAST_BYTES.max(LEAST_SHARE * bytes(&copies[way]));
        (bytes(alone) >= least).then(|| bytes(alone) / spans(alone).seconds())
    }))?;
    let [inbound, outbound] = [0, 1].map(|way| {
        let others = &parts[way].1;
        let running = spans(others);
        let shared = running.seconds_shared_with(&busy[1 - way]);
        let delay = running.seconds() - bytes(others) / rates[way];
        // Where they hardly met, any delay has some other cause.
        let least = (running.seconds() / 4.0).max(LEAST_SHARE * busy[way].seconds());
        (shared > least).then(|| (1.0 - delay / shared).clamp(LEAST_SHARE, 1.0))
    });
    Some([inbound?, outbound?])
}

/// A direction with no rate of its own takes the other's.
fn either_way(rates: [Option<f64>; 2]) -> Option<[f64; 2]> {
    let [inbound, outbound] = rates.map(|rate| rate.filter(|rate| rate.is_normal()));
    Some([inbound.or(outbound)?, outbound.or(inbound)?])
}

fn fault_rate(capture: &Capture) -> Option<f64> {
    let faulting = || capture.launches.iter().filter(|launch| launch.faulted_bytes.0 > 0);
    let bytes = sum(faulting().map(|launch| launch.faulted_bytes.0 as f64));
    Some(bytes / sum(faulting().map(|launch| launch.fault_seconds))).filter(|it| it.is_normal())
}

fn by_direction(capture: &Capture, which: impl Fn(&Transfer) -> bool) -> [Vec<&Transfer>; 2] {
    capture
        .transfers
        .iter()
        .filter(|it| which(it))
        .partition::<Vec<_>, _>(|it| it.is_inbound)
        .into()
}

fn spans(copies: &[&Transfer]) -> Busy {
    copies.iter().map(|copy| copy.span).collect()
}

fn bytes(copies: &[&Transfer]) -> f64 {
    sum(copies.iter().map(|copy| copy.bytes as f64))
}
