//! Events. A wait or a query refers to the record that is the latest at its call.

use std::ffi::c_uint;

use cudarc::driver::sys::CUresult;

use super::status::ready;
use super::{Handle, Out, on, on_stream, put};
use crate::error::{Outcome, Refusal};
use crate::gpu::{Event, Gpu, Mark, Work};

const DISABLE_TIMING: c_uint = 2;

fn find(gpu: &Gpu, event: Handle) -> Outcome<Event> {
    gpu.events.get(&event.0).cloned().ok_or_else(|| Refusal::unknown_handle("event"))
}

/// The record for the host to wait for or ask after. With none, the event is complete.
fn awaitable_mark(gpu: &Gpu, event: Handle) -> Outcome<Mark> {
    let event = find(gpu, event)?;
    if event.captured {
        let reason =
            "the host cannot wait for or query an event that was recorded during a capture";
        return Err(Refusal::new(CUresult::CUDA_ERROR_CAPTURED_EVENT, reason));
    }
    Ok(event.mark.unwrap_or_default())
}

pub(super) extern "C" fn cuEventCreate(event: Out<Handle>, flags: c_uint) -> CUresult {
    on(Handle::CURRENT, "cuEventCreate", |gpu| {
        let handle = Handle::fresh(gpu);
        gpu.events
            .insert(handle.0, Event { timed: flags & DISABLE_TIMING == 0, ..Event::default() });
        put(event, handle)
    })
}

pub(super) extern "C" fn cuEventDestroy_v2(event: Handle) -> CUresult {
    on(event, "cuEventDestroy", |gpu| {
        gpu.events.remove(&event.0).map(drop).ok_or_else(|| Refusal::unknown_handle("event"))
    })
}

pub(super) extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> CUresult {
    on_stream(stream, "cuEventRecord", |gpu, lane| {
        let timed = find(gpu, event)?.timed;
        let captured = gpu.streams.lanes[lane].capture.is_some();
        let mark = Some(gpu.issue(lane, Work::Order));
        gpu.events.insert(event.0, Event { timed, mark, captured });
        Ok(())
    })
}

/// The event is recorded on a lane of its own, which waits for each of the others.
pub(super) extern "C" fn cuCtxRecordEvent(_context: Handle, event: Handle) -> CUresult {
    on(event, "cuCtxRecordEvent", |gpu| {
        gpu.require_version("cuCtxRecordEvent")?;
        if gpu.streams.lanes.iter().any(|lane| lane.capture.is_some()) {
            let reason = "a context cannot be recorded while one of its streams is capturing";
            return Err(Refusal::new(CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, reason));
        }
        let (timed, lane) = (find(gpu, event)?.timed, gpu.streams.contexts_lane());
        for other in 0..gpu.streams.lanes.len() {
            gpu.issue_after(lane, Work::Order, Some(&gpu.tail(other)));
        }
        gpu.events.insert(event.0, Event { timed, mark: Some(gpu.tail(lane)), captured: false });
        Ok(())
    })
}

pub(super) extern "C" fn cuStreamWaitEvent(
    stream: Handle,
    event: Handle,
    _flags: c_uint,
) -> CUresult {
    on_stream(stream, "cuStreamWaitEvent", |gpu, lane| {
        let Event { mark: Some(mark), captured, .. } = find(gpu, event)? else {
            return Ok(());
        };
        if gpu.streams.lanes[lane].capture.is_some() && !captured {
            let reason =
                "a stream that is being captured cannot wait for an event from outside the capture";
            return Err(Refusal::new(CUresult::CUDA_ERROR_STREAM_CAPTURE_ISOLATION, reason));
        }
        gpu.issue_after(lane, Work::Order, Some(&mark));
        Ok(())
    })
}

pub(super) extern "C" fn cuEventQuery(event: Handle) -> CUresult {
    on(event, "cuEventQuery", |gpu| {
        let mark = awaitable_mark(gpu, event)?;
        ready(if find(gpu, event)?.timed { gpu.glance(&mark) } else { gpu.poll(&mark) })
    })
}

pub(super) extern "C" fn cuEventSynchronize(event: Handle) -> CUresult {
    on(event, "cuEventSynchronize", |gpu| {
        gpu.finish(&awaitable_mark(gpu, event)?);
        gpu.report()
    })
}

pub(super) extern "C" fn cuEventElapsedTime(
    milliseconds: Out<f32>,
    start: Handle,
    end: Handle,
) -> CUresult {
    on(start, "cuEventElapsedTime", |gpu| put(milliseconds, elapsed_ms(gpu, start, end)?))
}

pub(super) extern "C" fn cuEventElapsedTime_v2(
    milliseconds: Out<f32>,
    start: Handle,
    end: Handle,
) -> CUresult {
    on(start, "cuEventElapsedTime", |gpu| {
        gpu.require_version("cuEventElapsedTime_v2")?;
        put(milliseconds, elapsed_ms(gpu, start, end)?)
    })
}

fn elapsed_ms(gpu: &mut Gpu, start: Handle, end: Handle) -> Outcome<f32> {
    let mut seconds = |event| {
        let Event { timed: true, mark: Some(mark), .. } = find(gpu, event)? else {
            let reason = "elapsed time needs two events that were recorded with timing on";
            return Err(Refusal::new(CUresult::CUDA_ERROR_INVALID_HANDLE, reason));
        };
        ready(gpu.glance(&mark))?;
        Ok(mark.time().as_secs_f64())
    };
    Ok(((seconds(end)? - seconds(start)?) * 1e3) as f32)
}
