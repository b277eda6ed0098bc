//! What the job would have moved under another policy, or with a fix.

use std::collections::{BTreeSet, HashMap};
use std::io::BufRead;
use std::num::Saturating;

use prefetch_core::Policy;
use prefetch_core::trace::format::{Entry, Line, Moved};
use prefetch_core::trace::{Lines, Trace, TraceError};

use crate::capture::{Replayed, Traffic};

/// `None` if some launch does not fit the budget.
pub fn run(trace: &Trace, budget: u64, policy: Policy) -> Option<Replayed> {
    let replay = trace.replay(budget.try_into().ok()?, policy).ok()?;
    let [to_device, to_host] = [replay.to_device_bytes, replay.to_host_bytes].map(Saturating);
    Some(Replayed { traffic: Traffic { to_device, to_host }, missed: replay.missed_bytes })
}

/// Has some values discarded after each of the lines with these numbers.
pub fn with_discards(
    lines: Lines<impl BufRead>,
    mut after_line: HashMap<u64, Vec<Moved>>,
) -> Result<Trace, TraceError> {
    Trace::from_lines(lines.flat_map(|line| {
        let number = line.as_ref().map_or(0, |(number, _)| *number);
        let discards = after_line.remove(&number).into_iter().flatten();
        [line].into_iter().chain(discards.map(move |values| Ok((number, Line::Discard(values)))))
    }))
}

/// A replay has no pins, so this has every launch read each buffer that is exposed by then.
pub fn with_exposures(lines: Lines<impl BufRead>) -> Result<Trace, TraceError> {
    let mut exposed = BTreeSet::new();
    Trace::from_lines(lines.map(|line| {
        let (number, mut line) = line?;
        match &mut line {
            Line::Expose { id, .. } => _ = exposed.insert(*id),
            Line::Free { id } => _ = exposed.remove(id),
            Line::Launch(launch) => launch.read.extend(exposed.iter().copied().map(Entry::Whole)),
            _ => {}
        }
        Ok((number, line))
    }))
}
