//! What the rest of a program does meanwhile leaves a manager sound.

use std::sync::Barrier;
use std::thread;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUresult, CUstreamCaptureMode};
use prefetch_core::resource::{Limiting, Pinned, Resource};
use prefetch_core::{Column, DataPrefetch, Memory, Result, Tier};

use crate::rig::{BYTES, ROWS, with_tiers};
use crate::roomy;

#[test]
fn a_graph_sees_later_writes_though_a_view_of_its_column_was_on_its_way_from_the_disk() -> Result<()>
{
    for _ in 0..20 {
        let rig = roomy(Memory::Spill, |builder| with_tiers(builder, 4, 64));
        let (mut from, mut to) =
            (rig.column(1)?, Column::<u32>::zeros(&rig.manager, &rig.stream, 4)?);
        rig.manager.move_to(&from, Tier::Disk)?;
        let (other, gate) = (rig.context.new_stream()?, Barrier::new(2));
        let graph = thread::scope(|scope| {
            scope.spawn(|| {
                gate.wait();
                drop(from.slice(..4).data_prefetch(&other).unwrap());
            });
            gate.wait();
            rig.manager.capture(|stream| -> Result<()> {
                let (from, mut to) = (from.slice(..4), &mut to).data_prefetch(stream)?;
                Ok(stream.memcpy_dtod(&from, &mut to)?)
            })
        })?;
        rig.fill(&rig.stream, from.slice_mut(..4), 9)?;
        // SAFETY: nothing else is using the columns.
        unsafe { graph.launch(&rig.stream) }?;
        assert_eq!(to.to_vec(&rig.stream)?, [9, 10, 11, 12]);
    }
    Ok(())
}

#[test]
fn an_upload_whose_wait_fails_has_ended_when_its_borrow_does() -> Result<()> {
    let rig = roomy(Memory::Device, |builder| builder);
    let address = Pinned::new().allocate(BYTES, &rig.stream)?;
    // SAFETY: it is ours until it is freed, and the simulator fills it.
    let values = unsafe { std::slice::from_raw_parts(address as *const u32, ROWS) };
    rig.simulator().fail_nth("cuStreamSynchronize", 1, CUresult::CUDA_ERROR_UNKNOWN);
    assert!(Column::from_slice(&rig.manager, &rig.stream, values).is_err());
    // SAFETY: the borrow has ended, and so must have every use.
    unsafe { Pinned::new().free(address, BYTES, &*rig.context.new_stream()?) }?;
    rig.finish();
    Ok(())
}

#[test]
fn managed_memory_outlasts_the_prefetch_of_a_guard_on_the_per_thread_stream() -> Result<()> {
    let rig = roomy(Memory::Managed, |builder| builder);
    drop(rig.column(0)?.data_prefetch(&rig.context.per_thread_stream())?);
    rig.finish();
    Ok(())
}

#[test]
fn a_users_own_capture_leaves_the_columns_of_its_stream_free_to_spill_afterwards() -> Result<()> {
    let pageable = Limiting::new(Pinned::new(), 0);
    let rig = roomy(Memory::Spill, |builder| builder.resource(pageable));
    let other = rig.context.new_stream()?;
    let mut column = Column::<u32>::zeros(&rig.manager, &rig.stream, ROWS)?;
    column.fill_zero(&rig.stream)?;

    rig.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
    assert!(column.to_vec(&other).is_err());
    rig.stream.end_capture(CUgraphInstantiate_flags(0))?;

    rig.manager.move_to(&column, Tier::Host)?;
    assert!(column.to_vec(&other)? == [0; ROWS]);
    Ok(())
}
