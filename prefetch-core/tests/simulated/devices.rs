//! Each kind of device works, or says what to use.

use prefetch_core::{Memory, Result};
use prefetch_sim::Simulator;

use crate::rig::{BYTES, ROWS, Rig, assert_fails, count_from};
use crate::roomy;

#[test]
fn an_integrated_gpu_and_older_drivers_run_every_kind_of_memory() -> Result<()> {
    let builder = Simulator::builder;
    for memory in [Memory::Spill, Memory::Managed, Memory::Device] {
        for device in [
            builder().integrated(true),
            builder().driver_version(12, 0),
            builder().driver_version(12, 8),
        ] {
            let rig = Rig::simulated(device.build().unwrap(), memory, |builder| {
                builder.budget(2 * BYTES)
            });
            let mut sums = rig.column(0)?;
            for first in 1..4 {
                rig.add(&rig.stream, sums.view_mut(), rig.column(first)?.view())?;
            }
            assert_eq!(sums.slice(..2).to_vec(&rig.stream)?, [6, 10]);
            drop(sums);
            rig.finish();
        }
    }
    Ok(())
}

#[test]
fn a_column_reaches_a_second_gpu_by_a_copy_and_not_by_its_stream() -> Result<()> {
    let [first, second] = [(); 2].map(|()| roomy(Memory::Spill, |builder| builder));
    let mut column = first.column(0)?;
    first.fill(&first.stream, column.view_mut(), 5)?;
    assert_fails(
        second.fill(&second.stream, column.view_mut(), 0),
        &["another context", "copy_to"],
    );

    let terms = column.view().copy_to(&first.stream, &second.manager, &second.stream)?;
    let mut sums = prefetch_core::Column::zeros(&second.manager, &second.stream, ROWS)?;
    second.add(&second.stream, sums.view_mut(), terms.view())?;
    assert_eq!(sums.to_vec(&second.stream)?, count_from(5, ROWS));
    Ok(())
}
