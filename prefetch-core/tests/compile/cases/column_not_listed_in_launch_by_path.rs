use cudarc::driver::{CudaFunction, CudaStream};
use prefetch_core::{Column, prefetch};

#[prefetch(x)]
fn ready(stream: &CudaStream, f: &CudaFunction, x: &Column<f32>, y: &mut Column<f32>) -> Vec<String> {
    vec![format!("{:?}", CudaStream::launch_builder(stream, f).arg(x).arg(y)); 2]
}

fn main() {
    let _still_defined = ready;
}
