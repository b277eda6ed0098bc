//! The native half of the Python package `cuda-prefetch`: bytes, pins and scans, on the public API of
//! the other crates. Shapes, types and frameworks are the Python half's, which alone may call this,
//! since it passes raw addresses. `python/cuda_prefetch/_native.pyi` has the signatures.
//!
//! Whatever may take a lock or wait does so without the GIL, in destructors too.

#![expect(missing_debug_implementations, reason = "only Python sees these types")]

mod arrow;
mod buffer;
mod detached;
mod device;
mod dlpack;
mod error;
mod manager;
mod pin;
mod report;
mod scan;
mod stream;

#[pyo3::pymodule(name = "_native")]
mod module {
    #[pymodule_export]
    use crate::{
        arrow::Batch,
        buffer::Buffer,
        device::{Device, format_size, parse_size, total_host_bytes},
        dlpack::describe_dlpack,
        error::OutOfMemoryError,
        manager::{Declaration, Manager},
        pin::{Pin, Site, record_stream},
        report::read_report,
        scan::{Batches, Scan},
        stream::Stream,
    };
}
