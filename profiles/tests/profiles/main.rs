//! Reports on simulated runs, whose times are modelled, on real captures, and on databases with
//! nsys's schema.

mod bad_input;
mod captures;
mod export;
mod job;
mod nsys;
mod page;
mod planted;
mod totals;

use prefetch_profiles::{Error, Report};

fn report_on(name: &str, contents: impl AsRef<[u8]>) -> Result<Report, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    Report::open(folder.path().join(name))
}

fn ids(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.id).collect()
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-3 * expected.abs(), "{actual} is not {expected}");
}
