//! What compression asks of the driver, and how it copes with what the driver refuses.

use cudarc::driver::sys::CUresult;
use fastrand::Rng;
use prefetch_core::trace::Trace;
use prefetch_core::{Column, Compression, ManagerBuilder, Memory, Policy, Result};
use prefetch_sim::Simulator;

use crate::rig::{BYTES, ROWS, Rig, count_from, with_tiers};
use crate::roomy;

fn compressing(builder: ManagerBuilder) -> ManagerBuilder {
    builder.budget(32 * BYTES).compression(Compression::Auto)
}

/// Uploads columns of random bytes in words, and reads each of them so many times.
fn scan_noise(rig: &Rig, count: usize, passes: usize) -> Result<Vec<Column<u32>>> {
    let mut rng = Rng::with_seed(1);
    let column = |_| {
        let values = Vec::from_iter((0..ROWS).map(|_| rng.u32(..256)));
        Column::from_slice(&rig.manager, &rig.stream, &values)
    };
    let columns = (0..count).map(column).collect::<Result<Vec<_>>>()?;
    for column in columns.iter().cycle().take(passes * count) {
        drop(column.data_prefetch(&rig.stream)?);
    }
    rig.simulator().check().unwrap();
    Ok(columns)
}

#[test]
fn the_managers_counts_are_what_crossed_the_link() -> Result<()> {
    let rig = roomy(Memory::Spill, compressing);
    let _columns = scan_noise(&rig, 160, 3)?;
    let (stats, counters) = (rig.manager.stats(), rig.simulator().counters());
    assert!(stats.compressed_bytes > 0 && stats.spilled_compressed_bytes > 0);
    assert_eq!(stats.to_device_bytes, counters.to_device_bytes());
    assert_eq!(stats.to_host_bytes, counters.to_host_bytes());
    assert!(counters.peak_device_bytes <= 32 * BYTES as u64);
    Ok(())
}

#[test]
fn large_pages_that_are_loaded_ahead_are_copied_and_that_room_goes_back() -> Result<()> {
    const MIB: usize = 1 << 20;
    // Its pages have 1 MiB.
    let settings = |builder| compressing(builder).budget(128 * MIB).host_limit(63 * MIB);
    let (rig, mut rng) = (roomy(Memory::Spill, settings), Rng::with_seed(1));
    rig.manager.overlap_decompression();
    let values = Vec::from_iter((0..MIB / 2 + 90).map(|_| rng.u32(..1 << 24)));
    let make = |at| Column::from_slice(&rig.manager, &rig.stream, &values[at..][..MIB / 2]);
    let columns = (0..90).map(make).collect::<Result<Vec<_>>>()?;
    let pass = || -> Result<_> {
        let before = rig.simulator().counters();
        for (at, column) in columns.iter().enumerate() {
            let guard = column.data_prefetch(&rig.stream)?;
            if at % 3 == 0 {
                assert!(rig.stream.clone_dtoh(&guard)? == values[at..][..MIB / 2]);
            }
        }
        let after = rig.simulator().counters();
        Ok([
            after.to_device_bytes() - before.to_device_bytes(),
            after.read_in_place_bytes - before.read_in_place_bytes,
        ])
    };
    (0..3).try_for_each(|_| pass().map(drop))?;
    let [crossed, by_kernels] = pass()?;
    assert!(crossed > 4 * MIB as u64 && by_kernels < crossed / 4, "{by_kernels} of {crossed}");
    assert!(rig.simulator().counters().peak_device_bytes <= 128 * MIB as u64);

    rig.manager.spill_bytes(usize::MAX)?;
    assert_eq!(
        (rig.manager.stats().device_bytes, rig.simulator().counters().live_device_bytes),
        (0, 0)
    );
    Ok(())
}

