//! What the job would have moved, had the planner known its whole future.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::num::Saturating;

use prefetch_core::Policy;
use prefetch_core::trace::format::{Entry, Line};
use prefetch_core::trace::{Lines, Trace, TraceError};

use crate::capture::Traffic;

/// `None` if some launch does not fit the budget.
pub fn traffic(trace: &Trace, budget: u64) -> Option<Traffic> {
    let replay = trace.replay(budget.try_into().ok()?, Policy::Planned).ok()?;
    let (to_device, to_host) = (replay.to_device_bytes, replay.to_host_bytes);
    Some(Traffic { to_device: Saturating(to_device), to_host: Saturating(to_host) })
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
