//! Time on the link that need not have been spent.

use std::num::Saturating;
use std::sync::Arc;

use super::advice;
use super::finding::Finding;
use crate::capture::{Capture, ManagerFacts, Total, Traffic};
use crate::floor::Timing;
use crate::text::{name, size, top_names};

fn total(by_name: &[(Arc<str>, u64)]) -> Total {
    by_name.iter().fold(Total::default(), |total, (_, bytes)| total + Saturating(*bytes))
}

fn names(by_name: &[(Arc<str>, u64)]) -> String {
    top_names(by_name.iter().map(|(name, bytes)| (&**name, *bytes as f64)))
}

/// What went to the host beyond the ideal, and beyond one write-back for each reload.
fn needless_writes(capture: &Capture, manager: &ManagerFacts) -> Option<Total> {
    Some(capture.moved.to_host - manager.ideal_as_exposed?.to_host - total(&manager.reloaded))
}

/// Data over the budget has to be reloaded, so only what a better policy would not move counts.
pub fn reloaded(capture: &Capture, timing: &Timing) -> Option<Finding> {
    let manager = capture.manager.as_ref().filter(|manager| !manager.reloaded.is_empty())?;
    let other_causes = Traffic {
        to_device: total(&manager.unused) + Saturating(manager.displaced),
        to_host: needless_writes(capture, manager)?,
    };
    let avoided = |better: Traffic| capture.moved - other_causes - better;
    let gain = |better| timing.gain_from(capture.moved - avoided(better));
    // `auto` asks for no change to the program, so it is the fix if it does most of the good.
    let ideal = manager.ideal_as_exposed?;
    let (better, advice) = match manager.under_auto.filter(|&auto| gain(auto) > gain(ideal) / 2.0) {
        Some(auto) => {
            (auto, "Use the `auto` policy: in a loop, `lru` evicts just what is needed next.")
        }
        None => (ideal, advice::plan(manager)),
    };
    Some(Finding {
        id: "reloaded",
        lost_seconds: gain(better),
        message: format!(
            "{} was evicted and soon loaded again, of {}. Better evictions would move {} less.",
            size(total(&manager.reloaded).0),
            names(&manager.reloaded),
            size(avoided(better).both_ways().0)
        ),
        fix: advice::sentences(advice, [advice::raise_budget(manager)]),
    })
}

pub fn write_backs(capture: &Capture, timing: &Timing) -> Option<Finding> {
    let manager = capture.manager.as_ref()?;
    let needless = Traffic { to_host: needless_writes(capture, manager)?, ..Traffic::default() };
    let full_tier = match manager.to_disk {
        0 => "",
        _ => " Raise PREFETCH_HOST_LIMIT too: a full host tier drops its copies of resident data.",
    };
    Some(Finding {
        id: "write-backs",
        lost_seconds: timing.gain_from(capture.moved - needless),
        message: format!(
            "{} was written back to the host, which is {} more than the budget called for.",
            size(capture.moved.to_host.0),
            size(needless.to_host.0)
        ),
        fix: format!(
            "Leave PREFETCH_WRITE_BACK at `optimistic`, spill nothing by hand, and drop or \
             `discard` a column once its values are no longer needed.{full_tier}"
        ),
    })
}

/// Dead values also take room from live ones, so a replay without them gives the gain.
pub fn dead_values(capture: &Capture, timing: &Timing) -> Option<Finding> {
    let manager = capture.manager.as_ref()?;
    let dead = manager.dead.as_ref()?;
    let avoided = (dead.replay_as_is - dead.replay_marked).least(capture.moved);
    let written_back = match dead.written_back {
        0 => String::new(),
        bytes => format!(" {} of it was written back.", size(bytes)),
    };
    Some(Finding {
        id: "dead-values",
        lost_seconds: timing.gain_from(capture.moved - avoided),
        message: format!(
            "{} of {} was kept after its last use, only to be overwritten.{written_back} Without \
             those dead values, the run would move {} less.",
            size(total(&dead.buffers).0),
            names(&dead.buffers),
            size(avoided.both_ways().0)
        ),
        fix: format!(
            "In {}, pass `view.last_use()` for values that nothing reads afterwards, not even the \
             host. Or `discard` them after the launch.",
            names(&dead.sites)
        ),
    })
}

pub fn unused_prefetch(capture: &Capture, timing: &Timing) -> Option<Finding> {
    let manager = capture.manager.as_ref()?;
    let (unused, beyond) = (&manager.unused, capture.moved - manager.ideal.unwrap_or_default());
    let in_vain = Traffic { to_device: total(unused), ..Traffic::default() }.least(beyond);
    Some(Finding {
        id: "unused-prefetch",
        lost_seconds: timing.gain_from(capture.moved - in_vain),
        message: format!(
            "{} of {} was prefetched, and then evicted or freed before any launch used it.",
            size(total(unused).0),
            names(unused)
        ),
        fix: "Call Manager::will_need closer to the use, or not at all, and keep a Plan to what \
              is launched. Make no column of data that only the host reads."
            .into(),
    })
}

pub fn exposed_buffer(capture: &Capture, timing: &Timing) -> Option<Finding> {
    let manager = capture.manager.as_ref()?;
    let largest = manager.exposures.iter().max_by_key(|exposure| exposure.bytes)?;
    let all: Vec<_> = manager.exposures.iter().map(|it| (it.name.clone(), it.bytes)).collect();
    let extra = manager.ideal_as_exposed?.least(capture.moved) - manager.ideal?;
    let guard = format!(
        "At {}, take a guard with `data_prefetch` in place of `expose`, or drop the column sooner.",
        name(&largest.location)
    );
    Some(Finding {
        id: "exposed-buffer",
        lost_seconds: timing.gain_from(capture.moved - extra),
        message: format!(
            "{} of the {} budget could not spill, because {} was exposed. That moved {} more.",
            size(total(&all).0),
            size(manager.budget),
            names(&all),
            size(extra.both_ways().0)
        ),
        fix: advice::sentences(&guard, [advice::raise_budget(manager)]),
    })
}

pub fn pageable_copies(capture: &Capture, timing: &Timing) -> Option<Finding> {
    let pageable = capture.transfers.iter().filter(|transfer| transfer.is_pageable);
    let bytes = pageable.map(|transfer| transfer.bytes).reduce(u64::saturating_add)?;
    let seconds = capture.link(|transfer| transfer.is_pageable).seconds();
    Some(Finding {
        id: "pageable-copies",
        lost_seconds: timing.gain_from_pinning(),
        message: format!(
            "{} was copied from or to pageable memory, at {:.1} GB/s.",
            size(bytes),
            bytes as f64 / seconds / 1e9
        ),
        fix: advice::PIN.into(),
    })
}
