//! Time in which the GPU had nothing to do.

use super::finding::Finding;
use crate::capture::Capture;
use crate::text::{time, top_names};
use crate::time::{Span, sum};

/// Short gaps between launches come to less than this share of a run.
const NOTABLE_SHARE: f64 = 0.2;

/// Only the time between kernels counts: before the first, a program is reading its input.
pub fn idle(capture: &Capture) -> Option<Finding> {
    let mut kernels: Vec<_> =
        capture.launches.iter().filter_map(|it| Some((&*it.site, it.kernel?))).collect();
    kernels.sort_by(|left, right| left.1.start.total_cmp(&right.1.start));
    let (active, first) = (capture.active(), kernels.first()?.1.start);
    let (mut gaps, mut free_from) = (Vec::new(), first);
    for (site, kernel) in kernels {
        let gap = Span { start: free_from, end: kernel.start };
        let idle = gap.seconds() - active.seconds_within(gap);
        if idle > 0.0 {
            gaps.push((site, idle));
        }
        free_from = free_from.max(kernel.end);
    }
    let (lost_seconds, whole) = (sum(gaps.iter().map(|gap| gap.1)), free_from - first);
    let longest = gaps.iter().map(|gap| gap.1).fold(0.0, f64::max);
    (lost_seconds > NOTABLE_SHARE * whole).then(|| Finding {
        id: "idle",
        lost_seconds,
        message: format!(
            "The GPU had nothing to do for {} of the {} from its first kernel to its last, mostly \
             before {}. The longest gap was {}.",
            time(lost_seconds),
            time(whole),
            top_names(gaps),
            time(longest)
        ),
        fix: "The host sets the pace, so profile it. Queue launches without waiting for each, \
              give each more rows, and prepare input on other threads."
            .into(),
    })
}
