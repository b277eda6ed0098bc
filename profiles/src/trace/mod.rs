//! Reads a manager's own trace.

mod dead;
mod faults;
mod moves;
mod reader;
mod replays;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use prefetch_core::Policy;
use prefetch_core::trace::{Lines, Trace};

use self::dead::DeadValues;
use self::reader::Reader;
use crate::capture::{Arrival, Capture, Overwritten};
use crate::error::Cause;

pub fn read(path: &Path) -> Result<Capture, Cause> {
    let open = || File::open(path).map(|file| Lines::new(BufReader::new(file)));
    let (trace, mut lines) = (Trace::from_lines(open()?)?, open()?);
    let (mut reader, mut dead) = (Reader::default(), DeadValues::default());
    for line in &mut lines {
        let (number, line) = line?;
        dead.take(number, &line);
        reader.take(line);
    }
    let (buffers, sites) = reader.name_all(&dead.found);
    let mut capture = reader.finish(lines.is_cut_short());
    let Some(manager) = &mut capture.manager else { return Ok(capture) };

    let (budget, policy) = (manager.budget, manager.policy.parse().unwrap_or(Policy::Auto));
    let traffic = |trace: &Trace, policy| Some(replays::run(trace, budget, policy)?.traffic);
    let exposed = match manager.exposures[..] {
        [] => None,
        _ => Some(replays::with_exposures(open()?)?),
    };
    let planned = replays::run(&trace, budget, Policy::Planned);
    manager.ideal = planned.map(|planned| planned.traffic);
    manager.missed_by_plan = planned.map_or(0, |planned| planned.missed);
    manager.ideal_as_exposed =
        exposed.as_ref().map_or(manager.ideal, |exposed| traffic(exposed, Policy::Planned));
    let exposed = exposed.as_ref().unwrap_or(&trace);
    if policy == Policy::Lru {
        manager.under_auto = traffic(exposed, Policy::Auto);
    }
    if capture.launches.iter().any(|launch| launch.arrival == Arrival::Unhinted) {
        manager.hinted = replays::run(exposed, budget, policy);
    }
    if !buffers.is_empty() && manager.resident_budget > budget {
        let marked = replays::with_discards(open()?, dead.after_line)?;
        let both = traffic(&trace, policy).zip(traffic(&marked, policy));
        manager.dead = both.map(|(replay_as_is, replay_marked)| Overwritten {
            buffers,
            sites,
            written_back: dead.written_back.0,
            replay_as_is,
            replay_marked,
        });
    }
    if manager.compressed[0] > 0 || manager.spilled_compressed[0] > 0 {
        manager.ideal_uncompressed = traffic(&trace.without_compression(), Policy::Planned);
    }
    Ok(capture)
}
