//! The loaded table, and queries over it.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::{Manager, Table};
use prefetch_kernels::tpch::{Q1, Q6};

use super::groups::Flags;
use super::{Answer, Query};
use crate::Result;

/// `lineitem` under a manager, from [`Source::load`](super::Source::load).
#[derive(Debug)]
pub struct Lineitem {
    pub(super) table: Table,
    pub(super) groups: Vec<Flags>,
}

impl Lineitem {
    /// The columns, named and typed as in [`prefetch_kernels::tpch::column`].
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The number of distinct pairs of flags. Every group code is below it.
    pub fn groups(&self) -> usize {
        self.groups.len()
    }

    /// Loads a query's kernel and allocates its totals, so that a pass does neither. A table that
    /// was loaded for Q1 serves Q6 too.
    ///
    /// # Errors
    ///
    /// If the driver refuses the kernel, or the budget has no room for the totals.
    pub fn prepare(
        &self,
        query: Query,
        manager: &Manager,
        stream: &Arc<CudaStream>,
    ) -> Result<Prepared<'_>> {
        let kernel = match query {
            Query::Q1 => Kernel::Q1(Q1::new(manager, stream, self.groups())?),
            Query::Q6 => Kernel::Q6(Q6::new(manager, stream)?),
        };
        Ok(Prepared { lineitem: self, kernel })
    }
}

/// A query that is ready to run over a [`Lineitem`].
#[derive(Debug)]
pub struct Prepared<'a> {
    lineitem: &'a Lineitem,
    kernel: Kernel,
}

#[derive(Debug)]
enum Kernel {
    Q1(Q1),
    Q6(Q6),
}

impl Prepared<'_> {
    /// Runs one pass over the table, and waits for its answer.
    ///
    /// # Errors
    ///
    /// If a chunk does not fit the budget, the device fails, or a sum overflows 128 bits.
    pub fn run(&mut self, stream: &Arc<CudaStream>) -> Result<Answer> {
        let Lineitem { table, groups } = self.lineitem;
        Ok(match &mut self.kernel {
            Kernel::Q1(q1) => Answer::of_q1(q1.run(stream, table)?, groups),
            Kernel::Q6(q6) => Answer::of_q6(q6.run(stream, table)?),
        })
    }
}
