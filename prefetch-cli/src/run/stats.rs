//! A summary of every column of the input, which is streamed and not kept.

use prefetch_core::Memory;
use prefetch_io::{Scan, ScanBuilder};
use prefetch_workloads::stats;

use super::budget::Needs;
use super::job::{Job, Outcome};
use super::progress;
use super::report::Report;
use crate::Result;
use crate::args::RunArgs;
use crate::device::Target;

/// Room for the totals, and for batches that are worth a launch.
const LAUNCH_BYTES: usize = 64 << 10;

pub fn run(target: &Target, args: &RunArgs) -> Result<Report> {
    let files = Scan::files(args.inputs()).columns(&args.columns).int96_as_microseconds();
    let scan = args.decode.into_iter().fold(files, ScanBuilder::decode).open()?;
    // Only a ratio needs the size beforehand, and finding it takes as long as a pass.
    let data_bytes = if args.oversubscribe.is_some() { stats::data_bytes(&scan)? } else { 0 };
    let job = Job::start(target, args, Needs { data_bytes, launch_bytes: LAUNCH_BYTES })?;

    let (mut rows, mut data_bytes, mut loaded_bytes) = (0, 0, 0);
    let measuring_bytes = scan.decoded_bytes().cpu;
    let (mut passes, result) = job.repeat(|| {
        let reading = match scan.rows() {
            Some(rows) => progress::bar("reading rows", rows),
            None => progress::spinner("reading rows"),
        };
        let pass = stats::summarise(&scan, &job.manager, &job.stream, |rows| reading.inc(rows))?;
        (rows, data_bytes, loaded_bytes) = (pass.rows, pass.data_bytes, pass.loaded_bytes);
        Ok(pass.answer)
    })?;
    // In this memory nothing moves once it is allocated, so the manager counts only pages as loads.
    if job.manager.memory() == Memory::Device {
        passes.iter_mut().for_each(|pass| pass.to_device_bytes += loaded_bytes as u64);
    }
    let mut decoded = scan.decoded_bytes();
    decoded.cpu -= measuring_bytes;
    job.report(Outcome { rows, data_bytes, decoded, passes, result })
}
