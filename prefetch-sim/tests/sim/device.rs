//! Devices, threads and injected failures.

use std::io::Read;
use std::thread;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUresult};
use prefetch_sim::{Counters, Simulator};

use crate::rig::{MIB, Rig};

#[test]
fn install_alone_gives_a_working_device_zero() {
    prefetch_sim::install().unwrap();
    prefetch_sim::install().unwrap();
    let ctx = CudaContext::new(0).unwrap();
    assert_eq!((ctx.name().unwrap().as_str(), ctx.compute_capability()), ("simulator", Ok((9, 0))));
    let stream = ctx.default_stream();
    assert_eq!(stream.clone_dtoh(&stream.clone_htod(&[5u8]).unwrap()), Ok(vec![5]));
    assert_eq!(Simulator::device_zero().unwrap().counters().to_host_bytes(), 1);
}

#[test]
fn simulators_share_nothing() {
    let (used, idle) = (Rig::new(), Rig::new());
    used.fill(&used.a, used.device(1), 1, 2);
    assert!(used.sim.check().is_err());
    assert_eq!((idle.sim.check(), idle.sim.counters()), (Ok(()), Counters::default()));
}

#[test]
fn a_device_lasts_as_long_as_its_contexts() {
    let ctx = Simulator::new().unwrap().context();
    let (stream, ordinal) = (ctx.default_stream(), ctx.ordinal());
    assert_eq!(stream.clone_dtoh(&stream.alloc_zeros::<u8>(1).unwrap()), Ok(vec![0]));
    drop((ctx, stream));
    assert_eq!(CudaContext::new(ordinal).unwrap_err().0, CUresult::CUDA_ERROR_INVALID_DEVICE);
}

#[test]
fn host_threads_use_managed_memory_while_other_threads_run_kernels() {
    const BYTES: usize = MIB / 4;
    let rigs = [Rig::new(), Rig::new()];
    let work = |rig: &Rig| {
        let (stream, x) = (rig.ctx.new_stream().unwrap(), rig.managed(BYTES));
        for round in 1..50 {
            // SAFETY: the allocation is this long, and no work is queued on it.
            let host = unsafe { std::slice::from_raw_parts_mut(x as *mut u8, BYTES) };
            // A system call fails, where a plain write would trap, on a page that is protected.
            std::fs::File::open("/dev/zero").unwrap().read_exact(host).unwrap();
            rig.fill(&stream, x + 1, round, BYTES - 1);
            assert_eq!(rig.read(&stream, x, 2), [0, round]);
        }
    };
    thread::scope(|scope| {
        rigs.iter().cycle().take(6).for_each(|rig| _ = scope.spawn(|| work(rig)))
    });
    for rig in rigs {
        assert_eq!(rig.sim.counters().faulted_bytes, 3 * BYTES as u64);
    }
}

#[test]
fn an_injected_failure_hits_one_call_and_changes_nothing() {
    let rig = Rig::new();
    rig.sim.fail_nth("cuMemAllocAsync", 2, CUresult::CUDA_ERROR_OUT_OF_MEMORY);
    let tries = [1, 10, 100].map(|bytes| rig.a.alloc_zeros::<u8>(bytes));
    assert_eq!(tries.each_ref().map(Result::is_ok), [true, false, true]);
    assert_eq!(rig.sim.counters().live_device_bytes, 101);

    rig.sim.fail_next("cuMemcpyHtoDAsync_v2", CUresult::CUDA_ERROR_UNKNOWN);
    assert_eq!(rig.a.clone_htod(&[1u8]).unwrap_err().0, CUresult::CUDA_ERROR_UNKNOWN);
    assert_eq!(rig.sim.check(), Ok(()));
}

#[test]
#[should_panic(expected = "no call named `cuMalloc`")]
fn a_failure_cannot_be_injected_into_an_unknown_call() {
    Rig::new().sim.fail_next("cuMalloc", CUresult::CUDA_ERROR_UNKNOWN);
}

#[test]
fn each_device_has_its_own_kind_and_driver_version() {
    let old = Simulator::builder().integrated(true).driver_version(12, 4).build().unwrap();
    for (sim, expected) in [(Simulator::new().unwrap(), (0, 13_000)), (old, (1, 12_040))] {
        let (ctx, mut version) = (sim.context(), 0);
        ctx.bind_to_thread().unwrap();
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result().unwrap();
        let integrated = ctx.attribute(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED);
        assert_eq!((integrated.unwrap(), version), expected);
    }
}
