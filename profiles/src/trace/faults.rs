//! Estimates the page faults in a trace of `managed` memory, which does not record them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::capture::{Arrival, Launch};

/// The bytes a second of a kernel that does little but fault its operands in.
const FAULTING_RATES: Range<f64> = 4e9..25e9;

/// A launch with no prefetch faulted for as long as it was slower, byte for byte, than the fastest
/// of its site. If even that one ran at the rate of faults, they all did nothing else: the driver
/// evicts what a loop needs next, whatever the planner took to be resident.
pub fn estimate(launches: &mut [Launch], unhinted: &[bool]) {
    let (mut fastest, mut has_missed) = (HashMap::new(), HashSet::new());
    for launch in launches.iter().filter(|launch| launch.kernel_seconds() > 0.0) {
        let best: &mut f64 = fastest.entry(launch.site.clone()).or_default();
        *best = best.max(launch.used_bytes.0 as f64 / launch.kernel_seconds());
        if launch.arrival == Arrival::Unhinted {
            has_missed.insert(launch.site.clone());
        }
    }
    for (launch, &is_unhinted) in launches.iter_mut().zip(unhinted) {
        if !is_unhinted || !has_missed.contains(&launch.site) {
            continue;
        }
        let rate = fastest[&launch.site];
        if FAULTING_RATES.contains(&rate) {
            launch.arrival = Arrival::Unhinted;
            (launch.fault_seconds, launch.faulted_bytes) =
                (launch.kernel_seconds(), launch.used_bytes);
        } else if launch.arrival == Arrival::Unhinted {
            let own = launch.used_bytes.0 as f64 / rate;
            launch.fault_seconds = (launch.kernel_seconds() - own).max(0.0);
            launch.faulted_bytes = launch.missed_bytes;
        }
    }
}
