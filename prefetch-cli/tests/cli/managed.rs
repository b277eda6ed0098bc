//! What managed memory moves and faults, by the simulator's counters.

use prefetch_core::{Device, Manager, Memory, Switch};
use prefetch_sim::Simulator;
use prefetch_workloads::tpch::{Query, Source};

use crate::command::{Prefetch, number, per_pass};
use crate::rows::{columns, expected_q1, random_rows, write};

const RATIOS: [f64; 2] = [1.3, 1.5];

fn q1(ratio: f64, switch: &str) -> serde_json::Value {
    let words = format!("run q1 --memory managed --oversubscribe {ratio} --passes 4");
    Prefetch::simulated(&words).env("CUDF_PREFETCH", switch).json()
}

#[test]
fn later_passes_fault_nothing_and_load_little_more_than_what_does_not_fit() {
    for ratio in RATIOS {
        let report = q1(ratio, "on");
        let excess = number(&report, "data_bytes") - number(&report, "budget_bytes");
        assert_eq!(per_pass(&report, "faulted_bytes")[1..], [0; 3], "{report}");
        for &loaded in &per_pass(&report, "to_device_bytes")[1..] {
            assert!((excess..=excess + excess / 4).contains(&loaded), "{report}");
        }
    }
}

#[test]
fn with_prefetching_off_every_pass_faults_all_of_the_data() {
    for ratio in RATIOS {
        let report = q1(ratio, "off");
        for faulted in per_pass(&report, "faulted_bytes") {
            assert!(faulted >= number(&report, "data_bytes"), "{report}");
        }
    }
}

#[test]
fn a_parquet_load_that_prefetches_on_allocation_leaves_nothing_to_fault() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), random_rows(40_000));
    write(&folder.path().join("lineitem.parquet"), columns(&rows));
    let faulted = |switch| {
        let run = Prefetch::simulated("run q1 --memory managed --budget 64MiB --passes 1");
        let report = run.input(folder.path()).env("CUDF_PREFETCH", switch).json();
        assert_eq!(report["result"], expected_q1(&rows));
        per_pass(&report, "faulted_bytes")[0]
    };
    assert_eq!(faulted("allocate"), 0);
    assert!(faulted("off") > 0);
}

#[test]
fn with_no_planner_a_later_pass_faults_nothing_but_loads_all_of_the_data() {
    let source = Source::generated(1.0, Query::Q1).unwrap();
    let data = source.data_bytes();
    let simulator = Simulator::new().unwrap();
    prefetch_kernels::register(&simulator);
    let context = simulator.context();
    assert!(Device::query(&context).unwrap().simulated);

    // The planner sees no reason to evict, and the budget is still tight enough for short chunks.
    let builder = Manager::builder(&context).budget(data + data / 50);
    let manager = builder.memory(Memory::Managed).switch(Switch::default()).build().unwrap();
    let stream = context.new_stream().unwrap();
    let lineitem = source.load(&manager, &stream, |_| ()).unwrap();
    let mut q1 = lineitem.prepare(Query::Q1, &manager, &stream).unwrap();

    for ratio in RATIOS {
        simulator.set_capacity((data as f64 / ratio) as usize);
        q1.run(&stream).unwrap();
        let before = simulator.counters().to_device_bytes();
        simulator.assert_prefetched(|| q1.run(&stream)).unwrap();
        let loaded = simulator.counters().to_device_bytes() - before;
        println!("at {ratio} times the card, a later pass loads {loaded} bytes");
        assert!(loaded >= data as u64);
    }
}

#[test]
fn the_key_debug_logs_each_prefetch_with_its_site() {
    let run = |keys| {
        Prefetch::simulated("run q6 --scale 0.01 --memory managed").env("CUDF_PREFETCH", keys)
    };
    let (_, log) = run("debug").exits_with(0);
    assert!(
        log.lines()
            .any(|line| line.contains("`scan_q6` prefetches") && line.ends_with("of `l_shipdate`")),
        "{log}"
    );
    assert_eq!(run("on").exits_with(0).1, "");
}

#[test]
fn the_key_debug_tells_what_spilling_does_with_prefetching_on_and_off() {
    let log = |keys| {
        let command = "run q6 --scale 0.1 --oversubscribe 2 --passes 3 --compression off";
        Prefetch::simulated(command).env("CUDF_PREFETCH", keys).exits_with(0).1
    };
    let has = |log: &str, verb: &str, end: &str| {
        let start = format!("prefetch: `scan_q6` {verb} ");
        log.lines().any(|line| line.starts_with(&start) && line.ends_with(end))
    };
    let (on, off) = (log("on,debug"), log("off,debug"));
    assert!(
        has(&on, "loads", "of `l_shipdate` ahead") && has(&on, "evicts", "of `l_shipdate`"),
        "{on}"
    );
    assert!(
        has(&off, "loads", "of `l_shipdate` on demand") && !has(&off, "loads", "ahead"),
        "{off}"
    );
}
