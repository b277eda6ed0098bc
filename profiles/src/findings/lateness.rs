//! Data that was not there when its kernel was ready.
//!
//! Loading earlier moves no less. So however long launches waited, it saves no more than the run
//! took above the floor for the bytes that it moved.

use std::num::Saturating;

use super::finding::Finding;
use super::{advice, look_ahead};
use crate::capture::{Arrival, Capture, Launch, ManagerFacts, Traffic};
use crate::floor::{Timing, share};
use crate::link::PINNED_GAIN;
use crate::text::{percent, size, time, top_names};
use crate::time::sum;

/// The share of what launches found missing that a replay loads ahead, if it still misses so much.
fn share_foreseen(capture: &Capture, still_missed: u64) -> f64 {
    let missed = sum(capture.launches.iter().map(|launch| launch.missed_bytes.0 as f64));
    1.0 - share(still_missed as f64, missed)
}

/// The time that the `chosen` launches lost, and their sites.
fn time_lost(
    capture: &Capture,
    chosen: impl Fn(&Launch) -> bool,
    lost: impl Fn(&Launch) -> f64,
) -> Option<(f64, String)> {
    let launches = capture.launches.iter().filter(|launch| chosen(launch));
    let losses: Vec<_> = launches.map(|launch| (&*launch.site, lost(launch))).collect();
    (!losses.is_empty()).then(|| (sum(losses.iter().map(|loss| loss.1)), top_names(losses)))
}

pub fn prefetch_off(capture: &Capture, timing: &Timing) -> Option<Finding> {
    let manager = capture.manager.as_ref()?;
    let is_unhinted = |launch: &Launch| launch.arrival == Arrival::Unhinted;
    let (waited, sites) =
        time_lost(capture, is_unhinted, |it| it.stall_seconds + it.fault_seconds)?;
    let outcome = if manager.is_managed { "on page faults" } else { "for loads" };
    let lost_seconds = gain_from_hints(capture, manager, timing).min(waited);
    let limit = if lost_seconds > waited / 2.0 {
        String::new()
    } else if manager.policy == "lru" && !manager.is_managed {
        " The `lru` policy loads nothing ahead either way.".into()
    } else if timing.all.busy > timing.active / 2.0 {
        let busy = percent(share(timing.all.busy, timing.active));
        format!(
            " Most of that would remain: the link is the limit, and was busy for {busy} of the time."
        )
    } else {
        " Look-ahead would hide little of that.".into()
    };
    Some(Finding {
        id: "prefetch-off",
        lost_seconds,
        message: format!(
            "Prefetching was off, and {sites} waited {} {outcome}.{limit}",
            time(waited)
        ),
        fix: "Unset CUDF_PREFETCH, or add `lookahead` and the site's key (`launch`) to its list."
            .into(),
    })
}

/// A replay under the run's own policy says how much that would load ahead, and at what cost.
fn gain_from_hints(capture: &Capture, manager: &ManagerFacts, timing: &Timing) -> f64 {
    let Some(hinted) = manager.hinted else { return 0.0 };
    // A replay loads at its first use what the run had loaded as it was made.
    let placed = capture.launches.iter().map(|it| it.placed_bytes.0).fold(0, u64::saturating_add);
    let missed = hinted.missed.saturating_sub(placed);
    let foreseen = if manager.policy == "planned" { 1.0 } else { share_foreseen(capture, missed) };
    let to_device = hinted.traffic.to_device + Saturating(manager.displaced);
    let traffic = Traffic { to_device, ..hinted.traffic }.most(capture.moved);
    let cost = timing.floor_for(traffic) - timing.floor_for(capture.moved);
    (timing.above.fault_seconds + foreseen * look_ahead::gain(capture, timing) - cost).max(0.0)
}

/// A prefetch on the kernel's own stream saves the faults, and not the copies.
pub fn page_faults(capture: &Capture, timing: &Timing) -> Option<Finding> {
    if capture.manager.is_some() {
        // A trace's faults are estimates, which `prefetch_off` has.
        return None;
    }
    let copying = |launch: &Launch| {
        let faulted = Traffic { to_device: launch.faulted_bytes, ..Traffic::default() };
        timing.link.own_seconds(faulted, &timing.all)[0]
    };
    let lost = |launch: &Launch| {
        let assumed = (PINNED_GAIN * copying(launch)).min(launch.kernel_seconds());
        let faulting = if capture.sees_faults { launch.fault_seconds } else { assumed };
        (faulting - copying(launch)).max(0.0)
    };
    let has_faulted = |launch: &Launch| launch.faults.0 > 0 || launch.faulted_bytes.0 > 0;
    let (lost_seconds, sites) = time_lost(capture, has_faulted, lost)?;
    let bytes = capture.launches.iter().map(|it| it.faulted_bytes.0).fold(0, u64::saturating_add);
    Some(Finding {
        id: "page-faults",
        lost_seconds: lost_seconds.min(timing.kernels),
        message: format!("{sites} faulted on managed memory, and paged in {}.", size(bytes)),
        fix: advice::PREFETCH.into(),
    })
}

pub fn no_prefetch(capture: &Capture, timing: &Timing) -> Option<Finding> {
    let is_late = |launch: &Launch| launch.arrival == Arrival::OnDemand;
    let (stalled, sites) = time_lost(capture, is_late, |it| it.stall_seconds - it.fault_seconds)?;
    let manager = capture.manager.as_ref();
    let foreseen = manager.map_or(1.0, |manager| share_foreseen(capture, manager.missed_by_plan));
    Some(Finding {
        id: "no-prefetch",
        lost_seconds: foreseen * stalled.min(look_ahead::gain(capture, timing)),
        message: format!(
            "{sites} waited {} for data that was not loaded ahead, and kernels ran for {} with the \
             link idle.",
            time(stalled),
            time(timing.kernels - timing.overlap)
        ),
        fix: advice::load_earlier(capture),
    })
}
