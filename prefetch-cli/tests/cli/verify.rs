//! `prefetch verify`: what it checks, and what it reports.

use serde_json::Value;

use crate::command::Prefetch;

fn names(report: &Value) -> Vec<&str> {
    let checks = report["checks"].as_array().unwrap();
    checks.iter().map(|check| check["name"].as_str().unwrap()).collect()
}

#[test]
fn only_spill_is_checked_whatever_the_environment_says() {
    let verify = Prefetch::simulated("verify").env("CUDF_SPILL_DEVICE_LIMIT", "1");
    let report = verify.env("PREFETCH_MEMORY", "managed").json();
    assert_eq!((&report["passed"], &report["modelled"]), (&true.into(), &true.into()));
    assert_eq!(report["settings"]["PREFETCH_MEMORY"], "managed");

    let names = names(&report);
    assert!(names.contains(&"spill, prefetching on, oversubscribed: speed"), "{names:?}");
    assert!(names.contains(&"spill, prefetching off: writes"), "{names:?}");
    assert!(!names.iter().any(|name| name.contains("managed")), "{names:?}");
}

#[test]
fn managed_memory_is_checked_as_well_after_a_warning() {
    let (report, notes) = Prefetch::simulated("verify --managed").exits_with(0);
    assert!(notes.starts_with("warning:") && notes.contains("others share"), "{notes}");
    for phrase in [
        concat!("prefetch ", env!("CARGO_PKG_VERSION")),
        "driver",
        "PREFETCH_ALLOW_MANAGED",
        "spill, prefetching on, fitting: answers",
        "managed, prefetching on, oversubscribed: answers",
        "managed, prefetching off, oversubscribed: answers",
        "modelled",
        "checks passed",
    ] {
        assert!(report.contains(phrase), "no {phrase:?} in: {report}");
    }
}

#[test]
fn any_ratio_passes_even_where_it_shrinks_the_card() {
    for ratio in ["1e-9", "2", "1e9"] {
        let verify = Prefetch::simulated(&format!("verify --managed --oversubscribe {ratio}"));
        assert_eq!(verify.json()["passed"], true, "{ratio}");
    }
}

#[test]
fn a_check_that_fails_is_reported_and_fails_the_command() {
    let folder = tempfile::tempdir().unwrap();
    let unwritable = folder.path().join("missing/trace.jsonl");
    let verify =
        Prefetch::simulated("verify --json").env("PREFETCH_TRACE", unwritable.to_str().unwrap());
    let (report, notes) = verify.exits_with(1);
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["passed"], false);
    assert_eq!(names(&report), ["link", "spill", "rules"]);
    assert!(notes.contains("1 of 3 checks failed"), "{notes}");
}

#[test]
fn a_ratio_that_is_not_positive_is_a_bad_flag() {
    Prefetch::simulated("verify --oversubscribe -1").assert_fails(2, &["above 0"]);
}
