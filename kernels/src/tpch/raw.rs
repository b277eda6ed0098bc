//! Q1's kernel with no manager under it, for the benchmark's peers. Not part of the API.

use super::Q1Row;
use super::q1::{SUMS_PER_GROUP, read_rows};
use crate::Result;
use crate::sum::Sum;

pub const Q1_PTX: &str = super::q1::PTX;
pub const COPIES: u32 = crate::scan::COPIES;

pub fn q1_totals_bytes(groups: usize) -> usize {
    groups * SUMS_PER_GROUP * size_of::<Sum>()
}

pub fn q1_rows(totals: &[u8]) -> Result<Vec<Q1Row>> {
    let sums = totals.chunks_exact(size_of::<Sum>()).map(bytemuck::pod_read_unaligned);
    read_rows(&sums.collect::<Vec<_>>(), 0..totals.len() / q1_totals_bytes(1))
}
