//! Memory resources, on the simulator.

mod adaptors;
mod conformance;
mod manager;
mod pool;
#[path = "../rig/mod.rs"]
mod rig;

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaContext, CudaStream, result};
use prefetch_core::resource::Resource;
use prefetch_core::{Device, Result};
use prefetch_sim::Simulator;

const MIB: usize = 1 << 20;

/// A simulated GPU with two streams.
struct Gpu {
    simulator: Simulator,
    context: Arc<CudaContext>,
    stream: Arc<CudaStream>,
    other: Arc<CudaStream>,
}

impl Gpu {
    fn new(capacity: usize) -> Self {
        let simulator = Simulator::builder().capacity(capacity).build().unwrap();
        let context = simulator.context();
        assert!(Device::query(&context).unwrap().simulated, "managed memory needs the simulator");
        let (stream, other) = (context.new_stream().unwrap(), context.new_stream().unwrap());
        Self { simulator, context, stream, other }
    }

    /// Checks that there was no fault, and that all memory is back with the driver.
    fn finish(&self) {
        self.simulator.check().unwrap();
        let live = self.simulator.counters();
        assert_eq!(live.live_device_bytes + live.live_pinned_bytes + live.live_managed_bytes, 0);
    }
}

/// An allocation that is used on one stream, and freed on it when this is dropped.
struct Block<'a> {
    resource: &'a dyn Resource,
    stream: &'a CudaStream,
    address: CUdeviceptr,
    bytes: usize,
}

impl<'a> Block<'a> {
    fn new(resource: &'a dyn Resource, bytes: usize, stream: &'a CudaStream) -> Result<Self> {
        Ok(Self { resource, stream, address: resource.allocate(bytes, stream)?, bytes })
    }

    fn fill(&self, value: u8) -> Result<()> {
        self.stream.context().bind_to_thread()?;
        // SAFETY: the block is live, and this is its stream.
        Ok(unsafe {
            result::memset_d8_async(self.address, value, self.bytes, self.stream.cu_stream())
        }?)
    }

    fn holds_only(&self, value: u8) -> Result<bool> {
        let mut copy = vec![!value; self.bytes];
        // SAFETY: as above, and the copy has ended before the vector is read.
        unsafe { result::memcpy_dtoh_async(&mut copy, self.address, self.stream.cu_stream()) }?;
        self.stream.synchronize()?;
        Ok(copy.iter().all(|&byte| byte == value))
    }
}

impl Drop for Block<'_> {
    fn drop(&mut self) {
        // SAFETY: the block is live, and has been used only on this stream.
        unsafe { self.resource.free(self.address, self.bytes, self.stream) }.unwrap();
    }
}
