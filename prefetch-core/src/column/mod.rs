//! Columns in Arrow's layout, views of them, and the guards that hold those on the device.

mod array;
mod foreign;
mod nested;
mod parts;
mod region;
mod scalars;
mod scratch;
mod types;
mod view;

use std::alloc::Layout;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::Arc;

use bytemuck::AnyBitPattern;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, ValidAsZeroBits};

pub use self::array::{Array, Type};
pub use self::foreign::AdoptError;
pub(crate) use self::region::Region;
pub use self::scalars::{Date32, Decimal64, Decimal128};
pub use self::scratch::{Buffer, DeviceVec};
pub use self::types::{Boolean, DataType, Element, FromValues, List, Nullable, Utf8};
pub use self::view::{DataPrefetch, FlatGuard, Guard, GuardMut, Operand, Operands, View, ViewMut};
pub(crate) use self::view::{Holds, OperandList, Rows, Uses, for_tuples};
use crate::backend::Contents;
use crate::buffer::{ByteBuffer, mode};
use crate::{Error, Manager, Result};

/// Values of one type, which a [`Manager`] has on the device whenever a kernel needs them.
///
/// `T` is any plain device type (an [`Element`]), or one of [`Boolean`], [`Utf8`], [`Nullable`]
/// and [`List`], which nest. A column has no address of its own, since it may move: pass it to an
/// annotated launch, or take a guard with [`data_prefetch`](Self::data_prefetch).
///
/// # Examples
/// ```
/// use prefetch_core::{Column, Nullable, Utf8};
///
/// # let sim = prefetch_sim::Simulator::new().unwrap();
/// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
/// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
/// let mut prices = Column::from_slice(&manager, &stream, &[1.5, 2.5, 3.5])?.with_name("prices");
/// prices.slice_mut(1..).fill_zero(&stream)?;
/// assert_eq!(prices.to_vec(&stream)?, [1.5, 0.0, 0.0]);
///
/// let names = [Some("tea".to_owned()), None];
/// let names = Column::<Nullable<Utf8>>::from_values(&manager, &stream, &names)?;
/// assert_eq!(names.view().validity().to_vec(&stream)?, [true, false]);
/// # sim.check().unwrap();
/// # Ok::<(), prefetch_core::Error>(())
/// ```
#[repr(transparent)]
pub struct Column<T>(pub(crate) Array, PhantomData<fn() -> T>);

impl<T: Element> Column<T> {
    pub(crate) fn of_values(len: usize, buffer: ByteBuffer) -> Self {
        Self::new(Array::new(Type::of::<T>(), len, vec![buffer], Vec::new()))
    }

    /// The rows that its buffer has room for.
    pub(crate) fn capacity(&self) -> usize {
        self.0.buffers[0].allocation.bytes().checked_div(size_of::<T>()).unwrap_or(usize::MAX)
    }

    /// `len` is within its capacity. New rows have unspecified values.
    pub(crate) fn set_len(&mut self, len: usize)
    where
        T: AnyBitPattern,
    {
        self.0.buffers[0].set_len(len * size_of::<T>());
        self.0.len = len;
    }

    pub(crate) fn allocate(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        len: usize,
        contents: Contents<'_>,
    ) -> Result<Self> {
        Ok(Self::of_values(len, ByteBuffer::new(manager, stream, Self::bytes_for(len)?, contents)?))
    }

    pub(crate) fn bytes_for(len: usize) -> Result<usize> {
        let width = size_of::<T>();
        let too_many = |_| format!("{len} values of {width} bytes are more than can be addressed");
        Ok(Layout::array::<T>(len).map_err(too_many).map_err(Error::InvalidArgument)?.size())
    }

    /// A copy of `values`. It starts in host memory, and is loaded at once if there is room.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn from_slice(manager: &Manager, stream: &Arc<CudaStream>, values: &[T]) -> Result<Self> {
        Ok(Self::of_values(values.len(), ByteBuffer::copy(manager, stream, values)?))
    }

    /// A column for each of `slices`, as from [`from_slice`](Self::from_slice). This is faster where
    /// several threads make many small columns.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn from_slices(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        slices: &[&[T]],
    ) -> Result<Vec<Self>> {
        let buffers = ByteBuffer::copies(manager, stream, slices)?.into_iter();
        Ok(buffers
            .zip(slices)
            .map(|(buffer, values)| Self::of_values(values.len(), buffer))
            .collect())
    }

    /// The `len` values that a file has from byte `offset` on, as in a `.npy` or safetensors file.
    ///
    /// With `spill` memory they are read when they are needed. Evicting them writes nothing, and they
    /// never go to the spill file. The file is never written: what a kernel changes becomes the
    /// column's own. Other kinds of memory read all of it at once.
    ///
    /// # Errors
    /// [`Error::File`] if the file cannot be read, or is too short. Any later call that has to read it
    /// gives that too, if the file has been changed, replaced or removed. On Unix, `chmod` and `ln` count
    /// as changes, since only the time that they also set shows every write.
    ///
    /// # Examples
    /// ```
    /// use prefetch_core::Column;
    ///
    /// # let sim = prefetch_sim::Simulator::new().unwrap();
    /// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
    /// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
    /// # let file = tempfile::NamedTempFile::new().unwrap();
    /// # let path = file.path();
    /// std::fs::write(path, b"header\x01\x00\x02\x00").unwrap();
    /// let weights = Column::<u16>::from_file(&manager, &stream, path, 6, 2)?;
    /// assert_eq!(stream.clone_dtoh(&weights.data_prefetch(&stream)?)?, [1, 2]);
    /// # sim.check().unwrap();
    /// # Ok::<(), prefetch_core::Error>(())
    /// ```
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
        let bytes = ByteBuffer::from_file(manager, stream, path, offset, Self::bytes_for(len)?)?;
        Ok(Self::of_values(len, bytes))
    }

    /// A column of `len` zeros. With `spill` memory, those that no kernel has written are never loaded
    /// or written back.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn zeros(manager: &Manager, stream: &Arc<CudaStream>, len: usize) -> Result<Self>
    where
        T: ValidAsZeroBits,
    {
        Self::allocate(manager, stream, len, Contents::Zeros)
    }

    /// A view of all of it whose values are dead after one use; see [`View::last_use`].
    pub fn last_use(&mut self) -> View<'_, T>
    where
        T: AnyBitPattern,
    {
        self.view_mut().last_use()
    }

    /// Sets every value to zero, in the order of `stream`, without loading the old ones.
    ///
    /// # Errors
    /// As for [`View::fill_zero`].
    pub fn fill_zero(&mut self, stream: &Arc<CudaStream>) -> Result<()>
    where
        T: AnyBitPattern,
    {
        self.view_mut().fill_zero(stream)
    }
}

