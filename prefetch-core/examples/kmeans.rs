//! k-means over data that is twice the budget, with two streams, on the GPU or else on the simulator.
//!
//! The coordinates are integers, so that the answer is the host's to the last bit, in whatever
//! order the threads add them up.

use std::error::Error;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig};
use cudarc::nvrtc::{Ptx, compile_ptx};
use prefetch_core::{ChunkedColumn, Column, Device, Manager, Stats, in_step, prefetch};
use prefetch_sim::Simulator;

const POINTS: usize = 128 << 10;
const CLUSTERS: usize = 5;
const ROUNDS: usize = 6;
const DIMENSIONS: usize = 8;

type Point = [u32; DIMENSIONS];
/// The sums of a cluster's coordinates, and then the number of its points.
type Total = [u64; DIMENSIONS + 1];

const SOURCE: &str = r#"
constexpr int D = 8;

extern "C" __global__ void assign(const unsigned (*points)[D], unsigned *labels, unsigned n,
                                  const unsigned (*centres)[D], unsigned long long (*totals)[D + 1],
                                  unsigned k) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned label = 0, least = ~0u;
    for (unsigned c = 0; c < k; c++) {
        unsigned distance = 0;
        for (int d = 0; d < D; d++) {
            int gap = (int)points[i][d] - (int)centres[c][d];
            distance += gap * gap;
        }
        if (distance < least) least = distance, label = c;
    }
    labels[i] = label;
    for (int d = 0; d < D; d++) atomicAdd(&totals[label][d], (unsigned long long)points[i][d]);
    atomicAdd(&totals[label][D], 1ull);
}"#;

/// Labels each point with its nearest centre, and adds up each cluster. The chunks take turns on the
/// streams, and the manager orders the streams by the columns that they share.
#[prefetch(points, labels, centres, totals)]
fn assign(
    streams: &[Arc<CudaStream>],
    kernel: &CudaFunction,
    points: &ChunkedColumn<Point>,
    labels: &mut ChunkedColumn<u32>,
    centres: &Column<Point>,
) -> prefetch_core::Result<Vec<Total>> {
    // Each stream has totals of its own: if both wrote one column, each would wait for the other.
    let zeros = |stream| Column::<Total>::zeros(centres.manager(), stream, centres.len());
    let mut totals = streams.iter().map(zeros).collect::<Result<Vec<_>, _>>()?;

    // The old labels are not read, so `overwrite` saves loading them.
    for (step, (_, (points, labels))) in in_step((points, labels.overwrite()))?.enumerate() {
        let (turn, n, k) = (step % streams.len(), points.len() as u32, centres.len() as u32);
        let mut launch = streams[turn].launch_builder(kernel);
        launch.arg(points).arg(labels).arg(&n).arg(centres).arg(&mut totals[turn]).arg(&k);
        // SAFETY: these are the kernel's parameters, with `n` rows in each view and `k` in each column.
        unsafe { launch.launch(LaunchConfig::for_num_elems(n)) }?;
    }

    let mut sums = vec![Total::default(); centres.len()];
    for (totals, stream) in totals.iter().zip(streams) {
        let parts = totals.to_vec(stream)?;
        sums.as_flattened_mut().iter_mut().zip(parts.as_flattened()).for_each(|(a, b)| *a += b);
    }
    Ok(sums)
}

fn assign_on_host(points: &[Point], centres: &[Point]) -> (Vec<u32>, Vec<Total>) {
    let distance =
        |a: &Point, b: &Point| -> u32 { a.iter().zip(b).map(|(a, b)| a.abs_diff(*b).pow(2)).sum() };
    let mut totals = vec![Total::default(); centres.len()];
    let labels = points.iter().map(|point| {
        let label = (0..centres.len()).min_by_key(|&c| distance(point, &centres[c])).unwrap();
        let terms = point.iter().chain(&[1]);
        totals[label].iter_mut().zip(terms).for_each(|(sum, &term)| *sum += u64::from(term));
        label as u32
    });
    (labels.collect(), totals)
}

/// Moves each centre to the mean of its points, if it has any.
fn recentre(centres: &mut [Point], totals: &[Total]) {
    for (centre, [sums @ .., count]) in centres.iter_mut().zip(totals) {
        if *count > 0 {
            *centre = sums.map(|sum| (sum / count) as u32);
        }
    }
}

/// Clouds that overlap, so that the centres keep moving.
fn clouds() -> Vec<Point> {
    let mut random = fastrand::Rng::with_seed(1);
    let corners: [Point; CLUSTERS] =
        std::array::from_fn(|_| std::array::from_fn(|_| random.u32(..500)));
    (0..POINTS).map(|_| corners[random.usize(..CLUSTERS)].map(|x| x + random.u32(..500))).collect()
}

/// Finds the centres, and checks every round against the host.
fn cluster(ctx: &Arc<CudaContext>, ptx: Ptx) -> Result<(Vec<Point>, Stats), Box<dyn Error>> {
    let kernel = ctx.load_module(ptx)?.load_function("assign")?;
    let streams = [ctx.new_stream()?, ctx.new_stream()?];
    let stream = &streams[0];

    let data_bytes = POINTS * (size_of::<Point>() + size_of::<u32>());
    let manager = Manager::builder(ctx).budget(data_bytes / 2).build()?;
    let values = clouds();
    let points = ChunkedColumn::from_slice(&manager, stream, &values)?.with_name("points");
    let mut labels = ChunkedColumn::zeros(&manager, stream, POINTS)?.with_name("labels");

    let mut centres = values[..CLUSTERS].to_vec();
    for round in 0..ROUNDS {
        let on_device = Column::from_slice(&manager, stream, &centres)?;
        let totals = assign(&streams, &kernel, &points, &mut labels, &on_device)?;
        let (host_labels, host_totals) = assign_on_host(&values, &centres);
        if totals != host_totals || labels.to_vec(stream)? != host_labels {
            return Err(format!("round {round} differs from the host's").into());
        }
        recentre(&mut centres, &totals);
    }
    Ok((centres, manager.stats()))
}

fn main() -> Result<(), Box<dyn Error>> {
    let (centres, stats) = match Device::probe() {
        Ok(()) => cluster(&CudaContext::new(0)?, compile_ptx(SOURCE)?)?,
        Err(cause) => {
            eprintln!("using the simulator, because there is {cause}");
            simulate(0)?
        }
    };
    centres.iter().for_each(|centre| println!("{centre:?}"));
    println!("\nAll {ROUNDS} rounds agree with the host.\n\n{stats}");
    Ok(())
}

/// The seed chooses the order in which the streams' work runs.
fn simulate(seed: u64) -> Result<(Vec<Point>, Stats), Box<dyn Error>> {
    let simulator = Simulator::builder().seed(seed).build()?;
    simulator.register_source(SOURCE)?;
    let outcome = cluster(&simulator.context(), Ptx::from_src(""))?;
    simulator.check()?;
    Ok(outcome)
}

#[test]
fn two_streams_agree_with_the_host_in_any_order() {
    for seed in 1..=2 {
        let (_, stats) = simulate(seed).unwrap();
        let points_bytes = (POINTS * size_of::<Point>()) as u64;
        assert!(stats.peak_device_bytes < points_bytes, "{stats}");
        assert!(stats.to_device_bytes < ROUNDS as u64 * points_bytes, "{stats}");
    }
}
