//! Spillable bytes, which columns, scratch space and exports are made of.
//!
//! Most programs need only [`Column`](crate::Column)s. This is for a library that learns its types
//! at run time, or hands addresses to code that Rust's borrows do not reach.

mod guard;
pub mod mode;
mod site;
mod staging;

use std::fmt;
use std::mem::MaybeUninit;
use std::ops::{Bound, Range, RangeBounds};
use std::path::Path;
use std::sync::Arc;

use cudarc::driver::CudaStream;

pub use self::guard::ByteGuard;
use self::mode::{Overwrite, Read, Write};
pub use self::site::{Intent, Site};
pub use self::staging::Staging;
use crate::backend::Contents;
use crate::file_range::FileRange;
use crate::manager::Allocation;
use crate::planner::{Access, Span, Use};
use crate::{Error, Manager, Result};

/// Bytes that a [`Manager`] has on the device whenever they are needed, aligned for any type. A
/// launch takes one, or a slice of one, as it takes a `Column<u8>`.
///
/// # Examples
/// ```
/// use prefetch_core::buffer::ByteBuffer;
///
/// # let sim = prefetch_sim::Simulator::new().unwrap();
/// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
/// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
/// let mut guard = ByteBuffer::uninit(&manager, &stream, 3)?.into_guard(&stream)?;
/// stream.memcpy_htod(&[1, 2, 3], &mut guard)?;
/// let bytes = std::thread::spawn(|| guard.into_inner()).join().unwrap();
/// assert_eq!(bytes.slice(1..).to_vec(&stream)?, [2, 3]);
/// # sim.check().unwrap();
/// # Ok::<(), prefetch_core::Error>(())
/// ```
pub struct ByteBuffer {
    pub(crate) allocation: Allocation,
    len: usize,
}

impl ByteBuffer {
    pub(crate) fn new(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        len: usize,
        contents: Contents<'_>,
    ) -> Result<Self> {
        Ok(Self { allocation: Allocation::new(manager, stream, len, contents)?, len })
    }

    /// A buffer of `len` unspecified bytes. With `spill` memory it takes no room until it is used.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn uninit(manager: &Manager, stream: &Arc<CudaStream>, len: usize) -> Result<Self> {
        Self::new(manager, stream, len, Contents::Unspecified)
    }

    /// A copy of each of `slices`. It starts in host memory, and is loaded at once if there is room.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn from_slices(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        slices: &[&[u8]],
    ) -> Result<Vec<Self>> {
        Self::copies(manager, stream, slices)
    }

    /// The `len` bytes from `offset` in a file; see [`Column::from_file`](crate::Column::from_file),
    /// which has the errors.
    pub fn from_file(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        path: impl AsRef<Path>,
        offset: u64,
        len: usize,
    ) -> Result<Self> {
        Self::backed_by(manager, stream, &FileRange::open(path.as_ref(), offset, len)?)
    }

    pub(crate) fn backed_by(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        file: &FileRange,
    ) -> Result<Self> {
        if manager.properties().has_pages() {
            return Self::new(manager, stream, file.len(), Contents::File(file));
        }
        manager.check_room(file.len())?;
        let mut bytes = vec![0; file.len()];
        file.read(0, &mut bytes)?;
        Self::copy(manager, stream, &bytes)
    }

    /// The values may have padding, so the result must not be read as bytes.
    pub(crate) fn copies<T>(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        slices: &[&[T]],
    ) -> Result<Vec<Self>> {
        let sources: Vec<_> = slices.iter().map(|values| bytes_of(values)).collect();
        let allocations = Allocation::copies(manager, stream, &sources)?.into_iter();
        Ok(allocations.map(|allocation| Self { len: allocation.bytes(), allocation }).collect())
    }

    /// As [`copies`](Self::copies), for one.
    pub(crate) fn copy<T>(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        values: &[T],
    ) -> Result<Self> {
        Self::new(manager, stream, size_of_val(values), Contents::Copy(bytes_of(values)))
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The manager that it belongs to.
    #[inline]
    pub fn manager(&self) -> &Manager {
        self.allocation.manager()
    }

    /// Names it, for the messages and traces that speak of it.
    pub fn set_name(&self, name: &str) {
        self.allocation.name(name);
    }

    /// Some of its bytes. A launch or a guard moves and pins only those.
    ///
    /// # Panics
    /// If `bytes` is out of bounds.
    #[track_caller]
    pub fn slice(&self, bytes: impl RangeBounds<usize>) -> ByteSlice<'_> {
        ByteSlice { buffer: self, span: within(bytes, self.len, "bytes").into() }
    }

    /// All of its bytes; see [`ByteSlice::to_vec`], which has the errors.
    pub fn to_vec(&self, stream: &Arc<CudaStream>) -> Result<Vec<u8>> {
        self.slice(..).to_vec(stream)
    }

    /// Holds all of it for reading; see [`ByteSlice::data_prefetch`], which has the errors.
    #[track_caller]
    pub fn data_prefetch(&self, stream: &Arc<CudaStream>) -> Result<ByteGuard<&Self>> {
        self.slice(..).data_prefetch(stream)
    }

    /// Brings it to the device in the order of `stream`, and holds it there for reading and writing.
    ///
    /// # Errors
    /// If it does not fit the budget beside what is pinned, or the driver fails.
    pub fn into_guard(self, stream: &Arc<CudaStream>) -> Result<ByteGuard<Self, Write>> {
        Ok(ByteGuard::of(self.slice(..), stream)?.owning(self))
    }

    /// Makes room for `len` bytes in all. After a failure it is unchanged.
    pub(crate) fn reserve(&mut self, stream: &Arc<CudaStream>, len: usize) -> Result<()> {
        if len <= self.allocation.bytes() {
            return Ok(());
        }
        // Doubling keeps growth linear in all, but must not take more than is there to be had.
        let doubled = (2 * self.allocation.bytes()).min(self.manager().budget() / 2);
        let grown =
            Self { len: self.len, ..Self::uninit(self.manager(), stream, len.max(doubled))? };
        grown.allocation.label().set_element(self.allocation.label().element());
        if !self.is_empty() {
            let (old, mut new) =
                ByteGuard::<_, Overwrite>::pair(self.slice(..), grown.slice(..), stream)?;
            stream.memcpy_dtod(&old, &mut new)?;
        }
        *self = grown;
        Ok(())
    }

    /// `len` is within its allocation.
    pub(crate) fn set_len(&mut self, len: usize) {
        assert!(len <= self.allocation.bytes(), "a buffer ends within its allocation");
        self.len = len;
    }
}

