//! Graphs of one stream's kernels, copies and memsets.

use std::ffi::{c_uint, c_ulonglong};

use cudarc::driver::sys::CUresult;

use super::{Handle, Out, on, on_stream, put};
use crate::error::{Outcome, Refusal};
use crate::gpu::{Gpu, Work};

fn illegal_state() -> Refusal {
    Refusal::new(CUresult::CUDA_ERROR_ILLEGAL_STATE, "a capture begins once and ends once")
}

fn find(gpu: &Gpu, graph: Handle) -> Outcome<Vec<Work>> {
    gpu.graphs.get(&graph.0).cloned().ok_or_else(|| Refusal::unknown_handle("graph"))
}

fn keep(gpu: &mut Gpu, work: Vec<Work>, out: Out<Handle>) -> Outcome {
    let handle = Handle::fresh(gpu);
    gpu.graphs.insert(handle.0, work);
    put(out, handle)
}

pub(super) extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<c_uint>) -> CUresult {
    on_stream(stream, "cuStreamIsCapturing", |gpu, lane| {
        put(status, gpu.streams.lanes[lane].capture.is_some().into())
    })
}

pub(super) extern "C" fn cuStreamBeginCapture_v2(stream: Handle, _mode: c_uint) -> CUresult {
    on_stream(stream, "cuStreamBeginCapture", |gpu, lane| {
        if stream.0 <= 1 {
            let reason = "the legacy default stream cannot be captured";
            return Err(Refusal::new(CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, reason));
        }
        match &mut gpu.streams.lanes[lane].capture {
            Some(_) => Err(illegal_state()),
            idle => {
                *idle = Some(Vec::new());
                Ok(())
            }
        }
    })
}

/// No mode forbids anything here.
pub(super) extern "C" fn cuThreadExchangeStreamCaptureMode(_mode: *mut c_uint) -> CUresult {
    CUresult::CUDA_SUCCESS
}

pub(super) extern "C" fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) -> CUresult {
    on_stream(stream, "cuStreamEndCapture", |gpu, lane| {
        let work = gpu.streams.lanes[lane].capture.take().ok_or_else(illegal_state)?;
        keep(gpu, work, graph)
    })
}

pub(super) extern "C" fn cuGraphInstantiateWithFlags(
    instance: Out<Handle>,
    graph: Handle,
    _flags: c_ulonglong,
) -> CUresult {
    on(graph, "cuGraphInstantiateWithFlags", |gpu| keep(gpu, find(gpu, graph)?, instance))
}

pub(super) extern "C" fn cuGraphLaunch(instance: Handle, stream: Handle) -> CUresult {
    on_stream(stream, "cuGraphLaunch", |gpu, lane| {
        find(gpu, instance)?.into_iter().for_each(|work| drop(gpu.issue(lane, work)));
        Ok(())
    })
}

pub(super) extern "C" fn cuGraphDestroy(graph: Handle) -> CUresult {
    on(graph, "cuGraphDestroy", |gpu| {
        gpu.graphs.remove(&graph.0).map(drop).ok_or_else(|| Refusal::unknown_handle("graph"))
    })
}

pub(super) use cuGraphDestroy as cuGraphExecDestroy;
