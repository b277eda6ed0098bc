//! Which files and columns a scan takes.

use std::fs;
use std::sync::Arc;

use arrow_array::{Float64Array, Int32Array};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::files::{MONEY, integers, open, read_money, write, write_with};

#[test]
fn a_folder_is_its_visible_parquet_files_at_any_depth() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    write(&at("a.parquet"), &[("x", integers([1]))]);
    write(&at("year=1998/b.snappy.PARQUET"), &[("x", integers([2]))]);
    write(&at("_temporary/c.parquet"), &[("x", integers([3]))]);
    for name in ["_SUCCESS", ".a.parquet.crc", "a.parquet.crc", ".d.parquet", "notes.txt"] {
        fs::write(at(name), "not data").unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path(), at("year=1998/up")).unwrap();
    assert_eq!(read_money(folder.path()).unwrap(), [100, 200]);
}

#[test]
fn files_may_differ_in_column_order_letter_case_and_type() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    write(&at("a.parquet"), &[("x", integers([1])), ("y", integers([9]))]);
    let floats = Arc::new(Float64Array::from(vec![2.5]));
    write(&at("b.parquet"), &[("z", integers([9])), ("X", floats)]);
    write(&at("c.parquet"), &[("x", integers([]))]);
    assert_eq!(read_money(folder.path()).unwrap(), [100, 250]);
}

#[test]
fn every_codec_is_read_across_row_groups() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.parquet");
    for codec in [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::ZSTD(Default::default()),
    ] {
        let properties = WriterProperties::builder()
            .set_compression(codec)
            .set_max_row_group_row_count(Some(300));
        write_with(&path, &[("x", integers(0..1000))], properties.build());
        let expected: Vec<i64> = (0..1000).map(|value| value * 100).collect();
        assert_eq!(read_money(&path).unwrap(), expected, "{codec}");
    }
}

#[test]
fn the_footers_give_the_rows_and_the_columns_with_nulls() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    write(&at("a.parquet"), &[("x", integers([1, 2])), ("y", integers([1, 2]))]);
    let null = Arc::new(Int32Array::from(vec![None]));
    write(&at("b.parquet"), &[("y", null), ("x", integers([3]))]);

    let scan = open(folder.path(), &[("x", MONEY), ("y", MONEY)]).unwrap();
    assert_eq!(scan.rows(), Some(3));
    assert_eq!((scan.declares_nulls("x"), scan.declares_nulls("y")), (false, true));
}
