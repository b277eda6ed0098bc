//! Real captures from an H100, by nsys 2025.3, which `scripts/scrub_capture.py` has cut down. The
//! expected totals are those of `nsys stats` on the whole exports.

use crate::{assert_near, ids, report_on};

/// `profiles/recipes.sh scan --passes 2 --json`
#[test]
fn oversubscribed_q1_has_the_totals_of_nsys_and_of_the_manager_and_no_finding() {
    let report = report_on("q1.sqlite", include_bytes!("h100_q1.sqlite")).unwrap();
    let [site] = &report.sites[..] else { panic!("{:?}", report.sites) };
    assert_eq!(report.device.as_deref(), Some("NVIDIA H100 80GB HBM3"));
    // The kernel is `tpch_q1`, so this name has come from its launch's NVTX range.
    assert_eq!((&*site.site, site.launches), ("scan_q1", 458));
    assert_near(site.kernel_seconds, 2_933_786e-9);
    assert_near(report.run.to_device_bytes as f64, 3738.714e6);

    // These are from the run's own JSON.
    assert_eq!(report.run.to_device_bytes, 3_738_713_576);
    assert_eq!(report.run.peak_device_bytes, Some(1_519_621_632));
    assert_eq!(ids(&report), [""; 0]);
}

/// `profiles/recipes.sh pytorch`
#[test]
fn the_pytorch_peer_keeps_the_link_busy_and_hides_its_kernels_behind_it() {
    let report = report_on("pytorch.sqlite", include_bytes!("h100_pytorch.sqlite")).unwrap();
    let (run, scan) = (&report.run, &report.sites[0]);
    assert_eq!((&*scan.site, scan.launches, run.to_device_bytes), ("scan", 96, 6 << 30));
    assert_near(scan.kernel_seconds, 2_597_103e-9);
    assert_near(run.link_bytes_per_second.unwrap(), 6442.451e6 / 120_839_067e-9);
    // Of each pass's 32 kernels, only the last has no copy to run beside.
    assert!((run.overlap_seconds / scan.kernel_seconds - 31.0 / 32.0).abs() < 0.01, "{run:?}");
    assert_eq!(ids(&report), [""; 0]);
}
