//! Folders as their writers leave them give what one clean file gives, on either decoder.

use std::path::Path;
use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::Field;
use serde_json::{Value, json};

use crate::command::{Prefetch, number};
use crate::rows::{Row, columns, expected_q1, expected_q6, random_rows, write};

#[track_caller]
fn result(words: &str, input: &Path) -> Value {
    let run =
        |side| Prefetch::simulated(&format!("run {words} --decode {side}")).input(input).json();
    let [cpu, gpu] = ["cpu", "gpu"].map(run);
    assert_eq!(cpu["result"], gpu["result"]);
    assert!(number(&gpu, "gpu_decoded_bytes") > 0);
    cpu["result"].clone()
}

fn write_named(path: &Path, columns: &[(&str, ArrayRef)]) {
    write(path, columns.iter().map(|(name, array)| (name.to_string(), array.clone())).collect());
}

fn integers(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

/// A row of `run stats` for integers, with its count and nulls.
fn row(name: &str, [count, nulls]: [u64; 2], figures: [i64; 3]) -> Value {
    let [min, max, sum] = figures.map(|figure| figure.to_string());
    json!({"column": name, "count": count, "nulls": nulls, "min": min, "max": max, "sum": sum})
}

#[test]
fn stats_has_the_keys_of_folders_and_every_files_columns() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    write_named(&at("year=2023/a.parquet"), &[("x", Arc::new(Int32Array::from(vec![1, 2])))]);
    write_named(
        &at("year=2024/b.parquet"),
        &[("__index_level_0__", integers(&[10])), ("x", integers(&[1 << 40]))],
    );
    let (x, year) = (
        row("x", [3, 0], [1, 1 << 40, 1_099_511_627_779]),
        row("year", [3, 0], [2023, 2024, 6070]),
    );
    let index = row("__index_level_0__", [1, 2], [10; 3]);
    assert_eq!(result("stats", folder.path()), json!([x, index, year]));
    assert_eq!(result("stats --columns year,x", &at("*/*.parquet")), json!([year, x]));

    let mut relative = Prefetch::simulated("run stats --columns x --input year=???3");
    relative.0.current_dir(&folder);
    assert_eq!(relative.json()["result"], json!([row("x", [2, 0], [1, 2, 3])]));
    Prefetch::simulated("run stats --columns yaer")
        .input(folder.path())
        .assert_fails(1, &["yaer", "\"year\""]);
}

#[test]
fn queries_take_any_of_their_columns_from_the_names_of_folders() {
    let (folder, mut rows) = (tempfile::tempdir().unwrap(), random_rows(400));
    for (index, row) in rows.iter_mut().enumerate() {
        row.flag.take_if(|_| index % 9 == 0);
        (row.date, row.discount) = (Some([8917, 10_500][index % 2]), Some([6, 10][index % 3 / 2]));
    }
    let path = |row: &Row| {
        format!(
            "lineitem/l_returnflag={}/l_shipdate={}/l_discount=0.{:02}/part.parquet",
            row.flag.as_deref().unwrap_or("__HIVE_DEFAULT_PARTITION__"),
            if row.date == Some(8917) { "1994-06-01" } else { "1998-10-01" },
            row.discount.unwrap()
        )
    };
    rows.sort_by_key(path);
    for rows in rows.chunk_by(|a, b| path(a) == path(b)) {
        let (mut stored, path) = (columns(rows), path(&rows[0]));
        stored.retain(|(name, _)| !path.contains(name));
        write(&folder.path().join(path), stored);
    }
    assert_eq!(result("q1", folder.path()), expected_q1(&rows));
    assert_eq!(result("q6", &folder.path().join("**/*.parquet")), expected_q6(&rows));
}

#[test]
fn stats_has_each_leaf_under_its_column() {
    let (pt, tag) =
        (integers(&[40, 99, 20]), Arc::new(Int64Array::from(vec![None, Some(99), Some(5)])));
    let (fields, arrays, _) =
        StructArray::try_from(vec![("pt", pt), ("tag", tag)]).unwrap().into_parts();
    let jets = StructArray::new(fields, arrays, Some(NullBuffer::from(&[true, false, true])));
    let item = Field::new_list_field(jets.data_type().clone(), true);
    let (lengths, nulls) = (OffsetBuffer::from_lengths([3, 0]), NullBuffer::from(&[true, false]));
    let jets = ListArray::new(item.into(), lengths, Arc::new(jets), Some(nulls));
    let cuts = MapArray::new_from_strings(["a", "b"].into_iter(), &integers(&[1, 2]), &[0, 0, 2]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.parquet");
    write_named(&path, &[("jets", Arc::new(jets)), ("cuts", Arc::new(cuts.unwrap()))]);

    let (pt, tag) = (row("jets.pt", [2, 1], [20, 40, 60]), row("jets.tag", [1, 2], [5; 3]));
    let pair = [
        json!({"column": "cuts.key", "count": 2, "nulls": 0}),
        row("cuts.value", [2, 0], [1, 2, 3]),
    ];
    let expected = json!([
        {"column": "jets", "count": 2, "nulls": 1, "leaves": [pt, tag]},
        {"column": "cuts", "count": 2, "nulls": 0, "leaves": pair},
    ]);
    assert_eq!(result("stats", &path), expected);
    assert_eq!(result("stats --columns jets.tag,jets.pt", &path), json!([tag, pt]));
    let (table, _) = Prefetch::simulated("run stats").input(&path).exits_with(0);
    let is_leaf = |line: &str| line.split_whitespace().eq(["jets.pt", "2", "1", "20", "40", "60"]);
    assert!(table.lines().any(is_leaf), "{table}");
}

#[test]
fn stats_has_the_range_of_dates_and_times() {
    let zoned = TimestampMillisecondArray::from(vec![1500, -1000]).with_timezone("Europe/Zurich");
    let cases: [(ArrayRef, _); _] = [
        (Arc::new(Date32Array::from(vec![2_932_896, -1])), ["1969-12-31", "9999-12-31"]),
        (Arc::new(Date64Array::from(vec![0, 86_400_000])), ["1970-01-01", "1970-01-02"]),
        (Arc::new(zoned), ["1969-12-31T23:59:59Z", "1970-01-01T00:00:01.500Z"]),
        (Arc::new(Time64NanosecondArray::from(vec![1, 0])), ["00:00:00", "00:00:00.000000001"]),
        (Arc::new(DurationSecondArray::from(vec![90, -1])), ["-PT1S", "PT90S"]),
        (
            Arc::new(TimestampMicrosecondArray::from(vec![0, i64::MAX])),
            ["1970-01-01T00:00:00", "9223372036854775807 as Timestamp(µs)"],
        ),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    write(
        file.path(),
        cases.iter().zip(0..).map(|((array, _), it)| (format!("c{it}"), array.clone())).collect(),
    );
    let rows = cases.iter().zip(0..).map(|((_, [min, max]), it)| {
        json!({"column": format!("c{it}"), "count": 2, "nulls": 0, "min": min, "max": max})
    });
    assert_eq!(result("stats", file.path()), rows.collect::<Value>());
}
