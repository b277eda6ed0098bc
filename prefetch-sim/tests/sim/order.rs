//! Work runs late, and in any order that CUDA allows.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{LaunchConfig, PushKernelArg, result};
use prefetch_sim::{FaultKind, Grid, Simulator};

use crate::rig::{Rig, assert_mentions, rigs};

#[test]
fn a_missing_stream_wait_is_a_fault_under_every_seed() {
    for rig in rigs() {
        let x = rig.device(100);
        rig.fill(&rig.a, x, 1, 100);
        rig.scan(&rig.b, x, 100);
        assert_mentions(&rig.fault(FaultKind::MissingWait), &["`fill`", "`scan`", "must wait"]);
    }
}

#[test]
fn a_stream_that_waits_sees_the_other_streams_writes() {
    for rig in rigs() {
        let x = rig.device(100);
        rig.fill(&rig.a, x, 1, 100);
        rig.b.join(&rig.a).unwrap();
        rig.scan(&rig.b, x, 100);
        assert_eq!(rig.read(&rig.b, x, 100), [1; 100]);
        assert_eq!(rig.sim.check(), Ok(()));
    }
}

#[test]
fn a_copy_into_a_block_that_a_kernel_still_reads_is_a_fault() {
    for rig in rigs() {
        let x = rig.device(100);
        rig.scan(&rig.a, x + 50, 50);
        rig.upload(&rig.b, x, [2; 100].as_ptr(), 100);
        assert_mentions(&rig.fault(FaultKind::MissingWait), &["a copy", "byte 50"]);
    }
}

#[test]
fn streams_may_share_reads_and_write_different_bytes_of_one_page() {
    for rig in rigs() {
        let x = rig.device(300);
        for (stream, offset) in [(&rig.a, 100), (&rig.b, 200)] {
            rig.scan(stream, x, 100);
            rig.fill(stream, x + offset, 1, 100);
        }
        assert_eq!(rig.sim.check(), Ok(()));
    }
}

#[test]
fn without_race_detection_a_missing_wait_gives_answers_that_depend_on_the_seed() {
    let answer = |seed| {
        let rig = Rig::with(Simulator::builder().seed(seed).detect_races(false));
        let x = rig.device(1);
        rig.fill(&rig.a, x, 1, 1);
        rig.read(&rig.b, x, 1)[0]
    };
    let answers: Vec<_> = (0..32).map(answer).collect();
    assert_eq!(BTreeSet::from_iter(&answers), BTreeSet::from([&1, &0xA5]));
    assert_eq!(answers, (0..32).map(answer).collect::<Vec<_>>());
}

#[test]
fn a_wait_refers_to_the_record_that_was_latest_at_its_call() {
    let rig = Rig::new();
    let x = rig.device(1);
    let event = rig.a.record_event(None).unwrap();
    rig.b.wait(&event).unwrap();
    rig.fill(&rig.a, x, 1, 1);
    event.record(&rig.a).unwrap();
    rig.scan(&rig.b, x, 1);
    rig.fault(FaultKind::MissingWait);
}

#[test]
fn polling_an_event_ends_and_orders_later_work() {
    let mut refusals = 0;
    for rig in rigs() {
        let x = rig.device(1);
        rig.fill(&rig.a, x, 1, 1);
        let event = rig.a.record_event(None).unwrap();
        while !event.try_is_complete().unwrap() {
            refusals += 1;
        }
        assert_eq!(rig.read(&rig.b, x, 1), [1]);
    }
    assert!(refusals >= 16, "only {refusals} queries were not ready");
}

#[test]
fn an_event_that_was_never_recorded_is_complete() {
    assert!(Rig::new().ctx.new_event(None).unwrap().is_complete());
}

#[test]
fn the_legacy_stream_orders_blocking_streams_only() {
    for rig in rigs() {
        let (x, legacy) = (rig.device(1), rig.ctx.default_stream());
        rig.fill(&rig.ctx.per_thread_stream(), x, 1, 1);
        rig.fill(&legacy, x, 2, 1);
        assert_eq!(rig.read(&rig.ctx.per_thread_stream(), x, 1), [2]);

        rig.fill(&legacy, x, 3, 1);
        rig.scan(&rig.a, x, 1);
        rig.fault(FaultKind::MissingWait);
    }
}

#[test]
fn work_outlives_its_stream_and_its_event() {
    for rig in rigs() {
        let (x, stream) = (rig.device(1), rig.ctx.new_stream().unwrap());
        rig.fill(&stream, x, 7, 1);
        rig.a.join(&stream).unwrap();
        drop(stream);
        assert_eq!(rig.read(&rig.a, x, 1), [7]);
    }
}

#[test]
fn work_waits_for_a_synchronisation_or_a_full_queue() {
    let rig = Rig::new();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    rig.sim.register("note", move |_: Grid, (i,): (u32,)| log.lock().unwrap().push(i));
    let note = rig.function("note");
    for i in 0..10_000u32 {
        // SAFETY: the argument matches the parameter.
        unsafe { rig.a.launch_builder(&note).arg(&i).launch(LaunchConfig::for_num_elems(1)) }
            .unwrap();
        assert!(i > 1000 || rig.sim.counters().launches == 0);
    }
    assert!(rig.sim.counters().launches > 5000);
    rig.a.synchronize().unwrap();
    assert!(seen.lock().unwrap().iter().copied().eq(0..10_000));
}

#[test]
fn a_copy_takes_pageable_bytes_at_the_call_and_pinned_bytes_when_it_runs() {
    let rig = Rig::new();
    let (x, pinned, mut pageable) = (rig.device(2), rig.pinned(1), [1]);
    // SAFETY: the allocation has one byte, and no work has run on it.
    let set_pinned = |byte| unsafe { pinned.write(byte) };
    set_pinned(1);
    rig.upload(&rig.a, x, pageable.as_ptr(), 1);
    rig.upload(&rig.a, x + 1, pinned, 1);
    pageable.fill(2);
    set_pinned(2);
    assert_eq!(rig.read(&rig.a, x, 2), [1, 2]);
}

#[test]
fn a_fault_fails_the_next_synchronisation_with_its_message() {
    let rig = Rig::new();
    let x = rig.device(1);
    rig.fill(&rig.a, x, 1, 1);
    rig.fill(&rig.b, x, 2, 1);
    let error = rig.ctx.synchronize().unwrap_err();
    assert_mentions(&error.to_string(), &["ILLEGAL_ADDRESS", "`fill`", "must wait"]);
    assert_eq!(rig.ctx.synchronize(), Ok(()));
    assert_eq!(rig.sim.faults().len(), 1);
}

#[test]
fn a_capture_is_reported_runs_nothing_and_is_isolated() {
    let rig = Rig::new();
    let (x, outside) = (rig.device(1), rig.b.record_event(None).unwrap());
    rig.a.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).unwrap();
    assert_eq!(
        rig.a.capture_status(),
        Ok(sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE)
    );

    rig.fill(&rig.a, x, 1, 1);
    let inside = rig.a.record_event(None).unwrap();
    assert_eq!(rig.a.wait(&outside).unwrap_err().0, CUresult::CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    assert_eq!(inside.try_is_complete().unwrap_err().0, CUresult::CUDA_ERROR_CAPTURED_EVENT);

    // SAFETY: the stream is live.
    unsafe { result::stream::end_capture(rig.a.cu_stream()) }.unwrap();
    rig.a.synchronize().unwrap();
    assert_eq!(rig.sim.counters().launches, 0);
}
