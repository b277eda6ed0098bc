//! What it would save to load every launch's data ahead, in the room that look-ahead has.

use std::collections::VecDeque;

use crate::capture::{Capture, Launch};
use crate::floor::Timing;
use crate::time::sum;

/// The share of the budget that the planner gives to look-ahead, rounded up to a whole load.
const BUDGET_SHARE: f64 = 0.03;
/// It takes no more than so many launches' loads or so many bytes, whichever is more.
const DEPTH: f64 = 3.0;
const DEPTH_BYTES: f64 = (32 << 20) as f64;

/// How many launches' loads there is room for at once.
pub fn depth(capture: &Capture) -> usize {
    let mut loads = Vec::from_iter(capture.launches.iter().map(streamed).filter(|&it| it > 0.0));
    loads.sort_unstable_by(f64::total_cmp);
    let depth = capture.manager.as_ref().zip(loads.get(loads.len() / 2)).map(|(manager, usual)| {
        (BUDGET_SHARE * manager.budget as f64 / usual)
            .ceil()
            .clamp(1.0, DEPTH.max(DEPTH_BYTES / usual))
    });
    depth.unwrap_or(DEPTH) as usize
}

/// Runs the launches again, with each load starting as soon as the link and its room are free. So
/// kernels that are far from any load hide nothing.
pub fn gain(capture: &Capture, timing: &Timing) -> f64 {
    let (depth, above) = (depth(capture), timing.above);
    // With room for two, `spill` memory writes one back while it loads the other.
    let both_ways = depth > 1 && capture.manager.as_ref().is_some_and(|it| !it.is_managed);
    let one_way = if both_ways { above.one_way_seconds } else { 0.0 };
    let own = |launch: &Launch| launch.kernel_seconds() - launch.fault_seconds;
    let launches = || capture.launches.iter().filter(|launch| !launch.is_codec);
    let link = timing.link_between_kernels();
    // The first launch's load has no kernel to run beside.
    let seconds_a_byte = (link - one_way).max(0.0) / sum(launches().skip(1).map(streamed)).max(1.0);

    let (mut link_free, mut end, mut room_free) = (0.0_f64, 0.0_f64, VecDeque::new());
    for (index, launch) in launches().enumerate() {
        if index > 0 && streamed(launch) > 0.0 {
            let room = if room_free.len() == depth { room_free.pop_front() } else { None };
            link_free = link_free.max(room.unwrap_or(0.0)) + streamed(launch) * seconds_a_byte;
            end = end.max(link_free) + own(launch);
            room_free.push_back(end);
        } else {
            end += own(launch);
        }
    }
    let now = sum(launches().map(own)) + link - timing.overlap;
    (now - end).clamp(0.0, above.no_overlap_seconds + one_way)
}

/// The bytes that were loaded for a launch, other than as its buffers were made.
fn streamed(launch: &Launch) -> f64 {
    (launch.moved.to_device - launch.placed_bytes).0 as f64
}
