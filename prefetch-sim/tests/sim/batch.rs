//! CUDA 13's batched prefetch and discard. `Rig::managed` asserts that the driver is the simulator.

use cudarc::driver::sys::{CUresult, CUstream};
use cudarc::driver::{CudaStream, DriverError};
use prefetch_sim::{FaultKind, Simulator};

use crate::rig::{MIB, Rig, assert_mentions, export, page};

/// Prefetches a MiB at each address. A destination is its first index, and whether it is the device.
fn prefetch(
    stream: &CudaStream,
    addresses: &[u64],
    destinations: &[(usize, bool)],
) -> Result<(), DriverError> {
    type Call = unsafe extern "C" fn(
        *const u64,
        *const usize,
        usize,
        *const [i32; 2],
        *const usize,
        usize,
        u64,
        CUstream,
    ) -> CUresult;
    let location = |to_device| if to_device { [1, stream.context().cu_device()] } else { [2, 0] };
    let (firsts, locations): (Vec<_>, Vec<_>) =
        destinations.iter().map(|&(first, to_device)| (first, location(to_device))).unzip();
    let sizes = vec![MIB; addresses.len()];
    // SAFETY: this is the export's signature, and each array has the length given.
    unsafe {
        let call: Call = std::mem::transmute(export(c"cuMemPrefetchBatchAsync"));
        let (at, to, stream) = (addresses.as_ptr(), locations.as_ptr(), stream.cu_stream());
        call(at, sizes.as_ptr(), sizes.len(), to, firsts.as_ptr(), firsts.len(), 0, stream).result()
    }
}

fn discard(stream: &CudaStream, address: u64, bytes: usize) -> Result<(), DriverError> {
    type Call = unsafe extern "C" fn(&u64, &usize, usize, u64, CUstream) -> CUresult;
    // SAFETY: this is the export's signature.
    unsafe {
        let call: Call = std::mem::transmute(export(c"cuMemDiscardBatchAsync"));
        call(&address, &bytes, 1, 0, stream.cu_stream()).result()
    }
}

#[test]
fn a_batch_is_one_call_that_may_fill_room_before_it_makes_it() {
    let rig = Rig::with(Simulator::builder().capacity(MIB));
    let (x, y) = (rig.managed(MIB), rig.managed(MIB));
    prefetch(&rig.a, &[x], &[(0, true)]).unwrap();
    prefetch(&rig.a, &[x, y], &[(0, false), (1, true)]).unwrap();
    rig.sim.check().unwrap();
    let logged = rig.sim.prefetches().into_iter().map(|range| (range.address, range.to_device));
    assert!(logged.eq([(x, true), (x, false), (y, true)]));
    let counters = rig.sim.counters();
    assert_eq!((counters.prefetch_calls, counters.evicted_bytes), (2, MIB as u64));
}

#[test]
fn a_batch_that_breaks_a_rule_is_refused_whole() {
    let rig = Rig::new();
    let (x, legacy) = (rig.managed(MIB), rig.ctx.default_stream());
    for (outcome, rule) in [
        (prefetch(&legacy, &[x], &[(0, true)]).map_err(|e| e.to_string()), "legacy"),
        (discard(&legacy, x, MIB).map_err(|e| e.to_string()), "legacy"),
        (prefetch(&rig.a, &[], &[(0, true)]).map_err(|e| e.to_string()), "empty"),
        (prefetch(&rig.a, &[x, 0], &[(0, true)]).map_err(|e| e.to_string()), "managed range"),
    ] {
        assert_mentions(&outcome.unwrap_err(), &[rule]);
    }
    for firsts in [[1, 2], [0, 0], [0, 3]] {
        let error = prefetch(&rig.a, &[x; 3], &firsts.map(|first| (first, true))).unwrap_err();
        assert_mentions(&error.to_string(), &["location indices"]);
    }
    assert_eq!((rig.sim.prefetches().len(), rig.sim.check()), (0, Ok(())));
}

#[test]
fn a_batch_on_cuda_12_is_a_fault() {
    let rig = Rig::with(Simulator::builder().driver_version(12, 9));
    assert!(prefetch(&rig.a, &[rig.managed(MIB)], &[(0, true)]).is_err());
    assert_mentions(&rig.fault(FaultKind::CallTooNew), &["13.0", "12.9"]);
}

#[test]
fn discarded_pages_lose_their_contents_and_arrive_with_no_transfer() {
    let rig = Rig::new();
    let x = rig.managed(MIB);
    discard(&rig.a, x + page() as u64, MIB - page()).unwrap();
    rig.prefetch(x, MIB, true).unwrap();
    assert_eq!(rig.read(&rig.a, x + page() as u64 - 1, 2), [0xA5, 0xDD]);
    let counters = rig.sim.counters();
    assert_eq!(counters.to_device_bytes(), page() as u64);
    assert_eq!(counters.resident_managed_bytes, MIB as u64);
}

#[test]
fn a_discard_of_part_of_a_page_is_a_fault() {
    let rig = Rig::new();
    assert!(discard(&rig.a, rig.managed(MIB), page() + 1).is_err());
    rig.fault(FaultKind::UnalignedDiscard);
}

#[test]
fn a_prefetch_that_is_concurrent_with_a_discard_is_a_fault() {
    let rig = Rig::new();
    let x = rig.managed(MIB);
    rig.prefetch(x, 1, true).unwrap();
    discard(&rig.b, x, page()).unwrap();
    assert_mentions(&rig.fault(FaultKind::MissingWait), &["a prefetch", "a discard"]);
}
