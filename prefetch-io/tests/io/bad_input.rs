//! Each bad input is an error that names the file and the cause.

use std::fs;

use crate::files::{assert_fails_with, integers, read_money, write};

#[test]
fn a_path_that_holds_no_parquet_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.parquet");
    assert_fails_with(read_money(&path), &["x.parquet", "cannot read"]);
    assert_fails_with(read_money(folder.path()), &["no *.parquet"]);
    fs::write(&path, "").unwrap();
    assert_fails_with(read_money(&path), &["x.parquet", "too short"]);
    fs::write(&path, "x,y\n1,2\n3,4\n").unwrap();
    assert_fails_with(read_money(&path), &["x.parquet", "not a Parquet file"]);
    #[cfg(unix)]
    assert_fails_with(read_money("/dev/null".as_ref()), &["not a regular file"]);
}

#[test]
fn a_url_is_refused_without_repeating_its_secrets() {
    let error = read_money("s3://name:secret@bucket.invalid/x".as_ref()).unwrap_err();
    let message = error.to_string();
    assert!(message.contains("not supported") && !message.contains("secret"), "{message}");
}

#[test]
fn a_file_cut_short_is_called_so() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.parquet");
    write(&path, &[("x", integers(0..100))]);
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    assert_fails_with(read_money(&path), &["x.parquet", "cut short"]);
}

#[test]
fn a_missing_or_ambiguous_column_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.parquet");
    write(&path, &[("y", integers([1]))]);
    assert_fails_with(read_money(&path), &["column x", "missing", "\"y\""]);
    write(&path, &[("x", integers([1])), ("X", integers([2]))]);
    assert_fails_with(read_money(&path), &["column x", "ambiguous", "\"X\""]);
}

#[test]
fn damage_to_any_byte_gives_an_error_or_all_the_rows() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.parquet");
    write(&path, &[("x", integers((0..40).map(|row| row % 5)))]);
    let intact = fs::read(&path).unwrap();

    let mut errors = 0;
    for (index, flip) in (0..intact.len()).flat_map(|index| [(index, 0x01), (index, 0xff)]) {
        let mut bytes = intact.clone();
        bytes[index] ^= flip;
        fs::write(&path, bytes).unwrap();
        match read_money(&path) {
            // With no checksums in the file, a changed value is not detectable.
            Ok(values) => assert_eq!(values.len(), 40, "byte {index}"),
            Err(error) => {
                assert!(error.to_string().contains("x.parquet"), "{error}");
                errors += 1;
            }
        }
    }
    assert!(errors > 0);
}
