//! The system has less to give than the limits allow: others use the GPU, or pinning is refused.

use cudarc::driver::sys::CUresult;
use prefetch_core::{Column, ManagerBuilder, Memory, Result, Tier};
use prefetch_sim::Simulator;

use crate::rig::{BYTES, ROWS, Rig, assert_fails, count_from, with_tiers};
use crate::roomy;

/// A card for so many test columns, and a manager that believes it has all of it.
fn on_card(columns: usize, settings: impl FnOnce(ManagerBuilder) -> ManagerBuilder) -> Rig {
    let simulator = Simulator::builder().capacity(columns * BYTES).build().unwrap();
    Rig::simulated(simulator, Memory::Spill, |builder| settings(builder.budget(columns * BYTES)))
}

#[test]
fn when_another_library_takes_the_gpu_a_job_keeps_to_what_is_left_and_later_takes_it_back()
-> Result<()> {
    let rig = on_card(200, |builder| builder);
    let others = rig.stream.alloc_zeros::<u8>(160 * BYTES)?;
    let columns = rig.columns(60)?;
    (0..3).try_for_each(|_| rig.scan(&columns))?;
    let (loaded, _) = rig.moved(|| rig.scan(&columns))?;
    assert!((21..=26).contains(&(loaded / BYTES)), "{} columns were loaded", loaded / BYTES);

    drop(others);
    rig.context.synchronize()?;
    (0..4).try_for_each(|_| rig.scan(&columns))?;
    assert_eq!(rig.moved(|| rig.scan(&columns))?, (0, 0));
    Ok(())
}

#[test]
fn a_launch_that_needs_more_than_was_resident_when_the_gpu_ran_out_still_gets_it() -> Result<()> {
    let rig = on_card(20, |builder| builder);
    let _others = rig.stream.alloc_zeros::<u8>(10 * BYTES)?;
    let zeros = |columns| Column::<u32>::zeros(&rig.manager, &rig.stream, columns * ROWS);
    let (small, large) = (zeros(6)?, zeros(8)?);
    drop(large.data_prefetch(&rig.stream)?);
    assert_eq!(rig.manager.tier_of(&small)?, Tier::Host);
    assert_eq!(rig.manager.tier_of(&large)?, Tier::Device);
    Ok(())
}

#[test]
fn a_restore_that_the_gpu_has_no_room_for_leaves_the_spilled_copy_for_a_later_try() -> Result<()> {
    for (on_demand, taken, cure) in [(true, 3, "split"), (false, 2, "CUDF_SPILL_ON_DEMAND")] {
        let rig = on_card(4, |builder| builder.spill_on_demand(on_demand));
        let (mut sums, terms) = (rig.column(0)?, rig.column(1)?);
        assert_eq!(rig.manager.spill_bytes(usize::MAX)?, 2 * BYTES);
        let others = rig.stream.alloc_zeros::<u8>(taken * BYTES)?;
        let _resident = rig.column(2)?;
        let parts = ["out of device memory", cure, "lower the budget"];
        assert_fails(rig.add(&rig.stream, sums.view_mut(), terms.view()), &parts);
        drop(others);
        rig.context.synchronize()?;
        rig.add(&rig.stream, sums.view_mut(), terms.view())?;
        assert_eq!(sums.slice(..2).to_vec(&rig.stream)?, [1, 3]);
    }
    Ok(())
}

#[test]
fn a_thread_that_holds_a_guard_when_the_gpu_runs_out_spills_something_else() -> Result<()> {
    let rig = on_card(8, |builder| builder);
    let _others = rig.stream.alloc_zeros::<u8>(5 * BYTES)?;
    let held = rig.column(7)?;
    let guard = held.data_prefetch(&rig.stream)?;
    rig.scan(&rig.columns(6)?)?;
    assert!(rig.stream.clone_dtoh(&guard)? == count_from(7, ROWS));
    Ok(())
}

#[test]
fn memory_that_is_spilled_for_another_allocator_is_there_for_it() -> Result<()> {
    let rig = on_card(8, |builder| builder);
    let mut columns = rig.columns(8)?;
    columns
        .iter_mut()
        .zip(0..)
        .try_for_each(|(column, first)| rig.fill(&rig.stream, column.view_mut(), first))?;
    assert!(rig.stream.alloc_zeros::<u8>(3 * BYTES).is_err());
    rig.manager.spill_bytes(3 * BYTES)?;
    let _others = rig.stream.alloc_zeros::<u8>(3 * BYTES)?;
    rig.scan(&columns)
}

#[test]
fn spilling_goes_on_through_pageable_memory_when_pinning_is_refused() -> Result<()> {
    for status in [CUresult::CUDA_ERROR_OUT_OF_MEMORY, CUresult::CUDA_ERROR_OPERATING_SYSTEM] {
        let rig = roomy(Memory::Spill, |builder| with_tiers(builder, 2, 8).host_limit(8 * BYTES));
        (2..100).for_each(|nth| rig.simulator().fail_nth("cuMemHostAlloc", nth, status));
        let mut columns = rig.columns(12)?;
        for (column, first) in columns.iter_mut().zip(0..) {
            rig.fill(&rig.stream, column.view_mut(), first + 1)?;
            rig.add(
                &rig.stream,
                column.view_mut(),
                Column::from_slice(&rig.manager, &rig.stream, &[u32::MAX; ROWS])?.view(),
            )?;
        }
        rig.scan(&columns)?;
        assert_eq!(rig.manager.stats().pageable_bytes, 7 * BYTES as u64);
        drop(columns);
        rig.finish();
    }
    Ok(())
}

#[test]
fn pageable_memory_loads_the_rest_of_a_column_of_which_a_guard_holds_a_part() -> Result<()> {
    let rig = roomy(Memory::Spill, |builder| builder.budget(2 * BYTES));
    rig.simulator().fail_next("cuMemHostAlloc", CUresult::CUDA_ERROR_OUT_OF_MEMORY);
    let columns = rig.columns(1)?;
    rig.spill_all()?;
    let _guard = columns[0].slice(..ROWS / 4 * 3).data_prefetch(&rig.stream)?;
    rig.scan(&columns)
}

#[test]
fn on_a_full_card_an_adopted_slice_makes_room_once_its_free_has_run() -> Result<()> {
    let rig = on_card(4, |builder| builder);
    let adopt =
        |first| Ok(Column::adopt(&rig.manager, rig.stream.clone_htod(&count_from(first, ROWS))?)?);
    let columns = (0..4).map(adopt).collect::<Result<Vec<_>>>()?;
    let make = || Column::<u32>::zeros(&rig.manager, &rig.stream, ROWS)?.fill_zero(&rig.stream);
    assert_eq!(rig.moved(make)?, (0, BYTES));
    rig.scan(&columns)
}

#[test]
fn host_memory_is_pinned_in_the_background_once_the_budget_is_nearly_full() -> Result<()> {
    let rig = roomy(Memory::Spill, |builder| builder.budget(8 * BYTES));
    let zeros = |_| Column::<u32>::zeros(&rig.manager, &rig.stream, ROWS);
    let _roomy = (0..6).map(zeros).collect::<Result<Vec<_>>>()?;
    assert_eq!(rig.simulator().counters().live_pinned_bytes, 0);
    let _nearly_full = zeros(6)?;
    let start = std::time::Instant::now();
    while rig.simulator().counters().live_pinned_bytes == 0 {
        assert!(start.elapsed().as_secs() < 60, "nothing was pinned");
        std::thread::yield_now();
    }
    assert_eq!(rig.manager.stats().to_host_bytes, 0);
    Ok(())
}
