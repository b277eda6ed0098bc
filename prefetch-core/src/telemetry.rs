//! Tells profilers and `tracing` subscribers what moves. With neither, nothing is formatted.

use std::fmt::Display;

use once_cell::sync::Lazy;

use crate::Bytes;

/// NVTX itself looks for its tool in these, and does nothing without one.
static IS_PROFILED: Lazy<bool> = Lazy::new(|| {
    ["NVTX_INJECTION64_PATH", "NVTX_INJECTION32_PATH"]
        .into_iter()
        .any(|variable| std::env::var_os(variable).is_some())
});

/// An NVTX range, which ends when this is dropped.
#[must_use]
pub struct Range {
    _range: Option<nvtx::RangeGuard>,
}

/// Reports an `activity`, such as a spill, on so many bytes of `subject`.
pub fn activity(activity: &'static str, subject: &dyn Display, bytes: usize) -> Range {
    tracing::debug!(target: "prefetch", %subject, bytes, "{activity}");
    let start = || {
        let text = format!("{activity} {subject} ({})", Bytes(bytes));
        nvtx::range!("{}", text.replace('\0', "\\0"))
    };
    Range { _range: IS_PROFILED.then(start) }
}
