//! Reports on simulated runs, whose times are modelled, on real captures, and on databases with
//! nsys's schema.

mod bad_input;
mod bare;
mod captures;
mod estimates;
mod export;
mod floor;
mod job;
mod nsys;
mod page;
mod planted;
mod stencil;
mod totals;

use prefetch_profiles::{Error, Finding, Report};

fn report_on(name: &str, contents: impl AsRef<[u8]>) -> Result<Report, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    Report::open(folder.path().join(name))
}

fn ids(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.id).collect()
}

#[track_caller]
fn finding<'a>(report: &'a Report, id: &str) -> &'a Finding {
    let found = report.findings.iter().find(|finding| finding.id == id);
    found.unwrap_or_else(|| panic!("no {id} in {:?} for {:?}", report.findings, report.run))
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-3 * expected.abs(), "{actual} is not {expected}");
}
