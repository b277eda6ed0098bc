//! Chosen columns of a table that is spread over Parquet files.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema, SchemaRef};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::file::{ParquetFile, decoding};
use crate::{ColumnType, Error, Result, listing};

/// Chosen columns of a Parquet file, or of a folder of them, ready to be read.
#[derive(Debug)]
pub struct ParquetScan {
    schema: SchemaRef,
    types: Vec<ColumnType>,
    files: Vec<ParquetFile>,
    row_groups: Vec<RowGroup>,
}

#[derive(Debug)]
struct RowGroup {
    file: usize,
    index_in_file: usize,
    rows: u64,
}

impl ParquetScan {
    /// Reads the footers at `path`, and checks that every file has the `columns`.
    ///
    /// A folder stands for each `*.parquet` in it or below it, except where a name starts with `.`
    /// or `_`. Column names match in any letter case and order. The files may differ in how they
    /// store a column, and in which other columns they have.
    ///
    /// # Errors
    ///
    /// If a file is missing, cut short or not Parquet, or a column is missing, ambiguous or of a
    /// type that does not convert.
    pub fn open(path: impl AsRef<Path>, columns: &[(&str, ColumnType)]) -> Result<Self> {
        let (mut files, mut row_groups) = (Vec::new(), Vec::new());
        for path in listing::parquet_files(path.as_ref())? {
            let file = ParquetFile::open(path, columns)?;
            for (index_in_file, rows) in file.row_counts().enumerate() {
                row_groups.push(RowGroup { file: files.len(), index_in_file, rows: rows? });
            }
            files.push(file);
        }
        let field = |&(name, ty): &(&str, ColumnType)| Field::new(name, ty.data_type(), true);
        Ok(Self {
            schema: Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>())),
            types: columns.iter().map(|&(_, ty)| ty).collect(),
            files,
            row_groups,
        })
    }

    /// The number of rows in all the files.
    pub fn rows(&self) -> u64 {
        let counts = self.row_groups.iter().map(|group| group.rows);
        counts.fold(0, u64::saturating_add)
    }

    /// The number of row groups in all the files.
    pub fn row_groups(&self) -> usize {
        self.row_groups.len()
    }

    /// Whether the footers count any NULL in this column of the scan.
    ///
    /// Statistics are optional, so a column can hold NULLs without declaring them.
    pub fn declares_nulls(&self, column: &str) -> bool {
        let index = self.schema.index_of(column);
        index.is_ok_and(|index| self.files.iter().any(|file| file.declares_nulls(index)))
    }

    /// Starts to decode one row group. The batches have the columns in the order, and under the
    /// names, that they were asked for.
    ///
    /// # Errors
    ///
    /// If the file can no longer be opened, or is damaged.
    ///
    /// # Panics
    ///
    /// If `row_group` is not below [`row_groups`](Self::row_groups).
    pub fn read(&self, row_group: usize) -> Result<Batches<'_>> {
        let group = &self.row_groups[row_group];
        let file = &self.files[group.file];
        Ok(Batches {
            scan: self,
            file,
            reader: Some(file.reader(group.index_in_file)?),
            rows_left: group.rows,
        })
    }
}

/// The batches of one row group. It ends after an error.
///
/// Where damaged bytes make the decoder panic, that becomes an error too, though the process's
/// panic hook still sees it.
#[derive(Debug)]
pub struct Batches<'a> {
    scan: &'a ParquetScan,
    file: &'a ParquetFile,
    reader: Option<ParquetRecordBatchReader>,
    rows_left: u64,
}

impl Batches<'_> {
    fn decode(&mut self, reader: &mut ParquetRecordBatchReader) -> Result<Option<RecordBatch>> {
        let path = &self.file.path;
        let miscounted = || Error::damaged(path, "its pages and its footer disagree on the rows");
        let Some(batch) = decoding(path, || Ok(reader.next().transpose()?))? else {
            return if self.rows_left == 0 { Ok(None) } else { Err(miscounted()) };
        };
        let rows = batch.num_rows();
        self.rows_left = self.rows_left.checked_sub(rows as u64).ok_or_else(miscounted)?;

        let mut columns = Vec::with_capacity(self.scan.types.len());
        for (name, ty) in self.file.names.iter().zip(&self.scan.types) {
            let converted = ty.convert(&batch[name.as_str()]);
            columns.push(converted.map_err(|problem| Error::column(path, name, problem))?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(Arc::clone(&self.scan.schema), columns, &options)
            .map(Some)
            .map_err(|cause| Error::damaged(path, cause))
    }
}

impl Iterator for Batches<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut reader = self.reader.take()?;
        let batch = self.decode(&mut reader).transpose()?;
        self.reader = batch.is_ok().then_some(reader);
        Some(batch)
    }
}
