//! Reads a column at any rows, in any order.
//!
//! A kernel can reach only the piece of the source that it is given, so the row numbers are sorted
//! by piece, fetched piece by piece, and put back in order. A piece that no row asks for stays
//! where it is. A source that does not fit is taken a *window* of pieces at a time, and every batch
//! of numbers passes each window: the source is then loaded once, however the numbers are spread.

use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::{ChunkedColumn, Column, Key, prefetch};

use super::input::Piece;
use super::job::Job;
use super::partition::{Route, Sorted};
use super::record::{Field, Role};
use super::relation::{Columns, Member, Relation};
use super::scalar::{Kind, Type};
use super::{Input, MaybeNull, Ops, Scalar};
use crate::{Error, Result};

/// A bucket's end, and its counter.
const BUCKET_BYTES: usize = size_of::<u64>() + size_of::<u32>();

impl Ops {
    /// The value of `source` at each of `rows`, which count from 0, and NULL where a row is NULL.
    /// Its prefetches answer to [`Key::Gather`].
    ///
    /// # Errors
    ///
    /// [`Error::RowOutOfRange`] if `source` has no such row.
    pub fn gather<'a, F: MaybeNull, R: MaybeNull<Scalar = u64>>(
        &self,
        stream: &Arc<CudaStream>,
        source: impl Into<Input<'a, F>>,
        rows: impl Into<Input<'a, R>>,
    ) -> Result<ChunkedColumn<R::Nulling<F>>> {
        let (job, source) = (self.job(stream, Key::Gather), source.into());
        let width = size_of::<F::Scalar>();
        let role = if width > size_of::<u64>() { Role::Wide } else { Role::Key };
        let numbers = Columns::new("gather", vec![Member::new(rows.into(), role)])?;
        // The value's bits take the place of its row's number, and come out as they went in.
        let bits = Type { width: width as u32, kind: Kind::Unsigned };
        let value = Field { of_type: bits, ..numbers.fields[0] };

        // A bucket is one piece, unless there are too many to list in the room of a batch.
        let pieces: Vec<_> = source.pieces(0..source.len(), job.batch_rows(width)).collect();
        let each = pieces.len().div_ceil(job.batch_rows(BUCKET_BYTES)).max(1);
        let buckets: Vec<_> = pieces.chunks(each).collect();
        let ranges = Ranges::new(job, buckets.iter().map(|of| of[of.len() - 1].end()).collect())?;
        let windows = ranges.windows(job.resident_bytes() / width.max(1));

        // A source that fits can stay while each batch is finished, and then no batch is spilled.
        let together = if windows.len() > 1 { usize::MAX } else { 1 };
        let mut gathered = ChunkedColumn::new();
        for batches in numbers.batches(job).chunks(together) {
            let sort = |batch: &Range<usize>| ranges.sort(job, &numbers, batch.clone());
            let mut sorted = batches.iter().map(sort).collect::<Result<Vec<_>>>()?;
            for window in &windows {
                for batch in &mut sorted {
                    gather_fetch(job, batch, &buckets, window.clone())?;
                }
            }
            for (Sorted { records, .. }, rows) in sorted.into_iter().zip(batches) {
                gathered.push(records.unpack(job, 0..rows.len(), value, Some(rows.start), None)?);
            }
        }
        Ok(gathered)
    }
}

/// The source's rows, as a range for each bucket.
struct Ranges {
    ends: Vec<usize>,
    on_device: Column<u64>,
}

impl Ranges {
    fn new(job: Job<'_>, ends: Vec<usize>) -> Result<Self> {
        let words: Vec<_> = ends.iter().map(|&end| end as u64).collect();
        Ok(Self { ends, on_device: job.upload(&words)? })
    }

    fn start_of(&self, bucket: usize) -> usize {
        self.ends[..bucket].last().copied().unwrap_or(0)
    }

    /// Runs of buckets that have at most `most_rows`, or else are one bucket.
    fn windows(&self, most_rows: usize) -> Vec<Range<usize>> {
        let (mut windows, mut first) = (Vec::new(), 0);
        while first < self.ends.len() {
            let limit = self.start_of(first) + most_rows;
            let end = self.ends.partition_point(|&end| end <= limit).max(first + 1);
            windows.push(first..end);
            first = end;
        }
        windows
    }

    /// Sorts a batch of row numbers by their ranges, and fails if one is past them all.
    fn sort(&self, job: Job<'_>, numbers: &Columns<'_>, batch: Range<usize>) -> Result<Sorted> {
        let (records, past) = (numbers.read(job, batch)?, self.ends.len());
        let sorted = Sorted::new(job, &records, Route::by_range(past), Some(&self.on_device))?;
        let Some(stray) = sorted.run(past..past + 1).next() else { return Ok(sorted) };
        let row = sorted.records.slice(stray..stray + 1).to_vec(job.stream)?[1];
        Err(Error::RowOutOfRange { row, rows: self.start_of(past) })
    }
}

/// Puts the values of a window's buckets into the records that ask for them.
#[prefetch(batch, buckets, key = job.key)]
fn gather_fetch<T: Scalar>(
    job: Job<'_>,
    batch: &mut Sorted,
    buckets: &[&[Piece<'_, T>]],
    window: Range<usize>,
) -> Result<()> {
    let (kernel, shape) = (&job.kernels.gather_fetch, batch.records.shape);
    // Each launch is given all of the window's records, so that they move in one copy.
    let all = batch.run(window.clone());
    for bucket in window {
        let own = batch.run(bucket..bucket + 1);
        let (first, count) = ((own.start - all.start) as u32, own.len() as u32);
        for piece in buckets[bucket].iter().filter(|_| count > 0) {
            let (bit_offset, width) = (piece.bit_offset(), size_of::<T>() as u32);
            let (first_row, rows) = (piece.start as u64, piece.len() as u32);

            let mut launch = job.stream.launch_builder(&kernel.function);
            launch.arg(batch.records.slice_mut(all.clone())).arg(&shape).arg(&first).arg(&count);
            launch.arg(piece.values).arg(piece.validity).arg(&bit_offset).arg(&width);
            // SAFETY: these are the kernel's parameters. The bucket's records are among those
            // given, and each has room for a value.
            unsafe { launch.arg(&first_row).arg(&rows).launch(kernel.config(own.len())) }?;
        }
    }
    Ok(())
}
