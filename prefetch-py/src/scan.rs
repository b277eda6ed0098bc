//! Streams files to the device.

use std::num::NonZero;
use std::path::PathBuf;

use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::arrow::Batch;
use crate::detached::Detached;
use crate::error::{Result, parse};
use crate::manager::Manager;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    columns: Vec<String>,
    prune: Vec<(String, f64, f64)>,
    in_order: bool,
    threads: Option<NonZero<usize>>,
    batch_bytes: Option<usize>,
    decode: Option<String>,
    share: Option<(usize, NonZero<usize>)>,
}

#[pyclass(frozen, module = "cuda_prefetch._native")]
pub struct Scan(Detached<prefetch_io::Scan>);

#[pymethods]
impl Scan {
    #[new]
    fn new(py: Python<'_>, locations: Vec<PathBuf>, options: Options) -> Result<Self> {
        let mut builder = prefetch_io::Scan::files(locations).columns(options.columns);
        for (column, least, most) in options.prune {
            builder = builder.prune(column, least..=most);
        }
        if options.in_order {
            builder = builder.in_order();
        }
        if let Some(threads) = options.threads {
            builder = builder.threads(threads);
        }
        if let Some(bytes) = options.batch_bytes {
            builder = builder.batch_bytes(bytes);
        }
        if let Some((index, count)) = options.share {
            builder = builder.share(index, count);
        }
        if let Some(decode) = options.decode {
            builder = builder.decode(parse("decode", &decode)?);
        }
        Ok(Self(Detached::new(py.detach(|| builder.open())?)))
    }

    /// The name and the type of each column.
    fn columns(&self) -> Vec<(&String, String)> {
        let fields = self.0.schema().fields().iter();
        fields.map(|field| (field.name(), field.data_type().to_string())).collect()
    }

    fn rows(&self) -> Option<u64> {
        self.0.rows()
    }

    /// What the GPU and the CPU have decoded.
    fn decoded_bytes(&self) -> (u64, u64) {
        let decoded = self.0.decoded_bytes();
        (decoded.gpu, decoded.cpu)
    }

    fn batches(&self, py: Python<'_>, manager: &Manager) -> Result<Batches> {
        check_process(&self.0)?;
        let batches = manager.with(py, |manager, _| Ok(self.0.batches(manager)?))?;
        Ok(Batches(Detached::new(Mutex::new(Some(batches)))))
    }
}

#[pyclass(frozen, weakref, module = "cuda_prefetch._native")]
pub struct Batches(Detached<Mutex<Option<prefetch_io::Batches>>>);

#[pymethods]
impl Batches {
    fn next(&self, py: Python<'_>) -> Result<Option<Batch>> {
        check_process(&self.0)?;
        let batch = py.detach(|| self.0.lock().as_mut()?.next()).transpose()?;
        Ok(batch.map(|batch| Batch(Detached::new(batch.into()))))
    }

    /// Waits for the batches that have been started.
    fn close(&self, py: Python<'_>) {
        if !self.0.is_forked() {
            py.detach(|| drop(self.0.lock().take()));
        }
    }
}

fn check_process(part: &Detached<impl Send>) -> PyResult<()> {
    let message = "this scan's threads are the parent process's; start the child with spawn";
    if part.is_forked() { Err(PyRuntimeError::new_err(message)) } else { Ok(()) }
}
