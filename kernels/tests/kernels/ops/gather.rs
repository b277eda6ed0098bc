//! The gather.

use fastrand::Rng;
use prefetch_core::{Boolean, ChunkedColumn, Column, Nullable};
use prefetch_kernels::Error;

use super::rig::{Checked, KIB, MIB, Rig, assert_same};

fn check<T: Checked>(rig: &mut Rig, value: fn(&mut Rng) -> T::Value) {
    let (len, count) = (rig.rows(10_000), rig.rows(3_000));
    let values = rig.nullable(len, value);
    let mut rows = rig.nullable(count, |rng| rng.u64(..len.max(1) as u64));
    // An empty source has only NULLs to give.
    rows.iter_mut().for_each(|row| *row = row.filter(|_| len > 0));
    if rig.rng.bool() {
        rows.sort();
    }
    let (source, numbers) =
        (rig.column::<Nullable<T>>(&values), rig.column::<Nullable<u64>>(&rows));

    let gathered = rig.ops.gather(&rig.stream, &source, &numbers).unwrap();
    let expected: Vec<_> = rows.iter().map(|&row| values[row? as usize]).collect();
    assert_same(&rig.read(&gathered), &expected);
}

#[test]
fn a_gather_gives_each_rows_value_and_null_for_null() {
    for mut rig in Rig::cases(10) {
        check::<Boolean>(&mut rig, Rng::bool);
        check::<i16>(&mut rig, |rng| rng.i16(..));
        check::<i128>(&mut rig, |rng| rng.i128(..));
    }
}

#[test]
fn floats_keep_their_bits() {
    let rig = Rig::new(MIB, 0);
    let bits = [(-0.0_f32).to_bits(), 0xFFC0_1234];
    let (source, rows) =
        (rig.chunked::<f32>(&bits.map(f32::from_bits)), rig.chunked::<u64>(&[0, 1]));
    let gathered = rig.read(&rig.ops.gather(&rig.stream, &source, &rows).unwrap());
    assert_eq!(gathered.into_iter().map(f32::to_bits).collect::<Vec<_>>(), bits);
}

#[test]
fn a_source_of_four_budgets_is_loaded_about_once_for_random_rows() {
    let mut rig = Rig::new(MIB, 0);
    let values: Vec<u64> = (0..MIB as u64 / 2).map(|row| !row).collect();
    let rows: Vec<_> = (0..MIB / 6).map(|_| rig.rng.u64(..values.len() as u64)).collect();
    let (source, numbers) = (rig.chunked::<u64>(&values), rig.chunked::<u64>(&rows));

    let gather = || rig.ops.gather(&rig.stream, &source, &numbers).unwrap();
    let (gathered, loaded, written) = rig.moving(gather);
    assert_same(&rig.read(&gathered), &rows.iter().map(|row| !row).collect::<Vec<_>>());
    assert!(gathered.size_bytes() > rig.manager.budget());
    // A row's 16-byte record crosses twice each way at most, beside its number and its value.
    assert!(loaded <= (source.size_bytes() + 40 * rows.len()) * 11 / 10);
    assert!(written <= 40 * rows.len());
}

#[test]
fn a_source_may_have_more_chunks_than_the_budget_could_list() {
    let mut rig = Rig::new(16 * KIB, 0);
    // Each value is also a row's number, so one that was fetched twice would show.
    let value = |row: u64| Column::from_slice(&rig.manager, &rig.stream, &[row + 1]).unwrap();
    let source: ChunkedColumn<_> = (0..2_000).map(value).collect();
    let rows: Vec<_> = (0..100).map(|_| rig.rng.u64(..2_000)).collect();
    let gathered = rig.ops.gather(&rig.stream, &source, &rig.chunked::<u64>(&rows)).unwrap();
    assert_same(&rig.read(&gathered), &rows.iter().map(|row| row + 1).collect::<Vec<_>>());
}

#[test]
fn a_row_past_the_end_is_an_error_that_names_it() {
    let rig = Rig::new(MIB, 0);
    for (values, row) in [(&[1, 2, 3][..], 3), (&[1], u64::MAX), (&[], 0)] {
        let (source, rows) = (rig.chunked::<i32>(values), rig.chunked::<u64>(&[0, row]));
        let error = rig.ops.gather(&rig.stream, &source, &rows).unwrap_err();
        let Error::RowOutOfRange { row: named, rows, .. } = error else { panic!("{error}") };
        assert_eq!((named, rows), (row, values.len()));
    }
}
