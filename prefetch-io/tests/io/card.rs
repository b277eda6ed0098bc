//! A manager on a simulated card.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use cudarc::driver::CudaStream;
use prefetch_core::{Manager, Memory};
use prefetch_io::{DeviceArray, DeviceBatch};
use prefetch_sim::Simulator;

pub struct Card {
    pub manager: Manager,
    pub stream: Arc<CudaStream>,
    pub simulator: Simulator,
}

impl Card {
    pub fn with_budget(budget: usize) -> Self {
        Self::new(Memory::Spill, budget)
    }

    pub fn new(memory: Memory, budget: usize) -> Self {
        let simulator = Simulator::new().unwrap();
        let context = simulator.context();
        let manager = Manager::builder(&context).memory(memory).budget(budget).build().unwrap();
        Self { manager, stream: context.new_stream().unwrap(), simulator }
    }

    pub fn array(&self, array: &dyn Array) -> DeviceArray {
        DeviceArray::from_arrow(&self.manager, &self.stream, array).unwrap()
    }

    pub fn upload(&self, batch: &RecordBatch) -> DeviceBatch {
        DeviceBatch::from_arrow(&self.manager, &self.stream, batch).unwrap()
    }
}

impl Drop for Card {
    /// A fault fails the test even if the answer was right.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.simulator.check().unwrap();
        }
    }
}