#[test]
fn a_replay_goes_by_the_recorded_sizes() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rig = roomy(Memory::Spill, |builder| compressing(builder).trace(file.path()));
    drop(scan_noise(&rig, 160, 6)?);
    let real = rig.manager.stats();
    rig.finish();

    let trace = Trace::open(file.path()).unwrap();
    let replay = trace.replay(32 * BYTES, Policy::Auto).unwrap();
    let raw = trace.without_compression().replay(32 * BYTES, Policy::Auto).unwrap();
    assert!(replay.to_device_bytes.abs_diff(real.to_device_bytes) < real.to_device_bytes / 5);
    assert!(
        replay.decompressed_bytes.abs_diff(real.decompressed_bytes) < real.decompressed_bytes / 10
    );
    assert!(raw.to_device_bytes > 2 * replay.to_device_bytes && raw.decompressed_bytes == 0);
    Ok(())
}

#[test]
fn a_steady_loop_takes_two_kernels_of_ours_for_a_launch_and_no_memory() -> Result<()> {
    let rig = roomy(Memory::Spill, compressing);
    let columns = rig.columns(64)?;
    let pass = || {
        for group in columns.chunks(2) {
            drop(prefetch_core::DataPrefetch::data_prefetch((&group[0], &group[1]), &rig.stream)?);
        }
        rig.simulator().check().unwrap();
        Ok::<_, prefetch_core::Error>(rig.simulator().counters())
    };
    (0..4).try_for_each(|_| pass().map(drop))?;
    let (before, after) = (pass()?, pass()?);
    assert!((1..=2 * 32).contains(&(after.library_launches - before.library_launches)));
    assert_eq!(after.system_allocations, before.system_allocations);
    Ok(())
}

#[test]
fn on_a_card_that_others_have_filled_it_keeps_to_what_is_left() -> Result<()> {
    let simulator = Simulator::builder().capacity(32 * BYTES).build().unwrap();
    let rig = Rig::simulated(simulator, Memory::Spill, compressing);
    let _others = rig.stream.alloc_zeros::<u8>(20 * BYTES)?;
    let columns = rig.columns(40)?;
    (0..4).try_for_each(|_| rig.scan(&columns))?;
    assert!(rig.manager.stats().compressed_bytes > 0);
    Ok(())
}

#[test]
fn without_its_kernels_or_without_pinned_memory_it_spills_raw() -> Result<()> {
    for call in ["cuModuleLoadData", "cuMemHostAlloc"] {
        let rig = roomy(Memory::Spill, compressing);
        (1..50).for_each(|nth| {
            rig.simulator().fail_nth(call, nth, CUresult::CUDA_ERROR_OUT_OF_MEMORY)
        });
        let columns = rig.columns(40)?;
        (0..2).try_for_each(|_| rig.scan(&columns))?;
        assert_eq!(rig.manager.stats().decompressed_bytes, 0, "{call}");
    }
    Ok(())
}

#[test]
fn a_compressed_page_in_pageable_memory_is_decompressed_by_the_cpu() -> Result<()> {
    let rig = roomy(Memory::Spill, |builder| compressing(builder).host_limit(64 * BYTES));
    let refusal = CUresult::CUDA_ERROR_OUT_OF_MEMORY;
    (2..100).for_each(|nth| rig.simulator().fail_nth("cuMemHostAlloc", nth, refusal));
    let columns = rig.columns(60)?;
    // Later, once the pages have been compressed, that memory may have been given back as idle.
    assert!(rig.manager.stats().pageable_bytes > 0);
    for _ in 0..3 {
        rig.scan(&columns)?;
        rig.manager.spill_bytes(usize::MAX)?;
    }
    assert!(rig.manager.stats().decompressed_bytes > 0);
    Ok(())
}

#[test]
fn pages_that_find_no_gap_in_a_full_host_tier_go_raw() -> Result<()> {
    let settings = |builder| with_tiers(builder, 1, 1).compression(Compression::Auto);
    let rig = roomy(Memory::Spill, settings);
    let mut changed = Column::zeros(&rig.manager, &rig.stream, ROWS)?;
    rig.fill(&rig.stream, changed.view_mut(), 5)?;
    let _filler = rig.column(0)?;
    rig.manager.spill_bytes(usize::MAX)?;
    assert!(changed.to_vec(&rig.stream)? == count_from(5, ROWS));
    Ok(())
}
