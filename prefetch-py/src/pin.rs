//! Holds bytes on the device for a call, and after it for as long as any array that was made of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use cudarc::driver::{CudaStream, DevicePtr, DeviceSlice};
use parking_lot::Mutex;
use prefetch_core::Bytes;
use prefetch_core::buffer::{self, ByteGuard, Intent};
use prefetch_core::resource::{follow_all_streams, wait_until_idle};
use prefetch_sim::Simulator;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};

use crate::buffer::Storage;
use crate::dlpack;
use crate::error::{OutOfMemoryError, Result, waiting_until};
use crate::stream::{Stream, precede};

/// The most lines that an error names.
const NAMED: usize = 5;
/// How long a call waits for another thread's room before it suspects that thread's garbage.
const FIRST_WAIT: Duration = Duration::from_secs(1);

thread_local! {
    /// The stream of each call that this thread is in, and whether its kernels use others too.
    static CALLS: RefCell<Vec<(Arc<CudaStream>, bool)>> = const { RefCell::new(Vec::new()) };
}

#[pyclass(frozen, module = "cuda_prefetch._native")]
pub struct Site(buffer::Site);

#[pymethods]
impl Site {
    #[new]
    fn new(name: &str) -> Self {
        Self(buffer::Site::named(name))
    }
}

/// Declares that the calls which this thread is in also use their arrays on the stream `handle`.
/// Returns false if it is in none.
#[pyfunction]
pub fn record_stream(py: Python<'_>, handle: usize) -> Result<bool> {
    py.detach(|| {
        CALLS.with_borrow_mut(|calls| {
            for (stream, has_others) in calls.iter_mut() {
                *has_others = true;
                precede(stream, handle)?;
            }
            Ok(!calls.is_empty())
        })
    })
}

pub type Use = (Arc<Storage>, Range<usize>, Intent);

/// The pins of one manager.
pub struct Pins {
    pub manager: prefetch_core::Manager,
    simulator: Option<Simulator>,
    /// Its events stand for all streams, so that none of the user's has to wait for the others.
    releases: Arc<CudaStream>,
    /// Each pin that has outlived its call: the line that made it, and its bytes.
    escaped: Mutex<BTreeMap<u64, (String, usize)>>,
    escapes: AtomicU64,
}

impl Pins {
    pub fn new(manager: prefetch_core::Manager, simulator: Option<Simulator>) -> Result<Self> {
        let (releases, (escaped, escapes)) = (manager.context().new_stream()?, Default::default());
        Ok(Self { manager, simulator, releases, escaped, escapes })
    }

    /// Calls `body` with a [`Pin`] for each use. `hooks` has the Python half's `caller` and `reclaim`.
    pub fn call<'py>(
        self: &Arc<Self>,
        (site, stream): (&Site, &Stream),
        uses: &[Use],
        body: &Bound<'py, PyAny>,
        hooks: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, site) = (body.py(), site.0);
        let _range = site.range();
        let (hold, deadline) = (|| self.hold(site, stream, uses), Instant::now() + FIRST_WAIT);
        let held = (py.detach(|| waiting_until(deadline, hold)))
            .or_else(|error| self.hold_again(error.into(), hold, deadline, hooks))?;

        CALLS.with_borrow_mut(|calls| calls.push((stream.kept.clone(), stream.visitor.is_some())));
        let pins = PyList::new(py, held.iter().map(|held| Pin(Some(held.clone()))));
        let outcome = pins.and_then(|pins| body.call1((pins,)));
        let has_others = CALLS.with_borrow_mut(Vec::pop).is_none_or(|call| call.1);

        let escaped: Vec<_> = held.iter().filter(|held| Arc::strong_count(held) > 1).collect();
        let noted = if escaped.is_empty() { Ok(()) } else { self.note(site, &escaped, hooks) };
        let ended = py.detach(|| {
            let looked = site.look_ahead(&self.manager);
            for held in held.into_iter().filter_map(Arc::into_inner) {
                held.end_with_call(has_others);
            }
            looked?;
            // What stands in for a kernel on the simulator follows no stream.
            if self.simulator.is_some() && !self.escaped.lock().is_empty() {
                wait_until_idle(self.manager.context())?;
            }
            Result::Ok(())
        });
        let value = outcome?;
        noted?;
        ended.map(|()| value)
    }

    fn hold(
        self: &Arc<Self>,
        site: buffer::Site,
        stream: &Stream,
        uses: &[Use],
    ) -> Result<Vec<Arc<Held>>> {
        // SAFETY: any bits will do for an array's values.
        let guards = unsafe { site.hold(uses, &stream.kept) }?.into_iter().zip(uses);
        let guards = guards.map(|(guard, (storage, bytes, _))| {
            storage.add_pin(bytes);
            let address = guard.device_ptr(&stream.kept).0;
            Arc::new(Held {
                guard,
                of: (storage.clone(), bytes.clone()),
                address,
                host_address: self.simulator.as_ref().and_then(|it| it.host_address(address)),
                is_on_one_stream: false,
                escape: OnceLock::new(),
                pins: self.clone(),
            })
        });
        let held = guards.collect();
        if let Some(visitor) = stream.visitor {
            precede(&stream.kept, visitor)?;
        }
        if self.simulator.is_some() {
            stream.kept.synchronize()?;
        }
        Ok(held)
    }

    /// Garbage, or another allocator's cache, may have been all that was in the way.
    #[cold]
    fn hold_again(
        &self,
        error: PyErr,
        hold: impl FnOnce() -> Result<Vec<Arc<Held>>> + Send,
        deadline: Instant,
        hooks: &Bound<'_, PyAny>,
    ) -> Result<Vec<Arc<Held>>> {
        let py = hooks.py();
        if !error.is_instance_of::<OutOfMemoryError>(py) {
            return Err(error.into());
        }
        let (before, was_cut_short) = (self.escaped.lock().len(), Instant::now() >= deadline);
        let has_freed = hooks.call_method0("reclaim")?.is_truthy()?;
        let outcome = match was_cut_short || has_freed || self.escaped.lock().len() < before {
            true => py.detach(hold).map_err(PyErr::from),
            false => Err(error),
        };
        Ok(outcome.map_err(|error| match self.describe_escaped() {
            Some(lines) if error.is_instance_of::<OutOfMemoryError>(py) => {
                OutOfMemoryError::new_err(format!("{}.\n{lines}", error.value(py)))
            }
            _ => error,
        })?)
    }

    #[cold]
    fn note(
        &self,
        site: buffer::Site,
        escaped: &[&Arc<Held>],
        hooks: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let line = format!("`{}` at {}", site.name(), hooks.call_method0("caller")?);
        for held in escaped {
            let number = *held.escape.get_or_init(|| self.escapes.fetch_add(1, Relaxed));
            self.escaped.lock().insert(number, (line.clone(), held.guard.len()));
        }
        Ok(())
    }

    fn describe_escaped(&self) -> Option<String> {
        let mut totals = BTreeMap::<String, usize>::new();
        for (line, bytes) in self.escaped.lock().values() {
            *totals.entry(line.clone()).or_default() += bytes;
        }
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|&(_, bytes)| usize::MAX - bytes);
        let lines = totals.iter().take(NAMED);
        let lines: String =
            lines.map(|(line, bytes)| format!("\n  {} from {line}", Bytes(*bytes))).collect();
        (!totals.is_empty()).then(|| {
            format!("These arrays are still alive, and so pinned; delete or copy them:{lines}")
        })
    }
}

