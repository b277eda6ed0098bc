//! Sentences that the fixes of several findings share.

use crate::capture::{Capture, ManagerFacts};
use crate::text::{size, size_at_least};

pub const PIN: &str = "Make the data in pinned memory (cudaHostAlloc, or pin_memory in PyTorch), and \
    copy from there. If this library's host tier could not be pinned, lower PREFETCH_HOST_LIMIT.";

pub const PREFETCH: &str = "Prefetch what the kernel uses: put #[prefetch] on its launch site and \
    leave CUDF_PREFETCH on, or call cudaMemPrefetchAsync on its stream.";

pub fn plan(manager: &ManagerFacts) -> &'static str {
    match &*manager.policy {
        "planned" => "Declare every coming launch in the Plan, in its true order.",
        _ => "Declare the coming launches in a Plan, under the `planned` policy.",
    }
}

/// `None` if the budget is enough.
pub fn raise_budget(manager: &ManagerFacts) -> Option<String> {
    let enough = size_at_least(manager.resident_budget);
    (manager.resident_budget > manager.budget)
        .then(|| format!("With a budget of {enough}, nothing would spill."))
}

/// `None` if nothing came from the disk.
pub fn raise_host_limit(capture: &Capture) -> Option<String> {
    let read = capture.manager.as_ref().map(|manager| manager.from_disk).filter(|&it| it > 0)?;
    let held = capture.peaks[1..].iter().flatten().copied().fold(0, u64::saturating_add);
    let (read, held) = (size(read), size_at_least(held));
    Some(format!("{read} came from the disk, so raise PREFETCH_HOST_LIMIT above {held}."))
}

pub fn load_earlier(capture: &Capture) -> String {
    let Some(manager) = &capture.manager else {
        return "Load the next launch's data during this one: call Manager::will_need, or declare a \
                Plan under the `planned` policy, and leave CUDF_PREFETCH on. Without this library, \
                copy on a second stream."
            .into();
    };
    let hint = "Or call Manager::will_need for the next launch's data during this one.";
    sentences(
        &format!("{} {hint}", plan(manager)),
        [raise_host_limit(capture), raise_budget(manager)],
    )
}

pub fn sentences(first: &str, rest: impl IntoIterator<Item = Option<String>>) -> String {
    rest.into_iter().flatten().fold(first.into(), |text, next| format!("{text} {next}"))
}
