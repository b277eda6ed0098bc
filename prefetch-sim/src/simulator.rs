//! The handle that tests hold.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs};

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUresult;
use parking_lot::Mutex;

use crate::compile::Program;
use crate::gpu::{Gpu, registry};
use crate::kernel::{Kernel, Module};
use crate::options::Options;
use crate::{CompiledKernel, Counters, Error, Fault, Grid, Params, Prefetch, install};

/// One simulated GPU, with its own ordinal, memory, streams, kernels and counters.
///
/// Clones share the device, which lives until they and all of its contexts are dropped.
#[derive(Clone)]
pub struct Simulator {
    gpu: Arc<Mutex<Gpu>>,
    context: Arc<CudaContext>,
}

/// Chooses what kind of device a [`Simulator`] presents.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SimulatorBuilder(Options);

impl SimulatorBuilder {
    /// The device's memory, 16 GiB by default. The host backs only what is in use.
    pub fn capacity(mut self, bytes: usize) -> Self {
        self.0.capacity = bytes;
        self
    }

    /// Chooses among the orders of work and of threads that CUDA allows. The same seed and calls give the same order.
    pub fn seed(mut self, seed: u64) -> Self {
        self.0.seed = seed;
        self
    }

    /// Off, the device can neither prefetch nor oversubscribe managed memory. On by default.
    pub fn concurrent_managed_access(mut self, supported: bool) -> Self {
        self.0.concurrent_managed_access = supported;
        self
    }

    /// On, the device says that it shares its memory with the host. Off by default.
    pub fn integrated(mut self, integrated: bool) -> Self {
        self.0.integrated = integrated;
        self
    }

    /// The CUDA version that the driver reports while this device's context is current. A newer
    /// call on the device is refused, and is a fault. The default is `PREFETCH_SIM_DRIVER`, which
    /// also hides the newer symbols from the whole process, or else 13.0.
    pub fn driver_version(mut self, major: u32, minor: u32) -> Self {
        self.0.driver_version = (major, minor);
        self
    }

    /// Off, a missing wait shows only as a wrong answer, not as a fault. On by default. Turn it off
    /// for closures that share memory between streams through Rust's atomics.
    pub fn detect_races(mut self, detect: bool) -> Self {
        self.0.detect_races = detect;
        self
    }

    /// Off, a kernel may write a column that it was given by `&` or a read guard, as it may on a GPU. On by default,
    /// because other streams are not ordered against such a write.
    pub fn detect_read_only_writes(mut self, detect: bool) -> Self {
        self.0.detect_read_only_writes = detect;
        self
    }

    /// Installs the simulator, and adds this device to it.
    ///
    /// # Errors
    ///
    /// As [`install`], or if the process has no address space left for another device.
    pub fn build(self) -> Result<Simulator, Error> {
        install()?;
        Simulator::attach(registry::add(self.0)?)
    }
}

impl Simulator {
    /// A new device with the default options.
    ///
    /// # Errors
    ///
    /// As [`SimulatorBuilder::build`].
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Starts from the default options.
    pub fn builder() -> SimulatorBuilder {
        SimulatorBuilder::default()
    }

    /// The device of `CudaContext::new(0)`, for code that makes its own context. The whole process
    /// shares it.
    ///
    /// # Errors
    ///
    /// As [`SimulatorBuilder::build`].
    pub fn device_zero() -> Result<Self, Error> {
        install()?;
        Self::attach(registry::zero()?)
    }

    fn attach(gpu: Arc<Mutex<Gpu>>) -> Result<Self, Error> {
        let ordinal = gpu.lock().ordinal;
        let context = CudaContext::new(ordinal)?;
        Ok(Self { gpu, context })
    }

    /// The device's primary context.
    pub fn context(&self) -> Arc<CudaContext> {
        self.context.clone()
    }

    /// Changes the device's memory. Managed pages that no longer fit are evicted; other allocations
    /// stay.
    pub fn set_capacity(&self, bytes: usize) {
        self.gpu.lock().memory.set_capacity(bytes);
    }

    /// Registers a closure as the kernel `name`. It runs once for each launch, with the launch's
    /// arguments as a tuple, and may not call CUDA or the simulator. A panic in it is a fault.
    ///
    /// The tuple must have the types that launches of `name` pass: [only their sizes are checked](crate).
    pub fn register<P: Params>(&self, name: &str, body: impl Fn(Grid, P) + Send + Sync + 'static) {
        self.add(Kernel::from_closure(name, body));
    }

    /// Compiles CUDA source with the host's C++ compiler (`CXX`, or else `c++`), and registers each
    /// of its `__global__` functions. A process compiles each distinct source once.
    ///
    /// # Errors
    ///
    /// If the compiler is missing or rejects the source, or the source has no such function.
    pub fn register_source(&self, cuda_source: &str) -> Result<(), Error> {
        self.add_source(cuda_source, None)
    }

