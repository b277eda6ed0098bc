//! Where one table comes from: Parquet files, or the generator.

use std::iter;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use prefetch_io::ParquetScan;

use super::query::Column;
use super::{Generator, Relation};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) enum Origin {
    Parquet(ParquetScan),
    Generated(Arc<Generator>, Relation),
}

impl Origin {
    /// Finds a table in the folder `path`. If it is the `only` one wanted, `path` may be the table.
    pub(super) fn open(path: &Path, table: &str, columns: &[Column], only: bool) -> Result<Self> {
        let columns: Vec<_> = columns.iter().flat_map(|&(name, form)| form.stored(name)).collect();
        let open = |path| ParquetScan::open(path, &columns).map(Self::Parquet);
        let (file, folder) = (path.join(format!("{table}.parquet")), path.join(table));
        let shown = path.display();
        match (file.exists(), folder.is_dir()) {
            (true, false) => Ok(open(&*file)?),
            (false, true) => Ok(open(&*folder)?),
            (false, false) if !only => Err(Error::Input(format!(
                "{shown} is not a folder with {table}.parquet or {table}/ in it; this query reads \
                 several tables, so give the folder that holds them"
            ))),
            (false, false) if path.is_dir() => open(path).map_err(|cause| {
                Error::Input(format!(
                    "{shown} has no {table}.parquet and no {table}/, so its own files were read as \
                     {table}: {cause}"
                ))
            }),
            (false, false) => Ok(open(path)?),
            (true, true) => {
                let fix = if only { "give the path of the one to read" } else { "move one away" };
                Err(Error::Input(format!("{shown} has both {table}.parquet and {table}/; {fix}")))
            }
        }
    }

    pub(super) fn count_rows(&self) -> Result<u64> {
        match self {
            Self::Parquet(scan) => Ok(scan.rows()),
            Self::Generated(generator, relation) => generator.count_rows(*relation),
        }
    }

    pub(super) fn declares_nulls(&self, column: &str) -> bool {
        matches!(self, Self::Parquet(scan) if scan.declares_nulls(column))
    }

    pub(super) fn parts(&self) -> usize {
        match self {
            Self::Parquet(scan) => scan.row_groups(),
            Self::Generated(generator, _) => generator.parts(),
        }
    }

    pub(super) fn read(&self, part: usize) -> Box<dyn Iterator<Item = Result<RecordBatch>> + '_> {
        match self {
            Self::Parquet(scan) => match scan.read(part) {
                Ok(batches) => Box::new(batches.map(|batch| Ok(batch?))),
                Err(error) => Box::new(iter::once(Err(error.into()))),
            },
            Self::Generated(generator, relation) => {
                Box::new(iter::once(Ok(generator.part(*relation, part))))
            }
        }
    }
}
