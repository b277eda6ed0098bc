//! The floor, and the account of the time above it.

use prefetch_core::{Compression, Policy, Switch};
use prefetch_profiles::Report;

use crate::bare::Program;
use crate::export::{Export, PINNED_IN, PINNED_OUT};
use crate::stencil::{self, OldValues};
use crate::{assert_near, finding, ids};

const US: f64 = 1e-6;

/// Ten copies each way of 5 MB, which take 100 µs alone. Those after the first two run in pairs
/// if `paired` says how long a pair takes.
fn copies(paired: Option<i64>) -> Report {
    let export = Export::new();
    let mut now = 0;
    for index in 0..10 {
        let (delay, length) = paired.filter(|_| index >= 2).map_or((100, 100), |it| (0, it));
        export.copy(PINNED_IN, 5_000_000, now, now + length);
        export.copy(PINNED_OUT, 5_000_000, now + delay, now + delay + length);
        now += delay + length;
    }
    export.report()
}

#[test]
fn the_rate_both_ways_is_measured_where_the_directions_met() {
    for pair in [100, 140, 190] {
        let report = copies(Some(pair));
        assert_near(report.run.both_ways_bytes_per_second.unwrap(), 10e6 / (pair as f64 * US));
        assert_near(report.run.floor_seconds, 10.0 * pair as f64 * US);
        assert!(report.notes.is_empty(), "{:?}", report.notes);
    }
}

#[test]
fn directions_that_never_met_are_taken_to_share_as_an_h100s_do_and_a_note_says_so() {
    let report = copies(None);
    assert_near(report.run.floor_seconds, 100e6 / 62.5e9);
    assert_near(report.run.above_floor.one_way_seconds, 400.0 * US);
    assert!(report.notes[0].contains("1.25 times"), "{:?}", report.notes);
    let message = &finding(&report, "above-floor").message;
    assert!(message.contains("400.00µs to the link's two directions taking turns"), "{message}");
}

#[test]
fn a_program_that_keeps_both_directions_busy_is_at_its_floor() {
    let report =
        Program { launches: 1, downloads: true, streams: [0, 1, 2], is_pageable: false }.report();
    let rate = report.run.both_ways_bytes_per_second.unwrap();
    assert!((rate / 52.5e9 - 1.0).abs() < 0.02, "{rate}");
    assert!(report.run.active_seconds < 1.1 * report.run.floor_seconds, "{:?}", report.run);
    assert_eq!(ids(&report), [""; 0]);
}

#[test]
fn a_stencils_floor_counts_its_write_backs_and_the_time_above_it_is_accounted_for() {
    for (policy, switch, compression) in [
        (Policy::Auto, Switch::default(), Compression::Auto),
        (Policy::Auto, Switch::OFF, Compression::Off),
        (Policy::Lru, Switch::default(), Compression::Off),
    ] {
        let report = stencil::run(
            |it| it.policy(policy).switch(switch).compression(compression),
            8,
            OldValues::Kept,
        );
        let run = &report.run;
        // The model's link carries 42 GB/s one way and 52.5 both ways, however it divides that.
        let for_all_moved = (run.to_device_bytes + run.to_host_bytes) as f64 / 52.5e9;
        let floor = run.floor_seconds + run.above_floor.extra_traffic_seconds;
        assert!((0.98..1.1).contains(&(floor / for_all_moved)), "{run:?}");
        assert!(run.to_host_bytes > run.to_device_bytes / 2 && !report.findings.is_empty());
    }
}

/// Kernels and copies at random, each kind in its own lane.
#[test]
fn any_run_far_above_its_floor_gets_a_finding_and_none_promises_to_go_below_it() {
    let mut far = 0;
    for seed in 0..60 {
        let (export, mut rng) = (Export::new(), fastrand::Rng::with_seed(seed));
        for kind in [None, Some(PINNED_IN), Some(PINNED_OUT)] {
            let (mut now, longest, pause) = (0, rng.i64(20..300), rng.i64(1..300));
            while now < 3000 {
                let (start, length) = (now + rng.i64(0..pause), rng.i64(10..longest));
                now = start + length;
                match kind {
                    Some(kind) => export.copy(kind, length * rng.i64(30_000..50_000), start, now),
                    None => _ = export.kernel("sum", start, now),
                }
            }
        }
        let Report { run, findings, .. } = export.report();
        let (above, parts) = (
            run.active_seconds - run.floor_seconds,
            serde_json::to_value(run.above_floor).unwrap(),
        );
        let parts =
            Vec::from_iter(parts.as_object().unwrap().values().map(|it| it.as_f64().unwrap()));
        assert!(parts.iter().all(|&part| part >= 0.0), "{run:?}");
        assert!((parts.iter().sum::<f64>() - above).abs() < 1e-12, "{run:?}");

        let losses = || findings.iter().filter(|it| it.id != "idle").map(|it| it.lost_seconds);
        assert!(losses().sum::<f64>() <= above + 1e-12, "{findings:?} for {run:?}");
        if run.active_seconds > 1.12 * run.floor_seconds {
            assert!(losses().count() > 0, "{run:?}");
            far += 1;
        }
    }
    assert!((10..60).contains(&far), "{far}");
}
