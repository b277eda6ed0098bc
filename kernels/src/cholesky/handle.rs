//! The life of a cuBLAS or cuSOLVER handle.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;

use super::bindings::RawHandle;
use crate::{Error, Result};

type Create = unsafe extern "C" fn(*mut RawHandle) -> c_int;
type SetStream = unsafe extern "C" fn(RawHandle, CUstream) -> c_int;
type Destroy = unsafe extern "C" fn(RawHandle) -> c_int;

/// A handle of either library, and the stream that its work goes on.
#[derive(Debug)]
pub(super) struct Handle {
    pub raw: RawHandle,
    pub stream: Arc<CudaStream>,
    destroy: Destroy,
}

// SAFETY: a handle is tied to a context, which is made current before each use, and to no thread.
unsafe impl Send for Handle {}
// SAFETY: it is used only under `Cholesky::factor`, which takes `&mut self`.
unsafe impl Sync for Handle {}

impl Handle {
    pub fn new(
        call: &'static str,
        (create, set_stream, destroy): (Create, SetStream, Destroy),
        stream: Arc<CudaStream>,
    ) -> Result<Self> {
        stream.context().bind_to_thread()?;
        let mut raw = ptr::null_mut();
        // SAFETY: it only writes the handle.
        check(call, unsafe { create(&mut raw) })?;
        let handle = Self { raw, stream, destroy };
        // SAFETY: the handle is live, and keeps its stream so.
        check(call, unsafe { set_stream(raw, handle.stream.cu_stream()) })?;
        Ok(handle)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // After a failure, work may still be queued that uses the handle's own memory.
        self.stream.context().record_err(self.stream.synchronize());
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.destroy)(self.raw) };
    }
}

pub(super) fn check(call: &'static str, status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::Library { call, status }) }
}
