//! A line for each call.

use std::fmt;
use std::io::Write;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUdeviceptr;
use parking_lot::Mutex;

use super::{Kind, Resource};
use crate::Result;

/// Writes a line as each call returns:
///
/// ```text
/// allocate 4096 bytes of device memory on stream 0x5f10: 0x7f2a40000000
/// free 4096 bytes of device memory on stream 0x5f10: 0x7f2a40000000
/// ```
///
/// The line of a call that failed ends in `failed:` and the error. A line that cannot be written is
/// lost, and fails no call.
pub struct Logging<R, W> {
    upstream: R,
    log: Mutex<W>,
}

impl<R: Resource, W: Write + Send> Logging<R, W> {
    /// Wraps `upstream`, and writes to `log`.
    pub fn new(upstream: R, log: W) -> Self {
        Self { upstream, log: Mutex::new(log) }
    }

    fn write(&self, call: &str, bytes: usize, stream: &CudaStream, outcome: &Result<CUdeviceptr>) {
        let (kind, stream) = (self.kind(), stream.cu_stream());
        let outcome = match outcome {
            Ok(address) => format!("{address:#x}"),
            Err(error) => format!("failed: {error}"),
        };
        let line =
            format!("{call} {bytes} bytes of {kind} memory on stream {stream:p}: {outcome}\n");
        let _ = self.log.lock().write_all(line.as_bytes());
    }
}

// SAFETY: the memory is the upstream's.
unsafe impl<R: Resource, W: Write + Send> Resource for Logging<R, W> {
    fn kind(&self) -> Kind {
        self.upstream.kind()
    }

    fn allocate(&self, bytes: usize, stream: &CudaStream) -> Result<CUdeviceptr> {
        let outcome = self.upstream.allocate(bytes, stream);
        self.write("allocate", bytes, stream, &outcome);
        outcome
    }

    unsafe fn free(&self, address: CUdeviceptr, bytes: usize, stream: &CudaStream) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        let outcome = unsafe { self.upstream.free(address, bytes, stream) }.map(|()| address);
        self.write("free", bytes, stream, &outcome);
        outcome.map(drop)
    }
}

impl<R: fmt::Debug, W> fmt::Debug for Logging<R, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Logging").field("upstream", &self.upstream).finish_non_exhaustive()
    }
}
