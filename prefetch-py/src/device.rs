//! The GPU, or the simulator.

use std::sync::Arc;

use cudarc::driver::CudaContext;
use prefetch_core::{Bytes, Size};
use prefetch_sim::Simulator;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::error::{Result, parse};

#[pyclass(frozen, module = "cuda_prefetch._native")]
pub struct Device {
    pub context: Arc<CudaContext>,
    pub simulator: Option<Simulator>,
    #[pyo3(get)]
    name: String,
    #[pyo3(get)]
    total_bytes: usize,
    /// How many GPUs the process sees.
    #[pyo3(get)]
    count: usize,
}

impl Device {
    fn new(context: Arc<CudaContext>, simulator: Option<Simulator>, count: usize) -> Result<Self> {
        let prefetch_core::Device { name, total_bytes, .. } =
            prefetch_core::Device::query(&context)?;
        Ok(Self { context, simulator, name, total_bytes, count })
    }
}

#[pymethods]
impl Device {
    /// Why there is no GPU to use, if there is none.
    #[staticmethod]
    fn problem(py: Python<'_>) -> Option<String> {
        py.detach(prefetch_core::Device::probe).err().map(|error| error.to_string())
    }

    /// How many GPUs the process sees. It opens none of them.
    #[staticmethod]
    fn visible(py: Python<'_>) -> Result<usize> {
        py.detach(prefetch_core::Device::probe)?;
        Ok(CudaContext::device_count()? as usize)
    }

    #[staticmethod]
    fn gpu(py: Python<'_>, ordinal: usize) -> Result<Self> {
        let count = Self::visible(py)?;
        py.detach(|| {
            if ordinal >= count {
                let message = format!("there is no GPU {ordinal}: this process sees {count}");
                return Err(PyValueError::new_err(message).into());
            }
            Self::new(CudaContext::new(ordinal)?, None, count)
        })
    }

    #[staticmethod]
    fn simulated(py: Python<'_>) -> Result<Self> {
        py.detach(|| {
            // A function may write what it is only known to read.
            let simulator = (Simulator::builder().detect_read_only_writes(false).build())
                .map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
            prefetch_io::register(&simulator);
            Self::new(simulator.context(), Some(simulator), 1)
        })
    }

    #[getter]
    fn ordinal(&self) -> usize {
        self.context.ordinal()
    }

    #[getter]
    fn is_simulated(&self) -> bool {
        self.simulator.is_some()
    }

    /// Waits for all queued work. The simulator then raises the first rule of CUDA that it saw broken.
    fn synchronize(&self, py: Python<'_>) -> Result<()> {
        py.detach(|| {
            self.context.synchronize()?;
            let checked = self.simulator.as_ref().map_or(Ok(()), Simulator::check);
            Ok(checked.map_err(|fault| PyRuntimeError::new_err(fault.to_string()))?)
        })
    }
}

#[pyfunction]
pub fn parse_size(name: &str, text: &str, total: usize) -> PyResult<usize> {
    Ok(parse::<Size>(name, text)?.resolve(total))
}

#[pyfunction]
pub fn total_host_bytes() -> usize {
    Size::Percent(100.0).resolve_on_host()
}

#[pyfunction]
pub fn format_size(bytes: usize) -> String {
    Bytes(bytes).to_string()
}
