//! Read-mostly copies. `Rig::managed` first asserts that the driver is the simulator.

use cudarc::driver::sys::CUresult;

use crate::rig::{MIB, Rig, export};

const SET_READ_MOSTLY: u32 = 1;
const UNSET_READ_MOSTLY: u32 = 2;
const PREFER_HOST: u32 = 3;

fn advise(address: u64, advice: u32) {
    type Call = unsafe extern "C" fn(u64, usize, u32, i32) -> CUresult;
    // SAFETY: this is the export's signature.
    unsafe {
        let call: Call = std::mem::transmute(export(c"cuMemAdvise"));
        call(address, MIB, advice, -1).result().unwrap();
    }
}

/// A MiB with a copy on each side.
fn duplicated(rig: &Rig) -> u64 {
    let x = rig.managed(MIB);
    advise(x, SET_READ_MOSTLY);
    rig.prefetch(x, MIB, true).unwrap();
    rig.sim.check().unwrap();
    x
}

#[test]
fn a_prefetch_to_the_host_frees_no_read_mostly_copy() {
    let rig = Rig::new();
    rig.prefetch(duplicated(&rig), MIB, false).unwrap();
    rig.sim.check().unwrap();
    let counters = rig.sim.counters();
    assert_eq!((counters.resident_managed_bytes, counters.to_host_bytes()), (MIB as u64, 0));
}

#[test]
fn a_read_mostly_copy_faults_when_it_is_written_and_not_when_it_is_read() {
    let rig = Rig::new();
    let x = duplicated(&rig);
    rig.scan(&rig.a, x, MIB);
    assert_eq!(rig.sim.check_prefetched(), Ok(()));
    rig.fill(&rig.a, x, 1, MIB);
    assert!(rig.sim.check_prefetched().is_err());
}

#[test]
fn unsetting_read_mostly_keeps_the_preferred_copy_without_waiting_for_queued_work() {
    let rig = Rig::new();
    let x = duplicated(&rig);
    rig.scan(&rig.a, x, MIB);
    advise(x, PREFER_HOST);
    advise(x, UNSET_READ_MOSTLY);
    rig.sim.check().unwrap();
    let counters = rig.sim.counters();
    assert_eq!((counters.faulted_bytes, counters.to_host_bytes()), (MIB as u64, 0));
}
