//! Columns in chunks, which is how one can be larger than the GPU, and tables of them.

mod append;
mod in_step;
mod names;
mod stencil;
mod steps;
mod table;
mod whole;

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::slice;
use std::sync::Arc;

use bytemuck::AnyBitPattern;
use cudarc::driver::{CudaStream, ValidAsZeroBits};

pub use self::in_step::{Chunked, InStep, Overwritten, in_step};
pub use self::names::nearest_names;
pub use self::stencil::{LastUse, WithHalo};
pub use self::table::Table;
use crate::backend::Contents;
use crate::buffer::{ByteBuffer, bytes_of};
use crate::file_range::FileRange;
use crate::{Array, Column, DataType, Element, FromValues, Manager, Result, Type};

/// Narrower columns are chunked as if their rows had this size, so that columns of the usual types
/// get the same rows in each chunk.
const COMMON_ROW_BYTES: usize = 8;

/// A list of columns that make one. A launch takes a chunk at a time; see [`in_step()`].
///
/// # Examples
/// ```
/// use prefetch_core::{ChunkedColumn, Manager};
///
/// # let sim = prefetch_sim::Simulator::new().unwrap();
/// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
/// let manager = Manager::builder(&ctx).budget(1 << 20).build()?;
/// let ids = ChunkedColumn::<u64>::from_values(&manager, &stream, 0..1 << 19)?;
/// assert_eq!(ids.size_bytes(), 4 * manager.budget());
/// assert!(ids.to_vec(&stream)?.into_iter().eq(0..1 << 19));
///
/// let last = ids.into_chunks().pop().unwrap(); // the others are freed
/// assert_eq!(last.to_vec(&stream)?.last(), Some(&((1 << 19) - 1)));
/// # sim.check().unwrap();
/// # Ok::<(), prefetch_core::Error>(())
/// ```
#[repr(transparent)]
pub struct ChunkedColumn<T> {
    /// Each has the layout of `T`.
    arrays: Vec<Array>,
    values: PhantomData<fn() -> T>,
}

impl<T: Element> ChunkedColumn<T> {
    /// A copy of `values`, in chunks that suit the manager's budget.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn from_slice(manager: &Manager, stream: &Arc<CudaStream>, values: &[T]) -> Result<Self> {
        Self::copy_in_chunks(manager, stream, values, Self::chunk_rows(manager))
    }

    fn copy_in_chunks(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        values: &[T],
        rows: usize,
    ) -> Result<Self> {
        manager.check_room(size_of_val(values))?;
        let count = values.len().div_ceil(rows);
        let room = manager.spare_room()?;
        let fitting = room / (rows * size_of::<T>()).max(1);
        // The chunks that stay on the host are evenly spaced, so that a scan has kernels to run while
        // each is on the link.
        let is_resident = |at: usize| {
            size_of_val(values) <= room || (at + 1) * fitting / count > at * fitting / count
        };
        let chunk = |(at, values): (usize, &[T])| {
            let contents = if is_resident(at) { Contents::Copy } else { Contents::Spilled };
            Column::allocate(manager, stream, values.len(), contents(bytes_of(values)))
        };
        values.chunks(rows).enumerate().map(chunk).collect()
    }

    /// A column of `len` zeros, in chunks that suit the manager's budget.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn zeros(manager: &Manager, stream: &Arc<CudaStream>, len: usize) -> Result<Self>
    where
        T: ValidAsZeroBits,
    {
        Self::zeros_in_chunks(manager, stream, len, Self::chunk_rows(manager))
    }

    fn zeros_in_chunks(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        len: usize,
        rows: usize,
    ) -> Result<Self>
    where
        T: ValidAsZeroBits,
    {
        manager.check_room(len.saturating_mul(size_of::<T>()))?;
        let starts = (0..len).step_by(rows);
        starts.map(|start| Column::zeros(manager, stream, rows.min(len - start))).collect()
    }

    /// As [`Column::from_file`], which has the errors, in chunks that suit the manager's budget.
    pub fn from_file(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        path: impl AsRef<Path>,
        offset: u64,
        len: usize,
    ) -> Result<Self>
    where
        T: AnyBitPattern,
    {
        let file = FileRange::open(path.as_ref(), offset, Column::<T>::bytes_for(len)?)?;
        if !manager.properties().has_pages() {
            manager.check_room(file.len())?;
        }
        let width = size_of::<T>().max(1);
        let chunk = |part: FileRange| {
            Ok(Column::of_values(
                part.len() / width,
                ByteBuffer::backed_by(manager, stream, &part)?,
            ))
        };
        file.chunks(Self::chunk_rows(manager) * width).map(chunk).collect()
    }
}

