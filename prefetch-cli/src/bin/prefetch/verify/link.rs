//! The rate of a plain copy from pinned memory, which no pass can beat.

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;

use super::report::{Finding, passes_if};
use crate::Result;
use crate::device::Target;

const BYTES: usize = 32 << 20;
const TRIALS: usize = 5;

/// Less than one lane of the first PCIe carries.
const LEAST_RATE: f64 = 0.1e9;

/// The best rate toward the device, in bytes a second.
pub fn measure(target: &Target) -> Result<f64> {
    let stream = target.context.new_stream()?;
    let mut on_device = stream.alloc_zeros::<u8>(BYTES)?;
    // SAFETY: all of its `BYTES` are written before any is read.
    let pinned = unsafe {
        let mut pinned = target.context.alloc_pinned_with_flags::<u8>(BYTES, 0)?;
        pinned.as_mut_ptr()?.write_bytes(1, BYTES);
        pinned
    };

    let mut least_ms = f32::INFINITY;
    for _ in 0..TRIALS {
        let start = stream.record_event(Some(CU_EVENT_DEFAULT))?;
        stream.memcpy_htod(&pinned, &mut on_device)?;
        let end = stream.record_event(Some(CU_EVENT_DEFAULT))?;
        stream.synchronize()?;
        least_ms = least_ms.min(start.elapsed_ms(&end)?);
    }
    Ok(BYTES as f64 / f64::from(least_ms) * 1e3)
}

pub fn judge(target: &Target, rate: f64) -> Finding {
    let detail = format!("{:.1} GB/s from pinned memory, {}", rate / 1e9, target.timing());
    passes_if(rate >= LEAST_RATE, detail)
}
