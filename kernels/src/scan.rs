//! The host's half of `cuda/scan.cuh`: loading a scan kernel, and sizing its grid.

use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use cudarc::driver::{CudaContext, CudaFunction, LaunchConfig};
use cudarc::nvrtc::Ptx;

use crate::{Error, Result};

/// `BLOCK_THREADS` in `cuda/block.cuh`.
pub(crate) const BLOCK_THREADS: u32 = 256;

/// The rows that a block takes at a step. Any grid is correct; this only avoids idle blocks.
const TILE_ROWS: usize = 4 * BLOCK_THREADS as usize;

/// Blocks spread their atomics over this many copies of the totals, and the host adds those up.
pub(crate) const COPIES: u32 = 8;

/// A kernel whose blocks stride over the rows.
#[derive(Debug)]
pub(crate) struct ScanKernel {
    pub(crate) function: CudaFunction,
    resident_blocks: usize,
}

impl ScanKernel {
    /// `blocks_per_multiprocessor` is the argument of `KERNEL` in the source.
    pub(crate) fn load(
        context: &Arc<CudaContext>,
        ptx: &str,
        kernel: &'static str,
        blocks_per_multiprocessor: usize,
    ) -> Result<Self> {
        let function = context
            .load_module(Ptx::from_src(ptx))
            .and_then(|module| module.load_function(kernel))
            .map_err(|cause| Error::Load { kernel, cause })?;
        let multiprocessors = context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize;
        Ok(Self { function, resident_blocks: multiprocessors * blocks_per_multiprocessor })
    }

    /// No more blocks than run at once, since each one pays for a reduction when it ends.
    pub(crate) fn config(&self, rows: usize) -> LaunchConfig {
        let blocks = rows.div_ceil(TILE_ROWS).clamp(1, self.resident_blocks);
        LaunchConfig {
            grid_dim: (blocks as u32, 1, 1),
            block_dim: (BLOCK_THREADS, 1, 1),
            shared_mem_bytes: 0,
        }
    }
}
