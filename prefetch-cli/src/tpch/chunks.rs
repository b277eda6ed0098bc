//! Gathers batches of any length into chunks of one length.

use std::sync::Arc;

use arrow_array::{Array, ArrowPrimitiveType, PrimitiveArray};
use cudarc::driver::CudaStream;
use prefetch_core::{Boolean, ChunkedColumn, Column, Element, Manager, Result, Table};
use prefetch_kernels::tpch::column;

/// Where chunks go, and how long they are.
#[derive(Clone, Copy)]
pub(super) struct Destination<'a> {
    pub(super) manager: &'a Manager,
    pub(super) stream: &'a Arc<CudaStream>,
    pub(super) chunk_rows: usize,
}

/// Builds one column, holding at most one chunk of it in pageable memory.
pub(super) struct ChunkBuilder<'a, T: Element> {
    to: Destination<'a>,
    name: &'static str,
    chunks: ChunkedColumn<T>,
    pending: Vec<T>,
    /// Absent until the first NULL, so that a column without any costs nothing.
    validity: Option<Validity>,
}

struct Validity {
    chunks: ChunkedColumn<Boolean>,
    pending: Vec<bool>,
}

impl<'a, T: Element> ChunkBuilder<'a, T> {
    pub(super) fn new(to: Destination<'a>, name: &'static str) -> Self {
        Self { to, name, chunks: ChunkedColumn::new(), pending: Vec::new(), validity: None }
    }

    pub(super) fn append<A: ArrowPrimitiveType>(
        &mut self,
        array: &PrimitiveArray<A>,
        to_device_type: impl Fn(A::Native) -> T,
    ) -> Result<()> {
        if array.null_count() > 0 && self.validity.is_none() {
            self.validity = Some(self.all_valid_so_far()?);
        }
        let mut start = 0;
        while start < array.len() {
            let end = array.len().min(start + self.to.chunk_rows - self.pending.len());
            self.pending.extend(array.values()[start..end].iter().copied().map(&to_device_type));
            if let Some(validity) = &mut self.validity {
                validity.pending.extend((start..end).map(|row| array.is_valid(row)));
            }
            if self.pending.len() == self.to.chunk_rows {
                self.flush()?;
            }
            start = end;
        }
        Ok(())
    }

    pub(super) fn finish(mut self, table: &mut Table) -> Result<()> {
        if !self.pending.is_empty() {
            self.flush()?;
        }
        table.insert(self.name, self.chunks)?;
        if let Some(validity) = self.validity {
            table.insert(&column::validity(self.name), validity.chunks)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let Destination { manager, stream, .. } = self.to;
        self.chunks.push(Column::from_slice(manager, stream, &self.pending)?);
        self.pending.clear();
        if let Some(validity) = &mut self.validity {
            validity.chunks.push(Column::<Boolean>::from_values(
                manager,
                stream,
                &validity.pending,
            )?);
            validity.pending.clear();
        }
        Ok(())
    }

    fn all_valid_so_far(&self) -> Result<Validity> {
        let Destination { manager, stream, chunk_rows } = self.to;
        let ones = vec![u8::MAX; chunk_rows.div_ceil(8)];
        let mut chunks = ChunkedColumn::new();
        for _ in self.chunks.chunks() {
            chunks.push(Column::<Boolean>::from_bits(manager, stream, &ones, chunk_rows)?);
        }
        Ok(Validity { chunks, pending: vec![true; self.pending.len()] })
    }
}
