//! Guards: the only way to a column's address outside a launch.

use std::fmt;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};

use super::View;
use crate::DataType;
use crate::buffer::mode::{Mode, Read, Writable, Write};
use crate::manager::Hold;

/// Holds a view on the device. cuBLAS, NCCL and cudarc's copies take it as a [`DevicePtr`] to the
/// innermost values that the view covers, and so does an annotated launch. For a slice of strings
/// or lists that is its first item, whereas the view itself gives a launch what offsets count from.
///
/// Any stream may take the pointer: it is ordered after the data's arrival, and the memory is not
/// reused before that stream is done. The guard's own stream costs no event. Another costs one;
/// a third, or any other while cudarc's event tracking is off, makes the host wait after each use.
///
/// Its pins count as those of the thread that made it, which will therefore not wait for them.
/// A guard that is forgotten leaves its bytes pinned until their column is dropped.
///
/// # Examples
/// ```
/// use prefetch_core::Column;
///
/// # let sim = prefetch_sim::Simulator::new().unwrap();
/// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
/// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
/// let mut column = Column::<u32>::zeros(&manager, &stream, 4)?;
/// let mut guard = column.slice_mut(1..3).data_prefetch(&stream)?;
/// stream.memcpy_htod(&[7, 8], &mut guard)?;
/// drop(guard); // The copy is only queued, and the read below waits for it.
/// assert_eq!(column.to_vec(&stream)?, [0, 7, 8, 0]);
/// # sim.check().unwrap();
/// # Ok::<(), prefetch_core::Error>(())
/// ```
pub struct Guard<'a, T, M = Read> {
    view: View<'a, T, M>,
    hold: Hold,
}

/// A guard through which the rows may be read and written.
pub type GuardMut<'a, T> = Guard<'a, T, Write>;

impl<'a, T: DataType, M: Mode> Guard<'a, T, M> {
    pub(super) fn new(view: View<'a, T, M>, mut hold: Hold) -> Self {
        hold.dead.extend(view.region.dead());
        Self { view, hold }
    }

    /// The rows that it holds. A guard for a part of them, such as their validity, moves nothing.
    pub fn view(&self) -> View<'_, T> {
        self.view.view()
    }

    fn pointer<'s>(&'s self, stream: &'s CudaStream) -> (CUdeviceptr, SyncOnDrop<'s>) {
        let data = self.view.region.data();
        (data.start(self.hold.pins()), self.hold.use_on(data.buffer.manager(), stream))
    }
}

impl<T: DataType, M: Mode> DeviceSlice<T::Native> for Guard<'_, T, M> {
    fn len(&self) -> usize {
        self.view.region.data().span.len().checked_div(size_of::<T::Native>()).unwrap_or(0)
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.hold.stream()
    }
}

impl<T: DataType, M: Mode> DevicePtr<T::Native> for Guard<'_, T, M> {
    fn device_ptr<'s>(&'s self, stream: &'s CudaStream) -> (CUdeviceptr, SyncOnDrop<'s>) {
        self.pointer(stream)
    }
}

impl<T: DataType, M: Writable> DevicePtrMut<T::Native> for Guard<'_, T, M> {
    fn device_ptr_mut<'s>(&'s mut self, stream: &'s CudaStream) -> (CUdeviceptr, SyncOnDrop<'s>) {
        self.pointer(stream)
    }
}

impl<T, M> Drop for Guard<'_, T, M> {
    fn drop(&mut self) {
        self.hold.release(self.view.region.manager());
    }
}

impl<T, M> fmt::Debug for Guard<'_, T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Guard").field(&self.view).finish()
    }
}
