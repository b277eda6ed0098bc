//! What to change, ranked by an estimate of the time that the change saves.

mod advice;
mod finding;
mod idle;
mod lateness;
mod look_ahead;
mod remainder;
mod waste;

pub use self::finding::Finding;
use self::remainder::Remainder;
use crate::capture::Capture;
use crate::floor::Timing;
use crate::parts::Part;

/// A loss under this share of the active time is what any run has, and is not worth a finding.
const NOTABLE_SHARE: f64 = 0.1;

pub fn find(capture: &Capture, timing: &Timing) -> Vec<Finding> {
    use Part::{ExtraTraffic, Faults, NoOverlap, OneWay, Pageable};
    let late: &[_] =
        if capture.manager.is_some() { &[Faults, NoOverlap, OneWay] } else { &[NoOverlap] };
    let (always, notable) = (f64::NEG_INFINITY, NOTABLE_SHARE * timing.active);
    // Each with the loss above which it is reported, and the parts that it accounts for.
    let candidates = [
        (lateness::prefetch_off(capture, timing), always, late),
        (lateness::page_faults(capture, timing), always, &[Faults]),
        (lateness::no_prefetch(capture, timing), notable, late),
        (waste::reloaded(capture, timing), notable, &[ExtraTraffic]),
        (waste::write_backs(capture, timing), notable, &[ExtraTraffic]),
        (waste::unused_prefetch(capture, timing), notable, &[ExtraTraffic]),
        (waste::exposed_buffer(capture, timing), notable, &[ExtraTraffic]),
        (waste::pageable_copies(capture, timing), notable, &[Pageable]),
        (waste::dead_values(capture, timing), notable, &[]),
        (idle::idle(capture), notable, &[]),
    ];
    let (mut findings, mut remainder) = (Vec::new(), Remainder::of(&timing.above));
    for (finding, least, parts) in candidates {
        match finding {
            Some(finding) if finding.lost_seconds > least => {
                remainder.account_for(finding.lost_seconds, parts);
                findings.push(finding);
            }
            Some(minor) => remainder.offer(minor, parts),
            None => {}
        }
    }
    findings.sort_by(|left, right| right.lost_seconds.total_cmp(&left.lost_seconds));
    findings.extend((remainder.seconds() > notable).then(|| remainder.finding(capture, timing)));
    findings
}
