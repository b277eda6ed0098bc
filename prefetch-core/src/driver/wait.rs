//! Waits that do happen. cudarc's return an error that was recorded earlier, by any thread, in place
//! of waiting, and memory that is given up after one of those is still in use.

use cudarc::driver::{CudaContext, CudaStream, DriverError, result};

/// Blocks until all of a context's queued work is done, before you give up memory that it may use.
///
/// `CudaContext::synchronize` does not wait if cudarc has recorded an error, as it does in a `Drop`.
/// This does, and leaves that error for cudarc's next call.
///
/// # Errors
/// If the driver fails.
pub fn wait_until_idle(context: &CudaContext) -> Result<(), DriverError> {
    // SAFETY: the context is alive.
    unsafe { result::ctx::set_current(context.cu_ctx()) }?;
    result::ctx::synchronize()
}

/// Blocks until a stream's work is done, even if it then returns an error.
pub(crate) fn finish(stream: &CudaStream) -> Result<(), DriverError> {
    stream.synchronize().inspect_err(|_| _ = wait_until_idle(stream.context()))
}
