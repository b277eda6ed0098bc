//! The device that the tests run on.

use std::sync::{Arc, OnceLock};

use cudarc::driver::{CudaContext, CudaStream};
use prefetch_core::{Manager, ManagerBuilder, Memory};
use prefetch_sim::Simulator;

pub struct TestDevice {
    pub manager: Manager,
    pub stream: Arc<CudaStream>,
    simulator: Option<Simulator>,
}

impl TestDevice {
    pub fn with_budget(budget: usize) -> Self {
        Self::with(|builder| builder.budget(budget))
    }

    pub fn with(configure: impl FnOnce(ManagerBuilder) -> ManagerBuilder) -> Self {
        let simulator = match std::env::var("PREFETCH_TEST_DEVICE").unwrap_or_default().as_str() {
            "gpu" => None,
            "sim" | "" => Some(Simulator::new().unwrap()),
            other => panic!("PREFETCH_TEST_DEVICE is {other:?}; expected sim or gpu"),
        };
        let context = match &simulator {
            Some(simulator) => {
                prefetch_kernels::register(simulator);
                simulator.context()
            }
            None => {
                // A context that nobody holds is destroyed, and is slow to make again.
                static KEPT: OnceLock<Arc<CudaContext>> = OnceLock::new();
                KEPT.get_or_init(|| CudaContext::new(0).unwrap());
                CudaContext::new(0).unwrap()
            }
        };
        let manager = configure(Manager::builder(&context)).memory(Memory::Spill).build();
        Self { manager: manager.unwrap(), stream: context.new_stream().unwrap(), simulator }
    }
}

impl Drop for TestDevice {
    /// A fault fails the test even if the answer was right.
    fn drop(&mut self) {
        if let Some(simulator) = self.simulator.as_ref().filter(|_| !std::thread::panicking()) {
            simulator.check().unwrap();
        }
    }
}
