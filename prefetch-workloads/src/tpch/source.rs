//! A query's tables before they are loaded: how large they are, and how to chunk them.

use std::path::Path;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::{Manager, Memory};
use prefetch_io::{Decode, DecodedBytes};

use super::chunks::Destination;
use super::groups::GroupCoder;
use super::load::load_table;
use super::origin::{Origin, Wanted};
use super::query::Column;
use super::{Generator, Query, Relation, Tables};
use crate::Result;

/// The length of a chunk when nothing will spill: long enough to hide the cost of a launch.
const RESIDENT_CHUNK_ROWS: usize = 1 << 23;

/// Under an absurd budget, failing at the first launch beats making a chunk of every row.
const LEAST_CHUNK_ROWS: usize = 512;

/// The columns that one query reads, found and measured but not yet loaded.
#[derive(Debug)]
pub struct Source {
    query: Query,
    tables: Vec<Found>,
}

#[derive(Debug)]
struct Found {
    relation: Relation,
    columns: &'static [Column],
    origin: Origin,
    rows: u64,
}

impl Source {
    /// Reads the footers of each table in a folder: `lineitem.parquet` or `lineitem/`, and so on.
    /// The folder may be a URL. For a query of one table, `path` may instead be a file of it, or a folder of such files.
    ///
    /// # Errors
    ///
    /// If a table is missing, or lacks a column that `query` reads.
    pub fn parquet(path: impl AsRef<Path>, query: Query) -> Result<Self> {
        Self::in_folder(path.as_ref(), query, None)
    }

    /// As [`parquet`](Self::parquet) for one input. Several are a list of files: for a query of
    /// several tables, each belongs to the one that its name, or else the nearest of its folders, is
    /// called after. A `decode` wins over `PREFETCH_DECODE`.
    ///
    /// # Errors
    ///
    /// If a file belongs to no table or a table has no file, or as for [`parquet`](Self::parquet).
    pub fn parquet_with(
        inputs: &[impl AsRef<Path>],
        query: Query,
        decode: Option<Decode>,
    ) -> Result<Self> {
        match &Vec::from_iter(inputs.iter().map(AsRef::as_ref))[..] {
            [path] => Self::in_folder(path, query, decode),
            files => Self::in_list(files, query, decode),
        }
    }

    fn in_folder(path: &Path, query: Query, decode: Option<Decode>) -> Result<Self> {
        let only = query.tables().len() == 1;
        Self::new(query, |table, columns| {
            Origin::open(path, table.name(), Wanted { columns, decode }, only)
        })
    }

    fn in_list(files: &[&Path], query: Query, decode: Option<Decode>) -> Result<Self> {
        let tables: Vec<_> = query.tables().iter().map(|(table, _)| table.name()).collect();
        Self::new(query, |table, columns| {
            Origin::listed(files, table.name(), &tables, Wanted { columns, decode })
        })
    }

    /// Stands for the standard tables at this scale factor.
    ///
    /// # Errors
    ///
    /// If `scale` is not among [`Generator::SCALES`].
    pub fn generated(scale: f64, query: Query) -> Result<Self> {
        let generator = Arc::new(Generator::new(scale)?);
        Self::new(query, |relation, _| Ok(Origin::Generated(Arc::clone(&generator), relation)))
    }

    fn new(query: Query, find: impl Fn(Relation, &[Column]) -> Result<Origin>) -> Result<Self> {
        let tables = query.tables().iter().map(|&(relation, columns)| {
            let origin = find(relation, columns)?;
            Ok(Found { relation, columns, rows: origin.count_rows()?, origin })
        });
        Ok(Self { query, tables: tables.collect::<Result<_>>()? })
    }

    /// The number of rows in all of its tables.
    pub fn rows(&self) -> u64 {
        self.tables.iter().map(|table| table.rows).fold(0, u64::saturating_add)
    }

    /// The size that the columns will have on the device. It leaves out the validity bits of a
    /// column whose NULLs no footer declares.
    pub fn data_bytes(&self) -> usize {
        let bytes = self.tables.iter().map(Found::bytes).fold(0, u64::saturating_add);
        bytes.try_into().unwrap_or(usize::MAX)
    }

    /// What its loads so far have decoded from Parquet.
    pub fn decoded_bytes(&self) -> DecodedBytes {
        let each = self.tables.iter().map(|table| table.origin.decoded_bytes());
        each.fold(DecodedBytes::default(), |sum, own| sum + own)
    }

    /// Decodes or generates the rows, and hands them to `manager` chunk by chunk,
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
    ) -> Result<Tables> {
        // In memory that cannot spill, the decoder must leave room for all of the tables.
        let kept = if manager.memory() == Memory::Device { self.data_bytes() } else { 0 };
        let (spare, chunk_rows) =
            (manager.budget().saturating_sub(kept) / 2, self.chunk_rows(manager));
        let (mut tables, coder) = (Vec::new(), Arc::<GroupCoder>::default());
        for &Found { relation, columns, ref origin, rows } in &self.tables {
            let to = Destination { manager, stream, chunk_rows, rows };
            tables.push((relation, load_table(origin, columns, to, spare, &coder, &mut progress)?));
        }
        Ok(Tables { tables, groups: coder.finish() })
    }

    fn chunk_rows(&self, manager: &Manager) -> usize {
        let lineitem = &self.tables[self.tables.len() - 1];
        let (budget, row_bytes) = (manager.budget(), lineitem.row_bytes());
        if self.query == Query::Q3 {
            // Its launches take one column at a time, and its scratch space may spill any of them.
            let rows = manager.chunk_rows(size_of::<i64>()).max(manager.chunk_rows(row_bytes));
            return rows.clamp(LEAST_CHUNK_ROWS, RESIDENT_CHUNK_ROWS);
        }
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

impl Found {
    /// The size of a row on the device, without its validity bits.
    fn row_bytes(&self) -> usize {
        self.columns.iter().map(|(_, form)| form.bytes()).sum()
    }

    fn bytes(&self) -> u64 {
        let has_bits = |(name, form): &&Column| !form.is_code() && self.origin.declares_nulls(name);
        let bits = self.rows.div_ceil(8) * self.columns.iter().filter(has_bits).count() as u64;
        self.rows.saturating_mul(self.row_bytes() as u64).saturating_add(bits)
    }
}
