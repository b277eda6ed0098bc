//! Modelled time, which depends on no clock.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUevent_flags};

use crate::rig::{MIB, Rig, rigs};

/// What the modelled link moves in `COPY_MICROS`.
const BYTES: usize = 420_000;
const COPY_MICROS: u128 = 10;

#[test]
fn copies_take_turns_in_one_direction_and_share_the_link_in_two() {
    // Two ways at once, the link carries a quarter more than in one. What is left then goes alone.
    let cases = [(2, 0, 20..=20), (0, 2, 20..=20), (1, 1, 17..=17), (2, 2, 32..=35)];
    for (uploads, downloads, micros) in cases {
        for rig in rigs() {
            for stream in [&rig.a, &rig.b].into_iter().take(uploads) {
                rig.upload(stream, rig.device(BYTES), rig.pinned(BYTES), BYTES);
            }
            for _ in 0..downloads {
                let (to, from) = (rig.pinned(BYTES).cast(), rig.device(BYTES));
                // SAFETY: both ranges are whole allocations.
                let copied = unsafe { sys::cuMemcpyDtoHAsync_v2(to, from, BYTES, null_mut()) };
                copied.result().unwrap();
            }
            rig.sim.check().unwrap();
            let time = rig.sim.modelled_time();
            assert!(micros.contains(&time.as_micros()), "{time:?} for {uploads} and {downloads}");
        }
    }
}

#[test]
fn a_copy_of_pageable_memory_takes_four_times_as_long() {
    let rig = Rig::new();
    let on_device = rig.a.clone_htod(&vec![0_u8; BYTES]).unwrap();
    rig.a.clone_dtoh(&on_device).unwrap();
    rig.sim.check().unwrap();
    assert_eq!(rig.sim.modelled_time().as_micros(), 2 * 4 * COPY_MICROS);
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
fn polling_a_timer_holds_up_no_later_work() {
    let rig = Rig::new();
    let timed = Some(CUevent_flags::CU_EVENT_DEFAULT);
    let start = rig.b.record_event(timed).unwrap();
    rig.upload(&rig.a, rig.device(BYTES), rig.pinned(BYTES), BYTES);
    let copied = rig.a.record_event(timed).unwrap();
    while !copied.is_complete() {}
    assert_eq!(start.elapsed_ms(&rig.b.record_event(timed).unwrap()), Ok(0.0));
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
