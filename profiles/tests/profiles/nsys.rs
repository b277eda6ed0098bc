//! Captures whose figures can be worked out on paper.

use rusqlite::params;

use crate::export::*;
use crate::{assert_near, ids};

const US: f64 = 1e-6;

/// Ten chunks, each copied in 100 µs and then used for 80. One starts every `period`.
fn pipeline(period: i64) -> Export {
    let export = Export::new();
    for start in (0..10).map(|chunk| chunk * period) {
        export.copy(PINNED_IN, 4_000_000, start, start + 100);
        export.kernel("sum", start + 100, start + 180);
    }
    export
}

#[test]
fn a_double_buffered_program_gets_its_overlap_and_link_use_and_no_finding() {
    let export = pipeline(100);
    export.copy(PINNED_OUT, 8, 1080, 1090);
    export.copy(ON_DEVICE, 1 << 30, 0, 500);
    let report = export.report();
    let (run, site) = (&report.run, &report.sites[0]);
    assert_eq!(ids(&report), [""; 0]);
    assert_eq!(
        (run.to_device_bytes, run.to_host_bytes, run.peak_device_bytes),
        (40_000_000, 8, None)
    );
    assert_near(run.seconds, 1090.0 * US);
    assert_near(run.link_seconds, 1010.0 * US);
    assert_near(run.overlap_seconds, 9.0 * 80.0 * US);
    // The loads, the last kernel, and the 6 µs by which the copy to the host would slow a load.
    assert_near(run.floor_seconds, 1086.0 * US);
    assert_near(run.link_bytes_per_second.unwrap(), 40e9);
    assert_eq!((site.launches, site.to_device_bytes, site.to_host_bytes), (10, 40_000_000, 8));
    assert_near(site.kernel_seconds, 800.0 * US);
    assert_near(site.stall_seconds, (100.0 + 9.0 * 20.0) * US);
    assert!(site.faults.is_none() && !report.modelled);
}

#[test]
fn copies_that_take_turns_with_kernels_are_found() {
    let report = pipeline(180).report();
    assert_eq!(ids(&report), ["no-prefetch"]);
    assert_near(report.findings[0].lost_seconds, 9.0 * 80.0 * US);
}

#[test]
fn pageable_copies_lose_what_pinned_ones_would_save() {
    let export = pipeline(100);
    export.copy(PAGEABLE_IN, 4_000_000, -700, 0);
    let report = export.report();
    assert_eq!(ids(&report), ["pageable-copies"]);
    // A pinned copy would take 100 µs, and 3 to start.
    assert_near(report.findings[0].lost_seconds, 597.0 * US);
}

#[test]
fn faults_count_for_the_kernel_that_was_running_and_prefetches_do_not() {
    let export = Export::new();
    export.copy(PREFETCHED, 1 << 20, 0, 25);
    export.kernel("prefetched", 25, 100);
    export.kernel("faulting", 100, 400);
    export.kernel("beside", 101, 105);
    for start in [110, 210] {
        export.faults(7, start, start + 60);
        export.copy(FAULTED, 4096, start + 20, start + 50);
    }
    let report = export.report();
    let faults = report.sites.iter().map(|it| (&*it.site, it.faults, it.faulted_bytes));
    let none = |site| (site, Some(0), Some(0));
    assert!(faults.eq([("faulting", Some(14), Some(8192)), none("prefetched"), none("beside")]));
    assert_eq!(ids(&report), ["page-faults"]);
    // The faults, less the time to copy their bytes.
    let copying = 8192.0 / report.run.link_bytes_per_second.unwrap();
    assert_near(report.findings[0].lost_seconds, 120.0 * US - copying);
}

#[test]
fn a_kernel_belongs_to_the_launch_range_around_its_call_on_the_same_thread() {
    let export = Export::new();
    let range = "INSERT INTO NVTX_EVENTS VALUES (?, ?, ?, ?, NULL)";
    export.run(range, params![10, 20, "launch saxpy", PROCESS + 1]);
    export.run(range, params![11, 12, "restore `x` (8 B)", PROCESS + 1]);
    export.run(range, params![13, None::<i64>, b"launch \xff", PROCESS + 1]);
    for (name, thread, at) in [("inside", 1, 15), ("later", 1, 25), ("elsewhere", 2, 15)] {
        let call = "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (?, ?, ?, ?)";
        export.run(call, [at, at + 1, PROCESS + thread, export.kernel(name, 100, 200)]);
    }
    let sites: Vec<_> = export.report().sites.into_iter().map(|site| site.site).collect();
    assert_eq!(sites, ["elsewhere", "later", "saxpy"]);
}

#[test]
fn the_librarys_codec_is_above_the_floor_and_is_not_the_launch_that_queued_it() {
    let export = Export::new();
    let (range, call) = (
        "INSERT INTO NVTX_EVENTS VALUES (0, 9, 'launch saxpy', ?, NULL)",
        "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (1, 2, ?, ?)",
    );
    export.run(range, [PROCESS]);
    for start in (0..10).map(|chunk| chunk * 100) {
        export.run(call, [PROCESS, export.kernel("prefetch_codec_unpack", start, start + 50)]);
        export.run(call, [PROCESS, export.kernel("kernel", start + 40, start + 100)]);
    }
    let report = export.report();
    assert!(report.sites.iter().map(|site| &site.site).eq(["saxpy", "prefetch_codec_unpack"]));
    assert_near(report.run.kernel_seconds, 1000.0 * US);
    assert_near(report.run.floor_seconds, 600.0 * US);
    assert_eq!(ids(&report), ["above-floor"]);
    assert_near(report.findings[0].lost_seconds, 400.0 * US);
    assert!(report.findings[0].fix.starts_with("Raise the budget"), "{:?}", report.findings);
}

#[test]
fn allocations_give_the_peaks_and_the_buffers_at_the_peak() {
    let export = pipeline(100);
    // The address, the bytes, the kind of memory, and whether it is a free.
    let events = [[1, 500, 2, 0], [1, 500, 2, 1], [9, 9, 2, 1], [1, 300, 2, 0], [2, 400, 1, 0]];
    for (at, [address, bytes, kind, frees]) in (0..).zip(events) {
        let sql = "INSERT INTO CUDA_GPU_MEMORY_USAGE_EVENTS VALUES (?, ?, ?, ?, ?, ?, NULL)";
        export.run(sql, [at, PROCESS, address, bytes, kind, frees]);
    }
    let report = export.report();
    assert_eq!((report.run.peak_device_bytes, report.run.peak_host_bytes), (Some(500), Some(400)));
    let buffers = report.buffers.iter().map(|buffers| (&*buffers.name, buffers.bytes));
    assert!(buffers.eq([("pinned host memory", 400), ("device memory", 300)]));
}

#[test]
fn a_graph_that_was_traced_whole_is_a_site() {
    let export = Export::new();
    export.kernel("after", 400, 450);
    export.copy(PINNED_IN, 4096, 0, 100);
    export.run("INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (100000, 400000)", []);
    let report = export.report();
    assert_eq!((&*report.sites[0].site, report.sites[0].to_device_bytes), ("CUDA graph", 4096));
    assert_near(report.run.kernel_seconds, 350.0 * US);
}
