//! Writes a Parquet file, and reads it back as plain values.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal64Type;
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use prefetch_io::{ColumnType, Result, Scan, ScanBuilder};

pub const MONEY: ColumnType = ColumnType::Decimal { scale: 2 };

pub fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub fn write(path: &Path, columns: &[(&str, ArrayRef)]) {
    write_with(path, columns, WriterProperties::default());
}

pub fn write_with(path: &Path, columns: &[(&str, ArrayRef)], properties: WriterProperties) {
    let columns =
        columns.iter().map(|(name, array)| (name, Arc::clone(array), array.is_nullable()));
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

pub fn parquet_bytes(batch: &RecordBatch, group_rows: usize) -> Vec<u8> {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn open(path: &Path, columns: &[(&str, ColumnType)]) -> Result<Scan> {
    let scan = Scan::builder(path).in_order();
    columns.iter().fold(scan, |scan, &(name, wanted)| scan.column_as(name, wanted)).open()
}

/// Every batch of a scan that has `room`, on the host.
pub fn on_host(scan: &Scan, room: usize) -> Result<Vec<RecordBatch>> {
    scan.map(room, Ok).collect()
}

pub fn read(path: &Path, columns: &[(&str, ColumnType)]) -> Result<Vec<RecordBatch>> {
    on_host(&open(path, columns)?, 1 << 30)
}

/// Each row in order, as text with `|` between its columns.
pub fn shown(scan: ScanBuilder) -> Result<Vec<String>> {
    let (options, mut rows) = (FormatOptions::new().with_null("null"), Vec::new());
    for batch in on_host(&scan.in_order().open()?, 1 << 30)? {
        let columns = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let row =
            |row| Vec::from_iter(columns.iter().map(|it| it.value(row).to_string())).join("|");
        rows.extend((0..batch.num_rows()).map(row));
    }
    Ok(rows)
}

/// The column `x`, in hundredths.
pub fn read_money(path: &Path) -> Result<Vec<i64>> {
    let batches = read(path, &[("x", MONEY)])?;
    let values = |batch: &RecordBatch| batch["x"].as_primitive::<Decimal64Type>().values().to_vec();
    Ok(batches.iter().flat_map(values).collect())
}

/// Stores `array` as a column `x`, and reads it as `wanted`.
pub fn convert(array: impl Array + 'static, wanted: ColumnType) -> Result<ArrayRef> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.parquet");
    write(&path, &[("x", Arc::new(array))]);
    Ok(Arc::clone(&read(&path, &[("x", wanted)])?[0]["x"]))
}

#[track_caller]
pub fn assert_fails_with<T: std::fmt::Debug>(result: Result<T>, phrases: &[&str]) {
    let message = result.unwrap_err().to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "no {phrase:?} in: {message}");
    }
}
