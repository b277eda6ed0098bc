//! Lists of plain values and short strings have decoders of their own, which must give what was written.

use std::path::Path;
use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::Field;
use fastrand::Rng;
use parquet::file::properties::{WriterProperties, WriterVersion};
use prefetch_io::Scan;

use crate::files::{on_host, write, write_with};

const ROWS: usize = 3000;

/// With `rarity`, about one in so many is null.
fn nulls(random: &mut Rng, len: usize, rarity: Option<usize>) -> Option<NullBuffer> {
    rarity.map(|rarity| (0..len).map(|at| at > 0 && random.usize(..rarity) > 0).collect())
}

fn lists<O: OffsetSizeTrait>(
    random: &mut Rng,
    kind: usize,
    rarities: [Option<usize>; 2],
) -> ArrayRef {
    let valid = nulls(random, ROWS, rarities[0]);
    let len = |row| match random.usize(..400) {
        _ if valid.as_ref().is_some_and(|valid| valid.is_null(row)) => 0,
        0 => 300,
        other => other % 6,
    };
    let offsets = OffsetBuffer::<O>::from_lengths(Vec::from_iter((0..ROWS).map(len)));
    let len = offsets[ROWS].as_usize();
    let (present, numbers) =
        (nulls(random, len, rarities[1]), (0..len).map(|_| random.i32(-500..500)));
    let items: ArrayRef = match kind {
        0 => Arc::new(Int32Array::new(numbers.collect(), present)),
        1 => Arc::new(UInt64Array::new(numbers.map(|n| n as u64).collect(), present)),
        2 => Arc::new(Float32Array::new(numbers.map(|n| n as f32 / 8.0).collect(), present)),
        3 => Arc::new(Float64Array::new(numbers.map(f64::from).collect(), present)),
        _ => Arc::new(BooleanArray::new(numbers.map(|n| n < 0).collect(), present)),
    };
    let item = Field::new_list_field(items.data_type().clone(), rarities[1].is_some());
    Arc::new(GenericListArray::new(item.into(), offsets, items, valid))
}

#[test]
fn ragged_lists_keep_their_nulls_across_pages_and_batches() {
    let (mut random, folder) = (Rng::with_seed(7), tempfile::tempdir().unwrap());
    let path = folder.path().join("lists.parquet");
    let rarities = [None, Some(3), Some(2500)];
    for (case, rarities) in rarities.iter().flat_map(|&a| rarities.map(|b| [a, b])).enumerate() {
        let columns = [
            ("a", lists::<i32>(&mut random, case % 5, rarities)),
            ("b", lists::<i64>(&mut random, (case + 2) % 5, rarities)),
        ];
        let version = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][case % 2];
        let properties = WriterProperties::builder().set_writer_version(version);
        let properties = properties.set_dictionary_enabled(case % 4 < 2).set_write_batch_size(100);
        write_with(&path, &columns, properties.set_data_page_size_limit(2000).build());
        assert_reads_back(&path, &columns);
    }
}

#[test]
fn strings_of_a_small_dictionary_are_spelled_out_whatever_their_length() {
    let (mut random, folder) = (Rng::with_seed(8), tempfile::tempdir().unwrap());
    let (block, longer) = ("é".repeat(16), "x".repeat(33));
    let mut of = |words: &[Option<&str>]| -> ArrayRef {
        Arc::new(StringArray::from_iter((0..ROWS).map(|_| *random.choice(words).unwrap())))
    };
    let columns = [
        ("flags", of(&[Some("A"), Some("N")])),
        ("short", of(&[None, Some(""), Some("über"), Some(&block)])),
        ("long", of(&[None, Some("a"), Some(&longer)])),
        ("absent", of(&[None])),
    ];
    let path = folder.path().join("words.parquet");
    write(&path, &columns);
    assert_reads_back(&path, &columns);
}

#[track_caller]
fn assert_reads_back(path: &Path, columns: &[(&str, ArrayRef)]) {
    for room in [16 << 10, 16 << 20] {
        let mut first = 0;
        for batch in on_host(&Scan::open(path).unwrap(), room).unwrap() {
            for (found, (name, written)) in batch.columns().iter().zip(columns) {
                let written = written.slice(first, batch.num_rows());
                assert!(**found == *written, "{name}, a {}, from row {first}", written.data_type());
                found.to_data().validate_full().unwrap();
            }
            first += batch.num_rows();
        }
        assert_eq!(first, ROWS);
    }
}
