//! A launch whose columns are resident costs the driver's launch, and next to nothing else.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use cudarc::driver::sys::CUresult;
use cudarc::driver::{LaunchConfig, result};
use prefetch_core::{Memory, Plan, Policy, Result, prefetch};
use prefetch_sim::Grid;

use crate::rig::{ROWS, grid};
use crate::roomy;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static HEAP_BYTES: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        HEAP_BYTES.set(HEAP_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.set(HEAP_BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The simulator allocates too, and now and then more than usual, so this takes the usual count.
fn usual_allocations(mut launch: impl FnMut() -> Result<()>) -> Result<usize> {
    let mut counts = Vec::with_capacity(101);
    for _ in 0..101 {
        let before = ALLOCATIONS.get();
        launch()?;
        counts.push(ALLOCATIONS.get() - before);
    }
    Ok(*counts.select_nth_unstable(50).1)
}

#[test]
#[prefetch(a, b, c)]
fn it_allocates_nothing_and_records_no_event() -> Result<()> {
    let rig = roomy(Memory::Spill, |builder| builder);
    rig.simulator().register("empty", |_: Grid, _: (u64, u64, u64)| {});
    let (stream, empty) = (&rig.stream, rig.kernel("empty"));
    let [mut a, mut b, mut c] = [rig.column(0)?, rig.column(0)?, rig.column(0)?];
    rig.context.synchronize()?;

    let (mut null, LaunchConfig { grid_dim, block_dim, .. }) = (0u64, grid(1));
    let raw = usual_allocations(|| {
        let (function, params) = (empty.cu_function(), &mut [(&raw mut null).cast(); 3]);
        // SAFETY: the kernel takes three pointers, and uses none.
        Ok(unsafe {
            result::launch_kernel(function, grid_dim, block_dim, 0, stream.cu_stream(), params)
        }?)
    })?;
    rig.simulator().fail_next("cuEventRecord", CUresult::CUDA_ERROR_UNKNOWN);
    let annotated = usual_allocations(|| {
        // SAFETY: as above.
        unsafe { stream.launch_builder(&empty).arg(&mut a).arg(&mut b).arg(&mut c).launch(grid(1)) }
            .map(drop)
    })?;
    assert_eq!(annotated, raw);
    assert!(
        stream.record_event(None).is_err(),
        "a launch took the failure, so it recorded an event"
    );
    Ok(())
}

#[test]
fn under_a_plan_launches_on_random_views_leave_the_heap_flat() -> Result<()> {
    let rig = roomy(Memory::Spill, |builder| builder.budget(2048).policy(Policy::Planned));
    let (column, mut rng) = (rig.column(0)?, fastrand::Rng::with_seed(1));
    let mut plan = Plan::new();
    plan.launch(column.slice(..8))?;
    let _declared = rig.manager.declare(&plan)?;
    let mut heap_after = |launches| -> Result<isize> {
        for _ in 0..launches {
            let start = rng.usize(..ROWS - 100);
            drop(column.slice(start..start + rng.usize(1..100)).data_prefetch(&rig.stream)?);
        }
        rig.context.synchronize()?;
        Ok(HEAP_BYTES.get())
    };
    // By then the planner remembers as many windows and launches as it ever will.
    let (before, after) = (heap_after(17_000)?, heap_after(4000)?);
    assert!(after - before < 4000 * 80, "it grew by {} bytes", after - before);
    Ok(())
}
