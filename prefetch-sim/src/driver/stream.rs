//! Streams. Priorities are accepted and ignored, since they promise no order.

use std::ffi::{c_int, c_uint};

use cudarc::driver::sys::CUresult;

use super::status::ready;
use super::{Handle, Out, on, on_stream, put};
use crate::error::{Outcome, Refusal, require};
use crate::gpu::{Gpu, Mark};

const NON_BLOCKING: c_uint = 1;

fn create(gpu: &mut Gpu, stream: Out<Handle>, flags: c_uint) -> Outcome {
    require(flags <= NON_BLOCKING, "a stream's flags are 0 or CU_STREAM_NON_BLOCKING")?;
    let handle = Handle::fresh(gpu);
    gpu.create_stream(handle.0, flags != NON_BLOCKING);
    put(stream, handle)
}

pub(super) extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: c_uint) -> CUresult {
    on(Handle::CURRENT, "cuStreamCreate", |gpu| create(gpu, stream, flags))
}

pub(super) extern "C" fn cuStreamCreateWithPriority(
    stream: Out<Handle>,
    flags: c_uint,
    _priority: c_int,
) -> CUresult {
    on(Handle::CURRENT, "cuStreamCreateWithPriority", |gpu| create(gpu, stream, flags))
}

pub(super) extern "C" fn cuCtxGetStreamPriorityRange(
    least: Out<c_int>,
    greatest: Out<c_int>,
) -> CUresult {
    on(Handle::CURRENT, "cuCtxGetStreamPriorityRange", |_| {
        // Either output may be null.
        let _ = (put(least, 0), put(greatest, -5));
        Ok(())
    })
}

pub(super) extern "C" fn cuStreamDestroy_v2(stream: Handle) -> CUresult {
    on(stream, "cuStreamDestroy", |gpu| gpu.streams.destroy(stream.0))
}

/// The end of a lane, for the host to wait for or ask after.
pub(super) fn awaitable_tail(gpu: &Gpu, lane: usize) -> Outcome<Mark> {
    if gpu.streams.lanes[lane].capture.is_some() {
        let reason = "the host cannot wait for a stream that is being captured";
        return Err(Refusal::new(CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, reason));
    }
    Ok(gpu.tail(lane))
}

pub(super) extern "C" fn cuStreamSynchronize(stream: Handle) -> CUresult {
    on_stream(stream, "cuStreamSynchronize", |gpu, lane| {
        gpu.finish(&awaitable_tail(gpu, lane)?);
        gpu.report()
    })
}

pub(super) extern "C" fn cuStreamQuery(stream: Handle) -> CUresult {
    on_stream(stream, "cuStreamQuery", |gpu, lane| ready(gpu.poll(&awaitable_tail(gpu, lane)?)))
}

pub(super) extern "C" fn cuStreamGetId(stream: Handle, id: Out<u64>) -> CUresult {
    // A created stream's handle is never given out again, nor is a default stream's lane.
    on_stream(stream, "cuStreamGetId", |_, lane| {
        put(id, if stream.0 > 2 { stream.0 } else { !lane } as u64)
    })
}
