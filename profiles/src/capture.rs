//! What happened in a run, in the terms that a trace and an nsys export share.

use std::collections::HashSet;
use std::num::Saturating;
use std::ops::Sub;
use std::sync::Arc;

use crate::buffers::Allocations;
use crate::time::{Busy, Span};

/// A sum of bytes, which a damaged file must not overflow.
pub type Total = Saturating<u64>;

#[derive(Debug, Default)]
pub struct Capture {
    pub source: &'static str,
    pub device: Option<String>,
    pub modelled: bool,
    pub notes: Vec<String>,
    pub launches: Vec<Launch>,
    pub transfers: Vec<Transfer>,
    pub moved: Traffic,
    /// Whether page faults would be in it, had there been any.
    pub sees_faults: bool,
    /// What the device, the host and the disk hold from each of these times on, in their order.
    pub levels: Vec<(f64, [u64; 3])>,
    pub peaks: [Option<u64>; 3],
    pub buffers: Allocations,
    pub manager: Option<ManagerFacts>,
}

#[derive(Debug, Default)]
pub struct Launch {
    pub site: Arc<str>,
    pub kernel: Option<Span>,
    /// In a capture, whether this is one of the library's own checksums or codec kernels.
    pub is_codec: bool,
    /// In a trace, when it waited for its data. The link may be idle then.
    pub stall: Option<Span>,
    pub stall_seconds: f64,
    pub arrival: Arrival,
    /// The part of its loads that came as its buffers were made.
    pub placed_bytes: Total,
    /// In a trace, the size of its operands.
    pub used_bytes: Total,
    /// What it found missing, at its raw size.
    pub missed_bytes: Total,
    /// Whether some of its data came from a compressed page on the device.
    pub decompresses: bool,
    pub moved: Traffic,
    pub faults: Total,
    pub faulted_bytes: Total,
    pub fault_seconds: f64,
}

impl Launch {
    pub fn kernel_seconds(&self) -> f64 {
        self.kernel.map_or(0.0, Span::seconds)
    }
}

/// When a launch's data was loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Arrival {
    #[default]
    InTime,
    OnDemand,
    /// On demand, because prefetching was off.
    Unhinted,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub to_device: Total,
    pub to_host: Total,
}

impl Traffic {
    pub fn both_ways(self) -> Total {
        self.to_device + self.to_host
    }

    /// The less in each direction.
    pub fn least(self, other: Self) -> Self {
        self.each_way(other, Total::min)
    }

    /// The more in each direction.
    pub fn most(self, other: Self) -> Self {
        self.each_way(other, Total::max)
    }

    fn each_way(self, other: Self, combine: fn(Total, Total) -> Total) -> Self {
        Self {
            to_device: combine(self.to_device, other.to_device),
            to_host: combine(self.to_host, other.to_host),
        }
    }
}

impl Sub for Traffic {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.each_way(other, Total::sub)
    }
}

#[derive(Debug)]
pub struct Transfer {
    pub span: Span,
    pub bytes: u64,
    pub is_inbound: bool,
    pub is_pageable: bool,
}

/// What only a manager knows.
#[derive(Debug, Default)]
pub struct ManagerFacts {
    pub is_managed: bool,
    pub policy: String,
    pub budget: u64,
    /// The least budget that holds all of the buffers at all times.
    pub resident_budget: u64,
    pub to_disk: u64,
    pub from_disk: u64,
    /// By the buffer's name: the bytes loaded after an eviction.
    pub reloaded: Vec<(Arc<str>, u64)>,
    /// Likewise, those that were loaded, and left again with no use.
    pub unused: Vec<(Arc<str>, u64)>,
    /// Bytes that were loaded as their buffer was made, and gave way to the next ones to be made.
    pub displaced: u64,
    pub exposures: Vec<Exposure>,
    /// What `planned` moves under this budget, when it knows the whole future.
    pub ideal: Option<Traffic>,
    /// What launches find missing even then, at its raw size.
    pub missed_by_plan: u64,
    /// The same as `ideal`, with the exposed buffers pinned.
    pub ideal_as_exposed: Option<Traffic>,
    /// The same as `ideal` with no compression, if the run had any.
    pub ideal_uncompressed: Option<Traffic>,
    /// What the run's own policy does with prefetching on, if the run had it off.
    pub hinted: Option<Replayed>,
    /// What `auto` moves with the exposed buffers pinned, if the run had `lru`.
    pub under_auto: Option<Traffic>,
    pub dead: Option<Overwritten>,
    /// When the most was compressed on the device, and off it: that, and its size.
    pub compressed: [u64; 2],
    pub spilled_compressed: [u64; 2],
    pub decompressed: Total,
}

#[derive(Clone, Copy, Debug)]
pub struct Replayed {
    pub traffic: Traffic,
    /// What launches find missing, at its raw size.
    pub missed: u64,
}

/// Values that were kept after their last use, until they were overwritten.
#[derive(Debug)]
pub struct Overwritten {
    /// Their bytes, by the buffer's name, and by the site that used them last.
    pub buffers: Vec<(Arc<str>, u64)>,
    pub sites: Vec<(Arc<str>, u64)>,
    /// How much of them went to the host.
    pub written_back: u64,
    /// What the run's policy moves for the trace as it is, and with every last use marked.
    pub replay_as_is: Traffic,
    pub replay_marked: Traffic,
}

#[derive(Debug)]
pub struct Exposure {
    pub name: Arc<str>,
    pub bytes: u64,
    pub location: String,
}

impl Capture {
    pub fn kernels(&self) -> Busy {
        self.launches.iter().filter_map(|launch| launch.kernel).collect()
    }

    /// The program's own, without the library's.
    pub fn own_kernels(&self) -> Busy {
        self.launches.iter().filter(|it| !it.is_codec).filter_map(|launch| launch.kernel).collect()
    }

    pub fn link(&self, which: impl Fn(&Transfer) -> bool) -> Busy {
        self.transfers.iter().filter(|it| which(it)).map(|transfer| transfer.span).collect()
    }

    /// Every kernel and copy.
    pub fn work(&self) -> impl Iterator<Item = Span> {
        let kernels = self.launches.iter().filter_map(|launch| launch.kernel);
        kernels.chain(self.transfers.iter().map(|transfer| transfer.span))
    }

    /// When anything was running, or waiting to.
    pub fn active(&self) -> Busy {
        self.work().chain(self.launches.iter().filter_map(|launch| launch.stall)).collect()
    }

    /// The bytes a second of the link while it was busy, toward the device if any went that way.
    pub fn rate(&self) -> Option<f64> {
        let rate = |is_inbound| {
            let chosen = self.transfers.iter().filter(|it| it.is_inbound == is_inbound);
            let bytes: f64 = chosen.clone().map(|transfer| transfer.bytes as f64).sum();
            bytes / chosen.map(|transfer| transfer.span).collect::<Busy>().seconds()
        };
        [true, false].map(rate).into_iter().find(|rate| rate.is_normal())
    }
}

/// Keeps one copy of each name, however many launches have it.
#[derive(Default)]
pub struct Names(HashSet<Arc<str>>);

impl Names {
    pub fn get(&mut self, name: &str) -> Arc<str> {
        self.0.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            self.0.insert(name.clone());
            name
        })
    }
}
