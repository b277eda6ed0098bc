use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::Column;

fn free_while_held(stream: &Arc<CudaStream>, x: Column<f32>) {
    let _guard = x.data_prefetch(stream).unwrap();
    drop(x);
}

fn main() {}
