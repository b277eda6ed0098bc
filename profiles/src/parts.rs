//! The parts of the time above the floor, by name.

use crate::AboveFloor;
use crate::text::time;

/// A part that is under this share of the time above the floor is not worth naming.
const NAMED_SHARE: f64 = 0.05;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    ExtraTraffic,
    Pageable,
    OneWay,
    Faults,
    NoOverlap,
    Codec,
    Waiting,
}

impl Part {
    pub fn describe(self) -> &'static str {
        match self {
            Self::ExtraTraffic => "traffic that the best plan avoids",
            Self::Pageable => "pageable copies",
            Self::OneWay => "the link's two directions taking turns",
            Self::Faults => "page faults",
            Self::NoOverlap => "kernels and copies taking turns",
            Self::Codec => "waits for the codec",
            Self::Waiting => "waits for data with the link idle",
        }
    }
}

impl AboveFloor {
    pub(crate) fn parts(&self) -> [(Part, f64); 7] {
        [
            (Part::ExtraTraffic, self.extra_traffic_seconds),
            (Part::Pageable, self.pageable_seconds),
            (Part::OneWay, self.one_way_seconds),
            (Part::Faults, self.fault_seconds),
            (Part::NoOverlap, self.no_overlap_seconds),
            (Part::Codec, self.codec_seconds),
            (Part::Waiting, self.waiting_seconds),
        ]
    }

    /// The larger parts, largest first, each as in "1.20ms to page faults".
    pub(crate) fn describe(&self) -> Vec<String> {
        let mut parts = self.parts();
        parts.sort_by(|left, right| right.1.total_cmp(&left.1));
        let least = (NAMED_SHARE * parts.iter().map(|part| part.1).sum::<f64>()).max(1e-9);
        let named = parts.into_iter().filter(|&(_, seconds)| seconds > least);
        named.map(|(part, seconds)| format!("{} to {}", time(seconds), part.describe())).collect()
    }
}
