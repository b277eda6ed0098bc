//! Ranges of local files.

use std::fs;

use prefetch_io::{Error, Location};

use crate::files::assert_fails_with;

/// Bytes with no period, so that a piece in the wrong place shows.
pub fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

#[test]
fn ranges_inside_a_file_are_read_and_others_refused() {
    let (file, bytes) = (tempfile::NamedTempFile::new().unwrap(), noise(1000));
    fs::write(&file, &bytes).unwrap();
    let source = Location::from(format!("file://{}", file.path().display())).open().unwrap();

    let read = source.read_ranges(&[990..1000, 0..7, 1000..1000]).unwrap();
    assert_eq!(read, [&bytes[990..], &bytes[..7], &[]]);
    assert_fails_with(source.read(0..1 << 60), &["has 1000 bytes", "cut short"]);
    assert_fails_with(source.read_into(u64::MAX, &mut [0]), &["has 1000 bytes"]);
}

#[test]
fn a_file_that_is_replaced_or_cut_after_opening_is_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let (path, other) = (folder.path().join("x"), folder.path().join("y"));
    fs::write(&path, "one").unwrap();
    fs::write(&other, "two").unwrap();

    let source = Location::from(&path).open().unwrap();
    fs::rename(&other, &path).unwrap();
    assert!(matches!(source.read(0..3), Err(Error::Changed { .. })));

    let source = Location::from(&path).open().unwrap();
    fs::write(&path, "t").unwrap();
    assert_fails_with(source.read(0..3), &["x changed while"]);
}

#[test]
fn files_with_no_extension_count_only_where_none_has_the_wanted_one() {
    let folder = tempfile::tempdir().unwrap();
    let first = || Location::from(&folder).list(&["parquet"]).unwrap()[0].name().to_owned();
    for name in ["000000_0", "x.parquet"] {
        fs::write(folder.path().join(name), "").unwrap();
        assert!(first().ends_with(name));
    }
}

#[test]
fn a_location_never_shows_a_credential() {
    for (given, shown) in [
        ("https://me:secret@host/a?signature=secret#secret", "https://host/a"),
        ("https://secret@host:8080/a", "https://host:8080/a"),
        ("s3://key:sec/ret@bucket/a", "s3://bucket/a"),
        ("http://host:80/user@example/a", "http://host:80/user@example/a"),
        ("folder/a?b", "folder/a?b"),
    ] {
        let location = Location::from(given);
        assert_eq!(location.to_string(), shown);
        assert!(!format!("{location:?}").contains("secret"));
    }
    let unknown = Location::from("ftp://me:secret@host/a").open();
    assert_fails_with(unknown, &["ftp://host/a", "not supported"]);
}
