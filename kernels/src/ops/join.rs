//! Equi-joins, whose result is the numbers of the rows that match.
//!
//! One side is *built* into a hash table, and the other *probes* it, a batch at a time. A table
//! that would not stay resident is split: both sides go into buckets by hash, and each pair of
//! buckets is a smaller join. No hash splits the rows of one key, so a bucket that has hardly
//! shrunk is instead built a block at a time, and probed once for each.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::{ChunkedColumn, Key, Nullable};

use super::job::{Job, cut};
use super::pairs::{Collector, Pairs};
use super::partition::{Partitioned, Route};
use super::record::Role;
use super::relation::{Columns, Member, Relation};
use super::table::JoinTable;
use super::{Input, MaybeNull, Narrow, Ops, invalid};
use crate::Result;

/// The key columns of one side of a join, as in `Keys::from(&year).and(&month)`. A lone column
/// converts by itself.
#[derive(Debug)]
pub struct Keys<'a>(Vec<Member<'a>>);

impl<'a> Keys<'a> {
    /// Adds a column that must match too.
    #[must_use]
    pub fn and<F: MaybeNull<Scalar: Narrow>>(mut self, column: impl Into<Input<'a, F>>) -> Self {
        self.0.push(Member::new(column.into(), Role::Key));
        self
    }
}

impl<'a, F: MaybeNull<Scalar: Narrow>> From<Input<'a, F>> for Keys<'a> {
    fn from(column: Input<'a, F>) -> Self {
        Self(Vec::new()).and(column)
    }
}

impl<'a, F: MaybeNull<Scalar: Narrow>> From<&'a ChunkedColumn<F>> for Keys<'a> {
    fn from(column: &'a ChunkedColumn<F>) -> Self {
        Self(Vec::new()).and(column)
    }
}

impl Ops {
    /// Each pair of a left and a right row whose keys are equal. A NULL equals nothing. The shorter
    /// side is the hash table. Its prefetches answer to [`Key::HashJoin`].
    ///
    /// # Errors
    ///
    /// If the sides' keys differ in number or type, there are over 16, or one side's differ in
    /// length; or [`Error::TooManyPairs`](crate::Error::TooManyPairs).
    pub fn inner_join<'a>(
        &self,
        stream: &Arc<CudaStream>,
        left: impl Into<Keys<'a>>,
        right: impl Into<Keys<'a>>,
    ) -> Result<Pairs> {
        let [left, right] = sides("inner_join", left.into(), right.into())?;
        let job = self.job(stream, Key::HashJoin);
        if right.len() <= left.len() {
            return Join::run(job, &left, &right);
        }
        Join::run(job, &right, &left)
            .map(|Pairs { left, right }| Pairs { left: right, right: left })
    }

    /// As [`inner_join`](Self::inner_join), and each left row that has no match, paired with NULL.
    /// The right side is the hash table.
    ///
    /// # Errors
    ///
    /// As for [`inner_join`](Self::inner_join).
    pub fn left_join<'a>(
        &self,
        stream: &Arc<CudaStream>,
        left: impl Into<Keys<'a>>,
        right: impl Into<Keys<'a>>,
    ) -> Result<Pairs<Nullable<u64>>> {
        let [left, right] = sides("left_join", left.into(), right.into())?;
        Join::run(self.job(stream, Key::HashJoin), &left, &right)
    }
}

fn sides<'a>(operation: &str, left: Keys<'a>, right: Keys<'a>) -> Result<[Columns<'a>; 2]> {
    let types = |keys: &Keys<'_>| keys.0.iter().map(|key| key.type_name).collect::<Vec<_>>();
    let [left_types, right_types] = [&left, &right].map(types);
    if left_types != right_types {
        return Err(invalid(format!(
            "`{operation}` needs keys of the same types on both sides, but got {left_types:?} and \
             {right_types:?}"
        )));
    }
    Ok([Columns::new(operation, left.0)?, Columns::new(operation, right.0)?])
}

/// A join under way, with the probing side on the left. It is a left join if `R` is nullable.
struct Join<'a, R: MaybeNull> {
    job: Job<'a>,
    /// The most rows of one table.
    capacity: usize,
    pairs: Collector<R>,
}

impl<'a, R: MaybeNull<Scalar = u64>> Join<'a, R> {
    fn run(job: Job<'a>, probe: &dyn Relation, build: &dyn Relation) -> Result<Pairs<R>> {
        let pairs = Collector::new();
        let mut join = Self { job, capacity: JoinTable::capacity(job, build.shape()), pairs };
        join.any_size(probe, build, 0)?;
        join.pairs.finish(job)
    }

    fn any_size(&mut self, probe: &dyn Relation, build: &dyn Relation, level: u32) -> Result<()> {
        if probe.len() == 0 || (build.len() == 0 && !R::NULLABLE) {
            return Ok(());
        }
        if build.len() <= self.capacity {
            return self.one_table(probe, build);
        }
        let route = Route::by_hash(self.job, build.len(), self.capacity, level);
        let without_nulls = route.dropping(build.shape().null_keys());
        let builds = Partitioned::new(self.job, build, without_nulls, |_| Ok(()))?;
        let kept = builds.all();
        // What was too large only with its NULLs needs no buckets of the other side.
        if kept.len() <= self.capacity {
            return self.any_size(probe, &kept, level);
        }

        let probe_route = if R::NULLABLE { route } else { without_nulls };
        let probes = Partitioned::new(self.job, probe, probe_route, |_| Ok(()))?;
        (0..route.buckets()).try_for_each(|bucket| {
            let (probe, build) = (probes.bucket(bucket), builds.bucket(bucket));
            if build.len() > self.capacity.max(kept.len() / 4 * 3) {
                self.in_blocks(&probe, &build)
            } else {
                self.any_size(&probe, &build, level + 1)
            }
        })
    }

    fn one_table(&mut self, probe: &dyn Relation, build: &dyn Relation) -> Result<()> {
        let job = self.job;
        let mut table = JoinTable::build(job, build.read(job, 0..build.len())?, probe.len())?;
        probe.scan(job, &mut |batch| table.join(job, batch, R::NULLABLE, &mut self.pairs))
    }

    fn in_blocks(&mut self, probe: &dyn Relation, build: &dyn Relation) -> Result<()> {
        let job = self.job;
        // These remember what has matched, since only the last block can tell what never does.
        let batches = probe.batches(job).into_iter().map(|rows| probe.read(job, rows));
        let mut batches = batches.collect::<Result<Vec<_>>>()?;
        for block in cut(0..build.len(), self.capacity).filter(|_| probe.len() > 0) {
            let keep_unmatched = R::NULLABLE && block.end == build.len();
            let mut table = JoinTable::build(job, build.read(job, block)?, probe.len())?;
            for batch in &mut batches {
                table.join(job, batch, keep_unmatched, &mut self.pairs)?;
            }
        }
        Ok(())
    }
}
