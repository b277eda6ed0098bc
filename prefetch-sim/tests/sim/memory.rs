//! Lifetimes, bounds, capacity and pools.

use cudarc::driver::result;
use cudarc::driver::sys::{self, CUmemPool_attribute::*, CUresult};
use prefetch_sim::{FaultKind, Simulator};

use crate::rig::{MIB, Rig, assert_mentions, page, rigs};

#[test]
fn a_free_with_work_pending_in_another_stream_is_a_fault_under_every_seed() {
    for rig in rigs() {
        let x = rig.device(100);
        rig.scan(&rig.a, x, 100);
        rig.free_async(&rig.b, x).unwrap();
        assert_mentions(
            &rig.fault(FaultKind::FreeWithWorkPending),
            &["`scan`", "must not be freed"],
        );
    }
}

#[test]
fn a_free_that_waits_for_the_work_passes() {
    for rig in rigs() {
        let x = rig.device(100);
        rig.scan(&rig.a, x, 100);
        rig.b.join(&rig.a).unwrap();
        rig.free_async(&rig.b, x).unwrap();
        assert_eq!(rig.sim.check(), Ok(()));
        assert_eq!(rig.sim.counters().live_device_bytes, 0);
    }
}

#[test]
fn the_host_may_free_the_source_of_a_copy_only_after_waiting_for_it() {
    for (rig, waits) in rigs().zip([true, false].into_iter().cycle()) {
        let (x, pinned) = (rig.device(8), rig.pinned(8));
        rig.upload(&rig.a, x, pinned, 8);
        // Waiting for another stream may happen to run the copy, which is no excuse.
        rig.b.record_event(None).unwrap().synchronize().unwrap();
        if waits {
            rig.a.synchronize().unwrap();
        }
        // SAFETY: the simulator checks the free.
        unsafe { result::free_host(pinned.cast()) }.unwrap();
        let kind = rig.sim.check().err().map(|fault| fault.kind);
        assert_eq!(kind, (!waits).then_some(FaultKind::FreeWithWorkPending));
    }
}

#[test]
fn a_kernel_that_uses_freed_memory_is_a_fault() {
    let rig = Rig::new();
    let x = rig.device(MIB);
    rig.free_async(&rig.a, x).unwrap();
    rig.device(MIB);
    rig.fill(&rig.a, x, 1, MIB);
    assert_mentions(&rig.fault(FaultKind::UseAfterFree), &["`fill`"]);
}

#[test]
fn a_second_free_is_refused_and_is_a_fault() {
    let rig = Rig::new();
    let x = rig.device(1);
    rig.free_async(&rig.a, x).unwrap();
    assert!(rig.free_async(&rig.a, x).is_err());
    assert_mentions(&rig.fault(FaultKind::UseAfterFree), &["twice"]);
}

#[test]
fn another_stream_must_wait_for_a_stream_ordered_allocation() {
    for rig in rigs() {
        // SAFETY: the stream is live.
        let x = unsafe { result::malloc_async(rig.a.cu_stream(), 8) }.unwrap();
        rig.fill(&rig.b, x, 1, 8);
        assert_mentions(&rig.fault(FaultKind::MissingWait), &["stream-ordered allocation"]);
    }
}

#[test]
fn a_write_one_byte_past_the_end_is_a_fault() {
    for bytes in [100, page(), 3 * page() + 100] {
        let rig = Rig::new();
        let x = rig.device(bytes);
        rig.fill(&rig.a, x, 1, bytes);
        assert_eq!(rig.sim.check(), Ok(()));
        rig.fill(&rig.a, x, 1, bytes + 1);
        assert_mentions(&rig.fault(FaultKind::OutOfBounds), &[&format!("byte {bytes} ")]);
    }
}

#[test]
fn a_copy_past_the_end_is_refused() {
    let rig = Rig::new();
    // SAFETY: the simulator checks the range.
    let copied = unsafe { result::memcpy_htod_async(rig.device(4), &[0u8; 5], rig.a.cu_stream()) };
    assert_eq!(copied.unwrap_err().0, CUresult::CUDA_ERROR_INVALID_VALUE);
}

