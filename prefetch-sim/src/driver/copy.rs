//! Copies and memsets.
//!
//! As in CUDA, a copy from pageable memory takes its bytes at the call, and a copy to pageable memory
//! blocks. A copy from or to pinned or managed memory uses it only when the copy runs.

use std::ffi::c_uchar;
use std::slice;

use cudarc::driver::sys::CUresult;

use super::stream::awaitable_tail;
use super::{Handle, on_stream};
use crate::error::{Outcome, require};
use crate::gpu::{Gpu, Source, Target, Work};

/// As [`on_stream`], for a call that does nothing with 0 bytes, whatever its addresses.
fn on_bytes(
    stream: Handle,
    bytes: usize,
    call: &str,
    body: impl FnOnce(&mut Gpu, usize) -> Outcome,
) -> CUresult {
    on_stream(stream, call, |gpu, lane| if bytes == 0 { Ok(()) } else { body(gpu, lane) })
}

fn is_pageable(gpu: &Gpu, address: u64) -> Outcome<bool> {
    require(address != 0, "a copy's host pointer must not be null")?;
    Ok(gpu.memory.arena.offset(address).is_none())
}

pub(super) unsafe extern "C" fn cuMemcpyHtoDAsync_v2(
    to: u64,
    from: u64,
    bytes: usize,
    stream: Handle,
) -> CUresult {
    on_bytes(stream, bytes, "cuMemcpyHtoDAsync", |gpu, lane| {
        let to = Target::Allocated(gpu.memory.locate(to, bytes)?.0);
        let from = if is_pageable(gpu, from)? {
            // SAFETY: the caller gives `bytes` readable bytes.
            Source::Staged(unsafe { slice::from_raw_parts(from as *const u8, bytes) }.to_vec())
        } else {
            Source::Allocated(gpu.memory.locate(from, bytes)?.0)
        };
        gpu.issue(lane, Work::Copy { from, to });
        Ok(())
    })
}

pub(super) unsafe extern "C" fn cuMemcpyDtoHAsync_v2(
    to: u64,
    from: u64,
    bytes: usize,
    stream: Handle,
) -> CUresult {
    on_bytes(stream, bytes, "cuMemcpyDtoHAsync", |gpu, lane| {
        let from = Source::Allocated(gpu.memory.locate(from, bytes)?.0);
        if !is_pageable(gpu, to)? {
            let to = Target::Allocated(gpu.memory.locate(to, bytes)?.0);
            gpu.issue(lane, Work::Copy { from, to });
            return Ok(());
        }
        gpu.issue(lane, Work::Copy { from, to: Target::Pageable(to as usize) });
        gpu.finish(&awaitable_tail(gpu, lane)?);
        gpu.report()
    })
}

pub(super) extern "C" fn cuMemcpyDtoDAsync_v2(
    to: u64,
    from: u64,
    bytes: usize,
    stream: Handle,
) -> CUresult {
    on_bytes(stream, bytes, "cuMemcpyDtoDAsync", |gpu, lane| {
        let from = Source::Allocated(gpu.memory.locate(from, bytes)?.0);
        let to = Target::Allocated(gpu.memory.locate(to, bytes)?.0);
        gpu.issue(lane, Work::Copy { from, to });
        Ok(())
    })
}

pub(super) extern "C" fn cuMemsetD8Async(
    to: u64,
    byte: c_uchar,
    bytes: usize,
    stream: Handle,
) -> CUresult {
    on_bytes(stream, bytes, "cuMemsetD8Async", |gpu, lane| {
        let (range, _) = gpu.memory.locate(to, bytes)?;
        gpu.issue(lane, Work::Fill { range, byte });
        Ok(())
    })
}
