//! What a report says to change.

use serde::Serialize;

/// Something that cost time, and its fix.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name for its kind: `prefetch-off`, `page-faults`, `no-prefetch`, `reloaded`,
    /// `write-backs`, `dead-values`, `unused-prefetch`, `exposed-buffer`, `pageable-copies`,
    /// `above-floor` or `idle`.
    pub id: &'static str,
    /// An estimate of what the fix saves.
    pub lost_seconds: f64,
    /// What happened.
    pub message: String,
    /// What to change.
    pub fix: String,
}
