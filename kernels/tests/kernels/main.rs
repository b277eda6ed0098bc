//! The kernels against plain host code.
//!
//! These run on the simulator, or with `PREFETCH_TEST_DEVICE=gpu` on a GPU. The memory is always
//! `spill`. The binary reads no file, so it can be copied to the machine that has the GPU.

mod cholesky;
mod device;
mod lineitem;
mod ops;
mod q3;
mod stats;
mod tpch;
