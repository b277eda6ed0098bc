//! Exports arrays and batches through the Arrow C Device Data Interface.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use arrow_data::ffi::FFI_ArrowArray;
use arrow_data::layout;
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, Field};
use cudarc::driver::sys::{CUdeviceptr, CUevent};
use cudarc::driver::{CudaEvent, CudaStream};
use prefetch_core::Column;
use prefetch_core::resource::Pinned;

use super::{ArrowDeviceArray, Exported, device_type};
use crate::device::{Buffer, MemoryManager};
use crate::transfer::Held;
use crate::{DeviceArray, DeviceBatch, Result};

impl ArrowDeviceArray {
    /// Exports `array` and its type. Its buffers are brought to the device in the order of
    /// `stream`, where the event is then recorded, so nothing waits. Releasing the export waits
    /// until the GPU is idle, and then unpins them.
    ///
    /// # Errors
    /// If the array does not fit the budget beside what is pinned, or the driver fails.
    pub fn from_array(
        array: Arc<DeviceArray>,
        stream: &Arc<CudaStream>,
    ) -> Result<(Self, FFI_ArrowSchema)> {
        let schema = Field::new("", array.data_type().clone(), true).try_into()?;
        let mut export = Export::new(array.clone(), buffers, stream)?;
        let root = export.array(&array)?;
        Ok((export.finish(root), schema))
    }

    /// Exports `batch` as a struct of its columns, with its schema.
    ///
    /// # Errors
    /// As for [`from_array`](Self::from_array).
    pub fn from_batch(
        batch: Arc<DeviceBatch>,
        stream: &Arc<CudaStream>,
    ) -> Result<(Self, FFI_ArrowSchema)> {
        let schema = batch.schema().as_ref().try_into()?;
        let mut export = Export::new(
            batch.clone(),
            |batch| batch.columns().iter().flat_map(buffers).collect(),
            stream,
        )?;
        let columns = batch.columns().iter().map(|column| export.array(column));
        let children = columns.collect::<Result<_>>()?;
        let node = export.node(vec![0], children);
        let root = node.into_array(batch.len(), 0, 0, false);
        Ok((export.finish(root), schema))
    }
}

/// Every buffer of an array, in the order in which [`Export::array`] takes their addresses.
fn buffers(array: &DeviceArray) -> Vec<&Column<u8>> {
    let own = array.validity().into_iter().chain(array.buffers());
    own.chain(array.children().iter().flat_map(buffers)).collect()
}

struct Export<'a> {
    stream: &'a Arc<CudaStream>,
    addresses: std::vec::IntoIter<CUdeviceptr>,
    shared: Arc<Shared>,
}

/// What lasts until the last node is released: a consumer may move a child out and keep it.
struct Shared {
    /// What `sync_event` points to.
    handle: CUevent,
    _memory: Exported<(Held, CudaEvent)>,
}

