//! Whether a scan decodes on the GPU, and how it then shares out its row groups and its room.

use std::ops::Range;
use std::sync::Arc;

use prefetch_core::Manager;

use super::Shared;
use super::gpu_gain::{self, Estimate};
use crate::format::{self, Input, ParquetFile};
use crate::gpu::{self, Limits};
use crate::{CuFile, Decode};

/// A job takes about as long for a whole row group as for a part of it.
const BATCH_BYTES: usize = 256 << 20;

/// Offsets have 32 bits, as have the kernels' counts.
const MOST_BYTES: usize = 1 << 30;

/// A job takes as long as its largest page, so small row groups are decoded together: up to this
/// much of them, and this many.
const JOB_BYTES: usize = 128 << 20;
const JOB_PARTS: usize = 32;

/// Short of room, it opens fewer runs rather than make smaller jobs. But it keeps this many, so that
/// reading overlaps decoding, while each can make this much.
const FEW_RUNS: usize = 4;
const LEAST_JOB_BYTES: usize = 16 << 20;

/// A call of nvCOMP takes some 30 ms however few its pages, and the driver runs the kernels of only so
/// many streams side by side. So with it there are that many runs, and their jobs may be this large.
const NVCOMP_RUNS: usize = 8;
const NVCOMP_JOB_BYTES: usize = 512 << 20;

/// A thread has this many times as much room for pages and scratch space as for its output.
const SCRATCH_RATIO: usize = 3;

