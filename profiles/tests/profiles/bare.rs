//! A program with no manager, run on the simulator and written out as nsys would export it.
#![allow(clippy::disallowed_methods, reason = "the simulator has the newest driver's calls")]

use std::sync::Arc;

use cudarc::driver::sys::{self, CUevent_flags::CU_EVENT_DEFAULT};
use cudarc::driver::{CudaEvent, CudaStream, LaunchConfig, PushKernelArg, result};
use cudarc::nvrtc::Ptx;
use prefetch_core::hint::{Toward, prefetch_raw};
use prefetch_profiles::Report;
use prefetch_sim::{Grid, Simulator};

use crate::export::*;

/// What the modelled link moves in `COPY_MICROS`.
const BYTES: usize = 2_100_000;
const COPY_MICROS: i64 = 50;
const CHUNKS: usize = 20;

/// Uploads each of its chunks, and runs a kernel on it.
#[derive(Clone, Copy, Default)]
pub struct Program {
    /// Each takes about 4 µs, and those of a chunk are exported as one kernel.
    pub launches: usize,
    pub downloads: bool,
    pub is_pageable: bool,
    /// Which of three streams the uploads, the kernels and the downloads are on.
    pub streams: [usize; 3],
}

impl Program {
    pub fn report(self) -> Report {
        let mut gpu = Gpu::new();
        let [inbound, compute, outbound] = self.streams.map(|index| gpu.streams[index].clone());
        let mut pageable = vec![0_u8; BYTES];
        // SAFETY: a context is current.
        let pinned = || unsafe { result::malloc_host(BYTES, 0) }.unwrap();
        let mut host = || if self.is_pageable { pageable.as_mut_ptr().cast() } else { pinned() };
        let (input, output) = (host(), host());
        let kinds =
            if self.is_pageable { [PAGEABLE_IN, PAGEABLE_OUT] } else { [PINNED_IN, PINNED_OUT] };
        for _ in 0..CHUNKS {
            // SAFETY: a context is current.
            let chunk = unsafe { result::malloc_sync(BYTES) }.unwrap();
            gpu.time(Work::Copy(kinds[0]), &inbound, || {
                // SAFETY: both sides have so many bytes.
                let copied =
                    unsafe { sys::cuMemcpyHtoDAsync_v2(chunk, input, BYTES, inbound.cu_stream()) };
                copied.result().unwrap();
            });
            compute.join(&inbound).unwrap();
            gpu.time(Work::Kernel, &compute, || {
                (0..self.launches).for_each(|_| touch(&compute, chunk, 0));
            });
            if self.downloads {
                outbound.join(&compute).unwrap();
                gpu.time(Work::Copy(kinds[1]), &outbound, || {
                    // SAFETY: as above.
                    let copied = unsafe {
                        sys::cuMemcpyDtoHAsync_v2(output, chunk, BYTES, outbound.cu_stream())
                    };
                    copied.result().unwrap();
                });
            }
        }
        gpu.report()
    }
}

/// Runs a kernel on each of some chunks of managed memory, which start on the host.
pub fn on_managed_memory(prefetches: bool, counts_faults: bool) -> Report {
    let mut gpu = Gpu::new();
    let stream = gpu.streams[0].clone();
    assert_eq!(stream.context().name().unwrap(), "simulator");
    for _ in 0..CHUNKS {
        let global = sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL;
        // SAFETY: a context is current, and nothing else uses the new memory.
        let chunk = unsafe {
            let chunk = result::malloc_managed(BYTES, global).unwrap();
            (chunk as *mut u8).write_bytes(1, BYTES);
            chunk
        };
        if prefetches {
            gpu.time(Work::Copy(PREFETCHED), &stream, || {
                // SAFETY: this is one managed allocation.
                unsafe { prefetch_raw(chunk, BYTES, Toward::Device, &stream) }.unwrap();
            });
        }
        let work = if prefetches { Work::Kernel } else { Work::Faulting { counts_faults } };
        gpu.time(work, &stream, || touch(&stream, chunk, BYTES));
    }
    gpu.report()
}

enum Work {
    Copy(Kind),
    Kernel,
    /// A kernel that faults its chunk in.
    Faulting {
        counts_faults: bool,
    },
}

struct Gpu {
    origin: CudaEvent,
    timed: Vec<(Work, [CudaEvent; 2])>,
    streams: [Arc<CudaStream>; 3],
    simulator: Simulator,
}

impl Gpu {
    fn new() -> Self {
        let simulator = Simulator::new().unwrap();
        simulator.register("touch", |_: Grid, (chunk, len): (*const u8, usize)| {
            // SAFETY: each launch passes a chunk of at least `len` bytes.
            (0..len).step_by(4096).for_each(|at| _ = unsafe { chunk.add(at).read_volatile() });
        });
        let streams = [(); 3].map(|()| simulator.context().new_stream().unwrap());
        Self { origin: mark(&streams[0]), timed: Vec::new(), streams, simulator }
    }

    fn time(&mut self, work: Work, stream: &CudaStream, queue: impl FnOnce()) {
        let (start, (), end) = (mark(stream), queue(), mark(stream));
        self.timed.push((work, [start, end]));
    }

    fn report(self) -> Report {
        self.simulator.check().unwrap();
        let export = Export::new();
        for (work, events) in self.timed {
            let [start, end] =
                events.map(|it| (self.origin.elapsed_ms(&it).unwrap() * 1e3).round() as i64);
            match work {
                Work::Copy(kind) => export.copy(kind, BYTES as i64, start, end),
                Work::Kernel => _ = export.kernel("sum", start, end),
                // The model has the faults first, and the kernel's own 5 µs after them.
                Work::Faulting { counts_faults } => {
                    export.kernel("sum", start, end);
                    export.copy(FAULTED, BYTES as i64, start, start + COPY_MICROS);
                    if counts_faults {
                        export.faults(1, start, end - 5);
                    }
                }
            }
        }
        export.report()
    }
}

fn mark(stream: &CudaStream) -> CudaEvent {
    stream.record_event(Some(CU_EVENT_DEFAULT)).unwrap()
}

fn touch(stream: &CudaStream, chunk: u64, len: usize) {
    let module = stream.context().load_module(Ptx::from_src("")).unwrap();
    let (touch, config) = (module.load_function("touch").unwrap(), LaunchConfig::for_num_elems(1));
    // SAFETY: these are the kernel's parameters.
    unsafe { stream.launch_builder(&touch).arg(&chunk).arg(&len).launch(config) }.unwrap();
}
