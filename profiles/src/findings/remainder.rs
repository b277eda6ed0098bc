//! The time above the floor that no other finding accounts for.

use super::finding::Finding;
use super::{advice, look_ahead};
use crate::AboveFloor;
use crate::capture::{Capture, ManagerFacts};
use crate::floor::Timing;
use crate::parts::Part;
use crate::text::time;
use crate::time::sum;

pub struct Remainder {
    parts: [(Part, f64); 7],
    /// The findings that are too small to be reported by themselves, and the parts that each is of.
    minor: Vec<(Finding, &'static [Part])>,
}

impl Remainder {
    pub fn of(above: &AboveFloor) -> Self {
        Self { parts: above.parts(), minor: Vec::new() }
    }

    /// Takes `seconds` from `parts`, in their order.
    pub fn account_for(&mut self, mut seconds: f64, parts: &[Part]) {
        for part in parts {
            for (_, left) in self.parts.iter_mut().filter(|(it, _)| it == part) {
                let taken = seconds.min(*left);
                (seconds, *left) = (seconds - taken, *left - taken);
            }
        }
    }

    pub fn offer(&mut self, minor: Finding, parts: &'static [Part]) {
        self.minor.push((minor, parts));
    }

    pub fn seconds(&self) -> f64 {
        sum(self.parts.map(|(_, seconds)| seconds))
    }

    /// Its message has all of the parts. Its fix is for the largest that is left.
    pub fn finding(&self, capture: &Capture, timing: &Timing) -> Finding {
        let (lost_seconds, fix) = self.fix(capture, timing);
        let message = format!(
            "The run took {} more than its floor of {}: {}.",
            time(timing.active - timing.floor),
            time(timing.floor),
            timing.above.describe().join(", ")
        );
        Finding { id: "above-floor", lost_seconds, message, fix }
    }

    /// What to change, and how much of the remainder that saves.
    fn fix(&self, capture: &Capture, timing: &Timing) -> (f64, String) {
        let largest = self.parts.into_iter().max_by(|left, right| left.1.total_cmp(&right.1));
        let (part, seconds) = largest.expect("there are parts");
        let minor = self.minor.iter().filter(|(_, parts)| parts.contains(&part)).map(|it| &it.0);
        let best = minor.max_by(|left, right| left.lost_seconds.total_cmp(&right.lost_seconds));
        if let Some(best) = best.filter(|best| best.lost_seconds > seconds / 2.0) {
            return (best.lost_seconds, format!("{} {}", best.message, best.fix));
        }
        let manager = capture.manager.as_ref();
        if let Some((manager, budget)) = manager.zip(manager.and_then(advice::raise_budget)) {
            let other = within_budget(part, capture, manager, timing);
            return (self.seconds(), advice::sentences(&budget, [other]));
        }
        let fix = match part {
            Part::ExtraTraffic => {
                "Make no column of data that no launch reads, and spill none by hand."
            }
            Part::Pageable => advice::PIN,
            Part::Faults => advice::PREFETCH,
            Part::OneWay => {
                "Copy to the host on a stream of its own, beside the next copy to the device. If this \
                 library makes the copies, report on a trace (PREFETCH_TRACE) instead."
            }
            Part::Codec => {
                "Raise the budget, so that less is checked, compressed and decompressed. A trace \
                 (PREFETCH_TRACE) says at which one that stops."
            }
            Part::NoOverlap | Part::Waiting => {
                "Work in chunks, and copy each on another stream while kernels run on the one before."
            }
        };
        (seconds, fix.into())
    }
}

/// What may help if the budget cannot be raised.
fn within_budget(
    part: Part,
    capture: &Capture,
    manager: &ManagerFacts,
    timing: &Timing,
) -> Option<String> {
    match part {
        Part::Codec => Some(decompress_less(manager, timing)),
        Part::Waiting => advice::raise_host_limit(capture).or_else(|| {
            Some("At this budget, try larger chunks: the host was late with the moves.".into())
        }),
        Part::NoOverlap | Part::OneWay | Part::ExtraTraffic => (look_ahead::depth(capture) == 1).then(|| {
            "At this budget, try smaller chunks: look-ahead has room for only one launch's loads."
                .into()
        }),
        Part::Pageable => Some(advice::PIN.into()),
        Part::Faults => None,
    }
}

/// Compression is worth its waits unless kernels would hide the raw traffic.
fn decompress_less(manager: &ManagerFacts, timing: &Timing) -> String {
    let raw = manager.ideal_uncompressed.map_or(f64::INFINITY, |raw| timing.floor_for(raw));
    if raw < timing.floor + timing.above.codec_seconds / 2.0 {
        "At this budget, try PREFETCH_COMPRESSION=off: the kernels would hide the raw traffic."
            .into()
    } else {
        format!("At this budget, leave compression on: the floor without it is {}.", time(raw))
    }
}
