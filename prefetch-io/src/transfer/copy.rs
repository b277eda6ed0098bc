//! Copies between any two kinds of memory.

use std::slice;
use std::sync::Arc;

use cudarc::driver::{CudaContext, sys};
use prefetch_core::resource::wait_until_idle;

use super::{Contents, Extent, PIECE_BYTES, Place, Staging, Target, cut};
use crate::{Error, Result};

impl Staging {
    /// Copies between any two kinds of memory, and waits for that.
    pub fn copy(
        &self,
        from: &(impl Contents + ?Sized),
        to: &mut (impl Target + ?Sized),
    ) -> Result<()> {
        let (len, room) = (from.byte_len(), to.byte_len());
        if len != room {
            return Err(Error::argument(format!("{len} bytes cannot be copied to {room} bytes")));
        }
        let (from, to) = (from.lend()?, to.lend_mut()?);
        // SAFETY: both are lent, the second for writing, and their lengths agree.
        unsafe { self.copy_extent(&from.extent, &to.extent) }
    }

    /// # Safety
    /// Both must be lent, `to` for writing, and have one length.
    unsafe fn copy_extent(&self, from: &Extent, to: &Extent) -> Result<()> {
        use Place::{Device, Host, Managed, Pinned};
        let mut pass_on = |start: usize, bytes: &[u8]| {
            let mut produce = |at: usize, piece: &mut [u8]| {
                piece.copy_from_slice(&bytes[at - start..][..piece.len()]);
                Ok(())
            };
            // SAFETY: these bytes of `from` have their places in `to`.
            unsafe {
                self.fill(to, &mut cut(start..start + bytes.len(), PIECE_BYTES), &mut produce)
            }
        };
        let (source, target, len) = (from.address, to.address, from.len);
        if len == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for both extents, and each arm is for the places that it names.
        unsafe {
            match (&from.place, &to.place) {
                (Pinned(a), Device(b) | Managed(b)) if a == b => direct(a, from, to, |stream| {
                    sys::cuMemcpyHtoDAsync_v2(target, source as _, len, stream)
                }),
                (Device(a) | Managed(a), Pinned(b)) if a == b => direct(a, from, to, |stream| {
                    sys::cuMemcpyDtoHAsync_v2(target as _, source, len, stream)
                }),
                (Device(a) | Managed(a), Device(b) | Managed(b)) if a == b => {
                    direct(a, from, to, |stream| {
                        sys::cuMemcpyDtoDAsync_v2(target, source, len, stream)
                    })
                }
                (Host | Pinned(_), _) => {
                    from.wait()?;
                    pass_on(0, slice::from_raw_parts(source as _, len))
                }
                _ => self.drain(from, &mut cut(0..len, PIECE_BYTES), &mut pass_on),
            }
        }
    }
}

/// Runs one copy that needs no staging, on a stream that has no other work to wait behind.
fn direct(
    context: &Arc<CudaContext>,
    from: &Extent,
    to: &Extent,
    copy: impl FnOnce(sys::CUstream) -> sys::CUresult,
) -> Result<()> {
    from.wait()?;
    to.wait()?;
    let stream = context.new_stream()?;
    copy(stream.cu_stream()).result()?;
    // The copy must not outlast the leases, even after a failure.
    Ok(stream.synchronize().inspect_err(|_| _ = wait_until_idle(context))?)
}
