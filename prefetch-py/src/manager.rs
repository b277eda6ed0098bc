//! A manager, and the buffers that it makes.

use std::path::PathBuf;
use std::slice;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::buffer::{ByteBuffer, Intent};
use prefetch_core::{Column, Plan, Tier};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::buffer::Buffer;
use crate::detached::Detached;
use crate::device::Device;
use crate::error::{Result, is_interrupted, parse};
use crate::pin::{Pins, Site};
use crate::stream::Stream;

/// What the Python half's numbers stand for.
const INTENTS: [Intent; 4] = [Intent::Unknown, Intent::Read, Intent::Write, Intent::Overwrite];

/// What is not given comes from the environment.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    budget: Option<usize>,
    host_limit: Option<usize>,
    disk_limit: Option<usize>,
    spill_dir: Option<PathBuf>,
    trace: Option<PathBuf>,
    memory: Option<String>,
    policy: Option<String>,
    compression: Option<String>,
    write_back: Option<String>,
}

#[pyclass(frozen, module = "cuda_prefetch._native")]
pub struct Manager {
    pins: Detached<Arc<Pins>>,
    stream: Detached<Arc<CudaStream>>,
    hooks: Py<PyAny>,
}

impl Manager {
    /// Runs `work` without the GIL, unless this is a forked child.
    pub fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&prefetch_core::Manager, &Arc<CudaStream>) -> Result<T> + Send,
    ) -> Result<T> {
        self.pins.manager.check_room(0)?;
        py.detach(|| work(&self.pins.manager, &self.stream))
    }
}

#[pymethods]
impl Manager {
    #[new]
    fn new(py: Python<'_>, device: &Device, settings: Settings, hooks: Py<PyAny>) -> Result<Self> {
        let mut builder =
            prefetch_core::Manager::builder(&device.context).interrupt(is_interrupted);
        macro_rules! set {
            ($($name:ident),+; $($choice:ident),+) => {
                $(if let Some(value) = settings.$name {
                    builder = builder.$name(value);
                })+
                $(if let Some(text) = settings.$choice {
                    builder = builder.$choice(parse(stringify!($choice), &text)?);
                })+
            };
        }
        set!(budget, host_limit, disk_limit, spill_dir, trace; memory, policy, compression, write_back);
        py.detach(|| {
            let pins = Pins::new(builder.build()?, device.simulator.clone())?;
            let stream = Detached::new(device.context.new_stream()?);
            Ok(Self { pins: Detached::new(Arc::new(pins)), stream, hooks })
        })
    }

    /// Its own stream, for copies.
    fn stream(&self) -> Stream {
        Stream { kept: self.stream.clone(), visitor: None }
    }

    fn limit(&self, py: Python<'_>, tier: &str) -> Result<usize> {
        let tier = parse::<Tier>("tier", tier)?;
        self.with(py, |manager, _| Ok(manager.limit(tier)))
    }

    /// What is free of the card.
    fn free_bytes(&self, py: Python<'_>) -> Result<usize> {
        self.with(py, |manager, _| Ok(manager.context().mem_get_info()?.0))
    }

    fn set_budget(&self, py: Python<'_>, bytes: usize) -> Result<()> {
        self.with(py, |manager, _| Ok(manager.set_budget(bytes)?))
    }

    fn overlap_decompression(&self, py: Python<'_>) -> Result<()> {
        self.with(py, |manager, _| {
            manager.overlap_decompression();
            Ok(())
        })
    }

    fn spill_bytes(&self, py: Python<'_>, bytes: usize) -> Result<usize> {
        self.with(py, |manager, _| Ok(manager.spill_bytes(bytes)?))
    }

    /// The size of each buffer that is alive.
    fn buffer_sizes(&self, py: Python<'_>) -> Result<Vec<usize>> {
        self.with(py, |manager, _| Ok(manager.buffers().iter().map(|it| it.bytes).collect()))
    }

    fn flush_trace(&self, py: Python<'_>) -> Result<()> {
        self.with(py, |manager, _| Ok(manager.flush_trace()?))
    }

