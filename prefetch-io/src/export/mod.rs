//! Hands device memory to other libraries in this process, and takes theirs, through the Arrow C
//! Device Data Interface and DLPack.
//!
//! An export copies nothing. Its columns are brought to the device and stay pinned, within the
//! budget, until the consumer releases it.

mod arrow_array;
mod arrow_buffers;
mod arrow_in;
mod arrow_out;
mod arrow_view;
#[doc(hidden)]
pub mod dlpack;
mod scalar;
mod tensor;
mod tensor_in;

use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::resource::{Pinned, Plain, follow_all_streams, wait_until_idle};

pub use self::arrow_array::ArrowDeviceArray;
pub use self::arrow_view::ArrayView;
pub use self::scalar::Scalar;
pub use self::tensor::Tensor;
use crate::device::MemoryManager;
use crate::{Error, Result};

/// The numbers that both interfaces give to the kinds of memory.
mod device_type {
    pub const CPU: i32 = 1;
    pub const CUDA: i32 = 2;
    pub const CUDA_HOST: i32 = 3;
    pub const CUDA_MANAGED: i32 = 13;
}

/// The memory that a producer says its data is in.
fn memory_of(kind: i32, id: i64, stream: Option<&Arc<CudaStream>>) -> Result<MemoryManager> {
    use self::device_type::{CPU, CUDA, CUDA_HOST, CUDA_MANAGED};
    let problem = match (kind, stream) {
        (CPU, _) | (CUDA_HOST, None) => return Ok(MemoryManager::host()),
        (CUDA_HOST, Some(stream)) => return Ok(MemoryManager::new(Pinned::new(), stream)),
        (CUDA, Some(stream)) if id != stream.context().ordinal() as i64 => format!(
            "is on GPU {id}, but the stream is on GPU {}; use a stream and a manager of its GPU",
            stream.context().ordinal()
        ),
        // Any GPU can use managed memory as its own, and then nothing here can allocate more of it.
        (CUDA | CUDA_MANAGED, Some(stream)) => return Ok(MemoryManager::new(Plain::new(), stream)),
        (CUDA | CUDA_MANAGED, None) => "is on a GPU; give a stream of that GPU".into(),
        _ => format!("is on a device of type {kind}, not the CPU or a CUDA GPU; copy it to one"),
    };
    Err(Error::argument(format!("the data to import {problem}")))
}

/// Keeps memory that two libraries share for as long as the GPU's queued work may use it.
///
/// Neither interface says which streams a consumer used, and PyTorch, for one, releases a tensor
/// with kernels on it still queued.
struct InUse<T> {
    stream: Option<Arc<CudaStream>>,
    /// Whether the memory is reused only in the order of `stream`, which can then do the waiting.
    is_stream_ordered: bool,
    memory: T,
}

impl<T> InUse<T> {
    /// A producer's memory, which it may reuse as soon as it is given back.
    fn imported(memory: T, place: &MemoryManager) -> Self {
        Self { stream: place.stream().cloned(), is_stream_ordered: false, memory }
    }
}

impl<T> Drop for InUse<T> {
    fn drop(&mut self) {
        let Some(stream) = &self.stream else { return };
        let ordered = if self.is_stream_ordered {
            follow_all_streams(stream)
        } else {
            wait_until_idle(stream.context())
        };
        stream.context().record_err(ordered);
    }
}
