//! Scratch space: memory under the budget that starts with unspecified contents.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytemuck::AnyBitPattern;
use cudarc::driver::CudaStream;

use super::mode::Write;
use super::operand::Rows;
use super::{Array, Column, DataPrefetch, Element, Region};
use crate::manager::Contents;
use crate::{Error, Manager, Result};

/// Untyped bytes, aligned for any type. It is passed to launches as a column is.
pub type Buffer = DeviceVec<u8>;

/// A growable vector whose new values are unspecified, so that making them costs nothing. It is
/// passed to launches as a column is, and dereferences to one.
///
/// # Examples
/// ```
/// use prefetch_core::DeviceVec;
///
/// # let sim = prefetch_sim::Simulator::new().unwrap();
/// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
/// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
/// let mut scratch = DeviceVec::<u32>::uninit(&manager, &stream, 2)?;
/// scratch.fill_zero(&stream)?;
/// scratch.resize(&stream, 1000)?;
/// assert_eq!(scratch.slice(..2).to_vec(&stream)?, [0, 0]);
/// # sim.check().unwrap();
/// # Ok::<(), prefetch_core::Error>(())
/// ```
#[derive(Debug)]
pub struct DeviceVec<T: Element>(Column<T>);

impl<T: Element + AnyBitPattern> DeviceVec<T> {
    /// A vector of `len` unspecified values.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn uninit(manager: &Manager, stream: &Arc<CudaStream>, len: usize) -> Result<Self> {
        let array = Array::values::<T>(manager, stream, len, Contents::Unspecified)?;
        Ok(Self(Column::new(array, len)))
    }

    /// The length that it can reach without moving.
    pub fn capacity(&self) -> usize {
        self.0.array.data().bytes().checked_div(size_of::<T>()).unwrap_or(usize::MAX)
    }

    /// Makes room for at least `additional` more values.
    ///
    /// # Errors
    /// If its values and their copy do not fit the budget together, memory runs out, or the driver
    /// fails. It is then unchanged.
    pub fn reserve(&mut self, stream: &Arc<CudaStream>, additional: usize) -> Result<()> {
        let (len, manager) = (self.len(), self.manager());
        let needed = len.saturating_add(additional);
        if needed <= self.capacity() {
            return Ok(());
        }
        // Doubling keeps growth linear in all, but must not take more than is there to be had.
        let doubled = (2 * self.capacity()).min(manager.budget() / 2 / size_of::<T>());
        let mut grown = Self::uninit(manager, stream, needed.max(doubled))?;
        if len > 0 {
            let (old, mut new) =
                (&self.0, grown.slice_mut(..len).overwrite()).data_prefetch(stream)?;
            stream.memcpy_dtod(&old, &mut new)?;
        }
        self.0.array = grown.0.array;
        self.name().into_iter().for_each(|name| self.0.array.name(name));
        Ok(())
    }

    /// Sets its length. The values that it had stay, and new ones are unspecified.
    ///
    /// # Errors
    /// As for [`reserve`](Self::reserve).
    pub fn resize(&mut self, stream: &Arc<CudaStream>, len: usize) -> Result<()> {
        self.reserve(stream, len.saturating_sub(self.len()))?;
        self.0.len = len;
        Ok(())
    }

    /// The same bytes as values of another type. Nothing is copied.
    ///
    /// # Errors
    /// If they are not a whole number of those. The vector is then dropped.
    pub fn cast<U: Element + AnyBitPattern>(self) -> Result<DeviceVec<U>>
    where
        T: bytemuck::NoUninit,
    {
        let (bytes, width) = (self.size_bytes(), size_of::<U>());
        let Column { array: Array::Values { buffer, .. }, name, .. } = self.0 else {
            unreachable!("elements are values")
        };
        if bytes.checked_rem(width) != Some(0) {
            let message = format!("{bytes} bytes are not a whole number of {width}-byte values");
            return Err(Error::InvalidArgument(message));
        }
        Ok(DeviceVec(Column {
            name,
            ..Column::new(Array::Values { buffer, width }, bytes / width)
        }))
    }
}

impl<T: Element> From<DeviceVec<T>> for Column<T> {
    fn from(vector: DeviceVec<T>) -> Self {
        vector.0
    }
}

impl<T: Element> Deref for DeviceVec<T> {
    type Target = Column<T>;

    fn deref(&self) -> &Column<T> {
        &self.0
    }
}

impl<T: Element> DerefMut for DeviceVec<T> {
    fn deref_mut(&mut self) -> &mut Column<T> {
        &mut self.0
    }
}

impl<T: Element> Rows for DeviceVec<T> {
    type Data = T;
    type Mode = Write;

    fn rows(&self) -> Region<'_> {
        self.0.region()
    }
}