impl AsRef<Self> for ByteBuffer {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for ByteBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ByteBuffer").field("len", &self.len).finish()
    }
}

/// Some bytes of a [`ByteBuffer`], for reading.
#[derive(Clone, Copy, Debug)]
pub struct ByteSlice<'a> {
    pub(crate) buffer: &'a ByteBuffer,
    pub(crate) span: Span,
}

impl<'a> ByteSlice<'a> {
    /// The number of bytes.
    pub fn len(self) -> usize {
        self.span.len()
    }

    /// Whether it has no bytes.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Its bytes, once every queued write to them has finished. Spilled ones are read where they are.
    ///
    /// # Errors
    /// As for [`View::to_vec`](crate::View::to_vec).
    pub fn to_vec(self, stream: &Arc<CudaStream>) -> Result<Vec<u8>> {
        // SAFETY: no public slice has a type's padding, and any other byte is a `u8`.
        unsafe { self.read(self.span.len(), stream) }
    }

    /// As [`to_vec`](Self::to_vec), which has the errors, into memory of yours.
    ///
    /// # Panics
    /// If `target` has another length.
    pub fn copy_to_slice(self, target: &mut [u8], stream: &Arc<CudaStream>) -> Result<()> {
        assert_eq!(target.len(), self.len(), "the target must be as long as the slice");
        // SAFETY: there is room for the span, and no public slice has a type's padding.
        unsafe { self.buffer.allocation.read(self.span, target.as_mut_ptr(), stream) }
    }

    /// As [`View::discard`](crate::View::discard), which has the errors.
    ///
    /// # Safety
    /// Any bits must be valid for the buffer's owner.
    pub unsafe fn discard(self) -> Result<()> {
        self.buffer.manager().try_lock()?.discard(self.using(Access::Write).as_slice())
    }

    /// Brings these bytes to the device in the order of `stream`, and holds them there for reading.
    ///
    /// # Errors
    /// If they do not fit the budget beside what is pinned, or the driver fails.
    #[track_caller]
    pub fn data_prefetch(
        self,
        stream: &Arc<CudaStream>,
    ) -> Result<ByteGuard<&'a ByteBuffer, Read>> {
        Ok(ByteGuard::of(self, stream)?.owning(self.buffer))
    }

    /// # Safety
    /// It must hold `len` values of `T`. Only if any bits will do may some never have been written.
    pub(crate) unsafe fn read<T>(self, len: usize, stream: &Arc<CudaStream>) -> Result<Vec<T>> {
        let mut values = Box::<[T]>::new_zeroed_slice(len);
        // SAFETY: there is room for the span, and the caller vouches for what it holds.
        unsafe {
            self.buffer.allocation.read(self.span, values.as_mut_ptr().cast(), stream)?;
            Ok(values.assume_init().into_vec())
        }
    }

    /// Its use by a launch or a guard, unless it is empty.
    #[inline]
    pub(crate) fn using(self, access: Access) -> Option<Use> {
        (self.span.len() > 0).then(|| self.buffer.allocation.using(self.span, access))
    }
}

pub(crate) fn bytes_of<T>(values: &[T]) -> &[MaybeUninit<u8>] {
    // SAFETY: this is the same memory, as bytes that need not be initialised.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// Panics unless `range` lies within `len` of these `units`.
#[track_caller]
pub(crate) fn within(range: impl RangeBounds<usize>, len: usize, units: &str) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    assert!(
        start <= end && end <= len,
        "{units} {start}..{end} are out of bounds of {len} {units}"
    );
    start..end
}

#[inline]
pub(crate) fn check_same(site: &str, manager: &Manager, other: &Manager) -> Result<()> {
    if manager.is(other) {
        return Ok(());
    }
    Err(Error::InvalidArgument(format!(
        "`{site}` was given columns of two managers; make them all with one, which can be cloned"
    )))
}
