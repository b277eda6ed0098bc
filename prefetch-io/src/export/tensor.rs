//! Dense arrays of numbers, and their way to DLPack consumers.

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::resource::Kind;
use prefetch_core::{Column, Manager};

use super::dlpack::{self, Description, Legacy, Managed, Versioned};
use super::scalar::{ElementType, Scalar};
use super::{InUse, device_type};
use crate::device::{Buffer, Device};
use crate::{Error, Result};

/// A read-only, row-major tensor over a [`Buffer`], as DLPack passes them between libraries.
///
/// ```
/// use std::sync::Arc;
///
/// use prefetch_core::{Column, Manager};
/// use prefetch_io::export::Tensor;
///
/// # let sim = prefetch_sim::Simulator::new().unwrap();
/// # let ctx = sim.context();
/// # let (manager, stream) = (Manager::builder(&ctx).build()?, ctx.new_stream()?);
/// let column = Arc::new(Column::from_slice(&manager, &stream, &[1f32, 2., 3.])?);
/// let raw = Tensor::from_column(column.clone(), &stream)?.into_raw(); // for PyTorch or CuPy
///
/// // SAFETY: it is a tensor that nobody else has taken.
/// let tensor = unsafe { Tensor::from_raw(raw, Some(&stream)) }?;
/// assert_eq!(tensor.to_column::<f32>(&manager, &stream)?.to_vec(&stream)?, [1., 2., 3.]);
/// # Ok::<(), prefetch_io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tensor {
    pub(super) buffer: Buffer,
    pub(super) element: ElementType,
    pub(super) shape: Vec<usize>,
}

impl Tensor {
    /// The bytes of `buffer` as values of `T`. DLPack has no event, so this waits for the work on
    /// the buffer's stream, after which a consumer may use any stream.
    ///
    /// # Errors
    /// If the shape does not have the buffer's size, the buffer is not aligned for `T` or is on a
    /// foreign device, or the driver fails.
    pub fn new<T: Scalar>(buffer: Buffer, shape: &[usize]) -> Result<Self> {
        let (width, name) = (size_of::<T>(), T::TYPE);
        let problem = if byte_len(shape, width) != Some(buffer.len()) {
            format!("does not have the size of {shape:?} values of {name}")
        } else if !buffer.is_empty() && !buffer.address().is_multiple_of(width as u64) {
            format!("is not aligned for {name}; copy it")
        } else if buffer.device() == Device::Foreign {
            "is on a device that DLPack does not know; copy it".into()
        } else {
            buffer.memory_manager().stream().map_or(Ok(()), |stream| stream.synchronize())?;
            return Ok(Self { buffer, element: T::TYPE, shape: shape.to_vec() });
        };
        Err(Error::argument(format!("{buffer:?} {problem}")))
    }

    /// The values of `column`, with no copy. It is brought to the device, which this waits for, and
    /// is pinned there until the tensor, or its consumer, lets go of it.
    ///
    /// # Errors
    /// If the column does not fit the budget beside what is pinned, or the driver fails.
    #[track_caller]
    pub fn from_column<T: Scalar>(
        column: Arc<Column<T>>,
        stream: &Arc<CudaStream>,
    ) -> Result<Self> {
        let len = column.len();
        Self::new::<T>(Buffer::from_column(column, stream)?, &[len])
    }

    /// A `DLManagedTensorVersioned` that is marked read-only, for a capsule named
    /// `dltensor_versioned`. Its deleter drops the buffer, whose memory is not reused before the work
    /// that any stream has queued by then.
    #[must_use = "the memory is held until the tensor's deleter is called"]
    pub fn into_raw(self) -> *mut c_void {
        self.give::<Versioned>()
    }

    /// The same as a `DLManagedTensor`, for a capsule named `dltensor`. That cannot be marked read-only.
    #[must_use = "the memory is held until the tensor's deleter is called"]
    pub fn into_legacy_raw(self) -> *mut c_void {
        self.give::<Legacy>()
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether its elements are `T`.
    pub fn is<T: Scalar>(&self) -> bool {
        self.element == T::TYPE
    }

    /// Its bytes.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// A copy of its values, in row-major order, as a column, which can spill.
    ///
    /// # Errors
    /// If its elements are not `T`, and as for [`Buffer::to_column`].
    pub fn to_column<T: Scalar>(
        &self,
        manager: &Manager,
        stream: &Arc<CudaStream>,
    ) -> Result<Column<T>> {
        if !self.is::<T>() {
            let (has, asked) = (self.element, T::TYPE);
            return Err(Error::argument(format!(
                "the tensor holds {has}, not {asked}; convert it"
            )));
        }
        self.buffer.to_column(manager, stream)
    }

    fn give<M: Managed>(self) -> *mut c_void {
        let Self { buffer, element, shape } = self;
        let memory = buffer.memory_manager();
        // Managed memory goes as the GPU's, which it can stand for and more consumers know.
        let (device_type, device_id) = match (memory.device(), memory.kind()) {
            (Device::Cuda(ordinal), _) => (device_type::CUDA, ordinal as i32),
            (_, Some(Kind::Pinned)) => (device_type::CUDA_HOST, 0),
            _ => (device_type::CPU, 0),
        };
        let strides = row_major(&shape);
        let shape: Vec<i64> = shape.iter().map(|&len| len as i64).collect();
        let tensor = Description {
            data: if buffer.is_empty() { 0 } else { buffer.address() } as _,
            device_type,
            device_id,
            ndim: shape.len() as i32,
            element,
            shape: shape.as_ptr(),
            strides: strides.as_ptr(),
            byte_offset: 0,
        };
        let (stream, is_stream_ordered) = (memory.stream().cloned(), buffer.is_stream_ordered());
        dlpack::give::<M, _>(
            tensor,
            dlpack::READ_ONLY,
            InUse { stream, is_stream_ordered, memory: (buffer, shape, strides) },
        )
    }
}

/// `None` if the bytes, or those that a dimension of 0 hides, are more than can be addressed.
pub(super) fn byte_len(shape: &[usize], width: usize) -> Option<usize> {
    let len = shape.iter().try_fold(width, |bytes, &len| bytes.checked_mul(len.max(1)))?;
    isize::try_from(len).is_ok().then_some(if shape.contains(&0) { 0 } else { len })
}

pub(super) fn row_major(shape: &[usize]) -> Vec<i64> {
    (1..=shape.len()).map(|inner| shape[inner..].iter().product::<usize>() as i64).collect()
}
