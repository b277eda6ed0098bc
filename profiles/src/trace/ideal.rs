//! What the job would have moved, had the planner known its whole future.

use std::collections::BTreeSet;
use std::num::Saturating;
use std::path::Path;

use prefetch_core::Policy;
use prefetch_core::trace::Trace;
use serde_json::Value;

use super::line;
use crate::capture::Traffic;
use crate::error::Cause;

/// `None` if some launch does not fit the budget.
pub fn traffic(trace: &Trace, budget: u64) -> Option<Traffic> {
    let replay = trace.replay(budget.try_into().ok()?, Policy::Planned).ok()?;
    let (to_device, to_host) = (replay.to_device_bytes, replay.to_host_bytes);
    Some(Traffic { to_device: Saturating(to_device), to_host: Saturating(to_host) })
}

/// A replay has no pins, so this has every launch read each buffer that is exposed by then.
pub fn with_exposures(path: &Path) -> Result<Trace, Cause> {
    let (mut text, mut exposed) = (Vec::new(), BTreeSet::new());
    line::for_each(path, |mut line| {
        match (line["op"].as_str(), line["id"].as_u64()) {
            (Some("expose"), Some(id)) => _ = exposed.insert(id),
            (Some("free"), Some(id)) => _ = exposed.remove(&id),
            (Some("launch"), _) => {
                let read = line["read"].as_array().into_iter().flatten().cloned();
                line["read"] = read.chain(exposed.iter().copied().map(Value::from)).collect();
            }
            (Some("alloc"), _) => {}
            _ => return Ok(()),
        }
        serde_json::to_writer(&mut text, &line).map(|()| text.push(b'\n'))
    })?;
    Ok(Trace::read(&text[..])?)
}