/// Dropping it never needs the GIL, and waits for no kernel.
struct Held {
    guard: ByteGuard<Arc<Storage>>,
    of: (Arc<Storage>, Range<usize>),
    address: u64,
    host_address: Option<u64>,
    /// Whether all of its kernels are known to be on the guard's stream.
    is_on_one_stream: bool,
    /// Its key among the escaped pins.
    escape: OnceLock<u64>,
    pins: Arc<Pins>,
}

impl Held {
    fn end_with_call(mut self, has_other_streams: bool) {
        self.is_on_one_stream = !has_other_streams && self.escape.get().is_none();
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let Pins { manager, releases, escaped, .. } = &*self.pins;
        let is_forked = manager.check_room(0).is_err();
        if is_forked {
            return;
        }
        self.of.0.remove_pin(&self.of.1);
        if self.is_on_one_stream {
            return;
        }
        if let Some(number) = self.escape.get() {
            escaped.lock().remove(number);
        }
        // Its memory is not given up before the event that this records when it is dropped.
        let _use = self.guard.device_ptr(releases);
        manager.context().record_err(follow_all_streams(releases));
    }
}

/// A share in a pin. Each DLPack tensor that is made of it has another.
#[pyclass(frozen, module = "cuda_prefetch._native")]
pub struct Pin(Option<Arc<Held>>);

impl Pin {
    fn held(&self) -> &Arc<Held> {
        self.0.as_ref().expect("it is taken only when this is dropped")
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Some(held) = self.0.take().and_then(Arc::into_inner) {
            Python::try_attach(|py| py.detach(|| drop(held)));
        }
    }
}

#[pymethods]
impl Pin {
    #[getter]
    fn address(&self) -> u64 {
        self.held().address
    }

    /// On the simulator, where the host reaches the same memory.
    #[getter]
    fn host_address(&self) -> Option<u64> {
        self.held().host_address
    }

    /// Makes the stream `handle` wait for the data's arrival.
    fn precede(&self, py: Python<'_>, handle: usize) -> Result<()> {
        let held = self.held();
        held.pins.manager.check_room(0)?;
        let stream = held.guard.stream();
        let is_own = stream.cu_stream().addr() == handle;
        if is_own { Ok(()) } else { py.detach(|| precede(stream, handle)) }
    }

    /// A capsule of a row-major tensor, which on the simulator is in host memory.
    fn to_dlpack<'py>(
        &self,
        py: Python<'py>,
        shape: Vec<i64>,
        element: (u8, u8),
        is_versioned: bool,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let held = self.held();
        let gpu = held.pins.simulator.is_none().then(|| held.pins.manager.context().ordinal());
        let address = held.host_address.unwrap_or(held.address);
        let tensor = dlpack::Tensor { address, gpu, shape, element, owner: Box::new(held.clone()) };
        tensor.into_capsule(py, is_versioned)
    }
}
