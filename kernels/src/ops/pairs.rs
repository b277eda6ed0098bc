//! A join's result, and how it grows.

use prefetch_core::{ChunkedColumn, Column};

use super::MaybeNull;
use super::job::Job;
use super::output::Output;
use crate::Result;

/// A join's result, in no fixed order: row `left[i]` goes with row `right[i]`. Pass them to
/// [`Ops::gather`](super::Ops::gather) for the columns that you need.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pairs<R: MaybeNull = u64> {
    /// Rows of the left side.
    pub left: ChunkedColumn<u64>,
    /// Rows of the right side.
    pub right: ChunkedColumn<R>,
}

/// One chunk of both sides, whose first `len` rows have been written.
pub(super) struct Chunk<R> {
    pub(super) left: Column<u64>,
    pub(super) right: Output<R>,
    pub(super) len: usize,
}

/// Lets batches share a chunk. A selective join would otherwise give a sliver for each, and every
/// later operation would pay a launch for each sliver.
pub(super) struct Collector<R: MaybeNull> {
    pairs: Pairs<R>,
    open: Option<Chunk<R>>,
}

impl<R: MaybeNull<Scalar = u64>> Collector<R> {
    pub(super) fn new() -> Self {
        Self {
            pairs: Pairs { left: ChunkedColumn::new(), right: ChunkedColumn::new() },
            open: None,
        }
    }

    /// A chunk with room for some of `ready` pairs, after which about `likely` more will come.
    pub(super) fn room(
        &mut self,
        job: Job<'_>,
        ready: usize,
        likely: usize,
    ) -> Result<&mut Chunk<R>> {
        if let Some(full) = self.open.take_if(|chunk| chunk.len == chunk.left.len()) {
            self.close(job, full)?;
        }
        let chunk = match self.open.take() {
            Some(chunk) => chunk,
            None => {
                // A kernel starts a validity at its first bit. A left join is never selective.
                let rows = if R::NULLABLE { ready } else { ready.saturating_add(likely) };
                let rows = rows.min(job.batch_rows(2 * size_of::<u64>()));
                Chunk { left: job.uninit(rows)?, right: Output::new(job, rows)?, len: 0 }
            }
        };
        Ok(self.open.insert(chunk))
    }

    pub(super) fn finish(mut self, job: Job<'_>) -> Result<Pairs<R>> {
        self.open.take().map_or(Ok(()), |chunk| self.close(job, chunk))?;
        Ok(self.pairs)
    }

    fn close(&mut self, job: Job<'_>, Chunk { left, right, len }: Chunk<R>) -> Result<()> {
        self.pairs.left.push(left.into_bytes().into_values(len)?);
        self.pairs.right.push(right.truncated(len)?.finish(job)?);
        Ok(())
    }
}
