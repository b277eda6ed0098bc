//! The host's costs, with no GPU. They are the library's own, except that a launch includes the
//! simulator's, which `cudarc` beside it shows.

use std::fmt::Write;
use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use cudarc::driver::{LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use prefetch_core::trace::Trace;
use prefetch_core::{ChunkedColumn, Column, Manager, Memory, Policy, PrefetchLaunch, in_step};
use prefetch_sim::{Grid, Simulator};

const LAUNCHES: usize = 400_000;

/// A decision must cost about the same among a hundred times more buffers.
fn decisions(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("decision");
    group.sample_size(10).throughput(Throughput::Elements(LAUNCHES as u64));
    for buffers in [1000, 100_000] {
        let mut text = String::from("{\"op\":\"trace\",\"version\":1}\n");
        for id in 0..buffers {
            writeln!(text, r#"{{"op":"alloc","id":{id},"bytes":1048576,"on":"host"}}"#).unwrap();
        }
        for id in (0..buffers).cycle().take(LAUNCHES) {
            writeln!(text, r#"{{"op":"launch","site":"scan","read":[{id}]}}"#).unwrap();
        }
        let trace = Trace::read(text.as_bytes()).unwrap();
        for policy in [Policy::Auto, Policy::Planned, Policy::Lru] {
            group.bench_function(BenchmarkId::new(policy.to_string(), buffers), |bencher| {
                bencher.iter(|| trace.replay((buffers << 20) * 2 / 3, policy).unwrap());
            });
        }
    }
}

fn columns(criterion: &mut Criterion) {
    let simulator = Simulator::new().unwrap();
    simulator.register("empty", |_: Grid, _: (u64, u64, u64)| {});
    let context = simulator.context();
    // SAFETY: the slices are used on one stream.
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream().unwrap();
    let empty = context.load_module(Ptx::from_src("")).unwrap().load_function("empty").unwrap();
    let manager = Manager::builder(&context).memory(Memory::Spill).build().unwrap();
    let column = || Column::<u64>::zeros(&manager, &stream, 64).unwrap();
    let config = LaunchConfig::for_num_elems(1);

    let [mut a, mut b, mut c] = [(); 3].map(|()| stream.alloc_zeros::<u64>(64).unwrap());
    criterion.bench_function("launch/cudarc", |bencher| {
        // SAFETY: the kernel takes three pointers, and uses none.
        bencher.iter(|| unsafe {
            stream.launch_builder(&empty).arg(&mut a).arg(&mut b).arg(&mut c).launch(config)
        });
    });
    let [mut a, mut b, mut c] = [(); 3].map(|()| column());
    criterion.bench_function("launch/prefetch", |bencher| {
        // SAFETY: as above.
        bencher.iter(|| unsafe {
            stream
                .prefetch_launch("empty", &empty)
                .arg(&mut a)
                .arg(&mut b)
                .arg(&mut c)
                .launch(config)
        });
    });
    criterion.bench_function("data_prefetch", |bencher| {
        bencher.iter(|| a.data_prefetch(&stream).map(drop))
    });

    let [x, y]: [ChunkedColumn<u64>; 2] = [(); 2].map(|()| (0..1000).map(|_| column()).collect());
    criterion.bench_function("in_step/1000 chunks", |bencher| {
        bencher.iter(|| in_step((&x, &y)).unwrap().for_each(|step| _ = black_box(step)));
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    decisions(&mut criterion);
    columns(&mut criterion);
    criterion.final_summary();
}