#[derive(Debug)]
pub(super) struct GpuPlan {
    pub limits: Limits,
    pub sizes: BatchSizes,
    /// The scan's parts, in runs that are each one thread's at a time.
    pub runs: Vec<Range<usize>>,
    pub open_runs: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BatchSizes {
    pub most: usize,
    /// For one that has no column of the GPU's.
    pub on_cpu: usize,
    /// At most what padding adds to one.
    pub padding: usize,
}

impl GpuPlan {
    /// There is none if the CPU is to decode everything.
    pub fn new(scan: &Shared, manager: &Manager, room: usize) -> Option<Self> {
        let is_auto = scan.decode == Decode::Auto;
        if scan.decode == Decode::Cpu || (is_auto && !may_be_faster(scan, manager, room)) {
            return None;
        }
        let estimates: Vec<_> = (0..scan.parts.len()).map(|part| estimate(scan, part)).collect();
        let total = estimates.iter().flatten().fold(Estimate::default(), |sum, part| Estimate {
            bytes: sum.bytes + part.bytes,
            gpu_bytes: sum.gpu_bytes + part.gpu_bytes,
        });
        if total.gpu_bytes == 0.0 || (is_auto && !is_faster(scan, &estimates, total)) {
            return None;
        }

        // Each open run has its scratch space and its output, and the caller has two outputs more.
        // Twice the threads, so that none idles while the caller waits for a slow run.
        let threads = scan.pool.current_num_threads();
        let (most_runs, job_bytes, most_scratch) = match scan.nvcomp {
            Some(_) => (NVCOMP_RUNS, NVCOMP_JOB_BYTES, 8 * NVCOMP_JOB_BYTES),
            None => (2 * threads, JOB_BYTES, MOST_BYTES),
        };
        let runs_of = |job_bytes| room / job_bytes / (SCRATCH_RATIO + 1);
        let open_runs = runs_of(JOB_BYTES).max(runs_of(LEAST_JOB_BYTES).min(FEW_RUNS));
        let open_runs = open_runs.clamp(1, scan.parts.len().min(most_runs));
        let share = room / (open_runs * (SCRATCH_RATIO + 1) + 2);
        let batch_bytes = scan.batch_bytes.unwrap_or(BATCH_BYTES).min(MOST_BYTES);
        let output_bytes = share.min(batch_bytes.max(job_bytes));
        let granule = manager.memory().granule();
        let scratch_bytes =
            ((room - 2 * output_bytes) / open_runs - output_bytes).min(most_scratch);
        let scratch_bytes = scratch_bytes / granule * granule;
        let page_bytes =
            scratch_bytes.min(if is_auto { gpu_gain::MOST_PAGE_BYTES } else { usize::MAX });
        let staged_bytes = scratch_bytes.min(total.gpu_bytes as usize);
        let limits = Limits { scratch_bytes, output_bytes, page_bytes, staged_bytes };

        let padding = scan.padding(granule);
        let most = batch_bytes.min(super::less_padding(output_bytes, padding));
        let sizes = BatchSizes { most, on_cpu: scan.cpu_batch_bytes().min(most), padding };
        // Every thread gets two runs at least, so that none is left with a long one at the end. With
        // nvCOMP, there is to be no run beyond those that start together.
        let even = match scan.nvcomp {
            Some(_) => 1.1 * total.bytes / open_runs as f64,
            None => (total.bytes / (2 * open_runs.min(threads)) as f64).min(JOB_BYTES as f64),
        };
        let run_bytes = even.min(0.875 * output_bytes as f64);
        Some(Self { limits, sizes, runs: runs(&estimates, run_bytes), open_runs })
    }
}

/// Asks only what is quick to answer, so that small input loses no time.
fn may_be_faster(scan: &Shared, manager: &Manager, room: usize) -> bool {
    let parts = || {
        let file =
            |&(input, part): &(usize, _)| Some((format::as_parquet(&scan.inputs[input])?, part));
        scan.parts.iter().filter_map(file)
    };
    let bytes_of = |(file, part): (Arc<ParquetFile>, _)| -> f64 {
        (0..file.columns().len()).map(|column| file.estimated_bytes(part, column)).sum()
    };
    let is_staged = || {
        CuFile::resolve(scan.cufile).is_ok_and(|cufile| cufile != CuFile::On)
            && parts().all(|(file, _)| !file.source().is_remote())
    };
    let bytes = parts().map(bytes_of).sum();
    gpu_gain::is_enough(Estimate { bytes, gpu_bytes: bytes }, scan.parts.len())
        && parts().all(|(file, part)| gpu_gain::has_fast_codecs(&file, part))
        && gpu_gain::suits(manager, room, is_staged())
}

/// The pages of the largest part stand for all. Any others that are too large go to the CPU later.
fn is_faster(scan: &Shared, estimates: &[Option<Estimate>], total: Estimate) -> bool {
    let sizes = estimates.iter().map(|part| part.map_or(0, |part| part.gpu_bytes as u64));
    let has_small_pages = |(_, &(input, part)): (_, &(usize, usize))| {
        let file = format::as_parquet(&scan.inputs[input]);
        file.is_some_and(|file| gpu_gain::has_small_pages(&file, part))
    };
    gpu_gain::is_enough(total, estimates.len())
        && sizes.zip(&scan.parts).max().is_some_and(has_small_pages)
}

fn estimate(scan: &Shared, part: usize) -> Option<Estimate> {
    let (input, part) = scan.parts[part];
    let (file, mut estimate) = (format::as_parquet(&scan.inputs[input])?, Estimate::default());
    for column in 0..file.columns().len() {
        let bytes = file.estimated_bytes(part, column);
        estimate.bytes += bytes;
        estimate.gpu_bytes += if gpu::supports(&file, part, column) { bytes } else { 0.0 };
    }
    Some(estimate)
}

/// A part that is not Parquet is a run of its own.
fn runs(estimates: &[Option<Estimate>], most_bytes: f64) -> Vec<Range<usize>> {
    let (mut runs, mut bytes) = (Vec::<Range<usize>>::new(), 0.0);
    for (part, estimate) in estimates.iter().enumerate() {
        let own = estimate.map_or(f64::INFINITY, |estimate| estimate.bytes);
        bytes += own;
        match runs.last_mut() {
            Some(run) if bytes <= most_bytes && run.len() < JOB_PARTS => run.end += 1,
            _ => {
                runs.push(part..part + 1);
                bytes = own;
            }
        }
    }
    runs
}
