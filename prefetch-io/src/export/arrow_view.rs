//! Another library's array, where that library has it.

use std::sync::Arc;

use arrow_schema::DataType;
use cudarc::driver::CudaStream;
use prefetch_core::Manager;

use crate::device::Buffer;
use crate::{ArrayParts, DeviceArray, Result};

/// An imported array whose read-only buffers are still the producer's. They are outside any budget,
/// and never spill. [`ArrowDeviceArray::into_view`](super::ArrowDeviceArray::into_view) makes one.
///
/// A kernel takes a buffer's [`address`](Buffer::address). A record batch is a struct, whose
/// children are its columns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ArrayView {
    /// Its type, which says what buffers and children it has.
    pub data_type: DataType,
    /// The number of rows.
    pub len: usize,
    /// The rows to skip at the start of its buffers, and for a struct of its children too.
    pub offset: usize,
    /// The number of zeros in its validity.
    pub null_count: usize,
    /// One bit a row, of which a null is 0. It is absent if there are no nulls.
    pub validity: Option<Buffer>,
    /// Its other buffers, in Arrow's order.
    pub buffers: Vec<Buffer>,
    /// Its children. A dictionary's values are its one child.
    pub children: Vec<ArrayView>,
}

impl ArrayView {
    /// A copy under the budget of `manager`, where it can spill.
    ///
    /// # Errors
    /// As for [`Buffer::to_column`] and [`DeviceArray::try_new`].
    pub fn to_array(&self, manager: &Manager, stream: &Arc<CudaStream>) -> Result<DeviceArray> {
        let column = |bytes: &Buffer| bytes.to_column(manager, stream);
        let children = self.children.iter().map(|child| child.to_array(manager, stream));
        DeviceArray::try_new(ArrayParts {
            data_type: self.data_type.clone(),
            len: self.len,
            offset: self.offset,
            null_count: self.null_count,
            validity: self.validity.as_ref().map(column).transpose()?,
            buffers: self.buffers.iter().map(column).collect::<Result<_>>()?,
            children: children.collect::<Result<_>>()?,
        })
    }
}
