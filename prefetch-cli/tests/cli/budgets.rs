//! How the budget is chosen, and what moves under it.

use crate::command::{Prefetch, number, per_pass};

const MIB: u64 = 1 << 20;

fn small(flags: &str) -> Prefetch {
    Prefetch::simulated(&format!("run q1 --scale 0.02 {flags}"))
}

#[test]
fn managed_data_that_fits_faults_only_with_prefetching_off() {
    for query in ["q1", "q6"] {
        let faulted = |switch| {
            let words = format!("run {query} --scale 0.1 --memory managed --budget 64MiB");
            let report = Prefetch::simulated(&words).env("CUDF_PREFETCH", switch).json();
            per_pass(&report, "faulted_bytes")
        };
        assert_eq!(faulted("on"), [0, 0, 0]);
        assert!(faulted("off")[0] > 0);
    }
}

#[test]
fn spill_moves_nothing_in_later_passes_when_the_data_fits() {
    let report = small("--oversubscribe 0.9").json();
    assert_eq!(per_pass(&report, "to_device_bytes")[1..], [0, 0]);
    assert_eq!(per_pass(&report, "to_host_bytes"), [0, 0, 0]);
}

#[test]
fn every_memory_and_policy_gives_the_same_answer_in_one_mebibyte() {
    let expected = &small("--memory device").json()["result"];
    for memory in ["spill", "managed"] {
        for policy in ["auto", "lru", "planned"] {
            let report =
                small(&format!("--budget 1MiB --memory {memory} --policy {policy}")).json();
            assert_eq!(&report["result"], expected, "{memory}, {policy}");
            assert!(number(&report, "peak_device_bytes") <= MIB, "{report}");
        }
    }
}

#[test]
fn a_flag_wins_over_the_environment_which_wins_over_the_default_ratio() {
    let budget =
        |flags| number(&small(flags).env("CUDF_SPILL_DEVICE_LIMIT", "3MiB").json(), "budget_bytes");
    let data = number(&small("").json(), "data_bytes");
    assert_eq!(budget(""), 3 * MIB);
    assert_eq!(budget("--budget 2m"), 2 * MIB);
    assert_eq!(budget("--budget 25%"), 4096 * MIB);
    assert_eq!(budget("--oversubscribe 2"), data / 2);

    assert_eq!(small("").env("CUDF_SPILL", "off").json()["memory"], "device");
    assert_eq!(small("").env("PREFETCH_MEMORY", "managed").json()["memory"], "managed");
    assert_eq!(small("--memory spill").env("PREFETCH_MEMORY", "device").json()["memory"], "spill");
}

#[test]
fn a_ratio_gives_at_least_one_launch_and_at_most_the_card() {
    let (least, most) = (small("--oversubscribe 1e9").json(), small("--oversubscribe 1e-9").json());
    assert_eq!(least["result"], most["result"]);
    assert!(number(&least, "budget_bytes") < MIB);
    assert!((8192 * MIB..=16_384 * MIB).contains(&number(&most, "budget_bytes")));
}

#[test]
fn the_smallest_scale_runs() {
    let report = Prefetch::simulated("run q1 --scale 0.0001").json();
    assert_eq!(number(&report, "data_bytes"), 38 * number(&report, "rows"));
    assert_eq!(report["result"][0]["l_returnflag"], "A");
}

#[test]
fn statistics_go_to_standard_error_when_they_are_asked_for() {
    assert!(!small("").exits_with(0).1.contains("host to device"));
    assert!(small("").env("CUDF_SPILL_STATS", "1").exits_with(0).1.contains("host to device"));
}

#[test]
fn data_that_outgrows_all_three_limits_is_refused_with_them() {
    let command = small("--budget 1MiB").env("PREFETCH_HOST_LIMIT", "1MiB");
    let command = command.env("PREFETCH_DISK_LIMIT", "1MiB");
    command.assert_fails(1, &["1.0 MiB limit", "PREFETCH_DISK_LIMIT", "PREFETCH_HOST_LIMIT"]);
}