impl<T: FromValues> ChunkedColumn<T> {
    /// A column of whatever `values` yields, in chunks that suit the manager's budget. Only one
    /// chunk of them is held on the way.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn from_values(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        values: impl IntoIterator<Item = T::Value>,
    ) -> Result<Self> {
        let values = values.into_iter();
        let (outermost, _) = T::levels()[0];
        let least_bits = outermost
            .width()
            .map_or(if matches!(outermost, Type::Utf8 | Type::List) { 32 } else { 1 }, |it| 8 * it);
        manager.check_room((values.size_hint().0 / 8).saturating_mul(least_bits))?;
        let (max_rows, max_bytes) = (Self::chunk_rows(manager), manager.chunk_rows(1));
        let (mut column, mut chunk, mut bytes) = (Self::new(), Vec::new(), 0);
        for value in values {
            let row_bytes = T::row_bytes(&value);
            if chunk.len() == max_rows || (bytes + row_bytes > max_bytes && !chunk.is_empty()) {
                // At a multiple of 8 rows, a bitmap that goes in step can be cut too.
                let rest = chunk.split_off(if chunk.len() < 8 {
                    chunk.len()
                } else {
                    chunk.len() / 8 * 8
                });
                column.push(Column::from_values(manager, stream, &chunk)?);
                chunk.clear();
                bytes = rest.iter().map(T::row_bytes).sum();
                chunk.extend(rest);
            }
            chunk.push(value);
            bytes += row_bytes;
        }
        if !chunk.is_empty() {
            column.push(Column::from_values(manager, stream, &chunk)?);
        }
        Ok(column)
    }
}

impl<T: DataType> ChunkedColumn<T> {
    /// A column with no chunks.
    pub fn new() -> Self {
        Self::from_iter([])
    }

    /// Names the chunks that it has now; see [`Column::with_name`].
    #[must_use]
    pub fn with_name(self, name: impl Into<Box<str>>) -> Self {
        let name = name.into();
        self.into_chunks().into_iter().map(|chunk| chunk.with_name(name.clone())).collect()
    }

    /// Adds a chunk at the end. [`Manager::chunk_rows`] says how large to make it.
    pub fn push(&mut self, chunk: Column<T>) {
        self.arrays.push(chunk.0);
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.chunks().iter().map(Column::len).sum()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.chunks().iter().all(Column::is_empty)
    }

    /// The bytes of all of its chunks.
    pub fn size_bytes(&self) -> usize {
        self.chunks().iter().map(Column::size_bytes).sum()
    }

    /// Its chunks, in order.
    pub fn chunks(&self) -> &[Column<T>] {
        // SAFETY: a column is its array, and these have its type.
        unsafe { slice::from_raw_parts(self.arrays.as_ptr().cast(), self.arrays.len()) }
    }

    /// Its chunks, in order, for writing.
    pub fn chunks_mut(&mut self) -> &mut [Column<T>] {
        // SAFETY: a column is its array, and these have its type.
        unsafe { slice::from_raw_parts_mut(self.arrays.as_mut_ptr().cast(), self.arrays.len()) }
    }

    /// Its chunks, in order, to keep or to drop one by one.
    pub fn into_chunks(self) -> Vec<Column<T>> {
        self.arrays.into_iter().map(Column::new).collect()
    }

    /// Makes [`in_step()`] give write-only views of it, and plan to load nothing for them.
    pub fn overwrite(&mut self) -> Overwritten<'_, T>
    where
        T::Native: AnyBitPattern,
    {
        Overwritten(self)
    }

    /// The values of all of its chunks.
    ///
    /// # Errors
    /// As for [`Column::to_vec`].
    pub fn to_vec(&self, stream: &Arc<CudaStream>) -> Result<Vec<T::Value>> {
        let mut values = Vec::with_capacity(self.len());
        for chunk in self.chunks() {
            values.append(&mut chunk.to_vec(stream)?);
        }
        Ok(values)
    }

    fn chunk_rows(manager: &Manager) -> usize {
        let row_bytes = size_of::<T::Native>().max(COMMON_ROW_BYTES).next_power_of_two();
        (manager.chunk_rows(1) / row_bytes).max(1)
    }
}

impl<T: DataType> Default for ChunkedColumn<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> FromIterator<Column<T>> for ChunkedColumn<T> {
    fn from_iter<I: IntoIterator<Item = Column<T>>>(chunks: I) -> Self {
        Self { arrays: chunks.into_iter().map(|chunk| chunk.0).collect(), values: PhantomData }
    }
}

impl<T> Extend<Column<T>> for ChunkedColumn<T> {
    fn extend<I: IntoIterator<Item = Column<T>>>(&mut self, chunks: I) {
        self.arrays.extend(chunks.into_iter().map(|chunk| chunk.0));
    }
}

impl<T: DataType> fmt::Debug for ChunkedColumn<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (len, chunks) = (self.len(), self.arrays.len());
        f.debug_struct("ChunkedColumn").field("len", &len).field("chunks", &chunks).finish()
    }
}
