//! One chunk of a result, while kernels write it: the host's half of `Output` in `column.cuh`.

use prefetch_core::{Boolean, Column};

use super::MaybeNull;
use super::job::Job;
use crate::Result;

/// Kernels write bitmaps as 32-bit words, which is what a warp votes and an atomic takes.
pub(super) fn words_for(bits: usize) -> usize {
    bits.div_ceil(32)
}

pub(super) fn into_bitmap(words: Column<u32>, bits: usize) -> Result<Column<Boolean>> {
    Ok(words.into_bytes().into_bits(bits)?)
}

pub(super) struct Output<F: MaybeNull> {
    pub(super) values: Column<F::Scalar>,
    pub(super) validity: Option<Column<u32>>,
}

impl<F: MaybeNull> Output<F> {
    pub(super) fn new(job: Job<'_>, rows: usize) -> Result<Self> {
        let validity = F::NULLABLE.then(|| job.zeros(words_for(rows))).transpose()?;
        Ok(Self { values: job.uninit(rows)?, validity })
    }

    pub(super) fn finish(self) -> Result<Column<F>> {
        let validity = self.validity.map(|words| into_bitmap(words, self.values.len()));
        Ok(F::join(self.values, validity.transpose()?)?)
    }
}
