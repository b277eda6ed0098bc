//! Managed columns that stream unchanged are not copied back. `Rig::simulated` asserts the simulator.

use prefetch_core::{ChunkedColumn, Memory, Policy, Result, Switch, in_step};
use prefetch_sim::{Counters, Simulator, SimulatorBuilder};

use crate::rig::{BYTES, ROWS, Rig, count_from};

const CARD: usize = 64 * BYTES;
const EXCESS: usize = 32 * BYTES;

fn full_card(simulator: SimulatorBuilder, policy: Policy, switch: Switch) -> Rig {
    let simulator = simulator.capacity(CARD).build().unwrap();
    Rig::simulated(simulator, Memory::Managed, |builder| {
        builder.budget(CARD).policy(policy).switch(switch)
    })
}

/// Scans half as much again as the card holds. Returns the data, and the totals after each pass.
fn stream(rig: &Rig) -> Result<(ChunkedColumn<u32>, Vec<Counters>)> {
    let chunks = (CARD + EXCESS) / BYTES - 1;
    let terms: ChunkedColumn<u32> = (0..chunks).map(|_| rig.column(0)).collect::<Result<_>>()?;
    let (mut sums, mut totals) = (rig.column(0)?, Vec::new());
    for _ in 0..6 {
        for (_, terms) in in_step(&terms)? {
            rig.add(&rig.stream, sums.view_mut(), terms)?;
        }
        rig.simulator().check().unwrap();
        totals.push(rig.simulator().counters());
    }
    assert_eq!(sums.to_vec(&rig.stream)?[1], 6 * chunks as u32 + 1);
    Ok((terms, totals))
}

#[test]
fn later_passes_over_unchanged_columns_copy_next_to_nothing_back() -> Result<()> {
    for (seed, (major, minor)) in [(1, (13, 0)), (2, (12, 8)), (3, (12, 0))] {
        for policy in [Policy::Auto, Policy::Planned] {
            let simulator = Simulator::builder().seed(seed).driver_version(major, minor);
            let (_, totals) = stream(&full_card(simulator, policy, Switch::default()))?;
            let [.., before, after] = totals[..] else { unreachable!() };
            let loaded = (after.to_device_bytes() - before.to_device_bytes()) as usize;
            let returned = (after.to_host_bytes() - before.to_host_bytes()) as usize;
            assert_eq!((after.faulted_bytes, after.evicted_bytes), (0, 0), "{policy}");
            assert!(loaded <= EXCESS * 5 / 4, "{policy}: {loaded}");
            assert!(returned <= loaded / 8, "{policy}: {returned} of {loaded}");
        }
    }
    Ok(())
}

#[test]
fn a_column_that_streamed_unchanged_can_be_written_without_a_fault() -> Result<()> {
    let rig = full_card(Simulator::builder(), Policy::Auto, Switch::default());
    let (mut terms, _) = stream(&rig)?;
    for (_, chunk) in in_step(&mut terms)? {
        rig.fill(&rig.stream, chunk, 7)?;
    }
    for (_, chunk) in in_step(&terms)? {
        assert_eq!(chunk.to_vec(&rig.stream)?, count_from(7, ROWS));
    }
    rig.simulator().check_prefetched().unwrap();
    assert_eq!(rig.simulator().counters().evicted_bytes, 0);
    Ok(())
}

#[test]
fn no_advice_reaches_the_driver_with_the_switch_off() -> Result<()> {
    let rig = full_card(Simulator::builder(), Policy::Auto, Switch::OFF);
    drop(stream(&rig)?);
    assert_eq!(rig.simulator().counters().advice_calls, 0);
    Ok(())
}
