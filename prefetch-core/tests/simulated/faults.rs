//! Users' mistakes and the driver's failures are reported, and lose nothing.

use cudarc::driver::sys::{CUresult, CUstreamCaptureMode};
use prefetch_core::{Column, Memory, Result, prefetch};
use prefetch_sim::{FaultKind, Simulator};

use crate::rig::{BYTES, ROWS, Rig, assert_fails, count_from, grid, plus};
use crate::roomy;

#[test]
#[prefetch(prices)]
fn a_write_through_a_shared_borrow_is_reported_with_the_kernel_and_the_column() -> Result<()> {
    for memory in [Memory::Spill, Memory::Managed, Memory::Device] {
        let rig = roomy(memory, |builder| builder);
        let (prices, fill) = (rig.column(0)?.with_name("prices"), rig.kernel("fill"));
        // SAFETY: not on a GPU, where this write would be lost. The simulator stops it.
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
    assert_fails(rig.fill(&rig.stream, column.view_mut(), 1), &["`fill`", "graph"]);
    Ok(())
}

#[test]
fn a_budget_that_the_card_cannot_meet_is_named() -> Result<()> {
    let simulator = Simulator::builder().capacity(BYTES).build().unwrap();
    let rig = Rig::simulated(simulator, Memory::Spill, |builder| builder.budget(4 * BYTES));
    let (mut sums, terms) = (rig.column(0)?, rig.column(1)?);
    let parts = ["out of device memory", "lower the budget"];
    assert_fails(rig.add(&rig.stream, sums.view_mut(), terms.view()), &parts);
    rig.simulator().set_capacity(4 * BYTES);
    rig.add(&rig.stream, sums.view_mut(), terms.view())?;
    assert_eq!(sums.slice(..2).to_vec(&rig.stream)?, [1, 3]);
    Ok(())
}

#[test]
fn whichever_call_fails_the_data_is_intact_and_a_second_try_works() -> Result<()> {
    let calls = [
        "cuMemHostAlloc",
        "cuMemcpyHtoDAsync",
        "cuMemcpyDtoHAsync",
        "cuLaunchKernel",
        "cuEventCreate",
        "cuEventRecord",
        "cuStreamWaitEvent",
    ];
    for call in calls {
        let mut failures = 0;
        for nth in 1..12 {
            let rig = roomy(Memory::Spill, |builder| builder.budget(2 * BYTES));
            let zeros = || Column::zeros(&rig.manager, &rig.stream, ROWS);
            let (mut sums, terms) = ([zeros()?, zeros()?], rig.column(1)?);
            // The host pool is full, so that spilling the sums has to grow it.
            let _ballast = (0..15).map(|_| rig.column(0)).collect::<Result<Vec<_>>>()?;
            rig.simulator().fail_nth(call, nth, CUresult::CUDA_ERROR_OUT_OF_MEMORY);
            for round in 0..6 {
                let len = ROWS >> (round / 4);
                let mut add =
                    || rig.add(&rig.stream, sums[round % 2].slice_mut(..len), terms.slice(..len));
                if add().is_err() {
                    failures += 1;
                    add()?;
                }
            }
            let once = count_from(1, ROWS / 2);
            for sums in &sums {
                let read = || sums.slice(..ROWS / 2).to_vec(&rig.stream);
                assert_eq!(
                    read().or_else(|_| read())?,
                    plus(&plus(&once, &once), &once),
                    "{call} {nth}"
                );
            }
            rig.simulator().check().unwrap();
        }
        assert!(failures > 0, "{call} never failed");
    }
    Ok(())
}
