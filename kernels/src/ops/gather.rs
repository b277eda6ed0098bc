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
use super::job::{Job, cut};
use super::partition::{Route, Sorted};
use super::record::{Field, Role};
use super::relation::{Columns, Member, Relation};
use super::scalar::{Kind, Type};
use super::{Input, MaybeNull, Ops, Scalar};
use crate::{Error, Result};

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
        let value = Field {
            of_type: Type { width: width as u32, kind: Kind::Unsigned },
            ..numbers.fields[0]
        };

        let pieces: Vec<_> = source.pieces(0..source.len(), job.batch_rows(width)).collect();
        let ends: Vec<_> = pieces.iter().map(|piece| piece.end() as u64).collect();
        let windows = windows(&ends, job.resident_bytes() / width);
        let ends = (job.upload(&ends)?, source.len());

        // A source that fits can stay while each batch is finished, and then no batch is spilled.
        let together = if windows.len() > 1 { usize::MAX } else { 1 };
        let mut gathered = ChunkedColumn::new();
        for batches in numbers.batches(job).chunks(together) {
            let sort = |rows: &Range<usize>| sort_by_piece(job, &numbers, rows.clone(), &ends);
            let mut sorted = batches.iter().map(sort).collect::<Result<Vec<_>>>()?;
            for window in &windows {
                for batch in &mut sorted {
                    gather_fetch(job, batch, &pieces, window.clone())?;
                }
            }
            for (Sorted { records, .. }, rows) in sorted.into_iter().zip(batches) {
                gathered.push(records.unpack(job, 0..rows.len(), value, Some(rows.start), None)?);
            }
        }
        Ok(gathered)
    }
}

/// Groups the pieces that end at `ends` into runs of at most `most_rows`, or else of one piece.
fn windows(ends: &[u64], most_rows: usize) -> Vec<Range<usize>> {
    let (mut windows, mut first) = (Vec::new(), 0);
    while first < ends.len() {
        let limit = ends[..first].last().unwrap_or(&0) + most_rows as u64;
        let end = ends.partition_point(|&end| end <= limit).max(first + 1);
        windows.push(first..end);
        first = end;
    }
    windows
}

fn sort_by_piece(
    job: Job<'_>,
    numbers: &Columns<'_>,
    batch: Range<usize>,
    (ends, rows): &(Column<u64>, usize),
) -> Result<Sorted> {
    let pieces = ends.len();
    let sorted = Sorted::new(job, &numbers.read(job, batch)?, Route::by_range(pieces), Some(ends))?;
    let Some(stray) = cut(sorted.run(pieces..pieces + 1), 1).next() else { return Ok(sorted) };
    let row = sorted.records.slice(stray).to_vec(job.stream)?[1];
    Err(Error::RowOutOfRange { row, rows: *rows })
}

/// Puts the values of a window's pieces into the records that ask for them.
#[prefetch(batch, pieces, key = job.key)]
fn gather_fetch<T: Scalar>(
    job: Job<'_>,
    batch: &mut Sorted,
    pieces: &[Piece<'_, T>],
    window: Range<usize>,
) -> Result<()> {
    let (kernel, shape, width) =
        (&job.kernels.gather_fetch, batch.records.shape, size_of::<T>() as u32);
    // Each launch is given all of the window's records, so that they move in one copy.
    let all = batch.run(window.clone());
    for (bucket, piece) in window.clone().zip(&pieces[window]) {
        let own = batch.run(bucket..bucket + 1);
        if own.is_empty() {
            continue;
        }
        let (first, count) = ((own.start - all.start) as u32, own.len() as u32);
        let (bit_offset, first_row) = (piece.bit_offset(), piece.start as u64);

        let mut launch = job.stream.launch_builder(&kernel.function);
        launch.arg(batch.records.slice_mut(all.clone())).arg(&shape).arg(&first).arg(&count);
        launch.arg(piece.values).arg(piece.validity).arg(&bit_offset).arg(&width).arg(&first_row);
        // SAFETY: these are the kernel's parameters. The records of a piece's bucket ask for rows
        // within it, each is fetched once, and its field has room for a value.
        unsafe { launch.launch(kernel.config(own.len())) }?;
    }
    Ok(())
}
