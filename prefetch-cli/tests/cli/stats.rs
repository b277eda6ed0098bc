//! `prefetch run stats`.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::types::{Float32Type, Int32Type};
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{DataType, Field};
use parquet::arrow::ArrowWriter;
use parquet::basic::Encoding;
use parquet::file::properties::WriterProperties;
use serde_json::json;

use crate::command::{Prefetch, number, per_pass};
use crate::rows::write;

const BUDGET: u64 = 1 << 20;

fn stats(flags: &str, input: &Path) -> Prefetch {
    Prefetch::simulated(&format!("run stats {flags}")).input(input)
}

fn write_ipc(path: &Path, columns: Vec<(&str, ArrayRef)>) {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = FileWriter::try_new(File::create(path).unwrap(), &batch.schema()).unwrap();
    writer.write(&batch).and(writer.finish()).unwrap();
}

/// Each event has an id and three floats, which is 20 bytes of numbers. All are in one row group.
fn write_events(path: &Path, events: u64) {
    let item = Arc::new(Field::new_list_field(DataType::Float32, false));
    let batch = |start: u64| {
        let rows = (events - start).min(1 << 16) as usize;
        let floats = Arc::new(Float32Array::from([0.5, -1.0, 2.0].repeat(rows)));
        let offsets = OffsetBuffer::from_repeated_length(3, rows);
        let ids = UInt64Array::from_iter_values((start..).take(rows));
        let lists = ListArray::new(item.clone(), offsets, floats, None);
        RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("pt", Arc::new(lists))])
    };
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(None)
        .set_column_dictionary_enabled("id".into(), false)
        .set_column_encoding("id".into(), Encoding::DELTA_BINARY_PACKED);
    let (file, schema) = (File::create(path).unwrap(), batch(0).unwrap().schema());
    let mut writer = ArrowWriter::try_new(file, schema, Some(properties.build())).unwrap();
    (0..events).step_by(1 << 16).for_each(|start| writer.write(&batch(start).unwrap()).unwrap());
    writer.close().unwrap();
}

#[test]
fn parquet_and_ipc_give_a_row_for_each_column() {
    let ints = Int64Array::from(vec![Some(i64::MAX), None, Some(i64::MAX)]);
    let money = Decimal128Array::from(vec![-5, 100, 0]).with_precision_and_scale(20, 2).unwrap();
    let lists = [Some(vec![Some(1.5), None]), None, Some(vec![Some(f32::NEG_INFINITY)])];
    let field = Arc::new(Field::new("a", DataType::Int64, true));
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("big", Arc::new(ints.clone())),
        ("money", Arc::new(money)),
        ("nan", Arc::new(Float64Array::from(vec![f64::NAN, 2.0, -1.0]))),
        ("lists", Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(lists))),
        ("none", new_null_array(&DataType::Int32, 3)),
        ("text", Arc::new(StringArray::from(vec![Some("a"), None, None]))),
        ("struct", Arc::new(StructArray::from(vec![(field, Arc::new(ints) as ArrayRef)]))),
    ];
    let most = i64::MAX.to_string();
    let expected = json!([
        {"column": "big", "count": 2, "nulls": 1, "min": most, "max": most, "sum": "18446744073709551614"},
        {"column": "money", "count": 3, "nulls": 0, "min": "-0.05", "max": "1.00", "sum": "0.95"},
        {"column": "nan", "count": 3, "nulls": 0, "min": -1.0, "max": 2.0, "sum": "NaN"},
        {"column": "lists", "count": 2, "nulls": 1, "min": "-inf", "max": 1.5, "sum": "-inf"},
        {"column": "none", "count": 0, "nulls": 3, "min": null, "max": null, "sum": null},
        {"column": "text", "count": 1, "nulls": 2},
        {"column": "struct", "count": 3, "nulls": 0, "leaves": [
            {"column": "struct.a", "count": 2, "nulls": 1, "min": most, "max": most, "sum": "18446744073709551614"},
        ]},
    ]);
    let folder = tempfile::tempdir().unwrap();
    let [parquet, ipc] = ["x.parquet", "x.arrow"].map(|name| folder.path().join(name));
    write(
        &parquet,
        columns.iter().map(|(name, array)| (name.to_string(), array.clone())).collect(),
    );
    write_ipc(&ipc, columns);
    for path in [&parquet, &ipc] {
        assert_eq!(stats("--passes 2", path).json()["result"], expected);
    }
    let (table, _) = stats("", &ipc).exits_with(0);
    assert!(table.lines().any(|line| line.split_whitespace().eq(["text", "1", "2"])), "{table}");
}

