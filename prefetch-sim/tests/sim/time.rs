//! Modelled time, which depends on no clock.

use cudarc::driver::sys::{self, CUevent_flags};

use crate::rig::{MIB, Rig, rigs};

/// What the modelled link moves in `COPY_MICROS`.
const BYTES: usize = 420_000;
const COPY_MICROS: u128 = 10;

#[test]
fn copies_share_an_engine_in_one_direction_and_overlap_in_two() {
    for rig in rigs() {
        let (x, pinned) = (rig.device(3 * BYTES), rig.pinned(2 * BYTES));
        rig.upload(&rig.a, x, pinned, BYTES);
        rig.upload(&rig.b, x + BYTES as u64, pinned, BYTES);
        let (to, from) = (pinned.wrapping_add(BYTES).cast(), x + 2 * BYTES as u64);
        // SAFETY: both ranges lie in their allocations.
        unsafe { sys::cuMemcpyDtoHAsync_v2(to, from, BYTES, std::ptr::null_mut()) }
            .result()
            .unwrap();
        rig.sim.check().unwrap();
        assert_eq!(rig.sim.modelled_time().as_micros(), 2 * COPY_MICROS);
    }
}

#[test]
fn elapsed_time_follows_waits() {
    let rig = Rig::new();
    let timed = Some(CUevent_flags::CU_EVENT_DEFAULT);
    let start = rig.b.record_event(timed).unwrap();
    rig.upload(&rig.a, rig.device(BYTES), rig.pinned(BYTES), BYTES);
    rig.b.join(&rig.a).unwrap();
    assert_eq!(start.elapsed_ms(&rig.b.record_event(timed).unwrap()), Ok(0.01));
    assert!(start.elapsed_ms(&rig.b.record_event(None).unwrap()).is_err());
}

#[test]
fn faulting_is_slower_than_prefetching() {
    let [prefetched, faulted] = [true, false].map(|prefetches| {
        let rig = Rig::new();
        let x = rig.managed(MIB);
        if prefetches {
            rig.prefetch(x, MIB, true).unwrap();
        }
        rig.scan(&rig.a, x, MIB);
        rig.sim.check().unwrap();
        rig.sim.modelled_time()
    });
    assert!(faulted > 3 * prefetched, "{faulted:?} against {prefetched:?}");
}
