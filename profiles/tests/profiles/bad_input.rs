//! Each message names the file and the cause.

use prefetch_profiles::Report;

use crate::export::{Export, PINNED_IN};
use crate::report_on;

const ALLOC: &str = "{\"op\":\"alloc\",\"id\":1,\"bytes\":8}\n";

#[track_caller]
fn assert_refused(name: &str, contents: impl AsRef<[u8]>, cause: &str) {
    let message = report_on(name, contents).unwrap_err().to_string();
    assert!(message.contains(name) && message.contains(cause), "{message}");
}

fn changed(sql: &str) -> Vec<u8> {
    let export = Export::new();
    export.kernel("sum", 0, 10);
    export.run(sql, []);
    export.bytes()
}

#[test]
fn other_files_are_refused_for_what_they_are() {
    assert_refused("a.db", changed("ALTER TABLE StringIds RENAME TO Songs"), "no nsys export");
    assert_refused("a.sqlite", Export::new().bytes(), "no CUDA kernels or copies");
    let renamed = changed("ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL RENAME shortName TO other");
    assert_refused("a.sqlite", renamed, "shortName");
    assert_refused("a.png", b"\x89PNG\r\n", "not a trace");
    assert_refused("a.qdstrm", b"\x01", "--import");
    assert_refused("a.jsonl", "", "PREFETCH_TRACE");
    assert_refused("a.jsonl", r#"{"op":"trace","version":2}"#, "version 2");
    assert_refused("a.jsonl", format!("{ALLOC}{{\"op\":\"load\",\"id\":1}}\n"), "line 2");
    assert!(Report::open("/").unwrap_err().to_string().contains("not a regular file"));
    assert!(Report::open("missing").unwrap_err().to_string().starts_with("missing: "));
}

#[test]
fn a_database_that_is_cut_anywhere_or_damaged_is_refused() {
    let mut whole = changed("UPDATE StringIds SET value = 'sum'");
    for length in [0, 16, 50, 100, 4096, whole.len() - 1] {
        assert_refused("a.sqlite", &whole[..length], "cut short");
    }
    whole[4096..].fill(0xAB);
    assert_refused("a.sqlite", whole, "damaged");
}

#[test]
fn a_trace_that_is_cut_short_or_has_no_times_is_reported_on_with_a_note() {
    let text = format!("{ALLOC}{{\"op\":\"launch\",\"site\":\"a\",\"read\":[1]}}\n{{\"op\":\"fr");
    let report = report_on("a.jsonl", text).unwrap();
    assert!(report.notes[0].contains("cut short") && report.notes[1].contains("no moves or times"));
    assert_eq!((report.sites[0].launches, report.findings.len()), (1, 0));
    assert!(!report.to_html().contains("<svg"));
}

#[test]
fn absurd_numbers_do_not_overflow() {
    let export = Export::new();
    (0..3).for_each(|_| export.copy(PINNED_IN, i64::MAX, i64::MIN / 1000, i64::MAX / 1000));
    export.kernel("backwards", 10, 0);
    let report = export.report();
    assert_eq!((report.run.to_device_bytes, report.run.kernel_seconds), (u64::MAX, 0.0));
    assert!(report.to_html().contains("<svg"));
}
