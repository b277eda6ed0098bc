//! The cost of an annotated launch of an empty kernel on three resident columns.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use prefetch_core::{Column, Manager, Memory, prefetch};
use serde::Serialize;

use crate::heap;
use crate::timing::median;
use crate::workload::WORDS_PTX;

const ONE_THREAD: LaunchConfig =
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
const BATCH: u32 = 500;
const BATCHES: usize = 401;

#[derive(Debug, Serialize)]
pub struct Report {
    /// With its event tracking off.
    cudarc: Cost,
    prefetch: Cost,
    ratio: f64,
}

/// Medians over the batches, for each launch.
#[derive(Debug, Serialize)]
struct Cost {
    microseconds: f64,
    heap_allocations: f64,
}

#[prefetch(a, b, c)]
fn annotated(
    stream: &Arc<CudaStream>,
    empty: &CudaFunction,
    [a, b, c]: &mut [Column<u64>; 3],
) -> Result<()> {
    // SAFETY: the kernel takes three pointers, and uses none.
    unsafe { stream.launch_builder(empty).arg(&*a).arg(&*b).arg(c).launch(ONE_THREAD) }?;
    Ok(())
}

pub fn measure(context: &Arc<CudaContext>) -> Result<Report> {
    let stream = context.new_stream()?;
    let empty = context.load_module(Ptx::from_src(WORDS_PTX))?.load_function("empty")?;
    let manager = Manager::builder(context).memory(Memory::Spill).build()?;
    let column = || Column::<u64>::zeros(&manager, &stream, 1024);
    let mut columns = [column()?, column()?, column()?];
    let slice = || stream.alloc_zeros::<u64>(1024);
    let (a, b, mut c) = (slice()?, slice()?, slice()?);

    // A batch is shorter than the driver's queue, so this is the host's time and not the GPU's.
    let batch = |launch: &mut dyn FnMut() -> Result<()>| -> Result<Cost> {
        stream.synchronize()?;
        let (allocations, start) = (heap::allocations(), Instant::now());
        (0..BATCH).try_for_each(|_| launch())?;
        Ok(Cost {
            microseconds: start.elapsed().as_secs_f64() * 1e6 / f64::from(BATCH),
            heap_allocations: (heap::allocations() - allocations) as f64 / f64::from(BATCH),
        })
    };
    let (mut plain, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..BATCHES {
        plain.push(batch(&mut || {
            // SAFETY: as in `annotated`.
            unsafe {
                stream.launch_builder(&empty).arg(&a).arg(&b).arg(&mut c).launch(ONE_THREAD)
            }?;
            Ok(())
        })?);
        ours.push(batch(&mut || annotated(&stream, &empty, &mut columns))?);
    }

    let typical = |costs: &[Cost]| Cost {
        microseconds: median(costs.iter().map(|cost| cost.microseconds)),
        heap_allocations: median(costs.iter().map(|cost| cost.heap_allocations)),
    };
    let (cudarc, prefetch) = (typical(&plain), typical(&ours));
    let report = Report { ratio: prefetch.microseconds / cudarc.microseconds, cudarc, prefetch };
    eprintln!("  {report:.3?}");
    Ok(report)
}
