//! The ceilings: what the link and the device's memory can do, measured in this run.

use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, result};
use serde::Serialize;

use crate::peer::Pinned;
use crate::timing::time;

/// The best rates seen, in bytes a second, over copies of two sizes.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Link {
    pub to_device: f64,
    pub to_host: f64,
    /// Both directions at once, summed.
    pub both: f64,
    /// A copy within the device, counting the bytes read and the bytes written.
    pub device_memory: f64,
}

impl Link {
    /// Each trial moves `bytes` in each direction that it uses.
    pub fn measure(context: &Arc<CudaContext>, bytes: usize) -> Result<Self> {
        let (up, down) = (context.new_stream()?, context.new_stream()?);
        let (source, mut target) = (Pinned::new(context, bytes)?, Pinned::new(context, bytes)?);
        let (here, there) = (up.alloc_zeros::<u8>(bytes)?, up.alloc_zeros::<u8>(bytes)?);
        let (here, there) = (address(&here, &up), address(&there, &up));
        let rate = |moved: usize, queue: &mut dyn FnMut() -> Result<()>| -> Result<f64> {
            Ok(moved as f64 / time(context, queue)?.0)
        };

        let mut best = Self::default();
        for size in [bytes / 16, bytes].repeat(4) {
            let mut copy = |to_device: bool, to_host: bool| -> Result<()> {
                for start in (0..bytes).step_by(size) {
                    let (piece, offset) = (start..start + size, start as u64);
                    // SAFETY: all four buffers have the piece, and outlive the synchronisation.
                    unsafe {
                        if to_device {
                            result::memcpy_htod_async(
                                here + offset,
                                &source[piece.clone()],
                                up.cu_stream(),
                            )?;
                        }
                        if to_host {
                            result::memcpy_dtoh_async(
                                &mut target[piece],
                                there + offset,
                                down.cu_stream(),
                            )?;
                        }
                    }
                }
                Ok(())
            };
            // SAFETY: as above.
            let within =
                || unsafe { result::memcpy_dtod_async(there, here, bytes, up.cu_stream()) };
            best = Self {
                to_device: best.to_device.max(rate(bytes, &mut || copy(true, false))?),
                to_host: best.to_host.max(rate(bytes, &mut || copy(false, true))?),
                both: best.both.max(rate(2 * bytes, &mut || copy(true, true))?),
                device_memory: (best.device_memory)
                    .max(rate(40 * bytes, &mut || Ok((0..20).try_for_each(|_| within())?))?),
            };
        }
        Ok(best)
    }

    /// The least time that the link needs for a pass, with `excess` bytes over the budget.
    pub fn seconds(&self, excess: usize, writes: bool) -> f64 {
        excess as f64 / if writes { self.both / 2.0 } else { self.to_device }
    }
}

pub fn address(slice: &CudaSlice<u8>, stream: &CudaStream) -> u64 {
    slice.device_ptr(stream).0
}
