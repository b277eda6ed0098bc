//! Ranges that a kernel was given by `&`.

use cudarc::driver::sys::CUresult;
use cudarc::driver::{LaunchConfig, PushKernelArg};
use prefetch_sim::FaultKind;

use crate::rig::{MIB, Rig, assert_mentions, export, page};

fn declare(address: u64, bytes: usize, name: &str) {
    // SAFETY: this is the export's signature, and the name has that length.
    unsafe {
        let declare: unsafe extern "C" fn(u64, usize, *const u8, usize) =
            std::mem::transmute(export(c"prefetchSimReadOnly"));
        declare(address, bytes, name.as_ptr(), name.len());
    }
}

#[test]
fn a_write_through_a_read_only_range_names_the_kernel_and_the_column() {
    for allocate in [Rig::device, Rig::managed] {
        let rig = Rig::new();
        let x = allocate(&rig, MIB);
        declare(x, MIB, "prices");
        rig.fill(&rig.a, x + 70_000, 1, 1);
        assert_mentions(
            &rig.fault(FaultKind::ReadOnlyWrite),
            &["`fill`", "`prices`", "byte 70000", "&mut"],
        );
    }
}

#[test]
fn a_read_of_a_read_only_range_passes() {
    let rig = Rig::new();
    let x = rig.device(MIB);
    declare(x, MIB, "prices");
    rig.scan(&rig.a, x, MIB);
    assert_eq!(rig.sim.check(), Ok(()));
}

#[test]
fn a_write_of_the_same_value_is_a_fault_too() {
    let rig = Rig::new();
    let x = rig.device(8);
    rig.fill(&rig.a, x, 1, 8);
    declare(x, 8, "prices");
    rig.fill(&rig.a, x, 1, 8);
    rig.fault(FaultKind::ReadOnlyWrite);
}

#[test]
fn the_bounds_are_exact_within_a_page() {
    let (start, end, total) = (2 * page() + 10, 5 * page() + 10, 8 * page());
    let writes =
        [(0..start, true), (0..start + 1, false), (end..total, true), (end - 1..total, false)];
    for (written, legal) in writes {
        let rig = Rig::new();
        let x = rig.device(total);
        declare(x + start as u64, end - start, "prices");
        rig.fill(&rig.a, x + written.start as u64, 1, written.len());
        let kind = rig.sim.check().err().map(|fault| fault.kind);
        assert_eq!(kind, (!legal).then_some(FaultKind::ReadOnlyWrite), "{written:?}");
    }
}

#[test]
fn a_declaration_lasts_for_one_launch_even_if_that_fails() {
    let rig = Rig::new();
    let (x, scan) = (rig.device(8), rig.function("scan"));
    declare(x, 8, "prices");
    rig.scan(&rig.a, x, 8);
    rig.fill(&rig.a, x, 1, 8);

    declare(x, 8, "prices");
    // SAFETY: the arguments match the parameters.
    let empty = unsafe {
        rig.a.launch_builder(&scan).arg(&x).arg(&0usize).launch(LaunchConfig::for_num_elems(0))
    };
    assert_eq!(empty.unwrap_err().0, CUresult::CUDA_ERROR_INVALID_VALUE);
    rig.fill(&rig.a, x, 2, 8);
    assert_eq!(rig.sim.check(), Ok(()));
}
