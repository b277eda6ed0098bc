//! One Parquet file: its footer, and where the wanted columns are in it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::{Field, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;

use crate::{ColumnType, Error, Result};

/// Small enough to stay in a core's cache between decoding and converting.
const BATCH_ROWS: usize = 1 << 15;

/// A file whose footer has been read and checked. It holds no descriptor, since a table can have
/// more files than a process may open.
#[derive(Debug)]
pub(crate) struct ParquetFile {
    pub(crate) path: PathBuf,
    /// The wanted columns as this file spells them, in the order in which they were asked for.
    pub(crate) names: Vec<String>,
    /// For each of them, its index among the file's leaf columns.
    leaves: Vec<usize>,
    footer: ArrowReaderMetadata,
}

impl ParquetFile {
    pub(crate) fn open(path: PathBuf, columns: &[(&str, ColumnType)]) -> Result<Self> {
        let file = open_checked(&path)?;
        let footer = decoding(&path, || ArrowReaderMetadata::load(&file, Default::default()))?;
        let (schema, parquet_schema) = (footer.schema(), footer.parquet_schema());

        let mut fields: Vec<Field> = schema.fields().iter().map(|f| (**f).clone()).collect();
        let (mut names, mut leaves) = (Vec::new(), Vec::new());
        for &(name, wanted) in columns {
            let bad_column = |problem| Error::column(&path, name, problem);
            let root = find_column(schema, name).map_err(bad_column)?;
            let field = schema.field(root);
            let leaf = (0..parquet_schema.num_columns())
                .find(|&leaf| parquet_schema.get_column_root_idx(leaf) == root)
                .ok_or_else(|| bad_column(wanted.mismatch(field.data_type())))?;
            let decoded = wanted
                .decode_as(field.data_type(), parquet_schema.column(leaf).physical_type())
                .ok_or_else(|| bad_column(wanted.mismatch(field.data_type())))?;
            fields[root].set_data_type(decoded);
            names.push(field.name().clone());
            leaves.push(leaf);
        }

        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        let metadata = Arc::clone(footer.metadata());
        let footer = decoding(&path, || ArrowReaderMetadata::try_new(metadata, options))?;
        Ok(Self { path, names, leaves, footer })
    }

    /// The rows in each row group, as the footer has them.
    pub(crate) fn row_counts(&self) -> impl Iterator<Item = Result<u64>> {
        self.footer.metadata().row_groups().iter().map(|group| {
            u64::try_from(group.num_rows())
                .map_err(|_| Error::damaged(&self.path, "a row count is negative"))
        })
    }

    /// Whether the footer's statistics count any NULL in the wanted column of this index.
    pub(crate) fn declares_nulls(&self, column: usize) -> bool {
        let groups = self.footer.metadata().row_groups().iter();
        groups
            .filter_map(|group| group.columns().get(self.leaves[column])?.statistics())
            .any(|statistics| statistics.null_count_opt().is_some_and(|nulls| nulls > 0))
    }

    pub(crate) fn reader(&self, row_group: usize) -> Result<ParquetRecordBatchReader> {
        let file = File::open(&self.path).map_err(|cause| Error::unreadable(&self.path, cause))?;
        let leaves = self.leaves.iter().copied();
        decoding(&self.path, || {
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.footer.clone())
                .with_projection(ProjectionMask::leaves(self.footer.parquet_schema(), leaves))
                .with_row_groups(vec![row_group])
                .with_batch_size(BATCH_ROWS)
                .build()
        })
    }
}

/// Runs a step of the decoder, which panics on some kinds of damage instead of failing.
pub(crate) fn decoding<T>(
    path: &Path,
    step: impl FnOnce() -> Result<T, ParquetError>,
) -> Result<T> {
    // The callers drop the decoder after any error, so its broken state is never seen.
    match panic::catch_unwind(AssertUnwindSafe(step)) {
        Ok(result) => result.map_err(|cause| Error::damaged(path, cause)),
        Err(_) => Err(Error::damaged(path, "its bytes do not decode")),
    }
}

/// Opens a file, telling one that is not Parquet from one that is cut short.
fn open_checked(path: &Path) -> Result<File> {
    let unreadable = |cause| Error::unreadable(path, cause);
    // Opening a pipe would wait for a writer, so ask what it is first.
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        let problem = "is not a regular file, and Parquet is read from its end; save it to a file";
        return Err(Error::invalid(path, problem));
    }
    let mut file = File::open(path).map_err(unreadable)?;
    let problem = match &first_and_last_bytes(&mut file).map_err(unreadable)? {
        Some([[b'P', b'A', b'R', b'1'], [b'P', b'A', b'R', b'1']]) => return Ok(file),
        Some([[b'P', b'A', b'R', b'1'], _]) => {
            "is cut short: its Parquet footer is missing; copy or write it again"
        }
        Some([[b'P', b'A', b'R', b'E'], _]) => {
            "is encrypted Parquet, which is not supported; decrypt it first"
        }
        Some(_) => "is not a Parquet file: it does not start with PAR1; convert it to Parquet",
        None => "is too short to be a Parquet file; copy or write it again",
    };
    Err(Error::invalid(path, problem))
}

fn first_and_last_bytes(file: &mut File) -> io::Result<Option<[[u8; 4]; 2]>> {
    let mut ends = [[0; 4]; 2];
    if file.metadata()?.len() < size_of_val(&ends) as u64 {
        return Ok(None);
    }
    file.read_exact(&mut ends[0])?;
    file.seek(SeekFrom::End(-4))?;
    file.read_exact(&mut ends[1])?;
    Ok(Some(ends))
}

/// Finds a top-level column as SQL does, ignoring letter case.
fn find_column(schema: &Schema, name: &str) -> Result<usize, String> {
    const MOST_LISTED: usize = 20;

    let names: Vec<&str> = schema.fields().iter().map(|f| f.name().as_str()).collect();
    let mut matches = (0..names.len()).filter(|&i| names[i].eq_ignore_ascii_case(name));
    match (matches.next(), matches.next()) {
        (Some(index), None) => Ok(index),
        (Some(first), Some(second)) => Err(format!(
            "is ambiguous: both {:?} and {:?} match it; rename one of them",
            names[first], names[second]
        )),
        (None, _) => Err(format!(
            "is missing: the file has {:?}{}; add it, or rename the column that holds it",
            &names[..names.len().min(MOST_LISTED)],
            if names.len() > MOST_LISTED { " and more" } else { "" },
        )),
    }
}
