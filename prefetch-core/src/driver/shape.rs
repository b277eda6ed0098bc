//! Whether the driver would take a launch, for when that must be known beforehand.

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use cudarc::driver::{CudaContext, CudaFunction, LaunchConfig};

/// Whether a shape is within the limits of every GPU, and a block of it within this one's registers
/// and shared memory. No context need be current.
pub(crate) fn would_launch(
    context: &CudaContext,
    function: &CudaFunction,
    config: LaunchConfig,
    is_cooperative: bool,
) -> bool {
    let count = |(x, y, z): (u32, u32, u32)| u128::from(x) * u128::from(y) * u128::from(z);
    let (blocks, threads, (x, y, z)) =
        (count(config.grid_dim), count(config.block_dim), config.grid_dim);
    let is_grid = blocks > 0 && x < 1 << 31 && y.max(z) < 1 << 16;
    if !is_grid || !(1..=1024).contains(&threads) || config.block_dim.2 > 64 {
        return false;
    }
    let shared = config.shared_mem_bytes as usize;
    let resident = context.bind_to_thread().and_then(|()| {
        let each = function.occupancy_max_active_blocks_per_multiprocessor(
            threads as u32,
            shared,
            None,
        )?;
        Ok(each * context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.unsigned_abs())
    });
    resident.is_ok_and(|resident| u128::from(resident) >= if is_cooperative { blocks } else { 1 })
}
