//! Stream-ordered pools.

use std::ffi::c_uint;

use cudarc::driver::sys::CUresult;

use super::managed::Location;
use super::{Handle, Out, on, put};
use crate::error::{Refusal, require};

const RELEASE_THRESHOLD: c_uint = 4;
const RESERVED_CURRENT: c_uint = 5;
const RESERVED_HIGH: c_uint = 6;
const USED_CURRENT: c_uint = 7;
const USED_HIGH: c_uint = 8;

/// The start of `CUmemPoolProps`.
#[repr(C)]
pub(super) struct Properties {
    allocation_type: c_uint,
    handle_types: c_uint,
    location: Location,
}

pub(super) extern "C" fn cuMemPoolCreate(pool: Out<Handle>, properties: &Properties) -> CUresult {
    const PINNED: c_uint = 1;
    let Location { kind, id } = properties.location;
    let device = usize::try_from(id).map_or(Handle::CURRENT, |ordinal| Handle::new(ordinal, 0));
    on(device, "cuMemPoolCreate", |gpu| {
        let on_device = kind == Location::DEVICE && id >= 0;
        require(
            on_device && properties.allocation_type == PINNED,
            "a pool holds pinned memory on a device",
        )?;
        let handle = Handle::fresh(gpu);
        gpu.memory.capacity.add_pool(handle.0);
        put(pool, handle)
    })
}

pub(super) extern "C" fn cuMemPoolDestroy(pool: Handle) -> CUresult {
    on(pool, "cuMemPoolDestroy", |gpu| {
        require(pool.ordinal().is_some(), "the default pool cannot be destroyed")?;
        let pool = gpu.memory.capacity.pool(pool.0)?;
        pool.destroyed = true;
        pool.trim(0);
        Ok(())
    })
}

pub(super) extern "C" fn cuMemPoolTrimTo(pool: Handle, keep: usize) -> CUresult {
    on(pool, "cuMemPoolTrimTo", |gpu| gpu.memory.capacity.pool(pool.0).map(|pool| pool.trim(keep)))
}

pub(super) unsafe extern "C" fn cuMemPoolSetAttribute(
    pool: Handle,
    attribute: c_uint,
    value: *const u64,
) -> CUresult {
    on(pool, "cuMemPoolSetAttribute", |gpu| {
        let pool = gpu.memory.capacity.pool(pool.0)?;
        require(!value.is_null(), "an attribute needs a value")?;
        // The reuse policies come first. They make no difference, since no address is reused early.
        if attribute < RELEASE_THRESHOLD {
            return Ok(());
        }
        // SAFETY: the value of every later attribute is a `u64`.
        match (attribute, unsafe { value.read() }) {
            (RELEASE_THRESHOLD, bytes) => pool.release_threshold = bytes,
            (RESERVED_HIGH, 0) => pool.reserved.high = pool.reserved.current,
            (USED_HIGH, 0) => pool.used.high = pool.used.current,
            _ => {
                return Err(Refusal::invalid(
                    "a pool's counts cannot be set, except a high mark to 0",
                ));
            }
        }
        Ok(())
    })
}

pub(super) extern "C" fn cuMemPoolGetAttribute(
    pool: Handle,
    attribute: c_uint,
    value: Out<u64>,
) -> CUresult {
    on(pool, "cuMemPoolGetAttribute", |gpu| {
        let pool = gpu.memory.capacity.pool(pool.0)?;
        let bytes = match attribute {
            RELEASE_THRESHOLD => pool.release_threshold,
            RESERVED_CURRENT => pool.reserved.current as u64,
            RESERVED_HIGH => pool.reserved.high as u64,
            USED_CURRENT => pool.used.current as u64,
            USED_HIGH => pool.used.high as u64,
            _ => {
                return Err(Refusal::invalid(
                    "the simulator keeps only a pool's threshold and byte counts",
                ));
            }
        };
        put(value, bytes)
    })
}
