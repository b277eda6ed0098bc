//! CUDA kernels over prefetched columns, and the annotated sites that launch them.
//!
//! They use only what `prefetch-core` offers to any user, so they double as examples. The kernels
//! ship as PTX, which needs compute capability 7.0 and driver 525 or later, and no CUDA toolkit.
//! After changing anything under `cuda/`, run the workspace's `scripts/build_ptx.py`.
//!
//! The `sim` feature compiles the same sources for the host too, and adds `register`, which hands
//! them to a simulator.

pub mod cholesky;
mod error;
pub mod ops;
mod scan;
#[cfg(feature = "sim")]
mod simulator;
pub mod stats;
mod sum;
pub mod tpch;

pub use error::{Error, Result};
#[cfg(feature = "sim")]
pub use simulator::register;
