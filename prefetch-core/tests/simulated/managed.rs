//! The managed back end asks for exactly what a launch needs, before it needs it.

use cudarc::driver::DevicePtr;
use prefetch_core::hint::{Toward, prefetch_raw};
use prefetch_core::resource::{Managed, Pool, Resource};
use prefetch_core::{
    ChunkedColumn, Column, Device, Manager, Memory, Policy, Result, Switch, Utf8, in_step,
};
use prefetch_sim::{FaultKind, Simulator};

use crate::rig::{BYTES, ROWS, Rig, assert_fails, count_from};
use crate::roomy;

/// The default keys, less the one that would have the data there already.
fn at_launch_only() -> Rig {
    roomy(Memory::Managed, |builder| builder.switch("launch,explicit".parse().unwrap()))
}

#[test]
fn a_launch_faults_nothing_with_prefetching_on_and_everything_with_it_off() -> Result<()> {
    for (switch, faulted) in [("on", 0), ("launch", 0), ("off", 2 * BYTES as u64)] {
        let rig = roomy(Memory::Managed, |builder| builder.switch(switch.parse().unwrap()));
        let (mut sums, terms) = (rig.column(1)?, rig.column(2)?);
        rig.add(&rig.stream, sums.view_mut(), terms.view())?;
        assert_eq!(sums.slice(..2).to_vec(&rig.stream)?, [3, 5]);
        assert_eq!(rig.simulator().counters().faulted_bytes, faulted, "{switch}");
        let reported = rig.simulator().check_prefetched().err().map(|fault| fault.kind);
        assert_eq!(reported, (faulted > 0).then_some(FaultKind::NotPrefetched));
    }
    Ok(())
}

#[test]
fn a_view_asks_for_exactly_its_bytes_on_the_callers_stream() -> Result<()> {
    let rig = at_launch_only();
    let column = Column::from_slice(&rig.manager, &rig.stream, &vec![1.0f64; 1 << 20])?;
    let guard = column.slice(1000..2000).data_prefetch(&rig.stream)?;
    let asked = rig.simulator().prefetches();
    let address = guard.device_ptr(&rig.stream).0;
    assert_eq!(address, column.data_prefetch(&rig.stream)?.device_ptr(&rig.stream).0 + 8000);
    assert!(
        asked.iter().all(|call| (call.address, call.bytes) == (address, 8000) && call.stream != 0)
    );
    assert_eq!(asked.last().unwrap().stream, rig.stream.cu_stream() as usize);
    Ok(())
}

#[test]
fn every_launch_prefetches_again_since_the_driver_may_have_moved_the_pages() -> Result<()> {
    let rig = at_launch_only();
    let (mut sums, terms) = (rig.column(1)?, rig.column(2)?);
    rig.add(&rig.stream, sums.view_mut(), terms.view())?;
    let before = rig.simulator().prefetches().len();
    rig.add(&rig.stream, sums.view_mut(), terms.view())?;
    assert_eq!(rig.simulator().prefetches().len() - before, 2);
    Ok(())
}

#[test]
fn what_has_no_bytes_makes_no_call() -> Result<()> {
    let rig = at_launch_only();
    drop(Column::<f32>::from_slice(&rig.manager, &rig.stream, &[])?.data_prefetch(&rig.stream)?);
    let counters = rig.simulator().counters();
    assert_eq!((counters.prefetch_calls, counters.system_allocations), (0, 0));

    let blanks = Column::<Utf8>::from_values(&rig.manager, &rig.stream, &vec![String::new(); 3])?;
    drop(blanks.data_prefetch(&rig.stream)?);
    let offsets_only = rig.simulator().prefetches().iter().map(|call| call.bytes).max();
    assert_eq!((offsets_only, rig.simulator().counters().system_allocations), (Some(16), 1));
    Ok(())
}

#[test]
fn no_prefetch_reaches_the_driver_for_plain_memory_or_with_the_switch_off() -> Result<()> {
    for (memory, switch, columns) in [
        (Memory::Spill, Switch::ON, 5),
        (Memory::Device, Switch::ON, 2),
        (Memory::Managed, Switch::OFF, 5),
    ] {
        let rig = roomy(memory, |builder| builder.switch(switch).budget(3 * BYTES));
        let mut sums = Column::zeros(&rig.manager, &rig.stream, ROWS)?;
        for terms in (0..columns).map(|first| rig.column(first)).collect::<Result<Vec<_>>>()? {
            rig.manager.will_need(&terms)?;
            rig.add(&rig.stream, sums.view_mut(), terms.view())?;
        }
        assert_eq!(sums.to_vec(&rig.stream)?[0], (0..columns).sum::<u32>());
        assert_eq!(rig.simulator().counters().prefetch_calls, 0, "{memory}");
    }
    Ok(())
}

