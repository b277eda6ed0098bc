//! Sorts records into buckets, so that each bucket's random accesses fit on the device.
//!
//! A batch is sorted within itself, into one buffer that is written once. A bucket is then a run in
//! every batch, and reading it loads just those runs. So there is no open buffer for each bucket to
//! hold room, and however many buckets there are, a record crosses the link once each way.

use std::ops::Range;

use cudarc::driver::DeviceRepr;
use prefetch_core::{Column, prefetch};

use super::job::{Job, counts_to_starts};
use super::record::{Records, Shape};
use super::relation::{Relation, Segments};
use crate::Result;

/// Fewer counters than this are copied, so that a kernel's atomics do not queue on a few addresses.
const LEAST_COUNTERS: usize = 512;
const MOST_BUCKETS: usize = 64;
/// Shorter runs cost more in launches and small copies than one more level of buckets does.
const LEAST_RUN_BYTES: usize = 16 << 10;

/// `Route` in `cuda/ops/record.cu`: which bucket a record goes to.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Route {
    drop: u64,
    buckets: u32,
    copies: u32,
    seed: u32,
    by_range: u32,
}

// SAFETY: it is `repr(C)`, and holds only integers.
unsafe impl DeviceRepr for Route {}

impl Route {
    /// One bucket for all.
    pub(super) fn single() -> Self {
        Self::with_buckets(1)
    }

    /// By the key's hash, into buckets that should each take under `capacity` of the `rows`. Each
    /// `level` of buckets within buckets has a hash of its own.
    pub(super) fn by_hash(job: Job<'_>, rows: usize, capacity: usize, level: u32) -> Self {
        let most = (job.batch_bytes() / LEAST_RUN_BYTES).clamp(4, MOST_BUCKETS);
        let buckets = (rows + rows / 8).div_ceil(capacity).clamp(2, most);
        Self { seed: level + 1, ..Self::with_buckets(buckets) }
    }

    /// By a key that is a row's number: a bucket for each of so many ranges, then one for the rows
    /// past them all, and one for NULLs.
    pub(super) fn by_range(ranges: usize) -> Self {
        Self { by_range: 1, ..Self::with_buckets(ranges + 2) }
    }

    /// Leaves out the records that have any of these bits in their tags.
    pub(super) fn dropping(self, drop: u64) -> Self {
        Self { drop, ..self }
    }

    pub(super) fn buckets(self) -> usize {
        self.buckets as usize
    }

    fn with_buckets(buckets: usize) -> Self {
        let copies = LEAST_COUNTERS.div_ceil(buckets) as u32;
        Self { drop: 0, buckets: buckets as u32, copies, seed: 0, by_range: 0 }
    }
}

/// A batch whose records are in order of bucket.
pub(super) struct Sorted {
    pub(super) records: Records,
    /// Where each bucket starts, and where the last one ends.
    bounds: Vec<u32>,
}

impl Sorted {
    /// A counting sort, which waits for its counts. `ends` has the ranges of a route by range.
    pub(super) fn new(
        job: Job<'_>,
        batch: &Records,
        route: Route,
        ends: Option<&Column<u64>>,
    ) -> Result<Self> {
        let buckets = route.buckets();
        let mut counters = job.zeros(route.copies as usize * buckets)?;
        record_partition(job, batch, route, ends, &mut counters, None)?;

        let (mut starts, mut bounds) = (counters.to_vec(job.stream)?, vec![0]);
        for bucket in 0..buckets {
            let copies = starts[bucket..].iter_mut().step_by(buckets);
            bounds.push(counts_to_starts(copies, bounds[bucket]));
        }
        let mut records = Records::uninit(job, batch.shape, bounds[buckets] as usize)?;
        if records.len() > 0 {
            record_partition(
                job,
                batch,
                route,
                ends,
                &mut job.upload(&starts)?,
                Some(&mut records),
            )?;
        }
        Ok(Self { records, bounds })
    }

    /// The records of these buckets.
    pub(super) fn run(&self, buckets: Range<usize>) -> Range<usize> {
        self.bounds[buckets.start] as usize..self.bounds[buckets.end] as usize
    }
}

/// A whole relation in buckets.
pub(super) struct Partitioned {
    shape: Shape,
    batches: Vec<Sorted>,
}

impl Partitioned {
    /// `prepare` may change each batch before it is sorted.
    pub(super) fn new(
        job: Job<'_>,
        relation: &dyn Relation,
        route: Route,
        prepare: impl Fn(&mut Records) -> Result<()>,
    ) -> Result<Self> {
        let mut batches = Vec::new();
        relation.scan(job, &mut |batch| {
            prepare(batch)?;
            batches.push(Sorted::new(job, batch, route, None)?);
            Ok(())
        })?;
        Ok(Self { shape: relation.shape(), batches })
    }

    pub(super) fn bucket(&self, bucket: usize) -> Segments<'_> {
        let runs = self.batches.iter().map(|batch| (&batch.records, batch.run(bucket..bucket + 1)));
        Segments::new(self.shape, runs)
    }

    pub(super) fn all(&self) -> Segments<'_> {
        let runs = self.batches.iter().map(|batch| (&batch.records, 0..batch.records.len()));
        Segments::new(self.shape, runs)
    }
}

/// With no `out`, counts the records. Otherwise moves each to the place that its counter gives.
#[prefetch(batch, ends, counters, out, key = job.key)]
fn record_partition(
    job: Job<'_>,
    batch: &Records,
    route: Route,
    ends: Option<&Column<u64>>,
    counters: &mut Column<u32>,
    out: Option<&mut Records>,
) -> Result<()> {
    let (kernel, rows) = (&job.kernels.record_partition, batch.len() as u32);
    let mut launch = job.stream.launch_builder(&kernel.function);
    launch.arg(&batch.words).arg(&batch.shape).arg(&rows).arg(&route).arg(ends).arg(counters);
    launch.arg(out.map(|out| out.words.overwrite()));
    // SAFETY: these are the kernel's parameters. There is a counter for each copy and bucket, and
    // an end for each range; the places and the length of `out` were counted from these same
    // records.
    unsafe { launch.launch(kernel.config(batch.len())) }?;
    Ok(())
}
