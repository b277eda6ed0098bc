//! Batches whose columns are wherever they were decoded, and how much was decoded where.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::{ArrayRef, RecordBatch};

use crate::DeviceArray;

/// What [`Scan::map_decoded`](super::Scan::map_decoded) gives its step.
#[derive(Debug)]
#[non_exhaustive]
pub struct DecodedBatch {
    /// The length of each column.
    pub rows: usize,
    /// In the order of the scan's schema.
    pub columns: Vec<DecodedArray>,
}

/// A column of a batch. The same column may be on the host in one batch, and not in the next.
#[derive(Debug)]
pub enum DecodedArray {
    /// The CPU decoded it.
    OnHost(ArrayRef),
    /// The GPU decoded it. It has no offset at any level, its children have only its own rows, and
    /// it holds no dictionary, union, run or list other than a plain or large one, or a map. A null
    /// list has no items, and a field that has a validity is null wherever its struct is.
    OnDevice(DeviceArray),
}

impl From<RecordBatch> for DecodedBatch {
    fn from(batch: RecordBatch) -> Self {
        let (_, columns, rows) = batch.into_parts();
        Self { rows, columns: columns.into_iter().map(DecodedArray::OnHost).collect() }
    }
}

/// The bytes of Arrow's arrays that each side has made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodedBytes {
    /// By the GPU, whichever side decompressed their pages.
    pub gpu: u64,
    /// By the CPU, Arrow IPC included.
    pub cpu: u64,
}

impl std::ops::Add for DecodedBytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { gpu: self.gpu + other.gpu, cpu: self.cpu + other.cpu }
    }
}

#[derive(Debug, Default)]
pub(super) struct Counters {
    gpu: AtomicU64,
    cpu: AtomicU64,
}

impl Counters {
    pub fn add(&self, gpu: usize, cpu: usize) {
        self.gpu.fetch_add(gpu as u64, Relaxed);
        self.cpu.fetch_add(cpu as u64, Relaxed);
    }

    pub fn read(&self) -> DecodedBytes {
        DecodedBytes { gpu: self.gpu.load(Relaxed), cpu: self.cpu.load(Relaxed) }
    }
}
