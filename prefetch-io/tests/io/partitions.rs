//! Values in the names of folders are columns.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{Int32Array, TimestampMillisecondArray};
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;
use prefetch_io::{ColumnType, Scan};
use tempfile::TempDir;

use crate::files::{MONEY, assert_fails_with, integers, on_host, shown, write};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Each folder has one row, whose `x` is its place in the list.
fn dataset(folders: &[impl AsRef<Path>]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (folder, x) in folders.iter().zip(0..) {
        write(&root.path().join(folder).join("part.parquet"), &[("x", integers([x]))]);
    }
    root
}

#[test]
fn a_key_is_a_column_after_the_stored_ones_however_its_files_are_named() {
    let root = dataset(&["year=2023/day=2", "year=2024/day=1", "year=2024"]);
    let rows = ["0|2023|2", "1|2024|1", "2|2024|null"];
    assert_eq!(shown(Scan::builder(&root)).unwrap(), rows);
    assert_eq!(shown(Scan::builder(&root).columns(["YEAR"])).unwrap(), ["2023", "2024", "2024"]);
    let inner = root.path().join("year=2023/day=2");
    for input in [inner.join("part.parquet"), inner, root.path().join("*3")] {
        assert_eq!(shown(Scan::files([input])).unwrap(), rows[..1]);
    }
}

#[test]
fn values_have_the_types_that_duckdb_gives_them() {
    let time = Timestamp(TimeUnit::Microsecond, None);
    let cases: [(&[&str], DataType, &[&str]); _] = [
        (&["-7", "2024", "NULL", NULL], Int64, &["-7", "2024", "null", "null"]),
        (&["1994-06-01", "2020-1-2"], Date32, &["1994-06-01", "2020-01-02"]),
        (&["2020-01-02%2003%3A04%3A05.25"], time, &["2020-01-02T03:04:05.250"]),
        (&["01", "10"], Utf8, &["01", "10"]),
        (&["1.50", "9223372036854775808", "true"], Utf8, &["1.50", "9223372036854775808", "true"]),
        (&["1", "2020-01-02", "2020-02-30"], Utf8, &["1", "2020-01-02", "2020-02-30"]),
        (&["2020-01-02 03:04:05.000000001"], Utf8, &["2020-01-02 03:04:05.000000001"]),
        (
            &["", "%C3%A9%2F%3D", "50%fat", "NULL", NULL, "a+b=c"],
            Utf8,
            &["", "é/=", "50%fat", "NULL", "null", "a+b=c"],
        ),
        (&[NULL], Utf8, &["null"]),
    ];
    for (names, data_type, values) in cases {
        let root = dataset(&Vec::from_iter(names.iter().map(|name| format!("k={name}"))));
        let scan = Scan::builder(&root).columns(["k"]);
        assert_eq!(
            *scan.clone().open().unwrap().schema().field(0).data_type(),
            data_type,
            "{names:?}"
        );
        assert_eq!(shown(scan).unwrap(), values);
    }
}

#[test]
fn a_key_converts_as_a_stored_column_does() {
    let root = dataset(&["k=0.06/d=1994-06-01 00%3A00%3A00/t=07", &format!("k=17/d={NULL}/t=1")]);
    let scan = || Scan::builder(&root);
    let all = scan()
        .column_as("k", MONEY)
        .column_as("d", ColumnType::Date)
        .column_as("t", ColumnType::Text);
    assert_eq!(shown(all.clone()).unwrap(), ["0.06|1994-06-01|07", "17.00|null|1"]);
    assert_eq!(shown(all.prune("d", 8917.0..=8917.0)).unwrap(), ["0.06|1994-06-01|07"]);
    let whole = ColumnType::Decimal { scale: 0 };
    assert_fails_with(scan().column_as("k", whole).open(), &["column k", "k=0.06", "exactly"]);
}

#[test]
fn pruning_opens_only_the_files_of_the_folders_in_the_range() {
    let root = dataset(&["year=2023/month=01", "year=2024/month=01", "year=2024/month=02"]);
    // Opening any of these is an error.
    for folder in ["year=2022/month=02", "year=2024/month=11", &format!("year={NULL}/month=02")] {
        fs::create_dir_all(root.path().join(folder)).unwrap();
        for name in ["part.parquet", "part.c000"] {
            fs::write(root.path().join(folder).join(name), "PAR1\0\0\0\0").unwrap();
        }
    }
    let scan = || Scan::builder(&root).prune("year", 2023.0..);
    assert_eq!(shown(scan().prune("month", 2.0..=2.0)).unwrap(), ["2|2024|02"]);
    assert_fails_with(scan().open(), &["month=11", "cut short"]);
}

#[test]
fn pruning_away_every_folder_or_every_file_with_a_column_leaves_that_column() {
    let root = dataset(&["year=2023"]);
    write(
        &root.path().join("year=2024/part.parquet"),
        &[("x", integers([1])), ("y", integers([9]))],
    );
    let none = Scan::builder(&root).prune("year", 2030.0..).open().unwrap();
    assert_eq!((none.rows(), none.schema().fields().len()), (Some(0), 2));
    assert!(on_host(&none, 1 << 20).unwrap().is_empty());
    assert_eq!(
        shown(Scan::builder(&root).columns(["x", "y"]).prune("year", ..=2023.0)).unwrap(),
        ["0|null"]
    );
    let words = dataset(&["site=CERN"]);
    assert_fails_with(Scan::builder(&words).prune("site", ..).open(), &["\"CERN\"", "pattern"]);
}

#[test]
fn a_stored_column_wins_over_its_folder_which_then_prunes_only_if_the_two_agree() {
    let root = tempfile::tempdir().unwrap();
    let at = |name| root.path().join(name);
    write(&at("same/k=1/a.parquet"), &[("k", Arc::new(Int32Array::from(vec![1])))]);
    fs::create_dir(at("same/k=2")).and_then(|()| fs::write(at("same/k=2/a.parquet"), "")).unwrap();
    let same = Scan::builder(at("same")).prune("k", ..=1.0).open().unwrap();
    assert_eq!((same.schema().field(0).data_type(), same.rows()), (&Int32, Some(1)));

    write(&at("buckets/k=0/a.parquet"), &[("k", integers([0, 2]))]);
    write(&at("buckets/k=1/a.parquet"), &[("k", integers([1, 3]))]);
    assert_eq!(
        shown(Scan::builder(at("buckets")).prune("k", 1.0..=2.0)).unwrap(),
        ["0", "2", "1", "3"]
    );

    let noon = Arc::new(TimestampMillisecondArray::from(vec![43_200_000]));
    write(&at("days/k=1970-01-01/a.parquet"), &[("k", noon)]);
    assert_eq!(
        shown(Scan::builder(at("days")).prune("k", 4e7..)).unwrap(),
        ["1970-01-01T12:00:00"]
    );
}

#[test]
fn a_long_key_counts_toward_the_size_of_a_batch() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join(format!("k={}/a.parquet", "a".repeat(200)));
    write(&path, &[("x", integers(0..5000))]);
    let batches =
        on_host(&Scan::builder(&root).batch_bytes(21_200).open().unwrap(), 1 << 30).unwrap();
    assert!(batches.iter().all(|batch| batch.num_rows() <= 100));
    assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 5000);
}
