//! Patterns stand for the same files on a disk and in a bucket.

use std::fs;

use arrow_array::RecordBatch;
use prefetch_io::{Location, Scan};

use crate::files::{assert_fails_with, integers, parquet_bytes, shown};

/// `put` stores a file, and `at` names a place beside those.
pub fn check(put: impl Fn(&str, Vec<u8>), at: impl Fn(&str) -> Location) {
    let names = [
        "a1.parquet",
        "a22.parquet",
        "b[1].parquet",
        "deep/er/a3.parquet",
        "spark.parquet/part-0",
        "spark.parquet/_SUCCESS",
        "tables/delta/_delta_log/0.json",
        "tables/delta/a4.parquet",
        "what?/x.parquet",
        "whats/x.parquet",
    ];
    for (name, x) in names.into_iter().zip(0..) {
        let rows = RecordBatch::try_from_iter([("x", integers([x]))]).unwrap();
        put(&format!("data/{name}"), parquet_bytes(&rows, 1));
    }
    let read = |pattern: &str| shown(Scan::builder(at(pattern))).map(|rows| rows.concat());
    for (pattern, rows) in [
        ("data/a*.parquet", "01"),
        ("data/a?.parquet", "0"),
        ("data/b[1]*", "2"),
        ("data/s*.parquet", "4"),
        ("data/d*/", "3"),
        ("data/deep/**", "3"),
        ("d?ta/de*/**/a?.parquet", "3"),
        ("data/what?/x.parquet", "8"),
        ("data/what*/x.parquet", "89"),
    ] {
        assert_eq!(read(pattern).unwrap(), rows, "{pattern}");
    }
    assert_fails_with(read("data/deep/a?.parquet"), &["deep/a?.parquet matches no file"]);
    assert_fails_with(read("data/**.parquet"), &["`**` inside a name"]);
    for pattern in ["data/**/*.parquet", "data/tables/delta/*.parquet", "data/t*/*/a4.parquet"] {
        assert_fails_with(read(pattern), &["tables/delta", "Delta Lake"]);
    }
    assert_eq!(at("data/a*").list(&["parquet"]).unwrap().len(), 2);
}

#[test]
fn a_pattern_takes_the_files_and_folders_that_match() {
    let root = tempfile::tempdir().unwrap();
    let put = |name: &str, bytes| {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    };
    check(put, |pattern| root.path().join(pattern).into());
    assert_fails_with(Scan::open(root.path().join("gone/*")), &["cannot read", "gone"]);
}
