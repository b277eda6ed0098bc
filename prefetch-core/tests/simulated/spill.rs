//! What the spill back end asks of the driver.

use prefetch_core::{ChunkedColumn, Column, Memory, Plan, Policy, Result, in_step};

use crate::rig::{BYTES, ROWS, Rig};
use crate::roomy;

fn chunks(rig: &Rig, count: u32) -> Result<ChunkedColumn<u32>> {
    (0..count).map(|first| rig.column(first)).collect()
}

fn scan(rig: &Rig, terms: &ChunkedColumn<u32>, sums: &mut Column<u32>) -> Result<()> {
    in_step(terms)?.try_for_each(|(_, terms)| rig.add(&rig.stream, sums.view_mut(), terms))?;
    Ok(rig.context.synchronize()?)
}

#[test]
fn the_managers_counts_are_the_drivers() -> Result<()> {
    let rig = roomy(Memory::Spill, |builder| builder.budget(4 * BYTES));
    let (mut sums, terms) = (chunks(&rig, 5)?, chunks(&rig, 5)?);
    in_step((&mut sums, &terms))?
        .try_for_each(|(_, (sums, terms))| rig.add(&rig.stream, sums, terms))?;
    rig.simulator().check().unwrap();
    let (stats, counters) = (rig.manager.stats(), rig.simulator().counters());
    assert_eq!(stats.to_device_bytes, counters.to_device_bytes());
    assert_eq!(stats.to_host_bytes, counters.to_host_bytes());
    assert_eq!(stats.peak_device_bytes, counters.peak_device_bytes);
    assert!(stats.to_host_bytes >= 3 * BYTES as u64);
    Ok(())
}

#[test]
fn a_steady_loop_asks_the_system_for_nothing() -> Result<()> {
    let rig = roomy(Memory::Spill, |builder| builder.budget(8 * BYTES));
    let terms = chunks(&rig, 12)?;
    let pass = |round: usize| {
        let _scratch = Column::<u8>::zeros(&rig.manager, &rig.stream, 1000 << (round % 3))?;
        scan(&rig, &terms, &mut rig.column(0)?)
    };
    (0..6).try_for_each(pass)?;
    let before = rig.simulator().counters().system_allocations;
    (0..6).try_for_each(pass)?;
    assert_eq!(rig.simulator().counters().system_allocations, before);
    Ok(())
}

#[test]
fn lru_cycles_all_of_a_loop_through_and_the_other_policies_only_the_excess() -> Result<()> {
    for (policy, expected) in
        [(Policy::Lru, 150..=150), (Policy::Auto, 50..=54), (Policy::Planned, 50..=54)]
    {
        let rig = roomy(Memory::Spill, |builder| builder.budget(101 * BYTES).policy(policy));
        let (terms, mut sums) = (chunks(&rig, 150)?, rig.column(0)?);
        (0..2).try_for_each(|_| scan(&rig, &terms, &mut sums))?;
        let (loaded, _) = rig.moved(|| scan(&rig, &terms, &mut sums))?;
        assert!(expected.contains(&(loaded / BYTES)), "{policy} loaded {} chunks", loaded / BYTES);
    }
    Ok(())
}

#[test]
fn a_declared_launch_finds_its_column_loaded_by_the_one_before() -> Result<()> {
    let rig = roomy(Memory::Spill, |builder| builder.budget(100 * BYTES).policy(Policy::Planned));
    let (first, second, mut sums) = (rig.column(1)?, rig.column(2)?, rig.column(0)?);
    rig.spill_all()?;
    let mut plan = Plan::new();
    plan.launch((&mut sums, &first))?.launch((&mut sums, &second))?;
    let _declared = rig.manager.declare(&plan)?;
    assert_eq!(rig.moved(|| rig.add(&rig.stream, sums.view_mut(), first.view()))?, (3 * BYTES, 0));
    assert_eq!(rig.moved(|| rig.add(&rig.stream, sums.view_mut(), second.view()))?, (0, 0));
    assert_eq!(sums.to_vec(&rig.stream)?[ROWS - 1], 3 * ROWS as u32);
    Ok(())
}

#[test]
fn the_default_budget_is_what_is_free_less_a_margin() {
    let rig = roomy(Memory::Spill, |builder| builder);
    let free = rig.context.mem_get_info().unwrap().0;
    assert_eq!(rig.manager.budget(), free - free / 8);
}