    /// As [`register_source`](Self::register_source), for a file, which may include its neighbours.
    ///
    /// # Errors
    ///
    /// As `register_source`, or if the file cannot be read.
    pub fn register_file(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let unreadable = |source| Error::Read { path: path.to_owned(), source };
        let source = fs::read_to_string(path).map_err(unreadable)?;
        self.add_source(&source, Some(&fs::canonicalize(path).map_err(unreadable)?))
    }

    /// Registers a kernel that a build script compiled. See [`CompiledKernel`].
    pub fn register_compiled(&self, kernel: &'static CompiledKernel) {
        self.add(Kernel::from_compiled(kernel));
    }

    fn add_source(&self, source: &str, path: Option<&Path>) -> Result<(), Error> {
        let program =
            Program { source: source.into(), name: path.map(Path::to_owned), ..Program::default() };
        let kernels = Module::load(&*program.build_once()?)?.kernels();
        if kernels.is_empty() {
            return Err(Error::NoKernels);
        }
        kernels.into_iter().for_each(|kernel| self.add(kernel));
        Ok(())
    }

    fn add(&self, kernel: Kernel) {
        let replaced = self.gpu.lock().kernels.register(kernel);
        // Dropped outside the lock: a closure may own cudarc objects, whose drop calls the driver.
        drop(replaced);
    }

    /// Where the host can reach the device's `address`, for code that stands in for a kernel. It must
    /// first wait for the stream that the kernel would run on. What it does there is not watched.
    pub fn host_address(&self, address: u64) -> Option<u64> {
        let arena = &self.gpu.lock().memory.arena;
        arena.offset(address).map(|offset| arena.open.address(offset))
    }

    /// The totals so far. It runs no queued work.
    pub fn counters(&self) -> Counters {
        self.gpu.lock().memory.counters()
    }

    /// The latest 65,536 ranges of prefetch calls, oldest first.
    pub fn prefetches(&self) -> Vec<Prefetch> {
        self.gpu.lock().prefetches.iter().copied().collect()
    }

    /// When the work that has run ends, by a simple model of an H100. It is not a measurement.
    pub fn modelled_time(&self) -> Duration {
        self.gpu.lock().timeline.end()
    }

    /// The first 256 faults in the work that has run.
    pub fn faults(&self) -> Vec<Fault> {
        self.gpu.lock().log.faults.clone()
    }

    /// What makes its figures misleading, such as a card that is larger than the budget of managed
    /// memory. Each was also written to standard error.
    pub fn warnings(&self) -> Vec<String> {
        self.gpu.lock().log.warnings.clone()
    }

    /// Runs all queued work.
    ///
    /// # Errors
    ///
    /// The device's first fault, if it ever had one.
    pub fn check(&self) -> Result<(), Fault> {
        let mut gpu = self.gpu.lock();
        gpu.finish_all();
        gpu.log.faults.first().cloned().map_or(Ok(()), Err)
    }

    /// As [`check`](Self::check), and also requires that kernels found their managed pages resident.
    ///
    /// # Errors
    ///
    /// As `check`, or the first kernel that faulted pages in since the previous call.
    pub fn check_prefetched(&self) -> Result<(), Fault> {
        self.check()?;
        self.gpu.lock().log.not_prefetched.take().map_or(Ok(()), Err)
    }

    /// Runs `launches` and the work that it queues, and returns its value. Pages that earlier work
    /// faulted in do not count.
    ///
    /// # Panics
    ///
    /// If one of its kernels faults managed pages in: the message names the first such kernel, its
    /// columns, and the bytes of each. Also if [`check`](Self::check) fails.
    #[track_caller]
    pub fn assert_prefetched<T>(&self, launches: impl FnOnce() -> T) -> T {
        // This forgets earlier paging. Any other fault is kept, and comes back below.
        let _ = self.check_prefetched();
        let value = launches();
        if let Err(fault) = self.check_prefetched() {
            panic!("{fault}");
        }
        value
    }

    /// Makes the next `call` on this device, such as `"cuMemHostAlloc"`, do nothing and return
    /// `status`. A version suffix such as `_v2` makes no difference.
    ///
    /// # Panics
    ///
    /// If the simulator has no such call.
    pub fn fail_next(&self, call: &str, status: CUresult) {
        self.fail_nth(call, 1, status);
    }

    /// As [`fail_next`](Self::fail_next), for the `n`th such call from now. The next is 1.
    ///
    /// # Panics
    ///
    /// If the simulator has no such call, or `n` is 0.
    pub fn fail_nth(&self, call: &str, n: u64, status: CUresult) {
        assert!(n > 0, "calls are counted from 1");
        let Some(call) = crate::driver::call_named(call) else {
            panic!("the simulator has no call named `{call}`");
        };
        self.gpu.lock().injections.add(call, n, status);
    }

    /// Withdraws the failures whose turn has not come, and returns how many there were. A test that
    /// walks `n` through a workload has reached its end when one is left.
    pub fn cancel_failures(&self) -> usize {
        self.gpu.lock().injections.cancel()
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Simulator").field("ordinal", &self.context.ordinal()))
            .finish_non_exhaustive()
    }
}