impl<T: FromValues> Column<T> {
    /// A column of any type from its values, as in `Column::<Nullable<Utf8>>::from_values`.
    ///
    /// # Errors
    /// If strings or lists hold 2^31 items or more in all, memory runs out, or the driver fails.
    pub fn from_values(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        values: &[T::Value],
    ) -> Result<Self> {
        T::build(manager, stream, values)
    }
}

impl<T: DataType> Column<T> {
    /// `array` has the layout of `T`.
    pub(crate) fn new(mut array: Array) -> Self {
        if let Some(width) = array.data_type.width() {
            array.buffers[0].set_len(array.len * width);
        }
        Self(array, PhantomData)
    }

    /// Names the column, for the messages that speak of it.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<Box<str>>) -> Self {
        self.0.set_name(name.into());
        self
    }

    /// Its name, if it was given one.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of its data, validity, offsets and children.
    pub fn size_bytes(&self) -> usize {
        self.view().size_bytes()
    }

    /// The manager that it belongs to.
    pub fn manager(&self) -> &Manager {
        self.region().manager()
    }

    /// A read-only view of all of it.
    pub fn view(&self) -> View<'_, T> {
        View::new(self.region())
    }

    /// A view of all of it that kernels may read and write.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        View::new(self.region())
    }

    /// A read-only view of some rows.
    ///
    /// # Panics
    /// If `rows` is out of bounds.
    #[track_caller]
    pub fn slice(&self, rows: impl RangeBounds<usize>) -> View<'_, T> {
        self.view().slice(rows)
    }

    /// A view of some rows that kernels may read and write.
    ///
    /// # Panics
    /// If `rows` is out of bounds.
    #[track_caller]
    pub fn slice_mut(&mut self, rows: impl RangeBounds<usize>) -> ViewMut<'_, T> {
        self.view_mut().slice(rows)
    }

    /// A write-only view of all of it; see [`View::overwrite`].
    pub fn overwrite(&mut self) -> View<'_, T, mode::Overwrite>
    where
        T::Native: AnyBitPattern,
    {
        self.view_mut().overwrite()
    }

    /// Brings the column to the device in the order of `stream`, and holds it there for reading.
    ///
    /// # Errors
    /// If it does not fit the budget beside what is pinned, or the driver fails.
    #[track_caller]
    pub fn data_prefetch(&self, stream: &Arc<CudaStream>) -> Result<Guard<'_, T>> {
        self.view().data_prefetch(stream)
    }

    /// Brings the column to the device in the order of `stream`, and holds it there for writing.
    ///
    /// # Errors
    /// If it does not fit the budget beside what is pinned, or the driver fails.
    #[track_caller]
    pub fn data_prefetch_mut(&mut self, stream: &Arc<CudaStream>) -> Result<GuardMut<'_, T>> {
        self.view_mut().data_prefetch(stream)
    }

    /// Its address, for reading; see [`View::data`].
    ///
    /// # Errors
    /// For `spill` memory, which moves; or if the driver fails.
    #[track_caller]
    pub fn data(&self) -> Result<CUdeviceptr> {
        self.view().data()
    }

    /// Its address, for writing; see [`View::data`].
    ///
    /// # Errors
    /// For `spill` memory, which moves; or if the driver fails.
    #[track_caller]
    pub fn data_mut(&mut self) -> Result<CUdeviceptr> {
        self.view_mut().data()
    }

    /// Its values; see [`View::to_vec`].
    ///
    /// # Errors
    /// As for [`View::to_vec`].
    pub fn to_vec(&self, stream: &Arc<CudaStream>) -> Result<Vec<T::Value>> {
        self.view().to_vec(stream)
    }

    #[inline]
    pub(crate) fn region(&self) -> Region<'_> {
        Region::of(&self.0)
    }
}

impl<T: DataType> fmt::Debug for Column<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Column").field("name", &self.name()).field("len", &self.len()).finish()
    }
}
