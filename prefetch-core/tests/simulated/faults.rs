//! Users' mistakes and the driver's failures are reported, and lose nothing.

use cudarc::driver::sys::{CUresult, CUstreamCaptureMode};
use prefetch_core::{
    Column, Compression, ManagerBuilder, Memory, Pointers, Result, Tier, prefetch,
};
use prefetch_sim::FaultKind;

use crate::rig::{Change, Rig, assert_fails, count_from, grid, lenient, plus, with_tiers};
use crate::roomy;

#[test]
#[prefetch(prices)]
fn a_write_through_a_shared_borrow_is_reported_with_the_kernel_and_the_column() -> Result<()> {
    for memory in [Memory::Spill, Memory::Managed, Memory::Device] {
        let rig = roomy(memory, |builder| builder);
        let (prices, fill) = (rig.column(0)?.with_name("prices"), rig.kernel("fill"));
        // SAFETY: these are the kernel's parameters. The simulator stops the write.
        unsafe {
            rig.stream.launch_builder(&fill).arg(&prices).arg(&9u32).arg(&1u32).launch(grid(1))
        }?;
        let fault = rig.simulator().check().unwrap_err();
        assert_eq!(fault.kind, FaultKind::ReadOnlyWrite);
        assert!(
            fault.to_string().contains("`fill`") && fault.to_string().contains("`prices`"),
            "{fault}"
        );
    }
    Ok(())
}

#[test]
fn a_launch_during_graph_capture_is_refused() -> Result<()> {
    let rig = roomy(Memory::Spill, |builder| builder);
    let mut column = rig.column(0)?;
    rig.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
    assert_fails(
        rig.fill(&rig.stream, column.view_mut(), 1),
        &["`fill`", "graph", "Manager::capture"],
    );
    Ok(())
}

/// The rows of a column of two pages.
const SHORT: usize = 2048;

/// Repeats a step that fails, once, and counts that.
fn twice<T>(failures: &mut u32, cause: &str, mut step: impl FnMut() -> Result<T>) -> Result<T> {
    step().or_else(|error| {
        *failures += 1;
        assert!(error.to_string().contains(cause), "{error}");
        step()
    })
}

/// Makes columns, changes and reads them through all three tiers, and checks every value.
fn workload(rig: &Rig, failures: &mut u32, cause: &str) -> Result<()> {
    let zeros = || Column::zeros(&rig.manager, &rig.stream, SHORT);
    let mut sums = [twice(failures, cause, zeros)?, twice(failures, cause, zeros)?];
    let mut expected = [vec![0; SHORT], vec![0; SHORT]];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytemuck::cast_slice(&count_from(1, SHORT))).unwrap();
    file.as_file().set_modified(std::time::UNIX_EPOCH).unwrap();
    let terms = (0..3).map(|first| {
        twice(failures, cause, || match first {
            1 => Column::from_file(&rig.manager, &rig.stream, &file, 0, SHORT),
            _ => Column::from_slice(&rig.manager, &rig.stream, &count_from(first, SHORT)),
        })
    });
    let terms = terms.collect::<Result<Vec<_>>>()?;
    for round in 0..6 {
        let (len, sum, term) = (SHORT >> (round / 4), round % 2, round % 3);
        let add = || rig.add(&rig.stream, sums[sum].slice_mut(..len), terms[term].slice(..len));
        twice(failures, cause, add)?;
        if round == 2 {
            twice(failures, cause, || rig.manager.move_to((&sums[0], &terms[0]), Tier::Disk))?;
        }
        let added = plus(&expected[sum], &count_from(term as u32, len));
        expected[sum][..len].copy_from_slice(&added);
        // The other has just been evicted, so this waits for its write-back.
        assert!(twice(failures, cause, || sums[1 - sum].to_vec(&rig.stream))? == expected[1 - sum]);
    }
    let mut dying =
        twice(failures, cause, || Column::from_slice(&rig.manager, &rig.stream, &[3; SHORT]))?;
    twice(failures, cause, || rig.add(&rig.stream, sums[0].view_mut(), dying.last_use()))?;
    expected[0] = plus(&expected[0], &[3; SHORT]);
    twice(failures, cause, || {
        Pointers::from_iter([&terms[1]]).data_prefetch(&rig.stream).map(drop)
    })?;
    let (mut originals, change) = ([0, 1, 2].map(|it| count_from(it, SHORT)), Change::flip(5, 1));
    twice(failures, cause, || rig.tamper(&rig.stream, terms[0].view(), change))?;
    change.apply(&mut originals[0]);
    twice(failures, cause, || rig.manager.move_to(&terms[0], Tier::Host))?;
    for (column, values) in sums.iter().zip(expected).chain(terms.iter().zip(originals)) {
        assert!(twice(failures, cause, || column.to_vec(&rig.stream))? == values);
    }
    Ok(())
}