// SAFETY: the handle is never changed, and is of an event, which any thread may use.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl<'a> Export<'a> {
    fn new<O: Send + Sync + 'static>(
        owner: Arc<O>,
        buffers: impl FnOnce(&O) -> Vec<&Column<u8>>,
        stream: &'a Arc<CudaStream>,
    ) -> Result<Self> {
        let (held, addresses) = Held::reading(owner, buffers, stream)?;
        let event = stream.record_event(None)?;
        let handle = event.cu_event();
        let _memory = Exported { stream: Some(stream.clone()), _memory: (held, event) };
        Ok(Self {
            stream,
            addresses: addresses.into_iter(),
            shared: Arc::new(Shared { handle, _memory }),
        })
    }

    fn array(&mut self, array: &DeviceArray) -> Result<FFI_ArrowArray> {
        let (data_type, layout) = (array.data_type(), layout(array.data_type()));
        let has_validity = array.validity().is_some();
        let absent = (layout.can_contain_null_mask && !has_validity).then_some(0);
        let own = self.addresses.by_ref().take(usize::from(has_validity) + array.buffers().len());
        let mut addresses: Vec<_> = absent.into_iter().chain(own).collect();

        let sizes = layout.variadic.then(|| self.sizes(&array.buffers()[1..])).transpose()?;
        addresses.extend(sizes.as_ref().map(Buffer::address));
        let children = array.children().iter().map(|child| self.array(child));
        let children = children.collect::<Result<_>>()?;
        let node = Node { _sizes: sizes, ..self.node(addresses, children) };
        let nulls = if *data_type == DataType::Null { array.len() } else { array.null_count() };
        let is_dictionary = matches!(data_type, DataType::Dictionary(..));
        Ok(node.into_array(array.len(), array.offset(), nulls, is_dictionary))
    }

    /// The sizes of a view array's buffers, where a consumer can read them from either side.
    fn sizes(&self, buffers: &[Column<u8>]) -> Result<Buffer> {
        let sizes = buffers.iter().flat_map(|buffer| (buffer.len() as i64).to_ne_bytes());
        // On the export's own stream, the allocation would wait for the loads.
        let pinned = MemoryManager::new(Pinned::new(), &self.stream.context().new_stream()?);
        Buffer::from(Vec::from_iter(sizes)).copy(&pinned)
    }

    fn node(&self, addresses: Vec<CUdeviceptr>, children: Vec<FFI_ArrowArray>) -> Node {
        let buffers = addresses.into_iter().map(|address| address as _).collect();
        Node { buffers, children, pointers: Vec::new(), _shared: self.shared.clone(), _sizes: None }
    }

    fn finish(self, root: FFI_ArrowArray) -> ArrowDeviceArray {
        let mut exported = ArrowDeviceArray::from(root);
        exported.device_type = device_type::CUDA;
        exported.device_id = self.stream.context().ordinal() as i64;
        exported.sync_event = (&raw const self.shared.handle).cast_mut().cast();
        exported
    }
}

/// The private data of one `ArrowArray`.
struct Node {
    buffers: Vec<*const c_void>,
    children: Vec<FFI_ArrowArray>,
    pointers: Vec<*mut FFI_ArrowArray>,
    _shared: Arc<Shared>,
    _sizes: Option<Buffer>,
}

/// C's `struct ArrowArray`. arrow-rs has it too, but fills it only from buffers that it can read.
#[repr(C)]
struct RawArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const c_void,
    children: *mut *mut FFI_ArrowArray,
    dictionary: *mut FFI_ArrowArray,
    release: Option<unsafe extern "C" fn(*mut RawArray)>,
    private_data: *mut Node,
}

impl Node {
    /// The one child of a dictionary array is its values.
    fn into_array(
        mut self,
        len: usize,
        offset: usize,
        nulls: usize,
        is_dictionary: bool,
    ) -> FFI_ArrowArray {
        self.pointers = self.children.iter_mut().map(ptr::from_mut).collect();
        let dictionary = if is_dictionary { self.pointers.pop() } else { None };
        let raw = RawArray {
            length: len as i64,
            null_count: nulls as i64,
            offset: offset as i64,
            n_buffers: self.buffers.len() as i64,
            n_children: self.pointers.len() as i64,
            buffers: self.buffers.as_mut_ptr(),
            children: self.pointers.as_mut_ptr(),
            dictionary: dictionary.unwrap_or_default(),
            release: Some(release),
            private_data: Box::into_raw(Box::new(self)),
        };
        // SAFETY: both types are that C structure, and its pointers last until it is released.
        unsafe { std::mem::transmute::<RawArray, FFI_ArrowArray>(raw) }
    }
}

/// Dropping a node releases those of its children that were not moved out.
unsafe extern "C" fn release(array: *mut RawArray) {
    // SAFETY: a consumer calls this once, with an array that `into_array` made.
    unsafe {
        drop(Box::from_raw((*array).private_data));
        (*array).release = None;
    }
}
