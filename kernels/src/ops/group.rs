//! The hash group-by.
//!
//! Rows that fit are merged in one hash table. Otherwise each batch is merged by itself first,
//! which leaves one record of a common key, and is put into buckets by hash. If what is left fits,
//! one more merge ends it; if not, each bucket is a smaller group-by.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::{Column, Key, Table, prefetch};

use super::aggregate::{Sink, Wanted};
use super::job::{Job, cut};
use super::partition::{Partitioned, Route, Sorted};
use super::record::{DONE, Field, Records};
use super::relation::{Columns, Relation};
use super::table::{SLOT_BYTES, slots_for};
use super::{GroupBy, Ops};
use crate::{Error, Result};

impl Ops {
    /// A row for each distinct key, in no fixed order. The table has the keys and then the
    /// aggregates.
    ///
    /// # Errors
    ///
    /// If the columns differ in length, there are over 16, or two have one name; or
    /// [`Error::SumOverflow`] if a group's sum does not fit 128 bits.
    pub fn group_by(&self, stream: &Arc<CudaStream>, group_by: GroupBy<'_>) -> Result<Table> {
        let job = self.job(stream, Key::Launch);
        let wanted = group_by.keys.into_iter().chain(group_by.aggregates);
        let (names, members, results): (Vec<_>, _, _) =
            wanted.map(|Wanted { name, member, result }| (name, member, result)).collect();
        let columns = Columns::new("group_by", members)?;

        // A table's groups are copied out beside it.
        let capacity = job.table_rows(2 * columns.shape().bytes() + SLOT_BYTES);
        let (fields, overflowed) = (&columns.fields[..], job.zeros(names.len())?);
        let mut grouping = Grouping { job, fields, capacity, results, overflowed };
        grouping.any_size(&columns, 0)?;

        let mut table = Table::new();
        let outcomes = grouping.results.into_iter().zip(grouping.overflowed.to_vec(stream)?);
        for (name, (result, overflowed)) in names.into_iter().zip(outcomes) {
            if overflowed != 0 {
                return Err(Error::SumOverflow { name: name.to_owned() });
            }
            result.insert_into(&mut table, name)?;
        }
        Ok(table)
    }
}

/// A group-by under way.
struct Grouping<'a> {
    job: Job<'a>,
    fields: &'a [Field],
    /// The most records of one table.
    capacity: usize,
    /// For each field, its column and whether a sum in that is too large.
    results: Vec<Box<dyn Sink>>,
    overflowed: Column<u32>,
}

impl Grouping<'_> {
    fn any_size(&mut self, rows: &dyn Relation, level: u32) -> Result<()> {
        if rows.len() <= self.capacity {
            return self.one_table(rows);
        }
        let route = Route::by_hash(self.job, rows.len(), self.capacity, level).dropping(DONE);
        let merged = Partitioned::new(self.job, rows, route, |batch| self.merge(batch))?;
        if merged.all().len() <= self.capacity {
            return self.one_table(&merged.all());
        }
        (0..route.buckets()).try_for_each(|bucket| self.any_size(&merged.bucket(bucket), level + 1))
    }

    fn one_table(&mut self, rows: &dyn Relation) -> Result<()> {
        let job = self.job;
        if rows.len() == 0 {
            return Ok(());
        }
        let groups = {
            let mut records = rows.read(job, 0..rows.len())?;
            self.merge(&mut records)?;
            Sorted::new(job, &records, Route::single().dropping(DONE), None)?.records
        };
        for chunk in cut(0..groups.len(), job.batch_rows(size_of::<i128>())) {
            for (result, &field) in self.results.iter_mut().zip(self.fields) {
                result.append(job, (&groups, chunk.clone()), field, &mut self.overflowed)?;
            }
        }
        Ok(())
    }

    /// Leaves each key's aggregates in one of its records, and marks the others as [`DONE`].
    #[prefetch(records, slots)]
    fn merge(&self, records: &mut Records) -> Result<()> {
        let (job, shape, rows) = (self.job, records.shape, records.len() as u32);
        let mut slots = slots_for(job, records.len())?;
        let roles: u64 =
            self.fields.iter().map(|field| (field.role as u64) << (4 * field.index)).sum();

        let kernel = &job.kernels.group_merge;
        let mut launch = job.stream.launch_builder(&kernel.function);
        launch.arg(&mut records.words).arg(&shape).arg(&rows).arg(&roles).arg(&mut slots);
        // SAFETY: these are the kernel's parameters. The records have these fields, and the slots
        // are zeros of the size for so many.
        unsafe { launch.launch(kernel.config(rows as usize)) }?;
        Ok(())
    }
}
