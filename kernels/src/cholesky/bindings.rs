//! The few calls of cuBLAS and cuSOLVER that a factorisation makes, found at run time.
//!
//! cudarc's own bindings take guards just as well. But they panic where a library is missing, and
//! look for the CUDA version of the build, whereas a binary of ours runs on whatever is installed.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{CUdeviceptr, CUstream};
use libloading::Library;
use prefetch_core::Device;

use crate::Result;

/// `CUBLAS_FILL_MODE_LOWER`.
pub(super) const LOWER: c_int = 0;
/// `CUBLAS_OP_N`.
pub(super) const AS_IS: c_int = 0;
/// `CUBLAS_OP_T`.
pub(super) const TRANSPOSED: c_int = 1;
/// `CUBLAS_SIDE_RIGHT`.
pub(super) const RIGHT: c_int = 1;
/// `CUBLAS_DIAG_NON_UNIT`.
pub(super) const NON_UNIT: c_int = 0;

/// The least CUDA version of the driver that each pair needs, and its names. The best comes first.
const RELEASES: [(u32, &str, &str); 3] = [
    (13, "libcublas.so.13", "libcusolver.so.12"),
    (12, "libcublas.so.12", "libcusolver.so.11"),
    (0, "libcublas.so", "libcusolver.so"),
];

pub(super) type RawHandle = *mut c_void;

/// Declares [`Api`], with a field for each C function. All of them return a status, 0 for success.
macro_rules! api {
    ($($library:ident { $($name:ident($($parameter:ident: $type:ty),*);)* })*) => {
        #[derive(Debug)]
        #[expect(non_snake_case)]
        pub(super) struct Api {
            $($(pub $name: unsafe extern "C" fn($($parameter: $type),*) -> c_int,)*)*
            _libraries: [Library; 2],
        }

        impl Api {
            fn open($($library: &str),*) -> Option<Self> {
                // SAFETY: these libraries' initialisers have no preconditions. Each field has the
                // signature of its symbol, and the libraries stay open as long as the fields live.
                unsafe {
                    $(let $library = Library::new($library).ok()?;)*
                    Some(Self {
                        $($($name: *$library.get(stringify!($name)).ok()?,)*)*
                        _libraries: [$($library),*],
                    })
                }
            }
        }
    };
}

api! {
    cublas {
        cublasCreate_v2(handle: *mut RawHandle);
        cublasDestroy_v2(handle: RawHandle);
        cublasSetStream_v2(handle: RawHandle, stream: CUstream);
        cublasDgemm_v2(
            handle: RawHandle, transa: c_int, transb: c_int, m: c_int, n: c_int, k: c_int,
            alpha: &f64, a: CUdeviceptr, lda: c_int, b: CUdeviceptr, ldb: c_int,
            beta: &f64, c: CUdeviceptr, ldc: c_int
        );
        cublasDsyrk_v2(
            handle: RawHandle, uplo: c_int, trans: c_int, n: c_int, k: c_int,
            alpha: &f64, a: CUdeviceptr, lda: c_int, beta: &f64, c: CUdeviceptr, ldc: c_int
        );
        cublasDtrsm_v2(
            handle: RawHandle, side: c_int, uplo: c_int, trans: c_int, diag: c_int,
            m: c_int, n: c_int, alpha: &f64, a: CUdeviceptr, lda: c_int, b: CUdeviceptr, ldb: c_int
        );
    }
    cusolver {
        cusolverDnCreate(handle: *mut RawHandle);
        cusolverDnDestroy(handle: RawHandle);
        cusolverDnSetStream(handle: RawHandle, stream: CUstream);
        cusolverDnDpotrf_bufferSize(
            handle: RawHandle, uplo: c_int, n: c_int, a: CUdeviceptr, lda: c_int, lwork: &mut c_int
        );
        cusolverDnDpotrf(
            handle: RawHandle, uplo: c_int, n: c_int, a: CUdeviceptr, lda: c_int,
            workspace: CUdeviceptr, lwork: c_int, info: CUdeviceptr
        );
    }
}

/// The libraries, if both are installed and can run on this driver. They are never unloaded.
pub(super) fn find(context: &CudaContext) -> Result<Option<&'static Api>> {
    static API: OnceLock<Option<Api>> = OnceLock::new();
    let device = Device::query(context)?;
    if device.simulated {
        return Ok(None);
    }
    let mut usable = RELEASES.iter().filter(|(least, ..)| device.driver_version.0 >= *least);
    let open = || usable.find_map(|(_, cublas, cusolver)| Api::open(cublas, cusolver));
    Ok(API.get_or_init(open).as_ref())
}

#[cfg(test)]
mod tests {
    use super::Api;

    #[test]
    fn a_missing_library_or_symbol_is_no_panic() {
        assert!(Api::open("libno-such-blas.so", "libno-such-solver.so").is_none());
        assert!(Api::open("libm.so.6", "libm.so.6").is_none());
    }
}
