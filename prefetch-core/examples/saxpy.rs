//! `y += a * x` over columns that are four times the budget, on the GPU or else on the simulator.

use std::error::Error;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig};
use cudarc::nvrtc::{Ptx, compile_ptx};
use prefetch_core::{Bytes, ChunkedColumn, Device, Manager, in_step, prefetch};
use prefetch_sim::Simulator;

const SOURCE: &str = r#"
extern "C" __global__ void saxpy(float a, const float *x, float *y, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"#;

#[prefetch(x, y)]
fn saxpy(
    stream: &Arc<CudaStream>,
    f: &CudaFunction,
    a: f32,
    x: &ChunkedColumn<f32>,
    y: &mut ChunkedColumn<f32>,
) -> prefetch_core::Result<()> {
    for (_offset, (x, y)) in in_step((x, y))? {
        let n = x.len() as u32;
        let config = LaunchConfig::for_num_elems(n);
        // SAFETY: these are the kernel's parameters, and both views have `n` rows.
        unsafe { stream.launch_builder(f).arg(&a).arg(x).arg(y).arg(&n).launch(config) }?;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let (ctx, ptx) = if Device::probe().is_ok() {
        (CudaContext::new(0)?, compile_ptx(SOURCE)?)
    } else {
        let simulator = Simulator::new()?;
        simulator.register_source(SOURCE)?;
        (simulator.context(), Ptx::from_src(""))
    };
    let (stream, f) = (ctx.new_stream()?, ctx.load_module(ptx)?.load_function("saxpy")?);

    const ROWS: usize = 8 << 20;
    let manager = Manager::builder(&ctx).budget(16 << 20).build()?;
    let x = ChunkedColumn::from_values(&manager, &stream, (0..ROWS).map(|row| row as f32))?;
    let mut y = ChunkedColumn::zeros(&manager, &stream, ROWS)?;
    saxpy(&stream, &f, 2.0, &x, &mut y)?;

    assert!(y.to_vec(&stream)?.into_iter().eq((0..ROWS).map(|row| 2.0 * row as f32)));
    let (data, peak) = (x.size_bytes() + y.size_bytes(), manager.stats().peak_device_bytes);
    println!("{} of data went through {} of device memory", Bytes(data), Bytes(peak as usize));
    Ok(())
}