/// Compresses to the device and to the host, decompresses from both, and changes a part of a page.
fn compressing_workload(rig: &Rig, failures: &mut u32, cause: &str) -> Result<()> {
    let mut expected = Vec::from_iter((0..6).map(|first| count_from(first, SHORT)));
    let upload = |values: &Vec<u32>| {
        twice(failures, cause, || Column::from_slice(&rig.manager, &rig.stream, values))
    };
    let mut columns = expected.iter().map(upload).collect::<Result<Vec<_>>>()?;
    for (sum, term) in [(0, 1), (2, 3), (4, 5), (1, 0), (3, 2), (5, 4)] {
        let [sums, terms] = columns.get_disjoint_mut([sum, term]).unwrap();
        twice(failures, cause, || rig.add(&rig.stream, sums.view_mut(), terms.view()))?;
        expected[sum] = plus(&expected[sum], &expected[term]);
    }
    assert!(rig.manager.stats().compressed_bytes > 0);
    twice(failures, cause, || rig.fill(&rig.stream, columns[0].slice_mut(..9), 7))?;
    expected[0][..9].copy_from_slice(&count_from(7, 9));
    twice(failures, cause, || rig.manager.move_to((&columns[0], &columns[1]), Tier::Disk))?;
    twice(failures, cause, || rig.tamper(&rig.stream, columns[1].view(), Change::flip(5, 1)))?;
    Change::flip(5, 1).apply(&mut expected[1]);
    twice(failures, cause, || rig.manager.move_to(&columns[1], Tier::Host))?;
    for (column, values) in columns.iter().zip(expected) {
        assert!(twice(failures, cause, || column.to_vec(&rig.stream))? == values);
    }
    Ok(())
}

const CALLS: [&str; 10] = [
    "cuMemAllocFromPoolAsync",
    "cuMemHostAlloc",
    "cuMemcpyHtoDAsync",
    "cuMemcpyDtoHAsync",
    "cuLaunchKernel",
    "cuEventCreate",
    "cuEventRecord",
    "cuEventSynchronize",
    "cuStreamWaitEvent",
    "cuMemsetD8Async",
];

/// Runs a workload once for each time that it makes each of `calls`, and fails that one.
fn walk(
    calls: &[&str],
    settings: impl Fn(ManagerBuilder) -> ManagerBuilder,
    workload: fn(&Rig, &mut u32, &str) -> Result<()>,
) -> Result<()> {
    for call in calls {
        let mut failures = 0;
        for nth in 1.. {
            let rig = Rig::simulated(lenient().build().unwrap(), Memory::Spill, &settings);
            rig.simulator().fail_nth(call, nth, CUresult::CUDA_ERROR_UNKNOWN);
            println!("{call} {nth}");
            workload(&rig, &mut failures, "CUDA_ERROR_UNKNOWN")?;
            let is_past_the_end = rig.simulator().cancel_failures() > 0;
            rig.finish();
            if is_past_the_end {
                break;
            }
        }
        assert!(failures > 0, "{call} never failed");
    }
    Ok(())
}

#[test]
fn whichever_call_fails_the_cause_is_named_nothing_is_lost_and_a_second_try_works() -> Result<()> {
    walk(&CALLS, |builder| with_tiers(builder, 0, 1).budget(2 * SHORT * size_of::<u32>()), workload)
}

#[test]
fn the_same_holds_while_pages_are_compressed_and_decompressed() -> Result<()> {
    let settings = |builder| {
        with_tiers(builder, 0, 4)
            .budget(4 * SHORT * size_of::<u32>())
            .compression(Compression::Auto)
    };
    walk(&CALLS[..9], settings, compressing_workload)
}

/// Its pages must have 1 MiB, so one loop goes on through all the failures.
#[test]
fn the_same_holds_while_pages_come_through_the_inbox() -> Result<()> {
    const MIB: usize = 1 << 20;
    let settings = |builder: ManagerBuilder| {
        builder.compression(Compression::Auto).budget(128 * MIB).host_limit(63 * MIB)
    };
    let rig = Rig::simulated(lenient().build().unwrap(), Memory::Spill, settings);
    rig.manager.overlap_decompression();
    let mut rng = fastrand::Rng::with_seed(1);
    let values = Vec::from_iter((0..MIB / 2 + 90).map(|_| rng.u32(..1 << 24)));
    let make = |at| Column::from_slice(&rig.manager, &rig.stream, &values[at..][..MIB / 2]);
    let columns = (0..90).map(make).collect::<Result<Vec<_>>>()?;
    let copied = || {
        let counters = rig.simulator().counters();
        counters.to_device_bytes() - counters.read_in_place_bytes
    };
    let mut turns = (0..columns.len()).cycle().take(20 * columns.len());
    // Returns whether a page was copied meanwhile.
    let mut read_next = || -> Result<bool> {
        let (at, before) = (turns.next().expect("pages are copied"), copied());
        let read = || Ok(rig.stream.clone_dtoh(&columns[at].data_prefetch(&rig.stream)?)?);
        assert!(twice(&mut 0, "CUDA_ERROR_UNKNOWN", read)? == values[at..][..MIB / 2], "{at}");
        Ok(copied() > before)
    };
    (0..3 * columns.len()).try_for_each(|_| read_next().map(drop))?;
    for call in ["cuMemcpyHtoDAsync", "cuLaunchKernel", "cuEventRecord", "cuStreamWaitEvent"] {
        let mut met = 0;
        for nth in 1..=4 {
            // Loads come in runs, so the next is near.
            while !read_next()? {}
            rig.simulator().fail_nth(call, nth, CUresult::CUDA_ERROR_UNKNOWN);
            (0..3).try_for_each(|_| read_next().map(drop))?;
            met += usize::from(rig.simulator().cancel_failures() == 0);
        }
        assert!(met > 0, "{call} never failed");
    }
    (0..columns.len()).try_for_each(|_| read_next().map(drop))?;
    drop(columns);
    rig.finish();
    Ok(())
}
