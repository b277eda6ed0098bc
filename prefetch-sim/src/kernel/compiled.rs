//! Kernels compiled for the host under `prefetch_sim.h`.

use std::ffi::{CStr, c_char};
use std::slice;

use super::{Argument, Body, Grid, Kernel};

/// A kernel that a build script compiled for the host, so that running it needs no compiler.
///
/// Write a C++ file that includes the header and the CUDA source, and exports each kernel:
///
/// ```cpp
/// #include <prefetch_sim.h>
/// #include "kernels.cu"
///
/// PREFETCH_SIM_KERNEL(saxpy)          // runs the whole grid
/// PREFETCH_SIM_KERNEL_ONE_THREAD(sum) // a grid-stride kernel: runs as one thread
/// ```
///
/// Compile it in `build.rs`. Cargo gives the header's folder to the build script of each package that
/// has `prefetch-sim` under `[dependencies]`.
///
/// ```text
/// cc::Build::new()
///     .cpp(true)
///     .std("c++17")
///     .flag("-fno-strict-aliasing")
///     .include(std::env::var("DEP_PREFETCH_SIM_INCLUDE")?)
///     .file("host.cpp")
///     .compile("host_kernels");
/// ```
///
/// Then declare each export and register it:
///
/// ```text
/// unsafe extern "C" {
///     safe static prefetch_sim_kernel_saxpy: prefetch_sim::CompiledKernel;
/// }
/// sim.register_compiled(&prefetch_sim_kernel_saxpy);
/// ```
#[derive(Debug)]
#[repr(C)]
pub struct CompiledKernel {
    name: *const c_char,
    param_sizes: *const usize,
    param_count: usize,
    run: unsafe extern "C" fn(&[u32; 3], &[u32; 3], *const *const u8) -> *const c_char,
    /// Jumps out of the kernel that is running on this thread.
    pub(super) stop: unsafe extern "C" fn(reason: *const c_char) -> !,
    pub(super) in_atomic: extern "C" fn() -> bool,
}

// SAFETY: a descriptor points only at constants and code.
unsafe impl Sync for CompiledKernel {}

impl Kernel {
    pub fn from_compiled(kernel: &'static CompiledKernel) -> Self {
        // SAFETY: only the header makes descriptors, from a string literal and a constant array.
        let (name, param_sizes) = unsafe {
            (
                CStr::from_ptr(kernel.name),
                slice::from_raw_parts(kernel.param_sizes, kernel.param_count),
            )
        };
        Self { name: name.to_string_lossy().into(), param_sizes, body: Body::Compiled(kernel) }
    }
}

/// Fails with the reason why the kernel stopped.
pub(super) fn run(
    kernel: &CompiledKernel,
    grid: Grid,
    arguments: &[Argument],
) -> Result<(), String> {
    let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
    // SAFETY: there is one argument of the right size for each parameter. What the kernel does with
    // them is promised by whoever launched it.
    let reason =
        unsafe { (kernel.run)(&grid.grid_dim.into(), &grid.block_dim.into(), pointers.as_ptr()) };
    if reason.is_null() {
        return Ok(());
    }
    // SAFETY: every reason is a string literal.
    Err(unsafe { CStr::from_ptr(reason) }.to_string_lossy().into_owned())
}
