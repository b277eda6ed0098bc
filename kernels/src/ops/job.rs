//! What the steps of one operation share: the kernels, the stream, and their parts of the budget.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::AnyBitPattern;
use cudarc::driver::{CudaContext, CudaStream, ValidAsZeroBits};
use prefetch_core::{Column, DeviceVec, Element, Key, Manager};

use crate::Result;
use crate::scan::ScanKernel;

/// A probe counts its hits in 24 bits.
const MOST_BATCH_ROWS: usize = 1 << 23;
/// Under an absurd budget, failing at the first launch beats making a batch of every row.
const LEAST_BATCH_ROWS: usize = 32;
/// A table numbers its slots, two for each row, in 32 bits.
const MOST_TABLE_ROWS: usize = 1 << 30;

macro_rules! kernels {
    ($($file:literal: $($kernel:ident)+;)+) => {
        #[derive(Debug)]
        pub(super) struct Kernels {
            $($(pub(super) $kernel: ScanKernel,)+)+
        }

        impl Kernels {
            pub(super) fn load(context: &Arc<CudaContext>) -> Result<Self> {
                $(
                    let ptx = include_str!(concat!("../../ptx/ops/", $file, ".ptx"));
                    let names = [$(stringify!($kernel)),+];
                    let [$($kernel),+] = ScanKernel::load_all(context, ptx, names, 4)?;
                )+
                Ok(Self { $($($kernel,)+)+ })
            }
        }
    };
}

kernels! {
    "filter": mask_between mask_and filter_count filter_copy;
    "record": record_pack record_unpack record_copy record_partition gather_fetch;
    "join": join_insert join_reserve join_list join_probe join_expand;
    "group": group_merge;
}

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub(super) manager: &'a Manager,
    /// Read once, so that its sizes agree even if another thread changes the budget.
    pub(super) budget: usize,
    pub(super) kernels: &'a Kernels,
    pub(super) stream: &'a Arc<CudaStream>,
    /// What its prefetches answer to, also at the launch sites that operations share.
    pub(super) key: Key,
}

impl Job<'_> {
    /// The size of what streams past in one step. The host waits once for each batch, so it is several
    /// chunks; but it takes room from resident data, and a launch may need three beside a table.
    pub(super) fn batch_bytes(self) -> usize {
        1 << (self.budget / 48).max(4 << 20).min(self.budget / 8).max(1).ilog2()
    }

    pub(super) fn batch_rows(self, row_bytes: usize) -> usize {
        (self.batch_bytes() / row_bytes.max(1)).clamp(LEAST_BATCH_ROWS, MOST_BATCH_ROWS)
    }

    /// The most that is kept resident for random access: a hash table, or part of a gather's
    /// source.
    pub(super) fn resident_bytes(self) -> usize {
        (self.budget / 2).saturating_sub(self.batch_bytes())
    }

    pub(super) fn table_rows(self, row_bytes: usize) -> usize {
        (self.resident_bytes() / row_bytes).clamp(LEAST_BATCH_ROWS, MOST_TABLE_ROWS)
    }

    pub(super) fn uninit<T: Element + AnyBitPattern>(self, len: usize) -> Result<Column<T>> {
        Ok(DeviceVec::uninit(self.manager, self.stream, len)?.into())
    }

    pub(super) fn zeros<T: Element + ValidAsZeroBits>(self, len: usize) -> Result<Column<T>> {
        Ok(Column::zeros(self.manager, self.stream, len)?)
    }

    /// Keeps scratch space resident until it is dropped. The planner has no history of a new
    /// column, and would take a pause in its use for its end.
    pub(super) fn keep<T: Element>(self, scratch: Column<T>) -> Result<Column<T>> {
        self.manager.keep_resident(&scratch)?;
        Ok(scratch)
    }

    pub(super) fn upload<T: Element>(self, values: &[T]) -> Result<Column<T>> {
        Ok(Column::from_slice(self.manager, self.stream, values)?)
    }
}

/// Cuts `rows` into ranges of at most `most`.
pub(super) fn cut(rows: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let end = rows.end;
    rows.step_by(most).map(move |start| start..end.min(start + most))
}

/// Turns counts into where each one starts, and returns their total.
pub(super) fn counts_to_starts<'a>(
    counts: impl IntoIterator<Item = &'a mut u32>,
    from: u32,
) -> u32 {
    counts.into_iter().fold(from, |start, count| start + std::mem::replace(count, start))
}