    /// Its figures by name, and as a table.
    fn stats<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyDict>, String)> {
        let (stats, pool) =
            self.with(py, |manager, _| Ok((manager.stats(), manager.pool_usage()?)))?;
        let figures = PyDict::new(py);
        figures.set_item("pool_peak_used_bytes", pool.map(|it| it.peak_used_bytes))?;
        figures.set_item("pool_peak_reserved_bytes", pool.map(|it| it.peak_reserved_bytes))?;
        macro_rules! add {
            ($($name:ident)+) => { $(figures.set_item(stringify!($name), stats.$name)?;)+ };
        }
        add!(
            device_bytes peak_device_bytes host_bytes peak_host_bytes disk_bytes peak_disk_bytes
            to_device_bytes to_host_bytes to_disk_bytes from_disk_bytes decompressed_bytes
            compressed_bytes compressed_size_bytes spilled_compressed_bytes
            spilled_compressed_size_bytes pageable_bytes waiting_threads
            to_device_time to_host_time to_disk_time from_disk_time
        );
        Ok((figures, stats.to_string()))
    }

    fn allocate(
        &self,
        py: Python<'_>,
        len: usize,
        values: (usize, bool),
        is_zeroed: bool,
    ) -> Result<Buffer> {
        self.with(py, |manager, stream| {
            manager.check_room(len)?;
            let buffer = match is_zeroed {
                true => Column::<u8>::zeros(manager, stream, len)?.into(),
                false => ByteBuffer::uninit(manager, stream, len)?,
            };
            Ok(Buffer::of_values(buffer, values))
        })
    }

    fn upload(
        &self,
        py: Python<'_>,
        source: usize,
        len: usize,
        values: (usize, bool),
    ) -> Result<Buffer> {
        self.with(py, |manager, stream| {
            manager.check_room(len)?;
            // SAFETY: the caller keeps these bytes.
            let bytes = unsafe { slice::from_raw_parts(source as *const u8, len) };
            let buffer = ByteBuffer::from_slices(manager, stream, &[bytes])?.remove(0);
            Ok(Buffer::of_values(buffer, values))
        })
    }

    fn map_file(
        &self,
        py: Python<'_>,
        path: PathBuf,
        offset: u64,
        len: usize,
        values: (usize, bool),
    ) -> Result<Buffer> {
        self.with(py, |manager, stream| {
            Ok(Buffer::of_values(
                ByteBuffer::from_file(manager, stream, path, offset, len)?,
                values,
            ))
        })
    }

    /// Pins each use, which is a buffer, a start, a length and an intent, and calls `body` with the pins.
    fn call<'py>(
        &self,
        site: &Site,
        stream: &Stream,
        uses: Vec<(Bound<'py, Buffer>, usize, usize, usize)>,
        body: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, PyAny>> {
        self.pins.manager.check_room(0)?;
        let uses = uses.iter().map(|(buffer, start, len, intent)| {
            let (storage, bytes) = (buffer.get().0.clone(), *start..start + len);
            let intent = storage.intent(&bytes, INTENTS[*intent]);
            (storage, bytes, intent)
        });
        self.pins.call((site, stream), &Vec::from_iter(uses), body, self.hooks.bind(body.py()))
    }

    /// Declares the buffers, starts and lengths of each coming call, until the result is dropped.
    fn declare(
        &self,
        py: Python<'_>,
        calls: Vec<Vec<(Py<Buffer>, usize, usize)>>,
    ) -> Result<Declaration> {
        self.with(py, |manager, _| {
            let mut plan = Plan::new();
            for uses in &calls {
                let slices =
                    uses.iter().map(|(buffer, start, len)| buffer.get().slice(*start, *len));
                plan.launch(Vec::from_iter(&Vec::from_iter(slices)))?;
            }
            Ok(Declaration { _plan: Detached::new(manager.declare(&plan)?) })
        })
    }
}

#[pyclass(frozen, module = "cuda_prefetch._native")]
pub struct Declaration {
    _plan: Detached<prefetch_core::Declaration>,
}
