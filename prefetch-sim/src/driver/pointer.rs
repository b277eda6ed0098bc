//! What the driver knows of an address.

use std::ffi::{c_uint, c_void};
use std::slice;

use cudarc::driver::sys::CUresult;

use super::{Handle, on};
use crate::error::{Outcome, Refusal, require};
use crate::gpu::Gpu;
use crate::memory::Kind;

const MEMORY_TYPE: c_uint = 2;
const IS_MANAGED: c_uint = 8;
const DEVICE_ORDINAL: c_uint = 9;
const RANGE_START: c_uint = 11;
const RANGE_SIZE: c_uint = 12;

/// An address's attributes. The default is the answer for memory that the driver does not know.
#[derive(Default)]
struct Attributes {
    memory_type: c_uint,
    is_managed: bool,
    ordinal: c_uint,
    start: u64,
    bytes: usize,
}

impl Attributes {
    fn of(gpu: &Gpu, address: u64) -> Option<Self> {
        const HOST: c_uint = 1;
        const DEVICE: c_uint = 2;
        let (range, allocation) = gpu.memory.locate(address, 1).ok()?;
        (!allocation.is_released()).then(|| Self {
            memory_type: if allocation.kind == Kind::Pinned { HOST } else { DEVICE },
            is_managed: allocation.kind == Kind::Managed,
            ordinal: gpu.ordinal as c_uint,
            start: address - (range.start - allocation.range.start) as u64,
            bytes: allocation.range.len(),
        })
    }

    /// # Safety
    /// `out` must be null, or have room for the attribute's type.
    unsafe fn write(&self, attribute: c_uint, out: *mut c_void) -> Outcome {
        require(!out.is_null(), "an output pointer must not be null")?;
        // SAFETY: the caller vouches for the room.
        unsafe {
            match attribute {
                MEMORY_TYPE => out.cast::<c_uint>().write_unaligned(self.memory_type),
                IS_MANAGED => out.cast::<c_uint>().write_unaligned(self.is_managed.into()),
                DEVICE_ORDINAL => out.cast::<c_uint>().write_unaligned(self.ordinal),
                RANGE_START => out.cast::<u64>().write_unaligned(self.start),
                RANGE_SIZE => out.cast::<usize>().write_unaligned(self.bytes),
                _ => return Err(Refusal::invalid("the simulator lacks this pointer attribute")),
            }
        }
        Ok(())
    }
}

pub(super) unsafe extern "C" fn cuPointerGetAttribute(
    out: *mut c_void,
    attribute: c_uint,
    address: u64,
) -> CUresult {
    on(Handle::CURRENT, "cuPointerGetAttribute", |gpu| {
        let attributes = Attributes::of(gpu, address)
            .ok_or_else(|| Refusal::invalid("only memory that CUDA allocated has attributes"))?;
        // SAFETY: the caller gives room for the attribute.
        unsafe { attributes.write(attribute, out) }
    })
}

pub(super) unsafe extern "C" fn cuPointerGetAttributes(
    count: c_uint,
    attributes: *const c_uint,
    outs: *const *mut c_void,
    address: u64,
) -> CUresult {
    on(Handle::CURRENT, "cuPointerGetAttributes", |gpu| {
        require(!attributes.is_null() && !outs.is_null(), "an array must not be null")?;
        let (found, count) = (Attributes::of(gpu, address).unwrap_or_default(), count as usize);
        // SAFETY: the caller gives `count` attributes, and room for each.
        unsafe {
            let outs = slice::from_raw_parts(outs, count);
            let mut asked = slice::from_raw_parts(attributes, count).iter().zip(outs);
            asked.try_for_each(|(&attribute, &out)| found.write(attribute, out))
        }
    })
}
