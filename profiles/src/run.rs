//! The figures of a run as a whole.

use serde::Serialize;

use crate::capture::{Capture, ManagerFacts, Traffic};
use crate::floor::{AboveFloor, Timing};
use crate::time::Span;

/// A run as a whole. A figure that the input does not have is `None`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// From the first kernel or copy to the last.
    pub seconds: f64,
    /// The part of that in which a kernel ran, a copy ran, or a launch waited for data.
    pub active_seconds: f64,
    /// The time in which at least one kernel ran.
    pub kernel_seconds: f64,
    /// The time in which the link was busy, in either direction.
    pub link_seconds: f64,
    /// The time in which the link was busy and a kernel ran.
    pub overlap_seconds: f64,
    /// The rate of the link while it was busy toward the device, or else toward the host.
    pub link_bytes_per_second: Option<f64>,
    /// The rate of the two directions together, if bytes went both ways.
    pub both_ways_bytes_per_second: Option<f64>,
    /// The least time for the kernels and for what has to move, with the two directions sharing the link.
    pub floor_seconds: f64,
    /// Where the rest of the active time went.
    pub above_floor: AboveFloor,
    /// All that went to the device.
    pub to_device_bytes: u64,
    /// All that went to the host.
    pub to_host_bytes: u64,
    /// All that was written to the disk tier.
    pub to_disk_bytes: Option<u64>,
    /// All that was read from the disk tier.
    pub from_disk_bytes: Option<u64>,
    /// The most that the device held.
    pub peak_device_bytes: Option<u64>,
    /// The most that the host tier held; in an nsys capture, the most pinned memory.
    pub peak_host_bytes: Option<u64>,
    /// The most that the disk tier held.
    pub peak_disk_bytes: Option<u64>,
    /// The manager's budget.
    pub budget_bytes: Option<u64>,
    /// The budget at which the job would stop spilling.
    pub resident_budget_bytes: Option<u64>,
    /// What compression did, if the trace has any.
    pub compression: Option<Compressed>,
}

/// What a run compressed, and what that saved.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Compressed {
    /// The most data that was compressed on the device at once.
    pub compressed_bytes: u64,
    /// What that took of the budget.
    pub compressed_size_bytes: u64,
    /// The most that was compressed in host memory and on the disk.
    pub spilled_compressed_bytes: u64,
    /// Its size there.
    pub spilled_compressed_size_bytes: u64,
    /// All that was decompressed.
    pub decompressed_bytes: u64,
    /// How much less crossed the link than under the best plan with no compression.
    pub saved_link_bytes: Option<u64>,
}

impl Compressed {
    fn of(manager: &ManagerFacts, moved: Traffic) -> Option<Self> {
        let ([compressed_bytes, compressed_size_bytes], spilled) =
            (manager.compressed, manager.spilled_compressed);
        (compressed_bytes > 0 || spilled[0] > 0).then(|| Self {
            compressed_bytes,
            compressed_size_bytes,
            spilled_compressed_bytes: spilled[0],
            spilled_compressed_size_bytes: spilled[1],
            decompressed_bytes: manager.decompressed.0,
            saved_link_bytes: manager
                .ideal_uncompressed
                .map(|raw| (raw.both_ways() - moved.both_ways()).0),
        })
    }
}

impl Run {
    pub(crate) fn of(capture: &Capture, timing: &Timing) -> Self {
        let (manager, moved, kernels) =
            (capture.manager.as_ref(), capture.moved, capture.kernels());
        let [peak_device_bytes, peak_host_bytes, peak_disk_bytes] = capture.peaks;
        Self {
            seconds: capture.active().extent().map_or(0.0, Span::seconds),
            active_seconds: timing.active,
            kernel_seconds: kernels.seconds(),
            link_seconds: timing.all.busy,
            overlap_seconds: capture.link(|_| true).seconds_shared_with(&kernels),
            link_bytes_per_second: capture.rate(),
            both_ways_bytes_per_second: timing.both_ways_rate,
            floor_seconds: timing.floor,
            above_floor: timing.above,
            to_device_bytes: moved.to_device.0,
            to_host_bytes: moved.to_host.0,
            to_disk_bytes: manager.map(|manager| manager.to_disk),
            from_disk_bytes: manager.map(|manager| manager.from_disk),
            peak_device_bytes,
            peak_host_bytes,
            peak_disk_bytes,
            budget_bytes: manager.map(|manager| manager.budget),
            resident_budget_bytes: manager.map(|manager| manager.resident_budget),
            compression: manager.and_then(|manager| Compressed::of(manager, moved)),
        }
    }
}
