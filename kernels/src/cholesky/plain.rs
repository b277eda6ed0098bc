//! The tile steps as annotated launches of the kernels in `cuda/cholesky.cu`.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig};
use cudarc::nvrtc::Ptx;
use prefetch_core::prefetch;

use super::step::{Operation, Step};
use crate::scan::BLOCK_THREADS;
use crate::{Error, Result};

/// `PATCH` in the source: a thread of `cholesky_update` takes a square of this side.
const PATCH: u64 = 4;

#[derive(Debug)]
pub(super) struct Kernels {
    factor: CudaFunction,
    solve: CudaFunction,
    update: CudaFunction,
}

impl Kernels {
    pub fn load(context: &Arc<CudaContext>) -> Result<Self> {
        let module = context.load_module(Ptx::from_src(include_str!("../../ptx/cholesky.ptx")));
        let load = |kernel| {
            let function = module.clone().and_then(|module| module.load_function(kernel));
            function.map_err(|cause| Error::Load { kernel, cause })
        };
        Ok(Self {
            factor: load("cholesky_factor")?,
            solve: load("cholesky_solve")?,
            update: load("cholesky_update")?,
        })
    }

    #[prefetch(step)]
    pub fn cholesky_step(&self, stream: &Arc<CudaStream>, step: Step<'_>) -> Result<()> {
        let [m, n, k] = step.shape.map(|length| length as u64);
        match step.operation {
            Operation::Factor => {
                let mut launch = stream.launch_builder(&self.factor);
                // SAFETY: these are the kernel's parameters, and it gets the one block it needs.
                unsafe { launch.arg(step.target).arg(&n).launch(threads(1)) }?;
            }
            Operation::Solve { l } => {
                let mut launch = stream.launch_builder(&self.solve);
                // SAFETY: these are the kernel's parameters, and the tiles have the step's shape.
                unsafe { launch.arg(l).arg(step.target).arg(&m).arg(&n).launch(threads(m)) }?;
            }
            Operation::UpdateDiagonal { a: a @ b } | Operation::Update { a, b } => {
                let lower = u32::from(matches!(step.operation, Operation::UpdateDiagonal { .. }));
                let mut launch = stream.launch_builder(&self.update);
                launch.arg(a).arg(b).arg(step.target).arg(&m).arg(&n).arg(&k).arg(&lower);
                // SAFETY: these are the kernel's parameters, and the tiles have the step's shape.
                unsafe { launch.launch(threads(m.div_ceil(PATCH) * n.div_ceil(PATCH))) }?;
            }
        }
        Ok(())
    }
}

/// The fewest blocks that have so many threads.
fn threads(count: u64) -> LaunchConfig {
    LaunchConfig {
        grid_dim: (count.div_ceil(BLOCK_THREADS.into()) as u32, 1, 1),
        block_dim: (BLOCK_THREADS, 1, 1),
        shared_mem_bytes: 0,
    }
}
