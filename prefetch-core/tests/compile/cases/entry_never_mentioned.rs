use std::sync::Arc;

use cudarc::driver::{CudaFunction, CudaStream, LaunchConfig};
use prefetch_core::{Column, Result, prefetch};

#[prefetch(x, why)]
fn copy(stream: &Arc<CudaStream>, f: &CudaFunction, x: &Column<f32>, y: &mut Column<f32>) -> Result<()> {
    unsafe { stream.launch_builder(f).arg(x).arg(y).launch(LaunchConfig::for_num_elems(1)) }?;
    Ok(())
}

fn main() {
    let _still_defined = copy;
}
