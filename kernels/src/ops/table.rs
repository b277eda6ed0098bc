//! A join's hash table, which is resident while batches probe it: the host's half of `join.cu`.

use std::ops::Range;

use prefetch_core::{Column, prefetch};

use super::MaybeNull;
use super::job::Job;
use super::pairs::{Chunk, Collector};
use super::record::{Records, Shape};
use crate::{Error, Result};

/// One word counts a probe's hits in this many bits, and its pairs above them.
const HIT_BITS: u32 = 24;

/// `Run` in `cuda/ops/join.cu`.
type Run = [u32; 2];
/// `Hit` in `cuda/ops/join.cu`.
type Hit = [u64; 2];

/// What each record adds to the slots.
pub(super) const SLOT_BYTES: usize = 2 * size_of::<u32>();

/// The empty slots of a table of so many records: `slot_count` in `cuda/ops/table.cuh`.
pub(super) fn slots_for(job: Job<'_>, rows: usize) -> Result<Column<u32>> {
    job.keep(job.zeros(2 * rows + 1)?.with_name("hash table"))
}

pub(super) struct JoinTable {
    records: Records,
    slots: Column<u32>,
    runs: Column<Run>,
    followers: Column<u32>,
    /// Room for the hits of one batch.
    hits: Column<Hit>,
    /// What one probe counts.
    totals: Column<u64>,
    /// The records that have yet to probe it.
    probes_left: usize,
}

/// What a batch's probe found.
#[derive(Clone, Copy)]
struct Found {
    hits: u64,
    pairs: u64,
}

impl JoinTable {
    /// How many records of this shape make a table that can stay resident.
    pub(super) fn capacity(job: Job<'_>, shape: Shape) -> usize {
        job.table_rows(shape.bytes() + SLOT_BYTES + size_of::<Run>() + size_of::<u32>())
    }

    /// A table that `probes` records will probe, in batches.
    #[prefetch(records, slots, runs, followers, key = job.key)]
    pub(super) fn build(job: Job<'_>, records: Records, probes: usize) -> Result<Self> {
        let records = records.kept(job)?;
        let (len, kernels) = (records.len(), job.kernels);
        let (mut slots, mut runs) = (slots_for(job, len)?, job.keep(job.zeros::<Run>(len + 1)?)?);
        let mut followers = job.keep(job.uninit::<u32>(len)?)?;
        let (shape, rows, config) = (records.shape, len as u32, kernels.join_insert.config(len));

        let mut insert = job.stream.launch_builder(&kernels.join_insert.function);
        insert.arg(&records.words).arg(&shape).arg(&rows).arg(&mut slots).arg(&mut runs);
        // SAFETY: these are the kernel's parameters, and the slots and runs are zeros of its sizes.
        unsafe { insert.launch(config) }?;

        let mut reserve = job.stream.launch_builder(&kernels.join_reserve.function);
        // SAFETY: these are the kernel's parameters, and there is one more run than records.
        unsafe { reserve.arg(&rows).arg(&mut runs).launch(config) }?;

        let mut list = job.stream.launch_builder(&kernels.join_list.function);
        list.arg(&records.words).arg(&shape).arg(&rows).arg(&slots).arg(&mut runs);
        // SAFETY: these are the kernel's parameters, and there are fewer followers than records.
        unsafe { list.arg(followers.overwrite()).launch(config) }?;

        let hits = job.keep(job.uninit(probes.min(job.batch_rows(shape.bytes())))?)?;
        let totals = job.keep(job.uninit(2)?)?;
        Ok(Self { records, slots, runs, followers, hits, totals, probes_left: probes })
    }

    /// Adds the pairs of a batch to `pairs`, in as many chunks as they take, and marks the records
    /// that match. With `keep_unmatched`, one that has never matched is paired with NULL.
    pub(super) fn join<R: MaybeNull<Scalar = u64>>(
        &mut self,
        job: Job<'_>,
        batch: &mut Records,
        keep_unmatched: bool,
        pairs: &mut Collector<R>,
    ) -> Result<()> {
        let found = self.probe(job, batch, keep_unmatched)?;
        self.probes_left -= batch.len();
        let (mut first, end) = (0, found.pairs as usize);
        let likely = (end + end / 32).saturating_mul(self.probes_left) / batch.len();
        while first < end {
            let chunk = pairs.room(job, end - first, likely)?;
            let count = (end - first).min(chunk.left.len() - chunk.len);
            self.expand(job, batch, found, first..first + count, chunk)?;
            first += count;
            if chunk.len < chunk.left.len() {
                // It is new, so the planner would take the pause until the next batch for its end.
                job.manager.will_need((&chunk.left, &chunk.right.values))?;
            }
        }
        Ok(())
    }

    #[prefetch(self, batch, key = job.key)]
    fn probe(&mut self, job: Job<'_>, batch: &mut Records, keep_unmatched: bool) -> Result<Found> {
        self.totals.fill_zero(job.stream)?;
        let (rows, probes) = (self.records.len() as u32, batch.len() as u32);
        let (kernel, keep_unmatched) = (&job.kernels.join_probe, u32::from(keep_unmatched));

        let mut launch = job.stream.launch_builder(&kernel.function);
        launch.arg(&self.records.words).arg(&self.records.shape).arg(&rows);
        launch.arg(&self.slots).arg(&self.runs).arg(&mut batch.words).arg(&probes);
        launch
            .arg(&keep_unmatched)
            .arg(self.hits.slice_mut(..probes as usize).overwrite())
            .arg(&mut self.totals);
        // SAFETY: these are the kernel's parameters. Both sides have one shape, a batch has fewer
        // than 2^HIT_BITS records, and each of those has room for a hit.
        unsafe { launch.launch(kernel.config(probes as usize)) }?;

        let [total, 0] = self.totals.to_vec(job.stream)?[..] else {
            return Err(Error::TooManyPairs);
        };
        Ok(Found { hits: total % (1 << HIT_BITS), pairs: total >> HIT_BITS })
    }

    /// Appends some of the pairs to a chunk that has room for them.
    #[prefetch(self, batch, chunk, key = job.key)]
    fn expand<R: MaybeNull<Scalar = u64>>(
        &self,
        job: Job<'_>,
        batch: &Records,
        found: Found,
        pairs: Range<usize>,
        chunk: &mut Chunk<R>,
    ) -> Result<()> {
        let rows = chunk.len..chunk.len + pairs.len();
        let bytes = rows.start * size_of::<u64>()..rows.end * size_of::<u64>();
        let (kernel, first, count) =
            (&job.kernels.join_expand, pairs.start as u64, pairs.len() as u32);

        let mut launch = job.stream.launch_builder(&kernel.function);
        launch.arg(&self.records.words).arg(&batch.shape).arg(&self.runs).arg(&self.followers);
        launch.arg(&batch.words).arg(self.hits.slice(..found.hits as usize));
        launch.arg(&found.hits).arg(&found.pairs);
        launch.arg(&first).arg(&count).arg(chunk.left.slice_mut(rows).overwrite());
        launch
            .arg(chunk.right.values.slice_mut(bytes).overwrite())
            .arg(chunk.right.validity.as_mut());
        // SAFETY: these are the kernel's parameters. The hits are this batch's in this table, and
        // the outputs have a row for each of these pairs, which are among theirs. A chunk with a
        // validity is written at once.
        unsafe { launch.launch(kernel.config(pairs.len())) }?;
        chunk.len += pairs.len();
        Ok(())
    }
}
