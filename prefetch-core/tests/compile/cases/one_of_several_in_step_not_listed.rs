use std::sync::Arc;

use cudarc::driver::{CudaFunction, CudaStream, LaunchConfig};
use prefetch_core::{ChunkedColumn, Result, in_step, prefetch};

#[prefetch(x)]
fn copy(stream: &Arc<CudaStream>, f: &CudaFunction, x: &ChunkedColumn<f32>, y: &mut ChunkedColumn<f32>) -> Result<()> {
    for (_, (from, to)) in in_step((x, y))? {
        let rows = from.len();
        let to = to.slice(..rows);
        unsafe { stream.launch_builder(f).arg(from).arg(to).launch(LaunchConfig::for_num_elems(1)) }?;
    }
    Ok(())
}

fn main() {}
