//! Where `lineitem` comes from, and how it gets to the manager.

use std::iter;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal64Type};
use arrow_array::{RecordBatch, UInt16Array};
use cudarc::driver::CudaStream;
use prefetch_core::{Date32, Decimal64, Manager, Table};
use prefetch_io::ParquetScan;
use prefetch_kernels::tpch::column::{GROUP, SHIP_DATE};

use super::chunks::{ChunkBuilder, Destination};
use super::groups::GroupCoder;
use super::{Generator, Lineitem, Query};
use crate::parallel::for_each_unordered;
use crate::{Error, Result};

/// The length of a chunk when nothing will spill: long enough to hide the cost of a launch.
const RESIDENT_CHUNK_ROWS: usize = 1 << 23;

/// Under an absurd budget, failing at the first launch beats making a chunk of every row.
const LEAST_CHUNK_ROWS: usize = 512;

/// The columns of `lineitem` that one query reads, found and measured but not yet loaded.
#[derive(Debug)]
pub struct Source {
    origin: Origin,
    query: Query,
    rows: u64,
    nullable_columns: u64,
}

#[derive(Debug)]
enum Origin {
    Parquet(ParquetScan),
    Generated(Generator),
}

impl Source {
    /// Reads the footers of a Parquet file, of `lineitem.parquet` or `lineitem/` in a folder, or
    /// else of that folder's own files.
    ///
    /// # Errors
    ///
    /// If there is no such table, or it lacks a column that `query` reads.
    pub fn parquet(path: impl AsRef<Path>, query: Query) -> Result<Self> {
        let scan = open_table(path.as_ref(), "lineitem", query)?;
        // A NULL flag is a group of its own, and needs no validity bit.
        let nullable = query.decimals().iter().chain([&SHIP_DATE]);
        let nullable_columns = nullable.filter(|name| scan.declares_nulls(name)).count() as u64;
        Ok(Self { rows: scan.rows(), origin: Origin::Parquet(scan), query, nullable_columns })
    }

    /// Stands for the standard table at this scale factor.
    ///
    /// # Errors
    ///
    /// If `scale` is not among [`Generator::SCALES`].
    pub fn generated(scale: f64, query: Query) -> Result<Self> {
        let generator = Generator::new(scale)?;
        let rows = generator.count_rows()?;
        Ok(Self { origin: Origin::Generated(generator), query, rows, nullable_columns: 0 })
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The size that the columns will have on the device. It leaves out the validity bits of a
    /// column whose NULLs no footer declares.
    pub fn data_bytes(&self) -> usize {
        let values = self.rows.saturating_mul(self.query.row_bytes() as u64);
        let validity = self.rows.div_ceil(8) * self.nullable_columns;
        values.saturating_add(validity).try_into().unwrap_or(usize::MAX)
    }

    /// Decodes or generates the rows on every core, and hands them to `manager` chunk by chunk,
    /// in no fixed order. `progress` is told how many rows each step adds.
    ///
    /// # Errors
    ///
    /// If a file is damaged, a value does not convert exactly, or memory runs out.
    pub fn load(
        &self,
        manager: &Manager,
        stream: &Arc<CudaStream>,
        mut progress: impl FnMut(u64),
    ) -> Result<Lineitem> {
        let to = Destination { manager, stream, chunk_rows: self.chunk_rows(manager) };
        let names = self.query.decimals();
        let mut decimals: Vec<_> = names.iter().map(|name| ChunkBuilder::new(to, name)).collect();
        let mut dates = ChunkBuilder::new(to, SHIP_DATE);
        let mut groups = ChunkBuilder::new(to, GROUP);

        let coder = GroupCoder::default();
        let with_codes = |batch: Result<RecordBatch>| {
            let batch = batch?;
            let codes = if self.query.is_grouped() { coder.encode(&batch)? } else { Vec::new() };
            Ok((batch, UInt16Array::from(codes)))
        };
        let produce = |part| self.origin.read(part).map(with_codes);
        for_each_unordered(self.origin.parts(), produce, |(batch, codes)| {
            for (column, name) in decimals.iter_mut().zip(names) {
                column.append(batch[name].as_primitive::<Decimal64Type>(), Decimal64::<2>)?;
            }
            dates.append(batch[SHIP_DATE].as_primitive::<Date32Type>(), Date32)?;
            groups.append(&codes, |code| code)?;
            progress(batch.num_rows() as u64);
            Ok(())
        })?;

        let mut table = Table::new();
        decimals.into_iter().try_for_each(|column| column.finish(&mut table))?;
        dates.finish(&mut table)?;
        if self.query.is_grouped() {
            groups.finish(&mut table)?;
        }
        Ok(Lineitem { table, groups: coder.finish() })
    }

    fn chunk_rows(&self, manager: &Manager) -> usize {
        let (budget, row_bytes) = (manager.budget(), self.query.row_bytes());
        let spilling = manager.chunk_rows(row_bytes).max(LEAST_CHUNK_ROWS);
        // The slack is for padding, totals and undeclared validity bits.
        if self.data_bytes() > budget - budget / 32 {
            return spilling;
        }
        // Half the budget is still safe if the slack proves too little. Whole bytes of validity
        // bits keep `data_bytes` exact.
        (budget / 2 / row_bytes / 8 * 8).min(RESIDENT_CHUNK_ROWS).max(spilling)
    }
}

impl Origin {
    fn parts(&self) -> usize {
        match self {
            Self::Parquet(scan) => scan.row_groups(),
            Self::Generated(generator) => generator.parts(),
        }
    }

    fn read(&self, part: usize) -> Box<dyn Iterator<Item = Result<RecordBatch>> + '_> {
        match self {
            Self::Parquet(scan) => match scan.read(part) {
                Ok(batches) => Box::new(batches.map(|batch| Ok(batch?))),
                Err(error) => Box::new(iter::once(Err(error.into()))),
            },
            Self::Generated(generator) => Box::new(iter::once(Ok(generator.part(part)))),
        }
    }
}

fn open_table(path: &Path, table: &str, query: Query) -> Result<ParquetScan> {
    let open = |path| ParquetScan::open(path, &query.columns());
    let (file, folder) = (path.join(format!("{table}.parquet")), path.join(table));
    match (file.exists(), folder.is_dir()) {
        (true, false) => Ok(open(&*file)?),
        (false, true) => Ok(open(&*folder)?),
        (false, false) if path.is_dir() => open(path).map_err(|cause| {
            Error::Input(format!(
                "{} has no {table}.parquet and no {table}/, so its own files were read as \
                 {table}: {cause}",
                path.display()
            ))
        }),
        (false, false) => Ok(open(path)?),
        (true, true) => Err(Error::Input(format!(
            "{} has both {table}.parquet and {table}/; give the path of the one to read",
            path.display()
        ))),
    }
}
