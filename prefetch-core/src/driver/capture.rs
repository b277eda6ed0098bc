//! Streams that record their work into a graph, in place of running it.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, result, sys};

use super::Result;

pub(crate) fn is_capturing(stream: &CudaStream) -> Result<bool> {
    // SAFETY: the stream is alive.
    let status = unsafe { result::stream::is_capturing(stream.cu_stream()) }?;
    Ok(status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
}

/// A new stream that is capturing. The capture is relaxed: it forbids no call on other streams.
pub(crate) fn begin_capture(context: &Arc<CudaContext>) -> Result<Arc<CudaStream>> {
    let stream = context.new_stream()?;
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
    Ok(stream)
}

/// Ends a capture, and throws its graph away.
pub(crate) fn abandon_capture(stream: &CudaStream) -> Result<()> {
    // SAFETY: the stream is alive, and nothing else has the graph.
    unsafe {
        let graph = result::stream::end_capture(stream.cu_stream())?;
        if graph.is_null() { Ok(()) } else { result::graph::destroy(graph) }
    }
}

/// Keeps this thread's calls, on its own streams, from ending another thread's capture.
pub(crate) fn ignore_captures() {
    let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the pointer is to a live mode. The call fails only for a mode that is not valid.
    unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
}
