//! Pins host memory that the driver did not allocate.

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{self, CUdeviceptr};

use super::Result;

/// Whether such memory can stand in for `cuMemHostAlloc`'s, with one address for the host and kernels.
pub fn can_register(context: &CudaContext) -> bool {
    let needs = [
        CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED,
        CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
    ];
    needs.into_iter().all(|attribute| context.attribute(attribute) == Ok(1))
}

/// # Safety
/// The bytes must be host memory, which stays mapped until it is unregistered.
pub unsafe fn register(address: CUdeviceptr, bytes: usize) -> Result<()> {
    let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
    // SAFETY: the caller vouches for the memory.
    unsafe { sys::cuMemHostRegister_v2(address as *mut _, bytes, flags) }.result()
}

/// # Safety
/// `address` must have been registered, and every use of it must have finished.
pub unsafe fn unregister(address: CUdeviceptr) -> Result<()> {
    // SAFETY: the caller vouches for both.
    unsafe { sys::cuMemHostUnregister(address as *mut _) }.result()
}
