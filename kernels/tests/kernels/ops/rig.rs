//! Seeded cases: a budget, and columns that are each chunked in their own way.

use std::fmt::Debug;
use std::ops::Deref;

use fastrand::Rng;
use prefetch_core::{ChunkedColumn, Column, DataType, FromValues};
use prefetch_kernels::ops::{Ops, Scalar};

use crate::device::TestDevice;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// A type whose nullable columns can be made and compared.
pub trait Checked: Scalar<Value: Default + PartialEq + Debug> + FromValues {}

impl<T: Scalar<Value: Default + PartialEq + Debug> + FromValues> Checked for T {}

pub struct Rig {
    device: TestDevice,
    pub ops: Ops,
    pub rng: Rng,
}

impl Rig {
    pub fn new(budget: usize, seed: u64) -> Self {
        let device = TestDevice::with_budget(budget);
        Self { ops: Ops::new(&device.manager).unwrap(), device, rng: Rng::with_seed(seed) }
    }

    /// Cases that alternate between a budget that some thousands of rows outgrow, and ample room.
    pub fn cases(count: u64) -> impl Iterator<Item = Self> {
        // compute-sanitizer takes milliseconds for each launch.
        let most = std::env::var("PREFETCH_TEST_CASES").map_or(count, |most| most.parse().unwrap());
        (0..count.min(most)).map(|seed| {
            println!("seed {seed}");
            Self::new(if seed % 2 == 0 { 64 * KIB } else { 16 * MIB }, seed)
        })
    }

    /// Mostly up to `most`, but also none, one, or about a warp's worth.
    pub fn rows(&mut self, most: usize) -> usize {
        match self.rng.u8(..8) {
            0 => self.rng.usize(..2),
            1 => self.rng.usize(31..=33),
            _ => self.rng.usize(most / 2..most),
        }
    }

    /// Values of which none, some or most are NULL.
    pub fn nullable<T>(&mut self, rows: usize, value: impl Fn(&mut Rng) -> T) -> Vec<Option<T>> {
        let (tenths, rng) = (self.rng.choice([0, 1, 9]).unwrap(), &mut self.rng);
        (0..rows).map(|_| (rng.u8(..10) >= tenths).then(|| value(rng))).collect()
    }

    /// A column with chunks of random lengths, among them an empty one.
    pub fn column<T: FromValues>(&mut self, mut values: &[T::Value]) -> ChunkedColumn<T> {
        let (mut column, most) = (ChunkedColumn::new(), values.len());
        let mut rows = 0;
        loop {
            let chunk = values.split_off(..rows.min(values.len())).unwrap();
            column.push(Column::from_values(&self.manager, &self.stream, chunk).unwrap());
            if values.is_empty() {
                return column;
            }
            rows = self.rng.usize(1..=most);
        }
    }

    /// A column with the chunks that suit the budget.
    pub fn chunked<T: FromValues>(&self, values: &[T::Value]) -> ChunkedColumn<T> {
        ChunkedColumn::from_values(&self.manager, &self.stream, values.iter().cloned()).unwrap()
    }

    pub fn read<T: DataType>(&self, column: &ChunkedColumn<T>) -> Vec<T::Value> {
        column.to_vec(&self.stream).unwrap()
    }

    /// What `operation` returns, and the bytes that it moves to the device and to the host.
    pub fn moving<R>(&self, operation: impl FnOnce() -> R) -> (R, usize, usize) {
        let (before, result, after) = (self.manager.stats(), operation(), self.manager.stats());
        let loaded = after.to_device_bytes - before.to_device_bytes;
        let written = after.to_host_bytes - before.to_host_bytes;
        println!("{loaded} bytes to the device, {written} to the host");
        (result, loaded as usize, written as usize)
    }
}

impl Deref for Rig {
    type Target = TestDevice;

    fn deref(&self) -> &TestDevice {
        &self.device
    }
}

/// Unlike `assert_eq!`, it does not print every row.
#[track_caller]
pub fn assert_same<T: PartialEq + Debug>(actual: &[T], expected: &[T]) {
    for (row, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert_eq!(actual, expected, "at row {row}");
    }
    assert_eq!(actual.len(), expected.len());
}
