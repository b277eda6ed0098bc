//! Each bad input gets its exit status, and a message with the cause and the fix.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::Float64Array;

use crate::command::Prefetch;
use crate::rows::{Columns, Row, columns, random_rows, write};

fn q1(input: &Path) -> Prefetch {
    Prefetch::simulated("run q1").input(input)
}

#[track_caller]
fn assert_refused(columns: Columns, phrases: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("lineitem.parquet"), columns);
    q1(folder.path()).assert_fails(1, phrases);
}

#[test]
fn asking_for_a_gpu_that_is_not_there_suggests_the_simulator() {
    for words in ["run q1 --device gpu", "doctor --device gpu"] {
        Prefetch::bare(words).assert_fails(1, &["no usable GPU", "--device sim"]);
    }
}

#[test]
fn a_file_that_is_missing_cut_short_or_not_parquet_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data.parquet");
    q1(&path).assert_fails(1, &["data.parquet", "check the path"]);
    q1(folder.path()).assert_fails(1, &["no lineitem.parquet"]);

    write(&path, columns(&random_rows(100)));
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    q1(&path).assert_fails(1, &["data.parquet", "cut short"]);

    fs::write(&path, "1|155190|7706|1|17|21168.23|").unwrap();
    q1(&path).assert_fails(1, &["data.parquet", "not a Parquet file"]);
}

#[test]
fn damaged_pages_stop_the_load() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lineitem.parquet");
    write(&path, columns(&random_rows(50_000)));
    let mut bytes = fs::read(&path).unwrap();
    let len = bytes.len();
    bytes[len / 2..len * 3 / 4].fill(0xff);
    fs::write(&path, bytes).unwrap();
    q1(&path).assert_fails(1, &["lineitem.parquet", "damaged"]);
}

#[test]
fn two_tables_in_one_folder_are_ambiguous() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("lineitem.parquet"), columns(&[]));
    write(&folder.path().join("lineitem/a.parquet"), columns(&[]));
    q1(folder.path()).assert_fails(1, &["both lineitem.parquet and lineitem/"]);
}

#[test]
fn an_unknown_kind_of_url_is_not_supported() {
    q1("gopher://host.invalid/lineitem.parquet".as_ref()).assert_fails(1, &["not supported"]);
}

#[test]
fn a_column_that_is_missing_mistyped_or_inexact_is_named() {
    let good = columns(&random_rows(1));
    assert_refused(good[1..].to_vec(), &["l_quantity", "missing"]);

    let with_tax = |tax| [&good[..3], &[("l_tax".to_owned(), tax)], &good[4..]].concat();
    assert_refused(with_tax(Arc::clone(&good[4].1)), &["l_tax", "Utf8", "cast it"]);
    assert_refused(with_tax(Arc::new(Float64Array::from(vec![0.075]))), &["l_tax", "0.075"]);
}

#[test]
fn a_sum_past_128_bits_is_an_error() {
    let largest = Some(999_999_999_999_999);
    let (date, row) = (Some(0), random_rows(1).remove(0));
    let row = Row { date, price: largest, discount: largest, tax: largest, ..row };
    assert_refused(columns(&[row]), &["sum_charge", "overflows"]);
}

#[test]
fn more_groups_than_codes_is_an_error() {
    let mut rows = random_rows(65_537);
    rows.iter_mut().enumerate().for_each(|(index, row)| row.flag = Some(index.to_string()));
    assert_refused(columns(&rows), &["l_returnflag", "65536"]);
}

#[test]
fn a_bad_setting_is_named_with_its_value() {
    for name in ["CUDF_PREFETCH", "PREFETCH_MEMORY", "CUDF_SPILL", "CUDF_SPILL_DEVICE_LIMIT"] {
        for words in ["run q1", "doctor"] {
            Prefetch::simulated(words).env(name, "plenty").assert_fails(1, &[name, "plenty"]);
        }
    }
}

#[test]
fn a_bad_flag_has_its_own_status() {
    for flags in [
        "--scale 0",
        "--scale -1",
        "--scale nan",
        "--scale 1e9",
        "--budget plenty",
        "--budget 1g --oversubscribe 2",
        "--oversubscribe 0",
        "--oversubscribe inf",
        "--memory disk",
        "--policy best",
        "--passes 0",
    ] {
        let flag = flags.split(' ').next().unwrap();
        Prefetch::simulated(&format!("run q1 {flags}")).assert_fails(2, &[flag]);
    }
    Prefetch::simulated("run q2").assert_fails(2, &["q1, q6"]);
}

#[test]
fn a_budget_below_one_launch_says_what_is_needed() {
    for budget in ["0", "2KiB", "16KiB"] {
        let words = format!("run q1 --scale 0.1 --budget {budget}");
        Prefetch::simulated(&words).assert_fails(1, &["needs", "budget", "raise"]);
    }
}

#[test]
fn device_memory_that_is_too_small_suggests_spilling() {
    Prefetch::simulated("run q1 --scale 0.01 --memory device --budget 1MiB")
        .assert_fails(1, &["out of", "spill"]);
}
