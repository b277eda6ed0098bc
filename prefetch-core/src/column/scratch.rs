//! Scratch space: memory under the budget that starts with unspecified contents.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytemuck::AnyBitPattern;
use cudarc::driver::CudaStream;

use super::{Column, Element, Region, Rows, Type};
use crate::backend::Contents;
use crate::buffer::mode::Write;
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
        Column::allocate(manager, stream, len, Contents::Unspecified).map(Self)
    }

    /// The length that it can reach without moving.
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Makes room for at least `additional` more values.
    ///
    /// # Errors
    /// If its values and their copy do not fit the budget together, memory runs out, or the driver
    /// fails. It is then unchanged.
    pub fn reserve(&mut self, stream: &Arc<CudaStream>, additional: usize) -> Result<()> {
        let (len, Self(Column(array, _))) = (self.len().saturating_add(additional), self);
        let before = array.buffers[0].allocation.bytes();
        array.buffers[0].reserve(stream, Column::<T>::bytes_for(len)?)?;
        if let Some(name) = array.name.take_if(|_| array.buffers[0].allocation.bytes() != before) {
            array.set_name(name);
        }
        Ok(())
    }

    /// Sets its length. The values that it had stay, and new ones are unspecified.
    ///
    /// # Errors
    /// As for [`reserve`](Self::reserve).
    pub fn resize(&mut self, stream: &Arc<CudaStream>, len: usize) -> Result<()> {
        self.reserve(stream, len.saturating_sub(self.len()))?;
        self.0.set_len(len);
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
        if bytes.checked_rem(width) != Some(0) {
            let message = format!("{bytes} bytes are not a whole number of {width}-byte values");
            return Err(Error::InvalidArgument(message));
        }
        self.0.retyped(Type::of::<U>(), bytes / width).map(DeviceVec)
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