#[test]
fn fresh_and_freed_memory_is_poisoned() {
    let rig = Rig::new();
    assert_eq!(rig.read(&rig.a, rig.device(4), 4), [0xA5; 4]);
    let pinned = rig.pinned(1);
    // SAFETY: the simulator keeps freed memory mapped.
    let freed = unsafe { result::free_host(pinned.cast()).map(|()| pinned.read()) };
    assert_eq!(freed, Ok(0xDD));
}

#[test]
fn copies_are_counted_by_direction() {
    let rig = Rig::new();
    let x = rig.a.clone_htod(&[1u32, 2, 3]).unwrap();
    let mut y = rig.a.clone_dtod(&x).unwrap();
    rig.a.memset_zeros(&mut y.slice_mut(..1)).unwrap();
    assert_eq!(rig.b.clone_dtoh(&y.slice(..2)).unwrap(), [0, 2]);
    let counters = rig.sim.counters();
    assert_eq!((counters.to_device_bytes(), counters.to_host_bytes()), (12, 8));
}

#[test]
fn an_empty_slice_round_trips() {
    let rig = Rig::new();
    let empty = rig.a.alloc_zeros::<u8>(0).unwrap();
    assert_eq!(rig.a.clone_dtoh(&empty), Ok(vec![]));
    drop(empty);
    assert_eq!(rig.ctx.synchronize(), Ok(()));
}

#[test]
fn a_kernel_reads_pinned_memory_in_place() {
    let rig = Rig::new();
    rig.scan(&rig.a, rig.pinned(8 * page()) as u64, 3 * page());
    assert_eq!(rig.sim.check(), Ok(()));
    assert_eq!(rig.sim.counters().read_in_place_bytes, 3 * page() as u64);
}

#[test]
fn an_allocation_beyond_the_capacity_fails_until_there_is_room() {
    let rig = Rig::with(Simulator::builder().capacity(MIB));
    let all = rig.a.alloc_zeros::<u8>(MIB).unwrap();
    assert_eq!(rig.ctx.mem_get_info(), Ok((0, MIB)));
    for bytes in [1, usize::MAX] {
        assert_eq!(
            rig.a.alloc_zeros::<u8>(bytes).unwrap_err().0,
            CUresult::CUDA_ERROR_OUT_OF_MEMORY
        );
    }
    drop(all);
    assert!(rig.a.alloc_zeros::<u8>(MIB).is_ok());
    rig.sim.set_capacity(2 * MIB);
    assert!(rig.a.alloc_zeros::<u8>(2 * MIB).is_ok());
}

/// Allocates and frees in a loop. Returns the requests to the system, and the pool's marks of used
/// bytes and of what it reserves at the end.
fn churn(mut threshold: u64) -> (u64, [u64; 2]) {
    let rig = Rig::new();
    let mut marks = [0u64; 2];
    // SAFETY: the properties start as `CUmemPoolProps` does in every version, and are longer than it.
    // Each attribute is a `u64`.
    unsafe {
        let mut properties = [0u64; 32];
        properties.as_mut_ptr().cast::<[i32; 4]>().write([1, 0, 1, rig.ctx.cu_device()]);
        let mut pool = std::ptr::null_mut();
        sys::cuMemPoolCreate(&mut pool, properties.as_ptr().cast()).result().unwrap();
        sys::cuMemPoolSetAttribute(
            pool,
            CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
            (&raw mut threshold).cast(),
        )
        .result()
        .unwrap();
        for _ in 0..5 {
            let mut x = 0;
            sys::cuMemAllocFromPoolAsync(&mut x, 1000, pool, rig.a.cu_stream()).result().unwrap();
            rig.free_async(&rig.a, x).unwrap();
            rig.a.synchronize().unwrap();
        }
        for (attribute, mark) in
            [CU_MEMPOOL_ATTR_USED_MEM_HIGH, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT]
                .into_iter()
                .zip(&mut marks)
        {
            sys::cuMemPoolGetAttribute(pool, attribute, (&raw mut *mark).cast()).result().unwrap();
        }
        sys::cuMemPoolDestroy(pool).result().unwrap();
    }
    (rig.sim.counters().system_allocations, marks)
}

#[test]
fn a_pool_keeps_its_memory_only_with_a_release_threshold() {
    assert_eq!(churn(0), (5, [1000, 0]));
    assert_eq!(churn(u64::MAX), (1, [1000, 2 * MIB as u64]));
}
