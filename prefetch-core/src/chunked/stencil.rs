//! What stencils need: chunks of whole rows of a grid, halos, and an old grid that is never saved.

use std::sync::Arc;

use bytemuck::AnyBitPattern;
use cudarc::driver::{CudaStream, ValidAsZeroBits};

use super::steps::{How, Steps};
use super::{Chunked, ChunkedColumn};
use crate::planner::Access;
use crate::{DataType, Element, Error, Manager, Result, View};

impl<T: Element> ChunkedColumn<T> {
    /// As [`from_slice`](Self::from_slice), for a grid with `width` values in each row, of which each
    /// chunk has a whole number. Grids of one manager, type and width get the same chunks.
    ///
    /// # Errors
    /// If the values are not a whole number of rows, memory runs out, or the driver fails.
    pub fn grid_from_slice(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        values: &[T],
        width: usize,
    ) -> Result<Self> {
        Self::copy_in_chunks(
            manager,
            stream,
            values,
            Self::grid_chunk(manager, values.len(), width)?,
        )
    }

    /// As [`grid_from_slice`](Self::grid_from_slice), which has the errors, for `len` zeros.
    pub fn grid_zeros(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        len: usize,
        width: usize,
    ) -> Result<Self>
    where
        T: ValidAsZeroBits,
    {
        Self::zeros_in_chunks(manager, stream, len, Self::grid_chunk(manager, len, width)?)
    }

    /// Makes [`in_step()`](super::in_step()) give views whose values are dead after their
    /// [one use](View::last_use).
    pub fn last_use(&mut self) -> LastUse<'_, T>
    where
        T: AnyBitPattern,
    {
        LastUse(self)
    }

    fn grid_chunk(manager: &Manager, len: usize, width: usize) -> Result<usize> {
        if len.checked_rem(width) != Some(0) {
            let message = format!("{len} values are not a whole number of rows of {width}");
            return Err(Error::InvalidArgument(message));
        }
        let values = manager.chunk_rows(1) / size_of::<T>().max(1);
        Ok((values / width).max(1) * width)
    }
}

impl<T: DataType> ChunkedColumn<T> {
    /// Makes [`in_step()`](super::in_step()) give three views of it: the `rows` rows before each step,
    /// the step's own, and the `rows` after it. Nothing is copied, so the three have their own
    /// addresses. At the column's ends a halo is shorter, or is empty and so a null pointer.
    ///
    /// # Examples
    /// ```
    /// use prefetch_core::{ChunkedColumn, Column, in_step};
    ///
    /// # let sim = prefetch_sim::Simulator::new().unwrap();
    /// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
    /// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
    /// let chunks = Column::from_slices(&manager, &stream, &[&[1, 2], &[3, 4], &[5, 6]])?;
    /// let column = ChunkedColumn::from_iter(chunks);
    /// let (_, [before, own, after]) = in_step(column.with_halo(1))?.nth(1).unwrap();
    /// assert_eq!(before.to_vec(&stream)?, [2]);
    /// assert_eq!(own.to_vec(&stream)?, [3, 4]);
    /// assert_eq!(after.to_vec(&stream)?, [5]);
    /// # sim.check().unwrap();
    /// # Ok::<(), prefetch_core::Error>(())
    /// ```
    pub fn with_halo(&self, rows: usize) -> WithHalo<'_, T> {
        WithHalo(self, How { halo: rows, ..Access::Read.into() })
    }
}

/// A chunked column to be read for the last time; see [`ChunkedColumn::last_use`].
#[derive(Debug)]
#[must_use = "this does nothing until `in_step` takes it"]
pub struct LastUse<'a, T: DataType>(&'a ChunkedColumn<T>);

const LAST_USE: How = How { access: Access::Read, halo: 0, is_last_use: true };

impl<'a, T: DataType> LastUse<'a, T> {
    /// As [`ChunkedColumn::with_halo`]. A row is dead after the last step that takes it, so the steps
    /// must be used in order.
    pub fn with_halo(self, rows: usize) -> WithHalo<'a, T> {
        WithHalo(self.0, How { halo: rows, ..LAST_USE })
    }
}

impl<'a, T: DataType> Chunked<'a> for LastUse<'a, T> {
    type Views = View<'a, T>;

    fn list(self, steps: &mut Steps<'a>) {
        steps.add(Some(self.0), LAST_USE);
    }

    fn views(steps: &mut Steps<'a>) -> Self::Views {
        View::new(steps.take().expect("the column is there"))
    }
}

/// A chunked column to be read with the rows around each step; see [`ChunkedColumn::with_halo`].
#[derive(Debug)]
#[must_use = "this does nothing until `in_step` takes it"]
pub struct WithHalo<'a, T: DataType>(&'a ChunkedColumn<T>, How);

impl<'a, T: DataType> Chunked<'a> for WithHalo<'a, T> {
    type Views = [View<'a, T>; 3];

    fn list(self, steps: &mut Steps<'a>) {
        steps.add(Some(self.0), self.1);
    }

    fn views(steps: &mut Steps<'a>) -> Self::Views {
        steps.take_with_halo().expect("the column is there").map(View::new)
    }
}
