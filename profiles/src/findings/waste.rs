//! Time on the link that need not have been spent.

use std::sync::Arc;

use super::Finding;
use crate::Run;
use crate::capture::{Books, Capture};
use crate::text::{foremost, name, size};

fn total(by_name: &[(Arc<str>, u64)]) -> u64 {
    by_name.iter().map(|(_, bytes)| *bytes).fold(0, u64::saturating_add)
}

fn names(by_name: &[(Arc<str>, u64)]) -> String {
    foremost(by_name.iter().map(|(name, bytes)| (&**name, *bytes as f64)))
}

fn link_seconds(bytes: u64, run: &Run) -> Option<f64> {
    Some(bytes as f64 / run.link_bytes_per_second?)
}

fn or_raise_budget(books: &Books) -> String {
    format!("With a budget of {}, nothing would spill.", size(books.resident_budget))
}

/// Data over the budget has to be reloaded, so only what is beyond the ideal counts.
pub fn reloaded(capture: &Capture, run: &Run) -> Option<Finding> {
    let books = capture.books.as_ref().filter(|books| !books.reloaded.is_empty())?;
    let beyond = capture.moved.both_ways() - books.ideal_as_exposed?.both_ways();
    let avoidable = beyond.0.saturating_sub(total(&books.unused)).saturating_sub(books.displaced);
    let advice = match &*books.policy {
        "lru" => "Use the `auto` policy: in a loop, `lru` evicts just what is needed next.",
        _ => "Declare the coming launches in a Plan, under the `planned` policy.",
    };
    Some(Finding {
        id: "reloaded",
        lost_seconds: link_seconds(avoidable, run)?,
        message: format!(
            "{} was evicted and soon loaded again, of {}. Better evictions would move {} less.",
            size(total(&books.reloaded)),
            names(&books.reloaded),
            size(avoidable)
        ),
        fix: format!("{advice} {}", or_raise_budget(books)),
    })
}

pub fn unused_prefetch(capture: &Capture, run: &Run) -> Option<Finding> {
    let unused = &capture.books.as_ref()?.unused;
    Some(Finding {
        id: "unused-prefetch",
        lost_seconds: link_seconds(total(unused), run)?,
        message: format!(
            "{} of {} was prefetched, and then evicted or freed before any launch used it.",
            size(total(unused)),
            names(unused)
        ),
        fix: "Call Manager::will_need closer to the use, or not at all, and keep a Plan to what \
              is launched. Make no column of data that only the host reads."
            .into(),
    })
}

pub fn exposed_buffer(capture: &Capture, run: &Run) -> Option<Finding> {
    let books = capture.books.as_ref()?;
    let largest = books.exposures.iter().max_by_key(|exposure| exposure.bytes)?;
    let all: Vec<_> = books.exposures.iter().map(|it| (it.name.clone(), it.bytes)).collect();
    let moved = books.ideal_as_exposed?.both_ways().min(capture.moved.both_ways());
    let extra = (moved - books.ideal?.both_ways()).0;
    Some(Finding {
        id: "exposed-buffer",
        lost_seconds: link_seconds(extra, run)?,
        message: format!(
            "{} of the {} budget could not spill, because {} was exposed. That moved {} more.",
            size(total(&all)),
            size(books.budget),
            names(&all),
            size(extra)
        ),
        fix: format!(
            "At {}, take a guard with `data_prefetch` in place of `expose`, or drop the column \
             sooner. {}",
            name(&largest.location),
            or_raise_budget(books)
        ),
    })
}

pub fn pageable_copies(capture: &Capture) -> Option<Finding> {
    let pageable = capture.transfers.iter().filter(|transfer| transfer.is_pageable);
    let bytes = pageable.map(|transfer| transfer.bytes).reduce(u64::saturating_add)?;
    let seconds = capture.link(|transfer| transfer.is_pageable).seconds();
    let pinned_seconds = capture.rate(|it| !it.is_pageable).map_or(0.0, |rate| bytes as f64 / rate);
    Some(Finding {
        id: "pageable-copies",
        lost_seconds: seconds - pinned_seconds,
        message: format!(
            "{} was copied from or to pageable memory, at {:.1} GB/s.",
            size(bytes),
            bytes as f64 / seconds / 1e9
        ),
        fix: "Copy through pinned memory (cudaHostAlloc, or pin_memory in PyTorch). If this \
              library's host tier could not be pinned, lower PREFETCH_HOST_LIMIT."
            .into(),
    })
}
