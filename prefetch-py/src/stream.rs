//! Streams, ours and other libraries'.

use std::sync::Arc;

use cudarc::driver::sys::{CUevent_wait_flags, CUstream};
use cudarc::driver::{CudaStream, result};
use pyo3::prelude::*;

use crate::error::Result;

#[pyclass(frozen, module = "cuda_prefetch._native")]
pub struct Stream {
    /// The manager may record events on it at any later time.
    pub kept: Arc<CudaStream>,
    /// The stream that the kernels are on, if that may be gone by then. `kept` stands in for it.
    pub visitor: Option<usize>,
}

/// Makes the live stream `later` wait for what is queued on `stream`.
pub fn precede(stream: &CudaStream, later: usize) -> Result<()> {
    let (event, flags) = (stream.record_event(None)?, CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT);
    // SAFETY: both handles are alive.
    Ok(unsafe { result::stream::wait_event(later as CUstream, event.cu_event(), flags) }?)
}

#[pymethods]
impl Stream {
    /// Whoever calls this keeps the stream alive for as long as the result `is_in_use`.
    fn wrap(&self, handle: usize) -> Self {
        // SAFETY: the caller keeps it alive.
        let kept = unsafe { self.kept.context().wrap_borrowed_stream(handle as CUstream) };
        Self { kept, visitor: None }
    }

    /// A stream that is alive only during each call that is given it.
    fn stand_in_for(&self, handle: usize) -> Self {
        Self { kept: self.kept.clone(), visitor: Some(handle) }
    }

    /// That of the stream which is kept.
    #[getter]
    fn handle(&self) -> usize {
        self.kept.cu_stream().addr()
    }

    #[getter]
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.kept) > 1
    }

    /// Waits, on the GPU, for what is queued on another stream.
    fn follow(&self, py: Python<'_>, handle: usize) -> Result<()> {
        py.detach(|| precede(&self.wrap(handle).kept, self.kept.cu_stream().addr()))
    }

    /// Queues a copy to the device. Pageable memory may be changed once this returns.
    fn copy(
        &self,
        py: Python<'_>,
        to: u64,
        source: u64,
        len: usize,
        from_host: bool,
    ) -> Result<()> {
        py.detach(|| {
            self.kept.context().bind_to_thread()?;
            let stream = self.kept.cu_stream();
            // SAFETY: the caller has pinned the target on this stream, and keeps the source.
            Ok(unsafe {
                if from_host {
                    let bytes = std::slice::from_raw_parts(source as *const u8, len);
                    result::memcpy_htod_async(to, bytes, stream)
                } else {
                    result::memcpy_dtod_async(to, source, len, stream)
                }
            }?)
        })
    }

    fn synchronize(&self, py: Python<'_>) -> Result<()> {
        Ok(py.detach(|| self.kept.synchronize())?)
    }
}