#[test]
fn numbers_are_found_behind_dictionaries_and_runs_and_not_under_null_lists() {
    let values = Arc::new(Int32Array::from(vec![Some(1), Some(100), None]));
    let item = Arc::new(Field::new_list_field(DataType::Int32, true));
    let (offsets, nulls) =
        (OffsetBuffer::from_lengths([1; 3]), NullBuffer::from(&[true, false, true]));
    let hiding = ListArray::new(item, offsets, values.clone(), Some(nulls));
    let coded = DictionaryArray::new(Int8Array::from(vec![0, 0, 2]), values.clone());
    let runs = RunArray::<Int32Type>::try_new(&vec![2, 3].into(), &values.slice(0, 2)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.arrow");
    write_ipc(&path, vec![("a", Arc::new(hiding)), ("b", Arc::new(coded)), ("c", Arc::new(runs))]);
    let expected = json!([
        {"column": "a", "count": 1, "nulls": 1, "min": "1", "max": "1", "sum": "1"},
        {"column": "b", "count": 2, "nulls": 1, "min": "1", "max": "1", "sum": "2"},
        {"column": "c", "count": 3, "nulls": 0, "min": "1", "max": "100", "sum": "102"},
    ]);
    assert_eq!(stats("", &path).json()["result"], expected);
}

#[test]
fn ten_times_the_budget_runs_within_it_and_ten_times_more_rows_need_no_more_memory() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.parquet");
    let [small, large] = [10, 100].map(|times| {
        let events = times * BUDGET / 20;
        write_events(&path, events);
        let (report, resident_bytes) = stats("--budget 1MiB", &path).json_and_peak_memory();
        assert_eq!(report["result"][0]["sum"], (events * (events - 1) / 2).to_string());
        assert_eq!(report["result"][1]["sum"], 1.5 * events as f64);
        assert_eq!(number(&report, "data_bytes"), times * BUDGET);
        assert_eq!(per_pass(&report, "to_device_bytes"), [times * BUDGET]);
        assert_eq!(per_pass(&report, "to_host_bytes"), [0]);
        assert!(number(&report, "peak_device_bytes") <= BUDGET);
        assert!(number(&report, "peak_host_bytes") <= BUDGET / 2);
        resident_bytes
    });
    assert!(large < small + 8 * BUDGET, "the process grew from {small} to {large} bytes");
}

#[test]
fn a_table_of_which_one_padded_row_outgrows_the_budget_streams_without_spilling() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("wide.parquet");
    let column =
        |index| (format!("c{index}"), Arc::new(Int64Array::from(vec![Some(index), None])) as _);
    write(&path, (0..1200).map(column).collect());
    let report = stats("--budget 1MiB --memory device", &path).json();
    let sums = report["result"].as_array().unwrap().iter().map(|row| row["sum"].clone());
    assert!(sums.eq((0..1200).map(|index| json!(index.to_string()))));
}

#[test]
fn each_kind_of_memory_streams_and_the_switch_covers_the_reader() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.parquet");
    write_events(&path, 100_000);
    let reference = stats("--oversubscribe 4 --memory device", &path).json();
    assert_eq!(number(&reference, "budget_bytes"), 500_000);
    assert_eq!(per_pass(&reference, "to_device_bytes"), [2_000_000]);
    for (switch, faults) in [("on", false), ("allocate", false), ("off", true)] {
        let run = stats("--budget 1MiB --memory managed", &path).env("CUDF_PREFETCH", switch);
        let report = run.json();
        assert_eq!(report["result"], reference["result"]);
        assert_eq!(per_pass(&report, "faulted_bytes")[0] > 0, faults, "{switch}");
    }
}

#[test]
fn bad_input_is_named() {
    Prefetch::simulated("run stats").assert_fails(2, &["--input"]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.parquet");
    write_events(&path, 100_000);
    let mut bytes = fs::read(&path).unwrap();
    bytes[4..200].fill(0xff);
    fs::write(&path, bytes).unwrap();
    stats("", folder.path()).assert_fails(1, &["events.parquet", "damaged"]);
}
