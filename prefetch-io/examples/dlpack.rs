//! A shared library that gives a column to Python through DLPack. `dlpack.py` loads it.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream};
use prefetch_core::{Column, Device, Manager, Memory};
use prefetch_io::Result;
use prefetch_io::export::Tensor;

const BUDGET: usize = 64 << 20;

/// A column that counts up from 0, on GPU 0.
#[derive(Debug)]
pub struct Counting {
    column: Arc<Column<i64>>,
    stream: Arc<CudaStream>,
    /// Where its last export was.
    address: u64,
}

impl Counting {
    fn new(len: i64) -> Result<Self> {
        Device::probe()?;
        let context = CudaContext::new(0)?;
        let manager = Manager::builder(&context).memory(Memory::Spill).budget(BUDGET).build()?;
        let stream = context.new_stream()?;
        let column = Column::from_slice(&manager, &stream, &Vec::from_iter(0..len))?;
        Ok(Self { column: Arc::new(column), stream, address: 0 })
    }

    fn export(&mut self, is_versioned: bool) -> Result<*mut c_void> {
        let tensor = Tensor::from_column(self.column.clone(), &self.stream)?;
        self.address = tensor.buffer().address();
        Ok(if is_versioned { tensor.into_raw() } else { tensor.into_legacy_raw() })
    }

    fn spill(&self) -> prefetch_core::Result<()> {
        Column::<u8>::zeros(self.column.manager(), &self.stream, BUDGET)?.fill_zero(&self.stream)
    }
}

fn reported<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| eprintln!("{error}")).ok()
}

/// Makes the column, or prints why it cannot and returns null.
#[unsafe(no_mangle)]
pub extern "C" fn counting_new(len: i64) -> Option<Box<Counting>> {
    reported(Counting::new(len)).map(Box::new)
}

/// Exports it, or prints why it cannot and returns null.
#[unsafe(no_mangle)]
pub extern "C" fn counting_export(counting: &mut Counting, is_versioned: bool) -> *mut c_void {
    reported(counting.export(is_versioned)).unwrap_or(ptr::null_mut())
}

/// Its address on the GPU, while it is exported.
#[unsafe(no_mangle)]
pub extern "C" fn counting_address(counting: &Counting) -> u64 {
    counting.address
}

/// Pushes it off the GPU by using the whole budget, and says whether that could be done.
#[unsafe(no_mangle)]
pub extern "C" fn counting_spill(counting: &Counting) -> bool {
    counting.spill().is_ok()
}
