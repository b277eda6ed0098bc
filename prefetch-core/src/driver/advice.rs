//! Advice on managed memory. It takes effect at the call, and not in a stream's order.

use std::ffi::c_uint;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::{CUdeviceptr, CUresult};

use super::library::OPTIONAL;
use super::{Location, Result, Toward, version};

#[derive(Clone, Copy)]
pub(crate) enum Advice {
    SetReadMostly,
    UnsetReadMostly,
    Prefer(Toward),
    UnsetPreference,
}

/// Advises the pages that a range meets. It may block. `stream` only says which device is meant.
///
/// # Safety
/// The range must be managed memory.
pub(crate) unsafe fn advise(
    address: CUdeviceptr,
    bytes: usize,
    advice: Advice,
    stream: &CudaStream,
) -> Result<()> {
    let (advice, location): (c_uint, _) = match advice {
        Advice::SetReadMostly => (1, Location::HOST),
        Advice::UnsetReadMostly => (2, Location::HOST),
        Advice::Prefer(toward) => (3, Location::toward(toward, stream)),
        Advice::UnsetPreference => (4, Location::HOST),
    };
    match (OPTIONAL.advise_v2.filter(|_| version() >= (12, 2)), OPTIONAL.advise_v1) {
        // SAFETY: the caller vouches for the range.
        (Some(v2), _) => unsafe { v2(address, bytes, advice, location) },
        // SAFETY: as above.
        (None, Some(v1)) => unsafe { v1(address, bytes, advice, location.id) },
        (None, None) => CUresult::CUDA_ERROR_NOT_SUPPORTED,
    }
    .result()
}
