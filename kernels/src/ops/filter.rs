//! Keeps the rows that a mask selects, in their order.
//!
//! An output must be allocated before it is written, so its length is needed first. All of the mask
//! is counted before any values are read: the host then waits only once, and values cross the link
//! only once, or not at all where none is selected.

use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::{Boolean, ChunkedColumn, Column, Key, View, prefetch};

use super::input::Piece;
use super::job::{Job, counts_to_starts};
use super::output::Output;
use super::{Input, MaybeNull, Ops, check_lengths};
use crate::Result;

/// The rows that one warp takes: `TILE_ROWS` in `cuda/ops/filter.cu`.
const TILE_ROWS: usize = 1024;

/// A piece of the column, with its part of the mask and its tiles among all the counts.
struct Step<'a, T> {
    piece: Piece<'a, T>,
    mask: View<'a, Boolean>,
    tiles: Range<usize>,
}

impl Ops {
    /// The rows of `column` for which `mask` is true, in their order.
    ///
    /// # Errors
    ///
    /// If the two differ in length.
    pub fn filter<'a, F: MaybeNull>(
        &self,
        stream: &Arc<CudaStream>,
        column: impl Into<Input<'a, F>>,
        mask: &'a ChunkedColumn<Boolean>,
    ) -> Result<ChunkedColumn<F>> {
        let (job, column) = (self.job(stream, Key::Launch), column.into());
        check_lengths("filter", &[column.len(), mask.len()])?;
        let steps = steps(&column, mask, job.batch_rows(size_of::<F::Scalar>()));

        let mut counts = job.uninit(steps.last().map_or(0, |step| step.tiles.end))?;
        for step in &steps {
            filter_count(job, step.mask, &mut counts, step.tiles.clone())?;
        }
        let mut starts = counts.to_vec(stream)?;
        drop(counts);
        let length = |step: &Step<'_, _>| counts_to_starts(&mut starts[step.tiles.clone()], 0);
        let lengths: Vec<_> = steps.iter().map(length).collect();

        let starts = job.upload(&starts)?;
        let selected = steps.iter().zip(lengths).filter(|&(_, rows)| rows > 0);
        selected.map(|(step, rows)| filter_copy(job, step, &starts, rows as usize)).collect()
    }
}

fn steps<'a, F: MaybeNull>(
    column: &Input<'a, F>,
    mask: &'a ChunkedColumn<Boolean>,
    most_rows: usize,
) -> Vec<Step<'a, F::Scalar>> {
    let (mut steps, mut start, mut tiles) = (Vec::new(), 0, 0..0);
    for chunk in mask.chunks() {
        for piece in column.pieces(start..start + chunk.len(), most_rows) {
            tiles = tiles.end..tiles.end + piece.len().div_ceil(TILE_ROWS);
            let mask = chunk.slice(piece.start - start..piece.end() - start);
            steps.push(Step { piece, mask, tiles: tiles.clone() });
        }
        start += chunk.len();
    }
    steps
}

#[prefetch(mask, counts)]
fn filter_count(
    job: Job<'_>,
    mask: View<'_, Boolean>,
    counts: &mut Column<u32>,
    tiles: Range<usize>,
) -> Result<()> {
    let (mask_offset, rows) = (mask.bit_offset(), mask.len() as u32);
    let kernel = &job.kernels.filter_count;
    let mut launch = job.stream.launch_builder(&kernel.function);
    launch.arg(mask).arg(&mask_offset).arg(&rows).arg(counts.slice_mut(tiles).overwrite());
    // SAFETY: these are the kernel's parameters, and there is a count for each tile.
    unsafe { launch.launch(kernel.config(mask.len())) }?;
    Ok(())
}

#[prefetch(step, starts, out)]
fn filter_copy<F: MaybeNull>(
    job: Job<'_>,
    step: &Step<'_, F::Scalar>,
    starts: &Column<u32>,
    selected: usize,
) -> Result<Column<F>> {
    let Step { piece, mask, .. } = *step;
    let mut out = Output::<F>::new(job, selected)?;
    let (mask_offset, bit_offset) = (mask.bit_offset(), piece.bit_offset());
    let (rows, width) = (piece.len() as u32, size_of::<F::Scalar>() as u32);

    let kernel = &job.kernels.filter_copy;
    let mut launch = job.stream.launch_builder(&kernel.function);
    launch.arg(mask).arg(&mask_offset).arg(&rows).arg(starts.slice(step.tiles.clone()));
    launch.arg(piece.values).arg(piece.validity).arg(&bit_offset).arg(&width);
    launch.arg(out.values.overwrite()).arg(out.validity.as_mut());
    // SAFETY: these are the kernel's parameters. The starts and the output's length were counted
    // from this same mask, which has been borrowed since.
    unsafe { launch.launch(kernel.config(piece.len())) }?;
    out.finish(job)
}
