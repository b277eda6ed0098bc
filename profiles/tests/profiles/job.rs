//! A traced job on the simulator.

use std::borrow::Borrow;
use std::sync::Arc;

use cudarc::driver::{CudaFunction, CudaStream, LaunchConfig};
use cudarc::nvrtc::Ptx;
use prefetch_core::{
    Column, Compression, Declaration, Manager, ManagerBuilder, Memory, Plan, Result, Stats, Switch,
    prefetch,
};
use prefetch_profiles::Report;
use prefetch_sim::{Grid, Simulator};
use tempfile::NamedTempFile;

pub const CHUNK: usize = 1 << 20;
/// The budget, in chunks.
pub const ROOM: usize = 24;

pub struct Job {
    pub manager: Manager,
    pub stream: Arc<CudaStream>,
    pub simulator: Simulator,
    touch: CudaFunction,
}

impl Job {
    /// Runs `work`, and returns the report on its trace, and the manager's own count.
    pub fn run(
        settings: impl FnOnce(ManagerBuilder) -> ManagerBuilder,
        work: impl FnOnce(&Self) -> Result<()>,
    ) -> (Report, Stats) {
        let (trace, simulator) = (NamedTempFile::new().unwrap(), Simulator::new().unwrap());
        simulator.register("touch", |_: Grid, (chunk, len): (*const u8, usize)| {
            for offset in (0..len).step_by(4096) {
                // SAFETY: each launch passes a whole chunk.
                unsafe { chunk.add(offset).read_volatile() };
            }
        });
        let context = simulator.context();
        let builder = Manager::builder(&context).memory(Memory::Spill).switch(Switch::default());
        let builder = builder.budget(ROOM * CHUNK).compression(Compression::Off);
        let manager = settings(builder.trace(trace.path())).build().unwrap();
        let touch = context.load_module(Ptx::from_src("")).unwrap().load_function("touch").unwrap();
        let job = Self { manager, stream: context.new_stream().unwrap(), simulator, touch };
        work(&job).unwrap();
        let stats = job.manager.stats();
        drop(job.manager);
        job.simulator.check().unwrap();
        (Report::open(trace.path()).unwrap(), stats)
    }

    pub fn chunks(&self, name: &str, count: usize) -> Result<Vec<Column<u8>>> {
        self.copies(name, count, &vec![1; CHUNK])
    }

    /// Chunks of any size, which do not compress.
    pub fn random_chunks(&self, name: &str, count: usize, bytes: usize) -> Result<Vec<Column<u8>>> {
        let mut values = vec![0; bytes];
        fastrand::Rng::with_seed(0).fill(&mut values);
        self.copies(name, count, &values)
    }

    pub fn copies(&self, name: &str, count: usize, values: &[u8]) -> Result<Vec<Column<u8>>> {
        let chunk =
            |_| Ok(Column::from_slice(&self.manager, &self.stream, values)?.with_name(name));
        (0..count).map(chunk).collect()
    }

    /// Declares so many passes over `chunks`.
    pub fn plan(&self, chunks: &[impl Borrow<Column<u8>>], passes: usize) -> Result<Declaration> {
        let mut plan = Plan::new();
        for chunk in chunks.iter().map(Borrow::borrow).cycle().take(passes * chunks.len()) {
            plan.launch(chunk)?;
        }
        self.manager.declare(&plan)
    }

    #[prefetch(chunks)]
    pub fn scan(&self, chunks: &[impl Borrow<Column<u8>>], passes: usize) -> Result<()> {
        for chunk in chunks.iter().map(Borrow::borrow).cycle().take(passes * chunks.len()) {
            let (config, len) = (LaunchConfig::for_num_elems(1), chunk.len());
            // SAFETY: the kernel reads one chunk.
            unsafe { self.stream.launch_builder(&self.touch).arg(chunk).arg(&len).launch(config) }?;
        }
        Ok(self.stream.synchronize()?)
    }

    #[prefetch(chunks)]
    pub fn update(&self, chunks: &mut [Column<u8>]) -> Result<()> {
        for chunk in chunks {
            let (config, len) = (LaunchConfig::for_num_elems(1), chunk.len());
            // SAFETY: the kernel reads one chunk.
            unsafe { self.stream.launch_builder(&self.touch).arg(chunk).arg(&len).launch(config) }?;
        }
        Ok(self.stream.synchronize()?)
    }

    /// Six passes over 1.5 times the budget.
    pub fn oversubscribed_scan(&self) -> Result<()> {
        self.scan(&self.chunks("prices", ROOM * 3 / 2)?, 6)
    }
}