#[test]
fn past_the_cards_size_the_planner_evicts_so_that_the_driver_never_has_to() -> Result<()> {
    const CARD: usize = 64 * BYTES;
    for policy in [Policy::Auto, Policy::Planned] {
        let simulator = Simulator::builder().capacity(CARD).build().unwrap();
        let rig = Rig::simulated(simulator, Memory::Managed, |builder| {
            builder.budget(CARD).policy(policy)
        });
        let terms: ChunkedColumn<u32> = (0..95).map(|_| rig.column(0)).collect::<Result<_>>()?;
        let mut sums = rig.column(0)?;
        let mut moved = Vec::new();
        for _ in 0..4 {
            for (_, terms) in in_step(&terms)? {
                rig.add(&rig.stream, sums.view_mut(), terms)?;
            }
            rig.simulator().check().unwrap();
            moved.push(rig.simulator().counters().to_device_bytes() as usize);
        }
        let counters = rig.simulator().counters();
        assert_eq!((counters.faulted_bytes, counters.evicted_bytes), (0, 0));
        assert!(moved[3] - moved[2] <= 36 * BYTES, "{policy}: {moved:?}");
        assert!(
            sums.to_vec(&rig.stream)?
                .into_iter()
                .eq(count_from(0, ROWS).iter().map(|row| row * 381))
        );
    }
    Ok(())
}

#[test]
fn a_device_without_concurrent_managed_access_is_told_to_use_spill() {
    let simulator = Simulator::builder().concurrent_managed_access(false).build().unwrap();
    let builder = Manager::builder(&simulator.context());
    assert_fails(
        builder.clone().memory(Memory::Managed).build(),
        &["concurrent managed access", "`spill`"],
    );
    assert!(builder.memory(Memory::Spill).build().is_ok());
}

#[test]
fn a_pools_freed_block_is_discarded_so_that_its_dead_pages_are_never_copied() -> Result<()> {
    for (version, copied_back) in [(13, 0), (12, 1 << 20)] {
        let simulator = Simulator::builder().driver_version(version, 0).build().unwrap();
        let context = simulator.context();
        assert!(Device::query(&context)?.simulated);
        let (stream, pool) = (context.new_stream()?, Pool::new(&context, Managed::new(&context)?)?);
        // SAFETY: each block is managed, and is freed on the stream that has all of its uses.
        Switch::ON.scope(|| unsafe {
            let first = pool.allocate(1 << 20, &stream)?;
            prefetch_raw(first, 1 << 20, Toward::Device, &stream)?;
            pool.free(first, 1 << 20, &stream)?;
            let second = pool.allocate(1 << 20, &stream)?;
            assert_eq!(second, first);
            prefetch_raw(second, 1 << 20, Toward::Host, &stream)?;
            pool.free(second, 1 << 20, &stream)
        })?;
        simulator.check().unwrap();
        assert_eq!(simulator.counters().to_host_bytes(), copied_back, "CUDA {version}");
    }
    Ok(())
}

#[test]
fn a_launch_of_more_than_the_budget_prefetches_what_fits_and_faults_the_rest() -> Result<()> {
    let rig = crate::roomy(Memory::Managed, |builder| builder.budget(BYTES));
    let (mut sums, terms) = (rig.column(1)?, rig.column(2)?);
    rig.manager.move_to((&sums, &terms), prefetch_core::Tier::Host)?;
    rig.context.synchronize()?;
    let before = rig.simulator().counters().faulted_bytes;
    rig.add(&rig.stream, sums.view_mut(), terms.view())?;
    rig.context.synchronize()?;
    let faulted = (rig.simulator().counters().faulted_bytes - before) as usize;
    assert!((BYTES..=BYTES * 3 / 2).contains(&faulted), "{faulted}");

    rig.manager.discard(&mut sums)?;
    let (from, mut to) =
        prefetch_core::DataPrefetch::data_prefetch((&terms, sums.overwrite()), &rig.stream)?;
    rig.stream.memcpy_dtod(&from, &mut to)?;
    drop((from, to));
    rig.add(&rig.stream, sums.view_mut(), terms.view())?;
    assert!(sums.to_vec(&rig.stream)?.into_iter().eq((2..).take(ROWS).map(|it| 2 * it)));
    drop((sums, terms));
    rig.finish();
    Ok(())
}

#[test]
fn a_guard_of_more_than_the_budget_leaves_room_for_launches_and_so_do_many_columns() -> Result<()> {
    let rig = crate::roomy(Memory::Managed, |builder| builder.budget(BYTES));
    let zeros = |rows| Column::<u32>::zeros(&rig.manager, &rig.stream, rows);
    let (mut large, mut small) = (zeros(2 * ROWS)?, zeros(ROWS / 4)?);
    assert_fails(large.expose(&rig.stream), &["`expose` needs 128.0 KiB"]);
    let guard = large.data_prefetch(&rig.stream)?;
    rig.fill(&rig.stream, small.view_mut(), 1)?;
    drop(guard);

    let mut many = (0..40).map(|_| zeros(1)).collect::<Result<Vec<_>>>()?;
    let guards =
        prefetch_core::DataPrefetch::data_prefetch(Vec::from_iter(&mut many), &rig.stream)?;
    guards.into_iter().try_for_each(|mut guard| rig.stream.memcpy_htod(&[7], &mut guard))?;
    assert_eq!((many[39].to_vec(&rig.stream)?, small.to_vec(&rig.stream)?[9]), (vec![7], 10));
    drop((large, small, many));
    rig.finish();
    Ok(())
}
