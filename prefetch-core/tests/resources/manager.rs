//! A manager allocates through its resources.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use prefetch_core::resource::*;
use prefetch_core::{Column, Manager, ManagerBuilder, Memory, Result};

use crate::rig::{BYTES, ROWS, Rig, assert_fails};
use crate::{Gpu, MIB};

/// Sums columns of twice the budget, and checks the answer, the faults and the leaks.
fn oversubscribe(
    gpu: Gpu,
    memory: Memory,
    settings: impl FnOnce(ManagerBuilder) -> ManagerBuilder,
) -> Result<()> {
    let rig = Rig::simulated(gpu.simulator, memory, |builder| settings(builder.budget(3 * BYTES)));
    let mut sums = Column::zeros(&rig.manager, &rig.stream, ROWS)?;
    for terms in (1..=5).map(|first| rig.column(first)).collect::<Result<Vec<_>>>()? {
        rig.add(&rig.stream, sums.view_mut(), terms.view())?;
    }
    assert_eq!(sums.slice(..2).to_vec(&rig.stream)?, [15, 20]);
    assert_eq!(rig.simulator().counters().faulted_bytes, 0);
    drop(sums);
    rig.finish();
    Ok(())
}

#[test]
fn spill_takes_both_tiers_from_the_users_resources_and_gives_all_back() -> Result<()> {
    let gpu = Gpu::new(64 * MIB);
    let device = Arc::new(Statistics::new(Plain::new()));
    let host = Arc::new(Statistics::new(Pinned::new()));
    let pooled = Pool::new(&gpu.context, host.clone())?;
    oversubscribe(gpu, Memory::Spill, |builder| builder.resource(device.clone()).resource(pooled))?;
    assert_eq!(device.counts().peak_bytes, 3 * BYTES as u64);
    assert_eq!(host.counts().peak_bytes, MIB as u64);
    Ok(())
}

#[test]
fn managed_columns_from_a_prefetching_pool_fault_nothing() -> Result<()> {
    let gpu = Gpu::new(64 * MIB);
    let pool = Pool::new(&gpu.context, Managed::new(&gpu.context)?)?;
    oversubscribe(gpu, Memory::Managed, |builder| builder.resource(Prefetching::new(pool)))
}

#[test]
fn by_default_small_managed_columns_share_a_slab_and_a_large_one_leaves_no_pages() -> Result<()> {
    let gpu = Gpu::new(64 * MIB);
    let manager = Manager::builder(&gpu.context).memory(Memory::Managed).build()?;
    drop(Column::<u8>::zeros(&manager, &gpu.stream, MIB)?);
    gpu.simulator.check().unwrap();
    assert_eq!(gpu.simulator.counters().resident_managed_bytes, 0);
    let _small = [(); 20].map(|()| Column::<u8>::zeros(&manager, &gpu.stream, 100).unwrap());
    assert_eq!(gpu.simulator.counters().system_allocations, 2);
    Ok(())
}

#[test]
fn a_managed_resource_implies_managed_memory_and_a_contradiction_is_refused() -> Result<()> {
    let gpu = Gpu::new(64 * MIB);
    let builder = Manager::builder(&gpu.context).resource(Managed::new(&gpu.context)?);
    assert_eq!(builder.clone().build()?.memory(), Memory::Managed);
    assert_fails(builder.clone().memory(Memory::Spill).build(), &["a managed resource", "`spill`"]);
    assert_fails(builder.resource(Plain::new()).build(), &["a device resource", "`managed`"]);
    Ok(())
}

#[test]
fn a_resources_own_advice_reaches_the_caller() -> Result<()> {
    let gpu = Gpu::new(64 * MIB);
    let builder = Manager::builder(&gpu.context).resource(Limiting::new(Plain::new(), 1024));
    let manager = builder.memory(Memory::Device).build()?;
    assert_fails(Column::<u8>::zeros(&manager, &gpu.stream, 2048), &["raise the limit"]);
    Ok(())
}

#[test]
fn each_device_has_a_default_manager_that_can_be_replaced() -> Result<()> {
    let (gpu, second) = (Gpu::new(64 * MIB), Gpu::new(64 * MIB));
    let _column = Column::<u8>::zeros(&Manager::default_for(&gpu.context)?, &gpu.stream, 512)?;
    assert_eq!(Manager::default_for(&gpu.context)?.stats().device_bytes, 512);
    assert_eq!(Manager::default_for(&second.context)?.stats().device_bytes, 0);

    let former = Manager::builder(&gpu.context).budget(MIB).build()?.set_default();
    assert_eq!(former.map(|manager| manager.stats().device_bytes), Some(512));
    assert_eq!(Manager::default_for(&gpu.context)?.budget(), MIB);
    Ok(())
}

#[test]
fn a_resource_that_panics_gives_errors_and_the_manager_carries_on() -> Result<()> {
    let is_broken = Arc::new(AtomicBool::new(true));
    let flag = is_broken.clone();
    let none = OnFailure::new(Limiting::new(Pinned::new(), 0), move |_| {
        assert!(!flag.load(Relaxed), "no pinned memory today");
        false
    });
    let settings = |builder: ManagerBuilder| builder.budget(32 * BYTES).resource(none);
    let rig = Rig::simulated(Gpu::new(64 * MIB).simulator, Memory::Spill, settings);

    // The last of these have the tier's threads grow the pool.
    let zeros = |_| Column::<u32>::zeros(&rig.manager, &rig.stream, ROWS);
    let columns = (0..32).map(zeros).collect::<Result<Vec<_>>>()?;
    (0..8).for_each(|_| assert_fails(rig.column(1), &["pinned host memory panicked", "today"]));

    is_broken.store(false, Relaxed);
    let mut sums = rig.column(1)?;
    rig.add(&rig.stream, sums.view_mut(), columns[0].view())?;
    assert_eq!(sums.slice(..2).to_vec(&rig.stream)?, [1, 2]);
    drop((sums, columns));
    rig.finish();
    Ok(())
}
