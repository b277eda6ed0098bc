//! Grows a chunked column, and never moves the rows that it has.

use std::sync::Arc;

use bytemuck::AnyBitPattern;
use cudarc::driver::CudaStream;

use super::ChunkedColumn;
use crate::buffer::{ByteBuffer, check_same};
use crate::mode::Overwrite;
use crate::{Column, Element, Manager, Result, View};

/// The first chunk has this many times fewer rows than a usual one.
const FIRST_CHUNK_DIVISOR: usize = 64;

impl<T: Element + AnyBitPattern> ChunkedColumn<T> {
    /// Adds `rows` rows of unspecified values at the end, and gives a view to write them through.
    ///
    /// They go in the last chunk if that has room for all of them, and otherwise start a new one. So
    /// nothing is copied, and the column can outgrow the budget. Chunks double in size up to the
    /// usual one, so a short column takes little room.
    ///
    /// # Errors
    /// If the column has chunks of another manager, memory runs out, or the driver fails. It is then
    /// unchanged.
    ///
    /// # Examples
    /// ```
    /// use prefetch_core::ChunkedColumn;
    ///
    /// # let sim = prefetch_sim::Simulator::new().unwrap();
    /// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
    /// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
    /// let mut keys = ChunkedColumn::<u32>::new();
    /// for token in 0..3 {
    ///     let new_rows = keys.append(&manager, &stream, 2)?; // for a launch, or a guard
    ///     stream.memcpy_htod(&[token, token], &mut new_rows.data_prefetch(&stream)?)?;
    /// }
    /// assert_eq!(keys.to_vec(&stream)?, [0, 0, 1, 1, 2, 2]);
    /// # sim.check().unwrap();
    /// # Ok::<(), prefetch_core::Error>(())
    /// ```
    pub fn append(
        &mut self,
        manager: &Manager,
        stream: &Arc<CudaStream>,
        rows: usize,
    ) -> Result<View<'_, T, Overwrite>> {
        let last = self.chunks().last();
        last.map_or(Ok(()), |last| check_same("append", manager, last.manager()))?;
        if last.is_none_or(|last| last.capacity() - last.len() < rows) {
            let usual = Self::chunk_rows(manager);
            let wanted = self.len().clamp(usual / FIRST_CHUNK_DIVISOR, usual);
            let capacity = rows * wanted.checked_div(rows).unwrap_or(0).max(1);
            let buffer = ByteBuffer::uninit(manager, stream, Column::<T>::bytes_for(capacity)?)?;
            buffer.allocation.set_growing();
            let chunk = Column::of_values(0, buffer);
            self.push(match last.and_then(Column::name) {
                Some(name) => chunk.with_name(name),
                None => chunk,
            });
        }
        let chunk = self.chunks_mut().last_mut().expect("there is a chunk by now");
        let start = chunk.len();
        chunk.set_len(start + rows);
        Ok(chunk.slice_mut(start..).overwrite())
    }
}
