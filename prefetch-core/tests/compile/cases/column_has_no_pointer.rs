use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::Column;

fn address(stream: &Arc<CudaStream>, x: &Column<f32>) -> u64 {
    x.device_ptr(stream).0
}

fn main() {}
