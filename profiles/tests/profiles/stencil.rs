//! A ping-pong stencil at twice the budget.

use cudarc::driver::{CudaFunction, LaunchConfig};
use cudarc::nvrtc::Ptx;
use prefetch_core::{ChunkedColumn, ManagerBuilder, Result, View, in_step, prefetch};
use prefetch_profiles::Report;
use prefetch_sim::Grid;

use crate::job::{CHUNK, Job, ROOM};

const STEPS: usize = 6;
const WIDTH: usize = 4096;

/// What a step does with the old grid, once it has read it.
#[derive(Clone, Copy)]
pub enum OldValues {
    Kept,
    GivenUp,
}

/// Each byte of the grid has so many random `bits`.
pub fn run(
    settings: impl FnOnce(ManagerBuilder) -> ManagerBuilder,
    bits: u32,
    old_values: OldValues,
) -> Report {
    type Arguments = (*const u8, *const u8, *const u8, *mut u8, usize);
    let work = |job: &Job| {
        job.simulator.register("step", |_: Grid, (_, rows, _, out, len): Arguments| {
            // SAFETY: each launch passes two chunks of this length.
            unsafe { out.copy_from(rows, len) }
        });
        let kernel = job.stream.context().load_module(Ptx::from_src(""))?.load_function("step")?;
        let mut rng = fastrand::Rng::with_seed(0);
        let values = Vec::from_iter((0..CHUNK).map(|_| rng.u8(..) >> (8 - bits))).repeat(ROOM);
        let mut old = ChunkedColumn::grid_from_slice(&job.manager, &job.stream, &values, WIDTH)?;
        let mut new = ChunkedColumn::grid_zeros(&job.manager, &job.stream, values.len(), WIDTH)?;
        for _ in 0..STEPS {
            match old_values {
                OldValues::Kept => in_step((old.with_halo(WIDTH), new.overwrite()))?
                    .try_for_each(|(_, (old, out))| step(job, &kernel, old, out))?,
                OldValues::GivenUp => in_step((old.last_use().with_halo(WIDTH), new.overwrite()))?
                    .try_for_each(|(_, (old, out))| step(job, &kernel, old, out))?,
            }
            std::mem::swap(&mut old, &mut new);
        }
        Ok(job.stream.synchronize()?)
    };
    Job::run(settings, work).0
}

#[prefetch(old, out)]
fn step(
    job: &Job,
    kernel: &CudaFunction,
    old: [View<'_, u8>; 3],
    out: View<'_, u8, prefetch_core::mode::Overwrite>,
) -> Result<()> {
    let [above, rows, below] = old;
    let (mut launch, len) = (job.stream.launch_builder(kernel), rows.len());
    launch.arg(above).arg(rows).arg(below).arg(out).arg(&len);
    // SAFETY: these are the kernel's parameters.
    unsafe { launch.launch(LaunchConfig::for_num_elems(1)) }.map(drop)
}
