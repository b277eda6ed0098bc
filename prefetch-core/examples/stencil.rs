//! Heat spreading over a grid as large as the budget, of which each step makes a new one. It runs on
//! the GPU, or else on the simulator.
//!
//! Each chunk of the old grid is dead once it has been read, and gives its room to the new one.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig};
use prefetch_core::{ChunkedColumn, Manager, Stats, in_step, prefetch};

const WIDTH: usize = 500;
const HEIGHT: usize = 512;
const STEPS: usize = 6;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// `above` and `below` are one row each, or null at the grid's edge, beyond which it is cold.
const SOURCE: &str = r#"
extern "C" __global__ void spread(const float *above, const float *rows, const float *below,
                                  float *out, unsigned width, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, x = i % width;
    if (i >= n) return;
    float north = i >= width ? rows[i - width] : above ? above[x] : 0;
    float south = i + width < n ? rows[i + width] : below ? below[x] : 0;
    float west = x > 0 ? rows[i - 1] : 0, east = x + 1 < width ? rows[i + 1] : 0;
    out[i] = (north + south + west + east) / 4;
}"#;

#[prefetch(old, new)]
fn step(
    stream: &Arc<CudaStream>,
    spread: &CudaFunction,
    old: &mut ChunkedColumn<f32>,
    new: &mut ChunkedColumn<f32>,
) -> Result<()> {
    for (_, ([above, rows, below], out)) in
        in_step((old.last_use().with_halo(WIDTH), new.overwrite()))?
    {
        let (width, n) = (WIDTH as u32, rows.len() as u32);
        let mut launch = stream.launch_builder(spread);
        launch.arg(above).arg(rows).arg(below).arg(out).arg(&width).arg(&n);
        // SAFETY: these are the kernel's parameters, and both grids have `n` values here.
        unsafe { launch.launch(LaunchConfig::for_num_elems(n)) }?;
    }
    Ok(())
}

fn step_on_host(old: &[f32]) -> Vec<f32> {
    let at = |y: usize, x: usize| if y < HEIGHT && x < WIDTH { old[y * WIDTH + x] } else { 0.0 };
    let spread = |(y, x): (usize, usize)| {
        (at(y.wrapping_sub(1), x) + at(y + 1, x) + at(y, x.wrapping_sub(1)) + at(y, x + 1)) / 4.0
    };
    (0..old.len()).map(|i| spread((i / WIDTH, i % WIDTH))).collect()
}

fn run(ctx: &Arc<CudaContext>) -> Result<Stats> {
    let spread = ctx.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?.load_function("spread")?;
    let mut values = Vec::from_iter((0..HEIGHT * WIDTH).map(|_| fastrand::f32()));
    let (stream, budget) = (ctx.new_stream()?, size_of_val(&values[..]));
    let manager = Manager::builder(ctx).budget(budget).build()?;

    let mut old = ChunkedColumn::grid_from_slice(&manager, &stream, &values, WIDTH)?;
    let mut new = ChunkedColumn::grid_zeros(&manager, &stream, values.len(), WIDTH)?;
    for _ in 0..STEPS {
        step(&stream, &spread, &mut old, &mut new)?;
        std::mem::swap(&mut old, &mut new);
        values = step_on_host(&values);
    }
    if old.to_vec(&stream)? != values {
        return Err("the grid differs from the host's".into());
    }
    Ok(manager.stats())
}

fn main() -> Result<()> {
    prefetch_sim::install_if_no_gpu()?;
    println!("All {STEPS} steps agree with the host.\n\n{}", run(&CudaContext::new(0)?)?);
    Ok(())
}

#[test]
fn the_grid_is_the_hosts_and_little_of_it_moves() {
    fastrand::seed(1);
    let simulator = prefetch_sim::Simulator::new().unwrap();
    let stats = run(&simulator.context()).unwrap();
    simulator.check().unwrap();
    assert!(stats.to_host_bytes < (STEPS * HEIGHT * WIDTH * 4 / 2) as u64, "{stats}");
}
