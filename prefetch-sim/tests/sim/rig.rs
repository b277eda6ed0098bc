//! A device with two kernels, and the raw calls that cudarc has no safe form for.
//!
//! Addresses are plain integers, so cudarc adds no waits of its own. The simulator checks each one,
//! which is why these functions can be safe.

use std::ffi::CStr;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaStream, DriverError, LaunchConfig, PushKernelArg, result, sys,
};
use cudarc::nvrtc::Ptx;
use prefetch_sim::{FaultKind, Grid, Simulator, SimulatorBuilder};

pub const MIB: usize = 1 << 20;

pub fn page() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// One of the driver's exports, found as a library finds it.
pub fn export(name: &CStr) -> *mut libc::c_void {
    // SAFETY: both names are C strings.
    unsafe { libc::dlsym(libc::dlopen(c"libcuda.so".as_ptr(), libc::RTLD_NOW), name.as_ptr()) }
}

/// A rig for each of several seeds.
pub fn rigs() -> impl Iterator<Item = Rig> {
    (0..32).map(|seed| Rig::with(Simulator::builder().seed(seed)))
}

pub struct Rig {
    pub sim: Simulator,
    pub ctx: Arc<CudaContext>,
    pub a: Arc<CudaStream>,
    pub b: Arc<CudaStream>,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Simulator::builder())
    }

    pub fn with(builder: SimulatorBuilder) -> Self {
        let sim = builder.build().unwrap();
        sim.register("fill", |_: Grid, (to, byte, n): (*mut u8, u8, usize)| {
            // SAFETY: the simulator traps any access outside an allocation.
            (0..n).for_each(|i| unsafe { to.add(i).write_volatile(byte) });
        });
        sim.register("scan", |_: Grid, (from, n): (*const u8, usize)| {
            // SAFETY: as above.
            (0..n).step_by(64).for_each(|i| _ = unsafe { from.add(i).read_volatile() });
        });
        let ctx = sim.context();
        let (a, b) = (ctx.new_stream().unwrap(), ctx.new_stream().unwrap());
        Self { sim, ctx, a, b }
    }

    pub fn function(&self, name: &str) -> CudaFunction {
        self.ctx.load_module(Ptx::from_src("")).unwrap().load_function(name).unwrap()
    }

    /// Launches a kernel that writes `bytes` bytes.
    pub fn fill(&self, stream: &CudaStream, address: u64, byte: u8, bytes: usize) {
        let (fill, config) = (self.function("fill"), LaunchConfig::for_num_elems(1));
        // SAFETY: the arguments match the parameters.
        unsafe { stream.launch_builder(&fill).arg(&address).arg(&byte).arg(&bytes).launch(config) }
            .unwrap();
    }

    /// Launches a kernel that reads `bytes` bytes.
    pub fn scan(&self, stream: &CudaStream, address: u64, bytes: usize) {
        let (scan, config) = (self.function("scan"), LaunchConfig::for_num_elems(1));
        // SAFETY: the arguments match the parameters.
        unsafe { stream.launch_builder(&scan).arg(&address).arg(&bytes).launch(config) }.unwrap();
    }

    pub fn device(&self, bytes: usize) -> u64 {
        self.ctx.bind_to_thread().unwrap();
        // SAFETY: a context is current.
        unsafe { result::malloc_sync(bytes) }.unwrap()
    }

    pub fn pinned(&self, bytes: usize) -> *mut u8 {
        self.ctx.bind_to_thread().unwrap();
        // SAFETY: a context is current.
        unsafe { result::malloc_host(bytes, 0) }.unwrap().cast()
    }

    pub fn try_managed(&self, bytes: usize) -> Result<u64, DriverError> {
        assert!(
            !export(c"prefetchSimVersion").is_null(),
            "managed memory is only for the simulator"
        );
        assert_eq!(self.ctx.name().unwrap(), "simulator");
        self.ctx.bind_to_thread()?;
        // SAFETY: a context is current.
        unsafe { result::malloc_managed(bytes, sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL) }
    }

    pub fn managed(&self, bytes: usize) -> u64 {
        self.try_managed(bytes).unwrap()
    }

    /// Prefetches on stream `a`. cudarc binds different forms of this call in different versions.
    pub fn prefetch(&self, address: u64, bytes: usize, to_device: bool) -> Result<(), DriverError> {
        type Prefetch = unsafe extern "C" fn(u64, usize, i32, sys::CUstream) -> sys::CUresult;
        let device = if to_device { self.ctx.cu_device() } else { -1 };
        // SAFETY: this is the export's signature.
        unsafe {
            let prefetch: Prefetch = std::mem::transmute(export(c"cuMemPrefetchAsync"));
            prefetch(address, bytes, device, self.a.cu_stream()).result()
        }
    }

    pub fn read(&self, stream: &CudaStream, address: u64, bytes: usize) -> Vec<u8> {
        let mut host = vec![0; bytes];
        // SAFETY: a copy to pageable memory has ended when the call returns.
        unsafe { result::memcpy_dtoh_async(&mut host, address, stream.cu_stream()) }.unwrap();
        host
    }

    pub fn upload(&self, stream: &CudaStream, to: u64, from: *const u8, bytes: usize) {
        // SAFETY: each test passes at least `bytes` bytes.
        unsafe { sys::cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, stream.cu_stream()) }
            .result()
            .unwrap();
    }

    pub fn free_async(&self, stream: &CudaStream, address: u64) -> Result<(), DriverError> {
        // SAFETY: the simulator checks the address.
        unsafe { result::free_async(address, stream.cu_stream()) }
    }

    /// Runs all work, and returns the message of a first fault that must be of this kind.
    #[track_caller]
    pub fn fault(&self, kind: FaultKind) -> String {
        let fault = self.sim.check().expect_err("the simulator found no fault");
        assert_eq!(fault.kind, kind, "{fault}");
        fault.to_string()
    }
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "`{part}` is missing from: {message}");
    }
}
